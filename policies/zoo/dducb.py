"""DDUCB: UCB on delayed sums, which identical agents average by Chebyshev acceleration.

Source: Martinez-Rubio, Kanade and Rebeschini, "Decentralized Cooperative Stochastic Bandits",
NeurIPS 2019. It rests on the authors' code, without the quirks that the zoo's page lists.

W = I - Laplacian / (largest degree + 1) has the second largest eigenvalue modulus lambda2. A stage
has C = ceil(log(2N / epsilon) / sqrt(2 log(1 / lambda2))) rounds. An agent holds four pairs of
reward sums and counts: `use`, `done`, `mixing` and `new`. In each round it pulls the largest

    use.sum / use.count + sigma sqrt(2 eta log s / (N use.count))

adds the reward to `new`, and an Nth of it to `use`, adds 1 to s, and takes one step of

    y_1 = W y_0 / lambda2,    y_{r+1} = 2 W y_r / lambda2 - y_{r-1}

on `mixing`. After the stage s = N (t - C), `done` gains y_C / Cheb_C(1 / lambda2), `use` becomes
`done`, and `new` starts to mix.

Sent: in every round, 2M numbers each way on every edge. One that comes late is of no use.
"""

import math

import numpy as np

from fmab_gym.arrays import Info
from fmab_gym.problem.mixing import spectral_gap
from fmab_gym.support import validate
from policies.agents.interface import EVERYONE, Message
from policies.zoo.common import ConfidenceAgent
from policies.zoo.consensus import Consensus


class DDUCB(ConfidenceAgent):
    """Delayed UCB for identical agents on a graph (Martinez-Rubio et al., 2019)."""

    communication = "neighbours"
    assumes_identical_agents = True
    on_faulty_links = "a neighbour that is not heard in time counts as agreeing"

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        eta: float = 2.0,
        epsilon: float = 1 / 22,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.eta = validate.positive("eta", eta)
        self.epsilon = validate.number("epsilon", epsilon, least=1e-12, most=1)

    def reset(self) -> None:
        super().reset()
        graph, n_arms = self.problem.graph, self.problem.n_arms
        self.lambda2, self.stage_length = 1.0, 1  # one plain step, if that mixes exactly
        if spectral_gap(graph) < 1 - 1e-9:
            self.lambda2 = 1 - spectral_gap(graph)
            rate = math.sqrt(2 * math.log(1 / self.lambda2))
            self.stage_length = math.ceil(math.log(2 * graph.n_agents / self.epsilon) / rate)
        self.chebyshev = math.cosh(self.stage_length * math.acosh(1 / self.lambda2))
        # In each of these the M sums come first, and then the M counts.
        self.use, self.done, self.new, self.previous, self.current = np.zeros((5, 2 * n_arms))
        self.mixing = Consensus(2 * n_arms, 1 / (graph.largest_degree + 1))
        self.t, self.s, self.has_started = n_arms, n_arms, False

    def talk(self, obs: Info) -> None:
        n_agents, n_arms = self.problem.n_agents, self.problem.n_arms
        if self.has_started:
            for k, amount in ((0, obs["last_reward"]), (n_arms, 1.0)):
                self.new[k + obs["last_arm"]] += amount
                self.use[k + obs["last_arm"]] += amount / n_agents
        else:
            for arm in range(n_arms):
                self.mixing.values[arm], self.mixing.values[n_arms + arm] = obs["means"][arm], 1.0
            self.use, self.has_started = self.mixing.values / n_agents, True
        while self.t < obs["time"] + n_arms * self.problem.warm_start:  # once, unless it was away
            self.step()
        self.send(EVERYONE, self.mixing.values)

    def receive(self, message: Message, obs: Info) -> None:
        if message.round == obs["time"] + 1:
            self.mixing.hear(message.values)

    def step(self) -> None:
        y, r = self.mixing.values, (self.t - self.problem.n_arms) % self.stage_length
        for k in range(len(y)):
            self.previous[k], self.current[k] = self.current[k], y[k]
        self.mixing.mix()
        for k in range(len(y)):
            y[k] = 2 * y[k] / self.lambda2 - self.previous[k] if r else y[k] / self.lambda2
        self.t, self.s = self.t + 1, self.s + 1
        if r + 1 == self.stage_length:
            self.s = self.problem.n_agents * (self.t - self.stage_length)
            for k in range(len(y)):
                self.done[k] += y[k] / self.chebyshev
                self.use[k], y[k], self.new[k] = self.done[k], self.new[k], 0.0

    def act(self, obs: Info, info: Info) -> int:
        n_arms = self.problem.n_arms
        sums, counts = self.use[:n_arms], np.maximum(self.use[n_arms:], 1e-9)
        level = 2 * self.eta * math.log(self.s) / self.problem.n_agents
        return self.argmax(sums / counts + self.width * np.sqrt(level / counts))
