"""Reading the checksums that release 0.2.0 saved in a model's observation space.

They are of the observations that the model's first env had given last. Those models name this
module and its class.
"""

import zlib
from collections.abc import Iterable

from fmab_gym.arrays import Observation


class Witness:
    """The checksums of an env's latest observations, and of those before each of its resets."""

    def __init__(self, latest: Iterable[int], before_resets: Iterable[int], _loads: int) -> None:
        self._checksums = {*latest, *before_resets}

    def has_seen(self, observation: Observation) -> bool:
        """Return whether the env gave this observation."""
        checksum = sum(zlib.crc32(part.tobytes()) for part in observation.values()) % 2**32
        return checksum in self._checksums
