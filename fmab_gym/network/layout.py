"""How messages are laid out in a network's pool, which is one array of 64-bit words.

The pool holds two kinds of block. A *payload* is a message's header and content. An *envelope* says
where a payload is going and when it is due. It takes the payload to one receiver, or to all of them
in turn. Several envelopes may share a payload, which counts its references.

A block is known by the index of its first word, and the constants below are offsets from that. For
example, `pool[pool[envelope + PAYLOAD] + SENDER]` is the sender of the message in an envelope.
"""

NO_BLOCK = 0  # The pool's first word is never allocated, so its index can stand for "none".

# A payload has these words.
REFCOUNT = 0  # The payload is freed when neither an envelope nor its sender refers to it.
SENDER = 1
KIND = 2
SENT_ROUND = 3
RNG_KEY = 4  # The message's losses, delays and garbling are drawn from this key.
N_VALUES = 5
N_INTEGERS = 6
N_BITS = 7  # Each copy of the message is charged this many bits.
IS_RELIABLE = 8
CONTENT = 9  # The values start here, as float64, and the integers follow them.

# An envelope has these words.
NEXT = 0  # Queues are linked lists, and this is the next envelope of the queue.
PAYLOAD = 1
TO = 2  # This is an agent's index, SERVER or EVERYONE.
DUE_ROUND = 3
DEPARTURE_ROUND = 4  # This attempt left in this round. For a retry, it is after SENT_ROUND.
STAGE = 5
ENVELOPE_SIZE = 6

# An envelope's stage says which faults it has yet to meet when it falls due.
NEW = 0  # It may be lost, and it may be delayed.
DELAY_APPLIED = 1  # It may be lost. The fixed delay is already part of its due round.
IN_FLIGHT = 2  # It was not lost and has waited out its delay, but its receiver may be absent.
RETRY = 3  # A reliable message was lost. It is charged again, and then treated as NEW.
