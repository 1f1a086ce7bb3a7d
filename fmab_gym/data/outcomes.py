"""Reading a long table's column of values, which holds numbers or outcomes of two kinds.

The column holds   The option `success`   It is read as
1.5, 2.25, NA      None                   1.5, 2.25, NaN
Yes, no, NA        None                   1, 0, NaN
alive, dead        "alive"                1, 0
alive, dead        None                   an error that asks for the option
"""

from typing import Any

import numpy as np
import pandas as pd

from fmab_gym._utils import limits
from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym.arrays import Floats
from fmab_gym.data.casting import as_cells, as_text
from fmab_gym.data.cells import DASHES, MISSING, clean_label, is_text
from fmab_gym.data.labels import LabelColumn, rows_where
from fmab_gym.data.number_reader import Locator, NumberReader

# One of these words shows that a column holds outcomes.
_TRUTH_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n"], 0.0),
}
# These are the outcomes that are understood without the option `success`.
_KNOWN_OUTCOMES = _TRUTH_WORDS | {"1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}
# These usually mark a missing value. But beside successes alone, as in "+" and "-", they are the
# failures.
_MAY_BE_FAILURES = DASHES | {"none"}

# This many cells at the top decide whether a column holds numbers or outcomes.
_SAMPLE_CELLS = 1000


class ValueColumn:
    """Reads a column of values, a chunk at a time. Call `add` for each, and then `finish`.

    Args:
        numbers: The reader to use if the column turns out to hold numbers.
        success: The good one of two outcomes, if the user named it.
        role: What the column holds, such as "reward" or "trials".
    """

    def __init__(self, numbers: NumberReader, success: Any, role: str) -> None:
        self._numbers = numbers
        self._role = role
        self._success = None if success is None else clean_label(success).casefold()
        # This stays None for a column of numbers.
        self._outcomes = None if success is None else LabelColumn()
        self._has_seen_cells = False

    def add(self, cells: pd.Series, locate: Locator) -> None:
        """Read a chunk of cells, and raise at one that is not of the column's kind."""
        if len(cells) and not self._has_seen_cells:
            self._has_seen_cells = True
            self._detect_outcomes(cells, locate)

        if self._outcomes is not None:
            if self._success is None:
                _refuse_unknown_outcomes(cells, locate)
            self._outcomes.add(cells)
        elif cells.dtype.kind in "iuf" and not (cells.abs() > limits.MAX_MAGNITUDE).any():
            self._numbers.add_numbers(cells.to_numpy(np.float64, na_value=np.nan))
        elif cells.dtype == object:
            self._numbers.add(cells.to_numpy(), locate)
        else:
            self._numbers.add(as_cells(cells), locate)

    def finish(self, where: str) -> Floats:
        """Return each row's value: a success is 1, a failure is 0 and a missing value is NaN."""
        if self._outcomes is None:
            return self._numbers.finish()

        labels, codes = self._outcomes.finish()
        words = [label.casefold() for label in labels]
        if self._success is None:
            value_by_word = _KNOWN_OUTCOMES
        else:
            value_by_word = _outcome_values(set(words), self._success, where)
        return np.array([value_by_word.get(word, np.nan) for word in words], float)[codes]

    def _detect_outcomes(self, cells: pd.Series, locate: Locator) -> None:
        """Switch to reading outcomes if the first cells say yes or no. Raise at two other words."""
        if self._success is not None or self._role not in ("reward", "successes"):
            return

        sample = {cell.strip().casefold() for cell in as_text(cells.iloc[:_SAMPLE_CELLS])} - MISSING
        if sample & _TRUTH_WORDS.keys():
            self._outcomes = LabelColumn()
        elif len(sample) == 2 and all(map(is_text, sample)):
            advice = "name the good one with --success"
            if self._role == "successes":
                advice = f"give this column as --reward-column, with no trials, and {advice}"
            outcomes = " and ".join(map(repr, sorted(sample)))
            raise FMABError(f"{locate(0)}: the outcomes are {outcomes}; {advice}")


def _refuse_unknown_outcomes(cells: pd.Series, locate: Locator) -> None:
    """Raise at the first cell that is neither a known outcome nor a missing value."""

    def is_unknown(cell: str) -> bool:
        word = cell.strip().casefold()
        return word not in _KNOWN_OUTCOMES and word not in MISSING

    is_bad = rows_where(cells, is_unknown)
    if is_bad.any():
        position = int(is_bad.argmax())
        raise FMABError(f"{locate(position)}: {cells.iloc[position]!r} is neither yes nor no")


def _outcome_values(words: set[str], success: str, where: str) -> dict[str, float]:
    """Return 1 for the words that mean `success`, and 0 for those of the one other outcome."""
    if success in _TRUTH_WORDS:
        # Any spelling of the same truth counts, so that success=True finds "yes".
        successes = {word for word in words if _KNOWN_OUTCOMES.get(word) == _TRUTH_WORDS[success]}
    else:
        successes = words & {success}

    failures = words - MISSING - successes
    if not failures:
        failures = (words & _MAY_BE_FAILURES) - successes

    # Known spellings of one outcome, such as "no" and "n", count as one kind.
    kinds_of_failure = {_KNOWN_OUTCOMES.get(word, word) for word in failures}
    if not successes or len(kinds_of_failure) > 1:
        raise FMABError(
            f"success={success!r} must be one of two outcomes, but {where} has "
            f"{shortlist(map(repr, sorted(words - {''})))}"
        )
    return dict.fromkeys(successes, 1.0) | dict.fromkeys(failures, 0.0)
