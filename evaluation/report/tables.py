"""A board's tables, and their Markdown and CSV forms."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evaluation.report.text import amount, compact, interval, printable, spelt
from evaluation.results.entry import Entry, ScenarioRecord
from evaluation.results.frames import Results, as_drawn, regret_name
from evaluation.results.ranking import estimate
from evaluation.results.tuned import untagged
from fmab_gym._utils.errors import shortlist
from fmab_gym.network.ledger import COUNTS
from fmab_gym.problem.definition import Problem

UNRANKED = "\u2020"
UNCHECKED = "?"
IS_UNCHECKED = "is unchecked: it may use other agents' data, or not play as it was trained."
_SHOWN_COUNTS = ("syncs", "uploads", *COUNTS[1:])


class Cell(NamedTuple):
    text: str
    value: float | None = None  # what a number sorts by; None for text
    is_best: bool = False
    under: str = ""  # such as an interval
    may_hold_maths: bool = False


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str]

    @property
    def numeric(self) -> list[bool]:
        return [cell.value is not None for cell in self.rows[0]] if self.rows else []


def text_cell(text: str) -> Cell:
    return Cell(printable(text))


def number_cell(value: float) -> Cell:
    return Cell(amount(value), float(value))


def estimate_cells(row: Any, measure: str = "regret") -> list[Cell]:
    """A row's mean of `measure`, and its interval."""
    values = row if isinstance(row, Mapping) else row._asdict()
    return _interval_cells(*(values[f"{measure}{end}"] for end in ("", "_low", "_high")))


def _interval_cells(mean: float, low: float, high: float) -> list[Cell]:
    return [number_cell(mean), Cell(interval(low, high), low)]


def _communication_cells(row: Any, counts: Sequence[str] = COUNTS) -> list[Cell]:
    return [Cell(compact(row[count]), row[count]) for count in counts]


def count_cell(value: Any) -> Cell:
    return Cell("-", float("inf")) if pd.isna(value) else Cell(f"{value:,}", float(value))


def rank_cell(rank: Any, is_checked: bool) -> Cell:
    """Return a rank's cell, with a question mark if the policy check could not tell."""
    cell = count_cell(rank)
    return cell if is_checked or pd.isna(rank) else cell._replace(text=cell.text + UNCHECKED)


def tuned_setting(entry: Entry) -> str | None:
    """Return the parameters that tuning chose for an entry, or None if it was not tuned."""
    if not entry.tuning.was_tuned or entry.series:
        return None
    name = untagged(entry.name.partition(" [earlier ")[0])
    if entry.policy == name:
        return "its defaults"
    return entry.policy.removeprefix(f"{name},")


def leaderboard(board: Results, scenario: str) -> Table:
    places, measure = board.rankings[scenario].places, board.rankings[scenario].criterion.measure
    record, rows = places[0].entry.scenario, []
    usual = (
        ["pulls", "rounds"]
        if record.identifies
        else [record.scored_regret, record.regret, "regret"]
    )
    beside = [*usual, *board.own_measures]
    shows_errors = record.identifies and measure != "errors"
    beside = [name for name in dict.fromkeys(beside) if name not in (measure, *_SHOWN_COUNTS)]
    counts = [name for name in _SHOWN_COUNTS if name != measure]
    notes = list(dict.fromkeys(note for place in places for note in place.notes))
    general = [note for note in notes if all(note in place.notes for place in places)]
    notes = [note for note in notes if note not in general]
    has_settings = any(tuned_setting(place.entry) for place in places)
    periods = {place.entry.sync_period for place in places} - {None}
    periods_differ = len(periods) > 1
    for entry, place, own_notes in places:
        numbers = [str(number) for number, note in enumerate(notes, 1) if note in own_notes]
        name = board.names[entry] if tuned_setting(entry) else entry.policy
        means = {each: entry.final(each).mean() for each in (*beside, *counts)}
        row = [
            rank_cell(place, entry.checked),
            text_cell(name + f" ({', '.join(numbers)})" * bool(numbers)),
            count_cell(len(entry.seeds)),
            *_interval_cells(*estimate(entry, measure)),
            *map(number_cell, np.quantile(entry.final(measure), [0.5, 0.99])),
            *(number_cell(means[each]) for each in beside),
            *(_interval_cells(*estimate(entry, "errors")) if shows_errors else []),
            *_communication_cells(means, counts),
        ]
        if periods_differ:
            row.append(text_cell(_spelt_period(entry.sync_period)))
        if has_settings:
            row.append(text_cell(tuned_setting(entry) or ""))
        rows.append(row)
    titles = {"regret": "static regret"} if record.changes else {}
    first, *later = (printable(titles.get(name, spelt(name))) for name in (measure, *beside))
    later += ["errors", "its interval"] * shows_errors
    header = ["rank", "policy", "runs", first, "95% interval", "median", "p99", *later, *counts]
    if periods_differ:
        header.append("E")
    if has_settings:
        header.append("tuned to")
    footnotes = [printable(f"({number}) {note}") for number, note in enumerate(notes, 1)]
    shared_period = None if periods_differ else next(iter(periods), None)
    title = f"{scenario}: {describe_settings(board.settings()[scenario], shared_period)}"
    return Table(printable(title), header, rows, [*footnotes, *map(printable, general)])


def arm_table(scenario: ScenarioRecord) -> Table:
    """Arms from best to worst, with the agents whose own best arm each one is."""
    instance = scenario.instance
    assert instance is not None
    means, gaps = instance.global_means_and_gaps(scenario.settings)
    means = scenario.as_given(means)
    # Among an agent's equal favourites, the globally better one.
    is_favourite = instance.means == np.nanmax(instance.means, axis=1, keepdims=True)
    favourites = np.where(is_favourite, gaps, np.inf).argmin(axis=1)
    rows = [
        [
            text_cell(instance.arms[arm]),
            Cell(f"{means[arm]:.7g}", means[arm]),
            Cell(f"{gaps[arm]:.4g}", gaps[arm]),
            text_cell(
                shortlist((instance.agents[i] for i in np.flatnonzero(favourites == arm)), 30)
            ),
        ]
        for arm in np.argsort(gaps, kind="stable")[: min(200, np.isfinite(gaps).sum())]
    ]
    best = [instance.arms[arm] for arm in np.flatnonzero(gaps == 0)]
    subject = "arm is" if len(best) == 1 else "arms, tied, are"
    title = (
        f"The global best {subject} {shortlist(best)}, with mean {means[gaps.argmin()]:.7g}"
        f"{' (lower is better)' * scenario.lower_is_better}; "
        f"{(gaps[favourites] > 0).sum():,} of {len(favourites):,} agents would choose another"
    )
    if "arm_sets" in scenario.settings:
        title = f"{title.rpartition('; ')[0]}, over the agents that hold it"
    return Table(printable(title), ["arm", "global mean", "gap", "local best of"], rows, [])


def _spelt_period(period: int | str | None) -> str:
    return f"{period:,}" if isinstance(period, int) else period or "-"


def describe_settings(settings: Mapping[str, Any], shared_period: int | str | None) -> str:
    """Return a scenario's settings in a line, with E if all on the broadcast had the same."""
    words = [
        f"N={settings['n_agents']:,}",
        f"M={settings['n_arms']:,}",
        f"T={settings['horizon']:,}",
    ]
    if shared_period:
        words.append(f"E={_spelt_period(shared_period)}")
    words.append(f"{settings['distribution']} noise {settings['noise']:.4g}")
    usual = {"graph": "complete", "alpha": 0, "warm_start": True, "instance_seed": None}
    words += [f"{key}={settings[key]}" for key in usual if settings[key] != usual[key]]
    for key in (field.name for field in fields(Problem) if field.default is not MISSING):
        if key in settings:
            words.append(
                f"with {spelt(key)}" if np.ndim(settings[key]) else f"{key}={settings[key]}"
            )
    return ", ".join(words)


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|#&~$!])", r"\\\1", text)

    def marked(cell: Cell) -> str:
        text = f"**{escape(cell.text)}**" if cell.is_best else escape(cell.text)
        return f"{text}<br><sub>{cell.under}</sub>" if cell.under else text

    rule = ["---:" if numeric else ":---" for numeric in table.numeric]
    rows = [list(map(escape, table.header)), rule, *(list(map(marked, row)) for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    title = [f"### {escape(table.title)}"] if table.title else []
    return "\n\n".join([*title, grid, *map(escape, table.notes)]) + "\n"


def as_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def defuse(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    text = frame.select_dtypes(exclude=["number", "bool"]).columns
    defused = frame.assign(**{column: frame[column].map(defuse) for column in text})
    return str(defused.rename(columns=defuse).to_csv(index=False, lineterminator="\n"))


def sweep_table(frame: pd.DataFrame, axes: Mapping[str, str], measure: str | None) -> Table:
    """`axes` gives each swept name's column."""
    rows, notes, name = [], [], spelt(measure) if measure else regret_name(frame)
    for row in (frame if measure else as_drawn(frame)).to_dict("records"):
        values = {axis: str(row[column]) for axis, column in axes.items()}
        labels = map(text_cell, (row["scenario"], row["policy"], *values.values()))
        rows.append(
            [*labels, *estimate_cells(row, measure or "regret"), *_communication_cells(row)]
        )
        point = ", ".join(map("=".join, values.items()))
        notes += [printable(f"{row['policy']} at {point}: {row['note']}")] * bool(row["note"])
    header = ["scenario", "policy", *axes, name, "95% interval", *COUNTS]
    return Table(f"Sweep of {' and '.join(axes)}", header, rows, notes)
