"""The network's luck. Each draw has an address, so every policy meets the same faults."""

import math

from fmab_gym.arrays import Bools
from fmab_gym.compiled.jit import entry_kernel, inner_kernel
from fmab_gym.compiled.streams import draw, to_uniform
from fmab_gym.network.post import Post
from fmab_gym.problem.faults import GEOMETRIC

_HUGE = 1e30


@entry_kernel
def draw_presence(key: int, absence: float, block: int, present: Bools) -> None:
    """Who is there in one block of `outage` rounds."""
    block_key = draw(key, block)
    for agent in range(len(present)):
        present[agent] = to_uniform(draw(block_key, agent)) >= absence


@inner_kernel
def edge_is_up(post: Post, round_: int, one: int, other: int) -> bool:
    if post.link_failure == 0:
        return True
    edge = min(one, other) * post.n_agents + max(one, other)
    return to_uniform(draw(draw(post.link_key, round_), edge)) >= post.link_failure


@inner_kernel
def is_lost(post: Post, luck: int) -> bool:
    return post.loss > 0 and to_uniform(draw(luck, 0)) < post.loss


@inner_kernel
def draw_delay(post: Post, luck: int) -> int:
    if post.delay_spread == 0:
        return post.least_delay
    chance = to_uniform(draw(luck, 1))
    if post.delay_law == GEOMETRIC:
        return int(-math.log1p(-chance) / math.log1p(1 / post.delay_spread))
    return post.least_delay + int(chance * post.delay_spread)


@inner_kernel
def garbled(luck: int, position: int) -> float:
    """NaN half of the time, and otherwise huge, with either sign."""
    bits = draw(luck, position)
    return math.nan if bits & 1 else _HUGE if bits & 2 else -_HUGE
