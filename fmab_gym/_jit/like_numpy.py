"""The pass that gives a user's operations the types and values that they have in plain Python.

numba has its own version of each NumPy function that it supports, and some of those differ from
NumPy's on ties, on NaN or in their result's type. So we trust only a closed list of them, which
tests compare with NumPy (`supported.py`). Each operation in a user's function goes one of three
ways:

    counts + 1                  It is listed. It stays numba's, with casts wherever NumPy's types
                                differ (`promotion.py`).
    np.median(means)            It is listed, but our version replaces numba's (`replacements.py`).
    np.percentile(means, 75)    It is not listed. Compiled code calls NumPy itself (`callbacks.py`).

This pass is a step of numba's compiler that rewrites the function's intermediate representation
(`rewriting.py`). It runs just after numba has inferred the types, since it needs them. Its changes
alter some types, so it then has them inferred again.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core.compiler_machinery import register_pass
from numba.core.errors import TypingError
from numba.core.typed_passes import NopythonTypeInference
from numba.np.numpy_support import from_dtype

from fmab_gym._jit.callbacks import Callback, compiled_call
from fmab_gym._jit.operations import OPERATION_OPS, dtype_of, operation_in
from fmab_gym._jit.plain_types import infer_plain_types
from fmab_gym._jit.promotion import cast_operands, cast_result, caster
from fmab_gym._jit.replacements import replacement_for
from fmab_gym._jit.rewriting import Pass, Rewriter, assignments_in, is_assignment
from fmab_gym._jit.supported import is_listed
from fmab_gym._jit.typed_operations import TypedOperation


@register_pass(mutates_CFG=False, analysis_only=False)
class LikeNumPy(Pass):
    """Rewrites each of a library's operations in a function that numba has just typed."""

    _name = "fmab_like_numpy"

    def run_pass(self, state: Any) -> bool:
        """Rewrite the operations, and infer the types again if that inserted anything."""
        _spell_out_starred_arguments(state)
        operations = _typed_operations(state)

        n_statements = _count_statements(state)
        original_dtypes = _rewrite_operations(state, operations)
        if _count_statements(state) == n_statements:
            return False

        try:
            _infer_types(state)
        except TypingError:
            # numba cannot combine NumPy's types as this code does, as when one branch gives a
            # variable an array of another dtype. So NumPy's values are held in numba's types.
            _cast_back(state, original_dtypes)
            _infer_types(state)
        return True


def _spell_out_starred_arguments(state: Any) -> None:
    """Turn a library's `f(*pair)` into `f(pair[0], pair[1])`, so that each operand has a name."""
    for rewriter, statement in Rewriter.expressions(state, "call"):
        call = statement.value
        if call.vararg is not None and operation_in(state, statement):
            call.args = [*call.args, *rewriter.unpack(call.vararg)]
            call.vararg = None


def _typed_operations(state: Any) -> dict[int, TypedOperation]:
    """Return the function's operations, by the ids of their statements."""
    plain_types = infer_plain_types(state)

    operations = {}
    for statement in assignments_in(state):
        if not is_assignment(statement, *OPERATION_OPS):
            continue
        if operation := operation_in(state, statement):
            typed = TypedOperation(operation, statement.target, state.typemap, plain_types)
            operations[id(statement)] = typed
    return operations


def _rewrite_operations(state: Any, operations: dict[int, TypedOperation]) -> dict[str, Any]:
    """Rewrite each operation, and return the dtypes that numba gave the results that now differ.

    Those dtypes are keyed by the name of the inserted variable that holds the corrected result.
    """
    original_dtypes = {}
    for rewriter, statement in Rewriter.expressions(state, *OPERATION_OPS, is_typed=False):
        operation = operations.get(id(statement))
        if operation is None:
            continue

        _rewrite(rewriter, statement, operation)
        if operation.corrected_dtype is not None:
            original_dtypes[statement.value.name] = dtype_of(operation.numba_result)
    return original_dtypes


def _rewrite(rewriter: Rewriter, statement: Any, operation: TypedOperation) -> None:
    """Make one statement compute what it would in plain Python."""
    if is_listed(operation):
        cast_operands(rewriter, statement.value, operation)
        if replacement := replacement_for(operation):
            arguments = [
                rewriter.constant(None) if argument is None else argument
                for argument in replacement.arguments
            ]
            statement.value = rewriter.call(replacement.function, *arguments)
    else:
        statement.value = _call_library(rewriter, operation)

    cast_result(rewriter, statement, operation)


def _call_library(rewriter: Rewriter, operation: TypedOperation) -> Any:
    """Insert a call from compiled code to the library's own function, and return its variable."""
    result_type = operation.numba_result
    if operation.corrected_dtype is not None:
        result_type = _with_dtype(result_type, operation.corrected_dtype)
    callback = Callback(
        operation.function, result_type, operation.keywords, operation.operand_dtypes
    )

    place = rewriter.constant(operation.place)
    operands = rewriter.pack(operation.operands)
    return rewriter.call(compiled_call(callback), place, operands)


def _with_dtype(numba_type: Any, dtype: np.dtype[Any]) -> Any:
    """Return the numba type of such a number or array, but with this dtype."""
    element = from_dtype(dtype)
    return numba_type.copy(dtype=element) if isinstance(numba_type, types.Array) else element


def _cast_back(state: Any, original_dtypes: dict[str, Any]) -> None:
    """Cast each corrected result back to the dtype that numba first gave it."""
    for rewriter, statement in Rewriter.expressions(state, "call", is_typed=False):
        dtype = original_dtypes.get(statement.target.name)
        if dtype is not None:
            rewriter.wrap_result(statement, caster(dtype))


def _count_statements(state: Any) -> int:
    return sum(len(block.body) for block in state.func_ir.blocks.values())


def _infer_types(state: Any) -> None:
    """Run numba's type inference again, forgetting the return type that it found before."""
    state.return_type = state.declared_return_type
    NopythonTypeInference().run_pass(state)
