"""Private Gossip-UCB: Gossip-UCB on differentially private means. The paper calls it Fed_UCB.

Source: Zhu, Zhu, Liu and Liu, "Federated Bandit: A Gossiping Approach", arXiv 2010.12763v1.

Rounds 1..t are cut into dyadic blocks, one for each bit of t: t = 13 gives (0,8], (8,12], (12,13].
A block of length 2^k is said to have level k. Per agent and arm, each block that holds an
observation gets one Laplace draw of the agent's own, reused whenever the block recurs. An arm's
noisy mean is its sum of rewards and of those draws, over its count. The noisy mean of the arm just
pulled replaces x in Gossip-UCB (gossip_ucb.py), and with r = high - low the width is

    sqrt(2 N log t (128 N (log T)^2 log t log n r^2 / (n^2 epsilon^2) + sigma^2 / n))

Sent: as Gossip-UCB.

Departures, needed for a true guarantee: rewards are clipped to [low, high]; the Laplace scale is
r (floor(log2 T) + 1) / epsilon, not ceil(log T) / epsilon; and the first sample gets a draw too.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Floats, Info
from policies.toolkit import ClipsRewards, checked_range, laplace, validate
from policies.zoo.gossip_ucb import GossipUCB


class PrivateGossipUCB(ClipsRewards, GossipUCB):
    """Gossip-UCB with epsilon-differential privacy for each reward (Zhu et al., 2021).

    Args:
        epsilon: The privacy level of each reward, which is positive. A smaller one adds more noise.
            With infinity and no range, nothing is clipped or added, which is Gossip-UCB.
        low: The lower end of the range that rewards are clipped to, in your own units.
        high: The upper end of that range. Give both ends or neither. The default range is [0, 1]
            for Bernoulli rewards, and 10 sigma either side of 0 on the other built-in scenarios.
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
    """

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
        is_unbounded = (low, high, epsilon) == (-math.inf, math.inf, math.inf)
        self.declared_range = None if is_unbounded else checked_range(low, high)

    def reward_range(self, problem: Problem) -> tuple[float, float]:
        """Return the range to clip to, which with no privacy is by default the whole line."""
        if self.epsilon == math.inf and not self.declared_range:
            return -math.inf, math.inf
        return super().reward_range(problem)

    def concerns(self, problem: Problem) -> list[str]:
        """Return the usual warnings, and one more if the range of rewards is a guess."""
        return super().concerns(problem) + self.range_concerns(problem)

    def reset(self) -> None:
        """Work out the scale of the noise and its part in the width, and start with no blocks."""
        super().reset()
        n_arms = self.problem.n_arms
        n_levels = self.problem.horizon.bit_length()  # A reward lies in this many blocks at most.

        self.floor, self.ceiling = self.reward_range(self.problem)
        if self.epsilon == math.inf:
            scale_per_level = 0.0
        else:
            scale_per_level = (self.ceiling - self.floor) / self.epsilon
        self.laplace_scale = scale_per_level * n_levels

        # 128 N (log T)^2 r^2 / epsilon^2
        privacy_width = self.confidence_scale * self.log_horizon * scale_per_level
        self.privacy_weight = 128 * self.problem.n_agents * privacy_width**2

        # Blocks are counted in the agent's own pulls. The first samples are pull number 0.
        self.pull_number = -1
        self.last_pull = np.zeros(n_arms, np.int64)
        self.clipped_means = np.zeros(n_arms)
        self.noisy_means = np.zeros(n_arms)
        # Column k has the unit draw of the block of level k, and the last has the first sample's.
        self.block_noise = np.zeros((n_arms, n_levels + 1))

    def own_means(self, obs: Info) -> Floats:
        """Add the newest reward, or the first samples, and return the noisy means."""
        self.pull_number += 1
        if self.pull_number == 0:
            for arm in range(self.problem.n_arms):
                self.block_noise[arm, -1] = laplace(self.uniform(1 + arm))
                self.add_reward(arm, obs["means"][arm], 1)
        else:
            last_arm = obs["last_arm"]
            self.last_pull[last_arm] = self.pull_number
            self.close_block()
            self.add_reward(last_arm, obs["last_reward"], obs["counts"][last_arm])
        return self.noisy_means

    def close_block(self) -> None:
        """Draw the noise of the block that ends now, in place of the shorter blocks within it."""
        # The block's length is the largest power of two that divides the number of this pull.
        level = 0
        while self.pull_number % (2 << level) == 0:
            level += 1
        block_start = self.pull_number - (1 << level)

        for arm in range(self.problem.n_arms):
            if self.last_pull[arm] > block_start:
                self.block_noise[arm, :level] = 0.0
                self.block_noise[arm, level] = laplace(self.uniform(1 + arm))

    def add_reward(self, arm: int, reward: float, count: int) -> None:
        """Clip an arm's sample number `count`, and update the arm's clipped and noisy means."""
        clipped = min(max(reward, self.floor), self.ceiling)
        self.clipped_means[arm] += (clipped - self.clipped_means[arm]) / count

        noise = self.laplace_scale * sum(self.block_noise[arm])
        self.noisy_means[arm] = self.clipped_means[arm] + noise * (1 / count)

    def upper_bounds(self, obs: Info) -> Floats:
        """Return each arm's upper confidence bound, which allows for the Laplace noise too."""
        log_t = math.log(obs["time"] + 1)
        inverse_counts = 1 / obs["counts"]

        # theta + sqrt(privacy_weight log n / n^2 + noise_weight / n)
        privacy_weight = 2 * self.problem.n_agents * log_t**2 * self.privacy_weight
        noise_weight = 2 * self.problem.n_agents * log_t * self.width**2
        bounds: Floats = self.theta + np.sqrt(
            privacy_weight * (np.log(obs["counts"]) * inverse_counts * inverse_counts)
            + noise_weight * inverse_counts
        )
        return bounds
