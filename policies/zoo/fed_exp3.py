"""FedExp3: exponential weights on gossiped loss estimates, for rewards that change at will.

Source: Yi and Vojnovic, "Doubly Adversarial Federated Bandits", ICML 2023. This file rests on the
authors' code.

Agent i keeps z_i, an estimate of each arm's cumulative loss, which starts at 0. It draws its arm a
from

    P_i = (1 - gamma_t) softmax(-eta z_i) + gamma_t / M,    gamma_t = gamma0 / t^(1/3)

and then, with W = I - Laplacian / (largest degree + 1), sets

    z_i = sum_j W[i,j] z_j + (loss / P_i[a] on arm a)

Sent: in every round, M values of z each way on every edge.

Departures: the loss is (high - reward) / (high - low), clipped to [0, 1]. It has no confidence
width, so `confidence_scale` divides eta, and `sigma` sets the range on built-in scenarios.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Info
from policies import EVERYONE, Message
from policies.toolkit import (
    ClipsRewards,
    ConfidenceAgent,
    Consensus,
    NewPulls,
    checked_range,
    validate,
)

_LEAST_CONFIDENCE_SCALE = 1e-9  # The scale may be 0, but it is a divisor here.


class FedExp3(ClipsRewards, ConfidenceAgent):
    """Exponential weights over a graph, for adversarial rewards (Yi and Vojnovic, 2023).

    Args:
        confidence_scale: A divisor of the learning rate, so that a larger one explores more.
        sigma: The noise scale, which only sets the default range. By default it is the problem's.
        eta: The learning rate, which is positive.
        gamma0: The share of uniform exploration in round 1, from 1e-12 to 1. It falls as t^(-1/3).
        low: The lower end of the range that rewards are clipped to, in your own units.
        high: The upper end of that range. Give both ends or neither. The default range is [0, 1]
            for Bernoulli rewards, and 10 sigma either side of 0 on the other built-in scenarios.
    """

    communication = "neighbours"
    needs_warm_start = False
    made_for = ("changes", "heavy tails")
    on_faulty_links = "an estimate that is lost or late makes the agents' sum drift"

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        eta: float = 0.1,
        gamma0: float = 0.01,
        low: float | None = None,
        high: float | None = None,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.eta = validate.positive("eta", eta)
        self.gamma0 = validate.number("gamma0", gamma0, least=1e-12, most=1)
        self.declared_range = checked_range(low, high)

    def tunable(self, problem: Problem) -> Info:
        """Return the ranges in which to tune the learning rate's divisor and the exploration."""
        return super().tunable(problem) | {"gamma0": (0.001, 1.0)}

    def concerns(self, problem: Problem) -> list[str]:
        """Return the usual warnings, and one more if the range of rewards is a guess."""
        return super().concerns(problem) + self.range_concerns(problem)

    def reset(self) -> None:
        """Start with no losses, and so with equal chances."""
        n_arms = self.problem.n_arms
        self.floor, self.ceiling = self.reward_range(self.problem)
        self.rate = self.eta / max(self.confidence_scale, _LEAST_CONFIDENCE_SCALE)
        self.z = Consensus(n_arms, step=1 / (self.problem.graph.largest_degree + 1))
        self.chances = np.full(n_arms, 1 / n_arms)  # This is the P_i of the latest draw.
        self.new_pulls = NewPulls()

    def talk(self, obs: Info) -> None:
        """Mix z, add the newest loss over its arm's chance, and send z to the neighbours."""
        self.z.mix()

        if self.new_pulls.any(obs) and self.ceiling > self.floor:
            arm = obs["last_arm"]
            loss = (self.ceiling - obs["last_reward"]) / (self.ceiling - self.floor)
            clipped_loss = min(max(loss, 0.0), 1.0)
            self.z.values[arm] += clipped_loss / self.chances[arm]

        self.send(EVERYONE, self.z.values)

    def receive(self, message: Message, obs: Info) -> None:
        """Keep a neighbour's z for the next mixing."""
        self.z.hear(message.values)

    def act(self, obs: Info, info: Info) -> int:
        """Work out each arm's chance P_i, and draw an arm by those chances."""
        z = self.z.values
        chances = self.chances
        n_arms = len(z)

        # The softmax is taken relative to the least loss, so that it cannot overflow.
        least_loss = z[self.argmax(-z)]
        for arm in range(n_arms):
            if z[arm] > least_loss:
                chances[arm] = math.exp(self.rate * (least_loss - z[arm]))
            else:
                chances[arm] = 1.0
        total = sum(chances)

        # P_i = (1 - gamma_t) softmax(-eta z_i) + gamma_t / M,    gamma_t = gamma0 / t^(1/3)
        # The choice is the arm whose chance uses up what remains of a uniform draw.
        gamma = self.gamma0 / (obs["time"] + 1) ** (1 / 3)
        remainder = self.uniform(1)
        choice = 0
        for arm in range(n_arms):
            chances[arm] = (1 - gamma) * chances[arm] / total + gamma / n_arms
            if remainder >= 0:
                choice = arm
            remainder -= chances[arm]
        return choice
