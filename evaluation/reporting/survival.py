"""One picture of a whole suite: which policy survives what."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from evaluation.reporting.style import new_figure, shown
from evaluation.reporting.text import compact
from evaluation.standings import Standings, as_drawn

_YARDSTICK = "random"
_LEAST_SHARE = 1e-3


def survival_figure(board: Standings) -> Figure:
    """Colours compare with choosing at random or, without that row, with the worst entry."""
    summary, scenarios = as_drawn(board.summary()), board.scenarios
    labels = [scenario.label for scenario in scenarios]
    regret = summary.pivot(index="policy", columns="scenario", values="regret")[labels]
    has_yardstick = _YARDSTICK in regret.index and regret.loc[_YARDSTICK].notna().all()
    yardstick = regret.loc[_YARDSTICK] if has_yardstick else regret.max()
    shares = (regret / yardstick.where(yardstick > 0, 1)).clip(_LEAST_SHARE, 1)
    order = np.log(shares).mean(axis=1).sort_values(kind="stable").index
    regret, shares = regret.loc[order], shares.loc[order]
    leaders = summary[summary["rank"].eq(1).fillna(False)]
    is_first = set(zip(leaders["policy"], leaders["scenario"], strict=True))

    with new_figure(1.5 + 0.26 * len(order)) as figure:
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="magma_r", norm=LogNorm(_LEAST_SHARE, 1), aspect="auto")
        for (row, column), value in np.ndenumerate(regret.to_numpy()):
            axes.text(
                column,
                row,
                "-" if np.isnan(value) else compact(value),
                color="white" if shares.iat[row, column] > 0.02 else "black",
                fontweight="bold" if (order[row], labels[column]) in is_first else "normal",
                fontsize=min(7.5, 75 / len(labels)),
                ha="center",
                va="center",
            )
        names = [shown(each.label, 24) + " (dynamic)" * each.changes for each in scenarios]
        axes.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(order)), [shown(policy, 28) for policy in order])
        axes.set_title("Mean regret; bold is first, or tied for it")
        axes.grid(False)
        label = f"share of {'random' if has_yardstick else 'the worst entry'}'s regret"
        figure.colorbar(
            image, label=label, format=FuncFormatter(lambda share, _: f"{100 * share:g}%")
        )
    return figure
