"""A UCB variant as one compiled kernel for the whole team, and the same rule in plain Python.

In round t, all N agents pull the arm with the largest

    x_m + sigma sqrt(2 log t / (N n_m))

where x_m and n_m are the broadcast's mean and count of arm m, and sigma is the noise.
"""

import math

import numpy as np

from evaluation import evaluate
from fmab_gym.arrays import Array, Floats, Info, Ints, Observation
from policies import CompiledPolicy, Policy
from policies.kernels import View, kernel, shared_argmax


@kernel
def choose(state: tuple[float, Floats], view: View, actions: Ints) -> None:
    """Write each agent's arm into `actions`. The state is what `initial_state` returned."""
    width, upper_bounds = state
    n_agents = len(actions)
    level = 2 * math.log(view.round) / n_agents
    for arm in range(len(upper_bounds)):
        bonus = width * math.sqrt(level / view.broadcast_counts[arm])
        upper_bounds[arm] = view.broadcast_means[arm] + bonus

    # All agents settle a tie by the same draw, so they stay together.
    actions[:] = shared_argmax(view, upper_bounds)


class BroadcastUCB(CompiledPolicy):
    """The rule as a kernel, with its bonus multiplied by `confidence_scale`."""

    choose = choose

    def __init__(self, confidence_scale: float = 1.0) -> None:
        self.confidence_scale = confidence_scale

    def initial_state(self) -> tuple[float, Floats]:
        """Return the bonus's factor, and an array that the kernel reuses in every round."""
        width = self.confidence_scale * self.problem.noise
        upper_bounds = np.zeros(self.problem.n_arms)
        return width, upper_bounds


class PlainBroadcastUCB(Policy):
    """The rule in plain Python, which is slower and gives the same results."""

    def act(self, obs: Observation, info: Info) -> Array:
        """Return an arm for each agent."""
        counts = info["broadcast"]["counts"]
        means = info["broadcast"]["means"]
        coming_round = obs["time"][0] + 1

        level = 2 * math.log(coming_round) / self.problem.n_agents
        upper_bounds = means + self.problem.noise * np.sqrt(level / counts)
        return np.full(self.problem.n_agents, upper_bounds.argmax())


if __name__ == "__main__":
    board = evaluate([BroadcastUCB, PlainBroadcastUCB], scenario="model2", horizon=1000, runs=10)
    print(board)
