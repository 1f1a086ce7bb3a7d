"""Frugal-personal: Frugal-UCB for any alpha or weights, with agents that pull for each other.

The algorithm is our own, and has no regret theorem. With w[j,i] the weight of agent j's means in
agent i's objective, that objective is w[i,i] times i's own mean, plus the others' part. The server
sends the agent that part. It also sends the agents' centre, with the samples that it is worth as a
guess at the agent's own mean (frugal/reports.py). The agent then plans as a team of one, with
u = w[i,i] sigma (frugal_ucb.py).

Agents also pull for each other. If agent i's leader is ahead of a rival by z standard errors s,
with R rounds left, a unit less of variance in the rival is worth V[i,m] = R phi(z / 0.6) / 2s to
it, and 0.4 of that in the leader. Here phi is the standard normal density. So the server has agent
j bring its count, at most four times over, up to

    1.2 sigma sqrt(sum_{i != j} w[j,i]^2 V[i,m] / (j's own gap + s))

Sent: whenever t has grown by a sixth, M means and M counts up, and 3M values and M + 2 integers
down.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym.arrays import Floats, Info
from policies import Message, Server
from policies.toolkit import ANY_LINKS, ObjectiveWeights, bounded, own_weight
from policies.zoo.frugal.protocol import FrugalAgent, FrugalServer
from policies.zoo.frugal_ucb import Planner, round_up

# These are the rows of the estimates that go with a plan. Each row has a value for each arm.
OTHERS_PART, CENTRE, CENTRE_SAMPLES = range(3)
N_ROWS = 3

_FARTHEST_RIVAL = 5  # An arm that is this many standard errors behind has a V of 0.
_MOST_GROWTH = 4  # The server asks for at most this many times an agent's count.
_EXTRA_SAMPLES = 0.5  # This keeps the variance of a mean with no samples finite.
_TINY_COST = 1e-100  # This keeps a cost above 0 where there is no noise, since it is a divisor.
_MOST_SAMPLES = 1e15  # This limits the centre's worth, whatever a liar sends.


class PersonalServer(FrugalServer):
    """The server, which tells each agent of the others' means, and what to pull for their sake.

    Attributes:
        weights: The weights w[j,i] of the agents' objectives.
        estimates: For each agent, the three rows that go with its plan.
    """

    def reset(self) -> None:
        """Read the objectives' weights."""
        super().reset()
        self.weights = ObjectiveWeights(self.problem)
        self.estimates = np.zeros((self.problem.n_agents, N_ROWS, self.problem.n_arms))

    def send_plan(self, agent: int) -> None:
        """Send an agent its plan, with its three rows of estimates."""
        self.send_plan_with(agent, self.estimates[agent].ravel(), kind=0)

    def plan(self, time: int) -> int:
        """Set the counts that each agent should reach for the others. Return the batch's length."""
        n_agents, n_arms = self.counts.shape
        rounds_left = self.problem.horizon - time
        mixed, variances = self.estimate_objectives()

        # First find what less variance in each arm is worth to each agent, and what a pull costs.
        values = np.zeros((n_arms, n_agents))
        costs = np.zeros((n_arms, n_agents))
        for agent in range(n_agents):
            leader = self.argmax(mixed[agent])
            for arm in range(n_arms):
                gap = mixed[agent, leader] - mixed[agent, arm]
                error = self.width * math.sqrt(variances[agent, leader] + variances[agent, arm])
                costs[arm, agent] = gap + error + _TINY_COST
                if arm != leader and gap < _FARTHEST_RIVAL * error:
                    # V[i,m] = R phi(z / 0.6) / 2s,    and 0.4 of that in the leader
                    density = math.exp(-((gap / (0.6 * error)) ** 2) / 2) / math.sqrt(2 * math.pi)
                    values[arm, agent] = rounds_left * density / (2 * error)
                    values[leader, agent] += 0.4 * values[arm, agent]

        # Then weigh what each agent's pulls are worth to the others against their cost to it.
        for arm in range(n_arms):
            value_to_all = self.weights.spread(values[arm])
            for agent in range(n_agents):
                value_to_itself = self.weights.own(agent) ** 2 * values[arm, agent]
                value_to_others = max(0.0, value_to_all[agent] - value_to_itself)
                # 1.2 sigma sqrt(sum_{i != j} w[j,i]^2 V[i,m] / (j's own gap + s))
                wanted = 1.2 * self.width * math.sqrt(value_to_others / costs[arm, agent])
                self.plans[agent, arm] = int(min(wanted, _MOST_GROWTH * self.counts[agent, arm]))

        # The next sync comes when t has grown by a sixth.
        return max(2, time // 6)

    def estimate_objectives(self) -> tuple[Floats, Floats]:
        """Fill in `estimates`, and return each agent's mixed means and their variances.

        Both results are N x M, and the variances are in units of sigma^2.
        """
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms
        reports = self.reports
        reports.pool()

        mixed = np.zeros((n_agents, n_arms))
        variances = np.zeros((n_agents, n_arms))
        for arm in range(n_arms):
            # Each agent's mean is shrunk towards the centre, which counts as some further samples.
            centre = reports.global_means[arm]
            centre_samples = 1 / (reports.spread + 1 / reports.total_weights[arm])
            samples = reports.samples[:, arm]
            means = centre + (reports.means[:, arm] - centre) * samples / (samples + centre_samples)

            arm_means = self.weights.mix(means, power=1)
            arm_variances = self.weights.mix(1 / (samples + _EXTRA_SAMPLES), power=2)
            for agent in range(n_agents):
                mixed[agent, arm] = arm_means[agent]
                variances[agent, arm] = arm_variances[agent]

                own_part = self.weights.own(agent) * means[agent]
                self.estimates[agent, OTHERS_PART, arm] = arm_means[agent] - own_part
                self.estimates[agent, CENTRE, arm] = centre
                self.estimates[agent, CENTRE_SAMPLES, arm] = centre_samples
        return mixed, variances


class FrugalPersonal(FrugalAgent):
    """Our own: frugal-ucb for any alpha or weights, with agents pulling for each other.

    Args:
        confidence_scale: The factor on the planner's bonuses, whose constants were chosen at 1.
        sigma: The noise scale that the policy assumes. By default it is the problem's.
    """

    made_for = (*ANY_LINKS, "alpha", "weights")

    def make_server(self) -> Server:
        """Return the server, which relays the others' part and asks for pulls on their behalf."""
        return PersonalServer(self)

    def reset(self) -> None:
        """Set up the agent's own planner, for a team of one that has no lag."""
        super().reset()
        self.own_weight = own_weight(self.problem, self.index)
        self.planner = Planner(self.own_weight * self.width, lag=0.0)
        self.estimates = np.zeros((N_ROWS, self.problem.n_arms))
        self.own_batch_end = 0

    def on_plan(self, message: Message, obs: Info) -> None:
        """Keep the server's estimates, and end the own batch so that it is planned anew."""
        n_arms = self.problem.n_arms
        for k in range(len(message.values)):
            self.estimates[k // n_arms, k % n_arms] = bounded(message.values[k])
        self.own_batch_end = 0

    def act(self, obs: Info, info: Info) -> int:
        """Plan another own batch if the last is over, and make its pulls and the server's."""
        if obs["time"] >= self.own_batch_end:
            self.plan_own_batch(obs)
        return self.follow_plan(obs, min(self.report_at, self.own_batch_end))

    def plan_own_batch(self, obs: Info) -> None:
        """Choose the leader by the agent's own objective, and raise its challengers' targets."""
        counts = obs["counts"]
        centre = self.estimates[CENTRE]
        samples = counts + np.minimum(np.abs(self.estimates[CENTRE_SAMPLES]), _MOST_SAMPLES)
        means = centre + (obs["means"] - centre) * counts / samples
        mixed = self.own_weight * means + self.estimates[OTHERS_PART]

        self.leader = self.argmax(mixed)
        rounds_left = self.problem.horizon - obs["time"]
        batch = self.planner.plan(mixed, samples, self.leader, rounds_left)

        length = batch.leader_rounds
        for arm in range(len(counts)):
            self.targets[arm] = max(self.targets[arm], counts[arm] + round_up(batch.pulls[arm]))
            length += self.targets[arm] - counts[arm]
        self.own_batch_end = obs["time"] + length
