"""A delimited file or a sheet as a grid of cells, indexed by row number from 1."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from operator import methodcaller
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.data.binary import read_sheet
from fmab_gym.data.cells import is_number
from fmab_gym.data.opening import File

_DELIMITERS = ("\t", ";", "|", ",", " ")  # rarer marks first: a comma may be a decimal one
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SAMPLE_LINES = 200
_CELLS_PER_CHUNK = 10**6


class Grid(NamedTuple):
    chunks: Iterator[pd.DataFrame]
    delimiter: str | None  # None for a sheet

    def whole(self) -> pd.DataFrame:
        """With its columns numbered from 1, as its rows are."""
        return pd.concat(self.chunks).rename(columns=lambda column: column + 1)


def open_grid(
    file: File, delimiter: str | None = None, skip_rows: int = 0, comments: bytes = b""
) -> Grid:
    """A file's cells are all text. `comments` is a pattern for how a comment line starts."""
    path, skip_rows = file.path, validate.whole("skip_rows", skip_rows, least=0)
    if file.suffix == ".xlsx":
        return Grid(iter([read_sheet(file).iloc[skip_rows:]]), None)
    data = file.text().encode()
    if comments:
        data = re.sub(rb"(?m)^[ \t]*(?:" + comments + rb").*", b"", data)
    if hint := re.match(rb'"?sep=(.)"?\n', data):  # Excel's own way to name the delimiter
        delimiter, skip_rows = delimiter or hint[1].decode(), max(1, skip_rows)
    lines = io.BytesIO(data)
    for _ in islice(lines, skip_rows):
        continue
    body = data[lines.tell() :]
    if not body.strip():
        raise FMABError(f"{path} is empty")
    delimiter = (
        _detect_delimiter(body) if delimiter is None else _DELIMITER_NAMES.get(delimiter, delimiter)
    )
    if not isinstance(delimiter, str) or len(delimiter.encode()) != 1 or delimiter in '"\n':
        raise FMABError(f"delimiter must be one character, tab or space, not {delimiter!r}")
    return Grid(_read_chunks(path, body, delimiter, skip_rows + 1), delimiter)


def filled_text(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Every cell as stripped text, without the empty rows and columns."""
    cells = cells.map(lambda cell: str(cell).strip())
    filled = cells != ""
    if not filled.any(axis=None):
        raise FMABError(f"{path} is empty")
    return cells.loc[filled.any(axis=1), filled.any(axis=0)]


def _sample_rows(body: bytes, delimiter: str) -> list[list[str]]:
    lines = (line.decode() for line in io.BytesIO(body) if line.strip())
    try:
        return list(
            islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), _SAMPLE_LINES)
        )
    except csv.Error:
        return []


def _detect_delimiter(body: bytes) -> str:
    """The first mark that sets numbers apart in many rows or, with no numbers, that splits many.

    The sniffer that pandas uses is misled by title rows and decimal commas.
    """
    split = {mark: [r for r in _sample_rows(body, mark) if len(r) > 1] for mark in _DELIMITERS}
    votes = {
        mark: sum(any(is_number(cell.strip()) for cell in row) for row in rows)
        for mark, rows in split.items()
    }
    if not any(votes[mark] for mark in _DELIMITERS[:-1]):  # "site 2" is no sign of spaces
        # A mark that only ends each row, as a semicolon may, sets nothing apart.
        votes = {mark: sum(any(row[1:]) for row in rows) for mark, rows in split.items()}
    most = max(votes.values())
    return next((mark for mark in _DELIMITERS if most and 2 * votes[mark] >= most), ",")


def _read_chunks(path: Path, body: bytes, delimiter: str, first_row: int) -> Iterator[pd.DataFrame]:
    mark = delimiter.encode()
    if delimiter == " ":
        body = re.sub(rb"(?m)^# .*", b"", body)  # a comment's words would pass for cells
        widest = max(len(line.split()) for line in io.BytesIO(body))
    else:
        widest = 1 + max(map(methodcaller("count", mark), io.BytesIO(body)))
    # pandas drops fields past the last name without a word, so name more than any row can have.
    width = 1 + max(widest, *map(len, _sample_rows(body, delimiter)), 0)
    validate.whole(f"the number of columns in {path}", width - 1, most=limits.MAX_ARMS + 2)
    try:
        for chunk in pd.read_csv(
            io.BytesIO(body),
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(width),
            header=None,
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=max(_SAMPLE_LINES, _CELLS_PER_CHUNK // width),
        ):
            chunk.index += first_row
            yield chunk
    except pd.errors.ParserError as error:
        raise FMABError(
            f"cannot read {path} ({str(error).strip()}): look for an unclosed quote"
        ) from error
