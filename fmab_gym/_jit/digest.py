"""A digest of all that a user's code compiles into, which is the same in every process.

The digest is the key of that code in the cache on disk. numba compiles the values of globals into
the machine code, so a function's own text is not enough:

    SCALE = 2.0

    def bonus(count):
        return SCALE / math.sqrt(count)

A change to `SCALE` must change the digest of `bonus`, and of every function that calls it. So a
function is *described* by its bytecode, its defaults and, in turn, each value that it names. The
description is a nest of lists and tuples of plain values, and the digest is a hash of its `repr`.

A value that cannot be described is *opaque*. Code that reaches one has no digest, and is compiled
afresh in each process. `freshness.py` has the matching job within one process.
"""

import sys
from collections import deque
from enum import Enum
from hashlib import blake2b
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from fmab_gym._jit.compiler import declared_signatures, overloads_for_cache_key
from fmab_gym._jit.source_digests import is_never_compiled
from fmab_gym._utils.origins import PACKAGES, instructions, is_users_module

# The cache's own key has the versions or the sources of these, so a name describes their functions.
_VERSIONED_PACKAGES = {*PACKAGES, "numpy", "numba", "llvmlite", *sys.stdlib_module_names}
_DESCRIBED_BY_REPR = (
    *(int, float, complex, str, bytes, slice, type(None), type(...)),
    *(np.generic, np.dtype, np.ufunc),
)
# The last two of these give the code's line numbers, which are compiled into its error messages.
_CODE_ATTRIBUTES = (
    "co_code co_consts co_names co_varnames co_freevars co_cellvars co_argcount co_kwonlyargcount "
    "co_flags co_exceptiontable co_firstlineno co_linetable"
).split()


class _OpaqueError(Exception):
    """Nobody can tell what this value compiles into."""


def code_digest(*values: Any) -> str | None:
    """Return a digest of some values and of all that they reach, or None if any part is opaque."""
    describer = _Describer()
    try:
        description = [describer.describe(values)]
        if describer.has_seen_functions:
            # An overload gives a function its compiled form, and the user's code may call any.
            for overload in overloads_for_cache_key():
                if not _is_versioned(overload.__module__):
                    description.append(describer.describe(overload))
    except _OpaqueError:
        return None
    return blake2b(repr(description).encode(), digest_size=12).hexdigest()


class _Describer:
    """Describes values. A function is described in full once, and after that by a number."""

    def __init__(self) -> None:
        self._function_numbers: dict[FunctionType, int] = {}

    @property
    def has_seen_functions(self) -> bool:
        """Whether any function from outside the versioned packages has been described."""
        return bool(self._function_numbers)

    def describe(self, value: Any) -> Any:
        """Return a value's description, or raise `_OpaqueError`."""
        if isinstance(value, Enum):
            return self._describe_all(type(value), value.name)
        if isinstance(value, _DESCRIBED_BY_REPR):
            return repr(value)
        if isinstance(value, np.ndarray):
            return value.dtype.descr, value.shape, blake2b(value.tobytes()).digest()
        if isinstance(value, tuple):
            return getattr(value, "_fields", None), self._describe_all(*value)
        if isinstance(value, frozenset):
            return sorted(map(repr, self._describe_all(*value)))
        if isinstance(value, CodeType):
            attributes = [getattr(value, name) for name in _CODE_ATTRIBUTES]
            return Path(value.co_filename).name, self._describe_all(*attributes)
        if isinstance(value, ModuleType):
            return value.__name__  # What a function takes from it is described with the function.
        return self._describe_definition(value)

    def _describe_definition(self, value: Any) -> Any:
        """Return the description of a function or a class, or raise `_OpaqueError`."""
        if hasattr(value, "__qualname__") and _is_versioned(getattr(value, "__module__", None)):
            return value.__module__, value.__qualname__
        if is_jitted(value):
            options = (value.targetoptions, value.locals, declared_signatures(value))
            return repr(options), self._describe_all(value.py_func)
        if isinstance(value, FunctionType):
            return self._describe_function(value)

        if isinstance(value, type) and issubclass(value, Enum):
            members = [(name, member.value) for name, member in value.__members__.items()]
            return self._describe_all(*members)
        if isinstance(value, type) and issubclass(value, BaseException | tuple):
            field_names = getattr(value, "_fields", None)
            defaults = getattr(value, "_field_defaults", {}).items()
            # Cached code finds such a class by its module's name, so that counts too.
            return value.__module__, value.__qualname__, self._describe_all(field_names, *defaults)
        raise _OpaqueError

    def _describe_function(self, function: FunctionType) -> Any:
        """Return the description of a plain function, or its number if it has been met before."""
        if function in self._function_numbers:
            return self._function_numbers[function]
        self._function_numbers[function] = len(self._function_numbers)

        keyword_defaults = function.__kwdefaults__ or {}
        defaults = (function.__defaults__, *keyword_defaults.items())
        return self._describe_all(function.__code__, defaults, *_values_named_by(function))

    def _describe_all(self, *values: Any) -> list[Any]:
        return [self.describe(value) for value in values]


def _is_versioned(module: str | None) -> bool:
    """Return whether the cache's own key covers a module. It covers no file of a user's."""
    if is_never_compiled(str(module)):
        return False  # A user's code may call what our own kernels never do.
    package = str(module).partition(".")[0]
    return package in _VERSIONED_PACKAGES and not is_users_module(module)


def _values_named_by(function: FunctionType) -> list[tuple[str, Any]]:
    """Return the names and values of a function's globals and closure, and of modules' members."""
    steps = list(instructions(function.__code__))
    global_names = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    attribute_steps = [step for step in steps if step.opname.endswith(("_ATTR", "_METHOD"))]
    attribute_names = list(dict.fromkeys(step.argval for step in attribute_steps))
    if "objmode" in global_names or "objmode" in attribute_names:
        raise _OpaqueError  # Such a block runs as plain Python, and so may reach anything.

    namespace = function.__globals__
    named = [(name, namespace[name]) for name in global_names if name in namespace]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        # `__class__` is there for `super()`, and the methods that this calls are digested apart.
        if name != "__class__":
            named.append((name, cell.cell_contents))
    return _with_module_members(named, attribute_names)


def _with_module_members(
    named: list[tuple[str, Any]], attribute_names: list[str]
) -> list[tuple[str, Any]]:
    """Return the named values, then what these attribute names give in any module among them.

    A member that is a module is searched in its turn. The modules of versioned packages are not.
    """
    result = []
    searched_modules = set()
    pending = deque(named)
    while pending:
        name, value = pending.popleft()
        result.append((name, value))

        is_new_module = isinstance(value, ModuleType) and value not in searched_modules
        if is_new_module and not _is_versioned(value.__name__):
            searched_modules.add(value)
            members = vars(value)
            pending.extend((key, members[key]) for key in attribute_names if key in members)
    return result
