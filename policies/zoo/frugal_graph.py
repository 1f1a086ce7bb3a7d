"""Frugal-graph: Frugal-UCB with no server, on sums that travel along a spanning tree.

The algorithm is our own, and has no regret theorem. All agents derive the same shallow spanning
tree from the graph. Each edge of the tree, which the code calls a branch, splits the agents into
two sides. Across it an agent sends a summary of its own side, which is 2M + 1 numbers:

    the M sums of x[i,m] / sigma,    the M sums of 1 / n[i,m],    the number of agents

On the path a - b - c, for example, b sends c the sum of its own numbers and a's. An agent's own
numbers and the summaries that it receives together cover the team, and give it the global means and
precisions, a few hops old. It runs the planner on those itself (frugal_ucb.py), and brings its own
counts up to the precisions that it calls for. Nobody waits for anybody.

Sent: 2M values of 32 bits and a count across an edge of the tree, when that side has new samples
(of the leader, a quarter more), and at most every t / 100 rounds. Messages are reliable or, where
agents can be away, repeated.

The notation is that of policies/zoo/__init__.py.
"""

import math

import numpy as np

from fmab_gym.arrays import Floats, Info
from policies import Message
from policies.toolkit import ANY_LINKS, ConfidenceAgent, bounded, mean_delay, spanning_tree
from policies.zoo.frugal_ucb import Planner

N_AGENTS = -1  # This is the position of the number of agents in a summary.

# A summary is news if an arm's sum of 1 / n is below this share of the one last sent.
_NEWS_SHARE = 0.999
_LEADER_NEWS_SHARE = 0.8

# The fractional parts of these two numbers' multiples spread evenly over [0, 1).
_AGENT_STEP = 0.618
_ARM_STEP = 0.414

_LEAST_SUCCESS = 1e-3  # Every message may be lost, but the chance of success is a divisor.
_LARGEST_PRECISION = 1e15  # This keeps precisions finite, whatever a liar sends.


class FrugalGraph(ConfidenceAgent):
    """Our own: frugal-ucb with no server, on sums that travel along a spanning tree.

    Args:
        confidence_scale: The factor on the planner's bonuses, whose constants were chosen at 1.
        sigma: The noise scale that the policy assumes. By default it is the problem's.
    """

    communication = "neighbours"
    made_for = ANY_LINKS

    def reset(self) -> None:
        """Find this agent's branches of the tree, and set up its own planner."""
        problem = self.problem
        n_arms = problem.n_arms
        tree, depth = spanning_tree(problem.graph)
        self.branches = tree.neighbours(self.index).copy()

        # These hold the newest summary in each direction of each branch, and when it was sent.
        n_branches = len(self.branches)
        summary_size = 2 * n_arms + 1
        self.summaries_in = np.zeros((n_branches, summary_size))
        self.summaries_out = np.zeros((n_branches, summary_size))
        self.rounds_in = np.zeros(n_branches, np.int64)
        self.rounds_out = np.zeros(n_branches, np.int64)

        self.total = np.zeros(summary_size)  # This is the summary of all agents that it knows of.
        self.unit = self.noise or 1.0  # Means are summed in this unit.
        self.leader = -1

        # The lag is the time that news takes over half of the tree's depth.
        success = max(_LEAST_SUCCESS, (1 - problem.loss) * (1 - problem.link_failure))
        rounds_per_hop = mean_delay(problem) + 1 / success
        lag = depth / 2 * rounds_per_hop
        self.planner = Planner(self.width / self.unit / math.sqrt(problem.n_agents), lag)

        # A fraction of a team pull falls to the agents whose turn it is. Each agent adds its own
        # offset from [0, 1) before it rounds down, so about that fraction of them round up.
        self.turns = (self.index * _AGENT_STEP + np.arange(n_arms) * _ARM_STEP) % 1

    def talk(self, obs: Info) -> None:
        """Send this side's summary across each branch for which it is news, or is overdue."""
        self.add_up(obs)

        this_round = obs["time"] + 1
        pause = self.pause(obs)
        # Where agents can be away, messages are not reliable, and are repeated after a silence.
        repeats = self.problem.absence > 0
        longest_silence = max(self.problem.outage // 4, 2 * pause)

        for branch in range(len(self.branches)):
            silence = this_round - self.rounds_out[branch]
            if silence < pause:
                continue

            summary = self.total - self.summaries_in[branch]
            is_overdue = repeats and silence > longest_silence
            if is_overdue or self.is_news(summary, self.summaries_out[branch]):
                self.send(self.branches[branch], summary, bits=32, reliable=not repeats)
                self.rounds_out[branch] = this_round
                for k in range(len(summary)):
                    self.summaries_out[branch, k] = summary[k]

    def pause(self, obs: Info) -> int:
        """Return the least rounds between two messages on a branch, and the longest hold."""
        return 1 + int(obs["time"]) // 100

    def is_news(self, summary: Floats, last_sent: Floats) -> bool:
        """Return whether a summary has enough new samples, or other agents, to be worth sending."""
        n_arms = self.problem.n_arms
        for arm in range(n_arms):
            share = _LEADER_NEWS_SHARE if arm == self.leader else _NEWS_SHARE
            if summary[n_arms + arm] < share * last_sent[n_arms + arm]:
                return True
        return bool(summary[N_AGENTS] != last_sent[N_AGENTS])

    def receive(self, message: Message, obs: Info) -> None:
        """Keep the summary of a branch's other side, unless a newer one has already come."""
        branch = np.searchsorted(self.branches, message.sender)
        if message.round > self.rounds_in[branch]:
            self.rounds_in[branch] = message.round
            for k in range(len(self.total)):
                self.summaries_in[branch, k] = bounded(message.values[k])

    def add_up(self, obs: Info) -> None:
        """Set `total` to the agent's own numbers plus the summaries from all its branches."""
        n_arms = self.problem.n_arms
        for arm in range(n_arms):
            self.total[arm] = obs["means"][arm] / self.unit
            self.total[n_arms + arm] = 1 / obs["counts"][arm]
        self.total[N_AGENTS] = 1.0

        for branch in range(len(self.branches)):
            for k in range(len(self.total)):
                # Only the sums of means may be negative, whatever a liar sends.
                value = self.summaries_in[branch, k]
                self.total[k] += value if k < n_arms else abs(value)

    def act(self, obs: Info, info: Info) -> int:
        """Plan for the team, and pull a challenger that lacks this agent's share, or the leader."""
        self.add_up(obs)
        n_arms = self.problem.n_arms
        n_known = self.total[N_AGENTS]
        means = self.total[:n_arms] / n_known
        self.leader = self.argmax(means)

        # The known agents' harmonic mean counts are worth less to the team while some are unknown.
        mean_counts = np.minimum(n_known / self.total[n_arms:N_AGENTS], _LARGEST_PRECISION)
        share_known = min(1.0, n_known / self.problem.n_agents)
        rounds_left = self.problem.horizon - obs["time"]
        pulls = self.planner.plan(means, mean_counts * share_known, self.leader, rounds_left).pulls

        # The turns rotate slowly, so that no fraction of a pull is left unmade for ever.
        rotation = obs["time"] / (8 * (1 + self.planner.lag))
        for arm in range(n_arms):
            turn = (self.turns[arm] + rotation) % 1
            target = int(mean_counts[arm] + pulls[arm] * share_known + turn)
            missing = target - obs["counts"][arm]
            if pulls[arm] and missing > 0:
                self.hold(min(missing, self.pause(obs)) - 1)
                return arm

        self.hold(self.pause(obs) - 1)
        return self.leader
