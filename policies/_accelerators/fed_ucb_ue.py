"""FedUCB-UE for the whole team: mostly one arm leads by more than any agent's own drift."""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel, rare_kernel
from fmab_gym.arrays import Bools, Floats, Ints
from policies._accelerators.common import Accelerator, argmax, random_arm_below
from policies.kernels import View


class State(NamedTuple):
    width: float
    lag_divisor: int  # an arm is in S if n < ceil(n_m / lag_divisor) - lag_allowance
    lag_allowance: int
    means_at_sync: Floats  # (N, M)
    count_floors: Ints  # (M)
    shrinkage: Floats  # (M) 1 / sqrt(max(1, n_m - 2))
    may_lag: Bools  # (N + 1) each agent, then any; S only shrinks between broadcasts
    drift_range: Floats  # (2) bounds on every x - x(t0)
    pulled: Bools  # (M) by anyone, since the broadcast
    common_index: Floats  # (M)
    contenders: Ints  # (M)
    scores: Floats  # (M)


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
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
    if state.may_lag[-1]:
        _catch_up(state, view, actions)


@inner_kernel
def _note_pulls(state: State, view: View) -> None:
    n_agents, n_arms = view.counts.shape
    least, most = state.drift_range[0], state.drift_range[1]
    for agent in range(n_agents):
        arm = view.last_arm[agent]
        state.pulled.flat[arm] = True
        cell = agent * n_arms + arm
        drift = view.means.flat[cell] - state.means_at_sync.flat[cell]
        least, most = drift if drift < least else least, drift if drift > most else most
    state.drift_range[0], state.drift_range[1] = least, most


@inner_kernel
def _absorb_broadcast(state: State, view: View) -> None:
    n_agents, n_arms = view.counts.shape
    state.drift_range[:] = 0.0
    for arm in range(n_arms):
        if state.pulled[arm]:
            count = view.broadcast_counts[arm]
            floor = (count + state.lag_divisor - 1) // state.lag_divisor - state.lag_allowance
            state.count_floors[arm] = floor
            state.shrinkage[arm] = 1 / math.sqrt(max(1, count - 2))
            state.pulled[arm] = False
            for agent in range(n_agents):
                state.means_at_sync[agent, arm] = view.means[agent, arm]
                if view.counts[agent, arm] < floor:
                    state.may_lag[agent] = state.may_lag[n_agents] = True


@inner_kernel
def _find_contenders(state: State, view: View, bonus: float) -> int:
    """List the arms that some agent's drift could put on top. This changes no choice."""
    top, share = -np.inf, 1 / len(view.counts)
    for arm in range(len(state.common_index)):
        index = view.broadcast_means[arm] + bonus * state.shrinkage[arm]
        state.common_index[arm] = index
        top = index if index > top else top
    bar, lift = top + state.drift_range[0] * share, state.drift_range[1] * share
    n_contenders = 0
    for arm in range(len(state.common_index)):
        if state.common_index[arm] + lift >= bar:
            state.contenders[n_contenders] = arm
            n_contenders += 1
    return n_contenders


@rare_kernel
def _compare_contenders(state: State, view: View, n_contenders: int, actions: Ints) -> None:
    scores, share = state.scores[:n_contenders], 1 / len(actions)
    for agent in range(len(actions)):
        for position in range(n_contenders):
            arm = state.contenders[position]
            drift = view.means[agent, arm] - state.means_at_sync[agent, arm]
            scores[position] = state.common_index[arm] + drift * share
        actions[agent] = state.contenders[argmax(view, agent, scores)]


@rare_kernel
def _catch_up(state: State, view: View, actions: Ints) -> None:
    state.may_lag[-1] = False
    for agent in range(len(actions)):
        if state.may_lag[agent]:
            arm = random_arm_below(view, agent, state.count_floors, 0)
            state.may_lag[agent] = arm >= 0
            if arm >= 0:
                actions[agent], state.may_lag[-1] = arm, True


class Team(Accelerator):
    choose = choose

    def initial_state(self) -> State:
        n_agents, n_arms = self.problem.n_agents, self.problem.n_arms
        return State(
            width=self.agent.width,
            lag_divisor=int(self.agent.lag_factor),
            lag_allowance=int(self.agent.lag_allowance),
            means_at_sync=np.zeros((n_agents, n_arms)),
            count_floors=np.zeros(n_arms, np.int64),
            shrinkage=np.ones(n_arms),
            may_lag=np.zeros(n_agents + 1, np.bool_),
            drift_range=np.zeros(2),
            pulled=np.zeros(n_arms, np.bool_),
            common_index=np.zeros(n_arms),
            contenders=np.zeros(n_arms, np.int64),
            scores=np.zeros(n_arms),
        )
