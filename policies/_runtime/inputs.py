"""Each agent's own part of the observation and the broadcast, as plain or compiled code gets it."""

from typing import Any, NamedTuple

import numpy as np

from fmab_gym._jit.classes import Unchecked
from fmab_gym._jit.jit import inner_kernel
from fmab_gym._jit.keyed import keyed
from fmab_gym._jit.views import lent
from fmab_gym.arrays import Array, Bools, Floats, Info, Ints, Observation
from fmab_gym.network.broadcast import Summaries, no_summaries
from fmab_gym.problem.definition import Problem, held_arms, period_of
from fmab_gym.problem.faults import has_own_broadcasts
from fmab_gym.simulation.simulation import Simulation
from policies.interface.compiled import fitted


@keyed
class OwnRow(NamedTuple):
    """Compiled, obs has counts, means, last_arm, last_reward, time, present and active."""

    counts: Ints
    means: Floats
    # These are NumPy's scalars in plain Python, which compiled arithmetic must know.
    last_arm: np.int64
    last_reward: np.float64
    time: np.int64
    present: np.int64
    active: np.int64


@keyed
class Broadcast(NamedTuple):
    """The broadcast has counts, means, round, fresh and heard."""

    counts: Ints
    means: Floats
    round: int
    fresh: bool
    heard: int


@keyed
class Heard(NamedTuple):
    """info has only the broadcast."""

    broadcast: Broadcast


@keyed
class Silence(NamedTuple):
    """Only a policy with communication = "broadcast" gets the broadcast."""


class PlainInputs:
    """Hands out copies, because a view's `base` would hold the other agents' rows."""

    def __init__(self, problem: Problem, hears: bool) -> None:
        self.present, self.active = np.ones((2, problem.n_agents), bool)
        self.held, self._hears = held_arms(problem), hears
        self._is_on_demand = not period_of(problem)
        self._has_own = hears and has_own_broadcasts(problem)

    def take(self, obs: Observation, info: Info) -> None:
        self._obs, self._info = obs, info
        self.present[:] = obs.get("present", True)
        self.active[:] = obs.get("active", self.present)

    def own_row(self, agent: int, time: int) -> dict[str, Any]:
        return {
            key: values[agent].copy() for key, values in self._obs.items() if key != "action_mask"
        }

    def news(self, agent: int, fresh: bool) -> Info:
        if not self._hears:
            return self._info
        if self._has_own:
            own = {key: self._obs[f"broadcast_{key}"][agent] for key in ("counts", "means")}
            broadcast: Info = own | {"round": self.heard_round(agent), "fresh": fresh}
        else:
            broadcast = self._info["broadcast"]
        heard = self._obs["broadcast_heard"][agent] if self._is_on_demand else len(self.held)
        copies = {"counts": broadcast["counts"].copy(), "means": broadcast["means"].copy()}
        return {"broadcast": broadcast | copies | {"heard": int(heard)}}

    def heard_round(self, agent: int) -> int:
        if self._has_own:
            return int(self._obs["broadcast_round"][agent])
        return int(self._info["broadcast"]["round"]) if "broadcast" in self._info else 0

    def is_sampled(self, agent: int) -> bool:
        heard = (
            self.news(agent, False)["broadcast"]["counts"][self.held[agent]] if self._hears else 1
        )
        return self.has_own_samples(agent) and bool(np.all(heard))

    def has_own_samples(self, agent: int) -> bool:
        return bool(self._obs["counts"][agent][self.held[agent]].all())

    def broadcast_in(self, info: Info) -> Broadcast:
        return Broadcast(**info["broadcast"]) if self._hears else _no_broadcast()

    def number(self, arm: Any) -> float:
        return arm_as_number(arm)


class CompiledInputs(Unchecked):
    """Lends read-only rows of a simulation's arrays, or of copies of an env's observations."""

    def __init__(self, own: dict[str, Array], heard: Summaries) -> None:
        self.counts, self.means, self.present = own["counts"], own["means"], own["present"]
        self.last_arm, self.last_reward = own["last_arm"], own["last_reward"]
        self.active, self.held, self.heard = own["active"], own["held"], heard

    def take(self, obs: Observation, info: Info) -> None:
        if "present" in obs:
            self.active[:] = obs["present"]
        for key in obs.keys() & vars(self).keys():
            kept = getattr(self, key)
            kept[:] = fitted(obs[key], kept.dtype, kept.shape)

    def own_row(self, agent: int, time: int) -> OwnRow:
        counts, means = lent(self.counts[agent]), lent(self.means[agent])
        last_arm, last_reward = self.last_arm[agent], self.last_reward[agent]
        present = np.int64(self.present[agent])
        active = np.int64(self.active[agent])
        return OwnRow(counts, means, last_arm, last_reward, np.int64(time), present, active)

    def news(self, agent: int, fresh: bool) -> Any:
        return Silence()

    def heard_round(self, agent: int) -> int:
        return 0

    def is_sampled(self, agent: int) -> bool:
        return self.has_own_samples(agent)

    def has_own_samples(self, agent: int) -> bool:
        return _are_positive(self.counts[agent], self.held[agent])

    def broadcast_in(self, info: Any) -> Broadcast:
        return Broadcast(lent(self.counts[0, :0]), lent(self.means[0, :0]), 0, False, 0)

    def number(self, arm: int) -> float:
        return float(arm)


class CompiledBroadcastInputs(CompiledInputs):
    def __init__(self, own: dict[str, Array], heard: Summaries) -> None:
        super().__init__(own, heard)
        self.stride = int(len(heard.rounds) > 1)  # one row may stand for all

    def take(self, obs: Observation, info: Info) -> None:
        super().take(obs, info)
        for kept, key in zip(self.heard, ("counts", "means", "round"), strict=False):
            is_own = f"broadcast_{key}" in obs
            kept[:] = obs[f"broadcast_{key}"][: len(kept)] if is_own else info["broadcast"][key]
        self.heard.sizes[:] = obs.get("broadcast_heard", len(self.held))

    def news(self, agent: int, fresh: bool) -> Heard:
        heard, row = self.heard, agent * self.stride
        counts, means = lent(heard.counts[row]), lent(heard.means[row])
        return Heard(Broadcast(counts, means, heard.rounds[row], fresh, heard.sizes[row]))

    def heard_round(self, agent: int) -> int:
        return int(self.heard.rounds[agent * self.stride])

    def is_sampled(self, agent: int) -> bool:
        heard = self.heard.counts[agent * self.stride]
        return self.has_own_samples(agent) and _are_positive(heard, self.held[agent])

    def broadcast_in(self, info: Heard) -> Broadcast:
        return info.broadcast


def _no_broadcast() -> Broadcast:
    return Broadcast(np.zeros(0, np.int64), np.zeros(0), 0, False, 0)


def arm_as_number(arm: Any) -> float:
    """NaN for what is no number, which the env then names."""
    try:
        return float(arm)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def compiled_inputs(problem: Problem, hears: bool, simulation: Simulation | None) -> CompiledInputs:
    kind = CompiledBroadcastInputs if hears else CompiledInputs
    if simulation is not None:
        return kind(vars(simulation.worlds[0]), simulation.heard())
    n_agents, n_arms = problem.n_agents, problem.n_arms
    own: dict[str, Array] = {
        "counts": np.zeros((n_agents, n_arms), np.int64),
        "means": np.zeros((n_agents, n_arms)),
        "last_arm": np.zeros(n_agents, np.int64),
        "last_reward": np.zeros(n_agents),
        "present": np.ones(n_agents, bool),
        "active": np.ones(n_agents, bool),
        "held": held_arms(problem).copy(),
    }
    rows = n_agents if hears and has_own_broadcasts(problem) else 1
    return kind(own, no_summaries(rows, n_arms))


@inner_kernel
def _are_positive(counts: Ints, held: Bools) -> bool:
    least = 1
    for arm in range(len(counts)):
        least = min(least, counts[arm] + (not held[arm]))
    return least > 0
