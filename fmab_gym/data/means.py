"""The `means` option: an agents x arms matrix from a file, a DataFrame or an array."""

from collections import Counter
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Bools, Floats
from fmab_gym.data import binary
from fmab_gym.data.cells import NumberReader, as_cells, clean_labels, is_text
from fmab_gym.data.frames import frame_matrix
from fmab_gym.data.gaps import ADVICE, with_gaps
from fmab_gym.data.grid import filled_text, open_grid
from fmab_gym.data.headers import LabelledMatrix, find_matrix
from fmab_gym.data.json_files import JSON, json_matrix
from fmab_gym.data.labels import case_twins
from fmab_gym.data.notes import AGENTS, ROLES, Notes
from fmab_gym.data.opening import File, opened
from fmab_gym.data.pruning import prune
from fmab_gym.data.words import names_arms
from fmab_gym.problem.sources import Source, check_means


def read_means(
    given: Any,
    header: bool | None = None,
    row_labels: bool | None = None,
    transpose: bool | None = None,
    ignore: Any = None,
    ignore_agent: Any = None,
    ignore_arm: Any = None,
    keep: Any = None,
    allows_gaps: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    **grid_options: Any,
) -> Source:
    """Only a file is searched for what is neither an agent nor an arm."""
    for name, flag in (("header", header), ("row_labels", row_labels), ("transpose", transpose)):
        validate.flag(name, False if flag is None else flag)
    file = opened(File(Path(given), sheet, encoding)) if isinstance(given, str | PathLike) else None
    name, where = (file.path.name, str(file.path)) if file else ("means", "the DataFrame")
    notes, delimiter = Notes(name, ignore, ignore_agent, ignore_arm, keep), None
    if file and file.suffix in binary.ARRAYS:
        given, file = binary.read_array(file), None
    if file is None and not (hasattr(given, "columns") or isinstance(given, pd.Series)):
        means = check_means(given, allows_gaps)
        if not any(notes.ignored):
            means = means.swapaxes(-1, -2) if transpose else means
            return Source(name, **with_gaps(means, notes), **notes.finish())
        if means.ndim > 2:
            raise FMABError("ignore does not apply to a stack of means: slice the array")
        matrix = LabelledMatrix(pd.DataFrame(means), None, None)
    elif file is None or file.suffix == ".parquet":
        matrix = frame_matrix(binary.parquet_frame(file) if file else given, where, row_labels)
    elif file.suffix == ".dta":
        frame = binary.stata_frame(file)
        frame.isetitem(0, binary.with_value_labels(file, frame.iloc[:, 0]).infer_objects())
        matrix = frame_matrix(frame, where, row_labels)
    elif file.suffix in JSON:
        matrix = json_matrix(file, header, row_labels)
    else:
        grid = open_grid(file, **grid_options)
        cells, delimiter = grid.whole(), grid.delimiter
        matrix = find_matrix(filled_text(cells, file.path), where, header, row_labels)
        matrix = matrix._replace(body=cells.loc[matrix.body.index, matrix.body.columns])
    if transpose is None and names_arms(matrix.corner):
        doubt = f"the corner {matrix.corner!r} says that the rows are the options, but rows are "
        if file:
            raise FMABError(
                f"in {where}, {doubt}read as agents: settle it with --transpose or --no-transpose"
            )
        notes.add(f"{doubt}taken as agents: if they are arms, give transpose=True")
    read = partial(_numbers, where=where, decimal=decimal, delimiter=delimiter)
    return _source(matrix, bool(transpose), read, where, notes, file is not None, allows_gaps)


def _source(
    matrix: LabelledMatrix,
    transpose: bool,
    read: Any,
    where: str,
    notes: Notes,
    may_prune: bool,
    allows_gaps: bool,
) -> Source:
    body, turn = matrix.body, slice(None, None, -1 if transpose else 1)
    labels = [
        clean_labels(range(size) if given is None else given)
        for given, size in zip((matrix.agents, matrix.arms), body.shape, strict=True)
    ][turn]
    notes.unlabelled = [axis for axis, own in enumerate(labels) if _are_positions(own)]
    notes.may_suit_data = not transpose and not notes.unlabelled
    notes.check_ignored(*labels)

    def turned(table: Array) -> Array:
        return table.T if transpose else table

    def narrowed(kept: list[Any]) -> tuple[pd.DataFrame, list[list[str]]]:
        if not all(map(any, kept)):
            raise FMABError(f"{where} has no agent or no arm left")
        names = [
            np.array(own, object)[mask].tolist() for own, mask in zip(labels, kept, strict=True)
        ]
        return body.iloc[tuple(kept[turn])], names

    ignored = notes.ignored
    body, labels = narrowed(
        [[label not in ignored[axis] for label in labels[axis]] for axis in range(2)]
    )
    limits.check_size(*body.shape[turn])
    if may_prune:
        cells, values = turned(body.to_numpy()), turned(_loose_numbers(body, read))
        body, labels = narrowed(prune(cells, values, labels, notes, allows_gaps))
    means = read(body)
    missing = turned(np.isnan(means))
    refused = missing & missing.all(axis=1, keepdims=True) if allows_gaps else missing
    if refused.any():
        place = _place(body, where, int(turned(refused).argmax()))
        advice = _gap_advice(missing, labels[AGENTS], notes)
        raise FMABError(f"{place}: the mean is missing or NaN. {advice}")
    agents, arms = (_checked_labels(labels[axis], ROLES[axis], where, notes) for axis in range(2))
    fields = with_gaps(turned(means), notes) | notes.finish()
    return Source(notes.name, agent_labels=agents, arm_labels=arms, **fields)


def _gap_advice(missing: Bools, agents: list[str], notes: Notes) -> str:
    """Return what to do about a matrix's empty cells, which `missing` marks by agent and arm."""
    # An agent with no mean at all would hold no arm, so it can only be left out.
    empty = [agents[at] for at in np.flatnonzero(missing.all(axis=1))]
    if len(empty) == len(agents):
        return "No cell has a mean"
    if empty:
        return f"Leave out the agents that have none, with {notes.ignoring(empty, AGENTS)}"
    return ADVICE


def _are_positions(labels: list[str]) -> bool:
    return labels == list(map(str, range(len(labels))))


def _loose_numbers(cells: pd.DataFrame, read: Any) -> Floats:
    """With NaN for text, for finding what to leave out."""

    def bare(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        return "" if is_text(cell.strip()) else cell.replace("%", "")

    with suppress(FMABError):
        return np.asarray(read(cells))
    with suppress(FMABError):
        return np.asarray(read(cells.astype(object).map(bare)))
    return np.full(cells.shape, np.nan)


def _numbers(cells: pd.DataFrame, where: str, decimal: str | None, delimiter: str | None) -> Floats:
    if all(dtype.kind in "iuf" for dtype in cells.dtypes):
        numbers: Floats = cells.to_numpy(np.float64, na_value=np.nan)
        return numbers
    reader, flat = NumberReader(decimal, delimiter), cells.to_numpy(object).ravel()
    reader.add(flat if delimiter else as_cells(flat), partial(_place, cells, where))
    return reader.finish().reshape(cells.shape)


def _place(cells: pd.DataFrame, where: str, position: int) -> str:
    row, column = divmod(position, cells.shape[1])
    return f"{where}, row {cells.index[row]}, column {cells.columns[column]}"


def _checked_labels(
    labels: list[str], kind: str, where: str, notes: Notes
) -> tuple[str, ...] | None:
    if "" in labels:
        raise FMABError(f"in {where}, {kind} {labels.index('') + 1} of {len(labels)} has no label")
    label, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise FMABError(
            f"in {where}, the {kind} {label!r} appears {count} times: give each its own label. "
            "A table with one observation a row goes in --data"
        )
    for twins in case_twins(labels):
        notes.add(f"{' and '.join(map(repr, twins))} differ only in case, and count apart")
    return None if _are_positions(labels) else tuple(labels)
