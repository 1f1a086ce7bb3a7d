"""A board's tables as they go into a paper or a page, in LaTeX or in Markdown.

This is what `Board.latex` and `fmab table` call. `paper_tables` decides which tables a board gets,
and the two functions after it write them.
"""

import re
from collections import defaultdict
from typing import Any, NamedTuple

from evaluation.report.cross_table import CrossTable, cross_markdown, cross_table, settings_table
from evaluation.report.latex import cross_latex
from evaluation.report.selection import Selection
from evaluation.report.standings import versus_table
from evaluation.report.tables import Cell
from evaluation.results.entry import Entry
from fmab_gym._utils.errors import FMABError


class Contents(NamedTuple):
    """What the tables show.

    Attributes:
        columns: A measure or a list of them, or None for the one that each scenario is ranked on.
        intervals: Whether to give the 95% intervals.
        settings: Whether the tuned settings get a table of their own.
        versus: A policy whose paired differences take the place of the means.
        is_sorted: Whether the best policy comes first, and not the one that was played first.
    """

    columns: Any = None
    intervals: bool = True
    settings: bool = True
    versus: str | None = None
    is_sorted: bool = False


class PaperTable(NamedTuple):
    """One of a board's tables, with its part in the whole.

    Attributes:
        table: The table itself.
        suffix: What follows the user's label in this table's LaTeX label.
        is_main: Whether the table takes the user's caption.
    """

    table: CrossTable
    suffix: str
    is_main: bool = True


def paper_tables(selection: Selection, contents: Contents) -> list[PaperTable]:
    """Return each track's means and tuned settings or, with `versus`, the paired differences."""
    if contents.versus is not None:
        return [PaperTable(_differences_table(selection, contents), suffix="")]

    tables = []
    parts = _split_by_track(selection)
    for track, part in parts.items():
        if contents.is_sorted:
            part = _sort_best_first(part, track)
        suffix = ""
        if len(parts) > 1 and track is not None:
            suffix = ":" + re.sub(r"\W", "-", track, flags=re.ASCII)

        means = cross_table(part, contents.columns, contents.intervals, track)
        tables.append(PaperTable(means, suffix))

        settings = settings_table(part) if contents.settings else None
        if settings is not None:
            tables.append(PaperTable(settings, f"{suffix}:settings", is_main=False))
    return tables


def paper_latex(
    selection: Selection,
    contents: Contents,
    caption: str | None = None,
    label: str | None = None,
    size: str | None = None,
) -> str:
    """Return a board's tables as LaTeX. `Board.latex` describes the last three arguments."""
    sources = []
    for table, suffix, is_main in paper_tables(selection, contents):
        table_caption = caption if is_main else None
        table_label = None if label is None else f"{label}{suffix}"
        sources.append(cross_latex(table, table_caption, table_label, size))
    return "".join(sources)


def paper_markdown(selection: Selection, contents: Contents) -> str:
    """Return a board's tables as Markdown."""
    tables = paper_tables(selection, contents)
    return "\n".join(cross_markdown(paper_table.table) for paper_table in tables)


def _split_by_track(selection: Selection) -> dict[str | None, Selection]:
    """Divide a selection into its tracks, which have policies of their own and so a table each.

    The scenarios that are on no track go under None.
    """
    track_by_scenario = {}
    for track, labels in selection.whole.tracks.items():
        for label in labels:
            track_by_scenario[label] = track

    entries_by_track: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in selection.part.entries:
        entries_by_track[track_by_scenario.get(entry.scenario.label)].append(entry)
    if not entries_by_track:
        raise FMABError("no run has finished, so there is no table")
    return {track: selection.with_entries(entries) for track, entries in entries_by_track.items()}


def _sort_best_first(selection: Selection, track: str | None) -> Selection:
    """Put the policies in the order of their scores on the track, or else of their mean ranks."""
    board = selection.part
    scores = selection.whole.track_scores.get(str(track))
    best_first = [score.name for score in scores] if scores else list(board.overall()["policy"])
    positions = {name: position for position, name in enumerate(best_first)}
    labels = list(board.by_scenario)

    def sort_key(entry: Entry) -> tuple[int, int]:
        # A policy that has no score, or no rank, goes last.
        position = positions.get(board.names[entry], len(positions))
        return labels.index(entry.scenario.label), position

    return selection.with_entries(sorted(board.entries, key=sort_key))


def _differences_table(selection: Selection, contents: Contents) -> CrossTable:
    """Return the paired differences of the policy `contents.versus`, as a table for a paper."""
    if contents.columns:
        raise FMABError(
            "versus compares the measure that the board is ranked on: leave out the columns, or "
            "rank the board by that measure"
        )
    table = versus_table(selection, str(contents.versus))

    columns = []
    for column, heading in enumerate(table.header):
        if contents.intervals or "interval" not in heading:
            columns.append(column)

    header = [Cell(table.header[column]) for column in columns]
    rows = [[row[column] for column in columns] for row in table.rows]
    return CrossTable(
        header=[header],
        rows=rows,
        method=f"{table.title}.",
        warnings=" ".join(table.notes),
        given_names=tuple(selection.names.values()),
    )
