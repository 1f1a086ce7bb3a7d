"""The arm network's forward pass, without torch. All arms are summed in one order, so ties stay."""

import numpy as np

from fmab_gym.arrays import Array, Floats
from fmab_gym.compiled.jit import inner_kernel, own_kernel
from policies.learning.weights import Layers


@own_kernel(from_python=True, inline=False, allocates=True)
def score_arms(layers: Layers, features: Array, scores: Floats) -> None:
    n_arms, width = len(features), len(layers.head)
    scratch = np.zeros((n_arms + 3, width))
    pooled, context, mixed = scratch[-3], scratch[-2], scratch[-1]
    for arm in range(n_arms):
        hidden = scratch[arm]
        _affine(features[arm], layers.first, layers.first_bias, hidden)
        for unit in range(width):
            hidden[unit] = max(0.0, hidden[unit])
            pooled[unit] += hidden[unit] * (1 / n_arms)
    _affine(pooled, layers.context, layers.second_bias, context)
    for arm in range(n_arms):
        _affine(scratch[arm], layers.second, context, mixed)
        score = 0.0
        for unit in range(width):
            score += max(0.0, mixed[unit]) * layers.head[unit]
        scores[arm] = score


@inner_kernel
def _affine(inputs: Array, matrix: Floats, bias: Floats, out: Floats) -> None:
    for unit in range(len(out)):
        out[unit] = bias[unit]
    for row in range(len(inputs)):
        value = inputs[row]
        for unit in range(len(out)):
            out[unit] += value * matrix[row, unit]
