"""FedUCB-UE: UCB on the periodic broadcast, with uncoordinated exploration.

Source: very likely Yan, Xiao, Chen and Tajer, "Federated Multi-Armed Bandit via Uncoordinated
Exploration", ICASSP 2022. It was built from a summary, not from the paper.

In round t, with the last broadcast (n_m, x_m) from round t0, agent i pulls a random arm of
S = {m : n[i,m] E < n_m} or, if S is empty, the arm with the largest

    x_m + (x[i,m] - x[i,m](t0)) / N + sqrt(8 log t / (N max(1, n_m - 2)))

Sent: every E rounds, each agent's M counts and M means up, and as many down.

Departure: the rule for S may be garbled in the summary, so `underexplored` also offers "lag"
(n[i,m] + E < n_m) and "strict" (n[i,m] < n_m).
"""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym import validate
from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.core.indexing import unsigned
from fmab_gym.problem import Problem
from policies.kernels import View, argmax, kernel, random_arm_below
from policies.zoo.common import ConfidencePolicy

RULES = ("scaled", "lag", "strict")


class State(NamedTuple):
    width: float
    lag_divisor: int  # an arm is in S if n < ceil(n_m / lag_divisor) - lag_allowance
    lag_allowance: int
    means_at_sync: Floats  # (N, M)
    count_floors: Ints  # (M)
    shrinkage: Floats  # (M) 1 / sqrt(max(1, n_m - 2))
    may_lag: Bools  # (N) S only shrinks between broadcasts
    pulled: Bools  # (M) by anyone, since the broadcast
    common_index: Floats  # (M)
    contenders: Ints  # (M)
    scores: Floats  # (M)


@kernel
def choose(state: State, view: View, actions: Ints) -> None:
    if view.first:
        state.pulled[:] = True
    else:
        for agent in range(len(actions)):
            state.pulled[unsigned(view.last_arm[agent])] = True
    if view.first or view.broadcast_round == view.round - 1:
        _absorb_broadcast(state, view)
    n_contenders = _find_contenders(state, view)
    for agent in range(len(actions)):
        arm = -1
        if state.may_lag[agent]:
            arm = random_arm_below(view, agent, state.count_floors, 0)
            state.may_lag[agent] = arm >= 0
        actions[agent] = arm if arm >= 0 else _best_contender(state, view, agent, n_contenders)


@kernel
def _index(state: State, view: View, agent: int, arm: int) -> float:
    drift: float = view.means[agent, arm] - state.means_at_sync[agent, arm]
    return float(state.common_index[arm] + drift * (1 / len(view.means)))


@kernel
def _best_contender(state: State, view: View, agent: int, n_contenders: int) -> int:
    best, top, tied = 0, -np.inf, False
    for position in range(n_contenders):
        arm = unsigned(state.contenders[position])
        index = _index(state, view, agent, arm)
        tied |= index == top
        best, top = (arm, index) if index > top else (best, top)
    if tied:
        for arm in range(len(state.scores)):
            state.scores[arm] = _index(state, view, agent, arm)
        return argmax(view, agent, state.scores)
    return best


@kernel
def _absorb_broadcast(state: State, view: View) -> None:
    n_agents, n_arms = view.counts.shape
    for arm in range(n_arms):
        if state.pulled[arm]:
            count = view.broadcast_counts[arm]
            floor = (count + state.lag_divisor - 1) // state.lag_divisor - state.lag_allowance
            state.count_floors[arm] = floor
            state.shrinkage[arm] = 1 / math.sqrt(max(1, count - 2))
            state.pulled[arm] = False
            for agent in range(n_agents):
                state.means_at_sync[agent, arm] = view.means[agent, arm]
                state.may_lag[agent] |= view.counts[agent, arm] < floor


@kernel
def _find_contenders(state: State, view: View) -> int:
    """List the arms that can win. This saves time and changes no choice.

    An arm that nobody has pulled since the broadcast has one index for all agents, so only the
    best of those matter.
    """
    n_agents, n_arms = view.counts.shape
    bonus = state.width * math.sqrt(8 * math.log(view.round) / n_agents)
    best_idle = -np.inf
    for arm in range(n_arms):
        index = view.broadcast_means[arm] + bonus * state.shrinkage[arm]
        state.common_index[arm] = index
        best_idle = index if index > best_idle and not state.pulled[arm] else best_idle
    n_contenders = 0
    for arm in range(n_arms):
        state.contenders[n_contenders] = arm
        n_contenders += state.pulled[arm] | (state.common_index[arm] == best_idle)
    return n_contenders


class FedUCBUE(ConfidencePolicy):
    """UCB on the periodic broadcast, with catch-up pulls (Yan et al., 2022)."""

    choose = choose

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        underexplored: str = "scaled",
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.underexplored = validate.choice("underexplored", underexplored, RULES)

    def concerns(self, problem: Problem) -> list[str]:
        concerns = super().concerns(problem)
        if problem.sync_period < problem.n_arms:
            concerns.append(
                f"its O(log T) theorem needs E >= M and does not apply at "
                f"sync_period={problem.sync_period} < n_arms={problem.n_arms}"
            )
        return concerns

    def initial_state(self) -> State:
        n_agents, n_arms = self.problem.n_agents, self.problem.n_arms
        period = self.problem.sync_period
        return State(
            width=self.width,
            lag_divisor=period if self.underexplored == "scaled" else 1,
            lag_allowance=period if self.underexplored == "lag" else 0,
            means_at_sync=np.zeros((n_agents, n_arms)),
            count_floors=np.zeros(n_arms, np.int64),
            shrinkage=np.ones(n_arms),
            may_lag=np.zeros(n_agents, np.bool_),
            pulled=np.zeros(n_arms, np.bool_),
            common_index=np.zeros(n_arms),
            contenders=np.zeros(n_arms, np.int64),
            scores=np.zeros(n_arms),
        )
