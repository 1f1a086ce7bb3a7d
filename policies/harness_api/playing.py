"""Copying a policy, playing it through a run, and reading what the run left."""

import copy
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from numba.core.errors import NumbaError

from fmab_gym._jit.failures import compile_failure
from fmab_gym._jit.threads import interruptibly
from fmab_gym._utils.errors import FMABError, describe
from fmab_gym.arrays import Info, Ints, Observation
from fmab_gym.network.state import Network
from fmab_gym.problem.definition import Problem
from fmab_gym.simulation.simulation import Simulation
from policies._runtime.federation import Federation
from policies._runtime.policy import PerAgentPolicy, TurnError
from policies._runtime.zoo_policy import ZooPolicy
from policies.harness_api.inspecting import runs_compiled
from policies.interface.compiled import CompiledPolicy, CompiledRun
from policies.interface.policy import Policy
from policies.interface.records import Records, new_records

Result = TypeVar("Result")


_NO_RECORDS = new_records(0, 0)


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


def records_of(policy: Policy) -> Records:
    federation = _federation_of(policy)
    return federation.context.records if federation else _NO_RECORDS


def reset_for_runs(policy: Policy, problem: Problem, seeds: Sequence[int]) -> None:
    """Only a batched policy may have several."""
    policy._batch_seeds = seeds if policy.batched else ()
    policy.reset(problem, seeds[0])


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
