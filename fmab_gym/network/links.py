"""The team channel, compiled: whole rows cross at once, on links that never fail."""

from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import AnyArray, Array, Floats, Ints
from fmab_gym.compiled.jit import array_kernel, entry_kernel, inner_kernel
from fmab_gym.network.ledger import HOPS, PLAYED, charge
from fmab_gym.network.witness import witness
from fmab_gym.support.errors import ChannelError

SUM, MEAN, MAX, MIN = range(4)
UP, DOWN, ACROSS = range(3)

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
    clock: Ints
    ledger: Floats
    digests: Ints  # empty outside a check
    calls: (
        Floats  # how many, then rows of a route, messages, scalars and bits; empty outside a trace
    )


@inner_kernel
def _charge(links: Links, messages: float, scalars: float, bits: int, route: int) -> None:
    if not bits >= 1:
        raise ChannelError("bits must be at least 1")
    charge(links.ledger, links.clock[PLAYED] + 1, messages, scalars, scalars * bits, route == DOWN)
    if len(links.calls):
        links.calls[0, 0] += 1
        if links.calls[0, 0] == len(links.calls):
            raise ChannelError("too many calls of the channel in one round to trace")
        call = links.calls[int(links.calls[0, 0])]
        call[0], call[1], call[2], call[3] = route, messages, scalars, scalars * bits


@entry_kernel
def record_upload(links: Links, values: Array, bits: int) -> None:
    if not links.has_server:
        raise ChannelError(NO_SERVER)
    if len(values) > links.n_agents:
        raise ChannelError("upload takes a row per sender, but got more rows than there are agents")
    _charge(links, float(len(values)), float(values.size), bits, UP)
    if len(links.digests):
        witness(links.digests, links.n_agents, values)


@entry_kernel
def record_download(links: Links, value: Array, bits: int) -> None:
    if not links.has_server:
        raise ChannelError(NO_SERVER)
    _charge(links, float(links.n_agents), float(links.n_agents) * value.size, bits, DOWN)
    for agent in range(len(links.digests) - 1):
        witness(links.digests, agent, value)


@entry_kernel
def record_hop(links: Links, messages: float, scalars: float, bits: int) -> None:
    if not links.has_graph:
        raise ChannelError(NO_GRAPH)
    _charge(links, float(messages), float(scalars), bits, ACROSS)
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


@entry_kernel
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
    for agent in range(len(links.digests) - 1):
        if links.is_complete or links.starts[agent] < links.starts[agent + 1]:
            witness(links.digests, agent, received[agent])


@inner_kernel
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


@inner_kernel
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
