"""Finding a graph's links in a table of text, which has a link in each row or is a matrix.

    Roads, 2024           <- A title is dropped.
    km    from   to       <- A header is optional. If it does not name the ends, they are the
    2.5   Oak    Elm         first two columns.
    1     Oak    Ash

The nodes are text just as headings are, so a header cannot be told by its type. The main sign is
whether a row *has agents*: a cell that is a whole number, or one of the agents' labels.
"""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym.data.adjacency import links_if_adjacency
from fmab_gym.data.cells import clean_label, header_key, is_number, is_whole
from fmab_gym.data.links import Links, NodesError, count_nodes

# These pairs of headings name the two ends wherever they stand.
_END_HEADINGS = [("source", "target"), ("from", "to"), ("src", "dst")]
# These words, perhaps numbered as in "node1" and "node_2", are usual above the first two columns.
_USUAL_HEADINGS = frozenset("u v i j a b x node agent site start end head tail".split())
_HEADING_NUMBER_CHARACTERS = "_ 0123456789"

# This matches what may follow an end's name in a heading, as in "FromNodeId" or "source_id".
_NODE_ID_SUFFIX = re.compile(r"[ _.]*(node)?[ _.]*(id)?$")
# This matches an unsigned number as NumPy may write an index, such as "2.000e+00".
_UNSIGNED_FLOAT = re.compile(r"\d+(\.\d*)?([eE][-+]?\d\d?)?", re.ASCII)
# networkx writes this after an edge that has no attributes.
_NO_ATTRIBUTES = "{}"

# If more than this share of the ends are whole numbers, and the agents have no labels, all must be.
_SHARE_THAT_MEANS_INDEXES = 0.5


class Layout(NamedTuple):
    """The options that say where a table has its links. None leaves one to be detected.

    Attributes:
        header: Whether the first row holds headings.
        source: The column of the first ends, by its heading or by its number from 1.
        target: The column of the second ends, by its heading or by its number from 1.
    """

    header: bool | None
    source: str | int | None
    target: str | int | None


def table_links(
    cells: pd.DataFrame, layout: Layout, path: Path, n_agents: int, labels: Collection[str]
) -> Links:
    """Return the links in a table.

    Args:
        cells: The stripped text of every cell, with rows and columns numbered as in the file.
        layout: What the user said of the header and the columns.
        path: The file, for messages.
        n_agents: The number of agents.
        labels: The agents' labels, which is empty if they have none.

    Raises:
        NodesError: If a cell among the ends cannot be a node.
        FMABError: If there are no links, or the columns of the ends are unknown or unclear.
    """
    labels = set(labels)
    cells = cells.map(_tidy_cell, labels=labels)
    cells = _without_empty_columns(_without_titles(cells, labels))

    named_ends = _named_ends(cells.iloc[0])
    are_ends_chosen = layout.source is not None or layout.target is not None
    if not named_ends and not are_ends_chosen:
        matrix_links = links_if_adjacency(cells, path, n_agents)
        if matrix_links is not None:
            return matrix_links

    if layout.header is None:
        has_header = bool(named_ends) or _starts_with_header(cells, layout, n_agents, labels)
    else:
        has_header = validate.flag("header", layout.header)
    body, headings = _split_header(cells, has_header)
    if body.empty or body.shape[1] < 2:
        raise FMABError(f"{path} has no edges: each is a row with its two ends")

    if are_ends_chosen:
        columns = [_chosen_column(end, headings, path) for end in (layout.source, layout.target)]
    elif named_ends and has_header:
        columns = named_ends
    else:
        columns = _first_two_columns(body, path, n_agents)
    ends = body[columns]
    _check_nodes(ends, path, has_labels=bool(labels))

    other_columns = _without_empty_columns(body.drop(columns=columns)).columns
    return Links(ends, unused=[headings[column] for column in other_columns])


def _tidy_cell(cell: str, labels: Collection[str]) -> str:
    """Return a cell without what NumPy and networkx add: "2.0" is "2", and "{}" is empty."""
    if cell not in labels and _UNSIGNED_FLOAT.fullmatch(cell) and float(cell).is_integer():
        return str(int(float(cell)))
    return "" if cell == _NO_ATTRIBUTES else cell


def _without_empty_columns(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.loc[:, (cells != "").any(axis=0)]


def _has_agents(row: pd.Series, labels: Collection[str]) -> bool:
    """Return whether some cell of a row is a whole number or an agent's label."""
    return any(is_whole(cell) or clean_label(cell) in labels for cell in row)


def _named_ends(row: pd.Series) -> list[int]:
    """Return the two columns whose headings in this row name the ends, or an empty list."""
    column_by_name: dict[str, int] = {}
    for column, cell in row.items():
        name = _NODE_ID_SUFFIX.sub("", header_key(cell))
        column_by_name.setdefault(name, column)

    for source, target in _END_HEADINGS:
        if source in column_by_name and target in column_by_name:
            return [column_by_name[source], column_by_name[target]]
    return []


def _without_titles(cells: pd.DataFrame, labels: Collection[str]) -> pd.DataFrame:
    """Drop the title rows at the top."""
    lower_half = cells.iloc[len(cells) // 2 :]
    usual_length = int((lower_half != "").sum(axis=1).min())
    while len(cells) > 1 and _starts_with_title(cells, usual_length, labels):
        cells = cells.iloc[1:]
    return cells


def _starts_with_title(cells: pd.DataFrame, usual_length: int, labels: Collection[str]) -> bool:
    """Return whether the first row is neither a link nor a header.

    `usual_length` is the fewest filled cells that a link's row has.
    """
    first_row = cells.iloc[0]
    if _has_agents(first_row, labels) or _named_ends(first_row):
        return False

    # A header has two cells or more, and at most one more than the rows below it.
    length = (first_row != "").sum()
    if length < 2 or length > usual_length + 1:
        return True
    if labels:
        return False

    # What stands above a header is a title.
    second_row = cells.iloc[1]
    if _named_ends(second_row):
        return True
    return not _has_agents(second_row, labels) and _has_agents(cells.iloc[-1], labels)


def _starts_with_header(
    cells: pd.DataFrame, layout: Layout, n_agents: int, labels: Collection[str]
) -> bool:
    """Return whether the first row is a header, although it does not name the ends.

    First row     Last row      The sign of a header
    (empty),p,q   2,Ash,Yew     An index has no heading.
    node1,node2   Ash,Yew       Its words are usual headings.
    p,q,km        Ash,Yew,2.5   It has text above a third column of numbers.
    p,q           2,3           It has text above indexes, and the agents have no labels.
    p,q           Ash,Yew       Its ends are on no link, and the agents have no labels.
    """
    first_row = cells.iloc[0]
    is_chosen_by_heading = isinstance(layout.source, str) or isinstance(layout.target, str)
    if is_chosen_by_heading or not first_row.iloc[0]:
        return True
    if _has_agents(first_row, labels):
        return False

    words = {header_key(cell).rstrip(_HEADING_NUMBER_CHARACTERS) for cell in first_row.iloc[:2]}
    if words <= _USUAL_HEADINGS:
        return True
    last_row = cells.iloc[-1]
    if len(last_row) > 2 and is_number(last_row.iloc[2]):
        return True

    # Where the agents have labels, a first row with none of them may be a misspelt link.
    if labels:
        return False
    return _has_agents(last_row, labels) or _first_row_stands_alone(cells, n_agents)


def _first_row_stands_alone(cells: pd.DataFrame, n_agents: int) -> bool:
    """Return whether the first row's ends are on no other link, and so are headings.

    A graph must be connected, so such a row cannot be one of its links. But if it makes up the
    number of agents, the graph is more likely to be disconnected, and that error is left to come.
    """
    ends = cells.iloc[:, :2]
    occurs_again = ends.iloc[1:].isin(ends.iloc[0].tolist()).any(axis=None)
    return len(ends) > 1 and not occurs_again and count_nodes(ends) != n_agents


def _split_header(cells: pd.DataFrame, has_header: bool) -> tuple[pd.DataFrame, dict[int, str]]:
    """Return the rows of links, and each column's heading, which is "column 3" if it has none."""
    if not has_header:
        return cells, {column: f"column {column}" for column in cells.columns}

    header = cells.iloc[0]
    body = cells.iloc[1:]
    if not header.iloc[0]:
        body = body.iloc[:, 1:]  # A first column with no heading is an index.
    return body, {column: header[column] or f"column {column}" for column in body.columns}


def _chosen_column(choice: str | int | None, headings: dict[int, str], path: Path) -> int:
    """Return the column that the user chose by its number or by its heading."""
    if choice is None:
        raise FMABError(f"name both ends of {path}, as in ,source=1,target=2")
    for column, heading in headings.items():
        if choice == column or header_key(choice) == header_key(heading):
            return column
    raise unknown_name("column", choice, headings.values(), f"in {path}")


def _first_two_columns(body: pd.DataFrame, path: Path, n_agents: int) -> list[int]:
    """Return the first two filled columns. Raise a question if the first may number the links."""
    # A mark that starts the header, such as the ~ of a TNTP file, has no cells below it.
    filled = _without_empty_columns(body)
    if filled.shape[1] > 1:
        body = filled

    first, second, *later = body.columns
    if later and _counts_rows(body[first].tolist()) and _may_be_ends(body.iloc[:, 1:3], n_agents):
        raise FMABError(
            f"column {first} of {path} may number the links, or be their first ends: add "
            f",source={second},target={later[0]} or ,source={first},target={second}"
        )
    return [first, second]


def _counts_rows(column: list[str]) -> bool:
    """Return whether a column counts up by one, from 0 or from 1."""
    numbers = [str(number) for number in range(len(column) + 1)]
    return column in (numbers[:-1], numbers[1:])


def _may_be_ends(columns: pd.DataFrame, n_agents: int) -> bool:
    """Return whether two columns have a value for each agent, and no fraction such as a weight."""
    values = set(columns.to_numpy().ravel())
    has_fraction = any(is_number(value) and not is_whole(value) for value in values)
    return len(values) == n_agents and not has_fraction


def _check_nodes(ends: pd.DataFrame, path: Path, has_labels: bool) -> None:
    """Raise at the first end that is empty, or that is text among indexes."""
    is_bad = (ends == "").to_numpy()
    is_index = ends.map(is_whole).to_numpy(bool)
    if not has_labels and is_index.mean() > _SHARE_THAT_MEANS_INDEXES:
        is_bad = is_bad | ~is_index

    if is_bad.any():
        row, column = np.argwhere(is_bad)[0]
        raise NodesError(
            f"{path}, row {ends.index[row]}, column {ends.columns[column]}: "
            f"{ends.iloc[row, column]!r} is not a node: an end must be a label or an index"
        )
