"""`check_policy`: what `check_env` is to an environment."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fmab_gym.setting import Setting, make_setting
from policies.base import Policy, SuitabilityWarning
from policies.checking.locality import RandomnessShiftedError, find_leak, plan_changes
from policies.checking.probe import PolicyCheckError, Snapshot, fresh, observe_run
from policies.registry import as_policy

__all__ = ["CheckReport", "PolicyCheckError", "check_policy"]

_SEED = 0
_SHORT_RUN = 120
_MOST_CELLS = 5000


@dataclass(frozen=True)
class CheckReport:
    """`verdict` is "passed", "inconclusive" (about locality), or "centralised" (as declared)."""

    verdict: str
    detail: str

    def __str__(self) -> str:
        return f"{self.verdict}: {self.detail}"


class _Trials(NamedTuple):
    setting: Setting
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
        plans = list(_plan(policy, setting, quick))
        _check_basics(policy, plans[0].setting)
        basics = "valid actions, determinism, clean reset, unwritten inputs"
        if policy._sees_all_agents:
            return CheckReport("centralised", f"{basics}; it sees all agents, so it is not ranked")
        if setting.problem.n_agents == 1:
            return CheckReport("passed", f"{basics}; one agent has nobody to leak to")
        try:
            trials = _check_locality(policy, plans)
        except RandomnessShiftedError as shift:
            return CheckReport("inconclusive", f"locality could not be judged: {shift}")
    return CheckReport("passed", f"{basics}, locality ({trials} trials)")


def _check_basics(policy: Policy, setting: Setting) -> None:
    first = list(observe_run(fresh(policy), setting, _SEED, guard=True))
    if round_ := _first_difference(first, observe_run(fresh(policy), setting, _SEED)):
        raise PolicyCheckError(
            "determinism",
            f"two runs with one seed differ in round {round_}; draw only from self.rng and "
            "self.uniform, and keep no state in the class or in globals",
        )
    used = fresh(policy)
    list(observe_run(used, setting, _SEED + 1))
    if round_ := _first_difference(first, observe_run(used, setting, _SEED)):
        raise PolicyCheckError(
            "a clean reset",
            f"after a second reset the run differs in round {round_}; make per-run state in reset",
        )


def _first_difference(one: Iterable[Snapshot], other: Iterable[Snapshot]) -> int | None:
    pairs = zip(one, other, strict=True)
    return next((a.round for a, b in pairs if not np.array_equal(a.actions, b.actions)), None)


def _check_locality(policy: Policy, plans: Sequence[_Trials]) -> int:
    leaks, trials = [], 0
    for setting, starts, count in plans:
        try:
            baseline = list(observe_run(fresh(policy), setting, _SEED))
        except PolicyCheckError:
            continue  # it need not cope with the variations that we made up
        # A shift of randomness can pass for a leak, so look for one in every trial first.
        for change in plan_changes(setting, baseline, starts, count):
            leaks.append(find_leak(policy, setting, _SEED, baseline, change))
            trials += 1
    if leak := next(filter(None, leaks), None):
        raise PolicyCheckError("locality", leak)
    return trials


def _plan(policy: Policy, setting: Setting, quick: bool) -> Iterator[_Trials]:
    """Short runs, with rare broadcasts and a long graph so that leaks have time to show."""
    problem = setting.problem
    means = setting.instance(_SEED).local_means
    options: dict[str, Any] = {
        "distribution": "bernoulli" if problem.distribution == "bernoulli" else "gaussian",
        "noise": problem.noise,
        "alpha": problem.alpha,
        "warm_start": problem.warm_start,
        "observe_broadcast": setting.observe_broadcast,
        "graph": problem.graph,
        "sync_period": problem.sync_period,
        "horizon": _SHORT_RUN,
    }
    if means.size > _MOST_CELLS:
        means, options["graph"] = means[:20, :50], "ring"
    laps = 1 if quick else 4
    count = laps * min(len(means), 24)
    yield _Trials(make_setting(means=means, **options), (3, 14, 31, 47, 66, 85, 0), count)

    long_run = min(problem.horizon, 2000 if quick else 10_000)
    if policy.communication == "broadcast":
        options["sync_period"] = max(long_run, _SHORT_RUN) + 1
    elif policy.communication == "neighbours":
        options["graph"] = "path"
    yield _Trials(make_setting(means=means, **options), (0,) if quick else (0, 1, 40), count)
    if long_run > _SHORT_RUN:
        starts = (long_run // 2, 1)
        yield _Trials(
            make_setting(means=means, **options | {"horizon": long_run}), starts, 2 * laps
        )
