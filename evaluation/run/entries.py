"""A plan's entries before any run: which policy can play which scenario, and with what notes."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evaluation.results.entry import Entry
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


def open_entries(
    plan: Plan, command: str, measure_keys: dict[str, str]
) -> dict[PlannedEntry, Entry]:
    """An entry with no results for each. One that must be skipped has no seeds, and says why."""
    _check_instances(plan.entries, plan.seeds)
    return dict(zip(plan.entries, _empty_entries(plan, command, measure_keys), strict=True))


def _check_instances(entries: Sequence[PlannedEntry], seeds: Ints) -> None:
    """A user's scenario may go wrong for some seed only: find that out before any run."""
    for scenario in dict.fromkeys(planned.scenario for planned in entries):
        for seed in seeds.tolist() if scenario.setting.may_draw_badly else ():
            try:
                scenario.setting.instance(seed)
            except FMABError as error:
                raise FMABError(
                    f"scenario {scenario.label!r}, with seed {seed}: {error}"
                ) from error


def _empty_entries(plan: Plan, command: str, measure_keys: dict[str, str]) -> Iterator[Entry]:
    seeds = plan.seeds
    misfits = _misfits(plan.entries, int(seeds[0]))
    warned: dict[type, set[str]] = defaultdict(set)
    for planned in plan.entries:
        scenario, label, policy = planned[:3]
        record = scenario.record
        record = replace(record, rounds=record.rounds[-1:]) if plan.is_trial else record
        if planned in misfits:
            note = f"skipped {label} on {scenario.label}: {misfits[planned]}"
            warnings.warn(note, SuitabilityWarning, stacklevel=2)
            yield Entry(record, label, False, [note], command, library_versions(), seeds[:0])
            continue
        # Variants of one policy share their warnings, and trials give none.
        known = warned[type(policy)]
        problem = setting_for(policy, scenario.setting).problem
        concerns = warn_of_concerns(policy, problem, label, plan.is_trial, known)
        known.update(concerns)
        learning = notes_on_learning(policy, scenario.setting.problem)
        yield Entry(
            scenario=record,
            policy=label,
            ranked=planned.may_rank,
            notes=[*filter(None, [planned.remark]), *learning, *concerns],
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
            algorithm=zoo_name(policy),
            measure_keys=measure_keys,
        )


def disclosures_of(planned: PlannedEntry, may_play: bool) -> tuple[str, ...]:
    """Return what a tuned suite's board says of the entry. See `policies.check.disclosure`."""
    return (*disclosures(planned.policy, planned.scenario.setting, may_play), *planned.disclosures)


def _is_tunable(planned: PlannedEntry) -> bool:
    """Return false for a zoo policy with nothing to tune. Of other policies that is not known."""
    policy = planned.policy
    if not zoo_name(policy) or policy.params.keys() - {"weights"}:
        return True
    problem = setting_for(policy, planned.scenario.setting).problem
    has_period = policy.communication == "broadcast" and period_of(problem) > 0
    return has_period and problem.upload_cost > 0


def _misfits(entries: Sequence[PlannedEntry], seed: int) -> dict[PlannedEntry, MisfitError]:
    misfits = {}
    for planned in entries:
        try:
            require_fit(planned.policy, planned.scenario.setting, seed)
        except MisfitError as error:
            misfits[planned] = error
    if misfits and len(misfits) == len(entries):
        raise next(iter(misfits.values()))
    return misfits
