"""Private Gossip-UCB for the whole team, which keeps a sum of the Laplace draws and not each one.

The definition keeps a draw for each agent, arm and dyadic block, and looks at every arm in every
round. Here only the arm that was pulled is touched. A block's draw is addressed by the round in
which the block ends, so it can be made again when it has to be taken out of the sum.

For example, take an arm that an agent pulled as its pulls number 9 and 11, and now pulls as number
13. Its draws were those of the blocks (8,10] and (10,11]. The blocks of 13 are (0,8], (8,12] and
(12,13], so both old draws are taken out, and those of (8,12] and (12,13] are put in.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from fmab_gym._jit.jit import inner_kernel
from fmab_gym._utils.seeding import stream_key
from fmab_gym.arrays import Array, Floats, Ints
from policies._accelerators.common import Accelerator, changed_arm, n_changed_arms
from policies._accelerators.gossip_ucb import Gossip, add_own_change, make_gossip, pull_and_gossip
from policies.interface.draws import own_key, uniform_in
from policies.kernels import View

# Each agent and arm has one such record, so that a pull touches only one cache line.
_CELL = np.dtype(
    [
        ("last_pull", np.int64),  # This is the number of the agent's latest pull of the arm.
        ("levels", np.int64),  # Bit k is set if that pull's block of length 2^k has a draw.
        ("noise", np.float64),  # This is the sum of the unit draws that are in use.
        ("last_draw", np.float64),  # This is the draw of the block that ends at `last_pull`.
        ("clipped_mean", np.float64),
    ]
)


class State(NamedTuple):
    """What the kernel keeps between rounds.

    Attributes:
        low: The lower end of the range that rewards are clipped to.
        high: The upper end of that range.
        laplace_scale: The scale of each block's draw.
        noise_weight: The constant factor on the rewards' part of the squared width.
        privacy_weight: The constant factor on the Laplace draws' part of the squared width.
        key: The key of the agents' own random draws.
        first_round: The round of the kernel's first call, which is pull number 0.
        cells: A `_CELL` for each agent and arm, at `agent * M + arm`.
        noise_terms: 1 / n[i,m], M x N.
        privacy_terms: log n[i,m] / n[i,m]^2, M x N.
        gossip: The estimates and the flooded counts.
    """

    low: float
    high: float
    laplace_scale: float
    noise_weight: float
    privacy_weight: float
    key: int
    first_round: int
    cells: Array
    noise_terms: Floats
    privacy_terms: Floats
    gossip: Gossip


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
    """Add each agent's new noisy mean to its theta, score the arms, and play the round."""
    gossip = state.gossip
    n_agents, n_arms = view.counts.shape
    pull_number = view.round - state.first_round
    for position in range(n_changed_arms(view)):
        for agent in range(n_agents):
            arm = changed_arm(view, position, agent)
            cell = agent * n_arms + arm
            count = view.counts[agent, arm]

            reward = view.means[agent, arm] if view.first else view.last_reward[agent]
            clipped = min(max(reward, state.low), state.high)
            mean = state.cells[cell]["clipped_mean"]
            mean += (clipped - mean) / count
            state.cells[cell]["clipped_mean"] = mean

            inverse_count = 1 / count
            noise = state.laplace_scale * _update_noise(state, agent, arm, cell, pull_number)
            add_own_change(gossip, agent, arm, mean + noise * inverse_count)
            state.noise_terms[arm, agent] = inverse_count
            state.privacy_terms[arm, agent] = math.log(count) * inverse_count * inverse_count

    # theta + sqrt(privacy_weight log n / n^2 + noise_weight / n)
    log_t = math.log(view.round)
    noise_weight = 2 * n_agents * log_t * state.noise_weight
    privacy_weight = 2 * n_agents * log_t**2 * state.privacy_weight
    for cell in range(gossip.theta.size):
        privacy_part = privacy_weight * state.privacy_terms.flat[cell]
        noise_part = noise_weight * state.noise_terms.flat[cell]
        gossip.scores.flat[cell] = gossip.theta.flat[cell] + math.sqrt(privacy_part + noise_part)

    pull_and_gossip(gossip, view, actions)


@inner_kernel
def _block_draw(state: State, agent: int, arm: int, block_end: int) -> float:
    """Return the unit Laplace draw of an agent and arm, for the block that ends at this pull.

    It is the definition's `laplace(self.uniform(1 + arm))` in the round when the block ends.
    """
    key = own_key(state.key, state.first_round + block_end, agent)
    doubled = 2 * uniform_in(key, 1 + arm)
    half = np.floor(doubled)
    sign = 1 - 2 * half
    return float(sign * math.log(1 - (doubled - half)))


@inner_kernel
def _update_noise(state: State, agent: int, arm: int, cell: int, pull_number: int) -> float:
    """Bring a cell's sum of unit Laplace draws up to date with a new pull, and return it.

    A pull's number has a block for each of its set bits. Above the highest bit in which the number
    differs from that of the arm's previous pull, the blocks are unchanged. The previous pull's
    blocks below that bit merge into one.
    """
    record = state.cells[cell]
    total: float = record["noise"]

    # The first sample is pull number 0. It lies in no block, and its draw stays for good.
    if pull_number > 0:
        previous = record["last_pull"]
        top_level = 63 - leading_zeros(previous ^ pull_number)
        levels_below_top = (1 << top_level) - 1
        merging = record["levels"] & levels_below_top
        levels = record["levels"] & ~levels_below_top

        # Put in the merged block's draw, unless that block ends now and so gets its draw below.
        merged_end = (pull_number >> top_level) << top_level
        if merging != 0 and merged_end != pull_number:
            total += _block_draw(state, agent, arm, merged_end)
            levels |= 1 << top_level

        # Take out the draws of the blocks that were merged, from the shortest up.
        while merging != 0:
            level = trailing_zeros(merging)
            end = (previous >> level) << level
            if end == previous:
                total -= record["last_draw"]
            else:
                total -= _block_draw(state, agent, arm, end)
            merging &= merging - 1  # This clears the lowest set bit.

        lowest_bit = pull_number & -pull_number
        record["levels"] = levels | lowest_bit
        record["last_pull"] = pull_number

    # Put in the draw of the block that ends with this pull.
    record["last_draw"] = _block_draw(state, agent, arm, pull_number)
    total += float(record["last_draw"])
    record["noise"] = total
    return total


class Team(Accelerator):
    """The accelerator of `PrivateGossipUCB`."""

    choose = choose

    def initial_state(self) -> State:
        """Return the state for a new run."""
        agent = self.agent
        gossip = make_gossip(self)
        return State(
            low=agent.floor,
            high=agent.ceiling,
            laplace_scale=agent.laplace_scale,
            noise_weight=agent.width**2,
            privacy_weight=agent.privacy_weight,
            key=stream_key(self._seed, "agents"),
            first_round=1 + self._warm_up_rounds(),
            cells=np.zeros(self.problem.n_agents * self.problem.n_arms, _CELL),
            noise_terms=np.zeros_like(gossip.theta),
            privacy_terms=np.zeros_like(gossip.theta),
            gossip=gossip,
        )
