"""DRRB for the whole team, with sums over a complete graph in O(N M).

On a perfect network all agents sweep in step and remove each arm together, so they share one list
of active arms and one place in it. Only their estimates, dates and ranges differ.
"""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Floats, Ints
from policies._accelerators.common import Accelerator
from policies._accelerators.links import Links, charge_agents, combine, links_of
from policies.kernels import View, commit, shared_uniform

# These index `State.progress`: the sweeps finished, the place in `active` of the arm that is being
# pulled, and the number of active arms.
SWEEP, POSITION, N_ACTIVE = range(3)


class State(NamedTuple):
    """What the kernel keeps between rounds.

    Column k of `estimates`, `rewards` and `dates` belongs to the arm `active[k]`.

    Attributes:
        width: The factor on the part of U that is due to noise.
        log_horizon: log T.
        beta: The weight of each neighbour in W.
        spectral_gap: 1 - lambda2.
        diameter: The graph's diameter D, or a bound on it.
        measures_range: Whether R comes from the first samples, and not from a parameter.
        links: The graph and the ledger.
        degrees: Each agent's number of neighbours.
        progress: The counters at SWEEP, POSITION and N_ACTIVE.
        active: The active arms, in the first N_ACTIVE of M places.
        estimates: Each agent's estimates of the global means, N x M.
        rewards: Each agent's rewards in this sweep, N x M.
        dates: The sweep after which each agent would remove each arm, or infinity, N x M.
        extremes: The least first samples that each agent has heard of, and then the greatest,
            N x 2M. The greatest are negated, so that taking minima spreads both halves.
        ranges: Each agent's R.
        received: Room for what each agent gets from its neighbours, N x 2M.
    """

    width: float
    log_horizon: float
    beta: float
    spectral_gap: float
    diameter: int
    measures_range: bool
    links: Links
    degrees: Ints
    progress: Ints
    active: Ints
    estimates: Floats
    rewards: Floats
    dates: Floats
    extremes: Floats
    ranges: Floats
    received: Floats


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
    """Note the last rewards, end the sweep if they complete it, and have all pull the next arm."""
    progress = state.progress
    n_agents, n_arms = view.counts.shape
    if view.first:
        for agent in range(n_agents):
            for arm in range(n_arms):
                first_sample = view.means[agent, arm]
                state.estimates[agent, arm] = first_sample
                state.extremes[agent, arm] = first_sample
                state.extremes[agent, n_arms + arm] = -first_sample
    else:
        for agent in range(n_agents):
            state.rewards[agent, progress[POSITION]] = view.last_reward[agent]
        progress[POSITION] += 1

    if progress[POSITION] == progress[N_ACTIVE]:
        progress[SWEEP] += 1
        progress[POSITION] = 0
        _exchange_and_mix(state, view)
        if progress[SWEEP] > state.diameter:
            _flag_poor_arms(state)
            _remove_due_arms(state, view)
        elif state.measures_range:
            _spread_extremes(state, view)

    actions[:] = state.active[progress[POSITION]]
    if progress[N_ACTIVE] == 1:
        commit(view)


@inner_kernel
def _exchange_and_mix(state: State, view: View) -> None:
    """Update each agent's estimates from its neighbours' and its rewards, and spread the dates."""
    links = state.links
    estimates = state.estimates
    received = state.received
    n_active = state.progress[N_ACTIVE]

    # Every link carries an estimate and a date for each active arm.
    charge_agents(links.ledger, view.round, links.n_links, 2.0 * links.n_links * n_active)

    # est_i = (1 - 1/tau) sum_j W[i,j] est_j + reward_i / tau
    step = 1 / (state.progress[SWEEP] + 1)
    combine(links, estimates[:, :n_active], received, adds=True)
    for k in range(n_active):
        for agent in range(len(estimates)):
            estimate = estimates[agent, k]
            mixed = estimate + state.beta * (received[agent, k] - state.degrees[agent] * estimate)
            estimates[agent, k] = (1 - step) * mixed + step * state.rewards[agent, k]

    _spread_least(links, state.dates[:, :n_active], received)


@inner_kernel
def _spread_least(links: Links, values: Floats, received: Floats) -> None:
    """Lower each agent's values to the least of its neighbours', using `received` as room."""
    combine(links, values, received, adds=False)
    for k in range(values.shape[1]):
        for agent in range(len(values)):
            values[agent, k] = min(values[agent, k], received[agent, k])


@inner_kernel
def _spread_extremes(state: State, view: View) -> None:
    """Pass the extremes of the first samples on by one hop, and update each agent's R."""
    n_agents, n_arms = view.counts.shape

    # The extremes travel with the estimates, and so add scalars but no messages.
    n_messages = 0
    charge_agents(state.links.ledger, view.round, n_messages, 2.0 * state.links.n_links * n_arms)
    # The slice is the whole table, but has the type of the other slices, so that one compiled form
    # of `_spread_least` serves all.
    _spread_least(state.links, state.extremes[:, : 2 * n_arms], state.received)

    for agent in range(n_agents):
        for arm in range(n_arms):
            least = state.extremes[agent, arm]
            greatest = -state.extremes[agent, n_arms + arm]
            state.ranges[agent] = max(state.ranges[agent], greatest - least)


@inner_kernel
def _flag_poor_arms(state: State) -> None:
    """Have each agent date its arms that are more than 2U behind for removal D sweeps from now."""
    n_agents = len(state.estimates)
    n_active = state.progress[N_ACTIVE]
    date = float(state.progress[SWEEP] + state.diameter)

    # U = sigma sqrt(4 log T / (N tau)) + R / ((1 - lambda2) (tau + 1))
    tau = state.progress[SWEEP] + 1
    noise_bound = state.width * math.sqrt(4 * state.log_horizon / (n_agents * tau))
    mixing_error = 1 / (state.spectral_gap * (tau + 1))

    for agent in range(n_agents):
        best = -np.inf
        for k in range(n_active):
            best = max(best, state.estimates[agent, k])
        cutoff = best - 2 * (noise_bound + state.ranges[agent] * mixing_error)
        for k in range(n_active):
            if state.estimates[agent, k] < cutoff:
                state.dates[agent, k] = min(state.dates[agent, k], date)


@inner_kernel
def _remove_due_arms(state: State, view: View) -> None:
    """Remove the arms whose date has come, and move the others' columns to the front.

    If all are due, one is kept at random.
    """
    n_active = state.progress[N_ACTIVE]
    n_survivors = 0
    for k in range(n_active):
        # A date that is due is D sweeps old, so every agent holds it and agent 0 can speak for all.
        if state.dates[0, k] > state.progress[SWEEP]:
            if n_survivors != k:
                state.active[n_survivors] = state.active[k]
                for agent in range(len(state.dates)):
                    state.estimates[agent, n_survivors] = state.estimates[agent, k]
                    state.dates[agent, n_survivors] = state.dates[agent, k]
            n_survivors += 1

    if n_survivors == 0:
        state.active[0] = state.active[int(shared_uniform(view, 0) * n_active)]
        n_survivors = 1
    state.progress[N_ACTIVE] = n_survivors


class Team(Accelerator):
    """The accelerator of `DRRB`."""

    choose = choose

    def initial_state(self) -> State:
        """Return the state for a new run, in which every arm is active."""
        agent = self.agent
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms
        return State(
            width=agent.width,
            log_horizon=agent.log_horizon,
            beta=agent.beta,
            spectral_gap=agent.spectral_gap,
            diameter=agent.diameter,
            measures_range=agent.measures_range,
            links=links_of(self),
            degrees=self.problem.graph.degrees.copy(),
            progress=np.array([0, 0, n_arms]),
            active=np.arange(n_arms),
            estimates=np.zeros((n_agents, n_arms)),
            rewards=np.zeros((n_agents, n_arms)),
            dates=np.full((n_agents, n_arms), np.inf),
            extremes=np.zeros((n_agents, 2 * n_arms)),
            ranges=np.full(n_agents, agent.range),
            received=np.zeros((n_agents, 2 * n_arms)),
        )
