"""Putting a suite's own entries beside the policies that were asked for.

This happens on each scenario that has an anchor. The rivals' runs come with the package where they
apply, and are played otherwise.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from evaluation.results.entry import RUNS_PER_ROOT, Entry
from evaluation.results.published import PublishedEntry
from evaluation.results.tracks import TrackFacts
from evaluation.results.tuned import TUNED, untagged
from evaluation.run.plan import Plan, PlannedEntry, PlannedScenario, entries_of_suite
from evaluation.store.entries import StoredEntry
from evaluation.store.identity import policy_identity, scenario_key, unnumbered
from evaluation.suites.archive import has_archive, read_archive

_RENAMED = " (published)"  # This marks a rival whose name another policy has taken.


class Field(NamedTuple):
    """All that a board will hold."""

    plan: Plan  # These entries are to be played.
    published: list[PublishedEntry]
    notes: list[str]


class _Claim(NamedTuple):
    """The names that an entry takes on a scenario, and the policy that they stand for."""

    scenario: str
    label: str
    name: str
    policy_key: str


def with_rivals(plan: Plan, prefer_published: bool = False) -> Field:
    """Give a plan's entries their parts in the suite's tracks, and add their rivals.

    A rival that the plan already has is played as asked, unless `prefer_published` is set.
    """
    scenarios = list(dict.fromkeys(planned.scenario for planned in plan.entries))
    anchored = [each for each in scenarios if each.listed and each.listed.anchor]
    if not anchored:
        return Field(plan, [], [])
    own = {_claim_of(planned): planned for planned in plan.entries}
    rivals = {
        _claim_of(planned): planned
        for scenario in anchored
        for planned in entries_of_suite(plan.suite, scenario)
    }
    renamed = _names_to_change(own, rivals)
    read = cache(read_archive)
    to_play: list[PlannedEntry] = []
    published: list[PublishedEntry] = []
    replayed = []
    for scenario in scenarios:
        role = _role_on(plan, scenario)
        asked = {claim: each for claim, each in own.items() if each.scenario is scenario}
        others = {claim: each for claim, each in rivals.items() if each.scenario is scenario}
        anchors = [claim for claim in others if _is_anchor(claim, scenario)]
        others = {claim: others[claim] for claim in _not_yet_there(others, asked, renamed)}

        shipped = []
        if role.published_in and role.track and (others or prefer_published):
            place = scenario.label, scenario_key(scenario.setting), plan.root
            shipped = _runs_that_apply(read(role.published_in, role.track), *place, plan.runs)
        if shipped and not plan.measures:
            asked = {} if prefer_published else asked
            others = {}
            published += _beside(shipped, asked, renamed)
        elif role.published_in and others:
            replayed.append(scenario.label)

        for claim, planned in asked.items():
            to_play.append(planned._replace(role=role._replace(is_anchor=claim in anchors)))
        for claim, planned in others.items():
            planned = planned._replace(
                role=role._replace(is_anchor=claim in anchors, is_rival=True)
            )
            if claim.name in renamed:
                planned = planned._replace(
                    label=claim.label + _RENAMED, contender=claim.name + _RENAMED + TUNED
                )
            to_play.append(planned)
    notes = _notes_on(published)
    if replayed:
        notes.append(
            f"the rivals on {', '.join(replayed)} were played here, since their published runs "
            "are only for the suite's own seed, options and measures, and its number of runs"
        )
    return Field(plan._replace(entries=to_play), published, notes)


def rivals_of_stored(stored: Sequence[StoredEntry]) -> tuple[list[PublishedEntry], list[str]]:
    """Return the published entries that belong beside a store's current ones, and notes on them."""
    read = cache(read_archive)
    shipped: dict[str, list[PublishedEntry]] = {}
    for each in stored:
        suite, track = each.role.published_in, each.role.track
        if suite and track and each.scenario not in shipped and has_archive(suite, track):
            beside = [other for other in stored if other.scenario == each.scenario]
            runs = max(other.details["runs"] for other in beside)
            place = each.scenario, each.keys.scenario, each.root
            shipped[each.scenario] = _runs_that_apply(read(suite, track), *place, runs)
    own = [
        _Claim(each.scenario, each.policy, untagged(each.name), unnumbered(each.keys.policy))
        for each in stored
        if each.details["runs"]
    ]
    candidates = [entry for entries in shipped.values() for entry in entries]
    renamed = _names_to_change(own, map(_claim_of_published, candidates))
    published = _beside(candidates, own, renamed)
    return published, _notes_on(published)


def in_order(entries: Sequence[Entry], scenarios: Iterable[str]) -> list[Entry]:
    """Return the entries grouped by scenario, in the order of these labels."""
    places = {label: place for place, label in enumerate(dict.fromkeys(scenarios))}
    return sorted(entries, key=lambda entry: places[entry.scenario.label])


def _role_on(plan: Plan, scenario: PlannedScenario) -> TrackFacts:
    """Return the facts that all entries on the scenario share."""
    if scenario.listed is None or scenario.listed.track is None:
        return TrackFacts()
    track = scenario.listed.track
    names = tuple(str(each.name) for each in plan.suite.chosen(track))
    suite = plan.suite.built_in
    is_published = suite is not None and has_archive(suite, track)
    return TrackFacts(track, names, published_in=suite if is_published else None)


def _is_anchor(rival: _Claim, scenario: PlannedScenario) -> bool:
    return scenario.listed is not None and rival.name == scenario.listed.anchor


def _runs_that_apply(
    entries: Sequence[PublishedEntry], label: str, key: str, root: int, runs: int
) -> list[PublishedEntry]:
    """Return the entries that have the very runs of this setting and seed, cut to that many."""
    return [
        entry.first(runs)
        for entry in entries
        if (entry.scenario.label, entry.scenario_key) == (label, key)
        and entry.seeds[0] // RUNS_PER_ROOT == root
        and 0 < runs <= len(entry.seeds)
    ]


def _names_to_change(own: Iterable[_Claim], rivals: Iterable[_Claim]) -> set[str]:
    """Return the names of the rivals that share a name or a label with another policy."""
    own = list(own)
    return {
        rival.name
        for rival in rivals
        for claim in own
        if claim.scenario == rival.scenario
        and (claim.name == rival.name or claim.label == rival.label)
        and claim != rival
    }


def _not_yet_there(
    rivals: Iterable[_Claim], own: Iterable[_Claim], renamed: set[str]
) -> list[_Claim]:
    """Leave out the rivals that were asked for. One that is renamed stays on every scenario."""
    own = set(own)
    return [rival for rival in rivals if rival not in own or rival.name in renamed]


def _beside(
    shipped: Sequence[PublishedEntry], own: Iterable[_Claim], renamed: set[str]
) -> list[PublishedEntry]:
    """Return the published entries that go beside these others, each under a name that is free."""
    claims: Mapping[_Claim, PublishedEntry] = {_claim_of_published(each): each for each in shipped}
    entries = []
    for claim in _not_yet_there(claims, own, renamed):
        entry = claims[claim]
        if claim.name in renamed:
            contender = claim.name + _RENAMED + TUNED
            entry = replace(entry, policy=claim.label + _RENAMED, contender=contender)
        entries.append(entry)
    return entries


def _claim_of(planned: PlannedEntry) -> _Claim:
    name = untagged(planned.contender or planned.label)
    return _Claim(planned.scenario.label, planned.label, name, policy_identity(planned.policy).key)


def _claim_of_published(entry: PublishedEntry) -> _Claim:
    return _Claim(entry.scenario.label, entry.policy, untagged(entry.name), entry.policy_key)


def _notes_on(published: Sequence[PublishedEntry]) -> list[str]:
    if not any(entry.is_cut for entry in published):
        return []
    return [
        "the published entries are cut to the runs that were played here, but their curves, and "
        "their regret by agent, are those of all their runs"
    ]
