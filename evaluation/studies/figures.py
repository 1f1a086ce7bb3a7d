"""Figures of a measure against parameters, and of a training run."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evaluation.report import style
from evaluation.report.panels import PANELS, Drawing, Legend
from evaluation.report.selection import Selection
from evaluation.report.text import format_compact
from evaluation.report.ticks import SpacedLabels
from evaluation.results.frames import Results, regret_name, with_dynamic_regret
from evaluation.results.measures import check_rank_by
from evaluation.studies.heat_maps import heat_map_figure
from fmab_gym._utils import validate
from fmab_gym.arrays import Floats

# These heights of a row of panels are in inches.
_ROW_HEIGHT = 2.6
_ROW_HEIGHT_ON_PAPER = 2.1
_LONGEST_TITLE = 30
_MOST_MARKED_POINTS = 29  # A longer learning curve is drawn without markers.


class _TuningPanel(NamedTuple):
    """The trials of one parameter on one scenario. The column `value` holds the parameter."""

    scenario: str
    param: str
    trials: pd.DataFrame


def tuning_figure(
    trials: pd.DataFrame, params: Mapping[str, str], selection: Selection, size: str | None
) -> Figure:
    """Draw a panel of the tuned measure against each parameter, on each scenario.

    Args:
        trials: The table `Tuning.trials`.
        params: The column of that table for each parameter.
        selection: The board, with the user's names and colours.
        size: The name of a size for paper, or None for a screen.
    """
    page = _page_size(size)
    drawing = Drawing(selection)
    looks = drawing.looks_of(trials["policy"])
    panels = _tuning_panels(trials, params)
    n_columns = max(1, min(2, len(params)))
    n_rows = max(1, math.ceil(len(panels) / n_columns))
    # In a joint search the other parameters vary too, so a line between points would mislead.
    joined = len(params) == 1

    legend = Legend()
    with style.new_figure(_ROW_HEIGHT * n_rows, page, drawing.maths) as figure:
        for position, panel in enumerate(panels, start=1):
            axes = figure.add_subplot(n_rows, n_columns, position)
            criterion = selection.whole.rankings[panel.scenario].criterion
            measure = _column_of(criterion.measure)
            legend |= _draw_lines(axes, drawing, panel.trials, looks, measure, joined)

            winners = panel.trials[panel.trials["best"]]
            axes.plot(winners["value"], winners[measure], "ko", ms=9, mfc="none")
            _label_panel(axes, drawing, panel.scenario, panel.param)
        style.add_legend(figure, legend, drawing.maths)
    return figure


def _tuning_panels(trials: pd.DataFrame, params: Mapping[str, str]) -> list[_TuningPanel]:
    """Split the trials by scenario and by each parameter that was searched there."""
    panels = []
    for scenario, scenario_trials in trials.groupby("scenario", sort=False):
        for param, column in params.items():
            rows = scenario_trials.dropna(subset=column)
            if rows.empty:
                continue
            is_choice = any(isinstance(value, bool | str) for value in rows[column])
            values = rows[column].astype(str if is_choice else float)
            panels.append(_TuningPanel(scenario, param, rows.assign(value=values)))
    return panels


def sweep_figure(
    table: pd.DataFrame,
    swept: Mapping[str, str],
    selection: Selection,
    measure: str | None,
    size: str | None,
) -> Figure:
    """Draw a sweep: lines if it has one axis, and heat maps if it has more.

    Args:
        table: The table `Sweep.table`.
        swept: The column of that table for each axis.
        selection: The board, with the user's names and colours.
        measure: The only measure to draw, or None for the ranked one and the communication.
        size: The name of a size for paper, or None for a screen.
    """
    board = selection.whole
    check_rank_by(measure, board.own_measures)
    page = _page_size(size)
    drawing = Drawing(selection)
    if measure is None and regret_name(table) != "regret":
        table = with_dynamic_regret(table)
        selection.names.setdefault("regret", "mean dynamic regret")

    main_measure = measure or _ranked_measure(board)
    if len(swept) > 1:
        return heat_map_figure(drawing, page, table, swept, main_measure)

    (param,) = swept
    measures = [main_measure]
    if not measure and size != "column":
        measures += ["syncs", "bits"]
    row_height = _ROW_HEIGHT if size is None else _ROW_HEIGHT_ON_PAPER
    table = table.assign(value=table[swept[param]])
    return _line_figure(drawing, page, row_height, table, param, measures)


def _line_figure(
    drawing: Drawing,
    page: style.Size,
    row_height: float,
    table: pd.DataFrame,
    param: str,
    measures: list[str],
) -> Figure:
    """Draw a panel of each measure against the table's column `value`, for each scenario."""
    board = drawing.chosen.whole
    # Where a policy's own parameter is swept, a fourth panel shows regret against bits.
    has_trade_off = len(measures) > 1 and any(entry.series for entry in board.entries)
    n_columns = 2 if has_trade_off else len(measures)
    rows_per_scenario = 2 if has_trade_off else 1
    scenarios = table.groupby("scenario", sort=False)
    looks = drawing.looks_of(table["policy"])
    height = row_height * rows_per_scenario * len(scenarios)

    legend = Legend()
    with style.new_figure(height, page, drawing.maths) as figure:
        grid = figure.subplots(rows_per_scenario * len(scenarios), n_columns, squeeze=False)
        panels_by_scenario = grid.reshape(len(scenarios), -1)
        for (scenario, rows), panels in zip(scenarios, panels_by_scenario, strict=True):
            for axes, measure in zip(panels, measures, strict=False):
                legend |= _draw_lines(axes, drawing, rows, looks, measure, joined=True)
                _tick_at_values(axes, rows["value"])
                _label_panel(axes, drawing, scenario, param)
            if has_trade_off:
                record = board.by_scenario[scenario][0].scenario
                legend = PANELS["communication"](panels[-1], drawing, record) | legend
        style.add_legend(figure, legend, drawing.maths)
    return figure


def learning_figure(curve: Floats) -> Figure:
    """Draw a training run, from rows of the steps so far and the regret at that time."""
    steps, regrets = curve.T
    marker = "." if len(curve) <= _MOST_MARKED_POINTS else ""
    with style.new_figure(3) as figure:
        axes = figure.subplots()
        axes.plot(steps, regrets, lw=1, color="#0072B2", marker=marker)
        style.scale_regret(axes, regrets)
        style.plain_ticks(axes.xaxis)
        axes.set(title="Learning curve", xlabel="training steps")
        axes.set_ylabel("an agent's total regret,\nin units of sigma / sqrt(N)")
    return figure


def _page_size(name: str | None) -> style.Size:
    if name is None:
        return style.SCREEN
    return style.SIZES[validate.choice("size", name, style.SIZES)]


def _ranked_measure(board: Results) -> str:
    """Return the column of the measure that the board's first scenario is ranked on."""
    measures = (ranking.criterion.measure for ranking in board.rankings.values())
    return _column_of(next(measures, "regret"))


def _column_of(measure: str) -> str:
    """Return a measure's column in the tables that are drawn, where dynamic regret is `regret`."""
    return measure.removeprefix("dynamic_")


def _draw_lines(
    axes: Axes, drawing: Drawing, table: pd.DataFrame, looks: Legend, measure: str, joined: bool
) -> Legend:
    """Draw each policy's measure against the column `value`, and return their legend.

    If `joined`, a policy is a line in a band. Otherwise it is points with error bars.
    """
    is_numeric = _is_numeric(table["value"])
    table = (
        table.sort_values("value", kind="stable") if is_numeric else table.astype({"value": str})
    )
    low = f"{measure}_low"
    high = f"{measure}_high"

    legend = {}
    for policy, look in looks.items():
        rows = table[table["policy"] == policy]
        if rows.empty:
            continue
        if not joined:
            look = look._replace(dashes="")
        legend[drawing.chosen.name(policy)] = look

        x = rows["value"]
        axes.plot(x, rows[measure], color=look.colour, ls=look.dashes, marker=look.marker, ms=4)
        if low not in rows:
            continue
        if joined:
            axes.fill_between(x, rows[low], rows[high], color=look.colour, alpha=0.2, lw=0)
        else:
            axes.vlines(x, rows[low], rows[high], color=look.colour, lw=0.8)

    if is_numeric and table["value"].min() > 0:
        style.wide_scale(axes, "x", table["value"])
    if table[measure].notna().any():
        bands = table.filter([measure, low, high]).to_numpy(float)
        style.scale_regret(axes, table[measure].dropna(), bands=bands)
    axes.set_ylabel(drawing.measure(measure))
    return legend


def _label_panel(axes: Axes, drawing: Drawing, scenario: str, param: str) -> None:
    title = drawing.text(drawing.chosen.name(scenario), _LONGEST_TITLE)
    label = drawing.text(drawing.chosen.name(param), _LONGEST_TITLE)
    axes.set(title=title, xlabel=label)


def _tick_at_values(axes: Axes, values: pd.Series) -> None:
    """Put the ticks at the swept values, and leave out the labels that would run together."""
    if _is_numeric(values):
        axes.set_xticks(np.unique(values.dropna()))
        axes.xaxis.set_major_formatter(SpacedLabels(axes, _exact_label))


def _exact_label(value: float) -> str:
    """Return a tick's label, in the short form unless that would round the value."""
    has_three_digits = float(f"{value:.3g}") == value
    return format_compact(value) if has_three_digits else f"{value:.10g}"


def _is_numeric(values: pd.Series) -> bool:
    """Return whether the values can go on a numeric axis: some are finite, and none is infinite."""
    if values.dtype.kind not in "iuf":
        return False
    return bool(np.isfinite(values).any() and not np.isinf(values).any())
