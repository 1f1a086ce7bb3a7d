"""One run's agents and server: making them, and stepping them plain or compiled."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fmab_gym._jit.failures import compile_failure
from fmab_gym._jit.jit import JIT_IS_ON, inner_kernel
from fmab_gym._jit.methods import CompiledStep, call_step
from fmab_gym._jit.obstacles import obstacles, place_of_attribute
from fmab_gym._jit.sharing import read_back
from fmab_gym._jit.structs import ObjectList, UnfitAttributeError
from fmab_gym._utils.errors import CompileError, FMABError, StateError
from fmab_gym._utils.origins import is_ours
from fmab_gym._utils.seeding import stream_key
from fmab_gym.arrays import Info, Ints, Observation
from fmab_gym.network.channel import Channel
from fmab_gym.network.message import SERVER
from fmab_gym.network.state import NOBODY, Network, open_network
from fmab_gym.network.tape import Tape, new_tape
from fmab_gym.problem.definition import Problem, period_of
from fmab_gym.simulation.simulation import Simulation
from policies._runtime.inputs import PlainInputs, compiled_inputs
from policies._runtime.round import ServedTeam, TalkingTeam, Team
from policies.interface.agent import Agent, Party, Server
from policies.interface.compiled import CompiledRun, Decider
from policies.interface.context import TURN, Context

Member = TypeVar("Member", bound=Party)

_TEAMS = {"broadcast": Team, "none": Team, "neighbours": TalkingTeam, "server": ServedTeam}
_PLAIN = (int, float, str, type(None))


class Federation:
    def __init__(
        self, template: Agent, problem: Problem, seed: int, tape: Tape | None = None
    ) -> None:
        self.tape = tape or new_tape(problem.n_agents)
        self.template, self.problem, self.seed = template, problem, seed
        self.kind = "server" if template.communication == "central" else template.communication
        self.is_compiled = JIT_IS_ON and template.compiled
        is_on_demand = self.kind == "broadcast" and not period_of(problem)
        self.context = Context(problem.n_agents, seed, is_on_demand, self.tape)
        self.last_round = 0  # for which the last actions stand
        self._shared_rng_key = stream_key(seed, "policy")
        self._team: Team | None = None
        self._step: CompiledStep | None = None

    def __getstate__(self) -> dict[str, Any]:
        if self._step:
            self._step.handle.read_back()
        return vars(self) | {"_step": None}

    @property
    def whose_turn(self) -> str | None:
        turn = self.context.now[TURN]
        return None if turn == NOBODY else "the server" if turn == SERVER else f"agent {turn}"

    def make_agent(self, index: int) -> Agent:
        agent = _copy(self.template)
        agent.index = index
        return self._seat(agent, index, f"agent {index}")

    def make_server(self) -> Server:
        # Not one of the agents, whose arrays the server could otherwise be given to share.
        founder = _copy(self.template)
        founder.problem, self.context.now[TURN] = self.problem, SERVER
        server = founder.make_server()
        if not isinstance(server, Server):
            raise FMABError(f"make_server must return a policies.Server, not {server!r:.60}")
        return self._seat(server, SERVER, "server")

    def assemble(self) -> None:
        self._agents = ObjectList(map(self.make_agent, range(self.problem.n_agents)))
        if self.kind == "server":
            self._server = self.make_server()
        self.context.now[TURN] = NOBODY

    def act(self, channel: Channel, obs: Observation, info: Info) -> Any:
        team = self._team = self._team or self._make_team(channel, None)
        team.inputs.take(obs, info)
        self.context.reports[:] = False
        self.last_round = self._compiled(team)() if self.is_compiled else team.step()
        return self.actions

    @property
    def actions(self) -> Any:
        assert self._team is not None
        actions = self._team.actions.copy()
        if self.context.is_on_demand:
            actions = [*actions, *self.context.reports.astype(int).tolist()]
        return np.array(actions) if self.template.compiled else actions

    def attach(self, channel: Channel, simulation: Simulation) -> CompiledRun:
        channel.clock, self.context.reports = (
            simulation.worlds[0].clock,
            simulation.worlds[0].reports,
        )
        team = self._team = self._team or self._make_team(channel, simulation)
        return CompiledRun(_BY_ADDRESS, self._compiled(team).addresses, team.actions)

    def rewinder(self) -> Callable[[int], None]:
        """Just after `attach`: a function that starts again from here, with another seed."""
        assert self._step is not None
        restore, network = self._step.handle.snapshot(), read_back(self.context.network)

        def rewind(seed: int) -> None:
            restore()
            self.context.reseed(seed)
            if isinstance(network, Network):
                network.reseed(self.problem, seed)

        return rewind

    def _seat(self, member: Member, turn: int, stream: str) -> Member:
        member.problem, member._context = self.problem, self.context
        member._rng_keys = stream_key(self.seed, stream), self._shared_rng_key
        if (
            not self.template.compiled
        ):  # otherwise on first use, as making them takes longer than a run
            member.rng, member.shared_rng = map(np.random.default_rng, member._rng_keys)
        self.context.now[TURN] = turn
        member.reset()
        return member

    def _make_team(self, channel: Channel, simulation: Simulation | None) -> Team:
        problem, kind = self.problem, self.kind
        inputs: Any = PlainInputs(problem, kind == "broadcast")
        actions: Any = [0] * problem.n_agents
        if self.is_compiled:
            inputs = compiled_inputs(problem, kind == "broadcast", simulation)
            actions = np.array(actions)
        team = _TEAMS[kind](self._agents, self.context, inputs, channel.clock, actions, self.tape)
        if isinstance(team, TalkingTeam):
            accounts = channel.ledger, self.tape, channel.keeps_log
            team.network = self.context.network = open_network(
                problem, kind, self.seed, inputs.present, *accounts
            )
            shares = self.template.shares_warm_start and kind == "server" and problem.warm_start
            team.starts_together = shares and bool(problem.loss or problem.delay or problem.absence)
        if isinstance(team, ServedTeam):
            team.server, team.server_talks = (
                self._server,
                type(self._server).talk is not Server.talk,
            )
        return team

    def _compiled(self, team: Team) -> CompiledStep:
        try:
            self._step = self._step or CompiledStep(team, type(self.template), self._inspect)
        except UnfitAttributeError as error:
            place = place_of_attribute(self._first_members, error.name)
            raise self._refusal([f"{place}: {error}" if place else str(error)]) from None
        except (CompileError, StateError, MemoryError):
            raise
        except Exception as error:
            raise self._refusal([compile_failure(error)]) from None
        return self._step

    @property
    def _first_members(self) -> list[Party]:
        """The first agent, which stands for all, and the server if there is one."""
        return [self._agents[0], *([self._server] if self.kind == "server" else [])]

    def _inspect(self) -> None:
        if is_ours(type(self.template)):
            return
        called = ("act",) if _TEAMS[self.kind] is Team else ("talk", "receive", "act")
        if found := obstacles(self._first_members, called):
            raise self._refusal(found) from None

    def _refusal(self, causes: list[str]) -> CompileError:
        listed = f" {causes[0]}. " if len(causes) == 1 else "\n  ".join(["", *causes]) + "\n"
        return CompileError(
            f"{type(self.template).__name__} cannot be compiled:{listed}"
            "With compiled = False it runs as it is"
        )


def _copy(template: Agent) -> Agent:
    """A deep copy, which for parameters that are plain values is made quickly."""
    state = vars(template)
    if template.compiled and all(
        isinstance(state[key], _PLAIN) for key in state if key != "_arguments"
    ):
        agent = object.__new__(type(template))
        vars(agent).update(state)
        return agent
    return copy.deepcopy(template)


@inner_kernel
def _step_by_address(addresses: tuple[int, int], actions: Ints) -> int:
    last_round: int = call_step(addresses[0], addresses[1])
    return last_round


_BY_ADDRESS = Decider(_step_by_address, is_cachable=True)
