"""A board's tables, and their Markdown, LaTeX and CSV forms."""

import re
from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evaluation.reporting.text import amount, compact, interval, printable, spelt
from evaluation.results import ScenarioRecord
from evaluation.standings import Standings, as_drawn, regret_name
from fmab_gym.network.ledger import COUNTS
from fmab_gym.problem.definition import Problem
from fmab_gym.support.errors import shortlist

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


class Cell(NamedTuple):
    text: str
    value: float | None = None  # what a number sorts by; None for text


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
    mean, low, high = (getattr(row, f"{measure}{end}") for end in ("", "_low", "_high"))
    return [number_cell(mean), Cell(interval(low, high), low)]


def _communication_cells(row: Any) -> list[Cell]:
    return [Cell(compact(getattr(row, count)), getattr(row, count)) for count in COUNTS]


def _count_cell(value: Any) -> Cell:
    return Cell("-", float("inf")) if pd.isna(value) else Cell(f"{value:,}", float(value))


def leaderboard(board: Standings, scenario: str) -> Table:
    summary = board.summary()
    places, rows = board.rankings[scenario].places, []
    record = places[0].entry.scenario
    notes = list(dict.fromkeys(note for place in places for note in place.notes))
    general = [note for note in notes if all(note in place.notes for place in places)]
    notes = [note for note in notes if note not in general]
    own = summary[summary["scenario"] == scenario].itertuples()
    for row, place in zip(own, places, strict=True):
        numbers = [str(number) for number, note in enumerate(notes, 1) if note in place.notes]
        rank = _count_cell(row.rank)
        in_doubt = place.rank is not None and not place.entry.checked
        rows.append(
            [
                rank._replace(text=rank.text + "?" * in_doubt),
                text_cell(row.policy + f" ({', '.join(numbers)})" * bool(numbers)),
                _count_cell(row.runs),
                *estimate_cells(row, record.headline),
                *map(number_cell, np.quantile(place.entry.headline, [0.5, 0.99])),
                *[number_cell(row.regret)] * record.changes,
                *_communication_cells(row),
            ]
        )
    header = ["rank", "policy", "runs", spelt(record.headline), "95% interval", "median", "p99"]
    header += [*["static regret"] * record.changes, *COUNTS]
    footnotes = [printable(f"({number}) {note}") for number, note in enumerate(notes, 1)]
    title = f"{scenario}: {describe_settings(board.settings()[scenario])}"
    return Table(printable(title), header, rows, [*footnotes, *map(printable, general)])


def standing(board: Standings) -> Table | None:
    overall = board.overall()
    if len(board.settings()) < 2 or overall.empty:
        return None
    rows = [
        [
            _count_cell(row.rank),
            text_cell(row.policy),
            Cell(f"{row.mean_rank:.2f}", row.mean_rank),
            _count_cell(row.firsts),
            _count_cell(row.scenarios),
        ]
        for row in overall.itertuples()
    ]
    header = ["rank", "policy", "mean rank", "firsts", "scenarios"]
    left_out = [name for name in board.settings() if name not in board.common_scenarios]
    notes = [printable(f"without {shortlist(left_out)}, which few of these policies played")]
    return Table("Overall, by mean rank", header, rows, notes if left_out else [])


def all_tables(board: Standings) -> list[Table]:
    tables = [leaderboard(board, scenario) for scenario in board.settings()]
    return [*tables, *filter(None, [standing(board)])]


def paired_differences(differences: pd.DataFrame) -> Table:
    rows = [
        [
            text_cell(row.policy),
            text_cell(row.other),
            _count_cell(row.runs),
            *estimate_cells(row, "difference"),
            Cell(f"{row.p_value:.2g}", row.p_value),
            Cell("yes" if row.separated else "no"),
        ]
        for row in differences.itertuples()
    ]
    header = ["policy", "other", "runs", "difference", "95% interval", "corrected p", "separated"]
    return Table("Paired differences in regret", header, rows, [])


def arm_table(scenario: ScenarioRecord) -> Table:
    """Arms from best to worst, with the agents whose own best arm each one is."""
    instance = scenario.instance
    assert instance is not None
    means, gaps = instance.global_means_and_gaps(scenario.settings)
    # Among an agent's equal favourites, the globally better one.
    is_favourite = instance.means == instance.means.max(axis=1, keepdims=True)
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
        for arm in np.argsort(gaps, kind="stable")[:200]
    ]
    best = [instance.arms[arm] for arm in np.flatnonzero(gaps == 0)]
    subject = "arm is" if len(best) == 1 else "arms, tied, are"
    title = (
        f"The global best {subject} {shortlist(best)}, with mean {means.max():.7g}; "
        f"{(gaps[favourites] > 0).sum():,} of {len(favourites):,} agents would choose another"
    )
    return Table(printable(title), ["arm", "global mean", "gap", "local best of"], rows, [])


def describe_settings(settings: Mapping[str, Any]) -> str:
    words = [
        f"N={settings['n_agents']:,}",
        f"M={settings['n_arms']:,}",
        f"T={settings['horizon']:,}",
        f"E={settings['sync_period']:,}",
        f"{settings['distribution']} noise {settings['noise']:.4g}",
    ]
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

    rule = ["---:" if numeric else ":---" for numeric in table.numeric]
    rows = [table.header, rule, *([escape(cell.text) for cell in row] for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"### {escape(table.title)}", grid, *map(escape, table.notes)]) + "\n"


def as_latex(table: Table) -> str:
    """A table for the booktabs package."""

    def escape(text: str) -> str:
        return "".join(_LATEX.get(char, char) for char in text)

    def line(texts: list[str]) -> str:
        return " & ".join(map(escape, texts)) + r" \\"

    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    lines = [
        r"\begin{table*}\centering\scriptsize",
        rf"\caption{{{escape('. '.join([table.title, *table.notes]))}.}}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *(line([cell.text for cell in row]) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def as_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def defuse(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    text = frame.select_dtypes(exclude=["number", "bool"]).columns
    defused = frame.assign(**{column: frame[column].map(defuse) for column in text})
    return str(defused.to_csv(index=False, lineterminator="\n"))


def sweep_table(frame: pd.DataFrame, param: str) -> Table:
    rows = [
        [
            *map(text_cell, (row.scenario, row.policy, str(row.value))),
            *estimate_cells(row),
            *_communication_cells(row),
        ]
        for row in as_drawn(frame).itertuples()
    ]
    header = ["scenario", "policy", param, regret_name(frame), "95% interval", *COUNTS]
    notes = [
        f"{row.policy} at {param}={row.value}: {row.note}" for row in frame.itertuples() if row.note
    ]
    return Table(f"Sweep of {param}", header, rows, [printable(note) for note in notes])
