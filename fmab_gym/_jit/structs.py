"""Laying Python objects out in memory, as structs that compiled code can read and write.

A `Layout` lists the *fields* of one class's objects: the attributes that compiled code uses, each
with its kind (`kinds.py`). An object becomes a *row*, which holds the words of its fields one after
another, and compiled code knows the object only as a pointer to that row. An agent with

    self.counts = np.zeros(5)
    self.total = 0.0
    self.tracker = Tracker()

becomes this row of five words:

    |          counts           | total |           tracker            |
    | meminfo | address |   5   |  0.0  | address of the tracker's row |

The objects of an `ObjectList`, such as a team's agents, share a layout, and their rows lie side by
side in one `Block`.

This module is Python's side: it writes rows, and reads them back. `struct_types.py` is compiled
code's side. Layouts are made by `classes.py` and by `sharing.py`.
"""

import ctypes
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils

from fmab_gym._jit.kinds import Kind, NeedsGeneralKindError, Packing, Words, WrongKindError
from fmab_gym._jit.struct_types import ObjectListType, StructType
from fmab_gym._utils.errors import StateError
from fmab_gym.arrays import Ints


class FieldName(NamedTuple):
    """An attribute's name, with that of its object's class."""

    class_name: str
    attribute: str


class NeedsGeneralField(BaseException):
    """Asks for a new layout, in which a field can hold a view with gaps or a NumPy scalar.

    It is raised while rows are written or while code is compiled, and `methods.py` then starts
    again. It is no `Exception`, so that numba lets it through and does not wrap it in an error.

    Attributes:
        field: The field that needs the general form of its kind.
    """

    def __init__(self, field: FieldName) -> None:
        super().__init__(field)
        self.field = field


class UnfitAttributeError(StateError):
    """An attribute, as `reset` left it, cannot be laid out for compiled code.

    Attributes:
        name: The attribute's name.
        fault: The rest of the message, which says what is wrong and what to do.
    """

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(name, fault)
        self.name = name
        self.fault = fault

    def __str__(self) -> str:
        return f"self.{self.name} {self.fault}"


class ObjectList(list[Any]):
    """A list of objects with the same fields, which compiled code can index."""


class InMemory:
    """The base of what stands for an object whose row has been written already.

    Attributes:
        address: Where that row starts.
    """

    address: int


class Slot(NamedTuple):
    """Where a field lies in its row.

    Attributes:
        offset: The position of its first word.
        kind: Its kind, which has the number of its words.
    """

    offset: int
    kind: Kind


@dataclass(frozen=True)
class Layout(Kind):
    """The fields of one class's objects.

    A layout is also the kind of an attribute that holds such an object. That attribute takes one
    word, which is the address of the object's row. So `size` is 1, and a row has `row_size` words.

    Attributes:
        class_name: The name of the objects' class.
        fields: The name and the kind of each field, in their order in the row.
        reassigned: The names of the fields that compiled code assigns to.
        unsupported: The name and the type's name of each attribute that cannot be a field, such as
            a dict. It is an error only if compiled code does read it.
    """

    class_name: str
    fields: tuple[tuple[str, Kind], ...]
    reassigned: frozenset[str]
    unsupported: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return f"a {self.class_name}"

    def __getstate__(self) -> dict[str, Any]:
        # The cached properties are left out, since some of them cannot be pickled.
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """Where each field lies in a row, by its name."""
        slots = {}
        offset = 0
        for name, kind in self.fields:
            slots[name] = Slot(offset, kind)
            offset += kind.size
        return slots

    @cached_property
    def row_size(self) -> int:
        """The number of words in a row."""
        return sum(kind.size for _, kind in self.fields)

    @cached_property
    def meminfo_columns(self) -> list[int]:
        """The positions in a row of the words that may own memory which compiled code allocated."""
        columns = []
        for slot in self.slots.values():
            columns += [slot.offset + offset for offset in slot.kind.meminfo_offsets()]
        return columns

    @cached_property
    def digest(self) -> str:
        """A hash of all that code compiled for this layout depends on, in any process."""
        fields = [(name, name in self.reassigned, kind.digest) for name, kind in self.fields]
        description = (self.class_name, fields, self.code_digest)
        return blake2b(repr(description).encode(), digest_size=12).hexdigest()

    @property
    def code_digest(self) -> str:
        """The digest of the methods that are compiled with the fields. A plain layout has none."""
        return ""

    @cached_property
    def cached_numba_type(self) -> Any:
        """The result of `numba_type`, kept because each new `Handle` needs it."""
        return self.numba_type()

    def numba_type(self) -> Any:
        """Return the type of a pointer to a row."""
        return StructType(self)

    def encode(self, value: Any, packing: Packing) -> Words:
        """Return the address of the object's row, which is written if the object has none yet."""
        if id(value) not in packing.addresses:
            if isinstance(value, InMemory):
                packing.keep_alive.append(value)
                address = value.address
            elif type(value).__name__ == self.class_name:
                address = self.write([value], packing)
            else:
                raise WrongKindError
            packing.addresses[id(value)] = (self, address)

        layout, address = packing.addresses[id(value)]
        if layout is not self and layout != self:
            raise StateError(
                f"one {self.class_name} is reached by two routes in some agent, but not in agent "
                "0: with compiled = True, all agents must share their objects alike"
            )
        return (address,)

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        """Emit the code that turns a row's address into a pointer to its words."""
        return builder.inttoptr(words[0], cgutils.intp_t.as_pointer())

    def write(self, objects: list[Any], packing: Packing) -> int:
        """Write the objects' rows side by side in a new block, and return the first's address.

        Raises:
            NeedsGeneralField: An attribute would fit the general form of its field.
            UnfitAttributeError: An attribute is missing, is of another kind than its field, or is
                an integer beyond 64 bits.
        """
        memory = bytearray()
        for position, instance in enumerate(objects):
            words = self._encode_fields(instance, position, packing)
            try:
                memory += self._row_format.pack(*words)
            except struct.error:
                name = next(name for name in self.slots if not self._fits_words(instance, name))
                fault = "does not fit the 64 bits of a compiled integer: keep it as a float"
                raise UnfitAttributeError(name, fault) from None
        packing.blocks.append(Block(self, objects, memory))

        if not memory:
            return 0  # Rows without words have no address, and nothing is ever read from them.
        return ctypes.addressof(ctypes.c_char.from_buffer(memory))

    def _encode_fields(self, instance: Any, position: int, packing: Packing) -> list[Any]:
        """Return the words of one object's row. Errors name its `position` in its list."""
        words: list[Any] = []
        for name, encode in self._encoders:
            try:
                words += encode(getattr(instance, name), packing)
            except NeedsGeneralKindError:
                raise NeedsGeneralField(FieldName(self.class_name, name)) from None
            except (WrongKindError, AttributeError):
                kind = self.slots[name].kind
                fault = f"is {kind} in agent 0, but not in agent {position}: {kind.remedy}"
                raise UnfitAttributeError(name, fault) from None
        return words

    def _fits_words(self, instance: Any, name: str) -> bool:
        """Return whether one attribute of an object can be packed into its words."""
        kind = self.slots[name].kind
        try:
            words = kind.encode(getattr(instance, name), Packing())
            struct.pack(kind.format, *words)
        except struct.error:
            return False
        return True

    @cached_property
    def _row_format(self) -> struct.Struct:
        """The packer of a whole row."""
        return struct.Struct("".join(kind.format for _, kind in self.fields))

    @cached_property
    def _encoders(self) -> list[tuple[str, Callable[..., Words]]]:
        """Each field's name and `encode` method, looked up once for all of a team's agents."""
        return [(name, kind.encode) for name, kind in self.fields]


@dataclass(frozen=True)
class ObjectRows(Kind):
    """The kind of an `ObjectList`: one word, which is the address of the first object's row.

    The list's length is not kept, so indexes into it are not checked.

    Attributes:
        layout: The layout of every object in the list.
    """

    layout: Layout

    @property
    def digest(self) -> str:
        """The digest of the objects' layout, marked as that of a list."""
        return f"rows of {self.layout.digest}"

    def numba_type(self) -> Any:
        """Return the type of a pointer to rows, which can be indexed."""
        return ObjectListType(self.layout.numba_type())

    def encode(self, value: Any, packing: Packing) -> Words:
        """Write the objects' rows, and return the address of the first."""
        return (self.layout.write(value, packing),)

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        """Emit the code that turns the first row's address into a pointer."""
        return self.layout.load(context, builder, words)


class Block(NamedTuple):
    """The rows of some objects with one layout, side by side.

    Attributes:
        layout: The layout of each row.
        objects: The Python objects, in the order of their rows.
        memory: The rows' bytes, which compiled code reads and writes in place.
    """

    layout: Layout
    objects: list[Any]
    memory: bytearray

    @property
    def rows(self) -> Ints:
        """A view of the memory as an array of words, with a row for each object."""
        words = np.frombuffer(self.memory, np.int64)
        return words.reshape(len(self.objects), self.layout.row_size)

    def read_back(self) -> None:
        """Set the Python objects' attributes to what compiled code has assigned to their fields."""
        for instance, row in zip(self.objects, self.rows.tolist(), strict=True):
            for name in self.layout.reassigned:
                offset, kind = self.layout.slots[name]
                words = row[offset : offset + kind.size]
                vars(instance)[name] = kind.decode(words, getattr(instance, name))
