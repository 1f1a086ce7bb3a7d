"""Compiling an ordinary class: an object's attributes become fields, and its methods kernels.

Only what compiled code names is taken, so the rest of the object may be any Python.
"""

import inspect
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from functools import cache, cached_property
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted, overload_attribute, overload_method, register_model

from fmab_gym._jit.attributes import Store, loads_in, stores_in
from fmab_gym._jit.digest import code_digest
from fmab_gym._jit.freshness import refresh
from fmab_gym._jit.functions import HeldFunction, HelperCompiler, helpers_of, is_function
from fmab_gym._jit.inheritance import parent_methods, with_direct_calls
from fmab_gym._jit.jit import INLINED
from fmab_gym._jit.kinds import Kind, Number, plain_kind
from fmab_gym._jit.sharing import Handle
from fmab_gym._jit.structs import Field, Layout, ObjectList, PointerModel, Several, StructType
from fmab_gym._utils.origins import is_ours

Names = frozenset[str]
Stores = frozenset[Store]

_OPAQUE = "opaque-"


class Unchecked:
    """Marks a class of the runtime's own, whose indexes need no checks."""


@dataclass(frozen=True)
class ClassLayout(Layout):
    methods: tuple[tuple[str, Any], ...] = ()  # functions and properties
    parents: tuple[tuple[tuple[FunctionType, str], FunctionType], ...] = ()  # by caller and name
    checks_indexes: bool = True
    ingredients: Any = None  # of the user's code, so that an edit makes another layout

    def numba_type(self) -> Any:
        return _type_with_methods(self)

    @cached_property
    def code_digest(self) -> str:
        methods = [(name, isinstance(m, property), _function_of(m)) for name, m in self.methods]
        held = [kind.function for _, kind in self.fields if isinstance(kind, HeldFunction)]
        parents = [(*site, parent) for site, parent in self.parents]
        return code_digest(*methods, *parents, *held) or f"{_OPAQUE}{uuid.uuid4().hex}"

    @cached_property
    def is_all_ours(self) -> bool:
        holds_function = any(isinstance(kind, HeldFunction) for _, kind in self.fields)
        return not (self.ingredients or holds_function) and all(p.is_all_ours for p in self._parts)

    @property
    def is_cachable(self) -> bool:
        return _OPAQUE not in self.code_digest and all(part.is_cachable for part in self._parts)

    @property
    def _parts(self) -> list["ClassLayout"]:
        kinds = [kind.layout if isinstance(kind, Several) else kind for _, kind in self.fields]
        return [each for each in kinds if isinstance(each, ClassLayout)]


def layout_of(value: Any, method: str, general: frozenset[Field] = frozenset()) -> ClassLayout:
    """Return the layout of the object, and of all that `method` can reach from it.

    The `general` fields have been seen to hold a view with gaps, or a NumPy scalar.
    """
    survey = _Survey(general)
    while True:
        survey.is_settled = True
        layout = survey.layout_of(value, frozenset([method]), frozenset(), ())
        if survey.is_settled:
            return layout


class _Survey:
    """An object that is reached by several routes gets one layout, with what each of them uses."""

    def __init__(self, general: frozenset[Field]) -> None:
        self.general = general
        self.is_settled = True
        self.uses: dict[int, tuple[Names, Stores]] = {}  # These are by the object's id.

    def layout_of(
        self, value: Any, names: Names, stores: Stores, holders: tuple[int, ...]
    ) -> ClassLayout:
        cls, methods, own = type(value), dict[str, Any](), vars(value)
        members = {key: each for base in cls.__mro__[-2::-1] for key, each in vars(base).items()}
        functions, parents = list[Any](), dict[tuple[FunctionType, str], FunctionType]()
        if before := self.uses.get(id(value)):
            names |= before[0]
            stores |= before[1]
        callables = {
            name: member
            for name, member in (members | own).items()
            if isinstance(member, property) or isinstance(_function_of(member), FunctionType)
        }
        visited: set[str] = set()
        while new := sorted((names & callables.keys()) - visited):
            visited.update(new)
            reached = [_function_of(callables[name]) for name in new]
            for name in new:
                if name not in own and isinstance(callables[name], FunctionType | property):
                    methods[name] = callables[name]
            for function in reached:  # which grows
                for name, parent in parent_methods(function, cls).items():
                    parents[function, name] = parent
                    reached.append(parent)
            functions += [_function_of(methods[name]) for name in new if name in methods]
            functions += reached[len(new) :]
            for code in (code for each in reached for code in _code_under(each, set())):
                stores |= stores_in(code)
                names |= loads_in(code) | {store.name for store in stores}
        self.uses[id(value)] = names, stores
        self.is_settled &= before in (None, (names, stores))

        assigned = frozenset(store.name for store in stores)
        fields, unfit = [], []
        for name in sorted(names & (own.keys() | members.keys()) - methods.keys()):
            part = getattr(value, name)
            is_general = (cls.__name__, name) in self.general
            kind = plain_kind(part, name in assigned, is_general)
            if isinstance(kind, Number) and not is_general and _stays_python(value, name, stores):
                kind = Number(kind.python_type, is_python=True)
            if kind := kind or self.kind_of(part, names, stores, (*holders, id(value))):
                fields.append((name, kind))
            else:
                unfit.append((name, type(part).__name__))
        return ClassLayout(
            label=cls.__name__,
            fields=tuple(fields),
            rebound=assigned & {name for name, _ in fields},
            unfit=tuple(unfit),
            methods=tuple(sorted(methods.items())),
            parents=tuple(parents.items()),
            checks_indexes=not isinstance(value, Unchecked),
            ingredients=tuple(refresh(each) for each in functions if not is_ours(each))
            or not is_ours(cls),
        )

    def kind_of(
        self, value: Any, names: Names, stores: Stores, holders: tuple[int, ...]
    ) -> Kind | None:
        if isinstance(value, Handle):
            return value.layout
        if isinstance(value, ObjectList):
            return Several(self.layout_of(value[0], names, stores, holders))
        if is_function(value):
            return HeldFunction.of(value)
        if is_ordinary(value) and id(value) not in holders:
            return self.layout_of(value, names, stores, holders)
        return None


def _stays_python(owner: Any, name: str, stores: Stores) -> bool:
    """Return whether an attribute holds one of Python's own numbers, and always will.

    Only a user's arithmetic asks. So of our classes only records such as the problem say so, and a
    zoo policy is not compiled again for a parameter that comes as a NumPy scalar.
    """
    may_be_asked = is_dataclass(owner) or not is_ours(type(owner))
    is_computed = Store(name, is_literal=False) in stores
    return may_be_asked and not is_computed and not isinstance(getattr(owner, name), np.generic)


def is_ordinary(value: Any) -> bool:
    """Return whether a value is an object with attributes, and no container, class or method."""
    is_object = hasattr(value, "__dict__") and not isinstance(value, type | ModuleType | MethodType)
    return is_object and not hasattr(value, "__len__")


def _function_of(member: Any) -> Any:
    if isinstance(member, property):
        return member.fget
    function: Any = member.__func__ if isinstance(member, staticmethod) else member
    return function.py_func if is_jitted(function) else function


def _code_under(function: Any, seen: set[Any]) -> Iterator[CodeType]:
    """Yield the code of a method, and of the helpers that it may hand `self` to."""
    seen.add(function)
    yield function.__code__
    for helper in helpers_of(function):
        if helper not in seen:
            yield from _code_under(helper, seen)


@cache
def _type_with_methods(layout: ClassLayout) -> StructType:
    # numba attaches a method to a class of types, so each layout gets a class of its own.
    own_class = type(f"{layout.label}Type", (StructType,), {})
    register_model(own_class)(PointerModel)
    options = INLINED | {"boundscheck": layout.checks_indexes}
    helpers = HelperCompiler(layout.digest)
    parents = dict(layout.parents)

    def prepared(function: FunctionType) -> FunctionType:
        def parent(name: str) -> Any:
            found = parents.get((function, name))
            return found and numba.njit(**options)(prepared(found))

        copy = helpers.prepared(function)
        copy.__code__ = with_direct_calls(copy.__code__, parent)
        return copy

    for name, member in layout.methods:
        function = prepared(_function_of(member))
        attach = overload_attribute if isinstance(member, property) else overload_method
        attach(own_class, name, strict=False, jit_options=options)(_choosing(function))
    struct: StructType = own_class(layout)
    return struct


def _choosing(function: FunctionType) -> Any:
    def choose(*_: Any, **__: Any) -> FunctionType:
        return function

    vars(choose)["__signature__"] = inspect.signature(function)
    return choose
