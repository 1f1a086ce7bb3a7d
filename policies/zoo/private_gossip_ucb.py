"""Gossip-UCB on differentially private means; the paper calls it Fed_UCB.

Source: Zhu, Zhu, Liu and Liu, "Federated Bandit: A Gossiping Approach", arXiv 2010.12763v1.

Rounds 1..t are cut into dyadic blocks: t = 13 gives (0,8], (8,12], (12,13]. Per agent and arm,
each block that holds an observation gets one Laplace draw, reused whenever the block recurs. The
noisy mean of the arm just pulled replaces x in Gossip-UCB, and with r = high - low the width is

    sqrt(2 N log t (128 N (log T)^2 log t log n r^2 / (n^2 epsilon^2) + sigma^2 / n))

Sent: as Gossip-UCB.

Departures, needed for a true guarantee: rewards are clipped to [low, high]; the Laplace scale is
r (floor(log2 T) + 1) / epsilon, not ceil(log T) / epsilon; and the first sample gets a draw too.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from fmab_gym.arrays import Array, Floats, Ints
from fmab_gym.compiled.streams import draw, to_laplace
from fmab_gym.core.hints import unsigned
from fmab_gym.problem.definition import Problem
from fmab_gym.support import validate
from fmab_gym.support.errors import FMABError
from policies.kernels import View, kernel, news_arm, news_batches
from policies.zoo.common import ConfidencePolicy
from policies.zoo.gossip_ucb import Gossip, add_own_change, make_gossip, pull_and_gossip

_UNDECLARED_SIGMAS = 10
_LOGS = np.array([math.log(max(1, count)) for count in range(4096)])


# One record per agent and arm, so that a pull touches one cache line.
CELL = np.dtype(
    [
        ("last_pull", np.int64),
        ("levels", np.int64),  # bit k is set if the last pull's block of length 2^k has a draw
        ("noise", np.float64),  # the sum of the draws in use
        ("clipped_mean", np.float64),
    ]
)


class State(NamedTuple):
    low: float
    high: float
    laplace_scale: float
    noise_weight: float
    privacy_weight: float
    key: int
    cells: Array  # (N M) of CELL
    noise_terms: Floats  # (M, N) 1 / n
    privacy_terms: Floats  # (M, N) log n / n^2
    gossip: Gossip


@kernel
def choose(state: State, view: View, actions: Ints) -> None:
    gossip = state.gossip
    n_agents, n_arms = view.counts.shape
    for batch in range(news_batches(view)):
        for agent in range(n_agents):
            arm = news_arm(view, batch, agent)
            cell = unsigned(agent * n_arms + arm)
            count, mean = view.counts[agent, arm], state.cells[cell]["clipped_mean"]
            reward = view.means[agent, arm] if view.first else view.last_reward[agent]
            mean += (min(max(reward, state.low), state.high) - mean) / count
            state.cells[cell]["clipped_mean"] = mean
            share = 1 / count
            pulled_at = 0 if view.first else view.round - 1
            noise = state.laplace_scale * block_noise(state.cells, state.key, cell, pulled_at)
            add_own_change(gossip, agent, arm, mean + noise * share)
            state.noise_terms[arm, agent] = share
            state.privacy_terms[arm, agent] = _log(count) * share * share
    log_t = math.log(view.round)
    noise_weight = 2 * n_agents * log_t * state.noise_weight
    privacy_weight = 2 * n_agents * log_t**2 * state.privacy_weight
    for cell in range(gossip.theta.size):
        gossip.scores.flat[cell] = gossip.theta.flat[cell] + math.sqrt(
            privacy_weight * state.privacy_terms.flat[cell]
            + noise_weight * state.noise_terms.flat[cell]
        )
    pull_and_gossip(gossip, view, actions)


@kernel
def _log(count: int) -> float:
    return float(_LOGS[count]) if count < len(_LOGS) else math.log(count)


@kernel
def block_noise(cells: Array, run_key: int, cell: int, now: int) -> float:
    """A cell's summed unit Laplace draws after a pull in round `now`; 0 is the first sample.

    A block's draw is addressed by its last round. Above the highest bit in which `now` differs
    from the previous pull the blocks are unchanged; those below it merge into one.
    """
    key, record = draw(run_key, cell), cells[cell]
    total: float = record["noise"]
    if now:
        previous, levels = record["last_pull"], record["levels"]
        top = 63 - leading_zeros(previous ^ now)
        merged = levels & ((1 << top) - 1)
        levels ^= merged
        end = now >> top << top
        if merged and end != now:
            total += to_laplace(draw(key, end))
            levels |= 1 << top
        while merged:
            level = trailing_zeros(merged)
            total -= to_laplace(draw(key, previous >> level << level))
            merged &= merged - 1
        record["last_pull"], record["levels"] = now, levels | (now & -now)
    total += to_laplace(draw(key, now))
    record["noise"] = total
    return total


class PrivateGossipUCB(ConfidencePolicy):
    """Gossip-UCB with epsilon-differential privacy for each reward (Zhu et al., 2020)."""

    communication = "neighbours"
    choose = choose

    def __init__(
        self,
        epsilon: float = 1.0,
        low: float | None = None,
        high: float | None = None,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.epsilon = epsilon if epsilon == math.inf else validate.positive("epsilon", epsilon)
        self.declared_range = None
        if (low, high) != (None, None) and (low, high, epsilon) != (-math.inf, math.inf, math.inf):
            self.declared_range = validate.number("low", low), validate.number("high", high)
            if self.declared_range[0] >= self.declared_range[1]:
                raise FMABError(f"low must be below high, but they are {low} and {high}")

    def concerns(self, problem: Problem) -> list[str]:
        concerns = super().concerns(problem)
        low, high = self._reward_range(problem)
        if not self.declared_range and high < math.inf and problem.distribution != "bernoulli":
            concerns.append(
                f"no reward range was declared, so rewards are clipped to [{low:g}, {high:g}]; "
                "set low and high"
            )
        return concerns

    def _reward_range(self, problem: Problem) -> tuple[float, float]:
        if self.declared_range:
            return self.declared_range
        if self.epsilon == math.inf:
            return -math.inf, math.inf
        if problem.distribution == "bernoulli":
            return 0.0, 1.0
        reach = _UNDECLARED_SIGMAS * (problem.noise if self.sigma is None else self.sigma)
        return -reach, reach

    def initial_state(self) -> State:
        problem = self.problem
        gossip = make_gossip(problem)
        cells, levels = problem.n_agents * problem.n_arms, problem.horizon.bit_length()
        low, high = self._reward_range(problem)
        range_per_epsilon = 0.0 if self.epsilon == math.inf else (high - low) / self.epsilon
        privacy_width = self.confidence_scale * self.log_horizon * range_per_epsilon
        key = int(self.rng.integers(2**63))
        return State(
            low=low,
            high=high,
            laplace_scale=range_per_epsilon * levels,
            noise_weight=self.width**2,
            privacy_weight=128 * problem.n_agents * privacy_width**2,
            key=key,
            cells=np.zeros(cells, CELL),
            noise_terms=np.zeros_like(gossip.theta),
            privacy_terms=np.zeros_like(gossip.theta),
            gossip=gossip,
        )
