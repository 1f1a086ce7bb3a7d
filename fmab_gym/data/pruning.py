"""Finding the rows and columns of a file's matrix that are neither agents nor arms.

What is certain is left out with a note, and what is only likely becomes a question:

    site     oats   rye    plots   seen
    units    t/ha   t/ha                    <- A line with no number is left out as remarks.
    Ash      6.1    5.2    120     ok
    Birch    5.0    5.6    85      resown
    Mean     5.55   5.4    102.5            <- A summary is left out (see `summaries`).
                           ^ The user is asked about counts, by name or by `outliers`.

The column "seen" is remarks too. Remarks go first and summaries next, so that neither can upset the
tests that follow.
"""

import re
from itertools import compress

import numpy as np

from fmab_gym.arrays import Array, Bools, Floats
from fmab_gym.data.cells import DASHES, is_text
from fmab_gym.data.lines import Lines, along
from fmab_gym.data.notes import AGENTS, ARMS, Notes
from fmab_gym.data.outliers import are_whole, find_outliers
from fmab_gym.data.summaries import ask_about_summaries, find_partial_summary, find_summaries
from fmab_gym.data.words import names_amount, names_deviation, names_statistic, split_camel_case

# A line with one of these labels is remarks, whatever it holds.
_REMARKS_LABEL = re.compile(r"notes?|remarks?|comments?", re.IGNORECASE)
# This matches the start of text that was meant to be a number: "4kg", "<0.1" or "#DIV/0!".
_FAILED_NUMBER = re.compile(r"[-+<>]?\d|#")
# This matches the code of a country or a state, such as "SE" for Sweden or "SD" for South Dakota.
_PLACE_CODE = re.compile("[A-Z]{2}")

# A summary on one axis can hide one on the other, so both axes are searched a second time.
_SUMMARY_PASSES = 2


class _Remaining:
    """The part of a matrix that has not been dropped yet.

    Positions refer to the remaining lines of an axis, and so change when some are dropped.

    Attributes:
        masks: For `AGENTS` and for `ARMS`, whether each line of the whole matrix remains.
    """

    def __init__(self, cells: Array, values: Floats, agents: list[str], arms: list[str]) -> None:
        self._cells = cells
        self._values = values
        self._labels = (agents, arms)
        self.masks = (np.ones(len(agents), bool), np.ones(len(arms), bool))

    def lines(self, axis: int) -> Lines:
        """Return the labels and the numbers of the remaining lines of an axis."""
        labels = list(compress(self._labels[axis], self.masks[axis]))
        return Lines(labels, along(axis, self._values[np.ix_(*self.masks)]))

    def cells(self, axis: int) -> Array:
        """Return the unparsed cells of the remaining lines of an axis, with a row for each."""
        return along(axis, self._cells[np.ix_(*self.masks)])

    def drop(self, axis: int, positions: list[int]) -> None:
        """Drop the lines at these positions among the remaining ones."""
        mask = self.masks[axis]
        mask[np.flatnonzero(mask)[positions]] = False


def prune(
    cells: Array,
    values: Floats,
    agents: list[str],
    arms: list[str],
    notes: Notes,
    allows_gaps: bool,
) -> tuple[Bools, Bools]:
    """Return a mask of the agents that stay and one of the arms, or raise a question about some.

    Args:
        cells: The agents x arms matrix as the file has it.
        values: Its numbers, with NaN for a cell that has none.
        agents: The agents' labels. Where the file has none, they are positions.
        arms: The arms' labels, or their positions.
        notes: What the user chose to keep. It is told what is left out.
        allows_gaps: Whether a cell may be empty. If not, that error comes before any question.
    """
    remaining = _Remaining(cells, values, agents, arms)
    # Remarks and summaries are looked for only where there are labels.
    labelled_axes = [axis for axis in (ARMS, AGENTS) if axis not in notes.unlabelled_axes]

    has_no_number = np.isnan(values)
    if has_no_number.any() and not has_no_number.all():
        for axis in labelled_axes:
            remaining.drop(axis, _find_remarks(remaining, axis, notes, allows_gaps))
    for _ in range(_SUMMARY_PASSES):
        for axis in labelled_axes:
            remaining.drop(axis, find_summaries(remaining.lines(axis), notes))

    # The caller will refuse a table like this, and its error says more than a question would.
    is_empty = np.isnan(remaining.lines(AGENTS).values)
    if is_empty.all() or (is_empty.any() and not allows_gaps):
        return remaining.masks

    for axis in labelled_axes:
        remaining.drop(axis, find_partial_summary(remaining.lines(axis), axis, notes))
    for axis in (ARMS, AGENTS):
        _ask_about_other_kinds(remaining.lines(axis), axis, notes)
    for axis in labelled_axes:
        ask_about_summaries(remaining.lines(axis), axis, notes)
    return remaining.masks


def _find_remarks(remaining: _Remaining, axis: int, notes: Notes, allows_gaps: bool) -> list[int]:
    """Return the positions of the lines of remarks, units or dashes, and add a note."""
    lines = remaining.lines(axis)
    cells = remaining.cells(axis)
    has_no_number = np.isnan(lines.values)
    # Where gaps are allowed, an arm of dashes is one that no agent holds.
    may_drop_dashes = not (allows_gaps and axis == ARMS)

    remarks = []
    for position in np.flatnonzero(has_no_number.any(axis=1)).tolist():
        label = lines.labels[position]
        if label in notes.keep:
            continue
        is_remarks = _is_remarks(
            label,
            cells[position],
            has_numbers=not has_no_number[position].all(),
            is_past_all_numbers=bool(has_no_number[position:].all()),
        )
        if is_remarks or (may_drop_dashes and _is_dashes(cells[position])):
            remarks.append(position)

    labels = [lines.labels[position] for position in remarks]
    notes.record_left_out(labels, "which holds remarks and no means")
    return remarks


def _is_remarks(label: str, cells: Array, has_numbers: bool, is_past_all_numbers: bool) -> bool:
    """Return whether a line in which some cells are no numbers holds remarks, and not bad means.

    Label             Cells         Result
    notes             3, resown     True, by its label.
    units             t/ha, t/ha    True
    Source: made up   (empty)       True as a footnote, if no later line has a number.
    Ash               6.1, resown   False
    Ash               4kg, 5kg      False, so that the bad cell is reported.
    Ash               NA, NA        False, so that the missing mean is reported.
    """
    if _REMARKS_LABEL.fullmatch(label):
        return True
    if has_numbers:
        return False

    strings = [cell.strip() for cell in cells if isinstance(cell, str)]
    texts = [string for string in strings if is_text(string)]
    if any(map(_FAILED_NUMBER.match, texts)):
        return False
    is_footnote = is_past_all_numbers and all(cell == "" for cell in cells)
    return bool(texts) or not label or is_footnote


def _is_dashes(cells: Array) -> bool:
    """Return whether a line has dashes and nothing else, as a row of no units does."""
    written = {str(cell).strip() for cell in cells} - {""}
    return bool(written) and written <= DASHES


def _ask_about_other_kinds(lines: Lines, axis: int, notes: Notes) -> None:
    """Raise a question about the lines that may hold deviations, counts, ids or sizes.

    One question names them all, so that the user need not answer several in turn.
    """
    labels = lines.labels
    named = _named_deviations(lines, axis)
    deviations = [position for position in named if labels[position] not in notes.keep]
    # A table that has deviations is likely to have counts, whatever their numbers are.
    amounts = _named_amounts(lines, is_name_enough=bool(deviations))

    # A reason that comes from a name is the more specific, so it replaces an earlier one.
    reasons = find_outliers(lines.values, are_arms=axis == ARMS)
    reasons |= dict.fromkeys(amounts, "looks like counts or years, not means")
    reasons |= dict.fromkeys(deviations, "is named like a deviation, not a mean")

    doubted = [position for position in sorted(reasons) if labels[position] not in notes.keep]
    if doubted:
        doubted_labels = [labels[position] for position in doubted]
        raise notes.question(doubted_labels, labels, axis, reasons[doubted[0]])


def _named_deviations(lines: Lines, axis: int) -> list[int]:
    """Return the positions of the lines whose names say that they are deviations.

    A deviation is never negative. Among agents, it must also be followed only by statistics.
    """
    labels = lines.labels
    if all(map(_PLACE_CODE.fullmatch, labels)):
        return []

    named = [position for position, label in enumerate(labels) if names_deviation(label)]
    # One name such as "stdCare" may be an arm's, but "sdOld" and "sdNew" together are not.
    split_labels = map(split_camel_case, labels)
    named_when_split = [
        position for position, label in enumerate(split_labels) if names_deviation(label)
    ]
    if len(named_when_split) > max(1, len(named)):
        named = named_when_split

    deviations = []
    for position in named:
        if (lines.values[position] < 0).any():
            continue
        if axis == ARMS or all(map(names_statistic, labels[position:])):
            deviations.append(position)
    return deviations


def _named_amounts(lines: Lines, is_name_enough: bool) -> list[int]:
    """Return the positions of the lines that are named like counts, and whose numbers agree.

    With such a name, it is enough that the numbers are whole and that the others' are either
    fractions or of another range. With `is_name_enough`, the numbers are not looked at.
    """
    is_named = np.array([names_amount(label) for label in lines.labels])
    if is_name_enough:
        return np.flatnonzero(is_named).tolist()

    magnitudes = np.abs(lines.values)
    is_whole = are_whole(magnitudes)
    is_suspect = is_named & is_whole & ~np.isnan(magnitudes).all(axis=1)
    others = magnitudes[~is_suspect]
    if not (others > 0).any():
        return []

    is_above = np.fmin.reduce(magnitudes, axis=1) > np.nanmax(others)
    is_below = np.fmax.reduce(magnitudes, axis=1) < np.nanmin(others)
    has_fractions = not is_whole.all()
    return np.flatnonzero(is_suspect & (is_above | is_below | has_fractions)).tolist()
