"""What the zoo's policies share: a confidence width, and knowing which problems suit them."""

import math
from collections.abc import Collection
from typing import ClassVar

from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.problem.definition import Problem
from fmab_gym.problem.faults import link_faults
from fmab_gym.problem.noise import is_heavy_tailed
from fmab_gym.support import validate
from policies.agents.interface import IDLE, Agent


def common_concerns(problem: Problem, communication: str, made_for: Collection[str]) -> list[str]:
    shares = communication != "none" and problem.n_agents > 1
    has_server = communication in ("broadcast", "server")
    concerns = {
        "alpha": (
            problem.alpha > 0 and problem.n_agents > 1,
            f"it seeks the global best arm, but at alpha={problem.alpha:g} each agent is scored on "
            "its own objective",
        ),
        "graph": (
            has_server and (problem.link_failure or not problem.graph.is_complete),
            "it talks through a server and ignores the graph",
        ),
        "weights": (
            shares and problem.weights is not None,
            "it weighs all agents equally, but the objective has weights",
        ),
        "liars": (shares and problem.liars, "it trusts every agent, but some lie"),
        "changes": (problem.changes, "it assumes fixed means, but they change"),
        "heavy tails": (
            is_heavy_tailed(problem.distribution),
            "it assumes light-tailed noise, but the tails are heavy",
        ),
    }
    return [text for name, (applies, text) in concerns.items() if applies and name not in made_for]


def among(mask: Bools, scores: Floats) -> Floats:
    """The scores, with those outside the mask at minus infinity."""
    masked = scores.copy()
    for arm in range(len(mask)):
        masked[arm] = scores[arm] if mask[arm] else -math.inf
    return masked


def has_reached(targets: Ints, counts: Ints) -> bool:
    shortfall = 0
    for arm in range(len(counts)):
        shortfall = max(shortfall, targets[arm] - counts[arm])
    return shortfall == 0


def laplace(uniform: float) -> float:
    """A standard Laplace draw, from a uniform one."""
    half, rest = divmod(2 * uniform, 1.0)
    return (1 - 2 * half) * math.log(1 - rest)


class ZooAgent(Agent):
    compiled = True
    needs_warm_start = True
    made_for: ClassVar[tuple[str, ...]] = ()  # faults of links, and the keys of `common_concerns`
    assumes_identical_agents: ClassVar[bool] = False
    on_faulty_links: ClassVar[str] = "agents act on broadcasts that differ or are old"

    def concerns(self, problem: Problem) -> list[str]:
        concerns = common_concerns(problem, self.communication, self.made_for)
        if set(link_faults(problem, self.communication)) - {
            "attack",
            "message_bits",
            *self.made_for,
        }:
            concerns.append(f"it assumes a perfect network; here {self.on_faulty_links}")
        if self.assumes_identical_agents and problem.n_agents > 1:
            concerns.append("it assumes identical agents; where they differ, regret may be linear")
        return concerns

    def pull_towards(self, targets: Ints, counts: Ints) -> int:
        """The first arm whose count is below its target, held until it gets there; else -1."""
        for arm in range(len(counts)):
            if counts[arm] < targets[arm]:
                self.hold(targets[arm] - counts[arm] - 1)
                return arm
        return -1


class Confident:
    """Widths are written for unit noise, and multiplied by `sigma` and `confidence_scale`."""

    def __init__(self, confidence_scale: float = 1.0, sigma: float | None = None) -> None:
        self.confidence_scale = validate.number("confidence_scale", confidence_scale, least=0)
        self.sigma = validate.optional("sigma", sigma, least=0)

    def scale_to(self, problem: Problem) -> None:
        self.noise = problem.noise if self.sigma is None else self.sigma
        self.width = self.confidence_scale * self.noise
        self.log_horizon = math.log(max(2, problem.horizon))  # log 1 would make empty phases


class ConfidenceAgent(Confident, ZooAgent):
    def reset(self) -> None:
        self.scale_to(self.problem)


class IdentifyingAgent(ConfidenceAgent):
    """Under the objective "regret" it takes delta = 1 / T, and plays its best arm when it rests."""

    communication = "server"
    needs_warm_start = False

    def reset(self) -> None:
        super().reset()
        self.delta = self.problem.delta or 1 / max(2, self.problem.horizon)
        self.may_idle = self.problem.objective == "identify"
        self.best_arm = -1

    def rest(self, means: Floats) -> int:
        if self.may_idle:
            return IDLE
        return self.best_arm if self.best_arm >= 0 else self.argmax(means)
