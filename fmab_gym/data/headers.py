"""Finding the titles, the header and the row labels around a matrix of means in a grid of text.

    Yields, 2024                  <- A title is dropped.
    site     oats   rye   barley  <- This is the header, and "site" is its corner.
    Ash      6.1    5.2   5.9
    Birch    5.0    5.6   5.3
    ^ These are the row labels.

A corner such as "site", or an empty one, shows that there are both a header and row labels.
Without that sign, the first row and the first column are each judged by their own cells. Text is
labels, and fractions are means. Whole numbers may be either, and then the user is asked.
"""

from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from fmab_gym._utils.errors import FMABError
from fmab_gym.data.cells import header_key, is_number, is_text, is_whole
from fmab_gym.data.words import names_arms, names_labels

# This is the heading, as a `header_key`, that pandas gives an index column when it reads one back.
PANDAS_INDEX_HEADING = "unnamed: 0"


class LabelledMatrix(NamedTuple):
    """A table whose labels have been separated from its cells.

    Attributes:
        body: The cells that should hold means. Errors name a cell by this index and these columns.
        row_labels: The rows' labels, if they have any. Rows are agents unless the user transposes.
        column_labels: The columns' labels, if they have any.
        corner: The heading above the row labels.
        delimiter: The file's delimiter, or None if the table is not delimited text.
    """

    body: pd.DataFrame
    row_labels: list[str] | None
    column_labels: list[str] | None
    corner: str = ""
    delimiter: str | None = None


def find_matrix(
    cells: pd.DataFrame, where: str, header: bool | None, row_labels: bool | None
) -> LabelledMatrix:
    """Separate a grid of text into labels and a body, or raise a question if that is unclear.

    Args:
        cells: The stripped text of every cell, without empty rows and columns.
        where: How messages refer to the table.
        header: Whether the first row holds labels. None leaves that to be detected.
        row_labels: Whether the first column holds labels. None leaves that to be detected.
    """
    cells = _without_titles(cells)
    first_row = cells.iloc[0].tolist()
    below = cells.iloc[1:]

    # In case the first row is a header, it is brought into the usual form, with the corner first.
    first_row[0] = first_row[0].removeprefix("# ")  # NumPy writes a header as a comment.
    if header is not False and _lacks_corner(first_row, below):
        first_row = ["", *first_row[:-1]]
    if header is not False and row_labels is not False:
        first_row, below = _with_label_column_first(first_row, below)

    has_corner = heads_labels(first_row[0], below.iloc[:, 0].tolist())
    if header is None:
        header = has_corner or _is_header(first_row, below, f"{where}, row {cells.index[0]}")
    body = below if header else cells
    headings = first_row if header else None
    if body.empty:
        raise FMABError(f"{where} has no rows of means")

    if headings is not None and _has_index_before_labels(headings, body):
        body = body.iloc[:, 1:]
        headings = headings[1:]

    if row_labels is None:
        row_labels = _has_row_labels(body, where, has_corner=bool(header and has_corner))
    if not row_labels:
        return LabelledMatrix(body, row_labels=None, column_labels=headings)
    return LabelledMatrix(
        body.iloc[:, 1:],
        row_labels=body.iloc[:, 0].tolist(),
        column_labels=None if headings is None else headings[1:],
        corner="" if headings is None else headings[0],
    )


def heads_labels(heading: str, column: list[str]) -> bool:
    """Return whether a heading shows that the cells below it are labels.

    Heading     Column       Result
    site        7, 9         True
    (empty)     Ash, Birch   True
    (empty)     0.5, 0.2     False, since the heading may just be a missing mean.
    site        7, 7         False, since labels do not repeat.
    site 1      7, 9         False, since a numbered heading is itself a label.
    treatment   7, 9         False, since this may be an arm, beside one called "control".
    """
    if not column or _has_repeats(column):
        return False
    if not heading:
        return all(is_whole(cell) or not is_number(cell) for cell in column)
    if names_arms(heading) and not any(map(is_text, column)):
        return False
    is_numbered = any(map(str.isdigit, heading)) and header_key(heading) != PANDAS_INDEX_HEADING
    return names_labels(heading) and not is_numbered


def _has_repeats(cells: list[str]) -> bool:
    return len(set(cells)) < len(cells)


def _without_titles(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop the title rows at the top, and the columns that only they filled."""
    # A row's length runs to its last filled cell. The lower half shows how wide the table is.
    is_filled = (cells != "").to_numpy()
    n_empty_at_end = is_filled[:, ::-1].argmax(axis=1)
    lengths = cells.shape[1] - n_empty_at_end
    width = int(lengths[len(lengths) // 2 :].max())

    start = 0
    while start < len(cells) - 1:
        row = cells.iloc[start, : lengths[start]].tolist()
        next_row = cells.iloc[start + 1, : lengths[start + 1]].tolist()
        if not _is_title(row, next_row, width):
            break
        start += 1

    table = cells.iloc[start:]
    return table.loc[:, (table != "").any(axis=0)]


def _is_title(row: list[str], next_row: list[str], width: int) -> bool:
    """Return whether a row starts with text, and is too short to be a header or an agent's row.

    Both rows end at their last filled cell, and `width` is the length of the table's full rows.
    """
    if len(row) >= width or not is_text(row[0]):
        return False
    is_above_header = not any(map(is_number, next_row[:width]))
    if is_above_header:
        return True

    may_be_header_without_corner = len(row) > 1 and len(row) == width - 1 and len(next_row) == width
    may_be_agent_with_gaps = any(map(is_number, row))
    return not (may_be_header_without_corner or may_be_agent_with_gaps)


def _lacks_corner(first_row: list[str], below: pd.DataFrame) -> bool:
    """Return whether the first row is a header that has no cell above the row labels.

    R's write.table writes such a header, so each heading stands one column too far to the left:

        oats   rye
        Ash    6.1   5.2
    """
    headings = first_row[:-1]
    is_one_cell_short = all(headings) and not first_row[-1]
    if below.empty or not is_one_cell_short or (below.iloc[:, -1] == "").any():
        return False

    row_names = below.iloc[:, 0].tolist()
    if any(map(is_number, first_row)):
        return all(map(is_whole, headings)) and all(map(is_text, row_names))
    are_row_numbers = row_names == [str(row + 1) for row in range(len(row_names))]
    return are_row_numbers or any(map(is_text, row_names))


def _with_label_column_first(
    first_row: list[str], below: pd.DataFrame
) -> tuple[list[str], pd.DataFrame]:
    """Move a later column of text to the front, if its heading says that it holds the labels."""
    starts_with_text = any(map(is_text, below.iloc[:, 0]))
    if not first_row[0] or (starts_with_text and names_labels(first_row[0])):
        return first_row, below

    for position, heading in enumerate(first_row):
        if not is_text(heading):
            continue
        column = below.iloc[:, position].tolist()
        if heads_labels(heading, column) and any(map(is_text, column)):
            order = [position, *range(position), *range(position + 1, len(first_row))]
            return [first_row[index] for index in order], below.iloc[:, order]
    return first_row, below


def _has_index_before_labels(headings: list[str], body: pd.DataFrame) -> bool:
    """Return whether the first column only numbers the rows, and the second holds their labels.

    pandas and R write such an index by default:

             site   oats
        0    Ash    6.1
    """
    if headings[0] or len(headings) <= 2 or not all(map(is_whole, body.iloc[:, 0])):
        return False
    second_column = body.iloc[:, 1].tolist()
    is_all_text = any(map(is_text, second_column)) and not any(map(is_number, second_column))
    return is_all_text or heads_labels(headings[1], second_column)


def _is_header(first_row: list[str], below: pd.DataFrame, place: str) -> bool:
    """Return whether the first row holds labels, judging by its cells. Raise if it is unclear."""
    # Text in the first cell is no sign of a header, since it may be the first agent's label.
    if len(first_row) > 1 and is_text(first_row[0]):
        first_row = first_row[1:]
    verdict = _holds_labels(first_row, below)
    if verdict is None:
        raise FMABError(
            f"{place} may be the arms' labels or the first agent's means: "
            "settle it with --header or --no-header"
        )
    return verdict


def _has_row_labels(body: pd.DataFrame, where: str, has_corner: bool) -> bool:
    """Return whether the first column holds labels. Raise if it is unclear."""
    if len(body.columns) <= 1:
        return False
    if has_corner:
        return True
    verdict = _holds_labels(body.iloc[:, 0].tolist(), body.iloc[:, 1:])
    if verdict is None:
        raise FMABError(
            f"{where}, column {body.columns[0]} may be the agents' labels or the first arm's "
            "means: settle it with --row-labels or --no-row-labels"
        )
    return verdict


def _holds_labels(line: list[str], rest: pd.DataFrame) -> bool | None:
    """Return whether a first row or column holds labels, or None if it may be labels or means.

    Line        The rest        Result
    oats, rye   anything        True
    6.1, 5      anything        False, since a label is seldom a fraction.
    5, 5        anything        False, since labels do not repeat.
    10, rye     anything        None
    20, 10      fractions       None
    2, 3        whole, 1 to 5   None, since the line counts upwards.
    20, 10      whole, 1 to 5   None, since the line lies apart from the rest.
    3, 2        whole, 1 to 5   False
    """
    numbers = [cell for cell in line if is_number(cell)]
    has_text = any(map(is_text, line))
    if not numbers:
        return has_text
    if not all(map(is_whole, numbers)) or _has_repeats(line):
        return False

    other_numbers = [cell for cell in rest.to_numpy().ravel().tolist() if is_number(cell)]
    if has_text or not all(map(is_whole, other_numbers)):
        return None
    if len(numbers) == 1 or not other_numbers:
        return False

    values = [int(cell) for cell in numbers]
    lowest = min(map(int, other_numbers))
    highest = max(map(int, other_numbers))
    counts_upwards = all(earlier < later for earlier, later in pairwise(values))
    lies_apart = not any(lowest <= value <= highest for value in values)
    return None if counts_upwards or lies_apart else False
