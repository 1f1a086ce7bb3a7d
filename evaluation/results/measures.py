"""What is measured of a finished run, beside its curves: ours, and the user's own."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from evaluation.results.run import MEASURES
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, describe
from fmab_gym.arrays import Floats, Ints, read_only
from fmab_gym.network.ledger import ALL_COUNTS, DOWNLINK_BITS, PLAYED, UPLINK_BITS, counts_in
from fmab_gym.problem.definition import Problem
from fmab_gym.simulation.truth import best_pulls, random_regret
from fmab_gym.simulation.world import World

FINALS = ("worst_agent_regret", "uplink_bits", "downlink_bits", "best_arm_found", "simple_regret")
COSTS = ("uploads", "total_regret")
IDENTIFICATION = ("pulls", "rounds", "errors")
BUILT_IN = (*MEASURES, *COSTS, *FINALS, *IDENTIFICATION)
# The regret that random pulls would have had. It is kept with a run but is no column, so it has a
# name that no measure of a user's may have.
RANDOM_REGRET = "-random"
SHARES = ("best_arm_found", "errors")  # from 0 to 1
_HIGHER_IS_BETTER = ("best_arm_found",)
_YIELDING = ("simple_regret", *COSTS)  # to a measure of the user's, which a store may hold
_COLUMNS = "scenario policy rank runs run seed note smallest_gap value regret_p99 regret_median"


@dataclass(frozen=True, eq=False)
class FinishedRun:
    """`counts` include the warm start. Where the means change, these are the last ones."""

    counts: Ints  # (N, M)
    local_means: Floats  # (N, M)
    gaps: Floats  # (N, M) on each agent's objective; 0 for a liar, and if not held
    agent_regret: Floats  # (N)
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


class Wanted(NamedTuple):
    """What to keep of each run."""

    rounds: Ints  # the checkpoints
    measures: Mapping[str, Measure]
    eligibility: bool = False  # whether to check the policy on it


class Criterion(NamedTuple):
    """What a board is ranked on."""

    measure: str
    sign: int  # -1 if higher is better


def criterion_for(rank_by: str) -> Criterion:
    name = rank_by.removeprefix("-")
    return Criterion(name, -1 if name != rank_by or name in _HIGHER_IS_BETTER else 1)


def check_rank_by(rank_by: Any, own: Any) -> None:
    if rank_by is not None:
        name = rank_by.removeprefix("-") if isinstance(rank_by, str) else rank_by
        validate.choice("measure", name, dict.fromkeys([*BUILT_IN, *own]))


def checked_measures(given: Any) -> dict[str, Measure]:
    if not isinstance(given, Mapping | None):
        raise FMABError(f"measures must be a dict from names to functions, not {given!r:.60}")
    for name, function in (given or {}).items():
        check_own_name(name, given or {})
        if not callable(function):
            raise FMABError(f"the measure {name!r} must be a function of a finished run")
    return dict(given or {})


def check_own_name(name: Any, others: Collection[str]) -> None:
    if not isinstance(name, str) or not name.strip() or name.startswith("-"):
        raise FMABError(f"a measure's name is text that does not start with -, not {name!r}")
    stem = name.removesuffix("_low").removesuffix("_high")
    is_taken = stem in (*BUILT_IN, *_COLUMNS.split()) and name not in _YIELDING
    if is_taken or (stem != name and stem in others):
        raise FMABError(f"the board already has a column {name!r}: rename that measure")


def last_stretch(horizon: int) -> int:
    """The rounds played before the last tenth, on which `best_arm_found` is judged."""
    return 9 * horizon // 10


class Tally(NamedTuple):
    """Each agent's pulls up to some round."""

    counts: Ints
    on_best: Ints


def tally_of(world: World) -> Tally:
    return Tally(world.counts.copy(), best_pulls(world))


def built_in_finals(
    world: World, ledger: Floats, agent_regret: Floats, before: Tally, answers: Ints | None
) -> dict[str, float]:
    """`before` is as of the last tenth's start."""
    late = world.counts - before.counts
    pulls, on_best = late.sum(axis=1), best_pulls(world) - before.on_best
    judged = world.is_honest & (pulls > 0)
    found = (2 * on_best > pulls)[judged].mean() if judged.any() else 0
    late[pulls == 0] = world.counts[pulls == 0]
    bits = ledger[UPLINK_BITS], ledger[DOWNLINK_BITS]
    values = agent_regret[world.is_honest].max(), *bits, found, _simple_regret(world, late, answers)
    finals = dict(zip(FINALS, map(float, values), strict=True))
    return finals | {RANDOM_REGRET: random_regret(world)}


def _simple_regret(world: World, pulls: Ints, answers: Ints | None) -> float:
    """Arms that tie for the most pulls count equally. An answer that is not held is none."""
    chosen = (pulls == pulls.max(axis=1, keepdims=True)) & world.held
    gaps = world.gaps.sum(axis=1, where=chosen) / chosen.sum(axis=1)
    if answers is not None and answers.max() >= 0:
        cells = np.arange(len(answers)), answers
        gaps = np.where((answers >= 0) & world.held[cells], world.gaps[cells], gaps)
    return float(gaps[world.is_honest].mean())


def identification_finals(world: World, answers: Ints) -> dict[str, float]:
    cells = np.arange(len(answers)), answers
    is_right = ((answers >= 0) & (world.gaps[cells] == 0) & world.held[cells])[world.is_honest]
    values = world.counts.sum(), world.clock[PLAYED], not is_right.all(), is_right.mean()
    return dict(zip((*IDENTIFICATION, "best_arm_found"), map(float, values), strict=True))


def own_finals(
    measures: Mapping[str, Measure],
    world: World,
    ledger: Floats,
    agent_regret: Floats,
    problem: Problem,
    seed: int,
) -> dict[str, float]:
    if not measures:
        return {}
    arrays: tuple[Any, ...] = world.counts, world.local_means, world.gaps, agent_regret
    counts, means, gaps, regret = (read_only(each.copy()) for each in arrays)
    run = FinishedRun(counts, means, gaps, regret, problem, seed, **counts_in(ledger, ALL_COUNTS))
    return {name: _value(name, function, run) for name, function in measures.items()}


def _value(name: str, function: Measure, run: FinishedRun) -> float:
    where = f"the measure {name!r}, with seed {run.seed},"
    try:
        value: Any = function(run)
    except Exception as error:
        raise FMABError(f"{where} failed: {describe(error)}") from error
    value = value.item() if getattr(value, "shape", None) == () else value
    if not isinstance(value, Real) or math.isinf(value):
        raise FMABError(f"{where} must return one finite number or NaN, not {value!r:.60}")
    return float(value)
