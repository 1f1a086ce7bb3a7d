"""GosInE: identical agents each run UCB on a few arms, and gossip only the best arm's name.

Source: Chawla, Sankararaman, Ganesh and Shakkottai, AISTATS 2020. This file rests on the authors'
code, in its synchronous version.

With c = ceil(M / N), agent i starts with the c + 2 arms from i c onwards, modulo M. The first c are
sticky, and stay for ever; call the other two U and L. Of these arms it pulls, on its own samples,
the one with the largest

    x[i,m] + 2 sigma sqrt(4 log t / n[i,m])

Phase j ends at round j^3. Then U becomes whichever of U and L was pulled more in it, and the agent
asks a random neighbour for its most pulled arm of the phase. That arm replaces L, unless the agent
already plays it.

Sent: after each phase, an empty question and one arm in answer.

Departures: the code is for rewards in [0, 1], where 2 sigma = 1, and its agents update in turn.
Here they do so at once, and the answer arrives a round after the question.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym.arrays import Info
from policies import Message
from policies.toolkit import ConfidenceAgent

QUESTION, ANSWER = range(2)  # These are the kinds of messages.


class GosInE(ConfidenceAgent):
    """UCB on a few arms each, for identical agents and many arms (Chawla et al., 2020).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
    """

    communication = "neighbours"
    needs_warm_start = False
    assumes_identical_agents = True
    on_faulty_links = "a question or an answer that is lost is not repeated"

    def reset(self) -> None:
        """Take this agent's sticky arms, and the two after them as U and L."""
        n_arms = self.problem.n_arms
        n_sticky = math.ceil(n_arms / self.problem.n_agents)
        first_arms = (self.index * n_sticky + np.arange(n_sticky + 2)) % n_arms
        self.is_sticky = np.isin(np.arange(n_arms), first_arms[:n_sticky])
        self.upper = int(first_arms[n_sticky])
        self.lower = int(first_arms[n_sticky + 1])
        self.most_pulled = int(first_arms[0])  # This is the arm that it answers with.

        first_count = 1 if self.problem.warm_start else 0
        self.counts_before_phase = np.full(n_arms, first_count)
        self.phase = 1
        self.arm_bits = n_arms.bit_length()

    def plays(self, arm: int) -> bool:
        """Return whether an arm is one of the few that this agent now chooses among."""
        return bool(self.is_sticky[arm]) or arm == self.upper or arm == self.lower

    def talk(self, obs: Info) -> None:
        """At the end of a phase, reorder U and L, and ask a random neighbour for an arm."""
        if obs["time"] < self.phase**3:
            return
        # This loop runs once, unless the agent was away and missed whole phases.
        while obs["time"] >= self.phase**3:
            self.phase += 1

        pulls = obs["counts"] - self.counts_before_phase
        self.counts_before_phase = obs["counts"]
        self.most_pulled = self.argmax(pulls)
        if pulls[self.lower] > pulls[self.upper]:
            self.upper, self.lower = self.lower, self.upper

        neighbours = self.problem.graph.neighbours(self.index)
        if len(neighbours) > 0:
            position = int(self.uniform(1) * len(neighbours))
            self.send(neighbours[position], kind=QUESTION)

    def receive(self, message: Message, obs: Info) -> None:
        """Answer a question with the most pulled arm, or take a new arm from an answer as L."""
        if message.kind == QUESTION:
            answer = np.full(1, self.most_pulled)
            self.send(message.sender, integers=answer, kind=ANSWER, integer_bits=self.arm_bits)
        elif not self.plays(message.integers[0]):
            self.lower = message.integers[0]

    def act(self, obs: Info, info: Info) -> int:
        """Pull the arm with the largest upper bound, among those that this agent plays."""
        bounds = np.full(self.problem.n_arms, -math.inf)

        # x[i,m] + 2 sigma sqrt(4 log t / n[i,m])
        level = 4 * math.log(obs["time"] + 1)
        for arm in range(len(bounds)):
            if self.plays(arm):
                count = obs["counts"][arm]
                bonus = 2 * self.width * math.sqrt(level / count) if count else math.inf
                bounds[arm] = obs["means"][arm] + bonus
        return self.argmax(bounds)
