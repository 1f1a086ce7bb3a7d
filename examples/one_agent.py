"""The per-agent style: this agent is run N times, and each copy is given only its own data."""

from typing import Any

import numpy as np

from evaluation import evaluate
from policies import Agent


class CatchUp(Agent):
    """Catch up on an arm that others have pulled far more; otherwise take the broadcast's UCB."""

    def __init__(self, scale: float = 1.5) -> None:
        self.scale = scale

    def act(self, obs: dict[str, Any], info: dict[str, Any]) -> int:
        counts, means = info["broadcast"]["counts"], info["broadcast"]["means"]
        behind = np.flatnonzero(2 * obs["counts"] < counts)
        if len(behind):
            return int(self.rng.choice(behind))
        variance = self.problem.noise**2 / (self.problem.n_agents * np.maximum(1, counts))
        return int(np.argmax(means + self.scale * np.sqrt(variance * np.log(obs["time"] + 1))))


if __name__ == "__main__":
    print(evaluate([CatchUp, "fed-ucb-ue"], n_agents=5, horizon=300, runs=10))
