"""Reading a delimited file or a sheet as a grid of cells.

A grid knows nothing of headers or numbers. Its rows keep the numbers that they have in the file,
from 1, so that an error can point at a cell. Text is read in chunks, since a long table may have
many millions of rows.
"""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.data.binary import read_sheet
from fmab_gym.data.cells import is_number
from fmab_gym.data.opening import File

# The rarer marks come first and are preferred, since a comma may also be a decimal mark.
_DELIMITERS = ("\t", ";", "|", ",", " ")
_DELIMITER_BY_NAME = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}

# The delimiter is detected from this many rows, and a chunk has at least as many.
_SAMPLE_ROWS = 200
_CELLS_PER_CHUNK = 10**6
# Beside its arms, a matrix may have an index and a column of labels.
_MOST_LABEL_COLUMNS = 2

# Excel names the delimiter in a first line such as sep=; which may be in quotes.
_EXCEL_DELIMITER_LINE = re.compile(rb'"?sep=(?P<delimiter>.)"?\n')
# This matches the text of each line that starts with "# ", as NumPy's comments do.
_HASH_COMMENT = re.compile(rb"^# .*", re.MULTILINE)


class Grid(NamedTuple):
    """A table's cells.

    Attributes:
        chunks: Frames of consecutive rows, with columns numbered from 0. They can be read once.
        delimiter: The mark between the cells, or None for a sheet.
    """

    chunks: Iterator[pd.DataFrame]
    delimiter: str | None

    def read_all(self) -> pd.DataFrame:
        """Return all the chunks as one frame, with its columns numbered from 1 as its rows are."""
        return pd.concat(self.chunks).rename(columns=lambda column: column + 1)


def open_grid(
    file: File, delimiter: str | None = None, skip_rows: int = 0, comment_start: bytes = b""
) -> Grid:
    """Return the grid of an opened file. A text file's cells are all strings.

    Args:
        file: An .xlsx workbook, or delimited text under any other suffix.
        delimiter: The mark between the cells, or its name. None leaves it to be detected.
        skip_rows: How many rows to skip at the top.
        comment_start: A regular expression for the start of a comment line, if there may be any.
    """
    skip_rows = validate.whole("skip_rows", skip_rows, least=0)
    if file.suffix == ".xlsx":
        sheet = read_sheet(file).iloc[skip_rows:]
        return Grid(iter([sheet]), delimiter=None)

    data = file.text().encode()
    if comment_start:
        # A comment leaves an empty line behind, so that the rows keep their numbers.
        comment_line = rb"^[ \t]*(?:" + comment_start + rb").*"
        data = re.sub(comment_line, b"", data, flags=re.MULTILINE)
    excel_line = _EXCEL_DELIMITER_LINE.match(data)
    if excel_line:
        skip_rows = max(1, skip_rows)
        if not delimiter:
            delimiter = excel_line["delimiter"].decode()

    body = _without_first_lines(data, skip_rows)
    if not body.strip():
        raise FMABError(f"{file.path} is empty")
    delimiter = _detect_delimiter(body) if delimiter is None else _checked_delimiter(delimiter)
    chunks = _read_chunks(file.path, body, delimiter, first_row=skip_rows + 1)
    return Grid(chunks, delimiter)


def filled_text(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return every cell as stripped text, without the empty rows and columns."""
    cells = cells.map(lambda cell: str(cell).strip())
    is_filled = cells != ""
    if not is_filled.any(axis=None):
        raise FMABError(f"{path} is empty")
    return cells.loc[is_filled.any(axis=1), is_filled.any(axis=0)]


def _without_first_lines(data: bytes, n_lines: int) -> bytes:
    skipped_lines = islice(io.BytesIO(data), n_lines)
    return data[sum(map(len, skipped_lines)) :]


def _checked_delimiter(option: str) -> str:
    """Return the one character that the user's delimiter is, or that it names."""
    delimiter = _DELIMITER_BY_NAME.get(option, option)
    if not isinstance(delimiter, str) or len(delimiter.encode()) != 1 or delimiter in '"\n':
        raise FMABError(f"delimiter must be one character, tab or space, not {delimiter!r}")
    return delimiter


def _sample_rows(body: bytes, delimiter: str) -> list[list[str]]:
    """Return the first rows that are not blank, or none if this delimiter cannot split them."""
    lines = (line.decode() for line in io.BytesIO(body) if line.strip())
    try:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return list(islice(rows, _SAMPLE_ROWS))
    except csv.Error:
        return []


def _detect_delimiter(body: bytes) -> str:
    """Return the mark that most likely separates the cells.

    A row votes for each mark that sets a number apart in it. The winner is the first of
    `_DELIMITERS` with at least half as many votes as any other. So the row "0,5;1,25" votes for
    both the semicolon and the comma, and the semicolon wins. In a table with no numbers, a row
    votes for each mark that splits it.

    The sniffer that pandas uses would be misled by title rows and decimal commas.
    """
    split_rows = {}
    for mark in _DELIMITERS:
        split_rows[mark] = [row for row in _sample_rows(body, mark) if len(row) > 1]

    votes = {mark: sum(map(_has_number, rows)) for mark, rows in split_rows.items()}
    # A space sets a number apart in a label such as "site 2", so its votes alone prove nothing.
    if not any(votes[mark] for mark in _DELIMITERS if mark != " "):
        votes = {mark: sum(map(_has_later_cell, rows)) for mark, rows in split_rows.items()}

    most_votes = max(votes.values())
    if most_votes == 0:
        return ","
    return next(mark for mark in _DELIMITERS if votes[mark] >= most_votes / 2)


def _has_number(row: list[str]) -> bool:
    return any(is_number(cell.strip()) for cell in row)


def _has_later_cell(row: list[str]) -> bool:
    """Return whether a cell after the first is filled, unlike where a semicolon only ends a row."""
    return any(row[1:])


def _most_cells_in_a_row(body: bytes, delimiter: str) -> int:
    """Return an upper bound on the number of cells in a row."""
    lines = io.BytesIO(body)
    if delimiter == " ":
        most_in_a_line = max(len(line.split()) for line in lines)
    else:
        mark = delimiter.encode()
        most_in_a_line = 1 + max(line.count(mark) for line in lines)
    # A row with a line break inside quotes spans lines, and so may be longer than any of them.
    most_in_sample = max(map(len, _sample_rows(body, delimiter)), default=0)
    return max(most_in_a_line, most_in_sample)


def _read_chunks(path: Path, body: bytes, delimiter: str, first_row: int) -> Iterator[pd.DataFrame]:
    """Yield the rows of `body` as frames of strings, numbered from `first_row`."""
    if delimiter == " ":
        body = _HASH_COMMENT.sub(b"", body)  # A comment's words would pass for cells.
    n_columns = _most_cells_in_a_row(body, delimiter)
    most_columns = limits.MAX_ARMS + _MOST_LABEL_COLUMNS
    validate.whole(f"the number of columns in {path}", n_columns, most=most_columns)

    # pandas silently drops the cells past its last name, so it gets more names than any row needs.
    width = n_columns + 1
    try:
        chunks = pd.read_csv(
            io.BytesIO(body),
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(width),
            header=None,
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=max(_SAMPLE_ROWS, _CELLS_PER_CHUNK // width),
        )
        for chunk in chunks:
            chunk.index += first_row
            yield chunk
    except pd.errors.ParserError as error:
        raise FMABError(
            f"cannot read {path} ({str(error).strip()}): look for an unclosed quote"
        ) from error
