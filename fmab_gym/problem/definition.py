"""The facts that a policy may know (`Problem`), and the true means that it may not (`Instance`)."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from fmab_gym.arrays import Bools, Floats, Ints, read_only
from fmab_gym.problem.graph import Graph

IDLE = -1
"""The action that pulls no arm. It is allowed only under the objective "identify"."""

ON_DEMAND = "on-demand"
"""The `sync_period` under which agents report when they choose."""

# These fields say how to read the rewards' numbers, and have no effect on the dynamics.
_UNIT_FIELDS = ("lower_is_better", "is_built_in")


@dataclass(frozen=True, eq=False)
class Problem:
    """The public facts of a run: all that a policy may know before it pulls an arm.

    N agents face the same M arms for T rounds. Agent i's reward from arm m has the local mean
    `mu[i,m]`, and the arm's global mean `mu_m` is the average of those over the agents. A problem
    has the sizes, the rules and the rates of the faults. No true mean, and no draw of a fault, can
    be reached from it.

    The environment builds the problem from its options, most of which have the same names as the
    fields. A policy reads it as `self.problem`, and a Gymnasium loop as `env.unwrapped.problem`.
    Read the latter after `reset`, which draws a random graph or random arm sets. A problem is
    immutable and hashable, and two are equal if all their fields are.

    Attributes:
        n_agents: The number of agents, N.
        n_arms: The number of arms, M, which are numbered from 0.
        horizon: The number of rounds, T.
        sync_period: The number of rounds between the server's broadcasts, E, or "on-demand" if
            agents report when they choose.
        distribution: The name of the rewards' distribution: "gaussian", "bernoulli", "empirical"
            for resampled data, a spec such as "student-t,df=3", or that of a SciPy distribution.
        noise: The scale that confidence widths should use. It is the rewards' standard deviation,
            or the root mean square of `agent_noise` if agents differ. For data it is the pooled
            within-cell deviation, and for other Bernoulli rewards it is 0.5 by default.
        alpha: The personalisation, from 0 to 1. Agent i's objective for arm m is
            `alpha * mu[i,m] + (1 - alpha) * mu_m`.
        warm_start: Whether each agent gets one free sample of each of its arms before round 1,
            after which the server broadcasts. Those pulls are in the counts but not in the regret.
        graph: Which agents are neighbours, for policies that send messages along edges.
        loss: The probability that a message is lost on its way to a receiver.
        delay: The rounds that a message takes, or a spec of their distribution, such as
            "geometric,mean=10" or "uniform,low=0,high=9".
        link_failure: The probability that an edge of the graph is down, both ways, in a round.
            Links to the server are not edges.
        absence: The probability that an agent is away for a block of `outage` rounds, in which it
            does not pull, send or receive. If agents differ, it is the mean of `agent_absence`.
        outage: The number of rounds in such a block. It is 1 if nobody is ever absent.
        liars: The number of dishonest agents. The objective and the regret are the honest ones'.
        attack: What the liars do, or None if there are none. Under "flip,strength=10" they get
            rewards that reverse the arms' order, and under "garble" they send huge or NaN values.
            A function is given each of their messages, and returns the values to send instead.
        message_bits: The most bits that a message's values are sent with: 64, 32 or 16.
        changes: How many times the means change during the run. The rounds are not public.
        agent_noise: Each agent's standard deviation, or None if they are all `noise`.
        weights: The agents' weights in the global mean, or None if they are equal. They are either
            N numbers that sum to 1, or an N x N matrix whose column i sums to 1 and gives the
            global mean in agent i's objective.
        objective: Either "regret", or "identify" if the aim is to name the best arm.
        delta: The probability of a wrong answer that "identify" allows, or None under "regret".
        server: Whether there is a server. Without one there is no periodic broadcast, and reports
            on demand go to the neighbours.
        upload_cost: What an upload costs, in units of regret. An upload is all that one agent sends
            to one receiver in one round.
        arm_sets: An N x M mask of the arms that each agent may pull, or None if every agent may
            pull every arm. An arm's global mean is over the agents that hold it.
        activity: The probability that an agent gets to pull in a round. One that does not can still
            send and receive. If agents differ, it is the mean of `agent_activity`.
        agent_activity: Each agent's activity, or None if they are all `activity`.
        agent_absence: Each agent's absence, or None if they are all `absence`.
        lower_is_better: Whether the user's own numbers are costs. A higher reward is still better:
            a policy gets the costs negated or, if they are Bernoulli, subtracted from 1.
        is_built_in: Whether the scenario is one of the package's own, so that the rewards are on
            its published scale.

    Examples:
        >>> import gymnasium as gym
        >>> import fmab_gym
        >>> env = gym.make("FMAB-v0", n_agents=4, n_arms=3, horizon=100, graph="ring", loss=0.1)
        >>> problem = env.unwrapped.problem
        >>> problem.n_agents, problem.n_arms, problem.horizon
        (4, 3, 100)
        >>> problem.loss
        0.1
        >>> problem.graph.neighbours(0).tolist()
        [1, 3]
    """

    n_agents: int
    n_arms: int
    horizon: int
    sync_period: Any
    distribution: str
    noise: float
    alpha: float
    warm_start: bool
    graph: Graph
    loss: float = 0.0
    delay: int | str = 0
    link_failure: float = 0.0
    absence: float = 0.0
    outage: int = 1
    liars: int = 0
    attack: str | Callable[..., Any] | None = None
    message_bits: int = 64
    changes: int = 0
    agent_noise: Floats | None = None
    weights: Floats | None = None
    objective: str = "regret"
    delta: float | None = None
    server: bool = True
    upload_cost: float = 0.0
    arm_sets: Bools | None = None
    activity: float = 1.0
    agent_activity: Floats | None = None
    agent_absence: Floats | None = None
    lower_is_better: bool = False
    is_built_in: bool = False

    @cached_property
    def holders(self) -> Ints:
        """The number of agents that hold each arm. Without `arm_sets`, it is N for every arm."""
        if self.arm_sets is None:
            return read_only(np.full(self.n_arms, self.n_agents))
        holders: Ints = self.arm_sets.sum(axis=0)
        return read_only(holders)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Any, ...]:
        """Return the fields' values in a form that can be hashed, with arrays as their bytes."""
        values = fields_of(self).values()
        return tuple(
            value.tobytes() if isinstance(value, np.ndarray) else value for value in values
        )


def fields_of(problem: Problem) -> dict[str, Any]:
    """Return a problem's fields by name. Unlike `dataclasses.asdict`, this copies nothing."""
    return {field.name: getattr(problem, field.name) for field in fields(problem)}


def period_of(problem: Problem) -> int:
    """Return the rounds between reports to the server, or 0 if agents report on demand."""
    return 0 if problem.sync_period == ON_DEMAND else int(problem.sync_period)


def held_arms(problem: Problem) -> Bools:
    """Return the N x M mask of the arms that each agent holds, even if there are no `arm_sets`."""
    if problem.arm_sets is None:
        return np.broadcast_to(True, (problem.n_agents, problem.n_arms))
    return problem.arm_sets


def optional_fields(problem: Problem) -> dict[str, Any]:
    """Return the fields that have a default and differ from it, except those that give units."""
    changed = {}
    for field in fields(problem):
        if field.default is MISSING or field.name in _UNIT_FIELDS:
            continue
        value = getattr(problem, field.name)
        if isinstance(value, np.ndarray) or value != field.default:
            changed[field.name] = value
    return changed


def with_units_of(original: Problem, problem: Problem) -> Problem:
    """Return `problem` with the `lower_is_better` and `is_built_in` of `original`.

    A problem that is rebuilt from the original's means would otherwise lose them.
    """
    units = {name: getattr(original, name) for name in _UNIT_FIELDS}
    return replace(problem, **units)


@dataclass(frozen=True, eq=False)
class Instance:
    """One draw of a scenario, with the true means that a policy must not see.

    Attributes:
        problem: The public facts, with this draw's graph and arm sets.
        segments: The local means for each stretch of rounds between changes (changes + 1, N, M).
        change_rounds: The rounds that are played before each segment after the first.
        arm_order: The shuffle of the arms. Arm m is column `arm_order[m]` of the unshuffled means.
    """

    problem: Problem
    segments: Floats
    change_rounds: Ints
    arm_order: Ints

    @property
    def local_means(self) -> Floats:
        """The N x M local means in the first round."""
        means: Floats = self.segments[0]
        return means
