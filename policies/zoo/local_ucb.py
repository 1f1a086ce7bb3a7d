"""Local UCB: a reference row, in which each agent runs UCB alone.

Agent i pulls the arm with the largest

    x[i,m] + sqrt(2 log t / n[i,m])

Nothing is sent. Agents settle on their local best arms, so the regret is linear in T.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym.arrays import Info
from policies.toolkit import ConfidenceAgent, among


class LocalUCB(ConfidenceAgent):
    """Reference: UCB with no sharing.

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
    """

    communication = "none"
    handles_arm_sets = True
    made_for = ("alpha",)

    def act(self, obs: Info, info: Info) -> int:
        """Pull the held arm with the largest upper bound."""
        # x[i,m] + sqrt(2 log t / n[i,m])
        bonus = self.width * math.sqrt(2 * math.log(obs["time"] + 1))
        bounds = obs["means"] + bonus * (1 / np.sqrt(np.maximum(1, obs["counts"])))
        return self.argmax(among(self.held, bounds))
