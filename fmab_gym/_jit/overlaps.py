"""Copying an input that overlaps the output of an elementwise operation, as NumPy does.

    a = np.ones(4)
    a[1:] += a[:-1]     # NumPy gives [1, 2, 2, 2], and stock numba gives [1, 2, 3, 4].

numba's loop reads elements that it has just written. So a *pass*, which is a step of numba's
compiler (`rewriting.py`), turns `a += b` into `a += _copy_if_overlapping(b, a)`. It does likewise
for a call with an output, such as `np.add(x, y, out)`. Whether two arrays overlap is tested as the
code runs, and nothing is copied if they do not.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.compiler_machinery import register_pass
from numba.extending import intrinsic
from numba.np.arrayobj import extents_may_overlap, get_array_memory_extents

from fmab_gym._jit.rewriting import Pass, Rewriter, function_and_operands


@register_pass(mutates_CFG=False, analysis_only=False)
class SeparateOverlaps(Pass):
    """Keeps the inputs of each operation that writes into an array apart from that array."""

    _name = "fmab_separate_overlaps"

    def run_pass(self, state: Any) -> bool:
        """Guard the inputs of each update in place, and of each ufunc that is given an output."""
        for rewriter, statement in Rewriter.expressions(state, "inplace_binop", "call"):
            expression = statement.value
            if expression.op == "inplace_binop":
                expression.rhs = _guard_input(state, rewriter, expression.rhs, expression.lhs)
                continue

            function, operands = function_and_operands(state, expression)
            if isinstance(function, np.ufunc) and len(operands) == function.nin + 1:
                *inputs, output = operands
                guarded = [_guard_input(state, rewriter, source, output) for source in inputs]
                expression.args = [*guarded, output]
        return True


def _guard_input(state: Any, rewriter: Rewriter, source: Any, output: Any) -> Any:
    """Return a variable with the input's value, which is sure not to overlap the output."""
    source_type = state.typemap[source.name]
    output_type = state.typemap[output.name]
    if isinstance(source_type, types.Array) and isinstance(output_type, types.Array):
        return rewriter.call(_copy_if_overlapping, source, output)
    return source


@intrinsic  # type: ignore[untyped-decorator]
def _copy_if_overlapping(typing_context: Any, source_type: Any, output_type: Any) -> Any:
    """Compile `_copy_if_overlapping(source, output)`, which gives the source or a copy of it.

    This is an intrinsic: numba calls it with the types of the arguments, and it returns the call's
    signature and a function that emits the call's LLVM instructions.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, output = arguments
        source_extent = _emit_extent(context, builder, source_type, source)
        output_extent = _emit_extent(context, builder, output_type, output)

        result = cgutils.alloca_once_value(builder, source)  # The branches share this variable.
        overlaps = extents_may_overlap(context, builder, *source_extent, *output_extent)
        with builder.if_else(overlaps, likely=False) as (if_overlapping, otherwise):
            with if_overlapping:
                builder.store(_emit_copy(context, builder, source_type, source), result)
            with otherwise:
                # The result is a new reference to the array's memory, so it must be counted.
                context.nrt.incref(builder, source_type, source)
        return builder.load(result)

    return source_type(source_type, output_type), emit


def _emit_extent(context: Any, builder: Any, array_type: Any, value: Any) -> Any:
    """Emit the code that finds the addresses at which an array's memory starts and ends."""
    array = context.make_array(array_type)(context, builder, value)
    shape = cgutils.unpack_tuple(builder, array.shape)
    strides = cgutils.unpack_tuple(builder, array.strides)
    return get_array_memory_extents(context, builder, array_type, array, shape, strides, array.data)


def _emit_copy(context: Any, builder: Any, array_type: Any, value: Any) -> Any:
    """Emit the code that copies an array, and return the copy with the original's numba type."""
    order = "F" if array_type.layout == "F" else "C"
    copy_type = array_type.copy(layout=order, readonly=False)

    emit_copy = context.get_function("array.copy", copy_type(array_type))
    copy = emit_copy(builder, [value])
    return context.cast(builder, copy, copy_type, array_type)
