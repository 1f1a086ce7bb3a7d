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

from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.core.column_argmax import LANES, ONE_WINNER, tally_winners
from fmab_gym.network.links import pick_edge, swap
from fmab_gym.network.relay import Relay, hop, make_relay, post, row_of
from fmab_gym.problem.definition import Problem
from policies.kernels import (
    View,
    argmax,
    kernel,
    news_arm,
    news_batches,
    random_arm_below,
    shared_uniform,
)
from policies.zoo.common import ConfidencePolicy


class Gossip(NamedTuple):
    """The tables are arms x agents, so that the long loops run over agents and vectorise."""

    theta: Floats
    own_means: Floats  # x, as last added to theta
    scores: Floats
    winners: Ints  # (N)
    largest_counts: Relay
    least_counts: Ints  # (M) a lower bound over agents
    may_lag: Bools  # (N)
    received: Floats  # (2, M)


class State(NamedTuple):
    width: float
    shrinkage: Floats  # (M, N) 1 / sqrt(n)
    gossip: Gossip


@kernel
def choose(state: State, view: View, actions: Ints) -> None:
    gossip, n_agents = state.gossip, len(actions)
    for batch in range(news_batches(view)):
        for agent in range(n_agents):
            arm = news_arm(view, batch, agent)
            add_own_change(gossip, agent, arm, view.means[agent, arm])
            state.shrinkage[arm, agent] = 1 / math.sqrt(view.counts[agent, arm])
    bonus = state.width * math.sqrt(2 * n_agents * math.log(view.round))
    for cell in range(gossip.theta.size):
        gossip.scores.flat[cell] = gossip.theta.flat[cell] + bonus * state.shrinkage.flat[cell]
    pull_and_gossip(gossip, view, actions)


@kernel
def add_own_change(gossip: Gossip, agent: int, arm: int, mean: float) -> None:
    gossip.theta[arm, agent] += mean - gossip.own_means[arm, agent]
    gossip.own_means[arm, agent] = mean


@kernel
def pull_and_gossip(gossip: Gossip, view: View, actions: Ints) -> None:
    """Choose by the lag rule and then `gossip.scores`; pass on the counts; average one edge."""
    n_agents, n_arms = view.counts.shape
    relay = gossip.largest_counts
    tally_winners(gossip.scores, gossip.winners)
    for agent in range(n_agents):  # `argmax`, with its usual case done for all agents at once
        arm = gossip.winners[agent] - ONE_WINNER
        actions[agent] = arm if arm < ONE_WINNER else argmax(view, agent, gossip.scores[:, agent])
    _catch_up(gossip, view, actions)
    hop(view.channel, relay)
    for batch in range(news_batches(view)):
        for agent in range(n_agents):
            arm = news_arm(view, batch, agent)
            post(relay, agent, arm, view.counts[agent, arm])
    if n_agents > 1:
        one, other = pick_edge(view.channel, shared_uniform(view, 0), shared_uniform(view, 1))
        swap(view.channel, gossip.theta.T, one, other, gossip.received)
        for arm in range(n_arms):
            gossip.theta[arm, one] = (gossip.theta[arm, one] + gossip.received[0, arm]) / 2
            gossip.theta[arm, other] = (gossip.theta[arm, other] + gossip.received[1, arm]) / 2


@kernel
def _catch_up(gossip: Gossip, view: View, actions: Ints) -> None:
    """The lag rule. Where all agents have heard the same, most arms need no look."""
    relay, (n_agents, n_arms) = gossip.largest_counts, view.counts.shape
    gossip.may_lag[:] = len(relay.heard) > 1
    for arm in range(n_arms if len(relay.heard) == 1 else 0):
        floor = relay.heard[0, arm] - n_agents
        if gossip.least_counts[arm] < floor:
            least = relay.heard[0, arm]
            for agent in range(n_agents):
                least = min(least, view.counts[agent, arm])
                gossip.may_lag[agent] |= view.counts[agent, arm] < floor
            gossip.least_counts[arm] = least
    for agent in range(n_agents):
        if gossip.may_lag[agent]:
            arm = random_arm_below(view, agent, relay.heard[row_of(relay, agent)], n_agents)
            actions[agent] = arm if arm >= 0 else actions[agent]


def make_gossip(problem: Problem) -> Gossip:
    n_lanes = -(-problem.n_agents // LANES) * LANES  # padded to whole vectors
    cells = (problem.n_arms, n_lanes)
    return Gossip(
        theta=np.zeros(cells),
        own_means=np.zeros(cells),
        scores=np.zeros(cells),
        winners=np.zeros(n_lanes, np.int64),
        largest_counts=make_relay(problem.graph, problem.n_arms),
        least_counts=np.zeros(problem.n_arms, np.int64),
        may_lag=np.zeros(problem.n_agents, np.bool_),
        received=np.zeros((2, problem.n_arms)),
    )


class GossipUCB(ConfidencePolicy):
    """UCB on estimates gossiped across a graph (Zhu et al., 2020)."""

    communication = "neighbours"
    choose = choose

    def initial_state(self) -> State:
        gossip = make_gossip(self.problem)
        return State(self.width, np.ones_like(gossip.theta), gossip)
