"""Numbers and users' names as text."""

import math
import unicodedata


def printable(label: str) -> str:
    """Spell out control characters, which could move a cursor or break a line."""
    return "".join(
        char.encode("unicode_escape").decode()
        if unicodedata.category(char) in ("Cc", "Cs")
        else char
        for char in label
    )


def amount(value: float) -> str:
    """At least three significant digits, with thousands separated."""
    if math.isnan(value):
        return "-"
    if 100 <= abs(value) < 1e12 or value == 0:
        return f"{value:,.0f}"
    return f"{value:#.3g}".removesuffix(".")


def compact(value: float) -> str:
    """Three digits and a suffix: 51.2M."""
    if math.isnan(value):
        return "-"
    value = float(f"{value:.3g}")
    if not 1e3 <= abs(value) < 1e15:
        return f"{value:g}"
    # Matplotlib has a formatter for this, but a table should not wait for its import.
    thousands = int(math.log10(abs(value))) // 3
    return f"{value / 1000**thousands:g}{' kMGT'[thousands]}"


def interval(low: float, high: float) -> str:
    return "-" if math.isnan(low) else f"{amount(low)} to {amount(high)}"


def spelt(name: str) -> str:
    return name.replace("_", " ")
