"""A zoo policy: its definition or, where that gives the same, its accelerator."""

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

_MOST_CELLS_TO_REWIND = 10_000


class ZooPolicy(PerAgentPolicy):
    _zoo_name: ClassVar[str]
    _may_accelerate = True
    _accelerator: Accelerator | None = None
    _rewind: Callable[[int], None] | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] != "_" and name in (*self.params, "sync_period"):  # its agents would never know
            raise FMABError(f"{name} is fixed when the policy is made: give it to make_policy")
        super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if "_zoo_name" not in vars(type(self)):  # a user's subclass
            return super().__reduce_ex__(protocol)
        return _blank, (self._zoo_name,), vars(self)

    def act(self, obs: Observation, info: Info) -> Any:
        return self._accelerator.act(obs, info) if self._accelerator else super().act(obs, info)

    @property
    def _may_answer(self) -> bool:
        return ZOO[self._zoo_name].answers

    @property
    def _may_report(self) -> bool:
        return ZOO[self._zoo_name].reports

    @property
    def _learned(self) -> LearnedFacts | None:
        if self._zoo_name not in ("ppo", "ppo-talk"):
            return None
        agent: Any = self._template
        return LearnedFacts(
            hold=getattr(agent, "period", GROWING),
            trained_periods=agent.provenance.get("sync_periods", ()),
            trained_horizons=agent.provenance.get("horizons", ()),
        )

    def _start(self, federation: Federation) -> None:
        self._accelerator, kind = None, accelerator_class(self._zoo_name)
        problem = self.problem
        is_uneven = skips_rounds(problem) or problem.arm_sets is not None
        is_faulty = is_uneven or link_faults(problem, self.communication)
        if kind is None or is_faulty or not (self._may_accelerate and JIT_IS_ON):
            federation.assemble()
            return
        self._accelerator, self._federation = kind(federation.make_agent(0)), None
        self._accelerator.reset(self.problem, self._seed)
        self.channel = self._accelerator.channel

    def _runs_compiled(self) -> bool:
        return JIT_IS_ON and type(self).act is ZooPolicy.act

    def _attach(self, simulation: Simulation) -> CompiledRun:
        if self._accelerator:
            return self._accelerator._attach(simulation)
        run, setting = super()._attach(simulation), simulation.setting
        # Making and laying out agents takes longer than a run of agents that hold. The zoo's
        # resets draw nothing, so the next run of the same problem can start where this one does.
        is_small = self.problem.n_agents * self.problem.n_arms <= _MOST_CELLS_TO_REWIND
        is_zoo = "_zoo_name" in vars(type(self))
        if is_zoo and is_small and self.problem is setting.problem and not self._rewind:
            self._rewind = cast(Federation, self._federation).rewinder()
        return run


@cache
def accelerator_class(name: str) -> type[Accelerator] | None:
    module = f"policies._accelerators.{name.replace('-', '_')}"
    return import_module(module).Team if find_spec(module) else None


@cache
def zoo_class(name: str) -> type[Policy]:
    made: Any = policy_class_for(getattr(zoo, ZOO[name].class_name), ZooPolicy)
    made._zoo_name = name
    return made  # type: ignore[no-any-return]


def _blank(name: str) -> Policy:
    return object.__new__(zoo_class(name))
