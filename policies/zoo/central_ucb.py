"""Central UCB: an unranked reference row, in which one learner sees every reward at once.

In each round all agents pull the arm with the largest

    mean_i x[i,m] + sqrt(2 log t / (N n_m))

Sent: the first samples up; then in every round each raw reward up and the arm down.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Info
from policies import EVERYONE, SERVER, Message, MisfitError, Server
from policies.toolkit import Average, ConfidenceAgent


class Learner(Server):
    """The server, which runs UCB on the agents' average reward and tells them what to pull."""

    def __init__(self, width: float) -> None:
        self.width = width

    def reset(self) -> None:
        """Start with a count of 1 for each arm, for the first samples that are about to come."""
        n_arms = self.problem.n_arms
        self.rewards = Average(self.problem.n_agents, n_arms)
        self.means = np.zeros(n_arms)
        self.counts = np.ones(n_arms)
        self.arm = -1  # This is the arm that all pulled last, or -1 before the first round.

    def receive(self, message: Message) -> None:
        """Collect an agent's reward. Once all are in, update the means and send the next arm."""
        self.rewards.add(message.values)
        if not self.rewards.is_complete():
            return

        if self.arm < 0:
            self.means = self.rewards.take()
        else:
            reward = self.rewards.take()[0]
            self.counts[self.arm] += 1
            self.means[self.arm] += (reward - self.means[self.arm]) / self.counts[self.arm]

        # mean_i x[i,m] + sqrt(2 log t / (N n_m))
        bonus = self.width * math.sqrt(2 * math.log(message.round) / self.problem.n_agents)
        self.arm = self.shared_argmax(self.means + bonus / np.sqrt(self.counts))
        self.send(EVERYONE, integers=(self.arm,))


class CentralUCB(ConfidenceAgent):
    """Reference, unranked: UCB that sees every reward.

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
    """

    communication = "central"

    def concerns(self, problem: Problem) -> list[str]:
        """Return the usual warnings, or raise `MisfitError` if agents skip rounds."""
        if problem.activity < 1:
            raise MisfitError("it needs a reward from every agent in every round")
        return super().concerns(problem)

    def make_server(self) -> Server:
        """Return the learner, which makes every choice."""
        return Learner(self.width)

    def reset(self) -> None:
        """Start with no arm from the learner."""
        self.arm = -1

    def talk(self, obs: Info) -> None:
        """Send the first sample of every arm at the start, and after that the newest reward."""
        if self.arm < 0:
            self.send(SERVER, obs["means"])
        else:
            self.send(SERVER, (obs["last_reward"],))

    def receive(self, message: Message, obs: Info) -> None:
        """Keep the arm that the learner chose."""
        self.arm = message.integers[0]

    def act(self, obs: Info, info: Info) -> int:
        """Pull the arm that the learner chose."""
        return self.arm
