"""FedUCB-UE: UCB on the periodic broadcast, with uncoordinated exploration.

Source: Yan, Xiao, Chen and Tajer, "Federated Multi-Armed Bandit via Uncoordinated Exploration",
ICASSP 2022. This file was built from a summary, not from the paper.

In round t, with the last broadcast (n_m, x_m) from round t0, agent i pulls a random arm of the
underexplored set S = {m : n[i,m] E < n_m} or, if S is empty, the arm with the largest

    x_m + (x[i,m] - x[i,m](t0)) / N + sqrt(8 log t / (N max(1, n_m - 2)))

Sent: every E rounds, each agent's M counts and M means up, and as many down.

Departure: the rule for S may be garbled in the summary, so `underexplored` also offers "lag"
(n[i,m] + E < n_m) and "strict" (n[i,m] < n_m).

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Info
from policies import MisfitError
from policies.toolkit import ANY_LINKS, ConfidenceAgent, validate

RULES = ("scaled", "lag", "strict")


class FedUCBUE(ConfidenceAgent):
    """UCB on the periodic broadcast, with catch-up pulls (Yan et al., 2022).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        underexplored: When an agent must catch up on an arm, given its own count n, the broadcast's
            count n_m and the sync period E. The rules are "scaled" (`n E < n_m`), "lag"
            (`n + E < n_m`) and "strict" (`n < n_m`).
    """

    made_for = ANY_LINKS

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        underexplored: str = "scaled",
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.underexplored = validate.choice("underexplored", underexplored, RULES)

    def concerns(self, problem: Problem) -> list[str]:
        """Return the usual warnings, and one more if E < M.

        Raises:
            MisfitError: If reports come on demand, so that there is no period E.
        """
        if problem.sync_period == "on-demand":
            raise MisfitError(
                "its rule needs a fixed schedule: give it a sync_period of some rounds"
            )

        concerns = super().concerns(problem)
        if problem.sync_period < problem.n_arms:
            concerns.append(
                f"its O(log T) theorem needs E >= M and does not apply at "
                f"sync_period={problem.sync_period} < n_arms={problem.n_arms}"
            )
        return concerns

    def reset(self) -> None:
        """Write the chosen rule for S as `n[i,m] * lag_factor + lag_allowance < n_m`."""
        period = float(self.problem.sync_period)
        self.lag_factor = period if self.underexplored == "scaled" else 1.0
        self.lag_allowance = period if self.underexplored == "lag" else 0.0
        self.means_at_sync = np.zeros(self.problem.n_arms)  # This is x[i,m](t0).

    def act(self, obs: Info, info: Info) -> int:
        """Pull a random underexplored arm, or else the arm with the largest upper bound."""
        broadcast = info["broadcast"]
        n_agents = self.problem.n_agents
        if broadcast["fresh"]:
            self.means_at_sync = obs["means"]

        underexplored = obs["counts"] * self.lag_factor + self.lag_allowance < broadcast["counts"]
        if underexplored.any():
            return self.pick(underexplored)

        # x_m + sqrt(8 log t / (N max(1, n_m - 2))) + (x[i,m] - x[i,m](t0)) / N
        bonus = self.width * math.sqrt(8 * math.log(obs["time"] + 1) / n_agents)
        return self.argmax(
            broadcast["means"]
            + bonus * (1 / np.sqrt(np.maximum(1, broadcast["counts"] - 2)))
            + (obs["means"] - self.means_at_sync) * (1 / n_agents)
        )
