"""Greedy: a reference row, in which all agents pull the arm with the broadcast's largest mean.

Sent: the periodic broadcast.
"""

from fmab_gym.arrays import Info
from policies.toolkit import ConfidenceAgent, among


class Greedy(ConfidenceAgent):
    """Reference: follow the broadcast, never explore."""

    handles_arm_sets = True

    def __init__(self) -> None:
        super().__init__(confidence_scale=0.0)

    def act(self, obs: Info, info: Info) -> int:
        """Pull the held arm with the largest broadcast mean, until the next broadcast."""
        means = among(self.held, info["broadcast"]["means"])
        arm = self.best_held(means)

        # A tie is settled anew in each round, so only a clear winner is held.
        is_clear_winner = sum(means == means[arm]) == 1
        if is_clear_winner:
            self.hold(self.problem.horizon)
        return arm
