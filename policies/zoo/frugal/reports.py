"""Each agent's newest report at the server, and the global means that follow from them.

Each arm gets an estimate x_m of its global mean, and a precision h_m: the estimate has the variance
sigma^2 / (N h_m), as if every agent had pulled the arm h_m times. Evenly spread samples give

    x_m = mean_i x[i,m],    h_m = N / sum_i (1 / n[i,m])

Where some agents lag, their means are taken to scatter around the others' with a variance
tau^2 sigma^2. The code calls tau^2 the `spread`, and estimates it from the reports. Then, with the
weights w_i = 1 / (tau^2 + 1 / n[i,m]) and B_i = 1 - tau^2 w_i,

    x_m = sum_i w_i x[i,m] / sum_i w_i,    N / h_m = tau^2 sum_i B_i + (sum_i B_i)^2 / sum_i w_i

B_i is the part of agent i's local mean that its own samples leave unknown: 1 with no samples, and
near 0 with many.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Floats, Ints
from policies.toolkit import bounded

_SPREAD_STEPS = 2  # Each pooling refines tau^2 this many times, starting from its last value.

# These limits keep the arithmetic finite, with no noise or no samples, and whatever a liar sends.
_LARGEST_SPREAD = 1e12
_MOST_SAMPLES = 1e15
_LARGEST_RESIDUAL = 1e50
_LEAST_WEIGHT = 1e-12
_LEAST_INFORMATION = 1e-15


class Reports:
    """The agents' newest means, from which `average` or `pool` estimates the global means.

    Attributes:
        means: Each agent's reported mean x[i,m] of each arm.
        samples: The number of samples n[i,m] that each of those means is worth.
        trusted: Which agents `pool` takes into account.
        global_means: The estimate x_m of each arm's global mean.
        precisions: The precision h_m of each estimate.
        total_weights: The sum of the weights w_i for each arm, as `pool` left it.
        noise: The noise scale sigma.
        spread: The estimate of tau^2.
    """

    def __init__(self, problem: Problem, noise: float) -> None:
        self.means = np.zeros((problem.n_agents, problem.n_arms))
        self.samples = np.zeros((problem.n_agents, problem.n_arms))
        self.trusted = np.ones(problem.n_agents, np.bool_)
        self.global_means = np.zeros(problem.n_arms)
        self.precisions = np.zeros(problem.n_arms)
        self.total_weights = np.zeros(problem.n_arms)
        self.noise = noise
        self.spread = 1.0

    def store(self, agent: int, means: Floats, samples: Floats | Ints) -> None:
        """Replace an agent's report, with any garbled numbers made finite."""
        for arm in range(len(means)):
            self.means[agent, arm] = bounded(means[arm])
            self.samples[agent, arm] = min(samples[arm], _MOST_SAMPLES) if samples[arm] > 0 else 0.0

    def average(self) -> None:
        """Set the global means and precisions by the plain average, for evenly spread samples."""
        n_agents, n_arms = self.means.shape
        for arm in range(n_arms):
            total = 0.0
            total_variance = 0.0
            for agent in range(n_agents):
                total += self.means[agent, arm]
                total_variance += 1 / self.samples[agent, arm]

            # x_m = mean_i x[i,m],    h_m = N / sum_i (1 / n[i,m])
            self.global_means[arm] = total / n_agents
            self.precisions[arm] = n_agents / total_variance

    def pool(self) -> None:
        """Set the global means and precisions where agents may lag, and learn tau^2 on the way."""
        for _ in range(_SPREAD_STEPS):
            self.take_weighted_average()
            self.spread = self.estimate_spread()
        self.take_weighted_average()

    def weight(self, agent: int, arm: int) -> float:
        """Return w_i = 1 / (tau^2 + 1 / n[i,m]), or 0 for an agent that is not trusted."""
        samples = self.samples[agent, arm] if self.trusted[agent] else 0.0
        return float(samples / (1 + self.spread * samples))

    def take_weighted_average(self) -> None:
        """Set the global means and precisions from the trusted agents, at the current tau^2."""
        n_agents, n_arms = self.means.shape
        n_trusted = sum(self.trusted)
        for arm in range(n_arms):
            weighted_sum = 0.0
            total_weight = _LEAST_WEIGHT
            total_unknown = 0.0  # This is the sum of B_i.
            for agent in range(n_agents):
                weight = self.weight(agent, arm)
                weighted_sum += weight * self.means[agent, arm]
                total_weight += weight
                if self.trusted[agent]:
                    total_unknown += 1 / (1 + self.spread * self.samples[agent, arm])
            self.total_weights[arm] = total_weight

            # x_m = sum_i w_i x[i,m] / sum_i w_i
            self.global_means[arm] = weighted_sum / max(_LEAST_WEIGHT, total_weight - _LEAST_WEIGHT)

            # N / h_m = tau^2 sum_i B_i + (sum_i B_i)^2 / sum_i w_i,    if all are trusted
            variance_of_sum = self.spread * total_unknown + total_unknown**2 / total_weight
            variance = variance_of_sum / n_trusted**2
            self.precisions[arm] = 1 / (n_agents * variance)

    def estimate_spread(self) -> float:
        """Return a new estimate of tau^2 by weighted moments, plus a standard error for caution."""
        if not self.noise:
            return _LARGEST_SPREAD

        # If tau^2 is right, (weight * residual)^2 has the mean weight * freedom. The excess over
        # that, divided by the information, is the correction to tau^2.
        excess = 0.0
        information = 0.0
        for agent in range(self.means.shape[0]):
            for arm in range(self.means.shape[1]):
                weight = self.weight(agent, arm)
                # An agent's mean is part of the global mean, which leaves it less free to differ.
                freedom = max(0.0, 1 - weight / self.total_weights[arm])
                residual = (self.means[agent, arm] - self.global_means[arm]) / self.noise
                excess += min(abs(weight * residual), _LARGEST_RESIDUAL) ** 2 - weight * freedom
                information += (weight * freedom) ** 2
        if information < _LEAST_INFORMATION:
            return self.spread

        estimate = max(0.0, self.spread + excess / information)
        standard_error = math.sqrt(2 / information)
        return min(estimate + standard_error, _LARGEST_SPREAD)

    def equivalent_precision(self, agent: int, arm: int) -> float:
        """Return how far along an agent is on an arm, on the scale of the team's precision.

        That is the precision at which an even team's pulls are worth as much as this agent's are
        now. If all agents have the same count, it is that count.
        """
        mean_weight = self.total_weights[arm] / len(self.means)
        return float(mean_weight * (1 + self.spread * self.samples[agent, arm]))
