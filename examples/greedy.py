"""A whole policy in plain Python, ranked beside the zoo.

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
        coin, pick = self.uniform(2).T
        random_arms = (pick * self.problem.n_arms).astype(int)
        return np.where(coin < self.epsilon, random_arms, info["broadcast"]["means"].argmax())


if __name__ == "__main__":
    print(evaluate([EpsilonGreedy(), "fed-ucb-ue"], scenario="model2", horizon=1000, runs=20))
