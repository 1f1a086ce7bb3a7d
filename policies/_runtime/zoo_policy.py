"""The policy that plays one of the zoo's agents, with two shortcuts that change no result.

Some of the zoo's policies have an accelerator: a team kernel that gives the same pulls and counts
as the agents do, on a perfect network. `ZooPolicy` plays that instead wherever it can.

Making and laying out compiled agents can take longer than a run in which they hold. The zoo's
resets draw nothing, so the next run of the same problem can start from a snapshot of the memory
that the first one laid out. This is called rewinding.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, cast

from fmab_gym._jit.jit import JIT_IS_ON
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Info, Observation
from fmab_gym.envs.features import GROWING
from fmab_gym.problem.faults import link_faults, skips_rounds
from fmab_gym.simulation.simulation import Simulation
from policies import zoo
from policies._accelerators.common import Accelerator
from policies._runtime.federation import Federation
from policies._runtime.policy import PerAgentPolicy, policy_class_for
from policies.interface.compiled import CompiledRun
from policies.interface.learned import LearnedFacts
from policies.interface.policy import Policy
from policies.zoo.catalogue import ZOO

# A problem with more agents times arms than this gets no snapshot.
_MAX_CELLS_TO_REWIND = 10_000

_LEARNED_POLICIES = ("ppo", "ppo-talk")


class ZooPolicy(PerAgentPolicy):
    """The base of the classes that `zoo_class` makes, one for each name in the zoo."""

    _zoo_name: ClassVar[str]
    # If false, the agents play even where the accelerator could.
    _may_accelerate = True
    # While this plays the run, there is no federation.
    _accelerator: Accelerator | None = None
    # Once there is a snapshot, this starts the run again with a given seed.
    _rewind: Callable[[int], None] | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        # The agents would never see such an assignment, so it must not pass in silence.
        if not name.startswith("_") and name in (*self.params, "sync_period"):
            raise FMABError(f"{name} is fixed when the policy is made: give it to make_policy")
        super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._is_users_subclass:
            return super().__reduce_ex__(protocol)
        # The class was made at run time and cannot be imported, so it is pickled as its name.
        return _blank, (self._zoo_name,), vars(self)

    def act(self, obs: Observation, info: Info) -> Any:
        """Play one round, with the accelerator if this run has one."""
        if self._accelerator:
            return self._accelerator.act(obs, info)
        return super().act(obs, info)

    @property
    def _is_users_subclass(self) -> bool:
        """Whether its class only inherits from one that `zoo_class` made."""
        return "_zoo_name" not in vars(type(self))

    @property
    def _may_answer(self) -> bool:
        return ZOO[self._zoo_name].answers

    @property
    def _may_report(self) -> bool:
        return ZOO[self._zoo_name].reports

    @property
    def _learned(self) -> LearnedFacts | None:
        if self._zoo_name not in _LEARNED_POLICIES:
            return None
        agent: Any = self._template
        return LearnedFacts(
            hold=getattr(agent, "period", GROWING),
            trained_periods=agent.provenance.get("sync_periods", ()),
            trained_horizons=agent.provenance.get("horizons", ()),
        )

    def _start(self, federation: Federation) -> None:
        """Start the accelerator if it can stand in for the agents, or else make the agents."""
        self._accelerator = None
        team_class = accelerator_class(self._zoo_name)
        if team_class is None or not self._can_use_accelerator():
            federation.assemble()
            return

        # The accelerator takes its constants from one agent that has just been reset.
        self._accelerator = team_class(federation.make_agent(0))
        self._federation = None
        self._accelerator.reset(self.problem, self._seed)
        self.channel = self._accelerator.channel

    def _can_use_accelerator(self) -> bool:
        """Return whether an accelerator is allowed, and would play this problem as agents do."""
        problem = self.problem
        is_uneven = skips_rounds(problem) or problem.arm_sets is not None
        has_link_faults = bool(link_faults(problem, self.communication))
        return self._may_accelerate and JIT_IS_ON and not is_uneven and not has_link_faults

    def _runs_compiled(self) -> bool:
        """Return whether a compiled loop may play it, which would bypass an override of `act`."""
        return JIT_IS_ON and type(self).act is ZooPolicy.act

    def _attach(self, simulation: Simulation) -> CompiledRun:
        """Return the run for a compiled loop, and take a snapshot if later runs can rewind."""
        if self._accelerator:
            return self._accelerator._attach(simulation)
        run = super()._attach(simulation)

        is_small = self.problem.n_agents * self.problem.n_arms <= _MAX_CELLS_TO_REWIND
        # A run that has drawn a problem of its own has another object than its setting.
        is_problem_fixed = self.problem is simulation.setting.problem
        can_rewind = is_small and is_problem_fixed and not self._is_users_subclass
        if can_rewind and self._rewind is None:
            self._rewind = cast(Federation, self._federation).make_rewinder()
        return run


@cache
def accelerator_class(name: str) -> type[Accelerator] | None:
    """Return the accelerator of the zoo's policy with this name, or None if it has none."""
    module_name = f"policies._accelerators.{name.replace('-', '_')}"
    if find_spec(module_name) is None:
        return None
    team_class: type[Accelerator] = import_module(module_name).Team
    return team_class


@cache
def zoo_class(name: str) -> type[Policy]:
    """Return the policy class for a name in the zoo. Each name has only one."""
    agent_class = getattr(zoo, ZOO[name].class_name)
    policy_class = cast(type[ZooPolicy], policy_class_for(agent_class, ZooPolicy))
    policy_class._zoo_name = name
    return policy_class


def _blank(name: str) -> Policy:
    """Return a zoo policy with no attributes, for unpickling to fill in.

    This function's name is part of the fingerprint of a user's policy that holds a zoo policy.
    """
    return object.__new__(zoo_class(name))
