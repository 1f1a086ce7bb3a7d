"""GSE: gossip successive elimination, on links that fail.

Source: Liu, Qiu, Yang and Xu, NeurIPS 2025 (arXiv 2510.22811). It rests on the authors' code,
turned from losses to rewards.

Each edge is up with probability p. In each round an agent pulls its least-pulled active arm, and
with W = I - Laplacian(edges that are up) / N sets

    z_i = sum_j W[i,j] z_j + (new x_i - old x_i)
    h = N max(n[i,m] - M log T / p, 1)
    w = 2 sigma sqrt(log T / h) + R (tau + sqrt(N)) / h

where tau = log T / p on a complete graph, and N times that on any other. It drops an arm whose
z + w is below the largest active z - w, and whatever its neighbours have dropped.

Sent: in every round, M values of z and an M-bit set, each way on every edge that is up.

Departures: the code is for rewards in [0, 1], where 2 sigma = R = 1; R, the `disagreement`, is
2 sigma unless given. A set travels with the next round's z. Two sets with no arm in common leave
the lowest arm of either.

The preprint's width is much wider than the code's, which we follow. With l2 the algebraic
connectivity of the graph when all edges are up, it has

    L = N ceil(-2 log(N T) / log(1 - p)),    tau = ceil(2 N log T / (p l2))
    w = sqrt(4 log T / (N u)) + 4 (sqrt(N) + tau) / u,    u = max(n[i,m] - M L, 1)

On a complete graph, its corollary 5.4 drops the factor N from L.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Info
from policies import EVERYONE, Message
from policies.toolkit import ConfidenceAgent, Consensus, validate


class GSE(ConfidenceAgent):
    """Successive elimination on gossiped means, over links that fail (Liu et al., 2025)."""

    communication = "neighbours"
    needs_warm_start = False
    made_for = ("link_failure",)
    on_faulty_links = "a z that is lost or late makes the agents' sum drift"

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        p: float | None = None,
        disagreement: float | None = None,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.p = validate.optional("p", p, least=0, most=1)
        self.disagreement = validate.optional("disagreement", disagreement, least=0)

    def tunable(self, problem: Problem) -> Info:
        unit = problem.noise or 1.0
        return super().tunable(problem) | {"disagreement": (0.001 * unit, 4 * unit)}

    def reset(self) -> None:
        problem, n_agents = self.problem, self.problem.n_agents
        p = max(1e-12, 1 - problem.link_failure if self.p is None else self.p)
        tau = self.log_horizon / p * (1 if problem.graph.is_complete else n_agents)
        reach = 2 * self.noise if self.disagreement is None else self.disagreement
        self.lag, self.bias = problem.n_arms * self.log_horizon / p, reach * (tau + n_agents**0.5)
        self.z = Consensus(problem.n_arms, 1 / n_agents)
        self.means_in_z, self.widths = np.zeros((2, problem.n_arms))
        self.active = np.ones(problem.n_arms, np.bool_)

    def talk(self, obs: Info) -> None:
        self.z.mix()
        z, bar = self.z.values, -math.inf
        for arm in range(len(z)):
            z[arm] += obs["means"][arm] - self.means_in_z[arm]
            self.means_in_z[arm] = obs["means"][arm]
            h = self.problem.n_agents * max(obs["counts"][arm] - self.lag, 1.0)
            self.widths[arm] = 2 * self.width * math.sqrt(self.log_horizon / h) + self.bias / h
            if self.active[arm] and z[arm] - self.widths[arm] > bar:
                bar = z[arm] - self.widths[arm]
        for arm in range(len(z)):
            if z[arm] + self.widths[arm] < bar:
                self.active[arm] = False
        if self.problem.link_failure == 0:
            self.send(EVERYONE, z, self.active, integer_bits=1)
        else:
            for neighbour in self.live_neighbours():
                self.send(neighbour, z, self.active, integer_bits=1)

    def receive(self, message: Message, obs: Info) -> None:
        self.z.hear(message.values)
        lowest, n_left = -1, 0
        for arm in range(len(self.active)):
            if lowest < 0 and (self.active[arm] or message.integers[arm]):
                lowest = arm
            self.active[arm] = self.active[arm] and message.integers[arm] > 0
            n_left += int(self.active[arm])
        if n_left == 0:
            self.active[lowest] = True

    def act(self, obs: Info, info: Info) -> int:
        counts, choice = obs["counts"], -1
        for arm in range(len(counts)):
            if self.active[arm] and (choice < 0 or counts[arm] < counts[choice]):
                choice = arm
        return choice
