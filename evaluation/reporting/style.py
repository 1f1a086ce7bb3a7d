"""How figures look, and how they are saved."""

import io
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import blake2b
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from evaluation.reporting.text import compact, printable

# Okabe and Ito's and Paul Tol's colour-blind safe colours. Dashes and markers differ as well.
_ZOO_COLOURS = {
    "fed-ucb-ue": "#0072B2",
    "gossip-ucb": "#E69F00",
    "pf-ucb": "#009E73",
    "frugal-ucb": "#D55E00",
    "fed-thompson": "#CC79A7",
    "ppo": "#56B4E9",
    "fed1-ucb": "#332288",
    "drrb": "#999933",
    "private-gossip-ucb": "#882255",
    "random": "#BBBBBB",
    "greedy": "#888888",
    "local-ucb": "#555555",
    "central-ucb": "#000000",
}
_OTHER_COLOURS = ("#AA4499", "#44AA99", "#CC6677", "#117733", "#DDCC77", "#661100", "#6699CC")
# For lines that are not policies: arms, instances, alphas.
SERIES_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00")
_DASHES = ("-", "--", "-.", (0, (4, 1, 1, 1, 1, 1)), (0, (1, 1)))
_MARKERS = "osD^vP*X<>ph"
_RC: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # users' names stay text
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
WIDTH = 7.2  # inches: a two-column page


class Look(NamedTuple):
    colour: str
    dashes: Any
    marker: str


def looks_for(policies: Iterable[str]) -> dict[str, Look]:
    """A zoo policy keeps its colour everywhere, and its variants differ in dashes."""
    looks: dict[str, Look] = {}
    others = count()
    for position, label in enumerate(dict.fromkeys(policies)):
        colour = _ZOO_COLOURS.get(label.partition(",")[0])
        colour = colour or _OTHER_COLOURS[next(others) % len(_OTHER_COLOURS)]
        twins = sum(look.colour == colour for look in looks.values())
        looks[label] = Look(
            colour, _DASHES[twins % len(_DASHES)], _MARKERS[position % len(_MARKERS)]
        )
    return looks


class _StyledFigure(Figure):
    """Keeps its style when a user saves it, and shows in a notebook without pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(_RC):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()


@contextmanager
def new_figure(height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_RC):
        figure = _StyledFigure(figsize=(WIDTH, height), layout="constrained")
        FigureCanvasAgg(figure)
        yield figure


def shown(label: str, width: int = 44) -> str:
    return textwrap.fill(printable(label), width, max_lines=3, placeholder="...") or label


def legend_height(n_labels: int) -> float:
    return 0.19 * -(-n_labels // 3)


def add_legend(figure: Figure | SubFigure, looks: Mapping[str, Look]) -> None:
    handles = [
        Line2D([], [], color=look.colour, linestyle=look.dashes, marker=look.marker, markersize=4)
        for look in looks.values()
    ]
    labels = [shown(label, 36) for label in looks]
    figure.legend(handles, labels, loc="outside lower center", ncols=3, fontsize=8, handlelength=3)


def wide_scale(axes: Axes, name: str, values: Any) -> None:
    """A log axis for values far apart, with a linear stretch at the bottom if some are zero."""
    values = np.asarray(values, float)
    positive = values[values > 0]
    set_scale, axis = getattr(axes, f"set_{name}scale"), getattr(axes, f"{name}axis")
    if len(positive) and 0 <= 10 * np.nanmin(values) < positive.max():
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


def plain_ticks(axis: Any) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))


def save(figure: Figure, *paths: Path) -> None:
    with matplotlib.rc_context(_RC):
        if engine := figure.get_layout_engine():  # laying out is most of the cost: do it once
            engine.execute(figure)
            figure.set_layout_engine(None)
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(path, dpi=200)


def save_for_paper(figure: Figure, stem: Path) -> Path:
    """Write a PNG and a PDF, and return the PNG's path."""
    png = stem.with_name(f"{stem.name}.png")
    save(figure, png, png.with_suffix(".pdf"))
    return png


def file_stem(label: str) -> str:
    """A safe file name that no other label shares."""
    stem = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")[:40]
    digest = blake2b(label.encode(errors="replace"), digest_size=3).hexdigest()
    return stem if stem == label else f"{stem}-{digest}"
