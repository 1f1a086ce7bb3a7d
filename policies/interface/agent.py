"""`Agent` and `Server`: what one agent does, and what the server does.

Users subclass these two, and `policies._runtime` calls their methods round by round. The methods
that both have, such as `send` and the random draws, are in their common base, `Party`. Those
methods keep no state of their own: they act on the run's `Context`, which knows whose turn it is.

With `compiled = True`, numba compiles the methods in this file along with the user's, so they must
keep to what numba can compile.
"""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fmab_gym._jit.plain_types import returns_python_number
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.limits import MAX_HORIZON
from fmab_gym.arrays import Info, Ints
from fmab_gym.network.message import EVERYONE, SERVER, Message
from fmab_gym.network.sending import live_neighbours
from fmab_gym.problem.definition import IDLE, Problem
from policies.interface.arguments import CONFIDENCE_RANGE, RecordsArguments
from policies.interface.context import TURN, Context
from policies.interface.draws import (
    best_position,
    key_for_slot,
    normal_in,
    random_member,
    uniform_in,
)
from policies.interface.messaging import require_network, send_message
from policies.interface.records import name_as_bytes, value_as_float

__all__ = ["EVERYONE", "IDLE", "SERVER", "Agent", "Message", "Party", "Server"]


class Party:
    """An agent or a server. This class has what the two have in common.

    Its attributes are set just before `reset`, so neither they nor the methods that users call are
    available in `__init__`.

    Attributes:
        problem: What a policy may know of the problem, such as `n_agents`, `n_arms` and `horizon`.
    """

    problem: Problem
    _context: Context
    _rng_keys: tuple[int, int]  # These are the seeds of `rng` and of `shared_rng`.

    def reset(self) -> None:
        """Start a run. Override this to create the state that the run needs.

        `self.problem` and an agent's `self.index` are already set. This method always runs in plain
        Python. In a compiled class each attribute keeps the type that it has when this returns, so
        write `self.total = 0.0` for a float.
        """

    def send(
        self,
        to: int,
        values: Any = None,
        integers: Any = None,
        kind: int = 0,
        bits: int = 64,
        integer_bits: int = 64,
        reliable: bool = False,
    ) -> None:
        """Send a message that holds copies of two flat arrays.

        Call it from `talk`, `receive` or `act`. With no delay, a message sent in `talk` arrives
        before `act`, and one sent in `act` arrives before the next round's `talk`. A reply from
        `receive` arrives at once if it goes to or from the server, and in the next round if it goes
        to a neighbour.

        Args:
            to: `SERVER`, an agent's index, or `EVERYONE`. From the server, `EVERYONE` is all
                agents. From an agent, it is all of its neighbours.
            values: A flat array of numbers, which arrive as floats.
            integers: A flat array of integers or booleans, which arrive exactly.
            kind: A tag from 0 to 255 that tells your messages apart. It is not charged.
            bits: The bits that each value is rounded to and charged for: 64, 32 or 16.
            integer_bits: The bits that each integer must fit and is charged for, from 1 to 64.
            reliable: Whether to send the message again in each round until it gets through. Every
                attempt is charged.

        Raises:
            FMABError: If `communication` or the graph gives no route to the receiver, an argument
                has the wrong shape, type or range, or a number does not fit its bits.

        Examples:
            >>> from policies import EVERYONE, Agent
            >>> class Chatty(Agent):
            ...     communication = "neighbours"
            ...
            ...     def talk(self, obs):
            ...         self.send(EVERYONE, values=obs["means"], integers=obs["counts"], bits=16)
            ...
            ...     def act(self, obs, info):
            ...         return self.argmax(obs["means"])
        """
        context = self._context
        header = (to, kind, bits, integer_bits)
        send_message(context.network, context.now[TURN], values, integers, header, reliable)

    def hold(self, rounds: int) -> None:
        """Skip `talk` and `act` for some further rounds, in which an agent repeats its arm.

        A message or a broadcast ends the hold early. Holding makes a run faster: once all hold to
        the horizon with no message under way, the rest of the run is added in closed form.

        Args:
            rounds: How many rounds to skip after this one. It may reach past the horizon.

        Raises:
            FMABError: If `rounds` is negative or NaN.

        Examples:
            >>> from policies import Agent
            >>> class Committed(Agent):
            ...     communication = "none"
            ...
            ...     def act(self, obs, info):
            ...         self.hold(self.problem.horizon)
            ...         return self.argmax(obs["means"])
        """
        if not rounds >= 0:  # Unlike `rounds < 0`, this also refuses NaN.
            raise FMABError("hold needs a number of rounds that is not negative")
        context = self._context
        context.holds[context.now[TURN]] = min(rounds, MAX_HORIZON)

    def record(self, name: str, value: float) -> None:
        """Set the newest value of a curve of your own, which a board can plot by its name.

        The curve is the average over the server and the honest agents that have recorded a value.
        No policy can read it. It works in compiled code too.

        Args:
            name: The curve's name, of 1 to 60 ASCII characters. A run may use 64 names.
            value: One number.

        Raises:
            FMABError: If the name or the value is not as described, or there are too many names.

        Examples:
            >>> from policies import Agent
            >>> class Watched(Agent):
            ...     def act(self, obs, info):
            ...         self.record("best mean", obs["means"].max())
            ...         return self.argmax(obs["means"])
        """
        self._context.record(name_as_bytes(name), value_as_float(value))

    @returns_python_number
    def argmax(self, scores: Any) -> int:
        """Return the position of the best score, and break ties at random.

        All of a round's calls to `argmax` and `pick` share one private draw, so the same scores
        give the same result. That draw is independent of `uniform`.

        Args:
            scores: A flat array of scores. NaN counts as the worst score.

        Returns:
            The position of a highest score.

        Raises:
            FMABError: If `scores` is empty or not flat.
        """
        return best_position(np.asarray(scores), self._context.private_key())

    @returns_python_number
    def shared_argmax(self, scores: Any) -> int:
        """Return the position of the best score, and break ties as all agents and the server do.

        Ties are broken at random. All of a round's calls to `shared_argmax` and `shared_index`
        share one draw, which is independent of `shared_uniform` and `shared_normal`.

        Args:
            scores: A flat array of scores. NaN counts as the worst score.

        Returns:
            The position of a highest score. In one round, equal arrays give everyone the same one.

        Raises:
            FMABError: If `scores` is empty or not flat.
        """
        return best_position(np.asarray(scores), self._context.shared_key())

    @returns_python_number
    def pick(self, mask: Any) -> int:
        """Return a random position at which a mask is true, by the private draw that `argmax` uses.

        Args:
            mask: A flat array of booleans.

        Returns:
            One of the true positions, each with the same probability.

        Raises:
            FMABError: If `mask` is not flat, or is true nowhere.
        """
        return random_member(np.asarray(mask), self._context.private_key())

    @returns_python_number
    def shared_index(self, size: int) -> int:
        """Return a random index, by the shared draw that `shared_argmax` uses.

        Args:
            size: How many indexes there are to choose from.

        Returns:
            A whole number from 0 to `size - 1`. It is the same for everyone throughout the round.

        Raises:
            FMABError: If `size` is not a whole number of at least 1.
        """
        if not size >= 1 or size != int(size):
            raise FMABError("shared_index needs a size that is a whole number of at least 1")
        return int(uniform_in(self._context.shared_key(), 0) * size)

    @returns_python_number
    def uniform(self, slot: int = 0) -> float:
        """Return a private uniform draw for this round.

        Args:
            slot: Which of the round's draws to return. A slot gives the same number throughout the
                round, so use each slot for one purpose.

        Returns:
            A number from [0, 1).

        Raises:
            FMABError: If `slot` is not a whole number of at least 0.

        Examples:
            >>> from policies import Agent
            >>> class EpsilonGreedy(Agent):
            ...     def act(self, obs, info):
            ...         if self.uniform(0) < 0.1:
            ...             return int(self.uniform(1) * self.problem.n_arms)
            ...         return self.argmax(info["broadcast"]["means"])
        """
        key = key_for_slot(self._context.private_key(), slot)
        return uniform_in(key, slot)

    @returns_python_number
    def shared_uniform(self, slot: int = 0) -> float:
        """Return a uniform draw for this round that all agents and the server share.

        Args:
            slot: Which of the round's shared draws to return. A slot gives the same number
                throughout the round, so use each slot for one purpose.

        Returns:
            A number from [0, 1).

        Raises:
            FMABError: If `slot` is not a whole number of at least 0.
        """
        key = key_for_slot(self._context.shared_key(), slot)
        return uniform_in(key, slot)

    @returns_python_number
    def shared_normal(self, slot: int = 0) -> float:
        """Return a standard normal draw for this round that all agents and the server share.

        Args:
            slot: Which of the round's shared draws to return. These are the slots of
                `shared_uniform` too, so use each slot for one purpose.

        Returns:
            A number from the normal distribution with mean 0 and variance 1.

        Raises:
            FMABError: If `slot` is not a whole number of at least 0.
        """
        key = key_for_slot(self._context.shared_key(), slot)
        return normal_in(key, slot)

    @cached_property
    def rng(self) -> np.random.Generator:
        """A private NumPy generator, which is seeded from the run's seed."""
        return np.random.default_rng(self._rng_keys[0])

    @cached_property
    def shared_rng(self) -> np.random.Generator:
        """A NumPy generator that starts in the same state for all agents and the server.

        Each has a copy, so their draws agree only for as long as they all draw alike.
        """
        return np.random.default_rng(self._rng_keys[1])


class Server(Party):
    """The server of a policy whose agents have `communication = "server"`.

    Subclass it, and return an instance from your agent's `make_server`. A server pulls no arms and
    sees no rewards: it knows only the problem and what the agents send it. Override `reset` to
    create its state, `receive` to handle a message, and `talk` to send without being asked. It is
    compiled if its agents are.

    Attributes:
        problem: What a policy may know of the problem, such as `n_agents`, `n_arms` and `horizon`.
            It is set just before `reset`.

    Examples:
        Each agent reports its sample means once, and then pulls the arm that the server names.

        >>> import numpy as np
        >>> from evaluation import trace
        >>> from policies import EVERYONE, SERVER, Agent, Server
        >>> class Referee(Server):
        ...     def reset(self):
        ...         self.totals = np.zeros(self.problem.n_arms)
        ...
        ...     def receive(self, message):
        ...         self.totals += message.values
        ...
        ...     def talk(self, time):
        ...         if time == 0:
        ...             self.send(EVERYONE, integers=[self.argmax(self.totals)])
        >>> class Player(Agent):
        ...     communication = "server"
        ...
        ...     def make_server(self):
        ...         return Referee()
        ...
        ...     def reset(self):
        ...         self.arm = 0
        ...
        ...     def talk(self, obs):
        ...         if obs["time"] == 0:
        ...             self.send(SERVER, obs["means"])
        ...
        ...     def receive(self, message, obs):
        ...         self.arm = message.integers[0]
        ...
        ...     def act(self, obs, info):
        ...         return self.arm
        >>> run = trace(Player, means=[[1.0, 0.6], [0.0, 0.6]], noise=0, horizon=2)
        >>> run.pulls["arm"].tolist()
        [1, 1, 1, 1]
        >>> run.messages["receiver"].tolist()  # The server is -1.
        [-1, -1, 0, 1]
    """

    def talk(self, time: int) -> None:
        """Send any messages for this round. It is called after the agents have talked.

        Args:
            time: How many rounds have been played, which is 0 in the first round.
        """

    def receive(self, message: Message) -> None:
        """Handle a message. It is called for each one as it arrives.

        Messages arrive in the order of sending, unless a random delay or a second attempt at a
        lost one lets a later message overtake it.

        Args:
            message: The message, with its `sender`, `kind`, `round`, `values` and `integers`.
        """


class Agent(Party, RecordsArguments):
    """One agent of a federated policy. Subclass it and write `act`.

    An agent sees only its own row of the observation and what was sent to it. Pass the class or an
    instance wherever a policy goes, and each of the N agents is a copy of it. Take its parameters
    in `__init__`, and create the state of a run in `reset`.

    In each round the messages that are due arrive (`receive`), the agents talk (`talk`), the server
    talks, and the agents choose their arms (`act`). If `communication` is `"broadcast"` or
    `"none"`, only `act` is called.

    Attributes:
        problem: What a policy may know of the problem, such as `n_agents`, `n_arms` and `horizon`.
            It is set just before `reset`.
        index: This agent's number, from 0 to `n_agents - 1`. It is set just before `reset`.
        communication: What may cross between agents. `"broadcast"`, the default, is the problem's
            broadcast, in `info["broadcast"]`. `"server"` is messages to and from the server that
            `make_server` returns. `"neighbours"` is messages along the graph's edges. `"none"` is
            nothing. `"central"` is like `"server"`, but marks a centralised baseline, which boards
            do not rank and which needs a network without faults.
        compiled: Whether numba compiles this class and its server. Their state must then be
            numbers, strings and NumPy arrays. The default is false.
        needs_warm_start: Whether the agent needs a sample of every arm. If so, and the problem has
            no warm start, it first pulls the arms in turn, until it (and its broadcast) has a
            sample of each. `talk` and `act` are not called until then. The default is false.
        shares_warm_start: Set this if the agents send their warm start's samples to the server in
            round 1. With a server and a warm start, all agents then talk in that round, even absent
            ones, and no message is lost or delayed before they act. The default is false.
        handles_arm_sets: Whether the agent pulls only the arms of `problem.arm_sets[self.index]`.
            If not, which is the default, it is skipped where agents hold different arms.
        sync_period: On the broadcast, a schedule that overrides the problem's: a number of rounds,
            or `"on-demand"` for an agent that calls `report`. The default, None, is the problem's.
        developed_on: What the policy was trained or developed on, for a tuned suite's tables. Set
            it on your own class if you wish, since it has no default and is not inherited.

    Examples:
        Agent 0 on its own would prefer arm 0, but the broadcast tells it that arm 1 is better on
        average. For agents that send messages, see the example of `Server`.

        >>> from evaluation import trace
        >>> from policies import Agent
        >>> class Greedy(Agent):
        ...     def act(self, obs, info):
        ...         return self.argmax(info["broadcast"]["means"])
        >>> run = trace(Greedy, means=[[1.0, 0.6], [0.0, 0.6]], noise=0, horizon=2)
        >>> run.pulls["arm"].tolist()
        [1, 1, 1, 1]
    """

    communication: ClassVar[str] = "broadcast"
    compiled: ClassVar[bool] = False
    needs_warm_start: ClassVar[bool] = False
    shares_warm_start: ClassVar[bool] = False
    handles_arm_sets: ClassVar[bool] = False
    sync_period: Any = None

    index: int

    def __init__(self) -> None:
        """Take any parameters in the constructor, and create the state of a run in `reset`."""

    def make_server(self) -> Server:
        """Return a new server. An agent with `communication = "server"` must override this.

        It is called once a run, on a copy of the agent that has only its parameters and `problem`,
        and has not been reset. A constant that both the server and the agents need is therefore
        best written as a `functools.cached_property`.

        Returns:
            An instance of your subclass of `Server`.

        Raises:
            FMABError: If it is not overridden.
        """
        raise FMABError(
            f'{type(self).__name__} has communication = "server", so it must define '
            "make_server(self) and return a policies.Server"
        )

    def concerns(self, problem: Problem) -> list[str]:
        """Return the ways in which this policy does not suit a problem.

        Each is shown once, as a warning and on the board. If the policy cannot play the problem at
        all, raise `policies.MisfitError`, and a board skips it.

        Args:
            problem: The problem that the policy is about to play.

        Returns:
            A sentence for each concern. By default there are none.

        Examples:
            >>> from policies import Agent
            >>> class Stationary(Agent):
            ...     def concerns(self, problem):
            ...         if problem.changes:
            ...             return ["it assumes that the means never change"]
            ...         return []
        """
        return []

    def tunable(self, problem: Problem) -> dict[str, Any]:
        """Return the parameters that `evaluation.tune` searches, with their ranges.

        Args:
            problem: The problem that the policy is tuned for.

        Returns:
            For each parameter of the constructor, `(low, high)` or the flags or words to try. By
            default that is `confidence_scale`, which is searched if the constructor takes it.

        Examples:
            >>> from policies import Agent
            >>> class Tunable(Agent):
            ...     def __init__(self, growth=1.2, eager=False):
            ...         self.growth = growth
            ...         self.eager = eager
            ...
            ...     def tunable(self, problem):
            ...         return {"growth": (1.01, 4), "eager": (False, True)}
        """
        return {"confidence_scale": CONFIDENCE_RANGE}

    def talk(self, obs: dict[str, Any]) -> None:
        """Send any messages for this round. It is called after those that are due have arrived.

        Args:
            obs: This agent's own observation, as `act` describes it.
        """

    def receive(self, message: Message, obs: dict[str, Any]) -> None:
        """Handle a message. It is called for each one as it arrives.

        Messages arrive in the order of sending, unless a random delay or a second attempt at a
        lost one lets a later message overtake it.

        Args:
            message: The message, with its `sender`, `kind`, `round`, `values` and `integers`.
            obs: This agent's own observation, as `act` describes it.
        """

    def act(self, obs: dict[str, Any], info: Info) -> Any:
        """Choose this round's arm. Every agent must override this.

        Args:
            obs: This agent's own observation. `counts` and `means` are its pulls and its sample
                means of the M arms. `last_arm`, `last_reward` and `time`, the rounds played, are
                scalars. `last_arm` is -1 until the first pull, even after a warm start.
            info: With `communication = "broadcast"`, `info["broadcast"]` is the newest broadcast:
                its `counts` and `means` of the M arms, its `round`, whether it is `fresh`, and how
                many agents were `heard` in it.

        Returns:
            An arm, from 0 to `n_arms - 1`. Under the objective `"identify"`, `IDLE` pulls nothing.

        Raises:
            FMABError: If it is not overridden.
        """
        raise FMABError("an Agent must define act(self, obs, info)")

    def answer(self, arm: int) -> None:
        """Name the best arm, under the objective `"identify"`. An agent's last answer counts.

        The run ends once every agent has answered and is idle.

        Args:
            arm: The arm that this agent believes to be the best.

        Raises:
            FMABError: If `arm` is not a whole number from 0 to `n_arms - 1`.

        Examples:
            >>> from policies import IDLE, Agent
            >>> class Hasty(Agent):
            ...     def act(self, obs, info):
            ...         if obs["time"] < 100:
            ...             return obs["time"] % self.problem.n_arms
            ...         self.answer(self.argmax(info["broadcast"]["means"]))
            ...         return IDLE
        """
        if not 0 <= arm < self.problem.n_arms or arm != int(arm):
            raise FMABError("answer takes an arm: a whole number from 0 to n_arms - 1")
        self._context.answers[self.index] = int(arm)

    def report(self) -> None:
        """Send this agent's counts and means to the broadcast, after this round's pull.

        Call it from `act`.

        Raises:
            FMABError: Unless `communication` is `"broadcast"` and `sync_period` is `"on-demand"`.

        Examples:
            >>> from policies import Agent
            >>> class Occasional(Agent):
            ...     sync_period = "on-demand"
            ...
            ...     def act(self, obs, info):
            ...         if obs["time"] % 50 == 0:
            ...             self.report()
            ...         return self.argmax(info["broadcast"]["means"])
        """
        if not self._context.is_on_demand:
            raise FMABError(
                'report needs communication = "broadcast" and sync_period = "on-demand"'
            )
        self._context.reports[self.index] = True

    def live_neighbours(self) -> Ints:
        """Return the neighbours whose edges to this agent are up in this round.

        Returns:
            Their indexes, in increasing order.

        Raises:
            FMABError: If the agent's `communication` has no messages, or it is called in `reset`.
        """
        network = require_network(self._context.network)
        return live_neighbours(network, self._context.now[TURN])
