"""A board's figures, which are grids of panels above one legend.

`plot` is what `Board.plot` calls. It checks the arguments, picks a panel from
`evaluation.report.panels`, and draws it once for each scenario. The report also uses the other
figures here.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evaluation.report.lettering import wrap_label
from evaluation.report.panels import (
    MAX_TICK_LABELS,
    PANELS,
    TITLE_LINE_HEIGHT,
    Drawing,
    Legend,
    Panel,
    count_title_lines,
    label_ticks,
    spread_height,
    time_panel,
)
from evaluation.report.selection import Selection
from evaluation.report.style import SCREEN, SIZES, Size, add_legend, finish_axes, new_figure
from evaluation.report.survival import draw_survival, survival_height
from evaluation.results.entry import ScenarioRecord
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, shortlist

# A panel is this many inches high, without its title.
_SCREEN_PANEL_HEIGHT = 2.55
_PAPER_PANEL_HEIGHT = 1.95
# A line of a title has room for "linear time" after it if it is shorter than this.
_SHORT_TITLE_LENGTH = 20
# The heat map of an instance grows, and labels every row, up to this many agents.
_MAX_AGENT_ROWS = 30


class Slot(NamedTuple):
    """One place in a figure's grid.

    Attributes:
        panel: The function that draws there.
        scenario: The scenario that it draws.
    """

    panel: Panel
    scenario: ScenarioRecord


def plot(
    selection: Selection,
    kind: Any,
    axes: Axes | None = None,
    yscale: Any = None,
    bound: Any = False,
    size: Any = None,
) -> Figure:
    """Check the arguments of `Board.plot`, which describes them, and return its figure."""
    if yscale is not None:
        validate.choice("yscale", yscale, ("linear", "log"))
    drawing = Drawing(selection, yscale=yscale, bound=validate.flag("bound", bound))
    figure_size = SCREEN if size is None else SIZES[validate.choice("size", size, SIZES)]
    scenarios = drawing.board.scenarios
    if kind is None and axes is None and size != "column":
        return regret_figure(drawing, scenarios, figure_size)

    recorded = {name: partial(time_panel, measure=name) for name in selection.whole.recorded}
    panels = recorded | PANELS
    validate.choice("kind of plot", kind or "regret", [*panels, "survival"])
    panel = panels.get(kind, time_panel)
    if not drawing.board.entries:
        raise FMABError("no run has finished, so there is nothing to draw")

    if axes is not None:
        if size is not None:
            raise FMABError("ax already has a size: give one of ax and size")
        return _draw_on_users_axes(axes, drawing, kind, panel)

    if kind == "survival":
        with new_figure(survival_height(drawing), figure_size, drawing.maths) as figure:
            draw_survival(figure.subplots(), drawing)
        return figure

    slots = [Slot(panel, scenario) for scenario in scenarios]
    panel_height = spread_height(drawing) if kind == "spread" else None
    if size == "column" or kind == "spread" or len(slots) == 1:
        n_columns = 1
    elif len(slots) % 3 == 0:
        n_columns = 3
    else:
        n_columns = 2
    return panel_figure(drawing, slots, n_columns, figure_size, panel_height)


def _draw_on_users_axes(axes: Axes, drawing: Drawing, kind: str | None, panel: Panel) -> Figure:
    """Draw one scenario's panel, or the survival map, on a user's axes and return their figure."""
    if not isinstance(axes, Axes):
        raise FMABError(f"ax must be one Matplotlib Axes, not {type(axes).__name__}")
    scenarios = drawing.board.scenarios
    users_texts = list(axes.texts)

    if kind == "survival":
        draw_survival(axes, drawing)
    elif len(scenarios) > 1:
        labels = shortlist(scenario.label for scenario in scenarios)
        raise FMABError(f"one axes holds one scenario: choose among {labels} with scenario=")
    else:
        legend = panel(axes, drawing, scenarios[0])
        add_legend(axes, legend, drawing.maths)

    finish_axes(axes, drawing.maths, users_texts)
    # The axes may be in a subfigure, whose own `figure` is the whole one.
    return axes.figure.figure


def panel_figure(
    drawing: Drawing,
    slots: Sequence[Slot],
    n_columns: int,
    size: Size = SCREEN,
    panel_height: float | None = None,
) -> Figure:
    """Return a figure with these panels in a grid, row by row, and one legend below them all."""
    n_rows = max(1, math.ceil(len(slots) / n_columns))
    if panel_height is None:
        panel_height = _SCREEN_PANEL_HEIGHT if size is SCREEN else _PAPER_PANEL_HEIGHT
        panel_height += TITLE_LINE_HEIGHT * count_title_lines(drawing)

    with new_figure(panel_height * n_rows, size, drawing.maths) as figure:
        legend = Legend()
        for position, (panel, scenario) in enumerate(slots, start=1):
            axes = figure.add_subplot(n_rows, n_columns, position)
            legend |= panel(axes, drawing, scenario)

        # Reference lines, which have no marker, are listed after the policies.
        with_marker = {label: look for label, look in legend.items() if look.marker}
        without_marker = {label: look for label, look in legend.items() if not look.marker}
        add_legend(figure, with_marker | without_marker, drawing.maths)
    return figure


def regret_figure(
    drawing: Drawing, scenarios: Sequence[ScenarioRecord], size: Size = SCREEN
) -> Figure:
    """Return a figure with a row for each scenario: its regret on linear time and on log time."""
    slots = []
    for scenario in scenarios:
        for time_scale in ("linear", "log"):
            slots.append(Slot(partial(_regret_panel, time_scale=time_scale), scenario))
    return panel_figure(drawing, slots, n_columns=2, size=size)


def _regret_panel(
    axes: Axes, drawing: Drawing, scenario: ScenarioRecord, time_scale: str
) -> Legend:
    """Draw the regret against "linear" or "log" time, and say which in the title."""
    legend = time_panel(axes, drawing, scenario, log_time=time_scale == "log")
    title = axes.get_title()
    last_line = title.rpartition("\n")[2]
    separator = " " if len(last_line) < _SHORT_TITLE_LENGTH else "\n"
    axes.set_title(f"{title},{separator}{time_scale} time")
    return legend


def instance_figure(scenario: ScenarioRecord) -> Figure:
    """Return a heat map of a fixed instance's local means, above a chart of the global gaps.

    The arms go from the globally best to the worst, and a dot marks each agent's own best arm.
    """
    instance = scenario.instance
    assert instance is not None
    _, gaps = instance.global_means_and_gaps(scenario.settings)
    arm_order = np.argsort(gaps, kind="stable")
    gaps = gaps[arm_order]
    means = instance.means[:, arm_order]
    n_agents, n_arms = means.shape

    height = 2.6 + 0.16 * min(n_agents, _MAX_AGENT_ROWS)
    with new_figure(height) as figure:
        map_axes, gap_axes = figure.subplots(2, sharex=True, height_ratios=[3, 1])

        image = map_axes.imshow(scenario.in_user_units(means), aspect="auto")
        colour_label = "local mean, lower is better" if scenario.lower_is_better else "local mean"
        figure.colorbar(image, ax=map_axes, label=colour_label)
        local_bests = np.nanargmax(means, axis=1)
        dot_size = 5 if n_agents <= MAX_TICK_LABELS else 1
        map_axes.plot(local_bests, range(n_agents), "o", color="white", mec="black", ms=dot_size)
        title = f"{wrap_label(scenario.label)}: a dot marks each agent's own best arm"
        map_axes.set(title=title, ylabel="agent")
        map_axes.grid(False)

        # An arm that no agent holds has an infinite gap, and gets no bar.
        bar_heights = np.where(np.isfinite(gaps), gaps, 0)
        bar_edges = np.arange(n_arms + 1) - 0.5
        gap_axes.stairs(bar_heights, bar_edges, fill=True, color="#0072B2")
        gap_axes.set(xlabel="arm, from the global best", ylabel="global gap")

        arm_labels = [instance.arms[arm] for arm in arm_order]
        label_ticks(map_axes.yaxis, instance.agents, max_ticks=_MAX_AGENT_ROWS)
        label_ticks(gap_axes.xaxis, arm_labels, max_ticks=MAX_TICK_LABELS)
    return figure
