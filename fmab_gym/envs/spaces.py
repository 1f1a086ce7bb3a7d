"""Observation and action spaces."""

from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from fmab_gym.arrays import Array, Bools, Observation
from fmab_gym.envs.training_record import label_space
from fmab_gym.problem.definition import IDLE, Problem, period_of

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
    if problem.activity < 1:
        boxes["active"] = integers(0, 1, scalar)
    if problem.arm_sets is not None:
        boxes["action_mask"] = spaces.Box(0, 1, (*row[:-1], _n_actions(problem)), np.int8)
    if broadcast:
        boxes["broadcast_counts"] = integers(0, problem.horizon + 1, row)
        boxes["broadcast_means"] = rewards(row)
        boxes["broadcast_round"] = integers(0, problem.horizon, scalar)
    if broadcast and not period_of(problem):
        boxes["broadcast_heard"] = integers(0, problem.n_agents, scalar)
    space = spaces.Dict(boxes)
    label_space(space, problem)
    return space


def cast(observation: Observation, obs_dtype: str) -> Observation:
    if obs_dtype == "native":
        return observation
    return {
        key: values if key == "action_mask" else values.astype(obs_dtype)
        for key, values in observation.items()
    }


class _TakesIdle:
    """Learners count actions from 0, so M stands for IDLE. A policy's own -1 is taken too."""

    def contains(self, action: Any) -> bool:
        return bool(super().contains(np.where(np.equal(action, IDLE), 0, action)[()]))  # type: ignore[misc]


# Discrete takes no type argument before Gymnasium 1.2.2.
class ArmOrIdle(_TakesIdle, spaces.Discrete):
    pass


class MaskedArms(spaces.MultiDiscrete):
    """Arms, and perhaps reports, whose `sample` also takes an observation's `action_mask`."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        if isinstance(mask, np.ndarray):
            arm_masks = np.atleast_2d(mask)
            report_masks = np.ones((len(self.nvec) - len(arm_masks), 2), np.int8)
            mask = (*arm_masks, *report_masks)
        return super().sample(mask, probability)


class ArmsOrIdle(_TakesIdle, MaskedArms):
    pass


def _n_actions(problem: Problem) -> int:
    return problem.n_arms + (problem.objective == "identify")


def action_space(problem: Problem, per_agent: bool = False) -> Any:
    """The arms and then, on demand, who reports."""
    may_idle = problem.objective == "identify"
    sizes = [_n_actions(problem)] if period_of(problem) else [_n_actions(problem), 2]
    if per_agent and period_of(problem):
        return (ArmOrIdle if may_idle else spaces.Discrete)(sizes[0])
    repeated = np.repeat(sizes, 1 if per_agent else problem.n_agents)
    if may_idle:
        return ArmsOrIdle(repeated)
    return spaces.MultiDiscrete(repeated) if problem.arm_sets is None else MaskedArms(repeated)


def flat_action_mask(held: Bools, problem: Problem) -> Array:
    """Return whether each value of each part of the team's action is allowed, end to end.

    `held` has the shape (..., N, M). This is the form that sb3-contrib's MaskablePPO takes.
    """
    envs = held.shape[:-2]
    idle = np.ones((*held.shape[:-1], _n_actions(problem) - problem.n_arms), bool)
    arms = np.concatenate([held, idle], axis=-1).reshape(*envs, -1)
    if period_of(problem):
        return arms
    reports = np.ones((*envs, 2 * problem.n_agents), bool)
    return np.concatenate([arms, reports], axis=-1)


def as_arms(actions: Any, problem: Problem) -> Any:
    """With IDLE for the action M. What is no array is left for the simulation to name."""
    if problem.objective == "identify":
        with suppress(ValueError, TypeError, IndexError):
            is_arm = np.arange(np.shape(actions)[-1]) < problem.n_agents
            return np.where(is_arm & np.equal(actions, problem.n_arms), IDLE, actions)
    return actions
