"""A network trained with PPO by `fmab train`, run here without torch. Our own.

Every `hold` rounds each agent scores each arm from its features (fmab_gym/envs/features.py),

    h_m = relu(f_m W1 + b1),    score_m = relu(h_m W2 + mean_m(h_m) C + b2) . w

and pulls the best until the next decision. The shipped weights were trained on `model1` and
`model2` at T = 1,000; the file holds the command and the seed.

Sent: the periodic broadcast.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Array, Floats, Ints
from fmab_gym.envs.features import N_FEATURES, encode_agent, team_noise
from policies.kernels import View, kernel, shared_argmax
from policies.learning.weights import Layers, load_weights
from policies.zoo.common import ZooPolicy


class State(NamedTuple):
    layers: Layers
    hold: int
    unit: float
    features: Array  # (M, features) in float32, as in training
    hidden: Floats  # (M, H)
    pooled: Floats  # (H)
    context: Floats  # (H)
    mixed: Floats  # (H)
    scores: Floats  # (M)


@kernel
def choose(state: State, view: View, actions: Ints) -> None:
    if view.first or (view.round - 1) % state.hold == 0:
        # All agents have the same counts and so the same scores: one pass serves them all.
        counts, means = view.broadcast_counts, view.broadcast_means
        encode_agent(view.counts[0], counts, means, view.round, state.unit, state.features)
        _score_arms(state)
        actions[:] = shared_argmax(view, state.scores)
    else:
        actions[:] = view.last_arm[0]


@kernel
def _affine(inputs: Array, matrix: Floats, bias: Floats, out: Floats) -> None:
    for unit in range(len(out)):
        out[unit] = bias[unit]
    for row in range(len(inputs)):
        value = inputs[row]
        for unit in range(len(out)):
            out[unit] += value * matrix[row, unit]


@kernel
def _score_arms(state: State) -> None:
    layers, (n_arms, width) = state.layers, state.hidden.shape
    state.pooled[:] = 0.0
    for arm in range(n_arms):
        hidden = state.hidden[arm]
        _affine(state.features[arm], layers.first, layers.first_bias, hidden)
        for unit in range(width):
            hidden[unit] = max(0.0, hidden[unit])
            state.pooled[unit] += hidden[unit] * (1 / n_arms)
    _affine(state.pooled, layers.context, layers.second_bias, state.context)
    for arm in range(n_arms):
        _affine(state.hidden[arm], layers.second, state.context, state.mixed)
        score = 0.0
        for unit in range(width):
            score += max(0.0, state.mixed[unit]) * layers.head[unit]
        state.scores[arm] = score


class PPO(ZooPolicy):
    """A learned policy on the broadcast, trained on model1 and model2 at T = 1,000."""

    choose = choose

    def __init__(self, weights: str | None = None) -> None:
        path = Path(__file__).with_suffix(".npz") if weights is None else Path(str(weights))
        self.layers, self.hold, self.provenance = load_weights(path)

    def initial_state(self) -> State:
        n_arms, width = self.problem.n_arms, len(self.layers.head)
        return State(
            layers=self.layers,
            hold=self.hold,
            unit=team_noise(self.problem),
            features=np.zeros((n_arms, N_FEATURES), np.float32),
            hidden=np.zeros((n_arms, width)),
            pooled=np.zeros(width),
            context=np.zeros(width),
            mixed=np.zeros(width),
            scores=np.zeros(n_arms),
        )
