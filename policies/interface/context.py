"""The state behind `send`, `hold` and the draws of agents and servers, plain and compiled."""

import operator
from array import array
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import intrinsic, overload

from fmab_gym._jit.classes import Unchecked
from fmab_gym._jit.jit import INLINED
from fmab_gym._utils.errors import ChannelError
from fmab_gym._utils.seeding import stream_key
from fmab_gym.arrays import Array, Floats, Ints
from fmab_gym.network import sending
from fmab_gym.network.state import NOBODY, Network
from fmab_gym.network.tape import RECORD, Tape, note
from fmab_gym.streams import draw
from policies.interface.draws import own_key
from policies.interface.records import keep, new_records

ROUND, TURN = range(2)
NO_ANSWER = -1

_NO_NETWORK = (
    'send and live_neighbours need communication = "server" or "neighbours", and work in talk, '
    "receive and act, not in reset"
)
_NOT_WHOLE = "a message's receiver, kind, bits and integer_bits must be whole numbers"
_BAD_VALUES = "a wrong shape: values must be a flat array of numbers"
_BAD_INTEGERS = "a wrong shape or type: integers must be a flat array of integers or bools"
_NO_VALUES, _NO_INTEGERS = np.empty(0), np.empty(0, np.int64)


class Outbox:
    """Stands in for the network when one party is replayed alone: what it sends is only listed."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.sent: list[tuple[list[float], Floats, Ints]] = []


class Context(Unchecked):
    """One context serves a whole run, for whoever's turn it is. No public name reads it."""

    def __init__(self, n_agents: int, seed: int, is_on_demand: bool, tape: Tape) -> None:
        self.network: Network | Outbox | None = None
        self.now = np.array([0, NOBODY])
        self.holds = np.zeros(n_agents + 1, np.int64)  # asked for in this round; the server's last
        self.answers = np.full(n_agents, NO_ANSWER)
        self.is_on_demand, self.reports = is_on_demand, np.zeros(n_agents, bool)
        self.records = new_records(n_agents)
        self.tracks, self.track_of = tape
        self.keys = np.zeros(2, np.int64)
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        self.keys[:] = stream_key(seed, "agents"), stream_key(seed, "shared")

    def record(self, name: Array, value: float) -> None:
        """Keep the current party's value, and put it on tape if that party will be replayed."""
        party = self.now[TURN]
        round_ = self.now[ROUND]
        keep(self.records, name, party, value)
        # Round 0 is the reset, which knows no reward and is never compiled.
        if self.track_of[party] >= 0 and round_ > 0:
            details = (value, 0.0, 0.0, 0.0, 0.0)
            note(self.tracks, self.track_of[party], RECORD, round_, details, _NO_VALUES, name)

    def own_key(self) -> int:
        return own_key(self.keys[0], self.now[ROUND], self.now[TURN])

    def shared_key(self) -> int:
        return draw(self.keys[1], self.now[ROUND])


def mail(network: Any, sender: int, values: Any, integers: Any, header: Any, reliable: Any) -> None:
    """`header` is the receiver, the kind, the bits and the integers' bits."""
    try:
        to, kind, bits, integer_bits = array("q", header)
    except (TypeError, OverflowError):
        raise ChannelError(_NOT_WHOLE) from None
    values = _NO_VALUES if values is None else _flat(values, "biuf", _BAD_VALUES).astype(float)
    integers = _NO_INTEGERS if integers is None else _whole(_flat(integers, "biuO", _BAD_INTEGERS))
    if isinstance(network, Outbox):
        network.sent.append(([to, kind, bits, integer_bits, bool(reliable)], values, integers))
        return
    sending.send_from_python(
        opened(network), sender, to, values, integers, kind, bits, integer_bits, bool(reliable)
    )


def opened(network: Any) -> Any:
    if network is None:
        raise ChannelError(_NO_NETWORK)
    return network.network if isinstance(network, Outbox) else network


def _flat(given: Any, kinds: str, rule: str) -> Array:
    try:
        numbers = np.asarray(given)
    except ValueError:
        raise ChannelError(rule) from None
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in kinds):
        raise ChannelError(f"{rule}, not {numbers.dtype.name} of shape {numbers.shape}")
    return numbers


def _whole(numbers: Array) -> Ints:
    try:
        exact = [*map(operator.index, numbers)] if numbers.dtype in (object, np.uint64) else numbers
        return np.array(exact, np.int64)
    except OverflowError:
        raise ChannelError(sending.TOO_WIDE) from None
    except TypeError:
        raise ChannelError(_BAD_INTEGERS) from None


def _compiled_mail(
    network: Any, sender: Any, values: Any, integers: Any, header: Any, reliable: Any
) -> Any:
    # A fault that the types show is still raised when it happens, which tells agent and round.
    rule = ""
    if isinstance(network, types.NoneType):
        rule = _NO_NETWORK
    elif not all(isinstance(each, types.Integer | types.IntEnumMember) for each in header):
        rule = _NOT_WHOLE
    elif not _is_flat(values, types.Float | types.Integer | types.Boolean):
        rule = _BAD_VALUES
    elif not _is_flat(integers, types.Integer | types.Boolean):
        rule = _BAD_INTEGERS

    def refuse(
        network: Any, sender: Any, values: Any, integers: Any, header: Any, reliable: Any
    ) -> None:
        raise ChannelError(rule)

    def send(
        network: Any, sender: Any, values: Any, integers: Any, header: Any, reliable: Any
    ) -> None:
        to, kind, bits, integer_bits = _as_integers(header)
        values_sent, integers_sent = _or_empty(values), _or_empty(integers)
        sending.send(
            network, sender, to, values_sent, integers_sent, kind, bits, integer_bits, reliable
        )

    return refuse if rule else send


@intrinsic  # type: ignore[untyped-decorator]
def _as_integers(typing_context: Any, header: Any) -> Any:
    """Return a header's items, which may be members of an `IntEnum`, as 64-bit integers."""
    integers = types.UniTuple(types.int64, len(header))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[0], header, integers)

    return integers(header), generate


def _is_flat(given: Any, items: Any) -> bool:
    given = given.type if isinstance(given, types.Optional) else given
    if isinstance(given, types.BaseTuple):
        return all(isinstance(each, items) for each in given)
    is_flat = isinstance(given, types.List | types.Array) and getattr(given, "ndim", 1) == 1
    return isinstance(given, types.NoneType) or (is_flat and isinstance(given.dtype, items))


def _or_empty(given: Any) -> Any:
    """Only compiled code calls this."""


def _compiled_or_empty(given: Any) -> Any:
    if isinstance(given, types.Optional):
        given_type = given.type.dtype
        return lambda given: np.empty(0, given_type) if given is None else np.asarray(given).copy()
    if isinstance(given, types.NoneType):
        return lambda given: _NO_INTEGERS
    return lambda given: np.asarray(given)


def _compiled_opened(network: Any) -> Any:
    if isinstance(network, types.NoneType):
        raise TypingError(_NO_NETWORK)
    return lambda network: network


overload(mail, strict=False, jit_options=INLINED)(_compiled_mail)
overload(_or_empty, strict=False, jit_options=INLINED)(_compiled_or_empty)
overload(opened, strict=False, jit_options=INLINED)(_compiled_opened)
