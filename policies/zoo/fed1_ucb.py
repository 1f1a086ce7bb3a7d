"""Fed1-UCB: elimination in phases of equal length.

Source: Shi and Shen, "Federated Multi-Armed Bandits", AAAI 2021. This is the algorithm for their
exact model, with the phase length of the authors' code.

In each phase every agent pulls each active arm f = floor(10 phase_scale log T) times, and at least
once. With n an active arm's count and

    B = sqrt(4 log T / (N n))

the server drops the arms whose global mean + B is below the largest active one - B. The last arm
left is played in silence.

Sent: after each phase, M means up and an M-bit set down. On faulty links all is sent reliably, and
an agent that waits pulls its own best active arm.

The notation is that of policies/zoo/__init__.py.
"""

import math
from functools import cached_property

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Floats, Info
from policies import EVERYONE, SERVER, Message, Server
from policies.toolkit import (
    ANY_LINKS,
    FOREVER,
    Average,
    ConfidenceAgent,
    among,
    has_reached,
    validate,
)


class Fed1Server(Server):
    """The server, which averages the agents' means after each phase and drops the poor arms."""

    def __init__(self, width: float, log_horizon: float, block_length: int) -> None:
        self.width = width
        self.log_horizon = log_horizon
        self.block_length = block_length

    def reset(self) -> None:
        """Start with every arm active."""
        self.active = np.ones(self.problem.n_arms, np.bool_)
        self.average = Average(self.problem.n_agents, self.problem.n_arms)
        self.count = 1 if self.problem.warm_start else 0  # This is n.

    def receive(self, message: Message) -> None:
        """Collect an agent's means. Once all are in, eliminate and send the active set."""
        self.average.add(message.values)
        if self.average.is_complete():
            self.eliminate(self.average.take())
            self.send(EVERYONE, integers=self.active, integer_bits=1, reliable=True)

    def eliminate(self, means: Floats) -> None:
        """Count the phase's pulls, and drop the arms that are more than 2B below the best."""
        self.count += self.block_length

        # B = sqrt(4 log T / (N n))
        bound = self.width * math.sqrt(4 * self.log_horizon / (self.problem.n_agents * self.count))
        best_mean = means[self.argmax(among(self.active, means))]
        for arm in range(len(means)):
            if means[arm] + bound < best_mean - bound:
                self.active[arm] = False


class Fed1UCB(ConfidenceAgent):
    """Elimination in phases of equal length (Shi and Shen, 2021).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        phase_scale: The factor on a phase's length, which is 10 log T pulls of each active arm in
            the authors' code.
    """

    communication = "server"
    needs_warm_start = False
    made_for = ANY_LINKS

    def __init__(
        self, confidence_scale: float = 1.0, sigma: float | None = None, phase_scale: float = 1.0
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.phase_scale = validate.positive("phase_scale", phase_scale)

    def tunable(self, problem: Problem) -> Info:
        """Return the ranges in which to tune the width and the length of a phase."""
        return super().tunable(problem) | {"phase_scale": (0.01, 2.0)}

    @cached_property
    def block_length(self) -> int:
        """The number of times f that an agent pulls each active arm in a phase."""
        length = min(10 * self.phase_scale * self.log_horizon, FOREVER)
        return max(1, math.floor(length))

    def make_server(self) -> Server:
        """Return the server, which does the eliminating."""
        return Fed1Server(self.width, self.log_horizon, self.block_length)

    def reset(self) -> None:
        """Start the first phase, with every arm active."""
        n_arms = self.problem.n_arms
        first_count = 1 if self.problem.warm_start else 0
        self.active = np.ones(n_arms, np.bool_)
        self.targets = np.full(n_arms, first_count + self.block_length)
        self.is_exploring = True

    def talk(self, obs: Info) -> None:
        """Send the means once the phase's pulls are done."""
        if self.is_exploring and has_reached(self.targets, obs["counts"]):
            self.send(SERVER, obs["means"], reliable=True)
            self.is_exploring = False

    def receive(self, message: Message, obs: Info) -> None:
        """Adopt the server's active set, and start another phase if it has several arms."""
        self.active = message.integers > 0
        self.targets = obs["counts"] + self.block_length * message.integers
        self.is_exploring = sum(message.integers) > 1

    def act(self, obs: Info, info: Info) -> int:
        """Make the phase's pulls, or else pull the best active arm until the server speaks."""
        if self.is_exploring:
            return self.pull_towards(self.targets, obs["counts"])

        self.hold(self.problem.horizon)
        return self.argmax(among(self.active, obs["means"]))
