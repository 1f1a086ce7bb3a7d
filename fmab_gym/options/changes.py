"""The `changes` and `change_rounds` options: when the means move.

The stretch of rounds between two changes is a *segment*. A source either gives the means of every
segment, as an S x N x M stack, or is a scenario that draws new means at each change.
"""

from typing import Any

import numpy as np

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Ints
from fmab_gym.problem.sources import Source


def resolve_changes(source: Source, changes: Any, change_rounds: Any, horizon: int) -> Ints:
    """Return the rounds after which the means change: those given, or else evenly spaced ones.

    Args:
        source: The source of the means.
        changes: The number of changes. 0 leaves it to `change_rounds`, or to the source's stack.
        change_rounds: The rounds, or None.
        horizon: The number of rounds in a run.
    """
    n_changes = validate.whole("changes", changes, least=0)
    n_segments = len(source.segments)
    if change_rounds is not None:
        rounds = checked_change_rounds(change_rounds, horizon)
    elif n_changes:
        rounds = _evenly_spaced(n_changes, horizon, source)
    else:
        rounds = _evenly_spaced(n_segments - 1, horizon, source)

    if n_changes and n_changes != len(rounds):
        raise FMABError(
            f"changes={n_changes}, but there are {len(rounds)} change_rounds: make them agree, or "
            "leave changes out"
        )
    if n_segments > 1 and len(rounds) != n_segments - 1:
        raise FMABError(
            f"{source.name} has {n_segments} sets of means, and so needs {n_segments - 1} "
            f"change_rounds, not {len(rounds)}"
        )
    if len(rounds) and n_segments == 1 and source.scenario is None:
        raise FMABError(
            f"{source.name} is fixed, so its means cannot be drawn again: for changes, use a "
            "drawn scenario, or give S x N x M means"
        )
    return rounds


def checked_change_rounds(option: Any, horizon: int) -> Ints:
    """Return the rounds as an array. Raise unless they increase and lie below the horizon."""
    rounds = [validate.whole("each of change_rounds", value) for value in np.ravel(option).tolist()]
    if rounds != sorted(set(rounds)):
        raise FMABError(f"change_rounds are out of order: they must increase, but are {rounds}")
    if rounds and rounds[-1] >= horizon:
        raise FMABError(
            f"change_rounds must be below the horizon of {horizon:,}, not {rounds[-1]:,}"
        )
    return np.array(rounds, np.int64)


def _evenly_spaced(n_changes: int, horizon: int, source: Source) -> Ints:
    """Return the rounds that cut the horizon into equal segments: 33 and 66 for 2 in 100."""
    if n_changes >= horizon:
        raise FMABError(
            f"{n_changes:,} changes do not fit a horizon of {horizon:,} rounds: use fewer changes, "
            "or a longer horizon"
        )
    # An instance holds the means of all its segments at once.
    limits.check_memory(n_changes * source.means.nbytes, f"{n_changes:,} changes", "use fewer")

    n_segments = n_changes + 1
    rounds = [horizon * segment // n_segments for segment in range(1, n_segments)]
    return np.array(rounds, np.int64)
