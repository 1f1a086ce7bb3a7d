"""The state of the Stable-Baselines3 view's slots, and the compiled loop that plays their holds.

A slot is one agent of one env, and a hold is the stretch of rounds for which one action lasts. The
view (`sb3.py`) writes each slot's action into `Slots`. `HoldPlayer` then plays many rounds of an
env in one compiled call, and writes back the rewards and all that the next observation needs.
"""

from typing import Any

import numpy as np

from fmab_gym._jit.jit import entry_kernel, entry_point
from fmab_gym._jit.sharing import share
from fmab_gym.envs.features import Facts, facts_of
from fmab_gym.network.broadcast import carry_broadcast
from fmab_gym.network.ledger import PLAYED
from fmab_gym.network.relay import Relay
from fmab_gym.network.uploads import pay_for_uploads
from fmab_gym.simulation.dynamics import step
from fmab_gym.simulation.simulation import Simulation
from fmab_gym.simulation.world import Runs


class Slots:
    """The arrays that Python and the compiled loop share. Their first axes are (envs, N).

    The envs may differ in everything but their numbers of agents and arms.

    Attributes:
        arms: The arm that each slot pulls during its hold.
        reports: Whether the slot reports after the last round of its hold.
        hold_ends: The last round of the slot's hold.
        rewards: The slot's share of the signal, summed over the rounds of the current step.
        time: The number of rounds that the slot's env has played.
        counts: The slot's own count of each arm.
        broadcast_counts: Each arm's count in the newest broadcast that has reached the slot.
        broadcast_means: Each arm's mean in that broadcast.
        gaps: Each arm's true gap, for `critic_truth`.
        held: Whether each arm is in the slot's arm set.
        facts: The `Facts` of the slot's problem, along the last axis.
    """

    def __init__(self, n_envs: int, n_agents: int, n_arms: int) -> None:
        per_slot = (n_envs, n_agents)
        self.arms = np.zeros(per_slot, np.int64)
        self.reports = np.zeros(per_slot, bool)
        self.hold_ends = np.zeros(per_slot, np.int64)
        self.rewards = np.zeros(per_slot)
        self.time = np.zeros(per_slot, np.int64)

        per_arm = (n_envs, n_agents, n_arms)
        self.counts = np.zeros(per_arm, np.int64)
        self.broadcast_counts = np.zeros(per_arm, np.int64)
        self.broadcast_means = np.zeros(per_arm)
        self.gaps = np.zeros(per_arm)
        self.held = np.ones(per_arm, bool)

        self.facts = np.zeros((*per_slot, len(Facts._fields)))


class HoldPlayer:
    """Plays the slots' actions in their envs' simulations, each of which has one run."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._shared_slots = share(slots)
        # `_play` is compiled apart for envs with and without a relay. The key says which.
        self._kernels: dict[bool, Any] = {}

    def load_episode(self, env: int, simulation: Simulation) -> None:
        """Fill an env's slots from a simulation that has just been started."""
        self._slots.facts[env] = facts_of(simulation.instances[0].problem)
        self._slots.held[env] = simulation.worlds[0].held
        self._slots.hold_ends[env] = 0
        self.play(env, simulation, until=0)  # This plays no round, and only copies the state.

    def play(self, env: int, simulation: Simulation, until: int) -> None:
        """Play an env up to and including round `until`, and update its slots."""
        relay = simulation.relays.get(0)
        has_relay = relay is not None
        kernel = self._kernels.get(has_relay)
        if kernel is None:
            kernel = entry_point(_play, simulation.runs, relay, self._shared_slots, env, until)
            self._kernels[has_relay] = kernel

        # The means are changed in Python, so the kernel stops at each change on the way.
        if simulation.setting.problem.changes:
            while (change_round := simulation.next_change()) <= until:
                kernel(simulation.runs, relay, self._shared_slots, env, change_round)
                simulation.change_if_due()
        kernel(simulation.runs, relay, self._shared_slots, env, until)


@entry_kernel
def _play(runs: Runs, relay: Relay | None, slots: Slots, env: int, until: int) -> None:
    """Play an env's arms up to round `until`, add up the rewards, and copy out the new state.

    The relay carries reports and broadcasts over the network. It is None where all agents share one
    periodic broadcast, which `step` then makes itself.
    """
    world = runs.worlds[0]
    n_agents, n_arms = world.counts.shape

    for round_ in range(world.clock[PLAYED] + 1, until + 1):
        step(world, slots.arms[env])
        if relay is not None:
            for agent in range(n_agents):
                is_end_of_hold = slots.hold_ends[env, agent] == round_
                world.reports[agent] = is_end_of_hold and slots.reports[env, agent]
            carry_broadcast(relay)
            pay_for_uploads(relay.network, world.upload_cost, round_, world.signals)
        for agent in range(n_agents):
            slots.rewards[env, agent] += world.signals[agent]

    for agent in range(n_agents):
        slots.time[env, agent] = until
        for arm in range(n_arms):
            slots.counts[env, agent, arm] = world.counts[agent, arm]
            slots.gaps[env, agent, arm] = world.gaps[agent, arm]
            if relay is None:
                slots.broadcast_counts[env, agent, arm] = world.broadcast_counts[arm]
                slots.broadcast_means[env, agent, arm] = world.broadcast_means[arm]
            else:
                slots.broadcast_counts[env, agent, arm] = relay.heard.counts[agent, arm]
                slots.broadcast_means[env, agent, arm] = relay.heard.means[agent, arm]
