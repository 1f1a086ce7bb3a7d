"""Checking the arguments of an agent's or a server's `send`, and handing them to the network.

Users may pass lists, tuples, arrays of any numeric type, or None. Plain Python checks and converts
the values, in the first half of this file. Compiled code must decide by their types instead, so
the second half gives numba an overload of each function. Both halves raise the same errors.
"""

import operator
from array import array
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import intrinsic, overload

from fmab_gym._jit.jit import INLINED
from fmab_gym._utils.errors import ChannelError
from fmab_gym.arrays import Array, Floats, Ints
from fmab_gym.network import sending
from fmab_gym.network.state import Network

NO_VALUES = np.empty(0)
_NO_INTEGERS = np.empty(0, np.int64)

# These are the values of `dtype.kind` that each array may have. NumPy gives the kind "O" to
# Python integers that are too large for it.
_VALUE_KINDS = "biuf"
_INTEGER_KINDS = "biuO"

# `fmab_gym._jit.failures` recognises this message by its first words.
_NO_NETWORK = (
    'send and live_neighbours need communication = "server" or "neighbours", and work in talk, '
    "receive and act, not in reset"
)
_BAD_HEADER = "a message's receiver, kind, bits and integer_bits must be whole numbers"
_BAD_VALUES = "a message has the wrong shape or type: values must be a flat array of numbers"
_BAD_INTEGERS = (
    "a message has the wrong shape or type: integers must be a flat array of integers or bools"
)


class SentMessage(NamedTuple):
    """The arguments of one call to `send`.

    Attributes:
        header: The receiver, the kind, the bits, the integers' bits, and whether it is reliable.
        values: The values, before any rounding.
        integers: The integers.
    """

    header: list[float]
    values: Floats
    integers: Ints


class Outbox:
    """A stand-in for the network when one party is replayed alone, which only lists what it sends.

    Attributes:
        network: A network that carries no message, but tells `live_neighbours` which edges are up.
        sent: The messages, in the order in which they were sent.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self.sent: list[SentMessage] = []


def send_message(
    network: Any, sender: int, values: Any, integers: Any, header: Any, reliable: Any
) -> None:
    """Check a message and send it.

    Args:
        network: The context's network, which may be an `Outbox` or None.
        sender: An agent's index or `SERVER`.
        values: What the user passed as the values.
        integers: What the user passed as the integers.
        header: The receiver, the kind, the bits and the integers' bits.
        reliable: Whether to send it again until it gets through.
    """
    try:
        # An array of type "q" accepts only integers that fit 64 bits.
        to, kind, bits, integer_bits = array("q", header)
    except (TypeError, OverflowError):
        raise ChannelError(_BAD_HEADER) from None

    if values is None:
        values = NO_VALUES
    else:
        values = _as_flat_array(values, _VALUE_KINDS, _BAD_VALUES).astype(float)

    if integers is None:
        integers = _NO_INTEGERS
    else:
        integers = _as_int64(_as_flat_array(integers, _INTEGER_KINDS, _BAD_INTEGERS))

    if isinstance(network, Outbox):
        full_header: list[float] = [to, kind, bits, integer_bits, bool(reliable)]
        network.sent.append(SentMessage(full_header, values, integers))
        return

    network = require_network(network)
    sending.send_from_python(
        network, sender, to, values, integers, kind, bits, integer_bits, bool(reliable)
    )


def require_network(network: Any) -> Any:
    """Return the `Network` behind a context's `network`, or raise if there is none."""
    if network is None:
        raise ChannelError(_NO_NETWORK)
    if isinstance(network, Outbox):
        return network.network
    return network


def _as_flat_array(content: Any, allowed_kinds: str, error_message: str) -> Array:
    """Return the content as an array, or raise unless it is flat and of an allowed kind."""
    try:
        numbers = np.asarray(content)
    except ValueError:
        raise ChannelError(error_message) from None

    has_wrong_type = numbers.size > 0 and numbers.dtype.kind not in allowed_kinds
    if numbers.ndim != 1 or has_wrong_type:
        raise ChannelError(f"{error_message}, not {numbers.dtype.name} of shape {numbers.shape}")
    return numbers


def _as_int64(numbers: Array) -> Ints:
    """Return a copy of the numbers as 64-bit integers, or raise if that would change one."""
    try:
        if numbers.dtype in (object, np.uint64):
            # A cast would wrap or truncate these silently, whereas a Python integer overflows.
            return np.array([operator.index(number) for number in numbers], np.int64)
        return np.array(numbers, np.int64)
    except OverflowError:
        raise ChannelError(sending.TOO_WIDE) from None
    except TypeError:
        raise ChannelError(_BAD_INTEGERS) from None


# numba calls each overload below with the types of the arguments, and compiles the function that
# the overload returns.


def _overload_send_message(
    network: Any, sender: Any, values: Any, integers: Any, header: Any, reliable: Any
) -> Any:
    """Return the compiled form of `send_message` for these types."""
    error_message = _error_in_types(network, values, integers, header)

    # An error that the types show is still raised only when the call happens, since that tells the
    # user the agent and the round.
    def refuse(
        network: Any, sender: Any, values: Any, integers: Any, header: Any, reliable: Any
    ) -> None:
        raise ChannelError(error_message)

    def send(
        network: Any, sender: Any, values: Any, integers: Any, header: Any, reliable: Any
    ) -> None:
        to, kind, bits, integer_bits = _header_as_integers(header)
        value_array = _array_or_empty(values)
        integer_array = _array_or_empty(integers)
        sending.send(
            network, sender, to, value_array, integer_array, kind, bits, integer_bits, reliable
        )

    return refuse if error_message else send


def _error_in_types(network: Any, values: Any, integers: Any, header: Any) -> str | None:
    """Return the error's message if `send_message` cannot take arguments of these numba types."""
    if isinstance(network, types.NoneType):
        return _NO_NETWORK
    if not all(isinstance(item, types.Integer | types.IntEnumMember) for item in header):
        return _BAD_HEADER
    if not _is_flat_or_none(values, types.Float | types.Integer | types.Boolean):
        return _BAD_VALUES
    if not _is_flat_or_none(integers, types.Integer | types.Boolean):
        return _BAD_INTEGERS
    return None


def _is_flat_or_none(content_type: Any, item_types: Any) -> bool:
    """Return whether a numba type is None's, or that of a flat sequence of the given items."""
    if isinstance(content_type, types.Optional):
        content_type = content_type.type

    if isinstance(content_type, types.BaseTuple):
        return all(isinstance(item, item_types) for item in content_type)
    if isinstance(content_type, types.List):
        return isinstance(content_type.dtype, item_types)
    if isinstance(content_type, types.Array):
        return content_type.ndim == 1 and isinstance(content_type.dtype, item_types)
    return isinstance(content_type, types.NoneType)


@intrinsic  # type: ignore[untyped-decorator]
def _header_as_integers(typing_context: Any, header: Any) -> Any:
    """Return a header's items, which may be members of an `IntEnum`, as 64-bit integers."""
    integers = types.UniTuple(types.int64, len(header))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[0], header, integers)

    return integers(header), generate


def _array_or_empty(content: Any) -> Any:
    """Return the content as an array, which is empty for None. Only compiled code calls this."""


def _overload_array_or_empty(content: Any) -> Any:
    """Return the compiled form of `_array_or_empty` for this type."""
    if isinstance(content, types.NoneType):
        return lambda content: _NO_INTEGERS
    if not isinstance(content, types.Optional):
        return lambda content: np.asarray(content)

    dtype = content.type.dtype

    def from_optional(content: Any) -> Any:
        # The copy gives both branches one type, since the content may be read-only or strided.
        return np.empty(0, dtype) if content is None else np.asarray(content).copy()

    return from_optional


def _overload_require_network(network: Any) -> Any:
    """Return the compiled form of `require_network`, or refuse to compile without a network."""
    if isinstance(network, types.NoneType):
        raise TypingError(_NO_NETWORK)
    return lambda network: network


overload(send_message, strict=False, jit_options=INLINED)(_overload_send_message)
overload(_array_or_empty, strict=False, jit_options=INLINED)(_overload_array_or_empty)
overload(require_network, strict=False, jit_options=INLINED)(_overload_require_network)
