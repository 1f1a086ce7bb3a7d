"""Reading JSON and JSON Lines files as DataFrames.

A matrix of means may take any of these forms:

    [[1, 2], [3, 4]]                                      a list of rows
    [{"site": "x", "a": 1, "b": 2}, ...]                  a list of records
    {"means": [...], "agents": [...], "arms": [...]}      rows with optional labels
    {"data": [...], "index": [...], "columns": [...]}     pandas' split form
    {"x": {"a": 1, "b": 2}, ...}                          an object of records, or of rows

The outer keys of the last form may be agents or arms, so the user must say which.
"""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fmab_gym._utils.errors import FMABError
from fmab_gym.data.frames import frame_matrix, is_text_line
from fmab_gym.data.headers import LabelledMatrix
from fmab_gym.data.opening import File

JSON_SUFFIXES = (".json", ".jsonl")

# Each of these has the keys of a matrix's body, of its row labels and of its column labels.
_LABELLED_FORMS = (("means", "agents", "arms"), ("data", "index", "columns"))


def json_frame(file: File) -> pd.DataFrame:
    """Return the long table in a JSON file."""
    return _as_frame(_read_json(file), file.path)


def json_matrix(file: File, header: bool | None, row_labels: bool | None) -> LabelledMatrix:
    """Return the body and the labels of the matrix of means in a JSON file."""
    value = _read_json(file)
    where = str(file.path)
    if isinstance(value, dict):
        frame = _object_as_frame(value, file.path, header, row_labels)
        # For an object the option is about the outer keys, and says nothing of the first column.
        return frame_matrix(frame, where, row_labels=None)
    if not isinstance(value, list):
        raise FMABError(f"{file.path} must hold a list of rows or an object")

    frame = _as_frame(value, file.path)
    has_no_headings = isinstance(frame.columns, pd.RangeIndex)
    if has_no_headings and (header or _starts_with_text_row(frame)):
        headings = frame.iloc[0]
        frame = frame.iloc[1:].set_axis(headings, axis=1).reset_index(drop=True)
    return frame_matrix(frame, where, row_labels)


def _starts_with_text_row(frame: pd.DataFrame) -> bool:
    return len(frame) > 1 and is_text_line(frame.iloc[0])


def _read_json(file: File) -> Any:
    """Return a JSON file's value, or the list of a JSON Lines file's values."""
    path = file.path
    text = file.text()
    is_json_lines = file.suffix == ".jsonl"
    documents = text.split("\n") if is_json_lines else [text]
    make_object = partial(_dict_without_repeats, path=path)

    values = []
    for n_lines_before, document in enumerate(documents):
        if not document.strip():
            continue
        try:
            values.append(json.loads(document, object_pairs_hook=make_object))
        except json.JSONDecodeError as error:
            place = f"line {n_lines_before + error.lineno}, column {error.colno}"
            raise FMABError(f"{path} is not valid JSON at {place}: {error.msg}") from error
        except RecursionError as error:
            raise FMABError(f"{path} is nested too deeply to be a table") from error

    if not values:
        raise FMABError(f"{path} is empty")
    return values if is_json_lines else values[0]


def _dict_without_repeats(pairs: list[tuple[str, Any]], path: Path) -> dict[str, Any]:
    """Return a JSON object as a dict. Raise if a key repeats, since a value would be lost."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        repeated, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise FMABError(f"{path} repeats the key {repeated!r}")
    return mapping


def _object_as_frame(
    value: dict[str, Any], path: Path, header: bool | None, row_labels: bool | None
) -> pd.DataFrame:
    """Return the matrix in a JSON object, or raise a question about what its keys are."""
    for body_key, rows_key, columns_key in _LABELLED_FORMS:
        if body_key in value:
            return _as_frame(
                value[body_key], path, index=value.get(rows_key), columns=value.get(columns_key)
            )

    if bool(header) == bool(row_labels):
        raise FMABError(
            f"the outer keys of {path} may be agents or, as pandas writes them, arms: settle it "
            "with --row-labels (agents) or --header (arms)"
        )
    frame = _as_frame(list(value.values()), path, index=list(value))
    return frame if row_labels else frame.T


def _as_frame(value: Any, path: Path, index: Any = None, columns: Any = None) -> pd.DataFrame:
    """Return rows, records, an object of columns or pandas' split form as a frame of objects."""
    try:
        if isinstance(value, dict) and {"columns", "data"} <= value.keys():
            return pd.DataFrame(value["data"], columns=value["columns"], dtype=object)
        _check_rows(value)
        return pd.DataFrame(value, index=index, columns=columns, dtype=object)
    except (ValueError, TypeError, AttributeError) as error:
        raise FMABError(f"{path} does not hold a table: {error}") from error


def _check_rows(value: Any) -> None:
    """Raise TypeError for a flat list, or for rows of unequal length, which pandas would pad."""
    if isinstance(value, list) and not all(isinstance(row, list | dict) for row in value):
        raise TypeError("its rows must be lists or objects")
    lengths = [len(row) for row in value if isinstance(row, list)]
    for number, length in enumerate(lengths, start=1):
        if length != lengths[0]:
            raise TypeError(f"row {number} is not as long as row 1")
