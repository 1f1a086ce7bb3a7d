"""Picking the columns of agents, arms and values out of a long table."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym.data.cells import as_cells, clean_labels, header_key, is_whole
from fmab_gym.data.grid import Grid
from fmab_gym.data.notes import Notes

AGGREGATED = (
    "For a row per site and option, give --successes-column and --trials-column, or "
    "--mean-column, --sd-column and --count-column, in place of --reward-column"
)
_MOST_TITLE_ROWS = 100

Wanted = Mapping[str, list[str]]  # the columns' names, by role
Chunk = dict[str, list[pd.Series]]  # named as in the header, and indexed by row


def frame_columns(frame: pd.DataFrame, wanted: Wanted, where: str) -> Iterator[Chunk]:
    """The wanted columns. One of objects comes as text and numbers."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def column(position: int) -> pd.Series:
        cells = frame.iloc[:, position]
        is_typed = cells.dtype != object
        return cells if is_typed else pd.Series(as_cells(cells), cells.index, object, cells.name)

    positions = _positions(list(frame.columns), wanted, where)
    yield {role: list(map(column, own)) for role, own in positions.items()}


def file_columns(grid: Grid, wanted: Wanted, path: Path) -> Iterator[Chunk]:
    """The same from below a file's header, chunk by chunk."""
    first = next(grid.chunks)
    row = _header_row(first, wanted, path)
    header = [str(cell).strip() for cell in first.iloc[row]]
    while header and not header[-1]:
        header.pop()
    first = first.iloc[row + 1 :]
    if _has_row_names(first, len(header)):
        header = ["", *header]
    positions = _positions(header, wanted, str(path))
    for chunk in chain([first], grid.chunks):
        _refuse_extra_cells(chunk.iloc[:, len(header) :], path)
        yield {
            role: [chunk.iloc[:, at].rename(header[at]) for at in own]
            for role, own in positions.items()
        }


def stacked(chunks: Iterator[Chunk], notes: Notes) -> Iterator[Chunk]:
    """A wide table's columns as those of a long one, an arm at a time."""
    for chunk in chunks:
        agents = chunk.pop("agent")
        arms = clean_labels(cells.name for cells in next(iter(chunk.values())))
        notes.keep += arms  # the user chose them
        for at, arm in enumerate(arms):
            names = pd.Series(arm, agents[0].index, "category", "arm")
            yield {"agent": agents, "arm": [names]} | {
                role: [own[at]] for role, own in chunk.items()
            }


def _header_row(cells: pd.DataFrame, wanted: Wanted, path: Path) -> int:
    """The first row with the most of the wanted names and, failing that, with the most cells."""
    if cells.empty:
        raise FMABError(f"{path} has no rows")
    keys = set(map(header_key, chain(*wanted.values())))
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
    names, last = (rows.iloc[:, at].map(str).str.strip() for at in (0, width))
    return bool((last != "").any() and names.is_unique and all(map(is_whole, names)))


def _refuse_extra_cells(extra: pd.DataFrame, path: Path) -> None:
    cells = extra.to_numpy()
    for row, column in np.argwhere(cells != ""):
        if str(cells[row, column]).strip():
            raise FMABError(
                f"{path}, row {extra.index[row]}, column {extra.columns[column] + 1}: "
                f"{cells[row, column]!r} lies past the header's last column. Quote any cell that "
                "holds the delimiter, or name the column"
            )


def _positions(header: list[Any], wanted: Wanted, where: str) -> dict[str, list[int]]:
    def find(role: str, name: str) -> list[int]:
        found = [at for at, cell in enumerate(header) if str(cell) == name] or [
            at for at, cell in enumerate(header) if header_key(cell) == header_key(name)
        ]
        if not found and "," in name and role in ("agent", "arm"):
            return [at for part in name.split(",") for at in find(role, part)]
        if not found:
            problem = unknown_name("column", name, filter(None, map(str, header)), f"in {where}")
            raise FMABError(
                f"{problem}. Name the {role}'s column with --{role}-column ({role}_column)"
                + f". {AGGREGATED}" * (role == "reward")
                + ". If each arm has a column, give --reward-column, or the like, for each"
                * (role == "arm")
            )
        if len(found) > 1:
            raise FMABError(f"{where} has {len(found)} columns called {name!r}: rename all but one")
        return found

    positions = {
        role: [at for name in names for at in find(role, name)] for role, names in wanted.items()
    }
    if len(set(every := list(chain(*positions.values())))) < len(every):
        raise FMABError(f"the columns for {', '.join(wanted)} must all be different columns")
    return positions
