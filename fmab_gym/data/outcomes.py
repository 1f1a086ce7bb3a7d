"""A long table's columns of values: numbers, or outcomes of two kinds."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym._utils import limits
from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym.arrays import Floats
from fmab_gym.data.cells import (
    DASHES,
    MISSING,
    NumberReader,
    as_cells,
    as_text,
    clean_labels,
    is_text,
)
from fmab_gym.data.labels import Spellings, rows_where

_TRUTHS = dict.fromkeys(["true", "t", "yes", "y"], 1.0) | dict.fromkeys(
    ["false", "f", "no", "n"], 0
)
_KNOWN = _TRUTHS | {"1": 1, "0": 0, "1.0": 1, "0.0": 0}
_MAY_BE_A_FAILURE = (*DASHES, "none")  # and not a missing value, as in "+" and "-"
_SAMPLE = 1000


class ValueColumn:
    """Missing values become NaN. `success` names the good one of two outcomes."""

    def __init__(self, numbers: NumberReader, success: Any, role: str) -> None:
        self._numbers = numbers
        self._role = role
        self._success = None if success is None else clean_labels([success])[0].casefold()
        self._outcomes = None if success is None else Spellings()
        self._is_new = True

    def add(self, cells: pd.Series, place: Callable[[int], str]) -> None:
        if self._is_new and len(cells):
            self._start(cells, place)
        if self._outcomes is not None:
            if self._success is None and (bad := ~rows_where(cells, _is_known)).any():
                at = int(bad.argmax())
                raise FMABError(f"{place(at)}: {cells.iloc[at]!r} is neither yes nor no")
            self._outcomes.add(cells)
        elif cells.dtype.kind in "iuf" and not (cells.abs() > limits.MAX_MAGNITUDE).any():
            self._numbers.add_numbers(cells.to_numpy(np.float64, na_value=np.nan))
        else:
            self._numbers.add(cells.to_numpy() if cells.dtype == object else as_cells(cells), place)

    def _start(self, cells: pd.Series, place: Callable[[int], str]) -> None:
        self._is_new = False
        sample = {cell.strip().casefold() for cell in as_text(cells.iloc[:_SAMPLE])} - MISSING
        if self._success is not None or self._role not in ("reward", "successes"):
            return
        if sample & _TRUTHS.keys():
            self._outcomes = Spellings()
        elif len(sample) == 2 and all(map(is_text, sample)):
            advice = "name the good one with --success"
            if self._role == "successes":
                advice = f"give this column as --reward-column, with no trials, and {advice}"
            outcomes = " and ".join(map(repr, sorted(sample)))
            raise FMABError(f"{place(0)}: the outcomes are {outcomes}; {advice}")

    def finish(self, where: str) -> Floats:
        if self._outcomes is None:
            return self._numbers.finish()
        labels, codes = self._outcomes.finish()
        words = [label.casefold() for label in labels]
        values = _KNOWN if self._success is None else self._two_values(set(words), where)
        return np.array([values.get(word, np.nan) for word in words], float)[codes]

    def _two_values(self, words: set[str], where: str) -> dict[Any, float]:
        good = {self._success} if self._success in words else set()
        if self._success in _TRUTHS:  # so that True finds "yes"
            good = {word for word in words if _KNOWN.get(word) == _TRUTHS[self._success]}
        others = (words - MISSING - good) or (words & set(_MAY_BE_A_FAILURE)) - good
        if not good or len({_KNOWN.get(word, word) for word in others}) > 1:
            raise FMABError(
                f"success={self._success!r} must be one of two outcomes, but {where} has "
                f"{shortlist(map(repr, sorted(words - {''})))}"
            )
        return dict.fromkeys(good, 1.0) | dict.fromkeys(others, 0.0)


def _is_known(cell: str) -> bool:
    return (word := cell.strip().casefold()) in _KNOWN or word in MISSING
