"""Random: a reference row, in which each agent pulls a uniformly random arm. Nothing is sent."""

import numpy as np

from fmab_gym.arrays import Info
from policies import Agent


class Random(Agent):
    """Reference: uniformly random arms."""

    communication = "none"
    compiled = True
    handles_arm_sets = True

    def reset(self) -> None:
        """Note which arms this agent may pull."""
        arm_sets = self.problem.arm_sets
        if arm_sets is None:
            self.held = np.ones(self.problem.n_arms, bool)
        else:
            self.held = arm_sets[self.index].copy()

    def act(self, obs: Info, info: Info) -> int:
        """Pull one of the held arms at random."""
        return self.pick(self.held)
