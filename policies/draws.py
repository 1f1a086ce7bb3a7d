"""The agents' own random draws, addressed by round, agent and slot."""

from fmab_gym.arrays import Floats
from fmab_gym.compiled.jit import kernel
from fmab_gym.compiled.streams import draw, to_uniform


@kernel
def agent_uniform(round_key: int, agent: int, slot: int) -> float:
    return to_uniform(draw(draw(round_key, agent), slot))


@kernel
def fill_uniform(key: int, round_: int, first_slot: int, draws: Floats) -> None:
    round_key = draw(key, round_)
    for agent in range(draws.shape[0]):
        for slot in range(draws.shape[1]):
            draws[agent, slot] = agent_uniform(round_key, agent, first_slot + slot)
