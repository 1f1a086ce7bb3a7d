"""How figures look, and how they are saved."""

import io
import re
from collections.abc import Collection, Iterator, Mapping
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
from evaluation.report.lettering import one_font_warning, settle, shown
from evaluation.report.looks import Look
from evaluation.report.text import compact
from evaluation.report.ticks import SpacedLabels

_RC: Any = {
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "legend.fontsize": "small",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # users' names stay text
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
_LOG_NOTES = {"log": " (log scale)", "symlog": " (log scale, with 0)"}
_MOST_LEGEND_COLUMNS = 4
_LONGEST_X_LABEL = 24  # A line of this many characters fits under one of three panels.


class Size(NamedTuple):
    width: float  # in inches
    points: float  # of the type


SCREEN = Size(7.2, 9)
SIZES = {"column": Size(3.25, 8.5), "page": Size(6.75, 8.5)}  # of a two-column paper


class _StyledFigure(Figure):
    """Keeps its style when a user saves it, and shows in a notebook without pyplot."""

    style: Any = _RC

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(self.style), one_font_warning():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()


@contextmanager
def new_figure(height: float, size: Size = SCREEN, maths: Collection[str] = ()) -> Iterator[Figure]:
    """`height` is without the legend, for which `add_legend` makes room."""
    style = _RC | {"font.size": size.points}
    with matplotlib.rc_context(style), one_font_warning():
        figure = _StyledFigure(figsize=(size.width, height), layout="constrained")
        figure.style = style
        FigureCanvasAgg(figure)
        yield figure
        for axes in figure.axes:
            finish(axes, maths)


def finish(axes: Axes, maths: Collection[str], others_texts: Collection[Text] = ()) -> None:
    """Say which scales are logarithmic, and settle how the text is set."""
    texts = [axes.title, *(text for text in axes.texts if text not in others_texts)]
    for axis in (axes.xaxis, axes.yaxis):
        label, note = axis.get_label_text(), _LOG_NOTES.get(axis.get_scale(), "")
        if label and note[1:] not in label:
            has_room = axis is axes.xaxis and len(label + note) <= _LONGEST_X_LABEL
            axis.set_label_text(label + (note if has_room else f"\n{note[1:]}"))
        texts += [axis.label, *(tick.label1 for tick in axis.majorTicks)]
    settle(texts, maths)


def add_legend(
    owner: Figure | Axes, looks: Mapping[str, Look], maths: Collection[str] = ()
) -> None:
    """Inside an axes; or below a figure, in as many columns as fit, with the figure made taller."""
    handles = [
        Line2D([], [], color=look.colour, linestyle=look.dashes, marker=look.marker, markersize=4)
        for look in looks.values()
    ]
    labels = [label if label in maths else shown(label) for label in looks]
    if isinstance(owner, Axes):
        settle(owner.legend(handles, labels, fontsize="small").get_texts(), maths)
        return
    spacing = {"handlelength": 2.4, "columnspacing": 1.2, "labelspacing": 0.35}
    for n_columns in range(min(_MOST_LEGEND_COLUMNS, len(labels)), 0, -1):
        legend = owner.legend(
            handles, labels, loc="outside lower center", ncols=n_columns, **spacing
        )
        settle(legend.get_texts(), maths)
        width, height = (side / owner.dpi for side in legend.get_window_extent().size)
        room = 0.97 * owner.get_figwidth()
        if width <= room or n_columns == 1:
            break
        legend.remove()
    for text in legend.get_texts() if labels and width > room else ():
        text.set_fontsize(float(text.get_fontsize()) * (room - 0.5) / (width - 0.5))
    owner.set_figheight(owner.get_figheight() + (height if labels else 0))


def wide_scale(axes: Axes, name: str, values: Any, scale: str | None = None) -> None:
    """A log axis for values far apart, with a linear stretch at the bottom if some are zero.

    `scale` is "linear" or "log" to settle it, which negative values still overrule.
    """
    values = np.asarray(values, float)
    positive = values[values > 0]
    set_scale, axis = getattr(axes, f"set_{name}scale"), getattr(axes, f"{name}axis")
    may_be_log = len(positive) and np.nanmin(values) >= 0 and scale != "linear"
    if may_be_log and (scale or 10 * np.nanmin(values) < positive.max()):
        if (values <= 0).any():
            threshold = 10 ** np.floor(np.log10(max(positive.min(), positive.max() / 1e12)))
            decades = np.log10(positive.max() / threshold)
            set_scale("symlog", linthresh=threshold, linscale=max(0.5, decades / 6))
            getattr(axes, f"set_{name}lim")(-0.4 * threshold, positive.max() * 2)
        else:
            set_scale("log")
            if positive.max() < 300 * positive.min():
                axis.get_major_locator().set_params(subs=(1, 3))
        axis.get_major_locator().set_params(numticks=8)
        axis.set_minor_locator(NullLocator())
    plain_ticks(axis)


def scale_regret(axes: Axes, regret: Any, scale: str | None = None, bands: Any = ()) -> None:
    """Fit the axis to these means and their intervals. A mean of 0 gets a linear stretch."""
    if not len(means := np.asarray(regret, float)[np.isfinite(regret)]):
        return
    shown = np.append(means, np.asarray(bands, float)[np.isfinite(bands)])
    low, high = shown.min(), shown.max()
    wide_scale(axes, "y", means, scale)
    if axes.get_yscale() == "log":  # on which an interval may reach down without end
        axes.set_ylim(max(low, means.min() / 10) / 1.4, high * 1.4)
    elif axes.get_yscale() == "linear":
        axes.set_ylim(min(0, 1.08 * low), max(0, 1.08 * high) or 1)
    else:
        axes.set_ylim(top=2 * high)


def plain_ticks(axis: Any) -> None:
    """Write the axis's numbers as 10k or 1M, and on an x axis only those that have room."""
    if axis is axis.axes.xaxis:
        axis.set_major_formatter(SpacedLabels(axis.axes, compact))
    else:
        axis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))


def rendered(figure: Figure, suffix: str) -> bytes:
    with matplotlib.rc_context(getattr(figure, "style", _RC)), one_font_warning():
        if engine := figure.get_layout_engine():  # laying out is most of the cost: do it once
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(buffer := io.BytesIO(), format=suffix.lower().lstrip("."), dpi=200)
    return buffer.getvalue()


def save_for_paper(figure: Figure, folder: Folder, stem: str) -> Path:
    """Write a PNG and a PDF, and return the PNG's path."""
    png, _ = (folder.write(stem + suffix, rendered(figure, suffix)) for suffix in (".png", ".pdf"))
    return png


def file_stem(label: str) -> str:
    """A safe file name that no other label shares."""
    stem = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")[:40]
    digest = blake2b(label.encode(errors="replace"), digest_size=3).hexdigest()
    return stem if stem == label else f"{stem}-{digest}"
