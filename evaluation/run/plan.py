"""From what the user asked for to a checked list of policies on scenarios."""

import time
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evaluation.results.entry import (
    FIRST_TUNING_RUN,
    RUNS_PER_ROOT,
    FixedInstance,
    ScenarioRecord,
    check_root,
)
from evaluation.results.measures import Measure, check_rank_by, checked_measures
from evaluation.results.run import checkpoints
from evaluation.results.tracks import TrackFacts
from evaluation.results.tuned import TUNED, Budget
from evaluation.run.tuned_settings import setting_of, tuned_settings
from evaluation.suites.archive import PUBLISHED_SUITE
from evaluation.suites.definition import Suite, SuiteScenario
from evaluation.suites.reading import load_suite
from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import listed, overridden, parse_spec, plain
from fmab_gym._utils.user_modules import load_attribute
from fmab_gym.arrays import Array, Ints
from fmab_gym.options.setting import Setting, make_setting
from fmab_gym.problem.definition import Problem, fields_of, held_arms, optional_fields
from fmab_gym.problem.scenarios import register_scenario
from policies.factory import as_policy
from policies.harness_api.inspecting import may_record
from policies.interface.policy import Policy

DEFAULT_POLICIES = ("fed-ucb-ue", "gossip-ucb", "pf-ucb")
_IDENTIFIERS = ("fed-elim", "w-cpe")
_FOR_ARM_SETS = ("fed-thompson", "greedy", "local-ucb")
_MOST_CELLS_SHOWN = 10**6


@dataclass(frozen=True, eq=False)
class PlannedScenario:
    label: str
    options: dict[str, Any]
    setting: Setting
    listed: SuiteScenario | None = None  # This is how a suite has it.

    @cached_property
    def record(self) -> ScenarioRecord:
        setting = self.setting
        source, problem = setting.source, setting.problem
        settings: dict[str, Any] = _plain_fields(problem) | {
            "source": source.name,
            "source_params": {key: plain(value) for key, value in source.params.items()},
            "source_notes": list(source.notes),
            "graph": setting.graph_name,
            "instance_seed": setting.instance_seed,
            "shuffle_arms": setting.shuffle_arms,
            "observe_broadcast": setting.observe_broadcast,
        }
        if source.lower_is_better:
            settings["lower_is_better"] = True
        if problem.changes and not setting.draws_change_rounds:
            settings["change_rounds"] = setting.change_rounds.tolist()
        if problem.weights is not None and problem.weights.size > _MOST_CELLS_SHOWN:
            settings["source_notes"].append("its settings list only a corner of the weights")
        if setting.random_sets:
            settings["arm_sets"] = f"random,size={setting.random_sets.size}"
        instance = None
        if setting.has_fixed_means and source.means.size <= _MOST_CELLS_SHOWN:
            drawn = setting.instance(0)
            means = np.where(held_arms(drawn.problem), drawn.local_means, np.nan)
            instance = FixedInstance(
                means if source.scenario else means[:, np.argsort(drawn.arm_order)],  # as labelled
                list(source.agent_labels or map(str, range(problem.n_agents))),
                list(source.arm_labels or map(str, range(problem.n_arms))),
            )
        return ScenarioRecord(self.label, settings, checkpoints(problem.horizon), instance)


def _plain_fields(problem: Problem) -> dict[str, Any]:
    """The faults, and the other options with a default, are listed only where they are used."""
    unused = {field.name for field in fields(problem) if field.default is not MISSING}
    unused -= optional_fields(problem).keys()
    return {
        name: _listed(value) if isinstance(value, np.ndarray) else plain(value)
        for name, value in fields_of(problem).items()
        if name not in unused
    }


def _listed(values: Array) -> list[Any]:
    """Only the corner of a matrix that is too large to show, or for SQLite to hold."""
    shown: list[Any] = (values if values.size <= _MOST_CELLS_SHOWN else values[:3, :3]).tolist()
    return shown


class PlannedEntry(NamedTuple):
    scenario: PlannedScenario
    label: str
    policy: Policy
    contender: str | None = None  # its name in the overall standing, if not the label
    series: str | None = None  # the policy whose swept parameter it is one value of
    remark: str | None = None  # for the board
    may_rank: bool = True
    tuned_from: Policy | None = None  # If it was tuned, this is the policy that the search varied.
    spent: Budget | None = None  # This is what that search had.
    disclosures: tuple[str, ...] = ()  # A tuned suite's board shows these beside the policy's own.
    role: TrackFacts = TrackFacts()


class Plan(NamedTuple):
    entries: list[PlannedEntry]
    runs: int
    root: int
    measures: Mapping[str, Measure]
    rank_by: str | None
    asked_at: float  # This is the clock's time, which all the stages of a search share.
    first_run: int = 0
    suite: Suite = Suite([])

    @property
    def budget(self) -> Budget | None:
        return self.suite.budget

    @property
    def seeds(self) -> Ints:
        return self.root * RUNS_PER_ROOT + self.first_run + np.arange(self.runs)

    @property
    def is_trial(self) -> bool:
        """Trials have seeds that no board reports, and keep final values only."""
        return self.first_run >= FIRST_TUNING_RUN

    @property
    def arguments(self) -> dict[str, Any]:
        """For the command that reproduces it."""
        chosen = {"measures": self.measures or None, "rank_by": self.rank_by}
        return {"runs": self.runs, "seed": self.root} | chosen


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
    """Explicit arguments beat the suite's, which beat the defaults.

    With `as_tuned`, a suite's own policies have the settings that it has chosen for them, whether
    they play by default or are named in `policies`.
    """
    if suite is None and track is not None:
        raise FMABError(f"a track is part of a suite: give one too, such as {PUBLISHED_SUITE}")
    definition = Suite(_requested(scenario)) if suite is None else load_suite(suite)
    chosen = definition.scenarios if suite is None else definition.chosen(track, scenario)
    runs = definition.defaults.get("runs", 200) if runs is None else runs
    seed = definition.defaults.get("seed", 0) if seed is None else seed
    runs = validate.whole("runs", runs, most=limits.MAX_RUNS)
    root, measures = check_root(seed), checked_measures(measures)
    given = {key: value for key, value in options.items() if value is not None}
    given.pop("render_mode", None)  # accepted like any env option, but nothing is drawn

    usual = _IDENTIFIERS if given.get("objective") == "identify" else DEFAULT_POLICIES
    shared = _policies((definition.policies or usual) if policies is None else policies)
    entries, labels = [], []
    for wanted in chosen:
        setup = replace(plan_scenario(wanted.name, wanted.options | given), listed=wanted)
        own = wanted.policies
        if not (own or definition.policies) and setup.setting.problem.arm_sets is not None:
            own = {name: name for name in _FOR_ARM_SETS}
        entrants = _policies(own) if own and policies is None else shared
        planned = [PlannedEntry(setup, label, policy) for label, policy in entrants]
        if as_tuned and wanted.tuned:
            planned = _with_tuned_settings(planned, definition, setup)
        entries += planned
        labels.append(setup.label)
    require_distinct("scenario", labels)
    if not any(may_record(each.policy) for each in entries):  # or only the runs can tell
        check_rank_by(rank_by, measures)
    return Plan(entries, runs, root, measures, rank_by, asked_at=time.time(), suite=definition)


def suites_entries(suite: Suite, scenario: PlannedScenario) -> list[PlannedEntry]:
    """Return the entries that the suite lists for one of its scenarios, as it has tuned them."""
    assert scenario.listed is not None
    policies = _policies(suite.policies_on(scenario.listed))
    entries = [PlannedEntry(scenario, label, policy) for label, policy in policies]
    return _with_tuned_settings(entries, suite, scenario)


def _with_tuned_settings(
    entries: list[PlannedEntry], suite: Suite, scenario: PlannedScenario
) -> list[PlannedEntry]:
    """Put the suite's tuned entry in place of each entry whose policy it has tuned."""
    assert scenario.listed is not None
    settings = tuned_settings(suite, scenario.listed)
    suites_options = scenario.listed.options
    changed = [
        name
        for name, value in scenario.options.items()
        if plain(value) != plain(suites_options.get(name))
    ]
    disclosures = (f"tuned without the {' and '.join(changed)} given here",) if changed else ()
    replaced = []
    for entry in entries:
        setting = setting_of(entry.policy, settings)
        if setting is None:
            replaced.append(entry)
            continue
        has_own_name = entry.label.partition(",")[0] != setting.label.partition(",")[0]
        replaced.append(
            entry._replace(
                label=entry.label if has_own_name else setting.spec,
                contender=(entry.label if has_own_name else setting.label) + TUNED,
                policy=setting.tuned,
                tuned_from=setting.untuned,
                spent=suite.budget,
                disclosures=disclosures,
            )
        )
    require_distinct("policy", [entry.label for entry in replaced])
    return replaced


def plan_scenario(label: str | None, options: dict[str, Any]) -> PlannedScenario:
    spec = options.get("scenario")
    if isinstance(spec, str) and ".py:" in (name := parse_spec(spec)[0]):
        register_scenario(name, load_attribute(*name.rsplit(":", 1)))
    if isinstance(attack := options.get("attack"), str) and ".py:" in attack:
        options = options | {"attack": load_attribute(*attack.rsplit(":", 1))}
    setting = make_setting(**options)
    given = {key: value for key, value in options.items() if value is not None}
    label = overridden(label, given) if label and label == spec else label
    return PlannedScenario(label or setting.source.name, options, setting)


def require_distinct(kind: str, labels: list[str]) -> None:
    for position, label in enumerate(labels):
        if label in labels[:position]:
            raise FMABError(
                f"the {kind} {label!r} is listed twice: drop one, or give them names of their own"
            )


def _requested(scenario: Any) -> list[SuiteScenario]:
    if isinstance(scenario, Mapping):
        named = [(str(name), each) for name, each in scenario.items()]
    else:
        named = [(None, each) for each in listed(scenario)]  # type: ignore[misc]
    if not named:
        raise FMABError("the list of scenarios is empty")
    return [
        SuiteScenario(name, dict(each) if isinstance(each, Mapping) else {"scenario": each})
        for name, each in named
    ]


def _policies(given: Any) -> list[tuple[str, Policy]]:
    if isinstance(given, Mapping):
        labelled = [(str(label), as_policy(each)[1]) for label, each in given.items()]
    else:
        labelled = [as_policy(each) for each in listed(given)]
    if not labelled:
        raise FMABError("the list of policies is empty")
    require_distinct("policy", [label for label, _ in labelled])
    return labelled
