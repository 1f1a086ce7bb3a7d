"""report.html, with the tables and figures beside it."""

import base64
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from evaluation.report import standings, tables
from evaluation.report.folder import Folder
from evaluation.report.latex import as_latex
from evaluation.report.references import references_for
from evaluation.report.selection import Selection
from evaluation.results.entry import ScenarioRecord
from evaluation.results.frames import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_report(board: Results, path: Path, bound: bool) -> Path:
    folder, every_table = Folder(path), standings.all_tables(board)
    files = {
        "leaderboard.md": "\n".join(map(tables.as_markdown, every_table)),
        "leaderboard.tex": "\n".join(map(as_latex, every_table)),
        "references.bib": references_for(board.entries),
        "leaderboard.csv": tables.as_csv(board.summary()),
        "differences.csv": tables.as_csv(differences := board.differences()),
    }
    if board.tracks:
        files["scores.csv"] = tables.as_csv(board.scores())
    sections = [
        {
            "scenario": scenario,
            "leaderboard": tables.leaderboard(board, scenario.label),
            "differences": standings.all_pairs_table(board, differences, scenario.label),
            "arms": scenario.instance and tables.arm_table(scenario),
            "figures": dict(_embedded_figures(board, scenario, folder, bound)),
            "settings": json.dumps(scenario.settings, indent=2, ensure_ascii=False),
        }
        for scenario in board.scenarios
    ]
    versions = (", ".join(map(" ".join, entry.versions.items())) for entry in board.entries)
    page = _template("report.html").render(
        sections=sections,
        standings=standings.standings(board),
        entrants=standings.entrants_tables(board),
        has_tracks=bool(board.tracks),
        bound=bound,
        survival=_survival(board, folder),
        notes=[*standings.missing_scores(board), *board.notes],
        commands=list(dict.fromkeys(entry.command for entry in board.entries)),
        versions=list(dict.fromkeys(versions)),
    )
    for name, text in files.items():
        folder.write(name, text)
    return folder.write("report.html", page)


def tables_html(shown: list[tables.Table], notes: list[str]) -> str:
    return str(_template("notebook.html").render(tables=shown, notes=notes))


def _embedded(figure: "Figure", folder: Folder, stem: str) -> str:
    from evaluation.report.style import save_for_paper

    png = save_for_paper(figure, folder, f"figures/{stem}")
    return f"data:image/png;base64,{base64.b64encode(png.read_bytes()).decode()}"


def _survival(board: Results, folder: Folder) -> str | None:
    from evaluation.report.figures import plot

    if len(board.scenarios) < 3:
        return None
    return _embedded(
        plot(Selection(board), "survival", None, None, False, None), folder, "survival"
    )


def _embedded_figures(
    board: Results, scenario: ScenarioRecord, folder: Folder, bound: bool
) -> Iterator[tuple[str, str]]:
    from evaluation.report import figures, panels, style

    def embed(name: str, figure: "Figure") -> tuple[str, str]:
        return name, _embedded(figure, folder, f"{style.file_stem(scenario.label)}-{name}")

    chosen = Selection(board, scenario.label)
    drawing = panels.Drawing(chosen, None, bound)
    yield embed("regret", figures.regret_figure(drawing, [scenario]))
    cells = [(panels.PANELS[kind], scenario) for kind in ("syncs", "communication")]
    yield embed("communication", figures.panel_figure(drawing, cells, 2))
    for kind in ("spread", "agents"):
        yield embed(kind, figures.plot(chosen, kind, None, None, bound, None))
    if scenario.instance:
        yield embed("instance", figures.instance_figure(scenario))


@cache
def _template(name: str) -> Any:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(name)
