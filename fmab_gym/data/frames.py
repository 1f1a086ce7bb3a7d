"""Finding the labels of a DataFrame of means.

The column labels are the frame's columns. The row labels are its index, unless its first column
holds them, as it does after `reset_index()` or a plain `read_csv`.
"""

from typing import Any

import pandas as pd

from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym.data.casting import as_text
from fmab_gym.data.cells import header_key, is_number, is_text
from fmab_gym.data.headers import PANDAS_INDEX_HEADING, LabelledMatrix, heads_labels
from fmab_gym.data.words import names_agents, names_arms, names_statistic


def frame_matrix(frame: Any, where: str, row_labels: bool | None) -> LabelledMatrix:
    """Separate a DataFrame, or a grouped Series, into labels and a body.

    Args:
        frame: The table.
        where: How messages refer to it.
        row_labels: Whether its first column holds labels. None leaves that to be detected.
    """
    if isinstance(frame, pd.Series) and frame.index.nlevels > 1:
        frame = frame.to_frame()
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise FMABError(f"{where} must be a pandas table with at least one agent and one arm")
    if frame.index.nlevels > 1:
        frame = _unstacked(frame, where)

    if row_labels is None:
        row_labels = _first_column_holds_labels(frame)
    if row_labels:
        labels = frame.iloc[:, 0]
        frame = frame.iloc[:, 1:]
    else:
        labels = frame.index

    corner = str(labels.name or "")
    if not corner and names_agents(str(frame.columns.name or "")):
        # The columns are named as agents, so the corner is made to say that the rows are arms.
        corner = f"arm/{frame.columns.name}"
    return LabelledMatrix(frame, list(labels), list(frame.columns), corner)


def is_text_line(values: Any) -> bool:
    """Return whether a row or column holds only strings, with some text and no number in them."""
    cells = as_text(values)
    return (
        all(isinstance(value, str | None) for value in values)
        and any(map(is_text, cells))
        and not any(map(is_number, cells))
    )


def _first_column_holds_labels(frame: pd.DataFrame) -> bool:
    """Return whether the first column has the agents' labels, and not the first arm's means."""
    column = frame.iloc[:, 0]
    if is_text_line(column) or header_key(column.name) in ("agent", PANDAS_INDEX_HEADING):
        return True

    # Numbers are labels only under a heading such as "site", and if the index holds no labels.
    has_default_index = frame.index.equals(pd.RangeIndex(len(frame)))
    if not has_default_index or frame.shape[1] == 1:
        return False
    if not column.name or column.dtype.kind == "f":
        return False
    return heads_labels(str(column.name), list(as_text(column)))


def _unstacked(frame: pd.DataFrame, where: str) -> pd.DataFrame:
    """Return a frame whose index has several levels as one with a column for each arm.

    `groupby([site, option]).mean()` gives one column, and has the arms in its last level. A frame
    with several columns may have a column for each arm already, and is then returned as it is.
    """
    has_one_column = frame.shape[1] == 1
    if has_one_column and frame.index.is_unique:
        return frame.iloc[:, 0].unstack()

    level_names = [str(name) for name in frame.index.names]
    has_arms_in_index = any(map(names_arms, level_names))
    holds_statistics = all(names_statistic(str(column)) for column in frame.columns)
    if has_arms_in_index or has_one_column or holds_statistics:
        raise FMABError(
            f"{where} has a row for each {' and '.join(level_names)}: pass one "
            f"mean for each, from its columns ({shortlist(frame.columns)}), or give it as data"
        )
    return frame
