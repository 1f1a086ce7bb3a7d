"""Deciding whether a policy may be ranked."""

from collections.abc import Callable

from evaluation.results.run import Eligibility, Run
from fmab_gym.options.setting import Setting
from policies.check.checks import PolicyCheckError, check_on
from policies.check.probe import Probe
from policies.factory import zoo_name
from policies.harness_api.inspecting import needs_no_check, sees_all_agents
from policies.interface.policy import Policy


def known_eligibility(policy: Policy) -> Eligibility | None:
    """That of a policy which needs no check."""
    if sees_all_agents(policy):
        return Eligibility(False, "centralised and unranked: it sees every agent's data")
    return Eligibility(True) if zoo_name(policy) or needs_no_check(policy) else None


def checked_run(policy: Policy, setting: Setting, seed: int, play: Callable[[Policy], Run]) -> Run:
    """A board's run, with the quick check's verdict. Agents are replayed from this very run."""
    runs, horizon = [], setting.problem.horizon
    try:
        report = check_on(
            policy, Probe(setting, horizon), seed, lambda own: runs.append(play(own)), quick=True
        )
    except PolicyCheckError as failure:
        verdict = "centralised and unranked" if failure.check == "locality" else "unranked"
        eligibility = Eligibility(False, f"{verdict}: {failure}")
        if failure.check == "valid actions":
            # If the fault is real, the runs themselves report it with their seed and round.
            eligibility = Eligibility(
                True, f"unchecked, as it fails on a short run: {failure.detail}", False
            )
    else:
        eligibility = Eligibility(True)
        if report.verdict == "inconclusive":
            eligibility = Eligibility(True, f"unchecked, as the check was {report}", False)
        elif report.cut_short_at is not None:
            eligibility = Eligibility(
                True, f"checked up to round {report.cut_short_at:,} of {horizon:,}"
            )
    return (runs[0] if runs else play(policy))._replace(eligibility=eligibility)
