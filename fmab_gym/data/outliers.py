"""Finding, by their numbers alone, the lines of a matrix that do not look like means.

A column of plot counts or of years would become an arm, and most likely the best one. Whatever its
heading is, one of four tests may find it, and then the user is asked about it:

    The line                     The rest                The test that finds it
    11, 12, 13, 14               ratings from 1 to 5     `_running_indexes`
    31, 18, 44, 27               yields near 5.5         `_whole_among_fractions`
    410.5, 388.2, 402.9, 395.1   yields near 5.5         `_far_above`
    12, 30, 8, 17                yields near 7,000       `_far_below`

A line is a row or a column, and NaN stands for an empty cell. Counts, ids, years and sizes, which
are called *amounts* here, are never negative, and are not all between 0 and 1. So only such lines
are ever doubted, which leaves penalties, rates of any size, and a control of zeros and ones alone.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fmab_gym.arrays import Bools, Floats

# These are ratios of magnitudes. Sites and arms often differ a few times over, so scale alone is a
# sign only from _FAR_ABOVE or _FAR_BELOW. A smaller ratio counts together with a second sign.
_APART = 2
_ORDER_OF_MAGNITUDE = 10
_FAR_ABOVE = 20
_FAR_BELOW = 100  # An arm that fails is more common than one that wins by as much.

# These are the chances that means would be whole numbers by accident.
_UNLIKELY = 0.05
_VERY_UNLIKELY = 0.005

_MOST_OUTLIERS = 50  # More lines than this are a second population, and not strays.
_FEWEST_LINES_BELOW_A_GAP = 2  # One line alone does not show what the usual scale is.
_FEWEST_CELLS_FOR_A_SCALE = 2  # A single cell may be very large or very small by chance.
_FEWEST_CELLS_FOR_PROPORTIONS = 3

# These are numbers of cells. A shorter line is never taken for an index, and a long one readily is.
_SHORTEST_INDEX = 3
_LONG_INDEX = 6

_FIRST_YEAR = 1900
_LAST_YEAR = 2100
_LARGEST_ROUNDING = 0.5  # Rounding to a whole number moves a mean by up to this much.


def find_outliers(values: Floats, are_arms: bool) -> dict[int, str]:
    """Return the lines that are of another kind or scale than the rest.

    Args:
        values: The matrix, with a line in each row.
        are_arms: Whether the lines are arms, so that one of them will be taken as the best.

    Returns:
        For the position of each such line, the reason to doubt it, as the end of a sentence.
    """
    tests: list[tuple[Callable[[Floats], Bools], str]] = [
        (_running_indexes, "counts up by one, like an index or an id"),
        (
            partial(_whole_among_fractions, are_arms=are_arms),
            "has only whole numbers, unlike the rest, as counts, ids and years do",
        ),
        (_far_above, "is on a much larger scale than the rest, as a count or a size may be"),
        (_far_below, "is on a much smaller scale than the rest"),
    ]

    # What one test finds is hidden from the next, since a large id would mask a smaller size.
    remaining = np.flatnonzero(~np.isnan(values).all(axis=1))
    reasons: dict[int, str] = {}
    for test, reason in tests:
        if len(remaining) < 2:
            break
        is_outlier = test(values[remaining])
        if is_outlier.sum() <= _MOST_OUTLIERS:
            reasons |= dict.fromkeys(remaining[is_outlier].tolist(), reason)
            remaining = remaining[~is_outlier]
    return dict(sorted(reasons.items()))


def are_whole(lines: Floats) -> Bools:
    """Return whether each line holds nothing but whole numbers and empty cells."""
    return np.asarray(~(lines % 1 > 0).any(axis=1))


def _may_be_amounts(lines: Floats) -> Bools:
    """Return whether each line could hold counts, ids or sizes."""
    return np.asarray((np.nanmin(lines, axis=1) >= 0) & (np.nanmax(lines, axis=1) > 1))


def _filled(cells: Floats) -> Floats:
    """Return the cells that are not empty, as one flat array."""
    return cells[~np.isnan(cells)]


def _chance_of_whole(cells: Floats) -> float:
    """Estimate the chance that one more such cell is a whole number, by Laplace's rule."""
    return float(((cells % 1 == 0).sum() + 1) / (cells.size + 2))


def _running_indexes(lines: Floats) -> Bools:
    """Return a mask of the lines that count up by one, where that can hardly be an accident.

    The line           The rest              Result
    3, 4, 5, 6         yields near 5.5       Found, since the rest is seldom whole.
    21, 22, 23, 24     ratings from 1 to 5   Found, since it lies apart from the rest.
    1, 2, 3, 4, 5, 6   ratings from 1 to 5   Found, since it is long and leaves their range.
    2, 3, 4, 5         ratings from 1 to 5   Not found, since a few ratings often count up.
    """
    n_cells = lines.shape[1]
    counts_up = (np.diff(lines, axis=1) == 1).all(axis=1) & are_whole(lines)
    is_index = np.zeros(len(lines), bool)
    if n_cells < _SHORTEST_INDEX or counts_up.all():
        return is_index

    rest = _filled(lines[~counts_up])
    smallest = np.abs(rest).min()
    largest = np.abs(rest).max()
    is_unlikely = _chance_of_whole(rest) ** n_cells < _VERY_UNLIKELY

    for position in np.flatnonzero(counts_up & _may_be_amounts(lines)):
        first = lines[position, 0]
        last = lines[position, -1]
        is_apart = first > _APART * largest or _APART * last < smallest
        leaves_range = first < smallest or last > largest
        is_index[position] = is_unlikely or is_apart or (n_cells >= _LONG_INDEX and leaves_range)
    return is_index


def _whole_among_fractions(lines: Floats, are_arms: bool) -> Bools:
    """Return a mask of the whole-number lines that differ from the rest by more than rounding.

    These examples are arms, beside three arms whose yields run from 3.8 to 6.4:

        The line                 Result
        2021, 2019, 2020, 2020   Found, since it holds years that lie outside the rest.
        31, 18, 44, 27           Found, since it lies apart and is unlikely to be whole by chance.
        2, 9, 4, 6               Found, since it strays far outside their range.
        7, 6, 5, 7               Found, since it would be the best arm.
        5, 6, 4, 5               Not found, since it may just be rounded.
    """
    is_whole = are_whole(lines)
    is_suspect = is_whole & _may_be_amounts(lines)
    n_suspects = is_suspect.sum()
    is_outlier = np.zeros(len(lines), bool)
    if is_whole.all() or not 0 < n_suspects <= _MOST_OUTLIERS:
        return is_outlier

    fractional_lines = lines[~is_whole]
    rest = _filled(fractional_lines)
    largest = np.abs(rest).max()
    if len(fractional_lines) == 1 and n_suspects > 1 and largest > 1:
        # The one line of fractions is the exception here, unless it holds rates.
        return is_outlier

    chance_per_cell = _chance_of_whole(rest)
    low = rest.min()
    high = rest.max()
    margin = (high - low) / 2 + _LARGEST_ROUNDING
    averages = np.nanmean(fractional_lines, axis=1)
    are_few = n_suspects <= len(lines) / 2

    for position in np.flatnonzero(is_suspect):
        cells = _filled(lines[position])
        ratio = np.median(cells) / largest

        is_outside = cells.min() > high or cells.max() < low
        is_year = cells.min() >= _FIRST_YEAR and cells.max() <= _LAST_YEAR
        is_apart = ratio > _APART or _APART * cells.max() < low
        strays = cells.max() > high + margin or cells.min() < low - margin
        is_best_or_worst_arm = are_arms and not averages.min() <= cells.mean() <= averages.max()

        chance_in_this_line = chance_per_cell ** len(cells)
        # A repeated value, such as a ceiling of 100, is one accident. Any line could have had it.
        chance_in_any_line = len(lines) * chance_per_cell ** len(np.unique(cells))

        # The weaker the sign in the values is, the less likely an accident must be.
        is_outlier[position] = (
            (is_outside and (is_year or ratio > _FAR_ABOVE))
            or (is_apart and chance_in_this_line < _UNLIKELY)
            or (are_few and strays and chance_in_any_line < _UNLIKELY)
            or (are_few and is_best_or_worst_arm and chance_in_any_line < _VERY_UNLIKELY)
        )
    return is_outlier


def _levels(lines: Floats) -> Floats:
    """Return each line's typical magnitude. Zeros are skipped, since they fit every scale."""
    magnitudes = np.where(lines == 0, np.nan, np.abs(lines))
    magnitudes[np.isnan(magnitudes).all(axis=1)] = 0
    return np.asarray(np.nanmedian(magnitudes, axis=1))


def _far_above(lines: Floats) -> Bools:
    """Return a mask of the lines, at most half of all, that lie above a wide gap in scale.

    The line                     The rest          Result
    410.5, 388.2, 402.9, 395.1   yields near 5.5   Found, since it is over 20 times as large.
    1.5, 2.7, 6.9, 13.2          scores near 0.7   Found, since it is out of proportion.
    61.2, 68.4, 55.2, 73.2       yields near 5.5   Not found, since it may be a better arm.
    """
    levels = _levels(lines)
    ranked = np.sort(levels[levels > 0])
    may_be_amounts = _may_be_amounts(lines)
    fewest_below = max(_FEWEST_LINES_BELOW_A_GAP, len(ranked) / 2, len(ranked) - _MOST_OUTLIERS)

    # Sites whose sizes cover many scales leave no gap between them, and so are not doubted.
    is_followed_by_gap = ranked[1:] > _APART * ranked[:-1]
    for n_below in np.flatnonzero(is_followed_by_gap) + 1:
        if n_below < fewest_below:
            continue
        is_above: Bools = levels >= ranked[n_below]
        rest = lines[~is_above]
        if may_be_amounts[is_above].all() and all(_dwarfs(line, rest) for line in lines[is_above]):
            return is_above
    return np.zeros(len(lines), bool)


def _dwarfs(line: Floats, rest: Floats) -> bool:
    """Return whether a line is too large, or varies too widely, to be of one kind with `rest`."""
    cells = _filled(line)
    other_cells = _filled(rest)
    ratio = np.median(cells) / np.abs(other_cells).max()
    if len(cells) >= _FEWEST_CELLS_FOR_A_SCALE and ratio > _FAR_ABOVE:
        return True

    # A larger site or a better arm keeps in proportion to the rest, and a model's size does not.
    largest = np.fmax.reduce(np.abs(rest), axis=0)
    is_compared = (largest > 0) & (line > 0)
    proportions = line[is_compared] / largest[is_compared]
    if len(proportions) < _FEWEST_CELLS_FOR_PROPORTIONS:
        return False
    is_out_of_proportion = proportions.max() > _APART * proportions.min()
    varies_widely = np.ptp(cells) > _ORDER_OF_MAGNITUDE * np.ptp(other_cells)
    return bool(ratio > _APART and is_out_of_proportion and varies_widely)


def _far_below(lines: Floats) -> Bools:
    """Return a mask of the lines, under half of all, whose cells are tiny beside all the rest.

    The line                 The rest            Result
    12, 30, 8, 17            yields near 7,000   Found, since it is under a hundredth of them.
    300, 280, 310, 290       yields near 7,000   Not found, since it may be an arm that fails.
    0.01, 0.02, 0.01, 0.03   yields near 5.5     Not found, since it is no amount.
    """
    largest_cells = np.nanmax(np.abs(lines), axis=1)
    is_below = _FAR_BELOW * largest_cells < np.median(_levels(lines))
    if lines.shape[1] < _FEWEST_CELLS_FOR_A_SCALE or is_below.sum() >= len(lines) / 2:
        return np.zeros(len(lines), bool)

    smallest_of_rest = np.nanmin(np.abs(lines[~is_below]))
    is_below_every_cell = _FAR_BELOW * largest_cells < smallest_of_rest
    return np.asarray(is_below & is_below_every_cell & _may_be_amounts(lines))
