"""A graph's links from an adjacency matrix, and telling such a matrix from a list of links.

In a table of text, a matrix may have labels above it and beside it, above it alone, or not at all:

          Oak   Elm   Ash        Oak   Elm   Ash
    Oak   0     1     1          0     1     1          0   1   1
    Elm   1     0     0          1     0     0          1   0   0
    Ash   1     0     0          1     0     0          1   0   0

But three links with their weights also make a square of numbers. So unless it has labels on both
sides, a square is taken as a matrix only if it is symmetric, or is all zeros and ones, or has a row
for each agent and could not be a list of their links.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fmab_gym._utils.errors import FMABError
from fmab_gym.data.cells import DASHES, clean_labels, is_number
from fmab_gym.data.links import Links, count_nodes

# A smaller square than this is too like a list of links to be known by its zeros and ones, or to be
# reported for one bad cell.
_SMALLEST_EVIDENT_MATRIX = 4

# This matches all that a number has besides its digits, its signs and its exponent.
_MARKS_IN_A_NUMBER = re.compile(r"[^\deE+-]")


class _Square(NamedTuple):
    """The part of a table that may be an adjacency matrix.

    Attributes:
        body: Its cells, without the labels.
        rows: The node of each row.
        columns: The node of each column.
        has_row_labels: Whether the table has labels beside the body as well as above it.
    """

    body: pd.DataFrame
    rows: list[str]
    columns: list[str]
    has_row_labels: bool = False


def adjacency_links(matrix: Any, rows: Sequence[str], columns: Sequence[str]) -> Links:
    """Return a link for each non-zero cell of a dense or sparse matrix with these nodes."""
    from scipy.sparse import coo_array

    cells = coo_array(matrix)
    cells.eliminate_zeros()
    sources = np.array(rows, object)[cells.row]
    targets = np.array(columns, object)[cells.col]
    unused = ["its weights"] if (cells.data != 1).any() else []
    return Links(pd.DataFrame({"source": sources, "target": targets}), unused)


def links_if_adjacency(cells: pd.DataFrame, path: Path, n_agents: int) -> Links | None:
    """Return the links of a table of text that is an adjacency matrix, and otherwise None."""
    square = _find_square(cells)
    if square is None:
        return None
    body = square.body.replace(["", *DASHES], "0")
    size = len(body)
    may_be_list_of_links = count_nodes(body.iloc[:, :2]) == n_agents
    is_matrix_by_size = size == n_agents and not may_be_list_of_links

    bad_cells = np.argwhere(~body.map(is_number).to_numpy(bool))
    if len(bad_cells) == 1 and is_matrix_by_size and size >= _SMALLEST_EVIDENT_MATRIX:
        row, column = bad_cells[0]
        raise FMABError(
            f"{path}, row {body.index[row]}, column {body.columns[column]}: "
            f"{body.iloc[row, column]!r} is not a number"
        )
    if len(bad_cells):
        return None

    # Only whether a cell is 0 or 1 matters, so the marks are dropped and need not be settled.
    matrix = body.map(lambda cell: float(_MARKS_IN_A_NUMBER.sub("", cell))).to_numpy(float)
    is_symmetric = (matrix == matrix.T).all() and not matrix.diagonal().any()
    is_binary = size >= _SMALLEST_EVIDENT_MATRIX and np.isin(matrix, (0, 1)).all()
    if square.has_row_labels or is_symmetric or is_binary or is_matrix_by_size:
        return adjacency_links(matrix, square.rows, square.columns)
    return None


def _find_square(cells: pd.DataFrame) -> _Square | None:
    """Return the square that a table holds in one of the three layouts, or None if it has none."""
    height, width = cells.shape
    # Empty cells are skipped, since R gives the corner none and so shifts the headings left.
    headings = clean_labels(cell for cell in cells.iloc[0] if cell)

    row_labels = clean_labels(cells.iloc[1:, 0])
    column_labels = headings[-len(row_labels) :]
    labels_agree = sorted(row_labels) == sorted(set(column_labels))
    # Labels that are numbers are told from weights by a corner that is not a number.
    has_corner = not is_number(cells.iloc[0, 0])
    if height == width and len(row_labels) > 1 and labels_agree and has_corner:
        return _Square(cells.iloc[1:, 1:], row_labels, column_labels, has_row_labels=True)

    if height == width + 1 and len(set(headings)) == width:
        return _Square(cells.iloc[1:], rows=headings, columns=headings)
    if height == width:
        indexes = [str(index) for index in range(width)]
        return _Square(cells, rows=indexes, columns=indexes)
    return None
