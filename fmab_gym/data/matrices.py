"""From a table of means to a `Source`.

`load_matrix` separates the table's labels from its body, in the way that suits its format.
`matrix_source` then does the same for every format: it drops the lines that the user ignores,
parses the cells, prunes the lines that are not means, and checks what is left.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym._utils import limits
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Bools, Floats
from fmab_gym.data import binary
from fmab_gym.data.casting import as_cells
from fmab_gym.data.cells import clean_labels, is_text
from fmab_gym.data.frames import frame_matrix
from fmab_gym.data.gaps import UNAVAILABLE_ADVICE, fill_gaps
from fmab_gym.data.grid import filled_text, open_grid
from fmab_gym.data.headers import LabelledMatrix, find_matrix
from fmab_gym.data.json_files import JSON_SUFFIXES, json_matrix
from fmab_gym.data.labels import case_variants
from fmab_gym.data.notes import AGENTS, ARMS, ROLES, Notes
from fmab_gym.data.number_reader import NumberReader
from fmab_gym.data.opening import File
from fmab_gym.data.pruning import prune
from fmab_gym.data.words import names_arms
from fmab_gym.problem.sources import Source, check_means


def load_matrix(
    means: Any, where: str, header: bool | None, row_labels: bool | None, **grid_options: Any
) -> LabelledMatrix:
    """Return the body and the labels of an opened file, a pandas table or a checked array."""
    if isinstance(means, File):
        return _file_matrix(means, header, row_labels, **grid_options)
    if isinstance(means, np.ndarray):
        return LabelledMatrix(pd.DataFrame(means), row_labels=None, column_labels=None)
    return frame_matrix(means, where, row_labels)


def _file_matrix(
    file: File, header: bool | None, row_labels: bool | None, **grid_options: Any
) -> LabelledMatrix:
    """Return the labels and the unparsed cells of the matrix in a file, by the file's format."""
    where = str(file.path)
    if file.suffix == ".parquet":
        return frame_matrix(binary.parquet_frame(file), where, row_labels)
    if file.suffix == ".dta":
        frame = binary.stata_frame(file)
        # Only the first column may hold labels. In the others, it is the numbers that count.
        first_column = binary.with_value_labels(file, frame.iloc[:, 0])
        frame.isetitem(0, first_column.infer_objects())
        return frame_matrix(frame, where, row_labels)
    if file.suffix in JSON_SUFFIXES:
        return json_matrix(file, header, row_labels)

    grid = open_grid(file, **grid_options)
    cells = grid.read_all()
    matrix = find_matrix(filled_text(cells, file.path), where, header, row_labels)
    # The layout was found on text. The body is the original cells, which a sheet stores as numbers.
    body = cells.loc[matrix.body.index, matrix.body.columns]
    return matrix._replace(body=body, delimiter=grid.delimiter)


@dataclass(frozen=True, eq=False)
class _Table:
    """The unparsed cells of a matrix, with their labels and all that is needed to parse them.

    Attributes:
        body: The cells, laid out and indexed as the user has them, so that errors can name a cell.
        agents: The agents' labels.
        arms: The arms' labels.
        is_transposed: Whether the rows of `body` are the arms.
        where: How messages refer to the table.
        decimal: The decimal mark, if the user named it.
        delimiter: The file's delimiter, or None if the table is not delimited text.
    """

    body: pd.DataFrame
    agents: list[str]
    arms: list[str]
    is_transposed: bool
    where: str
    decimal: str | None
    delimiter: str | None

    def oriented(self, array: Array) -> Array:
        """Turn an array from the layout of `body` to agents x arms, or back."""
        return array.T if self.is_transposed else array

    def select(self, agent_mask: Bools, arm_mask: Bools) -> "_Table":
        """Return the table with only these agents and arms, or raise if that leaves no cell."""
        if not (agent_mask.any() and arm_mask.any()):
            raise FMABError(
                f"{self.where} has no agent or no arm left: check its layout and what you ignore"
            )
        if self.is_transposed:
            body = self.body.iloc[arm_mask, agent_mask]
        else:
            body = self.body.iloc[agent_mask, arm_mask]
        agents = list(compress(self.agents, agent_mask))
        arms = list(compress(self.arms, arm_mask))
        return replace(self, body=body, agents=agents, arms=arms)

    def parse(self) -> Floats:
        """Return the numbers as agents x arms, with NaN for a missing one. Raise at a bad cell."""
        if all(dtype.kind in "iuf" for dtype in self.body.dtypes):
            return self.oriented(self.body.to_numpy(np.float64, na_value=np.nan))

        reader = NumberReader(self.decimal, self.delimiter)
        cells = self.body.to_numpy(object).ravel()
        if not self.delimiter:
            cells = as_cells(cells)
        reader.add(cells, self.locate)
        return self.oriented(reader.finish().reshape(self.body.shape))

    def locate(self, position: int) -> str:
        """Return the file, row and column of the cell at a position in the flattened `body`."""
        row, column = divmod(position, self.body.shape[1])
        return f"{self.where}, row {self.body.index[row]}, column {self.body.columns[column]}"


def matrix_source(
    matrix: LabelledMatrix,
    where: str,
    notes: Notes,
    *,
    is_file: bool,
    transpose: bool | None,
    allows_gaps: bool,
    decimal: str | None,
) -> Source:
    """Parse and check a matrix, and return it as a source. Only a file's matrix is pruned."""
    if transpose is None and names_arms(matrix.corner):
        _question_orientation(matrix.corner, where, notes, is_file=is_file)

    table = _labelled_table(matrix, where, decimal, is_transposed=bool(transpose))
    for axis, labels in ((AGENTS, table.agents), (ARMS, table.arms)):
        if _are_positions(labels):
            notes.unlabelled_axes.append(axis)
    notes.may_suit_data = not transpose and not notes.unlabelled_axes

    table = _without_ignored(table, notes)
    limits.check_size(len(table.agents), len(table.arms))
    if is_file:
        table, means = _prune_and_parse(table, notes, allows_gaps)
    else:
        means = table.parse()

    _check_empty_cells(table, means, notes, allows_gaps)
    agent_labels = _checked_labels(table.agents, AGENTS, where, notes)
    arm_labels = _checked_labels(table.arms, ARMS, where, notes)
    filled = fill_gaps(means, notes)
    means = check_means(filled.means)

    notes.warn()
    return Source(
        notes.name,
        means,
        agent_labels=agent_labels,
        arm_labels=arm_labels,
        observed=filled.observed,
        left_out=tuple(notes.left_out),
        notes=tuple(notes.messages),
    )


def _question_orientation(corner: str, where: str, notes: Notes, is_file: bool) -> None:
    """Raise for a file, or add a note for a DataFrame, whose corner says that its rows are arms."""
    finding = f"the corner {corner!r} says that the rows are the options"
    if is_file:
        raise FMABError(
            f"in {where}, {finding}, but rows are read as agents: settle it with --transpose or "
            "--no-transpose"
        )
    notes.add(f"{finding}, but rows are taken as agents: if they are arms, give transpose=True")


def _labelled_table(
    matrix: LabelledMatrix, where: str, decimal: str | None, is_transposed: bool
) -> _Table:
    """Return the matrix with clean labels for its agents and its arms."""
    n_rows, n_columns = matrix.body.shape
    rows = _labels_or_positions(matrix.row_labels, n_rows)
    columns = _labels_or_positions(matrix.column_labels, n_columns)
    return _Table(
        body=matrix.body,
        agents=columns if is_transposed else rows,
        arms=rows if is_transposed else columns,
        is_transposed=is_transposed,
        where=where,
        decimal=decimal,
        delimiter=matrix.delimiter,
    )


def _labels_or_positions(labels: Iterable[Any] | None, size: int) -> list[str]:
    return clean_labels(range(size) if labels is None else labels)


def _are_positions(labels: list[str]) -> bool:
    """Return whether the labels are "0", "1" and so on, which is the same as having none."""
    return labels == [str(position) for position in range(len(labels))]


def _without_ignored(table: _Table, notes: Notes) -> _Table:
    notes.match_labels(table.agents, table.arms)
    ignored_agents = notes.ignored(AGENTS)
    ignored_arms = notes.ignored(ARMS)
    agent_mask = np.array([label not in ignored_agents for label in table.agents], bool)
    arm_mask = np.array([label not in ignored_arms for label in table.arms], bool)
    return table.select(agent_mask, arm_mask)


def _prune_and_parse(table: _Table, notes: Notes, allows_gaps: bool) -> tuple[_Table, Floats]:
    """Return the table without the lines that hold no means, and the numbers of what is left."""
    try:
        values = table.parse()
        is_parsed = True
    except FMABError:
        # The bad cell may be in a line that is about to be pruned, such as a row of units.
        values = _parse_leniently(table)
        is_parsed = False

    cells = table.oriented(table.body.to_numpy())
    agent_mask, arm_mask = prune(cells, values, table.agents, table.arms, notes, allows_gaps)
    if is_parsed and agent_mask.all() and arm_mask.all():
        return table, values

    # A line that was pruned must have no say in the decimal mark, so the rest is parsed alone.
    table = table.select(agent_mask, arm_mask)
    return table, table.parse()


def _parse_leniently(table: _Table) -> Floats:
    """Return the numbers that `prune` needs from a table with bad cells.

    Text becomes NaN, and % signs are dropped. If the table still cannot be parsed, all is NaN.
    """

    def without_text(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        return "" if is_text(cell.strip()) else cell.replace("%", "")

    body = table.body.astype(object).map(without_text)
    with suppress(FMABError):
        return replace(table, body=body).parse()
    return table.oriented(np.full(body.shape, np.nan))


def _check_empty_cells(table: _Table, means: Floats, notes: Notes, allows_gaps: bool) -> None:
    """Raise if a cell is empty or, where gaps are allowed, if all of an agent's cells are."""
    is_missing = np.isnan(means)
    has_no_mean = np.asarray(is_missing.all(axis=1))
    is_refused = is_missing & has_no_mean[:, np.newaxis] if allows_gaps else is_missing
    if not is_refused.any():
        return

    # An agent with no mean at all would hold no arm, so it can only be left out.
    if has_no_mean.all():
        advice = "No cell has a mean"
    elif has_no_mean.any():
        flags = notes.ignore_flags(list(compress(table.agents, has_no_mean)), AGENTS)
        advice = f"Leave out the agents that have none, with {flags}"
    else:
        advice = UNAVAILABLE_ADVICE
    first_refused = int(table.oriented(is_refused).argmax())
    raise FMABError(f"{table.locate(first_refused)}: the mean is missing or NaN. {advice}")


def _checked_labels(
    labels: list[str], axis: int, where: str, notes: Notes
) -> tuple[str, ...] | None:
    """Return an axis's labels, or None if it has none. Raise if one is empty or repeated."""
    role = ROLES[axis]
    if "" in labels:
        raise FMABError(f"in {where}, {role} {labels.index('') + 1} of {len(labels)} has no label")
    commonest, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise FMABError(
            f"in {where}, the {role} {commonest!r} appears {count} times: give each its own label. "
            "A table with one observation a row goes in --data"
        )

    for variants in case_variants(labels):
        notes.add(f"{' and '.join(map(repr, variants))} differ only in case, and count apart")
    return None if _are_positions(labels) else tuple(labels)
