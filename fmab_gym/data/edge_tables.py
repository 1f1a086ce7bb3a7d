"""A graph's links in a table of text: an edge a row, or an adjacency matrix."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym.data.cells import DASHES, clean_labels, header_key, is_number, is_whole
from fmab_gym.data.opening import File

_WRITTEN_AS_FLOAT = re.compile(r"\d+(\.\d*)?([eE][-+]?\d\d?)?", re.ASCII)
_ENDS = [("source", "target"), ("from", "to"), ("src", "dst")]
_HEADER_WORDS = frozenset("u v i j a b x node agent site start end head tail".split())

Found = tuple[pd.DataFrame, list[str]]  # two columns of ends, and what else is said of the links


class NodesError(FMABError):
    """The ends that were read are not the agents, so the header or the columns may be others."""


def table_links(
    cells: pd.DataFrame,
    file: File,
    n_agents: int,
    labels: Collection[str],
    header: bool | None,
    chosen: tuple[Any, Any],
) -> Found:
    """`chosen` are the columns of the ends, by heading or number, if the user named them."""
    labels = set(labels)

    def tidy(cell: str) -> str:
        if cell not in labels and _WRITTEN_AS_FLOAT.fullmatch(cell) and float(cell).is_integer():
            return str(int(float(cell)))  # as NumPy writes an index
        return "" if cell == "{}" else cell  # as networkx writes an edge's attributes

    def has_agents(row: int) -> bool:
        return any(is_whole(cell) or clean_labels([cell])[0] in labels for cell in cells.iloc[row])

    cells = cells.map(tidy)
    usual_length = int((cells.iloc[len(cells) // 2 :] != "").sum(axis=1).min())
    while len(cells) > 1 and not has_agents(0) and not _named_ends(cells.iloc[0]):
        is_short = (cells.iloc[0] != "").sum() < 2 or (cells.iloc[0] != "").sum() > usual_length + 1
        is_over_header = _named_ends(cells.iloc[1]) or (not has_agents(1) and has_agents(-1))
        if not (is_short or (is_over_header and not labels)):
            break
        cells = cells.iloc[1:]  # a title
    cells = cells.loc[:, (cells != "").any(axis=0)]
    first, ends = cells.iloc[0], _named_ends(cells.iloc[0])
    if not ends and chosen == (None, None) and (found := _matrix_links(cells, file, n_agents)):
        return found
    if header is None:
        words = {header_key(cell).rstrip("_ 0123456789") for cell in first.iloc[:2]}
        is_usual = words <= _HEADER_WORDS and not has_agents(0)
        is_over_numbers = not labels and not has_agents(0) and has_agents(-1)
        is_named = any(isinstance(each, str) for each in chosen)
        header = bool(ends or is_named or not first.iloc[0] or is_usual or is_over_numbers)
        header |= len(first) > 2 and is_number(cells.iloc[-1, 2]) and not has_agents(0)
        header |= not labels and not has_agents(0) and _first_row_stands_alone(cells, n_agents)
    headings = {column: f"column {column}" for column in cells.columns}
    if validate.flag("header", header):
        cells = cells.iloc[1:, 0 if first.iloc[0] else 1 :]  # an index has no heading
        headings = {column: first[column] or headings[column] for column in cells.columns}
    if cells.empty or cells.shape[1] < 2:
        raise FMABError(f"{file.path} has no edges: each is a row with its two ends")
    if chosen != (None, None):
        ends = [_column(each, headings, file) for each in chosen]
    elif not (ends and header):
        # A mark that starts the header, such as the ~ of a TNTP file, has no cells below it.
        filled = cells.loc[:, (cells != "").any(axis=0)]
        ends = _unnamed_ends(filled if filled.shape[1] > 1 else cells, file, n_agents)
    is_whole_number = cells[ends].map(is_whole).to_numpy(bool)
    is_odd = ~is_whole_number & (not labels and is_whole_number.mean() > 0.5)
    for row, column in np.argwhere(is_odd | (cells[ends] == "").to_numpy())[:1]:
        raise NodesError(
            f"{file.path}, row {cells.index[row]}, column {ends[column]}: "
            f"{cells[ends].iloc[row, column]!r} is not a node, as the other ends are"
        )
    rest = cells.drop(columns=ends)
    return cells[ends], [headings[column] for column in rest if (rest[column] != "").any()]


def _first_row_stands_alone(cells: pd.DataFrame, n_agents: int) -> bool:
    """Return whether the first row's ends are on no other link, and so are headings.

    A graph must be connected, so such a row cannot be one of its links. But if it makes up the
    number of agents, the graph is more likely to be disconnected, and that error is left to come.
    """
    ends = cells.iloc[:, :2]
    occurs_again = ends.iloc[1:].isin(ends.iloc[0].tolist()).any(axis=None)
    return len(ends) > 1 and not occurs_again and _n_nodes(ends) != n_agents


def _named_ends(row: pd.Series) -> list[int]:
    column_of = {
        re.sub(r"[ _.]*(node)?[ _.]*(id)?$", "", header_key(cell)): column
        for column, cell in reversed(list(row.items()))
    }
    return next(([column_of[a], column_of[b]] for a, b in _ENDS if {a, b} <= column_of.keys()), [])


def _column(name: Any, headings: dict[int, str], file: File) -> int:
    if name is None:
        raise FMABError(f"name both ends of {file.path}, as in ,source=1,target=2")
    for column, heading in headings.items():
        if name == column or header_key(name) == header_key(heading):
            return column
    raise unknown_name("column", name, headings.values(), f"in {file.path}")


def _n_nodes(ends: pd.DataFrame) -> int:
    return len(set(ends.to_numpy().ravel()))


def _unnamed_ends(cells: pd.DataFrame, file: File, n_agents: int) -> list[int]:
    """The first two columns, unless the first may number the links."""
    a, b, *later = cells.columns
    numbers = cells[a].tolist()
    counts_up = any(numbers == [str(k + start) for k in range(len(cells))] for start in (0, 1))
    if later and counts_up and _n_nodes(cells.iloc[:, 1:3]) == n_agents:
        names = set(cells.iloc[:, 1:3].to_numpy().ravel())
        if not any(is_number(name) and not is_whole(name) for name in names):
            raise FMABError(
                f"column {a} of {file.path} may number the links, or be their first ends: add "
                f",source={b},target={later[0]} or ,source={a},target={b}"
            )
    return [a, b]


def _matrix_links(cells: pd.DataFrame, file: File, n_agents: int) -> Found | None:
    """If it is a square matrix of numbers, with or without labels above it and beside it."""
    height, width = cells.shape
    heads = clean_labels(cell for cell in cells.iloc[0] if cell)  # R gives the corner no cell
    rows = clean_labels(cells.iloc[1:, 0])
    columns = heads[-len(rows) :]
    # Labels that are numbers are told from weights by a corner that is none.
    is_labelled = sorted(rows) == sorted(set(columns)) and not is_number(cells.iloc[0, 0])
    if height == width > 2 and is_labelled:
        body = cells.iloc[1:, 1:]
    elif height == width + 1 and len(set(heads)) == width:
        body, rows, columns = cells.iloc[1:], heads, heads
    elif height == width:
        rows = columns = list(map(str, range(width)))
        body = cells
    else:
        return None
    body = body.replace(["", *DASHES], "0")
    is_labelled = body.shape[1] < width
    is_sized = len(body) == n_agents != _n_nodes(body.iloc[:, :2])  # and so it is no list of links
    bad = np.argwhere(~body.map(is_number).to_numpy(bool))
    if len(bad) == 1 and is_sized and n_agents > 3:
        row, column = bad[0]
        raise FMABError(
            f"{file.path}, row {body.index[row]}, column {body.columns[column]}: "
            f"{body.iloc[row, column]!r} is not a number"
        )
    if len(bad):
        return None
    # Only whether a cell is 0 or 1 matters, which no decimal mark changes.
    matrix = body.map(lambda cell: float(re.sub(r"[^\deE+-]", "", cell))).to_numpy(float)
    is_symmetric = (matrix == matrix.T).all() and not matrix.diagonal().any()
    is_binary = len(body) > 3 and np.isin(matrix, (0, 1)).all()
    if is_labelled or is_symmetric or is_binary or is_sized:
        return adjacent(matrix, rows, columns)
    return None


def adjacent(matrix: Any, rows: Sequence[str], columns: Sequence[str]) -> Found:
    from scipy.sparse import coo_array

    cells = coo_array(matrix)
    cells.eliminate_zeros()
    starts, ends = np.array(rows, object)[cells.row], np.array(columns, object)[cells.col]
    return pd.DataFrame({"a": starts, "b": ends}), ["its weights"] * bool((cells.data != 1).any())
