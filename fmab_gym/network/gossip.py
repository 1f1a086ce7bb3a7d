"""Reports with no server: an agent sends its neighbours the rows that are new since its last one.

Each agent keeps the newest row that has reached it from each other. In `relay.reported`, row
`agent * N + owner` has it, with the round after which its owner reported it, or NEVER.
"""

from typing import TYPE_CHECKING

import numpy as np

from fmab_gym._jit.jit import inner_kernel, own_kernel
from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.delivery import delivered, next_receiver
from fmab_gym.network.sending import live_neighbours, send
from fmab_gym.network.state import NEVER, NOBODY

if TYPE_CHECKING:
    from fmab_gym.network.broadcast import Relay


@own_kernel(inline=False, allocates=True)
def gossip(relay: "Relay") -> None:
    """All reports leave before any arrives, so a row moves one hop a round."""
    network, rows, (counts, means) = relay.network, relay.reported, relay.own
    n_agents, n_arms = counts.shape
    for agent in range(n_agents):
        if relay.reports[agent] and network.present[agent]:
            own = agent * n_agents + agent
            since = rows.rounds[own]
            rows.rounds[own] = rows.arrivals[own] = network.round
            for arm in range(n_arms):
                rows.counts[own, arm], rows.means[own, arm] = counts[agent, arm], means[agent, arm]
            _report(relay, agent, since)
            relay.heard.arrivals[agent] = network.round
        relay.reports[agent] = False
    while True:
        receiver = next_receiver(network)
        if receiver == NOBODY:
            break
        _take(relay, receiver)
    for agent in range(n_agents):
        if relay.heard.arrivals[agent] == network.round:
            _summarise(relay, agent)


@own_kernel(allocates=True)
def _report(relay: "Relay", agent: int, since: int) -> None:
    """Each row is M means, and M counts followed by its owner and its round."""
    rows, (n_agents, n_arms), size = relay.reported, relay.held.shape, 0
    values, integers = np.empty(n_agents * n_arms), np.empty(n_agents * (n_arms + 2), np.int64)
    for owner in range(n_agents):
        row, start = agent * n_agents + owner, size * (n_arms + 2)
        if rows.rounds[row] != NEVER and rows.arrivals[row] >= since:
            for arm in range(n_arms):
                values[size * n_arms + arm] = rows.means[row, arm]
                integers[start + arm] = rows.counts[row, arm]
            integers[start + n_arms], integers[start + n_arms + 1] = owner, rows.rounds[row]
            size += 1
    values, integers = values[: size * n_arms], integers[: size * (n_arms + 2)]
    for neighbour in live_neighbours(relay.network, agent):
        send(relay.network, agent, neighbour, values, integers, 0, 64, 64, False)


@inner_kernel
def _take(relay: "Relay", agent: int) -> None:
    message, rows, (n_agents, n_arms) = delivered(relay.network), relay.reported, relay.held.shape
    for position in range(len(message.values) // n_arms):
        integers = message.integers[position * (n_arms + 2) :]
        row, sent = agent * n_agents + integers[n_arms], integers[n_arms + 1]
        if sent > rows.rounds[row]:
            rows.rounds[row], rows.arrivals[row] = sent, relay.network.round
            relay.heard.arrivals[agent] = relay.network.round
            for arm in range(n_arms):
                rows.counts[row, arm] = integers[arm]
                rows.means[row, arm] = message.values[position * n_arms + arm]


@inner_kernel
def _summarise(relay: "Relay", agent: int) -> None:
    rows = relay.reported
    heard = relay.heard
    n_agents = len(relay.held)
    heard.rounds[agent], heard.sizes[agent] = relay.network.round, 0
    for owner in range(n_agents):
        heard.sizes[agent] += rows.rounds[agent * n_agents + owner] != NEVER
    summarise_reports(relay, agent * n_agents, heard.counts[agent], heard.means[agent])


@inner_kernel
def summarise_reports(relay: "Relay", first_row: int, largest: Ints, average: Floats) -> None:
    """Fill in each arm's largest count and average mean, over the agents that have been heard.

    The listener, an agent or the server, keeps its N rows of `relay.reported` from `first_row` on.
    """
    rows = relay.reported
    n_agents, n_arms = relay.held.shape
    for arm in range(n_arms):
        most = 0
        total = 0.0
        holders = 0
        for owner in range(n_agents):
            row = first_row + owner
            if rows.rounds[row] != NEVER and relay.held[owner, arm]:
                most = max(most, rows.counts[row, arm])
                total += rows.means[row, arm]
                holders += 1
        largest[arm] = most
        average[arm] = total / max(1, holders)
