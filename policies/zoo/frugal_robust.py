"""Frugal-robust: Frugal-UCB (frugal_ucb.py) for liars and heavy tails.

The algorithm is our own, and has no regret theorem. Up to f agents may lie. At each sync the server
takes each agent's residuals d_m = (x[i,m] - c_m) / sigma from a centre c, with weights
w_m = 1 / (tau^2 + 1 / n[i,m]) and tau^2 the median agent's spread (frugal/reports.py), and measures

    distance = sum_m w_m d_m^2,    reversal = -sum_m w_m d_m e_m / sqrt(sum_m w_m e_m^2)

where e is c less its average. The reversal is large for an agent that talks the good arms down and
the poor ones up. With the medians as the centre, the server sets the f worst agents aside. With the
mean of the rest as the centre, it then leaves out up to f, if an honest agent would rarely have so
much of either measure. A liar who stays within the honest spread cannot be told apart, and moves
the means by its share of that spread. Half of the agents or more cannot be resisted.

Against heavy tails, an agent clips each reward to a window around the arm's mean so far. The window
starts at the median of the first three, and widens with the count so that the bias goes to 0. If an
agent's mean stands out and rests on fewer than three rewards, the server has it bring them up to
three.

Sent: as frugal-ucb.

The notation is that of policies/zoo/__init__.py.
"""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym import Problem
from fmab_gym.arrays import Floats, Info
from policies import Server
from policies.toolkit import ANY_LINKS, validate
from policies.zoo.frugal.protocol import FrugalAgent
from policies.zoo.frugal_ucb import UCBServer

_FIRST_REWARDS = 3  # The window starts at the median of this many. `learn` is written for three.
_OUTLIER_ERRORS = 3  # A mean stands out if it is this many standard errors from the global one.

# These limits keep the arithmetic finite, with no noise or no samples, and whatever a liar sends.
_TINY_NOISE = 1e-50
_TINY_LENGTH = 1e-200
_TINY_INFORMATION = 1e-30
_LARGEST_RESIDUAL = 1e50
_LARGEST_SPREAD = 1e12


class Deviation(NamedTuple):
    """How far one agent's means are from a centre.

    Attributes:
        distance: The weighted sum of its squared residuals.
        reversal: How strongly its residuals go against the centre's ranking, in standard errors.
        spread: The tau^2 at which its residuals would be ordinary.
    """

    distance: float
    reversal: float
    spread: float


class RobustServer(UCBServer):
    """Frugal-UCB's server, which leaves out the agents whose means are far from the others'.

    Attributes:
        most_liars: The most agents that it leaves out, which is always fewer than half.
    """

    def __init__(self, agent: "FrugalRobust") -> None:
        super().__init__(agent)
        liars = agent.problem.liars if agent.f is None else agent.f
        self.most_liars = min(liars, (agent.problem.n_agents - 1) // 2)

    def reset(self) -> None:
        """Treat the team as uneven, since only the weighted estimate can leave agents out."""
        super().reset()
        self.is_even = False

    def estimate(self) -> None:
        """Choose which agents to trust, and estimate the global means from those."""
        reports = self.reports
        has_reported = self.report_rounds > 0
        if self.most_liars > 0 and sum(has_reported) > 2:
            # The first pass sets the worst agents aside, for a centre that liars cannot move far.
            medians = np.zeros(self.problem.n_arms)
            for arm in range(len(medians)):
                medians[arm] = np.median(reports.means[:, arm][has_reported])
            self.exclude_suspects(medians, threshold=0.0)
            reports.pool()

            # The second starts anew from that centre, and leaves out only those who look dishonest.
            self.exclude_suspects(reports.global_means, threshold=1.0)
        reports.pool()

    def plan(self, time: int) -> int:
        """Plan as usual, and ask for three samples where a mean of fewer stands out."""
        length = super().plan(time)

        reports = self.reports
        for agent in range(self.problem.n_agents):
            for arm in range(self.problem.n_arms):
                residual = abs(reports.means[agent, arm] - reports.global_means[arm])
                weight = reports.weight(agent, arm)
                stands_out = residual * math.sqrt(weight) > _OUTLIER_ERRORS * self.noise
                if stands_out and self.counts[agent, arm] < _FIRST_REWARDS:
                    self.plans[agent, arm] = max(self.plans[agent, arm], _FIRST_REWARDS)
        return length

    def exclude_suspects(self, centre: Floats, threshold: float) -> None:
        """Trust all agents but the `most_liars` most suspect, of those above the threshold.

        An agent's suspicion is the larger of its two measures, each scaled so that an honest agent
        rarely exceeds 1.
        """
        reports = self.reports
        n_agents, n_arms = self.counts.shape

        # The median agent's spread is one that the liars cannot inflate.
        spreads = np.zeros(n_agents)
        for agent in range(n_agents):
            spreads[agent] = self.deviation(agent, centre, reports.spread).spread
        spread = max(0.0, np.median(spreads[self.report_rounds > 0]))

        # An honest agent passes either limit with a chance below e^-level. Its distance is
        # chi-squared with M degrees of freedom, and its reversal is standard normal.
        level = 2.2 * math.log(n_agents)
        distance_limit = n_arms + 2 * math.sqrt(n_arms * level) + 2 * level
        squared_reversal_limit = 2 * level

        suspicions = np.zeros(n_agents)
        for agent in range(n_agents):
            deviation = self.deviation(agent, centre, spread)
            signed_square = deviation.reversal * abs(deviation.reversal)
            suspicions[agent] = max(
                deviation.distance / distance_limit, signed_square / squared_reversal_limit
            )
            reports.trusted[agent] = True

        for _ in range(self.most_liars):
            worst = self.argmax(suspicions)
            if suspicions[worst] > threshold:
                suspicions[worst] = 0.0
                reports.trusted[worst] = False

    def deviation(self, agent: int, centre: Floats, spread: float) -> Deviation:
        """Measure how far an agent's means are from a centre, if tau^2 is `spread`."""
        centre_average = sum(centre) / len(centre)
        noise = self.noise + _TINY_NOISE

        distance = 0.0
        opposition = 0.0
        squared_length = _TINY_LENGTH
        excess = 0.0
        information = _TINY_INFORMATION
        for arm in range(len(centre)):
            samples = self.reports.samples[agent, arm]
            weight = samples / (1 + spread * samples)
            residual = (self.reports.means[agent, arm] - centre[arm]) / noise
            residual = min(max(residual, -_LARGEST_RESIDUAL), _LARGEST_RESIDUAL)

            # distance = sum_m w_m d_m^2
            distance += weight * residual**2

            # reversal = -sum_m w_m d_m e_m / sqrt(sum_m w_m e_m^2)
            advantage = centre[arm] - centre_average
            opposition -= weight * residual * advantage
            squared_length += weight * advantage**2

            # If tau^2 is right, (weight * residual)^2 has the mean `weight`. The excess over that,
            # divided by the information, is the correction to tau^2.
            excess = excess + (weight * residual) ** 2 - weight
            information += weight**2

        reversal = opposition / math.sqrt(squared_length)
        own_spread = min(spread + excess / information, _LARGEST_SPREAD)
        return Deviation(distance, reversal, own_spread)


class FrugalRobust(FrugalAgent):
    """Our own: frugal-ucb that leaves out far-off agents and clips far-off rewards.

    Args:
        confidence_scale: The factor on the planner's bonuses, whose constants were chosen at 1.
        sigma: The noise scale that the policy assumes. By default it is the problem's.
        f: How many agents may lie. By default it is the problem's `liars`. Fewer than half of the
            agents are ever left out.
    """

    made_for = (*ANY_LINKS, "liars", "heavy tails")
    sees_each_reward = True

    def __init__(
        self, confidence_scale: float = 1.0, sigma: float | None = None, f: int | None = None
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.f = None if f is None else validate.whole("f", f, least=0)

    def concerns(self, problem: Problem) -> list[str]:
        """Return the usual warnings, and one more if half of the agents or more lie."""
        concerns = super().concerns(problem)
        if 2 * problem.liars >= problem.n_agents:
            concerns.append("it needs an honest majority")
        return concerns

    def make_server(self) -> Server:
        """Return the server, which chooses whom to trust and plans every batch."""
        return RobustServer(self)

    def reset(self) -> None:
        """Start with no rewards."""
        super().reset()
        n_arms = self.problem.n_arms
        self.clipped_means = np.zeros(n_arms)
        self.n_rewards = np.zeros(n_arms, np.int64)
        self.first_rewards = np.zeros((n_arms, _FIRST_REWARDS))

    def learn(self, arm: int, reward: float) -> None:
        """Add a reward to its arm's mean, clipped to the window once there is one."""
        self.n_rewards[arm] += 1
        count = self.n_rewards[arm]
        first = self.first_rewards[arm]
        if count <= _FIRST_REWARDS:
            first[count - 1] = reward
        else:
            reward = self.clipped(reward, self.clipped_means[arm], count)
        self.clipped_means[arm] += (reward - self.clipped_means[arm]) / count

        # The first rewards went in unclipped. Now they are clipped around their median instead.
        if count == _FIRST_REWARDS:
            lower = min(first[0], first[1])
            upper = max(first[0], first[1])
            median = max(lower, min(upper, first[2]))
            total = 0.0
            for first_reward in first:
                total += self.clipped(first_reward, median, count)
            self.clipped_means[arm] = total / _FIRST_REWARDS

    def clipped(self, reward: float, centre: float, count: int) -> float:
        """Return a reward clipped to within sigma (2 + sqrt(count) / 20) of a centre."""
        radius = self.noise * (2 + math.sqrt(count) / 20)
        return float(min(max(reward, centre - radius), centre + radius))

    def upload(self, obs: Info) -> None:
        """Report the means of the clipped rewards, and the counts."""
        self.send_report(self.clipped_means, obs["counts"], kind=0)
