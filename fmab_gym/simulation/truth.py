"""Putting an instance's means, and what follows from them, into a run's world."""

import numpy as np

from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.ledger import SEGMENT
from fmab_gym.problem.definition import Instance
from fmab_gym.problem.faults import flip_strength
from fmab_gym.problem.objective import gaps_below_best, global_means, objective_means
from fmab_gym.simulation.world import World


def enter_segment(world: World, instance: Instance, segment: int) -> None:
    problem, means = instance.problem, instance.segments[segment]
    if segment:
        _settle(world, segment == 1)
    world.clock[SEGMENT] = segment
    is_liar = ~world.is_honest if problem.liars else None
    shared, held = global_means(means, problem.weights, is_liar, problem.arm_sets), world.held
    if world.has_arm_sets:  # an arm that only liars hold is nobody's concern
        shared = np.where(np.isfinite(shared), shared, means.mean(axis=0))
    objective = objective_means(means, problem.alpha, shared)
    if world.has_arm_sets:
        objective[~held] = -np.inf
    world.local_means[:], world.best_means[:] = means, objective.max(axis=1)
    world.gaps[:] = gaps_below_best(objective, means)
    if world.has_arm_sets:
        world.gaps[~held] = 0
    if is_liar is None:
        return
    world.gaps[is_liar] = 0
    if (strength := flip_strength(problem)) is not None:
        honest = _one_row(shared, means, world)
        flipped = honest.mean() - strength * (honest - honest.mean())
        world.local_means[is_liar] = (
            flipped.clip(0, 1) if problem.distribution == "bernoulli" else flipped
        )
    if len(world.shifts):
        world.shifts[:] = world.local_means - means


def sorted_global_gaps(world: World, instance: Instance) -> Floats:
    """Those of the honest agents' global means in the first round."""
    means = instance.local_means
    weights, held = instance.problem.weights, instance.problem.arm_sets
    weights = (
        weights if getattr(weights, "ndim", 0) == 1 else None
    )  # a matrix defines no global means
    return np.sort(gaps_below_best(global_means(means, weights, ~world.is_honest, held), means))


def _one_row(shared: Floats, means: Floats, world: World) -> Floats:
    """A matrix of weights defines no global means, so the plain ones stand in."""
    return shared if shared.ndim == 1 else global_means(means, None, ~world.is_honest)


def best_pulls(world: World) -> Ints:
    """Each agent's pulls so far of an arm that was best in their round."""
    has_changed = world.clock[SEGMENT] > 0
    recent = world.counts - (world.settled_counts if has_changed else world.warm_start)
    on_best: Ints = recent.sum(axis=1, where=(world.gaps == 0) & world.held)
    return on_best + world.settled_best_pulls if has_changed else on_best


def dynamic_regret_by_agent(world: World) -> Floats:
    """Return each agent's regret so far against the best arm of each round."""
    if world.clock[SEGMENT] > 0:
        pulls = world.counts - world.settled_counts
        earlier_regret = world.settled_regret
    else:
        pulls = world.counts - world.warm_start
        earlier_regret = np.zeros(len(pulls))
    regret: Floats = earlier_regret + (pulls * world.gaps).sum(axis=1)
    return regret


def random_regret(world: World) -> float:
    """Return the expected dynamic regret, had each pull so far been of a random held arm."""
    n_held = world.held.sum(axis=1)
    pulls = world.counts.sum(axis=1)
    if world.clock[SEGMENT] > 0:
        pulls -= world.settled_counts.sum(axis=1)
        earlier_losses = world.settled_losses.sum(axis=1)
    else:
        pulls -= n_held if world.warm_start else 0
        earlier_losses = 0
    losses = earlier_losses + pulls * world.gaps.sum(axis=1)
    return float((losses / n_held).sum())


def _settle(world: World, is_first: bool) -> None:
    world.settled_best_pulls[:] = best_pulls(world)
    if is_first:
        world.settled_counts[:] = world.warm_start * world.held
        world.settled_regret[:], world.settled_losses[:] = 0, 0
    pulls = world.counts - world.settled_counts
    world.settled_regret[:] += (pulls * world.gaps).sum(axis=1)
    world.settled_losses[:] += pulls.sum(axis=1, keepdims=True) * world.gaps
    world.settled_counts[:] = world.counts
