"""A digest of all that each agent, then the server, has received, for the policy check."""

import numpy as np

from fmab_gym.arrays import Array, Ints
from fmab_gym.compiled.jit import entry_kernel
from fmab_gym.compiled.streams import draw


@entry_kernel
def witness(digests: Ints, receiver: int, values: Array) -> None:
    for value in values.flat:
        digests[receiver] = draw(digests[receiver], np.float64(value).view(np.int64))  # type: ignore[arg-type]
