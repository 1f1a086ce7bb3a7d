"""Gossip-UCB for the whole team, with the counts flooded in O(M) on a complete graph."""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel, rare_kernel
from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.network.ledger import charge
from policies._accelerators.common import (
    Accelerator,
    argmax,
    news_arm,
    news_batches,
    random_arm_below,
)
from policies._accelerators.flooding import Flood, hop, learn, make_flood, row_of
from policies._accelerators.links import Links, links_of
from policies.kernels import View, shared_uniform

_ONE_WINNER = 2**32
_LANES = 8


class Gossip(NamedTuple):
    """The tables are arms x agents, so that the long loops run over agents and vectorise."""

    links: Links
    theta: Floats
    own_means: Floats  # x, as last added to theta
    scores: Floats
    tops: Floats  # (N)
    winners: Ints  # (N) the sum of `_ONE_WINNER + arm` over the arms with the top score
    largest_counts: Flood
    least_counts: Ints  # (M) a lower bound over agents
    may_lag: Bools  # (N)


class State(NamedTuple):
    width: float
    shrinkage: Floats  # (M, N) 1 / sqrt(n)
    gossip: Gossip


@inner_kernel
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


@inner_kernel
def add_own_change(gossip: Gossip, agent: int, arm: int, mean: float) -> None:
    gossip.theta[arm, agent] += mean - gossip.own_means[arm, agent]
    gossip.own_means[arm, agent] = mean


@inner_kernel
def pull_and_gossip(gossip: Gossip, view: View, actions: Ints) -> None:
    """Choose by the lag rule and then `gossip.scores`; pass on the counts; average one edge."""
    n_agents, n_arms = view.counts.shape
    flood = gossip.largest_counts
    _tally_winners(gossip.scores, gossip.tops, gossip.winners)
    for agent in range(n_agents):  # `argmax`, with its usual case done for all agents at once
        arm = gossip.winners[agent] - _ONE_WINNER
        actions[agent] = arm if arm < _ONE_WINNER else argmax(view, agent, gossip.scores[:, agent])
    _catch_up(gossip, view, actions)
    hop(gossip.links, view.round, flood)
    for batch in range(news_batches(view)):
        for agent in range(n_agents):
            arm = news_arm(view, batch, agent)
            learn(flood, agent, arm, view.counts[agent, arm])
    if n_agents > 1:
        one, other = _pick_edge(gossip.links, shared_uniform(view, 0), shared_uniform(view, 1))
        # On links that carry the counts too, and so no further upload.
        charge(gossip.links.ledger, view.round, 2.0, 2.0 * n_arms, 128.0 * n_arms, False)
        for arm in range(n_arms):
            average = (gossip.theta[arm, one] + gossip.theta[arm, other]) / 2
            gossip.theta[arm, one] = gossip.theta[arm, other] = average


@rare_kernel
def _tally_winners(scores: Floats, tops: Floats, winners: Ints) -> None:
    for agent in range(len(tops)):
        tops[agent], winners[agent] = -np.inf, 0
    for arm in range(len(scores)):
        for agent in range(len(tops)):
            score, top, tally = scores[arm, agent], tops[agent], winners[agent]
            tally = 0 if score > top else tally
            winners[agent] = tally + (_ONE_WINNER + arm if score >= top else 0)
            tops[agent] = score if score > top else top


@inner_kernel
def _pick_edge(links: Links, first_draw: float, second_draw: float) -> tuple[int, int]:
    if links.is_complete:
        one, other = int(first_draw * links.n_agents), int(second_draw * (links.n_agents - 1))
        return one, other + (other >= one)
    link = int(first_draw * links.n_links)
    return links.sources[link], links.targets[link]


@inner_kernel
def _catch_up(gossip: Gossip, view: View, actions: Ints) -> None:
    """The lag rule. Where all agents have heard the same, most arms need no look."""
    flood, (n_agents, n_arms) = gossip.largest_counts, view.counts.shape
    gossip.may_lag[:] = len(flood.heard) > 1
    for arm in range(n_arms):
        floor = flood.heard[0, arm] - n_agents
        if len(flood.heard) == 1 and gossip.least_counts[arm] < floor:
            least = flood.heard[0, arm]
            for agent in range(n_agents):
                least = min(least, view.counts[agent, arm])
                gossip.may_lag[agent] |= view.counts[agent, arm] < floor
            gossip.least_counts[arm] = least
    for agent in range(n_agents):
        if gossip.may_lag[agent]:
            arm = random_arm_below(view, agent, flood.heard[row_of(flood, agent)], n_agents)
            actions[agent] = arm if arm >= 0 else actions[agent]


def make_gossip(team: Accelerator) -> Gossip:
    problem = team.problem
    n_lanes = -(-problem.n_agents // _LANES) * _LANES  # padded to whole vectors
    cells = (problem.n_arms, n_lanes)
    return Gossip(
        links=links_of(team),
        theta=np.zeros(cells),
        own_means=np.zeros(cells),
        scores=np.zeros(cells),
        tops=np.zeros(n_lanes),
        winners=np.zeros(n_lanes, np.int64),
        largest_counts=make_flood(problem.graph, problem.n_arms),
        least_counts=np.zeros(problem.n_arms, np.int64),
        may_lag=np.zeros(problem.n_agents, np.bool_),
    )


class Team(Accelerator):
    choose = choose

    def initial_state(self) -> State:
        gossip = make_gossip(self)
        return State(self.agent.width, np.ones_like(gossip.theta), gossip)
