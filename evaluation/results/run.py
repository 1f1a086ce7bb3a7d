"""What is kept of one run, and how two runs are compared.

A run is one policy playing one seed of a scenario. Its pulls are not kept. It leaves *curves*,
which are measures taken at about 200 rounds (the *checkpoints*), and *finals*, which are measures
that are only taken at the end.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Floats, Ints, read_only
from fmab_gym.network.ledger import ALL_COUNTS, COUNTS

# Every run has a curve of each of these. They are the columns of `Run.curve`, in this order.
MEASURES = ("regret", *COUNTS, "dynamic_regret")
# These counts have curves too, but a run from an earlier store may lack them.
MORE_COUNTS = ("uploads", "uplink_bits")
# Numbers are taken as equal if they agree to this relative tolerance.
ROUNDING = 1e-9

_LOGARITHMIC_POINTS = 110
_LINEAR_POINTS = 101


class Eligibility(NamedTuple):
    """The policy check's verdict on whether a policy may be ranked.

    Attributes:
        ranked: Whether the policy may have a rank.
        note: What the board should say about the verdict, if anything.
        checked: Whether the check could tell. An unchecked policy may be ranked, but cannot lead.
    """

    ranked: bool
    note: str | None = None
    checked: bool = True


class Run(NamedTuple):
    """The results of one run.

    Attributes:
        seed: The seed that replays the run.
        curve: The value of each of `MEASURES` at each checkpoint, of shape (checkpoints, measures).
        agent_regret: Each agent's final static regret, of shape (N,).
        global_gaps: The arms' gaps to the best global mean, of shape (M,). They are in increasing
            order, so the first is 0.
        finals: The measures that have no curve, by name.
        more_curves: The curves of `MORE_COUNTS` and of what the policy recorded, by name.
        eligibility: The verdict, if the policy was checked on this run.
    """

    seed: int
    curve: Floats
    agent_regret: Floats
    global_gaps: Floats
    finals: dict[str, float]
    more_curves: dict[str, Floats]
    eligibility: Eligibility | None = None


@lru_cache(maxsize=64)
def checkpoints(horizon: int) -> Ints:
    """Return the rounds at which curves are measured, in increasing order.

    There are about 200, evenly spread on both linear and logarithmic time, and the last is the
    horizon.
    """
    logarithmic = np.geomspace(1, horizon, _LOGARITHMIC_POINTS)
    linear = np.linspace(0, horizon, _LINEAR_POINTS)
    times = np.concatenate([logarithmic, linear])
    rounds = np.unique(times.round().astype(np.int64))
    return read_only(rounds[rounds > 0])


def runs_agree(one: Run, other: Run) -> bool:
    """Return whether two runs have the same results, in the measures that both have.

    Counts must be equal. The last bits of other numbers depend on the processor, so those need
    only agree to nine digits.
    """
    if one.curve.shape != other.curve.shape:
        return False

    pairs = []
    for column, name in enumerate(MEASURES):
        pairs.append((name, one.curve[:, column], other.curve[:, column]))
    pairs.append(("agent_regret", one.agent_regret, other.agent_regret))
    pairs.append(("global_gaps", one.global_gaps, other.global_gaps))
    for name in one.finals.keys() & other.finals.keys():
        pairs.append((name, np.array(one.finals[name]), np.array(other.finals[name])))

    # A run from a store of format 1 or 2 has no further curves at all.
    if one.more_curves and other.more_curves:
        unrecorded = np.full(len(one.curve), np.nan)
        for name in one.more_curves | other.more_curves:
            curve = one.more_curves.get(name, unrecorded)
            other_curve = other.more_curves.get(name, unrecorded)
            pairs.append((name, curve, other_curve))

    return all(are_equal(name, values, other_values) for name, values, other_values in pairs)


def are_equal(measure: str, one: Floats, other: Floats) -> bool:
    """Return whether a count's values are equal, or another measure's agree to nine digits."""
    if one.shape != other.shape:
        return False
    largest = np.abs(one).max(initial=0, where=np.isfinite(one))
    tolerance = 0 if measure in ALL_COUNTS else ROUNDING * largest
    return np.allclose(one, other, rtol=0, atol=tolerance, equal_nan=True)
