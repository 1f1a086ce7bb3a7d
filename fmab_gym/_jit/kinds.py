"""The kinds of value that compiled code can share with Python, and how each lies in memory.

Compiled code cannot read a Python object's attributes. So an object is written out as a row of
64-bit *words*, and each of its attributes gets a `Kind`, which says how many words the attribute
takes and what they mean:

    self.total = 0.0            # Number(float): 1 word, the float itself
    self.mode = "greedy"        # Constant("greedy"): no words, since the string is compiled in
    self.counts = np.zeros(5)   # NumPyArray: 3 words, which are a meminfo, the address, and 5

A kind converts in four directions:

                --- encode -->           --- load --->
    Python value                 words                   value in compiled code
                <-- decode ---           <-- store ---

`encode` and `decode` are plain Python, so no code has to be compiled to unbox an object. `load` and
`store` run while numba compiles, and handle no real data. They emit the LLVM instructions that will
do the conversion, with llvmlite's `builder` and with numba's `context` of helpers, and their
"words" and "values" are LLVM's names for the results of instructions.

A *meminfo* is numba's reference-counted handle on a piece of memory. An array or a string that
compiled code allocates has one, and is freed when the count reaches zero. One that Python made has
a null meminfo: it is only borrowed, and the `Packing` keeps it alive. So reading an array that is
never reassigned counts no references.
"""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import from_dtype

from fmab_gym.arrays import Array

Words = Sequence[Any]

_FLOAT = struct.Struct("d")
_WORD = struct.Struct("q")
_NO_MEMINFO = 0
_first_byte_of: Any = ctypes.c_char.from_buffer

# A field of each type of number takes values of that type and of the narrower ones.
_ACCEPTED_FROM_PYTHON: dict[type, Any] = {
    bool: bool | np.bool_,
    int: np.bool_ | int | np.integer,
    float: np.bool_ | int | np.integer | float | np.floating,
}
_ACCEPTED_FROM_NUMBA: dict[type, Any] = {
    bool: types.Boolean,
    int: (types.Boolean, types.Integer),
    float: (types.Boolean, types.Integer, types.Float),
}
# These are NumPy's codes for booleans, signed and unsigned integers, floats, complex numbers and
# records.
_SUPPORTED_DTYPE_KINDS = "biufcV"


class WrongKindError(Exception):
    """A value is not of the kind that its field has."""


class NeedsGeneralKindError(WrongKindError):
    """A value would fit its field if the field had the general form of its kind.

    A field starts in the narrow form that its first value allows, and a later value can outgrow
    that in two ways. It is a view with gaps, such as a column, and the field has no room for
    strides. Or it is a NumPy scalar, and the field was taken to hold only Python's numbers.
    """


class Packing:
    """All that has been written to memory for one object, and for the objects that it holds.

    Attributes:
        keep_alive: The Python objects that words point into, which must outlive the words.
        blocks: The `Block`s of rows that have been written. An object's block comes after those of
            the objects that it holds.
        addresses: The layout and the address of each object that is held by a pointer, by the
            object's id. An object with two holders is thus written once.
    """

    def __init__(self) -> None:
        self.keep_alive: list[Any] = []
        self.blocks: list[Any] = []
        self.addresses: dict[int, tuple[Kind, int]] = {}


class Kind:
    """How one sort of value is kept in words. Its `str` describes it in error messages.

    Every kind has `numba_type`, `encode` and `load`. Compiled code can assign only to numbers,
    strings, arrays and tuples of those, so only their kinds override `accepts`, `store` and
    `decode`.

    Attributes:
        size: The number of words that a value takes.
        remedy: The advice for a user who gives the attribute a value of another kind.
    """

    size: ClassVar[int] = 1
    remedy: ClassVar[str] = "in reset, give it the type that it will keep (0.0 for a float)"

    @property
    def digest(self) -> str:
        """A text that covers all that code compiled for this kind depends on, in any process."""
        return repr(self)

    @property
    def format(self) -> str:
        """The format with which the `struct` module packs the words."""
        return "q" * self.size

    def numba_type(self) -> Any:
        """Return the type that a value has in compiled code."""
        raise NotImplementedError

    def encode(self, value: Any, packing: Packing) -> Words:
        """Return the words of a Python value, or raise `WrongKindError` if it does not fit."""
        raise NotImplementedError

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        """Emit the code that builds a compiled value from its words, and return that value."""
        raise NotImplementedError

    def accepts(self, value_type: Any) -> bool:
        """Return whether a value of this numba type can be assigned, and keep its meaning."""
        return False

    def store(self, context: Any, builder: Any, value: Any) -> list[Any]:
        """Emit the code that takes a compiled value apart, and return its words."""
        return []

    def decode(self, words: list[int], previous: Any) -> Any:
        """Return the Python value of some words. `previous` is what the attribute holds now."""
        return previous

    def meminfo_offsets(self) -> list[int]:
        """Return the positions of the words that may own memory which compiled code allocated."""
        return []


@dataclass(frozen=True)
class Number(Kind):
    """A bool, an int or a float, in one word.

    Attributes:
        python_type: `bool`, `int` or `float`.
        is_python: Whether the attribute is sure to hold one of Python's numbers in plain Python,
            and never a NumPy scalar. Their arithmetic differs, as `plain_types.py` explains.
    """

    python_type: type
    is_python: bool = False

    def __str__(self) -> str:
        return {bool: "a bool", int: "an int", float: "a float"}[self.python_type]

    @property
    def format(self) -> str:
        """The `struct` module's code for a double, or for a 64-bit integer."""
        return "d" if self.python_type is float else "q"

    def numba_type(self) -> Any:
        """Return numba's boolean, or its 64-bit integer or float."""
        return {bool: types.boolean, int: types.int64, float: types.float64}[self.python_type]

    def encode(self, value: Any, packing: Packing) -> Words:
        """Return the number as the one word, converted if it is of a narrower type."""
        if type(value) is self.python_type:
            return (value,)
        if not isinstance(value, _ACCEPTED_FROM_PYTHON[self.python_type]):
            raise WrongKindError
        if self.is_python and isinstance(value, np.generic):
            raise NeedsGeneralKindError
        return (self.python_type(value),)

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        """Emit the code that reads the word's bits as a float, or casts it to an int or a bool."""
        if self.python_type is float:
            return builder.bitcast(words[0], context.get_value_type(types.float64))
        return context.cast(builder, words[0], types.int64, self.numba_type())

    def accepts(self, value_type: Any) -> bool:
        """Return whether the type is this or a narrower one. An `IntEnum` counts as an int."""
        if isinstance(value_type, types.IntEnumMember):
            value_type = value_type.dtype
        return isinstance(value_type, _ACCEPTED_FROM_NUMBA[self.python_type])

    def store(self, context: Any, builder: Any, value: Any) -> list[Any]:
        """Emit the code that turns the number into a word."""
        if self.python_type is float:
            return [builder.bitcast(value, cgutils.intp_t)]
        return [context.cast(builder, value, self.numba_type(), types.int64)]

    def decode(self, words: list[int], previous: Any) -> Any:
        """Return the number. Words are read as integers, so a float's bits are reinterpreted."""
        if self.python_type is float:
            (number,) = _FLOAT.unpack(_WORD.pack(words[0]))
            return number
        return self.python_type(words[0])


@dataclass(frozen=True)
class Constant(Kind):
    """None, or a string that never changes. It is compiled in, and takes no words."""

    size: ClassVar[int] = 0
    remedy: ClassVar[str] = "give it the same value in all agents, or keep a number in it"

    value: Any

    def __str__(self) -> str:
        return f"the constant {self.value!r}"

    def numba_type(self) -> Any:
        """Return numba's type of None, or of a string."""
        return types.none if self.value is None else types.unicode_type

    def encode(self, value: Any, packing: Packing) -> Words:
        """Return no words, after checking that the value is the one that is compiled in."""
        if type(value) is not type(self.value) or value != self.value:
            raise WrongKindError
        return ()

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        """Emit the value as a constant."""
        return context.get_constant_generic(builder, self.numba_type(), self.value)


@dataclass(frozen=True)
class Text(Kind):
    """A string that compiled code reassigns.

    Its words are the parts of numba's string: the meminfo, the address of the characters, their
    number, the bytes in a character, and whether all are ASCII.
    """

    size: ClassVar[int] = 5
    remedy: ClassVar[str] = "assign only strings to it"

    def __str__(self) -> str:
        return "a string"

    def numba_type(self) -> Any:
        """Return numba's type of a string."""
        return types.unicode_type

    def encode(self, value: Any, packing: Packing) -> Words:
        """Copy the characters to an array with a null at its end, and return words for that."""
        if not isinstance(value, str):
            raise WrongKindError

        code_points = [*map(ord, value), 0]
        characters = np.array(code_points, np.min_scalar_type(max(code_points)))
        packing.keep_alive.append(characters)
        return _NO_MEMINFO, characters.ctypes.data, len(value), characters.itemsize, value.isascii()

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        """Emit the code that fills in numba's record of a string."""
        meminfo, address, length, character_size, is_ascii = words

        text = context.make_helper(builder, types.unicode_type)
        text.meminfo = builder.inttoptr(meminfo, text.meminfo.type)
        text.data = builder.inttoptr(address, text.data.type)
        text.length = length
        text.kind = builder.trunc(character_size, text.kind.type)
        text.is_ascii = builder.trunc(is_ascii, text.is_ascii.type)
        text.hash = text.hash.type(-1)  # This marks a hash that is yet to be computed.
        return text._getvalue()

    def accepts(self, value_type: Any) -> bool:
        """Return whether the type is that of a string."""
        return isinstance(value_type, types.UnicodeType | types.StringLiteral)

    def store(self, context: Any, builder: Any, value: Any) -> list[Any]:
        """Emit the code that turns each part of numba's record of a string into a word."""
        text = context.make_helper(builder, types.unicode_type, value)
        meminfo = builder.ptrtoint(text.meminfo, cgutils.intp_t)
        address = builder.ptrtoint(text.data, cgutils.intp_t)
        character_size = builder.zext(text.kind, cgutils.intp_t)
        is_ascii = builder.zext(text.is_ascii, cgutils.intp_t)
        return [meminfo, address, text.length, character_size, is_ascii]

    def decode(self, words: list[int], previous: Any) -> str:
        """Return a copy of the string that the words point to."""
        _, address, length, character_size, _ = words
        content = ctypes.string_at(address, length * character_size)
        code_points = np.frombuffer(content, f"u{character_size}")
        return "".join(map(chr, code_points))

    def meminfo_offsets(self) -> list[int]:
        """Return the position of the first word."""
        return [0]


@dataclass(frozen=True)
class NumPyArray(Kind):
    """An array, whose data stays where it is and is shared with Python.

    Its words are the meminfo, the address of the data, a length for each dimension and, unless it
    is contiguous, a stride for each dimension.

    Attributes:
        dtype: The type of its elements.
        ndim: The number of its dimensions.
        is_contiguous: Whether it lies in C order with no gaps, so that its strides need no words.
        is_writable: Whether compiled code may write to its elements.
        is_reassigned: Whether compiled code may put another array in the attribute. If not, the
            meminfo is always null, and is never read.
    """

    remedy: ClassVar[str] = (
        "in reset, give it the dtype and dimensions that it will keep, or convert with astype"
    )

    dtype: np.dtype[Any]
    ndim: int
    is_contiguous: bool
    is_writable: bool
    is_reassigned: bool

    def __str__(self) -> str:
        return f"a {self.ndim}-dimensional array of {self.dtype}"

    @property
    def size(self) -> int:  # type: ignore[override]
        """The number of words: two pointers, the shape, and any strides."""
        n_strides = 0 if self.is_contiguous else self.ndim
        return 2 + self.ndim + n_strides

    def numba_type(self) -> Any:
        """Return numba's type of such an array. Its order "A" allows any strides."""
        order = "C" if self.is_contiguous else "A"
        return types.Array(from_dtype(self.dtype), self.ndim, order, readonly=not self.is_writable)

    def encode(self, value: Any, packing: Packing) -> Words:
        """Return words that point to the array's data."""
        if type(value) is not np.ndarray or value.ndim != self.ndim or value.dtype != self.dtype:
            raise WrongKindError

        try:
            # This takes a fifth of the time of `value.ctypes.data`, but works only for an array
            # that is contiguous and writable.
            address = ctypes.addressof(_first_byte_of(value))
        except (TypeError, ValueError):
            value = self._copy_if_needed(value)
            address = value.ctypes.data
        packing.keep_alive.append(value)

        strides = () if self.is_contiguous else value.strides
        return (_NO_MEMINFO, address, *value.shape, *strides)

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        """Emit the code that fills in numba's record of an array."""
        array = context.make_array(self.numba_type())(context, builder)
        itemsize = cgutils.intp_t(self.dtype.itemsize)
        shape, strides = self._shape_and_strides(words)
        if self.is_contiguous:
            strides = _emit_contiguous_strides(builder, shape, itemsize)

        meminfo = builder.inttoptr(words[0], array.meminfo.type) if self.is_reassigned else None
        data = builder.inttoptr(words[1], array.data.type)
        # numba's record has a `parent`, for the Python object that the array came from. We use it
        # as a flag: an array with any parent is writable, so `assignment.py` need not copy it.
        # Views inherit the flag. The numba type cannot tell us this, because a variable that may
        # hold either a writable or a read-only array is typed as read-only.
        parent = context.get_python_api(builder).borrow_none() if self.is_writable else None

        populate_array(array, data, shape, strides, itemsize, meminfo, parent)
        return array._getvalue()

    def accepts(self, value_type: Any) -> bool:
        """Return whether the type is that of an array with this dtype and as many dimensions."""
        field_type = self.numba_type()
        if not isinstance(value_type, types.Array):
            return False
        return bool(value_type.dtype == field_type.dtype and value_type.ndim == field_type.ndim)

    def store(self, context: Any, builder: Any, value: Any) -> list[Any]:
        """Emit the code that turns each part of numba's record of an array into a word."""
        array = context.make_array(self.numba_type())(context, builder, value)
        meminfo = builder.ptrtoint(array.meminfo, cgutils.intp_t)
        address = builder.ptrtoint(array.data, cgutils.intp_t)

        words = [meminfo, address, *cgutils.unpack_tuple(builder, array.shape)]
        if not self.is_contiguous:
            words += cgutils.unpack_tuple(builder, array.strides)
        return words

    def decode(self, words: list[int], previous: Any) -> Array:
        """Return the previous array if the words still point to it, or else a copy of the new."""
        address = words[1]
        shape, strides = self._shape_and_strides(words)
        # The transpose of a square array differs from the array only in its strides.
        has_same_strides = self.is_contiguous or tuple(strides) == previous.strides
        if address == previous.ctypes.data and tuple(shape) == previous.shape and has_same_strides:
            return np.asarray(previous)

        is_read_only = True
        interface = {
            "version": 3,
            "typestr": self.dtype.str,
            "data": (address, is_read_only),
            "shape": tuple(shape),
            "strides": tuple(strides) if strides else None,
        }
        copy = np.array(SimpleNamespace(__array_interface__=interface))
        return copy.view(self.dtype)  # The `typestr` of a record leaves its fields out.

    def meminfo_offsets(self) -> list[int]:
        """Return the position of the first word, if compiled code can put its own array here."""
        return [0] if self.is_reassigned else []

    def _shape_and_strides(self, words: list[Any]) -> tuple[list[Any], list[Any]]:
        """Return the words of the shape, and those of the strides, which may be none."""
        after_pointers = words[2:]
        return after_pointers[: self.ndim], after_pointers[self.ndim :]

    def _copy_if_needed(self, array: Array) -> Array:
        """Return the array, or a copy of a read-only one that does not fit this kind.

        Raises:
            NeedsGeneralKindError: If a writable array has gaps, and this kind is contiguous.
        """
        lacks_contiguity = self.is_contiguous and not array.flags.c_contiguous
        lacks_writability = self.is_writable and not array.flags.writeable

        if lacks_contiguity and array.flags.writeable:
            # What is written to a view must reach its base, so a copy cannot stand in for it.
            raise NeedsGeneralKindError
        if lacks_contiguity or lacks_writability:
            return array.copy()
        return array


def _emit_contiguous_strides(builder: Any, shape: list[Any], itemsize: Any) -> list[Any]:
    """Emit the code that computes the strides of an array in C order, and return them."""
    strides: list[Any] = []
    stride = itemsize
    for length in reversed(shape):
        strides.insert(0, stride)
        stride = builder.mul(stride, length)
    return strides


@dataclass(frozen=True)
class Tuple(Kind):
    """A tuple, whose words are those of its items, one after another.

    Attributes:
        python_type: `tuple`, or the class of a named tuple.
        items: The kind of each item.
    """

    python_type: type
    items: tuple[Kind, ...]

    def __str__(self) -> str:
        return f"a tuple of ({', '.join(map(str, self.items))})"

    @property
    def size(self) -> int:  # type: ignore[override]
        """The number of words of all the items."""
        return sum(item.size for item in self.items)

    @property
    def digest(self) -> str:
        """The names of the items, if they have any, and the digests of their kinds."""
        item_names = getattr(self.python_type, "_fields", "")
        item_digests = [item.digest for item in self.items]
        return f"{item_names}{item_digests}"

    @property
    def format(self) -> str:
        """The `struct` module's formats of the items, joined."""
        return "".join(item.format for item in self.items)

    def numba_type(self) -> Any:
        """Return numba's type of such a tuple or named tuple."""
        item_types = [item.numba_type() for item in self.items]
        return types.BaseTuple.from_types(item_types, self.python_type)

    def encode(self, value: Any, packing: Packing) -> Words:
        """Return the words of all the items."""
        is_same_class = type(value) is self.python_type
        if not (is_same_class and isinstance(value, tuple) and len(value) == len(self.items)):
            raise WrongKindError

        words: list[Any] = []
        for item, item_value in zip(self.items, value, strict=True):
            words += item.encode(item_value, packing)
        return words

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        """Emit the code that loads each item, and makes a tuple of them."""
        values = [item.load(context, builder, words[span]) for item, span in self._spans()]
        return context.make_tuple(builder, self.numba_type(), values)

    def accepts(self, value_type: Any) -> bool:
        """Return whether the type is that of a tuple as long, whose items are all accepted."""
        if not isinstance(value_type, types.BaseTuple) or len(value_type) != len(self.items):
            return False
        pairs = zip(self.items, value_type, strict=True)
        return all(item.accepts(item_type) for item, item_type in pairs)

    def store(self, context: Any, builder: Any, value: Any) -> list[Any]:
        """Emit the code that takes each item apart, and return the words of all."""
        item_values = cgutils.unpack_tuple(builder, value, len(self.items))

        words = []
        for item, item_value in zip(self.items, item_values, strict=True):
            words += item.store(context, builder, item_value)
        return words

    def decode(self, words: list[int], previous: Any) -> Any:
        """Return a tuple of the same class, with each item decoded."""
        values = []
        for (item, span), previous_item in zip(self._spans(), previous, strict=True):
            values.append(item.decode(words[span], previous_item))
        return tuple.__new__(self.python_type, values)

    def meminfo_offsets(self) -> list[int]:
        """Return the positions of the items' meminfos, counted from the tuple's first word."""
        offsets = []
        for item, span in self._spans():
            offsets += [span.start + offset for offset in item.meminfo_offsets()]
        return offsets

    def _spans(self) -> list[tuple[Kind, slice]]:
        """Return the kind of each item, with the slice of the tuple's words that it takes."""
        spans = []
        start = 0
        for item in self.items:
            spans.append((item, slice(start, start + item.size)))
            start += item.size
        return spans


@dataclass(frozen=True)
class RandomGenerator(Kind):
    """A NumPy `Generator`, whose state is shared with Python.

    Its words are five addresses: of the Python object, of its bit generator's state, and of the
    three C functions that draw from that state.
    """

    size: ClassVar[int] = 5

    def __str__(self) -> str:
        return "a random generator"

    def numba_type(self) -> Any:
        """Return numba's type of a generator."""
        return types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")

    def encode(self, value: Any, packing: Packing) -> Words:
        """Return the five addresses."""
        if not isinstance(value, np.random.Generator):
            raise WrongKindError
        packing.keep_alive.append(value)

        interface = value.bit_generator.ctypes
        addresses = [
            ctypes.cast(getattr(interface, name), ctypes.c_void_p).value
            for name in ("state", "next_uint64", "next_uint32", "next_double")
        ]
        return [id(value), *addresses]

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        """Emit the code that fills in numba's records of a generator and of its bit generator."""
        python_object, state, next_uint64, next_uint32, next_double = words

        bits = context.make_helper(builder, types.NumPyRandomBitGeneratorType("bit_generator"))
        bits.state = state
        bits.fnptr_next_uint64 = next_uint64
        bits.fnptr_next_uint32 = next_uint32
        bits.fnptr_next_double = next_double

        generator = context.make_helper(builder, self.numba_type())
        generator.bit_generator = bits._getvalue()
        generator.parent = builder.inttoptr(python_object, generator.parent.type)
        return generator._getvalue()


def kind_of_data(value: Any, *, is_reassigned: bool, is_strided: bool = False) -> Kind | None:
    """Return the kind of a number, string, array, generator or tuple of those, or else None.

    The kinds of objects are in `structs.py`, and that of functions is in `functions.py`.

    Args:
        value: What the attribute holds now.
        is_reassigned: Whether compiled code assigns to the attribute.
        is_strided: Whether an array gets room for strides even if this one is contiguous.
    """
    if isinstance(value, bool | np.bool_):
        return Number(bool)
    if isinstance(value, int | np.integer):
        return Number(int)
    if isinstance(value, float | np.floating):
        return Number(float)
    if isinstance(value, str) and is_reassigned:
        return Text()
    if isinstance(value, str | None):
        return Constant(value)
    if type(value) is np.ndarray and value.dtype.kind in _SUPPORTED_DTYPE_KINDS:
        is_writable = value.flags.writeable or is_reassigned
        is_contiguous = value.flags.c_contiguous and not is_strided
        return NumPyArray(value.dtype, value.ndim, is_contiguous, is_writable, is_reassigned)
    if isinstance(value, np.random.Generator):
        return RandomGenerator()
    if not isinstance(value, tuple):
        return None

    item_kinds = []
    for item in value:
        kind = kind_of_data(item, is_reassigned=is_reassigned, is_strided=is_strided)
        if kind is None:
            return None
        item_kinds.append(kind)
    return Tuple(type(value), tuple(item_kinds))
