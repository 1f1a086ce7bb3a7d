"""Array type aliases, for annotating policies."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

__all__ = ["Array", "Bools", "Floats", "Info", "Ints", "Observation"]

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Observation: TypeAlias = dict[str, Array]
Info: TypeAlias = dict[str, Any]

AnyArray = TypeVar("AnyArray", bound=Array)


def read_only(array: AnyArray) -> AnyArray:
    """Return a view that follows `array` but cannot write to it, in Python or in a kernel."""
    view = array.view()
    view.flags.writeable = False
    return view
