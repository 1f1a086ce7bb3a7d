"""A message as its receiver gets it, and the addresses that are not agents."""

from typing import NamedTuple

from fmab_gym.arrays import Floats, Ints

SERVER = -1
"""The server's address, both for `send` and as a message's `sender`."""

# The value is extreme so that no mistake in computing an agent's index can produce it.
EVERYONE = -(2**31)
"""The address of all agents if the server sends, and of all its neighbours if an agent does."""


class Message(NamedTuple):
    """A message, as `receive` gets it.

    Attributes:
        sender: The index of the agent that sent it, or `SERVER`.
        kind: The header that the sender chose, from 0 to 255. It costs no bits.
        round: The round in which it was sent.
        values: The floats that it carries, rounded to the bits that they were sent with.
        integers: The integers that it carries.
    """

    sender: int
    kind: int
    round: int
    values: Floats
    integers: Ints
