"""Playing a policy under observation, round by round, and the types that all the checks share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fmab_gym._utils.errors import BriefError, CompileError
from fmab_gym.arrays import Array, Floats, Info, Ints, Observation
from fmab_gym.options.setting import Setting
from fmab_gym.simulation.simulation import Simulation
from policies.harness_api.playing import explain_failure, play_round
from policies.interface.policy import Policy, require_reset, warn_of_concerns

# The check's own runs have this seed, and its short runs have this many rounds.
SEED = 0
SHORT_RUN = 120


class PolicyCheckError(BriefError):
    """A policy failed one of the checks of `check_policy`. It is a `ValueError`.

    Args:
        check: The name of the check that failed.
        detail: What the check saw, and what to change.

    Attributes:
        check: The name of the check that failed: `"valid actions"`, `"determinism"`,
            `"a clean reset"`, `"unwritten inputs"`, `"locality"` or `"compiled code"`.
        detail: What the check saw, and what to change.
    """

    def __init__(self, check: str, detail: str) -> None:
        super().__init__(check, detail)
        self.check = check
        self.detail = detail

    def __str__(self) -> str:
        return f"the check of {self.check} failed: {self.detail}"


class Inconclusive(Exception):
    """The check cannot tell whether the policy leaks data. The message gives the reason."""


class Probe(NamedTuple):
    """The start of a run, which a check plays.

    Attributes:
        setting: The run's setting.
        rounds: How many rounds to play, unless the horizon comes first.
    """

    setting: Setting
    rounds: int


class Change(NamedTuple):
    """A change that the check makes to one agent's rewards.

    Attributes:
        agent: The agent whose rewards change.
        round: The first round with the new means. Round 0 includes the warm start.
        means: The agent's new mean of each arm.
    """

    agent: int
    round: int
    means: Floats


class Snapshot(NamedTuple):
    """What the check saw of one round.

    Attributes:
        round: The round, from 1.
        actions: The arm that each agent pulled, or 0 for an agent that was not active.
        broadcast: The bytes of the counts and the means of the broadcast that the round began with.
    """

    round: int
    actions: Ints
    broadcast: bytes


class Coverage(NamedTuple):
    """What a check of locality has covered, if it found no fault.

    Attributes:
        description: A phrase for the report, such as "locality (12 trials)".
        last_round: The last round that it covered, which may lie past the horizon.
    """

    description: str
    last_round: int


def observe_run(
    policy: Policy,
    probe: Probe,
    seed: int,
    change: Change | None = None,
    guards_inputs: bool = False,
) -> Iterator[Snapshot]:
    """Reset the policy and play it, and yield a snapshot after each round.

    Args:
        policy: The copy of the policy to play.
        probe: What to play.
        seed: The run's seed.
        change: A change to make to one agent's rewards, if any.
        guards_inputs: Whether to check that the policy does not write to `obs` or `info`.

    Raises:
        PolicyCheckError: If the policy raises, acts invalidly, or writes to guarded inputs.
    """
    simulation = Simulation(probe.setting)
    problem = simulation.start(seed).problem
    world = simulation.worlds[0]
    if change is not None and change.round == 0:
        world.local_means[change.agent] = change.means
        simulation.rewind(seed)  # This draws the warm start again, from the new means.

    last_round = min(probe.rounds, probe.setting.problem.horizon)
    round_ = 0
    try:
        warn_of_concerns(policy, problem, label="", quietly=True)  # Now its reset will not warn.
        policy.reset(problem, seed)
        require_reset(policy)

        for round_ in range(1, last_round + 1):
            if change is not None and change.round == round_:
                world.local_means[change.agent] = change.means

            # Each call of `observe` makes new arrays, so the policy never gets hold of these.
            pristine_obs, pristine_info = simulation.observe()
            is_active = world.active.copy()
            used_inputs = play_round(policy, simulation)
            if used_inputs is None:
                return

            if guards_inputs:
                pristine_arrays = _arrays_by_name(pristine_obs, pristine_info)
                _require_unwritten(_arrays_by_name(*used_inputs), pristine_arrays, round_)
            actions = np.where(is_active, world.last_arm, 0)
            yield Snapshot(round_, actions, _broadcast_bytes(pristine_info))
    except (PolicyCheckError, CompileError):
        raise
    except Exception as error:
        when = f"round {round_}" if round_ else "reset"
        raise PolicyCheckError(
            "valid actions", f"with seed {seed}, in {when}: {explain_failure(policy, error)}"
        ) from error


def play_through(policy: Policy, probe: Probe, seed: int) -> None:
    """Reset the policy and play the probe's rounds. Raise `PolicyCheckError` if it fails."""
    for _ in observe_run(policy, probe, seed):
        pass


def _broadcast_bytes(info: Info) -> bytes:
    """Return the bytes of the broadcast's counts and means, or none if there is no broadcast."""
    if not info:
        return b""
    broadcast = info["broadcast"]
    return b"".join([broadcast["counts"].tobytes(), broadcast["means"].tobytes()])


def _arrays_by_name(obs: Observation, info: Info) -> dict[str, Array]:
    """Return the arrays that a policy is given, each under the expression that it reads it by."""
    arrays = {f'obs["{key}"]': array for key, array in obs.items()}
    if info:
        for key in ("counts", "means"):
            arrays[f'info["broadcast"]["{key}"]'] = info["broadcast"][key]
    return arrays


def _require_unwritten(used: dict[str, Array], pristine: dict[str, Array], round_: int) -> None:
    """Raise if an array that the policy was given no longer equals its pristine copy."""
    for name, array in used.items():
        if not np.array_equal(array.ravel(), pristine[name].ravel(), equal_nan=True):
            raise PolicyCheckError(
                "unwritten inputs", f"in round {round_} it wrote to {name}; work on a copy"
            )
