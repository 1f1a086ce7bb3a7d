"""DRRB: round-robin elimination on consensus estimates, with no server.

Source: Zhang, Wang, Chen, Qiu, Yang and Gao, UAI 2025 (PMLR 286).

W = I - beta Laplacian with beta = 1 / (largest degree + 1); lambda2 is W's second largest
eigenvalue modulus and D the graph's diameter. An agent's estimates of the global means start at
est = x, with tau = 1. In sweep s each agent pulls each active arm once, tau grows by 1, and

    est_i = (1 - 1/tau) sum_j W[i,j] est_j + reward_i / tau
    U = sigma sqrt(4 log T / (N tau)) + R / ((1 - lambda2) (tau + 1))

The second term of U bounds the agents' disagreement. From sweep D + 1 on, an arm with
est < the largest active est - 2U is flagged for removal after sweep s + D, which is its date. The
earliest date spreads by one hop a sweep, so all agents remove an arm together.

Sent: after each sweep, one message each way on every edge, with each active arm's estimate and
date, and in the first D sweeps its smallest and largest first sample. On faulty links it is sent
reliably, and an agent that waits for a neighbour pulls its best arm so far.

Departures: R is the largest range of the agents' first samples, since a constant drops the best arm
once local means differ by much more than the noise. The paper's is 1 on a balanced graph and
sqrt(N) otherwise, and its experiment has sqrt(N); `disagreement` sets one. Its width is ours at
sigma = 0.5, and its lambda2 is the second eigenvalue, not modulus. Its box flags from the first
sweep, tests the previous sweep's estimates before mixing, counts dates in pulls, resets a date on
each new flag, counts the first sample twice, and keeps the last arm if all fall due.

The notation is that of policies/zoo/__init__.py.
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

NEVER = 2**62  # This is the date of an arm that has not been flagged.


class Inbox:
    """What an agent's neighbours have sent about one sweep.

    Attributes:
        n_heard: The number of neighbours that have sent their message.
        sums: The sum of their estimates of each active arm.
        dates: The earliest of their dates for each active arm.
    """

    def __init__(self, n_arms: int) -> None:
        self.n_heard = 0
        self.sums = np.zeros(n_arms)
        self.dates = np.full(n_arms, NEVER)

    def add(self, message: Message) -> None:
        """Add one neighbour's estimates and dates."""
        self.n_heard += 1
        for k in range(len(message.integers)):
            self.sums[k] += message.values[k]
            self.dates[k] = min(self.dates[k], message.integers[k])

    def clear(self) -> None:
        """Empty the inbox for a later sweep."""
        self.n_heard = 0
        for k in range(len(self.sums)):
            self.sums[k] = 0.0
            self.dates[k] = NEVER


class DRRB(ConfidenceAgent):
    """Round-robin elimination on consensus estimates over a graph (Zhang et al., 2025).

    Args:
        confidence_scale: The factor on the part of the width that is due to noise. 1 is the
            theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        disagreement: A bound R on how far the agents' local means of an arm are apart. By default
            the agents measure it, as the largest range of their first samples.
    """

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
        """Return the ranges in which to tune the width and R, which scales with the noise."""
        unit = problem.noise or 1.0
        return super().tunable(problem) | {"disagreement": (0.1 * unit, 10 * unit)}

    def reset(self) -> None:
        """Read the graph's constants, and start with every arm active."""
        graph = self.problem.graph
        n_arms = self.problem.n_arms
        self.degree = int(graph.degrees[self.index])
        self.beta = 1 / (graph.largest_degree + 1)
        self.spectral_gap = spectral_gap(graph)  # This is 1 - lambda2.
        self.diameter = diameter_bound(graph)

        # R is measured from the extremes of the first samples that the agent has heard of.
        self.measures_range = self.disagreement is None
        self.range = self.disagreement or 0.0
        self.least = np.full(n_arms, np.inf)
        self.greatest = np.full(n_arms, -np.inf)

        self.sweep = 0
        self.position = 0  # The next pull is of the arm `active[position]`.
        self.is_waiting = False  # It has finished the sweep, and waits for its neighbours.
        self.new_pulls = NewPulls()

        # A neighbour may be one sweep ahead, so even and odd sweeps have separate inboxes.
        self.even_inbox = Inbox(n_arms)
        self.odd_inbox = Inbox(n_arms)

        # Entry k of the estimates, rewards and dates belongs to the arm `active[k]`.
        self.active = np.arange(n_arms)
        self.estimates = np.zeros(n_arms)
        self.rewards = np.zeros(n_arms)
        self.dates = np.full(n_arms, NEVER)

    def talk(self, obs: Info) -> None:
        """Note the newest reward, and send the estimates if it completes the sweep."""
        has_pulled = self.new_pulls.any(obs)
        if self.sweep == 0:
            self.sweep = 1
            self.estimates = obs["means"]
            self.note_first_samples(self.estimates, self.estimates)
        elif has_pulled and not self.is_waiting and len(self.active) > 1:
            self.rewards[self.position] = obs["last_reward"]
            self.position += 1
            if self.position == len(self.active):
                self.send_estimates()

    def send_estimates(self) -> None:
        """Send the estimates and dates, with the extremes while R is measured, and then wait."""
        self.is_waiting = True
        values = self.estimates
        if self.measures_range and self.sweep <= self.diameter:
            values = np.concatenate((values, self.least, -self.greatest))
        self.send(EVERYONE, values, self.dates, kind=self.sweep % 2, reliable=True)

    def receive(self, message: Message, obs: Info) -> None:
        """Put a neighbour's message in its sweep's inbox, and note any extremes that it holds."""
        self.inbox(message.kind).add(message)

        n_arms = len(message.integers)
        if len(message.values) > n_arms:
            extremes = message.values[n_arms:].copy()
            self.note_first_samples(extremes[:n_arms], -extremes[n_arms:])

    def act(self, obs: Info, info: Info) -> int:
        """End the sweep once all neighbours are heard, and pull the next active arm.

        An agent that still waits, or has one arm left, pulls its best arm.
        """
        if self.is_waiting and self.inbox(self.sweep).n_heard == self.degree:
            self.mix()
            if self.sweep > self.diameter:
                self.flag_poor_arms()
                self.remove_due_arms()
            elif self.measures_range:
                self.range = max(self.greatest - self.least)

            self.sweep += 1
            self.position = 0
            self.is_waiting = False

        if self.is_waiting or len(self.active) == 1:
            self.hold(FOREVER)
            return int(self.active[self.argmax(self.estimates)])
        return int(self.active[self.position])

    def inbox(self, sweep: int) -> Inbox:
        """Return the inbox for a sweep, given its number or just its parity."""
        return self.odd_inbox if sweep % 2 else self.even_inbox

    def note_first_samples(self, least: Floats, greatest: Floats) -> None:
        """Widen each arm's known range of first samples to cover these extremes."""
        for arm in range(len(least)):
            if least[arm] < self.least[arm]:
                self.least[arm] = least[arm]
            if greatest[arm] > self.greatest[arm]:
                self.greatest[arm] = greatest[arm]

    def mix(self) -> None:
        """Update the estimates from the neighbours' and the rewards. Adopt any earlier dates."""
        inbox = self.inbox(self.sweep)
        step = 1 / (self.sweep + 1)
        for k in range(len(self.active)):
            # est_i = (1 - 1/tau) sum_j W[i,j] est_j + reward_i / tau
            estimate = self.estimates[k]
            mixed = estimate + self.beta * (inbox.sums[k] - self.degree * estimate)
            self.estimates[k] = (1 - step) * mixed + step * self.rewards[k]
            self.dates[k] = min(self.dates[k], inbox.dates[k])
        inbox.clear()

    def flag_poor_arms(self) -> None:
        """Date each arm that is more than 2U below the best for removal D sweeps from now."""
        # U = sigma sqrt(4 log T / (N tau)) + R / ((1 - lambda2) (tau + 1))
        tau = self.sweep + 1
        noise_bound = self.width * math.sqrt(4 * self.log_horizon / (self.problem.n_agents * tau))
        mixing_error = 1 / (self.spectral_gap * (tau + 1))
        bound = noise_bound + self.range * mixing_error

        cutoff = self.estimates[self.argmax(self.estimates)] - 2 * bound
        for k in range(len(self.active)):
            if self.estimates[k] < cutoff:
                self.dates[k] = min(self.dates[k], self.sweep + self.diameter)

    def remove_due_arms(self) -> None:
        """Remove the arms whose date has come. If that is all of them, keep one at random."""
        if min(self.dates) > self.sweep:
            return

        survives = self.dates > self.sweep
        if sum(survives) == 0:
            # The draw is shared, so all agents keep the same arm.
            survives[self.shared_index(len(survives))] = True
        self.active = self.active[survives]
        self.estimates = self.estimates[survives]
        self.dates = self.dates[survives]
