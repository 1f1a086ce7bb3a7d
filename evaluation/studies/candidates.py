"""Which points a search tries, in three stages that close in on the best point so far.

Half of the budget covers the whole of the ranges, and each quarter after that looks nearer to the
best. One numeric parameter is searched on a grid, and anything else at Halton points.

A value's *position* in its range runs from 0 to 1. The scale is geometric if the range is positive,
and linear otherwise. The flags or words of a choice have equal parts of it.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from evaluation.studies.ranges import Range, Ranges, is_choice

Point: TypeAlias = tuple[Any, ...]  # A point has a value for each range, in the ranges' order.

_FEWEST_GRID_POINTS = 3
# Rounding makes many draws fall on the same point, and a small space may hold few points at all.
_MOST_DRAWS_PER_POINT = 50
_SHRINK_FACTOR = 0.45  # Each stage's box is this share as wide as the one before.
_SIGNIFICANT_DIGITS = 3


def stages(ranges: Ranges, budget: int, best: Callable[[], Point]) -> Iterator[list[Point]]:
    """Yield the new points of each stage.

    Args:
        ranges: The range of each parameter.
        budget: The number of points in all, if the ranges hold as many.
        best: A callback that returns the best point so far. It is called between the stages.
    """
    totals = (budget - budget // 2, budget - budget // 4, budget)
    first_range, *other_ranges = ranges.values()
    if other_ranges or is_choice(first_range):
        return _halton_stages(list(ranges.values()), totals, best)
    return _grid_stages(first_range, totals, best)


def _grid_stages(
    range_: Range, totals: tuple[int, ...], best: Callable[[], Point]
) -> Iterator[list[Point]]:
    """Yield a grid over one range, and then finer ones between the best value's neighbours.

    `totals` has the number of points that there should be by the end of each stage.
    """
    low, high = range_
    values = _grid(low, high, max(_FEWEST_GRID_POINTS, totals[0]))
    yield [(value,) for value in values]

    for total in totals[1:]:
        (best_value,) = best()
        # The best may be the policy's default, which may lie outside the range.
        centre = _value_at(range_, _position_of(range_, best_value))
        nearby = _values_around(centre, sorted({*values, centre}), total - len(values))
        new_values = [value for value in dict.fromkeys(nearby) if value not in values]
        values += new_values
        yield [(value,) for value in new_values]


def _halton_stages(
    ranges: list[Range], totals: tuple[int, ...], best: Callable[[], Point]
) -> Iterator[list[Point]]:
    """Yield evenly spread points in a box that shrinks around the best point after each stage."""
    from scipy.stats.qmc import Halton

    sampler = Halton(len(ranges), scramble=False)
    sampler.fast_forward(1)  # The sequence's first point is a corner of the box.
    centre = np.full(len(ranges), 0.5)
    radius = 0.5

    points: list[Point] = []
    for total in totals:
        n_earlier = len(points)
        for draw in sampler.random(_MOST_DRAWS_PER_POINT * totals[-1]):
            if len(points) >= total:
                break
            positions = np.clip(centre + radius * (2 * draw - 1), 0, 1)
            point = tuple(map(_value_at, ranges, positions))
            if point not in points:
                points.append(point)
        yield points[n_earlier:]

        centre = np.array(list(map(_position_of, ranges, best())))
        radius *= _SHRINK_FACTOR


def _value_at(range_: Range, position: float) -> Any:
    """Return the value at a position from 0 to 1 in the range."""
    if is_choice(range_):
        index = min(int(position * len(range_)), len(range_) - 1)
        return range_[index]
    low, high = range_
    value = low * (high / low) ** position if low > 0 else low + position * (high - low)
    return min(high, max(low, _rounded(value, low, high)))


def _position_of(range_: Range, value: Any) -> float:
    """Return a value's position from 0 to 1 in the range. A value that has none gets the middle."""
    if value is None:
        return 0.5
    if is_choice(range_):
        return (range_.index(value) + 0.5) / len(range_) if value in range_ else 0.5

    low, high = range_
    value = min(high, max(low, value))
    if low > 0:
        return float(np.log(value / low) / np.log(high / low))
    return float((value - low) / (high - low))


def _rounded(value: float, low: Any, high: Any) -> Any:
    """Round a value so that it reads well in a spec. A range of ints gives an int."""
    if isinstance(low, int):
        return round(value)
    # A narrow range that lies far from 0 needs more digits to tell its values apart.
    size_over_width = max(abs(low), abs(high)) / (high - low)
    digits = _SIGNIFICANT_DIGITS + max(0, int(np.log10(size_over_width)))
    return float(f"{value:.{digits}g}")


def _grid(low: Any, high: Any, size: int) -> list[Any]:
    """Return up to `size` distinct values from `low` to `high`, with both ends."""
    values = np.geomspace(low, high, size) if low > 0 else np.linspace(low, high, size)
    inner = [_rounded(value, low, high) for value in values[1:-1]]
    return list(dict.fromkeys([low, *inner, high]))


def _values_around(centre: Any, values: list[Any], count: int) -> list[Any]:
    """Return up to `count` values between `centre` and its neighbours in the sorted `values`."""
    index = values.index(centre)
    below = values[max(0, index - 1)]
    above = values[min(len(values) - 1, index + 1)]
    if below == centre:
        n_below = 0
    elif above == centre:
        n_below = count
    else:
        n_below = count // 2
    return _values_between(below, centre, n_below) + _values_between(centre, above, count - n_below)


def _values_between(low: Any, high: Any, count: int) -> list[Any]:
    if not count:
        return []
    return _grid(low, high, count + 2)[1:-1]
