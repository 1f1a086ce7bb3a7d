"""Splitting one seed into independent streams of random numbers.

A stream has a name, such as "rewards" or "graph", and its key is a hash of that name and the seed.
What one stream draws therefore has no effect on any other.
"""

from hashlib import blake2b
from typing import Any

import numpy as np

from fmab_gym._utils import validate

FIRST_UNLISTED_SEED = 2**63  # A leaderboard's seeds are all below this.


def check_seed(seed: Any, name: str = "seed") -> int:
    """Return the seed as an int, or raise unless it is a whole number that is not negative."""
    return validate.whole(name, seed, least=0)


def stream_key(seed: int, stream: str) -> int:
    """Return the 63-bit key of one named stream of a seed."""
    digest = blake2b(f"{stream}:{seed}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def stream_rng(seed: int, stream: str) -> np.random.Generator:
    """Return a new NumPy generator for one named stream of a seed."""
    return np.random.default_rng(stream_key(seed, stream))


def unlisted_seed(rng: np.random.Generator) -> int:
    """Draw a seed that no leaderboard uses, so that training never meets one of its instances."""
    return FIRST_UNLISTED_SEED + int(rng.integers(FIRST_UNLISTED_SEED))
