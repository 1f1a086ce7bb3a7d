"""Finding, by their numbers alone, the lines of a matrix that do not look like means.

A line is a row or a column, and NaN stands for an empty cell. Counts, ids, years and sizes are
never negative, and are not all between 0 and 1. So only other lines are ever doubted, which leaves
penalties, rates of any size, and a control of zeros and ones alone.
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
_SHORTEST_INDEX = 3
_LONG_INDEX = 6
_FIRST_YEAR = 1900
_LAST_YEAR = 2100


def find_outliers(values: Floats, are_arms: bool) -> dict[int, str]:
    """Return the lines that are of another kind or scale than the rest.

    Args:
        values: The matrix, with a line in each row.
        are_arms: Whether the lines are arms, so that one of them will be taken as the best.

    Returns:
        For the position of each such line, the reason to doubt it, as the end of a sentence.
    """
    positions = np.flatnonzero(~np.isnan(values).all(axis=1))
    reasons: dict[int, str] = {}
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
    for test, reason in tests:
        if len(positions) < 2:
            break
        found = test(values[positions])
        if found.sum() <= _MOST_OUTLIERS:
            reasons |= dict.fromkeys(positions[found].tolist(), reason)
            positions = positions[~found]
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


def _running_indexes(lines: Floats) -> Bools:
    """Find the lines that count up by one, where that can hardly be an accident."""
    counts_up = (np.diff(lines, axis=1) == 1).all(axis=1) & are_whole(lines)
    found = np.zeros(len(lines), bool)
    if lines.shape[1] < _SHORTEST_INDEX or counts_up.all():
        return found
    rest = _filled(lines[~counts_up])
    low = np.abs(rest).min()
    high = np.abs(rest).max()
    is_unlikely = _share_of_whole(rest) ** lines.shape[1] < _VERY_UNLIKELY
    for at in np.flatnonzero(counts_up & _may_be_amounts(lines)):
        first = lines[at, 0]
        last = lines[at, -1]
        # Three ratings often count up, so a short line of them must also lie apart from the rest.
        is_apart = first > _APART * high or _APART * last < low
        is_long = lines.shape[1] >= _LONG_INDEX and (first < low or last > high)
        found[at] = is_unlikely or is_apart or is_long
    return found


def _share_of_whole(cells: Floats) -> float:
    """Estimate the chance that one more such cell is a whole number, by Laplace's rule."""
    return float(((cells % 1 == 0).sum() + 1) / (cells.size + 2))


def _whole_among_fractions(lines: Floats, are_arms: bool) -> Bools:
    """Find the lines of whole numbers that differ in more than their rounding from the rest."""
    is_whole = are_whole(lines)
    suspects = is_whole & _may_be_amounts(lines)
    found = np.zeros(len(lines), bool)
    if is_whole.all() or not 0 < suspects.sum() <= _MOST_OUTLIERS:
        return found
    rest = _filled(lines[~is_whole])
    largest = np.abs(rest).max()
    if (~is_whole).sum() == 1 and suspects.sum() > 1 and largest > 1:
        return found  # The one line of fractions is the exception here, unless it holds rates.
    share = _share_of_whole(rest)
    low = rest.min()
    high = rest.max()
    margin = (high - low) / 2 + 0.5  # Rounding alone moves a mean by up to 0.5.
    averages = np.nanmean(lines[~is_whole], axis=1)
    are_few = 2 * suspects.sum() <= len(lines)
    for at in np.flatnonzero(suspects):
        cells = _filled(lines[at])
        ratio = np.median(cells) / largest
        is_outside = cells.min() > high or cells.max() < low
        is_year = cells.min() >= _FIRST_YEAR and cells.max() <= _LAST_YEAR
        is_apart = ratio > _APART or _APART * cells.max() < low
        strays = cells.max() > high + margin or cells.min() < low - margin
        would_decide = are_arms and not averages.min() <= cells.mean() <= averages.max()
        # A repeated value, such as a ceiling of 100, is one accident. Any line could have had it.
        chance = len(lines) * share ** len(np.unique(cells))
        found[at] = (
            (is_outside and (is_year or ratio > _FAR_ABOVE))
            or (is_apart and share ** len(cells) < _UNLIKELY)
            or (are_few and strays and chance < _UNLIKELY)
            or (are_few and would_decide and chance < _VERY_UNLIKELY)
        )
    return found


def _levels(lines: Floats) -> Floats:
    """Return each line's typical magnitude. Zeros are skipped, since they fit every scale."""
    magnitudes = np.where(lines == 0, np.nan, np.abs(lines))
    magnitudes[np.isnan(magnitudes).all(axis=1)] = 0
    return np.asarray(np.nanmedian(magnitudes, axis=1))


def _far_above(lines: Floats) -> Bools:
    """Find the lines, at most half of all, that lie above a wide gap in scale."""
    levels = _levels(lines)
    ranked = np.sort(levels[levels > 0])
    may_be_amounts = _may_be_amounts(lines)
    # Sites whose sizes cover many scales leave no gap between them, and so are not doubted.
    for n_below in np.flatnonzero(ranked[1:] > _APART * ranked[:-1]) + 1:
        if n_below < max(2, len(ranked) / 2, len(ranked) - _MOST_OUTLIERS):
            continue
        is_above: Bools = levels >= ranked[n_below]
        rest = lines[~is_above]
        if all(may_be_amounts[is_above]) and all(_dwarfs(line, rest) for line in lines[is_above]):
            return is_above
    return np.zeros(len(lines), bool)


def _dwarfs(line: Floats, rest: Floats) -> bool:
    """Return whether a line is too large, or varies too widely, to be of one kind with `rest`."""
    cells = _filled(line)
    others = _filled(rest)
    ratio = np.median(cells) / np.abs(others).max()
    if len(cells) > 1 and ratio > _FAR_ABOVE:
        return True
    # A larger site or a better arm keeps in proportion to the rest, and a model's size does not.
    largest = np.fmax.reduce(np.abs(rest), axis=0)
    is_compared = (largest > 0) & (line > 0)
    proportions = line[is_compared] / largest[is_compared]
    return bool(
        len(proportions) > 2
        and ratio > _APART
        and proportions.max() > _APART * proportions.min()
        and np.ptp(cells) > _ORDER_OF_MAGNITUDE * np.ptp(others)
    )


def _far_below(lines: Floats) -> Bools:
    """Find the lines, under half of all, whose cells are all tiny beside those of the rest."""
    highs = np.nanmax(np.abs(lines), axis=1)
    is_below = _FAR_BELOW * highs < np.median(_levels(lines))
    found = is_below & _may_be_amounts(lines)
    if lines.shape[1] < 2 or 2 * is_below.sum() >= len(lines):
        return np.zeros(len(lines), bool)
    return np.asarray(found & (_FAR_BELOW * highs < np.nanmin(np.abs(lines[~is_below]))))
