"""FedElim: finding every agent's local best arm and the global best arm, with few uploads.

Source: Reddy, Karthik and Tan, "Almost Cost-Free Communication in Federated Best Arm
Identification", AAAI 2023. This file rests on the authors' code.

Each agent has a local set of candidate arms, and the server has a global set. In sweep s an agent
pulls each arm of either set once, and drops the local arms that are below the best in that set by
more than

    2 sigma sqrt(2 log(8 N M s^2 / delta) / s)

If s is 1, 2, 4, 8, ... (with uploads=always, the paper's FedElim0, in every sweep), the server
likewise drops the global arms whose average is below the best by more than

    2 sigma sqrt(2 log(8 M s^2 / delta) / (N s))

When a set has one arm left, that arm is its answer, and the set is emptied.

Sent: in those sweeps, the global set's means up, and an M-bit set down. On faulty links all is sent
reliably, and an agent that waits is idle, or pulls its best arm so far.

Our choices: an agent answers with its local best arm if alpha = 1, and otherwise with the global
one, but seeks both as printed. A warm start is the first sweep.

The notation is that of policies/zoo/__init__.py.
"""

import math
from dataclasses import replace

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Bools, Floats, Info
from policies import EVERYONE, SERVER, Message, Server
from policies.toolkit import validate
from policies.zoo.identifying import IdentifyingAgent


def eliminate(active: Bools, means: Floats, margin: float) -> None:
    """Drop from `active` each arm whose mean is more than `margin` below the best active one."""
    best_mean = -math.inf
    for arm in range(len(active)):
        if active[arm] and means[arm] > best_mean:
            best_mean = means[arm]

    for arm in range(len(active)):
        if means[arm] < best_mean - margin:
            active[arm] = False


class FedElimServer(Server):
    """The server, which keeps the global set. If `doubles`, uploads come in sweeps 1, 2, 4, ..."""

    def __init__(self, width: float, delta: float, doubles: bool) -> None:
        self.width = width
        self.delta = delta
        self.doubles = doubles

    def reset(self) -> None:
        """Start with every arm in the global set."""
        self.active = np.ones(self.problem.n_arms, np.bool_)
        self.totals = np.zeros(self.problem.n_arms)
        self.sweep = 1  # The next uploads belong to this sweep.
        self.n_reports = 0

    def receive(self, message: Message) -> None:
        """Collect an agent's means. Once all are in, eliminate and send the global set."""
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms

        # The message holds the means of the active arms only.
        position = 0
        for arm in range(n_arms):
            if self.active[arm]:
                self.totals[arm] += message.values[position]
                position += 1
        self.n_reports += 1
        if self.n_reports != n_agents:
            return

        # 2 sigma sqrt(2 log(8 M s^2 / delta) / (N s))
        level = 2 * math.log(8.0 * n_arms * self.sweep * self.sweep / self.delta)
        margin = 2 * self.width * math.sqrt(level / (n_agents * self.sweep))
        eliminate(self.active, self.totals / n_agents, margin)
        self.send(EVERYONE, integers=self.active, integer_bits=1, reliable=True)

        self.totals[:] = 0.0
        self.n_reports = 0
        if self.doubles:
            self.sweep *= 2
        else:
            self.sweep += 1


class FedElim(IdentifyingAgent):
    """Identifies the local and global best arms, with rare uploads (Reddy et al., 2023).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        uploads: "doubling" to upload in sweeps 1, 2, 4, 8 and so on, or "always" to upload in every
            sweep, which is the paper's FedElim0.
    """

    on_faulty_links = "each upload waits for the slowest agent"

    def __init__(
        self, confidence_scale: float = 1.0, sigma: float | None = None, uploads: str = "doubling"
    ) -> None:
        super().__init__(confidence_scale, sigma)
        uploads = validate.choice("uploads", uploads, ("doubling", "always"))
        self.doubles = uploads == "doubling"

    def concerns(self, problem: Problem) -> list[str]:
        """Return the usual warnings, except that alpha = 1 suits this policy as well as 0 does."""
        alpha = 0.0 if problem.alpha == 1 else problem.alpha
        return super().concerns(replace(problem, alpha=alpha))

    def make_server(self) -> Server:
        """Return the server, which keeps the global set."""
        return FedElimServer(self.width, self.delta, self.doubles)

    def reset(self) -> None:
        """Start the first sweep, with every arm in both sets."""
        super().reset()
        self.local_set = np.ones(self.problem.n_arms, np.bool_)
        self.global_set = np.ones(self.problem.n_arms, np.bool_)
        self.sweep = 1
        self.is_waiting = False  # It has uploaded, and waits for the new global set.
        self.answers_locally = self.problem.alpha == 1

    def talk(self, obs: Info) -> None:
        """At the end of a sweep, drop poor local arms, and upload if that is due."""
        if self.is_waiting or self.next_in_sweep(obs) >= 0:
            return

        # 2 sigma sqrt(2 log(8 N M s^2 / delta) / s)
        sweep = self.sweep
        n_cells = self.problem.n_agents * self.problem.n_arms
        level = 2 * math.log(8.0 * n_cells * sweep * sweep / self.delta)
        margin = 2 * self.width * math.sqrt(level / sweep)
        eliminate(self.local_set, obs["means"], margin)
        self.close_if_decided(self.local_set, self.answers_locally)

        is_power_of_two = (sweep & (sweep - 1)) == 0
        is_upload_due = is_power_of_two or not self.doubles
        if is_upload_due and sum(self.global_set) > 0:
            self.send(SERVER, obs["means"][self.global_set], reliable=True)
            self.is_waiting = True
        else:
            self.sweep += 1

    def receive(self, message: Message, obs: Info) -> None:
        """Adopt the server's global set, and start the next sweep."""
        self.global_set = message.integers > 0
        self.close_if_decided(self.global_set, not self.answers_locally)
        self.sweep += 1
        self.is_waiting = False

    def act(self, obs: Info, info: Info) -> int:
        """Pull the sweep's next arm, or rest if there is none."""
        arm = self.next_in_sweep(obs)
        if arm >= 0:
            return arm

        if self.is_waiting or sum(self.local_set) + sum(self.global_set) == 0:
            self.hold(self.problem.horizon)
        return self.rest(obs["means"])

    def close_if_decided(self, candidates: Bools, gives_answer: bool) -> None:
        """Empty a set that has one arm left, and answer with that arm if `gives_answer`."""
        if sum(candidates) == 1:
            arm = self.pick(candidates)
            candidates[arm] = False
            if gives_answer:
                self.best_arm = arm
                self.answer(arm)

    def next_in_sweep(self, obs: Info) -> int:
        """Return the first arm of either set that still lacks this sweep's pull, or else -1."""
        for arm in range(self.problem.n_arms):
            is_candidate = self.local_set[arm] or self.global_set[arm]
            if is_candidate and obs["counts"][arm] < self.sweep:
                return arm
        return -1
