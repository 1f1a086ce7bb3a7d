"""Write the leaderboard's tables and figures into the docs, from the runs in the package.

python docs/write_leaderboard.py
"""

from pathlib import Path

import evaluation
from evaluation import Board
from evaluation.report.cross_table import cross_markdown, write_between_marks
from evaluation.report.paper import Contents, paper_tables
from evaluation.report.selection import Selection
from evaluation.report.style import figure_bytes
from evaluation.report.tables import Cell, Table, as_markdown, count_cell
from evaluation.report.text import format_amount, interval
from evaluation.suites.archive import PUBLISHED_SUITE
from evaluation.suites.definition import SuiteScenario
from evaluation.suites.reading import load_suite
from fmab_gym._utils.specs import format_value
from policies.zoo.catalogue import ZOO

DOCS = Path(__file__).parent
SIZES = ("n_agents", "n_arms", "horizon")
SHARED = {"warm_start": False, "sync_period": 1}  # The page states these once.
REFERENCE_ROWS = ("random", "greedy", "local-ucb", "central-ucb")


def scenarios_table(scenarios: list[SuiteScenario]) -> str:
    """Return each scenario's settings and its anchor."""
    rows = []
    for scenario in scenarios:
        options = scenario.options
        others = [
            f"{name}={format_value(value)}"
            for name, value in options.items()
            if name not in ("scenario", *SIZES) and (name, value) not in SHARED.items()
        ]
        names = Cell(str(scenario.name)), Cell(options["scenario"])
        sizes = (count_cell(options[name]) for name in SIZES)
        rows.append([*names, *sizes, Cell(", ".join(others)), Cell(str(scenario.anchor))])
    header = ["scenario", "family", "N", "M", "T", "other settings", "anchor"]
    return as_markdown(Table("", header, rows, []))


def results_table(board: Board) -> str:
    """Return one track's scores, regrets and bits. The page explains the marks once for all."""
    (means,) = paper_tables(Selection(board), Contents(settings=False, is_sorted=True))
    return cross_markdown(means.table._replace(method="", warnings="")).rstrip() + "\n"


def headline_table(board: Board) -> str:
    """Return each track's best score among the published policies, and among ours."""
    rows = []
    for track, scores in board.scores().groupby("track", sort=False):
        entrants = scores[~scores["policy"].isin(REFERENCE_ROWS)]
        is_published = entrants["policy"].map(lambda name: ZOO[name].reference is not None)
        row = [Cell(track)]
        for side in (entrants[is_published], entrants[~is_published]):
            best = side.iloc[0]
            text = format_amount(best["score"])
            if best["score_low"] < best["score_high"]:
                text += f" ({interval(best['score_low'], best['score_high'])})"
            row += [Cell(best["policy"]), Cell(text, best["score"])]
        rows.append(row)
    header = ["track", "best published", "its score", "best of ours", "its score"]
    return as_markdown(Table("", header, rows, []))


def blocks() -> dict[tuple[Path, str], str]:
    """Return the text that belongs at each mark of each page."""
    suite = load_suite(PUBLISHED_SUITE)
    texts = {(DOCS.parent / "README.md", "headline"): headline_table(evaluation.leaderboard())}
    for track in suite.tracks:
        tables = scenarios_table(suite.chosen(track)), results_table(evaluation.leaderboard(track))
        texts[DOCS / "leaderboard.md", track] = "\n".join(tables)
    return texts


if __name__ == "__main__":
    for (page, mark), text in blocks().items():
        write_between_marks(page, mark, text)
    for track in load_suite(PUBLISHED_SUITE).tracks:
        figure = evaluation.leaderboard(track).plot("communication")
        (DOCS / f"figures/{track}.png").write_bytes(figure_bytes(figure, ".png"))
