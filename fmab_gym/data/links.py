"""A graph's links as its file has them, and the matching of their nodes to agents.

A node is the text that the file has for it. It may stand for an agent in three ways:

    Reading   The agents       The nodes    Agent 0 is the node
    label     Oak, Elm, Ash    their names  Oak
    index     any three        0, 1, 2      0
    index     any three        1, 2, 3      1, since the nodes are exactly 1 to N
    order     have no labels   10, 20, 35   10, the first that is listed or else in sorted order

If the nodes fit as labels and as indexes, and the two give different links, the user is asked.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym.arrays import Ints
from fmab_gym.data.cells import clean_labels, natural_order
from fmab_gym.problem.graph import graph_from_edges, unreachable_agents

# This gives the agent that each node stands for.
_Reading = dict[str, int]


class Links(NamedTuple):
    """The links in a file.

    Attributes:
        ends: Two columns of nodes, with a row for each link. If the links are a table's rows, the
            index and the columns are their numbers in the file.
        unused: What else the file says of its links, such as weights, for a warning.
        nodes: All the nodes in the file's order, if it lists them.
    """

    ends: pd.DataFrame
    unused: list[str]
    nodes: Sequence[str] = ()


class NodesError(FMABError):
    """The ends that were read are not the agents, so the header or the columns may be others."""


def count_nodes(ends: pd.DataFrame) -> int:
    """Return the number of distinct values in some columns."""
    return len(set(ends.to_numpy().ravel()))


def is_connected(n_nodes: int, edges: Any) -> bool:
    """Return whether these pairs of indexes join all the nodes."""
    return len(unreachable_agents(graph_from_edges(n_nodes, edges))) == 0


def as_agent_pairs(
    links: Links, path: Path, n_agents: int, labels: Sequence[str] | None, by: str | None
) -> Ints:
    """Return each link as a pair of agents' indexes.

    Args:
        links: The file's links.
        path: The file, for messages.
        n_agents: The number of agents.
        labels: The agents' labels, if they have any.
        by: "label" or "index", if the user said what the nodes are.

    Raises:
        NodesError: If the nodes are not the agents.
        FMABError: If they may be labels or indexes, and it matters which.
    """
    ends = clean_labels(links.ends.to_numpy().ravel())
    # This dict serves as an ordered set.
    nodes = dict.fromkeys(links.nodes or sorted(set(ends), key=natural_order))
    readings = _readings(set(nodes), n_agents, labels, by)

    if not labels:
        if len(nodes) != n_agents:
            raise _wrong_count_error(list(nodes), ends, path, n_agents)
        if "index" in readings and readings["index"].keys() != nodes.keys():
            readings = {"order": {node: agent for agent, node in enumerate(nodes)}}

    results = []
    for reading in readings.values():
        if nodes.keys() <= reading.keys():
            results.append([reading[end] for end in ends])
    if len(results) > 1 and results[0] != results[1]:
        raise FMABError(
            f"the numbers in {path} may be labels or indexes: add ,by=label or ,by=index"
        )
    if results:
        return np.array(results[0], np.int64).reshape(-1, 2)

    # The reading that knows the most nodes is likely the intended one, so its failure is reported.
    closest = max(readings.values(), key=lambda reading: len(nodes.keys() & reading.keys()))
    candidates = [*ends, *nodes]
    position = next(index for index, node in enumerate(candidates) if node not in closest)
    agents = shortlist(labels or range(n_agents))
    raise NodesError(
        f"{_locate_end(links, path, position)}: {candidates[position]!r} is not an agent ({agents})"
    )


def _readings(
    nodes: set[str], n_agents: int, labels: Sequence[str] | None, by: str | None
) -> dict[str, _Reading]:
    """Return the readings to try, of "label" and "index"."""
    # Every agent of a connected graph is on an edge, so numbering from 1 shows itself.
    counts_from_one = nodes == {str(agent + 1) for agent in range(n_agents)}
    first_index = 1 if counts_from_one else 0
    readings = {
        "label": {label: agent for agent, label in enumerate(labels or ())},
        "index": {str(agent + first_index): agent for agent in range(n_agents)},
    }

    if by is not None:
        by = validate.choice("by", by, readings)
        return {by: readings[by]}
    if counts_from_one and nodes <= readings["label"].keys():
        return {"label": readings["label"]}
    return readings


def _wrong_count_error(nodes: list[str], ends: list[str], path: Path, n_agents: int) -> NodesError:
    """Return the error for too many or too few nodes. It advises resizing only if that may work."""
    problem = (
        f"{path} has {len(nodes):,} nodes ({shortlist(nodes)}), but there are {n_agents:,} agents"
    )
    if nodes and is_connected(len(nodes), pd.Index(nodes).get_indexer(ends)):
        return NodesError(f"{problem}. For a drawn scenario, give --n-agents {len(nodes)}")
    return NodesError(f"{problem}, and its links do not connect those nodes")


def _locate_end(links: Links, path: Path, position: int) -> str:
    """Return the file and, for a table's link, the cell at a position in the flattened ends."""
    has_numbered_columns = isinstance(links.ends.columns[0], int | np.integer)
    if links.nodes or not has_numbered_columns:
        return str(path)
    link, end = divmod(position, 2)
    return f"{path}, row {links.ends.index[link]}, column {links.ends.columns[end]}"
