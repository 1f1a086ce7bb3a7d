"""What a team kernel is written with. See docs/writing-policies.md."""

from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.compiled.jit import inner_kernel, kernel, own_kernel
from fmab_gym.compiled.streams import draw
from fmab_gym.network import links as wire
from fmab_gym.network.links import MAX, MEAN, MIN, SUM, Links, download, upload
from fmab_gym.support.errors import ChannelError, FMABError
from policies.draws import best_and_ties, best_position, normal_in, uniform_in

__all__ = [
    "MAX",
    "MEAN",
    "MIN",
    "SUM",
    "View",
    "argmax",
    "commit",
    "download",
    "exchange",
    "kernel",
    "shared_argmax",
    "shared_normal",
    "shared_uniform",
    "uniform",
    "upload",
]


class View(NamedTuple):
    """What a kernel sees when it chooses. The arrays are read-only."""

    round: int  # the round being chosen for, from 1
    first: bool  # this is the run's first call
    broadcast_round: int
    agents_key: int
    shared_key: int
    counts: Ints  # (N, M)
    means: Floats  # (N, M)
    last_arm: Ints  # (N)
    last_reward: Floats  # (N)
    broadcast_counts: Ints  # (M) zero unless communication is "broadcast"
    broadcast_means: Floats  # (M) NaN unless communication is "broadcast"
    channel: Links
    committed: Bools


@inner_kernel
def uniform(view: View, agent: int, slot: int = 0) -> float:
    """An agent's own draw for this round: `policy.uniform(k)[agent, slot]` in plain Python."""
    return uniform_in(_key_of(view, agent), slot)


@inner_kernel
def shared_uniform(view: View, slot: int = 0) -> float:
    """A draw for this round that all agents share. Use each slot for one purpose."""
    return uniform_in(view.shared_key, slot)


@inner_kernel
def shared_normal(view: View, slot: int = 0) -> float:
    """The same, standard normal."""
    return normal_in(view.shared_key, slot)


@inner_kernel
def commit(view: View) -> None:
    """Keep this round's actions, in silence, to the horizon. The kernel is not called again."""
    view.committed[0] = True


@inner_kernel
def argmax(view: View, agent: int, scores: Floats) -> int:
    """The position of the best score. Ties go by the agent's draw in slot 0."""
    return _argmax(scores, _key_of(view, agent))


@inner_kernel
def shared_argmax(view: View, scores: Floats) -> int:
    """The same for agents that move together. Ties go by the shared draw in slot 0."""
    return _argmax(scores, view.shared_key)


@own_kernel(inline=False, allocates=True)
def exchange(
    links: Links, values: Floats, reduce: int, received: Floats, bits: int = 64, rides: bool = False
) -> None:
    """Fill row i of `received` with i's neighbours' rows, combined by SUM, MEAN, MAX or MIN.

    An agent with no neighbour gets 0 for SUM and otherwise its own row. With `rides`, the values
    travel in the messages of this round's earlier exchange.
    """
    if len(values) != links.n_agents:
        raise ChannelError("exchange needs values with one row for each agent")
    if len(received) < len(values) or received.shape[1] < values.shape[1]:
        raise ChannelError("exchange needs received to be as large as values")
    if reduce not in (SUM, MEAN, MAX, MIN):
        raise ChannelError("exchange reduces by SUM, MEAN, MAX or MIN")
    if received.size and not isinstance(received[0, 0], np.float64):
        raise ChannelError("exchange needs received to be a float64 matrix")
    # A copy, since `received` may be `values`, or overlap it.
    wire.exchange(links, values.astype(np.float64), reduce, received, bits, rides)


@inner_kernel
def _key_of(view: View, agent: int) -> int:
    if not 0 <= agent < len(view.counts):
        raise FMABError("agent must be from 0 to n_agents - 1")
    return draw(view.agents_key, agent)


@inner_kernel
def _argmax(scores: Floats, key: int) -> int:
    best, ties = best_and_ties(scores)
    if ties == 0:
        raise FMABError("argmax needs a score that is a number, but got none, or only NaN")
    return best if ties == 1 else best_position(scores, key)
