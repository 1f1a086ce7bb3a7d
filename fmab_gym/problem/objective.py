"""What agents are scored on: the global means, each agent's objective, and the arms' gaps."""

import numpy as np

from fmab_gym.arrays import Bools, Floats
from fmab_gym.problem.definition import Problem

# These are the choices of what an env returns as its `reward`.
SIGNALS = ("global", "regret", "local")

_EPSILON = float(np.finfo(float).eps)


def global_means(
    local_means: Floats, weights: Floats | None, is_liar: Bools | None, held: Bools | None = None
) -> Floats:
    """Return each arm's weighted mean over the honest agents that hold it.

    Args:
        local_means: The N x M true means.
        weights: The problem's `weights`, or None for equal ones.
        is_liar: Which agents to leave out, or None if all are honest.
        held: Which arms each agent holds, or None if all hold every arm.

    Returns:
        M means or, if the weights are a matrix, a row of M for each agent. An arm that no honest
        agent holds has minus infinity.
    """
    if is_liar is None:
        is_liar = np.zeros(len(local_means), bool)
    if held is None and not is_liar.any():
        means: Floats = local_means.mean(axis=0) if weights is None else weights.T @ local_means
        return means

    # Some agents are left out, so the weights of the others must be scaled to sum to 1 again.
    all_weights = 1.0 if weights is None else weights.T
    honest_weights = np.where(is_liar, 0.0, all_weights)
    if held is None:
        total_weight = honest_weights.sum(axis=-1, keepdims=True)
        shares = honest_weights / np.where(total_weight > 0, total_weight, 1)
        return np.asarray(shares @ local_means)

    total_weight = honest_weights @ held
    weighted_sums = honest_weights @ np.where(held, local_means, 0)
    means = np.full(weighted_sums.shape, -np.inf)
    np.divide(weighted_sums, total_weight, out=means, where=total_weight > 0)
    return means


def objective_means(local_means: Floats, alpha: float, shared: Floats | None = None) -> Floats:
    """Return each agent's objective for each arm, as a new N x M array.

    `shared` holds the global means, which by default are the plain averages over the agents.
    """
    if shared is None:
        shared = local_means.mean(axis=0)
    # The objective is alpha mu[i,m] + (1 - alpha) mu_m.
    objective = alpha * local_means
    objective += (1 - alpha) * shared
    return objective


def is_personal(problem: Problem) -> bool:
    """Return whether agents have different objectives, and so may differ in their best arm."""
    has_weight_matrix = problem.weights is not None and problem.weights.ndim == 2
    return problem.alpha > 0 or has_weight_matrix


def gaps_below_best(objective: Floats, local_means: Floats) -> Floats:
    """Return each arm's gap to the best of its row of `objective`.

    A gap is 0 if it is no larger than the rounding error of averaging the `local_means`, so that
    arms which are meant to tie do.
    """
    gaps: Floats = objective.max(axis=-1, keepdims=True) - objective

    # The rounding error of an average of N numbers grows about as sqrt(N) does.
    magnitudes = np.fmax.reduce(np.abs(local_means), initial=0)
    errors = _EPSILON * (2 + len(local_means) ** 0.5) * magnitudes
    best_arms = objective.argmax(axis=-1, keepdims=True)
    gaps[gaps <= errors + errors[best_arms]] = 0
    return gaps


def convert_costs(values: Floats, distribution: object) -> Floats:
    """Convert costs to rewards, or such rewards back to costs: 1 - x if Bernoulli, otherwise -x."""
    ceiling = 1.0 if distribution == "bernoulli" else 0.0
    return ceiling - values
