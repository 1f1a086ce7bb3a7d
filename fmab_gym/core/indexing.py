"""Cheaper indexing in hot loops."""

from fmab_gym.core.jit import kernel


@kernel
def unsigned(index: int) -> int:
    """An index that is not negative, in a form that lets the compiler drop its wrap-around test."""
    return index & (2**63 - 1)
