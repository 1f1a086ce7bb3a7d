"""The figure in PF-UCB's paper: its regret on its authors' instance, at five values of alpha."""

from typing import Any

from matplotlib.figure import Figure

from evaluation.board import Board
from evaluation.harness import evaluate
from evaluation.report import style
from evaluation.report.looks import SERIES_COLOURS, Look
from evaluation.report.panels import draw_curve
from evaluation.report.tables import Cell, Table, estimate_cells, number_cell
from evaluation.studies.claims.finding import (
    Finding,
    Verdict,
    combined,
    judge_match,
    tally,
)

# These regrets, by alpha, were read by eye from the authors' notebook (ShenGroup/PF_MAB). Each is
# the mean of 10 runs at T = 10^6, of realised regret with a small communication cost.
_PUBLISHED = {0.0: 23_100, 0.2: 15_300, 0.5: 29_600, 0.9: 15_600, 1.0: 7_500}
_READING_ERROR = 0.15
_HORIZON = 10**6
_POLICY = "pf-ucb,confidence_scale=0.5"  # The authors' code has this width.


def examine(**run_options: Any) -> Finding:
    """Play PF-UCB at each alpha, and compare its regret with the published one."""
    scenarios = {
        f"alpha={alpha:g}": {"scenario": "personalized", "alpha": alpha} for alpha in _PUBLISHED
    }
    board = evaluate(_POLICY, scenarios, horizon=_HORIZON, warm_start=False, **run_options)

    rows = []
    verdicts = []
    for row, published in zip(board.summary().itertuples(), _PUBLISHED.values(), strict=True):
        error = _READING_ERROR * published
        verdict = judge_match(row.regret_low, row.regret, row.regret_high, published, error)
        verdicts.append(verdict)
        comparison = [number_cell(published), number_cell(row.regret / published)]
        rows.append([Cell(row.scenario), *estimate_cells(row), *comparison, Cell(verdict)])

    header = ["scenario", "regret", "95% interval", "authors", "ratio", "verdict"]
    title = (
        f"{_POLICY} on personalized, T = {_HORIZON:,}, no warm start, {run_options['runs']:,} runs"
    )
    table = Table(title, header, rows, notes=[])
    claim = "PF-UCB gives its authors' figure"
    overall = Verdict(claim, combined(verdicts), tally(verdicts, "alphas"))
    return Finding("personalization", [overall], table, _figure(board, list(scenarios)))


def _figure(board: Board, scenarios: list[str]) -> Figure:
    """Draw our curve for each alpha, with the authors' value just past its end."""
    curves = board.curves()
    looks = {}
    with style.new_figure(3.6) as figure:
        axes = figure.subplots()
        for index, published in enumerate(_PUBLISHED.values()):
            scenario = scenarios[index]
            colour = SERIES_COLOURS[index]
            looks[scenario] = Look(colour, dashes="-", marker="")
            draw_curve(axes, curves[curves["scenario"] == scenario], looks[scenario])

            # Each point is a little further right, so that the error bars do not overlap.
            x = _HORIZON * (1 + 0.015 * (index + 1))
            axes.errorbar(x, published, _READING_ERROR * published, fmt="o", color=colour, ms=4)

        style.plain_ticks(axes.xaxis)
        style.plain_ticks(axes.yaxis)
        axes.set(
            title="PF-UCB on its own instance; points: the authors' values, to 15%",
            xlabel="round",
            ylabel="mean regret",
        )
        style.add_legend(figure, looks)
    return figure
