"""The observation and action spaces, and conversions between them and the simulation's arrays.

Saved models name this module and its classes, so keep their names.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from fmab_gym.arrays import Array, Bools, Observation
from fmab_gym.envs.training_record import label_space
from fmab_gym.problem.definition import IDLE, Problem, period_of

# These bounds are finite, as Gymnasium prefers, and far past any mean plus its noise.
_FLOAT64_REWARD_BOUND = 1e100
_FLOAT32_REWARD_BOUND = 2.0**120


def observation_space(
    problem: Problem, shows_broadcast: bool, per_agent: bool = False, obs_dtype: str = "native"
) -> Any:
    """Return the Dict space of the team's observation, or of one agent's row of it.

    Args:
        problem: The problem, whose faults decide which parts there are.
        shows_broadcast: Whether the observation has the `broadcast_*` parts.
        per_agent: Whether to describe one agent's row, in which a scalar has shape (1,).
        obs_dtype: Either "native" or "float32".
    """
    scalar_shape = (1,) if per_agent else (problem.n_agents,)
    arms_shape = (problem.n_arms,) if per_agent else (problem.n_agents, problem.n_arms)
    most_pulls = problem.horizon + 1  # The warm start adds one.

    def integers(shape: tuple[int, ...], most: int, least: int = 0) -> spaces.Box:
        return spaces.Box(least, most, shape, np.float32 if obs_dtype == "float32" else np.int64)

    def rewards(shape: tuple[int, ...]) -> spaces.Box:
        if obs_dtype == "float32":
            return spaces.Box(-_FLOAT32_REWARD_BOUND, _FLOAT32_REWARD_BOUND, shape, np.float32)
        return spaces.Box(-_FLOAT64_REWARD_BOUND, _FLOAT64_REWARD_BOUND, shape, np.float64)

    boxes: dict[str, spaces.Space[object]] = {
        "counts": integers(arms_shape, most=most_pulls),
        "last_arm": integers(scalar_shape, least=-1, most=problem.n_arms - 1),
        "last_reward": rewards(scalar_shape),
        "means": rewards(arms_shape),
        "time": integers(scalar_shape, most=problem.horizon),
    }
    if problem.absence:
        boxes["present"] = integers(scalar_shape, most=1)
    if problem.activity < 1:
        boxes["active"] = integers(scalar_shape, most=1)
    if problem.arm_sets is not None:
        mask_shape = (*arms_shape[:-1], _n_arm_choices(problem))
        boxes["action_mask"] = spaces.Box(0, 1, mask_shape, np.int8)
    if shows_broadcast:
        boxes["broadcast_counts"] = integers(arms_shape, most=most_pulls)
        boxes["broadcast_means"] = rewards(arms_shape)
        boxes["broadcast_round"] = integers(scalar_shape, most=problem.horizon)
        if not period_of(problem):
            boxes["broadcast_heard"] = integers(scalar_shape, most=problem.n_agents)

    space = spaces.Dict(boxes)
    label_space(space, problem)
    return space


def cast(observation: Observation, obs_dtype: str) -> Observation:
    """Return the observation in the dtype that the `obs_dtype` option asks for.

    The action mask stays int8, which is the only type that a space's `sample` takes.
    """
    if obs_dtype == "native":
        return observation
    return {
        key: values if key == "action_mask" else values.astype(obs_dtype)
        for key, values in observation.items()
    }


class _TakesIdle:
    """A mixin that makes an action space also contain IDLE, which is -1.

    Learners count actions from 0, so in these spaces M stands for IDLE. Policies return -1.
    """

    def contains(self, action: Any) -> bool:
        """Return whether the action is in the space, with any IDLE counted as a valid arm."""
        # Indexing with () turns an array of no dimensions back into a scalar.
        without_idle = np.where(np.equal(action, IDLE), 0, action)[()]
        return bool(super().contains(without_idle))  # type: ignore[misc]


# Discrete takes no type argument before Gymnasium 1.2.2.
class ArmOrIdle(_TakesIdle, spaces.Discrete):
    """One agent's action under the objective "identify": an arm, or IDLE."""


class MaskedArms(spaces.MultiDiscrete):
    """Arms, and perhaps reports, whose `sample` also takes an observation's `action_mask`."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """Return a random action. The mask may be an `action_mask`, or in Gymnasium's own form."""
        if isinstance(mask, np.ndarray):
            arm_masks = np.atleast_2d(mask)
            n_reports = len(self.nvec) - len(arm_masks)
            report_masks = np.ones((n_reports, 2), np.int8)
            mask = (*arm_masks, *report_masks)
        return super().sample(mask, probability)


class ArmsOrIdle(_TakesIdle, MaskedArms):
    """Arms, and perhaps reports, under the objective "identify", where any arm may be IDLE."""


def _n_arm_choices(problem: Problem) -> int:
    """Return how many values an agent's choice of an arm has, counting IDLE if it is allowed."""
    if problem.objective == "identify":
        return problem.n_arms + 1
    return problem.n_arms


def action_space(problem: Problem, per_agent: bool = False) -> Any:
    """Return the space of the team's action, or of one agent's.

    It has the arms and then, with reports on demand, whether each agent reports.
    """
    may_idle = problem.objective == "identify"
    n_choices = _n_arm_choices(problem)
    is_periodic = period_of(problem) > 0
    if per_agent and is_periodic:
        return ArmOrIdle(n_choices) if may_idle else spaces.Discrete(n_choices)

    sizes_of_one_agent = [n_choices] if is_periodic else [n_choices, 2]
    n_agents = 1 if per_agent else problem.n_agents
    sizes = np.repeat(sizes_of_one_agent, n_agents)
    if may_idle:
        return ArmsOrIdle(sizes)
    if problem.arm_sets is not None:
        return MaskedArms(sizes)
    return spaces.MultiDiscrete(sizes)


def flat_action_mask(held: Bools, problem: Problem) -> Array:
    """Return whether each value of each part of the team's action is allowed, end to end.

    This is the form that sb3-contrib's MaskablePPO takes. `held` marks the arms that each agent
    holds, in shape (N, M) or (envs, N, M). Idling and reporting are never masked.
    """
    envs_shape = held.shape[:-2]
    n_idle_choices = _n_arm_choices(problem) - problem.n_arms
    idle_mask = np.ones((*held.shape[:-1], n_idle_choices), bool)
    arm_masks = np.concatenate([held, idle_mask], axis=-1).reshape(*envs_shape, -1)
    if period_of(problem):
        return arm_masks

    report_masks = np.ones((*envs_shape, 2 * problem.n_agents), bool)
    return np.concatenate([arm_masks, report_masks], axis=-1)


def translate_idle(actions: Any, problem: Problem) -> Any:
    """Return the actions with IDLE in place of the arm M, which stands for it in the spaces.

    Actions that do not form an array come back unchanged, for the simulation to describe the error.
    """
    if problem.objective == "identify":
        with suppress(ValueError, TypeError, IndexError):
            # On demand, the values after the first N are reports and not arms.
            is_arm = np.arange(np.shape(actions)[-1]) < problem.n_agents
            is_idle = is_arm & np.equal(actions, problem.n_arms)
            return np.where(is_idle, IDLE, actions)
    return actions
