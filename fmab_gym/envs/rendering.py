"""What an env's `render` returns: the pull counts and the regret of a run, as text or an image."""

from typing import Any

import numpy as np

from fmab_gym.arrays import Array
from fmab_gym.simulation.simulation import Simulation

RENDER_MODES = ["rgb_array", "ansi"]
_BAR_WIDTH = 40  # The most pulled arm's bar has this many characters.
_MOST_TICK_LABELS = 30


def render_run(simulation: Simulation, mode: str, run: int = 0) -> Any:
    """Return one run's state so far: a string in the mode "ansi", and otherwise an RGB image."""
    regret = simulation.regret(run)
    horizon = simulation.setting.problem.horizon
    title = f"round {simulation.rounds[run]:,} of {horizon:,}, regret {regret.static:,.2f}"
    counts = simulation.world.counts[run]
    agent_labels, arm_labels = simulation.labels(run)

    if mode == "ansi":
        return _render_text(title, counts.sum(axis=0), arm_labels)
    return _render_image(title, counts, regret.by_agent, agent_labels, arm_labels)


def _render_text(title: str, pulls_by_arm: Array, arm_labels: list[str]) -> str:
    """Return a bar chart of the team's pulls, with a line for each arm."""
    label_width = max(map(len, arm_labels))
    bar_lengths = np.round(_BAR_WIDTH * pulls_by_arm / max(1, pulls_by_arm.max())).astype(int)

    lines = [title]
    for label, bar_length, pulls in zip(arm_labels, bar_lengths, pulls_by_arm, strict=True):
        bar = "#" * bar_length
        lines.append(f"arm {label:>{label_width}} {bar:<{_BAR_WIDTH}} {pulls:,} pulls")
    return "\n".join(lines) + "\n"


def _render_image(
    title: str,
    counts: Array,
    regret_by_agent: Array,
    agent_labels: list[str],
    arm_labels: list[str],
) -> Array:
    """Return an image with a heat map of the counts, and each agent's regret beside its row."""
    # Matplotlib is slow to import, and most envs never draw.
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), dpi=100, layout="constrained")
    canvas: Any = FigureCanvasAgg(figure)
    pulls_axes, regret_axes = figure.subplots(1, 2, sharey=True, width_ratios=[2, 1])

    heat_map = pulls_axes.imshow(counts, aspect="auto", vmin=0)
    figure.colorbar(heat_map, ax=pulls_axes, label="pulls")
    pulls_axes.set(xlabel="arm", ylabel="agent")
    _label_ticks(pulls_axes.xaxis, arm_labels, rotation=90)
    _label_ticks(pulls_axes.yaxis, agent_labels, rotation=0)

    row_edges = np.arange(len(agent_labels) + 1) - 0.5
    regret_axes.stairs(regret_by_agent, row_edges, orientation="horizontal", fill=True)
    regret_axes.set(xlabel="regret", xlim=(0, None))

    figure.suptitle(title)
    canvas.draw()
    rgba = np.asarray(canvas.buffer_rgba())
    return rgba[..., :3].copy()


def _label_ticks(axis: Any, labels: list[str], rotation: int) -> None:
    """Put the labels on an axis, skipping some evenly if there are too many to read."""
    step = 1 + len(labels) // _MOST_TICK_LABELS
    ticks = range(0, len(labels), step)
    axis.set_ticks(ticks, labels[::step], parse_math=False, fontsize=7, rotation=rotation)
