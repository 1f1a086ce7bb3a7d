"""Policies by scenarios: the table of a paper, and of the leaderboard's page."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evaluation.report.selection import Selection
from evaluation.report.tables import Cell, Table, as_markdown
from evaluation.report.text import amount, compact, printable, spelt
from evaluation.results.entry import Entry
from evaluation.results.measures import check_rank_by
from evaluation.results.ranking import doubts_about, estimate, near_random_note, rank_entries
from evaluation.results.statistics import FEW_RUNS
from evaluation.results.tuned import untagged
from fmab_gym._utils.atomic import write_atomically
from fmab_gym._utils.errors import FMABError
from fmab_gym.network.ledger import ALL_COUNTS

_UNRANKED = "\u2020"
_UNCHECKED = "?"
_LONG_TAIL = "*"
_TAIL_WARNING = (
    f"{_LONG_TAIL} has a long tail: a few runs dominate, or the interval may be too narrow."
)


class CrossTable(NamedTuple):
    header: list[list[Cell]]  # a row of scenarios and, with several measures, one of those
    rows: list[list[Cell]]
    method: str
    warnings: str  # which no caption of the user's replaces


def cross_table(chosen: Selection, columns: Any, intervals: bool) -> CrossTable:
    """Bold is first, or tied for it, among the ranked policies shown, in each column's measure.

    A tuned suite's table also has each entry's bits, and its disclosures.
    """
    board = chosen.part
    if not board.entries:
        raise FMABError("no run has finished, so there is no table")
    shows_bits = columns is None and any(entry.disclosures for entry in board.entries)
    asked = [columns] if isinstance(columns, str) or columns is None else list(columns) or [None]
    for each in asked:
        check_rank_by(each, board.own_measures)
    names = {entry.name: chosen.name_of(entry, entry.name) for entry in board.entries}
    given = set(chosen.names.values())

    def named(name: str) -> Cell:
        return Cell(printable(name), may_hold_maths=any(map(name.startswith, given)))

    rows = {name: [named(shown)] for name, shown in names.items()}
    header, measures = [[Cell("")], [Cell("policy")]], []
    for label, entries in board.by_scenario.items():
        for rank_by in asked:
            ranking = rank_entries(entries, rank_by or board.rank_by)
            measures.append(measure := ranking.criterion.measure)
            header[0].append(named(chosen.name(label)))
            header[1].append(named(chosen.names.get(measure, spelt(measure))))
            cells = {
                p.entry.name: _cell(p.entry, measure, p.rank, intervals, shows_bits)
                for p in ranking.places
            }
            for name, row in rows.items():
                row.append(cells.get(name, Cell("-", math.inf)))
    if len(set(measures)) == 1:
        header = [[Cell("policy"), *header[0][1:]]]
    remarks = [
        _warnings(board.entries, rows),
        *_run_warnings(chosen, names),
        *_disclosures(board.entries, names),
    ]
    method = _method(board.entries, measures, rows)
    return CrossTable(header, list(rows.values()), method, " ".join(remarks).strip())


def _warnings(entries: Sequence[Entry], rows: dict[str, list[Cell]]) -> str:
    texts = [cell.text for row in rows.values() for cell in row[1:]]
    found = {
        f"{_UNRANKED} is unranked.": any(_UNRANKED in text for text in texts),
        f"{_UNCHECKED} is unchecked: it may use other agents' data.": any(
            _UNCHECKED in text for text in texts
        ),
        "A row marked [earlier] has an earlier version of its policy.": any(
            "[earlier " in name for name in rows
        ),
        _TAIL_WARNING: any(_LONG_TAIL in text for text in texts),
        f"Under {FEW_RUNS} runs are too few to trust an interval or a rank.": any(
            len(entry.seeds) < FEW_RUNS for entry in entries
        ),
    }
    return " ".join(text for text, applies in found.items() if applies)


def _run_warnings(chosen: Selection, names: dict[str, str]) -> list[str]:
    """Return sentences on runs that are unequal, unfinished, or too short to learn much in."""
    sentences = []
    for label, entries in chosen.part.by_scenario.items():
        scenario = chosen.name(label)
        most_runs = max(len(entry.seeds) for entry in entries)
        with_fewer = [
            f"{names[entry.name]} has {len(entry.seeds):,}"
            for entry in entries
            if len(entry.seeds) < most_runs
        ]
        if with_fewer:
            sentences.append(
                f"{scenario} has unequal runs, whose means cannot be compared: of {most_runs:,}, "
                f"{' and '.join(with_fewer)}."
            )
        for entry in entries:
            if entry.unfinished_runs:
                asked = len(entry.seeds) + entry.unfinished_runs
                sentences.append(
                    f"{names[entry.name]} on {scenario} is partial, with {len(entry.seeds):,} of "
                    f"its {asked:,} runs."
                )
        if note := near_random_note(chosen.whole.by_scenario[label]):
            sentences.append(f"On {scenario}, {note}.")
    return list(map(printable, sentences))


def _disclosures(entries: Sequence[Entry], names: dict[str, str]) -> list[str]:
    holders: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in entries:
        for text in entry.disclosures:
            holders[text][untagged(names[entry.name])] = None
    return [
        printable(f"{text[0].upper()}{text[1:]}: {', '.join(holders[text])}.")
        for text in sorted(holders)
    ]


def _cell(entry: Entry, measure: str, rank: int | None, intervals: bool, with_bits: bool) -> Cell:
    mean, low, high = estimate(entry, measure)
    if math.isnan(mean):
        return Cell("-", math.inf)
    spell = compact if measure in ALL_COUNTS else amount
    has_interval = intervals and not math.isnan(low) and (measure not in ALL_COUNTS or low < high)
    under = f"{spell(low)} to {spell(high)}" if has_interval else ""
    if with_bits:
        under = f"{under}; {compact(entry.final('bits').mean())} bits".removeprefix("; ")
    has_tail = (
        len(entry.seeds) >= FEW_RUNS and measure not in ALL_COUNTS and doubts_about(entry, measure)
    )
    marks = _LONG_TAIL if has_tail else ""
    if not entry.checked:
        marks += _UNCHECKED
    if rank is None:
        marks += _UNRANKED
    return Cell(spell(mean) + marks, mean, rank == 1, under)


def _method(entries: Sequence[Entry], measures: list[str], rows: dict[str, list[Cell]]) -> str:
    runs, cells = sorted({len(e.seeds) for e in entries}), [c for r in rows.values() for c in r[1:]]
    what = f"Mean {spelt(measures[0])}" if len(set(measures)) == 1 else "Means"
    count = f"{runs[0]:,}" + f" to {runs[-1]:,}" * (len(runs) > 1)
    has_intervals = any(" to " in cell.under for cell in cells)
    return (
        f"{what} over {count} runs{', with 95% intervals' * has_intervals}. "
        "Bold is the best, and what a paired test cannot separate from it."
    )


def cross_markdown(table: CrossTable) -> str:
    header = [
        " ".join(cell.text for cell in column).strip() for column in zip(*table.header, strict=True)
    ]
    measures = [cell.text for cell in table.header[-1][1:]]
    if len(table.header) > 1 and len({cell.text for cell in table.header[0][1:]}) == len(measures):
        usual = max(measures, key=measures.count)  # one measure a scenario: name the odd ones
        header = [name.removesuffix(f" {usual}") for name in header]
        table = table._replace(method=table.method.replace("Means", f"Mean {usual}", 1))
    return as_markdown(Table("", header, table.rows, [f"{table.method} {table.warnings}".strip()]))


def write_between_marks(page: Path, mark: str, text: str) -> None:
    opening, closing = f"<!-- table: {mark} -->", "<!-- end of table -->"
    pattern = rf"{re.escape(opening)}((?!<!-- table: ).)*?{closing}".encode()
    old = page.read_bytes()  # as bytes, so that the rest of the page stays as it is
    block = f"{opening}\n{text}{closing}".replace("\n", "\r\n" if b"\r\n" in old else "\n")
    new, found = re.subn(pattern, lambda _: block.encode(), old, flags=re.DOTALL)
    if not found:
        raise FMABError(f"{page} has no lines {opening} and {closing} for the table to go between")
    write_atomically(page, new)
