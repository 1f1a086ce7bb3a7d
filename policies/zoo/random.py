"""A reference row: each agent pulls a uniformly random arm of its own. Nothing is sent."""

import numpy as np

from fmab_gym.arrays import Info
from policies import Agent


class Random(Agent):
    """Reference: uniformly random arms."""

    communication = "none"
    compiled = handles_arm_sets = True

    def reset(self) -> None:
        sets = self.problem.arm_sets
        self.held = np.ones(self.problem.n_arms, bool) if sets is None else sets[self.index].copy()

    def act(self, obs: Info, info: Info) -> int:
        return self.pick(self.held)
