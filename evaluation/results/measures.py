"""The measures that are taken at the end of a run: the built-in ones, and the user's own.

A *measure* is a named number that a board has a column for, and can be ranked on. Those that have a
curve are listed in `evaluation.results.run`. This module names the others (the *finals*), computes
them from a finished run's `World`, and checks the names and the functions that a user adds with
`evaluate(measures=...)`.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from evaluation.results.run import MEASURES
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, describe_error
from fmab_gym.arrays import Floats, Ints, read_only
from fmab_gym.network.ledger import ALL_COUNTS, DOWNLINK_BITS, PLAYED, UPLINK_BITS, counts_in
from fmab_gym.problem.definition import Problem
from fmab_gym.simulation.truth import best_pulls, random_regret
from fmab_gym.simulation.world import World

# These are taken at the end of every run.
FINALS = ("worst_agent_regret", "uplink_bits", "downlink_bits", "best_arm_found", "simple_regret")
# These are the number of uploads, and the regret with their cost added.
COSTS = ("uploads", "total_regret")
# These are taken only where the objective is to name the best arm.
IDENTIFICATION = ("pulls", "rounds", "errors")
BUILT_IN = (*MEASURES, *COSTS, *FINALS, *IDENTIFICATION)
# This is the regret that random pulls would have had. It is kept with a run but is not a column, so
# it has a name that no measure of a user's may have.
RANDOM_REGRET = "-random"
# These measures lie between 0 and 1.
SHARES = ("best_arm_found", "errors")

_HIGHER_IS_BETTER = ("best_arm_found",)
# A user's measure may take one of these built-in names, since a store may hold such a measure.
_OVERRIDABLE = ("simple_regret", *COSTS)
# These columns of a board's tables are not measures, but their names are taken too.
_OTHER_COLUMNS = (
    "scenario policy rank runs run seed note smallest_gap value regret_p99 regret_median".split()
)


@dataclass(frozen=True, eq=False)
class FinishedRun:
    """What a user's measure is given. Its arrays are read-only.

    Where the means change, `local_means` and `gaps` are those in force at the end.

    Attributes:
        counts: Each agent's pulls of each arm, with the warm start, of shape (N, M).
        local_means: Each agent's mean reward for each arm, of shape (N, M).
        gaps: Each arm's gap on each agent's objective, of shape (N, M). It is 0 for a liar, and for
            an arm that the agent does not hold.
        agent_regret: Each agent's static regret, of shape (N,).
        problem: The problem that was played.
        seed: The run's seed.
        syncs: The number of rounds in which anything was sent.
        messages: The number of messages.
        scalars: The number of values in all messages.
        bits: The number of bits in all messages.
        uplink_bits: The bits that agents sent, to the server or to each other.
        downlink_bits: The bits that the server sent.
        uploads: The number of uploads. One is all that an agent sends to one receiver in one round.
    """

    counts: Ints
    local_means: Floats
    gaps: Floats
    agent_regret: Floats
    problem: Problem
    seed: int
    syncs: int
    messages: int
    scalars: int
    bits: int
    uplink_bits: int
    downlink_bits: int
    uploads: int


Measure: TypeAlias = Callable[[FinishedRun], float]


class WhatToMeasure(NamedTuple):
    """What to measure in each run.

    Attributes:
        rounds: The checkpoints, at which the curves are measured.
        measures: The user's measures, by name.
        eligibility: Whether to run the policy check on the run too.
    """

    rounds: Ints
    measures: Mapping[str, Measure]
    eligibility: bool = False


class Criterion(NamedTuple):
    """What a board is ranked on.

    Attributes:
        measure: The measure's name.
        sign: 1 if lower is better, and -1 if higher is. The measure times its sign is a cost.
    """

    measure: str
    sign: int


def criterion_for(rank_by: str) -> Criterion:
    """Return the criterion for a measure's name, in which a leading "-" puts the highest first."""
    measure = rank_by.removeprefix("-")
    higher_is_better = rank_by.startswith("-") or measure in _HIGHER_IS_BETTER
    return Criterion(measure, sign=-1 if higher_is_better else 1)


def check_rank_by(rank_by: Any, own: Any) -> None:
    """Raise unless `rank_by` is None, or names a built-in measure or one of the user's `own`."""
    if rank_by is None:
        return
    measure = rank_by.removeprefix("-") if isinstance(rank_by, str) else rank_by
    validate.choice("measure", measure, dict.fromkeys([*BUILT_IN, *own]))


def checked_measures(measures: Any) -> dict[str, Measure]:
    """Return a user's `measures` argument as a dict, or raise if a name or a function is bad."""
    if measures is None:
        return {}
    if not isinstance(measures, Mapping):
        raise FMABError(f"measures must be a dict from names to functions, not {measures!r:.60}")

    for name, function in measures.items():
        check_own_name(name, measures)
        if not callable(function):
            raise FMABError(f"the measure {name!r} must be a function of a finished run")
    return dict(measures)


def check_own_name(name: Any, others: Collection[str]) -> None:
    """Raise if a name cannot be a column of the board.

    Args:
        name: The name of a user's measure, or of a value that a policy records.
        others: The user's other names. Each also takes the columns `NAME_low` and `NAME_high`.
    """
    if not isinstance(name, str) or not name.strip() or name.startswith("-"):
        raise FMABError(f"a measure's name must be text that does not start with -, not {name!r}")

    stem = name.removesuffix("_low").removesuffix("_high")
    is_built_in = stem in (*BUILT_IN, *_OTHER_COLUMNS) and name not in _OVERRIDABLE
    is_end_of_interval = stem != name and stem in others
    if is_built_in or is_end_of_interval:
        raise FMABError(f"the board already has a column {name!r}: rename that measure")


def last_stretch(horizon: int) -> int:
    """Return the number of rounds before the last tenth, on which `best_arm_found` is judged."""
    return 9 * horizon // 10


class Tally(NamedTuple):
    """The pulls up to some round.

    Attributes:
        counts: Each agent's pulls of each arm, of shape (N, M).
        on_best: Each agent's pulls of an arm that was best in the round of the pull, of shape (N,).
    """

    counts: Ints
    on_best: Ints


def tally_of(world: World) -> Tally:
    """Return a snapshot of the pulls so far."""
    return Tally(world.counts.copy(), best_pulls(world))


def built_in_finals(
    world: World, ledger: Floats, agent_regret: Floats, before: Tally, answers: Ints | None
) -> dict[str, float]:
    """Return the values of `FINALS` and of `RANDOM_REGRET` for a finished run.

    Args:
        world: The run's state at its end.
        ledger: The run's counts of communication.
        agent_regret: Each agent's static regret.
        before: The pulls up to the start of the last tenth of the rounds.
        answers: The arm that each agent named, which is negative if it named none. It is None for a
            policy that cannot answer.
    """
    late_counts = world.counts - before.counts
    late_pulls = late_counts.sum(axis=1)
    late_best_pulls = best_pulls(world) - before.on_best

    is_judged = world.is_honest & (late_pulls > 0)
    has_found_best = 2 * late_best_pulls > late_pulls
    share_found = has_found_best[is_judged].mean() if is_judged.any() else 0

    # The simple regret of an agent that made no pull in the last tenth goes by all of its pulls.
    was_idle = late_pulls == 0
    late_counts[was_idle] = world.counts[was_idle]

    return {
        "worst_agent_regret": float(agent_regret[world.is_honest].max()),
        "uplink_bits": float(ledger[UPLINK_BITS]),
        "downlink_bits": float(ledger[DOWNLINK_BITS]),
        "best_arm_found": float(share_found),
        "simple_regret": _simple_regret(world, late_counts, answers),
        RANDOM_REGRET: random_regret(world),
    }


def _simple_regret(world: World, counts: Ints, answers: Ints | None) -> float:
    """Return the gap of the arm that an agent recommends, averaged over the honest agents.

    An agent recommends its answer. If it gave none, or named an arm that it does not hold, it
    recommends its most pulled arm in `counts`. Arms that tie for the most pulls count equally.
    """
    is_most_pulled = (counts == counts.max(axis=1, keepdims=True)) & world.held
    gaps = world.gaps.sum(axis=1, where=is_most_pulled) / is_most_pulled.sum(axis=1)

    if answers is not None and answers.max() >= 0:
        agents = np.arange(len(answers))
        has_answer = (answers >= 0) & world.held[agents, answers]
        gaps = np.where(has_answer, world.gaps[agents, answers], gaps)
    return float(gaps[world.is_honest].mean())


def identification_finals(world: World, answers: Ints) -> dict[str, float]:
    """Return the values of `IDENTIFICATION`, and `best_arm_found` as judged by the answers."""
    agents = np.arange(len(answers))
    has_answer = (answers >= 0) & world.held[agents, answers]
    is_right = has_answer & (world.gaps[agents, answers] == 0)
    honest_is_right = is_right[world.is_honest]
    return {
        "pulls": float(world.counts.sum()),
        "rounds": float(world.clock[PLAYED]),
        "errors": 0.0 if honest_is_right.all() else 1.0,
        "best_arm_found": float(honest_is_right.mean()),
    }


def own_finals(
    measures: Mapping[str, Measure],
    world: World,
    ledger: Floats,
    agent_regret: Floats,
    problem: Problem,
    seed: int,
) -> dict[str, float]:
    """Return the value of each of the user's measures for a finished run."""
    if not measures:
        return {}

    run = FinishedRun(
        counts=read_only(world.counts.copy()),
        local_means=read_only(world.local_means.copy()),
        gaps=read_only(world.gaps.copy()),
        agent_regret=read_only(agent_regret.copy()),
        problem=problem,
        seed=seed,
        **counts_in(ledger, ALL_COUNTS),
    )
    return {name: _call_measure(name, function, run) for name, function in measures.items()}


def _call_measure(name: str, function: Measure, run: FinishedRun) -> float:
    """Return the value of a user's measure, or raise if it fails or returns no single number."""
    subject = f"the measure {name!r}, with seed {run.seed},"
    try:
        value: Any = function(run)
    except Exception as error:
        raise FMABError(f"{subject} failed: {describe_error(error)}") from error

    is_array_scalar = getattr(value, "shape", None) == ()
    if is_array_scalar:
        value = value.item()
    if not isinstance(value, Real) or math.isinf(value):
        raise FMABError(f"{subject} must return one finite number or NaN, not {value!r:.60}")
    return float(value)
