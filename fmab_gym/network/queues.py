"""The post's memory: a pool of blocks that are reused, and envelopes queued by their due round."""

import numpy as np

from fmab_gym.arrays import Ints
from fmab_gym.compiled.jit import inner_kernel, own_kernel, rare_kernel
from fmab_gym.network.post import (
    CONTENT,
    DUE,
    ENVELOPE_SIZE,
    KIND,
    LEFT,
    LETTER,
    LOG_COLUMNS,
    N_BITS,
    N_INTEGERS,
    N_VALUES,
    NEVER,
    NEXT,
    SENDER,
    STAGE,
    TO,
    USERS,
    Post,
)
from fmab_gym.support.errors import ChannelError
from fmab_gym.support.limits import MAX_QUEUED_BYTES

_TOO_MANY = (
    f"the messages on their way take more than the limit of {MAX_QUEUED_BYTES / 2**30:.0f} GiB: "
    "send less, or send a reliable message only after the last has been answered"
)
_LOG_WIDTH = len(LOG_COLUMNS)


@inner_kernel
def _power_for(size: int) -> int:
    power = 3
    while 1 << power < size:
        power += 1
    return power


@inner_kernel
def allocate(post: Post, size: int) -> int:
    power = _power_for(size)
    block: int = post.free[power]
    if block:
        post.free[power] = post.words[block]
        return block
    block = post.used
    if block + (1 << power) > len(post.words):
        _grow(post, block + (1 << power))
    post.used += 1 << power
    return block


@inner_kernel
def _recycle(post: Post, block: int, size: int) -> None:
    power = _power_for(size)
    post.words[block], post.free[power] = post.free[power], block


@own_kernel(inline=False, allocates=True)
def _grow(post: Post, needed: int) -> None:
    if 8 * needed > MAX_QUEUED_BYTES:
        raise ChannelError(_TOO_MANY)
    if post.is_being_read:  # a receiver still has views of this pool
        post.retired, post.is_being_read = post.words, False
    post.words = _longer(post.words, min(2 * needed, MAX_QUEUED_BYTES // 8))


@own_kernel(inline=False, allocates=True)
def _longer(words: Ints, length: int) -> Ints:
    longer = np.empty(length, np.int64)
    for position in range(len(words)):
        longer[position] = words[position]
    return longer


@inner_kernel
def n_scalars(post: Post, letter: int) -> int:
    return int(post.words[letter + N_VALUES] + post.words[letter + N_INTEGERS])


@inner_kernel
def release(post: Post, letter: int) -> None:
    post.words[letter + USERS] -= 1
    if post.words[letter + USERS] == 0:
        _recycle(post, letter, CONTENT + n_scalars(post, letter))


@inner_kernel
def discard(post: Post, envelope: int) -> None:
    release(post, post.words[envelope + LETTER])
    _recycle(post, envelope, ENVELOPE_SIZE)
    post.n_waiting -= 1


@rare_kernel
def enqueue(post: Post, letter: int, to: int, due: int, left: int, stage: int) -> None:
    """Queue an envelope that `left` in one round for the round `due`, unless the run ends first."""
    if due > post.horizon:
        if post.keeps_log and left <= post.horizon:
            log_attempt(post, letter, to, left, NEVER)
        return
    envelope = allocate(post, ENVELOPE_SIZE)
    words = post.words
    words[envelope + LETTER], words[envelope + TO], words[envelope + DUE] = letter, to, due
    words[envelope + LEFT], words[envelope + STAGE] = left, stage
    words[letter + USERS] += 1
    post.n_waiting += 1
    file_envelope(post, envelope)


@inner_kernel
def file_envelope(post: Post, envelope: int) -> None:
    """Put it last among those that are due now, or on its day of the calendar."""
    words = post.words
    words[envelope + NEXT] = 0
    if words[envelope + DUE] <= post.round:
        if post.first:
            words[post.last + NEXT] = envelope
        else:
            post.first = envelope
        post.last = envelope
        return
    day = words[envelope + DUE] & (len(post.calendar) - 1)
    if post.calendar[day, 0]:
        words[post.calendar[day, 1] + NEXT] = envelope
    else:
        post.calendar[day, 0] = envelope
    post.calendar[day, 1] = envelope


@own_kernel(inline=False, allocates=True)
def log_attempt(post: Post, letter: int, receiver: int, sent: int, arrived: int) -> None:
    start = _LOG_WIDTH * post.n_logged
    if start == len(post.log):
        if 8 * start > MAX_QUEUED_BYTES:
            raise ChannelError("this run sends too many messages to trace: use a shorter horizon")
        post.log = _longer(post.log, 2 * start)
    words, row = post.words, post.log[start:]
    row[0], row[1], row[2], row[3] = sent, arrived, words[letter + SENDER], receiver
    row[4], row[5], row[6] = words[letter + KIND], n_scalars(post, letter), words[letter + N_BITS]
    post.n_logged += 1
