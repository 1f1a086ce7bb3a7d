"""Advice for a table of links whose ends are not the agents, found by trying other layouts."""

from collections.abc import Callable
from itertools import combinations

import pandas as pd

from fmab_gym.data.edge_tables import Layout

# The ends are looked for among this many columns at the left.
_MOST_COLUMNS = 6
# Titles and headings add this many cells, at most, to two columns of nodes.
_MOST_HEADINGS = 10
# The advice offers at most this many layouts.
_MOST_CHOICES = 3


def layout_advice(
    cells: pd.DataFrame, failed: Layout, n_agents: int, works: Callable[[Layout], bool]
) -> str:
    """Return the sentence to add to an error, or "" if no other layout can help.

    Args:
        cells: The table, with its columns numbered as in the file.
        failed: The options that failed. Only those that it leaves open are advised.
        n_agents: The number of nodes that the graph must have.
        works: Tells whether a layout gives a connected graph of the agents.
    """
    may_add_header = failed.header is None
    if may_add_header and works(failed._replace(header=True)):
        return ". If its first row is a header, add ,header=true"
    if failed.source is not None or cells.shape[1] <= 2:
        return ""

    choices = []
    for source, target in _possible_ends(cells, n_agents):
        options = f",source={source},target={target}"
        if works(Layout(header=failed.header, source=source, target=target)):
            choices.append(options)
        elif may_add_header and works(Layout(header=True, source=source, target=target)):
            choices.append(f",header=true{options}")
        if len(choices) == _MOST_CHOICES:
            break

    if not choices:
        return ""
    return f". If other columns hold the ends, add {' or '.join(choices)}"


def _possible_ends(cells: pd.DataFrame, n_agents: int) -> list[tuple[int, int]]:
    """Return the pairs of columns with about as many values as there are agents, nearest first."""
    values = {column: set(cells[column]) for column in cells.columns[:_MOST_COLUMNS]}
    pairs = []
    for source, target in combinations(values, 2):
        n_values = len(values[source] | values[target])
        if n_agents <= n_values <= n_agents + _MOST_HEADINGS:
            pairs.append((source, target))
    return sorted(pairs, key=lambda pair: pair[1] - pair[0])
