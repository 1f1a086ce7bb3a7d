"""The per-agent style: write one agent, and N separate copies of it are run."""

import copy
import inspect
from typing import Any, ClassVar

import numpy as np

from fmab_gym.arrays import Info, Observation
from fmab_gym.compiled.freshness import refresh_methods
from fmab_gym.core.simulation import copy_broadcast
from fmab_gym.problem.definition import Problem
from fmab_gym.support import validate
from fmab_gym.support.errors import FMABError
from fmab_gym.support.seeding import stream_rng
from policies.arguments import RecordsArguments
from policies.base import Policy


class Agent(RecordsArguments):
    """One agent, which is given only its own row of the observation and the broadcast.

    Before `reset` it gets `problem`, its `index`, its own `rng`, and `shared_rng`, a generator
    that starts alike for all agents. `communication` is "broadcast" or "none".
    """

    communication: ClassVar[str] = "broadcast"

    problem: Problem
    index: int
    rng: np.random.Generator
    shared_rng: np.random.Generator

    def __init__(self) -> None:
        """Take the agent's parameters here; make its per-run state in `reset`."""

    def reset(self) -> None:
        """Start a run."""

    def act(self, obs: dict[str, Any], info: Info) -> Any:
        """Return an arm. `counts` and `means` have length M, and the rest of `obs` is scalars."""
        raise FMABError(f"{type(self).__name__} must define act(self, obs, info)")


class PerAgentPolicy(Policy):
    """Runs `agent_class(**params)` once for each agent."""

    def __init__(self, agent_class: type[Agent], **params: Any) -> None:
        if not (isinstance(agent_class, type) and issubclass(agent_class, Agent)):
            raise FMABError(f"{agent_class!r} is not a subclass of policies.Agent")
        validate.keywords(agent_class.__init__, params, agent_class.__name__, skip=1)
        kind = validate.choice("communication", agent_class.communication, ("broadcast", "none"))
        vars(self)["communication"] = kind
        self._template = agent_class(**params)

    def reset(self, problem: Problem, seed: int | None = None) -> None:
        super().reset(problem, seed)
        refresh_methods(type(self._template))
        self._agents = [copy.deepcopy(self._template) for _ in range(problem.n_agents)]
        for index, agent in enumerate(self._agents):
            agent.problem, agent.index = problem, index
            agent.rng = stream_rng(self._seed, f"agent {index}")
            agent.shared_rng = stream_rng(self._seed, "policy")
            agent.reset()

    def act(self, obs: Observation, info: Info) -> list[Any]:
        # Copies, because a view's `base` would hold the other agents' rows.
        return [
            agent.act(
                {key: values[row].copy() for key, values in obs.items()},
                {"broadcast": copy_broadcast(info["broadcast"])} if "broadcast" in info else info,
            )
            for row, agent in enumerate(self._agents)
        ]


def policy_class_for(agent_class: type[Agent]) -> type[Policy]:
    """A policy class with the agent's name and parameters."""

    def initialise(self: PerAgentPolicy, **params: Any) -> None:
        PerAgentPolicy.__init__(self, agent_class, **params)

    initialise.__dict__["__signature__"] = inspect.signature(agent_class.__init__)
    return type(agent_class.__name__, (PerAgentPolicy,), {"__init__": initialise})
