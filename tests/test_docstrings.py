"""The public API is documented in Google's style, and the examples in docstrings run."""

import ast
import doctest
import importlib
import inspect
import re
import sys
import textwrap
from functools import cached_property

import pytest
from griffe import Docstring, DocstringSectionKind

from fmab_gym._jit.source_digests import source_files
from fmab_gym._utils.origins import PACKAGES, package_of

SOURCES = dict(source_files("evaluation"))
PROMPT = re.compile(r"^ *>>> ", re.MULTILINE)
PUBLIC_MODULES = [*PACKAGES, "policies.zoo", "policies.toolkit", "policies.kernels"]
# Users get these from the public names, but never import them.
NOT_EXPORTED = [
    "fmab_gym.envs.single.FMABEnv",
    "fmab_gym.envs.vector.FMABVectorEnv",
    "policies.ArmPolicy",
    "evaluation.studies.tuning.Tuning",
    "evaluation.studies.sweeping.Sweep",
    "evaluation.studies.tracing.Trace",
]
EXPORTED = [
    f"{module}.{name}"
    for module in PUBLIC_MODULES
    for name in importlib.import_module(module).__all__
]
MAIN_NAMES = [
    "fmab_gym.Problem",
    "fmab_gym.envs.single.FMABEnv",
    "fmab_gym.register_scenario",
    "policies.Agent",
    "policies.Server",
    "policies.Policy",
    "policies.make_policy",
    "policies.check_policy",
    "evaluation.Board",
    "evaluation.evaluate",
    "evaluation.leaderboard",
    "evaluation.load",
    "evaluation.sweep",
    "evaluation.trace",
    "evaluation.tune",
]


def look_up(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def syntax_of(definition):
    return ast.parse(textwrap.dedent(inspect.getsource(definition))).body[0]


def sections_of(text):
    """Return the contents of a docstring's sections, by their kind."""
    sections = Docstring(text).parse("google", warnings=False)
    return {section.kind: section.value for section in sections}


def described(sections, kind):
    return {item.name.lstrip("*") for item in sections.get(kind, []) if item.description}


def faults_of_arguments(function, sections):
    wanted = set(inspect.signature(function).parameters) - {"self", "cls"}
    found = described(sections, DocstringSectionKind.parameters)
    yield from (f"Args lacks {name}" for name in sorted(wanted - found))
    yield from (f"Args has {name}, which is no argument" for name in sorted(found - wanted))
    raises = any(isinstance(node, ast.Raise) for node in ast.walk(syntax_of(function)))
    if raises and DocstringSectionKind.raises not in sections:
        yield "there is no Raises"


def faults_of_function(function):
    if not function.__doc__:
        yield "there is no docstring"
        return
    sections = sections_of(function.__doc__)
    yield from faults_of_arguments(function, sections)
    has_result = function.__annotations__.get("return") not in (None, "None")
    results = {DocstringSectionKind.returns, DocstringSectionKind.yields}
    if has_result and not results & sections.keys():
        yield "there is no Returns"


def members_of(cls):
    """Return the public members that a class has from this project's classes, by name."""
    members = {}
    for base in reversed(cls.__mro__):
        if package_of(base) in PACKAGES:
            members |= dict.fromkeys(attributes_of(base))
            members |= vars(base)
    return {name: member for name, member in members.items() if not name.startswith("_")}


def attributes_of(cls):
    """Yield the names that a class annotates, and those that its methods set on `self`."""
    yield from inspect.get_annotations(cls)
    for node in ast.walk(syntax_of(cls)):
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_set and getattr(node.value, "id", None) == "self":
            yield node.attr


def attributes_described_for(cls):
    """Return those in the class's docstring, and in the docstrings of its public bases."""
    exported = [look_up(path) for path in EXPORTED]
    documented = [cls, *(base for base in cls.__mro__ if any(base is each for each in exported))]
    names = set()
    for each in documented:
        names |= described(sections_of(each.__doc__ or ""), DocstringSectionKind.attributes)
    return names


def faults_of_class(cls, with_members):
    if not syntax_of(cls).body or not ast.get_docstring(syntax_of(cls)):
        yield "there is no docstring"
        return
    constructor = cls.__init__
    is_written_here = inspect.isfunction(constructor) and package_of(constructor) in PACKAGES
    if is_written_here and constructor.__code__.co_filename.endswith(".py"):
        yield from faults_of_arguments(constructor, sections_of(cls.__doc__))
    if not with_members:
        return
    attributes = attributes_described_for(cls)
    for name, member in members_of(cls).items():
        function = getattr(member, "__func__", getattr(member, "py_func", member))
        if inspect.isfunction(function):
            yield from (f"{name}: {fault}" for fault in faults_of_function(function))
        elif isinstance(member, property | cached_property):
            if not member.__doc__:
                yield f"{name}: there is no docstring"
        elif name not in attributes:
            yield f"Attributes lacks {name}"


def has_string_below_it(name):
    """Return whether some module assigns this constant with a docstring on the next line."""
    pattern = re.compile(rf'^{name}\b.* = .*\n"""\w', re.MULTILINE)
    return any(pattern.search(path.read_text("utf-8")) for path in SOURCES.values())


def faults_of(path):
    value = look_up(path)
    value = inspect.unwrap(getattr(value, "py_func", value))
    if inspect.ismodule(value):
        for name, member in vars(value).items():
            is_own = inspect.isfunction(member) and member.__module__ == value.__name__
            if is_own and not name.startswith("_"):
                yield from (f"{name}: {fault}" for fault in faults_of_function(member))
    elif inspect.isclass(value):
        # Only the constructor of a zoo policy is public.
        yield from faults_of_class(value, with_members=not path.startswith("policies.zoo."))
    elif inspect.isfunction(value):
        yield from faults_of_function(value)
    elif not has_string_below_it(path.rpartition(".")[2]):
        yield "there is no docstring below its assignment"


@pytest.mark.parametrize("path", [*EXPORTED, *NOT_EXPORTED])
def test_a_public_name_is_documented_in_full(path):
    assert list(faults_of(path)) == []


def test_each_kind_of_omission_is_found(monkeypatch):
    class Careless:
        """Has gaps.

        Args:
            gone: This is no longer an argument.
        """

        def __init__(self, size):
            self.size = size

        def bare(self):
            pass

        def halve(self, number) -> float:
            """Halve a number."""
            raise NotImplementedError

    monkeypatch.setattr(sys.modules[__name__], "PACKAGES", (package_of(Careless),))
    assert list(faults_of_class(Careless, with_members=True)) == [
        "Args lacks size",
        "Args has gone, which is no argument",
        "Attributes lacks size",
        "bare: there is no docstring",
        "halve: Args lacks number",
        "halve: there is no Raises",
        "halve: there is no Returns",
    ]


def test_each_module_says_what_it_is_for():
    texts = {module: path.read_text("utf-8") for module, path in SOURCES.items()}
    assert [module for module in texts if not ast.get_docstring(ast.parse(texts[module]))] == []


@pytest.mark.parametrize("path", MAIN_NAMES)
def test_a_main_name_has_an_example(path):
    assert ">>> " in look_up(path).__doc__


@pytest.mark.slow
@pytest.mark.parametrize(
    "module", [module for module, path in SOURCES.items() if PROMPT.search(path.read_text("utf-8"))]
)
def test_the_examples_in_docstrings_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("policies.factory._registered", {})
    # The examples start with no names, so each one shows the imports that it needs.
    result = doctest.testmod(
        importlib.import_module(module), globs={"__name__": "a_readers_script"}
    )
    assert result.attempted and not result.failed
