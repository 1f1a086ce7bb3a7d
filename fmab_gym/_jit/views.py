"""Views of arrays that cost nothing in compiled code.

An ordinary view shares its base's *meminfo*, which is numba's reference-counted handle on the
memory. So making the view and dropping it each update a count. The views here have no meminfo: they
borrow the memory, and must not outlive its owner. The runtime hands an agent its observation in
this way, and `assignment.py` copies such a view if the agent keeps it in an attribute.

Each function has a plain form, for when the JIT is off. Otherwise it is replaced by an *intrinsic*,
which is a function that emits its own LLVM instructions, and which only compiled code can call.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from fmab_gym._jit.jit import JIT_IS_ON
from fmab_gym.arrays import AnyArray, Floats, Ints


def borrowed_view(array: AnyArray) -> AnyArray:
    """Return a read-only view that must not be kept. With the JIT off, return a copy."""
    return array.copy()


def as_floats(words: Ints) -> Floats:
    """Return a view that reads the same memory as floats. Compiled, it must not be kept."""
    return words.view(np.float64)


def _view_intrinsic(view_type_for: Callable[[Any], Any]) -> Any:
    """Return an intrinsic that makes a borrowed view, whose type is a function of the array's."""

    def view(typing_context: Any, array_type: Any) -> Any:
        view_type = view_type_for(array_type)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            source = context.make_array(array_type)(context, builder, arguments[0])
            result = context.make_array(view_type)(context, builder)
            data = builder.bitcast(source.data, result.data.type)
            populate_array(
                result, data, source.shape, source.strides, source.itemsize, meminfo=None
            )
            return result._getvalue()

        return view_type(array_type), emit

    return intrinsic(view)


if JIT_IS_ON:
    borrowed_view = _view_intrinsic(lambda array_type: array_type.copy(readonly=True))
    as_floats = _view_intrinsic(lambda array_type: array_type.copy(dtype=types.float64))
