"""The pass that gives a user's operations the types and values that they have in plain Python.

An operation on the closed list stays numba's, with casts where NumPy's types differ. Any other is
run by its own library. The function is then typed again.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.errors import TypingError
from numba.core.typed_passes import NopythonTypeInference
from numba.np.numpy_support import from_dtype

from fmab_gym._jit.callbacks import Callback, compiled_call
from fmab_gym._jit.operations import EXPRESSIONS, dtype_of, operation_in
from fmab_gym._jit.own_versions import own_version_of
from fmab_gym._jit.plain_types import plain_types
from fmab_gym._jit.promotion import cast_operands, cast_result, caster
from fmab_gym._jit.rewriting import Rewriter, is_assignment
from fmab_gym._jit.supported import is_listed
from fmab_gym._jit.typed_operations import TypedOperation


@register_pass(mutates_CFG=False, analysis_only=False)
class LikeNumPy(FunctionPass):  # type: ignore[misc]
    """Rewrites each of a library's operations in a function that numba has just typed."""

    _name = "fmab_like_numpy"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        _spell_out_starred_arguments(state)
        operations = _typed_operations(state)
        size_before = _count_statements(state)
        numbas_dtypes = {}  # These are for the variables that have been given another dtype.
        for rewriter, statement in Rewriter.expressions(state, *EXPRESSIONS, is_typed=False):
            if operation := operations.get(id(statement)):
                _rewrite(rewriter, statement, operation)
                if operation.new_dtype is not None:
                    numbas_dtypes[statement.value.name] = dtype_of(operation.held_result)
        if _count_statements(state) == size_before:
            return False
        try:
            _infer_types(state)
        except TypingError:
            # numba cannot combine NumPy's types as this code does, as when one branch gives a
            # variable an array of another dtype. So NumPy's values are held in numba's types.
            for rewriter, statement in Rewriter.expressions(state, "call", is_typed=False):
                if (dtype := numbas_dtypes.get(statement.target.name)) is not None:
                    statement.value = rewriter.call(caster(dtype), rewriter.assign(statement.value))
            _infer_types(state)
        return True


def _spell_out_starred_arguments(state: Any) -> None:
    """Turn a library's `f(*pair)` into `f(pair[0], pair[1])`, so that each operand has a name."""
    for rewriter, statement in Rewriter.expressions(state, "call"):
        call = statement.value
        if call.vararg is not None and operation_in(state, statement):
            call.args = [*call.args, *rewriter.unpacked(call.vararg)]
            call.vararg = None


def _typed_operations(state: Any) -> dict[int, TypedOperation]:
    """Return the function's operations, by the ids of their statements."""
    plain = plain_types(state)
    operations = {}
    for block in state.func_ir.blocks.values():
        for statement in block.body:
            if is_assignment(statement, *EXPRESSIONS) and (found := operation_in(state, statement)):
                typed = TypedOperation(found, statement.target, state.typemap, plain)
                operations[id(statement)] = typed
    return operations


def _rewrite(rewriter: Rewriter, statement: Any, operation: TypedOperation) -> None:
    if not is_listed(operation):
        statement.value = _call_library(rewriter, operation)
    else:
        cast_operands(rewriter, statement.value, operation)
        if own_version := own_version_of(operation):
            function, arguments = own_version
            variables = [rewriter.constant(None) if each is None else each for each in arguments]
            statement.value = rewriter.call(function, *variables)
    cast_result(rewriter, statement, operation)


def _call_library(rewriter: Rewriter, operation: TypedOperation) -> Any:
    """Return a variable for the result of a call from compiled code to the library's function."""
    result = operation.held_result
    if operation.new_dtype is not None:
        result = _with_dtype(result, operation.new_dtype)
    callback = Callback(operation.function, result, operation.keywords, operation.operand_dtypes)
    place = rewriter.constant(operation.place)
    return rewriter.call(compiled_call(callback), place, rewriter.packed(operation.operands))


def _with_dtype(held: Any, dtype: np.dtype[Any]) -> Any:
    element = from_dtype(dtype)
    return held.copy(dtype=element) if isinstance(held, types.Array) else element


def _count_statements(state: Any) -> int:
    return sum(len(block.body) for block in state.func_ir.blocks.values())


def _infer_types(state: Any) -> None:
    state.return_type = state.declared_return_type
    NopythonTypeInference().run_pass(state)
