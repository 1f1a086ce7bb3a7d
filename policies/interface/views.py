"""Fitting the observations of each view of the environment to what a policy's `act` expects.

A user's `act` is written for one env, and may see the broadcast only if it declares that it uses
it. `Policy` wraps `act`, and the wrapper uses the functions here to hide what the policy may not
see, and to play a vector env with a copy of the policy for each of its envs.
"""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fmab_gym._utils.errors import ChannelError, FMABError, shortlist
from fmab_gym._utils.seeding import stream_rng, unlisted_seed
from fmab_gym.arrays import Info, Observation
from fmab_gym.problem.definition import period_of

if TYPE_CHECKING:
    from policies.interface.policy import Policy

# These entries of an env's info are a training signal, which can tell of the true means.
_TRAINING_KEYS = ("agent_rewards", "final_info")


class _WithoutBroadcast(dict[str, Any]):
    """An observation or an info that explains why its broadcast is missing."""

    def __missing__(self, key: str) -> Any:
        if key.startswith("broadcast"):
            raise ChannelError('only a policy with communication = "broadcast" gets the broadcast')
        raise KeyError(key)


def without_broadcast(values: dict[str, Any]) -> dict[str, Any]:
    """Return an observation or an info in which looking the broadcast up is an error."""
    visible = {key: value for key, value in values.items() if not key.startswith("broadcast")}
    return _WithoutBroadcast(visible)


def without_training_signal(info: Info) -> Info:
    """Return an env's info without the entries that are meant only for training."""
    if "agent_rewards" not in info:
        return info
    return {key: info[key] for key in info if key not in _TRAINING_KEYS}


def shape_of_agents(policy: "Policy", obs: Any) -> tuple[int, ...]:
    """Return how the agents are laid out in an observation, or raise if it does not fit the policy.

    The result is (N,) for one env, (envs, N) for a vector env, and () for an observation that is
    already a batched policy's rows.
    """
    if not isinstance(obs, Mapping):
        raise _wrong_observation(policy, type(obs).__name__)
    if "counts" not in obs or "time" not in obs:
        raise _wrong_observation(policy, f"the keys {shortlist(obs, 3)}")

    if policy.batched and np.shape(obs["time"]) == (policy.n_rows, 1) and obs["counts"].ndim == 2:
        return ()

    shape = np.shape(obs["counts"])
    if shape[-2:] != (policy.problem.n_agents, policy.problem.n_arms) or len(shape) > 3:
        raise _wrong_observation(policy, f"counts of shape {shape}")
    return shape[:-1]


def _wrong_observation(policy: "Policy", what_it_got: str) -> FMABError:
    """Return the error for an observation that does not fit the policy."""
    problem = policy.problem
    return FMABError(
        f"{type(policy).__name__}.act takes the observations of all agents, from FMAB-v0 or its "
        f"vector or PettingZoo view, with {problem.n_agents} agents and {problem.n_arms} arms as "
        f"at its reset, but got {what_it_got}"
    )


def act_in_env(policy: "Policy", env: int, obs: Observation, info: Info) -> Any:
    """Return the actions for one env of a vector env, given the whole vector env's observation.

    Each env is played by its own copy of the policy, which is reset whenever that env is.
    """
    problem = policy.problem
    env_obs = _part_for_env(obs, env)
    envs_may_differ = problem.arm_sets is not None or not problem.graph.is_complete
    if envs_may_differ and not policy._problems:
        raise FMABError(
            "each env may have its own graph or arms: reset the policy with the env's `problems`"
        )

    rounds_played = env_obs["time"][0]
    env_policy = _policy_for_env(policy, env, rounds_played)
    if rounds_played == problem.horizon:
        # The episode is over, so the env will ignore this action and reset. With reports on
        # demand, an action has an arm and a flag for each agent.
        entries_per_agent = 1 if period_of(problem) else 2
        return np.zeros(problem.n_agents * entries_per_agent, np.int64)
    return env_policy.act(env_obs, _part_for_env(info, env))


def _policy_for_env(policy: "Policy", env: int, rounds_played: int) -> "Policy":
    """Return the copy of the policy that plays an env, and reset it if an episode is starting."""
    copies = policy._copies
    if env not in copies:
        # This memo gives the copy neither the other envs' copies nor their problems.
        memo: dict[int, Any] = {id(copies): {}, id(policy._problems): ()}
        copies[env] = copy.deepcopy(policy, memo)
        seed = policy._seed + env
    elif rounds_played == 0 and copies[env].channel.round:
        seed = unlisted_seed(stream_rng(copies[env]._seed, "next episode"))
    else:
        return copies[env]

    problem = policy._problems[env] if policy._problems else policy.problem
    copies[env].reset(problem, seed)
    return copies[env]


def _part_for_env(values: Mapping[str, Any], env: int) -> dict[str, Any]:
    """Return one env's part of a vector env's observation or info."""
    part = {}
    for key, value in values.items():
        if key.startswith("_"):  # Such an entry is Gymnasium's mask of the envs that have a key.
            continue
        part[key] = _part_for_env(value, env) if isinstance(value, Mapping) else value[env]
    return part
