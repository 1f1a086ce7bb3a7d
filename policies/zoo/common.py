"""What the zoo's policies share: a confidence width, and knowing which problems suit them."""

import math
from typing import ClassVar

from fmab_gym.problem.definition import Problem
from fmab_gym.support import validate
from policies.compiled import CompiledPolicy


class ZooPolicy(CompiledPolicy):
    seeks_global_best: ClassVar[bool] = True

    def concerns(self, problem: Problem) -> list[str]:
        concerns = []
        if self.seeks_global_best and problem.alpha > 0 and problem.n_agents > 1:
            concerns.append(
                f"it seeks the global best arm, but at alpha={problem.alpha:g} each agent is "
                "scored on its own objective; pf-ucb is made for that"
            )
        if self.communication in ("broadcast", "server") and not problem.graph.is_complete:
            concerns.append("it talks through a server and ignores the graph")
        return concerns


class ConfidencePolicy(ZooPolicy):
    """Widths are written for unit noise, and multiplied by `sigma` and `confidence_scale`."""

    def __init__(self, confidence_scale: float = 1.0, sigma: float | None = None) -> None:
        self.confidence_scale = validate.number("confidence_scale", confidence_scale, least=0)
        self.sigma = None if sigma is None else validate.number("sigma", sigma, least=0)

    @property
    def noise(self) -> float:
        return self.problem.noise if self.sigma is None else self.sigma

    @property
    def width(self) -> float:
        return self.confidence_scale * self.noise

    @property
    def log_horizon(self) -> float:
        return math.log(max(2, self.problem.horizon))  # log 1 would make phases of no rounds
