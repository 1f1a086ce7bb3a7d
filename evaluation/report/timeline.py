"""The figure of a trace: one run's pulls and messages on a timeline.

Both of its panels have a row for each agent, and share the axis of rounds. The upper one colours
each round by the arm that the agent pulled. The lower one draws each message from its sender to its
receiver, with a further row on top for the server.
"""

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import TICKDOWN, TICKUP
from matplotlib.ticker import FuncFormatter, MaxNLocator

from evaluation.report.lettering import wrap_label
from evaluation.report.style import new_figure
from fmab_gym._utils import validate
from fmab_gym.network.message import SERVER
from fmab_gym.problem.definition import Problem

# With more messages than this, each gets only a mark and no line.
_MAX_LINES = 2000
# With more marks of one kind than this, a sample of them is drawn.
_MAX_MARKS = 20_000
# About this many of the agents' rows are labelled.
_AGENT_TICKS = 8

_AGENT_COLOUR = "#0072B2"
_SERVER_COLOUR = "#E69F00"
_LOST_COLOUR = "#000000"


def timeline_figure(
    pulls: pd.DataFrame,
    messages: pd.DataFrame,
    problem: Problem,
    title: str,
    first: int,
    last: int | None,
) -> Figure:
    """Return the figure of a run's pulls and messages, over a range of its rounds.

    Args:
        pulls: A row for each pull, with its `round`, `agent` and `arm`.
        messages: A row for each message, with its `sender` and `receiver`, and the rounds in which
            it was `sent` and `arrived`. The last is missing if it did not arrive.
        problem: The problem that was played.
        title: What to call the run.
        first: The first round to show, from 1.
        last: The last round to show, or None for the horizon.
    """
    first = validate.whole("first", first, most=problem.horizon)
    if last is None:
        last = problem.horizon
    else:
        last = min(validate.whole("last", last, least=first), problem.horizon)
    pulls = pulls[pulls["round"].between(first, last)]
    messages = messages[messages["sent"].between(first, last)]

    pulls_title = f"{wrap_label(title, width=70)}: pulls"
    if problem.absence:
        pulls_title += "; white is away"

    with new_figure(height=5.4) as figure:
        pull_axes, message_axes = figure.subplots(2, sharex=True)
        _draw_pulls(pull_axes, pulls, problem, first, last)
        pull_axes.set_title(pulls_title)

        _draw_messages(message_axes, messages, problem.n_agents)
        message_axes.set(xlabel="round", xlim=(first - 0.5, last + 0.5))
        message_axes.xaxis.set_major_locator(MaxNLocator(integer=True))

        for axes in (pull_axes, message_axes):
            axes.grid(False)
            axes.set_ylabel("agent")
    return figure


def _draw_pulls(axes: Axes, pulls: pd.DataFrame, problem: Problem, first: int, last: int) -> None:
    """Draw a cell for each agent and round, in the colour of its arm, or white with no pull."""
    arms = np.full((problem.n_agents, last - first + 1), np.nan)
    arms[pulls["agent"], pulls["round"] - first] = pulls["arm"]

    image = axes.imshow(
        arms,
        cmap=_arm_colours(problem.n_arms),
        aspect="auto",
        interpolation="nearest",
        vmin=-0.5,
        vmax=problem.n_arms - 0.5,
        extent=(first - 0.5, last + 0.5, problem.n_agents - 0.5, -0.5),
    )
    axes.figure.colorbar(image, ax=axes, label="arm", ticks=MaxNLocator(10, integer=True))
    axes.set_yticks(_agent_ticks(problem.n_agents))


def _arm_colours(n_arms: int) -> Colormap:
    """Return a distinct colour for each arm or, for more arms than any palette has, a gradient."""
    if n_arms > 20:
        return matplotlib.colormaps["turbo"]
    palette = matplotlib.colormaps["tab10" if n_arms <= 10 else "tab20"]
    return ListedColormap(palette(np.arange(n_arms)))


def _agent_ticks(n_agents: int) -> list[int]:
    """Return the agents whose rows are labelled."""
    step = max(1, n_agents // _AGENT_TICKS)
    return list(range(0, n_agents, step))


def _draw_messages(axes: Axes, messages: pd.DataFrame, n_agents: int) -> None:
    """Draw each message as a mark at the agent's end and, if there are few, as a line too."""
    has_server = bool((messages[["sender", "receiver"]] == SERVER).any(axis=None))
    # The server's row has a negative number, which puts it about one tick above agent 0's.
    server_row = min(-1, round(-n_agents / _AGENT_TICKS))
    messages = messages.assign(
        sender=messages["sender"].replace(SERVER, server_row),
        receiver=messages["receiver"].replace(SERVER, server_row),
        arrived=messages["arrived"].astype(float),
    )
    delivered = messages.dropna()
    has_lines = len(messages) <= _MAX_LINES

    from_agents = delivered[delivered["sender"] >= 0]
    if has_lines:
        _draw_lines(axes, from_agents, _AGENT_COLOUR)
    _draw_marks(axes, from_agents[["sent", "sender"]], TICKUP, _AGENT_COLOUR)

    from_server = delivered[delivered["sender"] < 0]
    if has_lines:
        _draw_lines(axes, from_server, _SERVER_COLOUR)
    _draw_marks(axes, from_server[["arrived", "receiver"]], TICKDOWN, _SERVER_COLOUR)

    # Lost messages are drawn at the agent's end, since the server's row would not tell them apart.
    lost = messages[messages["arrived"].isna()]
    agents = lost["sender"].where(lost["sender"] >= 0, lost["receiver"])
    _draw_marks(axes, lost[["sent"]].assign(agent=agents), "x", _LOST_COLOUR)

    _add_message_legend(axes)
    top_row = server_row if has_server else 0
    axes.set(title=f"{len(messages):,} messages", ylim=(n_agents - 0.5, top_row - 0.5))
    ticks = _agent_ticks(n_agents)
    if has_server:
        ticks.insert(0, server_row)
    axes.set_yticks(ticks)
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda row, _: "server" if row < 0 else f"{row:.0f}")
    )


def _draw_lines(axes: Axes, messages: pd.DataFrame, colour: str) -> None:
    """Draw a line for each message, from its sender when sent to its receiver on arrival."""
    ends = messages[["sent", "sender", "arrived", "receiver"]].to_numpy(float)
    segments = list(ends.reshape(-1, 2, 2))
    axes.add_collection(LineCollection(segments, colors=colour, linewidths=0.5, alpha=0.6))


def _draw_marks(axes: Axes, points: pd.DataFrame, marker: str | int, colour: str) -> None:
    """Draw a marker at each distinct point, given as a column of rounds and a column of rows."""
    distinct = points.drop_duplicates()
    sample = distinct.sample(min(len(distinct), _MAX_MARKS), random_state=0)
    rounds, rows = sample.to_numpy().T
    axes.plot(rounds, rows, ls="", marker=marker, ms=3, mew=0.6, color=colour, rasterized=True)


def _add_message_legend(axes: Axes) -> None:
    handles = [
        Line2D([], [], color=_AGENT_COLOUR, ls="-"),
        Line2D([], [], color=_SERVER_COLOUR, ls="-"),
        Line2D([], [], color=_LOST_COLOUR, ls="", marker="x", markersize=4),
    ]
    labels = ["from an agent", "from the server", "did not arrive"]
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=7)
