"""Questions that the harness, the store and the check ask about a policy."""

from dataclasses import replace
from typing import Any

import numpy as np

from fmab_gym._utils.errors import FMABError
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import Instance, Problem
from policies._runtime.policy import PerAgentPolicy
from policies._runtime.zoo_policy import ZooPolicy
from policies.interface.arguments import constructor_arguments
from policies.interface.compiled import CompiledPolicy
from policies.interface.learned import LearnedFacts
from policies.interface.policy import Policy, concerns_of, own_period
from policies.toolkit.ranges import ClipsRewards, as_given

_BOOKKEEPING = frozenset("params _arguments _warned _is_as_built _is_in_harness".split())


_RUN_STATE = _BOOKKEEPING | frozenset(
    "problem channel rng _seed _agents_key _draws_used _decided _decider _state _warm_up "
    "_actions _committed _federation _accelerator _batch_keys _batch_seeds _problems "
    "_copies n_rows _memory _held _hold_ends".split()
)


def definition_of(policy: Policy) -> type:
    return type(policy._defined_by)


def are_made_alike(policy: Policy, built: Policy) -> bool:
    """Return whether the policy is known to be `built`'s class, given the same arguments.

    That is not known of an outside policy's instance, on which its user may have set anything.
    """
    if not (policy._is_as_built or isinstance(policy, ZooPolicy)):
        return False
    if definition_of(policy) is not definition_of(built):
        return False
    return constructor_arguments(policy, False) == constructor_arguments(built, False)


def setting_for(policy: Policy, setting: Setting) -> Setting:
    """With the policy's own `sync_period`, if it has one."""
    if (period := own_period(policy)) in (None, setting.problem.sync_period):
        return setting
    return replace(setting, problem=replace(setting.problem, sync_period=period))


def parameters_of(policy: Policy) -> dict[str, Any]:
    """Those that can be tuned or swept."""
    if policy.communication != "broadcast":
        return dict(policy.params)
    params = {"sync_period": None} | policy.params
    if params["sync_period"] is None:  # It may have one from its class or from its training.
        params["sync_period"] = own_period(policy)
    return params


def learned_facts(policy: Policy) -> LearnedFacts | None:
    """Return how a model from `fmab train` or Stable-Baselines3 plays and was trained."""
    return policy._learned


def notes_on_learning(policy: Policy, scenario: Problem) -> list[str]:
    """Return what a board says of a learned policy's settings, or nothing for any other policy."""
    if policy._learned is None:
        return []
    return policy._learned.notes(scenario, own_period(policy), policy.communication == "broadcast")


def has_period_of_training(policy: Policy) -> bool:
    """Return whether the policy keeps a periodic broadcast only because it was trained on it."""
    is_given = policy.params.get("sync_period") is not None
    return policy._learned is not None and isinstance(own_period(policy), int) and not is_given


def may_record(policy: Policy) -> bool:
    """Return whether the policy might call `record`, as any agent from outside the zoo may."""
    return isinstance(policy, PerAgentPolicy) and not isinstance(policy, ZooPolicy)


def needs_no_check(policy: Policy) -> bool:
    return policy._needs_no_check


def sees_all_agents(policy: Policy) -> bool:
    return policy._sees_all_agents


def defining_values(policy: Policy) -> dict[str, Any]:
    """The attributes by which a store recognises this policy."""
    ignored = _RUN_STATE if "_agents_key" in vars(policy) else _BOOKKEEPING
    return {key: value for key, value in policy._defining_values().items() if key not in ignored}


def settable_values(policy: Policy) -> dict[str, Any]:
    """The attributes that its user may have set: its agent's, or else its own."""
    if policy._is_as_built:
        return {}
    if isinstance(policy, PerAgentPolicy):
        return {
            key: value for key, value in vars(policy._template).items() if key not in _BOOKKEEPING
        }
    return {key: vars(policy)[key] for key in defining_values(policy)}


def set_values(policy: Policy, values: dict[str, Any]) -> None:
    if isinstance(policy, PerAgentPolicy):
        vars(policy._template).update(values)
        policy._adopt(policy._template)
    else:
        vars(policy).update(values)


def runs_compiled(policy: Policy) -> bool:
    return isinstance(policy, CompiledPolicy | PerAgentPolicy) and policy._runs_compiled()


def plays_only_its_agents(policy: Policy) -> bool:
    return type(policy).act in (PerAgentPolicy.act, ZooPolicy.act)


def require_fit(policy: Policy, setting: Setting, seed: int) -> None:
    """Raise if it cannot play. A range is held to the true means here, where no policy sees."""
    concerns_of(policy, setting_for(policy, setting).problem)
    if isinstance(agent := getattr(policy, "_template", None), ClipsRewards):
        _require_range_to_cover(agent, setting.instance(seed))


def _require_range_to_cover(agent: ClipsRewards, instance: Instance) -> None:
    problem, means = instance.problem, instance.segments
    low, high = agent.reward_range(problem)
    if 2 * (missed := int(((means < low) | (means > high)).sum())) > means.size:
        low, high = sorted(as_given(np.array([low, high]), problem))
        least, most = sorted(as_given(np.array([means.min(), means.max()]), problem))
        raise FMABError(
            f"{type(agent).__name__} clips rewards to [{low:g}, {high:g}], which misses {missed:,} "
            f"of the {means.size:,} means (from {least:.4g} to {most:.4g}): set low and high to "
            "the range of the rewards"
        )
