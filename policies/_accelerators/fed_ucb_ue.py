"""FedUCB-UE for the whole team, which in most rounds compares the arms once for all agents.

An agent's index has a part that is common to all agents, and its own drift since the broadcast:

    common index = x_m + sqrt(8 log t / (N max(1, n_m - 2))),    drift = x[i,m] - x[i,m](t0)
    index = common index + drift / N

The kernel keeps bounds on all drifts. The contenders are the arms that a drift within those bounds
could put on top. Mostly there is only one, and then all agents pull it. For example, with N = 10
and drifts from -0.1 to 0.2, an arm whose common index trails by more than 0.03 is no contender.

Agents with an underexplored arm, in the definition's set S, then get one of those instead.
"""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel, rare_kernel
from fmab_gym.arrays import Bools, Floats, Ints
from policies._accelerators.common import Accelerator, argmax, random_arm_below
from policies.kernels import View

LEAST, MOST = range(2)  # These index `State.drift_range`.
ANYONE = -1  # This indexes the last entry of `State.may_lag`.


class State(NamedTuple):
    """What the kernel keeps between rounds.

    Attributes:
        width: The factor on the bonus.
        lag_divisor: The definition's `lag_factor`.
        lag_allowance: The definition's `lag_allowance`.
        means_at_sync: Each agent's means x[i,m](t0) at the last broadcast, N x M.
        count_floors: Each arm's ceil(n_m / lag_divisor) - lag_allowance. The arm is in an agent's S
            while its count is below that.
        inverse_roots: Each arm's 1 / sqrt(max(1, n_m - 2)).
        may_lag: Whether each agent's S may hold an arm, and at ANYONE whether any agent's may.
            Between broadcasts S only shrinks, so an agent that has caught up needs no more looks.
        drift_range: A lower and an upper bound on every drift.
        pulled: Whether anyone has pulled each arm since the last broadcast.
        common_index: Room for each arm's common index.
        contenders: Room for the list of the contenders.
        scores: Room for one agent's indexes of the contenders.
    """

    width: float
    lag_divisor: int
    lag_allowance: int
    means_at_sync: Floats
    count_floors: Ints
    inverse_roots: Floats
    may_lag: Bools
    drift_range: Floats
    pulled: Bools
    common_index: Floats
    contenders: Ints
    scores: Floats


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
    """Have each agent pull an underexplored arm, or else the arm with its largest index."""
    if view.first:
        state.pulled[:] = True
    else:
        _note_pulls(state, view)
    if view.first or view.broadcast_round == view.round - 1:
        _absorb_broadcast(state, view)

    bonus = state.width * math.sqrt(8 * math.log(view.round) / len(actions))
    n_contenders = _find_contenders(state, view, bonus)
    if n_contenders == 1:
        actions[:] = state.contenders[0]
    else:
        _compare_contenders(state, view, n_contenders, actions)

    if state.may_lag[ANYONE]:
        _catch_up(state, view, actions)


@inner_kernel
def _note_pulls(state: State, view: View) -> None:
    """Mark the arms of the last round as pulled, and widen the bounds to cover their drifts."""
    n_agents, n_arms = view.counts.shape
    least = state.drift_range[LEAST]
    most = state.drift_range[MOST]
    for agent in range(n_agents):
        arm = view.last_arm[agent]
        state.pulled.flat[arm] = True
        cell = agent * n_arms + arm
        drift = view.means.flat[cell] - state.means_at_sync.flat[cell]
        if drift < least:
            least = drift
        if drift > most:
            most = drift

    state.drift_range[LEAST] = least
    state.drift_range[MOST] = most


@inner_kernel
def _absorb_broadcast(state: State, view: View) -> None:
    """Reset the drifts after a broadcast, and find who lags. Only pulled arms have changed."""
    n_agents, n_arms = view.counts.shape
    state.drift_range[:] = 0.0
    for arm in range(n_arms):
        if not state.pulled[arm]:
            continue
        state.pulled[arm] = False

        # floor = ceil(n_m / lag_divisor) - lag_allowance
        count = view.broadcast_counts[arm]
        floor = (count + state.lag_divisor - 1) // state.lag_divisor - state.lag_allowance
        state.count_floors[arm] = floor
        state.inverse_roots[arm] = 1 / math.sqrt(max(1, count - 2))

        for agent in range(n_agents):
            state.means_at_sync[agent, arm] = view.means[agent, arm]
            if view.counts[agent, arm] < floor:
                state.may_lag[agent] = True
                state.may_lag[ANYONE] = True


@inner_kernel
def _find_contenders(state: State, view: View, bonus: float) -> int:
    """List the arms that some agent's drift could put on top, and return their number.

    No agent would choose any other arm, so leaving those out changes no choice.
    """
    top_index = -np.inf
    for arm in range(len(state.common_index)):
        index = view.broadcast_means[arm] + bonus * state.inverse_roots[arm]
        state.common_index[arm] = index
        if index > top_index:
            top_index = index

    # A contender, with the best drift, reaches the top arm with the worst.
    drift_weight = 1 / len(view.counts)
    lowest_top = top_index + state.drift_range[LEAST] * drift_weight
    largest_lift = state.drift_range[MOST] * drift_weight
    n_contenders = 0
    for arm in range(len(state.common_index)):
        if state.common_index[arm] + largest_lift >= lowest_top:
            state.contenders[n_contenders] = arm
            n_contenders += 1
    return n_contenders


@rare_kernel
def _compare_contenders(state: State, view: View, n_contenders: int, actions: Ints) -> None:
    """Have each agent pull the contender that is best with its own drifts."""
    scores = state.scores[:n_contenders]
    drift_weight = 1 / len(actions)
    for agent in range(len(actions)):
        for position in range(n_contenders):
            arm = state.contenders[position]
            drift = view.means[agent, arm] - state.means_at_sync[agent, arm]
            scores[position] = state.common_index[arm] + drift * drift_weight
        actions[agent] = state.contenders[argmax(view, agent, scores)]


@rare_kernel
def _catch_up(state: State, view: View, actions: Ints) -> None:
    """Replace each lagging agent's action by a random arm of its S, and unmark the others."""
    state.may_lag[ANYONE] = False
    for agent in range(len(actions)):
        if state.may_lag[agent]:
            arm = random_arm_below(view, agent, state.count_floors, margin=0)
            if arm >= 0:
                actions[agent] = arm
                state.may_lag[ANYONE] = True
            else:
                state.may_lag[agent] = False


class Team(Accelerator):
    """The accelerator of `FedUCBUE`."""

    choose = choose

    def initial_state(self) -> State:
        """Return the state for a new run."""
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms
        return State(
            width=self.agent.width,
            lag_divisor=int(self.agent.lag_factor),
            lag_allowance=int(self.agent.lag_allowance),
            means_at_sync=np.zeros((n_agents, n_arms)),
            count_floors=np.zeros(n_arms, np.int64),
            inverse_roots=np.ones(n_arms),
            may_lag=np.zeros(n_agents + 1, np.bool_),
            drift_range=np.zeros(2),
            pulled=np.zeros(n_arms, np.bool_),
            common_index=np.zeros(n_arms),
            contenders=np.zeros(n_arms, np.int64),
            scores=np.zeros(n_arms),
        )
