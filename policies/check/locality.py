"""Locality of a team policy: one agent's private rewards must not move another in silence.

A run is played twice, once with one agent's rewards changed. Until the broadcast differs between
the two, the other agents' actions must be the same in both.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from fmab_gym._utils.errors import shortlist
from fmab_gym.arrays import Bools, Floats
from fmab_gym.options.setting import Setting
from policies.check.generators import generator_states, next_compiled_draws, seed_compiled_draws
from policies.check.probe import Change, PolicyCheckError, Probe, Snapshot, observe_run
from policies.harness_api.playing import fresh
from policies.interface.policy import Policy

_LURES = 16  # chance alone follows them all less than once in 60,000 checks


class Trial(NamedTuple):
    rounds_compared: int
    moved_in: int | None = None  # the first round in which an action moved without a message
    leak: str | None = None


def try_change(
    policy: Policy, probe: Probe, seed: int, baseline: Sequence[Snapshot], change: Change
) -> Trial:
    compared = 0
    for before, after, reached in _side_by_side(policy, probe, seed, baseline, change):
        compared += 1
        if len(moved := np.flatnonzero((before.actions != after.actions) & ~reached)):
            leak = (
                f"changing agent {change.agent}'s private rewards changed the action of "
                f"agent{'s' * (len(moved) > 1)} {shortlist(moved, 4)} in round {before.round}, "
                "before any message could have carried them there"
            )
            return Trial(compared, before.round, leak)
        if reached.all():
            break
    return Trial(compared)


def shifts_randomness(policy: Policy, probe: Probe, seed: int, change: Change) -> bool:
    """Whether the change alters how much is drawn, which moves other agents and is no leak."""

    def states(change_made: Change | None) -> list[object]:
        seed_compiled_draws()
        played = fresh(policy, as_defined=True)
        rounds = islice(
            observe_run(played, probe, seed, change_made), max(0, change.round - 1), None
        )
        seen = [hash((played._draws_used, *generator_states(played))) for _ in rounds]
        return [*seen, next_compiled_draws()]

    return states(None) != states(change)


def follows_lures(policy: Policy, probe: Probe) -> str | None:
    """Find a leak that shifted draws cannot explain.

    One agent is made to love the worst arm. A shift sends the others to that arm no more often
    than away from it, so it is a leak if they go there more in every one of many runs.
    """
    problem, means = probe.setting.problem, probe.setting.source.means
    worst = int(means.mean(axis=0).argmin())
    for seed in range(_LURES):
        agent = seed % problem.n_agents
        taste = np.where(np.arange(problem.n_arms) == worst, 1.0, -1.0)
        change = Change(
            agent, 1, _changed_means(probe.setting, agent, taste, 30 * problem.n_agents)
        )
        baseline = list(_until_failure(policy, probe, seed, None))
        lured = sum(
            int(
                (after.actions[~reached] == worst).sum() - (before.actions[~reached] == worst).sum()
            )
            for before, after, reached in _side_by_side(policy, probe, seed, baseline, change)
        )
        if lured <= 0:
            return None
    return (
        f"in all of {_LURES} runs, raising one agent's private rewards for arm {worst} drew other "
        "agents to that arm before any message could have carried them there"
    )


def _side_by_side(
    policy: Policy, probe: Probe, seed: int, baseline: Sequence[Snapshot], change: Change
) -> Iterator[tuple[Snapshot, Snapshot, Bools]]:
    """Both runs from the change on, with the agents that its news may have reached."""
    reached = np.arange(probe.setting.problem.n_agents) == change.agent
    for before, after in zip(baseline, _until_failure(policy, probe, seed, change), strict=False):
        if before.round >= change.round:
            reached |= policy.communication == "broadcast" and before.broadcast != after.broadcast
            yield before, after, reached


def plan_changes(
    setting: Setting, baseline: Sequence[Snapshot], starts: Sequence[int], count: int
) -> Iterator[Change]:
    """Changes that go round the agents and the starting rounds, large and small by turns.

    Each overturns the agent's tastes: the arms that it likes, or pulls, become its worst.
    """
    problem, means = setting.problem, setting.source.means
    rng = np.random.default_rng(0)
    agents = rng.permutation(problem.n_agents)
    for trial in range(count):
        lap, position = divmod(trial, problem.n_agents)
        agent, start = int(agents[position]), starts[(position + lap) % len(starts)]
        pulled = [snapshot.actions[agent] for snapshot in baseline[start:]]
        liking = np.bincount(pulled, minlength=problem.n_arms) if start else means[agent]
        order = np.argsort(-liking) if lap % 2 == 0 else rng.permutation(problem.n_arms)
        shift = np.empty(problem.n_arms)
        shift[order] = np.linspace(-1, 1, problem.n_arms)
        size = 2 if trial % 3 == 2 else 3 * problem.n_agents
        yield Change(agent, start, _changed_means(setting, agent, shift, size))


def _changed_means(setting: Setting, agent: int, shift: Floats, size: float) -> Floats:
    problem, means = setting.problem, setting.source.means
    if problem.distribution == "bernoulli":
        return (shift > 0).astype(float)
    changed: Floats = means[agent] + shift * size * (problem.noise + float(np.ptp(means)) or 1.0)
    return changed


def _until_failure(
    policy: Policy, probe: Probe, seed: int, change: Change | None
) -> Iterator[Snapshot]:
    # Choking on extreme rewards says nothing about locality.
    try:
        yield from observe_run(fresh(policy, as_defined=True), probe, seed, change)
    except PolicyCheckError:
        return
