"""The settings that a suite has tuned on a scenario, and the policies that they are for."""

from collections.abc import Sequence
from typing import NamedTuple

from evaluation.suites.definition import Suite, SuiteScenario
from fmab_gym._utils.specs import parse_spec
from policies.factory import as_policy, with_params
from policies.harness_api.inspecting import are_made_alike
from policies.interface.policy import Policy


class TunedSetting(NamedTuple):
    label: str  # The suite lists the policy under this.
    spec: str  # Tuning chose this.
    untuned: Policy
    tuned: Policy


def tuned_settings(suite: Suite, scenario: SuiteScenario) -> list[TunedSetting]:
    """Build each policy in the scenario's `tuned` table, as it is listed and as it was tuned."""
    listed = suite.policies_on(scenario)
    settings = []
    for label, spec in scenario.tuned.items():
        _, untuned = as_policy(listed[label])
        _, params = parse_spec(spec)
        settings.append(TunedSetting(label, spec, untuned, with_params(untuned, params, spec)))
    return settings


def setting_of(policy: Policy, settings: Sequence[TunedSetting]) -> TunedSetting | None:
    """Return the setting that was tuned for this policy or, failing that, the one that it has.

    An outside policy is recognised by its class or its spec, and never as an instance.
    """
    tuned_for_it = [each for each in settings if are_made_alike(policy, each.untuned)]
    already_has = [each for each in settings if are_made_alike(policy, each.tuned)]
    return next(iter(tuned_for_it or already_has), None)
