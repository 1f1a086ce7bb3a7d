"""How frugal agents and their server take turns, on any links.

Play goes in batches. Each agent sends a report, which has its mean and its count for each arm. The
server answers each with a plan, which has the counts to reach, the leader to pull after that, and
the round in which to report again. With three arms, the plan

    [4, 9, 2, 1, 30]

says to bring the counts up to 4, 9 and 2, then to pull arm 1, and to report once 30 rounds are
played. Reports and plans hold totals, so a late or repeated one does no harm.

The server plans again when all have reported or, on faulty links, once it has some report and has
waited `Timing.patience` rounds past the batch's end. An agent that waits pulls the leader. The
network sends lost messages again. If agents can be absent, it does not do so for plans. An agent
that gets no plan then repeats its report, and the server answers with the plan.
"""

import math
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from fmab_gym.arrays import Floats, Info, Ints
from policies import SERVER, Message, Server
from policies.toolkit import ANY_LINKS, FOREVER, ConfidenceAgent, NewPulls, mean_delay
from policies.zoo.frugal.reports import Reports

# These are the positions of a plan's last two entries. The others are each arm's count.
LEADER = -2
REPORT_AT = -1

_MOST_INTEGER_BITS = 62  # A larger shift would overflow a 64-bit integer.
_SHARE_NOT_AWAITED = 0.1  # The server waits for resends until fewer reports than this are lost.
_LARGEST_LOSS = 0.999  # At a loss of 1 that wait would have no end.
_ROUNDING_ERROR = 1e-9


class Timing(NamedTuple):
    """What the protocol allows for delay and loss. On a perfect network each number is 0.

    Attributes:
        trip: The rounds that the server allows for a plan to arrive.
        patience: The rounds that it waits for late reports, after a batch's end.
        lag: The rounds that the answer to a report takes.
        delays_vary: Whether delays are random, so that messages can overtake each other.
    """

    trip: int
    patience: int
    lag: int
    delays_vary: bool


class FrugalServer(Server):
    """The server's side of the protocol. A subclass writes `plan`.

    Attributes:
        noise: The noise scale sigma that the policy assumes.
        width: That scale times `confidence_scale`.
        timing: What to allow for delay and loss.
        integer_bits: The bits that each integer of a plan is sent in.
        reports: Each agent's newest means, and the estimates that follow from them.
        counts: The counts in each agent's newest report.
        plans: Each agent's newest plan.
        report_rounds: The round in which each agent sent its newest report, or 0.
        n_reports: The number of agents that have reported since the batch ended.
        batch_end: The number of rounds played at the end of the current batch.
        has_planned: Whether there has been a plan yet.
    """

    def __init__(self, agent: "FrugalAgent") -> None:
        self.noise = agent.noise
        self.width = agent.width
        self.timing = agent.timing
        self.integer_bits = agent.integer_bits

    def reset(self) -> None:
        """Wait for the first reports, which come once the agents have a sample of each arm."""
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms
        self.reports = Reports(self.problem, self.noise)
        self.counts = np.zeros((n_agents, n_arms), np.int64)
        self.plans = np.zeros((n_agents, n_arms + 2), np.int64)

        self.report_rounds = np.zeros(n_agents, np.int64)
        self.n_reports = 0
        self.batch_end = 0 if self.problem.warm_start else n_arms
        self.has_planned = False

    def plan(self, time: int) -> int:
        """Fill in each agent's counts and leader in `plans`, and return the batch's length."""
        raise NotImplementedError

    def receive(self, message: Message) -> None:
        """Keep a report unless a newer one has come, and repeat the plan if it was missed."""
        sender = message.sender
        if message.round > self.report_rounds[sender]:
            # Only an agent's first report after the batch's end counts towards the next plan.
            if self.report_rounds[sender] <= self.batch_end < message.round:
                self.n_reports += 1
            self.report_rounds[sender] = message.round
            for arm in range(self.problem.n_arms):
                self.counts[sender, arm] = message.integers[arm]
            self.store_report(message)

        # An agent that reports before the batch's end has not had the plan.
        if self.problem.absence and self.has_planned and message.round <= self.batch_end:
            self.send_plan(sender)

    def store_report(self, message: Message) -> None:
        """Keep a report's means, with its counts as their numbers of samples."""
        self.reports.store(message.sender, message.values, message.integers)

    def talk(self, time: int) -> None:
        """Plan the next batch once all have reported, or once the wait for the rest is over."""
        rounds_to_wait = self.batch_end + self.timing.patience - time
        has_waited_enough = self.n_reports > 0 and rounds_to_wait <= 0
        if self.n_reports == self.problem.n_agents or has_waited_enough:
            self.start_batch(time, self.plan(time))

        # The server sleeps until its deadline. With no report it has none, and the first wakes it.
        self.hold(rounds_to_wait - 1 if self.n_reports > 0 else FOREVER)

    def start_batch(self, time: int, length: int) -> None:
        """Set when the batch ends, and send every agent its plan."""
        # The exchange that shares the warm start is never late.
        trip = 0 if time == 0 else self.timing.trip
        self.batch_end = time + trip + max(1, length)
        self.n_reports = 0
        self.has_planned = True

        for agent in range(self.problem.n_agents):
            self.plans[agent, REPORT_AT] = self.batch_end
            self.send_plan(agent)

    def send_plan(self, agent: int) -> None:
        """Send an agent its plan. A subclass overrides this to add values or a kind."""
        self.send_plan_with(agent, np.zeros(0), kind=0)

    def send_plan_with(self, agent: int, values: Floats, kind: int) -> None:
        """Send an agent its plan, cut to fit `integer_bits`, in one message with these values."""
        largest_integer = (1 << min(self.integer_bits, _MOST_INTEGER_BITS)) - 1
        plan = np.minimum(self.plans[agent], largest_integer)
        reliable = not self.problem.absence
        self.send(agent, values, plan, kind, integer_bits=self.integer_bits, reliable=reliable)


class FrugalAgent(ConfidenceAgent):
    """An agent's side of the protocol. A subclass writes `make_server`.

    Attributes:
        sees_each_reward: Whether `learn` is called with every reward. Such an agent must be called
            in every round, and so cannot hold an arm.
        targets: The counts that the newest plan asks for.
        leader: The arm to pull once they are reached, or -1 before the first plan.
        plan_round: The round in which the newest plan was sent.
        report_at: The number of rounds played at which to report next.
        retry_after: The rounds after which a report with no answer is sent again.
        new_pulls: The detector of new rewards, for `learn`.
        has_started: Whether `learn` has had the first samples.
    """

    communication = "server"
    shares_warm_start = True
    made_for: ClassVar[tuple[str, ...]] = ANY_LINKS
    sees_each_reward = False

    @cached_property
    def integer_bits(self) -> int:
        """The bits that hold any count, round or arm."""
        return max(self.problem.horizon + 1, self.problem.n_arms).bit_length()

    @cached_property
    def timing(self) -> Timing:
        """The allowances for this problem's links.

        The server waits long enough for most lost reports to be sent again. If delays are random,
        it waits for only a quarter of the mean delay.
        """
        delay = math.ceil(mean_delay(self.problem))
        resends = 0
        if self.problem.loss:
            loss = min(self.problem.loss, _LARGEST_LOSS)
            resends = int(math.log(_SHARE_NOT_AWAITED) / math.log(loss) + _ROUNDING_ERROR)
        lag = 2 * delay + resends

        if isinstance(self.problem.delay, str):
            return Timing(trip=0, patience=delay // 4 + resends, lag=lag, delays_vary=True)
        return Timing(trip=delay, patience=delay + resends, lag=lag, delays_vary=False)

    def reset(self) -> None:
        """Start with no plan, and with a report due at once, unless there is only one arm."""
        problem = self.problem
        self.targets = np.zeros(problem.n_arms, np.int64)
        self.leader = -1
        self.plan_round = 0

        self.report_at = 0 if problem.n_arms > 1 else FOREVER
        if problem.absence:
            self.retry_after = self.timing.lag + self.timing.patience + 2
        else:
            self.retry_after = FOREVER

        self.new_pulls = NewPulls()
        self.has_started = False

    def talk(self, obs: Info) -> None:
        """Learn from any new reward, and report if that is due."""
        if self.sees_each_reward:
            self.observe(obs)

        if obs["time"] >= self.report_at:
            self.upload(obs)
            self.report_at = obs["time"] + self.retry_after

    def observe(self, obs: Info) -> None:
        """Pass the first samples to `learn`, and after that each new reward."""
        has_pulled = self.new_pulls.any(obs)
        if not self.has_started:
            for arm in range(self.problem.n_arms):
                self.learn(arm, obs["means"][arm])
        elif has_pulled:
            self.learn(obs["last_arm"], obs["last_reward"])
        self.has_started = True

    def learn(self, arm: int, reward: float) -> None:
        """Take in one reward. A subclass that `sees_each_reward` overrides this."""

    def upload(self, obs: Info) -> None:
        """Report the means and counts. A subclass overrides this to report its own estimates."""
        self.send_report(obs["means"], obs["counts"], kind=0)

    def send_report(self, values: Floats, counts: Ints, kind: int) -> None:
        """Send a report to the server, reliably."""
        self.send(SERVER, values, counts, kind, integer_bits=self.integer_bits, reliable=True)

    def receive(self, message: Message, obs: Info) -> None:
        """Adopt a plan, unless a newer one has already come."""
        if message.round < self.plan_round:
            return

        self.plan_round = message.round
        for arm in range(self.problem.n_arms):
            self.targets[arm] = message.integers[arm]
        self.leader = message.integers[LEADER]
        self.report_at = message.integers[REPORT_AT]
        self.on_plan(message, obs)

        # A plan may come after its own end, so the report is put off until its pulls can be made.
        if self.timing.delays_vary:
            missing_pulls = sum(np.maximum(0, self.targets - obs["counts"]))
            self.report_at = max(self.report_at, obs["time"] + missing_pulls)

    def on_plan(self, message: Message, obs: Info) -> None:
        """React to a plan that was just adopted. A subclass overrides this to read its extras."""

    def act(self, obs: Info, info: Info) -> int:
        """Follow the plan, holding each arm until the next report at the latest, or not at all."""
        hold_until = obs["time"] if self.sees_each_reward else self.report_at
        return self.follow_plan(obs, hold_until)

    def follow_plan(self, obs: Info, hold_until: int) -> int:
        """Choose the first arm that is short of its target, or else the leader.

        The arm is held, but not past the time when `hold_until` rounds are played.
        """
        counts = obs["counts"]
        most_rounds = max(1, hold_until - obs["time"])
        for arm in range(len(counts)):
            if counts[arm] < self.targets[arm]:
                self.hold(min(most_rounds, self.targets[arm] - counts[arm]) - 1)
                return arm

        self.hold(most_rounds - 1)
        return self.leader if self.leader >= 0 else self.first_guess(obs)

    def first_guess(self, obs: Info) -> int:
        """Return the arm to pull until the first plan comes."""
        return self.argmax(obs["means"])
