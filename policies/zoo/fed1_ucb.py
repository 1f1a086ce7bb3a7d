"""Fed1-UCB: elimination in phases of equal length.

Source: Shi and Shen, "Federated Multi-Armed Bandits", AAAI 2021; the exact model, with the phase
length of the authors' code.

In each phase every agent pulls each active arm f = floor(10 log T) times. With n an active arm's
count and

    B = sqrt(4 log T / (N n))

the server drops the arms whose global mean + B is below the largest active one - B. The last arm
left is played in silence.

Sent: after each phase, M means up and an M-bit set down.
"""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Bools, Floats, Ints
from policies.kernels import View, column_mean, commit, download, kernel, receive, upload
from policies.zoo.common import ConfidencePolicy


class State(NamedTuple):
    width: float
    log_horizon: float
    block_length: int
    active: Bools  # (M)
    global_means: Floats  # (M)


@kernel
def choose(state: State, view: View, actions: Ints) -> None:
    arm = view.last_arm[0]
    if (view.round - 1) % state.block_length == 0:
        arm = _next_active(state.active, arm)
        if arm < 0:
            _eliminate(state, view)
            arm = _next_active(state.active, -1)
            if _next_active(state.active, arm) < 0:
                commit(view)
    actions[:] = arm


@kernel
def _next_active(active: Bools, after: int) -> int:
    for arm in range(after + 1, len(active)):
        if active[arm]:
            return arm
    return -1


@kernel
def _eliminate(state: State, view: View) -> None:
    n_agents, n_arms = view.counts.shape
    local_means = upload(view.channel, view.means)
    best = -np.inf
    for arm in range(n_arms):
        if state.active[arm]:
            state.global_means[arm] = column_mean(local_means, arm)
            best = max(best, state.global_means[arm])
    count = view.counts[0, view.last_arm[0]]  # the same for all agents and active arms
    bound = state.width * math.sqrt(4 * state.log_horizon / (n_agents * count))
    for arm in range(n_arms):
        state.active[arm] &= state.global_means[arm] + bound >= best - bound
    receive(state.active, download(view.channel, state.active, 1))


class Fed1UCB(ConfidencePolicy):
    """Elimination in phases of equal length (Shi and Shen, 2021)."""

    communication = "server"
    needs_warm_start = False
    choose = choose

    def initial_state(self) -> State:
        n_arms, log_horizon = self.problem.n_arms, self.log_horizon
        active = np.ones(n_arms, np.bool_)
        return State(
            self.width, log_horizon, math.floor(10 * log_horizon), active, np.zeros(n_arms)
        )
