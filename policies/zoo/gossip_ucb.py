"""Gossip-UCB: no server; estimates spread by averaging across one random edge a round.

Source: Zhu, Zhu, Liu and Liu, "Federated Bandit: A Gossiping Approach", arXiv 2010.12763v1.

theta[i,m] is agent i's estimate of arm m's global mean, and starts at x[i,m]. ntilde[i,m] is the
largest count of arm m that has reached agent i. In round t agent i pulls a random arm with
n[i,m] < ntilde[i,m] - N or, if there is none, the arm with the largest

    theta[i,m] + sqrt(2 N log t / n[i,m])

Then the ends of a random edge average their thetas, and each agent adds the change in its own x.

Sent: in every round, M counts across every edge in both directions, and M thetas each way across
the drawn edge.

Departure: the paper's extra 64 / N^17 is equal for all arms, so it is left out.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Floats, Info
from policies import EVERYONE, Message
from policies.toolkit import ConfidenceAgent

COUNTS, THETA = range(2)  # These are the kinds of messages.


class GossipUCB(ConfidenceAgent):
    """UCB on estimates gossiped across a graph (Zhu et al., 2021).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
    """

    communication = "neighbours"
    on_faulty_links = "an estimate that is lost or late makes the agents' sum drift"

    def tunable(self, problem: Problem) -> Info:
        """Return a range of scales that goes lower than usual.

        The width is N times that of a mean of all the agents' samples.
        """
        return {"confidence_scale": (0.002, 2.0)}

    def reset(self) -> None:
        """Start theta at 0, so that the first `act` brings it to x."""
        n_arms = self.problem.n_arms
        self.theta = np.zeros(n_arms)
        self.means_in_theta = np.zeros(n_arms)  # This is x, as it was last added to theta.
        self.largest_counts = np.zeros(n_arms, np.int64)  # This is ntilde.

    def receive(self, message: Message, obs: Info) -> None:
        """Raise ntilde to a neighbour's, or average theta with a neighbour's."""
        for arm in range(self.problem.n_arms):
            if message.kind == COUNTS:
                self.largest_counts[arm] = max(self.largest_counts[arm], message.integers[arm])
            else:
                self.theta[arm] = (self.theta[arm] + message.values[arm]) / 2

    def act(self, obs: Info, info: Info) -> int:
        """Add the change in x to theta, choose a lagging arm or else by UCB, and then gossip."""
        means = self.own_means(obs)
        for arm in range(self.problem.n_arms):
            self.theta[arm] += means[arm] - self.means_in_theta[arm]
            self.means_in_theta[arm] = means[arm]

        lagging = obs["counts"] < self.largest_counts - self.problem.n_agents
        choice = self.pick(lagging) if lagging.any() else self.argmax(self.upper_bounds(obs))

        self.gossip(obs)
        return choice

    def own_means(self, obs: Info) -> Floats:
        """Return the means x that go into theta. `act` calls this once a round."""
        means: Floats = obs["means"]
        return means

    def upper_bounds(self, obs: Info) -> Floats:
        """Return each arm's upper confidence bound."""
        # theta[i,m] + sqrt(2 N log t / n[i,m])
        bonus = self.width * math.sqrt(2 * self.problem.n_agents * math.log(obs["time"] + 1))
        bounds: Floats = self.theta + bonus * (1 / np.sqrt(obs["counts"]))
        return bounds

    def gossip(self, obs: Info) -> None:
        """Send ntilde to all neighbours, and theta across the drawn edge if it ends here."""
        self.send(EVERYONE, integers=self.largest_counts, kind=COUNTS)
        for arm in range(self.problem.n_arms):
            self.largest_counts[arm] = max(self.largest_counts[arm], obs["counts"][arm])

        if self.problem.n_agents > 1:
            one, other = self.drawn_edge()
            if self.index in (one, other):
                partner = other if self.index == one else one
                self.send(partner, self.theta, kind=THETA)

    def drawn_edge(self) -> tuple[int, int]:
        """Return the ends of this round's uniformly random edge, on which all agents agree."""
        graph = self.problem.graph
        if graph.is_complete:
            # A complete graph stores no edges, so draw one agent and then one of the others.
            one = self.shared_index(graph.n_agents)
            other = int(self.shared_uniform(1) * (graph.n_agents - 1))
            if other >= one:
                other += 1
            return one, other

        _, sources, targets = graph.adjacency
        link = self.shared_index(len(sources))
        return sources[link], targets[link]
