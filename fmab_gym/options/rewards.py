"""The options `distribution` and `noise`: how rewards are drawn around the means.

The user's `noise` always wins. Without it, the scale is the one that the source sets, or else:

    Bernoulli rewards around data          the deviation at the cells' rates
    Bernoulli rewards around other means   0.5
    other rewards around data              an error, since only the user knows the units
    other rewards around other means       1
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats
from fmab_gym.options.per_agent import Noise, checked_noise
from fmab_gym.problem.noise import BERNOULLI, EMPIRICAL, NoiseLaw, noise_law
from fmab_gym.problem.sources import Source

_DEFAULT_NOISE = 1.0
_LARGEST_BERNOULLI_VARIANCE = 0.25


class RewardModel(NamedTuple):
    """How rewards are drawn around the means.

    Attributes:
        law: The distribution of the rewards.
        noise: Its scale.
    """

    law: NoiseLaw
    noise: Noise


def reward_model(
    source: Source, options: Mapping[str, Any], explicit: Mapping[str, Any]
) -> RewardModel:
    """Return the distribution of the rewards, and the scale of their noise.

    Args:
        source: The source of the means.
        options: Every option's value, whether it comes from the user, the source or the defaults.
        explicit: The options that the user gave.
    """
    law = _reward_law(source, options["distribution"])
    is_data = "data" in explicit
    noise = options["noise"]

    if law.family == BERNOULLI:
        check_probabilities(source.segments)
        # A scale that the source sets for another distribution does not apply to this one.
        scale_applies = "noise" in explicit or source.options.get("distribution") == "bernoulli"
        if noise is None or not scale_applies:
            variance = _mean_bernoulli_variance(source) if is_data else _LARGEST_BERNOULLI_VARIANCE
            noise = np.sqrt(variance)
    elif noise is None:
        if is_data:
            raise _unknown_noise_error(source)
        noise = _DEFAULT_NOISE

    return RewardModel(law, checked_noise(noise, n_agents=len(source.means)))


def check_probabilities(segments: Floats) -> None:
    """Raise unless all of an S x N x M stack of means lie between 0 and 1."""
    if segments.min() < 0 or segments.max() > 1:
        segment, agent, arm = np.argwhere((segments < 0) | (segments > 1))[0]
        raise FMABError(
            f"Bernoulli means must lie in [0, 1], but agent {agent}, arm {arm} "
            f"has {segments[segment, agent, arm]:g}"
        )


def _reward_law(source: Source, distribution: Any) -> NoiseLaw:
    if len(source.samples) == 0:
        return noise_law(distribution)
    if distribution != "empirical":
        raise FMABError("data is resampled, so it takes no distribution: leave that option out")
    return NoiseLaw("empirical", EMPIRICAL)


def _mean_bernoulli_variance(source: Source) -> float:
    """Return the mean of p (1 - p) over the cells that have data."""
    rates = source.means if source.observed is None else source.means[source.observed]
    return float((rates * (1 - rates)).mean())


def _unknown_noise_error(source: Source) -> FMABError:
    """Return the error for data that shows no noise. It offers Bernoulli rewards only for rates."""
    from fmab_gym.data.columns import AGGREGATED_ADVICE

    users_values = -source.means if source.lower_is_better else source.means
    may_be_rates = users_values.min() >= 0 and users_values.max() <= 1
    flags = "--noise or --distribution bernoulli" if may_be_rates else "--noise"
    return FMABError(
        f"no cell of {source.name} has two observations, so the noise is unknown. "
        f"{AGGREGATED_ADVICE}. Or, to draw rewards around these values, give {flags}"
    )
