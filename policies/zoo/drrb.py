"""DRRB: round-robin elimination on consensus estimates, with no server.

Source: Zhang, Wang, Chen, Qiu, Yang and Gao, UAI 2025 (PMLR 286).

W = I - beta Laplacian with beta = 1 / (largest degree + 1); lambda2 is W's second largest
eigenvalue modulus and D the diameter. Start with est = x and tau = 1. In sweep s each agent pulls
each active arm once, tau grows by 1, and

    est_i = (1 - 1/tau) sum_j W[i,j] est_j + reward_i / tau
    U = sigma sqrt(4 log T / (N tau)) + R / ((1 - lambda2) (tau + 1))

From sweep D + 1 on, an arm with est < the largest active est - 2U is flagged for removal after
sweep s + D. The earliest date spreads, so all agents remove an arm together.

Sent: after each sweep, one message each way on every edge, with each active arm's estimate and
date, and in the first D sweeps its smallest and largest first sample. On faulty links it is sent
reliably, and an agent that waits for a neighbour pulls its best arm so far.

Departures: R is the largest range of the agents' first samples, since a constant drops the best arm
once local means differ by much more than the noise. The paper's is 1 on a balanced graph and
sqrt(N) otherwise, and its experiment has sqrt(N); `disagreement` sets one. Its width is ours at
sigma = 0.5, and its lambda2 is the second eigenvalue, not modulus. Its box flags from the first
sweep, tests the previous sweep's estimates before mixing, counts dates in pulls, resets a date on
each new flag, counts the first sample twice, and keeps the last arm if all fall due.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Floats, Info
from policies import EVERYONE, Message
from policies.toolkit import (
    FOREVER,
    ConfidenceAgent,
    NewPulls,
    diameter_bound,
    spectral_gap,
    validate,
)

NEVER = 2**62


class Inbox:
    """What the neighbours have said of a sweep. One may be a sweep ahead, so there are two."""

    def __init__(self, n_arms: int) -> None:
        self.n_heard, self.sums, self.dates = 0, np.zeros(n_arms), np.full(n_arms, NEVER)

    def add(self, message: Message) -> None:
        self.n_heard += 1
        for k in range(len(message.integers)):
            self.sums[k] += message.values[k]
            self.dates[k] = min(self.dates[k], message.integers[k])

    def clear(self) -> None:
        self.n_heard = 0
        for k in range(len(self.sums)):
            self.sums[k], self.dates[k] = 0.0, NEVER


class DRRB(ConfidenceAgent):
    """Round-robin elimination on consensus estimates over a graph (Zhang et al., 2025)."""

    communication = "neighbours"
    on_faulty_links = "each sweep waits for the slowest neighbour"

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        disagreement: float | None = None,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.disagreement = validate.optional("disagreement", disagreement, least=0)

    def tunable(self, problem: Problem) -> Info:
        unit = problem.noise or 1.0
        return super().tunable(problem) | {"disagreement": (0.1 * unit, 10 * unit)}

    def reset(self) -> None:
        graph, n_arms = self.problem.graph, self.problem.n_arms
        self.degree, self.beta = int(graph.degrees[self.index]), 1 / (graph.largest_degree + 1)
        self.spectral_gap, self.diameter = spectral_gap(graph), diameter_bound(graph)
        self.measures_range, self.range = self.disagreement is None, self.disagreement or 0.0
        # Of the first samples that it has heard of.
        self.least, self.greatest = np.full(n_arms, np.inf), np.full(n_arms, -np.inf)
        self.sweep, self.position, self.is_waiting = 0, 0, False
        self.even_inbox, self.odd_inbox = Inbox(n_arms), Inbox(n_arms)
        self.active = np.arange(n_arms)  # entry k of the next three is of the arm active[k]
        self.estimates, self.rewards = np.zeros((2, n_arms))
        self.dates, self.pulls = np.full(n_arms, NEVER), NewPulls()

    def act(self, obs: Info, info: Info) -> int:
        if self.is_waiting and self.inbox(self.sweep).n_heard == self.degree:
            self.mix()
            if self.sweep > self.diameter:
                self.flag()
                self.remove_due()
            elif self.measures_range:
                self.range = max(self.greatest - self.least)
            self.sweep, self.position, self.is_waiting = self.sweep + 1, 0, False
        if self.is_waiting or len(self.active) == 1:
            self.hold(FOREVER)
            return int(self.active[self.argmax(self.estimates)])
        return int(self.active[self.position])

    def talk(self, obs: Info) -> None:
        has_pulled = self.pulls.any(obs)
        if self.sweep == 0:
            self.sweep, self.estimates = 1, obs["means"]
            self.note_first_samples(self.estimates, self.estimates)
        elif has_pulled and not self.is_waiting and len(self.active) > 1:
            self.rewards[self.position] = obs["last_reward"]
            self.position += 1
            if self.position == len(self.active):
                self.send_estimates()

    def send_estimates(self) -> None:
        values, self.is_waiting = self.estimates, True
        if self.measures_range and self.sweep <= self.diameter:
            values = np.concatenate((values, self.least, -self.greatest))
        self.send(EVERYONE, values, self.dates, kind=self.sweep % 2, reliable=True)

    def receive(self, message: Message, obs: Info) -> None:
        self.inbox(message.kind).add(message)
        n_arms = len(message.integers)
        if len(message.values) > n_arms:
            extremes = message.values[n_arms:].copy()
            self.note_first_samples(extremes[:n_arms], -extremes[n_arms:])

    def inbox(self, sweep: int) -> Inbox:
        return self.odd_inbox if sweep % 2 else self.even_inbox

    def note_first_samples(self, least: Floats, greatest: Floats) -> None:
        for arm in range(len(least)):
            if least[arm] < self.least[arm]:
                self.least[arm] = least[arm]
            if greatest[arm] > self.greatest[arm]:
                self.greatest[arm] = greatest[arm]

    def mix(self) -> None:
        heard, step = self.inbox(self.sweep), 1 / (self.sweep + 1)
        for k in range(len(self.active)):
            own = self.estimates[k]
            mixed = own + self.beta * (heard.sums[k] - self.degree * own)
            self.estimates[k] = (1 - step) * mixed + step * self.rewards[k]
            self.dates[k] = min(self.dates[k], heard.dates[k])
        heard.clear()

    def flag(self) -> None:
        tau = self.sweep + 1
        noise_bound = self.width * math.sqrt(4 * self.log_horizon / (self.problem.n_agents * tau))
        bound = noise_bound + self.range * (1 / (self.spectral_gap * (tau + 1)))
        cutoff = self.estimates[self.argmax(self.estimates)] - 2 * bound
        for k in range(len(self.active)):
            if self.estimates[k] < cutoff:
                self.dates[k] = min(self.dates[k], self.sweep + self.diameter)

    def remove_due(self) -> None:
        if min(self.dates) <= self.sweep:
            kept = self.dates > self.sweep
            if not sum(kept):
                kept[self.shared_index(len(kept))] = True
            self.active, self.estimates = self.active[kept], self.estimates[kept]
            self.dates = self.dates[kept]
