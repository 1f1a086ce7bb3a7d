"""The network's memory: a pool of reusable blocks, the queues of envelopes, and the message log.

A block is a run of 64-bit words, known by its offset in `network.pool`. It holds a *payload*, which
is a message, or an *envelope*, which is an entry of a queue that points to a payload. A block's
size is rounded up to a power of two, whose exponent is its *size class*. A freed block joins a
linked list for its class, and is the next of that class to be allocated. When the pool is full, a
larger copy replaces it. A view of `network.pool` is therefore stale after any allocation.

The envelopes that are due now form one queue. The others wait in a calendar queue: a ring of
buckets, in which an envelope's bucket is its due round modulo their number. With 8 buckets, an
envelope for round 13 waits in bucket 5. Round 5 empties that bucket, finds that the envelope is not
due, and puts it back. Round 13 moves it to the queue of those that are due.
"""

import numpy as np

from fmab_gym._jit.jit import inner_kernel, own_kernel, rare_kernel
from fmab_gym._utils.errors import ChannelError
from fmab_gym._utils.limits import MAX_QUEUED_BYTES
from fmab_gym.arrays import Ints
from fmab_gym.network.layout import (
    CONTENT,
    DEPARTURE_ROUND,
    DUE_ROUND,
    ENVELOPE_SIZE,
    KIND,
    N_BITS,
    N_INTEGERS,
    N_VALUES,
    NEXT,
    NO_BLOCK,
    PAYLOAD,
    REFCOUNT,
    SENDER,
    STAGE,
    TO,
)
from fmab_gym.network.state import HEAD, LOG_COLUMNS, NEVER, TAIL, Network

_SMALLEST_SIZE_CLASS = 3
_BYTES_PER_WORD = 8
_MAX_WORDS = MAX_QUEUED_BYTES // _BYTES_PER_WORD
_LOG_WIDTH = len(LOG_COLUMNS)

_POOL_IS_FULL = (
    f"the messages on their way take more than the limit of {MAX_QUEUED_BYTES / 2**30:.0f} GiB: "
    "send less, or send a reliable message only after the last has been answered"
)


@inner_kernel
def _size_class_of(size: int) -> int:
    """Return the exponent of the smallest block that has room for `size` words."""
    size_class = _SMALLEST_SIZE_CLASS
    while (1 << size_class) < size:
        size_class += 1
    return size_class


@inner_kernel
def allocate(network: Network, size: int) -> int:
    """Return a block of at least `size` words, which are not cleared. The pool may be replaced."""
    size_class = _size_class_of(size)
    block: int = network.free_blocks[size_class]
    if block != NO_BLOCK:
        # A free block's first word links to the next free block of its class.
        network.free_blocks[size_class] = network.pool[block]
        return block

    block = network.pool_used
    end = block + (1 << size_class)
    if end > len(network.pool):
        _grow_pool(network, end)
    network.pool_used = end
    return block


@inner_kernel
def _free(network: Network, block: int, size: int) -> None:
    """Put a block of `size` words at the head of the free list of its size class."""
    size_class = _size_class_of(size)
    network.pool[block] = network.free_blocks[size_class]
    network.free_blocks[size_class] = block


@own_kernel(inline=False, allocates=True)
def _grow_pool(network: Network, needed_words: int) -> None:
    """Replace the pool by a copy that is twice as long as needed, or as long as is allowed."""
    if needed_words > _MAX_WORDS:
        raise ChannelError(_POOL_IS_FULL)
    if network.is_being_read:
        # A receiver is replying, and still has views of this pool, so it must stay alive.
        network.retired_pool = network.pool
        # The receiver has no views of the new pool, so growing again must not retire that one.
        network.is_being_read = False
    length = min(2 * needed_words, _MAX_WORDS)
    network.pool = _longer_copy(network.pool[: network.pool_used], length)


@own_kernel(inline=False, allocates=True)
def _longer_copy(words: Ints, length: int) -> Ints:
    """Return an array of this length that starts with `words`. The rest is not initialised."""
    longer = np.empty(length, np.int64)
    for position in range(len(words)):
        longer[position] = words[position]
    return longer


@inner_kernel
def n_scalars(network: Network, payload: int) -> int:
    """Return how many values and integers a payload holds."""
    return int(network.pool[payload + N_VALUES] + network.pool[payload + N_INTEGERS])


@inner_kernel
def release_payload(network: Network, payload: int) -> None:
    """Drop one reference to a payload, and free it if that was the last."""
    network.pool[payload + REFCOUNT] -= 1
    if network.pool[payload + REFCOUNT] == 0:
        _free(network, payload, CONTENT + n_scalars(network, payload))


@inner_kernel
def discard_envelope(network: Network, envelope: int) -> None:
    """Free an envelope that has left its queue, and drop its reference to its payload."""
    release_payload(network, network.pool[envelope + PAYLOAD])
    _free(network, envelope, ENVELOPE_SIZE)
    network.n_waiting -= 1


@rare_kernel
def enqueue(
    network: Network, payload: int, to: int, due_round: int, departure_round: int, stage: int
) -> None:
    """Put a payload in a new envelope and queue it, unless the run ends before it is due.

    `departure_round` is the round in which this attempt sets out, and `stage` says whether its
    delay has been applied. An attempt that is due after the horizon is logged as never arriving.
    """
    if due_round > network.horizon:
        if network.keeps_log and departure_round <= network.horizon:
            log_attempt(network, payload, to, departure_round, NEVER)
        return

    envelope = allocate(network, ENVELOPE_SIZE)
    pool = network.pool
    pool[envelope + PAYLOAD] = payload
    pool[envelope + TO] = to
    pool[envelope + DUE_ROUND] = due_round
    pool[envelope + DEPARTURE_ROUND] = departure_round
    pool[envelope + STAGE] = stage

    pool[payload + REFCOUNT] += 1
    network.n_waiting += 1
    append_to_queue(network, envelope)


@inner_kernel
def append_to_queue(network: Network, envelope: int) -> None:
    """Append an envelope to the queue of those that are due now, or to its calendar bucket."""
    pool = network.pool
    pool[envelope + NEXT] = NO_BLOCK
    due_round = pool[envelope + DUE_ROUND]

    if due_round <= network.round:
        if network.first_due == NO_BLOCK:
            network.first_due = envelope
        else:
            pool[network.last_due + NEXT] = envelope
        network.last_due = envelope
        return

    bucket = bucket_of(network, due_round)
    if network.calendar[bucket, HEAD] == NO_BLOCK:
        network.calendar[bucket, HEAD] = envelope
    else:
        pool[network.calendar[bucket, TAIL] + NEXT] = envelope
    network.calendar[bucket, TAIL] = envelope


@inner_kernel
def bucket_of(network: Network, round_: int) -> int:
    """Return the round modulo the calendar's length, which is a power of two."""
    return round_ & (len(network.calendar) - 1)


@own_kernel(inline=False, allocates=True)
def log_attempt(network: Network, payload: int, receiver: int, sent: int, arrived: int) -> None:
    """Append a row of `LOG_COLUMNS` to the log. `arrived` is NEVER if the attempt failed."""
    start = _LOG_WIDTH * network.n_logged
    if start == len(network.log):
        if start > _MAX_WORDS:
            raise ChannelError("this run sends too many messages to trace: use a shorter horizon")
        network.log = _longer_copy(network.log, 2 * start)

    row = network.log[start:]
    row[0] = sent
    row[1] = arrived
    row[2] = network.pool[payload + SENDER]
    row[3] = receiver
    row[4] = network.pool[payload + KIND]
    row[5] = n_scalars(network, payload)
    row[6] = network.pool[payload + N_BITS]
    network.n_logged += 1
