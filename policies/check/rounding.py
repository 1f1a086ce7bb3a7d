"""Nudging floats by their last few bits, to see whether rounding can explain a difference.

Compiled code may round a sum or a function in another way than NumPy does. Where two scores are
nearly equal, that is enough to change a choice. A replay forgives a choice that such a nudge of the
party's floats brings about.
"""

from types import ModuleType
from typing import Any

import numpy as np

from policies.interface.context import Context

# A float moves by up to this share of its value.
_FLOAT64_NUDGE = 1e-13
_FLOAT32_NUDGE = 4e-7


def nudge_values(values: Any, rng: np.random.Generator) -> Any:
    """Return the values, each moved a little. Whole numbers are exact, and so stay as they are."""
    is_float32 = np.result_type(values) == np.float32
    largest_nudge = _FLOAT32_NUDGE if is_float32 else _FLOAT64_NUDGE
    nudges = largest_nudge * rng.uniform(-1, 1, np.shape(values))
    has_fraction = values != np.rint(values)
    return values * (1 + np.where(has_fraction, nudges, 0.0))


def nudge_attributes(owner: Any, rng: np.random.Generator, visited_ids: set[int]) -> None:
    """Nudge, in place, the floats that an object holds, and those of the objects that it holds.

    An object whose id is in `visited_ids` is left alone. The set grows as objects are visited.
    """
    visited_ids.add(id(owner))
    for name, value in vars(owner).items():
        if isinstance(value, float | np.floating):
            vars(owner)[name] = type(value)(nudge_values(value, rng))
        elif isinstance(value, np.ndarray):
            if value.dtype.kind == "f" and value.flags.writeable:
                value[...] = nudge_values(value, rng)
        elif id(value) not in visited_ids and _may_hold_policy_state(value):
            nudge_attributes(value, rng, visited_ids)


def _may_hold_policy_state(value: Any) -> bool:
    """Return whether a value is an object with attributes, and no context, module or class."""
    return hasattr(value, "__dict__") and not isinstance(value, Context | ModuleType | type)
