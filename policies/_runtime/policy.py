"""`PerAgentPolicy`, which presents a team of agents and their server as one `Policy`.

It keeps one instance of the user's `Agent`, the template, which never plays. Each `reset` makes a
new `Federation` from copies of the template, and `act` hands each round to that federation.
"""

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
    advance_round,
    require_reset,
    set_period,
    split_off_period,
)


class TurnError(FMABError):
    """An agent or a server broke a rule. The error's `__cause__` says which rule."""


class PerAgentPolicy(Policy):
    """A policy that plays a copy of an `Agent` for each agent, with their server if they have one.

    You need it only to play agents in a Gymnasium loop of your own. `evaluate`, `trace` and
    `check_policy` take an `Agent` as it is. As for any `Policy`, its `channel.counts` and
    `channel.uploads` are what has been sent so far.

    Args:
        agent_class: A subclass of `Agent`.
        **params: The arguments of its constructor. A broadcast agent also takes `sync_period`.

    Raises:
        FMABError: If the class is not a subclass of `Agent`, a parameter is unknown, or the agent's
            `communication` is invalid.

    Examples:
        >>> import gymnasium as gym
        >>> from policies import Agent, PerAgentPolicy
        >>> class Stubborn(Agent):
        ...     def __init__(self, arm=0):
        ...         self.arm = arm
        ...
        ...     def act(self, obs, info):
        ...         return self.arm
        >>> env = gym.make("fmab_gym:FMAB-v0", n_agents=3)
        >>> obs, info = env.reset(seed=0)
        >>> policy = PerAgentPolicy(Stubborn, arm=2)
        >>> policy.reset(env.unwrapped.problem, seed=0)
        >>> policy.act(obs, info)
        [2, 2, 2]
    """

    _federation: Federation | None = None
    # The policy check sets this to a function that returns the tape on which to record a run.
    _new_tape: Callable[[], Tape] | None = None

    def __init__(self, agent_class: type[Agent], **params: Any) -> None:
        if not (isinstance(agent_class, type) and issubclass(agent_class, Agent)):
            raise FMABError(f"{agent_class!r} is not a subclass of policies.Agent")

        params, period = split_off_period(agent_class, params)
        validate.keywords(agent_class.__init__, params, agent_class.__name__, skip=1)
        self._set_template(agent_class(**params))
        set_period(self, period)

    @property
    def answers(self) -> Ints:
        """The arm that each agent last named as the best, or -1 if it has not answered."""
        require_reset(self)
        if self._federation is None:
            return np.full(self.problem.n_agents, NO_ANSWER)
        return self._federation.context.answers.copy()

    @property
    def is_finished(self) -> bool:
        """Whether, at the last `act`, every agent had answered and was idle."""
        return self._federation is not None and self._federation.last_round == FINISHED

    def concerns(self, problem: Problem) -> list[str]:
        """Return the ways in which the agent says that it does not suit a problem.

        Args:
            problem: The problem that the policy is about to play.

        Returns:
            A sentence for each concern.
        """
        return self._template.concerns(problem)

    def tunable(self, problem: Problem) -> dict[str, Any]:
        """Return the parameters that the agent offers to `evaluation.tune`, with their ranges.

        Args:
            problem: The problem that the policy is tuned for.

        Returns:
            For each parameter, `(low, high)` or the flags or words to try.
        """
        return self._template.tunable(problem)

    def reset(self, problem: Problem, seed: int | None = None) -> None:
        """Start a run with new agents and a new server, and call `reset` on each.

        Args:
            problem: The env's `unwrapped.problem`, or a vector env's `unwrapped.problems`.
            seed: The seed of the agents' draws and of the network's faults. By default it is
                random.

        Raises:
            FMABError: If an agent or the server breaks a rule in its `reset`, or for any reason
                that `Policy.reset` gives.
        """
        super().reset(problem, seed)
        refresh_methods(type(self._template))

        tape = self._new_tape() if self._new_tape else None
        self._federation = Federation(self._template, problem, self._seed, tape)
        with self._naming_the_party_in_errors():
            self._start(self._federation)

    def act(self, obs: Observation, info: Info) -> Any:
        """Play one round: deliver the messages, let everyone talk, and let the agents act.

        Args:
            obs: The env's observation, of which each agent is given only its own row.
            info: The env's info, which has the broadcast.

        Returns:
            An arm for each agent. With reports on demand, N flags follow that say who reports.

        Raises:
            FMABError: If the policy has not been reset, an agent or the server breaks a rule, or a
                compiled agent does not compile. Agents that are compiled or send messages must
                also be called in every round.
        """
        assert self._federation is not None
        has_messages = self.communication not in ("broadcast", "none")
        if self._template.compiled or has_messages:
            is_new_round = advance_round(self)
            if not is_new_round:
                return self._federation.actions

        with self._naming_the_party_in_errors():
            return self._federation.act(self.channel, obs, info)

    @property
    def _is_per_agent(self) -> bool:
        return not self._sees_all_agents

    @property
    def _may_answer(self) -> bool:
        return True  # Only its runs can tell whether it does.

    @property
    def _may_report(self) -> bool:
        return True  # Only its runs can tell whether it does.

    @property
    def _defined_by(self) -> Agent:
        return self._template

    def _set_template(self, template: Agent) -> None:
        """Make this the agent that each run copies, and take on its kind of communication."""
        communication = validate.choice("communication", template.communication, KINDS)
        vars(self)["communication"] = communication  # This overrides the class's variable.
        self._template = template

    def _start(self, federation: Federation) -> None:
        """Make the run's agents and server. A zoo policy may start its accelerator instead."""
        federation.assemble()

    def _runs_compiled(self) -> bool:
        """Return whether a compiled loop may play it, which would bypass an override of `act`."""
        return JIT_IS_ON and self._template.compiled and type(self).act is PerAgentPolicy.act

    def _attach(self, simulation: Simulation) -> CompiledRun:
        """Return the run for a compiled loop, which reads the simulation's arrays and clock."""
        assert self._federation is not None
        return self._federation.attach(self.channel, simulation)

    @contextmanager
    def _naming_the_party_in_errors(self) -> Iterator[None]:
        """Add the policy, the round and the party to any error that an agent or the server raises.

        One of this project's errors becomes a `TurnError`. Any other keeps its type, and gets a
        note.
        """
        try:
            yield
        except Exception as error:
            party = self._federation.whose_turn if self._federation else None
            if party is None:
                raise

            when = f"round {self.channel.round}" if self.channel.round else "reset"
            where = f"policy {type(self._template).__name__!r}, in {when}, {party}"
            if isinstance(error, FMABError):
                raise TurnError(f"{where}: {error}") from error
            error.add_note(where)
            raise


def policy_class_for(
    agent_class: type[Agent], base: type[PerAgentPolicy] = PerAgentPolicy
) -> type[Policy]:
    """Return a subclass of `base` that has the agent's name, docstring and parameters.

    `policy_class_for(MyAgent)(growth=2)` plays as `PerAgentPolicy(MyAgent, growth=2)` does, but can
    be labelled, tuned and stored like any other policy class.
    """

    def initialise(self: PerAgentPolicy, **params: Any) -> None:
        base.__init__(self, agent_class, **params)

    # Whatever inspects the constructor must find the agent's parameters and their defaults.
    initialise.__dict__["__signature__"] = inspect.signature(agent_class.__init__)
    members = {"__init__": initialise, "__doc__": agent_class.__doc__}
    return type(agent_class.__name__, (base,), members)


def policy_from_agent(agent: Agent) -> Policy:
    """Return a policy whose agents are copies of this one, with whatever has been set on it."""
    params = constructor_arguments(agent, defaults=False)
    template = copy.copy(agent)
    template._arguments = ((), params)

    # `__new__` records the parameters. `__init__` is skipped, since it would construct a new agent.
    policy_class = policy_class_for(type(agent))
    policy = cast(PerAgentPolicy, policy_class.__new__(policy_class, **params))
    policy._set_template(template)
    return policy
