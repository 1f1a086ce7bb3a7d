"""Each agent's own part of the observation and the broadcast, as plain or compiled code gets it.

The round asks an inputs object for one agent's `obs` and `info`. `PlainInputs` answers with dicts
of copies. `CompiledInputs` and `CompiledBroadcastInputs` have the same methods, and answer with
named tuples of read-only views, which compiled code can index by name as if they were dicts.

In a compiled loop, the compiled inputs read the simulation's own arrays. Whenever Python drives the
rounds, it calls `update` with each new observation first.
"""

from typing import Any, NamedTuple

import numpy as np

from fmab_gym._jit.classes import Unchecked
from fmab_gym._jit.jit import inner_kernel
from fmab_gym._jit.keyed import keyed
from fmab_gym._jit.views import borrowed_view
from fmab_gym.arrays import Array, Bools, Floats, Info, Ints, Observation
from fmab_gym.network.relay import Summaries, no_summaries
from fmab_gym.problem.definition import Problem, held_arms, period_of
from fmab_gym.problem.faults import has_own_broadcasts
from fmab_gym.simulation.simulation import Simulation
from policies.interface.compiled import as_checked_array

# The next four classes are a compiled agent's `obs` and `info`. Each one's docstring is the hint
# that a user gets for a key that it lacks, and must stay on one line. `fmab_gym._jit.failures`
# looks for their names in numba's errors.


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
    heard: int  # This is how many agents' rows the broadcast sums up.


@keyed
class Heard(NamedTuple):
    """The only key of info is "broadcast"."""

    broadcast: Broadcast


@keyed
class Silence(NamedTuple):
    """Only a policy with communication = "broadcast" gets the broadcast."""


class PlainInputs:
    """The inputs of agents in plain Python.

    They are copies, because through a view's `base` an agent could reach the other agents' rows.

    Attributes:
        present: Whether each agent is reachable in this round.
        active: Whether each agent pulls an arm in this round.
        holds_arm: Whether each agent holds each arm, in shape (N, M).
    """

    def __init__(self, problem: Problem, hears_broadcast: bool) -> None:
        self.present = np.ones(problem.n_agents, bool)
        self.active = np.ones(problem.n_agents, bool)
        self.holds_arm = held_arms(problem)
        self._hears_broadcast = hears_broadcast
        self._is_on_demand = not period_of(problem)
        # If each agent has its own copy of the broadcast, it comes in `obs` instead of `info`.
        self._has_own_broadcasts = hears_broadcast and has_own_broadcasts(problem)

    def update(self, obs: Observation, info: Info) -> None:
        """Take the team's observation and info for a new round."""
        self._obs = obs
        self._info = info
        self.present[:] = obs.get("present", True)
        self.active[:] = obs.get("active", self.present)

    def obs_for(self, agent: int, time: int) -> dict[str, Any]:
        """Return an agent's row of the observation, which has the time already."""
        return {
            key: values[agent].copy() for key, values in self._obs.items() if key != "action_mask"
        }

    def info_for(self, agent: int, is_fresh: bool) -> Info:
        """Return an agent's info. `is_fresh` says whether its broadcast is new to it."""
        if not self._hears_broadcast:
            return self._info

        broadcast: Info
        if self._has_own_broadcasts:
            broadcast = {
                "counts": self._obs["broadcast_counts"][agent],
                "means": self._obs["broadcast_means"][agent],
                "round": self.heard_round(agent),
                "fresh": is_fresh,
            }
        else:
            broadcast = dict(self._info["broadcast"])

        broadcast["counts"] = broadcast["counts"].copy()
        broadcast["means"] = broadcast["means"].copy()
        if self._is_on_demand:
            broadcast["heard"] = int(self._obs["broadcast_heard"][agent])
        else:
            broadcast["heard"] = len(self.present)
        return {"broadcast": broadcast}

    def heard_round(self, agent: int) -> int:
        """Return the round of the newest broadcast that has reached an agent, or 0 if none."""
        if self._has_own_broadcasts:
            return int(self._obs["broadcast_round"][agent])
        if "broadcast" in self._info:
            return int(self._info["broadcast"]["round"])
        return 0

    def has_all_samples(self, agent: int) -> bool:
        """Return whether an agent, and any broadcast it hears, has sampled each arm it holds."""
        if not self._hears_broadcast:
            return self.has_own_samples(agent)
        broadcast = self.info_for(agent, is_fresh=False)["broadcast"]
        broadcast_counts = broadcast["counts"][self.holds_arm[agent]]
        return self.has_own_samples(agent) and bool(broadcast_counts.all())

    def has_own_samples(self, agent: int) -> bool:
        """Return whether an agent has sampled each arm that it holds."""
        counts = self._obs["counts"][agent]
        return bool(counts[self.holds_arm[agent]].all())

    def broadcast_in(self, info: Info) -> Broadcast:
        """Return the broadcast in an agent's info for the tape, or an empty one if it has none."""
        if self._hears_broadcast:
            return Broadcast(**info["broadcast"])
        return Broadcast(np.zeros(0, np.int64), np.zeros(0), round=0, fresh=False, heard=0)

    def arm_for_tape(self, arm: Any) -> float:
        """Return whatever `act` returned as a float."""
        return arm_as_number(arm)


class CompiledInputs(Unchecked):
    """The inputs of compiled agents that do not hear the broadcast.

    They are read-only views, either of a simulation's arrays or of arrays into which `update`
    copies an env's observations.

    Attributes:
        counts: Each agent's pulls of each arm.
        means: Each agent's sample mean of each arm.
        last_arm: The arm that each agent last pulled.
        last_reward: The reward that each agent last got.
        present: Whether each agent is reachable in this round.
        active: Whether each agent pulls an arm in this round.
        holds_arm: Whether each agent holds each arm.
        broadcasts: The newest broadcast that has reached each agent, or one row for all of them.
    """

    def __init__(self, arrays: dict[str, Array], broadcasts: Summaries) -> None:
        # `update` finds these six by the observation's keys, so their names must match.
        self.counts = arrays["counts"]
        self.means = arrays["means"]
        self.last_arm = arrays["last_arm"]
        self.last_reward = arrays["last_reward"]
        self.present = arrays["present"]
        self.active = arrays["active"]

        self.holds_arm = arrays["held"]
        self.broadcasts = broadcasts

    def update(self, obs: Observation, info: Info) -> None:
        """Copy in the team's observation for a new round. This runs in plain Python."""
        if "present" in obs:  # An agent that is present is active, unless `obs` says otherwise.
            self.active[:] = obs["present"]
        for key in obs.keys() & vars(self).keys():
            array = getattr(self, key)
            array[:] = as_checked_array(obs[key], array.dtype, array.shape)

    def obs_for(self, agent: int, time: int) -> OwnRow:
        """Return an agent's row of the observation, given the rounds played."""
        return OwnRow(
            borrowed_view(self.counts[agent]),
            borrowed_view(self.means[agent]),
            self.last_arm[agent],
            self.last_reward[agent],
            np.int64(time),
            np.int64(self.present[agent]),
            np.int64(self.active[agent]),
        )

    def info_for(self, agent: int, is_fresh: bool) -> Any:
        """Return an info with no keys."""
        return Silence()

    def heard_round(self, agent: int) -> int:
        """Return 0, since no broadcast ever reaches these agents."""
        return 0

    def has_all_samples(self, agent: int) -> bool:
        """Return whether an agent has sampled each arm that it holds, which is all it needs."""
        return self.has_own_samples(agent)

    def has_own_samples(self, agent: int) -> bool:
        """Return whether an agent has sampled each arm that it holds."""
        return _covers_held_arms(self.counts[agent], self.holds_arm[agent])

    def broadcast_in(self, info: Any) -> Broadcast:
        """Return an empty broadcast for the tape."""
        no_counts = borrowed_view(self.counts[0, :0])
        no_means = borrowed_view(self.means[0, :0])
        return Broadcast(no_counts, no_means, 0, False, 0)

    def arm_for_tape(self, arm: int) -> float:
        """Return an arm as a float."""
        return float(arm)


class CompiledBroadcastInputs(CompiledInputs):
    """The inputs of compiled agents that hear the broadcast.

    Attributes:
        row_stride: An agent's row of `broadcasts` is its index times this. It is 1 if each agent
            has its own copy of the broadcast, and 0 if one row stands for all.
    """

    def __init__(self, arrays: dict[str, Array], broadcasts: Summaries) -> None:
        super().__init__(arrays, broadcasts)
        self.row_stride = 1 if len(broadcasts.rounds) > 1 else 0

    def update(self, obs: Observation, info: Info) -> None:
        """Copy in the team's observation and broadcast for a new round, in plain Python."""
        super().update(obs, info)

        broadcasts = self.broadcasts
        arrays = {
            "counts": broadcasts.counts,
            "means": broadcasts.means,
            "round": broadcasts.rounds,
        }
        for key, array in arrays.items():
            if f"broadcast_{key}" in obs:
                array[:] = obs[f"broadcast_{key}"][: len(array)]
            else:
                array[:] = info["broadcast"][key]

        n_agents = len(self.present)
        broadcasts.sizes[:] = obs.get("broadcast_heard", n_agents)

    def info_for(self, agent: int, is_fresh: bool) -> Heard:
        """Return an agent's info. `is_fresh` says whether its broadcast is new to it."""
        broadcasts = self.broadcasts
        row = agent * self.row_stride
        counts = borrowed_view(broadcasts.counts[row])
        means = borrowed_view(broadcasts.means[row])
        broadcast = Broadcast(
            counts, means, broadcasts.rounds[row], is_fresh, broadcasts.sizes[row]
        )
        return Heard(broadcast)

    def heard_round(self, agent: int) -> int:
        """Return the round of the newest broadcast that has reached an agent, or 0 if none."""
        return int(self.broadcasts.rounds[agent * self.row_stride])

    def has_all_samples(self, agent: int) -> bool:
        """Return whether both an agent and its broadcast have sampled each arm that it holds."""
        broadcast_counts = self.broadcasts.counts[agent * self.row_stride]
        holds_arm = self.holds_arm[agent]
        return self.has_own_samples(agent) and _covers_held_arms(broadcast_counts, holds_arm)

    def broadcast_in(self, info: Heard) -> Broadcast:
        """Return the broadcast in an agent's info, for the tape."""
        return info.broadcast


def compiled_inputs(
    problem: Problem, hears_broadcast: bool, simulation: Simulation | None
) -> CompiledInputs:
    """Return inputs that read a simulation's arrays or, with no simulation, have their own."""
    inputs_class = CompiledBroadcastInputs if hears_broadcast else CompiledInputs
    if simulation is not None:
        return inputs_class(vars(simulation.worlds[0]), simulation.heard())

    n_agents = problem.n_agents
    n_arms = problem.n_arms
    arrays: dict[str, Array] = {
        "counts": np.zeros((n_agents, n_arms), np.int64),
        "means": np.zeros((n_agents, n_arms)),
        "last_arm": np.zeros(n_agents, np.int64),
        "last_reward": np.zeros(n_agents),
        "present": np.ones(n_agents, bool),
        "active": np.ones(n_agents, bool),
        "held": held_arms(problem).copy(),
    }
    n_broadcasts = n_agents if hears_broadcast and has_own_broadcasts(problem) else 1
    return inputs_class(arrays, no_summaries(n_broadcasts, n_arms))


def arm_as_number(arm: Any) -> float:
    """Return what `act` returned as a float, or NaN if it is no number. The env reports that."""
    try:
        return float(arm)
    except (TypeError, ValueError, OverflowError):
        return np.nan


@inner_kernel
def _covers_held_arms(counts: Ints, holds_arm: Bools) -> bool:
    """Return whether the count of every arm that is held is positive."""
    for arm in range(len(counts)):  # noqa: SIM110  numba does not compile a generator expression.
        if holds_arm[arm] and counts[arm] <= 0:
            return False
    return True
