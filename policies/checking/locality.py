"""Locality: one agent's private rewards must not move another before a message could reach it.

A run is played twice, once with one agent's rewards changed. Another agent counts as reached once
what it has received differs between the two, by a route that leads back to the changed agent.
Until then its actions must be the same in both.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fmab_gym.arrays import Bools
from fmab_gym.errors import shortlist
from fmab_gym.network.graph import Graph, adjacency
from fmab_gym.setting import Setting
from policies.base import Policy
from policies.checking.probe import Change, PolicyCheckError, Snapshot, fresh, observe_run


class RandomnessShiftedError(Exception):
    """Private data changed how much shared randomness was used, so the runs can't be compared."""


def find_leak(
    policy: Policy, setting: Setting, seed: int, baseline: Sequence[Snapshot], change: Change
) -> str | None:
    """Describe the first action that moved without a message, if there is one."""
    reached = np.arange(setting.problem.n_agents) == change.agent
    hops_before = (0, 0)
    for before, after in zip(baseline, _until_failure(policy, setting, seed, change), strict=False):
        if before.round < change.round:
            hops_before = before.hops, after.hops
            continue
        differs = before.trace != after.trace
        if policy.communication == "broadcast":
            reached |= before.broadcast != after.broadcast
        elif policy.communication == "server":
            reached |= differs[:-1] & differs[-1]
        elif policy.communication == "neighbours":
            for _ in range(max(before.hops - hops_before[0], after.hops - hops_before[1])):
                reached |= differs[:-1] & _next_to(reached, setting.problem.graph)
            hops_before = before.hops, after.hops
        if reached.all():
            return None
        if before.randomness != after.randomness:
            raise RandomnessShiftedError(
                f"in round {before.round}, agent {change.agent}'s private rewards changed how much "
                "randomness was drawn, which shifts the other agents' draws. Take each agent's own "
                "draws from self.uniform, called outside any branch on private data"
            )
        moved = np.flatnonzero((before.actions != after.actions) & ~reached)
        if len(moved):
            return (
                f"changing agent {change.agent}'s private rewards changed the action of "
                f"agent{'s' * (len(moved) > 1)} {shortlist(moved, 4)} in round {before.round}, "
                "before any message could have carried them there"
            )
    return None


def plan_changes(
    setting: Setting, baseline: Sequence[Snapshot], starts: Sequence[int], count: int
) -> Iterator[Change]:
    """Changes that go round the agents and the starting rounds, large and small by turns.

    Each overturns the agent's tastes: the arms that it likes, or pulls, become its worst.
    """
    problem, means = setting.problem, setting.source.means
    rng = np.random.default_rng(0)
    agents = rng.permutation(problem.n_agents)
    unit = problem.noise + float(np.ptp(means)) or 1.0
    for trial in range(count):
        lap, position = divmod(trial, problem.n_agents)
        agent, start = int(agents[position]), starts[(position + lap) % len(starts)]
        pulled = [snapshot.actions[agent] for snapshot in baseline[start:]]
        liking = np.bincount(pulled, minlength=problem.n_arms) if start else means[agent]
        order = np.argsort(-liking) if lap % 2 == 0 else rng.permutation(problem.n_arms)
        shift = np.empty(problem.n_arms)
        shift[order] = np.linspace(-1, 1, problem.n_arms)
        if problem.distribution == "bernoulli":
            changed = (shift > 0).astype(float)
        else:
            changed = means[agent] + shift * unit * (2 if trial % 3 == 2 else 3 * problem.n_agents)
        yield Change(agent, start, changed)


def _until_failure(
    policy: Policy, setting: Setting, seed: int, change: Change
) -> Iterator[Snapshot]:
    # Choking on extreme rewards says nothing about locality.
    try:
        yield from observe_run(fresh(policy), setting, seed, change)
    except PolicyCheckError:
        return


def _next_to(agents: Bools, graph: Graph) -> Bools:
    near = np.full(graph.n_agents, graph.is_complete)
    _, sources, targets = adjacency(graph)
    near[targets[agents[sources]]] = True
    return near
