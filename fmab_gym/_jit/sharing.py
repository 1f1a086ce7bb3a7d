"""Handing a Python object to compiled code, which then reads and writes it in place.

A kernel cannot take an ordinary object as an argument, but it can take the object's `Handle`:

    network = share(Network(...), changing=["round"])
    start_round(network, 7)     # The kernel says `network.round = 7`.
    read_back(network).round    # This is 7.

The handle owns the memory into which the object's attributes are written (`structs.py`). An array's
data is not copied, so a change to its elements shows on both sides at once. An assignment to an
attribute changes only that memory, and shows in Python after `read_back`.

`share` is for this project's plain records: it takes every attribute, and no method. The class
compiler (`methods.py`) makes its handles directly, with layouts that have methods too.
"""

import weakref
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

import numpy as np
from numba import types
from numba.extending import intrinsic

from fmab_gym._jit.jit import JIT_IS_ON, own_kernel
from fmab_gym._jit.kinds import Kind, Packing, kind_of_data
from fmab_gym._jit.structs import InMemory, Layout, ObjectList, ObjectRows
from fmab_gym.arrays import Ints

Shared = TypeVar("Shared")

_layout_of_class: dict[type, Layout] = {}


class Handle(InMemory):
    """What a kernel takes in place of an object. It keeps the object's memory alive.

    The object and its memory are hidden: only the handle's finalizer refers to them. So a walk
    over an object's references, such as the policy check makes, does not arrive at them.

    Attributes:
        layout: The object's layout.
        address: Where the object's row starts.
    """

    def __init__(self, value: Any, layout: Layout) -> None:
        self._numba_type_ = layout.cached_numba_type  # numba reads an argument's type from this.
        packing = Packing()
        self.layout = layout
        self.address = layout.write([value], packing)

        if any(block.layout.meminfo_columns for block in packing.blocks):
            # This compiles the finalizer's kernel now. The garbage collector may call it at any
            # moment, even in the middle of compiling something else.
            _decref_all(np.zeros(0, np.int64))
        self._finalizer = weakref.finalize(self, _release_allocations, packing)
        self._finalizer.atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing to a copy, so the object itself is pickled and shared anew.
        return share, (self.read_back(), self.layout.reassigned)

    def read_back(self) -> Any:
        """Return the Python object, brought up to date with what compiled code has assigned."""
        blocks = self._packing.blocks
        for block in blocks:
            block.read_back()
        return blocks[-1].objects[0]  # The outermost object is written last.

    def snapshot(self) -> Callable[[], None]:
        """Return a function that puts the rows, the arrays and any inner handles back as they are.

        Call this before any compiled code has run on the object. The snapshot takes no reference
        to memory that compiled code allocated, so the rows must not point to any yet.
        """
        packing = self._packing
        handles = [value for value in packing.keep_alive if isinstance(value, Handle)]
        inner_restorers = [handle.snapshot() for handle in handles]

        arrays = [value for value in packing.keep_alive if isinstance(value, np.ndarray)]
        changeable = [array for array in arrays if array.flags.writeable]
        changeable += [block.rows for block in packing.blocks]
        saved = [(array, array.copy()) for array in changeable]

        def restore() -> None:
            _release_allocations(packing)
            for array, content in saved:
                array[...] = content
            for restore_inner in inner_restorers:
                restore_inner()

        return restore

    @property
    def _packing(self) -> Packing:
        """The object's memory, fetched from among the finalizer's arguments."""
        _, _, arguments, _ = cast(Any, self._finalizer.peek())
        return cast(Packing, arguments[0])


def share(value: Shared, changing: Collection[str] = ()) -> Shared:
    """Return the object as kernels take it: a `Handle`, or the object itself if the JIT is off.

    The result is annotated as the object, since that is what a kernel sees.

    Args:
        value: The object. The first one of its class fixes the layout, so all of that class must
            have attributes of the same kinds. Its arrays stay shared with Python.
        changing: The names of the attributes that kernels may assign to.
    """
    if not JIT_IS_ON:
        return value

    cls = type(value)
    if cls not in _layout_of_class:
        _layout_of_class[cls] = _layout_of_all_attributes(value, changing)
    return cast(Shared, Handle(value, _layout_of_class[cls]))


def read_back(shared: Shared) -> Shared:
    """Return the up-to-date Python object behind a handle, or any other value as it is."""
    if isinstance(shared, Handle):
        return cast(Shared, shared.read_back())
    return shared


def _layout_of_all_attributes(value: Any, changing: Collection[str]) -> Layout:
    """Return a layout with a field for each of the object's attributes."""
    fields = tuple(
        (name, _kind_of(attribute, is_reassigned=name in changing))
        for name, attribute in vars(value).items()
    )
    return Layout(type(value).__name__, fields, reassigned=frozenset(changing))


def _kind_of(attribute: Any, *, is_reassigned: bool) -> Kind:
    """Return the kind of a list of objects, of an object that is shared already, or of data."""
    if isinstance(attribute, ObjectList):
        return ObjectRows(_layout_of_all_attributes(attribute[0], changing=()))
    if isinstance(attribute, Handle):
        return attribute.layout
    return cast(Kind, kind_of_data(attribute, is_reassigned=is_reassigned))


def _release_allocations(packing: Packing) -> None:
    """Give up the rows' references to the arrays and strings that compiled code allocated.

    A field holds such a reference as a meminfo, which is numba's reference-counted handle on a
    piece of memory. Python's garbage collector knows nothing of those.
    """
    for block in packing.blocks:
        columns = block.layout.meminfo_columns
        if not columns:
            continue
        meminfos = block.rows[:, columns]
        if meminfos.any():
            _decref_all(meminfos.ravel())


@own_kernel(from_python=True, allocates=True)
def _decref_all(meminfos: Ints) -> None:
    """Give up one reference to the meminfo at each of these addresses. A null one is skipped."""
    for position in range(len(meminfos)):
        _decref(meminfos[position])


@intrinsic  # type: ignore[untyped-decorator]
def _decref(typing_context: Any, address_type: Any) -> Any:
    """Compile `_decref(address)`, which gives up one reference to the meminfo at that address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        meminfo_type = types.MemInfoPointer(types.voidptr)
        meminfo = builder.inttoptr(arguments[0], context.get_value_type(meminfo_type))
        context.nrt.decref(builder, meminfo_type, meminfo)
        return context.get_dummy_value()

    return types.none(types.int64), emit
