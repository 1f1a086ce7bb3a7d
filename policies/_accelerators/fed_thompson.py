"""Federated Thompson sampling for the whole team, whose shared sample is drawn only once."""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Floats, Ints
from policies._accelerators.common import Accelerator, shared_argmax
from policies.kernels import View, shared_normal


class State(NamedTuple):
    """What the kernel keeps between rounds.

    Attributes:
        width: The factor on the sample's standard deviation.
        sample: Room for a round's sample of each arm's mean.
    """

    width: float
    sample: Floats


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
    """Draw this round's sample, and have all pull the arm at which it is largest."""
    n_agents = len(actions)
    sample = state.sample
    for arm in range(len(sample)):
        # sample_m ~ Normal(x_m, sigma^2 / (N n_m))
        deviation = state.width / math.sqrt(n_agents * view.broadcast_counts[arm])
        sample[arm] = view.broadcast_means[arm] + deviation * shared_normal(view, 1 + arm)
    actions[:] = shared_argmax(view, sample)


class Team(Accelerator):
    """The accelerator of `FedThompson`."""

    choose = choose

    def initial_state(self) -> State:
        """Return the state for a new run."""
        return State(width=self.agent.width, sample=np.zeros(self.problem.n_arms))
