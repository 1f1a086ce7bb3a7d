"""The compiled loop: many rounds of a compiled policy without returning to Python."""

from collections.abc import Callable
from functools import cache
from typing import Any

from fmab_gym.arrays import Floats, Ints
from fmab_gym.compiled.jit import specialise
from fmab_gym.core.dynamics import (
    BROADCAST_ROUND,
    ROUND,
    World,
    all_in_range,
    play_round,
    repeat_silently,
    tally_regret,
)
from policies.kernels import View

BAD_ACTION = -1

decide: Any = None  # stands for a policy's decider in the template below


@cache
def loop_for(decider: Any) -> Callable[..., int]:
    return specialise(_play, "decide", decider)


def _play(
    world: World,
    state: Any,
    view: View,
    actions: Ints,
    warm_up: int,
    broadcasts: bool,
    budget: int,
    checkpoints: Ints,
    reached: int,
    curve: Floats,
    agent_regret: Floats,
) -> int:
    """Play up to `budget` rounds. Return how many checkpoints have been reached, or BAD_ACTION."""
    clock, n_arms = world.clock[0], world.counts.shape[2]
    while reached < len(checkpoints):
        while clock[ROUND] < checkpoints[reached]:
            if view.committed[0]:
                repeat_silently(world, 0, actions, checkpoints[reached] - clock[ROUND])
                budget -= n_arms
                break
            if budget <= 0:
                return reached
            round_ = clock[ROUND] + 1
            first = round_ == warm_up + 1
            decide(state, view, round_, first, clock[BROADCAST_ROUND], warm_up, actions)
            if not all_in_range(actions, n_arms):
                return BAD_ACTION
            play_round(world, 0, actions, broadcasts)
            budget -= 1
        curve[reached, 0] = tally_regret(world, 0, agent_regret)
        for measure in range(1, curve.shape[1]):
            curve[reached, measure] = view.channel.ledger[measure - 1]
        reached += 1
        if budget <= 0:
            break
    return reached
