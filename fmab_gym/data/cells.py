"""Reading text cells as numbers or labels."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym._utils import limits
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Floats

# These are the hyphen, the en and em dashes as LaTeX and as Unicode write them, and the minus sign.
DASHES = frozenset({"-", "--", "---", "\u2013", "\u2014", "\u2212"})
MISSING = DASHES | {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "."}
_GROUP_MARKS = " '\u2019\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_DECIMAL_NAMES = {".": ".", ",": ",", "point": ".", "comma": ","}
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212\u2013]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GROUP_MARKS}]\d{{3}})+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in _OTHER_MARK.items()
}
_TO_PLAIN = {
    mark: str.maketrans(f"{mark}\u2212\u2013", ".--", other + _GROUP_MARKS)
    for mark, other in _OTHER_MARK.items()
}
_UNGROUPED = {mark: re.compile(rf"[-+0-9eE{mark}\n]*") for mark in _OTHER_MARK}
_WHOLE = re.compile(r"-?\d+")


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(_without_percent(cell)) for pattern in _NUMBER.values())


def _without_percent(cell: str) -> str:
    return cell[:-1].rstrip() or cell if cell.endswith("%") else cell


def is_whole(cell: str) -> bool:
    return bool(_WHOLE.fullmatch(cell))


def is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_number(cell)


def as_text(values: Any) -> Array:
    """Any column as text, with what pandas counts as missing left empty."""
    column = pd.Series(values, dtype=object)
    return np.array(column.map(str).where(column.notna(), ""), object)


def as_cells(values: Any) -> Array:
    """The same, but numbers stay numbers, so that no decimal mark is looked for in them."""
    cells = as_text(values)
    for at, value in enumerate(values):
        is_stored = isinstance(value, Real | Decimal) and not isinstance(value, bool)
        if is_stored and cells[at] and abs(value) <= limits.MAX_MAGNITUDE:
            cells[at] = value
    return cells


class NumberReader:
    """Reads cells in chunks, with a decimal point and a decimal comma alike, until one fails.

    The mark is settled for the file as a whole, so "1,250" is never read one way here and another
    way there. Missing values become NaN, and percentages shares.
    """

    def __init__(self, decimal: str | None, delimiter: str | None, counts: bool = False) -> None:
        if decimal is not None and decimal not in _DECIMAL_NAMES:
            raise FMABError(f"decimal must be '.' or ',', not {decimal!r}")
        marks = [_DECIMAL_NAMES[decimal]] if decimal else list(_OTHER_MARK)
        self._readings: dict[str, list[Floats]] = {mark: [] for mark in marks}
        self._delimiter, self._are_counts = delimiter, counts
        self._doubtful: tuple[str, str] | None = None  # a cell that reads both ways, and its place
        self._saw_unmarked = False
        self._first_cells: dict[bool, str] = {}  # that are not 0, by whether they have a % sign

    def add(self, cells: Array, place: Callable[[int], str]) -> None:
        """Read a chunk. `place` says where the cell at a position is."""
        codes, distinct = pd.factorize(cells)
        stored = [] if self._delimiter else [not isinstance(cell, str) for cell in distinct]
        texts = list(map(str.strip, np.where(stored, "", distinct) if stored else distinct))

        def locate(position: int) -> str:
            return place(int(np.argmax(codes == position)))

        has_percent = "%" in "".join(texts)
        bare = list(map(_without_percent, texts)) if has_percent else texts
        parsed = {mark: _parse(bare, mark) for mark in self._readings}
        good = {mark: values for mark, values in parsed.items() if len(values) == len(texts)}
        if not good:
            position = max(map(len, parsed.values()))
            raise FMABError(f"{locate(position)}: {_complaint(texts[position])}")
        for position in np.flatnonzero(np.abs(next(iter(good.values()))) > 0).tolist():
            is_percent = has_percent and texts[position].endswith("%")
            if is_percent not in self._first_cells:
                self._first_cells[is_percent] = f"{locate(position)} has {texts[position]!r}"
            if not has_percent:
                break
        if len(self._first_cells) > 1:
            raise FMABError(f"{', but '.join(self._first_cells.values())}: use % in all or none")
        if len(good) == 2:
            self._saw_unmarked |= bool((good["."] == good[","]).any())
            differs = np.flatnonzero(np.abs(good["."] - good[","]) > 0)
            if len(differs) and not self._doubtful:
                self._doubtful = texts[differs[0]], locate(differs[0])
        if has_percent:  # by the exponent, so that 3.1% is exactly 0.031
            good = {mark: np.array(list(map(_hundredth, own))) for mark, own in good.items()}
        for values in good.values():
            values[stored] = distinct[stored]
        self._readings = {mark: [*self._readings[mark], good[mark][codes]] for mark in good}

    def add_numbers(self, values: Floats) -> None:
        for chunks in self._readings.values():
            chunks.append(values)

    def finish(self) -> Floats:
        mark = next(iter(self._readings))
        if len(self._readings) == 2 and self._doubtful:
            cell, where = self._doubtful
            mark = "," if "," in cell else "."
            # Every marked cell has three digits after its mark, so the mark may group thousands.
            customary = (mark == ",") == (self._delimiter == ";")
            certain = mark == "." and self._delimiter in (",", None)
            if self._are_counts and (mark == "," or not cell.endswith(".000")):
                mark = _OTHER_MARK[mark]
            elif not certain and (self._saw_unmarked or not customary):
                raise FMABError(
                    f"{where}: in {cell!r} the mark may be decimal or may group thousands; "
                    "settle it with --decimal . or --decimal ,"
                )
        return np.concatenate([np.empty(0), *self._readings[mark]])


def _parse(texts: list[str], mark: str) -> Floats:
    """The cells' values, up to the first one that is no number under this decimal mark."""
    if _UNGROUPED[mark].fullmatch("\n".join(texts)):
        try:  # the common case, several times faster
            plain = texts if mark == "." else [text.replace(",", ".") for text in texts]
            quick = np.array([text or "nan" for text in plain], object).astype(np.float64)
            if not (np.abs(quick) > limits.MAX_MAGNITUDE).any():
                return quick
        except ValueError:
            pass
    values, matches, table = [], _NUMBER[mark].fullmatch, _TO_PLAIN[mark]
    for text in texts:
        if matches(text) and abs(value := float(text.translate(table))) <= limits.MAX_MAGNITUDE:
            values.append(value)
        elif text.lower() in MISSING:
            values.append(np.nan)
        else:
            break
    return np.array(values, np.float64)


def _hundredth(value: float) -> float:
    return float(Decimal(str(value)).scaleb(-2))


def _complaint(cell: str) -> str:
    if any(len(_parse([_without_percent(cell)], mark)) for mark in _NUMBER):
        return f"{cell!r} has another decimal mark than the other numbers (or than --decimal)"
    return f"{cell[:60]!r} is not a finite number"


def clean_labels(cells: Iterable[Any]) -> list[str]:
    """Labels without stray spaces, and without the ".0" that pandas gives whole numbers."""
    labels = [unicodedata.normalize("NFC", " ".join(str(cell).split())) for cell in cells]
    if all(re.fullmatch(r"-?\d+(\.0)?|", label) for label in labels):
        return [label.removesuffix(".0") for label in labels]
    return labels


def header_key(cell: Any) -> str:
    return " ".join(unicodedata.normalize("NFC", str(cell)).lstrip("#").split()).casefold()


def natural_order(label: str) -> tuple[list[Any], str]:
    """A sort key that puts "site 2" before "site 10"."""
    parts = re.split(r"(\d{1,18})", label.casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], label
