"""For policies that need bounded rewards: the range that they clip them to."""

from fmab_gym.problem.definition import Problem
from fmab_gym.support import validate
from fmab_gym.support.errors import FMABError

Range = tuple[float, float]

_UNDECLARED_SIGMAS = 10


def declared(low: float | None, high: float | None) -> Range | None:
    if (low, high) == (None, None):
        return None
    ends = validate.number("low", low), validate.number("high", high)
    if ends[0] >= ends[1]:
        raise FMABError(f"low must be below high, but they are {low} and {high}")
    return ends


def assumed(problem: Problem, sigma: float | None) -> Range:
    if problem.distribution == "bernoulli":
        return 0.0, 1.0
    reach = _UNDECLARED_SIGMAS * (problem.noise if sigma is None else sigma)
    return -reach, reach


def concerns_if_assumed(problem: Problem, sigma: float | None) -> list[str]:
    low, high = assumed(problem, sigma)
    concern = (
        f"no reward range was declared, so rewards are clipped to [{low:g}, {high:g}]; "
        "set low and high"
    )
    return [] if problem.distribution == "bernoulli" else [concern]
