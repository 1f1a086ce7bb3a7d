"""`check_policy`: what `check_env` is to an environment."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fmab_gym.options.setting import Setting, make_setting, options_like
from policies.base import Policy, SuitabilityWarning, concerns_of
from policies.checking.locality import follows_lures, plan_changes, shifts_randomness, try_change
from policies.checking.probe import PolicyCheckError, Probe, Snapshot, observe_run
from policies.driving import fresh
from policies.registry import as_policy

__all__ = ["CheckReport", "PolicyCheckError", "check_policy"]

_SEED = 0
_SHORT_RUN = 120
_LONG_RUN = 10_000
_MOST_CELLS = 5000


@dataclass(frozen=True)
class CheckReport:
    """`verdict` is "passed", "inconclusive" (about locality), or "centralised" (as declared)."""

    verdict: str
    detail: str

    def __str__(self) -> str:
        return f"{self.verdict}: {self.detail}"


class _Trials(NamedTuple):
    probe: Probe
    starts: Sequence[int]
    n_changes: int


def check_policy(policy: Any, *, quick: bool = False, **env_options: Any) -> CheckReport:
    """Check a policy, class or spec on short runs of the problem that `env_options` describe.

    Raises `PolicyCheckError` unless it gives valid actions, repeats itself under a seed, starts
    clean on a second reset, leaves its inputs unwritten, and keeps each agent's data local. This
    catches mistakes; it is no sandbox.
    """
    return check_on(as_policy(policy)[1], make_setting(**env_options), quick)


def check_on(policy: Policy, setting: Setting, quick: bool) -> CheckReport:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SuitabilityWarning)
        concerns_of(policy, setting.problem)
        _check_basics(policy, setting)
        basics = "valid actions, determinism, clean reset, unwritten inputs"
        if policy._sees_all_agents:
            return CheckReport("centralised", f"{basics}; it sees all agents, so it is not ranked")
        if setting.problem.n_agents == 1:
            return CheckReport("passed", f"{basics}; one agent has nobody to leak to")
        report = _check_locality(policy, list(_plan(policy, setting, quick)))
    is_passed = report.verdict == "passed"
    return CheckReport(report.verdict, f"{basics}, {report.detail}") if is_passed else report


def _check_basics(policy: Policy, setting: Setting) -> None:
    try:
        probe = Probe(_stand_in(setting), _SHORT_RUN)
        first = list(observe_run(fresh(policy, as_defined=True), probe, _SEED, guard=True))
    except PolicyCheckError:  # it may be written for the real problem alone
        probe = Probe(setting, _SHORT_RUN)
        first = list(observe_run(fresh(policy, as_defined=True), probe, _SEED, guard=True))
    if round_ := _first_difference(
        first, observe_run(fresh(policy, as_defined=True), probe, _SEED)
    ):
        raise PolicyCheckError(
            "determinism",
            f"two runs with one seed differ in round {round_}; draw only from self.rng and "
            "self.uniform, and keep no state in the class or in globals",
        )
    used = fresh(policy, as_defined=True)
    list(observe_run(used, probe, _SEED + 1))
    if round_ := _first_difference(first, observe_run(used, probe, _SEED)):
        raise PolicyCheckError(
            "a clean reset",
            f"after a second reset the run differs in round {round_}; make per-run state in reset",
        )


def _first_difference(one: Iterable[Snapshot], other: Iterable[Snapshot]) -> int | None:
    pairs = zip(one, other, strict=True)
    return next((a.round for a, b in pairs if not np.array_equal(a.actions, b.actions)), None)


def _check_locality(policy: Policy, plans: Sequence[_Trials]) -> CheckReport:
    leaks, trials = [], 0
    for probe, starts, count in plans:
        try:
            baseline = list(observe_run(fresh(policy, as_defined=True), probe, _SEED))
        except PolicyCheckError:
            continue  # it need not cope with the variations that we made up
        for change in plan_changes(probe.setting, baseline, starts, count):
            compared, moved_in, leak = try_change(policy, probe, _SEED, baseline, change)
            trials += compared > 0
            # A shift of randomness can pass for a leak, so look for one in every trial first.
            if moved_in and shifts_randomness(
                policy, probe._replace(rounds=moved_in), _SEED, change
            ):
                return _judge_shifted(policy, plans, change.agent, moved_in)
            leaks.append(leak)
    if leak := next(filter(None, leaks), None):
        raise PolicyCheckError("locality", leak)
    if not trials:
        return _inconclusive("it fails whenever an agent's rewards are changed")
    return CheckReport("passed", f"locality ({trials} trials)")


def _judge_shifted(
    policy: Policy, plans: Sequence[_Trials], agent: int, round_: int
) -> CheckReport:
    for probe, _, _ in plans:
        if probe.rounds == _SHORT_RUN and (leak := follows_lures(policy, probe)):
            raise PolicyCheckError("locality", leak)
    return _inconclusive(
        f"by round {round_}, agent {agent}'s private rewards changed how much randomness was "
        "drawn, which shifts the other agents' draws. Write it as an Agent, give each agent a "
        "generator of its own, or call self.uniform outside any branch on private data"
    )


def _inconclusive(cause: str) -> CheckReport:
    return CheckReport("inconclusive", f"locality could not be judged: {cause}")


def _stand_in(setting: Setting, **changes: Any) -> Setting:
    """One instance of the setting, cut down if it is large, with means that a trial can change."""
    instance = setting.instance(_SEED)
    problem, means = instance.problem, instance.local_means
    options = options_like(problem) | {"changes": 0, "observe_broadcast": setting.observe_broadcast}
    if means.size > _MOST_CELLS:
        means = means[:20, :50]
        options |= {"graph": "ring", "noise": problem.noise, "weights": None}
        options["liars"] = min(problem.liars, len(means) // 2)
    return make_setting(means=means, **options | changes)


def _plan(policy: Policy, setting: Setting, quick: bool) -> Iterator[_Trials]:
    """The start of the real problem; then rare broadcasts or a long graph, for leaks to show."""
    horizon, real = setting.problem.horizon, _stand_in(setting)
    laps = 1 if quick else 4
    count = laps * min(real.problem.n_agents, 24)
    starts = [start for start in (3, 14, 31, 47, 66, 85, 0) if start < horizon]
    yield _Trials(Probe(real, _SHORT_RUN), starts, count)

    slow_news: dict[str, Any] = {}
    if policy.communication == "broadcast":
        slow_news["sync_period"] = _LONG_RUN + 1
    elif policy.communication == "neighbours":
        slow_news["graph"] = "path"
    starts = [start for start in ((0,) if quick else (0, 1, 40)) if start < horizon]
    yield _Trials(Probe(_stand_in(setting, **slow_news), _SHORT_RUN), starts, count)
    if horizon > _SHORT_RUN:
        # A leak may begin at some share of the horizon, or in some late round.
        yield _Trials(
            Probe(_stand_in(setting, horizon=_SHORT_RUN, **slow_news), _SHORT_RUN), (1,), 2
        )
        rounds = min(horizon, 2000 if quick else _LONG_RUN)
        yield _Trials(Probe(_stand_in(setting, **slow_news), rounds), (rounds // 2, 1), 2 * laps)
