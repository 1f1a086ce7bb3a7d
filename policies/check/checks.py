"""`check_policy`: what `check_env` is to an environment."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._jit.freshness import unedited
from fmab_gym._utils.errors import CompileError
from fmab_gym.network.tape import WHOLE_ROUNDS
from fmab_gym.options.setting import Setting, make_setting, options_like
from fmab_gym.problem.definition import period_of, with_units_of
from fmab_gym.problem.objective import turned_round
from policies._runtime.policy import PerAgentPolicy
from policies.check.locality import follows_lures, plan_changes, shifts_randomness, try_change
from policies.check.probe import (
    Inconclusive,
    PolicyCheckError,
    Probe,
    Snapshot,
    observe_run,
    play_through,
)
from policies.check.replay import LONG_TRACK, SHORT_TRACK, Play, Replay
from policies.check.rows import check_rows
from policies.factory import as_policy
from policies.harness_api.inspecting import plays_only_its_agents, require_fit, setting_for
from policies.harness_api.playing import fresh, yielding_to_ctrl_c
from policies.interface.policy import Policy
from policies.interface.training_mode import EVAL_ADVICE

__all__ = ["CheckReport", "PolicyCheckError", "check_policy"]

_SEED = 0
_SHORT_RUN = 120
_LONGEST_RUN = 100_000
_MOST_CELLS = 5000


@dataclass(frozen=True)
class CheckReport:
    """`verdict` is "passed", "inconclusive" (about locality), or "centralised" (as declared)."""

    verdict: str
    detail: str
    cut_short_at: int | None = None  # the last round covered, if that is not the horizon

    def __str__(self) -> str:
        return f"{self.verdict}: {self.detail}"


class _Trials(NamedTuple):
    probe: Probe
    starts: Sequence[int]
    n_changes: int
    is_needed: bool = True  # If so, the check is inconclusive without them.


def check_policy(policy: Any, *, quick: bool = False, **env_options: Any) -> CheckReport:
    """Check a policy, class or spec on the problem that `env_options` describe.

    Raises `PolicyCheckError` unless it gives valid actions, repeats itself under a seed, starts
    clean on a second reset, leaves its inputs unwritten, keeps each agent's data local and, if it
    is a compiled agent, does what its source does. This catches mistakes; it is no sandbox.
    """
    return check_alone(as_policy(policy)[1], make_setting(**env_options), quick)


def check_alone(policy: Policy, setting: Setting, quick: bool) -> CheckReport:
    """The check with no board, and so with no run but its own."""
    require_fit(policy, setting, _SEED)
    setting = setting_for(policy, setting)
    whole = affordable(setting)
    probe = Probe(whole, min(whole.problem.horizon, WHOLE_ROUNDS if quick else _LONGEST_RUN))
    play = partial(play_through, probe=probe, seed=_SEED)
    try:
        return yielding_to_ctrl_c(policy, partial(check_on, policy, probe, _SEED, play, quick))
    except CompileError as error:
        raise PolicyCheckError("compiled code", str(error)) from None


def affordable(setting: Setting) -> Setting:
    """Return the setting, or a smaller one like it if it is too large to play in plain Python."""
    return _stand_in(setting) if setting.source.means.size > _MOST_CELLS else setting


@unedited()
def check_on(policy: Policy, run: Probe, seed: int, play: Play, quick: bool) -> CheckReport:
    """If it is a team of agents, `play` is called once, to play the `run` that is replayed."""
    setting = run.setting
    short = _check_basics(policy, setting)
    basics = "valid actions, determinism, clean reset, unwritten inputs"
    if policy._sees_all_agents:
        return CheckReport("centralised", f"{basics}; it sees all agents, so it is not ranked")
    try:
        if isinstance(policy, PerAgentPolicy):
            detail, rounds = _check_by_replay(policy, short, run, seed, play, quick)
        elif policy.batched:
            rounds = min(run.rounds, WHOLE_ROUNDS)
            whole = setting if setting.source.means.size <= _MOST_CELLS else short.setting
            detail = check_rows(policy, short, Probe(whole, rounds))
        elif setting.problem.n_agents > 1:
            detail, rounds = (
                _check_locality(policy, list(_plan(policy, setting, quick))),
                WHOLE_ROUNDS,
            )
        else:
            return CheckReport("passed", f"{basics}; one agent has nobody to leak to")
    except Inconclusive as cause:
        return CheckReport("inconclusive", f"locality could not be judged: {cause}")
    if rounds >= setting.problem.horizon:
        return CheckReport("passed", f"{basics}, {detail}")
    return CheckReport("passed", f"{basics}, {detail} up to round {rounds:,}", rounds)


def _check_by_replay(
    policy: PerAgentPolicy, short: Probe, run: Probe, seed: int, play: Play, quick: bool
) -> tuple[str, int]:
    """Replay many agents on a short run, and a few on a whole one.

    Return what was checked, and the last round that was covered.
    """
    has_decoy = _play_decoy(policy, short)
    replay = Replay(policy)
    n_agents = min(run.setting.problem.n_agents, 3 if quick else 8)

    # The decoy follows each taped run too, for state that the replay's copies still share.
    def then_decoy(play_run: Play) -> Play:
        def play_both(taping: Policy) -> None:
            play_run(taping)
            _play_decoy(policy, short)

        return play_both

    play_short = partial(play_through, probe=short, seed=_SEED)
    replay.check(short.setting, _SEED, then_decoy(play_short), 24, SHORT_TRACK)
    cut_short_at = replay.check(run.setting, seed, then_decoy(play), n_agents, LONG_TRACK)
    if replay.copy_failure:
        raise Inconclusive(
            f"its classes and globals cannot be copied ({replay.copy_failure}), so no agent could "
            "be replayed apart from the others. Make such objects in reset"
        )
    if not has_decoy:
        raise Inconclusive("it fails on other means, so a run's data could not be cleared from it")
    if not plays_only_its_agents(policy):
        raise Inconclusive("it overrides the act that plays its agents")
    server = " and the server" * (policy.communication == "server")
    what = "locality and compiled code" if replay.is_compiled else "locality"
    detail = f"{what} ({n_agents} agent{'s' * (n_agents > 1)}{server} replayed)"
    return detail, run.rounds if cut_short_at is None else cut_short_at


def _play_decoy(policy: Policy, short: Probe) -> bool:
    """Play a short run on other means, and return whether the policy could.

    What earlier runs have left in a class or a global then no longer gives the right answer.
    """
    problem = short.setting.problem
    means = short.setting.instance(_SEED).local_means
    for other_means in (turned_round(means, problem.distribution), np.roll(means, 1, axis=1)):
        decoy = short._replace(setting=_stand_in(short.setting, may_cut=False, means=other_means))
        with suppress(PolicyCheckError):
            play_through(fresh(policy, as_defined=True), decoy, _SEED + 1)
            return True
    return False


def _check_basics(policy: Policy, setting: Setting) -> Probe:
    """Return the short run that it could play."""
    try:
        probe = Probe(_stand_in(setting), _SHORT_RUN)
        first = list(observe_run(fresh(policy, as_defined=True), probe, _SEED, guard=True))
    except PolicyCheckError:  # it may be written for the real problem alone
        probe = Probe(setting, _SHORT_RUN)
        first = list(observe_run(fresh(policy, as_defined=True), probe, _SEED, guard=True))
    if round_ := _first_difference(
        first, observe_run(fresh(policy, as_defined=True), probe, _SEED)
    ):
        remedy = "draw only from self.rng and self.uniform"
        if policy.batched:
            remedy = "draw only from self.uniform and self.sample"
        remedy += ", and keep no state in the class or in globals"
        if "torch" in sys.modules:
            remedy += f". {EVAL_ADVICE}"
        raise PolicyCheckError(
            "determinism", f"two runs with one seed differ in round {round_}; {remedy}"
        )
    used = fresh(policy, as_defined=True)
    list(observe_run(used, probe, _SEED + 1))
    if round_ := _first_difference(first, observe_run(used, probe, _SEED)):
        raise PolicyCheckError(
            "a clean reset",
            f"after a second reset the run differs in round {round_}; make per-run state in reset",
        )
    return probe


def _first_difference(one: Iterable[Snapshot], other: Iterable[Snapshot]) -> int | None:
    pairs = zip(one, other, strict=False)  # a run may end early
    return next((a.round for a, b in pairs if not np.array_equal(a.actions, b.actions)), None)


def _check_locality(policy: Policy, plans: Sequence[_Trials]) -> str:
    leaks = []
    trials = 0
    obstacles = []
    for probe, starts, count, is_needed in plans:
        try:
            baseline = list(observe_run(fresh(policy, as_defined=True), probe, _SEED))
        except PolicyCheckError as failure:
            # The check made this problem up, so failing on it is no fault of the policy's.
            if is_needed:
                obstacles.append(f"it fails on a problem that the check needs, {failure.detail}")
            continue
        trials_before = trials
        for change in plan_changes(probe.setting, baseline, starts, count):
            compared, moved_in, leak = try_change(policy, probe, _SEED, baseline, change)
            trials += compared > 0
            # A shift of randomness can pass for a leak, so look for one in every trial first.
            if moved_in and shifts_randomness(
                policy, probe._replace(rounds=moved_in), _SEED, change
            ):
                raise _judge_shifted(policy, plans, change.agent, moved_in)
            leaks.append(leak)
        if is_needed and trials == trials_before:
            obstacles.append("it fails whenever an agent's rewards are changed")
    if leak := next(filter(None, leaks), None):
        raise PolicyCheckError("locality", leak)
    if obstacles:
        raise Inconclusive(obstacles[0])
    return f"locality ({trials} trials)"


def _judge_shifted(policy: Policy, plans: Sequence[_Trials], agent: int, round_: int) -> Exception:
    for probe, *_ in plans:
        if probe.rounds == _SHORT_RUN and (leak := follows_lures(policy, probe)):
            return PolicyCheckError("locality", leak)
    return Inconclusive(
        f"by round {round_}, agent {agent}'s private rewards changed how much randomness was "
        "drawn, which shifts the other agents' draws. Write it as an Agent, give each agent a "
        "generator of its own, or call self.uniform outside any branch on private data"
    )


def _stand_in(setting: Setting, may_cut: bool = True, **changes: Any) -> Setting:
    """One instance of the setting, cut down if it is large, with means that a trial can change."""
    instance = setting.instance(_SEED)
    problem, means = instance.problem, instance.local_means
    options = options_like(problem) | {"changes": 0, "observe_broadcast": setting.observe_broadcast}
    if may_cut and means.size > _MOST_CELLS:
        means = means[:20, :50]
        options |= {"graph": "ring", "noise": problem.noise, "weights": None}
        options["liars"] = min(problem.liars, len(means) // 2)
        options |= {"absence": problem.absence, "activity": problem.activity}
        if problem.arm_sets is not None:
            corner = problem.arm_sets[:20, :50]
            options["arm_sets"] = corner | ~corner.any(axis=1, keepdims=True)
    made = make_setting(**{"means": means} | options | changes)
    return replace(made, problem=with_units_of(problem, made.problem))


def _plan(policy: Policy, setting: Setting, quick: bool) -> Iterator[_Trials]:
    """The start of the real problem; then rare broadcasts, for leaks to show."""
    horizon, real = setting.problem.horizon, _stand_in(setting)
    laps = 1 if quick else 4
    count = laps * min(real.problem.n_agents, 24)
    starts = [start for start in (3, 14, 31, 47, 66, 85, 0) if start < horizon]
    yield _Trials(Probe(real, _SHORT_RUN), starts, count)

    slow_news: dict[str, Any] = (
        {"sync_period": WHOLE_ROUNDS + 1} if period_of(setting.problem) else {}
    )
    starts = [start for start in ((0,) if quick else (0, 1, 40)) if start < horizon]
    yield _Trials(Probe(_stand_in(setting, **slow_news), _SHORT_RUN), starts, count)
    if horizon > _SHORT_RUN:
        # A leak may begin at some share of the horizon, or in some late round.
        shortened = _stand_in(setting, horizon=_SHORT_RUN, **slow_news)
        yield _Trials(Probe(shortened, _SHORT_RUN), (1,), 2, is_needed=False)
        rounds = min(horizon, WHOLE_ROUNDS)
        yield _Trials(Probe(_stand_in(setting, **slow_news), rounds), (rounds // 2, 1), 2 * laps)
