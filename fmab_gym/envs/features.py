"""The per-arm features that learned policies see, in training and in evaluation alike.

They come from an agent's own counts and the broadcast, and depend on neither units nor arm order.
Any change here needs a new version, with the old ones kept for the models that use them.

For one arm, let n be the agent's count and b the broadcast's, each at least 1. Let t be the coming
round, R the rounds left, u = sigma / sqrt(N) the noise of one pull by the whole team, and c the
cost of an upload divided by u. The arm's lead is d = (its broadcast mean - the best other one) / u,
and slog(v) = sign(v) log(1 + |v|).

    Column   Version 1              Version 2, in which n is at least b
    0        slog(d)                slog(d)
    1        slog(d sqrt(n))        slog(d sqrt(b))
    2        1 / sqrt(n)            1 / sqrt(b)
    3        log(n / t) / 4         log(n) / 4
    4        log(n / b)             2 log(n / b)
    5        1 if the arm leads     1 if the arm leads
    6        log(t) / 4             log(R + 1) / 4 - 1.5
    7                               log(c) / 3
    8                               log(1 + R / n) / 4
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._jit.jit import entry_kernel, inner_kernel
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Bools, Floats, Ints, Observation
from fmab_gym.problem.definition import Problem

N_FEATURES = {1: 7, 2: 9}  # This is the number of columns in each version.
FEATURE_BOUND = 20.0  # The observation space runs from minus this to this.
LEAST_COST = 0.03  # A cheaper upload counts as this, so that log(c) is finite.
GROWING = "growing"  # This value of `hold` makes an action last for `growing_hold` rounds.
TRUTH_WIDTH = 2  # A critic's `truth` has each arm's gap, and the share of the rounds that are left.

# Other modules read these columns of the table above. The last two are those of version 2.
STANDARD_ERROR = 2
IS_LEADER = 5
LOG_ROUNDS_LEFT = 6
LOG_COST = 7

_N_FEATURES_OF_VERSION_1 = N_FEATURES[1]
_LARGEST_LEAD = 1000.0  # This stands for an infinite d, which arises when there is no noise.
_LARGEST_COST = 1e9  # This stands for an infinite c.
_LARGEST_MEAN = 1e100


class Facts(NamedTuple):
    """What the features take from the problem.

    Attributes:
        unit: The noise of one pull by the whole team, u = sigma / sqrt(N).
        horizon: The number of rounds in a run.
        cost: The cost of an upload in that unit, c.
    """

    unit: float
    horizon: int
    cost: float


# An array that holds `Facts` along its last axis has them in these columns.
UNIT_COLUMN, HORIZON_COLUMN, COST_COLUMN = range(len(Facts._fields))


def facts_of(problem: Problem) -> Facts:
    """Return the facts of a problem, with the cost clipped so that its logarithm is finite."""
    unit = problem.noise / math.sqrt(problem.n_agents)
    if unit:
        cost = problem.upload_cost / unit
    elif problem.upload_cost:
        cost = math.inf
    else:
        cost = 0.0
    clipped_cost = min(_LARGEST_COST, max(LEAST_COST, cost))
    return Facts(unit, problem.horizon, clipped_cost)


def arm_features(rows: Observation, problem: Problem, version: int = 2) -> Array:
    """Return the built-in features of each arm in each row.

    They come from an agent's own counts and the broadcast, and depend on neither the rewards' units
    nor the order of the arms. docs/reference/models.md has their formulas.

    Args:
        rows: What `as_rows` returns, or what a batched policy on the broadcast is given.
        problem: The env's problem, or any one of a vector env's problems.
        version: 1, which has 7 features, or 2, which has 9 and includes the cost of an upload.

    Returns:
        A float32 array of shape (rows, M, features). An arm that its agent does not hold has zeros.

    Raises:
        FMABError: If the version is unknown, if `problem` is not a `Problem`, or if the rows have
            no broadcast or do not fit the problem.

    Examples:
        >>> import gymnasium as gym
        >>> import fmab_gym
        >>> env = gym.make("FMAB-v0", n_agents=3, n_arms=4)
        >>> obs, info = env.reset(seed=0)
        >>> rows = fmab_gym.as_rows(obs, info)
        >>> fmab_gym.arm_features(rows, env.unwrapped.problem).shape
        (3, 4, 9)
    """
    if version not in N_FEATURES:
        raise FMABError(f"the features have the versions 1 and 2, not {version!r:.60}")
    if not isinstance(problem, Problem):
        raise FMABError(
            "arm_features takes env.unwrapped.problem, or one of a vector env's problems, not "
            f"{type(problem).__name__}"
        )

    shapes = {np.shape(rows.get(key, ())) for key in ("counts", "broadcast_means")}
    n_rows = len(rows.get("time", ()))
    if shapes != {(n_rows, problem.n_arms)}:
        raise FMABError(
            "arm_features takes the rows of as_rows(obs, info), from an env with a broadcast and "
            f"the problem's {problem.n_arms} arms"
        )
    return encode(rows, facts_of(problem), version)


def encode(rows: Observation, facts: Any, version: int) -> Array:
    """Return the rows' features in shape (rows, M, features), without checking the arguments.

    `facts` is one `Facts` for all rows, or an array of shape (rows, 3) with each row's own.
    """
    # The arrays get fixed types and layouts, so that one compiled kernel serves every view.
    counts = np.ascontiguousarray(rows["counts"], np.int64)
    broadcast_counts = np.ascontiguousarray(rows["broadcast_counts"], np.int64)
    broadcast_means = rows["broadcast_means"].astype(float)
    rounds_played = rows["time"].ravel().astype(np.int64)
    facts_shape = (len(counts), len(Facts._fields))
    facts_by_row = np.broadcast_to(facts, facts_shape).astype(float, order="C")

    held = np.ones(counts.shape, bool)
    if "action_mask" in rows:
        n_arms = counts.shape[1]  # The mask may have a further column, for IDLE.
        held &= rows["action_mask"][:, :n_arms] > 0

    features = np.empty((*counts.shape, N_FEATURES[version]), np.float32)
    broadcasts = (broadcast_counts, broadcast_means)
    _encode_rows(counts, broadcasts, held, rounds_played, facts_by_row, features)
    return features


@entry_kernel
def _encode_rows(
    counts: Ints,
    broadcasts: tuple[Ints, Floats],
    held: Bools,
    rounds_played: Ints,
    facts: Floats,
    out: Array,
) -> None:
    """Call `encode_agent` for each row, which is the first axis of every array."""
    broadcast_counts, broadcast_means = broadcasts
    for row in range(len(counts)):
        horizon = int(facts[row, HORIZON_COLUMN])
        row_facts = Facts(facts[row, UNIT_COLUMN], horizon, facts[row, COST_COLUMN])
        broadcast = (broadcast_counts[row], broadcast_means[row])
        encode_agent(counts[row], broadcast, held[row], rounds_played[row], row_facts, out[row])


@entry_kernel
def encode_agent(
    counts: Ints,
    broadcast: tuple[Ints, Floats],
    held: Bools,
    rounds_played: int,
    facts: Facts,
    out: Array,
) -> None:
    """Write one agent's features into `out`, by the table in this module's docstring.

    Args:
        counts: The agent's own count of each arm.
        broadcast: The counts and the means of the newest broadcast that has reached the agent.
        held: Whether the agent holds each arm. An arm that it does not hold gets zeros.
        rounds_played: The number of rounds played so far.
        facts: What the features take from the problem.
        out: An array of shape (M, features), whose width says which version to write.
    """
    broadcast_counts, broadcast_means = broadcast
    rounds_left = facts.horizon - rounds_played
    log_round = math.log(rounds_played + 1)
    log_rounds_left = math.log1p(rounds_left)
    log_cost = math.log(facts.cost)

    best_mean = -np.inf
    second_best_mean = -np.inf
    for arm in range(len(counts)):
        mean = _finite(broadcast_means[arm]) if held[arm] else -np.inf
        second_best_mean = max(second_best_mean, min(best_mean, mean))
        best_mean = max(best_mean, mean)

    for arm in range(len(counts)):
        mean = _finite(broadcast_means[arm])
        count = max(1, counts[arm])
        broadcast_count = max(1, broadcast_counts[arm])
        is_leader = mean == best_mean

        # d = (the arm's mean - the best other mean) / u
        best_other_mean = second_best_mean if is_leader else best_mean
        margin = mean - best_other_mean
        lead = 0.0  # A tie has no lead, even where u is 0.
        if margin != 0:
            lead = min(_LARGEST_LEAD, max(-_LARGEST_LEAD, margin / facts.unit))

        features = out[arm]
        features[0] = _signed_log(lead)
        features[IS_LEADER] = 1.0 if is_leader else 0.0
        if len(features) == _N_FEATURES_OF_VERSION_1:
            features[1] = _signed_log(lead * math.sqrt(count))
            features[STANDARD_ERROR] = 1 / math.sqrt(count)
            features[3] = (math.log(count) - log_round) / 4
            features[4] = min(FEATURE_BOUND, math.log(count / broadcast_count))
            features[6] = log_round / 4
        else:
            count = max(count, broadcast_count)
            features[1] = _signed_log(lead * math.sqrt(broadcast_count))
            features[STANDARD_ERROR] = 1 / math.sqrt(broadcast_count)
            features[3] = math.log(count) / 4
            features[4] = min(FEATURE_BOUND, 2 * math.log(count / broadcast_count))
            features[LOG_ROUNDS_LEFT] = log_rounds_left / 4 - 1.5
            features[LOG_COST] = log_cost / 3
            features[8] = math.log1p(rounds_left / count) / 4

        if not held[arm]:
            for column in range(len(features)):
                features[column] = 0.0


@inner_kernel
def _signed_log(value: float) -> float:
    """Return sign(value) log(1 + |value|)."""
    return math.copysign(math.log1p(abs(value)), value)


@inner_kernel
def _finite(mean: float) -> float:
    """Return a broadcast mean as a finite number, since a liar can make it infinite or NaN."""
    if mean != mean:  # Only NaN differs from itself.
        return 0.0
    return min(_LARGEST_MEAN, max(-_LARGEST_MEAN, mean))


def growing_hold(count: Any) -> Any:
    """Return the number of rounds for which an arm with this count is held, or an array of them."""
    return np.maximum(1, count // 4)
