"""Gossip-UCB: no server; estimates spread by averaging across one random edge a round.

Source: Zhu, Zhu, Liu and Liu, "Federated Bandit: A Gossiping Approach", arXiv 2010.12763v1.

Start with theta = x. ntilde[i,m] is the largest count of arm m that has reached agent i. In round
t agent i pulls a random arm with n[i,m] < ntilde[i,m] - N or, if there is none, the largest

    theta[i,m] + sqrt(2 N log t / n[i,m])

Then the ends of a random edge average their thetas, and each agent adds the change in its own x.

Sent: in every round, M counts across every edge in both directions, and M thetas each way across
the drawn edge.

Departure: the paper's extra 64 / N^17 is equal for all arms, so it is left out.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Floats, Info
from policies import EVERYONE, Message
from policies.toolkit import ConfidenceAgent

COUNTS, THETA = range(2)


class GossipUCB(ConfidenceAgent):
    """UCB on estimates gossiped across a graph (Zhu et al., 2020)."""

    communication = "neighbours"
    on_faulty_links = "a theta that is lost or late makes the agents' sum drift"

    def tunable(self, problem: Problem) -> Info:
        return {"confidence_scale": (0.002, 2.0)}  # its width is N times a pooled mean's

    def reset(self) -> None:
        self.theta = np.zeros(self.problem.n_arms)
        self.means_in_theta = np.zeros(self.problem.n_arms)
        self.largest_counts = np.zeros(self.problem.n_arms, np.int64)  # ntilde

    def receive(self, message: Message, obs: Info) -> None:
        for arm in range(self.problem.n_arms):
            if message.kind == COUNTS:
                self.largest_counts[arm] = max(self.largest_counts[arm], message.integers[arm])
            else:
                self.theta[arm] = (self.theta[arm] + message.values[arm]) / 2

    def act(self, obs: Info, info: Info) -> int:
        means = self.own_means(obs)
        for arm in range(self.problem.n_arms):
            self.theta[arm] += means[arm] - self.means_in_theta[arm]
            self.means_in_theta[arm] = means[arm]
        lagging = obs["counts"] < self.largest_counts - self.problem.n_agents
        choice = self.pick(lagging) if lagging.any() else self.argmax(self.upper_bounds(obs))
        self.gossip(obs)
        return choice

    def own_means(self, obs: Info) -> Floats:
        means: Floats = obs["means"]
        return means

    def upper_bounds(self, obs: Info) -> Floats:
        bonus = self.width * math.sqrt(2 * self.problem.n_agents * math.log(obs["time"] + 1))
        bounds: Floats = self.theta + bonus * (1 / np.sqrt(obs["counts"]))
        return bounds

    def gossip(self, obs: Info) -> None:
        self.send(EVERYONE, integers=self.largest_counts, kind=COUNTS)
        for arm in range(self.problem.n_arms):
            self.largest_counts[arm] = max(self.largest_counts[arm], obs["counts"][arm])
        if self.problem.n_agents > 1:
            one, other = self.drawn_edge()
            if self.index in (one, other):
                self.send(one + other - self.index, self.theta, kind=THETA)

    def drawn_edge(self) -> tuple[int, int]:
        """Return the ends of this round's uniformly random edge, on which all agents agree."""
        graph = self.problem.graph
        if graph.is_complete:
            one = self.shared_index(graph.n_agents)
            other = int(self.shared_uniform(1) * (graph.n_agents - 1))
            return one, other if other < one else other + 1
        _, sources, targets = graph.adjacency
        link = self.shared_index(len(sources))
        return sources[link], targets[link]
