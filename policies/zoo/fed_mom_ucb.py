"""Fed-MoM-UCB: phased elimination on a median of the means of groups of agents.

Source: Demirel, Yildirim and Tekin, "Federated Multi-Armed Bandits Under Byzantine Attacks", arXiv
2205.04134v1. This file rests on the authors' code.

A share lambda < 1/2 of the agents may upload anything, and local means spread sigma_c around the
global ones. With a = 1/2 + lambda (or another `mapping`) and eta = 1 - lambda / a, groups have
b = floor(N / ceil(N a)) consecutive agents, the last taking the remainder, and

    k = sqrt((4 eta - 1) log 2 / ((2 eta - 1) b)),    beta = 8 sigma_c k + epsilon

By the end of phase p every agent has pulled each active arm s = 10 p times (or 2^p). U_m is the
median over groups of the group's average, and the server drops an arm if

    U_m <= max U - 2E,    E = 2 k (sigma / sqrt(s) + sigma_c)

where dropped arms count at their last U. It stops when one arm is left or E <= beta / 4.

Sent: after each phase, M means up and an M-bit set down. On faulty links all is sent reliably, and
an agent that waits pulls its own best active arm.

Our choices: N is the problem's, where the paper recruits as many as it needs. sigma_c and epsilon
are 0.02 sigma and 0.1 sigma unless given, as in the authors' experiment. The survivors are played
in turn; the best active arm is never dropped; and NaN counts as the lowest mean.

The notation is that of policies/zoo/__init__.py, except that E is the paper's error bound.
"""

import math
from collections.abc import Callable

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Info
from policies import EVERYONE, SERVER, Message, Server
from policies.toolkit import ConfidenceAgent, among, has_reached, validate

GO_ON, STOP = range(2)  # These are the kinds of the server's messages.

_LARGEST_SHARE = 0.49  # The formulas need lambda < 1/2.
_LARGEST_MEAN = 1e300  # Uploads are clipped to this size, so that their averages are finite.
_ROUNDING_ERROR = 1e-9

# Each maps the share of liars lambda to a, the ratio of groups to agents.
_MAPPINGS: dict[str, Callable[[float], float]] = {
    "arithmetic": lambda share: 0.5 + share,
    "geometric": lambda share: math.sqrt(2 * share),
    "harmonic": lambda share: 4 * share / (1 + 2 * share),
    "polynomial": lambda share: share * (2.5 - share),
}


def pulls_by(phase: int, doubles: bool) -> int:
    """Return s, an agent's pulls of each active arm by the end of a phase: 2^p or 10 p."""
    return (1 << phase) if doubles else 10 * phase


class MedianServer(Server):
    """The server, which drops arms by the median of its groups' averages.

    Attributes:
        width: The noise scale times `confidence_scale`.
        doubles: Whether s doubles from phase to phase.
        group_size: The number of agents b in each group but the last.
        k: The formulas' k, which turns an agent's error into the median's.
        spread: The spread sigma_c of the local means.
        beta: How far below the best arm a survivor may be when the server stops.
    """

    def __init__(self, agent: "FedMoMUCB") -> None:
        self.width = agent.width
        self.doubles = agent.doubles

        n_agents = agent.problem.n_agents
        share = agent.problem.liars / n_agents if agent.liar_share is None else agent.liar_share
        share = min(share, _LARGEST_SHARE)

        # b = floor(N / ceil(N a))
        a = _MAPPINGS[agent.mapping](share)
        least_groups = max(1, math.ceil(n_agents * a - _ROUNDING_ERROR))
        self.group_size = n_agents // least_groups

        # k = sqrt((4 eta - 1) log 2 / ((2 eta - 1) b)),    eta = 1 - lambda / a
        eta = 1 - share / a if share else 1.0
        self.k = math.sqrt((4 * eta - 1) * math.log(2) / ((2 * eta - 1) * self.group_size))

        # beta = 8 sigma_c k + epsilon
        self.spread = 0.02 * agent.noise if agent.sigma_c is None else agent.sigma_c
        epsilon = 0.1 * agent.noise if agent.epsilon is None else agent.epsilon
        self.beta = 8 * self.spread * self.k + epsilon

    def reset(self) -> None:
        """Put the agents in groups, and start the first phase with every arm active."""
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms
        n_groups = n_agents // self.group_size
        self.group_of = np.minimum(np.arange(n_agents) // self.group_size, n_groups - 1)
        self.group_sizes = np.bincount(self.group_of)

        self.averages = np.zeros((n_arms, n_groups))
        self.medians = np.zeros(n_arms)  # This is U.
        self.active = np.ones(n_arms, np.bool_)
        self.phase = 1
        self.n_reports = 0

    def receive(self, message: Message) -> None:
        """Add an agent's means to its group's averages, and end the phase once all are in."""
        group = self.group_of[message.sender]
        for arm in range(self.problem.n_arms):
            mean = message.values[arm]
            # NaN fails this comparison, and so counts as the lowest mean.
            mean = min(mean, _LARGEST_MEAN) if mean > -_LARGEST_MEAN else -_LARGEST_MEAN
            self.averages[arm, group] += mean / self.group_sizes[group]
        self.n_reports += 1

        if self.n_reports == self.problem.n_agents:
            self.eliminate()
            self.averages[:] = 0.0
            self.phase += 1
            self.n_reports = 0

    def eliminate(self) -> None:
        """Drop the arms with low medians, and send the active set with whether to stop."""
        for arm in range(self.problem.n_arms):
            if self.active[arm]:
                self.medians[arm] = np.median(self.averages[arm])

        # U_m <= max U - 2E,    E = 2 k (sigma / sqrt(s) + sigma_c)
        pulls = pulls_by(self.phase, self.doubles)
        error = 2 * self.k * (self.width / math.sqrt(pulls) + self.spread)
        cutoff = max(self.medians) - 2 * error
        best_arm = self.argmax(among(self.active, self.medians))
        for arm in range(self.problem.n_arms):
            if self.medians[arm] <= cutoff and arm != best_arm:
                self.active[arm] = False

        is_finished = sum(self.active) == 1 or error <= self.beta / 4
        kind = STOP if is_finished else GO_ON
        self.send(EVERYONE, integers=self.active, kind=kind, integer_bits=1, reliable=True)


class FedMoMUCB(ConfidenceAgent):
    """Elimination on a median of means, for liars and a server (Demirel et al., 2022).

    Args:
        confidence_scale: The factor on the part of the width that is due to noise. 1 is the
            theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        liar_share: The share of the agents that may lie, from 0 to 0.49. By default it is the
            problem's.
        sigma_c: The spread of the local means around the global ones. By default it is 0.02 sigma.
        epsilon: The slack in the stopping rule, so that a larger one stops sooner. By default it is
            0.1 sigma.
        mapping: How the number of groups follows from the share of liars: "arithmetic",
            "geometric", "harmonic" or "polynomial".
        phases: "linear" for 10 p pulls of each active arm by the end of phase p, or "doubling" for
            2^p.
    """

    communication = "server"
    needs_warm_start = False
    made_for = ("liars",)
    on_faulty_links = "each phase waits for the slowest agent"

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        liar_share: float | None = None,
        sigma_c: float | None = None,
        epsilon: float | None = None,
        mapping: str = "arithmetic",
        phases: str = "linear",
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.liar_share = validate.optional("liar_share", liar_share, least=0, most=_LARGEST_SHARE)
        self.sigma_c = validate.optional("sigma_c", sigma_c, least=0)
        self.epsilon = validate.optional("epsilon", epsilon, least=0)
        self.mapping = validate.choice("mapping", mapping, _MAPPINGS)
        phases = validate.choice("phases", phases, ("linear", "doubling"))
        self.doubles = phases == "doubling"

    def tunable(self, problem: Problem) -> Info:
        """Return the ranges in which to tune the width, sigma_c and epsilon."""
        unit = problem.noise or 1.0
        ranges = {"sigma_c": (1e-4 * unit, 0.2 * unit), "epsilon": (1e-3 * unit, unit)}
        return super().tunable(problem) | ranges

    def concerns(self, problem: Problem) -> list[str]:
        """Return the usual warnings, and more if sigma_c is a guess or too many agents lie."""
        concerns = super().concerns(problem)
        if self.sigma_c is None and problem.n_agents > 1:
            concerns.append("it assumes nearly identical agents; give their spread as sigma_c")
        if 2 * problem.liars >= problem.n_agents:
            concerns.append("it needs more than half of the agents to be honest")
        return concerns

    def make_server(self) -> Server:
        """Return the server, which does the eliminating."""
        return MedianServer(self)

    def reset(self) -> None:
        """Start the first phase, with every arm active."""
        n_arms = self.problem.n_arms
        first_count = 1 if self.problem.warm_start else 0
        self.active = np.ones(n_arms, np.bool_)
        self.phase = 1
        self.targets = np.full(n_arms, first_count + pulls_by(self.phase, self.doubles))
        self.is_exploring = True
        self.has_stopped = False
        self.arm = -1  # After the stop, this is the survivor that was pulled last.

    def talk(self, obs: Info) -> None:
        """Send the means once the phase's pulls are done."""
        if self.is_exploring and has_reached(self.targets, obs["counts"]):
            self.send(SERVER, obs["means"], reliable=True)
            self.is_exploring = False

    def receive(self, message: Message, obs: Info) -> None:
        """Adopt the server's active set, and start the next phase unless told to stop."""
        self.phase += 1
        more_pulls = pulls_by(self.phase, self.doubles) - pulls_by(self.phase - 1, self.doubles)
        self.active = message.integers > 0
        self.targets = obs["counts"] + more_pulls * message.integers
        self.is_exploring = message.kind == GO_ON
        self.has_stopped = message.kind == STOP

    def act(self, obs: Info, info: Info) -> int:
        """Make the phase's pulls; after the stop, pull the survivors in turn.

        An agent that waits for the server, or has one arm left, pulls its best active arm.
        """
        if self.is_exploring:
            return self.pull_towards(self.targets, obs["counts"])

        if self.has_stopped and sum(self.active) > 1:
            self.arm = (self.arm + 1) % len(self.active)
            while not self.active[self.arm]:
                self.arm = (self.arm + 1) % len(self.active)
            return self.arm

        self.hold(self.problem.horizon)
        return self.argmax(among(self.active, obs["means"]))
