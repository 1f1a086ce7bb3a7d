"""Between a view's observations and actions, and rows that are each one agent of one env."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fmab_gym._utils.errors import ActionError, FMABError
from fmab_gym.arrays import Array, Info, Observation
from fmab_gym.problem.definition import Problem, period_of
from fmab_gym.simulation.actions import NOT_PROBABILITIES, has_fractions

_VECTORS = ("counts", "means", "broadcast_counts", "broadcast_means", "action_mask")


def as_rows(obs: Mapping[str, Any], info: Mapping[str, Any]) -> Observation:
    """Return a view's observation as the rows that a batched policy gets on a board.

    Args:
        obs: the observation of FMAB-v0 or of its vector env, or PettingZoo's dict of them.
        info: what came with it, which has the broadcast.

    Returns:
        Arrays of shape (rows, M) or (rows, 1), in which row `env * N + agent` is that agent's. They
        include `broadcast_counts`, `broadcast_means` and `broadcast_round` if there is a broadcast.
    """
    if is_by_agent(obs):
        obs, info = joined(obs, info)
    if not (isinstance(obs, Mapping) and "time" in obs):
        raise FMABError(
            "as_rows takes an observation of FMAB-v0, or of its vector or PettingZoo view, that no "
            "wrapper has reshaped"
        )
    agents = obs["time"].shape
    parts = dict(obs)
    if "broadcast" in info and "broadcast_means" not in obs:
        agent_axis = len(agents) - 1
        for key in ("counts", "means", "round"):
            shared = np.expand_dims(info["broadcast"][key], agent_axis)
            parts[f"broadcast_{key}"] = np.repeat(shared, agents[-1], agent_axis)
    return {key: values.reshape(obs["time"].size, -1) for key, values in parts.items()}


def from_rows(actions: Any, obs: Mapping[str, Any], problem: Problem) -> Any:
    """Return an action for each row as the action that a view's `step` takes.

    Args:
        actions: an arm for each row, in shape (rows,). With reports on demand, an arm and whether
            to report, in shape (rows, 2).
        obs: the view's observation, from which the rows were made.
        problem: the env's problem, or any one of a vector env's.
    """
    if is_by_agent(obs):
        return by_agent(team_actions(actions, (len(obs),), problem), problem)
    return team_actions(actions, obs["time"].shape, problem)


def team_actions(actions: Any, agents: tuple[int, ...], problem: Problem) -> Array:
    """Return an action for each row as those of teams whose shape is (N,) or (envs, N)."""
    chosen = np.asarray(actions)
    n_rows = int(np.prod(agents))
    wanted = (n_rows,) if period_of(problem) else (n_rows, 2)
    if chosen.shape != wanted:
        what = "an arm" if period_of(problem) else "an arm and whether it reports"
        if has_fractions(chosen):
            raise ActionError(f"{NOT_PROBABILITIES}, and returns {what} for each row")
        raise ActionError(
            f"a batched policy returns {what} for each row, in shape {wanted}, not {chosen.shape}"
        )
    # On demand a team's action has all of its arms first, and then all of its reports.
    by_kind = chosen.reshape(*agents, -1).swapaxes(-1, -2)
    return by_kind.reshape(*agents[:-1], -1)


def is_by_agent(obs: Any) -> bool:
    """Return whether the observation is PettingZoo's dict, which has one for each agent."""
    return isinstance(obs, Mapping) and "agent_0" in obs


def joined(obs: Mapping[str, Observation], infos: Mapping[str, Info]) -> tuple[Observation, Info]:
    """Return PettingZoo's observations and infos as FMAB-v0's.

    One agent's info stands for all, since broadcasts that can differ are in the observations.
    """
    rows = [obs[f"agent_{agent}"] for agent in range(len(obs))]
    stacked = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    team = {key: each if key in _VECTORS else each[:, 0] for key, each in stacked.items()}
    return team, infos["agent_0"]


def by_agent(actions: Any, problem: Problem) -> dict[str, Any]:
    """Return FMAB-v0's action as PettingZoo's dict of actions."""
    rows = actions if period_of(problem) else np.reshape(actions, (2, -1)).T
    return {f"agent_{agent}": action for agent, action in enumerate(rows)}
