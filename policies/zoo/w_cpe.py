"""W-CPE: phased elimination for weighted objectives, with each phase's cheapest allocation.

Source: Reda, Vakili and Kaufmann, "Near-Optimal Collaborative Learning in Bandits", NeurIPS 2022.
This file rests on the authors' code, and for regret on Shidani and Vakili's W-CPE-Reg, which has
delta = 1 / T.

Agent i wants the best arm by y[i,m] = sum_j w[j,i] x[j,m]. With v an arm's N counts, the threshold
beta is one of

    heuristic:    beta(v) = 2 log((1 + log sum(v)) / delta)
    theoretical:  beta(v) = 2 (N c(log(N M / delta) / N) + 2 sum_j log(4 + log v_j))
    c(y) = min over 1/2 < l < 1 of (2l - 2l log(4l) + log zeta(2l) - log(1 - l) / 2 + y) / l

D[i,m] is the gap that agent i tries to resolve next. Start with one sample each and D[i,m] = 1. In
each phase, for each arm that is active for anyone, find the allocation tau of least sum with
sum_j w[j,i]^2 / tau_j <= D[i,m]^2 for all i, and pull up to the least counts with
n[j,m] >= tau_j beta(n[:,m]). Then, with

    Omega[i,m] = sigma sqrt(beta(n[:,m]) sum_j w[j,i]^2 / n[j,m])

agent i keeps the arms whose y + Omega is at least its largest active y - Omega, and halves D on
them if more than one is left. All stop when each has one. The server does all of this arithmetic.

Sent: in each phase, M counts and an arm down, and M means up. On faulty links all is sent reliably,
and an agent that waits is idle, or pulls its best arm so far.

Departures: tau comes from a fixed-point iteration, not a solver. Under regret, the pulls made while
waiting improve the means but are not counted in n.

The notation is that of policies/zoo/__init__.py.
"""

import math
from functools import lru_cache

import numpy as np

from fmab_gym.arrays import Floats, Info
from policies import SERVER, Message, Server
from policies.toolkit import ObjectiveWeights, among, has_reached, validate
from policies.zoo.identifying import IdentifyingAgent

EXPLORE, STOP = range(2)  # These are the kinds of the server's messages.

_ALLOCATION_STEPS = 500  # The fixed-point iteration for tau takes this many steps.
_COUNT_STEPS = 30  # The one for the counts takes this many.
_MOST_PULLS = 2.0**42  # This is past any horizon, and far short of an overflow.
_TINY = 1e-200  # This keeps tau above 0 for an agent that has no weight, since tau is a divisor.
_LOWEST_MEAN = -1e300  # This stands for a mean that a liar has made infinite or NaN.


@lru_cache
def calibration(y: float) -> float:
    """Return c(y), the calibration function in the theoretical threshold."""
    from scipy.optimize import minimize_scalar
    from scipy.special import zeta

    def bound(x: float) -> float:
        # (2l - 2l log(4l) + log zeta(2l) - log(1 - l) / 2 + y) / l,    at l = x
        terms = 2 * x - 2 * x * math.log(4 * x) + math.log(zeta(2 * x)) - math.log(1 - x) / 2
        return (terms + y) / x

    return float(minimize_scalar(bound, bounds=(0.5, 1), method="bounded").fun)


class WCPEServer(Server):
    """The server, which keeps every agent's active set and tells each what to pull."""

    def __init__(self, width: float, delta: float, is_heuristic: bool) -> None:
        self.width = width
        self.delta = delta
        self.is_heuristic = is_heuristic

    def reset(self) -> None:
        """Start with every arm active for every agent, one sample each, and D = 1."""
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms
        self.weights = ObjectiveWeights(self.problem)
        self.active = np.ones((n_agents, n_arms), np.bool_)
        self.best_arms = np.full(n_agents, -1)
        self.n_reports = 0

        # These are n, D and x. They are indexed by arm first, since the work goes arm by arm.
        self.counts = np.ones((n_arms, n_agents))
        self.gaps = np.ones((n_arms, n_agents))
        self.means = np.ones((n_arms, n_agents))

        # The theoretical threshold has the constant term N c(log(N M / delta) / N).
        y = math.log(n_agents * n_arms / self.delta) / n_agents
        self.offset = 0.0 if self.is_heuristic else n_agents * calibration(y)

    def receive(self, message: Message) -> None:
        """Keep an agent's means."""
        for arm in range(self.problem.n_arms):
            self.means[arm, message.sender] = message.values[arm]
        self.n_reports += 1

    def talk(self, time: int) -> None:
        """At the start, and whenever all have reported, send the next phase's plans or stop."""
        if time == 0 or self.n_reports == self.problem.n_agents:
            self.n_reports = 0
            goes_on = True
            if time > 0:
                goes_on = self.eliminate()

            for arm in range(self.problem.n_arms):
                if goes_on and sum(self.active[:, arm]) > 0:
                    self.raise_counts(self.counts[arm], self.allocation(self.gaps[arm]))
            self.send_plans(EXPLORE if goes_on else STOP)

        self.hold(self.problem.horizon)

    def send_plans(self, kind: int) -> None:
        """Send each agent the M counts that it should reach, followed by its best arm so far."""
        plan = np.zeros(self.problem.n_arms + 1, np.int64)
        for agent in range(self.problem.n_agents):
            for arm in range(self.problem.n_arms):
                plan[arm] = self.counts[arm, agent]
            plan[-1] = self.best_arms[agent]
            self.send(agent, integers=plan, kind=kind, reliable=True)

    def beta(self, counts: Floats) -> float:
        """Return the threshold beta for one arm's N counts."""
        if self.is_heuristic:
            # 2 log((1 + log sum(v)) / delta)
            return 2 * math.log((1 + math.log(sum(counts))) / self.delta)
        # 2 (N c(log(N M / delta) / N) + 2 sum_j log(4 + log v_j))
        return float(2 * (self.offset + 2 * sum(np.log(4 + np.log(counts)))))

    def allocation(self, gaps: Floats) -> Floats:
        """Return one arm's tau of least sum, with sum_j w[j,i]^2 / tau_j <= D[i]^2 for all i.

        Given a Lagrange multiplier for each agent's constraint, the best tau_j is the root of
        sum_i w[j,i]^2 multiplier_i. Each multiplier grows for as long as its constraint is broken.
        """
        multipliers = np.ones(len(gaps))
        tau = np.ones(len(gaps))
        excess = np.ones(len(gaps))  # This is each constraint's left side over its right side.
        for _ in range(_ALLOCATION_STEPS):
            tau = np.sqrt(self.weights.spread(multipliers) + _TINY)
            excess = self.weights.mix(1 / tau, power=2) / (gaps * gaps)
            multipliers = multipliers * excess
            # If all agents have one objective, the first step is already exact.
            if self.weights.are_alike:
                break

        # Scaling by the largest excess makes every constraint hold.
        feasible: Floats = tau * max(excess)
        return feasible

    def raise_counts(self, counts: Floats, tau: Floats) -> None:
        """Raise one arm's counts, in place, to the least that have n_j >= tau_j beta(n)."""
        wanted = counts.copy()
        for _ in range(_COUNT_STEPS):
            wanted = np.maximum(counts, tau * self.beta(wanted))

        for agent in range(len(counts)):
            counts[agent] = math.ceil(min(wanted[agent], _MOST_PULLS))

    def eliminate(self) -> bool:
        """Drop each agent's poor arms, and return whether some agent still has several."""
        n_agents, n_arms = self.active.shape

        # y[i,m] = sum_j w[j,i] x[j,m]
        # Omega[i,m] = sigma sqrt(beta(n[:,m]) sum_j w[j,i]^2 / n[j,m])
        y = np.zeros((n_agents, n_arms))
        omega = np.zeros((n_agents, n_arms))
        for arm in range(n_arms):
            mixed = self.weights.mix(self.means[arm], power=1)
            variances = self.weights.mix(1 / self.counts[arm], power=2)
            beta = self.beta(self.counts[arm])
            for agent in range(n_agents):
                y[agent, arm] = mixed[agent] if math.isfinite(mixed[agent]) else _LOWEST_MEAN
                omega[agent, arm] = self.width * math.sqrt(beta * variances[agent])

        goes_on = False
        for agent in range(n_agents):
            active = self.active[agent]
            best_lower_bound = max(among(active, y[agent] - omega[agent]))
            for arm in range(n_arms):
                upper_bound = y[agent, arm] + omega[agent, arm]
                active[arm] = active[arm] and upper_bound >= best_lower_bound
            self.best_arms[agent] = self.argmax(among(active, y[agent]))

            if sum(active) > 1:
                goes_on = True
                for arm in range(n_arms):
                    if active[arm]:
                        self.gaps[arm, agent] /= 2
        return goes_on


class WCPE(IdentifyingAgent):
    """Identification, or regret, with any alpha or weights (Reda et al., 2022).

    Args:
        confidence_scale: The factor on the confidence width. 1 is the theoretical level.
        sigma: The noise scale that the width assumes. By default it is the problem's.
        threshold: The level of confidence to use. "theoretical" guarantees the chance of an error,
            and "heuristic" stops sooner but has no guarantee.
    """

    made_for = ("alpha", "weights")
    on_faulty_links = "each phase waits for the slowest agent"

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        threshold: str = "heuristic",
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.threshold = validate.choice("threshold", threshold, ("heuristic", "theoretical"))

    def make_server(self) -> Server:
        """Return the server, which plans every phase."""
        return WCPEServer(self.width, self.delta, is_heuristic=self.threshold == "heuristic")

    def reset(self) -> None:
        """Aim for one sample of each arm until the first plan comes."""
        super().reset()
        self.targets = np.ones(self.problem.n_arms, np.int64)
        self.is_exploring = False

    def talk(self, obs: Info) -> None:
        """Send the means once the plan's counts are reached."""
        if self.is_exploring and has_reached(self.targets, obs["counts"]):
            self.send(SERVER, obs["means"], reliable=True)
            self.is_exploring = False

    def receive(self, message: Message, obs: Info) -> None:
        """Adopt the plan's counts and best arm, and answer with that arm if told to stop."""
        self.targets = message.integers[:-1]
        self.best_arm = message.integers[-1]
        self.is_exploring = message.kind == EXPLORE
        if message.kind == STOP:
            self.answer(self.best_arm)

    def act(self, obs: Info, info: Info) -> int:
        """Pull towards the plan's counts, or rest once they are reached."""
        arm = self.pull_towards(self.targets, obs["counts"])
        if arm >= 0:
            return arm

        if not self.is_exploring:
            self.hold(self.problem.horizon)
        return self.rest(obs["means"])
