"""An unranked reference row: one learner sees every reward at once, and all agents pull the largest

    mean_i x[i,m] + sqrt(2 log t / (N n_m))

Sent: the first samples up; then in every round each raw reward up and the arm down.
"""

import math

import numpy as np

from fmab_gym.arrays import Floats, Ints
from fmab_gym.compiled.jit import inner_kernel
from fmab_gym.problem.definition import Problem
from policies.compiled import CompiledPolicy
from policies.kernels import View, download, shared_argmax, upload
from policies.zoo.common import Confident, common_concerns

State = tuple[float, Floats, Floats, Ints]


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
    width, global_means, scores, order = state
    n_agents, n_arms = view.counts.shape
    counts = view.counts[0]  # all agents move together
    if view.first:
        first_samples = upload(view.channel, view.means)
        for arm in range(n_arms):
            global_means[arm] = first_samples[:, arm].sum() / n_agents
    else:
        arm, total = view.last_arm[0], 0.0
        for reward in upload(view.channel, view.last_reward):
            total += reward
        global_means[arm] += (total / n_agents - global_means[arm]) / counts[arm]
    bonus = width * math.sqrt(2 * math.log(view.round) / n_agents)
    for arm in range(n_arms):
        scores[arm] = global_means[arm] + bonus / math.sqrt(counts[arm])
    order[0] = shared_argmax(view, scores)
    actions[:] = download(view.channel, order)[0]


class CentralUCB(Confident, CompiledPolicy):
    """Reference, unranked: UCB that sees every reward."""

    communication = "central"
    choose = choose

    def concerns(self, problem: Problem) -> list[str]:
        return common_concerns(problem, self.communication, made_for=())

    def initial_state(self) -> State:
        self.scale_to(self.problem)
        n_arms = self.problem.n_arms
        return self.width, np.zeros(n_arms), np.zeros(n_arms), np.zeros(1, np.int64)
