"""The kinds of value that compiled code can share with Python, and how each lies in memory.

An object is a row of 64-bit words. Python writes them, so no code is compiled to unbox it, and an
array that is never rebound is only borrowed, so no reference is counted when it is read.
"""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import from_dtype

from fmab_gym.arrays import Array

_FLOAT, _WORD = struct.Struct("d"), struct.Struct("q")
_FITTING: dict[type, Any] = {
    bool: bool | np.bool_,
    int: np.bool_ | int | np.integer,
    float: np.bool_ | int | np.integer | float | np.floating,
}
_first_byte: Any = ctypes.c_char.from_buffer

Words = Sequence[Any]


class WrongKindError(Exception):
    """A value is not of the kind that its field has."""


class TooSpecialError(WrongKindError):
    """A value needs the general form of its field's kind.

    It is a view with gaps, such as a column, and the field has no room for strides. Or it is a
    NumPy scalar, and the field was taken to hold only Python's numbers.
    """


class Packing:
    """The Python objects that words point into, and the addresses of those laid out so far."""

    def __init__(self) -> None:
        self.kept: list[Any] = []
        self.blocks: list[Any] = []
        self.addresses: dict[int, tuple[Kind, int]] = {}


class Kind:
    size: ClassVar[int] = 1  # in words
    # This is the advice for an attribute that is given a value of another kind.
    remedy: ClassVar[str] = "give it its lasting type in reset (0.0 for a float)"

    @property
    def digest(self) -> str:
        """All that code compiled for it depends on, alike in every process."""
        return repr(self)

    @property
    def format(self) -> str:
        """Of its words, for `struct`."""
        return "q" * self.size

    def numba_type(self) -> Any:
        raise NotImplementedError

    def encode(self, value: Any, packing: Packing) -> Words:
        raise NotImplementedError

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        """Build the compiled value from its words."""
        raise NotImplementedError

    # Only numbers, strings, arrays and tuples of those can be assigned to, and need the rest.

    def accepts(self, given: Any) -> bool:
        """Whether a value of this numba type can be assigned without changing its meaning."""
        return False

    def store(self, context: Any, builder: Any, value: Any) -> list[Any]:
        return []

    def decode(self, words: list[int], before: Any) -> Any:
        return before

    def owners(self) -> list[int]:
        """The words that may own memory which compiled code allocated."""
        return []


@dataclass(frozen=True)
class Number(Kind):
    """A bool, an int or a float. One that `is_python` is never a NumPy scalar in plain Python."""

    python_type: type
    is_python: bool = False

    def __str__(self) -> str:
        return {bool: "a bool", int: "an int", float: "a float"}[self.python_type]

    def numba_type(self) -> Any:
        return {bool: types.boolean, int: types.int64, float: types.float64}[self.python_type]

    @property
    def format(self) -> str:
        return "d" if self.python_type is float else "q"

    def encode(self, value: Any, packing: Packing) -> Words:
        if type(value) is self.python_type:
            return (value,)
        if not isinstance(value, _FITTING[self.python_type]):
            raise WrongKindError
        if self.is_python and isinstance(value, np.generic):
            raise TooSpecialError
        return (self.python_type(value),)

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        if self.python_type is float:
            return builder.bitcast(words[0], context.get_value_type(types.float64))
        return context.cast(builder, words[0], types.int64, self.numba_type())

    def accepts(self, given: Any) -> bool:
        widths = (types.Boolean, types.Integer, types.Float)
        given = given.dtype if isinstance(given, types.IntEnumMember) else given
        return isinstance(given, widths[: 1 + (bool, int, float).index(self.python_type)])

    def store(self, context: Any, builder: Any, value: Any) -> list[Any]:
        if self.python_type is float:
            return [builder.bitcast(value, cgutils.intp_t)]
        return [context.cast(builder, value, self.numba_type(), types.int64)]

    def decode(self, words: list[int], before: Any) -> Any:
        is_float = self.python_type is float
        return _FLOAT.unpack(_WORD.pack(words[0]))[0] if is_float else self.python_type(words[0])


@dataclass(frozen=True)
class Constant(Kind):
    """None, or a string that never changes. It is compiled in."""

    size: ClassVar[int] = 0
    remedy: ClassVar[str] = "give it the same value in all agents, or keep a number in it"
    value: Any

    def __str__(self) -> str:
        return f"the constant {self.value!r}"

    def numba_type(self) -> Any:
        return types.none if self.value is None else types.unicode_type

    def encode(self, value: Any, packing: Packing) -> Words:
        if type(value) is not type(self.value) or value != self.value:
            raise WrongKindError
        return ()

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        return context.get_constant_generic(builder, self.numba_type(), self.value)


@dataclass(frozen=True)
class Text(Kind):
    """A string that changes.

    Its words are its owner, its data, its length, the bytes in a character and whether it is ASCII.
    """

    size: ClassVar[int] = 5
    remedy: ClassVar[str] = "assign only strings to it"

    def __str__(self) -> str:
        return "a string"

    def numba_type(self) -> Any:
        return types.unicode_type

    def encode(self, value: Any, packing: Packing) -> Words:
        if not isinstance(value, str):
            raise WrongKindError
        code_points = [*map(ord, value), 0]
        characters = np.array(code_points, np.min_scalar_type(max(code_points)))
        packing.kept.append(characters)
        return 0, characters.ctypes.data, len(value), characters.itemsize, value.isascii()

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        owner, data, length, width, is_ascii = words
        text = context.make_helper(builder, types.unicode_type)
        text.meminfo = builder.inttoptr(owner, text.meminfo.type)
        text.data = builder.inttoptr(data, text.data.type)
        text.length = length
        text.kind = builder.trunc(width, text.kind.type)
        text.is_ascii = builder.trunc(is_ascii, text.is_ascii.type)
        text.hash = text.hash.type(-1)  # This marks a hash that is yet to be computed.
        return text._getvalue()

    def accepts(self, given: Any) -> bool:
        return isinstance(given, types.UnicodeType | types.StringLiteral)

    def store(self, context: Any, builder: Any, value: Any) -> list[Any]:
        text = context.make_helper(builder, types.unicode_type, value)
        pointers = [builder.ptrtoint(each, cgutils.intp_t) for each in (text.meminfo, text.data)]
        flags = [builder.zext(each, cgutils.intp_t) for each in (text.kind, text.is_ascii)]
        return [*pointers, text.length, *flags]

    def decode(self, words: list[int], before: Any) -> str:
        _, data, length, width, _ = words
        code_points = np.frombuffer(ctypes.string_at(data, length * width), f"u{width}")
        return "".join(map(chr, code_points))

    def owners(self) -> list[int]:
        return [0]


@dataclass(frozen=True)
class NumPyArray(Kind):
    """Its words are its owner, its data, its shape and, if it is not contiguous, its strides."""

    dtype: np.dtype[Any]
    ndim: int
    is_contiguous: bool
    is_writable: bool
    is_rebound: bool

    remedy: ClassVar[str] = (
        "give it its lasting dtype and dimensions in reset, or convert with astype"
    )

    def __str__(self) -> str:
        return f"a {self.ndim}-dimensional array of {self.dtype}"

    @property
    def size(self) -> int:  # type: ignore[override]
        return 2 + self.ndim * (1 if self.is_contiguous else 2)

    def numba_type(self) -> Any:
        layout = "C" if self.is_contiguous else "A"
        return types.Array(from_dtype(self.dtype), self.ndim, layout, not self.is_writable)

    def encode(self, value: Any, packing: Packing) -> Words:
        if type(value) is not np.ndarray or value.ndim != self.ndim or value.dtype != self.dtype:
            raise WrongKindError
        try:  # this takes a fifth of the time, but only for a contiguous array that is writable
            data = ctypes.addressof(_first_byte(value))
        except (TypeError, ValueError):
            value = self._conformed(value)
            data = value.ctypes.data
        packing.kept.append(value)
        return (0, data, *value.shape, *(() if self.is_contiguous else value.strides))

    def _conformed(self, value: Array) -> Array:
        flags = value.flags
        if self.is_contiguous and flags.writeable and not flags.c_contiguous:
            raise TooSpecialError
        fits = self.is_contiguous <= flags.c_contiguous and self.is_writable <= flags.writeable
        return value if fits else value.copy()

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        built = context.make_array(self.numba_type())(context, builder)
        shape, strides = words[2 : 2 + self.ndim], words[2 + self.ndim :]
        step = itemsize = cgutils.intp_t(self.dtype.itemsize)
        for length in reversed(shape) if self.is_contiguous else ():
            strides, step = [step, *strides], builder.mul(step, length)
        owner = builder.inttoptr(words[0], built.meminfo.type) if self.is_rebound else None
        data = builder.inttoptr(words[1], built.data.type)
        # An array that the object may write to is known by its parent, which views inherit, even
        # after numba has typed it as read-only because it met one that is.
        parent = context.get_python_api(builder).borrow_none() if self.is_writable else None
        populate_array(built, data, shape, strides, itemsize, owner, parent)
        return built._getvalue()

    def accepts(self, given: Any) -> bool:
        own = self.numba_type()
        return isinstance(given, types.Array) and (given.dtype, given.ndim) == (own.dtype, own.ndim)

    def store(self, context: Any, builder: Any, value: Any) -> list[Any]:
        built = context.make_array(self.numba_type())(context, builder, value)
        pointers = [builder.ptrtoint(each, cgutils.intp_t) for each in (built.meminfo, built.data)]
        parts = (built.shape,) if self.is_contiguous else (built.shape, built.strides)
        return pointers + [word for part in parts for word in cgutils.unpack_tuple(builder, part)]

    def decode(self, words: list[int], before: Any) -> Array:
        if words[1] == before.ctypes.data and tuple(words[2 : 2 + self.ndim]) == before.shape:
            return np.asarray(before)
        interface = {
            "version": 3,
            "typestr": self.dtype.str,
            "data": (words[1], True),
            "shape": tuple(words[2 : 2 + self.ndim]),
            "strides": tuple(words[2 + self.ndim :]) or None,
        }
        return np.array(type("Memory", (), {"__array_interface__": interface})()).view(self.dtype)

    def owners(self) -> list[int]:
        return [0] if self.is_rebound else []


@dataclass(frozen=True)
class Tuple(Kind):
    python_type: type
    items: tuple[Kind, ...]

    def __str__(self) -> str:
        return f"a tuple of ({', '.join(map(str, self.items))})"

    @property
    def size(self) -> int:  # type: ignore[override]
        return sum(item.size for item in self.items)

    @property
    def digest(self) -> str:
        return f"{getattr(self.python_type, '_fields', '')}{[item.digest for item in self.items]}"

    def numba_type(self) -> Any:
        item_types = [item.numba_type() for item in self.items]
        return types.BaseTuple.from_types(item_types, self.python_type)

    @property
    def format(self) -> str:
        return "".join(item.format for item in self.items)

    def encode(self, value: Any, packing: Packing) -> Words:
        is_alike = type(value) is self.python_type
        if not (is_alike and isinstance(value, tuple) and len(value) == len(self.items)):
            raise WrongKindError
        words: list[Any] = []
        for item, part in zip(self.items, value, strict=True):
            words += item.encode(part, packing)
        return words

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        parts = [
            item.load(context, builder, words[start:stop]) for item, start, stop in self._spans()
        ]
        return context.make_tuple(builder, self.numba_type(), parts)

    def accepts(self, given: Any) -> bool:
        return (
            isinstance(given, types.BaseTuple)
            and len(given) == len(self.items)
            and all(item.accepts(part) for item, part in zip(self.items, given, strict=True))
        )

    def store(self, context: Any, builder: Any, value: Any) -> list[Any]:
        parts = zip(self.items, cgutils.unpack_tuple(builder, value, len(self.items)), strict=True)
        return [word for item, part in parts for word in item.store(context, builder, part)]

    def decode(self, words: list[int], before: Any) -> Any:
        spans = zip(self._spans(), before, strict=True)
        parts = [item.decode(words[start:stop], old) for (item, start, stop), old in spans]
        return tuple.__new__(self.python_type, parts)

    def owners(self) -> list[int]:
        return [start + word for item, start, _ in self._spans() for word in item.owners()]

    def _spans(self) -> list[tuple[Kind, int, int]]:
        ends = np.cumsum([item.size for item in self.items], dtype=int).tolist()
        return [(item, end - item.size, end) for item, end in zip(self.items, ends, strict=True)]


@dataclass(frozen=True)
class RandomGenerator(Kind):
    """The addresses of the Python object, of its state and of its three drawing functions."""

    size: ClassVar[int] = 5

    def __str__(self) -> str:
        return "a random generator"

    def numba_type(self) -> Any:
        return types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")

    def encode(self, value: Any, packing: Packing) -> Words:
        if not isinstance(value, np.random.Generator):
            raise WrongKindError
        packing.kept.append(value)
        addresses = [
            ctypes.cast(getattr(value.bit_generator.ctypes, part), ctypes.c_void_p).value
            for part in ("state", "next_uint64", "next_uint32", "next_double")
        ]
        return [id(value), *addresses]

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        bits = context.make_helper(builder, types.NumPyRandomBitGeneratorType("bit_generator"))
        parent, bits.state, *drawing_functions = words
        bits.fnptr_next_uint64, bits.fnptr_next_uint32, bits.fnptr_next_double = drawing_functions
        generator = context.make_helper(builder, self.numba_type())
        generator.bit_generator = bits._getvalue()
        generator.parent = builder.inttoptr(parent, generator.parent.type)
        return generator._getvalue()


def plain_kind(value: Any, is_rebound: bool, is_strided: bool = False) -> Kind | None:
    """The kind of a value that holds no objects, if it has one."""
    if isinstance(value, bool | np.bool_):
        return Number(bool)
    if isinstance(value, int | np.integer):
        return Number(int)
    if isinstance(value, float | np.floating):
        return Number(float)
    if isinstance(value, str) and is_rebound:
        return Text()
    if isinstance(value, str | None):
        return Constant(value)
    if type(value) is np.ndarray and value.dtype.kind in "biufcV":
        is_writable = value.flags.writeable or is_rebound
        is_contiguous = value.flags.c_contiguous and not is_strided
        return NumPyArray(value.dtype, value.ndim, is_contiguous, is_writable, is_rebound)
    if isinstance(value, np.random.Generator):
        return RandomGenerator()
    if isinstance(value, tuple):
        items = [kind for item in value if (kind := plain_kind(item, is_rebound, is_strided))]
        return Tuple(type(value), tuple(items)) if len(items) == len(value) else None
    return None
