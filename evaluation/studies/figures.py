"""Figures of a measure against parameters, and of a training run."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from evaluation.report import style
from evaluation.report.panels import PANELS, Drawing, Legend
from evaluation.report.selection import Selection
from evaluation.report.text import compact
from evaluation.report.ticks import SpacedLabels
from evaluation.results.frames import Results, as_drawn, regret_name
from evaluation.results.measures import check_rank_by
from fmab_gym._utils import validate
from fmab_gym.arrays import Floats


def _start(chosen: Selection, size: str | None) -> tuple[Drawing, style.Size]:
    page = style.SCREEN if size is None else style.SIZES[validate.choice("size", size, style.SIZES)]
    return Drawing(chosen), page


def _ranked_measure(board: Results) -> str:
    """Either kind of regret is called `regret` in the tables that are drawn."""
    measures = (each.criterion.measure for each in board.rankings.values())
    return next(measures, "regret").removeprefix("dynamic_")


def tuning_figure(
    trials: pd.DataFrame, params: Mapping[str, str], chosen: Selection, size: str | None
) -> Figure:
    """In a joint search the other parameters vary too, so points are not joined."""
    (drawing, page), scenarios = _start(chosen, size), trials.groupby("scenario", sort=False)
    board, looks, legend = chosen.whole, drawing.looks_of(trials["policy"]), Legend()
    panels = [
        (scenario, param, own.dropna(subset=column).assign(value=lambda t, c=column: t[c]))
        for scenario, own in scenarios
        for param, column in params.items()
        if own[column].notna().any()
    ]
    n_columns = max(1, min(2, len(params)))
    n_rows = max(1, math.ceil(len(panels) / n_columns))
    with style.new_figure(2.6 * n_rows, page, drawing.maths) as figure:
        for place, (scenario, param, points) in enumerate(panels, 1):
            axes, criterion = (
                figure.add_subplot(n_rows, n_columns, place),
                board.rankings[scenario].criterion,
            )
            measure = criterion.measure.removeprefix("dynamic_")
            is_choice = any(isinstance(value, bool | str) for value in points["value"])
            points = points.astype({"value": str if is_choice else float})
            legend |= _lines(axes, drawing, points, looks, measure, len(params) == 1)
            best = points[points["best"]]
            axes.plot(best["value"], best[measure], "ko", ms=9, mfc="none")
            _title(axes, drawing, scenario, param)
        style.add_legend(figure, legend, drawing.maths)
    return figure


def sweep_figure(
    table: pd.DataFrame,
    swept: Mapping[str, str],
    chosen: Selection,
    measure: str | None,
    size: str | None,
) -> Figure:
    board = chosen.whole
    check_rank_by(measure, board.own_measures)
    drawing, page = _start(chosen, size)
    if measure is None and regret_name(table) != "regret":
        table = as_drawn(table)
        drawing.chosen.names.setdefault("regret", "mean dynamic regret")
    first = measure or _ranked_measure(board)
    if len(swept) > 1:
        return _heat_maps(drawing, page, table, swept, first)
    table = table.assign(value=table[next(iter(swept.values()))])
    measures = [first] if measure or size == "column" else [first, "syncs", "bits"]
    has_series = len(measures) > 1 and any(entry.series for entry in board.entries)
    across, each_down = (2, 2) if has_series else (len(measures), 1)
    scenarios, looks = table.groupby("scenario", sort=False), drawing.looks_of(table["policy"])
    legend = Legend()
    height = (2.6 if size is None else 2.1) * each_down * len(scenarios)
    with style.new_figure(height, page, drawing.maths) as figure:
        rows = figure.subplots(each_down * len(scenarios), across, squeeze=False)
        for (scenario, own), panels in zip(
            scenarios, rows.reshape(len(scenarios), -1), strict=True
        ):
            for axes, name in zip(panels, measures, strict=False):
                legend |= _lines(axes, drawing, own, looks, name, joined=True)
                _tick_at_values(axes, own["value"])
                _title(axes, drawing, scenario, *swept)
            if has_series:
                record = board.by_scenario[scenario][0].scenario
                legend = PANELS["communication"](panels[-1], drawing, record) | legend
        style.add_legend(figure, legend, drawing.maths)
    return figure


def _tick_at_values(axes: Axes, values: pd.Series) -> None:
    """Put the ticks at the swept values, and leave out the labels that would run together."""
    if _is_numeric(values):
        axes.set_xticks(np.unique(values.dropna()))
        axes.xaxis.set_major_formatter(SpacedLabels(axes, _exact_label))


def _exact_label(value: float) -> str:
    has_three_digits = float(f"{value:.3g}") == value
    return compact(value) if has_three_digits else f"{value:.10g}"


def _is_numeric(values: pd.Series) -> bool:
    return bool(
        values.dtype.kind in "iuf" and np.isfinite(values).any() and not np.isinf(values).any()
    )


def _title(axes: Axes, drawing: Drawing, scenario: str, param: str) -> None:
    title, label = (drawing.text(drawing.chosen.name(each), 30) for each in (scenario, param))
    axes.set(title=title, xlabel=label)


def _lines(
    axes: Axes, drawing: Drawing, table: pd.DataFrame, looks: Legend, measure: str, joined: bool
) -> Legend:
    numeric = _is_numeric(table["value"])
    table = table.sort_values("value", kind="stable") if numeric else table.astype({"value": str})
    legend = {}
    for policy in (each for each in looks if each in set(table["policy"])):
        line = table[table["policy"] == policy]
        look = looks[policy] if joined else looks[policy]._replace(dashes="")
        legend[drawing.chosen.name(policy)], values = look, line["value"]
        axes.plot(
            values, line[measure], color=look.colour, ls=look.dashes, marker=look.marker, ms=4
        )
        if f"{measure}_low" in line:
            band = values, line[f"{measure}_low"], line[f"{measure}_high"]
            if joined:
                axes.fill_between(*band, color=look.colour, alpha=0.2, lw=0)
            else:
                axes.vlines(*band, color=look.colour, lw=0.8)
    if numeric and table["value"].min() > 0:
        style.wide_scale(axes, "x", table["value"])
    if table[measure].notna().any():
        ends = table.filter([measure, f"{measure}_low", f"{measure}_high"]).to_numpy(float)
        style.scale_regret(axes, table[measure].dropna(), bands=ends)
    axes.set_ylabel(drawing.measure(measure))
    return legend


def _heat_maps(
    drawing: Drawing, page: style.Size, table: pd.DataFrame, swept: Mapping[str, str], measure: str
) -> Figure:
    """One for each scenario, policy and value of any further axis, on one scale of colours."""
    (row_name, rows), (column_name, columns), *further = swept.items()
    table = table.astype(dict.fromkeys(swept.values(), object)).fillna(
        dict.fromkeys(swept.values(), "none")
    )
    maps = table.groupby(["scenario", "policy", *(column for _, column in further)], sort=False)
    ticks = [list(dict.fromkeys(table[column])) for column in (rows, columns)]
    across = min(
        len(maps), 1 if page.width < 4 else 2 if len(maps) in (2, 4) or len(ticks[1]) > 4 else 3
    )
    down, low, high = -(-len(maps) // across), table[measure].min(), table[measure].max()
    scale = LogNorm(low, high) if 0 < 10 * low < high else Normalize(low, high)
    with style.new_figure(
        down * (0.9 + 0.28 * max(4, len(ticks[0]))), page, drawing.maths
    ) as figure:
        for position, ((scenario, policy, *rest), own) in enumerate(maps, 1):
            axes = figure.add_subplot(down, across, position)
            cells = own.pivot(index=rows, columns=columns, values=measure)
            cells = cells.reindex(index=ticks[0], columns=ticks[1]).to_numpy(float)
            image = axes.imshow(cells, "magma_r", scale, aspect="auto", origin="lower")
            for (row, column), value in np.ndenumerate(cells):
                colour = "white" if value == value and scale(value) > 0.45 else "black"
                text = compact(value) if value == value else "-"
                axes.text(
                    column, row, text, color=colour, fontsize="small", ha="center", va="center"
                )
            for axis, own_ticks in zip((axes.yaxis, axes.xaxis), ticks, strict=True):
                axis.set_ticks(range(len(own_ticks)), [drawing.text(str(v), 14) for v in own_ticks])
            where = [drawing.chosen.name(scenario)] * (table["scenario"].nunique() > 1)
            where += [f"{name}={value}" for (name, _), value in zip(further, rest, strict=True)]
            title = [drawing.text(each, 26) for each in (drawing.chosen.name(policy), *where)]
            x, y = (drawing.text(drawing.chosen.name(each)) for each in (column_name, row_name))
            axes.set(title="\n".join(title), xlabel=x, ylabel=y)
            axes.grid(False)
        bar = figure.colorbar(image, ax=figure.axes, label=drawing.measure(measure))
        style.plain_ticks(bar.ax.yaxis)
        bar.minorticks_off()
    return figure


def learning_figure(curve: Floats) -> Figure:
    with style.new_figure(3) as figure:
        axes = figure.subplots()
        axes.plot(*curve.T, lw=1, color="#0072B2", marker="." if len(curve) < 30 else "")
        style.scale_regret(axes, curve[:, 1])
        style.plain_ticks(axes.xaxis)
        axes.set(title="Learning curve", xlabel="training steps")
        axes.set_ylabel("an agent's total regret,\nin units of sigma / sqrt(N)")
    return figure
