"""Putting a suite's own entries, its *rivals*, beside the policies that were asked for.

This happens on each scenario that has an anchor, which is the rival that a track's scores are
relative to. The rivals' runs are read from the package if the published ones have this very
setting and seed. Otherwise the rivals are played with the rest.

A policy that was asked for may have a rival's name. If its label and its key are the rival's too,
it is that rival, and appears once. If not, the rival is shown as "NAME (published)" on every
scenario.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeAlias

from evaluation.results.entry import RUNS_PER_ROOT, Entry
from evaluation.results.published import PublishedEntry
from evaluation.results.tracks import TrackFacts
from evaluation.results.tuned import TUNED, untagged
from evaluation.run.plan import Plan, PlannedEntry, PlannedScenario, entries_of_suite
from evaluation.store.entries import StoredEntry
from evaluation.store.identity import policy_identity, scenario_key, without_version
from evaluation.suites.archive import has_archive, read_archive

_RENAMED = " (published)"  # This marks a rival whose name another policy has taken.

# Such a function returns the published entries of a suite and a track.
_ReadArchive: TypeAlias = Callable[[str, str], Sequence[PublishedEntry]]


class Lineup(NamedTuple):
    """All that a board will hold.

    Attributes:
        plan: A plan of the entries that have to be played.
        published: The entries whose runs come from the package.
        notes: Remarks for the board on where the rivals' runs come from.
    """

    plan: Plan
    published: list[PublishedEntry]
    notes: list[str]


class PublishedRivals(NamedTuple):
    """The published entries that belong on a store's board, and the board's notes on them."""

    entries: list[PublishedEntry]
    notes: list[str]


class _Claim(NamedTuple):
    """The names that an entry takes on a scenario, and the policy that they stand for.

    Planned, stored and published entries are compared by their claims.

    Attributes:
        scenario: The scenario's label.
        label: The policy's label there.
        name: Its name across scenarios, without ", tuned" or ", untuned".
        policy_key: Its key.
    """

    scenario: str
    label: str
    name: str
    policy_key: str


def add_rivals(plan: Plan, prefer_published: bool = False) -> Lineup:
    """Add the suite's rivals to a plan, and set each entry's `role` in its track.

    A rival that the plan already has is played as asked. With `prefer_published`, nothing at all is
    played on a scenario whose published runs apply, so set it only for a plan of the suite's own
    policies.
    """
    scenarios = list(dict.fromkeys(planned.scenario for planned in plan.entries))
    anchored = [scenario for scenario in scenarios if scenario.listed and scenario.listed.anchor]
    if not anchored:
        return Lineup(plan, published=[], notes=[])

    all_requested = _by_claim(plan.entries)
    all_rivals: dict[_Claim, PlannedEntry] = {}
    for scenario in anchored:
        all_rivals |= _by_claim(entries_of_suite(plan.suite, scenario))
    renamed = _names_to_change(all_requested, all_rivals)

    read = cache(read_archive)
    to_play: list[PlannedEntry] = []
    published: list[PublishedEntry] = []
    played_despite_archive = []
    for scenario in scenarios:
        role = _role_on(plan, scenario)
        requested = _on_scenario(all_requested, scenario)
        suite_entries = _on_scenario(all_rivals, scenario)
        anchors = [claim for claim in suite_entries if _is_anchor(claim, scenario)]
        missing = _rivals_to_add(suite_entries, requested, renamed)
        rivals = {claim: suite_entries[claim] for claim in missing}

        shipped = []
        if rivals or prefer_published:
            shipped = _published_for_plan(read, plan, scenario, role)
        # The published runs are used unless the user has added measures, which they did not record.
        if shipped and not plan.measures:
            rivals = {}
            if prefer_published:
                requested = {}
            published += _published_beside(shipped, requested, renamed)
        elif role.published_in and rivals:
            played_despite_archive.append(scenario.label)

        for claim, planned in requested.items():
            to_play.append(planned._replace(role=role._replace(is_anchor=claim in anchors)))
        for claim, planned in rivals.items():
            rival_role = role._replace(is_anchor=claim in anchors, is_rival=True)
            rival = _with_free_name(planned, claim, renamed)
            to_play.append(rival._replace(role=rival_role))

    notes = _notes_on_cut_runs(published)
    if played_despite_archive:
        notes.append(
            f"the rivals on {', '.join(played_despite_archive)} were played here, since their "
            "published runs are only for the suite's own seed, options and measures, and its "
            "number of runs"
        )
    return Lineup(plan._replace(entries=to_play), published, notes)


def rivals_of_stored(current: Sequence[StoredEntry]) -> PublishedRivals:
    """Return the published entries that belong beside a store's current ones."""
    read = cache(read_archive)
    shipped: list[PublishedEntry] = []
    scenarios_done = set()
    for stored in current:
        suite = stored.role.published_in
        track = stored.role.track
        if suite and track and stored.scenario not in scenarios_done and has_archive(suite, track):
            scenarios_done.add(stored.scenario)
            on_scenario = [other for other in current if other.scenario == stored.scenario]
            runs = max(other.details["runs"] for other in on_scenario)
            shipped += _entries_that_apply(
                read(suite, track), stored.scenario, stored.keys.scenario, stored.root, runs
            )

    # An entry with no runs was skipped, and takes no name.
    stored_claims = [_claim_of_stored(stored) for stored in current if stored.details["runs"]]
    renamed = _names_to_change(stored_claims, map(_claim_of_published, shipped))
    published = _published_beside(shipped, stored_claims, renamed)
    return PublishedRivals(published, _notes_on_cut_runs(published))


def sort_by_scenario(entries: Sequence[Entry], scenario_labels: Iterable[str]) -> list[Entry]:
    """Return the entries grouped by scenario, in the order in which the labels first appear."""
    positions = {label: position for position, label in enumerate(dict.fromkeys(scenario_labels))}
    return sorted(entries, key=lambda entry: positions[entry.scenario.label])


def _by_claim(entries: Iterable[PlannedEntry]) -> dict[_Claim, PlannedEntry]:
    return {_claim_of_planned(planned): planned for planned in entries}


def _on_scenario(
    entries: dict[_Claim, PlannedEntry], scenario: PlannedScenario
) -> dict[_Claim, PlannedEntry]:
    return {claim: planned for claim, planned in entries.items() if planned.scenario is scenario}


def _role_on(plan: Plan, scenario: PlannedScenario) -> TrackFacts:
    """Return the facts about its track that all entries on the scenario share."""
    if scenario.listed is None or scenario.listed.track is None:
        return TrackFacts()

    track = scenario.listed.track
    scenario_names = tuple(str(listed.name) for listed in plan.suite.chosen(track))
    suite = plan.suite.built_in
    is_published = suite is not None and has_archive(suite, track)
    return TrackFacts(track, scenario_names, published_in=suite if is_published else None)


def _is_anchor(rival: _Claim, scenario: PlannedScenario) -> bool:
    return scenario.listed is not None and rival.name == scenario.listed.anchor


def _published_for_plan(
    read: _ReadArchive, plan: Plan, scenario: PlannedScenario, role: TrackFacts
) -> list[PublishedEntry]:
    """Return the published entries that have the runs which a plan asks for on a scenario."""
    if not (role.published_in and role.track):
        return []
    key = scenario_key(scenario.setting)
    archive = read(role.published_in, role.track)
    return _entries_that_apply(archive, scenario.label, key, plan.root, plan.runs)


def _entries_that_apply(
    archive: Sequence[PublishedEntry], label: str, key: str, root: int, runs: int
) -> list[PublishedEntry]:
    """Return the entries on the scenario with this label, key and root seed, cut to `runs` runs.

    An entry that has fewer runs than that is left out.
    """
    entries = []
    for entry in archive:
        is_same_scenario = entry.scenario.label == label and entry.scenario_key == key
        is_same_root = entry.seeds[0] // RUNS_PER_ROOT == root
        if is_same_scenario and is_same_root and 0 < runs <= len(entry.seeds):
            entries.append(entry.first(runs))
    return entries


def _names_to_change(requested: Collection[_Claim], rivals: Iterable[_Claim]) -> set[str]:
    """Return the names of the rivals that clash with a requested policy on some scenario."""
    return {rival.name for rival in rivals if any(_clash(rival, claim) for claim in requested)}


def _clash(one: _Claim, other: _Claim) -> bool:
    """Return whether two different entries on one scenario share a name or a label."""
    shares_a_name = one.name == other.name or one.label == other.label
    return one.scenario == other.scenario and shares_a_name and one != other


def _rivals_to_add(
    rivals: Iterable[_Claim], requested: Collection[_Claim], renamed: set[str]
) -> list[_Claim]:
    """Return the rivals that were not requested, and each renamed one even where it was."""
    return [rival for rival in rivals if rival not in requested or rival.name in renamed]


def _published_beside(
    shipped: Sequence[PublishedEntry], requested: Collection[_Claim], renamed: set[str]
) -> list[PublishedEntry]:
    """Return the published entries that go beside the requested ones, each under a free name."""
    entries_by_claim = {_claim_of_published(entry): entry for entry in shipped}
    entries = []
    for claim in _rivals_to_add(entries_by_claim, requested, renamed):
        entry = entries_by_claim[claim]
        if claim.name in renamed:
            entry = replace(entry, policy=_new_label(claim), contender=_new_contender(claim))
        entries.append(entry)
    return entries


def _with_free_name(rival: PlannedEntry, claim: _Claim, renamed: set[str]) -> PlannedEntry:
    """Return a rival that is to be played, renamed if a requested policy has taken its name."""
    if claim.name not in renamed:
        return rival
    return rival._replace(label=_new_label(claim), contender=_new_contender(claim))


def _new_label(rival: _Claim) -> str:
    """Return the label of a rival whose name is taken."""
    return rival.label + _RENAMED


def _new_contender(rival: _Claim) -> str:
    """Return the name across scenarios of a rival whose name is taken."""
    return rival.name + _RENAMED + TUNED


def _claim_of_planned(planned: PlannedEntry) -> _Claim:
    name = untagged(planned.contender or planned.label)
    return _Claim(planned.scenario.label, planned.label, name, policy_identity(planned.policy).key)


def _claim_of_stored(stored: StoredEntry) -> _Claim:
    policy_key = without_version(stored.keys.policy)
    return _Claim(stored.scenario, stored.policy, untagged(stored.name), policy_key)


def _claim_of_published(entry: PublishedEntry) -> _Claim:
    return _Claim(entry.scenario.label, entry.policy, untagged(entry.name), entry.policy_key)


def _notes_on_cut_runs(published: Sequence[PublishedEntry]) -> list[str]:
    """Return a note for the board if published entries were cut to fewer runs, and else none."""
    if not any(entry.is_cut for entry in published):
        return []
    return [
        "the published entries are cut to the runs that were played here, but their curves, and "
        "their regret by agent, are those of all their runs"
    ]
