"""Finding what keeps an object's methods from compiling, as far as their code shows beforehand.

numba takes seconds to fail, and then reports only the first fault. This search takes no time, and
lists all that it can see. For a class with

    def reset(self):
        self.seen = set()

    def act(self, obs, info):
        self.seen.add(obs["last_arm"])
        return scipy.stats.randint.rvs(0, 2)

it says that `self.seen` is a set, and that `scipy.stats.randint` does not compile, each with its
line and a remedy.

The search reads the bytecode, and follows *chains* of names, such as `self.tracker.seen` or
`np.linalg.solve`. A chain starts at `self`, at a global or in the closure, so each of its links can
be looked up in the live objects. The methods and helpers that chains lead to are searched in turn.
Only what is sure to fail is listed. Whatever depends on a local variable is left to numba, and its
message to `failures.py`.
"""

import builtins
import dis
import inspect
from collections.abc import Iterable
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.registry import cpu_target

from fmab_gym._jit.attributes import ATTRIBUTE_LOADS
from fmab_gym._jit.classes import is_ordinary
from fmab_gym._jit.functions import is_function, is_helper, numba_type_of, static_method
from fmab_gym._jit.inheritance import parent_methods
from fmab_gym._jit.kinds import kind_of_data
from fmab_gym._jit.sampling import DRAWS
from fmab_gym._utils.origins import instructions, is_ours, is_users_module, place_in_code

_UNKNOWN = object()
# These bytecode instructions may stand within a chain, and do not end it.
_NEUTRAL_STEPS = ("EXTENDED_ARG", "COPY", "TO_BOOL")
# This has the advice for an attribute that cannot be a field, by the type of its value.
_REMEDIES: dict[type, str] = {
    set: "keep it in a mask, such as np.zeros(n, bool)",
    dict: "keep it in a NumPy array with a row for each key",
    list: "keep it in a NumPy array of its greatest length",
    MethodType: "call a plain method by its own name, or make it a static method",
    tuple: "keep only numbers, strings and arrays in it, and each object in an attribute",
    np.ndarray: "give it a dtype of numbers or booleans",
    partial: "keep the function and its arguments in attributes of their own",
}


class _Place(NamedTuple):
    filename: str
    line: int


class _Chain(NamedTuple):
    """A chain of names, as far as it has been followed.

    Attributes:
        spelling: How it is written in the code, such as "self.tracker".
        value: What it leads to, or `_UNKNOWN` if it is not to be followed further.
        obstacle: Why its last link cannot compile, and what to do, or None if it may compile.
    """

    spelling: str = ""
    value: Any = _UNKNOWN
    obstacle: str | None = None


# This is the state between two chains, and at the end of one that has shown no obstacle.
_NO_CHAIN = _Chain()


def obstacles(owners: Iterable[Any], methods: Iterable[str]) -> list[str]:
    """Return what keeps these objects' methods of these names from compiling, in order of line.

    Each entry has the place, the cause and a remedy. A cause is listed only where it is first met.
    """
    search = _Search()
    for owner in owners:
        for name in methods:
            search.visit(getattr(type(owner), name, None), owner)

    in_order = sorted((place, obstacle) for obstacle, place in search.first_places.items())
    return [f"{place_in_code(*place)}: {obstacle}" for place, obstacle in in_order]


def place_of_attribute(owners: Iterable[Any], name: str) -> str | None:
    """Return the user's line that first assigns to this attribute, or else that first reads it."""
    codes = []
    for owner in owners:
        codes += _code_of_users_methods(type(owner))
    return _first_use(codes, name, ("STORE_ATTR",)) or _first_use(codes, name, ATTRIBUTE_LOADS)


def _code_of_users_methods(cls: type) -> list[CodeType]:
    """Return the code of the plain methods of a class and its bases, apart from this project's."""
    codes = []
    for base in cls.__mro__:
        if not is_ours(base):
            members = vars(base).values()
            codes += [member.__code__ for member in members if isinstance(member, FunctionType)]
    return codes


def _first_use(codes: list[CodeType], name: str, opnames: tuple[str, ...]) -> str | None:
    """Return the place of the first instruction that applies one of these operations to a name."""
    for code in codes:
        for step in instructions(code):
            if step.opname in opnames and step.argval == name and step.positions:
                return place_in_code(code.co_filename, step.positions.lineno)
    return None


class _Search:
    """Reads functions, and collects their obstacles.

    In the methods below, `function` is the one being read, and `owner` is the object that is its
    `self`, or `_UNKNOWN` if it is no method.

    Attributes:
        first_places: Where each obstacle was first met.
    """

    def __init__(self) -> None:
        self.first_places: dict[str, _Place] = {}
        self._visited: set[tuple[Any, int]] = set()

    def visit(self, function: Any, owner: Any = _UNKNOWN) -> None:
        """Search a plain function and all that it reaches, once. Any other value is ignored."""
        if not isinstance(function, FunctionType) or (function, id(owner)) in self._visited:
            return
        self._visited.add((function, id(owner)))

        for parent in parent_methods(function, type(owner)).values():
            self.visit(parent, owner)
        self._read(function.__code__, function, owner)

    def _read(self, code: CodeType, function: FunctionType, owner: Any) -> None:
        """Search the code of a function, or that of a lambda or a comprehension within it."""
        chain = _NO_CHAIN
        skip_to = 0
        for step in dis.get_instructions(code):
            if step.offset < skip_to or step.opname in _NEUTRAL_STEPS:
                continue

            # numba drops the body of `if DEBUG:` when that global is false, so it is skipped here.
            is_bare_name = "." not in chain.spelling
            if step.opname.endswith("IF_FALSE") and is_bare_name and _is_false_flag(chain.value):
                skip_to = step.argval
                continue

            chain = self._follow(chain, step, function, owner)
            if chain.obstacle and not is_ours(function):
                line = step.positions.lineno if step.positions else None
                place = _Place(code.co_filename, line or code.co_firstlineno)
                self.first_places.setdefault(chain.obstacle, place)

    def _follow(
        self, chain: _Chain, step: dis.Instruction, function: FunctionType, owner: Any
    ) -> _Chain:
        """Return the chain after one more instruction, which extends, replaces or ends it."""
        opname = step.opname
        name = step.argval

        is_store = opname == "STORE_ATTR"
        if (is_store or opname in ATTRIBUTE_LOADS) and chain.value is not _UNKNOWN:
            return self._attribute(function, chain, name, is_store=is_store)
        if opname == "LOAD_GLOBAL":
            return self._global(function, name)
        if opname == "LOAD_DEREF" and name in function.__code__.co_freevars:
            return self._closure_variable(function, name)
        if "LOAD_FAST" in opname or opname == "LOAD_DEREF":
            return _local_variable(function, name, owner)

        if isinstance(step.argval, CodeType):
            self._read(step.argval, function, owner)
        return _Chain(obstacle=_obstacle_in_statement(step))

    def _global(self, function: FunctionType, name: str) -> _Chain:
        """Start a chain at a global or a built-in."""
        value = function.__globals__.get(name, getattr(builtins, name, _UNKNOWN))
        if value is _UNKNOWN:
            return _blocked(f"{name} is not defined: check its spelling, or import it")
        return self._constant(function, name, value)

    def _closure_variable(self, function: FunctionType, name: str) -> _Chain:
        """Start a chain at a variable of an enclosing function."""
        if name == "__class__":  # `super()` reads this.
            return _NO_CHAIN

        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        value = cells[name].cell_contents
        if name == "self":
            return _blocked(
                "a function that is kept in an attribute cannot use self: make it a method"
            )
        return self._constant(function, name, value)

    def _constant(self, function: FunctionType, spelling: str, value: Any) -> _Chain:
        """Judge a value from outside the function, which numba would have to compile in."""
        if is_helper(value, function):
            self.visit(value)
            return _NO_CHAIN
        if isinstance(value, ModuleType) or _is_false_flag(value):
            return _Chain(spelling, value)

        type_name = type(value).__name__
        if type(value) in (set, dict, list):
            return _blocked(f"{spelling} is a {type_name}: make it a tuple or a NumPy array")
        if value is numba.objmode:
            return _blocked(f"{spelling} does not compile here: put it in a function with @njit")
        # numba lacks the first two, but `inheritance.py` and `extensions.py` remove them.
        if value is super or value is np.errstate or numba_type_of(value) is not None:
            return _NO_CHAIN

        if any(static_method(value, name) for name in function.__code__.co_names):
            return _Chain(spelling, value)  # The next link may take a static method of this class.
        if isinstance(value, type) and is_users_module(value.__module__):
            remedy = "use it in reset, or call only static methods"
            return _blocked(f"the class {spelling} does not compile: {remedy}")
        if not callable(value):
            remedy = "keep it in an attribute, or pass it as an argument"
            return _blocked(f"{spelling} is a {type_name} from outside the function: {remedy}")
        return _blocked(f"{spelling} does not compile: use it in reset, or write it as a loop")

    def _attribute(
        self, function: FunctionType, chain: _Chain, name: str, *, is_store: bool
    ) -> _Chain:
        """Extend a chain by an attribute, which the code reads or assigns to."""
        holder = chain.value
        spelling = f"{chain.spelling}.{name}"

        if isinstance(holder, ModuleType | type) and is_store:
            return _blocked(f"{spelling} cannot change in compiled code: keep it in an attribute")

        if isinstance(holder, ModuleType):
            value = getattr(holder, name, _UNKNOWN)
            if value is _UNKNOWN:
                return _blocked(f"there is no {spelling}: check its spelling")
            return self._constant(function, spelling, value)

        if isinstance(holder, type):
            if method := static_method(holder, name):
                return self._constant(function, spelling, method)
            return _blocked(f"{spelling} does not compile: reach it as self.{name}")

        if isinstance(holder, np.random.Generator) and not _has_compiled_draw(holder, name):
            return _blocked(f"{spelling} does not compile: build it of other draws")
        if isinstance(holder, np.random.Generator) or not is_ordinary(holder):
            return _NO_CHAIN
        return self._object_attribute(function, holder, name, spelling, is_store=is_store)

    def _object_attribute(
        self, function: FunctionType, holder: Any, name: str, spelling: str, *, is_store: bool
    ) -> _Chain:
        """Judge an attribute of an ordinary object, which would have to be a method or a field."""
        member = inspect.getattr_static(holder, name, None)
        if isinstance(member, FunctionType | property) and name not in vars(holder):
            method = member.fget if isinstance(member, property) else member
            self.visit(method, holder)
            return _NO_CHAIN

        value = getattr(holder, name, _UNKNOWN)
        if value is _UNKNOWN:
            remedy = (
                "a number or a NumPy array" if is_store else "give it one, or check its spelling"
            )
            return _blocked(f"{spelling} needs a first value in reset: {remedy}")
        if value is None and is_store:
            remedy = "start it as -1, np.nan or an array instead"
            return _blocked(f"{spelling} starts as None: {remedy}")
        if is_function(value):
            if is_helper(value, function):
                self.visit(value)
            return _NO_CHAIN
        if value is holder:
            return _blocked(f"{spelling} is the object itself: pass that as an argument instead")

        is_data = kind_of_data(value, is_reassigned=False) is not None
        if is_data or (is_ordinary(value) and not isinstance(value, partial)):
            return _NO_CHAIN if is_store else _Chain(spelling, value)
        remedy = _REMEDIES.get(type(value), "keep it in a NumPy array")
        return _blocked(f"{spelling} is a {type(value).__name__}: {remedy}")


def _blocked(obstacle: str) -> _Chain:
    """Return a chain that ends at this obstacle."""
    return _Chain(obstacle=obstacle)


def _local_variable(function: FunctionType, name: str | tuple[str, ...], owner: Any) -> _Chain:
    """Start a chain at a local variable if it is `self`, the only one whose value is known."""
    if isinstance(name, tuple):
        name = name[-1]  # Since Python 3.13, one instruction may load two variables.
    is_first_parameter = name in function.__code__.co_varnames[:1]
    return _Chain(name, owner) if is_first_parameter else _NO_CHAIN


def _is_false_flag(value: Any) -> bool:
    """Return whether a value is False, 0 or None."""
    return isinstance(value, int | None) and not value


def _has_compiled_draw(rng: np.random.Generator, name: str) -> bool:
    """Return whether we or numba can compile a generator's method of this name."""
    if name in DRAWS:
        return True
    return bool(cpu_target.typing_context.resolve_getattr(numba_type_of(rng), name))


def _obstacle_in_statement(step: dis.Instruction) -> str | None:
    """Return why an instruction that is no part of a chain cannot compile, or None if it may."""
    if step.opname == "IMPORT_NAME":
        return f"an import does not compile: import {step.argval} at the top of the file"
    if step.opname == "STORE_GLOBAL":
        return f"the global {step.argval} cannot change in compiled code: keep it in an attribute"
    if isinstance(step.argval, CodeType) and step.argval.co_name == "<genexpr>":
        return "a generator expression does not compile: put it in square brackets"
    return None
