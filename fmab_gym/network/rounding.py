"""Rounding a message's values to the 32 or 16 bits that they are sent with."""

import math

import numpy as np

from fmab_gym._jit.jit import inner_kernel
from fmab_gym._utils.errors import ChannelError
from fmab_gym.arrays import Floats

LARGEST_FLOAT16 = float(np.finfo(np.float16).max)
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_FLOAT16_PRECISION = 11  # A float16 has this many significant binary digits.
_FLOAT16_FINEST_EXPONENT = -24  # The smallest positive float16 is 2 to this power.


def _overflow_message(bits: int, largest: float) -> str:
    return (
        f"a message holds a value beyond {largest:,g}, the most that {bits} bits can carry: raise "
        "message_bits, or the bits that it is sent with, or give the rewards in larger units"
    )


# Kernels cannot format numbers, so these messages are built in advance.
_FLOAT16_OVERFLOW = _overflow_message(16, LARGEST_FLOAT16)
_FLOAT32_OVERFLOW = _overflow_message(32, _LARGEST_FLOAT32)


@inner_kernel
def round_in_place(values: Floats, bits: int, may_overflow: bool) -> None:
    """Round each value to 32 or 16 bits.

    A value that is too large becomes infinite if it `may_overflow`, and is an error otherwise.
    """
    for position in range(len(values)):
        rounded = _nearest_float(values[position], bits)
        if math.isinf(rounded) and math.isfinite(values[position]) and not may_overflow:
            if bits == 16:
                raise ChannelError(_FLOAT16_OVERFLOW)
            raise ChannelError(_FLOAT32_OVERFLOW)
        values[position] = rounded


@inner_kernel
def _nearest_float(value: float, bits: int) -> float:
    """Return the nearest float32 or float16, with ties to even."""
    if bits == 32 or not math.isfinite(value):
        return float(np.float32(value))

    # numba has no float16, so the value is rounded to a multiple of the float16 spacing near it.
    exponent = math.frexp(value)[1]
    spacing = math.ldexp(1.0, max(exponent - _FLOAT16_PRECISION, _FLOAT16_FINEST_EXPONENT))
    nearest = float(np.rint(value / spacing)) * spacing
    if abs(nearest) <= LARGEST_FLOAT16:
        return nearest
    return math.copysign(math.inf, value)
