"""The weights w[j,i] of agent j's means in agent i's objective, without an N x N matrix.

Agent i is scored on sum_j w[j,i] mu[j,m], where w = alpha I + shared. Unless the problem gives a
whole matrix of weights, all columns of `shared` are equal. Only one is then stored, and a product
with w costs O(N). For example, two agents at alpha = 0.5 have

    w = [[0.75, 0.25],      shared = [[0.25],
         [0.25, 0.75]]                [0.25]]

Agent i's column is `i % n_columns`, which is right for one column and for N.
"""

import numpy as np

from fmab_gym.arrays import Floats
from fmab_gym.problem.definition import Problem


class ObjectiveWeights:
    """The weights w[j,i] of agent j's means in agent i's objective: w = alpha I + `shared`.

    Args:
        problem: The problem, whose `alpha` and `weights` define the objectives.

    Attributes:
        alpha: The problem's personalisation, which is the extra weight of an agent's own means.
        shared: The problem's weights times 1 - alpha. Its shape is (N, N) if the problem has a
            matrix of weights, and otherwise (N, 1), with one column that stands for all.
        are_alike: Whether all agents have one objective, because alpha is 0 and there is no matrix.
    """

    def __init__(self, problem: Problem) -> None:
        n_agents = problem.n_agents
        weights = problem.weights
        if weights is None:
            weights = np.full(n_agents, 1 / n_agents)

        self.alpha = problem.alpha
        self.shared = (1 - problem.alpha) * weights.reshape(n_agents, -1)
        self.are_alike = problem.alpha == 0 and weights.ndim == 1

    def own(self, agent: int) -> float:
        """Return the weight of an agent's own means in its objective.

        Args:
            agent: The agent's index i.

        Returns:
            The weight w[i,i].
        """
        column = agent % self.shared.shape[1]
        return float(self.alpha + self.shared[agent, column])

    def mix(self, values: Floats, power: int) -> Floats:
        """Combine a value from each agent into a value for each agent's objective.

        Args:
            values: A number for each agent j.
            power: 1 to combine means, or 2 to combine their variances.

        Returns:
            For each agent i, the sum over j of `w[j,i]^power values[j]`.
        """
        n_agents, n_columns = self.shared.shape
        totals = np.zeros(n_columns)
        for j in range(n_agents):
            for column in range(n_columns):
                totals[column] += _to_power(self.shared[j, column], power) * values[j]

        mixed = np.zeros(n_agents)
        for i in range(n_agents):
            mixed[i] = totals[i % n_columns] + self.own_part(i, power) * values[i]
        return mixed

    def spread(self, values: Floats) -> Floats:
        """Pass a value for each objective back to the agents that it draws on.

        This is the transpose of `mix` with a power of 2.

        Args:
            values: A number for each agent i's objective.

        Returns:
            For each agent j, the sum over i of `w[j,i]^2 values[i]`.
        """
        n_agents, n_columns = self.shared.shape
        totals = np.zeros(n_columns)
        for i in range(n_agents):
            totals[i % n_columns] += values[i]

        spread = np.zeros(n_agents)
        for j in range(n_agents):
            spread[j] = self.own_part(j, 2) * values[j]
            for column in range(n_columns):
                spread[j] += _to_power(self.shared[j, column], 2) * totals[column]
        return spread

    def own_part(self, agent: int, power: int) -> float:
        """Return what alpha adds to an agent's own weight, once that is raised to a power.

        Args:
            agent: The agent's index i.
            power: 1 or 2.

        Returns:
            The difference `w[i,i]^power - (w[i,i] - alpha)^power`.
        """
        weight = self.own(agent)
        return _to_power(weight, power) - _to_power(weight - self.alpha, power)


def _to_power(weight: float, power: int) -> float:
    """Return the weight to a power, which is 1 or 2."""
    return weight * weight if power == 2 else weight


def own_weight(problem: Problem, agent: int) -> float:
    """Return the weight of an agent's own means in its objective, without building the others.

    Args:
        problem: The problem, whose `alpha` and `weights` define the objectives.
        agent: The agent's index i.

    Returns:
        The weight w[i,i].
    """
    weights = problem.weights
    if weights is None:
        shared = 1 / problem.n_agents
    elif weights.ndim == 1:
        shared = weights[agent]
    else:
        shared = weights[agent, agent]
    return float(problem.alpha + (1 - problem.alpha) * shared)
