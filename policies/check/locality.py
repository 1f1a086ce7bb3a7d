"""Locality of a team policy: one agent's rewards may reach another only through the broadcast.

A trial plays a run twice, once with one agent's rewards changed. Until the broadcast differs
between the two, the other agents' actions must be the same in both. For example, the check changes
agent 3's means from round 14. If the next broadcast follows round 20 and agent 0 pulls another arm
in round 17, then agent 0 has read agent 3's row.

There is one innocent explanation. If the change alters how much is drawn from a generator that the
agents share, the other agents get different draws. Single actions then prove nothing, and only a
gross leak can still be found: the check raises one agent's rewards for the worst arm, and sees
whether the others pull that arm more in every one of many runs.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils.errors import shortlist
from fmab_gym.arrays import Bools, Floats
from fmab_gym.network.tape import WHOLE_ROUNDS
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import period_of
from policies.check.generators import generator_states, next_numba_draws, seed_numba_generators
from policies.check.probe import (
    SEED,
    SHORT_RUN,
    Change,
    Coverage,
    Inconclusive,
    PolicyCheckError,
    Probe,
    Snapshot,
    observe_run,
)
from policies.check.stand_in import stand_in_for
from policies.harness_api.playing import fresh_copy
from policies.interface.policy import Policy

# On the real problem, the changes start in these rounds. Round 0 includes the warm start.
_START_ROUNDS = (3, 14, 31, 47, 66, 85, 0)
# A series has a trial for each agent in each pass, but counts no more than this many agents.
_MAX_AGENTS_PER_PASS = 24

# The sizes of changes are in units of the noise plus the range of the means. The two large sizes
# are multiplied by the number of agents, so that one agent can overturn an average of all.
_SMALL_CHANGE = 2
_LARGE_CHANGE = 3
_GROSS_CHANGE = 30

# A false alarm needs all these runs to agree, which chance does once in 65,536 tries at most.
_GROSS_LEAK_RUNS = 16

_REMEDY = "choose each agent's arm from its own row of obs and from the broadcast only"


class _Series(NamedTuple):
    """Trials that share one problem, and so one unchanged run to compare with.

    Attributes:
        probe: What each trial plays.
        start_rounds: The rounds in which the changes start, which the trials take in turn.
        n_trials: How many trials there are.
        is_required: Whether the check is inconclusive if the policy cannot play these trials.
    """

    probe: Probe
    start_rounds: Sequence[int]
    n_trials: int
    is_required: bool = True


class _Trial(NamedTuple):
    """The result of one trial.

    Attributes:
        rounds_compared: How many rounds from the change onwards both runs played and were compared.
        moved_in: The first round in which another agent moved without a message, or None.
        leak: A description of that move for the user, or None.
    """

    rounds_compared: int
    moved_in: int | None = None
    leak: str | None = None


class _RoundPair(NamedTuple):
    """One round of the unchanged run, and the same round of the changed run.

    Attributes:
        unchanged: The round of the unchanged run.
        changed: The round of the changed run.
        may_know: Whether news of the change may have reached each agent by this round.
    """

    unchanged: Snapshot
    changed: Snapshot
    may_know: Bools


def check_team_locality(policy: Policy, setting: Setting, quick: bool) -> Coverage:
    """Check that a team policy keeps each agent's data local, and return what was covered.

    Raises:
        PolicyCheckError: If one agent's private rewards moved another agent.
        Inconclusive: If the policy could not play the trials, or they shifted its random draws.
    """
    plan = _plan_series(setting, quick)
    n_played = 0
    leaks = []
    obstacles = []

    for series in plan:
        try:
            baseline = list(observe_run(fresh_copy(policy, as_defined=True), series.probe, SEED))
        except PolicyCheckError as failure:
            # The check made this problem up, so failing on it is no fault of the policy's.
            if series.is_required:
                obstacles.append(
                    f"it fails on a problem that the check needs, {failure.detail}. Make it work "
                    "for any number of agents and arms, and with a sync_period past the horizon"
                )
            continue

        n_played_before = n_played
        for change in _plan_changes(series, baseline):
            trial = _run_trial(policy, series.probe, baseline, change)
            if trial.rounds_compared > 0:
                n_played += 1
            # A shift of the random draws can pass for a leak. So a leak is reported only at the
            # end, when no trial has shown a shift.
            if trial.moved_in is not None:
                until_move = series.probe._replace(rounds=trial.moved_in)
                if _shifts_random_draws(policy, until_move, change):
                    raise _verdict_after_shift(policy, plan, change.agent, trial.moved_in)
            if trial.leak is not None:
                leaks.append(trial.leak)

        if series.is_required and n_played == n_played_before:
            obstacles.append(
                "the check changes one agent's rewards, and the policy fails whenever they are "
                "changed. Make it accept rewards of any size"
            )

    if leaks:
        raise PolicyCheckError("locality", leaks[0])
    if obstacles:
        raise Inconclusive(obstacles[0])
    return Coverage(f"locality ({n_played} trials)", last_round=WHOLE_ROUNDS)


def _plan_series(setting: Setting, quick: bool) -> list[_Series]:
    """Return the series of trials: one with the real sync period, and others with longer ones."""
    horizon = setting.problem.horizon
    real = stand_in_for(setting)
    n_passes = 1 if quick else 4
    n_trials = n_passes * min(real.problem.n_agents, _MAX_AGENTS_PER_PASS)

    real_starts = [start for start in _START_ROUNDS if start < horizon]
    plan = [_Series(Probe(real, SHORT_RUN), real_starts, n_trials)]

    # A sync period longer than any trial gives a leak time to show.
    no_broadcasts: dict[str, Any] = {}
    if period_of(setting.problem):
        no_broadcasts["sync_period"] = WHOLE_ROUNDS + 1
    candidate_starts = (0,) if quick else (0, 1, 40)
    early_starts = [start for start in candidate_starts if start < horizon]
    silent = stand_in_for(setting, **no_broadcasts)
    plan.append(_Series(Probe(silent, SHORT_RUN), early_starts, n_trials))

    if horizon > SHORT_RUN:
        # A leak may begin at some share of the horizon, which a short horizon brings forward.
        shortened = stand_in_for(setting, horizon=SHORT_RUN, **no_broadcasts)
        short_probe = Probe(shortened, SHORT_RUN)
        plan.append(_Series(short_probe, start_rounds=(1,), n_trials=2, is_required=False))

        # A leak may also begin in some late round, which only a long run reaches.
        rounds = min(horizon, WHOLE_ROUNDS)
        long_probe = Probe(stand_in_for(setting, **no_broadcasts), rounds)
        plan.append(_Series(long_probe, start_rounds=(rounds // 2, 1), n_trials=2 * n_passes))
    return plan


def _plan_changes(series: _Series, baseline: Sequence[Snapshot]) -> Iterator[Change]:
    """Yield each trial's change. The trials pass over the agents, and over the starting rounds.

    On the first pass and every second one after it, a change reverses the agent's preferences: the
    arms that it would have pulled most become its worst. The other passes order the arms at random.
    Every third change is small, and the rest are large.
    """
    setting = series.probe.setting
    n_agents = setting.problem.n_agents
    n_arms = setting.problem.n_arms
    rng = np.random.default_rng(0)
    agents = rng.permutation(n_agents)

    for trial in range(series.n_trials):
        pass_number, position = divmod(trial, n_agents)
        agent = int(agents[position])
        start = series.start_rounds[(position + pass_number) % len(series.start_rounds)]

        if pass_number % 2 == 0:
            worst_to_best = np.argsort(-_preferences(setting, baseline, agent, start))
        else:
            worst_to_best = rng.permutation(n_arms)
        direction = np.empty(n_arms)
        direction[worst_to_best] = np.linspace(-1, 1, n_arms)

        size = _SMALL_CHANGE if trial % 3 == 2 else _LARGE_CHANGE * n_agents
        yield Change(agent, start, _changed_means(setting, agent, direction, size))


def _preferences(setting: Setting, baseline: Sequence[Snapshot], agent: int, start: int) -> Any:
    """Return how often an agent pulls each arm after round `start`, or for round 0 its means."""
    if start == 0:
        return setting.source.means[agent]
    pulled_arms = [snapshot.actions[agent] for snapshot in baseline[start:]]
    return np.bincount(pulled_arms, minlength=setting.problem.n_arms)


def _changed_means(setting: Setting, agent: int, direction: Floats, size: float) -> Floats:
    """Return an agent's means, each moved by `size` units times its `direction`.

    Each direction is from -1 to 1. Bernoulli means become 0 or 1 instead, whatever the size.
    """
    problem = setting.problem
    if problem.distribution == "bernoulli":  # These means can go no further than 0 and 1.
        return (direction > 0).astype(float)

    means = setting.source.means
    unit = problem.noise + float(np.ptp(means))
    if unit == 0:
        unit = 1.0
    changed: Floats = means[agent] + direction * size * unit
    return changed


def _run_trial(
    policy: Policy, probe: Probe, baseline: Sequence[Snapshot], change: Change
) -> _Trial:
    """Play the changed run, and compare it with the baseline until all agents may know of it."""
    rounds_compared = 0
    for unchanged, changed, may_know in _compare_runs(policy, probe, SEED, baseline, change):
        rounds_compared += 1
        moved_agents = np.flatnonzero((unchanged.actions != changed.actions) & ~may_know)
        if len(moved_agents) > 0:
            noun = "agents" if len(moved_agents) > 1 else "agent"
            leak = (
                f"the check changed agent {change.agent}'s private rewards, and that changed the "
                f"action of {noun} {shortlist(moved_agents, 4)} in round {unchanged.round}, before "
                f"any message could have carried the news; {_REMEDY}"
            )
            return _Trial(rounds_compared, moved_in=unchanged.round, leak=leak)
        if may_know.all():
            break
    return _Trial(rounds_compared)


def _compare_runs(
    policy: Policy, probe: Probe, seed: int, baseline: Sequence[Snapshot], change: Change
) -> Iterator[_RoundPair]:
    """Play the changed run, and yield each round from the change onwards beside the baseline's."""
    may_know = np.arange(probe.setting.problem.n_agents) == change.agent
    changed_run = _observe_until_failure(policy, probe, seed, change)

    for unchanged, changed in zip(baseline, changed_run, strict=False):
        if unchanged.round < change.round:
            continue
        if policy.communication == "broadcast" and unchanged.broadcast != changed.broadcast:
            may_know[:] = True
        yield _RoundPair(unchanged, changed, may_know)


def _observe_until_failure(
    policy: Policy, probe: Probe, seed: int, change: Change | None
) -> Iterator[Snapshot]:
    """Yield the rounds of a run by a new copy of the policy, and stop quietly if it fails."""
    try:
        yield from observe_run(fresh_copy(policy, as_defined=True), probe, seed, change)
    except PolicyCheckError:
        # Failing on extreme rewards says nothing about locality.
        return


def _shifts_random_draws(policy: Policy, probe: Probe, change: Change) -> bool:
    """Return whether the change alters how much is drawn, which moves others and is no leak."""
    unchanged = _generator_history(policy, probe, change=None, first_round=change.round)
    changed = _generator_history(policy, probe, change, first_round=change.round)
    return unchanged != changed


def _generator_history(
    policy: Policy, probe: Probe, change: Change | None, first_round: int
) -> list[object]:
    """Play a run, and return a hash of its generators' states after each round from the one given.

    The last item tells where numba's generators stand at the end.
    """
    seed_numba_generators()
    played = fresh_copy(policy, as_defined=True)
    rounds = observe_run(played, probe, SEED, change)
    n_skipped = max(0, first_round - 1)

    history: list[object] = []
    for _ in islice(rounds, n_skipped, None):
        history.append(hash((played._draws_used, *generator_states(played))))
    history.append(next_numba_draws())
    return history


def _verdict_after_shift(
    policy: Policy, plan: Sequence[_Series], agent: int, round_: int
) -> Exception:
    """Return the error to raise once a change of this agent's rewards has shifted the draws."""
    for series in plan:
        if series.probe.rounds == SHORT_RUN:
            leak = _find_gross_leak(policy, series.probe)
            if leak is not None:
                return PolicyCheckError("locality", leak)

    return Inconclusive(
        f"the check changed agent {agent}'s private rewards, and by round {round_} that had "
        "changed how much randomness was drawn, which shifts the other agents' draws. Write it as "
        "an Agent, give each agent a generator of its own, or call self.uniform outside any branch "
        "on private data"
    )


def _find_gross_leak(policy: Policy, probe: Probe) -> str | None:
    """Return a description of a leak that shifted draws cannot explain, or None if none shows.

    The check raises one agent's rewards for the worst arm. A shift sends the other agents to that
    arm no more often than away from it. So it is a leak if they pull it more in every one of many
    runs.
    """
    setting = probe.setting
    n_agents = setting.problem.n_agents
    worst_arm = int(setting.source.means.mean(axis=0).argmin())
    direction = np.full(setting.problem.n_arms, -1.0)
    direction[worst_arm] = 1.0

    for seed in range(_GROSS_LEAK_RUNS):
        agent = seed % n_agents
        means = _changed_means(setting, agent, direction, size=_GROSS_CHANGE * n_agents)
        change = Change(agent, round=1, means=means)
        baseline = list(_observe_until_failure(policy, probe, seed, change=None))

        extra_pulls = 0
        for unchanged, changed, may_know in _compare_runs(policy, probe, seed, baseline, change):
            extra_pulls += int((changed.actions[~may_know] == worst_arm).sum())
            extra_pulls -= int((unchanged.actions[~may_know] == worst_arm).sum())
        if extra_pulls <= 0:
            return None

    return (
        f"the check raised one agent's private rewards for the worst arm, arm {worst_arm}, and in "
        f"all of {_GROSS_LEAK_RUNS} runs other agents pulled that arm more often, before any "
        f"message could have carried the news; {_REMEDY}"
    )
