"""What a policy may know, and the instance that it may not."""

from dataclasses import dataclass

import numpy as np

from fmab_gym.arrays import Floats, Ints
from fmab_gym.problem.graph import Graph

_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Problem:
    """The public facts of a run. No true mean can be reached from here.

    `noise` is the scale that confidence widths use: the standard deviation of Gaussian rewards,
    0.5 for Bernoulli rewards and the pooled within-cell deviation of resampled data.
    """

    n_agents: int
    n_arms: int
    horizon: int
    sync_period: int
    distribution: str
    noise: float
    alpha: float
    warm_start: bool
    graph: Graph


@dataclass(frozen=True, eq=False)
class Instance:
    """One draw of a scenario. Arm m is column `arm_order[m]` of the unshuffled means."""

    problem: Problem
    local_means: Floats
    arm_order: Ints


def objective_means(local_means: Floats, alpha: float) -> Floats:
    """Each agent's objective: alpha mu[i,m] + (1 - alpha) mean_j mu[j,m]."""
    objective = alpha * local_means
    objective += (1 - alpha) * local_means.mean(axis=0)
    return objective


def gaps_below_best(objective: Floats, local_means: Floats) -> Floats:
    """Each arm's gap to the best of its row. One that is only the rounding of a mean is 0."""
    gaps: Floats = objective.max(axis=-1, keepdims=True) - objective
    rounding = _EPSILON * (2 + len(local_means) ** 0.5) * np.abs(local_means).max(axis=0)
    gaps[gaps <= rounding + rounding[objective.argmax(axis=-1, keepdims=True)]] = 0
    return gaps


def global_gaps(local_means: Floats) -> Floats:
    return gaps_below_best(local_means.mean(axis=0), local_means)
