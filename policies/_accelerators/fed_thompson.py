"""Federated Thompson sampling for the whole team, whose one sample is drawn once."""

import math

import numpy as np

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Floats, Ints
from policies._accelerators.common import Accelerator, shared_argmax
from policies.kernels import View, shared_normal


@inner_kernel
def choose(state: tuple[float, Floats], view: View, actions: Ints) -> None:
    width, sample = state
    for arm in range(len(sample)):
        deviation = width / math.sqrt(len(actions) * view.broadcast_counts[arm])
        sample[arm] = view.broadcast_means[arm] + deviation * shared_normal(view, 1 + arm)
    actions[:] = shared_argmax(view, sample)


class Team(Accelerator):
    choose = choose

    def initial_state(self) -> tuple[float, Floats]:
        return self.agent.width, np.zeros(self.problem.n_arms)
