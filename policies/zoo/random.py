"""A reference row: each agent pulls a uniformly random arm. Nothing is sent."""

from fmab_gym.arrays import Ints
from policies.compiled import CompiledPolicy
from policies.kernels import View, kernel, uniform


@kernel
def choose(state: tuple[()], view: View, actions: Ints) -> None:
    for agent in range(len(actions)):
        actions[agent] = int(uniform(view, agent, 0) * view.counts.shape[1])


class Random(CompiledPolicy):
    """Reference: uniformly random arms."""

    communication = "none"
    needs_warm_start = False
    choose = choose
