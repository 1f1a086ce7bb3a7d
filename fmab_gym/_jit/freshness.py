"""Keeping a user's machine code in step with their source.

numba freezes a function's globals, callees included, when it compiles. A notebook can then redefine
them, and the old code would go on running.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from hashlib import blake2b
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from fmab_gym._jit.compiler import declared_signatures
from fmab_gym._utils.origins import is_users_module, named_values

_LOCK = threading.RLock()
_built_from: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
_settled: ContextVar[dict[Any, Any] | None] = ContextVar("settled", default=None)


class _Same:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def refresh(value: Any) -> Any:
    """Recompile each of the user's kernels that `value` reaches, if its ingredients have changed.

    Returns a hashable record of those ingredients, which is equal for as long as they are.
    """
    with _LOCK:
        return _record(value, {}, is_frozen=True)


def contents_of(function: Any) -> Any:
    """Return the same record, without the identity of a user's function itself."""
    record = refresh(function)
    is_users = isinstance(function, FunctionType) and is_users_module(function.__module__)
    return record[1] if is_users else record


def refresh_methods(cls: type) -> None:
    """The same for the kernels that a class calls from plain Python."""
    if (refresh_methods, cls) not in settled():
        with _LOCK:
            settled()[refresh_methods, cls] = _record(cls, {}, is_frozen=False)


@contextmanager
def unedited() -> Iterator[None]:
    """Take the user's code to stay as it is, since looking for edits takes longer than a run."""
    token = _settled.set(settled())
    try:
        yield
    finally:
        _settled.reset(token)


def settled() -> dict[Any, Any]:
    """A place for what holds until the user's code is edited."""
    kept = _settled.get()
    return {} if kept is None else kept


def _record(value: Any, records: dict[Any, Any], is_frozen: bool) -> Any:
    if isinstance(value, np.ndarray):
        return _Same(value), is_frozen and blake2b(value.tobytes()).digest()
    if isinstance(value, tuple) and is_frozen:
        return type(value), *(_record(item, records, is_frozen) for item in value)
    if isinstance(value, int | float | complex | str | np.generic):
        return repr(value)
    value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
    code = value.py_func if is_jitted(value) else value
    if not (isinstance(code, FunctionType | type) and is_users_module(code.__module__)):
        return _Same(value)
    is_frozen |= is_jitted(value)
    if (value, is_frozen) not in records:
        records[value, is_frozen] = None  # for code that reaches itself
        if isinstance(code, type):
            parts = [*vars(code).values(), *code.__bases__]
        else:
            parts = [code.__code__, *named_values(code)]
        record = records[value, is_frozen] = tuple(_record(p, records, is_frozen) for p in parts)
        if is_jitted(value) and _built_from.get(value) != record:
            _built_from[value] = record
            with suppress(NumbaError):  # the old code is gone; its next call says what is wrong
                _recompile(value)
    return _Same(value), records[value, is_frozen]


def _recompile(function: Any) -> None:
    """numba's own `recompile` forgets the return types that a signature declared."""
    if declared := declared_signatures(function):
        function.overloads.clear()
    function.recompile()
    if declared:
        function.disable_compile(False)
        for signature in declared:
            function.compile(signature)
        function.disable_compile()
