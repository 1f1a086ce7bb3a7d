"""A reference row: each agent runs UCB alone, pulling the arm with the largest

    x[i,m] + sqrt(2 log t / n[i,m])

Nothing is sent. Agents settle on their local best arms, so the regret is linear in T.
"""

import math

import numpy as np

from fmab_gym.arrays import Floats, Ints
from policies.kernels import View, argmax, kernel, news_arm, news_batches
from policies.zoo.common import ConfidencePolicy


@kernel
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


class LocalUCB(ConfidencePolicy):
    """Reference: UCB with no sharing."""

    communication = "none"
    seeks_global_best = False
    choose = choose

    def initial_state(self) -> tuple[float, Floats, Floats]:
        cells = (self.problem.n_agents, self.problem.n_arms)
        return self.width, np.ones(cells), np.zeros(cells)
