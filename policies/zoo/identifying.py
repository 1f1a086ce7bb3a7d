"""The base class of the policies that name the best arm: FedElim and W-CPE."""

from functools import cached_property

from fmab_gym.arrays import Floats
from policies import IDLE
from policies.toolkit import ConfidenceAgent


class IdentifyingAgent(ConfidenceAgent):
    """An agent that explores until it can name the best arm, with an error of chance delta.

    It can also play under the objective "regret". It then takes delta = 1 / T, and pulls its best
    arm where it would otherwise be idle.

    Attributes:
        may_idle: Whether the objective lets the agent go without a pull.
        best_arm: The arm that it takes for the best, or -1 if it has none yet.
    """

    communication = "server"
    needs_warm_start = False

    @cached_property
    def delta(self) -> float:
        """The chance of a wrong answer that is allowed: the problem's, or else 1 / T."""
        return self.problem.delta or 1 / max(2, self.problem.horizon)

    def reset(self) -> None:
        """Start with no best arm."""
        self.may_idle = self.problem.objective == "identify"
        self.best_arm = -1

    def rest(self, means: Floats) -> int:
        """Return the action for a round with nothing to explore: `IDLE`, or the best arm so far."""
        if self.may_idle:
            return IDLE
        if self.best_arm >= 0:
            return self.best_arm
        return self.argmax(means)
