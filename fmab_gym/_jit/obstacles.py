"""What keeps an object's methods from compiling, as far as their code shows without compiling it.

Only what is sure to fail is listed: chains of names that start at `self` or at a global.
"""

import builtins
import dis
import inspect
from collections.abc import Iterable
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.registry import cpu_target

from fmab_gym._jit.classes import is_ordinary
from fmab_gym._jit.functions import is_function, is_helper, numba_type_of, static_method
from fmab_gym._jit.inheritance import parent_methods
from fmab_gym._jit.kinds import plain_kind
from fmab_gym._jit.sampling import DRAWS
from fmab_gym._utils.origins import instructions, is_ours, is_users_module, place_in_code

_UNKNOWN = object()
_REMEDIES: dict[type, str] = {
    set: "keep it in a mask, such as np.zeros(n, bool)",
    dict: "keep it in a NumPy array with a row for each key",
    list: "keep it in a NumPy array of its greatest length",
    MethodType: "call a plain method by its own name, or make it a static method",
    tuple: "keep only numbers, strings and arrays in it, and each object in an attribute",
    np.ndarray: "give it a dtype of numbers or booleans",
    partial: "keep the function and its arguments in attributes of their own",
}


def obstacles(owners: Iterable[Any], methods: Iterable[str]) -> list[str]:
    """Each with its line and its remedy, in the order of the lines."""
    search = _Search()
    for owner in owners:
        for name in methods:
            search.visit(getattr(type(owner), name, None), owner)
    found = sorted((place, cause) for cause, place in search.found.items())
    return [f"{place_in_code(*place)}: {cause}" for place, cause in found]


def place_of_attribute(owners: Iterable[Any], name: str) -> str | None:
    """Return the user's line that first assigns to this attribute, or else that first reads it."""
    classes = [cls for owner in owners for cls in type(owner).__mro__ if not is_ours(cls)]
    members = [member for cls in classes for member in vars(cls).values()]
    codes = [member.__code__ for member in members if isinstance(member, FunctionType)]
    for actions in (("STORE_ATTR",), ("LOAD_ATTR", "LOAD_METHOD")):
        for code in codes:
            for step in instructions(code):
                if step.opname in actions and step.argval == name and step.positions:
                    return place_in_code(code.co_filename, step.positions.lineno)
    return None


class _Search:
    def __init__(self) -> None:
        self.found: dict[str, tuple[str, int]] = {}  # where each cause first shows
        self._seen: set[tuple[Any, int]] = set()

    def visit(self, function: Any, owner: Any = _UNKNOWN) -> None:
        if not isinstance(function, FunctionType) or (function, id(owner)) in self._seen:
            return
        self._seen.add((function, id(owner)))
        for parent in parent_methods(function, type(owner)).values():
            self.visit(parent, owner)
        self._read(function.__code__, function, owner)

    def _read(self, code: CodeType, function: FunctionType, owner: Any) -> None:
        value, spelt, skip_to, own = _UNKNOWN, "", 0, function.__code__.co_varnames[:1]
        for step in dis.get_instructions(code):
            action, name, cause = step.opname, step.argval, None
            if step.offset < skip_to or action in ("EXTENDED_ARG", "COPY", "TO_BOOL"):
                continue
            if action.endswith("IF_FALSE") and "." not in spelt and _is_off(value):
                skip_to = name  # numba drops `if DEBUG:` too
            elif action in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") and value is not _UNKNOWN:
                spelt = f"{spelt}.{name}"
                value, cause = self._attribute(function, value, name, spelt, action == "STORE_ATTR")
            elif action == "LOAD_GLOBAL":
                spelt, (value, cause) = name, self._global(function, name)
            elif action == "LOAD_DEREF" and name in function.__code__.co_freevars:
                spelt = name
                value, cause = self._in_closure(function, name)
            elif "LOAD_FAST" in action or action == "LOAD_DEREF":
                spelt = name[-1] if isinstance(name, tuple) else name
                value = owner if (spelt,) == own else _UNKNOWN
            else:
                value, cause = _UNKNOWN, _of_statement(action, name)
                if isinstance(name, CodeType):
                    self._read(name, function, owner)
            if cause and not is_ours(function):
                line = step.positions and step.positions.lineno
                self.found.setdefault(cause, (code.co_filename, line or code.co_firstlineno))

    def _global(self, function: FunctionType, name: str) -> tuple[Any, str | None]:
        value = function.__globals__.get(name, getattr(builtins, name, _UNKNOWN))
        if value is _UNKNOWN:
            return value, f"{name} is not defined: check its spelling, or import it"
        return self._constant(function, value, name)

    def _in_closure(self, function: FunctionType, name: str) -> tuple[Any, str | None]:
        if name == "__class__":  # `super()` reads this.
            return _UNKNOWN, None
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        value = cells[name].cell_contents
        if name == "self":
            return (
                _UNKNOWN,
                "a function that is kept in an attribute cannot use self: make it a method",
            )
        return self._constant(function, value, name)

    def _constant(self, function: FunctionType, value: Any, spelt: str) -> tuple[Any, str | None]:
        """Return a value that is compiled in, if its attributes matter, and why it cannot be."""
        if is_helper(value, function):
            self.visit(value)
            return _UNKNOWN, None
        if isinstance(value, ModuleType) or _is_off(value):
            return value, None
        if type(value) in (set, dict, list):
            return (
                _UNKNOWN,
                f"{spelt} is a {type(value).__name__}: make it a tuple or a NumPy array",
            )
        if value is numba.objmode:
            return _UNKNOWN, f"{spelt} does not compile here: put it in a function with @njit"
        if value is super or value is np.errstate or numba_type_of(value) is not None:
            return _UNKNOWN, None
        if any(static_method(value, name) for name in function.__code__.co_names):
            return value, None
        if isinstance(value, type) and is_users_module(value.__module__):
            return (
                _UNKNOWN,
                f"the class {spelt} does not compile: use it in reset, or call only static methods",
            )
        if not callable(value):
            remedy = "keep it in an attribute, or pass it as an argument"
            return (
                _UNKNOWN,
                f"{spelt} is a {type(value).__name__} from outside the function: {remedy}",
            )
        return _UNKNOWN, f"{spelt} does not compile: use it in reset, or write it as a loop"

    def _attribute(
        self, function: FunctionType, owner: Any, name: str, spelt: str, stores: bool
    ) -> tuple[Any, str | None]:
        if isinstance(owner, ModuleType | type) and stores:
            return _UNKNOWN, f"{spelt} cannot change in compiled code: keep it in an attribute"
        if isinstance(owner, ModuleType):
            value = getattr(owner, name, _UNKNOWN)
            if value is _UNKNOWN:
                return value, f"there is no {spelt}: check its spelling"
            return self._constant(function, value, spelt)
        if isinstance(owner, type):
            if method := static_method(owner, name):
                return self._constant(function, method, spelt)
            return _UNKNOWN, f"{spelt} does not compile: reach it as self.{name}"
        if isinstance(owner, np.random.Generator):
            known = name in DRAWS or cpu_target.typing_context.resolve_getattr(
                numba_type_of(owner), name
            )
            return _UNKNOWN, None if known else f"{spelt} does not compile: build it of other draws"
        if not is_ordinary(owner):
            return _UNKNOWN, None
        member = inspect.getattr_static(owner, name, None)
        if isinstance(member, FunctionType | property) and name not in vars(owner):
            self.visit(getattr(member, "fget", member), owner)
            return _UNKNOWN, None
        if (value := getattr(owner, name, _UNKNOWN)) is _UNKNOWN:
            remedy = "a number or a NumPy array" if stores else "give it one, or check its spelling"
            return value, f"{spelt} needs a first value in reset: {remedy}"
        if value is None and stores:
            return _UNKNOWN, f"{spelt} starts as None: start it as -1, np.nan or an array instead"
        if is_function(value):
            self.visit(value if is_helper(value, function) else None)
            return _UNKNOWN, None
        if value is owner:
            return _UNKNOWN, f"{spelt} is the object itself: pass that as an argument instead"
        if plain_kind(value, False) or (is_ordinary(value) and not isinstance(value, partial)):
            return _UNKNOWN if stores else value, None
        remedy = _REMEDIES.get(type(value), "keep it in a NumPy array")
        return _UNKNOWN, f"{spelt} is a {type(value).__name__}: {remedy}"


def _is_off(value: Any) -> bool:
    return isinstance(value, int | None) and not value


def _of_statement(action: str, operand: Any) -> str | None:
    if action == "IMPORT_NAME":
        return f"an import does not compile: import {operand} at the top of the file"
    if action == "STORE_GLOBAL":
        return f"the global {operand} cannot change in compiled code: keep it in an attribute"
    if isinstance(operand, CodeType) and operand.co_name == "<genexpr>":
        return "a generator expression does not compile: put it in square brackets"
    return None
