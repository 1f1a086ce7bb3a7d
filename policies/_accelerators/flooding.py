"""Flooding of running maxima: in each hop, every agent tells its neighbours the most it knows.

Gossip-UCB spreads each arm's largest count like this. On the path a - b - c, a count that a learns
is heard by b after one hop, and by c after two.

On a complete graph everybody hears the same, so one row stands for all agents and a hop costs O(M)
instead of O(N M).
"""

from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Ints
from fmab_gym.problem.graph import Graph
from policies._accelerators.links import Links, charge_agents


class Flood(NamedTuple):
    """The maxima so far. Each table has a row for each agent, or just one on a complete graph.

    Attributes:
        known: What each agent will send in the next hop.
        heard: The largest values that had reached each agent by the last hop.
    """

    known: Ints
    heard: Ints


def make_flood(graph: Graph, n_columns: int) -> Flood:
    """Return a flood of `n_columns` maxima, all of which start at 0."""
    n_rows = 1 if graph.is_complete else graph.n_agents
    return Flood(
        known=np.zeros((n_rows, n_columns), np.int64),
        heard=np.zeros((n_rows, n_columns), np.int64),
    )


@inner_kernel
def row_of(flood: Flood, agent: int) -> int:
    """Return the row of the flood's tables that stands for an agent."""
    return agent if len(flood.known) > 1 else 0


@inner_kernel
def learn(flood: Flood, agent: int, column: int, value: int) -> None:
    """Let `agent` know a value of its own, to be sent from the next hop on."""
    row = row_of(flood, agent)
    flood.known[row, column] = max(flood.known[row, column], value)


@inner_kernel
def hop(links: Links, round_: int, flood: Flood) -> None:
    """Pass what each agent knows to its neighbours, and charge for a message on every link."""
    known = flood.known
    heard = flood.heard
    n_rows, n_columns = known.shape
    charge_agents(links.ledger, round_, links.n_links, float(links.n_links) * n_columns)

    if links.is_complete:
        for column in range(n_columns):
            heard[0, column] = known[0, column]
        return

    # All agents hear before any adds to what it knows, so a value moves only one hop.
    for link in range(links.n_links):
        agent = links.sources[link]
        neighbour = links.targets[link]
        for column in range(n_columns):
            heard[agent, column] = max(heard[agent, column], known[neighbour, column])
    for agent in range(n_rows):
        for column in range(n_columns):
            known[agent, column] = max(known[agent, column], heard[agent, column])
