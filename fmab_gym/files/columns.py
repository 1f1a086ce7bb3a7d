"""Picking the agent, arm and reward columns out of a long table."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym.files.cells import as_text, header_key, is_whole
from fmab_gym.files.grid import Grid
from fmab_gym.support.errors import FMABError, unknown_name

_MOST_TITLE_ROWS = 100


def frame_columns(
    frame: pd.DataFrame, wanted: Mapping[str, str], where: str
) -> Iterator[pd.DataFrame]:
    """The wanted columns as text, named by role."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    positions = _positions(list(frame.columns), wanted, where)
    columns = {role: as_text(frame.iloc[:, position]) for role, position in positions.items()}
    yield pd.DataFrame(columns, frame.index, dtype=object)


def file_columns(grid: Grid, wanted: Mapping[str, str], path: Path) -> Iterator[pd.DataFrame]:
    """The same from below a file's header, chunk by chunk, without the empty rows."""
    first = next(grid.chunks)
    row = _header_row(first, wanted, path)
    header = [cell.strip() for cell in first.iloc[row]]
    while header and not header[-1]:
        header.pop()
    first = first.iloc[row + 1 :]
    if _has_row_names(first, len(header)):
        header = ["", *header]
    positions = _positions(header, wanted, str(path))
    for chunk in chain([first], grid.chunks):
        _refuse_extra_cells(chunk.iloc[:, len(header) :], path)
        picked = chunk.iloc[:, list(positions.values())].set_axis(list(positions), axis=1)
        yield picked[(picked.to_numpy() != "").any(axis=1)]


def _header_row(cells: pd.DataFrame, wanted: Mapping[str, str], path: Path) -> int:
    """The first row with the most of the wanted names and, failing that, with the most cells."""
    if cells.empty:
        raise FMABError(f"{path} has no rows")
    keys = set(map(header_key, wanted.values()))
    rows = [set(map(header_key, row)) - {""} for row in cells.to_numpy()[:_MOST_TITLE_ROWS]]
    matches = [len(keys & row) for row in rows]
    if max(matches):
        return matches.index(max(matches))
    widest = max(map(len, rows))
    return next(
        row for row, found in enumerate(rows) if len(found) >= max(widest - 1, min(3, widest))
    )


def _has_row_names(cells: pd.DataFrame, width: int) -> bool:
    """R's write.table starts each row with a name, and gives the names no header cell.

    Rows split by an unquoted decimal comma are as wide, but their first cells repeat.
    """
    rows = cells[(cells.to_numpy() != "").any(axis=1)]
    if rows.empty or rows.shape[1] <= width:
        return False
    names, last = rows.iloc[:, 0].str.strip(), rows.iloc[:, width].str.strip()
    return bool((last != "").any() and names.is_unique and all(map(is_whole, names)))


def _refuse_extra_cells(extra: pd.DataFrame, path: Path) -> None:
    cells = extra.to_numpy()
    for row, column in np.argwhere(cells != ""):
        if cells[row, column].strip():
            raise FMABError(
                f"{path}, row {extra.index[row]}, column {extra.columns[column] + 1}: "
                f"{cells[row, column]!r} lies past the header's last column. Quote any cell that "
                "holds the delimiter, or name the column"
            )


def _positions(header: list[Any], wanted: Mapping[str, str], where: str) -> dict[str, int]:
    positions = {}
    for role, name in wanted.items():
        found = [at for at, cell in enumerate(header) if str(cell) == name] or [
            at for at, cell in enumerate(header) if header_key(cell) == header_key(name)
        ]
        if not found:
            problem = unknown_name("column", name, filter(None, map(str, header)), f"in {where}")
            raise FMABError(
                f"{problem}. Name the {role}'s column with --{role}-column ({role}_column)"
            )
        if len(found) > 1:
            raise FMABError(f"{where} has {len(found)} columns called {name!r}: rename all but one")
        positions[role] = found[0]
    if len(set(positions.values())) < len(positions):
        raise FMABError("the agent, arm and reward columns must be three different columns")
    return positions
