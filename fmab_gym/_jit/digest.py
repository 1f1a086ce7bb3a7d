"""A digest of all that a user's code compiles into, which is the same in every process."""

import sys
from enum import Enum
from hashlib import blake2b
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from fmab_gym._jit.compiler import declared_signatures, overloads_for_cache_key
from fmab_gym._utils.origins import PACKAGES, instructions, is_users_module

# The cache's own key has their versions.
_KNOWN = {*PACKAGES, "numpy", "numba", "llvmlite", *sys.stdlib_module_names}
_PLAIN = (int, float, complex, str, bytes, slice, np.generic, np.dtype, type(None), type(...))
_OF_CODE = (
    "co_code co_consts co_names co_varnames co_freevars co_cellvars co_argcount co_kwonlyargcount "
    "co_flags co_exceptiontable co_firstlineno co_linetable"  # errors name their lines
).split()


class _OpaqueError(Exception):
    """Nobody can tell what this value compiles into."""


def code_digest(*values: Any) -> str | None:
    """None if some part is opaque, and so must be compiled in each process."""
    seen: dict[Any, int] = {}
    try:
        description = [_described(values, seen)]
        for each in overloads_for_cache_key() if seen else ():  # which the user's code may call
            description += [] if _is_known(each.__module__) else [_described(each, seen)]
    except _OpaqueError:
        return None
    return blake2b(repr(description).encode(), digest_size=12).hexdigest()


def _is_known(module: str | None) -> bool:
    return str(module).partition(".")[0] in _KNOWN and not is_users_module(module)


def _described(value: Any, seen: dict[Any, int]) -> Any:
    def each_of(*parts: Any) -> list[Any]:
        return [_described(part, seen) for part in parts]

    if isinstance(value, Enum):
        return each_of(type(value), value.name)
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, np.ndarray):
        return value.dtype.descr, value.shape, blake2b(value.tobytes()).digest()
    if isinstance(value, tuple):
        return getattr(value, "_fields", None), each_of(*value)
    if isinstance(value, frozenset):
        return sorted(map(repr, each_of(*value)))
    if isinstance(value, CodeType):
        return Path(value.co_filename).name, each_of(*(getattr(value, name) for name in _OF_CODE))
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, np.ufunc):
        return repr(value)
    if hasattr(value, "__qualname__") and _is_known(getattr(value, "__module__", None)):
        return value.__module__, value.__qualname__
    if is_jitted(value):
        options = value.targetoptions, value.locals, declared_signatures(value)
        return repr(options), each_of(value.py_func)
    if isinstance(value, FunctionType):
        if value in seen:
            return seen[value]
        seen[value] = len(seen)
        defaults = value.__defaults__, *(value.__kwdefaults__ or {}).items()
        return each_of(value.__code__, defaults, *_reached_by(value))
    if isinstance(value, type) and issubclass(value, Enum):
        return each_of(*((name, member.value) for name, member in value.__members__.items()))
    if isinstance(value, type) and issubclass(value, BaseException | tuple):
        # Cached code finds these by their module's name.
        fields = getattr(value, "_fields", None), *getattr(value, "_field_defaults", {}).items()
        return value.__module__, value.__qualname__, each_of(*fields)
    raise _OpaqueError


def _reached_by(function: FunctionType) -> list[Any]:
    """Its globals and its closure, and what it may take from the modules among them."""
    found = [(each.opname, each.argval) for each in instructions(function.__code__)]
    names = dict.fromkeys(name for action, name in found if action.endswith(("_ATTR", "_METHOD")))
    loaded = [name for action, name in found if action == "LOAD_GLOBAL"]
    if "objmode" in (*names, *loaded):
        raise _OpaqueError
    values = [(name, function.__globals__[name]) for name in loaded if name in function.__globals__]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name != "__class__":  # the methods that `super()` calls are digested on their own
            values.append((name, cell.cell_contents))
    modules = set()
    for _, value in values:  # which grows
        if isinstance(value, ModuleType) and not _is_known(value.__name__) and value not in modules:
            modules.add(value)
            values += [(name, vars(value)[name]) for name in names if name in vars(value)]
    return values
