"""Tables as plain data, the usual kinds of cell, and the Markdown and CSV formats.

A `Table` holds text that is already formatted, so the terminal, Markdown, LaTeX and HTML all show
the same digits. It is not yet escaped, since each format has its own rules for that. A sweep's
table is built here too, because it needs only a DataFrame.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from evaluation.report.text import format_amount, format_compact, in_words, interval, printable
from evaluation.results.frames import regret_name, with_dynamic_regret
from fmab_gym.network.ledger import COUNTS

# These marks follow a number in a table. The first is a dagger.
UNRANKED = "\u2020"
UNCHECKED = "?"
# This completes a sentence that starts with a policy's name, or with the mark.
IS_UNCHECKED = "is unchecked: it may use other agents' data, or not play as it was trained."

_MARKDOWN_SPECIAL = re.compile(r"([\\`*_\[\]<>|#&~$!])")
# A spreadsheet runs text that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@")


class Cell(NamedTuple):
    """One cell of a table.

    Attributes:
        text: What the cell shows.
        value: The number that the cell sorts by, or None if it holds text.
        is_best: Whether it is set in bold, as the best of its column or tied for that.
        under: Smaller text for a second line, such as an interval.
        may_hold_maths: Whether LaTeX should set what lies between dollar signs as maths.
    """

    text: str
    value: float | None = None
    is_best: bool = False
    under: str = ""
    may_hold_maths: bool = False


# This stands for a number that is missing. It sorts after all others.
MISSING_CELL = Cell("-", math.inf)


class Table(NamedTuple):
    """A table with one row of headings.

    Attributes:
        title: The line above the table.
        header: The heading of each column.
        rows: The cells of each row.
        notes: The lines below the table.
    """

    title: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str]

    @property
    def numeric(self) -> list[bool]:
        """Whether each column holds numbers, going by the first row."""
        if not self.rows:
            return []
        return [cell.value is not None for cell in self.rows[0]]


def text_cell(text: str) -> Cell:
    """Return a cell of text, with any control characters escaped."""
    return Cell(printable(text))


def number_cell(value: float) -> Cell:
    """Return a cell of a number, with at least three significant digits."""
    return Cell(format_amount(value), float(value))


def count_cell(value: Any) -> Cell:
    """Return a cell of a whole number with all of its digits, or a dash if it is missing."""
    if pd.isna(value):
        return MISSING_CELL
    return Cell(f"{value:,}", float(value))


def rank_cell(rank: Any, is_checked: bool) -> Cell:
    """Return a rank's cell, with a question mark if the policy check could not tell."""
    cell = count_cell(rank)
    if is_checked or pd.isna(rank):
        return cell
    return cell._replace(text=cell.text + UNCHECKED)


def interval_cells(mean: float, low: float, high: float) -> list[Cell]:
    """Return two cells: a mean, and its interval."""
    return [number_cell(mean), Cell(interval(low, high), low)]


def estimate_cells(row: Any, measure: str = "regret") -> list[Cell]:
    """Return the cells of a measure's mean and interval, from a row as a dict or a named tuple."""
    values = row if isinstance(row, Mapping) else row._asdict()
    return interval_cells(values[measure], values[f"{measure}_low"], values[f"{measure}_high"])


def communication_cells(means: Mapping[str, float], counts: Sequence[str] = COUNTS) -> list[Cell]:
    """Return a cell for the mean of each of these counts, in the short form "51.2M"."""
    return [Cell(format_compact(means[count]), means[count]) for count in counts]


def sweep_table(frame: pd.DataFrame, axes: Mapping[str, str], measure: str | None) -> Table:
    """Return a sweep's results as a table, with a row for each policy at each point.

    Args:
        frame: The sweep's DataFrame.
        axes: The column of `frame` that holds each swept name's values.
        measure: The measure to show. The default is the regret, which is the dynamic one where the
            means change.
    """
    if measure:
        heading = in_words(measure)
    else:
        heading = regret_name(frame)
        frame = with_dynamic_regret(frame)
        measure = "regret"

    rows = []
    notes = []
    for record in frame.to_dict("records"):
        point = {axis: str(record[column]) for axis, column in axes.items()}
        labels = [record["scenario"], record["policy"], *point.values()]
        row = [text_cell(label) for label in labels]
        row += estimate_cells(record, measure)
        row += communication_cells(record)
        rows.append(row)

        if record["note"]:
            where = ", ".join(f"{axis}={value}" for axis, value in point.items())
            notes.append(printable(f"{record['policy']} at {where}: {record['note']}"))

    header = ["scenario", "policy", *axes, heading, "95% interval", *COUNTS]
    return Table(f"Sweep of {' and '.join(axes)}", header, rows, notes)


def as_markdown(table: Table) -> str:
    """Return a table as Markdown, with its title as a heading and its notes as paragraphs."""
    lines = [
        _markdown_line(_escape_markdown(heading) for heading in table.header),
        _markdown_line("---:" if is_numeric else ":---" for is_numeric in table.numeric),
    ]
    for row in table.rows:
        lines.append(_markdown_line(_markdown_cell(cell) for cell in row))

    paragraphs = []
    if table.title:
        paragraphs.append(f"### {_escape_markdown(table.title)}")
    paragraphs.append("\n".join(lines))
    paragraphs += [_escape_markdown(note) for note in table.notes]
    return "\n\n".join(paragraphs) + "\n"


def _markdown_line(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _markdown_cell(cell: Cell) -> str:
    text = _escape_markdown(cell.text)
    if cell.is_best:
        text = f"**{text}**"
    if cell.under:
        text += f"<br><sub>{cell.under}</sub>"
    return text


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\1", text)


def as_csv(frame: pd.DataFrame) -> str:
    """Return a DataFrame as CSV, in which no text can run as a spreadsheet's formula."""
    text_columns = frame.select_dtypes(exclude=["number", "bool"]).columns
    escaped_columns = {column: frame[column].map(_escape_formula) for column in text_columns}
    escaped = frame.assign(**escaped_columns).rename(columns=_escape_formula)
    return str(escaped.to_csv(index=False, lineterminator="\n"))


def _escape_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value
