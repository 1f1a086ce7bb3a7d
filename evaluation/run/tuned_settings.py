"""The settings that a suite has tuned on a scenario, and the policies that they are for."""

from typing import NamedTuple

from evaluation.suites import Suite, SuiteScenario
from fmab_gym._utils.specs import parse_spec
from policies.hooks import are_made_alike
from policies.interface.policy import Policy
from policies.registry import as_policy, with_params


class TunedSetting(NamedTuple):
    label: str  # The suite lists the policy under this.
    spec: str  # Tuning chose this.
    untuned: Policy
    tuned: Policy

    def is_for(self, policy: Policy) -> bool:
        """Return whether the policy is the one that the suite lists, or its tuned form."""
        return are_made_alike(policy, self.untuned) or are_made_alike(policy, self.tuned)


def tuned_settings(suite: Suite, scenario: SuiteScenario) -> list[TunedSetting]:
    """Build each policy in the scenario's `tuned` table, as it is listed and as it was tuned."""
    listed = scenario.policies or suite.policies or {}
    settings = []
    for label, spec in scenario.tuned.items():
        _, untuned = as_policy(listed[label])
        _, params = parse_spec(spec)
        settings.append(TunedSetting(label, spec, untuned, with_params(untuned, params, spec)))
    return settings
