"""A board's figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evaluation.reporting.style import (
    Look,
    add_legend,
    legend_height,
    looks_for,
    new_figure,
    plain_ticks,
    shown,
    wide_scale,
)
from evaluation.reporting.text import spelt
from evaluation.results import Entry, ScenarioRecord
from evaluation.standings import Standings, as_drawn
from fmab_gym.arrays import Floats

_REFERENCE = "asymptotic lower bound"
_MOST_TICK_LABELS = 60


def board_looks(board: Standings, scenarios: Sequence[ScenarioRecord]) -> dict[str, Look]:
    """The looks of the policies on these scenarios, which are the same across the whole board."""
    looks = looks_for(entry.policy for entry in board.entries)
    return {e.policy: looks[e.policy] for each in scenarios for e in board.by_scenario[each.label]}


def reference_line(entry: Entry) -> Floats | None:
    """The mean over runs of sum_m min(2 sigma^2 log t / gap_m, N t gap_m), where it applies.

    This is the bound of Reda, Vakili and Kaufmann (2022) for equal weights. It holds as t grows,
    and links that fail only make the problem harder.
    """
    settings, gaps = entry.scenario.settings, entry.global_gaps[:2000]
    if settings["distribution"] != "gaussian" or settings["alpha"] or not settings["noise"]:
        return None
    if settings.keys() & {"absence", "liars", "changes", "agent_noise", "weights"}:
        return None
    positive = gaps[gaps > 0]
    weights = 2 * settings["noise"] ** 2 / positive, settings["n_agents"] * positive
    totals = [
        np.minimum(weights[0] * np.log(t), weights[1] * t).sum() for t in entry.scenario.rounds
    ]
    return np.array(totals) / len(gaps) if len(positive) else None


def draw_curve(axes: Axes, curve: pd.DataFrame, look: Look) -> None:
    rounds = curve["round"]
    axes.fill_between(
        rounds, curve["regret_low"], curve["regret_high"], color=look.colour, alpha=0.2, lw=0
    )
    axes.plot(
        rounds,
        curve["regret"],
        color=look.colour,
        linestyle=look.dashes,
        lw=1.3,
        marker=look.marker,
        markersize=4,
        markevery=[-1],
    )


def regret_figure(board: Standings, scenarios: Sequence[ScenarioRecord]) -> Figure:
    looks, curves = board_looks(board, scenarios), as_drawn(board.curves())
    with new_figure(2.8 * max(1, len(scenarios)) + legend_height(len(looks) + 1)) as figure:
        rows = figure.subplots(max(1, len(scenarios)), 2, squeeze=False)
        for scenario, pair in zip(scenarios, rows, strict=False):
            own = curves[curves["scenario"] == scenario.label]
            reference = reference_line(board.by_scenario[scenario.label][0])
            for axes, time in zip(pair, ("linear", "log"), strict=True):
                for policy, curve in own.groupby("policy", sort=False):
                    draw_curve(axes, curve, looks[policy])
                late = own["round"] >= (own["round"].max() / 100 if time == "linear" else 0)
                scale_regret(axes, own["regret"][late])
                if reference is not None:
                    looks[_REFERENCE] = Look("#000000", ":", "")
                    axes.plot(scenario.rounds[1:], reference[1:], ":", color="black", lw=1)
                if time == "log":
                    wide_scale(axes, "x", scenario.rounds)
                plain_ticks(axes.xaxis)
                axes.set(title=f"{shown(scenario.label)}, {time} time", xlabel="round")
            pair[0].set_ylabel(f"mean {spelt(scenario.headline)}")
        if looks:
            add_legend(figure, looks)
    return figure


def scale_regret(axes: Axes, regret: pd.Series) -> None:
    """Fit the axis to these means; a policy that stays at 0 gets a linear stretch."""
    low, high = regret.min(), regret.max()
    wide_scale(axes, "y", regret)
    if axes.get_yscale() == "log":
        axes.set_ylim(low / 1.6, high * 1.6)
    elif axes.get_yscale() == "linear":
        axes.set_ylim(min(0, 1.25 * low), max(0, 1.25 * high) or 1)


def communication_figure(board: Standings, scenarios: Sequence[ScenarioRecord]) -> Figure:
    looks, summary = board_looks(board, scenarios), as_drawn(board.summary())
    with new_figure(2.8 * len(scenarios) + legend_height(len(looks))) as figure:
        rows = figure.subplots(len(scenarios), 2, squeeze=False)
        for scenario, pair in zip(scenarios, rows, strict=True):
            own = summary[summary["scenario"] == scenario.label]
            for axes, count in zip(pair, ("syncs", "bits"), strict=True):
                for row in own.itertuples():
                    look, sent = looks[row.policy], getattr(row, count)
                    axes.vlines(sent, row.regret_low, row.regret_high, color=look.colour, lw=1)
                    axes.plot(sent, row.regret, look.marker, color=look.colour, markersize=6)
                wide_scale(axes, "x", own[count])
                scale_regret(axes, own["regret"])
                axes.set(title=shown(scenario.label), xlabel=f"mean {count}")
            pair[0].set_ylabel(f"mean final {spelt(scenario.headline)}")
        add_legend(figure, {label: look._replace(dashes="") for label, look in looks.items()})
    return figure


def spread_figure(board: Standings, scenario: ScenarioRecord) -> Figure:
    """The spread of final regret over runs."""
    entries = sorted(board.by_scenario[scenario.label], key=lambda entry: entry.headline.mean())
    looks = board_looks(board, [scenario])
    with new_figure(1.1 + 0.3 * len(entries)) as figure:
        axes = figure.subplots()
        for position, entry in enumerate(entries):
            colour, regret = looks[entry.policy].colour, entry.headline
            first, low, median, high, last = np.quantile(regret, [0.01, 0.25, 0.5, 0.75, 0.99])
            tail = np.sort(regret[regret > last])[-200:]
            axes.hlines(position, first, last, color=colour, lw=1)
            axes.hlines(position, low, high, color=colour, lw=9, alpha=0.7)
            axes.plot(tail, np.full(len(tail), position), ".", color=colour, markersize=3)
            axes.plot(median, position, "|", color="black", markersize=11)
            axes.plot(regret.mean(), position, "D", color="white", mec="black", markersize=4)
        ends = [np.quantile(entry.headline, [0.01, 1]) for entry in entries]
        wide_scale(axes, "x", np.concatenate(ends))
        axes.set_yticks(range(len(entries)), [shown(entry.policy) for entry in entries])
        axes.set(
            ylim=(len(entries) - 0.5, -0.5),
            title=shown(scenario.label),
            xlabel=f"final {spelt(scenario.headline)}: 1%, quartiles, 99% and worse runs; "
            "the diamond is the mean",
        )
        axes.xaxis.label.set_fontsize(8)
    return figure


def agents_figure(board: Standings, scenario: ScenarioRecord) -> Figure:
    looks, entries = board_looks(board, [scenario]), board.by_scenario[scenario.label]
    n_agents = scenario.settings["n_agents"]
    means = [entry.agent_regret.mean(axis=0) for entry in entries]
    with new_figure(2.9 + legend_height(len(looks))) as figure:
        axes = figure.subplots()
        for entry, regret in zip(entries, means, strict=True):
            colour, dashes, marker = looks[entry.policy]
            marker = marker if n_agents <= _MOST_TICK_LABELS else ""
            axes.plot(regret, color=colour, linestyle=dashes, lw=0.8, marker=marker, markersize=4)
        scale_regret(axes, pd.Series(np.concatenate(means)))
        names = scenario.instance.agents if scenario.instance else [str(i) for i in range(n_agents)]
        _label_ticks(axes.xaxis, names, 25)
        axes.set(title=shown(scenario.label), xlabel="agent", ylabel="mean final regret")
        add_legend(figure, looks)
    return figure


def instance_figure(scenario: ScenarioRecord) -> Figure:
    """Local means with arms from best to worst, each agent's own best marked, and the gaps."""
    label, instance = scenario.label, scenario.instance
    assert instance is not None
    gaps = instance.global_means_and_gaps(scenario.settings)[1]
    order = np.argsort(gaps, kind="stable")
    means, gaps = instance.means[:, order], gaps[order]
    with new_figure(2.6 + 0.16 * min(len(means), 30)) as figure:
        heat, bars = figure.subplots(2, sharex=True, height_ratios=[3, 1])
        figure.colorbar(heat.imshow(means, aspect="auto"), ax=heat, label="local mean")
        size = 5 if len(means) <= _MOST_TICK_LABELS else 1
        heat.plot(means.argmax(axis=1), range(len(means)), "o", color="white", mec="black", ms=size)
        heat.set(title=f"{shown(label)}: a dot marks each agent's own best arm", ylabel="agent")
        heat.grid(False)
        bars.stairs(gaps, np.arange(len(gaps) + 1) - 0.5, fill=True, color="#0072B2")
        bars.set(xlabel="arm, from the global best", ylabel="global gap")
        _label_ticks(heat.yaxis, instance.agents, 30)
        _label_ticks(bars.xaxis, [instance.arms[arm] for arm in order], _MOST_TICK_LABELS)
    return figure


def _label_ticks(axis: Any, labels: Sequence[str], most: int) -> None:
    step = -(-len(labels) // most)
    texts = [shown(label, 20) for label in labels[::step]]
    crowded = axis.axis_name == "x" and len(texts) * (2 + max(map(len, texts))) > 100
    axis.set_ticks(
        range(0, len(labels), step), texts, fontsize=7, rotation=90 * crowded, parse_math=False
    )
