"""The "survival" figure: one heat map of all policies on all scenarios.

It shows which policies survive which conditions. Each cell holds a policy's mean on a scenario.
Scenarios differ in scale, so a cell's colour is that mean as a share of a baseline on the same
scenario. The baseline is the policy `random` or, if that did not play them all, the worst entry.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import FuncFormatter

from evaluation.report.panels import Drawing
from evaluation.report.text import format_compact, in_words
from evaluation.results.frames import Results

_BASELINE_POLICY = "random"
# The colours run from this share of the baseline up to all of it.
_MIN_SHARE = 1e-3
# A cell above this share is dark, so its text is white.
_DARK_SHARE = 0.02
# Names wrap at these numbers of characters.
_POLICY_WIDTH = 28
_SCENARIO_WIDTH = 24


def survival_height(drawing: Drawing) -> float:
    """Return the height in inches that the heat map needs, with its slanted labels below it."""
    board = drawing.board
    names = {drawing.text(drawing.name_of(entry), _POLICY_WIDTH) for entry in board.entries}
    extra_lines = max(name.count("\n") for name in names)
    rows_height = (0.24 + 0.15 * extra_lines) * len(names)

    longest_label = max(len(drawing.chosen.name(scenario.label)) for scenario in board.scenarios)
    labels_height = 0.02 * min(60, longest_label)
    return 1.2 + labels_height + max(1.5, rows_height)


def draw_survival(axes: Axes, drawing: Drawing) -> None:
    """Draw the heat map, with policies as rows, the best first, and scenarios as columns."""
    board = drawing.board
    means = _mean_table(board)
    has_random = _BASELINE_POLICY in means.index and means.loc[_BASELINE_POLICY].notna().all()
    baseline = means.loc[_BASELINE_POLICY] if has_random else means.max()
    shares = (means / baseline.where(baseline > 0, 1)).clip(_MIN_SHARE, 1)

    # The policies are sorted by the geometric mean of their shares.
    policies = np.log(shares).mean(axis=1).sort_values(kind="stable").index
    means = means.loc[policies]
    shares = shares.loc[policies]

    image = axes.imshow(shares, cmap="magma_r", norm=LogNorm(_MIN_SHARE, 1), aspect="auto")
    winners = _winners(board)
    _write_means(axes, means, shares, winners)
    _label_ticks(axes, drawing, list(policies))

    measures = {
        in_words(scenario.headline).removeprefix("dynamic ") for scenario in board.scenarios
    }
    title = f"Mean {' or '.join(sorted(measures))}"
    if winners:
        title += "; bold is first, or tied for it"
    axes.set_title(title)
    axes.grid(False)

    baseline_name = _BASELINE_POLICY if has_random else "the worst entry"
    axes.figure.colorbar(
        image,
        ax=axes,
        label=f"share of {baseline_name}'s",
        format=FuncFormatter(lambda share, _: f"{100 * share:g}%"),
    )


def _mean_table(board: Results) -> pd.DataFrame:
    """Return each policy's mean, by name, of each scenario's own measure. It is NaN if unplayed."""
    columns = {}
    for scenario in board.scenarios:
        entries = [place.entry for place in board.rankings[scenario.label].places]
        columns[scenario.label] = {
            board.names[entry]: entry.final(scenario.headline).mean() for entry in entries
        }
    return pd.DataFrame(columns)


def _winners(board: Results) -> set[tuple[str, str]]:
    """Return the policy's name and the scenario's label for each entry that ranks first."""
    # With `rank_by`, the ranks may be of another measure than the map shows, so none is marked.
    if board.rank_by:
        return set()

    winners = set()
    for label, ranking in board.rankings.items():
        for place in ranking.places:
            if place.rank == 1:
                winners.add((board.names[place.entry], label))
    return winners


def _write_means(
    axes: Axes, means: pd.DataFrame, shares: pd.DataFrame, winners: set[tuple[str, str]]
) -> None:
    """Write each mean into its cell, in bold for the winners, and small enough to fit."""
    n_scenarios = means.shape[1]
    font_size = min(7.5, 12 * axes.bbox.width / axes.figure.dpi / n_scenarios)
    for (row, column), mean in np.ndenumerate(means.to_numpy()):
        is_winner = (means.index[row], means.columns[column]) in winners
        axes.text(
            column,
            row,
            format_compact(mean),
            color="white" if shares.iat[row, column] > _DARK_SHARE else "black",
            fontweight="bold" if is_winner else "normal",
            fontsize=font_size,
            ha="center",
            va="center",
        )


def _label_ticks(axes: Axes, drawing: Drawing, policies: list[str]) -> None:
    """Label the columns with the scenarios, and the rows with these policies."""
    board = drawing.board
    column_labels = []
    for scenario in board.scenarios:
        label = drawing.text(drawing.chosen.name(scenario.label), _SCENARIO_WIDTH)
        column_labels.append(f"{label} (dynamic)" if scenario.changes else label)
    axes.set_xticks(
        range(len(column_labels)), column_labels, rotation=35, ha="right", rotation_mode="anchor"
    )

    shown_names = {}
    for ranking in board.rankings.values():
        for place in ranking.places:
            shown_names[board.names[place.entry]] = drawing.name_of(place.entry)
    row_labels = [drawing.text(shown_names[policy], _POLICY_WIDTH) for policy in policies]
    axes.set_yticks(range(len(row_labels)), row_labels)
