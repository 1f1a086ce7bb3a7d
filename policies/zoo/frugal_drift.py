"""Frugal-drift: Frugal-UCB (frugal_ucb.py) that starts afresh when the means change.

The algorithm is our own, and has no regret theorem. It knows how many changes there are, but not
when. It takes a stretch between changes to last L = T / (changes + 1) rounds, and plans for half of
that. Three things can restart it:

- An agent's two-sided CUSUM of its own rewards, which sees a large local change within rounds.
- The server, if an arm's newest rewards differ from the agents' earlier ones. Syncs are at most
  2 sqrt(L) rounds apart, so that it soon sees a small change in the leader.
- The same test on probes: each other arm gets a few pulls every few times sqrt(L M) rounds, more
  rarely the worse it is, and more of them at once while it looks better than it was.

The time from one restart to the next is an epoch. Reports and plans count only its samples.

Sent: as frugal-ucb. A message's kind is the number of the epoch, plus ALARM in the report of an
agent whose CUSUM has seen a change.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym.arrays import Info
from policies import Message, Server
from policies.toolkit import ANY_LINKS
from policies.zoo.frugal.protocol import LEADER, FrugalAgent
from policies.zoo.frugal_ucb import UCBServer

ALARM = 128  # Epochs are numbered modulo this, so that a kind has room for both.

_PULLS_PER_PROBE = 20  # A probe has about this many pulls in all, and at least one by each agent.
_RISING_ERRORS = 1.3  # An arm is rising if its new rewards are up by this many standard errors.
_MOST_PROBES_WHILE_RISING = 16  # It stops rising once it has this many probes' worth of them.
_LARGEST_GAP = 10.0  # A gap of more sigmas than this does not make probes any rarer.

_LARGEST_SURPRISE = 3.0  # The CUSUM clips each reward at this many standard deviations.
_CUSUM_ALLOWANCE = 1  # It adds up only what goes beyond this many.

# These keep the tests sound where there is no noise, or no new sample.
_TINY_NOISE = 1e-100
_TINY_WEIGHT = 1e-30
_ROUNDING_ERROR = 1e-9


class DriftServer(UCBServer):
    """Frugal-UCB's server, which also tests for changes, orders probes and restarts the team.

    Attributes:
        stretch: The rounds L that are expected between changes.
        epoch: The number of restarts so far, modulo `ALARM`.
        is_alarmed: Whether an agent has raised the alarm in this epoch.
        old_means: Each agent's means at the last test, with which its new rewards are compared.
        old_samples: The counts of those means.
        change_threshold: The standard errors by which new rewards must differ to show a change.
        probe_size: The team pulls in a probe.
        sampled_at: The time at which each arm was last seen to have over half a probe's new pulls.
        rising_pulls: The team pulls to give each rising arm at once, and 0 for the other arms.
    """

    def reset(self) -> None:
        """Start the first epoch."""
        super().reset()
        n_agents, n_arms = self.counts.shape
        self.stretch = self.problem.horizon / (self.problem.changes + 1)
        self.epoch = 0
        self.is_alarmed = False

        self.old_means = np.zeros((n_agents, n_arms))
        self.old_samples = np.zeros((n_agents, n_arms))
        self.change_threshold = 1 + math.sqrt(math.log(self.problem.horizon * n_arms))

        self.probe_size = max(1.0, _PULLS_PER_PROBE / n_agents)
        self.sampled_at = np.zeros(n_arms)
        self.rising_pulls = np.zeros(n_arms)

    def receive(self, message: Message) -> None:
        """Take a report from this epoch, with its alarm. An older one shows a missed plan."""
        if message.kind % ALARM == self.epoch:
            if message.kind >= ALARM:
                self.is_alarmed = True
            super().receive(message)
        elif self.problem.absence:
            self.send_plan(message.sender)

    def talk(self, time: int) -> None:
        """Restart at once on an alarm, and otherwise plan as usual."""
        if self.is_alarmed:
            self.start_batch(time, self.restart())
        super().talk(time)

    def send_plan(self, agent: int) -> None:
        """Send an agent its plan, marked with the epoch."""
        self.send_plan_with(agent, np.zeros(0), kind=self.epoch)

    def rounds_left(self, time: int) -> int:
        """Return the rounds to plan for, which are at most half of a stretch."""
        return min(self.problem.horizon - time, math.ceil(self.stretch / 2))

    def restart(self) -> int:
        """Forget all samples and plan one pull of each arm. Return that batch's length."""
        self.epoch = (self.epoch + 1) % ALARM
        self.is_alarmed = False

        self.reports.samples[:] = 0.0
        self.old_samples[:] = 0.0
        self.counts[:] = 0
        self.plans[:, :LEADER] = 1
        return self.problem.n_arms

    def plan(self, time: int) -> int:
        """Restart on a change, or else plan a short batch with any probes. Return its length."""
        if self.problem.changes and self.detect_change(time):
            return self.restart()

        length = super().plan(time)
        if not self.problem.changes:
            return length

        longest_batch = math.ceil(2 * math.sqrt(self.stretch))
        probe_rounds = self.add_probes(time)
        return max(probe_rounds, min(length, longest_batch))

    def detect_change(self, time: int) -> bool:
        """Return whether some arm's new rewards differ from its old ones, and note rising arms.

        Each agent is compared with itself, so differences between agents do not count. The new
        rewards then become old ones, except those of a rising arm, which go on adding up.
        """
        n_agents = self.problem.n_agents
        means = self.reports.means
        samples = self.reports.samples
        for arm in range(self.problem.n_arms):
            # The shift sums each agent's (mean of new rewards - mean of old ones), weighted by
            # old new / (old + new). With no change, its variance is sigma^2 times the total weight.
            shift = 0.0
            total_weight = _TINY_WEIGHT
            total_new = 0.0
            for agent in range(n_agents):
                old = self.old_samples[agent, arm]
                new = samples[agent, arm] - old
                shift += old * (means[agent, arm] - self.old_means[agent, arm])
                total_weight += old * new / max(1.0, old + new)
                total_new += new

            rounding = _ROUNDING_ERROR * abs(self.reports.global_means[arm]) * sum(samples[:, arm])
            error = self.noise * math.sqrt(total_weight) + rounding
            if abs(shift) > self.change_threshold * error:
                return True

            new_team_pulls = total_new / n_agents
            if new_team_pulls > self.probe_size / 2:
                self.sampled_at[arm] = time

            may_probe_more = new_team_pulls < _MOST_PROBES_WHILE_RISING * self.probe_size
            if shift > _RISING_ERRORS * error and may_probe_more:
                self.rising_pulls[arm] = max(new_team_pulls, self.probe_size)
            else:
                self.rising_pulls[arm] = 0.0
                for agent in range(n_agents):
                    self.old_means[agent, arm] = means[agent, arm]
                    self.old_samples[agent, arm] = samples[agent, arm]
        return False

    def add_probes(self, time: int) -> int:
        """Add pulls of the arms that are due a probe or are rising. Return the rounds they take."""
        means = self.reports.global_means
        leader = self.plans[0, LEADER]
        probe_rounds = 0
        for arm in range(len(means)):
            # period = 14 sqrt(L M cost),    cost = probe_size (0.2 + the gap in sigmas)
            gap = (means[leader] - means[arm]) / (self.noise + _TINY_NOISE)
            cost = self.probe_size * (0.2 + min(gap, _LARGEST_GAP))
            period = 14 * math.sqrt(self.stretch * len(means) * cost)

            is_due = time >= self.sampled_at[arm] + period
            pulls = math.ceil(self.probe_size if is_due else self.rising_pulls[arm])
            if pulls and arm != leader:
                probe_rounds += pulls
                for agent in range(self.problem.n_agents):
                    target = self.counts[agent, arm] + pulls
                    self.plans[agent, arm] = max(self.plans[agent, arm], target)
        return probe_rounds


class FrugalDrift(FrugalAgent):
    """Our own: frugal-ucb that watches for changes, and then starts afresh.

    Args:
        confidence_scale: The factor on the planner's bonuses, whose constants were chosen at 1.
        sigma: The noise scale that the policy assumes. By default it is the problem's.
    """

    made_for = (*ANY_LINKS, "changes")
    sees_each_reward = True

    def make_server(self) -> Server:
        """Return the server, which plans every batch and orders the restarts."""
        return DriftServer(self)

    def reset(self) -> None:
        """Start the first epoch. If the means never change, the alarm is out of reach."""
        super().reset()
        problem = self.problem
        self.epoch = 0
        self.means = np.zeros(problem.n_arms)  # The means and counts cover this epoch only.
        self.counts = np.zeros(problem.n_arms, np.int64)

        # The CUSUM's two sums are the evidence that rewards have risen, and that they have fallen.
        self.rise = 0.0
        self.fall = 0.0
        self.is_alarmed = False
        if problem.changes:
            self.alarm_threshold = math.log(problem.n_agents * problem.horizon) / 2
        else:
            self.alarm_threshold = math.inf

    def learn(self, arm: int, reward: float) -> None:
        """Add a reward to the epoch's means and to the CUSUM, and report at once on an alarm."""
        self.counts[arm] += 1
        count = self.counts[arm]
        residual = reward - self.means[arm]
        self.means[arm] += residual / count

        # The residual has the variance sigma^2 count / (count - 1), so the surprise has variance 1.
        surprise = residual * math.sqrt(1 - 1 / count) / (self.noise + _TINY_NOISE)
        surprise = min(max(surprise, -_LARGEST_SURPRISE), _LARGEST_SURPRISE)
        self.rise = max(0.0, self.rise + surprise - _CUSUM_ALLOWANCE)
        self.fall = max(0.0, self.fall - surprise - _CUSUM_ALLOWANCE)

        if max(self.rise, self.fall) > self.alarm_threshold and not self.is_alarmed:
            self.is_alarmed = True
            self.report_at = 0

    def upload(self, obs: Info) -> None:
        """Report the epoch's means and counts, marked with the epoch and any alarm."""
        kind = self.epoch
        if self.is_alarmed:
            kind += ALARM
        self.send_report(self.means, self.counts, kind)

    def on_plan(self, message: Message, obs: Info) -> None:
        """Start afresh if the plan is from a new epoch, and convert its counts to the run's."""
        if message.kind != self.epoch:
            self.epoch = message.kind
            self.means[:] = 0.0
            self.counts[:] = 0
            self.rise = 0.0
            self.fall = 0.0
            self.is_alarmed = False

        # The plan counts this epoch's pulls, but targets are compared with the whole run's counts.
        self.targets += obs["counts"] - self.counts
