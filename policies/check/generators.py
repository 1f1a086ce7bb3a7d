"""How far a policy's random generators have advanced, wherever it keeps them.

The checks compare these states between two runs, to tell a leak from a shift of random draws. A
policy may draw from a global generator, from one in any of its attributes or globals, or from
numba's.
"""

import gc
import pickle
import random
import sys
from collections import deque
from collections.abc import Iterator
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from fmab_gym._utils.origins import is_users_module, named_values

# The search for generators looks into no further object once it has found this many.
_MAX_OBJECTS = 20_000


def generator_states(policy: object) -> list[bytes]:
    """Return the states of the global generators, and of each one that the policy can reach."""
    states = [np.random.get_state(), random.getstate(), *_reachable_states(policy)]  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        states.append(torch.get_rng_state().numpy())
    return [pickle.dumps(state) for state in states]


def seed_numba_generators() -> None:
    """Put numba's two generators, its `np.random` and its `random`, into a fixed state."""
    _numba_draw_function()(0)


def next_numba_draws() -> tuple[float, float]:
    """Return a draw from each of numba's two generators.

    Only a draw tells where they stand, and it also moves them. So call this when a run is over.
    """
    draws: tuple[float, float] = _numba_draw_function()()
    return draws


@cache
def _numba_draw_function() -> Any:
    """Return a compiled function that draws from numba's generators, and can seed them first."""

    def draw(seed: int = -1) -> tuple[float, float]:
        if seed >= 0:
            np.random.seed(seed)  # noqa: NPY002
            random.seed(seed)
        return np.random.random(), random.random()  # noqa: NPY002

    return numba.njit(draw)


def _reachable_states(policy: object) -> Iterator[Any]:
    """Yield the state of each generator that the policy can reach, searching breadth first."""
    queue = deque([policy])
    # Holding on to each object keeps its id from being reused.
    seen = {id(policy): policy}

    while queue:
        value = queue.popleft()
        state = _state_of(value)
        if state is not None:
            yield state
        elif len(seen) < _MAX_OBJECTS:
            for referent in _referents_of(value):
                if id(referent) not in seen and not isinstance(referent, int | float | str):
                    seen[id(referent)] = referent
                    queue.append(referent)


def _state_of(value: Any) -> Any:
    """Return the state of a generator of NumPy, Python or torch, or None for any other value."""
    if isinstance(value, np.random.Generator):
        # The seed sequence counts the generators that have been spawned from this one.
        return value.bit_generator.state, value.bit_generator.seed_seq
    if isinstance(value, np.random.BitGenerator):
        return value.state
    if isinstance(value, np.random.RandomState):
        return value.get_state(legacy=False)
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return value.getstate()
    if type(value).__module__.startswith("torch") and hasattr(value, "get_state"):
        return value.get_state().numpy()
    return None


def _referents_of(value: Any) -> list[Any]:
    """Return the objects that a value refers to, without going into modules or libraries' code."""
    if isinstance(value, FunctionType | type) and not is_users_module(value.__module__):
        return []
    if isinstance(value, FunctionType):
        return list(named_values(value))
    if isinstance(value, np.ndarray):
        return value.ravel().tolist() if value.dtype == object else []
    if isinstance(value, ModuleType):
        return []
    return gc.get_referents(value)
