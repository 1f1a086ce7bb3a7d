"""A whole policy in plain Python, ranked beside one from the zoo.

Run it in either way:

    python examples/greedy.py
    fmab run --policy examples/greedy.py:EpsilonGreedy,epsilon=0.02 --policy fed-ucb-ue
"""

import numpy as np

from evaluation import evaluate
from fmab_gym.arrays import Array, Info, Observation
from policies import Policy


class EpsilonGreedy(Policy):
    """Follow the broadcast, but let each agent pull a random arm with probability epsilon."""

    def __init__(self, epsilon: float = 0.01) -> None:
        self.epsilon = epsilon

    def act(self, obs: Observation, info: Info) -> Array:
        """Return an arm for each agent."""
        best_arm = info["broadcast"]["means"].argmax()

        # Each agent gets two uniform draws of its own, which follow from the run's seed.
        draws = self.uniform(2)
        explores = draws[:, 0] < self.epsilon
        random_arms = (draws[:, 1] * self.problem.n_arms).astype(int)
        return np.where(explores, random_arms, best_arm)


if __name__ == "__main__":
    board = evaluate([EpsilonGreedy(), "fed-ucb-ue"], scenario="model2", horizon=1000, runs=20)
    print(board)
