"""Central UCB for the whole team, which moves together."""

import math

import numpy as np

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.ledger import charge
from policies._accelerators.common import Accelerator, shared_argmax
from policies._accelerators.links import charge_agents
from policies.kernels import View

State = tuple[float, Floats, Floats, Floats]


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
    width, global_means, scores, ledger = state
    (n_agents, n_arms), counts = view.counts.shape, view.counts[0]
    if view.first:
        for arm in range(n_arms):
            global_means[arm] = view.means[:, arm].sum() / n_agents
    else:
        arm, total = view.last_arm[0], 0.0
        for reward in view.last_reward:
            total += reward
        global_means[arm] += (total / n_agents - global_means[arm]) / counts[arm]
    bonus = width * math.sqrt(2 * math.log(view.round) / n_agents)
    for arm in range(n_arms):
        scores[arm] = global_means[arm] + bonus / math.sqrt(counts[arm])
    actions[:] = shared_argmax(view, scores)
    charge_agents(ledger, view.round, n_agents, float(n_agents * (n_arms if view.first else 1)))
    charge(ledger, view.round, float(n_agents), float(n_agents), 64.0 * n_agents, True)


class Team(Accelerator):
    choose = choose

    def initial_state(self) -> State:
        n_arms = self.problem.n_arms
        return self.agent.width, np.zeros(n_arms), np.zeros(n_arms), self.channel.ledger
