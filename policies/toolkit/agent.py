"""The zoo's base class, which scales confidence widths and warns of problems that do not suit."""

import math
from collections.abc import Collection
from functools import cached_property
from typing import ClassVar

import numpy as np

from fmab_gym._utils import validate
from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.problem.definition import Problem, held_arms
from fmab_gym.problem.faults import link_faults
from fmab_gym.problem.noise import is_heavy_tailed
from policies.interface.agent import Agent
from policies.toolkit.helpers import among

ANY_LINKS = ("loss", "delay", "absence", "link_failure")
"""The names of all faults of links, for the `made_for` of a policy that copes with each of them."""

# These faults change what a message holds, but not whether or when it arrives.
_FAULTS_OF_CONTENT = ("attack", "message_bits")


class ConfidenceAgent(Agent):
    """A compiled agent whose confidence bonuses are written for unit noise.

    Multiply such a bonus by `width`. That and the other constants follow from the parameters and
    the problem alone, so `make_server` may read them too.

    Args:
        confidence_scale: The factor on every confidence width. 1 is the theoretical level.
        sigma: The noise scale that the widths assume. By default it is the problem's.

    Attributes:
        confidence_scale: The factor on every confidence width.
        sigma: The noise scale that was given, or None for the problem's.
        compiled: True, so numba compiles a subclass unless it sets this to False.
        needs_warm_start: True, so `act` is first called once every arm has a sample.
        made_for: The conditions that the policy handles, and so gives no warning of. They are
            "alpha", "graph", "weights", "liars", "changes", "activity", "heavy tails" and the
            faults in `ANY_LINKS`.
        assumes_identical_agents: Whether to warn that regret may be linear if agents differ.
        on_faulty_links: What goes wrong under a fault of links that is not in `made_for`. It
            completes the warning "it assumes a perfect network; here ...".

    Raises:
        FMABError: If `confidence_scale` or `sigma` is negative, or is not a finite number.
    """

    compiled = True
    needs_warm_start = True
    made_for: ClassVar[tuple[str, ...]] = ()
    assumes_identical_agents: ClassVar[bool] = False
    on_faulty_links: ClassVar[str] = "agents act on broadcasts that differ or are old"

    def __init__(self, confidence_scale: float = 1.0, sigma: float | None = None) -> None:
        self.confidence_scale = validate.number("confidence_scale", confidence_scale, least=0)
        self.sigma = validate.optional("sigma", sigma, least=0)

    @cached_property
    def noise(self) -> float:
        """The noise scale that the policy assumes: `sigma` if given, or else the problem's."""
        return self.problem.noise if self.sigma is None else self.sigma

    @cached_property
    def width(self) -> float:
        """The factor on a bonus that is written for unit noise: `confidence_scale * noise`."""
        return self.confidence_scale * self.noise

    @cached_property
    def log_horizon(self) -> float:
        """The logarithm of the horizon T, and at least log 2, since 0 would make phases empty."""
        return math.log(max(2, self.problem.horizon))

    @cached_property
    def held(self) -> Bools:
        """The mask of the arms that this agent may pull."""
        return np.array(held_arms(self.problem)[self.index])

    def concerns(self, problem: Problem) -> list[str]:
        """List the assumptions of this policy that a problem breaks.

        Args:
            problem: The problem that the policy is about to play.

        Returns:
            A warning for each broken assumption, apart from those that `made_for` names.
        """
        concerns = _broken_assumptions(problem, self.communication, self.made_for)

        faults = set(link_faults(problem, self.communication))
        if faults - {*_FAULTS_OF_CONTENT, *self.made_for}:
            concerns.append(f"it assumes a perfect network; here {self.on_faulty_links}")

        if self.assumes_identical_agents and problem.n_agents > 1:
            concerns.append("it assumes identical agents; where they differ, regret may be linear")
        return concerns

    def best_held(self, scores: Floats) -> int:
        """Return the best of the arms that this agent holds, with ties settled alike by all.

        Args:
            scores: A score for each of the M arms.

        Returns:
            The held arm with the largest score.
        """
        arm = self.shared_argmax(among(self.held, scores))
        if self.held[arm]:
            return arm
        # No held arm beats minus infinity, which happens when a liar has garbled all their scores.
        return self.pick(self.held)

    def pull_towards(self, targets: Ints, counts: Ints) -> int:
        """Choose the first arm whose count is below its target, and hold it until it gets there.

        Args:
            targets: The count that each arm should reach.
            counts: The count that each arm has now.

        Returns:
            The arm to pull, or -1 if every arm has reached its target.
        """
        for arm in range(len(counts)):
            if counts[arm] < targets[arm]:
                self.hold(targets[arm] - counts[arm] - 1)
                return arm
        return -1


def _broken_assumptions(
    problem: Problem, communication: str, made_for: Collection[str]
) -> list[str]:
    """Return a warning for each condition of the problem that is not in `made_for`.

    Faults of links are not covered here.
    """
    is_team = problem.n_agents > 1
    shares_data = is_team and communication != "none"
    uses_server = communication in ("broadcast", "server") and problem.server

    concerns = {}
    if is_team and problem.alpha > 0:
        concerns["alpha"] = (
            f"it seeks the global best arm, but at alpha={problem.alpha:g} each agent is scored on "
            "its own objective"
        )
    if uses_server and (problem.link_failure or not problem.graph.is_complete):
        concerns["graph"] = "it talks through a server and ignores the graph"
    if shares_data and problem.weights is not None:
        concerns["weights"] = "it weighs all agents equally, but the objective has weights"
    if shares_data and problem.liars:
        concerns["liars"] = "it trusts every agent, but some lie"
    if problem.changes:
        concerns["changes"] = "it assumes fixed means, but they change"
    if shares_data and problem.activity < 1:
        concerns["activity"] = (
            "it assumes that every agent pulls in every round, but some skip rounds"
        )
    if is_heavy_tailed(problem.distribution):
        concerns["heavy tails"] = "it assumes light-tailed noise, but the tails are heavy"

    return [text for condition, text in concerns.items() if condition not in made_for]
