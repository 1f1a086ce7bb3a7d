"""One picture of a whole suite: which policy survives what."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import FuncFormatter

from evaluation.report.panels import Drawing
from evaluation.report.text import compact, spelt

_YARDSTICK = "random"
_LEAST_SHARE = 1e-3


def survival_height(drawing: Drawing) -> float:
    chosen, board = drawing.chosen, drawing.board
    names = {drawing.text(chosen.name_of(entry), 28) for entry in board.entries}
    rows = (0.24 + 0.15 * max(name.count("\n") for name in names)) * len(names)
    slant = 0.02 * min(60, max(len(chosen.name(each.label)) for each in board.scenarios))
    return 1.2 + slant + max(1.5, rows)


def draw_survival(axes: Axes, drawing: Drawing) -> None:
    """Colours compare with choosing at random or, without that row, with the worst entry."""
    board, chosen = drawing.board, drawing.chosen
    means: dict[str, dict[str, float]] = {}
    names, is_first = {}, set()
    for record in board.scenarios:
        for entry, rank, _ in board.rankings[record.label].places:
            name = board.names[entry]
            means.setdefault(record.label, {})[name] = entry.final(record.headline).mean()
            names[name] = chosen.name_of(entry)
            is_first |= {(name, record.label)} if rank == 1 and not board.rank_by else set()
    regret = pd.DataFrame(means)
    has_yardstick = _YARDSTICK in regret.index and regret.loc[_YARDSTICK].notna().all()
    yardstick = regret.loc[_YARDSTICK] if has_yardstick else regret.max()
    shares = (regret / yardstick.where(yardstick > 0, 1)).clip(_LEAST_SHARE, 1)
    order = np.log(shares).mean(axis=1).sort_values(kind="stable").index
    regret, shares = regret.loc[order], shares.loc[order]

    image = axes.imshow(shares, cmap="magma_r", norm=LogNorm(_LEAST_SHARE, 1), aspect="auto")
    for (row, column), value in np.ndenumerate(regret.to_numpy()):
        axes.text(
            column,
            row,
            "-" if np.isnan(value) else compact(value),
            color="white" if shares.iat[row, column] > 0.02 else "black",
            fontweight="bold" if (order[row], regret.columns[column]) in is_first else "normal",
            fontsize=min(7.5, 12 * axes.bbox.width / axes.figure.dpi / regret.shape[1]),
            ha="center",
            va="center",
        )
    labels = [
        drawing.text(chosen.name(each.label), 24) + " (dynamic)" * each.changes
        for each in board.scenarios
    ]
    axes.set_xticks(range(len(labels)), labels, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(order)), [drawing.text(names[name], 28) for name in order])
    measures = {spelt(each.headline).removeprefix("dynamic ") for each in board.scenarios}
    legend = "; bold is first, or tied for it" * bool(is_first)
    axes.set_title(f"Mean {' or '.join(sorted(measures))}{legend}")
    axes.grid(False)
    axes.figure.colorbar(
        image,
        ax=axes,
        label=f"share of {'random' if has_yardstick else 'the worst entry'}'s",
        format=FuncFormatter(lambda share, _: f"{100 * share:g}%"),
    )
