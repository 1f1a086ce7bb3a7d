"""The distributions of the rewards' noise, as numbers that compiled code can draw from.

The noise has mean 0 and variance 1, before the problem's `noise` scales it. The named distributions
have formulas, in `fmab_gym.simulation.rewards`. Compiled code cannot call SciPy, so a SciPy
distribution is turned into a table of its quantiles, in which a uniform draw is looked up.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import format_spec, parse_spec
from fmab_gym.arrays import Floats

# A distribution is of one of these families. EMPIRICAL resamples the user's data.
GAUSSIAN, BERNOULLI, EMPIRICAL, STUDENT_T, PARETO, TABULATED = range(6)

# A table reaches into each tail as far as the probability 2^-40, with 64 points for each halving.
_TAIL_OCTAVES = 40
_POINTS_PER_OCTAVE = 64
_MAX_DISCRETE_VALUES = 10**6
_MAX_SHAPE = 1e6


class NoiseLaw(NamedTuple):
    """A distribution of the rewards' noise.

    Attributes:
        name: What `Problem.distribution` shows.
        family: One of the families above.
        shape: The degrees of freedom of Student's t, or the shape of a Pareto distribution.
        quantiles: If TABULATED, a row of probabilities and a row of the values at them. Straight
            lines join those points.
    """

    name: str
    family: int
    shape: float = 0.0
    quantiles: Floats = np.empty((2, 0))


def _heavy_tailed_law(name: str, family: int, parameter: str, value: Any) -> NoiseLaw:
    """Return a law whose tail is set by one parameter, or raise if its variance is infinite."""
    if validate.number(parameter, value, most=_MAX_SHAPE) <= 2:
        raise FMABError(
            f"{name} with {parameter}={value} has no finite variance to scale to the noise: "
            f"{parameter} must be above 2"
        )
    spec = format_spec(name, {parameter: f"{value:.15g}"})
    return NoiseLaw(spec, family, shape=float(value))


def _student_t(df: float = 3) -> NoiseLaw:
    return _heavy_tailed_law("student-t", STUDENT_T, "df", df)


def _pareto(shape: float = 3) -> NoiseLaw:
    return _heavy_tailed_law("pareto", PARETO, "shape", shape)


_NAMED_LAWS: dict[str, Callable[..., NoiseLaw]] = {
    "gaussian": lambda: NoiseLaw("gaussian", GAUSSIAN),
    "bernoulli": lambda: NoiseLaw("bernoulli", BERNOULLI),
    "student-t": _student_t,
    "pareto": _pareto,
}


def noise_law(option: Any) -> NoiseLaw:
    """Return the law for the `distribution` option: a spec, or a frozen SciPy distribution."""
    if isinstance(option, str):
        return validate.named("distribution", option, _NAMED_LAWS)
    is_frozen_scipy = all(hasattr(option, name) for name in ("dist", "ppf", "args", "kwds"))
    if not is_frozen_scipy:
        raise FMABError(
            f"distribution must be one of {', '.join(_NAMED_LAWS)} or a frozen SciPy distribution "
            f"such as scipy.stats.laplace(), not {type(option).__name__}"
        )
    return _tabulated_law(option)


def is_heavy_tailed(distribution: str) -> bool:
    """Return whether a problem's `distribution` is "student-t" or "pareto"."""
    # The name of a SciPy distribution ends in its arguments, which would not parse as a spec.
    spec, _, _ = distribution.partition("(")
    name, _ = parse_spec(spec)
    return name in ("student-t", "pareto")


def _tabulated_law(frozen: Any) -> NoiseLaw:
    """Return the table of a frozen SciPy distribution, standardised to mean 0 and variance 1."""
    arguments = [str(value) for value in frozen.args]
    arguments += [f"{key}={value}" for key, value in frozen.kwds.items()]
    name = f"scipy.stats.{frozen.dist.name}({', '.join(arguments)})"

    mean = frozen.mean()
    deviation = frozen.std()
    if np.ndim(deviation) > 0:
        raise FMABError(
            f"{name} is several distributions: give a single one, and use the noise option to "
            "give each agent its own scale"
        )
    if not (np.isfinite(mean) and 0 < deviation < np.inf):
        raise FMABError(
            f"{name} has no finite variance above 0 to scale to the noise: choose one that has"
        )

    if hasattr(frozen, "pmf"):
        probabilities, values = _discrete_quantiles(frozen, name)
    else:
        probabilities, values = _continuous_quantiles(frozen)
    standardised = (values - mean) / deviation
    return NoiseLaw(name, TABULATED, quantiles=np.array([probabilities, standardised]))


def _continuous_quantiles(frozen: Any) -> tuple[Floats, Floats]:
    """Return probabilities that crowd towards both tails, and the distribution's values at them."""
    n_points = (_TAIL_OCTAVES - 1) * _POINTS_PER_OCTAVE + 1
    lower_tail = 2.0 ** np.linspace(-_TAIL_OCTAVES, -1, n_points)
    # The upper tail mirrors the lower one, without repeating the median.
    upper_tail = lower_tail[-2::-1]

    probabilities = np.concatenate([lower_tail, 1 - upper_tail])
    values = np.concatenate([frozen.ppf(lower_tail), frozen.isf(upper_tail)])
    is_finite = np.isfinite(values)
    return probabilities[is_finite], values[is_finite]


def _discrete_quantiles(frozen: Any, name: str) -> tuple[Floats, Floats]:
    """Return the probabilities and the values at the corners of a quantile function's steps.

    Each value comes twice, at the start and the end of its step, so that interpolation gives only
    values that can occur. A fair coin has the probabilities [0, 0.5, 0.5, 1] and the values
    [0, 0, 1, 1].
    """
    tail_probability = 2.0**-_TAIL_OCTAVES
    least = frozen.ppf(tail_probability)
    most = frozen.isf(tail_probability)
    if not most - least < _MAX_DISCRETE_VALUES:
        raise FMABError(
            f"{name} takes more than {_MAX_DISCRETE_VALUES:,} values: use a continuous distribution"
        )

    if hasattr(frozen.dist, "xk"):
        # The distribution was made from a list of values, which `loc` may have shifted.
        listed_values = frozen.dist.xk
        values = listed_values - listed_values[0] + frozen.support()[0]
    else:
        values = np.arange(most - least + 1) + least

    step_ends = frozen.cdf(values)
    probabilities = np.append(0, step_ends.repeat(2))[:-1]
    return probabilities, values.repeat(2)
