"""Choosing which array expressions become one loop, with one allocation.

numba *fuses* `a * b + c` into a single loop, which never stores `a * b`. It does so for each
intermediate array that has no name in the source. That rule is both too bold and too timid:

    (a + 1) * reset(a)      # numba puts `a + 1` off until after the call, which may change `a`.

    bonus = np.sqrt(x / n)  # numba stores `bonus`, though only the next line uses it.
    scores = means + bonus

In numba's intermediate representation (`rewriting.py`), a variable with no name in the source is a
*temporary*, and its name starts with "$". This pass renames variables before numba fuses them. An
array that is used once becomes a temporary if nothing on the way to that use could change what it
was made from. Otherwise it gets a name.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numba import types
from numba.core import ir
from numba.core.compiler_machinery import register_pass
from numba.core.ir_utils import replace_vars

from fmab_gym._jit.rewriting import (
    CONSTANT_SOURCES,
    Pass,
    function_called,
    op_of,
    update_definitions,
)

# These sorts of expression, and these built-in functions, never change an array.
_READING_OPS = ("getattr", "getitem", "static_getitem", "binop", "unary")
_READING_BUILTINS = (len, min, max, float)
# A variable that is used once is mentioned twice: where it is assigned, and where it is used.
_MENTIONS_IF_USED_ONCE = 2


@register_pass(mutates_CFG=False, analysis_only=False)
class FuseLines(Pass):
    """Renames arrays, so that numba fuses across lines, but never across a possible change."""

    _name = "fmab_fuse_lines"

    def run_pass(self, state: Any) -> bool:
        """Choose a new variable for each array whose name is of the wrong sort, and put it in."""
        mentions = _count_mentions(state)

        new_variables: dict[str, Any] = {}
        for block in state.func_ir.blocks.values():
            for stretch in _read_only_stretches(state, block):
                steps = [statement for statement in stretch if _is_elementwise(state, statement)]
                new_variables |= _make_new_variables(state, block.scope, steps, mentions)

        replace_vars(state.func_ir.blocks, new_variables)
        update_definitions(state)
        return True


def _count_mentions(state: Any) -> Counter[str]:
    """Return how often each variable's name occurs in the function."""
    mentions: Counter[str] = Counter()
    for block in state.func_ir.blocks.values():
        for statement in block.body:
            mentions.update(variable.name for variable in statement.list_vars())
    return mentions


def _read_only_stretches(state: Any, block: Any) -> Iterator[list[Any]]:
    """Yield each run of consecutive statements in a block that cannot change any array."""
    runs = groupby(block.body, key=lambda statement: _only_reads(state, statement))
    for only_reads, statements in runs:
        if only_reads:
            yield list(statements)


def _make_new_variables(
    state: Any, scope: Any, steps: list[Any], mentions: Counter[str]
) -> dict[str, Any]:
    """Make a typed variable for each result that needs another sort of name, by the old name.

    Args:
        state: The compiler's state.
        scope: The scope in which the new variables are defined.
        steps: The elementwise statements of one stretch that changes no array.
        mentions: How often each variable's name occurs in the whole function.
    """
    used_in_stretch: set[str] = set()
    for step in steps:
        used_in_stretch.update(variable.name for variable in step.value.list_vars())

    new_variables = {}
    for step in steps:
        result = step.target
        if mentions[result.name] != _MENTIONS_IF_USED_ONCE:
            continue

        # The numbers within a fused loop are wide. So a named array is fused only if it is too.
        array_type = state.typemap[result.name]
        is_wide = array_type.dtype in (types.float64, types.int64)
        should_fuse = result.name in used_in_stretch and (is_wide or result.is_temp)
        if should_fuse == result.is_temp:
            continue

        new_variable = scope.redefine("$fused" if should_fuse else "kept", step.loc)
        state.typemap[new_variable.name] = array_type
        new_variables[result.name] = new_variable
    return new_variables


def _only_reads(state: Any, statement: Any) -> bool:
    """Return whether a statement is sure to change no array."""
    if not isinstance(statement, ir.Assign):
        return False

    value = statement.value
    if op_of(value) != "call":
        return isinstance(value, CONSTANT_SOURCES) or op_of(value) in _READING_OPS

    function = function_called(state, value)
    if getattr(function, "__module__", None) == "math" or function in _READING_BUILTINS:
        return True
    # A ufunc with more arguments than inputs is given an array to write to.
    return isinstance(function, np.ufunc) and len(value.args) + len(value.kws) == function.nin


def _is_elementwise(state: Any, statement: Any) -> bool:
    """Return whether a statement that only reads computes a new array, element by element."""
    is_array = isinstance(state.typemap[statement.target.name], types.Array)
    return is_array and op_of(statement.value) in ("binop", "unary", "call")
