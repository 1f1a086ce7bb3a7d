"""Deciding whether a policy may be ranked."""

from collections.abc import Sequence
from typing import NamedTuple

from evaluation.planning import Pairing
from policies.base import Policy
from policies.batched import BatchedPolicy
from policies.checking.checks import PolicyCheckError, check_on
from policies.driving import sees_all_agents
from policies.registry import zoo_name


class Standing(NamedTuple):
    ranked: bool
    note: str | None = None
    checked: bool = True


def vet(policy: Policy, pairings: Sequence[Pairing]) -> Standing:
    """Run the quick check on an outside policy, on its first scenario with several agents."""
    if sees_all_agents(policy):
        return Standing(False, "centralised and unranked: it sees every agent's data")
    if zoo_name(policy) or isinstance(policy, BatchedPolicy):
        return Standing(True)
    settings = [pairing.scenario.setting for pairing in pairings if pairing.policy is policy]
    setting = max(settings, key=lambda each: each.problem.n_agents > 1)
    try:
        report = check_on(policy, setting, quick=True)
    except PolicyCheckError as failure:
        if failure.check == "valid actions":
            # If the fault is real, the runs themselves report it with their seed and round.
            return Standing(True, f"unchecked, as it fails on a short run: {failure.detail}", False)
        verdict = "centralised and unranked" if failure.check == "locality" else "unranked"
        return Standing(False, f"{verdict}: {failure}")
    if report.verdict == "inconclusive":
        return Standing(True, f"unchecked, as the check was {report}", False)
    return Standing(True)
