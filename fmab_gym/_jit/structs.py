"""Objects in compiled code: a pointer to a row of words, read and written as attributes."""

import ctypes
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from struct import Struct
from struct import error as PackingError
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    overload,
    register_model,
    unbox,
)

from fmab_gym._jit.kinds import Kind, Packing, TooSpecialError, Words, WrongKindError
from fmab_gym._utils.errors import StateError
from fmab_gym.arrays import Ints

Field = tuple[str, str]  # a class's name, and an attribute's


class NeedsGeneralField(BaseException):
    """Its argument is a field to be laid out anew, for a view with gaps or a NumPy scalar.

    It is no `Exception`, so that it passes through numba as it is.
    """


class UnfitAttributeError(StateError):
    """An attribute, as `reset` left it, cannot be laid out for compiled code."""

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(name, fault)
        self.name = name
        self.fault = fault

    def __str__(self) -> str:
        return f"self.{self.name} {self.fault}"


@dataclass(frozen=True)
class Layout(Kind):
    """The fields of one class's objects. As a kind, it is a pointer to one."""

    label: str
    fields: tuple[tuple[str, Kind], ...]
    rebound: frozenset[str]  # the fields that compiled code assigns to
    unfit: tuple[tuple[str, str], ...] = ()  # attributes that cannot be fields, with their types

    def __str__(self) -> str:
        return f"a {self.label}"

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @cached_property
    def places(self) -> dict[str, tuple[int, Kind]]:
        starts = np.cumsum([0, *(kind.size for _, kind in self.fields)]).tolist()
        return {
            name: (start, kind) for (name, kind), start in zip(self.fields, starts, strict=False)
        }

    @cached_property
    def width(self) -> int:
        return sum(kind.size for _, kind in self.fields)

    @cached_property
    def owning_words(self) -> list[int]:
        return [start + word for start, kind in self.places.values() for word in kind.owners()]

    @cached_property
    def digest(self) -> str:
        parts = [(name, name in self.rebound, kind.digest) for name, kind in self.fields]
        whole = self.label, parts, self.code_digest
        return blake2b(repr(whole).encode(), digest_size=12).hexdigest()

    @property
    def code_digest(self) -> str:
        return ""

    @cached_property
    def own_type(self) -> Any:
        return self.numba_type()

    def numba_type(self) -> Any:
        return StructType(self)

    def encode(self, value: Any, packing: Packing) -> Words:
        if id(value) not in packing.addresses:
            if isinstance(value, InMemory):
                packing.kept.append(value)
                packing.addresses[id(value)] = self, value.address
            elif type(value).__name__ == self.label:
                packing.addresses[id(value)] = self, self.write([value], packing)
            else:
                raise WrongKindError
        layout, address = packing.addresses[id(value)]
        if layout is not self and layout != self:
            raise StateError(
                f"one {self.label} is reached by two routes in some agent, but not in agent 0: "
                "with compiled = True, all agents must share their objects alike"
            )
        return (address,)

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        return builder.inttoptr(words[0], cgutils.intp_t.as_pointer())

    def write(self, objects: list[Any], packing: Packing) -> int:
        """Lay the objects out side by side, and return the address of the first."""
        pack, encoders = self._writer
        memory = bytearray()
        for position, each in enumerate(objects):
            words: list[Any] = []
            try:
                for name, encode in encoders:
                    words += encode(getattr(each, name), packing)
                memory += pack(*words)
            except TooSpecialError:
                raise NeedsGeneralField((self.label, name)) from None
            except (WrongKindError, AttributeError):
                kind = self.places[name][1]
                fault = f"is {kind} in agent 0, but not in agent {position}: {kind.remedy}"
                raise UnfitAttributeError(name, fault) from None
            except PackingError:
                name = next(name for name, _ in encoders if not self._fits(each, name))
                fault = "does not fit the 64 bits of a compiled integer: keep it as a float"
                raise UnfitAttributeError(name, fault) from None
        packing.blocks.append(Block(self, objects, memory))
        return ctypes.addressof(ctypes.c_char.from_buffer(memory)) if memory else 0

    def _fits(self, value: Any, name: str) -> bool:
        """Return whether an attribute of the object fits its words."""
        _, kind = self.places[name]
        try:
            Struct(kind.format).pack(*kind.encode(getattr(value, name), Packing()))
        except PackingError:
            return False
        return True

    @cached_property
    def _writer(self) -> tuple[Callable[..., bytes], list[tuple[str, Callable[..., Words]]]]:
        words = Struct("".join(kind.format for _, kind in self.fields))
        return words.pack, [(name, kind.encode) for name, kind in self.fields]


class InMemory:
    """An object that has been laid out already."""

    address: int


class Block(NamedTuple):
    layout: Layout
    objects: list[Any]
    memory: bytearray

    @property
    def rows(self) -> Ints:
        return np.frombuffer(self.memory, np.int64).reshape(len(self.objects), self.layout.width)

    def read_back(self) -> None:
        """Give the Python objects what compiled code has assigned."""
        for each, row in zip(self.objects, self.rows.tolist(), strict=True):
            for name in self.layout.rebound:
                start, kind = self.layout.places[name]
                vars(each)[name] = kind.decode(row[start : start + kind.size], getattr(each, name))


@dataclass(frozen=True)
class Several(Kind):
    """A list of objects of one layout. Its indexes are not checked."""

    layout: Layout

    @property
    def digest(self) -> str:
        return f"rows of {self.layout.digest}"

    def numba_type(self) -> Any:
        return ObjectListType(self.layout.numba_type())

    def encode(self, value: Any, packing: Packing) -> Words:
        return (self.layout.write(value, packing),)

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        return self.layout.load(context, builder, words)


class ObjectList(list[Any]):
    """A list of like objects that compiled code can index."""


class StructType(types.Type):  # type: ignore[misc]
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        super().__init__(f"{layout.label}#{layout.digest}")


class ObjectListType(types.Type):  # type: ignore[misc]
    def __init__(self, item: StructType) -> None:
        self.item = item
        super().__init__(f"rows of {item}")

    @property
    def key(self) -> Any:
        return self.item


class PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, cgutils.intp_t.as_pointer())


register_model(StructType)(PointerModel)
register_model(ObjectListType)(PointerModel)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        if unfit := dict(struct.layout.unfit).get(name):
            raise TypingError(f"self.{name} is a {unfit}: keep it in a NumPy array")
        return struct.layout.places[name][1].numba_type() if name in struct.layout.places else None


def _read(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    start, kind = struct.layout.places[name]
    words = [builder.load(cgutils.gep(builder, pointer, start + at)) for at in range(kind.size)]
    for word in () if name in struct.layout.rebound else words:
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return kind.load(context, builder, words)


def write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    struct, (pointer, value) = signature.args[0], arguments
    start, kind = struct.layout.places[name]
    if name not in struct.layout.rebound:
        raise TypingError(f"{struct.layout.label}.{name} was not declared as changing")
    if kind.owners():
        context.nrt.incref(builder, kind.numba_type(), value)
        context.nrt.decref(
            builder, kind.numba_type(), _read(context, builder, struct, pointer, name)
        )
    for at, word in enumerate(kind.store(context, builder, value)):
        builder.store(word, cgutils.gep(builder, pointer, start + at))


def _get_field(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    value = _read(context, builder, struct, pointer, name)
    return impl_ret_borrowed(context, builder, struct.layout.places[name][1].numba_type(), value)


def _unbox(struct: StructType, handle: Any, c: Any) -> Any:
    number = c.pyapi.object_getattr_string(handle, "address")
    address = c.pyapi.long_as_longlong(number)
    c.pyapi.decref(number)
    return NativeValue(struct.layout.load(c.context, c.builder, [address]))


def pointer_to(layout: Layout) -> Callable[[Any], Any]:
    """A compiled function from an address to the object there."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return layout.load(context, builder, arguments)

    cast: Callable[[Any], Any] = intrinsic(
        lambda _, at: (layout.numba_type()(types.int64), generate)
    )
    return cast


def _row_of(typing_context: Any, rows: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        offset = builder.mul(arguments[1], cgutils.intp_t(rows.item.layout.width))
        return builder.gep(arguments[0], [offset])

    return rows.item(rows, types.int64), generate


def _index_rows(rows: Any, index: Any) -> Any:
    return (lambda rows, index: _row(rows, index)) if isinstance(rows, ObjectListType) else None


_row = intrinsic(_row_of)
overload(operator.getitem, strict=False, jit_options={"forceinline": True})(_index_rows)
lower_getattr_generic(StructType)(_get_field)
lower_setattr_generic(StructType)(write_field)
unbox(StructType)(_unbox)
