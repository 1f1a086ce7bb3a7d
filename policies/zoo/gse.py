"""GSE: gossip successive elimination, on links that fail.

Source: Liu, Qiu, Yang and Xu, NeurIPS 2025 (arXiv 2510.22811). This file rests on the authors'
code, turned from losses to rewards.

Each edge is up with probability p, and z_i is agent i's estimate of the global means. In each round
an agent pulls its least-pulled active arm, and with W = I - Laplacian(edges that are up) / N sets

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

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Info
from policies import EVERYONE, Message
from policies.toolkit import ConfidenceAgent, Consensus, validate

_LEAST_P = 1e-12  # Every edge may be down for good, but p is a divisor.


class GSE(ConfidenceAgent):
    """Successive elimination on gossiped means, over links that fail (Liu et al., 2025).

    Args:
        confidence_scale: The factor on the part of the width that is due to noise. 1 is the level
            of the authors' code.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        p: The chance that an edge is up, as the width assumes it. By default it is 1 minus the
            problem's `link_failure`.
        disagreement: A bound R on how far the agents' local means of an arm are apart. By default
            it is 2 sigma.
    """

    communication = "neighbours"
    needs_warm_start = False
    made_for = ("link_failure",)
    on_faulty_links = "an estimate that is lost or late makes the agents' sum drift"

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
        """Return the ranges in which to tune the width and R, which scales with the noise."""
        unit = problem.noise or 1.0
        return super().tunable(problem) | {"disagreement": (0.001 * unit, 4 * unit)}

    def reset(self) -> None:
        """Work out the width's constants, and start with every arm active."""
        problem = self.problem
        n_agents = problem.n_agents
        n_arms = problem.n_arms

        p = 1 - problem.link_failure if self.p is None else self.p
        p = max(_LEAST_P, p)
        tau = self.log_horizon / p
        if not problem.graph.is_complete:
            tau *= n_agents
        disagreement = 2 * self.noise if self.disagreement is None else self.disagreement

        # lag = M log T / p,    bias = R (tau + sqrt(N))
        self.lag = n_arms * self.log_horizon / p
        self.bias = disagreement * (tau + n_agents**0.5)

        self.z = Consensus(n_arms, step=1 / n_agents)
        self.means_in_z = np.zeros(n_arms)  # This is x, as it was last added to z.
        self.widths = np.zeros(n_arms)  # This is w.
        self.active = np.ones(n_arms, np.bool_)

    def talk(self, obs: Info) -> None:
        """Update z, drop the poor arms, and send z and the active set on every edge that is up."""
        self.z.mix()
        z = self.z.values
        best_lower_bound = -math.inf
        for arm in range(len(z)):
            z[arm] += obs["means"][arm] - self.means_in_z[arm]
            self.means_in_z[arm] = obs["means"][arm]

            # h = N max(n[i,m] - lag, 1),    w = 2 sigma sqrt(log T / h) + bias / h
            h = self.problem.n_agents * max(obs["counts"][arm] - self.lag, 1.0)
            self.widths[arm] = 2 * self.width * math.sqrt(self.log_horizon / h) + self.bias / h
            if self.active[arm] and z[arm] - self.widths[arm] > best_lower_bound:
                best_lower_bound = z[arm] - self.widths[arm]

        for arm in range(len(z)):
            if z[arm] + self.widths[arm] < best_lower_bound:
                self.active[arm] = False

        if self.problem.link_failure == 0:
            self.send(EVERYONE, z, self.active, integer_bits=1)
        else:
            for neighbour in self.live_neighbours():
                self.send(neighbour, z, self.active, integer_bits=1)

    def receive(self, message: Message, obs: Info) -> None:
        """Keep a neighbour's z for the next mixing, and drop the arms that it has dropped."""
        self.z.hear(message.values)

        lowest_in_either = -1
        n_left = 0
        for arm in range(len(self.active)):
            if lowest_in_either < 0 and (self.active[arm] or message.integers[arm]):
                lowest_in_either = arm
            self.active[arm] = self.active[arm] and message.integers[arm] > 0
            if self.active[arm]:
                n_left += 1

        if n_left == 0:
            self.active[lowest_in_either] = True

    def act(self, obs: Info, info: Info) -> int:
        """Pull the least-pulled active arm, and the lowest one on ties."""
        counts = obs["counts"]
        choice = -1
        for arm in range(len(counts)):
            if self.active[arm] and (choice < 0 or counts[arm] < counts[choice]):
                choice = arm
        return choice
