"""Figures of a measure against a parameter, and of a training run."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from evaluation.reporting import style
from evaluation.reporting.figures import scale_regret
from evaluation.standings import as_drawn, regret_name
from fmab_gym.arrays import Floats


def parameter_figure(table: pd.DataFrame, param: str, measures: Sequence[str]) -> Figure:
    """A row of panels per scenario, and a line per policy."""
    looks, names = style.looks_for(table["policy"]), {"regret": regret_name(table)}
    table = as_drawn(table)
    numeric = table["value"].dtype.kind in "iuf" and table["value"].abs().max() < float("inf")
    table = table.sort_values("value", kind="stable") if numeric else table.astype({"value": str})
    scenarios = table.groupby("scenario", sort=False)
    with style.new_figure(2.6 * len(scenarios) + style.legend_height(len(looks))) as figure:
        rows = figure.subplots(len(scenarios), len(measures), squeeze=False)
        for (scenario, own), panels in zip(scenarios, rows, strict=True):
            for axes, measure in zip(panels, measures, strict=True):
                for policy, line in own.groupby("policy", sort=False):
                    colour, dashes, marker = looks[policy]
                    values = line["value"]
                    axes.plot(values, line[measure], color=colour, ls=dashes, marker=marker, ms=4)
                    if measure == "regret":
                        band = line["regret_low"], line["regret_high"]
                        axes.fill_between(values, *band, color=colour, alpha=0.2, lw=0)
                if numeric and own["value"].min() > 0:
                    style.wide_scale(axes, "x", own["value"])
                if measure == "regret":
                    scale_regret(axes, own[measure])
                else:
                    style.wide_scale(axes, "y", own[measure])
                axes.set(
                    title=style.shown(scenario, 30),
                    xlabel=param,
                    ylabel=f"mean {names.get(measure, measure)}",
                )
        style.add_legend(figure, looks)
    return figure


def learning_figure(curve: Floats) -> Figure:
    with style.new_figure(3) as figure:
        axes = figure.subplots()
        axes.plot(*curve.T, lw=1, color="#0072B2", marker="." if len(curve) < 30 else "")
        style.wide_scale(axes, "y", curve[:, 1])
        style.plain_ticks(axes.xaxis)
        axes.set(title="Learning curve", xlabel="training steps")
        axes.set_ylabel("regret per agent and round,\nin units of sigma / sqrt(N)")
    return figure
