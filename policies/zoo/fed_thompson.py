"""Federated Thompson sampling, with one sample that all agents share. The algorithm is our own.

In every round all agents draw the same sample, from a shared seed, and pull its largest arm:

    sample_m ~ Normal(x_m, sigma^2 / (N n_m))

With arm sets, N is the number of agents that hold the arm, and each pulls its own largest.

Sent: the periodic broadcast (n_m, x_m).

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym.arrays import Info
from policies.toolkit import ANY_LINKS, ConfidenceAgent


class FedThompson(ConfidenceAgent):
    """Thompson sampling on the broadcast, with one sample shared by all agents.

    Args:
        confidence_scale: The factor on the sample's standard deviation. 1 is the posterior's.
        sigma: The noise scale that the posterior assumes. By default it is the problem's.
    """

    handles_arm_sets = True
    made_for = ANY_LINKS

    def reset(self) -> None:
        """Make room for the sample."""
        self.sample = np.zeros(self.problem.n_arms)

    def act(self, obs: Info, info: Info) -> int:
        """Draw this round's shared sample, and pull the held arm at which it is largest."""
        counts = info["broadcast"]["counts"]
        means = info["broadcast"]["means"]
        for arm in range(self.problem.n_arms):
            if self.held[arm]:
                # sample_m ~ Normal(x_m, sigma^2 / (N n_m))
                deviation = self.width / math.sqrt(self.problem.holders[arm] * counts[arm])
                self.sample[arm] = means[arm] + deviation * self.shared_normal(1 + arm)
        return self.best_held(self.sample)
