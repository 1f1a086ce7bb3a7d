"""What a board calls each entry across scenarios, and the other names that select it.

A tuned policy has other parameters on each scenario, so one entry has several names:

| Where | Example |
|---|---|
| `Entry.policy`, its label on one scenario | `pf-ucb,confidence_scale=0.2` |
| `Entry.name`, its name across scenarios | `pf-ucb, tuned` |
| `Results.names`, what tables and figures show | `pf-ucb` |
"""

from collections.abc import Iterable, Sequence

from evaluation.results.entry import Entry
from evaluation.results.tuned import TUNED, untagged


def names_across_scenarios(entries: Sequence[Entry]) -> dict[Entry, str]:
    """Return each entry's name in tables and figures, which for a tuned policy is its plain name.

    It keeps its ", tuned" only where the board also has that policy untuned under the plain name.
    """
    tunable_names = {entry.name for entry in entries if entry.tuning.is_tunable}
    names_on_scenarios = {(entry.scenario.label, entry.name) for entry in entries}

    needs_tag = set()
    for entry in entries:
        plain = _plain_name(entry)
        is_taken = plain in tunable_names or (entry.scenario.label, plain) in names_on_scenarios
        if plain != entry.name and is_taken:
            needs_tag.add(entry.name)

    names = {}
    for entry in entries:
        names[entry] = entry.name if entry.name in needs_tag else _plain_name(entry)
    return names


def aliases(entry: Entry) -> list[str]:
    """Return the names that a user may select the entry by, the most specific first."""
    return [
        entry.policy,
        entry.name,
        _plain_name(entry),
        untagged(entry.name),
        entry.series or entry.policy,
    ]


def all_aliases(entries: Iterable[Entry]) -> list[str]:
    """Return every name that selects one of these entries, without repeats."""
    names = []
    for entry in entries:
        names += aliases(entry)
    return list(dict.fromkeys(names))


def _plain_name(entry: Entry) -> str:
    """Return the entry's name across scenarios without ", tuned"."""
    return entry.name.replace(TUNED, "")
