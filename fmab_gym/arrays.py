"""Type aliases for annotating policies, and a read-only view of an array."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

__all__ = ["Array", "Bools", "Floats", "Info", "Ints", "Observation"]

Floats: TypeAlias = NDArray[np.float64]
"""An array of 64-bit floats."""

Ints: TypeAlias = NDArray[np.int64]
"""An array of 64-bit integers."""

Bools: TypeAlias = NDArray[np.bool_]
"""An array of booleans."""

Array: TypeAlias = NDArray[Any]
"""An array of any type."""

Observation: TypeAlias = dict[str, Array]
"""The `obs` that an environment returns and a policy is given."""

Info: TypeAlias = dict[str, Any]
"""The `info` that comes with an observation."""

AnyArray = TypeVar("AnyArray", bound=Array)


def read_only(array: AnyArray) -> AnyArray:
    """Return a view that follows `array` but cannot write to it, in Python or in a kernel."""
    view = array.view()
    view.flags.writeable = False
    return view
