"""Parsing a table's cells as numbers, with one decimal mark for all of them.

"1,250" is 1250 with a decimal point and 1.25 with a decimal comma. So the reader parses every cell
in both ways, and drops a way as soon as some cell is no number in it. If both ways last to the end
and disagree, the file's delimiter decides, or else the user is asked:

    Cells           Delimiter   Result          Why
    1,250  0,5      any         1.25  0.5       "0,5" needs a decimal comma.
    1,250  7.5      any         1250  7.5       "7.5" needs a decimal point.
    1.250  950      comma       1.25  950       A point is decimal in a comma-separated file.
    1,250  2,500    semicolon   1.25  2.5       Semicolons go with decimal commas.
    1,250  950      semicolon   a question      Beside 950, the comma may well group thousands.
    1.250  2.500    semicolon   a question      A decimal point is unusual beside semicolons.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from fmab_gym._utils import limits
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Floats
from fmab_gym.data.cells import (
    GROUP_MARKS,
    MINUS_SIGNS,
    MISSING,
    NUMBER_PATTERNS,
    OTHER_MARK,
    without_percent,
)

# This takes a cell's position, and returns its place for a message: "a.csv, row 2, column 3".
Locator = Callable[[int], str]

_MARK_BY_NAME = {".": ".", ",": ",", "point": ".", "comma": ","}
_MOST_CHARACTERS_QUOTED = 60

# For each decimal mark, this table for `str.translate` gives a number the form that `float` reads.
_TO_PYTHON_SYNTAX = {
    mark: str.maketrans(mark + MINUS_SIGNS, ".--", other_mark + GROUP_MARKS)
    for mark, other_mark in OTHER_MARK.items()
}
# For each decimal mark, this matches lines that have only digits, signs, exponents and that mark.
_ONLY_PLAIN_CHARACTERS = {mark: re.compile(rf"[-+0-9eE{mark}\n]*") for mark in OTHER_MARK}


class _AmbiguousCell(NamedTuple):
    """A cell, such as "1,250", whose value depends on the decimal mark.

    Attributes:
        text: The cell as it is written.
        place: Its file, row and column.
    """

    text: str
    place: str


class NumberReader:
    """Parses a table's cells, a chunk at a time. Call `add` for each chunk, and then `finish`.

    The decimal mark is settled for the table as a whole, so "1,250" is never read one way here and
    another way there. Missing values become NaN, and "3.1%" becomes 0.031.

    Args:
        decimal: The decimal mark, if the user named it.
        delimiter: The file's delimiter. It is None if the table is not delimited text, and then
            its cells may be stored numbers as well as strings.
        are_counts: Whether the numbers count things, which makes "4,000" four thousand.
    """

    def __init__(
        self, decimal: str | None, delimiter: str | None, are_counts: bool = False
    ) -> None:
        if decimal is not None and decimal not in _MARK_BY_NAME:
            raise FMABError(f"decimal must be '.' or ',', not {decimal!r}")
        marks = [_MARK_BY_NAME[decimal]] if decimal else list(OTHER_MARK)

        self._delimiter = delimiter
        self._are_counts = are_counts
        # Each mark that is still possible has the chunks as they read with it.
        self._chunks_by_mark: dict[str, list[Floats]] = {mark: [] for mark in marks}
        self._first_ambiguous: _AmbiguousCell | None = None
        self._has_unmarked_number = False
        # This describes the first non-zero cell with a % sign (True), and without one (False).
        self._example_by_percent: dict[bool, str] = {}

    def add(self, cells: Array, locate: Locator) -> None:
        """Parse a chunk of cells, and raise if one is no number with any mark that is left."""
        # Tables repeat their values, so each distinct cell is parsed only once.
        codes, distinct = pd.factorize(cells)

        def locate_distinct(code: int) -> str:
            return locate(int(np.argmax(codes == code)))

        # A stored number is parsed as an empty cell, and is put back at the end.
        if self._delimiter:
            is_stored = np.zeros(len(distinct), bool)
        else:
            is_stored = np.array([not isinstance(cell, str) for cell in distinct], bool)
        texts = list(map(str.strip, np.where(is_stored, "", distinct)))
        has_percent = "%" in "".join(texts)

        values_by_mark = self._parse_with_each_mark(texts, has_percent, locate_distinct)
        any_reading = next(iter(values_by_mark.values()))
        self._check_percent_signs(texts, any_reading, has_percent, locate_distinct)
        if len(values_by_mark) == 2:
            self._record_ambiguity(texts, values_by_mark, locate_distinct)

        chunks_by_mark = {}
        for mark, values in values_by_mark.items():
            if has_percent:
                values = np.array([_hundredth(value) for value in values])
            values[is_stored] = distinct[is_stored]
            chunks_by_mark[mark] = [*self._chunks_by_mark[mark], values[codes]]
        self._chunks_by_mark = chunks_by_mark

    def add_numbers(self, values: Floats) -> None:
        """Add a chunk that needs no parsing."""
        for chunks in self._chunks_by_mark.values():
            chunks.append(values)

    def finish(self) -> Floats:
        """Return the values of all the chunks, or raise if the decimal mark is still in doubt."""
        if len(self._chunks_by_mark) == 2 and self._first_ambiguous is not None:
            mark = self._settle_mark(self._first_ambiguous)
        else:
            mark = next(iter(self._chunks_by_mark))
        return np.concatenate([np.empty(0), *self._chunks_by_mark[mark]])

    def _parse_with_each_mark(
        self, texts: list[str], has_percent: bool, locate: Locator
    ) -> dict[str, Floats]:
        """Return the values for each mark that reads all the cells, or raise if none does."""
        bare = list(map(without_percent, texts)) if has_percent else texts
        parsed = {mark: _parse_until_failure(bare, mark) for mark in self._chunks_by_mark}
        complete = {mark: values for mark, values in parsed.items() if len(values) == len(texts)}
        if not complete:
            # The mark that got further is more likely the table's, so its failure is reported.
            position = max(map(len, parsed.values()))
            raise FMABError(f"{locate(position)}: {_describe_bad_cell(texts[position])}")
        return complete

    def _check_percent_signs(
        self, texts: list[str], values: Floats, has_percent: bool, locate: Locator
    ) -> None:
        """Raise if some numbers have a % sign and others have none. A zero may go either way."""
        non_zero = np.flatnonzero(np.abs(values) > 0)
        if not has_percent:
            non_zero = non_zero[:1]  # These cells are all of one kind, so one example is enough.
        for position in non_zero.tolist():
            text = texts[position]
            is_percent = text.endswith("%")
            if is_percent not in self._example_by_percent:
                self._example_by_percent[is_percent] = f"{locate(position)} has {text!r}"

        if len(self._example_by_percent) > 1:
            first, second = self._example_by_percent.values()
            raise FMABError(f"{first}, but {second}: use % in all or none")

    def _record_ambiguity(
        self, texts: list[str], values_by_mark: dict[str, Floats], locate: Locator
    ) -> None:
        """Remember the first cell on which the two marks disagree, and whether they ever agree."""
        with_point = values_by_mark["."]
        with_comma = values_by_mark[","]
        if (with_point == with_comma).any():
            self._has_unmarked_number = True

        # Unlike !=, a difference leaves out the missing values.
        differing = np.flatnonzero(np.abs(with_point - with_comma) > 0)
        if len(differing) and self._first_ambiguous is None:
            self._first_ambiguous = _AmbiguousCell(texts[differing[0]], locate(differing[0]))

    def _settle_mark(self, cell: _AmbiguousCell) -> str:
        """Return the decimal mark of a table that reads with both, or ask the user for it.

        In such a table every mark has three digits after it, so it may group thousands.
        """
        mark = "," if "," in cell.text else "."
        # A count has no fraction, though a program may write the count 4 as "4.000".
        if self._are_counts and (mark == "," or not cell.text.endswith(".000")):
            return OTHER_MARK[mark]
        if mark == "." and self._delimiter in (",", None):
            return mark

        customary_mark = "," if self._delimiter == ";" else "."
        if mark == customary_mark and not self._has_unmarked_number:
            return mark
        raise FMABError(
            f"{cell.place}: in {cell.text!r} the mark may be decimal or may group thousands; "
            "settle it with --decimal . or --decimal ,"
        )


def _parse_until_failure(texts: list[str], mark: str) -> Floats:
    """Return the cells' values, up to the first one that is no number with this decimal mark."""
    plain_values = _parse_plain_numbers(texts, mark)
    if plain_values is not None:
        return plain_values

    pattern = NUMBER_PATTERNS[mark]
    to_python_syntax = _TO_PYTHON_SYNTAX[mark]
    values = []
    for text in texts:
        if pattern.fullmatch(text):
            value = float(text.translate(to_python_syntax))
            if abs(value) > limits.MAX_MAGNITUDE:
                break
            values.append(value)
        elif text.lower() in MISSING:
            values.append(np.nan)
        else:
            break
    return np.array(values, np.float64)


def _parse_plain_numbers(texts: list[str], mark: str) -> Floats | None:
    """Return the values of cells that are all empty or ungrouped numbers, and otherwise None.

    This is the common case, and is several times faster than matching each cell.
    """
    if not _ONLY_PLAIN_CHARACTERS[mark].fullmatch("\n".join(texts)):
        return None
    if mark == ",":
        texts = [text.replace(",", ".") for text in texts]
    try:
        values = np.array([text or "nan" for text in texts], object).astype(np.float64)
    except ValueError:
        return None
    if (np.abs(values) > limits.MAX_MAGNITUDE).any():
        return None
    return values


def _hundredth(value: float) -> float:
    """Divide by 100 by moving the decimal exponent, so that 3.1% is exactly 0.031."""
    return float(Decimal(str(value)).scaleb(-2))


def _describe_bad_cell(cell: str) -> str:
    """Return the reason why a cell could not be parsed."""
    for mark in OTHER_MARK:
        if len(_parse_until_failure([without_percent(cell)], mark)):
            return f"{cell!r} has another decimal mark than the other numbers (or than --decimal)"
    return f"{cell[:_MOST_CHARACTERS_QUOTED]!r} is not a finite number"
