"""Telling totals and means, and the statistics that follow them, from agents and arms.

A line is a row or a column; NaN stands for a cell with no number. A line is left out only if both
its name and its numbers say that it is a summary. With one of those signs alone it is kept if it
cannot be one, and otherwise the user is asked.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Floats
from fmab_gym.data.labels import JOINT
from fmab_gym.data.notes import Notes
from fmab_gym.data.words import hints_at_summary, names_statistic, names_summary

_MOST_CELLS_COMPARED = 64
_MOST_LINES_SKIPPED = 6


class Lines(NamedTuple):
    labels: Sequence[str]
    values: Floats
    counts: Floats | None = None  # of observations, if the table states them
    weights: Floats | None = None  # or of its rows, if each is one observation


def find_summaries(lines: Lines, notes: Notes) -> list[int]:
    """Those that both signs mark, each with the statistics that follow it."""
    labels, found = lines.labels, set[int]()
    named, plain = _named(lines, notes)
    for at in named:
        above = max((each for each in found if each < at), default=-1)
        block = [each for each in plain if above < each < at]  # of a subtotal
        if _sums_up(lines, at, plain) or _sums_up(lines, at, block):
            found.add(at)
            found.update(
                takewhile(
                    lambda each: names_statistic(labels[each]) and labels[each] not in notes.keep,
                    range(at + 1, len(labels)),
                )
            )
    notes.leave_out([labels[at] for at in sorted(found)], "as a summary of the others")
    return sorted(found)


def find_partial_summaries(lines: Lines, axis: int, notes: Notes) -> list[int]:
    """Return the named summaries of all but a few lines, once the user has kept those few.

    A leaderboard's average covers its tasks and skips the models' sizes. That gives a size away
    even where it is on the scale of the scores, so the skipped lines are asked about.
    """
    labels = lines.labels
    named, plain = _named(lines, notes)
    if len(named) != 1 or lines.values.shape[1] < 3:
        return []  # Several may be subtotals, and in two cells some choice of lines fits by chance.
    (summary,) = named
    skipped = [labels[at] for at in _skipped_by(lines, summary, plain)]
    if not skipped:
        return []
    if doubted := [label for label in skipped if label not in notes.keep]:
        why = f"is not counted in {labels[summary]!r}, so it may be of another kind than the rest"
        raise notes.doubt(doubted, labels, axis, why)
    notes.leave_out([labels[summary]], "as a summary of the others")
    return [summary]


def _skipped_by(lines: Lines, summary: int, plain: list[int]) -> list[int]:
    """Return the fewest first and last lines without which `summary` sums up the rest, if any."""
    most = min(_MOST_LINES_SKIPPED, len(plain) // 2)
    for n_skipped in range(1, most + 1):
        for start in range(n_skipped + 1):
            end = len(plain) - n_skipped + start
            if _sums_up(lines, summary, plain[start:end], is_named=False):
                return plain[:start] + plain[end:]
    return []


def ask_about_summaries(lines: Lines, axis: int, notes: Notes) -> None:
    labels, last = lines.labels, len(lines.labels) - 1
    named, plain = _named(lines, notes)
    for at in named:
        is_clear = any(map(names_summary, labels[at].split(JOINT)))
        if (is_clear or at in (0, last)) and _may_sum_up(lines, at, plain):
            raise notes.doubt([labels[at]], labels, axis, "is named like a summary of the others")
        if is_clear and len(plain) > 1:
            notes.add(f"kept {labels[at]!r}, whose numbers are no summary of the others")
    # One with no such name stands first or last, perhaps with a statistic or two after it.
    places = [(at, range(at), range(at, last + 1)) for at in (last, last - 1, last - 2)]
    places += [(0, range(start, last + 1), range(start)) for start in (1, 2, 3)]
    for at, others, block in places:
        if (
            (len(others) > 2 or len(block) == 1)
            and labels[at] not in notes.keep
            and _sums_up(lines, at, list(others), is_named=False)
        ):
            after = ", and what follows it may be statistics" * (len(block) > 1)
            doubted = [labels[each] for each in block]
            raise notes.doubt(doubted, labels, axis, f"is the sum or mean of the others{after}")


def _named(lines: Lines, notes: Notes) -> tuple[list[int], list[int]]:
    """The lines with a summary's name, and those that are surely agents or arms."""
    named, plain, follows = [], [], False
    for at, label in enumerate(lines.labels):
        is_raw = lines.weights is not None and lines.weights[at].max() > 1
        if label not in notes.keep and not is_raw and hints_at_summary(label):
            named.append(at)
            follows = True
        elif not (follows := follows and label not in notes.keep and names_statistic(label)):
            plain.append(at)
    return named, plain


def _sums_up(lines: Lines, at: int, others: list[int], is_named: bool = True) -> bool:
    """Whether the line is the others' sum or mean, to the digits that they were written with."""
    weights = lines.weights if lines.counts is None else lines.counts
    is_raw = lines.weights is not None and lines.weights[at].max() > 1
    cells = np.flatnonzero(~np.isnan(lines.values[at]) & ~np.isnan(lines.values[others]).all(0))
    if len(others) < 2 - is_named or is_raw or not len(cells := cells[:_MOST_CELLS_COMPARED]):
        return False
    line, table = lines.values[at, cells], lines.values[:, cells][others]
    own, theirs = _rounding(line), _rounding(table[~np.isnan(table)][:10_000])
    means, sums = [np.nanmean(table, axis=0)], [np.nansum(table, axis=0)]
    if weights is not None:
        shares = weights[:, cells][others]
        sums.append(np.nansum(shares * table, axis=0))
        means.append(sums[-1] / shares.sum(axis=0))
        is_pooled = (weights[at, cells] == shares.sum(axis=0)).all()
        is_averaged = is_named and np.abs(weights[at, cells] - shares.mean(axis=0)).max() <= 0.5
        if lines.counts is not None and not (is_pooled or is_averaged):
            return False
    if is_named:
        means.append(np.nanmedian(table, axis=0))
    spread = np.nanmax(table, axis=0) - np.nanmin(table, axis=0)
    for summary, slack, scale in [
        *((each, own + theirs, spread) for each in means),
        *((each, own + 2 * theirs * np.sqrt(len(others)), np.abs(each)) for each in sums),
    ]:
        fits = (misses := np.abs(line - summary)) <= slack
        if is_named and fits.mean() >= 0.75:  # a statistic may cross it
            return True
        # Numbers are no sign where any line would fit, or in one cell, or in copies of one.
        is_telling = np.unique(table[:, scale > 4 * slack], axis=1).shape[1] > 1
        if fits.all() and is_telling and misses.mean() <= slack / 2:
            return True
    return False


def _may_sum_up(lines: Lines, at: int, others: list[int]) -> bool:
    """A weighted mean lies among the others, and a total of more lines than are shown past them."""
    if not others:
        return False
    cells = ~np.isnan(lines.values[at]) & ~np.isnan(lines.values[others]).all(axis=0)
    line, table = lines.values[at, cells], lines.values[others][:, cells]
    low, high = np.nanmin(table, axis=0), np.nanmax(table, axis=0)
    is_among = 2 * ((low <= line) & (line <= high)).sum() >= len(line)
    if lines.counts is not None:
        return bool((lines.counts[at] >= lines.counts[others].min(axis=0))[cells].all())
    return bool(is_among or (np.abs(line) >= np.abs(np.nansum(table, axis=0))).all())


def _rounding(values: Floats) -> float:
    """Half of the last digit that they were written with."""
    least = 1e-12 * np.abs(values).max() + 1e-300
    digits = (d for d in range(16) if np.abs(values - values.round(d)).max() <= least)
    return float(max(0.5 * 10.0 ** -next(digits, 300), least) * (1 + 1e-9))
