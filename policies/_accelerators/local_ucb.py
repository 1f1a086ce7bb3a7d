"""Local UCB for the whole team, with one square root for each pull instead of one for each arm."""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Floats, Ints
from policies._accelerators.common import Accelerator, argmax, changed_arm, n_changed_arms
from policies.kernels import View


class State(NamedTuple):
    """What the kernel keeps between rounds. Both tables are N x M.

    Attributes:
        width: The factor on the bonus.
        inverse_roots: 1 / sqrt(n[i,m]), which changes only for the arm that was pulled.
        scores: Room for each agent's upper bounds.
    """

    width: float
    inverse_roots: Floats
    scores: Floats


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
    """Have each agent pull the arm with its own largest upper bound."""
    inverse_roots = state.inverse_roots
    scores = state.scores
    for position in range(n_changed_arms(view)):
        for agent in range(len(actions)):
            arm = changed_arm(view, position, agent)
            inverse_roots[agent, arm] = 1 / math.sqrt(view.counts[agent, arm])

    # x[i,m] + sqrt(2 log t / n[i,m])
    bonus = state.width * math.sqrt(2 * math.log(view.round))
    for cell in range(scores.size):
        scores.flat[cell] = view.means.flat[cell] + bonus * inverse_roots.flat[cell]

    for agent in range(len(actions)):
        actions[agent] = argmax(view, agent, scores[agent])


class Team(Accelerator):
    """The accelerator of `LocalUCB`."""

    choose = choose

    def initial_state(self) -> State:
        """Return the state for a new run."""
        shape = (self.problem.n_agents, self.problem.n_arms)
        return State(width=self.agent.width, inverse_roots=np.ones(shape), scores=np.zeros(shape))
