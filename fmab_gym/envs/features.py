"""The per-arm features that learned policies see, in training and in evaluation alike.

They come from an agent's own counts and the broadcast, and depend on neither units nor arm order.
Any change here needs a new version, with the old ones kept for the models that use them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._jit.jit import entry_kernel, inner_kernel
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Bools, Floats, Ints, Observation
from fmab_gym.problem.definition import Problem

N_FEATURES = {1: 7, 2: 9}  # by version
LEADS = 5  # the feature that is 1 for a leading arm
LOG_ROUND = 6  # in version 1
LOG_ROUNDS_LEFT, LOG_COST = 6, 7  # in version 2
LEAST_COST = 0.03
GROWING = "growing"  # a kind of hold
FEATURE_BOUND = 20.0
_FIRST_WIDTH = N_FEATURES[1]
_LARGEST_LEAD = 1000.0  # in standard errors; stands for infinity when there is no noise


@inner_kernel
def _signed_log(value: float) -> float:
    return math.copysign(math.log1p(abs(value)), value)


@inner_kernel
def _tamed(mean: float) -> float:
    """A liar can make a broadcast mean infinite or NaN."""
    return 0.0 if mean != mean else min(1e100, max(-1e100, mean))


class Facts(NamedTuple):
    """What the features take from the problem."""

    unit: float  # sigma / sqrt(N), the noise of one team pull
    horizon: int
    cost: float  # of an upload, in that unit


def facts_of(problem: Problem) -> Facts:
    unit = problem.noise / math.sqrt(problem.n_agents)
    cost = problem.upload_cost / unit if unit else problem.upload_cost and math.inf
    return Facts(unit, problem.horizon, min(1e9, max(LEAST_COST, cost)))


@entry_kernel
def encode_agent(
    counts: Ints, shared: tuple[Ints, Floats], held: Bools, played: int, facts: Facts, out: Array
) -> None:
    """Fill `out`, whose width tells the version. An arm that is not held gets zeros."""
    (shared_counts, shared_means), left = shared, facts.horizon - played
    first = second = -np.inf
    for arm in range(len(counts)):
        mean = _tamed(shared_means[arm]) if held[arm] else -np.inf
        first, second = max(first, mean), max(second, min(first, mean))
    log_round, log_left, log_cost = math.log(played + 1), math.log1p(left), math.log(facts.cost)
    for arm in range(len(counts)):
        mean, count = _tamed(shared_means[arm]), max(1, counts[arm])
        lead = mean - (second if mean == first else first)
        lead = 0.0 if lead == 0 else min(_LARGEST_LEAD, max(-_LARGEST_LEAD, lead / facts.unit))
        heard, row = max(1, shared_counts[arm]), out[arm]
        row[0], row[LEADS] = _signed_log(lead), 1.0 if mean == first else 0.0
        if len(row) == _FIRST_WIDTH:
            row[1], row[2] = _signed_log(lead * math.sqrt(count)), 1 / math.sqrt(count)
            row[3], row[LOG_ROUND] = (math.log(count) - log_round) / 4, log_round / 4
            row[4] = min(FEATURE_BOUND, math.log(count / heard))
        else:
            count = max(count, heard)
            row[1], row[2] = _signed_log(lead * math.sqrt(heard)), 1 / math.sqrt(heard)
            row[3], row[4] = math.log(count) / 4, min(FEATURE_BOUND, 2 * math.log(count / heard))
            row[LOG_ROUNDS_LEFT], row[LOG_COST] = log_left / 4 - 1.5, log_cost / 3
            row[8] = math.log1p(left / count) / 4
        for feature in range(0 if held[arm] else len(row)):
            row[feature] = 0.0


@entry_kernel
def encode_rows(
    counts: Ints, shared: tuple[Ints, Floats], held: Bools, played: Ints, facts: Floats, out: Array
) -> None:
    for row in range(len(counts)):
        own, heard = (
            Facts(facts[row, 0], int(facts[row, 1]), facts[row, 2]),
            (shared[0][row], shared[1][row]),
        )
        encode_agent(counts[row], heard, held[row], played[row], own, out[row])


def encode(rows: Observation, facts: Any, version: int) -> Array:
    """Features of shape (rows, M, N_FEATURES). `facts` are one for all rows, or each row's."""
    counts = np.ascontiguousarray(rows["counts"], np.int64)
    shared = (
        np.ascontiguousarray(rows["broadcast_counts"], np.int64),
        rows["broadcast_means"].astype(float),
    )
    held = np.ones(counts.shape, bool)
    held &= rows["action_mask"][:, : counts.shape[1]] > 0 if "action_mask" in rows else True
    features = np.empty((*counts.shape, N_FEATURES[version]), np.float32)
    each, played = (
        np.broadcast_to(facts, (len(counts), 3)).astype(float, order="C"),
        rows["time"].ravel().astype(np.int64),
    )
    encode_rows(counts, shared, held, played, each, features)
    return features


def arm_features(rows: Observation, problem: Problem, version: int = 2) -> Array:
    """Return our features of each arm in each row, as float32 in shape (rows, M, features).

    Args:
        rows: what `as_rows` returns, or what a batched policy on the broadcast is given.
        problem: the env's problem, or any one of a vector env's.
        version: 1, which has 7 features, or 2, which has 9 and includes the cost of an upload.
    """
    if version not in N_FEATURES:
        raise FMABError(f"the features have the versions 1 and 2, not {version!r:.60}")
    if not isinstance(problem, Problem):
        raise FMABError(
            "arm_features takes env.unwrapped.problem, or one of a vector env's problems, not "
            f"{type(problem).__name__}"
        )
    shapes = {np.shape(rows.get(key, ())) for key in ("counts", "broadcast_means")}
    if shapes != {(len(rows.get("time", ())), problem.n_arms)}:
        raise FMABError(
            "arm_features takes the rows of as_rows(obs, info), from an env with a broadcast and "
            f"the problem's {problem.n_arms} arms"
        )
    return encode(rows, facts_of(problem), version)


def growing_hold(count: Any) -> Any:
    """The rounds for which an arm with this count is held."""
    return np.maximum(1, count // 4)
