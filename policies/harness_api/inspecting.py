"""What the harness, the store and the check may ask about a policy without playing it.

That is what defines it, which parameters and attributes it has, what it is able to do, and whether
it can play a setting.
"""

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
from policies.interface.policy import Policy, concerns_of, has_been_reset, own_period
from policies.toolkit.ranges import ClipsRewards, as_given

# This project keeps these attributes on a policy for its own use. They say nothing of how it plays.
_BOOKKEEPING = frozenset("params _arguments _warned _is_as_built _is_in_harness".split())

# This project's classes set these attributes in a run. Before the first reset, an attribute with
# one of these names can only be the user's own.
_RUN_STATE = frozenset(
    "problem channel rng _seed _agents_key _draws_used _decided _decider _state _warm_up "
    "_actions _committed _federation _accelerator _batch_keys _batch_seeds _problems "
    "_copies n_rows _memory _held _hold_ends".split()
)


def definition_of(policy: Policy) -> type:
    """Return the class that the policy's author wrote: its agent's, or else its own."""
    return type(policy._defined_by)


def are_made_alike(policy: Policy, built: Policy) -> bool:
    """Return whether the policy is known to be `built`'s class, given the same arguments.

    That is not known of an outside policy's instance, on which its user may have set anything.
    """
    if not (policy._is_as_built or isinstance(policy, ZooPolicy)):
        return False
    if definition_of(policy) is not definition_of(built):
        return False
    arguments = constructor_arguments(policy, defaults=False)
    return arguments == constructor_arguments(built, defaults=False)


def parameters_of(policy: Policy) -> dict[str, Any]:
    """Return the parameters that can be tuned or swept, with their present values."""
    if policy.communication != "broadcast":
        return dict(policy.params)

    params = {"sync_period": None} | policy.params
    if params["sync_period"] is None:  # It may have one from its class or from its training.
        params["sync_period"] = own_period(policy)
    return params


def defining_values(policy: Policy) -> dict[str, Any]:
    """Return the attributes by which a store recognises this policy."""
    ignored = _BOOKKEEPING
    if has_been_reset(policy):
        ignored |= _RUN_STATE
    return {name: value for name, value in policy._defining_values().items() if name not in ignored}


def settable_values(policy: Policy) -> dict[str, Any]:
    """Return the attributes that a user may have set: those of its agent, or else its own."""
    if policy._is_as_built:
        return {}
    if isinstance(policy, PerAgentPolicy):
        attributes = vars(policy._template)
        return {name: value for name, value in attributes.items() if name not in _BOOKKEEPING}
    return {name: vars(policy)[name] for name in defining_values(policy)}


def set_values(policy: Policy, values: dict[str, Any]) -> None:
    """Set attributes on the policy's agent, or else on the policy itself."""
    if isinstance(policy, PerAgentPolicy):
        vars(policy._template).update(values)
        policy._set_template(policy._template)  # The values may include `communication`.
    else:
        vars(policy).update(values)


def learned_facts(policy: Policy) -> LearnedFacts | None:
    """Return how a model from `fmab train` or Stable-Baselines3 plays and was trained, or None."""
    return policy._learned


def notes_on_learning(policy: Policy, scenario: Problem) -> list[str]:
    """Return what a board says of a learned policy's settings, or nothing for any other policy."""
    facts = policy._learned
    if facts is None:
        return []
    hears_broadcast = policy.communication == "broadcast"
    return facts.notes(scenario, own_period(policy), hears_broadcast)


def has_period_of_training(policy: Policy) -> bool:
    """Return whether the policy keeps a periodic broadcast only because it was trained on it."""
    is_given = policy.params.get("sync_period") is not None
    return policy._learned is not None and isinstance(own_period(policy), int) and not is_given


def may_record(policy: Policy) -> bool:
    """Return whether the policy might call `record`, as any agent from outside the zoo may."""
    return isinstance(policy, PerAgentPolicy) and not isinstance(policy, ZooPolicy)


def needs_no_check(policy: Policy) -> bool:
    """Return whether the policy's class vouches for it, so that it is ranked without the check."""
    return policy._needs_no_check


def sees_all_agents(policy: Policy) -> bool:
    """Return whether the policy may read every agent's data, and so is not ranked."""
    return policy._sees_all_agents


def runs_compiled(policy: Policy) -> bool:
    """Return whether a compiled loop can play the policy without returning to Python."""
    return isinstance(policy, CompiledPolicy | PerAgentPolicy) and policy._runs_compiled()


def plays_only_its_agents(policy: Policy) -> bool:
    """Return whether the policy's actions come from its agents, with no override of `act`."""
    return type(policy).act in (PerAgentPolicy.act, ZooPolicy.act)


def setting_for(policy: Policy, setting: Setting) -> Setting:
    """Return the setting as the policy plays it: with its own `sync_period`, if it has one."""
    period = own_period(policy)
    if period in (None, setting.problem.sync_period):
        return setting
    return replace(setting, problem=replace(setting.problem, sync_period=period))


def require_fit(policy: Policy, setting: Setting, seed: int) -> None:
    """Raise if the policy cannot play the setting.

    If its agent clips rewards, the range is compared with the true means of this seed's instance.
    That is done here because a policy must not see those means.
    """
    concerns_of(policy, setting_for(policy, setting).problem)  # This raises for a misfit.

    agent = getattr(policy, "_template", None)
    if isinstance(agent, ClipsRewards):
        _require_range_to_cover(agent, setting.instance(seed))


def _require_range_to_cover(agent: ClipsRewards, instance: Instance) -> None:
    """Raise if more than half of the true means lie outside the range that the agent clips to."""
    problem = instance.problem
    means = instance.segments
    low, high = agent.reward_range(problem)
    is_outside = (means < low) | (means > high)
    n_outside = int(is_outside.sum())
    if 2 * n_outside <= means.size:
        return

    # The message is in the user's units. Costs are turned round, which swaps the ends of a range.
    low, high = sorted(as_given(np.array([low, high]), problem))
    lowest_mean, highest_mean = sorted(as_given(np.array([means.min(), means.max()]), problem))
    raise FMABError(
        f"{type(agent).__name__} clips rewards to [{low:g}, {high:g}], which misses {n_outside:,} "
        f"of the {means.size:,} means (from {lowest_mean:.4g} to {highest_mean:.4g}): set low and "
        "high to the range of the rewards"
    )
