"""Making the runs that ship with a suite, and checking that they still hold."""

import random
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from evaluation.harness import evaluate
from evaluation.results.entry import Entry
from evaluation.results.measures import WhatToMeasure
from evaluation.results.published import PublishedEntry
from evaluation.results.run import are_equal
from evaluation.run.loop import play_alone
from evaluation.run.plan import Plan, PlannedEntry, make_plan
from evaluation.store.identity import policy_identity, scenario_key
from evaluation.store.verifying import FAILS, HOLDS, Check
from evaluation.suites.archive import (
    PUBLISHED_SUITE,
    StoreKeys,
    archive_path,
    final_measures,
    has_archive,
    read_archive,
    write_archive,
)
from evaluation.suites.reading import load_suite
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from policies.interface.policy import SuitabilityWarning

Tracks = Sequence[str] | None


def rebuild(suite: str, tracks: Tracks, folder: Path, workers: int | None) -> Iterator[Path]:
    """Play a built-in suite's tracks, and write each one's file of runs. Yield its path.

    Each track's runs are kept in a store of its own under `folder`, and are reused from there.
    """
    for track in load_suite(suite).chosen_tracks(tracks):
        keys = {
            (planned.scenario.label, planned.label): _store_keys(planned)
            for planned in _plan_of(suite, [track]).entries
        }
        board = evaluate(suite=suite, track=track, out=folder / track, workers=workers)
        if board.notes:
            raise FMABError(f"the track {track} cannot be published: {'; '.join(board.notes)}")

        entries = {}
        for entry in board.entries:
            entry.role = entry.role._replace(is_rival=True, published_in=suite)
            entry.command = f"fmab leaderboard --rebuild DIR --track {track}"
            entries[entry] = keys[entry.scenario.label, entry.policy]
        path = archive_path(suite, track)
        write_archive(path, entries)
        yield path


def verify_published(
    suite: str, tracks: Tracks, scenarios: Sequence[str] | None, runs: int
) -> Iterator[Check]:
    """Replay up to `runs` shipped runs of each entry of a suite, and yield a verdict on each."""
    runs = validate.whole("runs", runs)
    plan = _plan_of(suite, tracks, scenarios)
    shipped = _shipped_entries(suite, plan)

    for planned in plan.entries:
        scenario = planned.scenario.label
        entry = shipped.pop((scenario, planned.label), None)
        if entry is None:
            yield Check(
                scenario, planned.label, FAILS, "the suite lists it, but ships no runs of it"
            )
        elif difference := _difference_from_suite(plan, planned, entry):
            yield Check(scenario, planned.label, FAILS, difference)
        else:
            yield Check(scenario, planned.label, *_replay(planned, entry, runs))

    for scenario, policy in shipped:
        yield Check(scenario, policy, FAILS, "its runs are shipped, but the suite does not list it")


def _shipped_entries(suite: str, plan: Plan) -> dict[tuple[str, str], PublishedEntry]:
    """Return the entries that ship for the plan's scenarios, by scenario and policy."""
    name = str(plan.suite.built_in)
    definitions = [planned.scenario.listed for planned in plan.entries]
    tracks = dict.fromkeys(str(definition.track) for definition in definitions if definition)
    if not all(has_archive(name, track) for track in tracks):
        raise FMABError(
            f"{suite} ships no runs: give a folder to verify, or --suite {PUBLISHED_SUITE}"
        )

    labels = {planned.scenario.label for planned in plan.entries}
    shipped = {}
    for track in tracks:
        for entry in read_archive(name, track):
            if entry.scenario.label in labels:
                shipped[entry.scenario.label, entry.policy] = entry
    return shipped


def _difference_from_suite(plan: Plan, planned: PlannedEntry, entry: PublishedEntry) -> str | None:
    """Describe how a shipped entry is not what the suite would now play, without playing it."""
    definition = planned.scenario.listed
    assert definition is not None
    keys = _store_keys(planned)
    if entry.scenario_key != keys.scenario:
        return "its runs are of other settings than the suite's"
    if entry.policy_key != keys.policy:
        return "its runs are of another revision of the policy"
    if not np.array_equal(entry.seeds, plan.seeds):
        return "its seeds are not the suite's"
    anchor = definition.tuned.get(str(definition.anchor), definition.anchor)
    if entry.role.is_anchor != (entry.policy == anchor):
        return "it was shipped with another anchor than the suite's"
    return None


def _replay(planned: PlannedEntry, published: PublishedEntry, runs: int) -> tuple[str, str]:
    """Play a sample of an entry's shipped runs again, and return the verdict and its reason."""
    n_shipped = len(published.seeds)
    # The sample is not seeded, so that nobody can know it ahead.
    rows = sorted(random.sample(range(n_shipped), min(runs, n_shipped)))
    replayed = Entry(published.scenario, planned.label, True, [], "", {}, published.seeds[rows])
    wanted = WhatToMeasure(published.scenario.rounds, {})
    for seed in replayed.seeds.tolist():
        # The published entry already has these warnings as its notes.
        with warnings.catch_warnings(action="ignore", category=SuitabilityWarning):
            run = play_alone(planned.label, planned.policy, planned.scenario.setting, wanted, seed)
        replayed.keep([run])

    for measure, values in final_measures(replayed).items():
        for row, value in zip(rows, values, strict=True):
            shipped = published.per_run[measure][row]
            if not are_equal(measure, np.array(value), np.array(shipped)):
                seed = published.seeds[row]
                reason = f"a replay of seed {seed} has {measure} {value:.9g}, not {shipped:.9g}"
                return FAILS, reason
    return HOLDS, f"{len(rows):,} of {n_shipped:,} runs replayed alike"


def _plan_of(suite: str, tracks: Tracks, scenarios: Sequence[str] | None = None) -> Plan:
    """Plan the suite's own policies, with its own runs, seed and options."""
    return make_plan(None, scenarios, suite, runs=None, seed=None, options={}, track=tracks)


def _store_keys(planned: PlannedEntry) -> StoreKeys:
    return StoreKeys(scenario_key(planned.scenario.setting), policy_identity(planned.policy).key)
