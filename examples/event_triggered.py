"""An on-demand server: an agent speaks only when a mean has drifted, in 4-bit numbers."""

import numpy as np

from evaluation import evaluate
from fmab_gym import Problem
from fmab_gym.arrays import Array, Info, Observation
from policies import Policy


class FourBitUCB(Policy):
    """Agents move together, and send corrections in whole steps from -7 to 7.

    A step is half an arm's standard error, which everyone knows since all counts are equal.
    """

    communication = "server"

    def __init__(self, trigger: float = 1.5) -> None:
        self.trigger = trigger

    def reset(self, problem: Problem, seed: int | None = None) -> None:
        super().reset(problem, seed)
        self.reported = np.zeros((problem.n_agents, problem.n_arms))  # each agent's own record
        self.total = np.zeros(problem.n_arms)  # the server's
        self.global_means = np.zeros(problem.n_arms)  # as last downloaded

    def act(self, obs: Observation, info: Info) -> Array:
        n_agents, counts = self.problem.n_agents, np.maximum(1, obs["counts"])
        step = (self.problem.noise or 1.0) / np.sqrt(counts) / 2
        drift = (obs["means"] - self.reported) / step
        senders = np.abs(drift).max(axis=1) > self.trigger
        if senders.any():
            codes = np.clip(np.round(drift), -7, 7)
            self.reported[senders] += (codes * step)[senders]
            self.total += self.channel.upload(codes, senders, bits=4).sum(axis=0) * step[0]
            self.global_means = self.channel.download(self.total / n_agents)
        bonus = self.problem.noise * np.sqrt(
            3 * np.log(obs["time"] + 1)[:, None] / (n_agents * counts)
        )
        return np.argmax(self.global_means + bonus, axis=1)


if __name__ == "__main__":
    print(evaluate([FourBitUCB, "fed-ucb-ue"], horizon=1000, runs=10))
