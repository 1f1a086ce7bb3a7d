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

Departures: R is the largest range of the agents' first samples, where the paper's constant drops
the best arm once local means differ by much more than the noise; `disagreement=1` is that constant.
The paper's beta is 1 / (largest degree), and its box counts the first sample twice and resets the
date on each new flag.
"""

import math

import numpy as np

from fmab_gym.arrays import Floats, Info
from fmab_gym.problem.mixing import diameter_bound, spectral_gap
from fmab_gym.support import validate
from policies.agents.interface import EVERYONE, Message
from policies.zoo.common import ConfidenceAgent

NEVER = 2**62


def joined(first: Floats, second: Floats) -> Floats:
    both = np.empty(len(first) + len(second))
    for k in range(len(both)):
        both[k] = first[k] if k < len(first) else second[k - len(first)]
    return both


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

    def reset(self) -> None:
        super().reset()
        graph, n_arms = self.problem.graph, self.problem.n_arms
        self.degree, self.beta = int(graph.degrees[self.index]), 1 / (graph.largest_degree + 1)
        self.spectral_gap, self.diameter = spectral_gap(graph), diameter_bound(graph)
        self.measures_range, self.range = self.disagreement is None, self.disagreement or 0.0
        self.sweep, self.position, self.is_waiting = 0, 0, False
        # Position k of these belongs to the arm active[k].
        self.active, self.n_active = np.arange(n_arms), n_arms
        self.estimates, self.rewards = np.zeros((2, n_arms))
        self.dates = np.full(n_arms, NEVER)
        self.extremes = np.full(2 * n_arms, np.inf)  # the least first samples; the negated greatest
        # A neighbour can be one sweep ahead, so what is heard is kept by the sweep's parity.
        self.n_heard, self.heard_sums = np.zeros(2, np.int64), np.zeros((2, n_arms))
        self.heard_dates = np.full((2, n_arms), NEVER)

    def talk(self, obs: Info) -> None:
        if self.sweep == 0:
            self.sweep, self.estimates = 1, obs["means"]
            self.note_extremes(joined(self.estimates, -self.estimates))
        elif not self.is_waiting and self.n_active > 1:
            self.rewards[self.position] = obs["last_reward"]
            self.position += 1
            self.is_waiting = self.position == self.n_active
            if self.is_waiting:
                values, dates = self.estimates[: self.n_active], self.dates[: self.n_active]
                if self.measures_range and self.sweep <= self.diameter:
                    values = joined(values, self.extremes)
                self.send(EVERYONE, values, dates, kind=self.sweep % 2, reliable=True)

    def receive(self, message: Message, obs: Info) -> None:
        parity, n_active = message.kind, len(message.integers)
        self.n_heard[parity] += 1
        for k in range(n_active):
            self.heard_sums[parity, k] += message.values[k]
            self.heard_dates[parity, k] = min(self.heard_dates[parity, k], message.integers[k])
        self.note_extremes(message.values[n_active:])

    def note_extremes(self, extremes: Floats) -> None:
        for k in range(len(extremes)):
            if extremes[k] < self.extremes[k]:
                self.extremes[k] = extremes[k]

    def act(self, obs: Info, info: Info) -> int:
        if self.is_waiting and self.n_heard[self.sweep % 2] == self.degree:
            self.mix()
            if self.sweep > self.diameter:
                self.flag()
                self.remove_due()
            elif self.measures_range:
                n_arms = self.problem.n_arms
                self.range = max(-self.extremes[n_arms:] - self.extremes[:n_arms])
            self.sweep, self.position, self.is_waiting = self.sweep + 1, 0, False
        if self.is_waiting or self.n_active == 1:
            self.hold(self.problem.horizon)
            return int(self.active[self.argmax(self.estimates[: self.n_active])])
        return int(self.active[self.position])

    def mix(self) -> None:
        parity, step = self.sweep % 2, 1 / (self.sweep + 1)
        for k in range(self.n_active):
            own = self.estimates[k]
            mixed = own + self.beta * (self.heard_sums[parity, k] - self.degree * own)
            self.estimates[k] = (1 - step) * mixed + step * self.rewards[k]
            self.dates[k] = min(self.dates[k], self.heard_dates[parity, k])
        self.n_heard[parity], self.heard_sums[parity], self.heard_dates[parity] = 0, 0.0, NEVER

    def flag(self) -> None:
        tau, estimates = self.sweep + 1, self.estimates[: self.n_active]
        noise_bound = self.width * math.sqrt(4 * self.log_horizon / (self.problem.n_agents * tau))
        bound = noise_bound + self.range * (1 / (self.spectral_gap * (tau + 1)))
        cutoff = estimates[self.argmax(estimates)] - 2 * bound
        for k in range(self.n_active):
            if estimates[k] < cutoff:
                self.dates[k] = min(self.dates[k], self.sweep + self.diameter)

    def remove_due(self) -> None:
        n_kept = 0
        for k in range(self.n_active):
            if self.dates[k] > self.sweep:
                self.active[n_kept], self.estimates[n_kept] = self.active[k], self.estimates[k]
                self.dates[n_kept] = self.dates[k]
                n_kept += 1
        if n_kept == 0:
            self.active[0] = self.active[int(self.shared_uniform() * self.n_active)]
        self.n_active = max(1, n_kept)
