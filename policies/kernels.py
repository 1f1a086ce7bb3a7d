"""What a compiled policy is written with. See docs/writing-policies.md."""

from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Array, Bools, Floats, Ints
from fmab_gym.compiled.jit import allocating_kernel, kernel
from fmab_gym.compiled.streams import draw, to_normal, to_uniform
from fmab_gym.core.hints import unsigned
from fmab_gym.network import links as wire
from fmab_gym.network.links import MAX, MEAN, MIN, SUM, Links, download, upload
from fmab_gym.support.errors import ChannelError, FMABError
from policies.draws import agent_uniform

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


@kernel
def uniform(view: View, agent: int, slot: int = 0) -> float:
    """An agent's own draw for this round: `policy.uniform(k)[agent, slot]` in plain Python."""
    _check_agent(view, agent)
    return agent_uniform(view.agents_key, agent, _checked_slot(slot))


@kernel
def shared_uniform(view: View, slot: int = 0) -> float:
    """A draw for this round that all agents share. Use each slot for one purpose."""
    return to_uniform(draw(view.shared_key, _checked_slot(slot)))


@kernel
def shared_normal(view: View, slot: int = 0) -> float:
    """The same, standard normal."""
    return to_normal(draw(view.shared_key, _checked_slot(slot)))


@kernel
def commit(view: View) -> None:
    """Keep this round's actions, in silence, to the horizon. The kernel is not called again."""
    view.committed[0] = True


@kernel
def argmax(view: View, agent: int, scores: Floats) -> int:
    """The position of the best score. Ties go by the agent's draw in slot 0."""
    _check_agent(view, agent)
    best, ties = _best_and_ties(scores)
    return best if ties < 2 else _nth_tie(scores, best, int(uniform(view, agent, 0) * ties))


@kernel
def shared_argmax(view: View, scores: Floats) -> int:
    """The same for agents that move together. Ties go by the shared draw in slot 0."""
    best, ties = _best_and_ties(scores)
    return best if ties < 2 else _nth_tie(scores, best, int(shared_uniform(view, 0) * ties))


@allocating_kernel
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


@kernel
def _check_agent(view: View, agent: int) -> None:
    if not 0 <= agent < len(view.counts):
        raise FMABError("agent must be from 0 to n_agents - 1")


@kernel
def _checked_slot(slot: int) -> int:
    if slot < 0 or slot != int(slot):
        raise FMABError("slot must be a whole number of at least 0")
    return slot


@kernel
def _best_and_ties(scores: Floats) -> tuple[int, int]:
    # Two passes without branches beat one pass whose branches cannot be predicted.
    top = -np.inf
    for position in range(len(scores)):
        top = scores[position] if scores[position] > top else top
    best, ties = -1, 0
    for position in range(len(scores)):
        is_top = scores[position] == top
        best = position if is_top else best
        ties += is_top
    if ties == 0:
        raise FMABError("argmax needs a score that is a number, but got none, or only NaN")
    return best, ties


@kernel
def _nth_tie(scores: Floats, best: int, skip: int) -> int:
    for position in range(best):
        if scores[position] == scores[best]:
            if skip == 0:
                return position
            skip -= 1
    return best


@kernel
def random_arm_below(view: View, agent: int, floors: Ints, margin: int) -> int:
    """A random arm whose count + margin is below its floor, by the draw in slot 0; else -1."""
    counts = view.counts[agent]
    members = 0
    for arm in range(len(counts)):
        members += counts[arm] + margin < floors[arm]
    if members:
        skip = int(uniform(view, agent, 0) * members)
        for arm in range(len(counts)):
            if counts[arm] + margin < floors[arm]:
                if skip == 0:
                    return arm
                skip -= 1
    return -1


@kernel
def news_batches(view: View) -> int:
    """How many arms have news for each agent: all at first, then the one that it last pulled."""
    return int(view.counts.shape[1]) if view.first else 1


@kernel
def news_arm(view: View, batch: int, agent: int) -> int:
    return unsigned(batch if view.first else view.last_arm[agent])


@kernel
def column_mean(rows: Floats, column: int) -> float:
    total = 0.0
    for row in range(len(rows)):
        total += rows[row, column]
    return total / len(rows)


@kernel
def receive(kept: Array, arrived: Array) -> None:
    """Keep what the channel delivered. Slice assignment would allocate."""
    for position in range(len(arrived)):
        kept[position] = arrived[position]
