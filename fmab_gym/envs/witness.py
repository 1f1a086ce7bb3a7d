"""Reading the checksums that release 0.2.0 saved in a model's observation space.

They are checksums of the last observations that the model's first env gave. If the observation that
the model last saw is among them, then no wrapper had changed it. Nothing writes them now, since
`training_record.py` does this job.

Those models name this module and its class, so keep their names.
"""

import zlib
from collections.abc import Iterable

from fmab_gym.arrays import Observation


class Witness:
    """The checksums of some observations that an env gave. Only unpickling constructs one.

    Args:
        latest: The checksums of the env's latest observations.
        before_resets: The checksums of the observations before each of its resets.
        _loads: It is unused, but the pickles pass it.
    """

    def __init__(self, latest: Iterable[int], before_resets: Iterable[int], _loads: int) -> None:
        self._checksums = {*latest, *before_resets}

    def has_seen(self, observation: Observation) -> bool:
        """Return whether the env gave this observation."""
        checksum = sum(zlib.crc32(part.tobytes()) for part in observation.values()) % 2**32
        return checksum in self._checksums
