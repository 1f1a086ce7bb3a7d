"""Flooding of running maxima: in each hop, every agent tells its neighbours the most it knows.

This is an `exchange` by MAX in every round, and is counted as one. On a complete graph everybody
hears the same, so one row stands for all agents and a hop costs O(M) instead of O(N M).
"""

from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Ints
from fmab_gym.compiled.jit import kernel
from fmab_gym.network.links import Links, record_hop, witness
from fmab_gym.problem.graph import Graph


class Relay(NamedTuple):
    known: Ints  # what each agent will send in the next hop
    heard: Ints  # the largest values that had reached it by the last hop


def make_relay(graph: Graph, width: int) -> Relay:
    shape = (1 if graph.is_complete else graph.n_agents, width)
    return Relay(np.zeros(shape, np.int64), np.zeros(shape, np.int64))


@kernel
def row_of(relay: Relay, agent: int) -> int:
    return agent if len(relay.known) > 1 else 0


@kernel
def post(relay: Relay, agent: int, column: int, value: int) -> None:
    """Let `agent` know a value of its own, to be sent from the next hop on."""
    row = row_of(relay, agent)
    relay.known[row, column] = max(relay.known[row, column], value)


@kernel
def hop(links: Links, relay: Relay) -> None:
    known, heard = relay.known, relay.heard
    n_rows, width = known.shape
    record_hop(links, links.n_links, float(links.n_links) * width, 64)
    if links.is_complete:
        for column in range(width):
            heard[0, column] = known[0, column]
    else:
        for link in range(links.n_links):
            agent, neighbour = links.sources[link], links.targets[link]
            for column in range(width):
                heard[agent, column] = max(heard[agent, column], known[neighbour, column])
        for agent in range(n_rows):
            for column in range(width):
                known[agent, column] = max(known[agent, column], heard[agent, column])
    for agent in range(len(links.trace) - 1):
        witness(links, agent, heard[row_of(relay, agent)])
