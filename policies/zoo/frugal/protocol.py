"""How frugal agents and their server take turns, on any links.

A plan gives an agent the counts to reach, the leader to pull after that, and the round in which to
report. Reports and plans hold totals, so a late or repeated one does no harm. The server plans
again when all have reported or, on faulty links, when those who can should have; an agent that
waits pulls the leader. Messages are reliable, except plans where agents can be away: there an agent
that hears nothing asks again.
"""

import math
from typing import ClassVar

import numpy as np

from fmab_gym.arrays import Floats, Info, Ints
from fmab_gym.problem.faults import mean_delay
from fmab_gym.support.limits import MAX_HORIZON
from policies.agents.interface import SERVER, Message, Server
from policies.zoo.common import ConfidenceAgent
from policies.zoo.frugal.planner import Planner, round_up
from policies.zoo.frugal.reports import Reports

LEADER, REPORT_AT = -2, -1  # a plan's last two entries; the others are each arm's count
ANY_LINKS = ("loss", "delay", "absence", "link_failure")


class FrugalServer(Server):
    """Compiled code has no `super()`, so each step that a policy may extend has a second name."""

    def __init__(self, agent: "FrugalAgent") -> None:
        agent.prepare()
        self.noise, self.width, self.integer_bits = agent.noise, agent.width, agent.integer_bits
        self.trip, self.patience, self.lag = agent.trip, agent.patience, agent.lag

    def reset(self) -> None:
        problem, n_agents, n_arms = self.problem, self.problem.n_agents, self.problem.n_arms
        self.planner = Planner(self.width / math.sqrt(n_agents), self.lag)
        self.reports = Reports(problem, self.noise)
        self.counts = np.zeros((n_agents, n_arms), np.int64)
        self.plans = np.zeros((n_agents, n_arms + 2), np.int64)
        self.heard_in, self.n_reports = np.zeros(n_agents, np.int64), 0
        self.batch_end, self.has_planned = 0 if problem.warm_start else n_arms, False
        self.is_even = not (problem.loss or problem.delay or problem.absence)
        self.explored = np.zeros(n_arms, np.int64)  # so that agents take turns
        self.owed = np.arange(n_arms) * 0.618 % 1  # the same, where they are uneven
        self.lot, self.least_pulls = 1, 0.0  # pulls go out in lots; a batch's least team pulls

    def receive(self, message: Message) -> None:
        self.file(message)

    def file(self, message: Message) -> None:
        sender = message.sender
        if message.round > self.heard_in[sender]:
            self.n_reports += int(self.heard_in[sender] <= self.batch_end < message.round)
            self.heard_in[sender] = message.round
            for arm in range(self.problem.n_arms):
                self.counts[sender, arm] = message.integers[arm]
            self.take(message)
        if self.problem.absence and self.has_planned and message.round <= self.batch_end:
            self.send_plan(sender)

    def take(self, message: Message) -> None:
        self.reports.take(message.sender, message.values, message.integers)

    def talk(self, time: int) -> None:
        self.plan_if_due(time)

    def plan_if_due(self, time: int) -> None:
        wait = self.batch_end + self.patience - time
        if self.n_reports == self.problem.n_agents or (self.n_reports and wait <= 0):
            self.start_batch(time, self.plan(time))
        self.hold(wait - 1 if self.n_reports else MAX_HORIZON)

    def start_batch(self, time: int, length: int) -> None:
        trip = 0 if time == 0 else self.trip
        self.batch_end, self.n_reports, self.has_planned = time + trip + max(1, length), 0, True
        for agent in range(self.problem.n_agents):
            self.plans[agent, REPORT_AT] = self.batch_end
            self.send_plan(agent)

    def send_plan(self, agent: int) -> None:
        self.post_plan(agent, np.zeros(0), 0)

    def post_plan(self, agent: int, values: Floats, kind: int) -> None:
        plan = np.minimum(self.plans[agent], (1 << min(self.integer_bits, 62)) - 1)
        reliable = not self.problem.absence
        self.send(agent, values, plan, kind, integer_bits=self.integer_bits, reliable=reliable)

    def estimate(self) -> None:
        if self.is_even:
            self.reports.average()
        else:
            self.reports.pool()

    def rounds_left(self, time: int) -> int:
        return self.problem.horizon - time

    def plan(self, time: int) -> int:
        """Fill in each agent's counts and leader, and return the batch's length."""
        return self.plan_batch(time)

    def plan_batch(self, time: int) -> int:
        self.estimate()
        means, precisions = self.reports.global_means, self.reports.precisions
        leader = self.shared_argmax(means)
        pulls, leader_rounds = self.planner.plan(means, precisions, leader, self.rounds_left(time))
        longest = self.share_out(pulls, leader)
        if longest == 0 and not self.is_even:  # those who could help are away, if any can
            return max(leader_rounds, self.problem.outage // 4, time // 8)
        return longest + leader_rounds

    def share_out(self, pulls: Floats, leader: int) -> int:
        """Return the most pulls that were given to an agent that has reported."""
        n_agents, n_arms, longest = self.problem.n_agents, self.problem.n_arms, 0
        for agent in range(n_agents):
            self.plans[agent, LEADER], total = leader, 0
            for arm in range(n_arms):
                share = self.share_of(agent, arm, pulls[arm]) if pulls[arm] else 0
                self.plans[agent, arm], total = self.counts[agent, arm] + share, total + share
            if self.heard_in[agent] > self.batch_end:
                longest = max(longest, total)
        for arm in range(n_arms):
            self.explored[arm] += round_up(n_agents * pulls[arm])
        return longest

    def share_of(self, agent: int, arm: int, team_pulls: float) -> int:
        """A fraction of a team pull is a pull by some. If uneven, those who lag catch up."""
        if self.is_even:
            n_agents, before = self.problem.n_agents, self.explored[arm] + agent
            return int((before + round_up(n_agents * team_pulls)) // n_agents - before // n_agents)
        lead = self.reports.standing(agent, arm) - self.reports.precisions[arm]
        wanted = max(team_pulls, self.least_pulls) - lead / 2
        self.owed[arm] += self.pulls_for(max(0.0, wanted)) / self.lot
        lots = int(self.owed[arm])
        self.owed[arm] -= lots
        return lots * self.lot

    def pulls_for(self, samples: float) -> float:
        return samples


class FrugalAgent(ConfidenceAgent):
    communication = "server"
    shares_warm_start = True
    made_for: ClassVar[tuple[str, ...]] = ANY_LINKS
    sees_each_reward = False  # if so, it cannot hold

    def prepare(self) -> None:
        """Work out what follows from the problem alone, which the server needs too."""
        problem = self.problem
        self.scale_to(problem)
        self.integer_bits = max(problem.horizon + 1, problem.n_arms).bit_length()
        trip, self.delays_vary = math.ceil(mean_delay(problem)), isinstance(problem.delay, str)
        tries = math.log(0.1) / math.log(min(problem.loss, 0.999)) if problem.loss else 0
        # The server waits for most lost reports, but for only the shortest of varying delays.
        self.trip = 0 if self.delays_vary else trip
        self.patience = (trip // 4 if self.delays_vary else trip) + int(tries + 1e-9)
        self.lag = 2 * trip + int(tries + 1e-9)

    def reset(self) -> None:
        self.prepare()
        problem = self.problem
        self.retry = self.lag + self.patience + 2 if problem.absence else MAX_HORIZON
        self.targets = np.zeros(problem.n_arms, np.int64)
        self.leader, self.plan_round, self.has_started = -1, 0, False
        self.report_at = 0 if problem.n_arms > 1 else MAX_HORIZON

    def talk(self, obs: Info) -> None:
        if self.sees_each_reward:
            self.observe(obs)
        if obs["time"] >= self.report_at:
            self.report(obs)
            self.report_at = obs["time"] + self.retry

    def observe(self, obs: Info) -> None:
        if not self.has_started:
            for arm in range(self.problem.n_arms):
                self.learn(arm, obs["means"][arm])
        elif obs["last_arm"] >= 0:  # it may have shared the warm start, and then been away
            self.learn(obs["last_arm"], obs["last_reward"])
        self.has_started = True

    def learn(self, arm: int, reward: float) -> None:
        """Called with each reward, if it `sees_each_reward`."""

    def report(self, obs: Info) -> None:
        self.post_report(obs["means"], obs["counts"], 0)

    def post_report(self, values: Floats, counts: Ints, kind: int) -> None:
        self.send(SERVER, values, counts, kind, integer_bits=self.integer_bits, reliable=True)

    def receive(self, message: Message, obs: Info) -> None:
        if message.round >= self.plan_round:
            self.plan_round = message.round
            for arm in range(self.problem.n_arms):
                self.targets[arm] = message.integers[arm]
            self.leader, self.report_at = message.integers[LEADER], message.integers[REPORT_AT]
            self.follow(message, obs)
            if self.delays_vary:  # a plan may come after its end
                missing = sum(np.maximum(0, self.targets - obs["counts"]))
                self.report_at = max(self.report_at, obs["time"] + missing)

    def follow(self, message: Message, obs: Info) -> None:
        """Called with each plan that is not out of date."""

    def act(self, obs: Info, info: Info) -> int:
        return self.carry_out(obs, obs["time"] if self.sees_each_reward else self.report_at)

    def carry_out(self, obs: Info, until: int) -> int:
        """The next arm, held for no longer than until that many rounds are played."""
        counts, rounds = obs["counts"], max(1, until - obs["time"])
        for arm in range(len(counts)):
            if counts[arm] < self.targets[arm]:
                self.hold(min(rounds, self.targets[arm] - counts[arm]) - 1)
                return arm
        self.hold(rounds - 1)
        return self.leader if self.leader >= 0 else self.first_guess(obs)

    def first_guess(self, obs: Info) -> int:
        return self.argmax(obs["means"])
