"""Collecting a long table's chunks into `Rows`, without the rows that take no part.

The rows that the user ignores are dropped before their values are parsed, so a bad value there does
no harm. A label that spans columns, such as "aspirin / 100 mg", can be ignored whole or by a part.
Rows with no agent or no arm are dropped too, if they are empty or hold totals.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Bools
from fmab_gym.data.cells import MISSING, clean_label
from fmab_gym.data.columns import Chunk
from fmab_gym.data.labels import PART_SEPARATOR, LabelColumn, join_columns, rows_where
from fmab_gym.data.notes import AGENTS, ARMS, ROLES, Notes
from fmab_gym.data.outcomes import ValueColumn
from fmab_gym.data.rows import Rows
from fmab_gym.data.words import names_summary


class _AxisReader:
    """Reads the column, or the columns, that name the agents or the arms.

    Attributes:
        axis: `AGENTS` or `ARMS`.
        role: "agent" or "arm".
        columns: The labels of the rows that were added, for each of the role's columns by position.
        seen: The labels that `ignored_rows` has seen in each of those columns. They include the
            ignored ones, which never reach `columns`.
    """

    def __init__(self, axis: int) -> None:
        self.axis = axis
        self.role = ROLES[axis]
        self.columns: dict[int, LabelColumn] = defaultdict(LabelColumn)
        self.seen: dict[int, set[str]] = defaultdict(set)

    def ignored_rows(self, chunk: Chunk, notes: Notes) -> Bools:
        """Return a mask of the chunk's rows that have an ignored label in one of these columns."""
        ignored = notes.ignored(self.axis)

        def is_ignored(position: int, cell: str) -> bool:
            label = clean_label(cell)
            self.seen[position].add(label)
            return label in ignored

        mask = np.zeros(_n_rows(chunk), bool)
        for position, cells in enumerate(chunk[self.role]):
            mask |= rows_where(cells, partial(is_ignored, position))
        return mask

    def add(self, chunk: Chunk) -> None:
        """Encode the labels of a chunk's rows."""
        for position, cells in enumerate(chunk[self.role]):
            self.columns[position].add(cells)

    def ignorable_labels(self, whole_labels: list[str]) -> dict[str, None]:
        """Return, as an ordered set, the whole labels and then the parts that were seen."""
        labels = dict.fromkeys(whole_labels)
        for parts in self.seen.values():
            labels |= dict.fromkeys(sorted(parts - {""}))
        return labels

    def refuse_ambiguous_parts(self, notes: Notes, where: str) -> None:
        """Raise if an ignored label is in several of these columns, and so may mean either."""
        for label in notes.ignored(self.axis):
            columns_with_label = [parts for parts in self.seen.values() if label in parts]
            if len(columns_with_label) > 1:
                raise FMABError(
                    f"in {where}, {label!r} is in more than one of the {self.role}'s columns: "
                    f"ignore whole labels, whose parts are joined by {PART_SEPARATOR!r}"
                )


def collect_rows(
    chunks: Iterator[Chunk], value_columns: dict[str, ValueColumn], where: str, notes: Notes
) -> Rows:
    """Read all the chunks, and return the rows that are labelled and not ignored.

    Args:
        chunks: The wanted columns, a few rows at a time.
        value_columns: A new reader for each role that holds values.
        where: How messages refer to the table.
        notes: What the user chose to ignore.
    """
    agent_reader = _AxisReader(AGENTS)
    arm_reader = _AxisReader(ARMS)

    for chunk in chunks:
        is_dropped = np.zeros(_n_rows(chunk), bool)
        if notes.ignores_any:
            is_dropped |= agent_reader.ignored_rows(chunk, notes)
            is_dropped |= arm_reader.ignored_rows(chunk, notes)
        is_dropped |= _unlabelled_rows(chunk, is_dropped, where, notes)
        if is_dropped.any():
            chunk = _select_rows(chunk, ~is_dropped)

        agent_reader.add(chunk)
        arm_reader.add(chunk)
        for role, column in value_columns.items():
            cells = chunk[role][0]
            column.add(cells, partial(_locate, where, cells))

    agents = join_columns([column.finish() for column in agent_reader.columns.values()])
    arms = join_columns([column.finish() for column in arm_reader.columns.values()])
    notes.match_labels(
        agent_reader.ignorable_labels(agents.labels), arm_reader.ignorable_labels(arms.labels)
    )
    agent_reader.refuse_ambiguous_parts(notes, where)
    arm_reader.refuse_ambiguous_parts(notes, where)

    values = {role: column.finish(where) for role, column in value_columns.items()}
    rows = Rows(agents, arms, values)
    if not rows.has_value.any():
        raise FMABError(f"{where} has no row with a reward")

    # A whole label that spans columns is known only now, so its rows are still there.
    rows = rows.without(AGENTS, notes.ignored(AGENTS))
    return rows.without(ARMS, notes.ignored(ARMS))


def _n_rows(chunk: Chunk) -> int:
    return len(chunk["agent"][0])


def _select_rows(chunk: Chunk, row_mask: Bools) -> Chunk:
    selected = {}
    for role, columns in chunk.items():
        selected[role] = [cells[row_mask] for cells in columns]
    return selected


def _in_any_column(columns: list[pd.Series], test: Callable[[str], bool]) -> Bools:
    """Return a mask of the rows in which the cell of at least one column passes `test`."""
    mask = np.zeros(len(columns[0]), bool)
    for cells in columns:
        mask |= rows_where(cells, test)
    return mask


def _unlabelled_rows(chunk: Chunk, is_ignored: Bools, where: str, notes: Notes) -> Bools:
    """Return a mask of the rows that lack an agent or an arm, and that are not ignored.

    Such a row must have no value, or a label such as "Total" beside the empty one. Any other is an
    observation that cannot be placed, and so is an error.
    """
    label_columns = [*chunk["agent"], *chunk["arm"]]
    is_unlabelled = _in_any_column(label_columns, lambda cell: not cell.strip()) & ~is_ignored
    if not is_unlabelled.any():
        return is_unlabelled

    main_role = next(role for role in chunk if role not in ROLES)
    values = chunk[main_role][0][is_unlabelled]
    is_empty = rows_where(values, lambda cell: cell.strip().lower() in MISSING)
    is_total = _in_any_column([cells[is_unlabelled] for cells in label_columns], names_summary)

    unplaced = np.flatnonzero(is_unlabelled)[~(is_empty | is_total)]
    if len(unplaced):
        _refuse_empty_label(chunk, int(unplaced[0]), where)
    if (is_total & ~is_empty).any():
        notes.add("left out the rows of totals, which have no agent or no arm")
    return is_unlabelled


def _refuse_empty_label(chunk: Chunk, position: int, where: str) -> None:
    """Raise at the first empty cell among the labels of the row at `position`."""
    for role in ROLES:
        for cells in chunk[role]:
            cell = cells.iloc[position]
            if pd.isna(cell) or not str(cell).strip():
                raise FMABError(f"{_locate(where, cells, position)}: this reward has no {role}")


def _locate(where: str, cells: pd.Series, position: int) -> str:
    """Return the file, row and column of a cell, for a message."""
    return f"{where}, row {cells.index[position]}, column {cells.name!r}"
