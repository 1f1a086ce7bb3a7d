"""DRRB: round-robin elimination on consensus estimates, with no server.

Source: Zhang, Wang, Chen, Qiu, Yang and Gao, UAI 2025 (PMLR 286).

W = I - beta Laplacian with beta = 1 / (largest degree + 1); lambda2 is W's second largest
eigenvalue modulus and D the diameter. Start with est = x and tau = 1. In sweep s each agent pulls
each active arm once, tau grows by 1, and

    est_i = (1 - 1/tau) sum_j W[i,j] est_j + reward_i / tau
    U = sigma sqrt(4 log T / (N tau)) + R / ((1 - lambda2) (tau + 1))

From sweep D + 1 on, an arm with est < the largest active est - 2U is flagged for removal after
sweep s + D. The earliest date spreads, so all agents remove an arm together.

Sent: after each sweep, one message each way on every edge, with each active arm's estimate and
date, and in the first D sweeps its smallest and largest first sample.

Departures: R is the largest range of the agents' first samples, where the paper's constant drops
the best arm once local means differ by much more than the noise; `disagreement=1` is that constant.
The paper's beta is 1 / (largest degree), and its box counts the first sample twice and resets the
date on each new flag.
"""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.links import exchange
from fmab_gym.problem.mixing import diameter_bound, spectral_gap
from fmab_gym.support import validate
from policies.kernels import MIN, SUM, View, commit, kernel, shared_uniform
from policies.zoo.common import ConfidencePolicy

SWEEP, POSITION, N_ACTIVE = range(3)


class State(NamedTuple):
    """Column k of `estimates`, `rewards` and `dates` belongs to the arm `active[k]`."""

    width: float
    log_horizon: float
    beta: float
    spectral_gap: float
    diameter: int
    measures_range: bool
    degrees: Ints  # (N)
    clock: Ints  # indexed by SWEEP, POSITION, N_ACTIVE
    active: Ints  # (M)
    estimates: Floats  # (N, M)
    rewards: Floats  # (N, M)
    dates: Floats  # (N, M) the sweep of removal, or infinity
    extremes: Floats  # (N, 2M) the least first samples, then the negated greatest
    ranges: Floats  # (N) R
    received: Floats  # (N, 2M)


@kernel
def choose(state: State, view: View, actions: Ints) -> None:
    clock = state.clock
    n_agents, n_arms = view.counts.shape
    if view.first:
        for agent in range(n_agents):
            for arm in range(n_arms):
                state.estimates[agent, arm] = state.extremes[agent, arm] = view.means[agent, arm]
                state.extremes[agent, n_arms + arm] = -view.means[agent, arm]
    else:
        for agent in range(n_agents):
            state.rewards[agent, clock[POSITION]] = view.last_reward[agent]
        clock[POSITION] += 1
    if clock[POSITION] == clock[N_ACTIVE]:
        clock[SWEEP], clock[POSITION] = clock[SWEEP] + 1, 0
        _swap(state, view)
        if clock[SWEEP] > state.diameter:
            _flag(state)
            _remove_due(state, view)
        elif state.measures_range:
            _spread_extremes(state, view)
    actions[:] = state.active[clock[POSITION]]
    if clock[N_ACTIVE] == 1:
        commit(view)


@kernel
def _swap(state: State, view: View) -> None:
    n_active, step = state.clock[N_ACTIVE], 1 / (state.clock[SWEEP] + 1)
    estimates, received = state.estimates, state.received
    exchange(view.channel, estimates[:, :n_active], SUM, received, 64, False)
    for k in range(n_active):
        for agent in range(len(estimates)):
            own = estimates[agent, k]
            mixed = own + state.beta * (received[agent, k] - state.degrees[agent] * own)
            estimates[agent, k] = (1 - step) * mixed + step * state.rewards[agent, k]
    _spread_least(view, state.dates[:, :n_active], received)


@kernel
def _spread_least(view: View, values: Floats, received: Floats) -> None:
    exchange(view.channel, values, MIN, received, 64, True)
    for k in range(values.shape[1]):
        for agent in range(len(values)):
            values[agent, k] = min(values[agent, k], received[agent, k])


@kernel
def _spread_extremes(state: State, view: View) -> None:
    n_agents, n_arms = view.counts.shape
    _spread_least(view, state.extremes[:, : 2 * n_arms], state.received)
    for agent in range(n_agents):
        for arm in range(n_arms):
            spread = -state.extremes[agent, n_arms + arm] - state.extremes[agent, arm]
            state.ranges[agent] = max(state.ranges[agent], spread)


@kernel
def _flag(state: State) -> None:
    n_agents, n_active = len(state.estimates), state.clock[N_ACTIVE]
    tau = state.clock[SWEEP] + 1
    noise_bound = state.width * math.sqrt(4 * state.log_horizon / (n_agents * tau))
    disagreement = 1 / (state.spectral_gap * (tau + 1))
    date = float(state.clock[SWEEP] + state.diameter)
    for agent in range(n_agents):
        best = -np.inf
        for k in range(n_active):
            best = max(best, state.estimates[agent, k])
        cutoff = best - 2 * (noise_bound + state.ranges[agent] * disagreement)
        for k in range(n_active):
            if state.estimates[agent, k] < cutoff:
                state.dates[agent, k] = min(state.dates[agent, k], date)


@kernel
def _remove_due(state: State, view: View) -> None:
    # A date that is due is D sweeps old, so every agent holds it and agent 0 can speak for all.
    n_active, n_kept = state.clock[N_ACTIVE], 0
    for k in range(n_active):
        if state.dates[0, k] > state.clock[SWEEP]:
            if n_kept != k:
                state.active[n_kept] = state.active[k]
                for agent in range(len(state.dates)):
                    state.estimates[agent, n_kept] = state.estimates[agent, k]
                    state.dates[agent, n_kept] = state.dates[agent, k]
            n_kept += 1
    if n_kept == 0:
        state.active[0] = state.active[int(shared_uniform(view, 0) * n_active)]
    state.clock[N_ACTIVE] = max(1, n_kept)


class DRRB(ConfidencePolicy):
    """Round-robin elimination on consensus estimates over a graph (Zhang et al., 2025)."""

    communication = "neighbours"
    choose = choose

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        disagreement: float | None = None,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.disagreement = disagreement
        if disagreement is not None:
            self.disagreement = validate.number("disagreement", disagreement, least=0)

    def initial_state(self) -> State:
        graph, n_agents, n_arms = self.problem.graph, self.problem.n_agents, self.problem.n_arms
        return State(
            width=self.width,
            log_horizon=self.log_horizon,
            beta=1 / (int(graph.degrees.max()) + 1),
            spectral_gap=spectral_gap(graph),
            diameter=diameter_bound(graph),
            measures_range=self.disagreement is None,
            degrees=graph.degrees.copy(),
            clock=np.array([0, 0, n_arms]),
            active=np.arange(n_arms),
            estimates=np.zeros((n_agents, n_arms)),
            rewards=np.zeros((n_agents, n_arms)),
            dates=np.full((n_agents, n_arms), np.inf),
            extremes=np.zeros((n_agents, 2 * n_arms)),
            ranges=np.full(n_agents, self.disagreement or 0.0),
            received=np.zeros((n_agents, 2 * n_arms)),
        )
