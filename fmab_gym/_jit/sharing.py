"""Handing a Python object to compiled code, which then reads and writes it in place."""

import weakref
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

import numpy as np
from numba import types
from numba.extending import intrinsic

from fmab_gym._jit.jit import JIT_IS_ON, own_kernel
from fmab_gym._jit.kinds import Kind, Packing, plain_kind
from fmab_gym._jit.structs import InMemory, Layout, ObjectList, Several
from fmab_gym.arrays import Ints

Shared = TypeVar("Shared")

_layouts: dict[type, Layout] = {}


class Handle(InMemory):
    """What a kernel takes in place of the object. It keeps the memory alive, but hides it."""

    def __init__(self, value: Any, layout: Layout) -> None:
        self._numba_type_ = layout.own_type
        packing = Packing()
        self.layout, self.address = layout, layout.write([value], packing)
        if any(block.layout.owning_words for block in packing.blocks):
            # This compiles the finalizer's kernel now. The garbage collector may call it at any
            # moment, even in the middle of compiling something else.
            _let_go(np.zeros(0, np.int64))
        self._finalizer = weakref.finalize(self, _release, packing)
        self._finalizer.atexit = False

    @property
    def _packing(self) -> Packing:
        return cast(Packing, cast(Any, self._finalizer.peek())[2][0])

    def read_back(self) -> Any:
        """The Python object, brought up to date with what compiled code has assigned."""
        for block in self._packing.blocks:
            block.read_back()
        return self._packing.blocks[-1].objects[0]

    def snapshot(self) -> Callable[[], None]:
        """Before any compiled code has run: a function that puts all back as it is now."""
        packing = self._packing
        inner = [each.snapshot() for each in packing.kept if isinstance(each, Handle)]
        arrays = [each for each in packing.kept if isinstance(each, np.ndarray)]
        places = [each for each in arrays if each.flags.writeable]
        saved = [(each, each.copy()) for each in (*places, *(b.rows for b in packing.blocks))]

        def restore() -> None:
            _release(packing)
            for place, content in saved:
                place[...] = content
            for each in inner:
                each()

        return restore

    def __reduce__(self) -> tuple[Any, ...]:
        return share, (self.read_back(), self.layout.rebound)


def share(value: Shared, changing: Collection[str] = ()) -> Shared:
    """The object as kernels take it. They may assign only to the `changing` attributes.

    Arrays stay shared with Python. All objects of a class must have attributes of the same kinds.
    With the JIT off, this is the object itself.
    """
    if not JIT_IS_ON:
        return value
    if type(value) not in _layouts:
        _layouts[type(value)] = _layout_of(value, changing)
    return cast(Shared, Handle(value, _layouts[type(value)]))


def read_back(shared: Shared) -> Shared:
    return cast(Shared, shared.read_back()) if isinstance(shared, Handle) else shared


def _layout_of(value: Any, changing: Collection[str]) -> Layout:
    def kind_of(name: str, part: Any) -> Kind:
        if isinstance(part, ObjectList):
            return Several(_layout_of(part[0], ()))
        return (
            part.layout
            if isinstance(part, Handle)
            else cast(Kind, plain_kind(part, name in changing))
        )

    fields = tuple((name, kind_of(name, part)) for name, part in vars(value).items())
    return Layout(type(value).__name__, fields, frozenset(changing))


def _release(packing: Packing) -> None:
    for block in packing.blocks:
        if block.layout.owning_words and (owners := block.rows[:, block.layout.owning_words]).any():
            _let_go(owners.ravel())


def _decref_owner(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        owner = types.MemInfoPointer(types.voidptr)
        pointer = builder.inttoptr(arguments[0], context.get_value_type(owner))
        context.nrt.decref(builder, owner, pointer)
        return context.get_dummy_value()

    return types.none(types.int64), generate


_decref = intrinsic(_decref_owner)


@own_kernel(from_python=True, allocates=True)
def _let_go(owners: Ints) -> None:
    for position in range(len(owners)):
        _decref(owners[position])
