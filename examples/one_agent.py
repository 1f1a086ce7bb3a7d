"""A policy written as one agent. It is run N times, and each copy is given only its own data."""

import numpy as np

from evaluation import evaluate
from fmab_gym.arrays import Info
from policies import Agent


class CatchUp(Agent):
    """Catch up on an arm that others have pulled far more; otherwise take the broadcast's UCB."""

    def __init__(self, scale: float = 1.5) -> None:
        self.scale = scale

    def act(self, obs: Info, info: Info) -> int:
        """Return the arm that this agent pulls in the coming round."""
        # The broadcast has each arm's largest count, and its average mean, over the agents.
        counts = info["broadcast"]["counts"]
        means = info["broadcast"]["means"]

        lagging_arms = np.flatnonzero(2 * obs["counts"] < counts)
        if len(lagging_arms) > 0:
            return int(self.rng.choice(lagging_arms))

        # upper bound = mean + scale sqrt(sigma^2 log t / (N n))
        variances = self.problem.noise**2 / (self.problem.n_agents * np.maximum(1, counts))
        bonuses = self.scale * np.sqrt(variances * np.log(obs["time"] + 1))
        return int(np.argmax(means + bonuses))


if __name__ == "__main__":
    board = evaluate([CatchUp, "fed-ucb-ue"], n_agents=5, horizon=300, runs=10)
    print(board)
