"""Frugal-UCB: a finite-horizon index, explored in planned batches by as few agents as needed.

Our own. At a sync, with R rounds left, the server has each arm's global mean x_m and its precision
h_m = N / sum_i (1 / n[i,m]), in team pulls. With u = sigma / sqrt(N),

    L_m = log(1 + R / H_m),    H_m = sum_j min(h_m, sqrt(h_m h_j))
    bonus_m = u sqrt((2 L_m - 1.25 log(1 + L_m)) / h_m)

The leader l has the largest x, and sets the bar x_l + 0.6 bonus_l. An arm whose x_m + bonus_m is
above the bar is a challenger, and would fall to it after need_m more team pulls. It gets

    min(need_m / 3, 0.75 h_m^(2/3)) + sqrt(h_m) / 10

team pulls, to the nearest 1/N above: a fraction of a team pull is a pull by some of the agents.
The others pull the leader meanwhile, which also grows by up to a third, towards twice the largest
challenger's precision. With no challenger the leader's count grows 2 to 10 times, the more the
safer its lead. The next sync is at the end of the batch.

Sent: at each sync, M means and M counts up, and each agent's plan, M + 2 integers, down. On faulty
links all is sent reliably, and an agent that waits pulls the leader.
"""

import math

import numpy as np

from fmab_gym.arrays import Floats, Info, Ints
from policies.agents.interface import SERVER, Message, Server
from policies.zoo.common import ConfidenceAgent, has_reached

LEADER, LENGTH = -2, -1  # a plan's last two entries; the others are pulls of each arm


class FrugalServer(Server):
    def __init__(self, unit: float) -> None:
        self.unit = unit

    def reset(self) -> None:
        self.totals, self.variances = np.zeros((2, self.problem.n_arms))
        self.explored = np.zeros(self.problem.n_arms, np.int64)  # so that agents take turns
        self.n_reports = 0

    def receive(self, message: Message) -> None:
        for arm in range(self.problem.n_arms):
            self.totals[arm] += message.values[arm]
            self.variances[arm] += 1 / message.integers[arm]
        self.n_reports += 1

    def talk(self, time: int) -> None:
        if self.n_reports == self.problem.n_agents:
            means = np.fmin(np.fmax(self.totals / self.n_reports, -1e100), 1e100)  # if garbled
            precisions, leader = self.n_reports / self.variances, self.shared_argmax(means)
            bonuses = self.bonuses(precisions, self.problem.horizon - time)
            pulls, leader_rounds = self.plan(means, precisions, bonuses, leader)
            self.share_out(pulls, leader, leader_rounds)
            self.totals[:], self.variances[:], self.n_reports = 0.0, 0.0, 0
        self.hold(self.problem.horizon)

    def bonuses(self, precisions: Floats, rounds_left: int) -> Floats:
        bonuses, roots_below = np.zeros(len(precisions)), 0.0
        for rank, arm in enumerate(np.argsort(precisions)):  # sorted, H takes one pass
            root = math.sqrt(precisions[arm])
            crowd = root * (roots_below + root * (len(precisions) - rank))
            level = math.log1p(rounds_left / crowd)
            bonuses[arm] = self.unit * math.sqrt(2 * level - 1.25 * math.log1p(level)) / root
            roots_below += root
        return bonuses

    def plan(
        self, means: Floats, precisions: Floats, bonuses: Floats, leader: int
    ) -> tuple[Ints, int]:
        """Each challenger's pulls, summed over agents, and the rounds on the leader after them."""
        bar, pulls = means[leader] + 0.6 * bonuses[leader], np.zeros(len(means), np.int64)
        largest, slack = 0.0, np.inf
        for arm in range(len(means)):
            if arm == leader:
                continue
            precision, room = precisions[arm], bar - means[arm]
            slack = min(slack, room - bonuses[arm])
            if bonuses[arm] > room:
                need = precision * ((bonuses[arm] / room) ** 2 - 1)
                team_pulls = min(need / 3, 0.75 * precision ** (2 / 3)) + math.sqrt(precision) / 10
                pulls[arm] = self.round_up(self.problem.n_agents * team_pulls)
                largest = max(largest, precision + team_pulls)
        precision = precisions[leader]
        if largest:
            return pulls, self.round_up(max(0.0, min(2 * largest - precision, precision / 3)))
        safety = precision * (slack / (0.8 * self.unit)) ** 2 if self.unit else np.inf
        return pulls, self.round_up(precision * min(9.0, max(1.0, safety)))

    def round_up(self, value: float) -> int:
        return math.ceil(value * (1 - 1e-9))  # rounding error in a whole number must not add a pull

    def share_out(self, pulls: Ints, leader: int, leader_rounds: int) -> None:
        n_agents, n_arms = self.problem.n_agents, self.problem.n_arms
        plans, longest = np.zeros((n_agents, n_arms + 2), np.int64), 0
        for agent in range(n_agents):
            for arm in range(n_arms):
                if pulls[arm]:
                    before = self.explored[arm] + agent
                    plans[agent, arm] = (before + pulls[arm]) // n_agents - before // n_agents
            longest = max(longest, sum(plans[agent]))
        for agent in range(n_agents):
            plans[agent, LEADER], plans[agent, LENGTH] = leader, longest + leader_rounds
            self.send(agent, integers=plans[agent], reliable=True)
        self.explored += pulls


class FrugalUCB(ConfidenceAgent):
    """Our own: the least regret, in a few dozen syncs, with nothing to tune."""

    communication = "server"
    on_faulty_links = "each batch waits for the slowest agent"

    def make_server(self) -> Server:
        self.reset()
        return FrugalServer(self.width / math.sqrt(self.problem.n_agents))

    def reset(self) -> None:
        super().reset()
        self.targets = np.zeros(self.problem.n_arms, np.int64)
        self.leader, self.batch_end, self.in_batch = -1, 0, self.problem.n_arms > 1

    def talk(self, obs: Info) -> None:
        is_over = self.in_batch and obs["time"] >= self.batch_end
        if is_over and has_reached(self.targets, obs["counts"]):
            self.send(SERVER, obs["means"], obs["counts"], reliable=True)
            self.in_batch = False

    def receive(self, message: Message, obs: Info) -> None:
        for arm in range(self.problem.n_arms):
            self.targets[arm] = obs["counts"][arm] + message.integers[arm]
        self.leader, self.in_batch = message.integers[LEADER], True
        self.batch_end = obs["time"] + message.integers[LENGTH]

    def act(self, obs: Info, info: Info) -> int:
        arm = self.pull_towards(self.targets, obs["counts"])
        if arm >= 0:
            return arm
        self.hold(self.batch_end - obs["time"] - 1 if self.in_batch else self.problem.horizon)
        return self.leader if self.leader >= 0 else self.argmax(obs["means"])
