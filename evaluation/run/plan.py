"""Turning what the user asked for into a plan: a checked list of policies on scenarios.

`make_plan` takes the arguments of `evaluate`, fills in what is missing from the suite and the
defaults, and builds every setting and every policy. Most mistakes are therefore reported here,
before anything is played. Two policies on three scenarios give a `Plan` with six `PlannedEntry`s,
which share three `PlannedScenario`s.

Sweeps and searches start from such a plan, and replace its entries by variants of them.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evaluation.results.entry import FIRST_TUNING_RUN, RUNS_PER_ROOT, ScenarioRecord, check_root
from evaluation.results.measures import Measure, check_rank_by, checked_measures
from evaluation.results.tracks import TrackFacts
from evaluation.results.tuned import TUNED, Budget
from evaluation.run.scenario_record import describe_scenario
from evaluation.run.variants import rebuild_policy, spec_with
from evaluation.suites.archive import PUBLISHED_SUITE
from evaluation.suites.definition import Suite, SuiteScenario
from evaluation.suites.reading import load_suite
from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import as_list, parse_spec, to_json_scalar, with_overrides
from fmab_gym._utils.user_modules import load_attribute
from fmab_gym.arrays import Ints
from fmab_gym.options.setting import Setting, make_setting
from fmab_gym.problem.scenarios import register_scenario
from policies.factory import as_policy
from policies.harness_api.inspecting import are_made_alike, may_record
from policies.interface.policy import Policy

DEFAULT_POLICIES = ("fed-ucb-ue", "gossip-ucb", "pf-ucb")
_DEFAULT_POLICIES_TO_IDENTIFY = ("fed-elim", "w-cpe")
_DEFAULT_POLICIES_FOR_ARM_SETS = ("fed-thompson", "greedy", "local-ucb")
_DEFAULT_RUNS = 200
_DEFAULT_SEED = 0


@dataclass(frozen=True, eq=False)
class PlannedScenario:
    """A scenario whose options have been checked. Two are equal only if they are one object.

    Attributes:
        label: What the board calls it.
        options: The env options that it was made from.
        setting: The result of checking those options.
        listed: The scenario as its suite lists it, before the user's options were applied.
    """

    label: str
    options: dict[str, Any]
    setting: Setting
    listed: SuiteScenario | None = None

    @cached_property
    def record(self) -> ScenarioRecord:
        """The description that a board shows and a store keeps."""
        return describe_scenario(self.label, self.setting)


class PlannedEntry(NamedTuple):
    """One policy on one scenario, before its runs.

    Attributes:
        scenario: Where it plays.
        label: What the board calls the policy on this scenario.
        policy: The policy, of which each run plays a copy.
        contender: Its name across scenarios, as in the overall standing, if that is not its label.
        series: In a sweep, the policy whose swept parameter it is one value of.
        remark: A note for the board.
        may_rank: False if it must be unranked whatever its checks find.
        tuned_from: If it was tuned, the policy that the search varied.
        spent: The budget that this search had.
        disclosures: What a tuned suite's board says of it, beside the policy's own disclosures.
        role: Its part in the suite's tracks.
    """

    scenario: PlannedScenario
    label: str
    policy: Policy
    contender: str | None = None
    series: str | None = None
    remark: str | None = None
    may_rank: bool = True
    tuned_from: Policy | None = None
    spent: Budget | None = None
    disclosures: tuple[str, ...] = ()
    role: TrackFacts = TrackFacts()


class Plan(NamedTuple):
    """Everything that one request is to play.

    Attributes:
        entries: The policies on the scenarios.
        runs: How many runs each entry has.
        root: The root seed. Run r has the seed `root * 2^32 + r`.
        measures: The user's own measures, by name.
        rank_by: The measure to rank on, or None for each scenario's usual one.
        asked_at: The clock's time of the request, which all the stages of a search share.
        first_run: The number of the first run. It is 0 except in tuning's trials.
        suite: The suite that was asked for, or else one that holds only the user's scenarios.
    """

    entries: list[PlannedEntry]
    runs: int
    root: int
    measures: Mapping[str, Measure]
    rank_by: str | None
    asked_at: float
    first_run: int = 0
    suite: Suite = Suite([])

    @property
    def budget(self) -> Budget | None:
        """The suite's budget for tuning, if it states one."""
        return self.suite.budget

    @property
    def seeds(self) -> Ints:
        """The seeds of the runs, which all entries share."""
        return self.root * RUNS_PER_ROOT + self.first_run + np.arange(self.runs)

    @property
    def is_trial(self) -> bool:
        """Whether these are tuning's runs, which no board reports and which keep no curves."""
        return self.first_run >= FIRST_TUNING_RUN

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that the plan has settled, for the command that reproduces it."""
        return {
            "runs": self.runs,
            "seed": self.root,
            "measures": self.measures or None,
            "rank_by": self.rank_by,
        }


def make_plan(
    policies: Any,
    scenario: Any,
    suite: str | Path | None,
    runs: int | None,
    seed: int | None,
    options: Mapping[str, Any],
    measures: Any = None,
    rank_by: str | None = None,
    as_tuned: bool = True,
    track: Any = None,
) -> Plan:
    """Check a request and return its plan.

    Explicit arguments beat the suite's values, which beat the defaults.

    Args:
        policies: The policies, in any form that `evaluate` takes, or None for the default ones.
        scenario: The scenarios, in any form that `evaluate` takes. With a suite, their names.
        suite: A suite's name or file.
        runs: How many runs each entry has.
        seed: The root seed.
        options: Env options for all scenarios. One whose value is None is ignored.
        measures: The user's own measures, by name.
        rank_by: The measure to rank on.
        as_tuned: Whether a suite's own policies get the settings that it has chosen for them,
            both when they play by default and when `policies` names them.
        track: The suite's track or tracks to play.
    """
    if suite is None:
        if track is not None:
            raise FMABError(f"a track is part of a suite: give one too, such as {PUBLISHED_SUITE}")
        definition = Suite(_as_suite_scenarios(scenario))
        scenarios = definition.scenarios
    else:
        definition = load_suite(suite)
        scenarios = definition.chosen(track, scenario)

    if runs is None:
        runs = definition.defaults.get("runs", _DEFAULT_RUNS)
    if seed is None:
        seed = definition.defaults.get("seed", _DEFAULT_SEED)
    runs = validate.whole("runs", runs, most=limits.MAX_RUNS)
    root = check_root(seed)
    measures = checked_measures(measures)

    overrides = _without_none(options)
    # This is accepted like any other env option, but nothing is drawn.
    overrides.pop("render_mode", None)
    entries = _plan_entries(policies, definition, scenarios, overrides, as_tuned)

    # If a policy may record values, `rank_by` may name one of them, and only the runs can tell.
    if not any(may_record(entry.policy) for entry in entries):
        check_rank_by(rank_by, measures)
    return Plan(entries, runs, root, measures, rank_by, asked_at=time.time(), suite=definition)


def plan_scenario(label: str | None, options: dict[str, Any]) -> PlannedScenario:
    """Check a scenario's options, first loading any function that they name as `file.py:name`.

    With no `label`, the scenario is named after the source of its means.
    """
    spec = options.get("scenario")
    if isinstance(spec, str):
        name, _ = parse_spec(spec)
        if _names_a_function(name):
            register_scenario(name, _load_function(name))

    attack = options.get("attack")
    if isinstance(attack, str) and _names_a_function(attack):
        options = options | {"attack": _load_function(attack)}

    setting = make_setting(**options)
    if label and label == spec:
        # A label that is a spec must not show a value that an option has overridden.
        label = with_overrides(label, _without_none(options))
    return PlannedScenario(label or setting.source.name, options, setting)


def policy_variant(planned: PlannedEntry, changes: Mapping[str, Any]) -> PlannedEntry:
    """Return an entry whose policy has some parameters changed, and whose label shows them.

    The new entry is on the same scenario, and its other fields have their defaults. With no
    changes, the result is `planned` itself.
    """
    if not changes:
        return planned
    policy = rebuild_policy(planned.policy, changes, planned.label)
    return PlannedEntry(planned.scenario, spec_with(planned.label, changes), policy)


def entries_of_suite(suite: Suite, scenario: PlannedScenario) -> list[PlannedEntry]:
    """Return the entries that the suite lists for one of its scenarios, as it has tuned them."""
    assert scenario.listed is not None
    policies = _build_policies(suite.policies_on(scenario.listed))
    entries = [PlannedEntry(scenario, label, policy) for label, policy in policies.items()]
    return _with_tuned_settings(entries, suite, scenario)


def require_distinct(kind: str, labels: list[str]) -> None:
    """Raise if a label is listed twice. `kind` says what the labels name, such as "policy"."""
    for position, label in enumerate(labels):
        if label in labels[:position]:
            raise FMABError(
                f"the {kind} {label!r} is listed twice: drop one, or give them names of their own"
            )


def _plan_entries(
    policies: Any,
    suite: Suite,
    suite_scenarios: Sequence[SuiteScenario],
    overrides: Mapping[str, Any],
    as_tuned: bool,
) -> list[PlannedEntry]:
    """Return an entry for each policy on each scenario, whose options `overrides` beats."""
    # These play on every scenario that has no policies of its own.
    if policies is not None:
        shared_policies = _build_policies(policies)
    elif suite.policies:
        shared_policies = _build_policies(suite.policies)
    elif overrides.get("objective") == "identify":
        shared_policies = _build_policies(_DEFAULT_POLICIES_TO_IDENTIFY)
    else:
        shared_policies = _build_policies(DEFAULT_POLICIES)

    entries = []
    scenario_labels = []
    for suite_scenario in suite_scenarios:
        scenario = plan_scenario(suite_scenario.name, suite_scenario.options | dict(overrides))
        scenario = replace(scenario, listed=suite_scenario)
        scenario_labels.append(scenario.label)

        has_arm_sets = scenario.setting.problem.arm_sets is not None
        if policies is None and suite_scenario.policies:
            entrants = _build_policies(suite_scenario.policies)
        elif policies is None and not suite.policies and has_arm_sets:
            entrants = _build_policies(_DEFAULT_POLICIES_FOR_ARM_SETS)
        else:
            entrants = shared_policies

        on_scenario = [PlannedEntry(scenario, label, policy) for label, policy in entrants.items()]
        if as_tuned and suite_scenario.tuned:
            on_scenario = _with_tuned_settings(on_scenario, suite, scenario)
        entries += on_scenario

    require_distinct("scenario", scenario_labels)
    return entries


def _with_tuned_settings(
    entries: list[PlannedEntry], suite: Suite, scenario: PlannedScenario
) -> list[PlannedEntry]:
    """Put the suite's tuned entry in place of each entry whose policy it has tuned."""
    tuned_entries = _tuned_entries(suite, scenario)
    replaced = []
    for entry in entries:
        tuned = _tuned_entry_for(entry.policy, tuned_entries)
        if tuned is None:
            replaced.append(entry)
        elif _without_params(entry.label) == _without_params(str(tuned.contender)):
            replaced.append(tuned)
        else:
            # The user gave the policy a name, which it keeps.
            replaced.append(tuned._replace(label=entry.label, contender=entry.label + TUNED))

    require_distinct("policy", [entry.label for entry in replaced])
    return replaced


def _tuned_entries(suite: Suite, scenario: PlannedScenario) -> list[PlannedEntry]:
    """Return an entry for each policy in the scenario's `tuned` table, with the chosen settings."""
    assert scenario.listed is not None
    listed_specs = suite.policies_on(scenario.listed)
    changed_options = [
        name
        for name, value in scenario.options.items()
        if to_json_scalar(value) != to_json_scalar(scenario.listed.options.get(name))
    ]
    disclosures: tuple[str, ...] = ()
    if changed_options:
        disclosures = (f"tuned without the {' and '.join(changed_options)} given here",)

    entries = []
    for listed_label, tuned_spec in scenario.listed.tuned.items():
        _, untuned = as_policy(listed_specs[listed_label])
        _, tuned_params = parse_spec(tuned_spec)
        variant = policy_variant(PlannedEntry(scenario, tuned_spec, untuned), tuned_params)
        entries.append(
            variant._replace(
                label=tuned_spec,  # The label spells the numbers as the suite's file does.
                contender=listed_label + TUNED,
                tuned_from=untuned,
                spent=suite.budget,
                disclosures=disclosures,
            )
        )
    return entries


def _tuned_entry_for(policy: Policy, tuned_entries: Sequence[PlannedEntry]) -> PlannedEntry | None:
    """Return the entry that was tuned from this policy or, failing that, the one that equals it.

    An outside policy is recognised by its class or its spec, and never as an instance.
    """
    for tuned in tuned_entries:
        assert tuned.tuned_from is not None
        if are_made_alike(policy, tuned.tuned_from):
            return tuned
    for tuned in tuned_entries:
        if are_made_alike(policy, tuned.policy):
            return tuned
    return None


def _without_params(label: str) -> str:
    """Return what a label has before its first comma, as "pf-ucb" of "pf-ucb,enhanced=true"."""
    return label.partition(",")[0]


def _without_none(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _names_a_function(text: str) -> bool:
    """Return whether the text has the form `file.py:name`."""
    return ".py:" in text


def _load_function(text: str) -> Any:
    file, name = text.rsplit(":", 1)
    return load_attribute(file, name)


def _as_suite_scenarios(scenario: Any) -> list[SuiteScenario]:
    """Return the scenarios of a request that has no suite, in the form that a suite gives them."""
    named: list[tuple[str | None, Any]]
    if isinstance(scenario, Mapping):
        named = [(str(name), value) for name, value in scenario.items()]
    else:
        named = [(None, value) for value in as_list(scenario)]
    if not named:
        raise FMABError("the list of scenarios is empty: give at least one")

    scenarios = []
    for name, value in named:
        options = dict(value) if isinstance(value, Mapping) else {"scenario": value}
        scenarios.append(SuiteScenario(name, options))
    return scenarios


def _build_policies(request: Any) -> dict[str, Policy]:
    """Return policies by label, from one policy, a list of them or a dict that names them."""
    if isinstance(request, Mapping):
        labelled = []
        for label, value in request.items():
            _, policy = as_policy(value)
            labelled.append((str(label), policy))
    else:
        labelled = [as_policy(value) for value in as_list(request)]

    if not labelled:
        raise FMABError("the list of policies is empty: give at least one")
    require_distinct("policy", [label for label, _ in labelled])
    return dict(labelled)
