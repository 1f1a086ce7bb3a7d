"""The check before `tune(into=...)`: a suite gets only settings that were tuned for it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evaluation.results.tuned import Budget
from evaluation.run.plan import Plan, PlannedEntry, PlannedScenario, plan_scenario
from evaluation.store.identity import scenario_key
from evaluation.suites.definition import Suite, SuiteScenario
from evaluation.suites.reading import load_suite
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import to_json_scalar
from policies.factory import as_policy
from policies.harness_api.inspecting import are_made_alike


def require_search_to_match(
    path: Path, entries: Sequence[PlannedEntry], plan: Plan, spent: Budget, max_bits: float | None
) -> None:
    """Raise unless the search has the scenarios, policies, seed, measure and budget of this suite.

    The ranges are left to the user, who may have to widen one whose best value was at its edge.
    """
    suite = plan.suite if plan.suite.path == path.resolve() else load_suite(path)
    if suite.budget not in (None, spent):
        raise FMABError(f"{path} states another budget: change its [tuning], or tune with that")
    for entry in entries:
        difference = _difference(path, suite, entry, plan, max_bits)
        if difference:
            raise FMABError(
                f"this search of {entry.label} on {entry.scenario.label} has {difference}, so its "
                f"winner cannot be written into {path}: tune with --suite {path} and no option "
                "that changes it, or leave out --into"
            )


def _difference(
    path: Path, suite: Suite, entry: PlannedEntry, plan: Plan, max_bits: float | None
) -> str | None:
    """Describe how the entry's search departs from the suite's own, if it does."""
    name = entry.scenario.label
    scenario = _scenario_named(suite, name)
    listed = suite.policies_on(scenario) if scenario else {}
    if scenario is None or entry.label not in listed:
        raise FMABError(
            f"{path} must list {entry.label} among the policies of a scenario with the name "
            f"{name!r}, for its setting to be written there"
        )

    changed = _changed_settings(scenario, entry.scenario)
    if changed:
        return f"other settings than the suite's ({', '.join(changed)})"
    _, policy = as_policy(listed[entry.label])
    if not are_made_alike(entry.policy, policy):
        return "another policy under that name than the suite's"
    if plan.root != suite.defaults.get("seed", 0):
        return "another seed than the suite's"
    headline = entry.scenario.record.headline
    if plan.rank_by not in (None, headline):
        return f"another measure than the suite's, which is {headline}"
    if max_bits is not None:
        return "a limit on bits, which the suite does not have"
    return None


def _scenario_named(suite: Suite, name: str) -> SuiteScenario | None:
    for scenario in suite.scenarios:
        if scenario.name == name:
            return scenario
    return None


def _changed_settings(listed: SuiteScenario, planned: PlannedScenario) -> list[str]:
    """Return the names of the settings in which a planned scenario differs from the suite's."""
    if _plain_values(listed.options) == _plain_values(planned.options):
        return []
    # Options that are written differently may still give the same runs.
    as_listed = plan_scenario(listed.name, listed.options)
    if scenario_key(as_listed.setting) == scenario_key(planned.setting):
        return []

    in_suite = as_listed.record.settings
    in_search = planned.record.settings
    changed = [name for name in in_suite | in_search if in_suite.get(name) != in_search.get(name)]
    return changed or ["the instance"]


def _plain_values(options: dict[str, Any]) -> dict[str, Any]:
    return {name: to_json_scalar(value) for name, value in options.items()}
