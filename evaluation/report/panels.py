"""One panel of one scenario, drawn on given axes. Each returns what its legend should list."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like, to_hex

from evaluation.report.lettering import checked_maths, shown, wrapped
from evaluation.report.looks import Look, looks_for
from evaluation.report.selection import Selection
from evaluation.report.style import plain_ticks, scale_regret, wide_scale
from evaluation.report.text import spelt
from evaluation.results.entry import Entry, ScenarioRecord
from evaluation.results.names import aliases
from evaluation.results.ranking import estimate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats
from fmab_gym.network.ledger import ALL_COUNTS

MOST_TICK_LABELS = 60
_ROW_NAME_WIDTH = 22  # in characters
_NARROW_FIGURE = 4  # in inches
_REFERENCE = "asymptotic rate as t \u2192 \u221e, not a bound at finite t"
_FRONT = "Pareto front"

Legend = dict[str, Look]


class Drawing:
    """A selection, with the choices that all its panels share."""

    def __init__(self, chosen: Selection, yscale: str | None = None, bound: bool = False) -> None:
        self.chosen, self.board, self.yscale, self.bound = chosen, chosen.part, yscale, bound
        chosen.names = {label: checked_maths(name) for label, name in chosen.names.items()}
        for label, colour in chosen.colors.items():
            if not is_color_like(colour):
                raise FMABError(f"colors[{label!r}] is no colour that Matplotlib knows: {colour!r}")
        self.maths = {name for name in chosen.names.values() if "$" in name}
        self.maths |= {
            chosen.name_of(entry)
            for entry in self.board.entries
            if entry.series and chosen.name(entry.series) in self.maths
        }

    def text(self, name: str, width: int = 44) -> str:
        return name if name in self.maths else shown(name, width)

    def title(self, scenario: ScenarioRecord) -> str:
        return self.text(self.chosen.name(scenario.label), 30)

    def measure(self, measure: str) -> str:
        return self.text(self.chosen.names.get(measure, f"mean {spelt(measure)}"), 30)

    def look(self, entry: Entry) -> tuple[str, Look]:
        """Entries that are given one name share a look, which is the same across the board."""
        name = self.chosen.name_of(entry)
        return name, self._looks[name]

    def looks_of(self, labels: Iterable[str]) -> Legend:
        return {
            label: self._recoloured(look, [label, self.chosen.name(label)])
            for label, look in looks_for(labels).items()
        }

    @cached_property
    def series_looks(self) -> Legend:
        """A swept policy's line has the look of the policy itself."""
        board = self.chosen.whole
        return self.looks_of(entry.series or board.names[entry] for entry in board.entries)

    @cached_property
    def _looks(self) -> Legend:
        names = self.chosen.whole.names
        firsts: dict[str, Entry] = {}
        for entry in self.chosen.whole.entries:
            firsts.setdefault(self.chosen.name_of(entry), entry)
        # A swept policy's own colour is kept free of its variants.
        swept = [entry.series for entry in firsts.values() if entry.series]
        looks = looks_for([*swept, *(names[entry] for entry in firsts.values())])
        return {
            name: self._recoloured(looks[names[entry]], [name, *aliases(entry)])
            for name, entry in firsts.items()
        }

    def _recoloured(self, look: Look, labels: list[str]) -> Look:
        given = (self.chosen.colors[each] for each in labels if each in self.chosen.colors)
        return look._replace(colour=to_hex(next(given, look.colour)))


def draw_curve(axes: Axes, curve: pd.DataFrame, look: Look) -> None:
    _draw_band(
        axes, curve["round"], curve[["regret", "regret_low", "regret_high"]].T.to_numpy(), look
    )


def _draw_band(axes: Axes, rounds: Any, band: Any, look: Look) -> None:
    axes.fill_between(rounds, *band[1:], color=look.colour, alpha=0.2, lw=0)
    axes.plot(rounds, band[0], **_line(look), lw=1.3, markevery=[-1])


def time_panel(
    axes: Axes,
    drawing: Drawing,
    scenario: ScenarioRecord,
    log_time: bool = False,
    yscale: str | None = None,
    measure: str | None = None,
) -> Legend:
    """By default, of the regret that the scenario is scored on."""
    measure = scenario.regret if measure == "regret" else measure or scenario.scored_regret
    entries, legend, bands = drawing.board.by_scenario[scenario.label], {}, []
    late = scenario.rounds >= (0 if log_time else scenario.rounds[-1] / 100)
    for entry in entries:
        if np.isfinite((band := np.array(drawing.board.band(entry, measure)))[0]).any():
            name, legend[name] = drawing.look(entry)
            _draw_band(axes, scenario.rounds, band, legend[name])
            bands.append(band[:, late | (measure in entry.recorded)])
    if bands:
        scale_regret(axes, np.hstack(bands)[0], drawing.yscale or yscale, np.hstack(bands))
    has_reference = drawing.bound and measure == "regret"
    if has_reference and (reference := entries[0].asymptotic_rate()) is not None:
        legend[_REFERENCE] = Look("#444444", ":", "")
        axes.plot(scenario.rounds[1:], reference[1:], **_line(legend[_REFERENCE]), lw=1)
    wide_scale(axes, "x", scenario.rounds, "log" if log_time else "linear")
    axes.set(title=drawing.title(scenario), xlabel="round", ylabel=drawing.measure(measure))
    return legend


def trade_off_panel(axes: Axes, drawing: Drawing, scenario: ScenarioRecord, count: str) -> Legend:
    """A swept policy is one line. The front joins the ranked points that nothing beats on both."""
    lines: dict[str, list[Entry]] = {}
    for entry in drawing.board.by_scenario[scenario.label]:
        name = drawing.chosen.name(entry.series) if entry.series else drawing.look(entry)[0]
        lines.setdefault(name, []).append(entry)
    legend, points = {}, list[Any]()
    for name, entries in lines.items():
        series = entries[0].series
        look = drawing.series_looks[series] if series else drawing.look(entries[0])[1]
        legend[name] = look._replace(dashes="-" if series else "")
        sent = [entry.final(count).mean() for entry in entries]
        mean, low, high = np.array([estimate(entry, scenario.headline) for entry in entries]).T
        axes.vlines(sent, low, high, color=look.colour, lw=1)
        axes.plot(sent, mean, **_line(legend[name], 5), lw=1.1)
        points += zip(sent, mean, [entry.ranked for entry in entries], low, high, strict=True)
    sent, mean, _, *ends = np.array(points).T
    front = pareto_front([point[:2] for point in points if point[2]])
    if len(front) and any(entries[0].series for entries in lines.values()):
        legend[_FRONT] = Look("#999999", "--", "")
        axes.step(*front.T, where="post", **_line(legend[_FRONT]), lw=1, zorder=1)
        axes.plot(*front.T, "o", ms=9, mfc="none", mec=legend[_FRONT].colour, zorder=1)
    wide_scale(axes, "x", sent)
    scale_regret(axes, mean, drawing.yscale, ends)
    axes.set(title=drawing.title(scenario), xlabel=drawing.measure(count))
    axes.set_ylabel(drawing.measure(scenario.headline))
    return legend


def pareto_front(points: Sequence[tuple[float, float]]) -> Floats:
    front: list[tuple[float, float]] = []
    for point in sorted(points):
        if not front or point[1] < front[-1][1]:
            front.append(point)
    return np.array(front)


def title_lines(drawing: Drawing) -> int:
    return 1 + max((drawing.title(each).count("\n") for each in drawing.board.scenarios), default=0)


def spread_height(drawing: Drawing) -> float:
    lines = 1 + max(_row_name(drawing, entry).count("\n") for entry in drawing.board.entries)
    rows = max(map(len, drawing.board.by_scenario.values()))
    return 1.0 + 0.15 * title_lines(drawing) + max(0.28, 0.16 * lines) * rows


def _row_name(drawing: Drawing, entry: Entry) -> str:
    """Return an entry's name, wrapped but whole, since its end may be what tells it apart."""
    name = drawing.look(entry)[0]
    return name if name in drawing.maths else wrapped(name, _ROW_NAME_WIDTH)


def spread_panel(axes: Axes, drawing: Drawing, scenario: ScenarioRecord) -> Legend:
    entries = drawing.board.by_scenario[scenario.label]
    finals = {entry: entry.final(scenario.headline) for entry in entries}
    entries = sorted(entries, key=lambda entry: finals[entry].mean())
    for position, entry in enumerate(entries):
        colour, values = drawing.look(entry)[1].colour, finals[entry]
        first, low, median, high, last = np.quantile(values, [0.01, 0.25, 0.5, 0.75, 0.99])
        tail = np.sort(values[values > last])[-200:]
        axes.hlines(position, first, last, color=colour, lw=1)
        axes.hlines(position, low, high, color=colour, lw=9, alpha=0.7)
        axes.plot(tail, np.full(len(tail), position), ".", color=colour, markersize=3)
        axes.plot(median, position, "|", color="black", markersize=11)
        axes.plot(values.mean(), position, "D", color="white", mec="black", markersize=4)
    ends = [np.quantile(values, [0.01, 1]) for values in finals.values()]
    wide_scale(axes, "x", np.concatenate(ends), drawing.yscale)
    axes.set_yticks(range(len(entries)), [_row_name(drawing, entry) for entry in entries])
    axes.tick_params("y", labelsize="small")
    axes.set(ylim=(len(entries) - 0.5, -0.5), title=drawing.title(scenario))
    axes.set_xlabel(f"final {spelt(scenario.headline)}")
    if axes.figure.figure.get_figwidth() < _NARROW_FIGURE:
        # Long names leave the axes narrow, so centred text would run over the figure's edge.
        for text in (axes.title, axes.xaxis.label):
            text.set(x=1, horizontalalignment="right")
    return {"mean": Look("#000000", "", "D"), "1%, quartiles, 99%": Look("#888888", "-", "|")}


def agents_panel(axes: Axes, drawing: Drawing, scenario: ScenarioRecord) -> Legend:
    n_agents, legend, means = scenario.settings["n_agents"], {}, []
    for entry in drawing.board.by_scenario[scenario.label]:
        name, look = drawing.look(entry)
        legend[name] = look if n_agents <= MOST_TICK_LABELS else look._replace(marker="")
        means.append(entry.mean_agent_regret())
        axes.plot(means[-1], **_line(legend[name]), lw=0.8)
    scale_regret(axes, np.concatenate(means), drawing.yscale)
    names = scenario.instance.agents if scenario.instance else [str(i) for i in range(n_agents)]
    label_ticks(axes.xaxis, names, 25)
    axes.set(title=drawing.title(scenario), xlabel="agent", ylabel=drawing.measure("regret"))
    plain_ticks(axes.yaxis)
    return legend


def label_ticks(axis: Any, labels: Sequence[str], most: int) -> None:
    step = -(-len(labels) // most)
    texts = [shown(label, 20) for label in labels[::step]]
    room = 16 * axis.axes.bbox.width / axis.figure.dpi  # in characters
    crowded = axis.axis_name == "x" and len(texts) * (2 + max(map(len, texts))) > room
    axis.set_ticks(range(0, len(labels), step), texts, fontsize=7, rotation=90 * crowded)


def _line(look: Look, size: int = 4) -> dict[str, Any]:
    return {"color": look.colour, "linestyle": look.dashes, "marker": look.marker, "ms": size}


Panel = Callable[[Axes, Drawing, ScenarioRecord], Legend]
PANELS: dict[str, Panel] = {
    "regret": partial(time_panel, measure="regret"),
    "log-time": partial(time_panel, log_time=True, yscale="linear"),
    "communication": partial(trade_off_panel, count="bits"),
    "syncs": partial(trade_off_panel, count="syncs"),
    "spread": spread_panel,
    "agents": agents_panel,
    "syncs-by-round": partial(time_panel, measure="syncs"),
    **{name: partial(time_panel, measure=name) for name in ("total_regret", *ALL_COUNTS[1:])},
}
