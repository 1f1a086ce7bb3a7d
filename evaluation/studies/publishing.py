"""Making the runs that ship with a suite, and checking that they still hold."""

import random
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from evaluation.harness import evaluate
from evaluation.results.entry import Entry
from evaluation.results.measures import Wanted
from evaluation.results.published import PublishedEntry
from evaluation.results.run import are_equal
from evaluation.run.loop import play_alone
from evaluation.run.plan import Plan, PlannedEntry, make_plan
from evaluation.store.identity import policy_identity, scenario_key
from evaluation.store.verifying import FAILS, HOLDS, Check
from evaluation.suites import load_suite
from evaluation.suites.archive import (
    PUBLISHED_SUITE,
    archive_path,
    final_measures,
    has_archive,
    read_archive,
    write_archive,
)
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from policies.interface.policy import SuitabilityWarning

Tracks = Sequence[str] | None


def rebuild(suite: str, tracks: Tracks, folder: Path, workers: int | None) -> Iterator[Path]:
    """Play a built-in suite's tracks, and write each one's file of runs. Yield its path.

    Each track's runs are kept in a store of its own under `folder`, and are reused from there.
    """
    for track in load_suite(suite).chosen_tracks(tracks):
        plan = _plan_of(suite, [track])
        keys = {(each.scenario.label, each.label): _keys_of(each) for each in plan.entries}
        board = evaluate(suite=suite, track=track, out=folder / track, workers=workers)
        if board.notes:
            raise FMABError(f"the track {track} cannot be published: {'; '.join(board.notes)}")
        for entry in board.entries:
            entry.role = entry.role._replace(is_rival=True, published_in=suite)
            entry.command = f"fmab leaderboard --rebuild DIR --track {track}"
        path = archive_path(suite, track)
        write_archive(
            path, {each: keys[each.scenario.label, each.policy] for each in board.entries}
        )
        yield path


def verify_published(
    suite: str, tracks: Tracks, scenarios: Sequence[str] | None, runs: int
) -> Iterator[Check]:
    """Replay up to `runs` shipped runs of each entry of a suite, and yield a verdict on each."""
    runs = validate.whole("runs", runs)
    plan = _plan_of(suite, tracks, scenarios)
    name = str(plan.suite.built_in)
    listed = [planned.scenario.listed for planned in plan.entries]
    wanted_tracks = dict.fromkeys(str(each.track) for each in listed if each)
    if not all(has_archive(name, track) for track in wanted_tracks):
        raise FMABError(
            f"{suite} ships no runs: give a folder to verify, or --suite {PUBLISHED_SUITE}"
        )
    labels = {planned.scenario.label for planned in plan.entries}
    shipped = {
        (entry.scenario.label, entry.policy): entry
        for track in wanted_tracks
        for entry in read_archive(name, track)
        if entry.scenario.label in labels
    }
    for planned in plan.entries:
        entry = shipped.pop((planned.scenario.label, planned.label), None)
        if entry is None:
            verdict = FAILS, "the suite lists it, but ships no runs of it"
        elif difference := difference_from_suite(plan, planned, entry):
            verdict = FAILS, difference
        else:
            verdict = _replay(planned, entry, runs)
        yield Check(planned.scenario.label, planned.label, *verdict)
    for scenario, policy in shipped:
        yield Check(scenario, policy, FAILS, "its runs are shipped, but the suite does not list it")


def difference_from_suite(plan: Plan, planned: PlannedEntry, entry: PublishedEntry) -> str | None:
    """Describe how a shipped entry is not what the suite would now play, without playing it."""
    listed = planned.scenario.listed
    assert listed is not None
    scenario, policy = _keys_of(planned)
    if entry.scenario_key != scenario:
        return "its runs are of other settings than the suite's"
    if entry.policy_key != policy:
        return "its runs are of another revision of the policy"
    if not np.array_equal(entry.seeds, plan.seeds):
        return "its seeds are not the suite's"
    anchor = listed.tuned.get(str(listed.anchor), listed.anchor)
    if entry.role.is_anchor != (entry.policy == anchor):
        return "it was shipped with another anchor than the suite's"
    return None


def _replay(planned: PlannedEntry, published: PublishedEntry, runs: int) -> tuple[str, str]:
    # The sample is not seeded, so that nobody can know it ahead.
    rows = sorted(random.sample(range(len(published.seeds)), min(runs, len(published.seeds))))
    record = published.scenario
    replayed = Entry(record, planned.label, True, [], "", {}, published.seeds[rows])
    wanted = Wanted(record.rounds, {})
    for seed in replayed.seeds.tolist():
        # The published entry already has these warnings as its notes.
        with warnings.catch_warnings(action="ignore", category=SuitabilityWarning):
            run = play_alone(planned.label, planned.policy, planned.scenario.setting, wanted, seed)
        replayed.keep([run])
    for measure, values in final_measures(replayed).items():
        for row, now in zip(rows, values, strict=True):
            was = published.per_run[measure][row]
            if not are_equal(measure, np.array(now), np.array(was)):
                seed = published.seeds[row]
                return FAILS, f"a replay of seed {seed} has {measure} {now:.9g}, not {was:.9g}"
    return HOLDS, f"{len(rows):,} of {len(published.seeds):,} runs replayed alike"


def _plan_of(suite: str, tracks: Tracks, scenarios: Sequence[str] | None = None) -> Plan:
    return make_plan(None, scenarios, suite, None, None, {}, track=tracks)


def _keys_of(planned: PlannedEntry) -> tuple[str, str]:
    return scenario_key(planned.scenario.setting), policy_identity(planned.policy).key
