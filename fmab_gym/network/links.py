"""The channel, compiled. Every message, from Python or from a kernel, is counted here."""

from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import AnyArray, Array, Floats, Ints
from fmab_gym.compiled.jit import array_kernel, kernel
from fmab_gym.compiled.streams import draw
from fmab_gym.support.errors import ChannelError

COUNTS = ("syncs", "messages", "scalars", "bits")
SYNCS, MESSAGES, SCALARS, BITS, ROUND, LAST_SYNC, HOPS = range(7)
SUM, MEAN, MAX, MIN = range(4)

NO_SERVER = 'upload and download need the class attribute communication = "server"'
NO_GRAPH = 'exchange needs the class attribute communication = "neighbours"'


class Links(NamedTuple):
    has_server: bool
    has_graph: bool
    n_agents: int
    is_complete: bool
    n_links: int  # directed
    starts: Ints  # agent i's neighbours are targets[starts[i] : starts[i + 1]]
    sources: Ints
    targets: Ints
    # Floats are exact to 9e15 and cannot wrap: bits on a large complete graph outgrow int64.
    ledger: Floats
    # A digest of all that each agent, then the server, has received. Empty outside a check.
    trace: Ints


@kernel
def charge(links: Links, messages: float, scalars: float, bits: float) -> None:
    """Count `scalars` numbers in all, of `bits` each, sent in `messages` messages."""
    ledger = links.ledger
    if not bits >= 1:
        raise ChannelError("bits must be at least 1")
    if messages > 0 and ledger[LAST_SYNC] != ledger[ROUND]:
        ledger[LAST_SYNC] = ledger[ROUND]
        ledger[SYNCS] += 1
    ledger[MESSAGES] += messages
    ledger[SCALARS] += scalars
    ledger[BITS] += scalars * bits


@kernel
def witness(links: Links, receiver: int, values: Array) -> None:
    """Fold what `receiver` got into its trace."""
    for value in values.flat:
        links.trace[receiver] = draw(links.trace[receiver], np.float64(value).view(np.int64))  # type: ignore[arg-type]


@kernel
def record_upload(links: Links, values: Array, bits: int) -> None:
    if not links.has_server:
        raise ChannelError(NO_SERVER)
    if len(values) > links.n_agents:
        raise ChannelError("upload takes a row per sender, but got more rows than there are agents")
    charge(links, len(values), values.size, bits)
    if len(links.trace):
        witness(links, links.n_agents, values)


@kernel
def record_download(links: Links, value: Array, bits: int) -> None:
    if not links.has_server:
        raise ChannelError(NO_SERVER)
    charge(links, links.n_agents, float(links.n_agents) * value.size, bits)
    for agent in range(len(links.trace) - 1):
        witness(links, agent, value)


@kernel
def record_hop(links: Links, messages: float, scalars: float, bits: int) -> None:
    if not links.has_graph:
        raise ChannelError(NO_GRAPH)
    charge(links, messages, scalars, bits)
    links.ledger[HOPS] += 1


@array_kernel
def upload(links: Links, values: AnyArray, bits: int = 64) -> AnyArray:
    """Take each row of `values` from its agent to the server, and return what arrives."""
    record_upload(links, values, bits)
    return values


@array_kernel
def download(links: Links, value: AnyArray, bits: int = 64) -> AnyArray:
    """Take an array from the server to every agent, and return what arrives."""
    record_download(links, value, bits)
    return value


@kernel
def exchange(
    links: Links, values: Floats, reduce: int, received: Floats, bits: int = 64, rides: bool = False
) -> None:
    """Fill row i of `received` with i's neighbours' rows, combined by SUM, MEAN, MAX or MIN.

    An agent with no neighbour gets 0 for SUM and otherwise its own row. With `rides`, the values
    travel in the messages of this round's earlier exchange.
    """
    n_agents, width = values.shape
    record_hop(links, 0 if rides else links.n_links, float(links.n_links) * width, bits)
    for column in range(width):
        if links.is_complete and n_agents > 1:
            _combine_all_others(values, column, reduce, received)
        else:
            _combine_neighbours(links, values, column, reduce, received)
    for agent in range(len(links.trace) - 1):
        if links.is_complete or links.starts[agent] < links.starts[agent + 1]:
            witness(links, agent, received[agent])


@kernel
def _combine_neighbours(
    links: Links, values: Floats, column: int, reduce: int, received: Floats
) -> None:
    for agent in range(len(values)):
        start, stop = links.starts[agent], links.starts[agent + 1]
        if start == stop:
            received[agent, column] = 0.0 if reduce == SUM else values[agent, column]
            continue
        result = values[links.targets[start], column]
        for link in range(start + 1, stop):
            value = values[links.targets[link], column]
            if reduce == MAX:
                result = max(result, value)
            elif reduce == MIN:
                result = min(result, value)
            else:
                result += value
        received[agent, column] = result / (stop - start) if reduce == MEAN else result


@kernel
def _combine_all_others(values: Floats, column: int, reduce: int, received: Floats) -> None:
    """In O(N): combine everyone before each agent, then everyone after it."""
    n_agents = len(values)
    sign = -1.0 if reduce == MIN else 1.0
    adds = reduce <= MEAN
    before = after = 0.0 if adds else -np.inf
    for agent in range(n_agents):
        received[agent, column] = before
        value = sign * values[agent, column]
        before = before + value if adds else max(before, value)
    for agent in range(n_agents - 1, -1, -1):
        before, value = received[agent, column], sign * values[agent, column]
        result = before + after if adds else sign * max(before, after)
        received[agent, column] = result / (n_agents - 1) if reduce == MEAN else result
        after = after + value if adds else max(after, value)


@kernel
def pick_edge(links: Links, first_draw: float, second_draw: float) -> tuple[int, int]:
    """A uniformly random edge, from two uniform draws. The graph must have one."""
    if links.is_complete:
        one, other = int(first_draw * links.n_agents), int(second_draw * (links.n_agents - 1))
        return one, other + (other >= one)
    link = int(first_draw * links.n_links)
    return links.sources[link], links.targets[link]


@kernel
def swap(links: Links, values: Floats, one: int, other: int, received: Floats) -> None:
    """Exchange rows across one edge: `one` gets received[0], and `other` received[1]."""
    width = values.shape[1]
    record_hop(links, 2, 2 * width, 64)
    for column in range(width):
        received[0, column], received[1, column] = values[other, column], values[one, column]
    if len(links.trace):
        witness(links, one, received[0])
        witness(links, other, received[1])
