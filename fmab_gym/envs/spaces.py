"""Observation and action spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from fmab_gym.arrays import Observation
from fmab_gym.core.actions import least_action
from fmab_gym.problem.definition import Problem

_REWARD_BOUND = 1e100  # finite, as Gymnasium prefers, and far past any mean plus its noise
_FLOAT32_BOUND = 2.0**120


def observation_space(
    problem: Problem, broadcast: bool, per_agent: bool = False, obs_dtype: str = "native"
) -> Any:
    """The joint space or, `per_agent`, one agent's row of it (a scalar has shape (1,))."""
    scalar = (1,) if per_agent else (problem.n_agents,)
    row = (problem.n_arms,) if per_agent else (problem.n_agents, problem.n_arms)

    def integers(least: int, most: int, shape: tuple[int, ...]) -> spaces.Box:
        return spaces.Box(least, most, shape, np.float32 if obs_dtype == "float32" else np.int64)

    def rewards(shape: tuple[int, ...]) -> spaces.Box:
        if obs_dtype == "float32":
            return spaces.Box(-_FLOAT32_BOUND, _FLOAT32_BOUND, shape, np.float32)
        return spaces.Box(-_REWARD_BOUND, _REWARD_BOUND, shape, np.float64)

    boxes: dict[str, spaces.Space[object]] = {
        "counts": integers(0, problem.horizon + 1, row),
        "last_arm": integers(-1, problem.n_arms - 1, scalar),
        "last_reward": rewards(scalar),
        "means": rewards(row),
        "time": integers(0, problem.horizon, scalar),
    }
    if problem.absence:
        boxes["present"] = integers(0, 1, scalar)
    if broadcast:
        boxes["broadcast_counts"] = integers(0, problem.horizon + 1, row)
        boxes["broadcast_means"] = rewards(row)
        boxes["broadcast_round"] = integers(0, problem.horizon, scalar)
    return spaces.Dict(boxes)


def cast(observation: Observation, obs_dtype: str) -> Observation:
    if obs_dtype == "native":
        return observation
    return {key: values.astype(obs_dtype) for key, values in observation.items()}


def action_space(problem: Problem) -> spaces.MultiDiscrete:
    least = np.full(problem.n_agents, least_action(problem))
    return spaces.MultiDiscrete(problem.n_arms - least, start=least)
