"""Delivering messages, in the order in which they were queued, through the network's faults.

Kernels cannot call back into a policy, so the caller takes the messages out one at a time:

    start_round(network, round_)
    while (receiver := next_receiver(network)) != NOBODY:
        message = delivered(network)

A receiver may reply inside that loop. A reply that is due at once joins the end of the same queue.
"""

from fmab_gym._jit.jit import entry_kernel, inner_kernel, own_kernel, rare_kernel
from fmab_gym._jit.views import as_floats, borrowed_view
from fmab_gym.network.faults import draw_delay, edge_is_up, is_lost
from fmab_gym.network.layout import (
    CONTENT,
    DELAY_APPLIED,
    DEPARTURE_ROUND,
    IN_FLIGHT,
    IS_RELIABLE,
    KIND,
    N_BITS,
    N_INTEGERS,
    N_VALUES,
    NEXT,
    NO_BLOCK,
    PAYLOAD,
    RETRY,
    RNG_KEY,
    SENDER,
    SENT_ROUND,
    STAGE,
    TO,
)
from fmab_gym.network.ledger import charge
from fmab_gym.network.message import SERVER, Message
from fmab_gym.network.queues import (
    append_to_queue,
    bucket_of,
    discard_envelope,
    enqueue,
    log_attempt,
    n_scalars,
)
from fmab_gym.network.rounding import LARGEST_FLOAT16
from fmab_gym.network.routing import nth_receiver
from fmab_gym.network.sending import charge_payload
from fmab_gym.network.state import (
    HEAD,
    NEVER,
    NOBODY,
    REPLYING,
    STUCK_BITS,
    STUCK_MESSAGES,
    STUCK_SCALARS,
    Network,
)
from fmab_gym.network.uploads import mark_link_stuck, start_upload_round
from fmab_gym.streams import draw


@own_kernel(from_python=True, inline=False)
def start_round(network: Network, round_: int) -> None:
    """Move to a round: queue the envelopes that are due in it, and charge for stuck messages.

    The caller may skip a round only while the network `is_idle`.
    """
    network.round = round_
    network.n_replies = 0

    # An envelope that is due on a later lap of the calendar goes back into the same bucket.
    bucket = bucket_of(network, round_)
    envelope = network.calendar[bucket, HEAD]
    network.calendar[bucket, HEAD] = NO_BLOCK
    while envelope != NO_BLOCK:
        following = network.pool[envelope + NEXT]
        append_to_queue(network, envelope)
        envelope = following

    if not network.any_stuck:
        return
    for sender in range(SERVER, network.n_agents):
        if _is_present(network, sender):
            messages = network.stuck[sender, STUCK_MESSAGES]
            scalars = network.stuck[sender, STUCK_SCALARS]
            bits = network.stuck[sender, STUCK_BITS]
            by_server = sender == SERVER
            charge(network.ledger, round_, messages, scalars, bits, by_server)
            if not by_server:
                start_upload_round(network, sender)


@entry_kernel
def set_activity(network: Network, activity: int) -> None:
    """Say whether the next senders are TALKING, REPLYING or ACTING."""
    network.activity = activity


@entry_kernel
def set_perfect(network: Network, is_perfect: bool) -> None:
    """Suspend or restore losses, delays and absences. The warm start's exchange escapes them."""
    network.is_perfect = is_perfect


@entry_kernel
def is_idle(network: Network) -> bool:
    """Return whether no message is on its way, and none is being sent again."""
    return network.n_waiting == 0 and not network.any_stuck


@own_kernel(from_python=True, inline=False)
def next_receiver(network: Network) -> int:
    """Advance to the next message that arrives now, and return its receiver, or NOBODY if none.

    `delivered` then gives the message. What is sent from here on counts as a reply, until
    `set_activity` says otherwise.
    """
    while network.current_envelope != NO_BLOCK or network.first_due != NO_BLOCK:
        if network.current_envelope == NO_BLOCK:
            network.current_envelope = network.first_due
            network.cursor = 0
            network.first_due = network.pool[network.first_due + NEXT]

        envelope = network.current_envelope
        payload = network.pool[envelope + PAYLOAD]
        sender = network.pool[payload + SENDER]
        receiver = nth_receiver(network, sender, network.pool[envelope + TO], network.cursor)
        network.cursor += 1
        if receiver == NOBODY:
            discard_envelope(network, envelope)
            network.current_envelope = NO_BLOCK
            continue

        departure_round = network.pool[envelope + DEPARTURE_ROUND]
        stage = network.pool[envelope + STAGE]
        if network.is_perfect or _try_to_arrive(network, payload, receiver, departure_round, stage):
            if network.keeps_log or (network.has_liars and not network.has_heard_huge_lie):
                _record_arrival(network, payload, receiver, departure_round)
            network.current_payload = payload
            network.is_being_read = True
            network.activity = REPLYING
            return receiver
    return NOBODY


@inner_kernel
def delivered(network: Network) -> Message:
    """Return the message that the last call of `next_receiver` found.

    In compiled code its arrays are views of the pool, which are valid only until the next call.
    """
    header = network.pool[network.current_payload :]
    content = network.pool[network.current_payload + CONTENT :]
    n_values = header[N_VALUES]
    values = as_floats(content)[:n_values]
    integers = content[n_values : n_values + header[N_INTEGERS]]
    return Message(
        header[SENDER],
        header[KIND],
        header[SENT_ROUND],
        borrowed_view(values),
        borrowed_view(integers),
    )


@own_kernel(from_python=True, allocates=True)
def delivered_copy(network: Network) -> Message:
    """Return the message that `next_receiver` found, with new arrays that Python may keep."""
    sender, kind, round_, values, integers = delivered(network)
    return Message(sender, kind, round_, values.copy(), integers.copy())


@inner_kernel
def _is_present(network: Network, party: int) -> bool:
    """Return whether an agent, or the server, is present. The server always is."""
    return party == SERVER or bool(network.present[party])


@inner_kernel
def _try_to_arrive(
    network: Network, payload: int, receiver: int, departure_round: int, stage: int
) -> bool:
    """Apply the faults to one receiver's copy of a message, and return whether it arrives now.

    A copy that is delayed, or that must be sent again, is queued in a new envelope.
    """
    sender = network.pool[payload + SENDER]
    if stage == RETRY:
        if not _is_present(network, sender):
            next_round = departure_round + 1
            enqueue(network, payload, receiver, next_round, next_round, RETRY)
            return False
        charge_payload(network, payload, receiver)

    if stage != IN_FLIGHT:
        receiver_key = draw(network.pool[payload + RNG_KEY], receiver)
        attempt_key = draw(receiver_key, departure_round)
        if is_lost(network, attempt_key) or not edge_is_up(
            network, departure_round, sender, receiver
        ):
            _handle_loss(network, payload, receiver, departure_round)
            return False

        delay = 0 if stage == DELAY_APPLIED else draw_delay(network, attempt_key)
        if delay:
            enqueue(network, payload, receiver, network.round + delay, departure_round, IN_FLIGHT)
            return False

    if not _is_present(network, receiver):
        _handle_loss(network, payload, receiver, departure_round)
        return False
    return True


@rare_kernel
def _handle_loss(network: Network, payload: int, receiver: int, departure_round: int) -> None:
    """Log a failed attempt and, if the message is reliable, arrange to send it again."""
    if network.keeps_log:
        log_attempt(network, payload, receiver, departure_round, NEVER)
    if not network.pool[payload + IS_RELIABLE]:
        return

    retry_round = max(departure_round + 1, network.round)
    if network.keeps_log or not network.never_delivers:
        enqueue(network, payload, receiver, retry_round, retry_round, RETRY)
        return

    # The message can never arrive, and keeping all such messages would fill the pool. Only its
    # size is kept, which `start_round` charges in each later round.
    sender = network.pool[payload + SENDER]
    if retry_round == network.round and _is_present(network, sender):
        charge_payload(network, payload, receiver)
    mark_link_stuck(network, sender, receiver)
    network.any_stuck = True
    network.stuck[sender, STUCK_MESSAGES] += 1
    network.stuck[sender, STUCK_SCALARS] += n_scalars(network, payload)
    network.stuck[sender, STUCK_BITS] += network.pool[payload + N_BITS]


@rare_kernel
def _record_arrival(network: Network, payload: int, receiver: int, departure_round: int) -> None:
    """Log an arrival, and remember if it brings a liar's value that is NaN or beyond 16 bits."""
    if network.keeps_log:
        log_attempt(network, payload, receiver, departure_round, network.round)

    header = network.pool[payload:]
    sender = header[SENDER]
    if sender != SERVER and network.is_liar[sender]:
        for value in as_floats(header)[CONTENT : CONTENT + header[N_VALUES]]:
            fits = abs(value) <= LARGEST_FLOAT16  # This is false for NaN.
            if not fits:
                network.has_heard_huge_lie = True
