"""The rows and columns of a file's matrix that are neither agents nor arms."""

import re

import numpy as np

from fmab_gym.arrays import Array, Bools, Floats
from fmab_gym.data.cells import DASHES, is_text
from fmab_gym.data.notes import AGENTS, ARMS, Notes
from fmab_gym.data.outliers import are_whole, find_outliers
from fmab_gym.data.summaries import (
    Lines,
    ask_about_summaries,
    find_partial_summaries,
    find_summaries,
)
from fmab_gym.data.words import names_amount, names_deviation, names_statistic, split_camel_case

_REMARKS = re.compile(r"(?i)notes?|remarks?|comments?")


def prune(
    cells: Array, values: Floats, labels: list[list[str]], notes: Notes, allows_gaps: bool
) -> list[Bools]:
    """Return a mask of the agents that stay and one of the arms, or raise a question about some.

    Args:
        cells: The agents x arms matrix as the file has it.
        values: Its numbers, with NaN for a cell that has none.
        labels: The agents' labels and the arms'. Where the file has none, they are positions.
        notes: What the user chose to keep. It is told what is left out.
        allows_gaps: Whether a cell may be empty. If not, that error comes before any question.
    """
    kept = [np.ones(size, bool) for size in values.shape]

    def lines_of(axis: int, table: Array = values) -> Lines:
        rest = table[np.ix_(*kept)]
        return Lines(np.array(labels[axis], object)[kept[axis]].tolist(), rest.T if axis else rest)

    def drop(axis: int, positions: list[int]) -> None:
        kept[axis][np.flatnonzero(kept[axis])[positions]] = False

    # Remarks and summaries are looked for only where there are labels.
    axes = [axis for axis in (ARMS, AGENTS) if axis not in notes.unlabelled]
    for axis in axes if np.isnan(values).any() and not np.isnan(values).all() else ():
        (names, lines, *_), texts = lines_of(axis), lines_of(axis, cells).values
        may_be_unheld = allows_gaps and axis == ARMS
        remarks = [
            at
            for at in np.flatnonzero(np.isnan(lines).any(axis=1)).tolist()
            if names[at] not in notes.keep
            and (
                _is_remarks(names[at], texts[at], lines[at], np.isnan(lines[at:]).all())
                or (_is_dashes(texts[at]) and not may_be_unheld)
            )
        ]
        drop(axis, remarks)
        notes.leave_out([names[at] for at in remarks], "which holds remarks and no means")
    for axis in [*axes, *axes]:  # a summary of one axis can hide one of the other
        drop(axis, find_summaries(lines_of(axis), notes))
    is_empty = np.isnan(values[np.ix_(*kept)])
    if is_empty.all() or (is_empty.any() and not allows_gaps):
        return kept
    for axis in axes:
        drop(axis, find_partial_summaries(lines_of(axis), axis, notes))
    for axis in (ARMS, AGENTS):
        _ask_about_other_kinds(lines_of(axis), axis, notes)
    for axis in axes:
        ask_about_summaries(lines_of(axis), axis, notes)
    return kept


def _is_remarks(label: str, cells: Array, values: Floats, ends_the_table: np.bool_) -> bool:
    texts = [text for cell in cells if isinstance(cell, str) and is_text(text := cell.strip())]
    if _REMARKS.fullmatch(label):
        return True
    if not np.isnan(values).all() or any(re.match(r"[-+<>#]?\d|#", text) for text in texts):
        return False  # a mean with a unit, or a spreadsheet's error, is a bad cell
    return bool(texts or not label or (ends_the_table and all(cell == "" for cell in cells)))


def _is_dashes(cells: Array) -> bool:
    """Return whether a line has dashes and nothing else, as a row of no units does."""
    written = {str(cell).strip() for cell in cells} - {""}
    return bool(written) and written <= DASHES


def _ask_about_other_kinds(lines: Lines, axis: int, notes: Notes) -> None:
    """Ask about the lines that may hold deviations, counts, ids or sizes.

    One question names them all, so that the user need not answer several in turn.
    """
    labels = lines.labels
    deviations = [at for at in _named_deviations(lines, axis) if labels[at] not in notes.keep]
    reasons = dict.fromkeys(deviations, "is named like a deviation, not a mean")
    # A table that has deviations is likely to have counts, whatever their numbers are.
    amounts = _named_amounts(lines, is_name_enough=bool(deviations))
    reasons = dict.fromkeys(amounts, "looks like counts or years, not means") | reasons
    reasons = find_outliers(lines.values, are_arms=axis == ARMS) | reasons
    doubted = [at for at in sorted(reasons) if labels[at] not in notes.keep]
    if doubted:
        raise notes.doubt([labels[at] for at in doubted], labels, axis, reasons[doubted[0]])


def _named_deviations(lines: Lines, axis: int) -> list[int]:
    """Return the positions of the lines whose names say that they are deviations."""
    labels = lines.labels
    if all(re.fullmatch("[A-Z]{2}", label) for label in labels):
        return []  # SE and SD are places here.
    named = [at for at, label in enumerate(labels) if names_deviation(label)]
    # One name such as "stdCare" may be an arm's, but "sdOld" and "sdNew" together are not.
    in_camel_case = [
        at for at, label in enumerate(labels) if names_deviation(split_camel_case(label))
    ]
    if len(in_camel_case) > max(1, len(named)):
        named = in_camel_case
    return [
        at
        for at in named
        if not (lines.values[at] < 0).any()
        and (axis == ARMS or all(map(names_statistic, labels[at:])))
    ]


def _named_amounts(lines: Lines, is_name_enough: bool) -> list[int]:
    """Return the positions of the lines that are named like counts, and whose numbers agree.

    With such a name, it is enough that the numbers are whole and that the others' are either
    fractions or of another range.
    """
    is_named = np.array([names_amount(label) for label in lines.labels])
    if is_name_enough:
        return np.flatnonzero(is_named).tolist()
    sizes = np.abs(lines.values)
    is_whole = are_whole(sizes)
    is_suspect = is_named & is_whole & ~np.isnan(sizes).all(axis=1)
    others = sizes[~is_suspect]
    if not (others > 0).any():
        return []
    is_above = np.fmin.reduce(sizes, axis=1) > np.nanmax(others)
    is_below = np.fmax.reduce(sizes, axis=1) < np.nanmin(others)
    has_fractions = not is_whole.all()
    return np.flatnonzero(is_suspect & (is_above | is_below | has_fractions)).tolist()
