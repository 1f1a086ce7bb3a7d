"""The true means in a run's world: loading them, and measuring the pulls against them.

A *segment* is a stretch of rounds in which the means stay the same. Within one, regret is just the
pulls times the gaps, so nothing needs adding up round by round. When the means change, the segment
that has ended is *settled*: its totals are added to the world's `settled_*` arrays, and the pulls
of the next are counted from there.
"""

import numpy as np

from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.ledger import SEGMENT
from fmab_gym.problem.definition import Instance
from fmab_gym.problem.faults import flip_strength
from fmab_gym.problem.objective import gaps_below_best, global_means, objective_means
from fmab_gym.simulation.world import World


def enter_segment(world: World, instance: Instance, segment: int) -> None:
    """Settle the previous segment, if there is one, and load this one's means and gaps."""
    if segment > 0:
        _settle_segment(world, is_first=segment == 1)
    world.clock[SEGMENT] = segment

    problem = instance.problem
    means = instance.segments[segment]
    is_liar = ~world.is_honest if problem.liars else None
    shared_means = global_means(means, problem.weights, is_liar, problem.arm_sets)
    if world.has_arm_sets:
        # An arm that only liars hold has no global mean. It affects no honest agent's regret, so
        # any finite value will do.
        shared_means = np.where(np.isfinite(shared_means), shared_means, means.mean(axis=0))

    world.local_means[:] = means
    _load_gaps(world, objective_means(means, problem.alpha, shared_means), means)
    if is_liar is None:
        return

    world.gaps[is_liar] = 0
    strength = flip_strength(problem)
    if strength is not None:
        flipped = _flipped_means(world, shared_means, means, strength)
        if problem.distribution == "bernoulli":
            flipped = flipped.clip(0, 1)
        world.local_means[is_liar] = flipped
    if len(world.shifts):
        world.shifts[:] = world.local_means - means


def _load_gaps(world: World, objective: Floats, local_means: Floats) -> None:
    """Set each agent's best mean and gaps, among the arms that it holds. Overwrites `objective`."""
    if world.has_arm_sets:
        objective[~world.held] = -np.inf
    world.best_means[:] = objective.max(axis=1)
    world.gaps[:] = gaps_below_best(objective, local_means)
    if world.has_arm_sets:
        world.gaps[~world.held] = 0


def _flipped_means(
    world: World, shared_means: Floats, local_means: Floats, strength: float
) -> Floats:
    """Return a flipping liar's means: the honest global ones, reflected about their average."""
    if shared_means.ndim == 1:
        honest_means = shared_means
    else:
        # A matrix of weights defines no global means, so the unweighted ones stand in.
        honest_means = global_means(local_means, None, ~world.is_honest)
    # The formula is c - strength (mu_m - c).
    centre = honest_means.mean()
    flipped: Floats = centre - strength * (honest_means - centre)
    return flipped


def _settle_segment(world: World, is_first: bool) -> None:
    """Add the totals of the segment that has just ended to the world's `settled_*` arrays."""
    world.settled_best_pulls[:] = best_pulls(world)
    if is_first:
        # The warm start's pulls, one of each held arm, cause no regret.
        world.settled_counts[:] = world.held if world.warm_start else 0
        world.settled_regret[:] = 0
        world.settled_losses[:] = 0

    pulls = world.counts - world.settled_counts
    world.settled_regret[:] += (pulls * world.gaps).sum(axis=1)
    world.settled_losses[:] += pulls.sum(axis=1, keepdims=True) * world.gaps
    world.settled_counts[:] = world.counts


def _have_means_changed(world: World) -> bool:
    """Return whether a segment has been settled. Until then, the `settled_*` arrays are invalid."""
    return bool(world.clock[SEGMENT] > 0)


def _pulls_in_segment(world: World) -> Ints:
    """Return each cell's pulls in this segment, without the warm start. Valid for held arms."""
    if _have_means_changed(world):
        return world.counts - world.settled_counts
    free_pulls = 1 if world.warm_start else 0
    return world.counts - free_pulls


def best_pulls(world: World) -> Ints:
    """Return how many of each agent's pulls so far were of an arm that was best at the time."""
    is_best = (world.gaps == 0) & world.held
    pulls: Ints = _pulls_in_segment(world).sum(axis=1, where=is_best)
    if _have_means_changed(world):
        pulls += world.settled_best_pulls
    return pulls


def dynamic_regret_by_agent(world: World) -> Floats:
    """Return each agent's regret so far against the best arm of each round."""
    earlier_regret = world.settled_regret if _have_means_changed(world) else 0.0
    regret: Floats = earlier_regret + (_pulls_in_segment(world) * world.gaps).sum(axis=1)
    return regret


def random_regret(world: World) -> float:
    """Return the expected dynamic regret, had each pull so far been of a random held arm."""
    pulls = _pulls_in_segment(world).sum(axis=1, where=world.held)
    earlier_losses = world.settled_losses.sum(axis=1) if _have_means_changed(world) else 0
    # For each agent, this is the regret of always pulling one arm, summed over its arms.
    losses = earlier_losses + pulls * world.gaps.sum(axis=1)
    n_held = world.held.sum(axis=1)
    return float((losses / n_held).sum())


def sorted_global_gaps(world: World, instance: Instance) -> Floats:
    """Return the gaps of the honest agents' global means in the first round, smallest first."""
    weights = instance.problem.weights
    if weights is not None and weights.ndim != 1:
        # A matrix of weights defines no global means, so the unweighted ones stand in.
        weights = None
    means = instance.local_means
    honest_means = global_means(means, weights, ~world.is_honest, instance.problem.arm_sets)
    return np.sort(gaps_below_best(honest_means, means))
