"""The panels of a board's figures.

A *panel* is a function that draws one scenario on the axes that it is given, and returns what the
legend should list. `PANELS` has one for each `kind` of `Board.plot`, and
`evaluation.report.figures` lays them out. All the panels of a figure share one `Drawing`, which
holds the selected entries and decides their names and looks.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like, to_hex

from evaluation.report.lettering import check_maths, wrap_in_full, wrap_label
from evaluation.report.looks import Look, looks_for
from evaluation.report.selection import Selection
from evaluation.report.style import plain_ticks, scale_regret, wide_scale
from evaluation.report.text import in_words
from evaluation.results.entry import Entry, ScenarioRecord
from evaluation.results.names import aliases
from evaluation.results.ranking import estimate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats
from fmab_gym.network.ledger import ALL_COUNTS

# An axis has room to tell this many agents or arms apart.
MAX_TICK_LABELS = 60
# A line of a title takes this many inches.
TITLE_LINE_HEIGHT = 0.15

# Text wraps at these numbers of characters.
_TITLE_WIDTH = 30
_ROW_NAME_WIDTH = 22
_TICK_LABEL_WIDTH = 20

_TICK_CHARACTERS_PER_INCH = 16
_NARROW_FIGURE_INCHES = 4
_MAX_OUTLIERS = 200

_RATE_LABEL = "asymptotic rate as t \u2192 \u221e, not a bound at finite t"
_RATE_LOOK = Look(colour="#444444", dashes=":", marker="")
_FRONT_LABEL = "Pareto front"
_FRONT_LOOK = Look(colour="#999999", dashes="--", marker="")

# A legend has the look of each line, by its label.
Legend = dict[str, Look]


class Drawing:
    """A selection of a board, with the choices that all the panels of a figure share.

    The constructor raises if Matplotlib cannot use one of the user's names or colours.

    Attributes:
        chosen: The selection, with the user's names and colours.
        board: The selected part of the board.
        yscale: "linear" or "log" for the regret's axis, or None for whichever suits the data.
        bound: Whether to draw the asymptotic rate of regret.
        maths: The names that Matplotlib is to read as TeX maths.
    """

    def __init__(self, chosen: Selection, yscale: str | None = None, bound: bool = False) -> None:
        self.chosen = chosen
        self.board = chosen.part
        self.yscale = yscale
        self.bound = bound

        for name in chosen.names.values():
            check_maths(name)
        for label, colour in chosen.colors.items():
            if not is_color_like(colour):
                raise FMABError(
                    f"colors[{label!r}] is not a colour that Matplotlib knows: {colour!r}"
                )

        # The entries of a swept policy have names that start with the policy's, maths included.
        maths_names = {name for name in chosen.names.values() if "$" in name}
        self.maths = set(maths_names)
        for entry in self.board.entries:
            if entry.series and chosen.name(entry.series) in maths_names:
                self.maths.add(chosen.name_of(entry))

    def text(self, name: str, width: int = 44) -> str:
        """Return a name wrapped to `width` characters, or whole if it has maths."""
        return name if name in self.maths else wrap_label(name, width)

    def title(self, scenario: ScenarioRecord) -> str:
        """Return the title of a scenario's panel."""
        return self.text(self.chosen.name(scenario.label), _TITLE_WIDTH)

    def measure(self, measure: str) -> str:
        """Return the label of an axis that shows a measure's mean."""
        name = self.chosen.names.get(measure, f"mean {in_words(measure)}")
        return self.text(name, _TITLE_WIDTH)

    def name_of(self, entry: Entry) -> str:
        """Return what the figure calls an entry."""
        return self.chosen.name_of(entry)

    def look_of(self, entry: Entry) -> Look:
        """Return an entry's look. Entries with one name share it across scenarios."""
        return self._looks_by_name[self.name_of(entry)]

    def looks_of(self, labels: Iterable[str]) -> Legend:
        """Return a look for each of these policies' labels, in the user's colour if it has one."""
        return {
            label: self._with_users_colour(look, keys=[label, self.chosen.name(label)])
            for label, look in looks_for(labels).items()
        }

    @cached_property
    def series_looks(self) -> Legend:
        """The looks where a swept policy is one line, which has the look of the policy itself."""
        board = self.chosen.whole
        return self.looks_of(entry.series or board.names[entry] for entry in board.entries)

    @cached_property
    def _looks_by_name(self) -> Legend:
        """Each name's look. It is chosen on the whole board, so that no selection changes it."""
        board = self.chosen.whole
        first_entries: dict[str, Entry] = {}
        for entry in board.entries:
            first_entries.setdefault(self.name_of(entry), entry)

        # Swept policies are listed too, so that none of their variants takes their own colour.
        labels = [entry.series for entry in first_entries.values() if entry.series]
        labels += [board.names[entry] for entry in first_entries.values()]
        default_looks = looks_for(labels)

        looks = {}
        for name, entry in first_entries.items():
            look = default_looks[board.names[entry]]
            looks[name] = self._with_users_colour(look, keys=[name, *aliases(entry)])
        return looks

    def _with_users_colour(self, look: Look, keys: list[str]) -> Look:
        """Return the look, recoloured by the first of these keys that the user gave a colour."""
        colour = look.colour
        for key in keys:
            if key in self.chosen.colors:
                colour = self.chosen.colors[key]
                break
        return look._replace(colour=to_hex(colour))


def draw_curve(axes: Axes, curve: pd.DataFrame, look: Look) -> None:
    """Draw the regret and its band from one entry's rows of `Board.curves`."""
    band = curve[["regret", "regret_low", "regret_high"]].T.to_numpy()
    _draw_band(axes, curve["round"], band, look)


def _draw_band(axes: Axes, rounds: Any, band: Floats, look: Look) -> None:
    """Draw a mean curve with a marker at its end, and shade its interval."""
    mean, low, high = band
    axes.fill_between(rounds, low, high, color=look.colour, alpha=0.2, lw=0)
    axes.plot(rounds, mean, **_line_style(look), lw=1.3, markevery=[-1])


def time_panel(
    axes: Axes,
    drawing: Drawing,
    scenario: ScenarioRecord,
    log_time: bool = False,
    yscale: str | None = None,
    measure: str | None = None,
) -> Legend:
    """Draw each policy's mean of a measure against time, with its 95% band.

    Args:
        axes: The axes to draw on.
        drawing: The entries, with their names and looks.
        scenario: The scenario to draw.
        log_time: Whether the time axis is logarithmic.
        yscale: The scale of the y axis, unless the user has chosen one.
        measure: The measure to draw. "regret" means the dynamic one if the means change. The
            default is the regret that the scenario is scored on.
    """
    if not measure:
        measure = scenario.scored_regret
    elif measure == "regret":
        measure = scenario.regret
    entries = drawing.board.by_scenario[scenario.label]

    # On linear time the first 1% of the rounds can hardly be seen, so the y axis is not fitted to
    # them. A value that a policy recorded is fitted over all the rounds.
    first_fitted_round = 0 if log_time else scenario.rounds[-1] / 100
    is_fitted = scenario.rounds >= first_fitted_round

    legend = Legend()
    fitted_bands = []
    for entry in entries:
        band = np.array(drawing.board.band(entry, measure))
        has_values = np.isfinite(band[0]).any()
        if not has_values:
            continue
        look = drawing.look_of(entry)
        legend[drawing.name_of(entry)] = look
        _draw_band(axes, scenario.rounds, band, look)
        fitted_bands.append(band if measure in entry.recorded else band[:, is_fitted])

    if fitted_bands:
        bands = np.hstack(fitted_bands)
        scale_regret(axes, bands[0], scale=drawing.yscale or yscale, bands=bands)

    if drawing.bound and measure == "regret":
        rate = entries[0].asymptotic_rate()
        if rate is not None:
            legend[_RATE_LABEL] = _RATE_LOOK
            # The rate is 0 in the first round, since log 1 is, so that round is left out.
            axes.plot(scenario.rounds[1:], rate[1:], **_line_style(_RATE_LOOK), lw=1)

    wide_scale(axes, "x", scenario.rounds, scale="log" if log_time else "linear")
    axes.set(title=drawing.title(scenario), xlabel="round", ylabel=drawing.measure(measure))
    return legend


def trade_off_panel(axes: Axes, drawing: Drawing, scenario: ScenarioRecord, count: str) -> Legend:
    """Draw the measure that a scenario is ranked on against a count of communication.

    Each entry is a point with its interval, and the entries of a swept policy are joined in a line.
    A sweep also gets the Pareto front, which joins the ranked points that none beats on both axes.
    """
    lines: dict[str, list[Entry]] = {}
    for entry in drawing.board.by_scenario[scenario.label]:
        name = drawing.chosen.name(entry.series) if entry.series else drawing.name_of(entry)
        lines.setdefault(name, []).append(entry)

    legend = Legend()
    all_counts = []
    all_estimates = []
    ranked_points = []
    for name, entries in lines.items():
        series = entries[0].series
        if series:
            look = drawing.series_looks[series]._replace(dashes="-")
        else:
            look = drawing.look_of(entries[0])._replace(dashes="")
        legend[name] = look

        counts = [entry.final(count).mean() for entry in entries]
        estimates = [estimate(entry, scenario.headline) for entry in entries]
        means, lows, highs = np.array(estimates).T
        axes.vlines(counts, lows, highs, color=look.colour, lw=1)
        axes.plot(counts, means, **_line_style(look, marker_size=5), lw=1.1)

        all_counts += counts
        all_estimates += estimates
        for entry, mean_count, mean in zip(entries, counts, means, strict=True):
            if entry.ranked:
                ranked_points.append((mean_count, mean))

    has_sweep = any(entries[0].series for entries in lines.values())
    if has_sweep and ranked_points:
        legend[_FRONT_LABEL] = _FRONT_LOOK
        _draw_front(axes, pareto_front(ranked_points))

    means, lows, highs = np.array(all_estimates).T
    wide_scale(axes, "x", all_counts)
    scale_regret(axes, means, scale=drawing.yscale, bands=[lows, highs])
    axes.set(title=drawing.title(scenario), xlabel=drawing.measure(count))
    axes.set_ylabel(drawing.measure(scenario.headline))
    return legend


def pareto_front(points: Sequence[tuple[float, float]]) -> Floats:
    """Return the points (x, y) that no other beats on both, from left to right. Lower is better."""
    front: list[tuple[float, float]] = []
    for x, y in sorted(points):
        # The last point on the front has the lowest y so far.
        if not front or y < front[-1][1]:
            front.append((x, y))
    return np.array(front)


def _draw_front(axes: Axes, front: Floats) -> None:
    """Draw a Pareto front as steps behind the data, with a ring round each of its points."""
    xs, ys = front.T
    axes.step(xs, ys, where="post", **_line_style(_FRONT_LOOK), lw=1, zorder=1)
    axes.plot(xs, ys, "o", ms=9, mfc="none", mec=_FRONT_LOOK.colour, zorder=1)


def count_title_lines(drawing: Drawing) -> int:
    """Return the number of lines in the longest of the panels' titles."""
    titles = [drawing.title(scenario) for scenario in drawing.board.scenarios]
    return 1 + max((title.count("\n") for title in titles), default=0)


def spread_height(drawing: Drawing) -> float:
    """Return the height in inches that `spread_panel` needs for a row for each policy."""
    names = [_row_name(drawing, entry) for entry in drawing.board.entries]
    lines_per_name = 1 + max(name.count("\n") for name in names)
    row_height = max(0.28, 0.16 * lines_per_name)
    n_rows = max(len(entries) for entries in drawing.board.by_scenario.values())
    margins = 1.0 + TITLE_LINE_HEIGHT * count_title_lines(drawing)
    return margins + row_height * n_rows


def _row_name(drawing: Drawing, entry: Entry) -> str:
    """Return an entry's name, wrapped but whole, since its end may be what tells it apart."""
    name = drawing.name_of(entry)
    return name if name in drawing.maths else wrap_in_full(name, _ROW_NAME_WIDTH)


def spread_panel(axes: Axes, drawing: Drawing, scenario: ScenarioRecord) -> Legend:
    """Draw a box plot of each policy's final values over runs, with the best mean at the top."""
    entries = drawing.board.by_scenario[scenario.label]
    finals = {entry: entry.final(scenario.headline) for entry in entries}
    entries = sorted(entries, key=lambda entry: finals[entry].mean())
    for row, entry in enumerate(entries):
        _draw_box(axes, row, finals[entry], drawing.look_of(entry).colour)

    # The regret lies along the x axis here, so that is the axis which `yscale` applies to.
    extremes = [np.quantile(values, [0.01, 1]) for values in finals.values()]
    wide_scale(axes, "x", np.concatenate(extremes), scale=drawing.yscale)
    axes.set_yticks(range(len(entries)), [_row_name(drawing, entry) for entry in entries])
    axes.tick_params("y", labelsize="small")
    axes.set(ylim=(len(entries) - 0.5, -0.5), title=drawing.title(scenario))
    axes.set_xlabel(f"final {in_words(scenario.headline)}")

    if axes.figure.figure.get_figwidth() < _NARROW_FIGURE_INCHES:
        # Long names leave the axes narrow, so centred text would run over the figure's edge.
        for text in (axes.title, axes.xaxis.label):
            text.set(x=1, horizontalalignment="right")
    return {
        "mean": Look(colour="#000000", dashes="", marker="D"),
        "1%, quartiles, 99%": Look(colour="#888888", dashes="-", marker="|"),
    }


def _draw_box(axes: Axes, row: int, values: Floats, colour: str) -> None:
    """Draw one horizontal box, with whiskers from 1% to 99% and a dot for each run beyond 99%."""
    p1, p25, median, p75, p99 = np.quantile(values, [0.01, 0.25, 0.5, 0.75, 0.99])
    outliers = np.sort(values[values > p99])[-_MAX_OUTLIERS:]
    axes.hlines(row, p1, p99, color=colour, lw=1)
    axes.hlines(row, p25, p75, color=colour, lw=9, alpha=0.7)
    axes.plot(outliers, np.full(len(outliers), row), ".", color=colour, markersize=3)
    axes.plot(median, row, "|", color="black", markersize=11)
    axes.plot(values.mean(), row, "D", color="white", mec="black", markersize=4)


def agents_panel(axes: Axes, drawing: Drawing, scenario: ScenarioRecord) -> Legend:
    """Draw each agent's mean static regret, with a line for each policy."""
    n_agents = scenario.settings["n_agents"]
    legend = Legend()
    all_means = []
    for entry in drawing.board.by_scenario[scenario.label]:
        look = drawing.look_of(entry)
        if n_agents > MAX_TICK_LABELS:
            look = look._replace(marker="")
        legend[drawing.name_of(entry)] = look

        means = entry.mean_agent_regret()
        axes.plot(means, **_line_style(look), lw=0.8)
        all_means.append(means)

    scale_regret(axes, np.concatenate(all_means), scale=drawing.yscale)
    if scenario.instance:
        agent_labels = scenario.instance.agents
    else:
        agent_labels = [str(agent) for agent in range(n_agents)]
    label_ticks(axes.xaxis, agent_labels, max_ticks=25)
    axes.set(title=drawing.title(scenario), xlabel="agent", ylabel=drawing.measure("regret"))
    plain_ticks(axes.yaxis)
    return legend


def label_ticks(axis: Any, labels: Sequence[str], max_ticks: int) -> None:
    """Put labels at the positions 0, 1, 2 and so on, skipping evenly if there are too many.

    Labels that would not fit side by side on an x axis are turned upright.
    """
    step = math.ceil(len(labels) / max_ticks)
    texts = [wrap_label(label, _TICK_LABEL_WIDTH) for label in labels[::step]]

    characters_available = _TICK_CHARACTERS_PER_INCH * axis.axes.bbox.width / axis.figure.dpi
    characters_per_tick = max(len(text) for text in texts) + 2
    is_crowded = axis.axis_name == "x" and len(texts) * characters_per_tick > characters_available
    axis.set_ticks(range(0, len(labels), step), texts, fontsize=7, rotation=90 if is_crowded else 0)


def _line_style(look: Look, marker_size: int = 4) -> dict[str, Any]:
    """Return a look as keyword arguments for `Axes.plot`."""
    return {
        "color": look.colour,
        "linestyle": look.dashes,
        "marker": look.marker,
        "ms": marker_size,
    }


Panel = Callable[[Axes, Drawing, ScenarioRecord], Legend]

# "syncs" is the name of a trade-off, so that count against time is called "syncs-by-round".
_MEASURES_BY_ROUND = ["total_regret", *(count for count in ALL_COUNTS if count != "syncs")]
PANELS: dict[str, Panel] = {
    "regret": partial(time_panel, measure="regret"),
    "log-time": partial(time_panel, log_time=True, yscale="linear"),
    "communication": partial(trade_off_panel, count="bits"),
    "syncs": partial(trade_off_panel, count="syncs"),
    "spread": spread_panel,
    "agents": agents_panel,
    "syncs-by-round": partial(time_panel, measure="syncs"),
    **{measure: partial(time_panel, measure=measure) for measure in _MEASURES_BY_ROUND},
}
