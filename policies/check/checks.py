"""`check_policy`, which is to a policy what Gymnasium's `check_env` is to an environment.

A check ends in one of three ways. It raises `PolicyCheckError` if it has found a fault. It reports
"inconclusive" if it could not tell whether the policy leaks data. Otherwise it reports "passed", or
"centralised" for a policy that declares that it sees everything.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

from fmab_gym._jit.freshness import assuming_no_edits
from fmab_gym._utils.errors import CompileError
from fmab_gym.network.tape import WHOLE_ROUNDS
from fmab_gym.options.setting import Setting, make_setting
from policies._runtime.policy import PerAgentPolicy
from policies.check.basics import check_basics
from policies.check.locality import check_team_locality
from policies.check.probe import SEED, Coverage, Inconclusive, PolicyCheckError, Probe, play_through
from policies.check.replay import Play, check_by_replay
from policies.check.rows import check_rows
from policies.check.stand_in import is_large, stand_in_for
from policies.factory import as_policy
from policies.harness_api.inspecting import require_fit, setting_for
from policies.harness_api.playing import yielding_to_ctrl_c
from policies.interface.policy import Policy

__all__ = ["CheckReport", "PolicyCheckError", "check_policy"]

# A check that is not quick plays up to this many rounds of the whole run.
_MAX_ROUNDS = 100_000

_BASICS = "valid actions, determinism, clean reset, unwritten inputs"


@dataclass(frozen=True)
class CheckReport:
    """The result of a policy check that found no fault. It prints as "verdict: detail".

    Attributes:
        verdict: `"passed"`; `"inconclusive"` if the check could not tell whether the policy keeps
            each agent's data local; or `"centralised"` if the policy declares that it does not.
        detail: What was checked, or why locality could not be judged and what to change.
        cut_short_at: The last round that the check covered, or None if that is the horizon.
    """

    verdict: str
    detail: str
    cut_short_at: int | None = None

    def __str__(self) -> str:
        return f"{self.verdict}: {self.detail}"


def check_policy(policy: Any, *, quick: bool = False, **env_options: Any) -> CheckReport:
    """Check that a policy is valid, repeatable and federated.

    The policy must give valid actions, repeat itself under a seed, start clean on a second reset,
    leave its inputs unwritten, and keep each agent's data local. A compiled agent must also do what
    its source does. This catches mistakes, but it is no sandbox.

    Args:
        policy: A spec, or a class or an instance of `Agent` or `Policy`.
        quick: Whether to make fewer trials and replay fewer agents, as `evaluate` does, and to stop
            after 10,000 rounds.
        **env_options: The options of FMAB-v0 that describe the problem to check it on.

    Returns:
        The report, whose verdict is `"passed"`, `"inconclusive"` or `"centralised"`.

    Raises:
        PolicyCheckError: If the policy fails a check. The message names the round and the agents.
        MisfitError: If the policy cannot play this problem.
        FMABError: If the policy cannot be built, or an option is invalid.

    Examples:
        >>> import numpy as np
        >>> from policies import Agent, Policy, PolicyCheckError, check_policy
        >>> class Greedy(Agent):
        ...     def act(self, obs, info):
        ...         return self.argmax(info["broadcast"]["means"])
        >>> check_policy(Greedy, n_agents=3, horizon=20).verdict
        'passed'

        This policy averages the agents' private means in every round, without sending them.

        >>> class Peeks(Policy):
        ...     def act(self, obs, info):
        ...         return np.full(self.problem.n_agents, obs["means"].mean(axis=0).argmax())
        >>> try:
        ...     check_policy(Peeks, quick=True, n_agents=3, horizon=20)
        ... except PolicyCheckError as failure:
        ...     print(failure.check)
        locality
    """
    _, built_policy = as_policy(policy)
    return check_alone(built_policy, make_setting(**env_options), quick)


def check_alone(policy: Policy, setting: Setting, quick: bool) -> CheckReport:
    """Check a policy outside any board, on a run that the check plays for itself."""
    require_fit(policy, setting, SEED)
    setting = setting_to_check(setting_for(policy, setting))

    max_rounds = WHOLE_ROUNDS if quick else _MAX_ROUNDS
    run = Probe(setting, min(setting.problem.horizon, max_rounds))
    play = partial(play_through, probe=run, seed=SEED)
    try:
        return yielding_to_ctrl_c(policy, partial(check_on, policy, run, SEED, play, quick))
    except CompileError as error:
        raise PolicyCheckError("compiled code", str(error)) from None


def setting_to_check(setting: Setting) -> Setting:
    """Return the setting, or a smaller one like it if it is too large to play in plain Python."""
    return stand_in_for(setting) if is_large(setting) else setting


@assuming_no_edits()
def check_on(policy: Policy, run: Probe, seed: int, play: Play, quick: bool) -> CheckReport:
    """Check a policy on a run that the caller plays, so that a board's own run can serve.

    Args:
        policy: The policy, of which only copies are played.
        run: The setting and the number of rounds of that run.
        seed: The seed of that run.
        play: A function that plays that run with a given copy of the policy. It is called once if
            the policy is a team of agents, to tape the run that is replayed, and otherwise never.
        quick: Whether to make fewer trials and replay fewer agents.

    Raises:
        PolicyCheckError: If the policy fails a check.
    """
    problem = run.setting.problem
    short_run = check_basics(policy, run.setting)
    if policy._sees_all_agents:
        return CheckReport("centralised", f"{_BASICS}; it sees all agents, so it is not ranked")

    coverage: Coverage
    try:
        if isinstance(policy, PerAgentPolicy):
            coverage = check_by_replay(policy, short_run, run, seed, play, quick)
        elif policy.batched:
            coverage = check_rows(policy, short_run, run)
        elif problem.n_agents > 1:
            coverage = check_team_locality(policy, run.setting, quick)
        else:
            return CheckReport("passed", f"{_BASICS}; one agent has nobody to leak to")
    except Inconclusive as cause:
        return CheckReport("inconclusive", f"locality could not be judged: {cause}")

    detail = f"{_BASICS}, {coverage.description}"
    last_round = coverage.last_round
    if last_round >= problem.horizon:
        return CheckReport("passed", detail)
    return CheckReport("passed", f"{detail} up to round {last_round:,}", cut_short_at=last_round)
