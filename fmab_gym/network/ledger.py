"""A run's clock, and its ledger of communication.

Both are small arrays, indexed by the constants below, so that Python and compiled code can share
them. Every message, however it is carried, is counted by `charge`.
"""

import numpy as np

from fmab_gym._jit.jit import entry_kernel
from fmab_gym.arrays import Floats

# A clock has these entries.
PLAYED = 0  # This many rounds have been played.
SPOKEN = 1  # The server last broadcast after this round.
SEGMENT = 2  # The means have changed this many times.
CLOCK_SIZE = 3

# A ledger has an entry for each of `ALL_COUNTS`, in that order, and then the last round in which
# anything was sent. A sync is such a round.
COUNTS = ("syncs", "messages", "scalars", "bits")
ALL_COUNTS = (*COUNTS, "uplink_bits", "downlink_bits", "uploads")
SYNCS, MESSAGES, SCALARS, BITS, UPLINK_BITS, DOWNLINK_BITS, UPLOADS, LAST_SYNC = range(8)


def new_ledger() -> Floats:
    """Return a ledger on which nothing has been charged.

    It holds floats because the bits sent on a large complete graph can overflow int64. Floats are
    exact up to 9e15, and cannot wrap around.
    """
    ledger = np.zeros(LAST_SYNC + 1)
    ledger[LAST_SYNC] = -1
    return ledger


def counts_in(ledger: Floats, names: tuple[str, ...] = COUNTS) -> dict[str, int]:
    """Return the named counts of a ledger, as integers."""
    return {name: int(ledger[ALL_COUNTS.index(name)]) for name in names}


@entry_kernel
def charge(
    ledger: Floats, round_: int, messages: float, scalars: float, bits: float, by_server: bool
) -> None:
    """Count messages that are sent in a round, and hold `scalars` numbers and `bits` in total."""
    if messages > 0 and ledger[LAST_SYNC] != round_:
        ledger[LAST_SYNC] = round_
        ledger[SYNCS] += 1
    ledger[MESSAGES] += messages
    ledger[SCALARS] += scalars
    ledger[BITS] += bits
    ledger[DOWNLINK_BITS if by_server else UPLINK_BITS] += bits
