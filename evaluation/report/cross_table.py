"""The table of policies by scenarios, which papers and the leaderboard's page use.

It has a row for each policy, and a column for each scenario and measure:

    policy       score   model1       model2
    frugal-ucb   0.946   335          47.5
                         321 to 360   43.9 to 52.0

This module builds that table and writes it as Markdown. `evaluation.report.latex` writes it as
LaTeX, and `evaluation.report.captions` has the sentences below it.
"""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from evaluation.report.captions import (
    LONG_TAIL,
    describe_anchors,
    describe_method,
    describe_warnings,
)
from evaluation.report.scenario_tables import tuned_setting
from evaluation.report.selection import Selection
from evaluation.report.standings import SCORE_METHOD, score_interval
from evaluation.report.tables import (
    MISSING_CELL,
    UNCHECKED,
    UNRANKED,
    Cell,
    Table,
    as_markdown,
    text_cell,
)
from evaluation.report.text import format_amount, format_compact
from evaluation.results.frames import Results
from evaluation.results.measures import check_rank_by
from evaluation.results.ranking import Place, estimate, rank_entries, sampling_notes
from evaluation.results.statistics import FEW_RUNS
from fmab_gym._utils.atomic import explaining_locks, write_atomically
from fmab_gym._utils.errors import FMABError
from fmab_gym.network.ledger import ALL_COUNTS


class CrossTable(NamedTuple):
    """A table for a paper, which has a caption and may have two rows of headings.

    Attributes:
        header: A row of scenarios and, if there are several measures, a row of those.
        rows: The cells of each row.
        method: The sentences that say what the numbers are. A user's caption replaces them.
        warnings: The sentences that follow any caption.
        given_names: The names that the user gave. Where a sentence has one, it may hold TeX maths.
    """

    header: list[list[Cell]]
    rows: list[list[Cell]]
    method: str
    warnings: str
    given_names: tuple[str, ...] = ()


class _Column(NamedTuple):
    """A column of numbers.

    Attributes:
        heading: Its cell in the first row of the header.
        subheading: Its cell in the second row of the header.
        cells: Its cell for each policy that has one, by the policy's name across scenarios.
    """

    heading: Cell
    subheading: Cell
    cells: dict[str, Cell]


def cross_table(
    selection: Selection, columns: Any, intervals: bool, track: str | None
) -> CrossTable:
    """Return the table of the selected policies by the selected scenarios.

    In each column, the policies that rank first among those shown are bold. With the default
    `columns`, a tuned suite's table also has each entry's bits, and a whole track's has the scores.

    Args:
        selection: The entries to show, which are all on one track or on none.
        columns: A measure or a list of them, or None for the one that each scenario is ranked on.
        intervals: Whether to give the 95% intervals.
        track: The track of the selected scenarios, if they have one.
    """
    board = selection.part
    requested_measures = _check_columns(columns, board)
    in_tuned_suite = any(entry.tuning.in_tuned_suite for entry in board.entries)
    with_bits = columns is None and in_tuned_suite
    with_scores = columns is None and _has_scores(selection, track)

    table_columns = []
    if with_scores:
        table_columns.append(_score_column(selection.whole, str(track), intervals))

    measures = []
    for label, entries in board.by_scenario.items():
        for requested in requested_measures:
            ranking = rank_entries(entries, requested or board.rank_by)
            measure = ranking.criterion.measure
            measures.append(measure)
            cells = {
                board.names[place.entry]: _mean_cell(place, measure, intervals, with_bits)
                for place in ranking.places
            }
            heading = selection.cell(selection.name(label))
            subheading = selection.cell(selection.measure_name(measure))
            table_columns.append(_Column(heading, subheading, cells))

    headings = [column.heading for column in table_columns]
    subheadings = [column.subheading for column in table_columns]
    if len(set(measures)) == 1:
        header = [[Cell("policy"), *headings]]
    else:
        header = [[Cell(""), *headings], [Cell("policy"), *subheadings]]

    rows = []
    number_cells = []
    shown_names = {board.names[entry]: selection.name_of(entry) for entry in board.entries}
    for name, shown_name in shown_names.items():
        row_cells = [column.cells.get(name, MISSING_CELL) for column in table_columns]
        rows.append([selection.cell(shown_name), *row_cells])
        number_cells += row_cells

    method = describe_method(board.entries, measures, number_cells, with_bits)
    if with_scores:
        method += f" {SCORE_METHOD} {describe_anchors(selection, str(track))}"
    warnings = describe_warnings(selection, number_cells)
    return CrossTable(header, rows, method, warnings, given_names=tuple(selection.names.values()))


def _check_columns(columns: Any, board: Results) -> list[str | None]:
    """Return the `columns` argument as a list of measures, in which None means the default."""
    if columns is None:
        return [None]
    measures: list[str | None] = [columns] if isinstance(columns, str) else list(columns)
    for measure in measures:
        check_rank_by(measure, board.own_measures)
    return measures or [None]


def _has_scores(selection: Selection, track: str | None) -> bool:
    """Return whether the track has scores, and the selection has all of its scenarios."""
    if track is None or not selection.whole.track_scores[track]:
        return False
    return all(label in selection.part.by_scenario for label in selection.whole.tracks[track])


def _score_column(board: Results, track: str, intervals: bool) -> _Column:
    """Return the column of a track's scores, with their marks."""
    cells = {}
    for score in board.track_scores[track]:
        text = format_amount(score.value)
        if not all(entry.checked for entry in score.entries):
            text += UNCHECKED
        if not board.is_ranked(score):
            text += UNRANKED
        under = score_interval(score) if intervals else ""
        cells[score.name] = Cell(text, score.value, under=under)
    return _Column(Cell("score"), Cell(""), cells)


def _mean_cell(place: Place, measure: str, intervals: bool, with_bits: bool) -> Cell:
    """Return the cell of an entry's mean and its marks, with its interval and its bits under it."""
    entry = place.entry
    mean, low, high = estimate(entry, measure)
    if math.isnan(mean):
        return MISSING_CELL
    is_count = measure in ALL_COUNTS
    formatter = format_compact if is_count else format_amount

    text = formatter(mean)
    # With enough runs, a note on the sample can only be about a long tail.
    if len(entry.seeds) >= FEW_RUNS and not is_count and sampling_notes(entry, measure):
        text += LONG_TAIL
    if not entry.checked:
        text += UNCHECKED
    if place.rank is None:
        text += UNRANKED

    details = []
    # A count that is the same in every run needs no interval.
    has_interval = low < high if is_count else not math.isnan(low)
    if intervals and has_interval:
        details.append(f"{formatter(low)} to {formatter(high)}")
    if with_bits:
        details.append(f"{format_compact(entry.final('bits').mean())} bits")
    return Cell(text, mean, is_best=place.rank == 1, under="; ".join(details))


def settings_table(selection: Selection) -> CrossTable | None:
    """Return what tuning chose for each policy on each scenario, or None if none was tuned."""
    board = selection.part
    policy_order = list(dict.fromkeys(board.names[entry] for entry in board.entries))
    by_policy = sorted(board.entries, key=lambda entry: policy_order.index(board.names[entry]))

    rows = []
    for entry in by_policy:
        setting = tuned_setting(entry)
        if setting:
            policy_cell = selection.cell(selection.name_of(entry))
            scenario_cell = selection.cell(selection.name(entry.scenario.label))
            # With a space before each further parameter, a long setting wraps between them.
            spaced_setting = re.sub(r",(?=\w+=)", ", ", setting)
            rows.append([policy_cell, scenario_cell, text_cell(spaced_setting)])
    if not rows:
        return None

    header = [Cell("policy"), Cell("scenario"), Cell("tuned to")]
    method = "The settings that tuning chose, on other runs."
    return CrossTable([header], rows, method, warnings="")


def cross_markdown(table: CrossTable) -> str:
    """Return a table as Markdown, in which two rows of headings have to be joined into one."""
    header = []
    for cells in zip(*table.header, strict=True):
        header.append(" ".join(cell.text for cell in cells).strip())

    method = table.method
    if len(table.header) > 1:
        scenarios = [cell.text for cell in table.header[0][1:]]
        measures = [cell.text for cell in table.header[-1][1:]]
        has_one_column_each = len(set(scenarios)) == len(measures)
        if has_one_column_each:
            # The caption names the most common measure, and the headings name only the others.
            usual = max(measures, key=measures.count)
            header = [heading.removesuffix(f" {usual}") for heading in header]
            method = method.replace("Means", f"Mean {usual}", 1)

    caption = f"{method} {table.warnings}".strip()
    return as_markdown(Table(title="", header=header, rows=table.rows, notes=[caption]))


def write_between_marks(page: Path, mark: str, text: str) -> None:
    """Replace what a page has between `<!-- table: MARK -->` and `<!-- end of table -->`."""
    opening = f"<!-- table: {mark} -->"
    closing = "<!-- end of table -->"
    # A match may not run over the opening of another table.
    pattern = rf"{re.escape(opening)}((?!<!-- table: ).)*?{closing}".encode()

    # The page is handled as bytes, so that the rest of it stays exactly as it is.
    with explaining_locks(page):
        old_content = page.read_bytes()
    line_ending = "\r\n" if b"\r\n" in old_content else "\n"
    block = f"{opening}\n{text}{closing}".replace("\n", line_ending)

    # The replacement is a function, so that backslashes in the table are not read as escapes.
    new_content, n_replaced = re.subn(
        pattern, lambda _: block.encode(), old_content, flags=re.DOTALL
    )
    if n_replaced == 0:
        raise FMABError(
            f"{page} has no lines {opening} and {closing} for the table to go between: add them"
        )
    write_atomically(page, new_content)
