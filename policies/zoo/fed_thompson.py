"""Federated Thompson sampling, with one sample that all agents share. Our own.

In every round all agents draw the same sample, from a shared seed, and pull its largest arm:

    sample_m ~ Normal(x_m, sigma^2 / (N n_m))

Sent: the periodic broadcast (n_m, x_m).
"""

import math

import numpy as np

from fmab_gym.arrays import Floats, Ints
from policies.kernels import View, kernel, shared_argmax, shared_normal
from policies.zoo.common import ConfidencePolicy


@kernel
def choose(state: tuple[float, Floats], view: View, actions: Ints) -> None:
    width, sample = state
    for arm in range(len(sample)):
        deviation = width / math.sqrt(len(actions) * view.broadcast_counts[arm])
        sample[arm] = view.broadcast_means[arm] + deviation * shared_normal(view, 1 + arm)
    actions[:] = shared_argmax(view, sample)


class FedThompson(ConfidencePolicy):
    """Thompson sampling on the broadcast, with one sample shared by all agents."""

    choose = choose

    def initial_state(self) -> tuple[float, Floats]:
        return self.width, np.zeros(self.problem.n_arms)
