"""A reference row: all agents pull the arm with the largest x_m in the periodic broadcast."""

from fmab_gym.arrays import Info
from policies.zoo.common import ZooAgent


class Greedy(ZooAgent):
    """Reference: follow the broadcast, never explore."""

    def act(self, obs: Info, info: Info) -> int:
        return self.shared_argmax(info["broadcast"]["means"])
