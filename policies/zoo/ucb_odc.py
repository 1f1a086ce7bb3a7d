"""UCB-ODC: UCB on pooled samples, which identical agents send each other on demand.

Source: Chen, Yang, Wang, Liu, Hajiesmaili, Lui and Towsley, AISTATS 2023 (PMLR 206). This file
rests on the paper.

Let k and xbar be an arm's count and mean over an agent's own and received samples, and n the
agent's own number of pulls. It pulls the held arm with the largest

    xbar + 2 sigma sqrt(3 log n / (2k))

For each neighbour it keeps a buffer of its unsent samples of the arms that both hold, a threshold,
and a flag which says that the neighbour awaits a message. After a pull, it sends each buffer that
holds its threshold and has its flag set, and clears the flag. On a message it answers with such a
buffer, or else sets the flag. Each send multiplies the threshold by `growth`. Without `on_demand`
there are no flags.

Sent: M reward sums and M counts, reliably.

Departures: the paper is for a complete graph and rewards in [0, 1], where 2 sigma = 1. An answer
arrives in the next round, and a warm start's samples count as pulls.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Info
from policies import Message
from policies.toolkit import ConfidenceAgent, among, bounded, validate


class UCBODC(ConfidenceAgent):
    """UCB for identical agents that pull at different rates (Chen et al., 2023).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        threshold: How many samples a neighbour's buffer must hold before it is first sent.
        growth: The factor by which each send raises that neighbour's threshold. At 1, the least
            that is allowed, the threshold stays constant.
        on_demand: Whether to send to a neighbour again only once it has answered. If false, every
            buffer is sent as soon as it is full.
    """

    communication = "neighbours"
    needs_warm_start = False
    handles_arm_sets = True
    assumes_identical_agents = True
    made_for = ("activity", "delay")
    on_faulty_links = "a sample that is lost is sent again, and so comes late"

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        threshold: int = 1,
        growth: float = 2.0,
        on_demand: bool = True,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.threshold = validate.whole("threshold", threshold, most=10**12)
        self.growth = validate.number("growth", growth, least=1)
        self.on_demand = validate.flag("on_demand", on_demand)

    def tunable(self, problem: Problem) -> Info:
        """Return the ranges in which to tune the width and the thresholds' growth."""
        return super().tunable(problem) | {"growth": (1.05, 4.0)}

    def reset(self) -> None:
        """Start with no samples, and with an empty buffer and a set flag for each neighbour."""
        n_arms = self.problem.n_arms
        self.pooled_sums = np.zeros(n_arms)
        self.pooled_counts = np.zeros(n_arms)  # This is k.
        self.counts_added = np.zeros(n_arms)  # These count the own samples that are in the pool.
        self.n_pulls = 0  # This is n.

        # A `peer` is a position in `peers`, and indexes each of the arrays below.
        self.peers = self.problem.graph.neighbours(self.index).copy()
        n_peers = len(self.peers)
        if self.problem.arm_sets is None:
            self.peer_holds = np.ones((n_peers, n_arms), np.bool_)
        else:
            self.peer_holds = self.problem.arm_sets[self.peers]
        self.buffer_sums = np.zeros((n_peers, n_arms))
        self.buffer_counts = np.zeros((n_peers, n_arms), np.int64)
        self.buffer_sizes = np.zeros(n_peers, np.int64)
        self.flags = np.ones(n_peers, np.bool_)
        self.thresholds = np.full(n_peers, float(self.threshold))

    def talk(self, obs: Info) -> None:
        """After a pull, send each full buffer whose flag is set."""
        has_new_samples = self.add_own_samples(obs)
        if not has_new_samples:
            return

        for peer in range(len(self.peers)):
            if self.flags[peer] and self.buffer_sizes[peer] >= self.thresholds[peer]:
                self.send_buffer(peer)
                if self.on_demand:
                    self.flags[peer] = False

    def add_own_samples(self, obs: Info) -> bool:
        """Add any new samples to the pool and the buffers, and return whether there were any."""
        n_pulls_before = self.n_pulls
        for arm in range(self.problem.n_arms):
            if obs["counts"][arm] > self.counts_added[arm]:
                # An arm's first sample may come from the warm start, which shows only in the means.
                reward = obs["last_reward"] if self.counts_added[arm] else obs["means"][arm]
                self.counts_added[arm] += 1
                self.pooled_sums[arm] += reward
                self.pooled_counts[arm] += 1
                self.n_pulls += 1

                for peer in range(len(self.peers)):
                    if self.peer_holds[peer, arm]:
                        self.buffer_sums[peer, arm] += reward
                        self.buffer_counts[peer, arm] += 1
                        self.buffer_sizes[peer] += 1
        return self.n_pulls > n_pulls_before

    def receive(self, message: Message, obs: Info) -> None:
        """Pool a neighbour's samples. Answer with its buffer if that is full, or set its flag."""
        for arm in range(self.problem.n_arms):
            self.pooled_sums[arm] += message.values[arm]
            self.pooled_counts[arm] += message.integers[arm]

        peer = int(np.searchsorted(self.peers, message.sender))
        if self.on_demand and self.buffer_sizes[peer] >= self.thresholds[peer]:
            self.send_buffer(peer)
        else:
            self.flags[peer] = True

    def send_buffer(self, peer: int) -> None:
        """Send a neighbour its buffer, empty the buffer, and raise its threshold."""
        sums = self.buffer_sums[peer]
        counts = self.buffer_counts[peer]
        self.send(self.peers[peer], sums, counts, reliable=True)

        for arm in range(len(sums)):
            sums[arm] = 0.0
            counts[arm] = 0
        self.buffer_sizes[peer] = 0
        self.thresholds[peer] *= self.growth

    def act(self, obs: Info, info: Info) -> int:
        """Pull the held arm with the largest upper bound, which is infinite with no samples."""
        bounds = np.full(len(self.pooled_counts), math.inf)

        # xbar + 2 sigma sqrt(3 log n / (2k))
        level = 1.5 * math.log(max(1, self.n_pulls))
        for arm in range(len(bounds)):
            k = self.pooled_counts[arm]
            if k != 0:
                bonus = 2 * self.width * math.sqrt(level / k)
                bounds[arm] = bounded(self.pooled_sums[arm] / k) + bonus
        return self.argmax(among(self.held, bounds))
