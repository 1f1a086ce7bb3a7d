"""A message as its receiver gets it, and the addresses that are not agents."""

from typing import NamedTuple

from fmab_gym.arrays import Floats, Ints

SERVER = -1
EVERYONE = -(2**31)  # far from any slip in computing an index


class Message(NamedTuple):
    """`sender` is an agent's index or `SERVER`, and `round` is when it was sent."""

    sender: int
    kind: int
    round: int
    values: Floats
    integers: Ints
