"""DDUCB: UCB on delayed sums, which identical agents average by Chebyshev acceleration.

Source: Martinez-Rubio, Kanade and Rebeschini, "Decentralized Cooperative Stochastic Bandits",
NeurIPS 2019. This file rests on the authors' code, without the quirks that docs/zoo.md lists.

W = I - Laplacian / (largest degree + 1) has the second largest eigenvalue modulus lambda2. Time is
cut into stages of C = ceil(log(2N / epsilon) / sqrt(2 log(1 / lambda2))) rounds. The rewards of one
stage are averaged across the graph during the next. So an agent holds four pairs, each of M reward
sums and M counts:

    new       its own rewards in this stage
    mixing    the last stage's rewards, which are being averaged
    mixed     the average over the agents of all earlier stages
    usable    `mixed`, plus an Nth of `new`

In each round it pulls the arm with the largest

    usable.sum / usable.count + sigma sqrt(2 eta log s / (N usable.count))

adds the reward to `new`, and an Nth of it to `usable`, adds 1 to s, and takes one step of

    y_1 = W y_0 / lambda2,    y_{r+1} = 2 W y_r / lambda2 - y_{r-1}

on `mixing`. After the stage s = N (t - C), `mixed` gains y_C / Cheb_C(1 / lambda2), `usable`
becomes `mixed`, and `new` starts to mix. Cheb_C is the Chebyshev polynomial of degree C.

Sent: in every round, 2M numbers each way on every edge. A message that comes late is of no use.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym import Graph
from fmab_gym.arrays import Floats, Info
from policies import EVERYONE, Message
from policies.toolkit import ConfidenceAgent, Consensus, NewPulls, spectral_gap, validate

SUMS, COUNTS = range(2)  # These are the two rows of a pair.

_LEAST_COUNT = 1e-9  # A mixed count is kept above 0, since it is a divisor.
_GAP_OF_EXACT_MIXING = 1 - 1e-9  # This is a spectral gap of 1, up to rounding.


class ChebyshevMixing:
    """One agent's part in the recurrence for y, on a flattened pair of sums and counts.

    Attributes:
        lambda2: The second largest eigenvalue modulus of W, or 1 if one step of W mixes exactly.
        stage_length: The number of steps C in a stage.
        chebyshev: Cheb_C(1 / lambda2), by which y_C is divided to give the average.
        y: The newest y_r, with what the neighbours have sent of theirs.
        r: The number of steps taken in this stage.
        previous: During a step from y_r, a copy of y_{r-1}.
        current: During a step from y_r, a copy of y_r.
    """

    def __init__(self, graph: Graph, size: int, epsilon: float) -> None:
        gap = spectral_gap(graph)
        if gap < _GAP_OF_EXACT_MIXING:
            # The gap's last bits depend on the processor, and would settle ties between arms.
            # Rounding to 32 bits removes them.
            self.lambda2 = 1 - float(np.float32(gap))
            rate = math.sqrt(2 * math.log(1 / self.lambda2))
            self.stage_length = math.ceil(math.log(2 * graph.n_agents / epsilon) / rate)
        else:
            # These values make a stage one plain step of W, which mixes exactly here.
            self.lambda2 = 1.0
            self.stage_length = 1
        self.chebyshev = math.cosh(self.stage_length * math.acosh(1 / self.lambda2))

        self.y = Consensus(size, step=1 / (graph.largest_degree + 1))
        self.r = 0
        self.previous = np.zeros(size)
        self.current = np.zeros(size)

    def start(self, pair: Floats) -> None:
        """Start a stage with this pair as y_0."""
        self.r = 0
        for k in range(pair.size):
            self.y.values[k] = pair.flat[k]

    def step(self) -> None:
        """Advance y by one step of the recurrence, with what the neighbours have sent."""
        y = self.y.values
        for k in range(len(y)):
            self.previous[k] = self.current[k]
            self.current[k] = y[k]

        # y_1 = W y_0 / lambda2,    y_{r+1} = 2 W y_r / lambda2 - y_{r-1}
        self.y.mix()
        for k in range(len(y)):
            if self.r == 0:
                y[k] = y[k] / self.lambda2
            else:
                y[k] = 2 * y[k] / self.lambda2 - self.previous[k]
        self.r += 1

    def add_result_to(self, pair: Floats) -> None:
        """Add the finished stage's average, y_C / Cheb_C(1 / lambda2), to a pair."""
        for k in range(pair.size):
            pair.flat[k] += self.y.values[k] / self.chebyshev


class DDUCB(ConfidenceAgent):
    """Delayed UCB for identical agents on a graph (Martinez-Rubio et al., 2019).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        eta: The paper's exploration constant, which is positive. The width grows as its root.
        epsilon: The error that a stage of mixing may leave, from 1e-12 to 1. A smaller one makes
            the stages longer.
    """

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
        """Start with empty pairs, and with t and s at M, for the first sample of each arm."""
        n_arms = self.problem.n_arms
        self.new = np.zeros((2, n_arms))
        self.mixing = ChebyshevMixing(self.problem.graph, 2 * n_arms, self.epsilon)
        self.mixed = np.zeros((2, n_arms))
        self.usable = np.zeros((2, n_arms))

        self.t = n_arms
        self.s = n_arms
        self.has_started = False
        self.new_pulls = NewPulls()

    def talk(self, obs: Info) -> None:
        """Add the newest reward, take this round's step of mixing, and send y to the neighbours."""
        n_arms = self.problem.n_arms
        has_pulled = self.new_pulls.any(obs)
        if not self.has_started:
            for arm in range(n_arms):
                self.add_reward(arm, obs["means"][arm])
            self.start_stage()
            self.has_started = True
        elif has_pulled:
            self.add_reward(obs["last_arm"], obs["last_reward"])

        # This loop runs once a round, unless the agent was away and has to catch up.
        warm_start_rounds = n_arms if self.problem.warm_start else 0
        while self.t < obs["time"] + warm_start_rounds:
            self.t += 1
            self.s += 1
            self.mixing.step()
            if self.mixing.r == self.mixing.stage_length:
                self.end_stage()
                self.start_stage()

        self.send(EVERYONE, self.mixing.y.values)

    def receive(self, message: Message, obs: Info) -> None:
        """Keep a neighbour's y for the next step, unless it is late and would break that step."""
        if message.round == obs["time"] + 1:
            self.mixing.y.hear(message.values)

    def act(self, obs: Info, info: Info) -> int:
        """Pull the arm with the largest upper bound."""
        sums = self.usable[SUMS]
        counts = np.maximum(self.usable[COUNTS], _LEAST_COUNT)

        # usable.sum / usable.count + sigma sqrt(2 eta log s / (N usable.count))
        level = 2 * self.eta * math.log(self.s) / self.problem.n_agents
        return self.argmax(sums / counts + self.width * np.sqrt(level / counts))

    def add_reward(self, arm: int, reward: float) -> None:
        """Add a sample to `new`, and an Nth of it to `usable`."""
        n_agents = self.problem.n_agents
        self.new[SUMS, arm] += reward
        self.new[COUNTS, arm] += 1.0
        self.usable[SUMS, arm] += reward / n_agents
        self.usable[COUNTS, arm] += 1.0 / n_agents

    def end_stage(self) -> None:
        """Add the finished average to `mixed`, and restart `usable` and s from that."""
        self.s = self.problem.n_agents * (self.t - self.mixing.stage_length)
        self.mixing.add_result_to(self.mixed)
        for k in range(self.mixed.size):
            self.usable.flat[k] = self.mixed.flat[k]

    def start_stage(self) -> None:
        """Start to mix the rewards in `new`, and empty it."""
        self.mixing.start(self.new)
        self.new.fill(0.0)
