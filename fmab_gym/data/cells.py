"""What a cell of text holds: a number, a missing value or a label.

These tests look at one cell alone, so a cell counts as a number if it is one with either decimal
mark. `number_reader` settles the mark for a whole table. This module does not import pandas, so
that a plain array of means can be read without it.
"""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

# These are the hyphen, the en and em dashes as LaTeX and as Unicode write them, and the minus sign.
DASHES = frozenset({"-", "--", "---", "\u2013", "\u2014", "\u2212"})
# These are the spellings of a missing value, in lower case.
MISSING = DASHES | {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "."}

# Where one of these is the decimal mark, the other may group thousands.
OTHER_MARK = {".": ",", ",": "."}
# Spaces and apostrophes, plain or typographic, may group thousands with either decimal mark.
GROUP_MARKS = " '\u2019\u00a0\u202f"
# Typeset tables write a negative number with the minus sign or the en dash.
MINUS_SIGNS = "\u2212\u2013"


def _number_pattern(decimal_mark: str) -> re.Pattern[str]:
    """Return the pattern of a number that is written with this decimal mark."""
    sign = f"[-+{MINUS_SIGNS}]?"
    group_mark = f"[{OTHER_MARK[decimal_mark]}{GROUP_MARKS}]"
    grouped_digits = rf"[1-9]\d{{0,2}}(?:{group_mark}\d{{3}})+"  # 1,250,000
    with_whole_part = rf"(?:\d+|{grouped_digits})(?:[{decimal_mark}]\d*)?"  # 12, 12. or 12.5
    fraction_alone = rf"[{decimal_mark}]\d+"  # .5
    exponent = r"(?:[eE][-+]?\d+)?"
    return re.compile(f"{sign}(?:{with_whole_part}|{fraction_alone}){exponent}", re.ASCII)


NUMBER_PATTERNS = {mark: _number_pattern(mark) for mark in OTHER_MARK}

_WHOLE_NUMBER = re.compile(r"-?\d+")
# This matches "7", "7.0" and "", which is what a column of whole numbers with gaps holds in pandas.
_WHOLE_FLOAT_OR_EMPTY = re.compile(r"-?\d+(\.0)?|")
# A run of digits is cut at 18, so that it is cheap to convert. The group keeps it in a split.
_DIGITS = re.compile(r"(\d{1,18})")


def is_number(cell: str) -> bool:
    """Return whether a cell is a number or a percentage, with either decimal mark.

    Examples:
        >>> from fmab_gym.data.cells import is_number
        >>> [is_number(cell) for cell in ["1,250.5", "1.250,5", "3.1 %", "12kg", "inf"]]
        [True, True, True, False, False]
    """
    bare = without_percent(cell)
    return any(pattern.fullmatch(bare) for pattern in NUMBER_PATTERNS.values())


def is_whole(cell: str) -> bool:
    """Return whether a cell is nothing but digits, perhaps after a minus sign."""
    return bool(_WHOLE_NUMBER.fullmatch(cell))


def is_text(cell: str) -> bool:
    """Return whether a cell is neither a number nor a missing value."""
    return cell.lower() not in MISSING and not is_number(cell)


def without_percent(cell: str) -> str:
    """Return a cell without its final % sign. A lone sign stays, so as not to pass for empty."""
    if not cell.endswith("%"):
        return cell
    bare = cell[:-1].rstrip()
    return bare if bare else cell


def clean_labels(cells: Iterable[Any]) -> list[str]:
    """Return cells as labels, without stray spaces or the ".0" that pandas gives whole numbers.

    The ".0" goes only if all the labels are whole numbers.

    Examples:
        >>> from fmab_gym.data.cells import clean_labels
        >>> clean_labels([1.0, 2.0]), clean_labels([1.0, 1.5]), clean_labels([" far  south "])
        (['1', '2'], ['1.0', '1.5'], ['far south'])
    """
    single_spaced = (" ".join(str(cell).split()) for cell in cells)
    labels = [unicodedata.normalize("NFC", text) for text in single_spaced]
    if all(map(_WHOLE_FLOAT_OR_EMPTY.fullmatch, labels)):
        return [label.removesuffix(".0") for label in labels]
    return labels


def clean_label(cell: Any) -> str:
    """Return one cell as a label, without stray spaces or a whole number's ".0"."""
    return clean_labels([cell])[0]


def header_key(cell: Any) -> str:
    """Return the form in which headings are compared: case-folded, with no stray spaces or "#"."""
    text = unicodedata.normalize("NFC", str(cell))
    words = text.lstrip("#").split()
    return " ".join(words).casefold()


def natural_order(label: str) -> tuple[list[Any], str]:
    """Return a sort key that puts "site 2" before "site 10"."""
    # The split puts text at the even positions and digits at the odd ones.
    parts: list[Any] = _DIGITS.split(label.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts, label
