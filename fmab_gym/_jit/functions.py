"""Compiling the plain functions that a method reaches, which this folder calls its *helpers*.

Compiled code can call only compiled functions, but users should not have to mark theirs:

    def bonus(count):
        return 1 / math.sqrt(count)

    class Mine(Agent):
        def act(self, obs, info):
            return int(bonus(obs["counts"][0]) < 0.1)

numba takes the value of each global when it compiles a function. So it is given a copy of `act`
with its own globals, in which `bonus` is `njit(bonus)`. The user's module is left as it is.

`HelperCompiler` does that for a helper that is named as a global, in a closure, in a module or as
`Class.static_method`. One that is reached through `self` is a field, of the kind `HeldFunction`.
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
from fmab_gym._jit.freshness import snapshot_of_contents
from fmab_gym._jit.jit import CALLEE_OPTIONS, with_globals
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
    cpu_target.typing_context.refresh()  # This takes in all that has been registered lately.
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
    may_be_compiled = (
        is_ours(value)
        or package_of(value) == package_of(caller)
        or is_users_module(value.__module__)
    )
    return may_be_compiled and numba_type_of(value) is None


def is_function(value: Any) -> bool:
    """Return whether a value is a plain function, a compiled one or one that numba knows."""
    if isinstance(value, FunctionType) or is_jitted(value):
        return True
    if not callable(value) or isinstance(value, type):
        return False
    return isinstance(numba_type_of(value), types.Function)


def static_method(owner: Any, name: str) -> Any:
    """Return the function that a class has as a static method of this name, or else None."""
    if not isinstance(owner, type):
        return None
    member = inspect.getattr_static(owner, name, None)
    return member.__func__ if isinstance(member, staticmethod) else None


def helpers_of(function: FunctionType) -> Iterator[FunctionType]:
    """Yield the helpers that a function names. A user's kernel counts, in its plain form."""
    attribute_names = sorted(loads_in(function.__code__))
    for value in named_values(function):
        static_methods = [static_method(value, name) for name in attribute_names]
        for candidate in (value, *static_methods):
            is_users_kernel = is_jitted(candidate) and not is_ours(candidate)
            helper = candidate.py_func if is_users_kernel else candidate
            if is_helper(helper, function):
                yield helper


class HelperCompiler:
    """Makes copies of functions, in which each helper that they name is a compiled one.

    Args:
        label: A suffix for the copies' names, which keeps their machine code apart from that of
            other copies of the same functions.
    """

    def __init__(self, label: str) -> None:
        self._label = label
        self._compiled: dict[FunctionType, Any] = {}

    def prepare(self, function: FunctionType) -> FunctionType:
        """Return a plain copy of the function, which is ready for numba to compile."""
        copy = self._copy(function)
        self._replace_helpers(copy)
        return copy

    def compile(self, function: FunctionType) -> Any:
        """Return the function as compiled code calls it. numba compiles it with its caller."""
        if function not in self._compiled:
            copy = self._copy(function)
            # It is listed before its helpers are, since one of them may call it.
            self._compiled[function] = numba.njit(**CALLEE_OPTIONS, boundscheck=True)(copy)
            self._replace_helpers(copy)
        return self._compiled[function]

    def _copy(self, function: FunctionType) -> FunctionType:
        """Return a copy with its own globals and closure, which is marked for `assignment.py`."""
        cells = tuple(CellType(cell.cell_contents) for cell in function.__closure__ or ())
        return with_globals(function, {CHECKS_ASSIGNMENTS: True}, self._label, cells)

    def _replace_helpers(self, copy: FunctionType) -> None:
        """Replace each global that the copy uses, and each value in its closure, by a stand-in."""
        steps = instructions(copy.__code__)
        global_names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        for name in global_names & copy.__globals__.keys():
            copy.__globals__[name] = self._stand_in(copy.__globals__[name], copy)

        for cell in copy.__closure__ or ():
            cell.cell_contents = self._stand_in(cell.cell_contents, copy)

    def _stand_in(self, value: Any, caller: FunctionType, enclosing: tuple[Any, ...] = ()) -> Any:
        """Return what compiled code gets for a value that the caller names.

        A helper becomes a compiled function. A module or a class from which the caller takes a
        helper becomes a new module that has the compiled one. Anything else stays as it is.

        Args:
            value: The value.
            caller: The function that names it.
            enclosing: The modules through which the value was reached. Modules may import one
                another, so these are not entered again.
        """
        if is_helper(value, caller):
            return self.compile(value)

        is_module = isinstance(value, ModuleType)
        if is_module and value in enclosing:
            return value
        members = _members_used(value, caller)
        if not members:
            return value

        stand_ins = {
            name: self._stand_in(member, caller, (*enclosing, value))
            for name, member in members.items()
        }
        if is_module and all(stand_ins[name] is member for name, member in members.items()):
            return value

        module = ModuleType(value.__name__)
        vars(module).update(stand_ins)
        return module


def _members_used(value: Any, caller: FunctionType) -> dict[str, Any]:
    """Return the members of a module, or a class's static methods, that the caller may use.

    There are none for a library's module, for a class that numba knows, or for any other value.
    """
    if isinstance(value, ModuleType) and _may_hold_helpers(value, caller):
        names = sorted(loads_in(caller.__code__))
        return {name: getattr(value, name) for name in names if hasattr(value, name)}

    if isinstance(value, type) and numba_type_of(value) is None:
        names = sorted(loads_in(caller.__code__))
        methods = {name: static_method(value, name) for name in names}
        return {name: method for name, method in methods.items() if method}
    return {}


def _may_hold_helpers(module: ModuleType, caller: FunctionType) -> bool:
    """Return whether a module belongs to the user, to this project or to the caller's package."""
    if is_users_module(module):
        return True
    package = module.__name__.partition(".")[0]
    return package in PACKAGES or package == package_of(caller)


@dataclass(frozen=True)
class HeldFunction(Kind):
    """The kind of a static method, or of an attribute that holds a function.

    The function is compiled in, and takes no words. Two such kinds are equal if their functions
    have the same code and reach the same values, as do the copies of a `lambda` that each agent's
    `reset` makes.

    Attributes:
        function: The function, as the first object holds it.
        contents: A snapshot of its code and of the values that it reaches.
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
        return cls(function, snapshot_of_contents(function))

    def __str__(self) -> str:
        return f"the function {self.function.__name__}"

    @property
    def digest(self) -> str:
        """A fixed text, since the function's code counts in the digest of its holder's layout."""
        return "a function"

    def numba_type(self) -> Any:
        """Return the compiled function's type. Each function has its own, which identifies it."""
        return numba_type_of(_compiled_form(self))

    def encode(self, value: Any, packing: Packing) -> Words:
        """Return no words, after checking that the function is like the one that is compiled in."""
        if value is not self.function and snapshot_of_contents(value) != self.contents:
            raise WrongKindError
        return ()

    def load(self, context: Any, builder: Any, words: list[Any]) -> Any:
        """Return a placeholder, since numba finds the function to call from its type alone."""
        return context.get_dummy_value()


@cache  # This also keeps the function alive, since numba's type refers to it only weakly.
def _compiled_form(held: HeldFunction) -> Any:
    """Return the held function if numba knows it, and otherwise a compiled copy."""
    if numba_type_of(held.function) is not None:
        return held.function
    return HelperCompiler("held").compile(held.function)
