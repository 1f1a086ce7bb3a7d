"""What the harness, the store and the check need of a policy, beyond its public members."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
from numba.core.errors import NumbaError

from fmab_gym._jit.failures import compile_failure
from fmab_gym._jit.threads import interruptibly
from fmab_gym._utils.errors import FMABError, describe
from fmab_gym.arrays import Info, Ints, Observation
from fmab_gym.network.state import Network
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import Instance, Problem
from fmab_gym.simulation.simulation import Simulation
from policies._runtime.federation import Federation
from policies._runtime.policy import PerAgentPolicy, TurnError
from policies.builtin import ZooPolicy
from policies.interface.arguments import constructor_arguments
from policies.interface.compiled import CompiledPolicy, CompiledRun
from policies.interface.learned import LearnedFacts
from policies.interface.policy import Policy, concerns_of, own_period
from policies.interface.records import Records, new_records
from policies.toolkit.ranges import ClipsRewards, as_given

Result = TypeVar("Result")

_NO_RECORDS = new_records(0, 0)
_BOOKKEEPING = frozenset("params _arguments _warned _is_as_built _is_in_harness".split())
_RUN_STATE = _BOOKKEEPING | frozenset(
    "problem channel rng _seed _agents_key _draws_used _decided _decider _state _warm_up "
    "_actions _committed _federation _accelerator _batch_keys _batch_seeds _problems "
    "_copies n_rows _memory _held _hold_ends".split()
)


def fresh(policy: Policy, as_defined: bool = False) -> Policy:
    """A copy for one run. `as_defined` leaves out a zoo policy's accelerator."""
    try:
        copied = copy.deepcopy(policy)
    except Exception as error:
        raise FMABError(f"the policy cannot be copied for each run: {describe(error)}") from error
    copied._is_in_harness = True
    if as_defined and isinstance(copied, ZooPolicy):
        copied._may_accelerate = False
    return copied


def uncompiled(policy: Policy) -> Policy:
    """Return a copy for one run whose agents and server play in plain Python."""
    copied = fresh(policy, as_defined=True)
    if isinstance(copied, PerAgentPolicy):
        vars(copied._template)["compiled"] = False
    return copied


def rewound(played: Policy, seed: int) -> bool:
    """If it can, take a policy back to where a fresh copy would be once reset and attached.

    The simulation is started after this, since its arrays are put back too.
    """
    if rewind := played._rewind if isinstance(played, ZooPolicy) else None:
        rewind(seed)
    return rewind is not None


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


def records_of(policy: Policy) -> Records:
    federation = _federation_of(policy)
    return federation.context.records if federation else _NO_RECORDS


def reset_for_runs(policy: Policy, problem: Problem, seeds: Sequence[int]) -> None:
    """Only a batched policy may have several."""
    policy._batch_seeds = seeds if policy.batched else ()
    policy.reset(problem, seeds[0])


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


def yielding_to_ctrl_c(policy: Policy, work: Callable[[], Result]) -> Result:
    """Do some work that plays the policy, which may loop for ever in compiled code."""
    return interruptibly(work) if runs_compiled(policy) else work()


def attach(policy: Policy, simulation: Simulation) -> CompiledRun:
    """Join a policy that `runs_compiled`, just reset, to a simulation's arrays and clock."""
    assert isinstance(policy, CompiledPolicy | PerAgentPolicy)
    return policy._attach(simulation)


def play_round(policy: Policy, simulation: Simulation) -> tuple[Observation, Info] | None:
    """Play a round of every run from Python. Return what the policy was given; None if it ended."""
    if policy._batch_seeds:
        simulation.step_all(policy.act(*(given := simulation.observe_all())))
        return given
    actions = policy.act(*(given := simulation.observe()))
    if isinstance(policy, PerAgentPolicy) and policy.is_finished:
        return None
    simulation.step(actions)
    return given


def holds_to_the_end(policy: Policy) -> bool:
    """Whether all agents will repeat their last arms to the horizon, with nothing sent."""
    federation = _federation_of(policy) if type(policy).act is PerAgentPolicy.act else None
    return federation is not None and federation.last_round >= policy.problem.horizon


def answers_of(policy: Policy) -> Ints | None:
    return policy.answers if isinstance(policy, PerAgentPolicy) else None


def network_of(policy: Policy) -> Network | None:
    federation = _federation_of(policy)
    return cast(Network | None, federation.context.network) if federation else None


def explain_failure(policy: Policy, error: BaseException) -> str:
    """What went wrong in a run, on one line, after whose turn it was."""
    if isinstance(error, NumbaError):
        return f"its kernel does not compile: {compile_failure(error)}"
    cause = describe(error.__cause__ if isinstance(error, TurnError) and error.__cause__ else error)
    federation = _federation_of(policy)
    return f"{federation.whose_turn}: {cause}" if federation and federation.whose_turn else cause


def _federation_of(policy: Policy) -> Federation | None:
    return policy._federation if isinstance(policy, PerAgentPolicy) else None
