"""Whether a line's numbers are the sum or the mean of other lines.

`summaries` decides what to do about a line, and this module does the arithmetic for it. There are
three tests, from the strictest to the loosest:

    fits_closely         The numbers alone show a summary, so the line needs no telling name.
    fits_named_summary   The numbers are good enough to confirm a summary's name.
    could_be_summary     The numbers do not rule a summary out.

Printed numbers are rounded, so a summary never fits exactly. The tolerance comes from the digits
that are shown. The mean of 6.1, 5.0 and 5.8 is 5.633, but each of those may be off by 0.05, and a
printed "5.67" may be off by 0.005. So "5.67" fits, since it is within 0.055, and "5.69" does not.
"""

from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.data.lines import Lines

# These bound the work on a large table: only its first cells are looked at.
_MOST_CELLS_COMPARED = 64
_MOST_CELLS_FOR_PRECISION = 10_000

# A named line need fit in only this share of its cells, since a statistic may cross it. The cell
# where the row "Mean" meets the column "LSD" is no mean of anything.
_SHARE_THAT_MUST_FIT = 0.75
# A cell is evidence only if its scale is over this many tolerances. If not, any line would fit.
_TOLERANCES_IN_A_TELLING_SCALE = 4
# Rounding errors seldom reach the tolerance, so in a close fit they average at most this share.
_MEAN_SHARE_OF_TOLERANCE = 0.5
# The rounding errors of n terms partly cancel, so a sum may be off by this many times sqrt(n) of
# one term's error.
_SUM_ERROR_FACTOR = 2
# A summary's count may be the mean of the others' counts, rounded to a whole number.
_COUNT_ROUNDING = 0.5

# A float has no more decimals than this that could have been printed.
_MOST_DECIMALS = 15
# Floating-point arithmetic leaves errors of up to this share of the largest value.
_RELATIVE_FLOAT_ERROR = 1e-12
# This keeps the tolerance positive where all the values are 0.
_SMALLEST_TOLERANCE = 1e-300
# This widens a tolerance just enough that a value exactly on its edge is inside.
_EDGE_MARGIN = 1 + 1e-9


class _Expectation(NamedTuple):
    """What a line would hold if it were one kind of summary, such as the others' mean.

    Attributes:
        values: The summary in each compared cell.
        tolerance: How far from that a printed value may be, through rounding alone.
        scale: For each cell, how far from the summary an ordinary line might be. For a mean this
            is the others' range, and for a sum it is the sum's own size.
    """

    values: Floats
    tolerance: float
    scale: Floats


def fits_closely(lines: Lines, position: int, others: list[int]) -> bool:
    """Return whether a line is so close to the others' sum or mean that it is hardly by chance.

    The others                  The line     Result
    6.1 5.2, 5.0 5.6, 5.8 5.5   5.63 5.43    True, as their mean.
    6.1 5.2, 5.0 5.6, 5.8 5.5   16.9 16.3    True, as their sum.
    6.1 5.2, 5.0 5.6, 5.8 5.5   5.68 5.48    False, since it only just fits.
    6.1 5.2, 6.1 5.3, 6.2 5.2   6.13 5.23    False, since any of the others would fit too.
    6.1, 5.0, 5.8               5.63         False, since one cell may fit by chance.
    """
    return _fits(lines, position, others, is_named=False)


def fits_named_summary(lines: Lines, position: int, others: list[int]) -> bool:
    """Return whether a line that is named like a summary is the others' sum, mean or median.

    The name is evidence already, so it is enough that most of the cells are within the tolerance.
    """
    return _fits(lines, position, others, is_named=True)


def could_be_summary(lines: Lines, position: int, others: list[int]) -> bool:
    """Return whether a line could be a summary of a kind that cannot be computed from the table.

    A weighted mean lies among the others, and a total of more lines than are shown lies past their
    sum. If the table states counts, they alone decide: no summary has fewer than all of its parts.

        The others                  The line     Result
        6.1 5.2, 5.0 5.6, 5.8 5.5   5.7 5.3      True, as a weighted mean.
        6.1 5.2, 5.0 5.6, 5.8 5.5   30.1 28.4    True, as a total of more lines.
        6.1 5.2, 5.0 5.6, 5.8 5.5   3.1 7.9      False
    """
    if not others:
        return False
    is_compared = _comparable_cells(lines, position, others)
    if lines.counts is not None:
        has_enough = lines.counts[position] >= lines.counts[others].min(axis=0)
        return bool(has_enough[is_compared].all())

    line = lines.values[position, is_compared]
    table = lines.values[others][:, is_compared]
    is_in_range = (np.nanmin(table, axis=0) <= line) & (line <= np.nanmax(table, axis=0))
    is_among_them = is_in_range.sum() >= len(line) / 2
    is_past_their_sum = (np.abs(line) >= np.abs(np.nansum(table, axis=0))).all()
    return bool(is_among_them or is_past_their_sum)


def _comparable_cells(lines: Lines, position: int, others: list[int]) -> Bools:
    """Return a mask of the cells in which the line, and at least one of the others, has a value."""
    others_have_none = np.isnan(lines.values[others]).all(axis=0)
    return np.asarray(~np.isnan(lines.values[position]) & ~others_have_none)


def _fits(lines: Lines, position: int, others: list[int], is_named: bool) -> bool:
    """Return whether a line is some summary of the others, to the digits that are shown."""
    # Without a name, a copy of one other line is just a line with the same means.
    fewest_others = 1 if is_named else 2
    if len(others) < fewest_others or lines.is_raw(position):
        return False
    cells = np.flatnonzero(_comparable_cells(lines, position, others))[:_MOST_CELLS_COMPARED]
    if len(cells) == 0 or not _counts_agree(lines, position, others, cells, is_named):
        return False

    line = lines.values[position, cells]
    table = lines.values[:, cells][others]
    sizes = lines.n_rows if lines.counts is None else lines.counts
    weights = None if sizes is None else sizes[:, cells][others]

    for expected in _expectations(line, table, weights, with_median=is_named):
        errors = np.abs(line - expected.values)
        is_within = errors <= expected.tolerance
        if is_named and is_within.mean() >= _SHARE_THAT_MUST_FIT:
            return True
        is_close = errors.mean() <= _MEAN_SHARE_OF_TOLERANCE * expected.tolerance
        if is_within.all() and is_close and _is_telling(expected, table):
            return True
    return False


def _counts_agree(
    lines: Lines, position: int, others: list[int], cells: Ints, is_named: bool
) -> bool:
    """Return whether a line's counts, if the table states any, are those of a summary.

    They must be the sum of the others' counts or, in a named line, their rounded mean.
    """
    if lines.counts is None:
        return True
    counts = lines.counts[position, cells]
    other_counts = lines.counts[:, cells][others]
    if (counts == other_counts.sum(axis=0)).all():
        return True
    return is_named and bool(np.abs(counts - other_counts.mean(axis=0)).max() <= _COUNT_ROUNDING)


def _expectations(
    line: Floats, table: Floats, weights: Floats | None, with_median: bool
) -> list[_Expectation]:
    """Return each kind of summary of the rows of `table` that `line` might be.

    Args:
        line: The candidate, whose printed digits widen the tolerance.
        table: The other lines, with NaN for an empty cell.
        weights: The number of observations in each cell of `table`, if that is known.
        with_median: Whether the median counts as a summary.
    """
    means = [np.nanmean(table, axis=0)]
    sums = [np.nansum(table, axis=0)]
    if weights is not None:
        weighted_sum = np.nansum(weights * table, axis=0)
        sums.append(weighted_sum)
        means.append(weighted_sum / weights.sum(axis=0))
    if with_median:
        means.append(np.nanmedian(table, axis=0))

    line_error = _rounding_error(line)
    table_error = _rounding_error(table[~np.isnan(table)][:_MOST_CELLS_FOR_PRECISION])
    mean_tolerance = line_error + table_error
    sum_tolerance = line_error + _SUM_ERROR_FACTOR * table_error * np.sqrt(len(table))

    spread = np.nanmax(table, axis=0) - np.nanmin(table, axis=0)
    as_means = [_Expectation(mean, mean_tolerance, scale=spread) for mean in means]
    as_sums = [_Expectation(total, sum_tolerance, scale=np.abs(total)) for total in sums]
    return as_means + as_sums


def _is_telling(expected: _Expectation, table: Floats) -> bool:
    """Return whether a fit to this summary would be evidence, and not a likely accident.

    It must fit in at least two cells where an ordinary line would not. Cells in which the other
    lines have just the same values count as one.
    """
    is_wide_enough = expected.scale > _TOLERANCES_IN_A_TELLING_SCALE * expected.tolerance
    distinct_cells = np.unique(table[:, is_wide_enough], axis=1)
    return bool(distinct_cells.shape[1] > 1)


def _rounding_error(values: Floats) -> float:
    """Return half of the last digit that the values were written with: 0.05 for 6.1 and 5.0."""
    float_error = _RELATIVE_FLOAT_ERROR * np.abs(values).max() + _SMALLEST_TOLERANCE
    error = float_error
    for decimals in range(_MOST_DECIMALS + 1):
        if np.abs(values - values.round(decimals)).max() <= float_error:
            error = max(0.5 * 10.0**-decimals, float_error)
            break
    return float(error * _EDGE_MARGIN)
