"""A reference row: all agents pull the arm with the largest x_m in the periodic broadcast."""

from fmab_gym.arrays import Info
from policies.zoo.common import ZooAgent


class Greedy(ZooAgent):
    """Reference: follow the broadcast, never explore."""

    def act(self, obs: Info, info: Info) -> int:
        means = info["broadcast"]["means"]
        arm = self.shared_argmax(means)
        if sum(means == means[arm]) == 1:  # a tie is settled anew in each round
            self.hold(self.problem.horizon)
        return arm
