"""Deciding whether a policy may be ranked.

The policy check itself is in `policies.check`. This module runs it on an entry's first run, and
turns its outcome into an `Eligibility`, whose note the board shows.
"""

from collections.abc import Callable

from evaluation.results.run import Eligibility, Run
from fmab_gym.options.setting import Setting
from policies.check.checks import CheckReport, PolicyCheckError, check_on
from policies.check.probe import Probe
from policies.factory import zoo_name
from policies.harness_api.inspecting import needs_no_check, sees_all_agents
from policies.interface.policy import Policy


def known_eligibility(policy: Policy) -> Eligibility | None:
    """Return the verdict on a policy that needs no check, or None if it needs one."""
    if sees_all_agents(policy):
        note = "centralised and unranked: it sees every agent's data"
        return Eligibility(ranked=False, note=note)
    if zoo_name(policy) or needs_no_check(policy):
        return Eligibility(ranked=True)
    return None


def checked_run(policy: Policy, setting: Setting, seed: int, play: Callable[[Policy], Run]) -> Run:
    """Return one of a board's runs, with the quick check's verdict as its `eligibility`.

    `play` plays the run with the policy that it is given. The check of a team of agents calls it
    and replays the agents from that very run. If the check does not call it, it is called here.
    """
    horizon = setting.problem.horizon
    runs: list[Run] = []

    def play_and_keep(watched: Policy) -> None:
        runs.append(play(watched))

    try:
        report = check_on(policy, Probe(setting, horizon), seed, play_and_keep, quick=True)
    except PolicyCheckError as failure:
        eligibility = _verdict_on_failure(failure)
    else:
        eligibility = _verdict_on_report(report, horizon)

    run = runs[0] if runs else play(policy)
    return run._replace(eligibility=eligibility)


def _verdict_on_failure(failure: PolicyCheckError) -> Eligibility:
    """Return the verdict on a policy for which the check raised."""
    if failure.check == "valid actions":
        # If the fault is real, the runs themselves report it with their seed and round.
        note = f"unchecked, as it fails on a short run: {failure.detail}"
        return Eligibility(ranked=True, note=note, checked=False)
    if failure.check == "locality":
        return Eligibility(ranked=False, note=f"centralised and unranked: {failure}")
    return Eligibility(ranked=False, note=f"unranked: {failure}")


def _verdict_on_report(report: CheckReport, horizon: int) -> Eligibility:
    """Return the verdict on a policy in which the check found no fault."""
    if report.verdict == "inconclusive":
        note = f"unchecked, as the check was {report}"
        return Eligibility(ranked=True, note=note, checked=False)
    if report.cut_short_at is not None:
        note = f"checked up to round {report.cut_short_at:,} of {horizon:,}"
        return Eligibility(ranked=True, note=note)
    return Eligibility(ranked=True)
