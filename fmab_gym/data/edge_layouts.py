"""Advice for a table of links whose ends are not the agents, found by trying other layouts."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import pandas as pd

_MOST_COLUMNS = 6
_MOST_HEADINGS = 10  # Titles and headings add this many cells, at most, to two columns of nodes.
_MOST_CHOICES = 3


class Layout(NamedTuple):
    """The options that say where a table has its links. None leaves one to be detected."""

    header: bool | None
    source: str | int | None
    target: str | int | None


def layout_advice(
    cells: pd.DataFrame, given: Layout, n_agents: int, works: Callable[[Layout], bool]
) -> str:
    """Return the sentence to add to an error, or "" if no other layout can help.

    Args:
        cells: The table, with its columns numbered as in the file.
        given: The options that failed. Only those that it leaves open are advised.
        n_agents: The number of nodes that the graph must have.
        works: Tells whether a layout gives a connected graph of the agents.
    """
    with_header = given._replace(header=True)
    if given.header is None and works(with_header):
        return ". If its first row is a header, add ,header=true"
    if given.source is not None or cells.shape[1] < 3:
        return ""
    choices = []
    for source, target in _possible_ends(cells, n_agents):
        pairs = f",source={source},target={target}"
        if works(given._replace(source=source, target=target)):
            choices.append(pairs)
        elif given.header is None and works(with_header._replace(source=source, target=target)):
            choices.append(f",header=true{pairs}")
        if len(choices) == _MOST_CHOICES:
            break
    if not choices:
        return ""
    return f". If other columns hold the ends, add {' or '.join(choices)}"


def _possible_ends(cells: pd.DataFrame, n_agents: int) -> list[tuple[int, int]]:
    """Return the pairs of columns with about as many values as there are agents, nearest first."""
    values = {column: set(cells[column]) for column in cells.columns[:_MOST_COLUMNS]}
    pairs = [
        (source, target)
        for source, target in combinations(values, 2)
        if n_agents <= len(values[source] | values[target]) <= n_agents + _MOST_HEADINGS
    ]
    return sorted(pairs, key=lambda pair: pair[1] - pair[0])
