"""A UCB variant as one kernel for the whole team, and the same rule in plain Python."""

import math

import numpy as np

from evaluation import evaluate
from fmab_gym.arrays import Array, Floats, Info, Ints, Observation
from policies import CompiledPolicy, Policy
from policies.kernels import View, kernel, shared_argmax


@kernel
def choose(state: tuple[float, Floats], view: View, actions: Ints) -> None:
    width, scores = state
    level = 2 * math.log(view.round) / len(actions)
    for arm in range(len(scores)):
        bonus = width * math.sqrt(level / view.broadcast_counts[arm])
        scores[arm] = view.broadcast_means[arm] + bonus
    actions[:] = shared_argmax(view, scores)


class BroadcastUCB(CompiledPolicy):
    choose = choose

    def __init__(self, confidence_scale: float = 1.0) -> None:
        self.confidence_scale = confidence_scale

    def initial_state(self) -> tuple[float, Floats]:
        return self.confidence_scale * self.problem.noise, np.zeros(self.problem.n_arms)


class PlainBroadcastUCB(Policy):
    def act(self, obs: Observation, info: Info) -> Array:
        counts, means = info["broadcast"]["counts"], info["broadcast"]["means"]
        level = 2 * math.log(obs["time"][0] + 1) / self.problem.n_agents
        scores = means + self.problem.noise * np.sqrt(level / counts)
        return np.full(self.problem.n_agents, scores.argmax())


if __name__ == "__main__":
    print(evaluate([BroadcastUCB, PlainBroadcastUCB], scenario="model2", horizon=1000, runs=10))
