"""The random draws behind lost and late messages, failed links, absent agents and garbled values.

Each draw is a pure function of its address, such as a round and an edge (see `fmab_gym.streams`).
Every policy therefore meets the same faults, whatever else it sends.
"""

import math

from fmab_gym._jit.jit import entry_kernel, inner_kernel
from fmab_gym.arrays import Bools, Floats
from fmab_gym.network.state import LINK_KEY, Network
from fmab_gym.problem.faults import GEOMETRIC
from fmab_gym.streams import draw, to_uniform

# An attempt to send a message to a receiver has a key, and uses these two of its draws.
_LOSS_DRAW, _DELAY_DRAW = range(2)
_HUGE = 1e30


@entry_kernel
def draw_presence(key: int, absence: Floats, block: int, present: Bools) -> None:
    """Fill in which agents are present in a block of rounds, given each one's chance of absence."""
    block_key = draw(key, block)
    for agent in range(len(present)):
        present[agent] = to_uniform(draw(block_key, agent)) >= absence[agent]


@inner_kernel
def edge_is_up(network: Network, round_: int, agent: int, other: int) -> bool:
    """Return whether the edge between two agents works in a round. Both directions agree."""
    if network.link_failure == 0:
        return True
    edge = min(agent, other) * network.n_agents + max(agent, other)
    round_key = draw(network.keys[LINK_KEY], round_)
    return to_uniform(draw(round_key, edge)) >= network.link_failure


@inner_kernel
def is_lost(network: Network, attempt_key: int) -> bool:
    """Return whether the attempt that has this key is lost."""
    return network.loss > 0 and to_uniform(draw(attempt_key, _LOSS_DRAW)) < network.loss


@inner_kernel
def draw_delay(network: Network, attempt_key: int) -> int:
    """Return the number of rounds by which the attempt that has this key is delayed."""
    if network.delay_spread == 0:
        return network.least_delay
    uniform = to_uniform(draw(attempt_key, _DELAY_DRAW))
    if network.delay_law == GEOMETRIC:
        # This inverts P(delay >= k) = (1 + 1 / mean)^-k.
        return int(-math.log1p(-uniform) / math.log1p(1 / network.delay_spread))
    return network.least_delay + int(uniform * network.delay_spread)


@inner_kernel
def garbage_value(key: int, position: int) -> float:
    """Return what a garbling liar sends: NaN half of the time, or a huge value of either sign."""
    bits = draw(key, position)
    if bits & 1:
        return math.nan
    return _HUGE if bits & 2 else -_HUGE
