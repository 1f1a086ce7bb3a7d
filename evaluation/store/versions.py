"""Which version of a policy each stored entry played, so that no row of a table mixes two.

Suppose that a user plays a policy on two scenarios, edits it, and plays it again on the first
alone. Both scenarios then have a current entry with the policy's name, but the second's is of the
old code. Its age is 1, and `load` names it "NAME [earlier 1]".

A policy is known by its name across scenarios. It has a new version when its key before tuning
changes. It also has one after a *hidden change*, which is when a replay shows that something which
no key covers has changed.
"""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from evaluation.store.entries import History, StoredEntry, newest_first


class _HiddenChange(NamedTuple):
    """A replay's finding that a policy's runs had changed, though its key had not.

    Attributes:
        policy_key: The policy's key before tuning.
        last_unchanged_at: The time when the old runs were last asked for.
        found_at: The time of the request whose replay differed.
    """

    policy_key: str
    last_unchanged_at: float
    found_at: float


def version_ages(stored_entries: Sequence[StoredEntry]) -> dict[int, int]:
    """Return how many versions of its policy came after each current entry's, by its `serial`."""
    change_times = _times_of_hidden_changes(stored_entries)
    versions = History()
    ages = {}
    for entry in newest_first(stored_entries):
        if not entry.is_current or not entry.details["runs"]:
            continue
        key = entry.details["untuned_key"]
        changes_before = [time for time in change_times[key] if time <= entry.details["asked_at"]]
        version = (key, len(changes_before))
        ages[entry.serial] = versions.age_of(entry.name, version)
    return ages


def _times_of_hidden_changes(stored_entries: Sequence[StoredEntry]) -> dict[str, list[float]]:
    """Return, for each policy key, the times at which a replay first found each change."""
    changes = [
        _HiddenChange(entry.details["untuned_key"], *entry.details["changed_between"])
        for entry in stored_entries
        if "changed_between" in entry.details
    ]

    times_by_key: dict[str, list[float]] = defaultdict(list)
    for change in sorted(changes, key=attrgetter("found_at")):
        times = times_by_key[change.policy_key]
        # One change is found again on each scenario that was last played before it.
        is_known = any(time > change.last_unchanged_at for time in times)
        if not is_known:
            times.append(change.found_at)
    return times_by_key
