"""Hints to the compiler, for hot loops. None changes a result."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from fmab_gym.compiled.jit import kernel


@kernel
def unsigned(index: int) -> int:
    """An index that is not negative, in a form that lets the compiler drop its wrap-around test."""
    return index & (2**63 - 1)


def _never_inline(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none(), generate


# Call this in a `rare_kernel` whose code would crowd a hot loop's values out of the registers.
never_inline = intrinsic(_never_inline)
