"""The layout of an object together with its methods, and the numba type that has those methods.

`classes.py` finds out which fields and methods of an object are used, and lists them in a
`ClassLayout`. `struct_types.py` makes the fields readable, and this module makes the methods
callable, so that compiled code can say `self.best(means)`.

numba learns of a method through `overload_method(type_class, name)(choose)`. Whenever it meets a
call of that name on a value whose type is of that class, it calls `choose` with the types of the
arguments, and compiles the Python function that `choose` returns. Our `choose` always returns the
user's method, whose `self` is then a pointer to the object's row. A property is attached likewise,
with `overload_attribute`. Attaching compiles nothing: a method is compiled along with its caller.
"""

import inspect
import uuid
from dataclasses import dataclass
from functools import cache, cached_property, partial
from types import FunctionType
from typing import Any, NamedTuple

import numba
from numba.extending import is_jitted, overload_attribute, overload_method, register_model

from fmab_gym._jit.digest import code_digest
from fmab_gym._jit.functions import HeldFunction, HelperCompiler
from fmab_gym._jit.inheritance import with_direct_calls
from fmab_gym._jit.jit import INLINED
from fmab_gym._jit.struct_types import PointerModel, StructType
from fmab_gym._jit.structs import Layout, ObjectRows

# This starts the random text that stands in for the digest of code that cannot be digested.
_OPAQUE_PREFIX = "opaque-"


class SuperCall(NamedTuple):
    """A call of the form `super().name(...)`.

    Attributes:
        caller: The function in which it is written.
        name: The name of the method that it calls.
        parent: The function that this name leads to, for the class of the object at hand.
    """

    caller: Any
    name: str
    parent: Any


@dataclass(frozen=True)
class ClassLayout(Layout):
    """The fields of one class's objects, and the code that is compiled for them.

    Equal layouts share their machine code within a process. Layouts with the same `digest` share
    it between processes, through the cache on disk.

    Attributes:
        methods: The name of each method or property, with its function or `property` object.
        super_calls: The calls that those make through `super()`.
        checks_indexes: Whether the methods raise on an index that is out of bounds.
        is_users_class: Whether the class comes from outside this project.
        code_snapshots: A snapshot (`freshness.py`) of each of the user's functions among the
            methods. Redefining anything that one of them uses thus makes an unequal layout.
    """

    methods: tuple[tuple[str, Any], ...] = ()
    super_calls: tuple[SuperCall, ...] = ()
    checks_indexes: bool = True
    is_users_class: bool = False
    code_snapshots: tuple[Any, ...] = ()

    def numba_type(self) -> Any:
        """Return the type of a pointer to a row, with the methods attached."""
        return _type_with_methods(self)

    @cached_property
    def code_digest(self) -> str:
        """The digest of all the code, or a unique text if some of it cannot be digested."""
        methods = [
            (name, isinstance(member, property), function_of(member))
            for name, member in self.methods
        ]
        digest = code_digest(*methods, *self.super_calls, *self._held_functions)
        if digest is None:
            return f"{_OPAQUE_PREFIX}{uuid.uuid4().hex}"
        return digest

    @cached_property
    def is_all_ours(self) -> bool:
        """Whether this layout, and those of the objects that it holds, are free of users' code."""
        if self.is_users_class or self.code_snapshots or self._held_functions:
            return False
        return all(layout.is_all_ours for layout in self._inner_layouts)

    @property
    def is_cachable(self) -> bool:
        """Whether the digest covers all the code, so that machine code may be kept on disk."""
        if self.code_digest.startswith(_OPAQUE_PREFIX):
            return False
        return all(layout.is_cachable for layout in self._inner_layouts)

    @property
    def _held_functions(self) -> list[Any]:
        """The functions that the fields hold."""
        return [kind.function for _, kind in self.fields if isinstance(kind, HeldFunction)]

    @property
    def _inner_layouts(self) -> list["ClassLayout"]:
        """The layouts with methods of the objects that the fields hold, singly or in lists."""
        layouts = []
        for _, kind in self.fields:
            item_kind = kind.layout if isinstance(kind, ObjectRows) else kind
            if isinstance(item_kind, ClassLayout):
                layouts.append(item_kind)
        return layouts


def function_of(member: Any) -> Any:
    """Return the plain function in a property, static method or kernel, or else the member."""
    if isinstance(member, property):
        return member.fget
    function: Any = member.__func__ if isinstance(member, staticmethod) else member
    return function.py_func if is_jitted(function) else function


@cache
def _type_with_methods(layout: ClassLayout) -> StructType:
    """Return a new numba type for the layout, to which its methods and properties are attached."""
    # numba attaches a method to a class of types, so each layout gets a class of its own.
    type_class = type(f"{layout.class_name}Type", (StructType,), {})
    register_model(type_class)(PointerModel)

    preparer = _MethodPreparer(layout)
    for name, member in layout.methods:
        choose = _always_choosing(preparer.prepare(function_of(member)))
        attach = overload_attribute if isinstance(member, property) else overload_method
        attach(type_class, name, strict=False, jit_options=preparer.jit_options)(choose)

    struct_type: StructType = type_class(layout)
    return struct_type


class _MethodPreparer:
    """Makes copies of one layout's methods that numba can compile.

    Attributes:
        jit_options: The options with which each of them is to be compiled.
    """

    def __init__(self, layout: ClassLayout) -> None:
        self.jit_options = INLINED | {"boundscheck": layout.checks_indexes}
        self._helpers = HelperCompiler(layout.digest)
        self._parents = {(call.caller, call.name): call.parent for call in layout.super_calls}

    def prepare(self, method: FunctionType) -> FunctionType:
        """Return a copy of the method that calls compiled helpers and compiled parents' methods."""
        copy = self._helpers.prepare(method)
        copy.__code__ = with_direct_calls(copy.__code__, partial(self._compiled_parent, method))
        return copy

    def _compiled_parent(self, caller: FunctionType, name: str) -> Any:
        """Return the compiled function for the caller's `super().name`, or None if it has none."""
        parent = self._parents.get((caller, name))
        if parent is None:
            return None
        return numba.njit(**self.jit_options)(self.prepare(parent))


def _always_choosing(method: FunctionType) -> Any:
    """Return an overload's chooser that picks this method, whatever the types of the arguments."""

    # numba's message about a call with the wrong arguments has this function's name in it, and
    # `failures.py` looks for that name.
    def choose(*_: Any, **__: Any) -> FunctionType:
        return method

    # numba matches a call's arguments to the parameters that the chooser seems to have.
    vars(choose)["__signature__"] = inspect.signature(method)
    return choose
