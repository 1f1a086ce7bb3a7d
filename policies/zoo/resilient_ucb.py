"""Resilient decentralised UCB: a trimmed mean of the neighbours that know an arm well enough.

Source: Zhu, Koppel, Velasquez and Liu, "Byzantine-Resilient Decentralized Multi-Armed Bandits",
TMLR 2024 (arXiv 2310.07320). This file rests on the authors' code.

At most f of an agent's neighbours lie. For each arm, A holds the neighbours j that have
kappa n[j,m] >= n[i,m]. If |A| <= 2f, then z = x[i,m] and g = 1. Otherwise the f largest and the f
smallest means in A are removed, and with e = 1 / (|A| - 2f + 1)

    z = e (x[i,m] + the sum of the rest),    g = e^2 + kappa (e + 1) / 4

The agent pulls the arm with the largest z + 2 sigma sqrt(2 g log t / n[i,m]), the lowest on ties.

Sent: in every round, M counts and M means each way on every edge.

Departures: the code is for rewards in [0, 1], where 2 sigma = 1, and its agents act in turn within
a round. Here the neighbours are those heard in this round, and NaN counts as the largest mean.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Floats, Info
from policies import EVERYONE, Message
from policies.toolkit import ConfidenceAgent, validate


def trimmed_sum(values: Floats, trim: int) -> float:
    """Return the sum of the values without the `trim` smallest and the `trim` largest.

    The values are reordered in place, so that those left out are at the two ends.
    """
    # Each pass moves the smallest of the rest to `low`, and the largest to `high`.
    for low in range(trim):
        high = len(values) - 1 - low
        for k in range(low, high + 1):
            if values[k] > values[high]:
                values[k], values[high] = values[high], values[k]
            if values[k] < values[low]:
                values[k], values[low] = values[low], values[k]

    total = 0.0
    for k in range(trim, len(values) - trim):
        total += values[k]
    return total


class ResilientUCB(ConfidenceAgent):
    """UCB on trimmed means, for identical agents with liars and no server (Zhu et al., 2024).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        f: How many of an agent's neighbours may lie. By default it is the problem's `liars`.
        kappa: A neighbour's mean of an arm is used if kappa times its count is at least the agent's
            own count. It is from 1 to 2.
    """

    communication = "neighbours"
    made_for = ("liars", "link_failure", "loss", "absence")
    assumes_identical_agents = True
    on_faulty_links = "agents use their neighbours' old means"

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        f: int | None = None,
        kappa: float = 1.5,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.f = None if f is None else validate.whole("f", f, least=0, most=10**6)
        self.kappa = validate.number("kappa", kappa, least=1, most=2)

    def tunable(self, problem: Problem) -> Info:
        """Return the ranges in which to tune the width and kappa."""
        return super().tunable(problem) | {"kappa": (1.0, 2.0)}

    def reset(self) -> None:
        """Make room for one round's messages from the neighbours."""
        n_arms = self.problem.n_arms
        degree = self.problem.graph.degrees[self.index]
        self.trim = self.problem.liars if self.f is None else self.f

        # The first `n_accepted[m]` entries of row m are the means of the neighbours in A.
        self.accepted_means = np.zeros((n_arms, degree))
        self.n_accepted = np.zeros(n_arms, np.int64)

        # The first `n_heard` senders are those that were heard at the time `heard_at`.
        self.senders = np.zeros(degree, np.int64)
        self.n_heard = 0
        self.heard_at = 0
        # Where delays are random, two messages from one neighbour can arrive in the same round.
        self.may_hear_twice = isinstance(self.problem.delay, str)

    def talk(self, obs: Info) -> None:
        """Send the means and counts to all neighbours."""
        self.send(EVERYONE, obs["means"], obs["counts"])

    def receive(self, message: Message, obs: Info) -> None:
        """Put a neighbour in A for each arm that it has pulled often enough."""
        self.forget_earlier_rounds(obs["time"])

        # Each neighbour counts once a round, or a liar could outlast the trimming.
        if self.may_hear_twice:
            for sender in self.senders[: self.n_heard]:
                if sender == message.sender:
                    return
        self.senders[self.n_heard] = message.sender
        self.n_heard += 1

        for arm in range(self.problem.n_arms):
            if self.kappa * message.integers[arm] >= obs["counts"][arm]:
                mean = message.values[arm]
                if math.isnan(mean):
                    mean = math.inf
                self.accepted_means[arm, self.n_accepted[arm]] = mean
                self.n_accepted[arm] += 1

    def forget_earlier_rounds(self, time: int) -> None:
        """Empty every arm's A, if it was filled in an earlier round."""
        if self.heard_at < time:
            self.heard_at = time
            self.n_heard = 0
            for arm in range(self.problem.n_arms):
                self.n_accepted[arm] = 0

    def act(self, obs: Info, info: Info) -> int:
        """Pull the arm with the largest upper bound on its trimmed mean."""
        self.forget_earlier_rounds(obs["time"])

        level = 2 * math.log(obs["time"] + 1)
        best_arm = 0
        best_bound = -math.inf
        for arm in range(self.problem.n_arms):
            z = obs["means"][arm]
            g = 1.0
            n_accepted = self.n_accepted[arm]
            if n_accepted > 2 * self.trim:
                # z = e (x[i,m] + the sum of the rest),    g = e^2 + kappa (e + 1) / 4
                e = 1 / (n_accepted - 2 * self.trim + 1)
                z = e * (z + trimmed_sum(self.accepted_means[arm, :n_accepted], self.trim))
                g = e**2 + self.kappa * (e + 1) / 4

            # z + 2 sigma sqrt(2 g log t / n[i,m])
            bound = z + 2 * self.width * math.sqrt(g * level / obs["counts"][arm])
            if bound > best_bound:
                best_arm = arm
                best_bound = bound
        return best_arm
