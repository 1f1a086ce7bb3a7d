"""Which version of a policy each stored entry played, so that no row of a table mixes two."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from evaluation.store.entries import StoredEntry
from evaluation.store.identity import unnumbered


def version_ages(stored_entries: Sequence[StoredEntry]) -> dict[int, int]:
    """Return, by `asked`, how many versions of its policy came after each current entry's.

    A policy is known by its name across scenarios. It has a new version when its key before tuning
    changes, and when a replay shows that something which no key covers has changed.
    """
    newest_first = sorted(stored_entries, key=attrgetter("asked"), reverse=True)
    hidden_changes = _hidden_changes(newest_first)
    versions_by_name: dict[str, list[tuple[str, int]]] = defaultdict(list)
    ages = {}
    for entry in newest_first:
        if not entry.is_current or not entry.details["runs"]:
            continue
        key = entry.details["untuned_key"]
        changes_before = sum(time < entry.details["asked_at"] for time in hidden_changes[key])
        version = key, changes_before
        versions = versions_by_name[entry.name]
        if version not in versions:
            versions.append(version)
        ages[entry.asked] = versions.index(version)
    return ages


def _hidden_changes(newest_first: Sequence[StoredEntry]) -> dict[str, set[float]]:
    """Return, for each key, when the entries that a replay later superseded were last asked for."""
    changes: dict[str, set[float]] = defaultdict(set)
    newest_keys: dict[tuple[str, int, str], str] = {}
    for entry in newest_first:
        place = entry.keys.scenario, entry.root, unnumbered(entry.keys.policy)
        if newest_keys.setdefault(place, entry.keys.policy) != entry.keys.policy:
            changes[entry.details["untuned_key"]].add(entry.details["asked_at"])
    return changes
