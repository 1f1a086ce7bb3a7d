"""Detecting a table's summary rows and columns, such as totals, which are not agents or arms.

Published tables often end in a row such as "Mean", which must not become an agent. But a place may
be called "Somme", and a mean may be called "Keskiarvo". So a line is judged by two signs: its name
(see `words`) and its numbers (see `summary_numbers`). It is left out only if both say that it is a
summary. If only one says so, the user is asked, unless the numbers rule a summary out.

Each of the five rows at the bottom is judged here as if it alone followed the three sites:

    site        oats   rye    barley
    Ash         6.1    5.2    5.9
    Birch       5.0    5.6    5.3
    Cedar       5.8    5.5    6.0
                                       Name   Numbers            Result
    Mean        5.63   5.43   5.73     yes    fit                left out, with a note
    Overall     5.7    5.3    5.8      yes    may be weighted    a question
    Somme       3.1    2.2    7.9      yes    cannot fit         kept, with a note
    Keskiarvo   5.63   5.43   5.73     no     fit                a question
    Dale        5.2    5.9    5.4      no     do not fit         kept

A reader first drops what `find_summaries` and `find_partial_summary` return, and then calls
`ask_about_summaries` on the rest. All three pass over the labels that the user chose to keep.
They take rows or columns alike, as `Lines`, and refer to a line by its position.
"""

from typing import NamedTuple

from fmab_gym.data.labels import PART_SEPARATOR
from fmab_gym.data.lines import Lines
from fmab_gym.data.notes import Notes
from fmab_gym.data.summary_numbers import could_be_summary, fits_closely, fits_named_summary
from fmab_gym.data.words import hints_at_summary, names_statistic, names_summary

# A partial summary skips at most this many lines, and at most half of them.
_MOST_LINES_SKIPPED = 6
# In shorter lines than this, some choice of lines to skip would fit by chance.
_FEWEST_CELLS_IN_PARTIAL_SUMMARY = 3

# A summary with no telling name is looked for at a table's ends, with at most this many statistics
# after it.
_MOST_UNNAMED_STATISTICS = 2
# It is taken to have statistics after it only if that leaves at least this many other lines.
_FEWEST_LINES_BESIDE_STATISTICS = 3

_REASON_LEFT_OUT = "as a summary of the others"


class _ByName(NamedTuple):
    """The positions of a table's lines, sorted by what their names suggest.

    A statistic that follows a named line, such as "LSD" after "Mean", is in neither list.

    Attributes:
        named: The lines that are named like summaries.
        ordinary: The lines that are taken to be agents or arms.
    """

    named: list[int]
    ordinary: list[int]


def find_summaries(lines: Lines, notes: Notes) -> list[int]:
    """Return the summaries that both signs mark and the statistics after them, and add a note.

    A named line may summarise all the ordinary lines, or only those since the last summary:

        Ash           6.1    5.2
        Birch         5.0    5.6
        North total   11.1   10.8   <- This is the sum of Ash and Birch.
        Dale          3.1    4.4
        Elm           3.9    3.0
        South total   7.0    7.4    <- This is the sum of Dale and Elm.
        Mean          4.5    4.6    <- This is the mean of all four.
        LSD (0.05)    0.9    0.3    <- This goes with the summary, whatever its numbers are.
    """
    named, ordinary = _sort_by_name(lines, notes)
    positions: set[int] = set()
    for candidate in named:
        previous = max((position for position in positions if position < candidate), default=-1)
        section = [position for position in ordinary if previous < position < candidate]
        is_grand_summary = fits_named_summary(lines, candidate, ordinary)
        if is_grand_summary or fits_named_summary(lines, candidate, section):
            positions.add(candidate)
            positions.update(_statistics_after(lines, candidate, notes))

    summaries = sorted(positions)
    notes.record_left_out([lines.labels[position] for position in summaries], _REASON_LEFT_OUT)
    return summaries


def find_partial_summary(lines: Lines, axis: int, notes: Notes) -> list[int]:
    """Return `[position]` of a named summary that covers all but a few lines, or else `[]`.

    A leaderboard's average covers its tasks and skips the models' sizes. That gives a size away
    even where it is on the scale of the scores:

        system   Average   read   write   count   billions
        p        50.3      41.2   60.5    49.2    7.2
        q        61.1      55.0   70.1    58.2    34.4
        r        58.4      62.3   51.8    61.1    70.6

    Here the user is asked about "billions". If they keep it, "Average" is returned, with a note.
    If they leave it out, "Average" is a summary of all the rest, and `find_summaries` finds it.
    """
    labels = lines.labels
    named, ordinary = _sort_by_name(lines, notes)
    if len(named) != 1:
        return []  # Several named lines may be subtotals, each of which skips the others' lines.
    if lines.values.shape[1] < _FEWEST_CELLS_IN_PARTIAL_SUMMARY:
        return []

    summary = named[0]
    skipped = [labels[position] for position in _lines_skipped_by(lines, summary, ordinary)]
    if not skipped:
        return []

    doubted = [label for label in skipped if label not in notes.keep]
    if doubted:
        reason = (
            f"is not counted in {labels[summary]!r}, so it may be of another kind than the rest"
        )
        raise notes.question(doubted, labels, axis, reason)
    notes.record_left_out([labels[summary]], _REASON_LEFT_OUT)
    return [summary]


def ask_about_summaries(lines: Lines, axis: int, notes: Notes) -> None:
    """Raise a question about the first line that may be a summary, by its name or its numbers."""
    _ask_about_names(lines, axis, notes)
    _ask_about_numbers(lines, axis, notes)


def _ask_about_names(lines: Lines, axis: int, notes: Notes) -> None:
    """Raise a question about a named line that could be a summary, such as a weighted mean.

    A clear name, such as "Grand mean", counts anywhere. A mere hint, such as "All Saints", counts
    only in the first or the last line.
    """
    labels = lines.labels
    named, ordinary = _sort_by_name(lines, notes)
    for position in named:
        label = labels[position]
        has_clear_name = any(names_summary(part) for part in label.split(PART_SEPARATOR))
        is_at_an_end = position in (0, len(labels) - 1)
        if (has_clear_name or is_at_an_end) and could_be_summary(lines, position, ordinary):
            raise notes.question([label], labels, axis, "is named like a summary of the others")
        if has_clear_name and len(ordinary) > 1:
            notes.add(f"kept {label!r}, whose numbers are not a summary of the others")


def _ask_about_numbers(lines: Lines, axis: int, notes: Notes) -> None:
    """Raise a question about a line at an end of the table that is the others' sum or mean.

    Statistics whose names are not known either may follow it, so each block of a few lines at an
    end is tried. The block's first line is compared with all the lines outside the block.
    """
    labels = lines.labels
    for block in _blocks_at_the_ends(len(labels)):
        candidate = block[0]
        others = [position for position in range(len(labels)) if position not in block]
        has_statistics = len(block) > 1
        if has_statistics and len(others) < _FEWEST_LINES_BESIDE_STATISTICS:
            continue
        if labels[candidate] in notes.keep or not fits_closely(lines, candidate, others):
            continue

        reason = "is the sum or mean of the others"
        if has_statistics:
            reason += ", and what follows it may be statistics"
        raise notes.question([labels[position] for position in block], labels, axis, reason)


def _blocks_at_the_ends(n_lines: int) -> list[range]:
    """Return the positions of the last one, two and three lines, and then those of the first."""
    sizes = [1 + n_statistics for n_statistics in range(_MOST_UNNAMED_STATISTICS + 1)]
    at_the_end = [range(n_lines - size, n_lines) for size in sizes]
    at_the_start = [range(size) for size in sizes]
    return at_the_end + at_the_start


def _sort_by_name(lines: Lines, notes: Notes) -> _ByName:
    """Return the lines that are named like summaries, and those that are agents or arms."""
    named = []
    ordinary = []
    is_after_summary = False
    for position, label in enumerate(lines.labels):
        if label not in notes.keep and not lines.is_raw(position) and hints_at_summary(label):
            named.append(position)
            is_after_summary = True
        elif not (is_after_summary and _is_statistic(label, notes)):
            ordinary.append(position)
            is_after_summary = False
    return _ByName(named, ordinary)


def _is_statistic(label: str, notes: Notes) -> bool:
    """Return whether a line that follows a summary is one of its statistics, such as "SD"."""
    return label not in notes.keep and names_statistic(label)


def _statistics_after(lines: Lines, summary: int, notes: Notes) -> range:
    """Return the positions of the unbroken run of statistics that follows a summary."""
    end = summary + 1
    while end < len(lines.labels) and _is_statistic(lines.labels[end], notes):
        end += 1
    return range(summary + 1, end)


def _lines_skipped_by(lines: Lines, summary: int, ordinary: list[int]) -> list[int]:
    """Return the fewest first and last lines without which `summary` fits the rest, if any."""
    most_skipped = min(_MOST_LINES_SKIPPED, len(ordinary) // 2)
    for n_skipped in range(1, most_skipped + 1):
        n_covered = len(ordinary) - n_skipped
        for start in range(n_skipped + 1):
            end = start + n_covered
            # A summary's name usually allows a loose fit, but among so many subsets one could fit
            # by chance.
            if fits_closely(lines, summary, ordinary[start:end]):
                return ordinary[:start] + ordinary[end:]
    return []
