"""What a board calls each entry across scenarios, and the other words that it answers to."""

from collections.abc import Sequence

from evaluation.results.entry import Entry
from evaluation.results.tuned import TUNED, untagged


def names_across_scenarios(entries: Sequence[Entry]) -> dict[Entry, str]:
    """Return each entry's name in tables and figures, which for a tuned policy is its plain name.

    It keeps its ", tuned" only where the board also has that policy untuned under the plain name.
    """
    untuned = {entry.name for entry in entries if entry.tuning.is_tunable}
    on_scenario = {(entry.scenario.label, entry.name) for entry in entries}
    ambiguous = set()
    for entry in entries:
        plain = entry.name.replace(TUNED, "")
        if plain != entry.name and (
            plain in untuned or (entry.scenario.label, plain) in on_scenario
        ):
            ambiguous.add(entry.name)
    return {
        entry: entry.name if entry.name in ambiguous else entry.name.replace(TUNED, "")
        for entry in entries
    }


def aliases(entry: Entry) -> list[str]:
    """Return the words that a user may pick the entry by, from the most specific."""
    return [
        entry.policy,
        entry.name,
        entry.name.replace(TUNED, ""),
        untagged(entry.name),
        entry.series or entry.policy,
    ]
