"""The comparison: FedUCB-UE beats Gossip-UCB and PF-UCB, at theoretical and at tuned levels."""

import math
from itertools import product
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from evaluation.board import Board
from evaluation.harness import evaluate
from evaluation.report import style
from evaluation.report.looks import looks_for
from evaluation.report.panels import draw_curve
from evaluation.report.tables import Cell, Table, estimate_cells, number_cell
from evaluation.report.text import format_amount
from evaluation.run.plan import DEFAULT_POLICIES
from evaluation.studies.claims.finding import FAILS, HOLDS, INCONCLUSIVE, Finding, Verdict, combined
from evaluation.studies.tuning import tune

_MODELS = ["model1", "model2"]
_FED_UCB_UE = "fed-ucb-ue"
_PF_UCB = "pf-ucb"
_WITH_PHASES = "tuned with phase_scale"
_HEADER = ["scenario", "level", "policy", "regret", "95% interval", "median", "p99"]
_FIRST_ROUND_TO_SCALE = 100  # The tiny regrets of earlier rounds would stretch a panel's axis.


def judge_lead(differences: pd.DataFrame) -> str:
    """Judge whether FedUCB-UE leads all others, from one scenario's paired differences.

    In each row of `differences`, `policy` has the better mean and `other` the worse.
    """
    verdicts = []
    for row in differences.itertuples():
        is_ahead = row.policy.startswith(_FED_UCB_UE)
        is_behind = row.other.startswith(_FED_UCB_UE)
        if not (is_ahead or is_behind):
            continue
        if not row.separated:
            verdicts.append(INCONCLUSIVE)
        else:
            verdicts.append(HOLDS if is_ahead else FAILS)
    return combined(verdicts)


def examine(budget: int, **run_options: Any) -> Finding:
    """Compare the three policies with their theorems' widths, and after tuning.

    The claim's source tuned only the widths. PF-UCB alone has more to tune, so it is tuned both
    ways, which gives two tuned levels.
    """
    # The best points get eight times their first runs, and so as many as the final board has.
    effort = {"budget": budget, "tuning_runs": math.ceil(run_options["runs"] / 8)} | run_options
    fully_tuned = tune(DEFAULT_POLICIES, _MODELS, **effort)
    width_tuned = tune(_PF_UCB, _MODELS, param="confidence_scale", **effort)
    other_entries = [entry for entry in fully_tuned.board.entries if entry.algorithm != _PF_UCB]
    boards = {
        "theoretical": evaluate(DEFAULT_POLICIES, _MODELS, **run_options),
        "tuned": Board([*other_entries, *width_tuned.board.entries]),
        _WITH_PHASES: fully_tuned.board,
    }

    rows = []
    verdicts = []
    for level, model in product(boards, _MODELS):
        summary = _rows_of(model, boards[level].summary())
        for row in summary.itertuples():
            labels = [Cell(model), Cell(level), Cell(row.policy)]
            quantiles = [number_cell(row.regret_median), number_cell(row.regret_p99)]
            rows.append([*labels, *estimate_cells(row), *quantiles])

        claim = f"FedUCB-UE beats both others on {model}, {level}"
        verdict = judge_lead(_rows_of(model, boards[level].differences()))
        verdicts.append(Verdict(claim, verdict, _list_regrets(summary)))

    notes = [
        f"{row.policy} on {row.scenario} was tuned to the edge of its range"
        for row in pd.concat([fully_tuned.best, width_tuned.best]).itertuples()
        if row.at_edge
    ]
    title = (
        f"Regret at T = 10,000, {run_options['runs']:,} runs; "
        f"tuned over {budget} settings on other runs"
    )
    return Finding("four-panels", verdicts, Table(title, _HEADER, rows, notes), _figure(boards))


def _rows_of(scenario: str, table: pd.DataFrame) -> pd.DataFrame:
    return table[table["scenario"] == scenario]


def _list_regrets(summary: pd.DataFrame) -> str:
    """Return each policy's name, without its parameters, followed by its regret."""
    parts = []
    for row in summary.itertuples():
        name = row.policy.partition(",")[0]
        parts.append(f"{name} {format_amount(row.regret)}")
    return ", ".join(parts)


def _figure(boards: dict[str, Board]) -> Figure:
    """Draw the regret curves, with a row of panels for each level and a column for each model."""
    curves = {}
    for level, board in boards.items():
        table = board.curves()
        curves[level] = table.assign(policy=table["policy"].str.partition(",")[0])

    # The two tuned levels differ only in PF-UCB, so they share a row, in which it appears twice.
    second_name = f"{_PF_UCB}, {_WITH_PHASES}"
    with_phases = curves.pop(_WITH_PHASES)
    second_curve = with_phases[with_phases["policy"] == _PF_UCB].assign(policy=second_name)
    curves["tuned"] = pd.concat([curves["tuned"], second_curve])
    looks = looks_for([*DEFAULT_POLICIES, second_name])

    with style.new_figure(5.4) as figure:
        panels = figure.subplots(len(curves), len(_MODELS)).flat
        for (level, model), axes in zip(product(curves, _MODELS), panels, strict=True):
            rows = _rows_of(model, curves[level])
            for policy, curve in rows.groupby("policy", sort=False):
                draw_curve(axes, curve, looks[policy])
            style.scale_regret(axes, rows["regret"][rows["round"] >= _FIRST_ROUND_TO_SCALE])
            style.plain_ticks(axes.xaxis)
            axes.set(title=f"{model}, {level} confidence", xlabel="round", ylabel="mean regret")
        style.add_legend(figure, looks)
    return figure
