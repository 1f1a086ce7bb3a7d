"""One run's agents and server: making them, and stepping them plain or compiled.

A `Federation` is made at each reset. `assemble` copies the user's agent, the template, once for
each index, makes the server, and resets them all. The `Team` that plays their rounds is built on
first use, because only then is it known where the observations come from. They come either from
Python, through `act`, or straight from a simulation's arrays, after `attach`.

For a compiled template, the team and all that it reaches are laid out in memory and its `step` is
compiled. From then on the agents' state lives in that memory, not in their Python attributes.
"""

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

AnyParty = TypeVar("AnyParty", bound=Party)

_TEAM_CLASSES = {"broadcast": Team, "none": Team, "neighbours": TalkingTeam, "server": ServedTeam}
_IMMUTABLE_TYPES = (int, float, str, type(None))


class Federation:
    """The agents and the server of one run.

    Attributes:
        template: The agent of which each agent is a copy.
        problem: The run's problem.
        seed: The run's seed.
        tape: The recording of the parties' inputs and outputs, for the policy check. In any other
            run it records nothing.
        communication: The template's `communication`, with "central" counted as "server".
        is_compiled: Whether the rounds are played as machine code.
        context: The state that the methods of the agents and the server act on.
        last_round: The last round in which the newest actions apply, which is a later one if all
            agents hold. It is `round.FINISHED` once all agents have answered and are idle.
    """

    def __init__(
        self, template: Agent, problem: Problem, seed: int, tape: Tape | None = None
    ) -> None:
        self.template = template
        self.problem = problem
        self.seed = seed
        self.tape = tape or new_tape(problem.n_agents)

        is_central = template.communication == "central"
        self.communication = "server" if is_central else template.communication
        self.is_compiled = JIT_IS_ON and template.compiled
        is_on_demand = self.communication == "broadcast" and not period_of(problem)
        self.context = Context(problem.n_agents, seed, is_on_demand, self.tape)
        self.last_round = 0

        self._shared_rng_key = stream_key(seed, "policy")
        self._team: Team | None = None
        self._step: CompiledStep | None = None

    def __getstate__(self) -> dict[str, Any]:
        # Compiled memory cannot be copied or pickled. So its values are read back into the Python
        # objects, and a copy lays itself out again when it next acts.
        if self._step:
            self._step.handle.read_back()
        return vars(self) | {"_step": None}

    @property
    def whose_turn(self) -> str | None:
        """The party whose code is running or has just raised, in words, or None if none is."""
        turn = self.context.now[TURN]
        if turn == NOBODY:
            return None
        return "the server" if turn == SERVER else f"agent {turn}"

    def assemble(self) -> None:
        """Make and reset every agent, and the server if there is one."""
        self._agents = ObjectList(map(self.make_agent, range(self.problem.n_agents)))
        if self.communication == "server":
            self._server = self.make_server()
        self.context.now[TURN] = NOBODY

    def make_agent(self, index: int) -> Agent:
        """Return the agent with this index, just reset."""
        agent = _copy_agent(self.template)
        agent.index = index
        return self._start_party(agent, index, rng_stream=f"agent {index}")

    def make_server(self) -> Server:
        """Return the server, just reset."""
        # A throwaway copy makes the server. One of the run's agents could share its arrays with the
        # server, and so communicate without being charged.
        spare_agent = _copy_agent(self.template)
        spare_agent.problem = self.problem
        self.context.now[TURN] = SERVER

        server = spare_agent.make_server()
        if not isinstance(server, Server):
            raise FMABError(f"make_server must return a policies.Server, not {server!r:.60}")
        return self._start_party(server, SERVER, rng_stream="server")

    def act(self, channel: Channel, obs: Observation, info: Info) -> Any:
        """Play one round on an observation that comes from Python, and return the actions."""
        if self._team is None:
            self._team = self._make_team(channel, simulation=None)
        self._team.inputs.update(obs, info)
        self.context.reports[:] = False

        step = self._compile(self._team) if self.is_compiled else self._team.step
        self.last_round = step()
        return self.actions

    @property
    def actions(self) -> Any:
        """Each agent's newest arm and then, if the broadcast is on demand, its report flag."""
        assert self._team is not None
        actions = self._team.actions.copy()
        if self.context.is_on_demand:
            report_flags = self.context.reports.astype(int).tolist()
            actions = [*actions, *report_flags]
        # This is not `is_compiled`, since a compiled class must behave alike with the JIT off.
        return np.array(actions) if self.template.compiled else actions

    def attach(self, channel: Channel, simulation: Simulation) -> CompiledRun:
        """Return the run for a compiled loop, which shares the simulation's arrays and clock."""
        world = simulation.worlds[0]
        channel.clock = world.clock
        self.context.reports = world.reports

        if self._team is None:
            self._team = self._make_team(channel, simulation)
        step = self._compile(self._team)
        return CompiledRun(_DECIDER_BY_ADDRESS, step.addresses, self._team.actions)

    def make_rewinder(self) -> Callable[[int], None]:
        """Return a function that puts the run back to where it is now, but with another seed.

        Call this just after `attach`. It does not reseed `rng` or `shared_rng`, and does not call
        `reset` again, so it is only for the zoo's agents.
        """
        assert self._step is not None
        restore_memory = self._step.handle.snapshot()
        network = read_back(self.context.network)

        def rewind(seed: int) -> None:
            restore_memory()
            self.context.reseed(seed)
            if isinstance(network, Network):
                network.reseed(self.problem, seed)

        return rewind

    def _start_party(self, party: AnyParty, turn: int, rng_stream: str) -> AnyParty:
        """Give a new agent or server its problem, context and generators, and then reset it."""
        party.problem = self.problem
        party._context = self.context

        private_key = stream_key(self.seed, rng_stream)
        party._rng_keys = (private_key, self._shared_rng_key)
        # A compiled party makes its generators on first use instead, since making them can take
        # longer than its whole run.
        if not self.template.compiled:
            party.rng = np.random.default_rng(private_key)
            party.shared_rng = np.random.default_rng(self._shared_rng_key)

        self.context.now[TURN] = turn
        party.reset()
        return party

    def _make_team(self, channel: Channel, simulation: Simulation | None) -> Team:
        """Return the team that plays the rounds. A compiled one reads the simulation, if given."""
        hears_broadcast = self.communication == "broadcast"
        inputs: Any
        actions: Any
        if self.is_compiled:
            inputs = compiled_inputs(self.problem, hears_broadcast, simulation)
            actions = np.zeros(self.problem.n_agents, np.int64)
        else:
            inputs = PlainInputs(self.problem, hears_broadcast)
            # A list keeps whatever `act` returns as it is, for the env to check.
            actions = [0] * self.problem.n_agents

        team_class = _TEAM_CLASSES[self.communication]
        team = team_class(self._agents, self.context, inputs, channel.clock, actions, self.tape)
        if isinstance(team, TalkingTeam):
            self._connect(team, channel)
        if isinstance(team, ServedTeam):
            team.server = self._server
            team.server_talks = type(self._server).talk is not Server.talk
        return team

    def _connect(self, team: TalkingTeam, channel: Channel) -> None:
        """Open the network that carries a team's messages, and charges them to the channel."""
        problem = self.problem
        network = open_network(
            problem,
            self.communication,
            self.seed,
            team.inputs.present,
            channel.ledger,
            self.tape,
            channel.keeps_log,
        )
        team.network = network
        self.context.network = network

        has_server = self.communication == "server"
        shares_warm_start = self.template.shares_warm_start and has_server and problem.warm_start
        has_faults = bool(problem.loss or problem.delay or problem.absence)
        team.shares_first_round = shares_warm_start and has_faults

    def _compile(self, team: Team) -> CompiledStep:
        """Return the team's compiled `step`, which is made on the first call.

        Raises:
            CompileError: If the user's code cannot be compiled.
        """
        if self._step is not None:
            return self._step

        try:
            self._step = CompiledStep(team, type(self.template), self._require_no_obstacles)
        except UnfitAttributeError as error:
            place = place_of_attribute(self._representatives, error.name)
            cause = f"{place}: {error}" if place else str(error)
            raise self._compile_error([cause]) from None
        except (CompileError, StateError, MemoryError):
            raise
        except Exception as error:
            raise self._compile_error([compile_failure(error)]) from None
        return self._step

    @property
    def _representatives(self) -> list[Party]:
        """The first agent, which stands for all, and the server if there is one."""
        parties: list[Party] = [self._agents[0]]
        if self.communication == "server":
            parties.append(self._server)
        return parties

    def _require_no_obstacles(self) -> None:
        """Raise if a user's code shows, before it is compiled, that it will not compile."""
        if is_ours(type(self.template)):
            return

        has_messages = _TEAM_CLASSES[self.communication] is not Team
        called_methods = ("talk", "receive", "act") if has_messages else ("act",)
        if causes := obstacles(self._representatives, called_methods):
            raise self._compile_error(causes) from None

    def _compile_error(self, causes: list[str]) -> CompileError:
        """Return the error for these causes: one line for one cause, or else a line for each."""
        opening = f"{type(self.template).__name__} cannot be compiled:"
        closing = "With compiled = False it runs as it is"
        if len(causes) == 1:
            return CompileError(f"{opening} {causes[0]}. {closing}")
        indented_causes = [f"  {cause}" for cause in causes]
        return CompileError("\n".join([opening, *indented_causes, closing]))


def _copy_agent(template: Agent) -> Agent:
    """Return a copy of an agent that shares no mutable attribute with it."""
    attributes = vars(template)
    # `deepcopy` is slow compared with a compiled run, and immutable attributes do not need it.
    if template.compiled and _are_immutable(attributes):
        agent = object.__new__(type(template))
        vars(agent).update(attributes)
        return agent
    return copy.deepcopy(template)


def _are_immutable(attributes: dict[str, Any]) -> bool:
    """Return whether an agent's attributes are all immutable, apart from its saved arguments."""
    values = (value for name, value in attributes.items() if name != "_arguments")
    return all(isinstance(value, _IMMUTABLE_TYPES) for value in values)


@inner_kernel
def _step_by_address(addresses: tuple[int, int], actions: Ints) -> int:
    """Call a team's compiled `step`, which fills in the actions, and return its result."""
    code_address, team_address = addresses
    last_round: int = call_step(code_address, team_address)
    return last_round


# One decider serves every class of agent, so the loop that calls it is compiled only once.
_DECIDER_BY_ADDRESS = Decider(_step_by_address, is_cachable=True)
