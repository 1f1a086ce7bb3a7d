"""Turning the typed values of a DataFrame, a sheet or a JSON file into cells for the readers."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym._utils import limits
from fmab_gym.arrays import Array


def as_text(values: Any) -> Array:
    """Return a column as an array of strings. What pandas counts as missing becomes ""."""
    column = pd.Series(values, dtype=object)
    texts = column.map(str).where(column.notna(), "")
    return np.array(texts, object)


def as_cells(values: Any) -> Array:
    """Return a column as an array in which numbers stay numbers and all else is a string.

    A stored number is never parsed, so no decimal mark is looked for in it. What pandas counts as
    missing becomes "". A number past the size limit becomes a string, so that the parser refuses
    it and says where it is.
    """
    cells = as_text(values)
    for position, value in enumerate(values):
        is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
        if is_number and cells[position] != "" and abs(value) <= limits.MAX_MAGNITUDE:
            cells[position] = value
    return cells
