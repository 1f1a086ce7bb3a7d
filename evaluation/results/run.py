"""What is kept of a run."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Floats, Ints, read_only
from fmab_gym.network.ledger import ALL_COUNTS, COUNTS

MEASURES = ("regret", *COUNTS, "dynamic_regret")
MORE_COUNTS = ("uploads", "uplink_bits")  # whose curves an earlier store may lack
ROUNDING = 1e-9  # Numbers that agree to this share are equal.
_POINTS_PER_AXIS = 110


class Eligibility(NamedTuple):
    """Whether a policy may be ranked, by the policy check."""

    ranked: bool
    note: str | None = None
    checked: bool = True


class Run(NamedTuple):
    seed: int
    curve: Floats  # (checkpoints, MEASURES)
    agent_regret: Floats  # (N)
    global_gaps: Floats  # (M) in increasing order, so the first is 0
    finals: dict[str, float]  # the measures that have no curve
    more_curves: dict[str, Floats]  # MORE_COUNTS, and what the policy recorded
    eligibility: Eligibility | None = None  # if the policy was checked on this run


@lru_cache(maxsize=64)
def checkpoints(horizon: int) -> Ints:
    """About 200 rounds that end at the horizon, evenly spread on both linear and log time."""
    logarithmic = np.geomspace(1, horizon, _POINTS_PER_AXIS)
    linear = np.linspace(0, horizon, 101)
    rounds = np.unique(np.concatenate([logarithmic, linear]).round().astype(np.int64))
    return read_only(rounds[rounds > 0])


def agree(one: Run, other: Run) -> bool:
    """Return whether two runs have the same results, in the measures that both have.

    Counts must be equal. The last bits of other numbers depend on the processor, so those need
    only agree to nine digits.
    """
    if one.curve.shape != other.curve.shape:
        return False
    pairs = [(name, one.curve[:, k], other.curve[:, k]) for k, name in enumerate(MEASURES)]
    pairs.append(("agent_regret", one.agent_regret, other.agent_regret))
    pairs.append(("global_gaps", one.global_gaps, other.global_gaps))
    for name in one.finals.keys() & other.finals.keys():
        pairs.append((name, np.array(one.finals[name]), np.array(other.finals[name])))
    # A run from a store of format 1 or 2 has no further curves at all.
    if one.more_curves and other.more_curves:
        unrecorded = np.full(len(one.curve), np.nan)
        for name in one.more_curves | other.more_curves:
            curves = one.more_curves.get(name, unrecorded), other.more_curves.get(name, unrecorded)
            pairs.append((name, *curves))
    return all(are_equal(*pair) for pair in pairs)


def are_equal(measure: str, one: Floats, other: Floats) -> bool:
    """Return whether a count's values are equal, or another measure's agree to nine digits."""
    if one.shape != other.shape:
        return False
    largest = np.abs(one).max(initial=0, where=np.isfinite(one))
    tolerance = 0 if measure in ALL_COUNTS else ROUNDING * largest
    return np.allclose(one, other, rtol=0, atol=tolerance, equal_nan=True)
