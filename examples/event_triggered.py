"""An agent that speaks only when a mean drifts, and a server that answers one agent at a time.

An agent does not send its means. It sends corrections to what it has reported so far, as a whole
number of steps for each arm, which takes 4 bits. A step is 2^-precision, so it shrinks as the
agent's counts grow. The precision travels in the message's `kind`, which is a free header.

This shows who sends what, and when:

    fmab trace examples/event_triggered.py:FourBitUCB --n-agents 4 --horizon 100
"""

import numpy as np

from evaluation import evaluate
from fmab_gym.arrays import Info
from policies import SERVER, Agent, Message, Server

MOST_STEPS = 7  # Four bits hold the whole numbers from -7 to 7.


class Averager(Server):
    """Adds up the agents' corrections, and tells each sender the global means."""

    def reset(self) -> None:
        """Start a run, in which no agent has reported yet."""
        self.sum_of_means = np.zeros(self.problem.n_arms)

    def receive(self, message: Message) -> None:
        """Apply one agent's corrections, and answer that agent alone."""
        step_size = 0.5**message.kind
        self.sum_of_means += message.integers * step_size
        global_means = self.sum_of_means / self.problem.n_agents
        self.send(message.sender, global_means, bits=16)


class FourBitUCB(Agent):
    """Pulls by UCB on the server's means, and reports when a mean drifts by `trigger` steps."""

    communication = "server"
    compiled = True
    needs_warm_start = True  # The bonus divides by each arm's count.

    def __init__(self, trigger: float = 1.5) -> None:
        self.trigger = trigger

    def make_server(self) -> Server:
        """Return the server that all the agents talk to."""
        return Averager()

    def reset(self) -> None:
        """Start a run, with nothing reported and nothing heard."""
        self.reported_means = np.zeros(self.problem.n_arms)
        self.global_means = np.zeros(self.problem.n_arms)

    def talk(self, obs: Info) -> None:
        """Send corrections if any mean has drifted far enough from what the server knows."""
        # A step is about 1 / sqrt(n), the standard error of the most pulled arm's mean.
        precision = int(np.log2(obs["counts"].max()) / 2) + 1
        step_size = 0.5**precision
        drift_in_steps = (obs["means"] - self.reported_means) / step_size

        if np.abs(drift_in_steps).max() > self.trigger:
            clipped = np.minimum(MOST_STEPS, np.maximum(-MOST_STEPS, drift_in_steps))
            steps = np.rint(clipped).astype(np.int64)
            # A lost correction would leave the server wrong for good, so it is sent reliably.
            self.send(SERVER, integers=steps, kind=precision, integer_bits=4, reliable=True)
            self.reported_means += steps * step_size

    def receive(self, message: Message, obs: Info) -> None:
        """Keep the server's answer."""
        self.global_means = message.values

    def act(self, obs: Info, info: Info) -> int:
        """Return the arm with the largest upper bound."""
        # upper bound = global mean + sigma sqrt(3 log t / (N n))
        level = 3 * np.log(obs["time"] + 1) / self.problem.n_agents
        bonuses = self.problem.noise * np.sqrt(level / obs["counts"])
        return self.argmax(self.global_means + bonuses)


if __name__ == "__main__":
    board = evaluate([FourBitUCB, "fed-ucb-ue"], horizon=1000, runs=30)
    print(board)
