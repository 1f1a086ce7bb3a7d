"""coop-UCB2: UCB on a running consensus of identical agents' reward sums and counts.

Source: Landgren, Srivastava and Leonard, Automatica 2021 (arXiv 2003.01312). This file rests on
others' summaries and code.

Each agent keeps, for each arm, estimates S and k of the average agent's reward sum and count. They
are mixed by W = I - (kappa / largest degree) Laplacian. Rounds 1..M pull each arm once. After every
round

    k = W (k + pull indicators),    S = W (S + rewards)

and, with f = sqrt(log(t - 1)) and G = 1 - eta^2 / 16, the next pull is the arm with the largest

    S / k + sigma sqrt((2 gamma / G) (k + f) / (N k) log(t - 1) / k)

Sent: in every round, 2M numbers each way on every edge.

Our choices: gamma = 1.1 and eta = 1; and kappa = d / (d + 1) for the largest degree d, since at 1
an even ring never mixes. A warm start counts as the first M rounds.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym.arrays import Info
from policies import EVERYONE, Message
from policies.toolkit import ConfidenceAgent, Consensus, validate

_LEAST_COUNT = 1e-9  # A mixed count is kept above 0, since it is a divisor.


class CoopUCB2(ConfidenceAgent):
    """UCB on a running consensus, for identical agents on a graph (Landgren et al., 2021).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        kappa: The step size of the consensus, from 0 to 1. By default it is d / (d + 1), where d is
            the graph's largest degree.
        gamma: The paper's exploration constant, which is at least 1. The width grows as its root.
        eta: The paper's constant in G = 1 - eta^2 / 16, from 0 to 3.99. The width grows with it.
    """

    communication = "neighbours"
    needs_warm_start = False
    assumes_identical_agents = True
    on_faulty_links = "sums that are lost or late make the agents' totals drift"

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        kappa: float | None = None,
        gamma: float = 1.1,
        eta: float = 1.0,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.kappa = validate.optional("kappa", kappa, least=0, most=1)
        self.gamma = validate.number("gamma", gamma, least=1)
        self.eta = validate.number("eta", eta, least=0, most=3.99)

    def reset(self) -> None:
        """Start S and k at 0, and work out the constant part of the width."""
        n_arms = self.problem.n_arms
        degree = self.problem.graph.largest_degree
        step = 1 / (degree + 1) if self.kappa is None else self.kappa / max(1, degree)

        # The first M totals are S, and the other M are k.
        self.totals = Consensus(2 * n_arms, step)
        # These count the agent's own samples that are already in the totals.
        self.counts_added = np.zeros(n_arms, np.int64)
        # 2 gamma / (G N)
        self.exploration = 2 * self.gamma / (1 - self.eta**2 / 16) / self.problem.n_agents

    def talk(self, obs: Info) -> None:
        """Add any new sample to S and k, and send both to the neighbours."""
        n_arms = self.problem.n_arms
        totals = self.totals.values
        for arm in range(n_arms):
            if obs["counts"][arm] > self.counts_added[arm]:
                # An arm's first sample may come from the warm start, which shows only in the means.
                reward = obs["last_reward"] if self.counts_added[arm] else obs["means"][arm]
                totals[arm] += reward
                totals[n_arms + arm] += 1
                self.counts_added[arm] += 1

        self.send(EVERYONE, totals)

    def receive(self, message: Message, obs: Info) -> None:
        """Keep a neighbour's S and k for the next mixing."""
        self.totals.hear(message.values)

    def act(self, obs: Info, info: Info) -> int:
        """Mix S and k. Then pull an arm that has no sample, or else the largest upper bound."""
        self.totals.mix()

        n_arms = self.problem.n_arms
        for arm in range(n_arms):
            if obs["counts"][arm] == 0:
                return arm

        sums = self.totals.values[:n_arms]
        k = np.maximum(self.totals.values[n_arms:], _LEAST_COUNT)
        warm_start_rounds = n_arms if self.problem.warm_start else 0
        log_t = math.log(obs["time"] + warm_start_rounds)

        # S / k + sigma sqrt((2 gamma / G) (k + f) / (N k) log(t - 1) / k)
        f = math.sqrt(log_t)
        level = self.exploration * log_t
        return self.argmax(sums / k + self.width * np.sqrt(level * (k + f)) / k)
