"""DrFed-UCB: UCB with no server, on a graph whose edges come and go.

Source: Xu and Klabjan, "Decentralized Randomly Distributed Multi-agent Multi-armed Bandit with
Heterogeneous Rewards", NeurIPS 2023 (arXiv 2306.05579). This file rests on the paper; we found no
code.

An agent keeps the newest means x_j and estimates z_j of each agent in J, the set of those that it
has ever heard, itself included. For the first L = `sweeps` M rounds it pulls arm t mod M, and then
sets z_i = sum_j x_j / N. In each later round, with a = (N - 1) / N^2 and d = (1 - a |J|) / N,

    z_i = a sum_j z_j + d sum_j x_j
    c_i[m] = the largest of n[i,m] and the c[m] that its neighbours sent in this round

If some arm has n[i,m] <= c_i[m] - M, it pulls an arm at random. Otherwise it pulls the largest

    z_i[m] + sigma sqrt(C log t / n[i,m]),    C = 96 (N + 2) / N^3

Sent: in every round, M each of n, c, x and z, each way on every edge that is up.

Departures and doubts: the paper's L depends on the gaps, so here it is a parameter. C is that of
its theorem 2, which a later paper restates differently. Its algorithm box sets a to 1, against its
equation 2, which we follow. As in the box, the random arm is any arm, and not one that lags.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Info, Ints
from policies import EVERYONE, Message
from policies.toolkit import ConfidenceAgent, validate


class DrFedUCB(ConfidenceAgent):
    """UCB on means exchanged over links that fail (Xu and Klabjan, 2023).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        sweeps: How many times an agent pulls every arm in turn before it starts to use UCB. The
            paper's burn-in L is `sweeps` times the number of arms.
    """

    communication = "neighbours"
    needs_warm_start = False
    made_for = ("link_failure",)
    on_faulty_links = "agents use their neighbours' old means and estimates"

    def __init__(
        self, confidence_scale: float = 1.0, sigma: float | None = None, sweeps: int = 1
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.sweeps = validate.whole("sweeps", sweeps, most=10**9)

    def tunable(self, problem: Problem) -> Info:
        """Return the ranges in which to tune the width and the number of sweeps."""
        return super().tunable(problem) | {"sweeps": (1, 30)}

    def concerns(self, problem: Problem) -> list[str]:
        """Return the usual warnings, and one more if the graph is not complete."""
        concerns = super().concerns(problem)
        if not problem.graph.is_complete:
            concerns.append(
                "it does not relay means, so it is biased unless every pair of agents has an edge"
            )
        return concerns

    def reset(self) -> None:
        """Start having heard from no other agent."""
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms
        self.burn_in = self.sweeps * n_arms  # This is L.
        self.has_heard = np.zeros(n_agents, np.bool_)  # This is J.
        self.has_heard[self.index] = True

        self.means = np.zeros((n_agents, n_arms))  # Row j is x_j.
        self.estimates = np.zeros((n_agents, n_arms))  # Row j is z_j.
        self.largest_counts = np.zeros(n_arms, np.int64)  # This is c_i.
        self.counts_heard = np.zeros(n_arms, np.int64)  # This is the largest c of this round.

    def talk(self, obs: Info) -> None:
        """Send x, z, n and c on every edge that is up."""
        values = np.concatenate((obs["means"], self.estimates[self.index]))
        integers = np.concatenate((obs["counts"], self.largest_counts))
        if self.problem.link_failure == 0:
            self.send(EVERYONE, values, integers)
        else:
            for neighbour in self.live_neighbours():
                self.send(neighbour, values, integers)

    def receive(self, message: Message, obs: Info) -> None:
        """Keep the sender's x and z, and the largest c of this round."""
        n_arms = self.problem.n_arms
        self.has_heard[message.sender] = True
        for arm in range(n_arms):
            self.means[message.sender, arm] = message.values[arm]
            self.estimates[message.sender, arm] = message.values[n_arms + arm]
            self.counts_heard[arm] = max(self.counts_heard[arm], message.integers[n_arms + arm])

    def act(self, obs: Info, info: Info) -> int:
        """Pull the arms in turn at first; later a random arm if lagging, or else by UCB."""
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms
        time: int = obs["time"]
        for arm in range(n_arms):
            self.means[self.index, arm] = obs["means"][arm]
            self.largest_counts[arm] = max(obs["counts"][arm], self.counts_heard[arm])
            self.counts_heard[arm] = 0

        if time < self.burn_in:
            return time % n_arms

        # With a = 0, the first estimate is the plain average of the means.
        estimates_weight = 0.0 if time == self.burn_in else (n_agents - 1) / n_agents**2
        self.update_estimates(estimates_weight)
        if self.is_lagging(obs["counts"]):
            return int(self.uniform() * n_arms)

        # z_i[m] + sigma sqrt(C log t / n[i,m]),    C = 96 (N + 2) / N^3
        constant = 96 * (n_agents + 2) / n_agents**3
        bonus = self.width * math.sqrt(constant * math.log(time + 1))
        # An agent that was absent during the sweeps may have no sample of an arm.
        counts = np.maximum(1, obs["counts"])
        return self.argmax(self.estimates[self.index] + bonus / np.sqrt(counts))

    def update_estimates(self, estimates_weight: float) -> None:
        """Set z_i from the newest rows, given the weight a. The rows of unheard agents are 0."""
        n_agents = self.problem.n_agents

        # z_i = a sum_j z_j + d sum_j x_j,    d = (1 - a |J|) / N
        means_weight = (1 - estimates_weight * self.has_heard.sum()) / n_agents
        for arm in range(self.problem.n_arms):
            total = 0.0
            for agent in range(n_agents):
                total += estimates_weight * self.estimates[agent, arm]
                total += means_weight * self.means[agent, arm]
            self.estimates[self.index, arm] = total

    def is_lagging(self, counts: Ints) -> bool:
        """Return whether some arm's count is at least M below the largest that is known."""
        n_arms = self.problem.n_arms
        return bool((counts <= self.largest_counts - n_arms).any())
