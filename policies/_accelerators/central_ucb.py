"""Central UCB for the whole team, which moves together, so that one set of scores serves all."""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.ledger import charge
from policies._accelerators.common import Accelerator, n_changed_arms, shared_argmax
from policies._accelerators.links import BITS_PER_SCALAR, charge_agents
from policies.kernels import View


class State(NamedTuple):
    """What the kernel keeps between rounds.

    Attributes:
        width: The factor on the bonus.
        global_means: Each arm's mean over all agents' rewards.
        scores: Room for each arm's upper bound.
        ledger: The run's counts of what was sent.
    """

    width: float
    global_means: Floats
    scores: Floats
    ledger: Floats


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
    """Add the last round's rewards to the means, and have all pull the largest upper bound."""
    n_agents, n_arms = view.counts.shape
    counts = view.counts[0]  # All agents have the same counts.
    global_means = state.global_means
    if view.first:
        for arm in range(n_arms):
            global_means[arm] = view.means[:, arm].sum() / n_agents
    else:
        arm = view.last_arm[0]
        total = 0.0
        for reward in view.last_reward:
            total += reward
        global_means[arm] += (total / n_agents - global_means[arm]) / counts[arm]

    # mean_i x[i,m] + sqrt(2 log t / (N n_m))
    bonus = state.width * math.sqrt(2 * math.log(view.round) / n_agents)
    for arm in range(n_arms):
        state.scores[arm] = global_means[arm] + bonus / math.sqrt(counts[arm])
    actions[:] = shared_argmax(view, state.scores)

    # Each agent sends its new samples up, and gets a message with one number down.
    charge_agents(state.ledger, view.round, n_agents, float(n_agents * n_changed_arms(view)))
    n_down = float(n_agents)
    charge(state.ledger, view.round, n_down, n_down, BITS_PER_SCALAR * n_down, by_server=True)


class Team(Accelerator):
    """The accelerator of `CentralUCB`."""

    choose = choose

    def initial_state(self) -> State:
        """Return the state for a new run."""
        n_arms = self.problem.n_arms
        return State(
            width=self.agent.width,
            global_means=np.zeros(n_arms),
            scores=np.zeros(n_arms),
            ledger=self.channel.ledger,
        )
