"""A graph policy: no server, and estimates that are averaged with all neighbours in each round."""

import numpy as np

from evaluation import evaluate
from fmab_gym import Problem
from fmab_gym.arrays import Array, Info, Observation
from policies import Policy


class ConsensusUCB(Policy):
    """Each agent tracks the global means by consensus, and pulls the best upper bound."""

    communication = "neighbours"

    def reset(self, problem: Problem, seed: int | None = None) -> None:
        super().reset(problem, seed)
        self.estimates = np.zeros((problem.n_agents, problem.n_arms))
        self.own_means = np.zeros_like(self.estimates)

    def act(self, obs: Observation, info: Info) -> Array:
        self.estimates += obs["means"] - self.own_means
        self.own_means = obs["means"]
        degrees = self.problem.graph.degrees[:, None]
        neighbours = self.channel.exchange(self.estimates, "sum")
        self.estimates += (neighbours - degrees * self.estimates) / (degrees.max() + 1)
        pulls = self.problem.n_agents * np.maximum(1, obs["counts"])
        bonus = self.problem.noise * np.sqrt(4 * np.log(obs["time"] + 1)[:, None] / pulls)
        return np.argmax(self.estimates + bonus, axis=1)


if __name__ == "__main__":
    print(evaluate([ConsensusUCB, "gossip-ucb"], graph="grid", horizon=1000, runs=10))
