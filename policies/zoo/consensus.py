"""Averaging with neighbours, as one agent does it: W = I - step Laplacian(edges heard from)."""

import numpy as np

from fmab_gym.arrays import Floats


class Consensus:
    """`values` are the agent's own. A neighbour that is not heard counts as agreeing with them."""

    def __init__(self, size: int, step: float) -> None:
        self.values, self.heard_sum = np.zeros((2, size))
        self.step, self.n_heard = step, 0

    def hear(self, values: Floats) -> None:
        self.n_heard += 1
        for k in range(len(values)):
            self.heard_sum[k] += values[k]

    def mix(self) -> None:
        step = self.step / max(1.0, self.step * self.n_heard)  # late messages can come in a crowd
        for k in range(len(self.values)):
            self.values[k] += step * (self.heard_sum[k] - self.n_heard * self.values[k])
            self.heard_sum[k] = 0.0
        self.n_heard = 0
