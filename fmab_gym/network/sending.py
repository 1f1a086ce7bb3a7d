"""Sending a message: checking it, encoding it, charging for it and queueing it.

A *payload* is a message's header and content, which are stored once in `network.pool` and known by
their offset. An *envelope* is an entry of a queue that points to a payload. `send` copies the
message into a new payload, and `_post` does the rest. A message is charged when it is sent, whether
or not it will arrive. Losses and random delays are left to `delivery`.
"""

import numpy as np

from fmab_gym._jit.jit import entry_kernel, inner_kernel, own_kernel, rare_kernel
from fmab_gym._jit.views import as_floats, borrowed_view
from fmab_gym._utils.errors import ChannelError
from fmab_gym.arrays import Array, Ints
from fmab_gym.network.attacks import AttackError, call_attacker
from fmab_gym.network.faults import edge_is_up, garbage_value
from fmab_gym.network.layout import (
    CONTENT,
    DELAY_APPLIED,
    IS_RELIABLE,
    KIND,
    N_BITS,
    N_INTEGERS,
    N_VALUES,
    NEW,
    REFCOUNT,
    RNG_KEY,
    SENDER,
    SENT_ROUND,
)
from fmab_gym.network.ledger import charge
from fmab_gym.network.message import EVERYONE, SERVER
from fmab_gym.network.queues import allocate, enqueue, n_scalars, release_payload
from fmab_gym.network.rounding import round_in_place
from fmab_gym.network.routing import check_route, n_receivers, nth_receiver
from fmab_gym.network.state import (
    ACTING,
    LAST_SEND_ROUND,
    MESSAGE_KEY,
    N_SENT,
    NOBODY,
    REPLYING,
    Network,
)
from fmab_gym.network.tape import NOT_TAPED, SEND, append_entry
from fmab_gym.network.uploads import count_upload
from fmab_gym.streams import draw

TOO_WIDE = "the integers do not fit 64 bits with a sign: send smaller ones, or send them as values"

_MAX_REPLIES_PER_AGENT = 1000
_ENDLESS_EXCHANGE = (
    f"an endless exchange: more than {_MAX_REPLIES_PER_AGENT:,} replies for each agent in one "
    "round. Replies to and from the server arrive at once, so some message must go unanswered"
)


@rare_kernel
def send(
    network: Network,
    sender: int,
    to: int,
    values: Array,
    integers: Array,
    kind: int,
    bits: int,
    integer_bits: int,
    reliable: bool,
) -> None:
    """Send copies of two flat arrays. The arguments from `to` on are those of `Agent.send`.

    numba compiles this function again for each type of array, so it does nothing but copy. Its
    callees take no arrays, and are compiled once.
    """
    payload = _new_payload(network, sender, to, len(values), len(integers), kind)

    content = network.pool[payload + CONTENT :]
    content_as_floats = as_floats(content)
    for position in range(len(values)):
        content_as_floats[position] = values[position]
    for position in range(len(integers)):
        # An unsigned integer of 2^63 or more would wrap around.
        if integers[position] > 0 and np.int64(integers[position]) < 0:
            raise ChannelError(TOO_WIDE)
        content[len(values) + position] = integers[position]

    _post(network, payload, to, bits, integer_bits, reliable)


# This is the same function, compiled so that Python can call it.
send_from_python = entry_kernel(getattr(send, "py_func", send))


@own_kernel(from_python=True, inline=False, allocates=True)
def live_neighbours(network: Network, agent: int) -> Ints:
    """Return the neighbours whose edges to `agent` are up in this round."""
    live = np.empty(n_receivers(network, agent, EVERYONE), np.int64)
    n_live = 0
    for position in range(len(live)):
        neighbour = nth_receiver(network, agent, EVERYONE, position)
        # The next neighbour overwrites one whose edge is down. An `if` here would be mispredicted,
        # and was measured to take twice as long when half of the edges fail.
        live[n_live] = neighbour
        n_live += edge_is_up(network, network.round, agent, neighbour)
    return live[:n_live]


@rare_kernel
def charge_payload(network: Network, payload: int, to: int) -> None:
    """Charge the ledger, and the sender's uploads, for a copy to each receiver that `to` names."""
    header = network.pool[payload:]
    sender = header[SENDER]

    # Without a graph, an agent's only link is to the server.
    n_links = n_receivers(network, sender, EVERYONE) if network.has_graph else 1
    count_upload(network, sender, to, n_links)

    copies = float(n_receivers(network, sender, to))
    scalars = copies * n_scalars(network, payload)
    bits = copies * header[N_BITS]
    by_server = sender == SERVER
    charge(network.ledger, network.round, copies, scalars, bits, by_server)


@own_kernel(from_python=True, inline=False)
def _new_payload(
    network: Network, sender: int, to: int, n_values: int, n_integers: int, kind: int
) -> int:
    """Check a message's route and kind, and return a payload that has room for its content."""
    check_route(network, sender, to)
    if not 0 <= kind <= 255:
        raise ChannelError("a message's kind must be from 0 to 255")

    # A message's faults depend only on its round, its sender and its number among that sender's
    # messages of the round, so they are the same whatever other senders do.
    if network.send_counts[sender, LAST_SEND_ROUND] != network.round:
        network.send_counts[sender, LAST_SEND_ROUND] = network.round
        network.send_counts[sender, N_SENT] = 0
    network.send_counts[sender, N_SENT] += 1
    round_key = draw(network.keys[MESSAGE_KEY], network.round)
    sender_key = draw(round_key, sender)
    message_key = draw(sender_key, network.send_counts[sender, N_SENT])

    payload = allocate(network, CONTENT + n_values + n_integers)
    header = network.pool[payload:]
    header[REFCOUNT] = 1  # The sender holds this reference until `_post` has queued the payload.
    header[SENDER] = sender
    header[KIND] = kind
    header[SENT_ROUND] = network.round
    header[RNG_KEY] = message_key
    header[N_VALUES] = n_values
    header[N_INTEGERS] = n_integers
    return payload


@own_kernel(from_python=True, inline=False)
def _post(
    network: Network, payload: int, to: int, bits: int, integer_bits: int, reliable: bool
) -> None:
    """Record a filled-in payload for the policy check, then encode it, charge and queue it."""
    header = network.pool[payload:]
    sender = header[SENDER]

    # The tape gets the message as its sender wrote it, before any rounding or attack.
    track = network.tape.track_of[sender]
    if track != NOT_TAPED:
        content = header[CONTENT:]
        values = borrowed_view(as_floats(content)[: header[N_VALUES]])
        integers = borrowed_view(content[len(values) : n_scalars(network, payload)])
        reliability = 1.0 if reliable else 0.0
        details = (float(to), float(header[KIND]), float(bits), float(integer_bits), reliability)
        append_entry(network.tape.tracks, track, SEND, network.round, details, values, integers)

    _encode(network, payload, bits, integer_bits)
    header[IS_RELIABLE] = reliable

    if network.activity == REPLYING and network.has_server:
        network.n_replies += 1
        if network.n_replies > _MAX_REPLIES_PER_AGENT * (network.n_agents + 1):
            raise ChannelError(_ENDLESS_EXCHANGE)
    charge_payload(network, payload, to)

    due_round = _earliest_arrival(network)
    stage = NEW
    if network.delay_spread == 0 and not reliable:
        # Every copy has the same delay, so one envelope can wait it out for all the receivers.
        stage = DELAY_APPLIED
        if not network.is_perfect:  # Faults are suspended during the warm start's exchange.
            due_round += network.least_delay

    if network.keeps_log:
        # The log has a row for each receiver, so each gets an envelope.
        for position in range(n_receivers(network, sender, to)):
            receiver = nth_receiver(network, sender, to, position)
            enqueue(network, payload, receiver, due_round, network.round, stage)
    else:
        enqueue(network, payload, to, due_round, network.round, stage)
    release_payload(network, payload)


@inner_kernel
def _earliest_arrival(network: Network) -> int:
    """Return the round in which a message that is sent now arrives, if nothing delays it.

    What is sent in `act` arrives in the next round. So does a reply between agents, which keeps
    news to one hop a round. Any other message arrives in this round.
    """
    if network.activity == ACTING or (network.activity == REPLYING and network.has_graph):
        return network.round + 1
    return network.round


@inner_kernel
def _encode(network: Network, payload: int, bits: int, integer_bits: int) -> None:
    """Turn a payload's content into what will arrive, and fill in its size in bits.

    The numbers of bits are checked, a liar's values are falsified, and then all values are rounded
    to the bits that carry them.
    """
    header = network.pool[payload:]
    content = header[CONTENT:]
    sender = header[SENDER]
    n_values = header[N_VALUES]
    n_integers = header[N_INTEGERS]

    if bits != 64 and bits != 32 and bits != 16:
        raise ChannelError("bits must be 64, 32 or 16")
    if not 1 <= integer_bits <= 64:
        raise ChannelError("integer_bits must be from 1 to 64")
    if integer_bits < 64 and not _fit_in_bits(content[n_values:][:n_integers], integer_bits):
        raise ChannelError(
            "the integers do not fit integer_bits, whether signed or unsigned: raise integer_bits"
        )

    values = as_floats(content)[:n_values]
    is_liar = sender != SERVER and network.is_liar[sender]
    if is_liar and network.garbles:
        # Each receiver's faults use `draw(key, receiver)`. NOBODY is no receiver's index, so this
        # draw is independent of theirs.
        garbage_key = draw(header[RNG_KEY], NOBODY)
        for position in range(n_values):
            values[position] = garbage_value(garbage_key, position)
    if is_liar and network.attacker and n_values > 0:
        address = np.int64(content.ctypes.data)
        arguments = (sender, header[KIND], network.round, address, n_values, n_integers)
        has_failed = call_attacker(network.attacker, arguments)
        if has_failed:
            raise AttackError

    value_bits = min(bits, network.max_bits)
    if value_bits < 64:
        # A lie may be arbitrarily large, and so may an honest value that was computed from one.
        may_overflow = is_liar or network.has_heard_huge_lie
        round_in_place(values, value_bits, may_overflow)
    header[N_BITS] = n_values * value_bits + n_integers * integer_bits


@inner_kernel
def _fit_in_bits(integers: Ints, bits: int) -> bool:
    """Return whether all the integers fit this many bits unsigned, or all fit them with a sign."""
    unsigned_excess = 0
    signed_excess = 0
    for position in range(len(integers)):
        integer = integers[position]
        # In two's complement, a negative integer needs as many bits as its complement does.
        magnitude = ~integer if integer < 0 else integer
        unsigned_excess |= integer >> bits
        signed_excess |= magnitude >> (bits - 1)
    return unsigned_excess == 0 or signed_excess == 0
