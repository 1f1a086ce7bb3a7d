"""Compiling the plain functions that a method reaches.

It may reach one as a global, in a closure, in a module, as a static method or in an attribute.
"""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from types import CellType, FunctionType, ModuleType
from typing import Any, ClassVar

import numba
from numba import types
from numba.core.registry import cpu_target
from numba.extending import is_jitted

from fmab_gym._jit.assignment import CHECKS_ASSIGNMENTS
from fmab_gym._jit.attributes import loads_in
from fmab_gym._jit.freshness import contents_of
from fmab_gym._jit.jit import PART, with_globals
from fmab_gym._jit.kinds import Kind, Packing, Words, WrongKindError
from fmab_gym._utils.origins import (
    PACKAGES,
    instructions,
    is_ours,
    is_users_module,
    named_values,
    package_of,
)


def numba_type_of(value: Any) -> Any:
    """Return the type that numba gives to a global with this value, or None if it has none."""
    cpu_target.typing_context.refresh()
    try:
        return cpu_target.typing_context.resolve_value_type(value)
    except ValueError:
        return None


def is_helper(value: Any, caller: FunctionType) -> bool:
    """Return whether a value is a plain function that is compiled along with its caller.

    It must be new to numba, and belong to the user, to this project or to the caller's package.
    """
    if not isinstance(value, FunctionType):
        return False
    is_near = is_ours(value) or package_of(value) == package_of(caller)
    return (is_near or is_users_module(value.__module__)) and numba_type_of(value) is None


def is_function(value: Any) -> bool:
    """Return whether a value is a plain function, a compiled one or one that numba knows."""
    if isinstance(value, FunctionType) or is_jitted(value):
        return True
    is_candidate = callable(value) and not isinstance(value, type)
    return is_candidate and isinstance(numba_type_of(value), types.Function)


def static_method(owner: Any, name: str) -> Any:
    """Return the function that a class has as a static method of this name, or None."""
    member = inspect.getattr_static(owner, name, None) if isinstance(owner, type) else None
    return member.__func__ if isinstance(member, staticmethod) else None


def helpers_of(function: FunctionType) -> Iterator[FunctionType]:
    """Yield the plain functions that this one names, and the sources of a user's kernels."""
    names = sorted(loads_in(function.__code__))
    for value in named_values(function):
        for candidate in (value, *(static_method(value, name) for name in names)):
            is_kernel = is_jitted(candidate) and not is_ours(candidate)
            helper = candidate.py_func if is_kernel else candidate
            if is_helper(helper, function):
                yield helper


class HelperCompiler:
    """Makes copies of functions, in which each helper that they name is a compiled one."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._compiled: dict[FunctionType, Any] = {}

    def prepared(self, function: FunctionType) -> FunctionType:
        """Return a copy of the function that numba can compile."""
        copy = self._copy(function)
        self._replace_helpers(copy)
        return copy

    def compiled(self, function: FunctionType) -> Any:
        """Return the function as compiled code calls it."""
        if function not in self._compiled:
            copy = self._copy(function)
            # It is listed before its helpers are, since one of them may call it.
            self._compiled[function] = numba.njit(**PART, boundscheck=True)(copy)
            self._replace_helpers(copy)
        return self._compiled[function]

    def _copy(self, function: FunctionType) -> FunctionType:
        cells = tuple(CellType(each.cell_contents) for each in function.__closure__ or ())
        return with_globals(function, {CHECKS_ASSIGNMENTS: True}, self._label, cells)

    def _replace_helpers(self, copy: FunctionType) -> None:
        steps = instructions(copy.__code__)
        names = {each.argval for each in steps if each.opname == "LOAD_GLOBAL"}
        for name in names & copy.__globals__.keys():
            copy.__globals__[name] = self._stand_in(copy.__globals__[name], copy, ())
        for cell in copy.__closure__ or ():
            cell.cell_contents = self._stand_in(cell.cell_contents, copy, ())

    def _stand_in(self, value: Any, caller: FunctionType, enclosing: tuple[Any, ...]) -> Any:
        """Return what compiled code gets for a value that the caller names.

        A module or a class from which it takes a helper becomes a module with the compiled one.
        """
        if is_helper(value, caller):
            return self.compiled(value)
        if isinstance(value, ModuleType) and value not in enclosing:
            is_near = is_users_module(value) or _is_ours_or_callers(value, caller)
            names = sorted(loads_in(caller.__code__)) if is_near else []
            members = {name: getattr(value, name) for name in names if hasattr(value, name)}
        elif isinstance(value, type) and numba_type_of(value) is None:
            names = sorted(loads_in(caller.__code__))
            members = {name: each for name in names if (each := static_method(value, name))}
        else:
            return value
        enclosing = (*enclosing, value)
        stand_ins = {
            name: self._stand_in(each, caller, enclosing) for name, each in members.items()
        }
        is_unchanged = all(stand_ins[name] is each for name, each in members.items())
        if not members or (is_unchanged and isinstance(value, ModuleType)):
            return value
        module = ModuleType(value.__name__)
        vars(module).update(stand_ins)
        return module


def _is_ours_or_callers(module: ModuleType, caller: FunctionType) -> bool:
    """Return whether a module belongs to this project or to the caller's package."""
    return module.__name__.partition(".")[0] in (*PACKAGES, package_of(caller))


@dataclass(frozen=True)
class HeldFunction(Kind):
    """A static method, or a function that an attribute holds. It is compiled in.

    Two are alike if they have the same code and reach the same values, as do the copies of a
    `lambda` that each agent's `reset` makes.
    """

    size: ClassVar[int] = 0
    remedy: ClassVar[str] = (
        "keep one function in it for all agents and rounds, and pass it whatever differs"
    )
    function: Any = field(compare=False)
    contents: Any

    @classmethod
    def of(cls, function: Any) -> "HeldFunction":
        """Return the kind of a field that holds this function."""
        return cls(function, contents_of(function))

    def __str__(self) -> str:
        return f"the function {self.function.__name__}"

    @property
    def digest(self) -> str:
        return "a function"  # Its code counts in its holder's digest.

    def numba_type(self) -> Any:
        return numba_type_of(_callable_form(self))

    def encode(self, value: Any, packing: Packing) -> Words:
        if value is not self.function and contents_of(value) != self.contents:
            raise WrongKindError
        return ()

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        return context.get_dummy_value()


@cache  # This also keeps the function alive, since numba's type refers to it only weakly.
def _callable_form(held: HeldFunction) -> Any:
    is_known = numba_type_of(held.function) is not None
    return held.function if is_known else HelperCompiler("held").compiled(held.function)
