"""What the harness, the store and the check need of a policy, beyond its public members."""

import copy
from typing import Any, cast

from numba.core.errors import NumbaError

from fmab_gym.arrays import Ints
from fmab_gym.compiled.failures import compile_failure
from fmab_gym.core.simulation import Simulation
from fmab_gym.network.post import Post
from fmab_gym.support.errors import FMABError, describe
from policies.accelerators.policy import ZooPolicy
from policies.agents.federation import Federation
from policies.agents.policy import PerAgentPolicy, TurnError
from policies.base import Policy
from policies.compiled import CompiledPolicy, CompiledRun

_RECORDS = frozenset(("params", "_arguments", "_warned"))
_RUN_STATE = _RECORDS | frozenset(
    "problem channel _rng _seed _agents_key _draws_used _decided _decider _state _warm_up "
    "_actions _committed _federation _accelerator _batch_keys _memory _held".split()
)


def fresh(policy: Policy, as_defined: bool = False) -> Policy:
    """A copy for one run. `as_defined` leaves out a zoo policy's accelerator."""
    try:
        copied = copy.deepcopy(policy)
    except Exception as error:
        raise FMABError(f"the policy cannot be copied for each run: {describe(error)}") from error
    if as_defined and isinstance(copied, ZooPolicy):
        copied._may_accelerate = False
    return copied


def sees_all_agents(policy: Policy) -> bool:
    return policy._sees_all_agents


def defining_values(policy: Policy) -> dict[str, Any]:
    """The attributes by which a store recognises this policy."""
    ignored = _RUN_STATE if "_agents_key" in vars(policy) else _RECORDS
    return {key: value for key, value in policy._defining_values().items() if key not in ignored}


def runs_compiled(policy: Policy) -> bool:
    return isinstance(policy, CompiledPolicy | PerAgentPolicy) and policy._runs_compiled()


def attach(policy: Policy, simulation: Simulation) -> CompiledRun:
    """Join a policy that `runs_compiled`, just reset, to a simulation's arrays and clock."""
    assert isinstance(policy, CompiledPolicy | PerAgentPolicy)
    return policy._attach(simulation)


def holds_to_the_end(policy: Policy) -> bool:
    """Whether all agents will repeat their last arms to the horizon, with nothing sent."""
    federation = _federation_of(policy) if type(policy).act is PerAgentPolicy.act else None
    return federation is not None and federation.last_round >= policy.problem.horizon


def is_finished(policy: Policy) -> bool:
    return isinstance(policy, PerAgentPolicy) and policy.is_finished


def answers_of(policy: Policy) -> Ints | None:
    is_asked = isinstance(policy, PerAgentPolicy) and policy.problem.objective == "identify"
    return cast(PerAgentPolicy, policy).answers if is_asked else None


def post_of(policy: Policy) -> Post | None:
    federation = _federation_of(policy)
    return federation.desk.post if federation else None


def explain_failure(policy: Policy, error: BaseException) -> str:
    """What went wrong in a run, on one line, after whose turn it was."""
    if isinstance(error, NumbaError):
        return f"its kernel does not compile: {compile_failure(error)}"
    cause = describe(error.__cause__ if isinstance(error, TurnError) and error.__cause__ else error)
    federation = _federation_of(policy)
    return f"{federation.whose_turn}: {cause}" if federation and federation.whose_turn else cause


def _federation_of(policy: Policy) -> Federation | None:
    return policy._federation if isinstance(policy, PerAgentPolicy) else None
