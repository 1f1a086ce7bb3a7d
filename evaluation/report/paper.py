"""A board's tables as they go into a paper or a page: in LaTeX, or in Markdown."""

import re
from typing import Any, NamedTuple

from evaluation.report import cross_table as crossed
from evaluation.report.cross_table import CrossTable
from evaluation.report.latex import cross_latex
from evaluation.report.selection import Selection
from evaluation.report.standings import versus_table
from evaluation.report.tables import Cell
from fmab_gym._utils.errors import FMABError


class Contents(NamedTuple):
    """What the tables show."""

    columns: Any = None
    intervals: bool = True
    settings: bool = True  # The tuned settings get a table of their own.
    versus: str | None = None  # This policy's paired differences take the place of the means.
    is_sorted: bool = False  # The best policy comes first, and not the one that was first played.


class PaperTable(NamedTuple):
    table: CrossTable
    suffix: str  # It ends the table's LaTeX label.
    is_main: bool = True  # It takes the user's caption.


def paper_tables(chosen: Selection, contents: Contents) -> list[PaperTable]:
    """Return each track's table of means, followed by its tuned settings; or the differences."""
    if contents.versus is not None:
        return [PaperTable(_differences(chosen, contents), "")]
    tables = []
    parts = crossed.by_track(chosen)
    for track, part in parts.items():
        if contents.is_sorted:
            part = crossed.from_the_best(part, track)
        suffix = ""
        if len(parts) > 1 and track is not None:
            suffix = ":" + re.sub(r"\W", "-", track, flags=re.ASCII)
        means = crossed.cross_table(part, contents.columns, contents.intervals, track)
        tables.append(PaperTable(means, suffix))
        if contents.settings and (settings := crossed.settings_table(part)):
            tables.append(PaperTable(settings, f"{suffix}:settings", is_main=False))
    return tables


def paper_latex(
    chosen: Selection,
    contents: Contents,
    caption: str | None = None,
    label: str | None = None,
    size: str | None = None,
) -> str:
    floats = []
    for table, suffix, is_main in paper_tables(chosen, contents):
        own_label = None if label is None else f"{label}{suffix}"
        floats.append(cross_latex(table, caption if is_main else None, own_label, size))
    return "".join(floats)


def paper_markdown(chosen: Selection, contents: Contents) -> str:
    tables = paper_tables(chosen, contents)
    return "\n".join(crossed.cross_markdown(each.table) for each in tables)


def _differences(chosen: Selection, contents: Contents) -> CrossTable:
    if contents.columns:
        raise FMABError(
            "versus compares the measure that the board is ranked on: leave out the columns, or "
            "rank the board by that measure"
        )
    table = versus_table(chosen, str(contents.versus))
    kept = [
        i for i, name in enumerate(table.header) if contents.intervals or "interval" not in name
    ]
    header = [Cell(table.header[i]) for i in kept]
    rows = [[row[i] for i in kept] for row in table.rows]
    return CrossTable(
        [header], rows, f"{table.title}.", " ".join(table.notes), tuple(chosen.names.values())
    )
