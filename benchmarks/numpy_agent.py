"""FedUCB-UE as a user would write it: whole-array NumPy, with nothing done for speed."""

from typing import Any

import numpy as np

from policies import Agent


class Compiled(Agent):
    compiled = True

    def reset(self) -> None:
        self.width = self.problem.noise
        self.means_at_sync = np.zeros(self.problem.n_arms)

    def act(self, obs: Any, info: Any) -> int:
        broadcast, n_agents = info["broadcast"], self.problem.n_agents
        if broadcast["fresh"]:
            self.means_at_sync[:] = obs["means"]
        underexplored = obs["counts"] * self.problem.sync_period < broadcast["counts"]
        if underexplored.any():
            return self.pick(underexplored)
        estimate = broadcast["means"] + (obs["means"] - self.means_at_sync) / n_agents
        samples = n_agents * np.maximum(1, broadcast["counts"] - 2)
        return self.argmax(estimate + self.width * np.sqrt(8 * np.log(obs["time"] + 1) / samples))


class Plain(Compiled):
    compiled = False


class Tunable(Compiled):
    """The same with a width to tune, and with first samples that it pays for."""

    needs_warm_start = True

    def __init__(self, confidence_scale: float = 1.0) -> None:
        self.confidence_scale = confidence_scale

    def reset(self) -> None:
        super().reset()
        self.width = self.confidence_scale * self.problem.noise
