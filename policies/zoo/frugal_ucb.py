"""Frugal-UCB: a finite-horizon index, explored in planned batches by as few agents as needed.

The algorithm is our own, and has no regret theorem. Its constants came from a search, which
docs/frugal.md describes.

A team pull is one pull by each agent, and has the standard error u = sigma / sqrt(N). At a sync the
server takes each arm's global mean x_m and its precision h_m, in team pulls, from the agents'
reports (frugal/reports.py). With R rounds left,

    L_m = log(1 + R / H_m),    H_m = sum_j min(h_m, sqrt(h_m h_j))
    bonus_m = u sqrt((2 L_m - 1.25 log(1 + L_m)) / h_m)

where j runs over the arms. The leader l has the largest x, and sets the bar x_l + 0.6 bonus_l. An
arm whose x_m + bonus_m is above the bar is a challenger, and would fall to it after need_m more
team pulls. It gets

    min(need_m / 3, 0.75 h_m^(2/3)) + (1 + lag / 10) sqrt(h_m) / 10

of them, where `lag` is the rounds that an answer takes. The leader's precision then grows by up to
a third and lag / 20, towards twice the largest challenger's. With no challenger it grows 2 to 10
times, the more the safer its lead.

A fraction of a team pull is a pull by some of the agents, while the others pull the leader. The
next sync is at the end of the batch (frugal/protocol.py). With `anytime` it does not read T, and in
round t takes R = 10 t + 1,000.

Sent: at each sync, M means and M counts up, and each agent's plan, M + 2 integers, down.

The notation is that of policies/zoo/__init__.py.
"""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Floats
from policies import Server
from policies.toolkit import validate
from policies.zoo.frugal.protocol import LEADER, FrugalAgent, FrugalServer

# With no challenger, the leader's precision gains between these multiples of itself.
_LEAST_GAIN = 1.0
_MOST_GAIN = 9.0

_LARGEST_MARGIN = 1e9  # This keeps the square of a lead finite.
_ROUNDING_ERROR = 1e-9
_GOLDEN_STEP = 0.618  # The fractional parts of its multiples spread evenly over [0, 1).


def round_up(value: float) -> int:
    """Round a number of pulls up, but not where it is whole apart from a rounding error."""
    return math.ceil(value * (1 - _ROUNDING_ERROR))


class Batch(NamedTuple):
    """What the planner wants pulled before the next sync.

    Attributes:
        pulls: The team pulls of each challenger, which may be fractions, and 0 for the other arms.
        leader_rounds: The rounds to spend on the leader after them.
    """

    pulls: Floats
    leader_rounds: int


class Planner:
    """The rule that turns the arms' means and precisions into the next batch.

    Attributes:
        unit: The standard error u of one team pull.
        lag: The rounds that the answer to a report takes.
    """

    def __init__(self, unit: float, lag: float) -> None:
        self.unit = unit
        self.lag = lag

    def bonuses(self, precisions: Floats, rounds_left: int) -> Floats:
        """Return each arm's exploration bonus."""
        n_arms = len(precisions)
        bonuses = np.zeros(n_arms)

        # In order of precision, H takes one pass: each earlier arm j adds sqrt(h_m h_j) to H_m, and
        # each of the other arms adds h_m.
        earlier_roots = 0.0
        for rank, arm in enumerate(np.argsort(precisions)):
            # L_m = log(1 + R / H_m),    H_m = sum_j min(h_m, sqrt(h_m h_j))
            root = math.sqrt(precisions[arm])
            total_precision = root * (earlier_roots + root * (n_arms - rank))
            level = math.log1p(rounds_left / total_precision)

            # bonus_m = u sqrt((2 L_m - 1.25 log(1 + L_m)) / h_m)
            bonuses[arm] = self.unit * math.sqrt(2 * level - 1.25 * math.log1p(level)) / root
            earlier_roots += root
        return bonuses

    def plan(self, means: Floats, precisions: Floats, leader: int, rounds_left: int) -> Batch:
        """Return each challenger's team pulls, and the rounds on the leader after them."""
        bonuses = self.bonuses(precisions, rounds_left)
        bar = means[leader] + 0.6 * bonuses[leader]

        pulls = np.zeros(len(means))
        top_precision = 0.0  # This is the largest that a challenger will have, or 0 with none.
        lead = np.inf  # This is the least distance from another arm's index up to the bar.
        for arm in range(len(means)):
            if arm == leader:
                continue
            precision = precisions[arm]
            gap = bar - means[arm]
            lead = min(lead, gap - bonuses[arm])
            if bonuses[arm] > gap > 0:
                # A bonus falls as 1 / sqrt(h), so it would equal the gap after `need` more pulls.
                need = precision * ((bonuses[arm] / gap) ** 2 - 1)
                # min(need_m / 3, 0.75 h_m^(2/3)) + (1 + lag / 10) sqrt(h_m) / 10
                least_pulls = (1 + self.lag / 10) * math.sqrt(precision) / 10
                pulls[arm] = min(need / 3, 0.75 * precision ** (2 / 3)) + least_pulls
                top_precision = max(top_precision, precision + pulls[arm])

        leader_precision = precisions[leader]
        if top_precision != 0:
            # min(2 (largest challenger's h) - h_l, h_l / 3 + lag / 20)
            shortfall = 2 * top_precision - leader_precision
            growth = min(shortfall, leader_precision / 3 + self.lag / 20)
            return Batch(pulls, round_up(max(0.0, growth)))

        # The lead is the safer, the more standard errors of the leader it spans:
        # safety = h_l (lead / (0.8 u))^2
        safety = np.inf
        if self.unit != 0:
            margin = min(abs(lead) / (0.8 * self.unit), _LARGEST_MARGIN)
            safety = leader_precision * margin**2
        gain = min(_MOST_GAIN, max(_LEAST_GAIN, safety))
        return Batch(pulls, round_up(leader_precision * gain))


class UCBServer(FrugalServer):
    """The server, which plans each batch for the team and shares its pulls out among the agents.

    Attributes:
        anytime: Whether to plan without reading the horizon.
        planner: The rule for the team's next batch.
        is_even: Whether all agents can be relied on to keep up, as on a perfect network.
        pulls_assigned: In an even team, each arm's pulls so far, by which the agents take turns.
        fractions_owed: In an uneven team, the part of a lot that each arm is owed. It carries over
            from agent to agent, so they take turns there too.
        lot_size: In an uneven team, an agent's pulls of an arm come in multiples of this.
        least_pulls: In an uneven team, the fewest team pulls that a challenger gets.
    """

    def __init__(self, agent: FrugalAgent, anytime: bool = False) -> None:
        super().__init__(agent)
        self.anytime = anytime

    def reset(self) -> None:
        """Set up the planner and the agents' turns."""
        super().reset()
        problem = self.problem
        self.planner = Planner(self.width / math.sqrt(problem.n_agents), self.timing.lag)
        self.is_even = not (problem.loss or problem.delay or problem.absence)

        self.pulls_assigned = np.zeros(problem.n_arms, np.int64)
        # The arms start from different fractions, so that their pulls fall to different agents.
        self.fractions_owed = np.arange(problem.n_arms) * _GOLDEN_STEP % 1
        self.lot_size = 1
        self.least_pulls = 0.0

    def plan(self, time: int) -> int:
        """Estimate the means, plan the team's batch and share it out. Return its length."""
        self.estimate()
        means = self.reports.global_means
        leader = self.shared_argmax(means)
        batch = self.planner.plan(means, self.reports.precisions, leader, self.rounds_left(time))

        longest_share = self.share_out(batch.pulls, leader)
        if longest_share == 0 and not self.is_even:
            # The agents who could help are away, if any can, so an early sync would bring nothing.
            return max(batch.leader_rounds, self.problem.outage // 4, time // 8)
        return longest_share + batch.leader_rounds

    def estimate(self) -> None:
        """Update the global means and precisions from the newest reports."""
        if self.is_even:
            self.reports.average()
        else:
            self.reports.pool()

    def rounds_left(self, time: int) -> int:
        """Return R, the number of further rounds to plan for."""
        if self.anytime:
            return 10 * time + 1000
        return self.problem.horizon - time

    def share_out(self, pulls: Floats, leader: int) -> int:
        """Write each agent's share of the team pulls, and the leader, into its plan.

        Return the most pulls that were given to an agent that has reported since the last batch.
        """
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms
        longest_share = 0
        for agent in range(n_agents):
            self.plans[agent, LEADER] = leader
            total = 0
            for arm in range(n_arms):
                share = self.assign_share(agent, arm, pulls[arm]) if pulls[arm] else 0
                self.plans[agent, arm] = self.counts[agent, arm] + share
                total += share
            if self.report_rounds[agent] > self.batch_end:
                longest_share = max(longest_share, total)

        for arm in range(n_arms):
            self.pulls_assigned[arm] += round_up(n_agents * pulls[arm])
        return longest_share

    def assign_share(self, agent: int, arm: int, team_pulls: float) -> int:
        """Return an agent's whole number of pulls, out of an arm's team pulls.

        A fraction of a team pull is a pull by some of the agents. In an uneven team, those who lag
        get more, and so catch up.
        """
        if self.is_even:
            # The pulls are dealt round the agents like cards, from where the last deal stopped.
            n_agents = self.problem.n_agents
            start = self.pulls_assigned[arm] + agent
            end = start + round_up(n_agents * team_pulls)
            return int(end // n_agents - start // n_agents)

        # Each batch closes half of the distance between the agent and the team.
        head_start = self.reports.equivalent_precision(agent, arm) - self.reports.precisions[arm]
        samples_wanted = max(team_pulls, self.least_pulls) - head_start / 2
        self.fractions_owed[arm] += self.pulls_for(max(0.0, samples_wanted)) / self.lot_size
        lots = int(self.fractions_owed[arm])
        self.fractions_owed[arm] -= lots
        return lots * self.lot_size

    def pulls_for(self, samples: float) -> float:
        """Return the pulls that yield this many samples. Only under privacy do they differ."""
        return samples


class FrugalUCB(FrugalAgent):
    """Our own: little regret, in a few dozen syncs, with little need of tuning.

    Args:
        confidence_scale: The factor on the planner's bonuses, whose constants were chosen at 1.
        sigma: The noise scale that the policy assumes. By default it is the problem's.
        anytime: Whether to play without reading the horizon. In round t it then plans as if
            10 t + 1,000 rounds were left.
    """

    integer_bits = 64  # With `anytime`, no count has a known limit.

    def __init__(
        self, confidence_scale: float = 1.0, sigma: float | None = None, anytime: bool = False
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.anytime = validate.flag("anytime", anytime)

    def make_server(self) -> Server:
        """Return the server, which plans every batch."""
        return UCBServer(self, self.anytime)
