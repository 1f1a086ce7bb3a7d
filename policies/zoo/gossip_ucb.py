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
from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.links import pick_edge, swap
from fmab_gym.network.relay import Relay, hop, make_relay, post, row_of
from fmab_gym.problem import Problem
from policies.kernels import View, argmax, changed_arms, kernel, random_arm_below, shared_uniform
from policies.zoo.common import ConfidencePolicy


class Gossip(NamedTuple):
    theta: Floats  # (N, M)
    own_means: Floats  # (N, M) x, as last added to theta
    scores: Floats  # (N, M)
    largest_counts: Relay
    received: Floats  # (2, M)


class State(NamedTuple):
    width: float
    shrinkage: Floats  # (N, M) 1 / sqrt(n)
    gossip: Gossip


@kernel
def choose(state: State, view: View, actions: Ints) -> None:
    gossip, n_agents = state.gossip, len(actions)
    for agent in range(n_agents):
        for arm in range(*changed_arms(view, agent)):
            add_own_change(gossip, agent, arm, view.means[agent, arm])
            state.shrinkage[agent, arm] = 1 / math.sqrt(view.counts[agent, arm])
    bonus = state.width * math.sqrt(2 * n_agents * math.log(view.round))
    for cell in range(gossip.theta.size):
        gossip.scores.flat[cell] = gossip.theta.flat[cell] + bonus * state.shrinkage.flat[cell]
    pull_and_gossip(gossip, view, actions)


@kernel
def add_own_change(gossip: Gossip, agent: int, arm: int, mean: float) -> None:
    gossip.theta[agent, arm] += mean - gossip.own_means[agent, arm]
    gossip.own_means[agent, arm] = mean


@kernel
def pull_and_gossip(gossip: Gossip, view: View, actions: Ints) -> None:
    """Choose by the lag rule and then `gossip.scores`; pass on the counts; average one edge."""
    n_agents, n_arms = view.counts.shape
    relay = gossip.largest_counts
    for agent in range(n_agents):
        arm = random_arm_below(view, agent, relay.heard[row_of(relay, agent)], n_agents)
        actions[agent] = arm if arm >= 0 else argmax(view, agent, gossip.scores[agent])
    hop(view.channel, relay)
    for agent in range(n_agents):
        for arm in range(*changed_arms(view, agent)):
            post(relay, agent, arm, view.counts[agent, arm])
    if n_agents > 1:
        one, other = pick_edge(view.channel, shared_uniform(view, 0), shared_uniform(view, 1))
        swap(view.channel, gossip.theta, one, other, gossip.received)
        for arm in range(n_arms):
            gossip.theta[one, arm] = (gossip.theta[one, arm] + gossip.received[0, arm]) / 2
            gossip.theta[other, arm] = (gossip.theta[other, arm] + gossip.received[1, arm]) / 2


def make_gossip(problem: Problem) -> Gossip:
    cells = (problem.n_agents, problem.n_arms)
    return Gossip(
        theta=np.zeros(cells),
        own_means=np.zeros(cells),
        scores=np.zeros(cells),
        largest_counts=make_relay(problem.graph, problem.n_arms),
        received=np.zeros((2, problem.n_arms)),
    )


class GossipUCB(ConfidencePolicy):
    """UCB on estimates gossiped across a graph (Zhu et al., 2021)."""

    communication = "neighbours"
    choose = choose

    def initial_state(self) -> State:
        gossip = make_gossip(self.problem)
        return State(self.width, np.ones_like(gossip.theta), gossip)
