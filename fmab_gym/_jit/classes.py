"""Working out which parts of an ordinary object have to be compiled.

numba cannot compile a method of an ordinary class, because it has no type for `self`. Its own
`jitclass` needs every attribute declared, and compiles the constructor too. We take a live object
instead, as `reset` left it, and find out what one of its methods uses:

    class Mine(Agent):
        def reset(self):
            self.pulls = 0
            self.bonus = np.ones(5)
            self.notes = {"author": "me"}

        def act(self, obs, info):
            self.pulls += 1
            return self.best(obs["means"])

        def best(self, means):
            return np.argmax(means + self.bonus)

`layout_of(agent, "act")` reads the bytecode of `act`, and finds the attribute names `pulls` and
`best`. Since `best` is a method, it reads that too, and finds `bonus`. The result is a
`ClassLayout` with the methods `act` and `best`, and with the fields `bonus` (an array of floats)
and `pulls` (an int, which is reassigned). Nothing leads to `reset` or `notes`, so they are left
out, and may be any Python.

The search goes by names alone, because bytecode does not show whose attribute a name is. If a
method says `self.tracker.count`, then `count` is taken from the tracker, and also from `self` if
that has one. For the same reason, an object that is held in an attribute is searched with all the
names that its holder's code uses.

`class_layouts.py` turns the result into a numba type, and `methods.py` compiles and calls it.
"""

from collections.abc import Iterator
from dataclasses import is_dataclass
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._jit.attributes import Store, loads_in, stores_in
from fmab_gym._jit.class_layouts import ClassLayout, SuperCall, function_of
from fmab_gym._jit.freshness import refresh
from fmab_gym._jit.functions import HeldFunction, helpers_of, is_function
from fmab_gym._jit.inheritance import parent_methods
from fmab_gym._jit.kinds import Kind, Number, kind_of_data
from fmab_gym._jit.sharing import Handle
from fmab_gym._jit.structs import FieldName, ObjectList, ObjectRows
from fmab_gym._utils.origins import is_ours


class Unchecked:
    """The base of the runtime's own classes, whose methods are compiled without index checks."""


def layout_of(
    value: Any, method: str, general_fields: frozenset[FieldName] = frozenset()
) -> ClassLayout:
    """Return the layout of an object, with all that one of its methods can reach.

    Args:
        value: The object. What its attributes hold now decides the kinds of its fields.
        method: The name of the method that will be called.
        general_fields: The fields that have been seen to hold a view with gaps or a NumPy scalar,
            and so get the general form of their kind.
    """
    survey = _Survey(general_fields)
    usage = _Usage(names=frozenset([method]), stores=frozenset())
    while True:
        survey.needs_another_pass = False
        layout = survey.layout_of(value, usage, holders=())
        if not survey.needs_another_pass:
            return layout


def is_ordinary(value: Any) -> bool:
    """Return whether a value is an object with attributes, and no container, class or method."""
    is_object = hasattr(value, "__dict__") and not isinstance(value, type | ModuleType | MethodType)
    return is_object and not hasattr(value, "__len__")


class _Usage(NamedTuple):
    """What some code does with attributes, whichever objects they belong to.

    Attributes:
        names: The names of the attributes that it reads, calls or assigns to.
        stores: Its assignments to attributes.
    """

    names: frozenset[str]
    stores: frozenset[Store]

    @classmethod
    def of(cls, code: CodeType) -> "_Usage":
        """Return the usage of one function's code."""
        stores = stores_in(code)
        return cls(loads_in(code) | {store.name for store in stores}, stores)

    def union(self, other: "_Usage") -> "_Usage":
        """Return the usage of this code and the other together."""
        return _Usage(self.names | other.names, self.stores | other.stores)

    def assigns_to(self, name: str) -> bool:
        """Return whether the code assigns to an attribute of this name."""
        return Store(name, is_literal=True) in self.stores or self.computes(name)

    def computes(self, name: str) -> bool:
        """Return whether the code assigns anything but a literal to an attribute of this name."""
        return Store(name, is_literal=False) in self.stores


class _MethodSearch:
    """Finds the methods of one object that some code can reach, directly or through one another.

    Attributes:
        usage: That of the code that the search starts from, and of all that it has found.
        methods: The plain methods and the properties that were found, by name.
        super_calls: The calls through `super()` that were found.
        functions: The functions behind those methods, properties and calls.
    """

    def __init__(self, value: Any, usage: _Usage) -> None:
        self.usage = usage
        self.methods: dict[str, Any] = {}
        self.super_calls: list[SuperCall] = []
        self.functions: list[FunctionType] = []
        self._value = value

    def run(self) -> None:
        """Visit each callable member whose name is used, until that brings up no new name."""
        unvisited = {
            name: member for name, member in _members_of(self._value).items() if _has_code(member)
        }
        while names := sorted(self.usage.names & unvisited.keys()):
            self._visit({name: unvisited.pop(name) for name in names})

    def _visit(self, members: dict[str, Any]) -> None:
        """Note these members, and add what their code uses to the usage."""
        for name, member in members.items():
            # A static method, or a function in an instance's attribute, is not passed `self`. It
            # becomes a field (a `HeldFunction`), though its code is still read below.
            is_on_class = name not in vars(self._value)
            if is_on_class and isinstance(member, FunctionType | property):
                self.methods[name] = member
                self.functions.append(function_of(member))

        functions = [function_of(member) for member in members.values()]
        super_calls = _super_calls_from(functions, type(self._value))
        parents = [call.parent for call in super_calls]
        self.super_calls += super_calls
        self.functions += parents

        for function in functions + parents:
            for code in _code_with_helpers(function, seen=set()):
                self.usage = self.usage.union(_Usage.of(code))


class _Survey:
    """Makes the layouts of an object and of the objects that it holds.

    An object may be reached by several routes, as the context is from the team and from an agent.
    It has one row, so it needs one layout, with all that any route uses. If a later route uses more
    than an earlier one did, the earlier layout is incomplete, and the survey has to be repeated.

    In the methods below, `holders` are the ids of the objects through which a value was reached.

    Attributes:
        needs_another_pass: Whether some object's usage has grown since its layout was made.
    """

    def __init__(self, general_fields: frozenset[FieldName]) -> None:
        self.needs_another_pass = False
        self._general_fields = general_fields
        self._usage_by_id: dict[int, _Usage] = {}

    def layout_of(self, value: Any, usage: _Usage, holders: tuple[int, ...]) -> ClassLayout:
        """Return the layout of an object that is reached by code with this usage."""
        search = self._search_methods(value, usage)
        usage = search.usage

        used_members = usage.names & _members_of(value).keys()
        fields = []
        unsupported = []
        for name in sorted(used_members - search.methods.keys()):
            attribute = getattr(value, name)
            kind = self._data_kind(value, name, attribute, usage)
            if kind is None:
                kind = self._object_kind(attribute, usage, holders=(*holders, id(value)))

            if kind is None:
                unsupported.append((name, type(attribute).__name__))
            else:
                fields.append((name, kind))

        users_functions = [function for function in search.functions if not is_ours(function)]
        return ClassLayout(
            class_name=type(value).__name__,
            fields=tuple(fields),
            reassigned=frozenset(name for name, _ in fields if usage.assigns_to(name)),
            unsupported=tuple(unsupported),
            methods=tuple(sorted(search.methods.items())),
            super_calls=tuple(dict.fromkeys(search.super_calls)),
            checks_indexes=not isinstance(value, Unchecked),
            is_users_class=not is_ours(type(value)),
            code_snapshots=tuple(refresh(function) for function in users_functions),
        )

    def _search_methods(self, value: Any, usage: _Usage) -> _MethodSearch:
        """Return a finished search of the object's methods, for this route and all earlier ones."""
        earlier_usage = self._usage_by_id.get(id(value))
        if earlier_usage is not None:
            usage = usage.union(earlier_usage)

        search = _MethodSearch(value, usage)
        search.run()

        self._usage_by_id[id(value)] = search.usage
        if earlier_usage is not None and search.usage != earlier_usage:
            self.needs_another_pass = True
        return search

    def _data_kind(self, owner: Any, name: str, attribute: Any, usage: _Usage) -> Kind | None:
        """Return the kind of an attribute that holds data, such as a number, or else None."""
        is_general = FieldName(type(owner).__name__, name) in self._general_fields
        kind = kind_of_data(attribute, is_reassigned=usage.assigns_to(name), is_strided=is_general)

        if isinstance(kind, Number) and not is_general and _stays_python(owner, name, usage):
            return Number(kind.python_type, is_python=True)
        return kind

    def _object_kind(self, attribute: Any, usage: _Usage, holders: tuple[int, ...]) -> Kind | None:
        """Return the kind of an attribute that holds objects or a function, or else None."""
        if isinstance(attribute, Handle):
            return attribute.layout
        if isinstance(attribute, ObjectList):
            # The first object stands for all. The others are checked when their rows are written.
            return ObjectRows(self.layout_of(attribute[0], usage, holders))
        if is_function(attribute):
            return HeldFunction.of(attribute)
        # A layout cannot contain itself, so a reference back to a holder is unsupported.
        if is_ordinary(attribute) and id(attribute) not in holders:
            return self.layout_of(attribute, usage, holders)
        return None


def _stays_python(owner: Any, name: str, usage: _Usage) -> bool:
    """Return whether an attribute holds one of Python's own numbers, and always will.

    Only the arithmetic in a user's code depends on the answer. So among our own classes it can be
    True only for dataclasses, such as the problem, which users read. A zoo policy is then not
    compiled again for a parameter that comes as a NumPy scalar.
    """
    users_may_read_it = is_dataclass(owner) or not is_ours(type(owner))
    if not users_may_read_it or usage.computes(name):
        return False
    return not isinstance(getattr(owner, name), np.generic)


def _members_of(value: Any) -> dict[str, Any]:
    """Return what an object and its classes define, by name, without evaluating any property."""
    members: dict[str, Any] = {}
    classes = type(value).__mro__[:-1]  # The last is `object`.
    for cls in reversed(classes):
        members.update(vars(cls))
    members.update(vars(value))
    return members


def _has_code(member: Any) -> bool:
    """Return whether a member is a property, or a function that is written in Python."""
    return isinstance(member, property) or isinstance(function_of(member), FunctionType)


def _super_calls_from(functions: list[FunctionType], cls: type) -> list[SuperCall]:
    """Return the functions' calls through `super()`, then those of their callees, and so on."""
    calls = []
    callers = list(functions)
    while callers:
        caller = callers.pop(0)
        for name, parent in parent_methods(caller, cls).items():
            calls.append(SuperCall(caller, name, parent))
            callers.append(parent)
    return calls


def _code_with_helpers(function: Any, seen: set[Any]) -> Iterator[CodeType]:
    """Yield the code of a method, and of the plain functions that it may hand `self` to."""
    seen.add(function)
    yield function.__code__
    for helper in helpers_of(function):
        if helper not in seen:
            yield from _code_with_helpers(helper, seen)
