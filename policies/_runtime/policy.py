"""The `Policy` that plays a team of agents."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from fmab_gym._jit.freshness import refresh_methods
from fmab_gym._jit.jit import JIT_IS_ON
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Info, Ints, Observation
from fmab_gym.network.channel import KINDS
from fmab_gym.network.tape import Tape
from fmab_gym.problem.definition import Problem
from fmab_gym.simulation.simulation import Simulation
from policies._runtime.federation import Federation
from policies._runtime.round import FINISHED
from policies.interface.agent import Agent
from policies.interface.arguments import constructor_arguments
from policies.interface.compiled import CompiledRun
from policies.interface.context import NO_ANSWER
from policies.interface.policy import (
    Policy,
    given_period,
    is_new_round,
    require_reset,
    without_period,
)


class TurnError(FMABError):
    """An agent or a server broke a rule. The cause is the error that says which."""


class PerAgentPolicy(Policy):
    """Runs `agent_class(**params)` once for each agent, with its server if it has one."""

    _federation: Federation | None = None
    _new_tape: Callable[[], Tape] | None = None  # set by the policy check

    def __init__(self, agent_class: type[Agent], **params: Any) -> None:
        if not (isinstance(agent_class, type) and issubclass(agent_class, Agent)):
            raise FMABError(f"{agent_class!r} is not a subclass of policies.Agent")
        params, period = without_period(agent_class, params)
        validate.keywords(agent_class.__init__, params, agent_class.__name__, skip=1)
        self._adopt(agent_class(**params))
        given_period(self, period)

    def _adopt(self, template: Agent) -> None:
        kind = validate.choice("communication", template.communication, KINDS)
        vars(self)["communication"] = kind
        self._template = template

    @property
    def answers(self) -> Ints:
        """Each agent's answer so far, or -1."""
        require_reset(self)
        return (
            self._federation.context.answers.copy()
            if self._federation
            else np.full(self.problem.n_agents, NO_ANSWER)
        )

    @property
    def is_finished(self) -> bool:
        """Whether, at the last `act`, all had answered and were idle."""
        return self._federation is not None and self._federation.last_round == FINISHED

    @property
    def _is_per_agent(self) -> bool:
        return not self._sees_all_agents

    @property
    def _may_answer(self) -> bool:
        return True  # Only its runs can tell whether it does.

    @property
    def _defined_by(self) -> Agent:
        return self._template

    @property
    def _may_report(self) -> bool:
        return True  # Only its runs can tell whether it does.

    def concerns(self, problem: Problem) -> list[str]:
        return self._template.concerns(problem)

    def tunable(self, problem: Problem) -> dict[str, Any]:
        return self._template.tunable(problem)

    def reset(self, problem: Problem, seed: int | None = None) -> None:
        super().reset(problem, seed)
        refresh_methods(type(self._template))
        tape = self._new_tape() if self._new_tape else None
        self._federation = Federation(self._template, problem, self._seed, tape)
        with self._naming_the_culprit():
            self._start(self._federation)

    def act(self, obs: Observation, info: Info) -> Any:
        assert self._federation is not None
        must_keep_time = self._template.compiled or self.communication not in ("broadcast", "none")
        if must_keep_time and not is_new_round(self):
            return self._federation.actions
        with self._naming_the_culprit():
            return self._federation.act(self.channel, obs, info)

    def _start(self, federation: Federation) -> None:
        federation.assemble()

    def _runs_compiled(self) -> bool:
        return JIT_IS_ON and self._template.compiled and type(self).act is PerAgentPolicy.act

    def _attach(self, simulation: Simulation) -> CompiledRun:
        assert self._federation is not None
        return self._federation.attach(self.channel, simulation)

    @contextmanager
    def _naming_the_culprit(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (self._federation and (culprit := self._federation.whose_turn)):
                raise
            when = f"round {self.channel.round}" if self.channel.round else "reset"
            where = f"policy {type(self._template).__name__!r}, in {when}, {culprit}"
            if isinstance(error, FMABError):
                raise TurnError(f"{where}: {error}") from error
            error.add_note(where)
            raise


def policy_class_for(
    agent_class: type[Agent], base: type[PerAgentPolicy] = PerAgentPolicy
) -> type[Policy]:
    """A policy class with the agent's name and parameters."""

    def initialise(self: PerAgentPolicy, **params: Any) -> None:
        base.__init__(self, agent_class, **params)

    initialise.__dict__["__signature__"] = inspect.signature(agent_class.__init__)
    members = {"__init__": initialise, "__doc__": agent_class.__doc__}
    return type(agent_class.__name__, (base,), members)


def policy_of(agent: Agent) -> Policy:
    """A policy whose agents are copies of this one, with whatever has been set on it."""
    params, template = constructor_arguments(agent, defaults=False), copy.copy(agent)
    policy_class = policy_class_for(type(agent))
    policy = cast(PerAgentPolicy, policy_class.__new__(policy_class, **params))
    template._arguments = (), params
    policy._adopt(template)
    return policy
