"""A server that answers one agent at a time. An agent speaks, in 4 bits, only when a mean drifts.

fmab trace examples/event_triggered.py:FourBitUCB --n-agents 4 --horizon 100
"""

import numpy as np

from evaluation import evaluate
from fmab_gym.arrays import Info
from policies import SERVER, Agent, Message, Server


class Averager(Server):
    """Adds up the agents' corrections, and tells each sender the global means."""

    def reset(self) -> None:
        self.total = np.zeros(self.problem.n_arms)

    def receive(self, message: Message) -> None:
        self.total += message.integers * 0.5**message.kind
        self.send(message.sender, self.total / self.problem.n_agents, bits=16)


class FourBitUCB(Agent):
    """Corrections are whole steps from -7 to 7. A step is 2^-kind, and shrinks with the counts."""

    communication = "server"
    compiled = True
    needs_warm_start = True

    def __init__(self, trigger: float = 1.5) -> None:
        self.trigger = trigger

    def make_server(self) -> Server:
        return Averager()

    def reset(self) -> None:
        self.reported = np.zeros(self.problem.n_arms)
        self.global_means = np.zeros(self.problem.n_arms)

    def talk(self, obs: Info) -> None:
        fineness = int(np.log2(obs["counts"].max()) / 2) + 1
        drift = (obs["means"] - self.reported) / 0.5**fineness
        if np.abs(drift).max() > self.trigger:
            steps = np.rint(np.minimum(7, np.maximum(-7, drift))).astype(np.int64)
            self.send(SERVER, integers=steps, kind=fineness, integer_bits=4, reliable=True)
            self.reported += steps * 0.5**fineness

    def receive(self, message: Message, obs: Info) -> None:
        self.global_means = message.values

    def act(self, obs: Info, info: Info) -> int:
        level = 3 * np.log(obs["time"] + 1) / self.problem.n_agents
        return self.argmax(self.global_means + self.problem.noise * np.sqrt(level / obs["counts"]))


if __name__ == "__main__":
    print(evaluate([FourBitUCB, "fed-ucb-ue"], horizon=1000, runs=30))
