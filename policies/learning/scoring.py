"""The arm network's forward pass as compiled code, so that a weights file plays without torch.

The loops are written out so that every arm's sums are taken in the same order. Arms with equal
features then get exactly equal scores, and the policy settles the tie by its own draw.
"""

import numpy as np

from fmab_gym._jit.jit import inner_kernel, own_kernel
from fmab_gym.arrays import Array, Floats, Info
from fmab_gym.envs.features import encode_agent, facts_of
from fmab_gym.problem.definition import Problem
from policies.learning.weights import Layers


class ArmNetwork:
    """The network of a weights file, which scores the arms for one agent.

    Make it in an agent's `reset`. Its methods also work in a compiled agent.

    Args:
        layers: The `layers` of what `load_weights` returned.
        problem: The agent's problem, which may have any number of arms.

    Attributes:
        layers: The network's parameters.
        facts: What the features take from the problem: the noise, the horizon and an upload's cost.
        held: Which arms the agent holds. It is true for all of them.
        outputs: The outputs of the last call of `score`, in shape (outputs, M). Row 0 has the
            scores. A network that reports on demand has the logits for reporting in row 1.
        features: The inputs of the last call of `score`, in shape (M, features).
    """

    def __init__(self, layers: Layers, problem: Problem) -> None:
        n_outputs = len(layers.head)
        n_features = len(layers.first)
        self.layers = layers
        self.facts = facts_of(problem)
        self.held = np.ones(problem.n_arms, bool)
        self.outputs = np.zeros((n_outputs, problem.n_arms))
        # The features are rounded to float32, as they were in training.
        self.features = np.zeros((problem.n_arms, n_features), np.float32)

    def score(self, obs: Info, broadcast: Info) -> Floats:
        """Run the network on what an agent knows.

        Args:
            obs: The agent's observation.
            broadcast: The agent's `info["broadcast"]`.

        Returns:
            Each arm's score, where higher is better. The next call overwrites the array.
        """
        summary = (broadcast["counts"], broadcast["means"])
        encode_agent(obs["counts"], summary, self.held, obs["time"], self.facts, self.features)
        score_arms(self.layers, self.features, self.outputs)
        scores: Floats = self.outputs[0]
        return scores

    def reports_after(self, arm: int) -> bool:
        """Return whether the last call of `score` chose to report after holding an arm.

        Args:
            arm: The arm that the agent is about to hold.

        Returns:
            Whether that arm's logit for reporting is positive. It is False for a network that was
            not trained with reports on demand.
        """
        can_report = len(self.outputs) > 1
        return can_report and bool(self.outputs[-1, arm] > 0)


@own_kernel(from_python=True, inline=False, allocates=True)
def score_arms(layers: Layers, features: Array, outputs: Floats) -> None:
    """Write the outputs, of shape (outputs, M), for features of shape (M, features)."""
    n_arms = len(features)
    width = len(layers.first_bias)
    # One allocation holds each arm's first hidden layer, and then three working vectors.
    scratch = np.zeros((n_arms + 3, width))
    pooled = scratch[-3]
    context = scratch[-2]
    second_hidden = scratch[-1]

    # h_m = relu(f_m W1 + b1), and pooled = mean_m(h_m)
    for arm in range(n_arms):
        hidden = scratch[arm]
        _affine(features[arm], layers.first, layers.first_bias, hidden)
        for unit in range(width):
            hidden[unit] = max(0.0, hidden[unit])
            pooled[unit] += hidden[unit] * (1 / n_arms)

    # context = pooled C + b2
    _affine(pooled, layers.context, layers.second_bias, context)

    # outputs_m = relu(h_m W2 + context) . w
    for arm in range(n_arms):
        _affine(scratch[arm], layers.second, context, second_hidden)
        for output in range(len(outputs)):
            total = 0.0
            for unit in range(width):
                total += max(0.0, second_hidden[unit]) * layers.head[output, unit]
            outputs[output, arm] = total


@inner_kernel
def _affine(inputs: Array, matrix: Floats, bias: Floats, out: Floats) -> None:
    """Write `inputs @ matrix + bias` into `out`."""
    for unit in range(len(out)):
        out[unit] = bias[unit]
    for row in range(len(inputs)):
        value = inputs[row]
        if value != 0:  # After a ReLU about half of the inputs are 0, and add nothing.
            for unit in range(len(out)):
                out[unit] += value * matrix[row, unit]
