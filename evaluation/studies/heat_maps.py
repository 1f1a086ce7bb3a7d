"""The figure of a sweep over two or more axes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from evaluation.report import style
from evaluation.report.panels import Drawing
from evaluation.report.text import format_compact
from fmab_gym.arrays import Floats

# These sizes are in inches.
_NARROW_PAGE = 4
_HEIGHT_OF_LABELS = 0.9
_HEIGHT_OF_CELL = 0.28

_FEWEST_CELLS_HIGH = 4  # A map with fewer rows is drawn as tall as one with this many.
_MOST_CELLS_IN_A_NARROW_MAP = 4
_LEAST_RATIO_FOR_LOG_SCALE = 10
_DARK = 0.45  # Above this position on the colour scale, a cell's text is white.
_LONGEST_TICK_LABEL = 14
_LONGEST_TITLE = 26


def heat_map_figure(
    drawing: Drawing, page: style.Size, table: pd.DataFrame, swept: Mapping[str, str], measure: str
) -> Figure:
    """Draw a heat map of the measure over the first two axes, with one colour scale for all.

    There is a map for each scenario, policy and value of any further axis.

    Args:
        drawing: The user's names, and how text is set.
        page: The size of the page and of its type.
        table: The table `Sweep.table`.
        swept: The column of that table for each axis.
        measure: The column whose values are shown.
    """
    y_name, x_name, *further_names = swept
    y_column, x_column, *further_columns = swept.values()
    # pandas drops a group or a pivot's row whose key is missing, so None becomes a word.
    table = table.astype(dict.fromkeys(swept.values(), object))
    table = table.fillna(dict.fromkeys(swept.values(), "none"))
    y_values = list(dict.fromkeys(table[y_column]))
    x_values = list(dict.fromkeys(table[x_column]))
    has_several_scenarios = table["scenario"].nunique() > 1

    maps = table.groupby(["scenario", "policy", *further_columns], sort=False)
    n_columns = min(len(maps), _maps_per_row(page, len(maps), len(x_values)))
    n_rows = math.ceil(len(maps) / n_columns)
    map_height = _HEIGHT_OF_LABELS + _HEIGHT_OF_CELL * max(_FEWEST_CELLS_HIGH, len(y_values))
    scale = _colour_scale(table[measure])

    with style.new_figure(n_rows * map_height, page, drawing.maths) as figure:
        for position, (key, rows) in enumerate(maps, start=1):
            axes = figure.add_subplot(n_rows, n_columns, position)
            pivoted = rows.pivot(index=y_column, columns=x_column, values=measure)
            cells = pivoted.reindex(index=y_values, columns=x_values).to_numpy(float)
            image = axes.imshow(cells, "magma_r", scale, aspect="auto", origin="lower")
            _write_values(axes, cells, scale)
            _label_axis(axes.yaxis, drawing, y_name, y_values)
            _label_axis(axes.xaxis, drawing, x_name, x_values)
            axes.grid(False)

            scenario, policy, *further_values = key
            title = [drawing.chosen.name(policy)]
            if has_several_scenarios:
                title.append(drawing.chosen.name(scenario))
            for name, value in zip(further_names, further_values, strict=True):
                title.append(f"{name}={value}")
            axes.set_title("\n".join(drawing.text(line, _LONGEST_TITLE) for line in title))

        bar = figure.colorbar(image, ax=figure.axes, label=drawing.measure(measure))
        style.plain_ticks(bar.ax.yaxis)
        bar.minorticks_off()
    return figure


def _maps_per_row(page: style.Size, n_maps: int, n_cells_wide: int) -> int:
    if page.width < _NARROW_PAGE:
        return 1
    if n_maps in (2, 4) or n_cells_wide > _MOST_CELLS_IN_A_NARROW_MAP:
        return 2
    return 3


def _colour_scale(values: pd.Series) -> Normalize:
    low = values.min()
    high = values.max()
    if 0 < _LEAST_RATIO_FOR_LOG_SCALE * low < high:
        return LogNorm(low, high)
    return Normalize(low, high)


def _write_values(axes: Axes, cells: Floats, scale: Normalize) -> None:
    """Write each cell's value on it, in a colour that stands out. An empty cell gets a dash."""
    for (row, column), value in np.ndenumerate(cells):
        is_empty = np.isnan(value)
        text = "-" if is_empty else format_compact(value)
        colour = "white" if not is_empty and scale(value) > _DARK else "black"
        axes.text(column, row, text, color=colour, fontsize="small", ha="center", va="center")


def _label_axis(axis: Axis, drawing: Drawing, name: str, values: list[Any]) -> None:
    labels = [drawing.text(str(value), _LONGEST_TICK_LABEL) for value in values]
    axis.set_ticks(range(len(values)), labels)
    axis.set_label_text(drawing.text(drawing.chosen.name(name)))
