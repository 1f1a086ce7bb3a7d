"""Conversions between a view's observations and actions, and rows.

A row is one agent of one env. A network that plays every agent takes a batch of rows, and so does a
batched policy on a board. The views lay out the same numbers in different ways:

    Layout       `counts`                 `time`                   Action on demand
    FMAB-v0      (N, M)                   (N,)                     (2 N,): arms, then reports
    Vector env   (envs, N, M)             (envs, N)                (envs, 2 N)
    PettingZoo   (M,) for each agent      (1,) for each agent      (2,) for each agent
    Rows         (envs * N, M)            (envs * N, 1)            (envs * N, 2)
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fmab_gym._utils.errors import ActionError, FMABError
from fmab_gym.arrays import Array, Info, Observation
from fmab_gym.problem.definition import Problem, period_of
from fmab_gym.simulation.actions import NOT_PROBABILITIES, has_fractions

# These parts of an observation have a value for each arm. The others have one for each agent.
_PER_ARM_PARTS = ("counts", "means", "broadcast_counts", "broadcast_means", "action_mask")


def as_rows(obs: Mapping[str, Any], info: Mapping[str, Any]) -> Observation:
    """Return a view's observation as the rows that a batched policy gets on a board.

    Args:
        obs: The observation of FMAB-v0 or of its vector env, or PettingZoo's dict of observations.
        info: The info that came with it, which has the broadcast.

    Returns:
        Arrays of shape (rows, M) or (rows, 1), in which row `env * N + agent` is that agent's. They
        include `broadcast_counts`, `broadcast_means` and `broadcast_round` if there is a
        broadcast.

    Raises:
        FMABError: If `obs` is not from one of those views, or a wrapper has reshaped it.

    Examples:
        >>> import gymnasium as gym
        >>> import fmab_gym
        >>> envs = gym.make_vec("FMAB-v0", 2, n_agents=3, n_arms=4)
        >>> obs, info = envs.reset(seed=0)
        >>> rows = fmab_gym.as_rows(obs, info)
        >>> rows["broadcast_means"].shape, rows["time"].shape
        ((6, 4), (6, 1))
    """
    if is_by_agent(obs):
        obs, info = join_agents(obs, info)
    if not (isinstance(obs, Mapping) and "time" in obs):
        raise FMABError(
            "as_rows takes an observation of FMAB-v0, or of its vector or PettingZoo view, that no "
            "wrapper has reshaped"
        )

    parts = dict(obs)
    team_shape = obs["time"].shape  # It is (N,) or (envs, N).
    if "broadcast" in info and "broadcast_means" not in obs:
        # All agents of an env have the same broadcast, so each gets a copy of the one in the info.
        n_agents = team_shape[-1]
        agent_axis = len(team_shape) - 1
        for key in ("counts", "means", "round"):
            shared = np.expand_dims(info["broadcast"][key], agent_axis)
            parts[f"broadcast_{key}"] = np.repeat(shared, n_agents, agent_axis)

    n_rows = obs["time"].size
    return {key: values.reshape(n_rows, -1) for key, values in parts.items()}


def from_rows(actions: Any, obs: Mapping[str, Any], problem: Problem) -> Any:
    """Return an action for each row as the action that a view's `step` takes.

    Args:
        actions: An arm for each row, in shape (rows,). With reports on demand, an arm and whether
            to report, in shape (rows, 2).
        obs: The view's observation, from which the rows were made.
        problem: The env's problem, or any one of a vector env's problems.

    Returns:
        An array for FMAB-v0 or its vector env, or a dict by agent for PettingZoo's view.

    Raises:
        FMABError: If the actions have the wrong shape.

    Examples:
        >>> import gymnasium as gym
        >>> import fmab_gym
        >>> env = gym.make("FMAB-v0", n_agents=2, sync_period="on-demand")
        >>> obs, info = env.reset(seed=0)
        >>> actions = [[7, 0], [5, 1]]  # Agent 0 pulls arm 7. Agent 1 pulls arm 5, and reports.
        >>> fmab_gym.from_rows(actions, obs, env.unwrapped.problem).tolist()
        [7, 5, 0, 1]
    """
    if is_by_agent(obs):
        joint_action = team_actions(actions, (len(obs),), problem)
        return actions_by_agent(joint_action, problem)
    return team_actions(actions, obs["time"].shape, problem)


def team_actions(actions: Any, team_shape: tuple[int, ...], problem: Problem) -> Array:
    """Return the rows' actions as FMAB-v0's action, or as the vector env's.

    Args:
        actions: An action for each row.
        team_shape: (N,) for FMAB-v0, or (envs, N) for the vector env.
        problem: The problem, which says whether reports are on demand.
    """
    row_actions = np.asarray(actions)
    n_rows = int(np.prod(team_shape))
    expected_shape = (n_rows,) if period_of(problem) else (n_rows, 2)
    if row_actions.shape != expected_shape:
        content = "an arm" if period_of(problem) else "an arm and whether it reports"
        if has_fractions(row_actions):
            raise ActionError(f"{NOT_PROBABILITIES}, and returns {content} for each row")
        raise ActionError(
            f"a batched policy returns {content} for each row, in shape {expected_shape}, not "
            f"{row_actions.shape}"
        )

    # On demand a team's action has all of its arms first, and then all of its reports.
    arms_then_reports = row_actions.reshape(*team_shape, -1).swapaxes(-1, -2)
    return arms_then_reports.reshape(*team_shape[:-1], -1)


def is_by_agent(obs: Any) -> bool:
    """Return whether the observation is PettingZoo's dict, which has one for each agent."""
    return isinstance(obs, Mapping) and "agent_0" in obs


def join_agents(
    obs: Mapping[str, Observation], infos: Mapping[str, Info]
) -> tuple[Observation, Info]:
    """Return PettingZoo's observations and infos as FMAB-v0's.

    One agent's info stands for all, since broadcasts that can differ are in the observations.
    """
    rows = [obs[f"agent_{agent}"] for agent in range(len(obs))]
    team_observation = {}
    for key in rows[0]:
        stacked = np.array([row[key] for row in rows])
        team_observation[key] = stacked if key in _PER_ARM_PARTS else stacked[:, 0]
    return team_observation, infos["agent_0"]


def actions_by_agent(actions: Any, problem: Problem) -> dict[str, Any]:
    """Return FMAB-v0's action as PettingZoo's dict of actions."""
    rows = actions if period_of(problem) else np.reshape(actions, (2, -1)).T
    return {f"agent_{agent}": action for agent, action in enumerate(rows)}
