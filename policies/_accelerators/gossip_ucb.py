"""Gossip-UCB for the whole team, with the counts flooded in O(M) on a complete graph.

`choose` works out every agent's upper bounds, and `pull_and_gossip` does the rest of the round.
The private variant has other means and bounds, and shares that rest.

The tables here are arms x agents, so that the long loops run over the agents and are vectorised.
The agents' axis is padded to a whole number of vectors, and the padding belongs to no agent.
"""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel, rare_kernel
from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.network.ledger import charge
from policies._accelerators.common import (
    Accelerator,
    argmax,
    changed_arm,
    n_changed_arms,
    random_arm_below,
)
from policies._accelerators.flooding import Flood, hop, learn, make_flood, row_of
from policies._accelerators.links import BITS_PER_SCALAR, Links, links_of
from policies.kernels import View, shared_uniform

_ONE_WINNER = 2**32  # Each arm with the top score adds this to a tally. It exceeds any arm's index.
_VECTOR_LENGTH = 8  # The widest vector instructions take this many floats.


class Gossip(NamedTuple):
    """The state that Gossip-UCB and its private variant have in common.

    Attributes:
        links: The graph and the ledger.
        theta: Each agent's estimates of the global means, M x N.
        means_in_theta: Each agent's own means, as they were last added to theta, M x N.
        scores: Each agent's upper bounds in this round, M x N.
        top_scores: Room for each agent's largest score.
        tallies: Room for each agent's sum of `_ONE_WINNER + arm` over the arms with that score.
        largest_counts: The flood of each arm's largest count, which gives ntilde.
        least_counts: On a complete graph, a lower bound on all agents' counts of each arm.
        may_lag: Room for whether each agent must be searched for a lagging arm.
    """

    links: Links
    theta: Floats
    means_in_theta: Floats
    scores: Floats
    top_scores: Floats
    tallies: Ints
    largest_counts: Flood
    least_counts: Ints
    may_lag: Bools


class State(NamedTuple):
    """What the kernel keeps between rounds.

    Attributes:
        width: The factor on the bonus.
        inverse_roots: 1 / sqrt(n[i,m]), M x N.
        gossip: The estimates and the flooded counts.
    """

    width: float
    inverse_roots: Floats
    gossip: Gossip


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
    """Add each agent's new sample to its theta, score the arms, and play the round."""
    gossip = state.gossip
    n_agents = len(actions)
    for position in range(n_changed_arms(view)):
        for agent in range(n_agents):
            arm = changed_arm(view, position, agent)
            add_own_change(gossip, agent, arm, view.means[agent, arm])
            state.inverse_roots[arm, agent] = 1 / math.sqrt(view.counts[agent, arm])

    # theta[i,m] + sqrt(2 N log t / n[i,m])
    bonus = state.width * math.sqrt(2 * n_agents * math.log(view.round))
    for cell in range(gossip.theta.size):
        gossip.scores.flat[cell] = gossip.theta.flat[cell] + bonus * state.inverse_roots.flat[cell]

    pull_and_gossip(gossip, view, actions)


@inner_kernel
def add_own_change(gossip: Gossip, agent: int, arm: int, mean: float) -> None:
    """Add the change in an agent's own mean of an arm to its theta."""
    gossip.theta[arm, agent] += mean - gossip.means_in_theta[arm, agent]
    gossip.means_in_theta[arm, agent] = mean


@inner_kernel
def pull_and_gossip(gossip: Gossip, view: View, actions: Ints) -> None:
    """Choose each agent's arm, pass on the counts, and average the thetas across one edge.

    An agent pulls an arm on which it lags if it has one, and otherwise its best in `gossip.scores`.
    """
    n_agents, n_arms = view.counts.shape

    # This is each agent's `argmax`, with the usual case of no tie done for all agents at once.
    _tally_winners(gossip.scores, gossip.top_scores, gossip.tallies)
    for agent in range(n_agents):
        arm = gossip.tallies[agent] - _ONE_WINNER
        is_tied = arm >= _ONE_WINNER
        actions[agent] = argmax(view, agent, gossip.scores[:, agent]) if is_tied else arm
    _catch_up(gossip, view, actions)

    # As in the definition, an agent sends what it knew before it adds its own new count.
    flood = gossip.largest_counts
    hop(gossip.links, view.round, flood)
    for position in range(n_changed_arms(view)):
        for agent in range(n_agents):
            arm = changed_arm(view, position, agent)
            learn(flood, agent, arm, view.counts[agent, arm])

    if n_agents > 1:
        one, other = _pick_edge(gossip.links, shared_uniform(view, 0), shared_uniform(view, 1))
        for arm in range(n_arms):
            average = (gossip.theta[arm, one] + gossip.theta[arm, other]) / 2
            gossip.theta[arm, one] = average
            gossip.theta[arm, other] = average

        # These two messages go on links that carry the counts too, so they are no further uploads.
        messages = 2.0
        scalars = messages * n_arms
        bits = BITS_PER_SCALAR * scalars
        charge(gossip.links.ledger, view.round, messages, scalars, bits, by_server=False)


@rare_kernel
def _tally_winners(scores: Floats, top_scores: Floats, tallies: Ints) -> None:
    """Find each agent's top score, and sum `_ONE_WINNER + arm` over the arms that have it.

    A tally below twice `_ONE_WINNER` gives the only winner, and a larger one shows a tie.
    """
    for agent in range(len(top_scores)):
        top_scores[agent] = -np.inf
        tallies[agent] = 0

    # The inner loop has no branches, so it is vectorised. With a plain `argmax` for each agent
    # instead, a run was measured to take 30% longer at N = 20, and 40% longer at N = 200.
    for arm in range(len(scores)):
        for agent in range(len(top_scores)):
            score = scores[arm, agent]
            top = top_scores[agent]
            tally = tallies[agent]
            earlier_winners = 0 if score > top else tally
            new_winner = _ONE_WINNER + arm if score >= top else 0
            tallies[agent] = earlier_winners + new_winner
            top_scores[agent] = score if score > top else top


@inner_kernel
def _pick_edge(links: Links, first_draw: float, second_draw: float) -> tuple[int, int]:
    """Return the ends of the edge that `GossipUCB.drawn_edge` gets from these uniform draws."""
    if links.is_complete:
        one = int(first_draw * links.n_agents)
        other = int(second_draw * (links.n_agents - 1))
        if other >= one:
            other += 1
        return one, other

    link = int(first_draw * links.n_links)
    return links.sources[link], links.targets[link]


@inner_kernel
def _catch_up(gossip: Gossip, view: View, actions: Ints) -> None:
    """Have each agent that has arms with n[i,m] < ntilde[i,m] - N pull a random one instead."""
    flood = gossip.largest_counts
    n_agents, n_arms = view.counts.shape

    if len(flood.heard) > 1:
        gossip.may_lag[:] = True
    else:
        # All agents have heard the same, so an arm needs a look only if its least count may be low.
        gossip.may_lag[:] = False
        for arm in range(n_arms):
            floor = flood.heard[0, arm] - n_agents
            if gossip.least_counts[arm] < floor:
                least = flood.heard[0, arm]
                for agent in range(n_agents):
                    count = view.counts[agent, arm]
                    least = min(least, count)
                    if count < floor:
                        gossip.may_lag[agent] = True
                gossip.least_counts[arm] = least

    for agent in range(n_agents):
        if gossip.may_lag[agent]:
            largest_counts = flood.heard[row_of(flood, agent)]
            arm = random_arm_below(view, agent, largest_counts, margin=n_agents)
            if arm >= 0:
                actions[agent] = arm


def make_gossip(team: Accelerator) -> Gossip:
    """Return the common state for the run for which an accelerator was just reset."""
    problem = team.problem
    n_padded = math.ceil(problem.n_agents / _VECTOR_LENGTH) * _VECTOR_LENGTH
    shape = (problem.n_arms, n_padded)
    return Gossip(
        links=links_of(team),
        theta=np.zeros(shape),
        means_in_theta=np.zeros(shape),
        scores=np.zeros(shape),
        top_scores=np.zeros(n_padded),
        tallies=np.zeros(n_padded, np.int64),
        largest_counts=make_flood(problem.graph, problem.n_arms),
        least_counts=np.zeros(problem.n_arms, np.int64),
        may_lag=np.zeros(problem.n_agents, np.bool_),
    )


class Team(Accelerator):
    """The accelerator of `GossipUCB`."""

    choose = choose

    def initial_state(self) -> State:
        """Return the state for a new run."""
        gossip = make_gossip(self)
        return State(
            width=self.agent.width, inverse_roots=np.ones_like(gossip.theta), gossip=gossip
        )
