"""Copying a policy, playing it through a run, and reading what the run left.

A run goes like this. The harness takes a copy of the policy, and calls `reset_for_runs` on it. It
then either calls `attach` and hands the result to a compiled loop, or calls `play_round` in each
round. Afterwards it reads the answers and the records, or asks why the run failed.
"""

import copy
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from numba.core.errors import NumbaError

from fmab_gym._jit.failures import compile_failure
from fmab_gym._jit.threads import interruptibly
from fmab_gym._utils.errors import FMABError, describe_error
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

_NO_RECORDS = new_records(n_agents=0, n_names=0)


def fresh_copy(policy: Policy, as_defined: bool = False) -> Policy:
    """Return a deep copy of the policy, for the harness to play one run with.

    Args:
        policy: The policy, which is left as it is.
        as_defined: Whether a zoo policy must play its agents even where its accelerator could.
    """
    try:
        copied = copy.deepcopy(policy)
    except Exception as error:
        raise FMABError(
            f"the policy cannot be copied for each run: {describe_error(error)}"
        ) from error

    copied._is_in_harness = True
    if as_defined and isinstance(copied, ZooPolicy):
        copied._may_accelerate = False
    return copied


def uncompiled_copy(policy: Policy) -> Policy:
    """Return a copy for one run whose agents and server play in plain Python."""
    copied = fresh_copy(policy, as_defined=True)
    if isinstance(copied, PerAgentPolicy):
        vars(copied._template)["compiled"] = False
    return copied


def reset_for_runs(policy: Policy, problem: Problem, seeds: Sequence[int]) -> None:
    """Reset a copy for the runs with these seeds. Only a batched policy may be given several."""
    policy._batch_seeds = seeds if policy.batched else ()
    policy.reset(problem, seeds[0])


def try_rewind(played: Policy, seed: int) -> bool:
    """Try to make a copy that has played ready for another seed, and return whether that worked.

    On success it stands where a new copy would after `reset_for_runs` and `attach`. Rewinding puts
    the simulation's arrays back too, so start the simulation's next run after this call.
    """
    if not isinstance(played, ZooPolicy) or played._rewind is None:
        return False
    played._rewind(seed)
    return True


def attach(policy: Policy, simulation: Simulation) -> CompiledRun:
    """Join a policy to a simulation's arrays and clock, and return the run for a compiled loop.

    The policy must be one that `runs_compiled`, and must just have been reset.
    """
    assert isinstance(policy, CompiledPolicy | PerAgentPolicy)
    return policy._attach(simulation)


def play_round(policy: Policy, simulation: Simulation) -> tuple[Observation, Info] | None:
    """Play one round of each of the simulation's runs from Python.

    Returns:
        The observation and the info that the policy was given. The result is None, and no round is
        played, if the run has ended because every agent has answered and is idle.
    """
    if policy._batch_seeds:
        obs, info = simulation.observe_all()
        simulation.step_all(policy.act(obs, info))
        return obs, info

    obs, info = simulation.observe()
    actions = policy.act(obs, info)
    if isinstance(policy, PerAgentPolicy) and policy.is_finished:
        return None
    simulation.step(actions)
    return obs, info


def yielding_to_ctrl_c(policy: Policy, work: Callable[[], Result]) -> Result:
    """Return `work()`, which plays the policy, and let Ctrl-C stop it even in compiled code.

    A user's compiled code may loop for ever, and Python handles no signal until it returns.
    """
    return interruptibly(work) if runs_compiled(policy) else work()


def holds_to_the_end(policy: Policy) -> bool:
    """Return whether all agents will repeat their last arms to the horizon, with nothing sent."""
    if type(policy).act is not PerAgentPolicy.act:  # An override may change the agents' arms.
        return False
    federation = _federation_of(policy)
    return federation is not None and federation.last_round >= policy.problem.horizon


def answers_of(policy: Policy) -> Ints | None:
    """Return the arm that each agent named as the best, or None for a team policy."""
    return policy.answers if isinstance(policy, PerAgentPolicy) else None


def records_of(policy: Policy) -> Records:
    """Return the table of the values that the run's agents and server `record`, or an empty one."""
    federation = _federation_of(policy)
    return federation.context.records if federation else _NO_RECORDS


def network_of(policy: Policy) -> Network | None:
    """Return the network that carries the run's messages, or None if it has none."""
    federation = _federation_of(policy)
    if federation is None:
        return None
    return cast(Network | None, federation.context.network)


def explain_failure(policy: Policy, error: BaseException) -> str:
    """Return what went wrong in a run on one line, which begins with the party at fault if any."""
    if isinstance(error, NumbaError):
        return f"its kernel does not compile: {compile_failure(error)}"

    # A TurnError repeats the policy and the round, which the caller states in its own way.
    if isinstance(error, TurnError) and error.__cause__:
        error = error.__cause__
    cause = describe_error(error)

    federation = _federation_of(policy)
    party = federation.whose_turn if federation else None
    return f"{party}: {cause}" if party else cause


def _federation_of(policy: Policy) -> Federation | None:
    """Return the run's agents and server, or None if a team policy or an accelerator plays it."""
    return policy._federation if isinstance(policy, PerAgentPolicy) else None
