"""Small functions on scores, counts and draws.

Those on arrays are written as loops, which numba compiles much faster than their NumPy forms.
"""

import math

from fmab_gym._utils.limits import MAX_HORIZON
from fmab_gym.arrays import Bools, Floats, Ints

FOREVER = MAX_HORIZON
"""The longest horizon. `hold(FOREVER)` lasts to the end of the run, unless a message comes."""

_LARGEST_VALUE = 1e100


def among(mask: Bools, scores: Floats) -> Floats:
    """Rule out the arms outside a mask, so that the largest score is that of an arm within it.

    Args:
        mask: True for each arm that may be chosen.
        scores: A score for each arm.

    Returns:
        A copy of the scores, with minus infinity wherever the mask is false.

    Examples:
        >>> import numpy as np
        >>> from policies.toolkit import among
        >>> among(np.array([True, False, True]), np.array([1.0, 5.0, 2.0])).tolist()
        [1.0, -inf, 2.0]
    """
    masked = scores.copy()
    for arm in range(len(mask)):
        masked[arm] = scores[arm] if mask[arm] else -math.inf
    return masked


def has_reached(targets: Ints, counts: Ints) -> bool:
    """Return whether every arm has been pulled as often as it should be.

    Args:
        targets: The count that each arm should reach.
        counts: The count that each arm has now.

    Returns:
        True if no count is below its target.
    """
    shortfall = 0
    for arm in range(len(counts)):
        shortfall = max(shortfall, targets[arm] - counts[arm])
    return shortfall == 0


def laplace(uniform: float) -> float:
    """Turn a uniform draw into a Laplace one.

    Args:
        uniform: A draw from [0, 1), such as an agent's `self.uniform(slot)`.

    Returns:
        A draw from the Laplace distribution with mean 0 and scale 1.
    """
    # The half of [0, 1) that holds the draw gives the sign. The place within that half is uniform
    # again, and gives an exponential size.
    half, place = divmod(2 * uniform, 1.0)
    sign = 1 - 2 * half
    return sign * math.log(1 - place)


def bounded(value: float) -> float:
    """Make a number finite, even if a liar has garbled it.

    Args:
        value: Any float, including NaN and the infinities.

    Returns:
        The value clipped to [-1e100, 1e100]. NaN becomes -1e100.
    """
    if value > -_LARGEST_VALUE:
        return min(value, _LARGEST_VALUE)
    return -_LARGEST_VALUE
