"""A plan's entries before any run: which policy can play which scenario, and with what notes.

Each `PlannedEntry` gets an `Entry`, whose arrays have room for all its runs. A policy that does not
fit a scenario, such as one that needs a server where there is none, is skipped there.
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from evaluation.results.entry import Entry, ScenarioRecord
from evaluation.results.tuned import TuningFacts
from evaluation.run.plan import Plan, PlannedEntry
from evaluation.run.provenance import library_versions
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Ints
from fmab_gym.problem.definition import period_of
from policies.check.disclosure import disclosures
from policies.factory import zoo_name
from policies.harness_api.inspecting import notes_on_learning, require_fit, setting_for
from policies.interface.policy import MisfitError, SuitabilityWarning, warn_of_concerns


def empty_entries(
    plan: Plan, command: str, measure_keys: dict[str, str]
) -> dict[PlannedEntry, Entry]:
    """Return an entry with no results for each of the plan's.

    An entry that must be skipped has no seeds, and its one note says why.

    Args:
        plan: The plan.
        command: The shell command or the call that reproduces the plan.
        measure_keys: The key by which a store knows each of the user's measures.
    """
    seeds = plan.seeds
    _check_instances(plan.entries, seeds)
    misfits = _find_misfits(plan.entries, seed=int(seeds[0]))

    # The variants of one policy have one class, and so share their warnings.
    warned_by_class: dict[type, set[str]] = defaultdict(set)
    entries = {}
    for planned in plan.entries:
        if planned in misfits:
            entries[planned] = _skipped_entry(plan, planned, misfits[planned], command)
        else:
            warned = warned_by_class[type(planned.policy)]
            entries[planned] = _entry_to_play(plan, planned, seeds, command, measure_keys, warned)
    return entries


def disclosures_of(planned: PlannedEntry, may_play: bool) -> tuple[str, ...]:
    """Return what a tuned suite's board says that the entry is told, and was developed on.

    If `may_play` is true, an outside policy is watched for one run to see what it reads.
    """
    of_policy = disclosures(planned.policy, planned.scenario.setting, may_play)
    return (*of_policy, *planned.disclosures)


def _check_instances(entries: Sequence[PlannedEntry], seeds: Ints) -> None:
    """Raise if a user's scenario goes wrong for one of the seeds, before any run is played."""
    for scenario in dict.fromkeys(planned.scenario for planned in entries):
        if not scenario.setting.may_draw_badly:
            continue
        for seed in seeds.tolist():
            try:
                scenario.setting.instance(seed)
            except FMABError as error:
                raise FMABError(
                    f"scenario {scenario.label!r}, with seed {seed}: {error}"
                ) from error


def _find_misfits(entries: Sequence[PlannedEntry], seed: int) -> dict[PlannedEntry, MisfitError]:
    """Return the reason for each entry that cannot be played. Raise the first if none can be."""
    misfits = {}
    for planned in entries:
        try:
            require_fit(planned.policy, planned.scenario.setting, seed)
        except MisfitError as error:
            misfits[planned] = error

    if misfits and len(misfits) == len(entries):
        raise next(iter(misfits.values()))
    return misfits


def _skipped_entry(plan: Plan, planned: PlannedEntry, misfit: MisfitError, command: str) -> Entry:
    """Warn that a policy cannot play a scenario, and return an entry with no seeds."""
    record = _scenario_record(plan, planned)
    note = f"skipped {planned.label} on {planned.scenario.label}: {misfit}"
    warnings.warn(note, SuitabilityWarning, stacklevel=2)
    return Entry(
        scenario=record,
        policy=planned.label,
        ranked=False,
        notes=[note],
        command=command,
        versions=library_versions(),
        seeds=plan.seeds[:0],
    )


def _entry_to_play(
    plan: Plan,
    planned: PlannedEntry,
    seeds: Ints,
    command: str,
    measure_keys: dict[str, str],
    warned: set[str],
) -> Entry:
    """Warn of any concerns about a policy on a scenario, and return an entry with room for runs.

    Concerns that are in `warned` give no second warning, and new ones are added to it. Tuning's
    trials give no warnings at all.
    """
    policy = planned.policy
    setting = planned.scenario.setting
    record = _scenario_record(plan, planned)
    problem = setting_for(policy, setting).problem

    concerns = warn_of_concerns(policy, problem, planned.label, plan.is_trial, warned)
    warned.update(concerns)
    notes = [planned.remark] if planned.remark else []
    notes += notes_on_learning(policy, setting.problem)
    notes += concerns

    return Entry(
        scenario=record,
        policy=planned.label,
        ranked=planned.may_rank,
        notes=notes,
        command=command,
        versions=library_versions(),
        seeds=seeds,
        contender=planned.contender,
        series=planned.series,
        sync_period=problem.sync_period if policy.communication == "broadcast" else None,
        disclosures=disclosures_of(planned, may_play=False),
        tuning=TuningFacts(
            in_tuned_suite=plan.suite.is_tuned,
            allowed=plan.budget,
            was_tuned=planned.tuned_from is not None,
            spent=planned.spent,
            is_tunable=_is_tunable(planned),
        ),
        role=planned.role,
        suite=plan.suite.built_in,
        algorithm=zoo_name(policy),
        measure_keys=measure_keys,
    )


def _scenario_record(plan: Plan, planned: PlannedEntry) -> ScenarioRecord:
    """Return the record of an entry's scenario. In a trial it has only the last checkpoint."""
    record = planned.scenario.record
    if plan.is_trial:
        return replace(record, rounds=record.rounds[-1:])
    return record


def _is_tunable(planned: PlannedEntry) -> bool:
    """Return False for a zoo policy with nothing to tune. Any other policy may have something."""
    policy = planned.policy
    if not zoo_name(policy):
        return True
    if policy.params.keys() - {"weights"}:
        return True

    # Only the broadcast's period is left, which is worth tuning where uploads have a cost.
    problem = setting_for(policy, planned.scenario.setting).problem
    has_period = policy.communication == "broadcast" and period_of(problem) > 0
    return has_period and problem.upload_cost > 0
