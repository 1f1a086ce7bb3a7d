"""Frugal-private: Frugal-UCB (frugal_ucb.py) with epsilon-differential privacy for each reward.

The algorithm is our own, and has no regret theorem. An agent clips rewards to [low, high], and
keeps each arm's in a batch until that holds at least a set number, called a lot. It then releases
the batch, with one Laplace draw of scale (high - low) / epsilon added to its sum. No reward is in
two batches, and nothing else that the agent sends or pulls depends on a reward.

That noise is worth K = 2 (high - low)^2 / (epsilon sigma)^2 rewards, so a batch of b counts as
b^2 / (b + K) samples, and batches are weighed so. Small ones are nearly useless, so the server
hands out pulls in lots of about K, to few agents at a time, and at least one lot for a challenger.

Sent: at each sync, M noisy means, their samples and M counts up, and M + 2 integers down.

The notation is that of policies/zoo/__init__.py.
"""

import math
from functools import cached_property

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Info
from policies import Message, Server
from policies.toolkit import ClipsRewards, checked_range, laplace, validate
from policies.zoo.frugal.protocol import FrugalAgent
from policies.zoo.frugal_ucb import UCBServer

_MOST_SIGMAS_OF_NOISE = 1000  # Sigma is raised until the Laplace scale is at most this many of it.
_LEAST_LOTS_PER_ARM = 10  # Lots are small enough for the horizon to hold this many of each arm.


class PrivateServer(UCBServer):
    """Frugal-UCB's server, which hands out pulls in lots and allows for the Laplace noise.

    Attributes:
        overhead: K, the number of rewards whose variance equals that of one Laplace draw.
        least_batch: The size of a lot.
    """

    def __init__(self, agent: "FrugalPrivate") -> None:
        super().__init__(agent)
        self.overhead = agent.overhead
        self.least_batch = agent.least_batch

    def reset(self) -> None:
        """Treat the team as uneven, since only a few agents pull an arm at a time."""
        super().reset()
        self.is_even = False
        self.lot_size = self.least_batch

        # A challenger gets at least one lot, which is worth b^2 / (b + K) samples.
        samples_per_lot = self.lot_size**2 / (self.lot_size + self.overhead)
        self.least_pulls = samples_per_lot / self.problem.n_agents

    def store_report(self, message: Message) -> None:
        """Keep a report's noisy means, with the samples that it says they are worth."""
        n_arms = self.problem.n_arms
        self.reports.store(message.sender, message.values[:n_arms], message.values[n_arms:])

    def pulls_for(self, samples: float) -> float:
        """Return the pulls that yield this many samples, in batches of at least a lot."""
        # This b solves b^2 / (b + K) = samples. In a batch of b, a sample takes 1 + K / b pulls.
        batch_size = (samples + math.sqrt(samples * (samples + 4 * self.overhead))) / 2
        return samples * (1 + self.overhead / max(batch_size, self.lot_size))


class FrugalPrivate(ClipsRewards, FrugalAgent):
    """Our own: frugal-ucb with epsilon-differential privacy for each reward.

    Args:
        epsilon: The privacy level of each reward, which is at least 1e-6. A smaller one adds more
            noise.
        low: The lower end of the range that rewards are clipped to, in your own units.
        high: The upper end of that range. Give both ends or neither. The default range is [0, 1]
            for Bernoulli rewards, and 10 sigma either side of 0 on the other built-in scenarios.
        confidence_scale: The factor on the planner's bonuses, whose constants were chosen at 1.
        sigma: The noise scale that the policy assumes. By default it is the problem's.
    """

    sees_each_reward = True

    def __init__(
        self,
        epsilon: float = 1.0,
        low: float | None = None,
        high: float | None = None,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.epsilon = validate.number("epsilon", epsilon, least=1e-6)
        self.declared_range = checked_range(low, high)

    def concerns(self, problem: Problem) -> list[str]:
        """Return the usual warnings, and one more if the range of rewards is a guess."""
        return super().concerns(problem) + self.range_concerns(problem)

    def make_server(self) -> Server:
        """Return the server, which plans every batch in lots."""
        return PrivateServer(self)

    @cached_property
    def laplace_scale(self) -> float:
        """The scale of the draw that is added to a batch's sum: (high - low) / epsilon."""
        low, high = self.reward_range(self.problem)
        return (high - low) / self.epsilon

    @cached_property
    def noise(self) -> float:
        """The noise scale, kept above 0 since it is the unit in which samples are counted."""
        return max(super().noise, self.laplace_scale / _MOST_SIGMAS_OF_NOISE)

    @cached_property
    def overhead(self) -> float:
        """K, the number of rewards whose variance equals that of one Laplace draw."""
        if not self.noise:
            return 0.0
        return 2 * (self.laplace_scale / self.noise) ** 2

    @cached_property
    def least_batch(self) -> int:
        """The size of a lot: about K, unless the horizon is too short for that."""
        largest_lot = self.problem.horizon / (_LEAST_LOTS_PER_ARM * self.problem.n_arms)
        return max(1, round(min(self.overhead, largest_lot)))

    def reset(self) -> None:
        """Start with empty batches, and with nothing released."""
        super().reset()
        n_arms = self.problem.n_arms
        self.floor, self.ceiling = self.reward_range(self.problem)
        self.batch_sums = np.zeros(n_arms)
        self.batch_sizes = np.zeros(n_arms, np.int64)

        # Only these two may leave the agent, or decide its pulls.
        self.released = np.zeros(n_arms, np.int64)  # These count the rewards in released batches.
        self.public = np.zeros(2 * n_arms)  # These are the M noisy means, and then their samples.

    def learn(self, arm: int, reward: float) -> None:
        """Clip a reward, and add it to its arm's batch."""
        self.batch_sums[arm] += min(max(reward, self.floor), self.ceiling)
        self.batch_sizes[arm] += 1

    def upload(self, obs: Info) -> None:
        """Release each batch that holds a lot, or is its arm's first, and report what is public."""
        for arm in range(self.problem.n_arms):
            least_size = self.least_batch if self.released[arm] else 1
            if self.batch_sizes[arm] >= least_size:
                self.release(arm)
        self.send_report(self.public, self.released, kind=0)

    def release(self, arm: int) -> None:
        """Add Laplace noise to an arm's batch, merge it into the public mean, and empty it."""
        size = self.batch_sizes[arm]
        noisy_sum = self.batch_sums[arm] + self.laplace_scale * laplace(self.uniform(1 + arm))

        # A batch of b counts as b^2 / (b + K) samples.
        samples = size * (size / (size + self.overhead))
        total_samples = self.public[self.problem.n_arms + arm] + samples
        self.public[self.problem.n_arms + arm] = total_samples
        self.public[arm] += (noisy_sum / size - self.public[arm]) * samples / total_samples

        self.released[arm] += size
        self.batch_sums[arm] = 0.0
        self.batch_sizes[arm] = 0

    def first_guess(self, obs: Info) -> int:
        """Return the arm with the best noisy mean, since a pull by the true means would leak."""
        return self.argmax(self.public[: self.problem.n_arms])
