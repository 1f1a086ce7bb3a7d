"""Formatting numbers and users' names as text."""

import math
import unicodedata
from collections.abc import Collection

# These are Unicode's categories of control characters and of surrogates.
_UNPRINTABLE_CATEGORIES = ("Cc", "Cs")
_SUFFIXES = ("", "k", "M", "G", "T")


def printable(label: str) -> str:
    """Return a label with its control characters escaped, so none moves a cursor or ends a line."""
    characters = []
    for character in label:
        if unicodedata.category(character) in _UNPRINTABLE_CATEGORIES:
            characters.append(character.encode("unicode_escape").decode())
        else:
            characters.append(character)
    return "".join(characters)


def format_amount(value: float) -> str:
    """Format a number with at least three significant digits, as in "5.00" or "41,281"."""
    if math.isnan(value):
        return "-"
    if 100 <= abs(value) < 1e12 or value == 0:
        return f"{value:,.0f}"
    return f"{value:#.3g}".removesuffix(".")


def format_compact(value: float) -> str:
    """Format a number with at most three significant digits and a suffix, as in "51.2M"."""
    if math.isnan(value):
        return "-"
    rounded = float(f"{value:.3g}")
    if not 1e3 <= abs(rounded) < 1e15:
        return f"{rounded:g}"

    # Matplotlib has a formatter for this, but a table should not wait for its import.
    power = int(math.log10(abs(rounded))) // 3
    return f"{rounded / 1000**power:g}{_SUFFIXES[power]}"


def interval(low: float, high: float) -> str:
    """Format an interval as "LOW to HIGH", or as a dash if there is none."""
    if math.isnan(low):
        return "-"
    return f"{format_amount(low)} to {format_amount(high)}"


def count_range(counts: Collection[int]) -> str:
    """Format the range of some counts as "LEAST to MOST", or as one number if all are equal."""
    least = min(counts)
    most = max(counts)
    if least == most:
        return f"{least:,}"
    return f"{least:,} to {most:,}"


def in_words(name: str) -> str:
    """Return the name of a measure or an option with spaces in place of its underscores."""
    return name.replace("_", " ")
