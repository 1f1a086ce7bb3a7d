"""Local UCB for the whole team, with one square root for each pull."""

import math

import numpy as np

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Floats, Ints
from policies._accelerators.common import Accelerator, argmax, news_arm, news_batches
from policies.kernels import View


@inner_kernel
def choose(state: tuple[float, Floats, Floats], view: View, actions: Ints) -> None:
    width, shrinkage, scores = state
    for batch in range(news_batches(view)):
        for agent in range(len(actions)):
            arm = news_arm(view, batch, agent)
            shrinkage[agent, arm] = 1 / math.sqrt(view.counts[agent, arm])
    bonus = width * math.sqrt(2 * math.log(view.round))
    for cell in range(scores.size):
        scores.flat[cell] = view.means.flat[cell] + bonus * shrinkage.flat[cell]
    for agent in range(len(actions)):
        actions[agent] = argmax(view, agent, scores[agent])


class Team(Accelerator):
    choose = choose

    def initial_state(self) -> tuple[float, Floats, Floats]:
        cells = (self.problem.n_agents, self.problem.n_arms)
        return self.agent.width, np.ones(cells), np.zeros(cells)
