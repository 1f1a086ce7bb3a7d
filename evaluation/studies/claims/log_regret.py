"""The theorem: on a fixed instance, FedUCB-UE's regret is O(log T)."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from evaluation.harness import evaluate
from evaluation.report import style
from evaluation.report.looks import SERIES_COLOURS
from evaluation.report.tables import Cell, Table, number_cell
from evaluation.results.entry import Entry
from evaluation.results.statistics import mean_interval
from evaluation.studies.claims.finding import (
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    Finding,
    Verdict,
    combined,
    tally,
)
from fmab_gym.arrays import Floats

_MODELS = ("model1", "model2")
_MOST_GROWTH = 2.0
_POINTS_TO_FIT = 50
_HEADER = [
    "scenario",
    "smallest gap",
    "regret",
    "b",
    "R squared",
    "decade before",
    "last decade",
    "verdict",
]


class _LogFit(NamedTuple):
    """The line `intercept + slope * log t` through the mean regret."""

    slope: float
    intercept: float
    r_squared: float


def judge_growth(previous: Floats, last: Floats, gaps_resolved: bool) -> str:
    """Judge whether regret grows as a logarithm.

    A logarithm adds the same in each decade of rounds. A square root adds 3.2 times as much as in
    the decade before, and a line 10 times. The claim holds below twice as much. Above that it
    fails, unless the smallest gap is too small for this horizon to tell.

    Args:
        previous: Each run's regret in the last decade but one.
        last: Each run's regret in the last decade.
        gaps_resolved: Whether the best two arms should be told apart before those decades.
    """
    low, high = mean_interval(last - _MOST_GROWTH * previous)
    if high <= 0:
        return HOLDS
    return FAILS if low > 0 and gaps_resolved else INCONCLUSIVE


def examine(instances: int, decades: int, **run_options: Any) -> Finding:
    """Play FedUCB-UE for 10^decades rounds on fixed instances, and judge how its regret grows."""
    horizon = 10**decades
    scenarios = {}
    for model in _MODELS:
        for seed in range(instances):
            options = {"scenario": model, "instance_seed": seed, "horizon": horizon}
            scenarios[f"{model} instance {seed}"] = options
    board = evaluate("fed-ucb-ue", scenarios, **run_options)

    rows = []
    verdicts = []
    for entry in board.entries:
        verdict, numbers = _judge_instance(entry, horizon)
        verdicts.append(verdict)
        rows.append([Cell(entry.scenario.label), *map(number_cell, numbers), Cell(verdict)])

    title = (
        f"FedUCB-UE to T = {horizon:,}, {run_options['runs']:,} runs; "
        "a + b log t is fitted to the last two decades"
    )
    table = Table(title, _HEADER, rows, notes=[])
    claim = "FedUCB-UE's regret is O(log T)"
    overall = Verdict(claim, combined(verdicts), tally(verdicts, "instances"))
    return Finding("log-regret", [overall], table, _figure(board.entries, instances, horizon))


def _judge_instance(entry: Entry, horizon: int) -> tuple[str, list[float]]:
    """Return the verdict on one instance, and the numbers of its row in the table."""
    regret = entry.curve("regret")
    decade_ends = np.searchsorted(entry.scenario.rounds, [horizon // 100, horizon // 10, horizon])
    previous, last = np.diff(regret[:, decade_ends], axis=1).T

    gap = _smallest_gap(entry)
    rounds_to_resolve = 8 * math.log(horizon) / (entry.scenario.settings["n_agents"] * gap**2)
    verdict = judge_growth(previous, last, gaps_resolved=rounds_to_resolve <= horizon / 100)

    fit = _fit_last_two_decades(entry, horizon)
    final_regret = regret.mean(axis=0)[-1]
    return verdict, [gap, final_regret, fit.slope, fit.r_squared, previous.mean(), last.mean()]


def _smallest_gap(entry: Entry) -> float:
    # The instance is fixed, so the first run's gaps are those of all. Its first gap is the best's.
    return float(entry.global_gaps[0, 1])


def _fit_last_two_decades(entry: Entry, horizon: int) -> _LogFit:
    """Fit mean regret against log t, at points that are evenly spaced in log t."""
    log_rounds = np.log(entry.scenario.rounds)
    log_t = np.linspace(math.log(horizon // 100), log_rounds[-1], _POINTS_TO_FIT)
    regret = np.interp(log_t, log_rounds, entry.curve("regret").mean(axis=0))
    slope, intercept = np.polyfit(log_t, regret, 1)
    correlation = np.corrcoef(log_t, regret)[0, 1]
    return _LogFit(slope, intercept, float(correlation**2))


def _figure(entries: list[Entry], instances: int, horizon: int) -> Figure:
    """Draw each instance's mean regret and its fitted line, in a panel for each model."""
    with style.new_figure(3.2) as figure:
        panels = figure.subplots(1, len(_MODELS))
        for position, entry in enumerate(entries):
            model, instance = divmod(position, instances)
            axes = panels[model]
            rounds = entry.scenario.rounds
            mean_regret = entry.curve("regret").mean(axis=0)
            label = f"smallest gap {_smallest_gap(entry):.3f}"
            axes.plot(rounds, mean_regret, color=SERIES_COLOURS[instance], label=label)

            fit = _fit_last_two_decades(entry, horizon)
            late_rounds = rounds[rounds >= horizon // 100]
            axes.plot(late_rounds, fit.intercept + fit.slope * np.log(late_rounds), "k:", lw=1)

        for axes, name in zip(panels, _MODELS, strict=True):
            style.wide_scale(axes, "x", [1, horizon])
            axes.set(title=f"{name}; dotted: a + b log t", xlabel="round t", ylabel="mean regret")
            axes.legend(fontsize=8)
    return figure
