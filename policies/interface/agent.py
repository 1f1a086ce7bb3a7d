"""`Agent` and `Server`: what one agent does, and what the server does."""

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
from policies.interface.context import TURN, Context, mail, opened
from policies.interface.draws import (
    best_position,
    key_for_slot,
    normal_in,
    random_member,
    uniform_in,
)
from policies.interface.records import as_number, spelling

__all__ = ["EVERYONE", "IDLE", "SERVER", "Agent", "Message", "Party", "Server"]


class Party:
    """What agents and servers both have. All of it is there from `reset` on."""

    problem: Problem
    _context: Context
    _rng_keys: tuple[int, int]

    def reset(self) -> None:
        """Start a run. Compiled, every attribute gets its lasting type here."""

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
        """Send copies of two flat arrays to `SERVER`, to an agent's index or to `EVERYONE`.

        `values` are rounded to `bits`: 64, 32 or 16. `kind`, from 0 to 255, is a free header. A
        `reliable` message is sent again, and charged again, in each round until it gets through.
        """
        context, header = self._context, (to, kind, bits, integer_bits)
        mail(context.network, context.now[TURN], values, integers, header, reliable)

    def hold(self, rounds: int) -> None:
        """Get no calls for that many further rounds, or until a message comes.

        An agent repeats this round's arm meanwhile.
        """
        if not rounds >= 0:
            raise FMABError("hold needs a number of rounds that is not negative")
        self._context.holds[self._context.now[TURN]] = min(rounds, MAX_HORIZON)

    def record(self, name: str, value: float) -> None:
        """Keep the newest value of a curve of your own, which no policy can read."""
        self._context.record(spelling(name), as_number(value))

    @returns_python_number
    def argmax(self, scores: Any) -> int:
        """Return the best score's position. NaN is the worst score.

        Ties go by an own draw that `pick` uses too, and that no slot of `uniform` reaches.
        """
        return best_position(np.asarray(scores), self._context.own_key())

    @returns_python_number
    def shared_argmax(self, scores: Any) -> int:
        """Return the best score's position, with ties settled alike by all.

        Ties go by a shared draw that `shared_index` uses too, and that no slot reaches.
        """
        return best_position(np.asarray(scores), self._context.shared_key())

    @returns_python_number
    def pick(self, mask: Any) -> int:
        """Return a random position at which `mask` is true, by the draw that `argmax` uses."""
        return random_member(np.asarray(mask), self._context.own_key())

    @returns_python_number
    def shared_index(self, size: int) -> int:
        """Return a random whole number from 0 to `size - 1`, alike for all and all round."""
        if not size >= 1 or size != int(size):
            raise FMABError("shared_index needs a size that is a whole number of at least 1")
        return int(uniform_in(self._context.shared_key(), 0) * size)

    @returns_python_number
    def uniform(self, slot: int = 0) -> float:
        """An own draw from [0, 1). It is the same all round, so use each slot for one purpose."""
        return uniform_in(key_for_slot(self._context.own_key(), slot), slot)

    @returns_python_number
    def shared_uniform(self, slot: int = 0) -> float:
        """The same, for a draw that all agents and the server share."""
        return uniform_in(key_for_slot(self._context.shared_key(), slot), slot)

    @returns_python_number
    def shared_normal(self, slot: int = 0) -> float:
        """The same, standard normal."""
        return normal_in(key_for_slot(self._context.shared_key(), slot), slot)

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator of its own."""
        return np.random.default_rng(self._rng_keys[0])

    @cached_property
    def shared_rng(self) -> np.random.Generator:
        """A generator that starts alike for all."""
        return np.random.default_rng(self._rng_keys[1])


class Server(Party):
    """The server of a "server" policy. It knows the problem, and what agents send it."""

    def talk(self, time: int) -> None:
        """Called in each round after the agents have talked, with the rounds played."""

    def receive(self, message: Message) -> None:
        """Called for each message that arrives."""


class Agent(Party, RecordsArguments):
    """One agent, which is given only its own row of the observation and what was sent to it.

    `communication` is "broadcast", "server", "neighbours" or "none"; or "central", for an unranked
    reference with a server. With `compiled`, the class and its server are compiled by numba. With
    `needs_warm_start` and no warm start, the agent
    first pulls the arms in turn, until it (and its broadcast) has a sample of each. With
    `shares_warm_start`, a server and a warm start, all talk in round 1, and nothing is lost or late
    before they act: that stands for the warm start's broadcast, which no fault touches either.
    Without `handles_arm_sets`, it is skipped where agents hold different arms. On the broadcast,
    `sync_period` beats the problem's: a number of rounds, or "on-demand" for `report`.
    """

    communication: ClassVar[str] = "broadcast"
    compiled: ClassVar[bool] = False
    needs_warm_start: ClassVar[bool] = False
    shares_warm_start: ClassVar[bool] = False
    handles_arm_sets: ClassVar[bool] = False
    sync_period: Any = None

    index: int

    def __init__(self) -> None:
        """Take the agent's parameters here; make its per-run state in `reset`."""

    def make_server(self) -> Server:
        """Called once a run, on a copy that has only its parameters and `problem`.

        A constant that the agents need too is best a `functools.cached_property`.
        """
        raise FMABError(
            f'{type(self).__name__} has communication = "server", so it must define '
            "make_server(self) and return a policies.Server"
        )

    def concerns(self, problem: Problem) -> list[str]:
        """Ways in which this policy does not suit `problem`. Each is shown once, as a warning."""
        return []

    def tunable(self, problem: Problem) -> dict[str, Any]:
        """What `tune` searches: for each parameter (low, high), or the flags or words to try."""
        return {"confidence_scale": CONFIDENCE_RANGE}

    def talk(self, obs: dict[str, Any]) -> None:
        """Called in each round, after the messages that are due have arrived."""

    def receive(self, message: Message, obs: dict[str, Any]) -> None:
        """Called for each message that arrives."""

    def act(self, obs: dict[str, Any], info: Info) -> Any:
        """Return an arm. `counts` and `means` have length M, and the rest of `obs` is scalars."""
        raise FMABError("an Agent must define act(self, obs, info)")

    def answer(self, arm: int) -> None:
        """Name this agent's best arm, under the objective "identify". The last answer counts."""
        if not 0 <= arm < self.problem.n_arms or arm != int(arm):
            raise FMABError("answer takes an arm: a whole number from 0 to n_arms - 1")
        self._context.answers[self.index] = int(arm)

    def report(self) -> None:
        """In `act`, on demand: send this agent's counts and means after this round's pull."""
        if not self._context.is_on_demand:
            raise FMABError(
                'report needs communication = "broadcast" and sync_period = "on-demand"'
            )
        self._context.reports[self.index] = True

    def live_neighbours(self) -> Ints:
        """The neighbours whose edges to this agent are up in this round, in increasing order."""
        return live_neighbours(opened(self._context.network), self._context.now[TURN])
