"""Which version of a policy each stored entry played, so that no row of a table mixes two."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter, itemgetter

from evaluation.store.entries import StoredEntry


def version_ages(stored_entries: Sequence[StoredEntry]) -> dict[int, int]:
    """Return how many versions of its policy came after each current entry's.

    The result's keys are the entries' serial numbers, `asked`. A policy is known by its name across
    scenarios. It has a new version when its key before tuning changes, and when a replay shows
    that something which no key covers has changed.
    """
    change_times = _times_of_hidden_changes(stored_entries)
    versions_by_name: dict[str, list[tuple[str, int]]] = defaultdict(list)
    ages = {}
    for entry in sorted(stored_entries, key=attrgetter("asked"), reverse=True):
        if not entry.is_current or not entry.details["runs"]:
            continue
        key = entry.details["untuned_key"]
        changes_before = sum(time <= entry.details["asked_at"] for time in change_times[key])
        version = key, changes_before
        versions = versions_by_name[entry.name]
        if version not in versions:
            versions.append(version)
        ages[entry.asked] = versions.index(version)
    return ages


def _times_of_hidden_changes(stored_entries: Sequence[StoredEntry]) -> dict[str, list[float]]:
    """Return, for each policy key, the times at which a replay first found each change."""
    findings = [
        (entry.details["untuned_key"], *entry.details["changed_between"])
        for entry in stored_entries
        if "changed_between" in entry.details
    ]
    times: dict[str, list[float]] = defaultdict(list)
    for key, last_unchanged, found in sorted(findings, key=itemgetter(2)):
        # One change is found again on each scenario that was last played before it.
        is_known = any(time > last_unchanged for time in times[key])
        if not is_known:
            times[key].append(found)
    return times
