"""An edit recompiles whatever it may have changed, and an edit to other code recompiles nothing."""

import ast
import importlib
import inspect
import re
from enum import Enum

import pytest
from numba.extending import is_jitted

from fmab_gym._jit.digest import code_digest
from fmab_gym._jit.source_digests import (
    COMPILED_EXCEPTIONS,
    NEVER_COMPILED,
    is_never_compiled,
    source_files,
)
from helpers import copy_packages, run_in_copy

SOURCES = dict(source_files("evaluation"))

PLAY_GREEDY = """
from numba.core import event
from evaluation import evaluate
with event.install_recorder("numba:compile") as recorder:
    board = evaluate("greedy", means=[[3, 2, 0]], noise=0.01, horizon=10, runs=1, workers=1)
print(board.runs()["regret"][0], len(recorder.buffer) > 0)
"""


@pytest.mark.slow
def test_editing_a_zoo_policy_recompiles_it_and_editing_a_reader_does_not(tmp_path):
    copy_packages(tmp_path)
    assert run_in_copy(tmp_path, PLAY_GREEDY) == ["0.0", "True"]

    reader = tmp_path / "fmab_gym/data/words.py"
    reader.write_text(reader.read_text("utf-8") + "# This is a new comment.\n", "utf-8")
    assert run_in_copy(tmp_path, PLAY_GREEDY) == ["0.0", "False"]

    policy = tmp_path / "policies/zoo/greedy.py"
    policy.write_text(re.sub(r"return .*\n\Z", "return 2\n", policy.read_text("utf-8")), "utf-8")
    assert run_in_copy(tmp_path, PLAY_GREEDY) == ["30.0", "True"]


@pytest.mark.parametrize("name", NEVER_COMPILED)
def test_what_is_left_out_exists_and_defines_no_kernel(name):
    modules = [module for module in SOURCES if f"{module}.".startswith(f"{name}.")]
    assert modules
    for module in filter(is_never_compiled, modules):
        values = vars(importlib.import_module(module)).values()
        assert not [value for value in values if is_jitted(value) and value.__module__ == module]


def test_each_exception_exists():
    assert set(COMPILED_EXCEPTIONS) <= SOURCES.keys()


@pytest.mark.parametrize(
    ("module", "is_read"), [("fmab_gym.data.words", True), ("fmab_gym.streams", False)]
)
def test_a_function_that_is_left_out_counts_in_the_digest_of_its_caller(module, is_read):
    digests = set()
    for result in (1, 2):
        namespace = {"__name__": module}
        exec(f"def helper(): return {result}", namespace)
        digests.add(code_digest(namespace["helper"]))
    assert len(digests) == (2 if is_read else 1)


def may_enter_machine_code(value):
    """numba freezes a constant or a tuple's layout into its code, and cannot call the rest."""
    if inspect.isclass(value):
        return issubclass(value, tuple | Enum)
    return not inspect.isfunction(inspect.unwrap(value)) or is_jitted(value)


def test_code_that_counts_takes_no_constant_from_code_that_is_left_out():
    taken = []
    for module, path in SOURCES.items():
        if is_never_compiled(module):
            continue
        # Compiled code cannot import, so only a module's own imports can reach it.
        for node in ast.parse(path.read_text("utf-8")).body:
            if not isinstance(node, ast.ImportFrom):
                continue
            for alias in node.names:
                if is_never_compiled(f"{node.module}.{alias.name}"):
                    value = getattr(importlib.import_module(node.module), alias.name, None)
                    if may_enter_machine_code(value):
                        taken.append(f"{module} takes {alias.name} from {node.module}")
    assert taken == []
