"""Honest team policies on the channel, which the check must pass."""

import numpy as np

from policies import Policy


class FourBitUCB(Policy):
    """Agents move together, and send corrections in whole steps from -7 to 7.

    A step is half an arm's standard error, which everyone knows since all counts are equal.
    """

    communication = "server"

    def __init__(self, trigger=1.5):
        self.trigger = trigger

    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        self.reported = np.zeros((problem.n_agents, problem.n_arms))  # each agent's own record
        self.total = np.zeros(problem.n_arms)  # the server's
        self.global_means = np.zeros(problem.n_arms)  # as last downloaded

    def act(self, obs, info):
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


class ConsensusUCB(Policy):
    """Each agent tracks the global means by consensus, and pulls the best upper bound."""

    communication = "neighbours"

    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        self.estimates = np.zeros((problem.n_agents, problem.n_arms))
        self.own_means = np.zeros_like(self.estimates)

    def act(self, obs, info):
        self.estimates += obs["means"] - self.own_means
        self.own_means = obs["means"]
        degrees = self.problem.graph.degrees[:, None]
        neighbours = self.channel.exchange(self.estimates, "sum")
        self.estimates += (neighbours - degrees * self.estimates) / (degrees.max() + 1)
        pulls = self.problem.n_agents * np.maximum(1, obs["counts"])
        bonus = self.problem.noise * np.sqrt(4 * np.log(obs["time"] + 1)[:, None] / pulls)
        return np.argmax(self.estimates + bonus, axis=1)
