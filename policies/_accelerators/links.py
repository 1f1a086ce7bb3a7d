"""A graph with perfect links, across which all agents' values go at once.

No message is made. A kernel reads the neighbours' rows of a table directly, and charges the ledger
for the messages that would have carried them. A link is one direction of an edge.
"""

from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.ledger import UPLOADS, charge
from policies.interface.policy import Policy

BITS_PER_SCALAR = 64.0


class Links(NamedTuple):
    """The problem's graph and the run's ledger, in a form that a kernel can read.

    Attributes:
        n_agents: The number of agents N.
        is_complete: Whether every pair has an edge. The links are then not listed.
        n_links: The number of links, which is twice the number of edges.
        starts: Where each agent's links begin: its neighbours are
            `targets[starts[i] : starts[i + 1]]`.
        sources: The agent at which each link starts.
        targets: The agent at which each link ends.
        ledger: The run's counts of what was sent.
    """

    n_agents: int
    is_complete: bool
    n_links: int
    starts: Ints
    sources: Ints
    targets: Ints
    ledger: Floats


def links_of(policy: Policy) -> Links:
    """Return the links of the run for which a policy was just reset."""
    graph = policy.problem.graph
    starts, sources, targets = graph.adjacency
    return Links(
        n_agents=graph.n_agents,
        is_complete=graph.is_complete,
        n_links=2 * graph.n_edges,
        starts=starts,
        sources=sources,
        targets=targets,
        ledger=policy.channel.ledger,
    )


@inner_kernel
def charge_agents(ledger: Floats, round_: int, messages: int, scalars: float) -> None:
    """Count agents' messages that hold `scalars` numbers in all.

    Each is on a link of its own, and so is also an upload.
    """
    charge(ledger, round_, float(messages), scalars, BITS_PER_SCALAR * scalars, by_server=False)
    ledger[UPLOADS] += messages


@inner_kernel
def combine(links: Links, values: Floats, received: Floats, adds: bool) -> None:
    """Fill row i of `received` from the rows of `values` that belong to agent i's neighbours.

    Each entry is their sum if `adds`, and otherwise their minimum.
    """
    for column in range(values.shape[1]):
        if links.is_complete:
            _combine_all_others(values, column, received, adds)
        else:
            _combine_neighbours(links, values, column, received, adds)


@inner_kernel
def _combine_neighbours(
    links: Links, values: Floats, column: int, received: Floats, adds: bool
) -> None:
    """Fill one column of `received` with the sum or minimum over each agent's listed links."""
    for agent in range(len(values)):
        result = 0.0 if adds else np.inf
        for link in range(links.starts[agent], links.starts[agent + 1]):
            value = values[links.targets[link], column]
            result = result + value if adds else min(result, value)
        received[agent, column] = result


@inner_kernel
def _combine_all_others(values: Floats, column: int, received: Floats, adds: bool) -> None:
    """Fill one column of `received` with the sum or minimum over all other agents, in O(N)."""
    neutral = 0.0 if adds else np.inf

    # The forward pass gives each agent the result for the agents before it.
    before = neutral
    for agent in range(len(values)):
        value = values[agent, column]
        received[agent, column] = before
        before = before + value if adds else min(before, value)

    # The backward pass combines that with the result for the agents after it.
    after = neutral
    for agent in range(len(values) - 1, -1, -1):
        value = values[agent, column]
        before = received[agent, column]
        received[agent, column] = before + after if adds else min(before, after)
        after = after + value if adds else min(after, value)
