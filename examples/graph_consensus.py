"""A graph policy: no server, and estimates that are averaged with all neighbours in each round."""

import numpy as np

from evaluation import evaluate
from fmab_gym.arrays import Info
from policies import EVERYONE, Agent, Message


class ConsensusUCB(Agent):
    """Each agent tracks the global means by consensus, and pulls the best upper bound."""

    communication = "neighbours"
    compiled = True
    needs_warm_start = True

    def reset(self) -> None:
        self.weight = 1 / (self.problem.graph.degrees.max() + 1)
        self.estimate = np.zeros(self.problem.n_arms)
        self.sent = np.zeros(self.problem.n_arms)
        self.own_means = np.zeros(self.problem.n_arms)

    def talk(self, obs: Info) -> None:
        self.estimate += obs["means"] - self.own_means
        self.own_means, self.sent = obs["means"], self.estimate.copy()
        self.send(EVERYONE, self.sent)

    def receive(self, message: Message, obs: Info) -> None:
        self.estimate += self.weight * (message.values - self.sent)

    def act(self, obs: Info, info: Info) -> int:
        level = 4 * np.log(obs["time"] + 1) / self.problem.n_agents
        return self.argmax(self.estimate + self.problem.noise * np.sqrt(level / obs["counts"]))


if __name__ == "__main__":
    grids = {"perfect": {"graph": "grid"}, "failing": {"graph": "grid", "link_failure": 0.3}}
    print(evaluate([ConsensusUCB, "gossip-ucb"], grids, horizon=1000, runs=30))
