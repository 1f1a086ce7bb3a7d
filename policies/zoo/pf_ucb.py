"""PF-UCB: phased elimination on each agent's mix of local and global means.

Source: Shi, Shen and Yang, "Federated Multi-armed Bandits with Personalization", AISTATS 2021.

Each agent has a local set of active arms, and the global set is the union of those. Phase p has
f = phase_scale 2^p log T, and F is the sum of f so far. Each agent pulls each globally active arm
ceil((1 - alpha) f) times, then each locally active arm ceil(N alpha f) times, then its best arm
until all have finished. With mixed means alpha x[i,m] + (1 - alpha) x_m and

    B = sqrt(4 log T / (N F))

it drops the local arms whose mixed mean + B is below the largest mixed mean - B. The last one left
becomes its arm for good, and leaves the set too. Once the global set is empty, all fall silent.

With `enhanced`, d[i,m] = min(1, (largest mixed mean - mixed mean + 2B) / sigma), and both counts
are multiplied by (alpha sqrt(d[i,m]) + (1 - alpha) mean_j sqrt(d[j,m])) / sqrt(d[i,m]). The code
calls sqrt(d) the `roots`, and leaves them at 1 if it is not enhanced.

Sent: after each phase, M means up and down, then an M-bit set up and down, and the next phase's
length down; if enhanced, M values of sqrt(d) up and down as well. On faulty links all is sent
reliably, and an agent that waits pulls its best arm so far.

Departures: the authors' code has 1 for the 4, which is confidence_scale=0.5; and where a count is
0 its enhanced variant still pulls once.

The notation is that of policies/zoo/__init__.py.
"""

import math
from functools import cached_property

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Bools, Floats, Info, Ints
from policies import EVERYONE, SERVER, Message, Server
from policies.toolkit import FOREVER, Average, ConfidenceAgent, among, has_reached, validate

MEANS, SET, ROOT_GAPS, LENGTH = range(4)  # These are the kinds of messages.

_MOST_PULLS = 2.0**42  # This is past any horizon, and far short of an overflow.
_LEAST_GAP = 1e-12  # The gap d is kept above 0, since its root is a divisor.


class Schedule:
    """How often an agent pulls each arm in a phase. The agents and the server work it out alike.

    In each method, `roots` are the agent's sqrt(d), and `mean_roots` their average over the agents.
    """

    def __init__(self, n_agents: int, alpha: float, phase_scale: float, log_horizon: float) -> None:
        self.n_agents = n_agents
        self.alpha = alpha
        self.phase_scale = phase_scale
        self.log_horizon = log_horizon

    def global_pulls(self, phase: int, active: Bools, roots: Floats, mean_roots: Floats) -> Ints:
        """Return the pulls for the global set: (1 - alpha) f of each of its arms."""
        return self.pulls(1 - self.alpha, phase, active, roots, mean_roots)

    def local_pulls(self, phase: int, active: Bools, roots: Floats, mean_roots: Floats) -> Ints:
        """Return the pulls for a local set: N alpha f of each of its arms."""
        return self.pulls(self.n_agents * self.alpha, phase, active, roots, mean_roots)

    def pulls(
        self, share: float, phase: int, active: Bools, roots: Floats, mean_roots: Floats
    ) -> Ints:
        """Return `share` f pulls of each active arm, scaled by the roots and rounded up."""
        f = self.phase_scale * 2.0**phase * self.log_horizon
        pulls = np.zeros(len(active), np.int64)
        for arm in range(len(active)):
            count = share * f if active[arm] else 0.0
            root = roots[arm]
            mean_root = mean_roots[arm]
            # A root outside (0, 1] was garbled by a liar, and is ignored.
            if 0 < root <= 1 and 0 < mean_root <= 1:
                count *= (self.alpha * root + (1 - self.alpha) * mean_root) / root
            pulls[arm] = math.ceil(min(count, _MOST_PULLS))
        return pulls


class PFServer(Server):
    """The server, which averages the means, unites the local sets and announces each phase."""

    def __init__(self, schedule: Schedule, enhanced: bool) -> None:
        self.schedule = schedule
        self.enhanced = enhanced

    def reset(self) -> None:
        """Start the first phase, with every arm in every local set."""
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms
        self.phase = 1
        self.means = Average(n_agents, n_arms)
        self.local_sets = np.ones((n_agents, n_arms), np.bool_)
        self.n_sets = 0  # This many agents have sent their local sets since the phase ended.
        self.roots = np.ones((n_agents, n_arms))
        self.mean_roots = Average(n_agents, n_arms)

    def receive(self, message: Message) -> None:
        """Collect an agent's means, set or roots, and answer once all agents have sent theirs."""
        if message.kind == MEANS:
            self.means.add(message.values)
        elif message.kind == SET:
            self.n_sets += 1
            for arm in range(self.problem.n_arms):
                self.local_sets[message.sender, arm] = message.integers[arm]
        else:
            self.mean_roots.add(message.values)
            for arm in range(self.problem.n_arms):
                self.roots[message.sender, arm] = message.values[arm]

        if self.means.is_complete():
            self.send(EVERYONE, self.means.take(), kind=MEANS, reliable=True)

        has_roots = self.mean_roots.is_complete() or not self.enhanced
        if self.n_sets == self.problem.n_agents and has_roots:
            self.announce_phase()

    def announce_phase(self) -> None:
        """Send the next phase's global set, its mean roots if enhanced, and its length."""
        self.phase += 1
        self.n_sets = 0

        global_set = np.zeros(self.problem.n_arms, np.bool_)
        for arm in range(len(global_set)):
            global_set[arm] = sum(self.local_sets[:, arm]) > 0
        # Unless it is enhanced, every root is 1, so any agent's row is the mean.
        mean_roots = self.mean_roots.take() if self.enhanced else self.roots[0]

        # The phase lasts until the busiest agent has finished.
        length = 0
        for agent in range(self.problem.n_agents):
            local_set = self.local_sets[agent]
            roots = self.roots[agent]
            global_pulls = self.schedule.global_pulls(self.phase, global_set, roots, mean_roots)
            local_pulls = self.schedule.local_pulls(self.phase, local_set, roots, mean_roots)
            length = max(length, sum(global_pulls) + sum(local_pulls))

        self.send(EVERYONE, integers=global_set, kind=SET, integer_bits=1, reliable=True)
        if self.enhanced:
            self.send(EVERYONE, mean_roots, kind=ROOT_GAPS, reliable=True)
        self.send(EVERYONE, integers=np.full(1, length), kind=LENGTH, reliable=True)


class PFUCB(ConfidenceAgent):
    """Phased elimination for any personalisation alpha (Shi, Shen and Yang, 2021).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level, and 0.5 is
            that of the authors' code.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        phase_scale: The factor on the length of every phase, from 1e-9 to 1e12.
        enhanced: Whether to play the paper's enhanced variant, which shifts an arm's pulls towards
            the agents that lose least by them. At alpha = 0 both variants pull alike.
    """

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

    def tunable(self, problem: Problem) -> Info:
        """Return the ranges of the width and the phases, and both variants where they differ."""
        ranges = super().tunable(problem) | {"phase_scale": (0.01, 2.0)}
        if problem.alpha > 0:
            ranges["enhanced"] = (False, True)
        return ranges

    @cached_property
    def schedule(self) -> Schedule:
        """The rule for each phase's pulls, which the server follows too."""
        problem = self.problem
        return Schedule(problem.n_agents, problem.alpha, self.phase_scale, self.log_horizon)

    def make_server(self) -> Server:
        """Return the server, which averages the means and announces each phase."""
        return PFServer(self.schedule, self.enhanced)

    def reset(self) -> None:
        """Put every arm in both sets. The first `act` starts the first phase."""
        n_arms = self.problem.n_arms
        self.local_set = np.ones(n_arms, np.bool_)
        self.global_set = np.ones(n_arms, np.bool_)
        self.roots = np.ones(n_arms)
        self.mean_roots = np.ones(n_arms)
        self.best_arm = 0

        # These are the counts to reach by the end of the global pulls, and of the local ones.
        self.global_targets = np.zeros(n_arms, np.int64)
        self.local_targets = np.zeros(n_arms, np.int64)

        self.phase = 0
        self.phase_length = 0
        self.phase_end = 0
        self.is_exploring = False
        self.replies_due = 0  # The server has yet to send this many messages about the last phase.

    def act(self, obs: Info, info: Info) -> int:
        """Make the phase's global pulls, then its local pulls, and then pull the best arm."""
        is_ready = not self.is_exploring and self.replies_due == 0
        if is_ready and sum(self.global_set) > 0:
            self.start_phase(obs)

        for targets in (self.global_targets, self.local_targets):
            arm = self.pull_towards(targets, obs["counts"])
            if arm >= 0:
                return arm

        rounds_left_in_phase = self.phase_end - obs["time"] - 1
        self.hold(rounds_left_in_phase if self.is_exploring else FOREVER)
        return self.best_arm

    def start_phase(self, obs: Info) -> None:
        """Set the counts to reach in the next phase, and the round in which it ends."""
        self.phase += 1
        self.phase_end = obs["time"] + self.phase_length
        self.is_exploring = True

        schedule = self.schedule
        roots = self.roots
        global_pulls = schedule.global_pulls(self.phase, self.global_set, roots, self.mean_roots)
        local_pulls = schedule.local_pulls(self.phase, self.local_set, roots, self.mean_roots)
        self.global_targets = obs["counts"] + global_pulls
        self.local_targets = self.global_targets + local_pulls

    def talk(self, obs: Info) -> None:
        """Send the means once the phase is over and its pulls are done."""
        is_over = self.is_exploring and obs["time"] >= self.phase_end
        if is_over and has_reached(self.local_targets, obs["counts"]):
            self.send(SERVER, obs["means"], kind=MEANS, reliable=True)
            self.is_exploring = False
            # The server replies with one message of each kind, but ROOT_GAPS only if enhanced.
            self.replies_due = 4 if self.enhanced else 3
            if self.phase == 1:
                self.best_arm = self.argmax(obs["means"])

    def receive(self, message: Message, obs: Info) -> None:
        """Answer the global means with the new local set, or keep a part of the next phase."""
        self.replies_due -= 1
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

    def eliminate(self, mixed_means: Floats) -> None:
        """Drop the local arms that are more than 2B behind, and update the roots and best arm."""
        # B = sqrt(4 log T / (N F))
        total_f = self.phase_scale * (2.0 ** (self.phase + 1) - 2) * self.log_horizon
        bound = self.width * math.sqrt(4 * self.log_horizon / (self.problem.n_agents * total_f))

        best = self.argmax(mixed_means)
        best_active = self.argmax(among(self.local_set, mixed_means))
        for arm in range(len(mixed_means)):
            if self.enhanced and self.noise > 0:
                # d[i,m] = min(1, (largest mixed mean - mixed mean + 2B) / sigma)
                gap = (mixed_means[best] - mixed_means[arm] + 2 * bound) / self.noise
                d = max(gap, _LEAST_GAP) if gap < 1 else 1.0
                self.roots[arm] = math.sqrt(d)
            if mixed_means[arm] + bound < mixed_means[best_active] - bound:
                self.local_set[arm] = False

        n_active = sum(self.local_set)
        if n_active == 1:
            self.best_arm = self.pick(self.local_set)
            self.local_set[self.best_arm] = False
        elif n_active > 1:
            self.best_arm = best
