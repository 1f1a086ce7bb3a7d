"""Keeping a user's machine code in step with their source, within one process.

numba freezes a function's globals, callees included, when it compiles. A notebook can then redefine
them, and the old code would go on running:

    SCALE = 2.0

    @kernel
    def bonus(count):
        return SCALE / math.sqrt(count)

    bonus(1)        # This gives 2.0.
    SCALE = 3.0
    bonus(1)        # This gives 2.0 again, unless `refresh(bonus)` is called first.

`refresh` takes a *snapshot* of all that a function reaches: a nest of tuples that is equal to an
earlier one for as long as nothing was redefined. On the way, it recompiles each kernel whose
snapshot has changed. Snapshots compare objects by identity, so they mean nothing to another
process. `digest.py` makes the keys that do.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from hashlib import blake2b
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from fmab_gym._jit.compiler import declared_signatures
from fmab_gym._utils.origins import is_users_module, named_values

_LOCK = threading.RLock()
# This has the contents that each of the user's kernels had when it was last refreshed.
_contents_of_kernel: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
# This has the cache of the enclosing `assuming_no_edits` block, or None outside any.
_unedited_cache: ContextVar[dict[Any, Any] | None] = ContextVar("unedited_cache", default=None)


class _Identity:
    """Wraps any object, and equals only a wrapper of that very object, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


class _CodeSnapshot(NamedTuple):
    """The snapshot of a user's function or class.

    Attributes:
        identity: Which object it is.
        contents: The snapshots of its code and of all that it names. This is None where the code
            reaches itself.
    """

    identity: _Identity
    contents: tuple[Any, ...] | None


def refresh(value: Any) -> Any:
    """Recompile the user's out-of-date kernels that a value reaches, and return its snapshot.

    The snapshot is hashable, and equals an earlier one if nothing that it covers has changed.
    """
    with _LOCK:
        return _snapshot(value, {}, is_compiled=True)


def snapshot_of_contents(function: Any) -> Any:
    """Refresh a function, and return a snapshot that all copies of a user's function share."""
    snapshot = refresh(function)
    is_users = isinstance(function, FunctionType) and is_users_module(function.__module__)
    return snapshot.contents if is_users else snapshot


def refresh_methods(cls: type) -> None:
    """Recompile the user's out-of-date kernels that a class's methods call from plain Python."""
    key = (refresh_methods, cls)
    cache = cache_while_unedited()
    if key not in cache:
        with _LOCK:
            cache[key] = _snapshot(cls, {}, is_compiled=False)


@contextmanager
def assuming_no_edits() -> Iterator[None]:
    """Assume within this block that the user's code is not edited.

    Looking for edits takes longer than a short run does, so many runs should share one look.
    """
    token = _unedited_cache.set(cache_while_unedited())
    try:
        yield
    finally:
        _unedited_cache.reset(token)


def cache_while_unedited() -> dict[Any, Any]:
    """Return a dict for results that hold until the user's code is edited.

    It lasts until the outermost `assuming_no_edits` block ends. Outside any, each call gives a new
    dict.
    """
    cache = _unedited_cache.get()
    return {} if cache is None else cache


def _snapshot(value: Any, visited: dict[Any, Any], *, is_compiled: bool) -> Any:
    """Return the snapshot of any value, and refresh the kernels that it reaches.

    Args:
        value: The value.
        visited: The contents of the user's functions and classes that this walk has met.
        is_compiled: Whether it is compiled code that names the value. If so, what is inside an
            array or a tuple is frozen into the machine code, and so counts too.
    """
    if isinstance(value, np.ndarray):
        checksum = blake2b(value.tobytes()).digest() if is_compiled else None
        return _Identity(value), checksum
    if isinstance(value, tuple) and is_compiled:
        items = [_snapshot(item, visited, is_compiled=True) for item in value]
        return type(value), *items
    if isinstance(value, int | float | complex | str | np.generic):
        return repr(value)

    if isinstance(value, staticmethod | classmethod):
        value = value.__func__
    definition = value.py_func if is_jitted(value) else value
    if not (isinstance(definition, FunctionType | type) and is_users_module(definition.__module__)):
        return _Identity(value)

    is_compiled = is_compiled or is_jitted(value)
    key = (value, is_compiled)
    if key not in visited:
        visited[key] = None  # This ends the walk where the code reaches itself.
        parts = _parts_of(definition)
        visited[key] = tuple(_snapshot(part, visited, is_compiled=is_compiled) for part in parts)
        if is_jitted(value):
            _recompile_if_changed(value, contents=visited[key])
    return _CodeSnapshot(_Identity(value), visited[key])


def _parts_of(definition: FunctionType | type) -> list[Any]:
    """Return a class's members and bases, or a function's code and the values that it names."""
    if isinstance(definition, type):
        return [*vars(definition).values(), *definition.__bases__]
    return [definition.__code__, *named_values(definition)]


def _recompile_if_changed(kernel: Any, contents: tuple[Any, ...]) -> None:
    """Recompile a kernel, unless it had these contents when it was last refreshed."""
    if _contents_of_kernel.get(kernel) == contents:
        return

    _contents_of_kernel[kernel] = contents
    # If this fails, the old code is gone all the same, and the next call says what is wrong.
    with suppress(NumbaError):
        _recompile(kernel)


def _recompile(kernel: Any) -> None:
    """Compile a kernel again, for all the argument types that it has been compiled for."""
    signatures = declared_signatures(kernel)
    if not signatures:
        kernel.recompile()
        return

    # numba's `recompile` forgets the return types that signatures declared. So it is left with
    # nothing to compile, and the signatures are compiled here.
    kernel.overloads.clear()
    kernel.recompile()
    kernel.disable_compile(val=False)
    for signature in signatures:
        kernel.compile(signature)
    kernel.disable_compile()
