"""How figures look, and how they are saved.

Every figure is drawn inside `new_figure`, which applies the project's style without changing
Matplotlib's global settings and without pyplot:

    with new_figure(height=3) as figure:
        axes = figure.subplots()
        axes.plot(rounds, regret)
        scale_regret(axes, regret)
        add_legend(figure, looks)

Where a function takes `maths`, that holds the names which the user gave with TeX maths in them. All
other text is shown as it is written.
"""

import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, NullLocator

from evaluation.report.folder import Folder
from evaluation.report.lettering import configure_texts, one_font_warning, wrap_label
from evaluation.report.looks import Look
from evaluation.report.text import format_compact
from evaluation.report.ticks import SpacedLabels
from fmab_gym.arrays import Floats

_RC_PARAMS: Any = {
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "legend.fontsize": "small",
    "pdf.fonttype": 42,  # This is TrueType, since publishers refuse Type 3 fonts.
    "text.parse_math": False,  # Users' names must stay text.
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
_NOTEBOOK_DPI = 110
_FILE_DPI = 200

_SCALE_NOTES = {"log": "(log scale)", "symlog": "(log scale, with 0)"}
# A line of this many characters fits under one of three panels.
_MAX_X_LABEL_LENGTH = 24

_MAX_LEGEND_COLUMNS = 4
# A legend may take this share of the figure's width.
_MAX_LEGEND_SHARE = 0.97
# About this many inches of a legend's width are its sample line and its margins.
_LEGEND_HANDLE_INCHES = 0.5

# An axis is logarithmic by default if its largest value is over this many times its smallest.
_MIN_RATIO_FOR_LOG = 10
# Below this ratio a log axis would have few ticks, so it also gets them at 3, 30, 300 and so on.
_MAX_RATIO_FOR_EXTRA_TICKS = 300
# A log axis that includes 0 is linear below its largest value divided by this, if not sooner.
_MAX_SYMLOG_RATIO = 1e12
# The limits of the regret's axis lie beyond the data by these factors.
_LOG_MARGIN = 1.4
_LINEAR_MARGIN = 1.08

_MAX_STEM_LENGTH = 40


class Size(NamedTuple):
    """The size of a figure.

    Attributes:
        width: The figure's width, in inches.
        points: The size of its font.
    """

    width: float
    points: float


SCREEN = Size(width=7.2, points=9)
# These fit one column, and the whole page, of a two-column paper.
SIZES = {"column": Size(width=3.25, points=8.5), "page": Size(width=6.75, points=8.5)}


class _StyledFigure(Figure):
    """A figure that keeps its style when it is saved, and shows in a notebook without pyplot."""

    style: Any = _RC_PARAMS

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(self.style), one_font_warning():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=_NOTEBOOK_DPI)
        return buffer.getvalue()


@contextmanager
def new_figure(height: float, size: Size = SCREEN, maths: Collection[str] = ()) -> Iterator[Figure]:
    """Yield an empty figure in the project's style, and finish its axes when the block ends.

    `height` is in inches and leaves out the legend, for which `add_legend` makes room.
    """
    style = _RC_PARAMS | {"font.size": size.points}
    with matplotlib.rc_context(style), one_font_warning():
        figure = _StyledFigure(figsize=(size.width, height), layout="constrained")
        figure.style = style
        # This attaches a canvas to the figure, which it needs in order to measure text.
        FigureCanvasAgg(figure)
        yield figure
        for axes in figure.axes:
            finish_axes(axes, maths)


def finish_axes(axes: Axes, maths: Collection[str], users_texts: Collection[Text] = ()) -> None:
    """Say in the axes' labels which scales are logarithmic, and configure all of their text.

    `users_texts` are those that a user's own axes had before we drew on them. They are left alone.
    """
    texts = [axes.title]
    texts += [text for text in axes.texts if text not in users_texts]
    for axis in (axes.xaxis, axes.yaxis):
        label = axis.get_label_text()
        note = _SCALE_NOTES.get(axis.get_scale())
        if label and note and note not in label:
            one_line = f"{label} {note}"
            has_room = axis is axes.xaxis and len(one_line) <= _MAX_X_LABEL_LENGTH
            axis.set_label_text(one_line if has_room else f"{label}\n{note}")

        texts.append(axis.label)
        texts += [tick.label1 for tick in axis.majorTicks]
    configure_texts(texts, maths)


def add_legend(
    owner: Figure | Axes, looks: Mapping[str, Look], maths: Collection[str] = ()
) -> None:
    """Add a legend of these looks by their labels, either inside an axes or below a figure."""
    handles = [
        Line2D([], [], color=look.colour, linestyle=look.dashes, marker=look.marker, markersize=4)
        for look in looks.values()
    ]
    labels = [label if label in maths else wrap_label(label) for label in looks]
    if isinstance(owner, Axes):
        legend = owner.legend(handles, labels, fontsize="small")
        configure_texts(legend.get_texts(), maths)
    elif labels:
        _add_legend_below(owner, handles, labels, maths)


def _add_legend_below(
    figure: Figure, handles: Sequence[Line2D], labels: Sequence[str], maths: Collection[str]
) -> None:
    """Add a legend below a figure, in as many columns as fit, and grow the figure to hold it."""
    max_width = _MAX_LEGEND_SHARE * figure.get_figwidth()
    most_columns = min(_MAX_LEGEND_COLUMNS, len(labels))
    for n_columns in range(most_columns, 0, -1):
        legend = figure.legend(
            handles,
            labels,
            loc="outside lower center",
            ncols=n_columns,
            handlelength=2.4,
            columnspacing=1.2,
            labelspacing=0.35,
        )
        configure_texts(legend.get_texts(), maths)
        box = legend.get_window_extent()
        width = box.width / figure.dpi
        height = box.height / figure.dpi
        if width <= max_width or n_columns == 1:
            break
        legend.remove()

    # If even one column is too wide, its text is shrunk to fit.
    if width > max_width:
        text_width = width - _LEGEND_HANDLE_INCHES
        max_text_width = max_width - _LEGEND_HANDLE_INCHES
        for text in legend.get_texts():
            text.set_fontsize(float(text.get_fontsize()) * max_text_width / text_width)
    figure.set_figheight(figure.get_figheight() + height)


def wide_scale(axes: Axes, name: str, values: Any, scale: str | None = None) -> None:
    """Make an axis logarithmic if its values are far apart, and give it plain ticks.

    If some values are 0, a logarithmic axis has a linear stretch at its low end.

    Args:
        axes: The axes to change.
        name: Which axis to scale, "x" or "y".
        values: The values that the axis shows.
        scale: "linear" or "log" to force that scale. Negative values overrule "log".
    """
    values = np.asarray(values, float)
    axis = getattr(axes, f"{name}axis")
    if _suits_log_scale(values, scale):
        _set_log_scale(axes, name, values)
    plain_ticks(axis)


def _suits_log_scale(values: Floats, scale: str | None) -> bool:
    """Return whether these values get a logarithmic axis, given the scale that is asked for."""
    positive = values[values > 0]
    if scale == "linear" or len(positive) == 0 or np.nanmin(values) < 0:
        return False
    if scale:
        return True
    return bool(_MIN_RATIO_FOR_LOG * np.nanmin(values) < positive.max())


def _set_log_scale(axes: Axes, name: str, values: Floats) -> None:
    """Make the axis "x" or "y" logarithmic, for values of which none is negative."""
    axis = getattr(axes, f"{name}axis")
    set_scale = getattr(axes, f"set_{name}scale")
    set_limits = getattr(axes, f"set_{name}lim")
    positive = values[values > 0]
    smallest = positive.min()
    largest = positive.max()

    if (values == 0).any():
        # The axis is linear up to the power of ten below the smallest positive value.
        threshold = 10 ** np.floor(np.log10(max(smallest, largest / _MAX_SYMLOG_RATIO)))
        decades = np.log10(largest / threshold)
        set_scale("symlog", linthresh=threshold, linscale=max(0.5, decades / 6))
        set_limits(-0.4 * threshold, largest * 2)
    else:
        set_scale("log")
        if largest < _MAX_RATIO_FOR_EXTRA_TICKS * smallest:
            axis.get_major_locator().set_params(subs=(1, 3))

    axis.get_major_locator().set_params(numticks=8)
    axis.set_minor_locator(NullLocator())


def scale_regret(axes: Axes, regret: Any, scale: str | None = None, bands: Any = ()) -> None:
    """Choose the y axis's scale from some means, and fit its limits to them and their intervals.

    Args:
        axes: The axes to change.
        regret: The means. If one is 0, a logarithmic axis gets a linear stretch.
        scale: "linear" or "log" to force that scale.
        bands: The ends of the means' intervals, in an array of any shape.
    """
    means = np.asarray(regret, float)[np.isfinite(regret)]
    if len(means) == 0:
        return
    interval_ends = np.asarray(bands, float)[np.isfinite(bands)]
    all_values = np.append(means, interval_ends)
    low = all_values.min()
    high = all_values.max()

    wide_scale(axes, "y", means, scale)
    if axes.get_yscale() == "log":
        # An interval may reach down without end here, so it is cut a decade below the means.
        bottom = max(low, means.min() / 10)
        axes.set_ylim(bottom / _LOG_MARGIN, high * _LOG_MARGIN)
    elif axes.get_yscale() == "linear":
        bottom = min(0, _LINEAR_MARGIN * low)
        top = _LINEAR_MARGIN * high if high > 0 else 1
        axes.set_ylim(bottom, top)
    else:
        axes.set_ylim(top=2 * high)


def plain_ticks(axis: Any) -> None:
    """Write the axis's numbers as 10k or 1M, and on an x axis only those that have room."""
    if axis is axis.axes.xaxis:
        axis.set_major_formatter(SpacedLabels(axis.axes, format_compact))
    else:
        axis.set_major_formatter(FuncFormatter(lambda value, _: format_compact(value)))


def figure_bytes(figure: Figure, suffix: str) -> bytes:
    """Return the content of a figure's file, in the format of a suffix such as ".png".

    This freezes the figure's layout.
    """
    style = getattr(figure, "style", _RC_PARAMS)
    buffer = io.BytesIO()
    with matplotlib.rc_context(style), one_font_warning():
        # Laying out is most of the cost, so it is done once for all formats.
        layout_engine = figure.get_layout_engine()
        if layout_engine:
            layout_engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(buffer, format=suffix.lower().lstrip("."), dpi=_FILE_DPI)
    return buffer.getvalue()


def save_for_paper(figure: Figure, folder: Folder, stem: str) -> Path:
    """Write a figure as a PNG and a PDF, and return the PNG's path."""
    png_path = folder.write(f"{stem}.png", figure_bytes(figure, ".png"))
    folder.write(f"{stem}.pdf", figure_bytes(figure, ".pdf"))
    return png_path


def file_stem(label: str) -> str:
    """Return a safe file name for a label, which no other label shares."""
    stem = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")[:_MAX_STEM_LENGTH]
    if stem == label:
        return stem

    # Other labels may have been reduced to the same stem, so a digest tells them apart.
    digest = blake2b(label.encode(errors="replace"), digest_size=3).hexdigest()
    return f"{stem}-{digest}"
