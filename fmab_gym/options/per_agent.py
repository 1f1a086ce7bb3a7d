"""The options that may hold a number for each agent: `noise` and `weights`."""

from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats, read_only
from fmab_gym.problem.sources import Source


class Noise(NamedTuple):
    """The scale of the rewards' noise.

    Attributes:
        scale: The one scale that confidence widths use. If agents differ, it is the root mean
            square of their scales.
        by_agent: Each agent's scale, or None if they are all the same.
    """

    scale: float
    by_agent: Floats | None = None


def checked_noise(option: Any, n_agents: int) -> Noise:
    """Return the noise for an option that is one number, or one for each agent."""
    if not np.iterable(option) or isinstance(option, str):
        return Noise(validate.number("noise", option, least=0, most=limits.MAX_MAGNITUDE))

    scales = _non_negative_array("noise", option)
    if scales.shape != (n_agents,):
        raise FMABError(
            f"noise must be one number, or one for each of the {n_agents} agents, "
            f"but its shape is {scales.shape}"
        )
    if np.ptp(scales) == 0:
        return Noise(float(scales[0]))
    root_mean_square = float(np.sqrt(np.mean(scales**2)))
    return Noise(root_mean_square, by_agent=read_only(scales))


def checked_weights(option: Any, source: Source, n_liars: int) -> Floats | None:
    """Return the agents' weights in the objective, or None if they are all equal.

    The weights sum to 1. In a matrix, each column holds the weights in one agent's objective, and
    sums to 1.

    Args:
        option: None, a number for each agent, an agents x agents matrix, or "size" to weigh each
            agent by its number of observations.
        source: The source of the means.
        n_liars: How many agents lie. They do not count in the objective.
    """
    if option is None:
        return None
    if isinstance(option, str) and option == "size":
        if source.sizes is None:
            raise FMABError(
                f"weights=size needs data with observations or counts, not {source.name}"
            )
        option = source.sizes

    n_agents = len(source.means)
    weights = _non_negative_array("weights", option)
    if weights.shape not in ((n_agents,), (n_agents, n_agents)):
        raise FMABError(
            f"weights must be {n_agents} numbers, one for each agent, or a {n_agents} x "
            f"{n_agents} matrix, but their shape is {weights.shape}"
        )
    if not weights.any(axis=0).all():
        raise FMABError("weights must not all be 0, nor those of any column of a matrix")
    _check_honest_weight(weights, n_liars)

    are_all_equal = not np.ptp(weights, axis=0).any()
    return None if are_all_equal else read_only(weights / weights.sum(axis=0))


def _check_honest_weight(weights: Floats, n_liars: int) -> None:
    """Raise if some objective could have all of its weight on liars, whoever those are."""
    is_safe = (weights > 0).sum(axis=0) > n_liars
    if weights.ndim == 2:
        # An honest agent that weighs itself always has an objective.
        is_safe |= weights.diagonal() > 0
    if not np.all(is_safe):
        raise FMABError(
            f"with liars={n_liars}, these weights may leave no honest agent any weight: give a "
            "weight above 0 to more agents than there are liars"
        )


def _non_negative_array(name: str, option: Any) -> Floats:
    """Return an option as a new array of floats. Raise if one is negative, NaN or too large."""
    try:
        values = np.array(option, np.float64, order="C")
    except (TypeError, ValueError):
        raise FMABError(f"{name} must be an array of numbers, not {option!r:.60}") from None

    is_valid = (values >= 0) & (values <= limits.MAX_MAGNITUDE)
    if not is_valid.all():
        first_invalid = values[~is_valid][0]
        raise FMABError(f"{name} must be finite and not negative, but one is {first_invalid:g}")
    return values
