"""Policies by scenarios: the table of a paper, and of the leaderboard's page."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evaluation.report.selection import Selection
from evaluation.report.standings import SCORE_METHOD, score_cell
from evaluation.report.tables import (
    IS_UNCHECKED,
    UNCHECKED,
    UNRANKED,
    Cell,
    Table,
    as_markdown,
    text_cell,
    tuned_setting,
)
from evaluation.report.text import amount, compact, printable, spelt
from evaluation.results.entry import Entry
from evaluation.results.frames import Results
from evaluation.results.measures import check_rank_by
from evaluation.results.ranking import doubts_about, estimate, near_random_note, rank_entries
from evaluation.results.statistics import FEW_RUNS
from evaluation.results.tuned import untagged
from fmab_gym._utils.atomic import explaining_locks, write_atomically
from fmab_gym._utils.errors import FMABError
from fmab_gym.network.ledger import ALL_COUNTS

_LONG_TAIL = "*"
_TAIL_WARNING = (
    f"{_LONG_TAIL} has a long tail: a few runs dominate, or the interval may be too narrow."
)


class CrossTable(NamedTuple):
    header: list[list[Cell]]  # a row of scenarios and, with several measures, one of those
    rows: list[list[Cell]]
    method: str
    warnings: str  # which no caption of the user's replaces
    given_names: tuple[str, ...] = ()  # Where a sentence has one of these, it may hold TeX maths.


def by_track(chosen: Selection) -> dict[str | None, Selection]:
    """Divide a selection into its tracks, which have policies of their own and so a table each."""
    track_of = {label: track for track, labels in chosen.whole.tracks.items() for label in labels}
    groups: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in chosen.part.entries:
        groups[track_of.get(entry.scenario.label)].append(entry)
    if not groups:
        raise FMABError("no run has finished, so there is no table")
    return {track: chosen.of(entries) for track, entries in groups.items()}


def from_the_best(chosen: Selection, track: str | None) -> Selection:
    """Put the policies in the order of their scores on the track, or else of their mean ranks."""
    board = chosen.part
    scores = chosen.whole.track_scores.get(str(track), [])
    order = [score.name for score in scores] or list(board.overall()["policy"])
    places = {name: place for place, name in enumerate(order)}
    labels = list(board.by_scenario)

    def place_of(entry: Entry) -> tuple[int, int]:
        return labels.index(entry.scenario.label), places.get(board.names[entry], len(places))

    return chosen.of(sorted(board.entries, key=place_of))


def cross_table(chosen: Selection, columns: Any, intervals: bool, track: str | None) -> CrossTable:
    """Bold is first, or tied for it, among the ranked policies shown, in each column's measure.

    A tuned suite's table also has each entry's bits, and its disclosures. A whole track's has the
    scores.
    """
    board = chosen.part
    shows_bits = columns is None and any(entry.tuning.in_tuned_suite for entry in board.entries)
    asked = [columns] if isinstance(columns, str) or columns is None else list(columns) or [None]
    for each in asked:
        check_rank_by(each, board.own_measures)
    names = {board.names[entry]: chosen.name_of(entry) for entry in board.entries}
    named = chosen.cell

    rows = {name: [named(shown)] for name, shown in names.items()}
    header, measures = [[Cell("")], [Cell("policy")]], []
    has_scores = columns is None and _has_scores(chosen, track)
    if has_scores:
        header[0].append(Cell("score"))
        header[1].append(Cell(""))
        cells = _score_cells(chosen.whole, str(track), intervals)
        for name, row in rows.items():
            row.append(cells.get(name, Cell("-", math.inf)))
    for label, entries in board.by_scenario.items():
        for rank_by in asked:
            ranking = rank_entries(entries, rank_by or board.rank_by)
            measures.append(measure := ranking.criterion.measure)
            header[0].append(named(chosen.name(label)))
            header[1].append(named(chosen.names.get(measure, spelt(measure))))
            cells = {
                board.names[p.entry]: _cell(p.entry, measure, p.rank, intervals, shows_bits)
                for p in ranking.places
            }
            for name, row in rows.items():
                row.append(cells.get(name, Cell("-", math.inf)))
    if len(set(measures)) == 1:
        header = [[Cell("policy"), *header[0][1:]]]
    remarks = [
        _warnings(board.entries, rows),
        *_run_warnings(chosen),
        *_disclosures(chosen),
    ]
    method = _method(board.entries, measures, rows)
    if has_scores:
        method = f"{method} {SCORE_METHOD}"
    given = tuple(chosen.names.values())
    return CrossTable(header, list(rows.values()), method, " ".join(remarks).strip(), given)


def settings_table(chosen: Selection) -> CrossTable | None:
    """Return what tuning chose for each policy on each scenario, if any was tuned."""
    board = chosen.part
    found = {entry: setting for entry in board.entries if (setting := tuned_setting(entry))}
    if not found:
        return None
    order = list(dict.fromkeys(board.names[entry] for entry in board.entries))
    rows = [
        [
            chosen.cell(chosen.name_of(entry)),
            chosen.cell(chosen.name(entry.scenario.label)),
            text_cell(found[entry]),
        ]
        for entry in sorted(found, key=lambda entry: order.index(board.names[entry]))
    ]
    header = [Cell("policy"), Cell("scenario"), Cell("tuned to")]
    return CrossTable([header], rows, "The settings that tuning chose, on other runs.", "")


def _has_scores(chosen: Selection, track: str | None) -> bool:
    if track is None or not chosen.whole.track_scores[track]:
        return False
    return set(chosen.whole.tracks[track]) <= set(chosen.part.by_scenario)


def _score_cells(board: Results, track: str, intervals: bool) -> dict[str, Cell]:
    cells = {}
    for score in board.track_scores[track]:
        cell = score_cell(score.value, score.low, score.high)
        marks = "" if all(entry.checked for entry in score.entries) else UNCHECKED
        if not board.is_ranked(score):
            marks += UNRANKED
        cells[score.name] = cell._replace(
            text=cell.text + marks, under=cell.under if intervals else ""
        )
    return cells


def _warnings(entries: Sequence[Entry], rows: dict[str, list[Cell]]) -> str:
    texts = [cell.text for row in rows.values() for cell in row[1:]]
    found = {
        f"{UNRANKED} is unranked.": any(UNRANKED in text for text in texts),
        f"{UNCHECKED} {IS_UNCHECKED}": any(UNCHECKED in text for text in texts),
        "A row marked [earlier] has an earlier version of its policy.": any(
            "[earlier " in name for name in rows
        ),
        _TAIL_WARNING: any(_LONG_TAIL in text for text in texts),
        f"Under {FEW_RUNS} runs are too few to trust an interval or a rank.": any(
            len(entry.seeds) < FEW_RUNS for entry in entries
        ),
    }
    return " ".join(text for text, applies in found.items() if applies)


def _run_warnings(chosen: Selection) -> list[str]:
    """Return sentences on runs that are unequal, unfinished, or too short to learn much in."""
    sentences = []
    for label, entries in chosen.part.by_scenario.items():
        scenario = chosen.name(label)
        most_runs = max(len(entry.seeds) for entry in entries)
        with_fewer = [
            f"{chosen.name_of(entry)} has {len(entry.seeds):,}"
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
                    f"{chosen.name_of(entry)} on {scenario} is partial, with "
                    f"{len(entry.seeds):,} of its {asked:,} runs."
                )
        if note := near_random_note(chosen.whole.by_scenario[label]):
            sentences.append(f"On {scenario}, {note}.")
    return list(map(printable, sentences))


def _disclosures(chosen: Selection) -> list[str]:
    holders: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in chosen.part.entries:
        for text in entry.disclosures:
            holders[text][untagged(chosen.name_of(entry))] = None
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
        marks += UNCHECKED
    if rank is None:
        marks += UNRANKED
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
    with explaining_locks(page):
        old = page.read_bytes()  # as bytes, so that the rest of the page stays as it is
    block = f"{opening}\n{text}{closing}".replace("\n", "\r\n" if b"\r\n" in old else "\n")
    new, found = re.subn(pattern, lambda _: block.encode(), old, flags=re.DOTALL)
    if not found:
        raise FMABError(f"{page} has no lines {opening} and {closing} for the table to go between")
    write_atomically(page, new)
