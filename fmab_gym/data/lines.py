"""A matrix seen along one axis, so that the same code can judge its rows and its columns."""

from collections.abc import Sequence
from typing import NamedTuple

from fmab_gym.arrays import Array, Floats
from fmab_gym.data.notes import ARMS


class Lines(NamedTuple):
    """The agents of a table, or its arms. Each array has a row for each of them.

    At most one of `counts` and `n_rows` is set, and only for a long table.

    Attributes:
        labels: Each line's label, in the order of the file.
        values: Each cell's mean, or NaN if it has none.
        counts: Each cell's number of observations, if the table has a column that states them.
        n_rows: Each cell's number of rows, if each row of the table is one observation.
    """

    labels: Sequence[str]
    values: Floats
    counts: Floats | None = None
    n_rows: Floats | None = None

    def is_raw(self, position: int) -> bool:
        """Return whether a line has several observations in some cell, which no summary has."""
        return self.n_rows is not None and bool(self.n_rows[position].max() > 1)


def along(axis: int, matrix: Array) -> Array:
    """Return an agents x arms matrix with a row for each line of this axis."""
    return matrix.T if axis == ARMS else matrix
