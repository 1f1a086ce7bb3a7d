"""Writing a board's report: `report.html`, with its tables and figures in files beside it.

The page is self-contained, since its figures are embedded as data URLs. Its layout is in
`templates/report.html`. The modules that draw are imported only when a figure is needed, so that a
notebook can show a board's tables without waiting for Matplotlib.
"""

import base64
import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jinja2
import pandas as pd

from evaluation.report import standings
from evaluation.report.folder import Folder
from evaluation.report.latex import as_latex
from evaluation.report.references import references_for
from evaluation.report.scenario_tables import arm_table, leaderboard_table
from evaluation.report.selection import Selection
from evaluation.report.tables import Table, as_csv, as_markdown
from evaluation.results.entry import ScenarioRecord
from evaluation.results.frames import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MIN_SCENARIOS_FOR_SURVIVAL = 3


class _Section(NamedTuple):
    """What the page shows of one scenario.

    Attributes:
        scenario: The scenario.
        leaderboard: Its ranked policies.
        differences: The paired differences of all its pairs of policies.
        arms: The arms of its instance, if that is fixed.
        figures: The data URL of each of its figures, by kind.
        settings: Its settings, as JSON.
    """

    scenario: ScenarioRecord
    leaderboard: Table
    differences: Table
    arms: Table | None
    figures: dict[str, str]
    settings: str


def write_report(board: Results, path: Path, bound: bool) -> Path:
    """Write a board's report into the folder `path`, and return the page's path.

    With `bound`, the figures of regret show the asymptotic rate.
    """
    folder = Folder(path)
    tables = standings.all_tables(board)
    differences = board.differences()
    files = {
        "leaderboard.md": "\n".join(as_markdown(table) for table in tables),
        "leaderboard.tex": "\n".join(as_latex(table) for table in tables),
        "references.bib": references_for(board.entries),
        "leaderboard.csv": as_csv(board.summary()),
        "differences.csv": as_csv(differences),
    }
    if board.tracks:
        files["scores.csv"] = as_csv(board.scores())

    sections = [
        _build_section(board, scenario, differences, folder, bound) for scenario in board.scenarios
    ]
    page = _template("report.html").render(
        sections=sections,
        standings=standings.standing_tables(board),
        entrants=standings.entrant_tables(board),
        has_tracks=bool(board.tracks),
        bound=bound,
        survival=_save_survival_figure(board, folder),
        notes=standings.board_notes(board),
        commands=list(dict.fromkeys(entry.command for entry in board.entries)),
        versions=_version_lines(board),
    )

    for name, text in files.items():
        folder.write(name, text)
    return folder.write("report.html", page)


def tables_html(tables: list[Table], notes: list[str]) -> str:
    """Return tables, with notes below them, as HTML for a notebook."""
    return _template("notebook.html").render(tables=tables, notes=notes)


def _build_section(
    board: Results, scenario: ScenarioRecord, differences: pd.DataFrame, folder: Folder, bound: bool
) -> _Section:
    """Return a scenario's part of the page, and save its figures in the folder."""
    return _Section(
        scenario=scenario,
        leaderboard=leaderboard_table(board, scenario.label),
        differences=standings.all_pairs_table(board, differences, scenario.label),
        arms=arm_table(scenario) if scenario.instance else None,
        figures=_save_scenario_figures(board, scenario, folder, bound),
        settings=json.dumps(scenario.settings, indent=2, ensure_ascii=False),
    )


def _version_lines(board: Results) -> list[str]:
    """Return a line for each distinct set of library versions that played the board's entries."""
    lines = []
    for entry in board.entries:
        lines.append(", ".join(f"{name} {version}" for name, version in entry.versions.items()))
    return list(dict.fromkeys(lines))


def _save_scenario_figures(
    board: Results, scenario: ScenarioRecord, folder: Folder, bound: bool
) -> dict[str, str]:
    """Save a scenario's figures in the folder, and return their data URLs by kind."""
    from evaluation.report import figures
    from evaluation.report.panels import PANELS, Drawing
    from evaluation.report.style import file_stem

    urls = {}

    def save(kind: str, figure: "Figure") -> None:
        urls[kind] = _save_figure(figure, folder, f"{file_stem(scenario.label)}-{kind}")

    selection = Selection(board, scenario.label)
    drawing = Drawing(selection, bound=bound)
    save("regret", figures.regret_figure(drawing, [scenario]))

    slots = [figures.Slot(PANELS[kind], scenario) for kind in ("syncs", "communication")]
    save("communication", figures.panel_figure(drawing, slots, n_columns=2))

    for kind in ("spread", "agents"):
        save(kind, figures.plot(selection, kind, bound=bound))
    if scenario.instance:
        save("instance", figures.instance_figure(scenario))
    return urls


def _save_survival_figure(board: Results, folder: Folder) -> str | None:
    """Save the heat map of all scenarios and return its data URL, or None if they are too few."""
    from evaluation.report.figures import plot

    if len(board.scenarios) < _MIN_SCENARIOS_FOR_SURVIVAL:
        return None
    return _save_figure(plot(Selection(board), "survival"), folder, "survival")


def _save_figure(figure: "Figure", folder: Folder, stem: str) -> str:
    """Save a figure under `figures/` as a PNG and a PDF, and return the PNG as a data URL."""
    from evaluation.report.style import save_for_paper

    png_path = save_for_paper(figure, folder, f"figures/{stem}")
    encoded = base64.b64encode(png_path.read_bytes()).decode()
    return f"data:image/png;base64,{encoded}"


@cache
def _template(name: str) -> jinja2.Template:
    """Load a template, which escapes all that it is given, since labels come from users."""
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template(name)
