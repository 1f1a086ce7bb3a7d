"""PF-UCB: phased elimination on each agent's mix of local and global means.

Source: Shi, Shen and Yang, "Federated Multi-armed Bandits with Personalization", AISTATS 2021.

Phase p has f = phase_scale 2^p log T, and F is the sum of f so far. Each agent pulls each globally
active arm ceil((1 - alpha) f) times, then each locally active arm ceil(N alpha f) times, then its
best arm until all have finished. With mixed means alpha x[i,m] + (1 - alpha) x_m and

    B = sqrt(4 log T / (N F))

it drops the local arms whose mixed mean + B is below the largest mixed mean - B, and fixes the
last one left. The global set is the union of the local sets; once it is empty, all fall silent.

With `enhanced`, d[i,m] = min(1, (largest mixed mean - mixed mean + 2B) / sigma), and both counts
are multiplied by (alpha sqrt(d[i,m]) + (1 - alpha) mean_j sqrt(d[j,m])) / sqrt(d[i,m]).

Sent: after each phase, M means up and down, then an M-bit set up and down, and the next phase's
length down; if enhanced, M values of sqrt(d) up and down as well. On faulty links all is sent
reliably, and an agent that waits pulls its best arm so far.

Departures: the authors' code has 1 for the 4, which is confidence_scale=0.5; and where a count is
0 its enhanced variant still pulls once.
"""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Bools, Floats, Info, Ints
from fmab_gym.support import validate
from policies.agents.interface import EVERYONE, SERVER, Message, Server
from policies.zoo.common import ConfidenceAgent, among, has_reached

MEANS, SET, ROOT_GAPS, LENGTH = range(4)


class Schedule(NamedTuple):
    n_agents: int
    alpha: float
    phase_scale: float
    log_horizon: float
    enhanced: bool


def pulls_of(
    schedule: Schedule, phase: int, is_local: bool, active: Bools, roots: Floats, mean_roots: Floats
) -> Ints:
    """An agent's pulls of each arm in a phase's global or local part. `roots` are sqrt(d)."""
    n_agents, alpha, phase_scale, log_horizon, enhanced = schedule
    f = phase_scale * 2.0**phase * log_horizon
    pulls = np.zeros(len(active), np.int64)
    for arm in range(len(active)):
        count = (n_agents * alpha if is_local else 1 - alpha) * f * active[arm]
        if enhanced and 0 < roots[arm] <= 1 and 0 < mean_roots[arm] <= 1:  # unless garbled
            count *= (alpha * roots[arm] + (1 - alpha) * mean_roots[arm]) / roots[arm]
        pulls[arm] = math.ceil(min(count, 2.0**42))  # past any horizon, and short of overflow
    return pulls


class PFServer(Server):
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule

    def reset(self) -> None:
        n_agents, n_arms = self.problem.n_agents, self.problem.n_arms
        self.phase, self.n_means, self.n_others = 1, 0, 0
        self.totals, self.total_roots = np.zeros((2, n_arms))
        self.union = np.zeros(n_arms, np.int64)
        self.sets, self.roots = np.ones((n_agents, n_arms), np.bool_), np.ones((n_agents, n_arms))

    def receive(self, message: Message) -> None:
        n_agents = self.problem.n_agents
        if message.kind == MEANS:
            self.totals += message.values
            self.n_means += 1
            if self.n_means == n_agents:
                self.send(EVERYONE, self.totals / n_agents, kind=MEANS, reliable=True)
                self.totals[:], self.n_means = 0.0, 0
            return
        for arm in range(self.problem.n_arms):
            if message.kind == SET:
                self.sets[message.sender, arm] = message.integers[arm]
                self.union[arm] |= message.integers[arm]
            else:
                self.roots[message.sender, arm] = message.values[arm]
                self.total_roots[arm] += message.values[arm]
        self.n_others += 1
        if self.n_others == n_agents * (1 + self.schedule.enhanced):
            self.announce_phase()

    def announce_phase(self) -> None:
        self.phase, self.n_others = self.phase + 1, 0
        union, mean_roots = self.union > 0, self.total_roots / self.problem.n_agents
        self.union[:], self.total_roots[:] = 0, 0.0
        length = np.zeros(1, np.int64)
        for agent in range(self.problem.n_agents):
            roots = self.roots[agent]
            shared = pulls_of(self.schedule, self.phase, False, union, roots, mean_roots)
            own = pulls_of(self.schedule, self.phase, True, self.sets[agent], roots, mean_roots)
            length[0] = max(length[0], sum(shared) + sum(own))
        self.send(EVERYONE, integers=union, kind=SET, integer_bits=1, reliable=True)
        if self.schedule.enhanced:
            self.send(EVERYONE, mean_roots, kind=ROOT_GAPS, reliable=True)
        self.send(EVERYONE, integers=length, kind=LENGTH, reliable=True)


class PFUCB(ConfidenceAgent):
    """Phased elimination for any personalisation alpha (Shi, Shen and Yang, 2021)."""

    communication = "server"
    needs_warm_start = False
    made_for = ("alpha",)
    on_faulty_links = "each phase waits for the slowest agent"

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        phase_scale: float = 1.0,
        enhanced: bool = False,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.phase_scale = validate.number("phase_scale", phase_scale, least=1e-9, most=1e12)
        self.enhanced = validate.flag("enhanced", enhanced)

    def make_server(self) -> Server:
        self.reset()
        return PFServer(self.schedule)

    def reset(self) -> None:
        super().reset()
        n_agents, n_arms, alpha = self.problem.n_agents, self.problem.n_arms, self.problem.alpha
        self.schedule = Schedule(n_agents, alpha, self.phase_scale, self.log_horizon, self.enhanced)
        self.local_set = np.ones(n_arms, np.bool_)
        self.roots, self.global_targets = np.ones(n_arms), np.zeros(n_arms, np.int64)
        self.global_set, self.mean_roots = self.local_set.copy(), self.roots.copy()
        self.local_targets = self.global_targets.copy()
        self.phase, self.phase_length, self.phase_end, self.best_arm = 0, 0, 0, 0
        self.awaited, self.is_exploring = 0, False  # the server's messages before the next phase

    def talk(self, obs: Info) -> None:
        is_over = self.is_exploring and obs["time"] >= self.phase_end
        if is_over and has_reached(self.local_targets, obs["counts"]):
            self.send(SERVER, obs["means"], kind=MEANS, reliable=True)
            self.awaited, self.is_exploring = 3 + self.enhanced, False
            if self.phase == 1:
                self.best_arm = self.argmax(obs["means"])

    def receive(self, message: Message, obs: Info) -> None:
        self.awaited -= 1
        if message.kind == MEANS:
            alpha = self.problem.alpha
            self.eliminate(alpha * obs["means"] + (1 - alpha) * message.values)
            self.send(SERVER, integers=self.local_set, kind=SET, integer_bits=1, reliable=True)
            if self.enhanced:
                self.send(SERVER, self.roots, kind=ROOT_GAPS, reliable=True)
        elif message.kind == SET:
            self.global_set = message.integers > 0
        elif message.kind == ROOT_GAPS:
            self.mean_roots = message.values
        else:
            self.phase_length = message.integers[0]

    def eliminate(self, mixed: Floats) -> None:
        total_f = self.phase_scale * (2.0 ** (self.phase + 1) - 2) * self.log_horizon
        bound = self.width * math.sqrt(4 * self.log_horizon / (self.problem.n_agents * total_f))
        best = self.argmax(mixed)
        best_active = self.argmax(among(self.local_set, mixed))
        for arm in range(len(mixed)):
            if self.enhanced and self.noise > 0:
                gap = (mixed[best] - mixed[arm] + 2 * bound) / self.noise
                self.roots[arm] = math.sqrt(max(gap, 1e-12) if gap < 1 else 1.0)
            if mixed[arm] + bound < mixed[best_active] - bound:
                self.local_set[arm] = False
        if sum(self.local_set) == 1:
            self.best_arm = self.pick(self.local_set)
            self.local_set[self.best_arm] = False
        elif sum(self.local_set):
            self.best_arm = best

    def act(self, obs: Info, info: Info) -> int:
        if not (self.is_exploring or self.awaited) and sum(self.global_set):
            self.start_phase(obs)
        arm = self.pull_towards(self.global_targets, obs["counts"])
        arm = self.pull_towards(self.local_targets, obs["counts"]) if arm < 0 else arm
        if arm < 0:
            self.hold(
                self.phase_end - obs["time"] - 1 if self.is_exploring else self.problem.horizon
            )
        return self.best_arm if arm < 0 else arm

    def start_phase(self, obs: Info) -> None:
        self.phase, self.phase_end = self.phase + 1, obs["time"] + self.phase_length
        schedule, phase, roots, mean_roots = self.schedule, self.phase, self.roots, self.mean_roots
        shared = pulls_of(schedule, phase, False, self.global_set, roots, mean_roots)
        own = pulls_of(schedule, phase, True, self.local_set, roots, mean_roots)
        self.global_targets = obs["counts"] + shared
        self.local_targets = self.global_targets + own
        self.is_exploring = True
