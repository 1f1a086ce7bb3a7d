"""A policy for a graph with no server: in each round, agents average with their neighbours.

Each agent keeps an estimate of the global means. It adds every change in its own sample means to
that estimate, and moves the estimate a little towards each neighbour's. Two neighbours move by
equal and opposite amounts, so the estimates' average stays the average of the agents' sample means.
"""

import numpy as np

from evaluation import evaluate
from fmab_gym.arrays import Info
from policies import EVERYONE, Agent, Message


class ConsensusUCB(Agent):
    """Tracks the global means by consensus, and pulls the arm with the best upper bound."""

    communication = "neighbours"
    compiled = True
    needs_warm_start = True  # The bonus divides by each arm's count.

    def reset(self) -> None:
        """Start a run."""
        # With this weight, even the agent with the most neighbours keeps a share of its estimate.
        self.neighbour_weight = 1 / (self.problem.graph.degrees.max() + 1)
        self.estimate = np.zeros(self.problem.n_arms)
        self.sent_estimate = np.zeros(self.problem.n_arms)
        self.previous_means = np.zeros(self.problem.n_arms)

    def talk(self, obs: Info) -> None:
        """Add the change in this agent's own means to its estimate, and send that on."""
        self.estimate += obs["means"] - self.previous_means
        self.previous_means = obs["means"]

        self.sent_estimate = self.estimate.copy()
        self.send(EVERYONE, self.sent_estimate)  # From an agent, EVERYONE is all its neighbours.

    def receive(self, message: Message, obs: Info) -> None:
        """Move the estimate towards one neighbour's."""
        self.estimate += self.neighbour_weight * (message.values - self.sent_estimate)

    def act(self, obs: Info, info: Info) -> int:
        """Return the arm with the largest upper bound."""
        # upper bound = estimate + sigma sqrt(4 log t / (N n))
        level = 4 * np.log(obs["time"] + 1) / self.problem.n_agents
        bonuses = self.problem.noise * np.sqrt(level / obs["counts"])
        return self.argmax(self.estimate + bonuses)


if __name__ == "__main__":
    scenarios = {
        "perfect": {"graph": "grid"},
        "failing": {"graph": "grid", "link_failure": 0.3},
    }
    board = evaluate([ConsensusUCB, "gossip-ucb"], scenarios, horizon=1000, runs=30)
    print(board)
