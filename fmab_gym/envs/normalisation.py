"""What Stable-Baselines3's VecNormalize does to observations, without the env that it wraps.

A model that was trained under VecNormalize carries the statistics as a `Normalisation`, and a board
applies them. The statistics keep moving during training, so their values cannot tell whether a
file is from the same training. They are therefore marked with a random id, which copies and saved
files keep.

Saved models name this module and its class, so keep their names and its fields.
"""

import copy
import uuid
from typing import Any, NamedTuple

import numpy as np

from fmab_gym.arrays import Floats, Observation

_ORIGIN = "fmab_origin"  # This attribute of a RunningMeanStd holds its random id.


def as_parts(observation: Any) -> dict[str, Any]:
    """Return an observation as a dict. One that is a single array holds the arms' features."""
    return observation if isinstance(observation, dict) else {"arms": observation}


class Normalisation(NamedTuple):
    """A VecNormalize's statistics. They follow the wrapper's updates, except in a `snapshot`.

    Attributes:
        running: The wrapper's RunningMeanStd for each part of the observation that it normalises.
        epsilon: What is added to a variance before its root is taken.
        clip: The largest size that a normalised value may have.
    """

    running: dict[str, Any]
    epsilon: float
    clip: float

    def snapshot(self) -> "Normalisation":
        """Return a copy that stays as it is now."""
        # An update replaces the arrays of a RunningMeanStd, so the copies can share them.
        copies = {key: copy.copy(statistics) for key, statistics in self.running.items()}
        return self._replace(running=copies)

    def moments(self) -> dict[str, tuple[Floats, Floats]]:
        """Return the mean and the standard deviation of each part."""
        return {
            key: (statistics.mean, np.sqrt(statistics.var + self.epsilon))
            for key, statistics in self.running.items()
        }

    def apply(self, parts: Observation) -> Observation:
        """Return the parts of an observation, after normalising those that have statistics."""
        normalised = dict(parts)
        for key, (mean, deviation) in self.moments().items():
            normalised[key] = np.clip((parts[key] - mean) / deviation, -self.clip, self.clip)
        return normalised

    def mark_origin(self) -> None:
        """Mark the statistics, so that their later states and saved files can be recognised."""
        for statistics in self.running.values():
            if not hasattr(statistics, _ORIGIN):
                setattr(statistics, _ORIGIN, uuid.uuid4().hex)

    def has_origin_of(self, other: "Normalisation") -> bool:
        """Return whether both are states of one VecNormalize's statistics, or are equal."""
        if self.running.keys() != other.running.keys():
            return False
        return all(_have_same_origin(self.running[key], other.running[key]) for key in self.running)


def _have_same_origin(first: Any, second: Any) -> bool:
    """Return whether two RunningMeanStds have the same id or, if either has none, equal values."""
    if hasattr(first, _ORIGIN) and hasattr(second, _ORIGIN):
        return bool(getattr(first, _ORIGIN) == getattr(second, _ORIGIN))
    # Statistics that were frozen and saved before the training have no mark.
    return np.array_equal(first.mean, second.mean) and np.array_equal(first.var, second.var)


def normalisation_of(wrapper: Any) -> Normalisation | None:
    """Return a VecNormalize's statistics, or None if it is None or only scales rewards."""
    if wrapper is None or not wrapper.norm_obs:
        return None
    return Normalisation(as_parts(wrapper.obs_rms), wrapper.epsilon, wrapper.clip_obs)
