"""Playing a policy under observation, round by round."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils.errors import BriefError, CompileError
from fmab_gym.arrays import Floats, Info, Ints, Observation
from fmab_gym.options.setting import Setting
from fmab_gym.simulation.simulation import Simulation
from policies.harness_api.playing import explain_failure, play_round
from policies.interface.policy import Policy, require_reset, warn_of_concerns


class PolicyCheckError(BriefError):
    """A policy failed one of `check_policy`'s checks, which `check` names."""

    def __init__(self, check: str, detail: str) -> None:
        super().__init__(check, detail)
        self.check, self.detail = check, detail

    def __str__(self) -> str:
        return f"the check of {self.check} failed: {self.detail}"


class Inconclusive(Exception):
    """The check cannot tell whether the policy leaks, for the reason given."""


class Change(NamedTuple):
    """From `round` on (0 includes the warm start), `agent`'s rewards have other means."""

    agent: int
    round: int
    means: Floats


class Snapshot(NamedTuple):
    round: int
    actions: Ints
    broadcast: bytes


class Probe(NamedTuple):
    """The first `rounds` rounds of a setting."""

    setting: Setting
    rounds: int


def observe_run(
    policy: Policy, probe: Probe, seed: int, change: Change | None = None, guard: bool = False
) -> Iterator[Snapshot]:
    """Reset the policy and play. With `guard`, writing to an input is an error."""
    setting = probe.setting
    simulation = Simulation(setting)
    instance, world = simulation.start(seed), simulation.worlds[0]
    if change and change.round == 0:
        world.local_means[change.agent] = change.means
        simulation.rewind(seed)
    round_ = 0
    try:
        warn_of_concerns(policy, instance.problem, "", quietly=True)
        policy.reset(instance.problem, seed)
        require_reset(policy)
        for round_ in range(1, min(probe.rounds, setting.problem.horizon) + 1):
            if change and change.round == round_:
                world.local_means[change.agent] = change.means
            original, active = _arrays(*simulation.observe()), world.active.copy()
            if not (given := play_round(policy, simulation)):
                return
            if guard:
                _require_unwritten(_arrays(*given), original, round_)
            broadcast = (original[name].tobytes() for name in original if name.startswith("info"))
            yield Snapshot(round_, np.where(active, world.last_arm, 0), b"".join(broadcast))
    except (PolicyCheckError, CompileError):
        raise
    except Exception as error:
        when = f"round {round_}" if round_ else "reset"
        raise PolicyCheckError(
            "valid actions", f"with seed {seed}, in {when}: {explain_failure(policy, error)}"
        ) from error


def play_through(policy: Policy, probe: Probe, seed: int) -> None:
    deque(observe_run(policy, probe, seed), maxlen=0)


def _arrays(obs: Observation, info: Info) -> dict[str, Any]:
    return {f'obs["{key}"]': value for key, value in obs.items()} | {
        f'info["broadcast"]["{key}"]': info["broadcast"][key] for key in ("counts", "means") if info
    }


def _require_unwritten(handed: dict[str, Any], original: dict[str, Any], round_: int) -> None:
    for name, array in handed.items():
        if not np.array_equal(array.ravel(), original[name].ravel(), equal_nan=True):
            raise PolicyCheckError(
                "unwritten inputs", f"in round {round_} it wrote to {name}; work on a copy"
            )
