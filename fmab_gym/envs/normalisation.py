"""What Stable-Baselines3's VecNormalize does to observations, apart from its env.

Saved models name this module and its class, so keep their names and its fields.
"""

import copy
import uuid
from typing import Any, NamedTuple

import numpy as np

from fmab_gym.arrays import Floats, Observation

_ORIGIN = "fmab_origin"


def as_parts(observation: Any) -> dict[str, Any]:
    """Return an observation as a dict. One that is a single array holds the arms' features."""
    return observation if isinstance(observation, dict) else {"arms": observation}


class Normalisation(NamedTuple):
    """A VecNormalize's statistics. They move with the wrapper's own, except in a `snapshot`."""

    running: dict[str, Any]  # Each part that is normalised has a RunningMeanStd.
    epsilon: float
    clip: float

    def snapshot(self) -> "Normalisation":
        """Return a copy that stays as it is now."""
        # An update replaces the arrays of a RunningMeanStd, so the copies can share them.
        return self._replace(running={key: copy.copy(each) for key, each in self.running.items()})

    def moments(self) -> dict[str, tuple[Floats, Floats]]:
        """Return the mean and the standard deviation of each part."""
        return {
            key: (each.mean, np.sqrt(each.var + self.epsilon)) for key, each in self.running.items()
        }

    def apply(self, parts: Observation) -> Observation:
        """Return the parts of an observation, with those normalised that have statistics."""
        normalised = dict(parts)
        for key, (mean, deviation) in self.moments().items():
            normalised[key] = np.clip((parts[key] - mean) / deviation, -self.clip, self.clip)
        return normalised

    def mark_origin(self) -> None:
        """Mark the statistics, so that their later states and saved files can be recognised."""
        for each in self.running.values():
            if not hasattr(each, _ORIGIN):
                setattr(each, _ORIGIN, uuid.uuid4().hex)

    def has_origin_of(self, other: "Normalisation") -> bool:
        """Return whether both are states of one VecNormalize's statistics, or are equal."""
        if self.running.keys() != other.running.keys():
            return False
        pairs = ((each, other.running[key]) for key, each in self.running.items())
        return all(_have_one_origin(*pair) for pair in pairs)


def _have_one_origin(one: Any, other: Any) -> bool:
    if hasattr(one, _ORIGIN) and hasattr(other, _ORIGIN):
        return bool(getattr(one, _ORIGIN) == getattr(other, _ORIGIN))
    # Statistics that were frozen and saved before the training have no mark.
    return np.array_equal(one.mean, other.mean) and np.array_equal(one.var, other.var)


def normalisation_of(wrapper: Any) -> Normalisation | None:
    """Return a VecNormalize's statistics, or None if it is None or only scales rewards."""
    if wrapper is None or not wrapper.norm_obs:
        return None
    return Normalisation(as_parts(wrapper.obs_rms), wrapper.epsilon, wrapper.clip_obs)
