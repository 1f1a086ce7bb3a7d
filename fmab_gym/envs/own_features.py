"""Calling a user's `features(obs, problem)`, and recognising that function when a model is loaded.

A saved model does not hold the function, so the user gives it again. To catch a different one, the
model holds a `Signature`: some example rows, and what the function returned for them in training.

Saved models name this module and its class, so keep their names and its fields.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Observation
from fmab_gym.envs.rows import as_rows
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import Problem, period_of
from fmab_gym.simulation.simulation import Simulation

Features = Callable[[Observation, Problem], Any]

# A signature has at most this many rows, which are taken after at most this many rounds.
_SAMPLE_ROWS = 20
_SAMPLE_ROUNDS = 30


class Signature(NamedTuple):
    """An example of a features function's input and output, by which it is recognised.

    Attributes:
        rows: The rows that the function was given.
        problem: The problem that the function was given.
        values: What the function returned.
    """

    rows: Observation
    problem: Problem
    values: Array

    def is_of(self, function: Features) -> bool:
        """Return whether the function gives the recorded values, up to rounding."""
        values = apply_features(function, self.rows, self.problem)
        if values.shape != self.values.shape:
            return False
        return np.allclose(values, self.values, rtol=1e-5, atol=1e-7)


def apply_features(function: Features, rows: Observation, problem: Problem) -> Array:
    """Return the function's features of the rows as float32, or raise if their shape is wrong."""
    copied_rows = {key: rows[key].copy() for key in rows}  # The function may write to them.
    values = np.array(function(copied_rows, problem), np.float32)
    n_rows = len(rows["time"])
    if values.ndim < 2 or len(values) != n_rows:
        raise FMABError(
            f"features must return an array for each of its {n_rows} rows, such as one "
            f"of shape (rows, arms, features), not {values.shape}"
        )
    return values


def signature_of(function: Features, setting: Setting) -> Signature:
    """Return the function's signature, on the rows that a short, seeded, random play leads to."""
    simulation = Simulation(setting)
    problem = simulation.start(seed=0).problem
    held = simulation.worlds[0].held
    rng = np.random.default_rng(0)

    for _ in range(min(_SAMPLE_ROUNDS, problem.horizon - 1)):
        random_held_arms = (rng.random(held.shape) * held).argmax(axis=1)
        if period_of(problem):
            simulation.step(random_held_arms)
        else:
            reports = random_held_arms % 2  # About half of the agents report.
            simulation.step(np.append(random_held_arms, reports))

    all_rows = as_rows(*simulation.observe())
    rows = {key: part[:_SAMPLE_ROWS] for key, part in all_rows.items()}
    return Signature(rows, problem, apply_features(function, rows, problem))
