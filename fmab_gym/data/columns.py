"""Picking the columns of agents, arms and values out of a long table.

A column is wanted for a *role*: "agent", "arm", or a kind of value such as "reward" or "trials".
A role may have several columns. For an agent or an arm they are the parts of its label, and for a
value they are the arms of a wide table.
"""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym.data.casting import as_cells
from fmab_gym.data.cells import clean_labels, header_key, is_whole
from fmab_gym.data.grid import Grid
from fmab_gym.data.notes import ROLES, Notes

AGGREGATED_ADVICE = (
    "For a row per site and option, give --successes-column and --trials-column, or "
    "--mean-column, --sd-column and --count-column, in place of --reward-column"
)

# The header is looked for in this many rows at the top.
_MOST_TITLE_ROWS = 100
# A long table has at least an agent, an arm and a value.
_FEWEST_HEADINGS = 3

# This holds the names of the wanted columns, by role.
Wanted = Mapping[str, list[str]]
# This holds some rows of the wanted columns, by role. Each column is named as in the header, and is
# indexed by row, so that an error can point at a cell.
Chunk = dict[str, list[pd.Series]]


def frame_columns(frame: pd.DataFrame, wanted: Wanted, where: str) -> Iterator[Chunk]:
    """Yield the wanted columns of a DataFrame as one chunk. Named index levels count as columns."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    chunk = {}
    for role, positions in _find_columns(list(frame.columns), wanted, where).items():
        chunk[role] = [_as_text_and_numbers(frame.iloc[:, position]) for position in positions]
    yield chunk


def _as_text_and_numbers(column: pd.Series) -> pd.Series:
    """Return a column of objects with only strings and numbers in it, and any other as it is."""
    if column.dtype != object:
        return column
    return pd.Series(as_cells(column), index=column.index, dtype=object, name=column.name)


def grid_columns(grid: Grid, wanted: Wanted, path: Path) -> Iterator[Chunk]:
    """Find a grid's header, and yield the wanted columns below it, a chunk at a time."""
    top_rows = next(grid.chunks)
    header_row = _find_header_row(top_rows, wanted, path)
    header = [str(cell).strip() for cell in top_rows.iloc[header_row]]
    while header and not header[-1]:
        header.pop()

    first_rows = top_rows.iloc[header_row + 1 :]
    if _has_row_names(first_rows, n_headings=len(header)):
        header = ["", *header]
    positions_by_role = _find_columns(header, wanted, str(path))

    for rows in chain([first_rows], grid.chunks):
        _refuse_extra_cells(rows.iloc[:, len(header) :], path)
        chunk = {}
        for role, positions in positions_by_role.items():
            chunk[role] = [rows.iloc[:, index].rename(header[index]) for index in positions]
        yield chunk


def wide_to_long(chunks: Iterator[Chunk], notes: Notes) -> Iterator[Chunk]:
    """Yield a wide table's chunks as those of a long table, one arm at a time.

    The headings of the first kind of value name the arms:

        agent   old   new             agent   arm   mean
        x       1.5   2.5      ->     x       old   1.5
                                      x       new   2.5
    """
    for chunk in chunks:
        agent_columns = chunk["agent"]
        value_columns = {role: columns for role, columns in chunk.items() if role != "agent"}
        first_values = next(iter(value_columns.values()))
        arms = clean_labels(column.name for column in first_values)
        notes.keep += arms  # The user chose these columns, so none of them is a summary.

        for position, arm in enumerate(arms):
            arm_column = pd.Series(arm, index=agent_columns[0].index, dtype="category", name="arm")
            long_chunk = {"agent": agent_columns, "arm": [arm_column]}
            for role, columns in value_columns.items():
                long_chunk[role] = [columns[position]]
            yield long_chunk


def _find_header_row(cells: pd.DataFrame, wanted: Wanted, path: Path) -> int:
    """Return the position of the first row with the most of the wanted names.

    If no row has any, return the first that is about as full as the fullest, so that the error for
    the unknown column can list the likely headings.
    """
    if cells.empty:
        raise FMABError(f"{path} has no rows")
    wanted_keys = {header_key(name) for name in chain(*wanted.values())}
    keys_by_row = [set(map(header_key, row)) - {""} for row in cells.to_numpy()[:_MOST_TITLE_ROWS]]

    n_matches = [len(wanted_keys & keys) for keys in keys_by_row]
    if max(n_matches) > 0:
        return n_matches.index(max(n_matches))

    # The header may lack one cell, above an index, unless that leaves too few for a long table.
    most_cells = max(map(len, keys_by_row))
    fewest_cells = most_cells - 1 if most_cells > _FEWEST_HEADINGS else most_cells
    return next(row for row, keys in enumerate(keys_by_row) if len(keys) >= fewest_cells)


def _has_row_names(cells: pd.DataFrame, n_headings: int) -> bool:
    """Return whether each row starts with a number that has no heading, as R's write.table has it.

    Rows that were split at an unquoted decimal comma are as wide, but their first cells repeat.
    """
    rows = cells[(cells.to_numpy() != "").any(axis=1)]
    if rows.empty or rows.shape[1] <= n_headings:
        return False

    first_cells = rows.iloc[:, 0].map(str).str.strip()
    cells_past_header = rows.iloc[:, n_headings].map(str).str.strip()
    is_wider_than_header = (cells_past_header != "").any()
    return bool(is_wider_than_header and first_cells.is_unique and all(map(is_whole, first_cells)))


def _refuse_extra_cells(past_header: pd.DataFrame, path: Path) -> None:
    """Raise if any of these cells, which lie past the header's last column, is filled."""
    cells = past_header.to_numpy()
    for row, column in np.argwhere(cells != ""):
        if str(cells[row, column]).strip():
            raise FMABError(
                f"{path}, row {past_header.index[row]}, column {past_header.columns[column] + 1}: "
                f"{cells[row, column]!r} lies past the header's last column. Quote any cell that "
                "holds the delimiter, or name the column"
            )


def _find_columns(header: list[Any], wanted: Wanted, where: str) -> dict[str, list[int]]:
    """Return the positions of each role's columns. Raise if a column is wanted twice."""
    positions_by_role: dict[str, list[int]] = {}
    for role, names in wanted.items():
        positions_by_role[role] = []
        for name in names:
            positions_by_role[role] += _find_name(header, name, role, where)

    all_positions = list(chain(*positions_by_role.values()))
    if len(set(all_positions)) < len(all_positions):
        raise FMABError(f"the columns for {', '.join(wanted)} must all be different columns")
    return positions_by_role


def _find_name(header: list[Any], name: str, role: str, where: str) -> list[int]:
    """Return the position of the column with this name, in a list.

    An exact match is preferred to one that ignores case and spaces. For an agent or an arm, a name
    such as "drug,dose" that matches no column stands for several, and all are returned.
    """
    matches = [position for position, cell in enumerate(header) if str(cell) == name]
    if not matches:
        key = header_key(name)
        matches = [position for position, cell in enumerate(header) if header_key(cell) == key]

    if len(matches) > 1:
        raise FMABError(f"{where} has {len(matches)} columns called {name!r}: rename all but one")
    if matches:
        return matches
    if "," not in name or role not in ROLES:
        raise _unknown_column(header, name, role, where)

    positions = []
    for part in name.split(","):
        positions += _find_name(header, part, role, where)
    return positions


def _unknown_column(header: list[Any], name: str, role: str, where: str) -> FMABError:
    """Return the error for a column that the table lacks, with the options that may mend it."""
    headings = [str(cell) for cell in header if str(cell)]
    sentences = [
        str(unknown_name("column", name, headings, f"in {where}")),
        f"Name the {role}'s column with --{role}-column ({role}_column)",
    ]
    if role == "reward":
        sentences.append(AGGREGATED_ADVICE)
    if role == "arm":
        sentences.append("If each arm has a column, give --reward-column, or the like, for each")
    return FMABError(". ".join(sentences))
