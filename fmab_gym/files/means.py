"""The `means` option: an agents x arms matrix from a file or a DataFrame."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym.arrays import Floats
from fmab_gym.files.cells import NumberReader, as_text, clean_labels, header_key, is_number, is_text
from fmab_gym.files.grid import open_grid, read_whole
from fmab_gym.files.json_files import means_frame, read_json
from fmab_gym.files.layout import find_layout
from fmab_gym.files.text import check_file
from fmab_gym.problem.sources import Source, check_means
from fmab_gym.support import limits, validate
from fmab_gym.support.errors import FMABError

_SUMMARIES = frozenset({"total", "grand total", "sum", "mean", "average", "all"})


def read_means(
    given: Any,
    header: bool | None = None,
    row_labels: bool | None = None,
    decimal: str | None = None,
    **file_options: Any,
) -> Source:
    for name, flag in (("header", header), ("row_labels", row_labels)):
        validate.flag(name, False if flag is None else flag)
    if hasattr(given, "columns"):
        return _from_frame(given, "means", "the DataFrame", row_labels, decimal)
    path = Path(given).expanduser()
    if path.suffix.lower() == ".npy":
        return Source(path.name, _read_npy(path))
    if path.suffix.lower() in (".json", ".jsonl"):
        value = read_json(path, file_options.get("encoding"))
        frame = means_frame(value, path, header, row_labels)
        if isinstance(value, dict):
            row_labels = None
        elif isinstance(frame.columns, pd.RangeIndex) and (header or _has_header(frame)):
            frame = frame.iloc[1:].set_axis(frame.iloc[0], axis=1).reset_index(drop=True)
        return _from_frame(frame, path.name, str(path), row_labels, decimal)
    grid = open_grid(path, **file_options)
    body, agents, arms = find_layout(read_whole(grid, path), str(path), header, row_labels)
    means = _numbers(body, str(path), NumberReader(decimal, grid.delimiter))
    return _source(path.name, str(path), means, agents, arms)


def _has_header(frame: pd.DataFrame) -> bool:
    return len(frame) > 1 and _is_text_line(frame.iloc[0])


def _is_text_line(values: Any) -> bool:
    cells = as_text(values)
    return (
        all(isinstance(v, str | None) for v in values)
        and any(map(is_text, cells))
        and not any(map(is_number, cells))
    )


def _from_frame(
    frame: pd.DataFrame, name: str, where: str, row_labels: bool | None, decimal: str | None
) -> Source:
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise FMABError(f"{where} must be a pandas table with at least one agent and one arm")
    first = frame.iloc[:, 0]
    if row_labels is None:
        row_labels = _is_text_line(first) or header_key(first.name) in ("agent", "unnamed: 0")
    agents, frame = (first, frame.iloc[:, 1:]) if row_labels else (frame.index, frame)
    limits.check_size(*frame.shape)
    if all(dtype.kind in "iuf" for dtype in frame.dtypes):
        means = frame.to_numpy(np.float64, na_value=np.nan)
        _require_complete(means, frame, where)
    else:
        cells = pd.DataFrame(
            as_text(frame.to_numpy().ravel()).reshape(frame.shape), frame.index, frame.columns
        )
        means = _numbers(cells, where, NumberReader(decimal, None))
    return _source(name, where, means, agents, frame.columns)


def _read_npy(path: Path) -> Floats:
    check_file(path)
    try:
        array = np.lib.format.open_memmap(path, "r")
    except Exception as error:  # a bad header raises many kinds
        raise FMABError(
            f"cannot read {path} as an array of numbers (pickles are never opened): {error}"
        ) from error
    if array.dtype.kind not in "biuf":
        raise FMABError(f"{path} must hold numbers, not {array.dtype}")
    return check_means(array)


def _place(cells: pd.DataFrame, where: str, position: int) -> str:
    row, column = divmod(position, cells.shape[1])
    return f"{where}, row {cells.index[row]}, column {cells.columns[column]}"


def _numbers(cells: pd.DataFrame, where: str, reader: NumberReader) -> Floats:
    reader.add(cells.to_numpy(object).ravel(), lambda position: _place(cells, where, position))
    means = reader.finish().reshape(cells.shape)
    _require_complete(means, cells, where)
    return means


def _require_complete(means: Floats, cells: pd.DataFrame, where: str) -> None:
    if (missing := np.isnan(means)).any():
        place = _place(cells, where, int(missing.argmax()))
        raise FMABError(
            f"{place}: the mean is missing or NaN, and every agent needs one for every arm"
        )


def _source(name: str, where: str, means: Floats, agents: Any, arms: Any) -> Source:
    return Source(
        name,
        check_means(means),
        agent_labels=_labels(agents, "agent", where),
        arm_labels=_labels(arms, "arm", where),
    )


def _labels(cells: Iterable[Any] | None, kind: str, where: str) -> tuple[str, ...] | None:
    if cells is None:
        return None
    labels = clean_labels(cells)
    if "" in labels:
        raise FMABError(f"in {where}, {kind} {labels.index('') + 1} of {len(labels)} has no label")
    label, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise FMABError(
            f"in {where}, the {kind} {label!r} appears {count} times; "
            "a table with one observation a row goes in --data"
        )
    if labels[-1].casefold() in _SUMMARIES:
        raise FMABError(
            f"in {where}, the last {kind}, {labels[-1]!r}, looks like a summary: remove it"
        )
    return None if labels == list(map(str, range(len(labels)))) else tuple(labels)
