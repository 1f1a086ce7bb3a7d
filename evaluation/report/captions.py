"""The sentences below a table of policies by scenarios.

A caption has two parts. The *method* says what the numbers are, and a user's own caption replaces
it. The *warnings* explain the marks in the table and say what may mislead. They are always shown.
"""

from collections import defaultdict
from collections.abc import Sequence

from evaluation.report.selection import Selection
from evaluation.report.tables import IS_UNCHECKED, UNCHECKED, UNRANKED, Cell
from evaluation.report.text import count_range, in_words, printable
from evaluation.results.entry import Entry
from evaluation.results.ranking import near_random_note
from evaluation.results.scores import anchor_among
from evaluation.results.statistics import FEW_RUNS
from evaluation.results.tuned import untagged

# This mark follows a mean that a long tail makes unreliable.
LONG_TAIL = "*"


def describe_method(
    entries: Sequence[Entry], measures: Sequence[str], cells: Sequence[Cell], with_bits: bool
) -> str:
    """Return the sentences that say what a table's numbers are.

    Args:
        entries: The entries in the table.
        measures: The measure of each column of means.
        cells: All the table's cells of numbers.
        with_bits: Whether each mean has its entry's bits under it.
    """
    subject = f"Mean {in_words(measures[0])}" if len(set(measures)) == 1 else "Means"
    sentence = f"{subject} over {count_range([len(entry.seeds) for entry in entries])} runs"
    has_intervals = any(" to " in cell.under for cell in cells)
    if has_intervals:
        sentence += ", with 95% intervals"
    if with_bits:
        sentence += ", and the mean bits sent"
    return (
        f"{sentence}. Bold is the best, and what a paired test cannot separate from it, with "
        "Holm's correction over all pairs of rows."
    )


def describe_anchors(selection: Selection, track: str) -> str:
    """Return a sentence that names a track and its anchors, which need not be among the rows."""
    board = selection.whole
    scenarios_by_anchor: defaultdict[str, list[str]] = defaultdict(list)
    for label in board.tracks[track]:
        anchor = anchor_among(board.by_scenario[label])
        if anchor is not None:
            scenarios_by_anchor[selection.name_of(anchor)].append(selection.name(label))

    if len(scenarios_by_anchor) == 1:
        (name,) = scenarios_by_anchor
        return printable(f"The anchor of the track {track} is {name}.")

    parts = []
    for name, scenarios in scenarios_by_anchor.items():
        parts.append(f"{name} on {' and '.join(scenarios)}")
    return printable(f"The anchors of the track {track} are {', and '.join(parts)}.")


def describe_warnings(selection: Selection, cells: Sequence[Cell]) -> str:
    """Return all the warnings for a table of this selection, given all its cells of numbers."""
    sentences = _explain_marks(selection, cells)
    if any(len(entry.seeds) < FEW_RUNS for entry in selection.part.entries):
        sentences.append(f"Under {FEW_RUNS} runs are too few to trust an interval or a rank.")
    for label in selection.part.by_scenario:
        sentences += _run_warnings(selection, label)
    sentences += _disclosures(selection)
    return printable(" ".join(sentences)).strip()


def _explain_marks(selection: Selection, cells: Sequence[Cell]) -> list[str]:
    """Return a sentence for each kind of mark that the table has."""
    board = selection.part
    sentences = []
    if any(UNRANKED in cell.text for cell in cells):
        sentences.append(f"{UNRANKED} is unranked.")
    if any(UNCHECKED in cell.text for cell in cells):
        sentences.append(f"{UNCHECKED} {IS_UNCHECKED}")
    if any("[earlier " in board.names[entry] for entry in board.entries):
        sentences.append("A row marked [earlier] has an earlier version of its policy.")
    if any(LONG_TAIL in cell.text for cell in cells):
        sentences.append(
            f"{LONG_TAIL} has a long tail: a few runs dominate, or the interval may be too narrow."
        )
    return sentences


def _run_warnings(selection: Selection, label: str) -> list[str]:
    """Return warnings if a scenario's runs are unequal, unfinished, or too short to learn in."""
    entries = selection.part.by_scenario[label]
    scenario = selection.name(label)
    sentences = []

    most_runs = max(len(entry.seeds) for entry in entries)
    shortfalls = [
        f"{selection.name_of(entry)} has {len(entry.seeds):,}"
        for entry in entries
        if len(entry.seeds) < most_runs
    ]
    if shortfalls:
        sentences.append(
            f"{scenario} has unequal runs, whose means cannot be compared: of {most_runs:,}, "
            f"{' and '.join(shortfalls)}."
        )

    for entry in entries:
        if entry.unfinished_runs:
            n_requested = len(entry.seeds) + entry.unfinished_runs
            sentences.append(
                f"{selection.name_of(entry)} on {scenario} is partial, with "
                f"{len(entry.seeds):,} of its {n_requested:,} runs."
            )

    # A policy that has learned shows that the scenario is long enough, even if it is not selected.
    note = near_random_note(selection.whole.by_scenario[label])
    if note:
        sentences.append(f"On {scenario}, {note}.")
    return sentences


def _disclosures(selection: Selection) -> list[str]:
    """Return a sentence for each disclosure, which lists the policies that it applies to."""
    policies_by_disclosure: defaultdict[str, list[str]] = defaultdict(list)
    for entry in selection.part.entries:
        for disclosure in entry.disclosures:
            policies_by_disclosure[disclosure].append(untagged(selection.name_of(entry)))

    sentences = []
    for disclosure, policies in sorted(policies_by_disclosure.items()):
        capitalised = disclosure[0].upper() + disclosure[1:]
        sentences.append(f"{capitalised}: {', '.join(dict.fromkeys(policies))}.")
    return sentences
