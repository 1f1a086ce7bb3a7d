"""Frugal-UCB: a finite-horizon index, explored in planned batches by as few agents as needed.

Our own. At a sync, with R rounds left, the server has each arm's global mean x_m and its precision
h_m = N / sum_i (1 / n[i,m]), in team pulls. With u = sigma / sqrt(N),

    L_m = log(1 + R / H_m),    H_m = sum_j min(h_m, sqrt(h_m h_j))
    bonus_m = u sqrt((2 L_m - 1.25 log(1 + L_m)) / h_m)

The leader l has the largest x, and sets the bar x_l + 0.6 bonus_l. An arm whose x_m + bonus_m is
above the bar is a challenger, and would fall to it after need_m more team pulls. It gets

    min(need_m / 3, 0.75 h_m^(2/3)) + sqrt(h_m) / 10

team pulls, to the nearest 1/N above: a fraction of a team pull is a pull by some of the agents.
The others pull the leader meanwhile, which also grows by up to a third, towards twice the largest
challenger's precision. With no challenger the leader's count grows 2 to 10 times, the more the
safer its lead. The next sync is at the end of the batch.

Sent: at each sync, M means up and the plan, M + 2 integers, down.
"""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Floats, Ints
from fmab_gym.compiled.jit import allocating_kernel, rare_kernel
from policies.kernels import (
    View,
    column_mean,
    commit,
    download,
    kernel,
    receive,
    shared_argmax,
    upload,
)
from policies.zoo.common import ConfidencePolicy

LEADER, LEADER_ROUNDS = -2, -1  # the plan's last two entries


class State(NamedTuple):
    unit: float
    horizon: int
    means: Floats  # (M)
    precisions: Floats  # (M)
    bonuses: Floats  # (M)
    plan: Ints  # (M + 2) each challenger's pulls, summed over agents
    explored: Ints  # (M) the same over earlier batches, so that agents take turns
    batch_end: Ints  # (1)
    block: Ints  # (N) the challenger that an agent is on
    block_end: Ints  # (N)


@kernel
def choose(state: State, view: View, actions: Ints) -> None:
    if view.round > state.batch_end[0]:
        _start_batch(state, view)
    for agent in range(len(actions)):
        if view.round > state.block_end[agent]:
            actions[agent] = _next_block(state, agent)
        else:
            actions[agent] = view.last_arm[agent]


@kernel
def _share(state: State, agent: int, arm: int) -> int:
    """An agent's part of a challenger's pulls."""
    if state.plan[arm] == 0:
        return 0
    n_agents, before = len(state.block), state.explored[arm] + agent
    return int((before + state.plan[arm]) // n_agents - before // n_agents)


@kernel
def _next_block(state: State, agent: int) -> int:
    for arm in range(state.block[agent] + 1, len(state.means)):
        pulls = _share(state, agent, arm)
        if pulls:
            state.block[agent] = arm
            state.block_end[agent] += pulls
            return arm
    state.block_end[agent] = state.batch_end[0]
    return int(state.plan[LEADER])


@rare_kernel
def _start_batch(state: State, view: View) -> None:
    n_agents, n_arms = view.counts.shape
    if n_arms > 1:
        local_means = upload(view.channel, view.means)
        for arm in range(n_arms):
            state.means[arm] = column_mean(local_means, arm)
            variance = 0.0
            for agent in range(n_agents):  # the counts follow from the server's own plans
                variance += 1 / view.counts[agent, arm]
            state.precisions[arm] = n_agents / variance
            state.explored[arm] += state.plan[arm]
        _find_bonuses(state.precisions, state.horizon - view.round + 1, state.unit, state.bonuses)
        _plan(state, shared_argmax(view, state.means), n_agents)
        receive(state.plan, download(view.channel, state.plan))
    longest = 0
    for agent in range(n_agents):
        state.block[agent], state.block_end[agent] = -1, view.round - 1
        length = 0
        for arm in range(n_arms):
            length += _share(state, agent, arm)
        longest = max(longest, length)
    state.batch_end[0] = view.round - 1 + longest + state.plan[LEADER_ROUNDS]
    if longest == 0 and (n_arms == 1 or state.batch_end[0] >= state.horizon):
        commit(view)


@allocating_kernel
def _find_bonuses(precisions: Floats, rounds_left: int, unit: float, bonuses: Floats) -> None:
    roots_below = 0.0
    for rank, arm in enumerate(np.argsort(precisions)):  # sorted, H takes one pass
        root = math.sqrt(precisions[arm])
        crowd = root * (roots_below + root * (len(precisions) - rank))
        level = math.log1p(rounds_left / crowd)
        bonuses[arm] = unit * math.sqrt(2 * level - 1.25 * math.log1p(level)) / root
        roots_below += root


@kernel
def _plan(state: State, leader: int, n_agents: int) -> None:
    means, precisions = state.means, state.precisions
    bar = means[leader] + 0.6 * state.bonuses[leader]
    largest, slack = 0.0, np.inf
    for arm in range(len(means)):
        state.plan[arm] = 0
        if arm == leader:
            continue
        precision, room = precisions[arm], bar - means[arm]
        slack = min(slack, room - state.bonuses[arm])
        if state.bonuses[arm] > room:
            need = precision * ((state.bonuses[arm] / room) ** 2 - 1)
            pulls = min(need / 3, 0.75 * precision ** (2 / 3)) + math.sqrt(precision) / 10
            state.plan[arm] = _round_up(n_agents * pulls)
            largest = max(largest, precision + pulls)
    precision = precisions[leader]
    if largest:
        rounds = max(0.0, min(2 * largest - precision, precision / 3))
    else:
        safety = precision * (slack / (0.8 * state.unit)) ** 2 if state.unit else np.inf
        rounds = precision * min(9.0, max(1.0, safety))
    state.plan[LEADER], state.plan[LEADER_ROUNDS] = leader, _round_up(rounds)


@kernel
def _round_up(value: float) -> int:
    return math.ceil(value * (1 - 1e-9))  # rounding error in a whole number must not add a pull


class FrugalUCB(ConfidencePolicy):
    """Our own: the least regret, in a few dozen syncs, with nothing to tune."""

    communication = "server"
    choose = choose

    def initial_state(self) -> State:
        n_agents, n_arms = self.problem.n_agents, self.problem.n_arms
        return State(
            unit=self.width / math.sqrt(n_agents),
            horizon=self.problem.horizon,
            means=np.zeros(n_arms),
            precisions=np.ones(n_arms),
            bonuses=np.zeros(n_arms),
            plan=np.zeros(n_arms + 2, np.int64),
            explored=np.zeros(n_arms, np.int64),
            batch_end=np.zeros(1, np.int64),
            block=np.zeros(n_agents, np.int64),
            block_end=np.zeros(n_agents, np.int64),
        )
