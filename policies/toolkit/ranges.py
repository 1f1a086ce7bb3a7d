"""The range to which a policy clips rewards, if it needs them to be bounded.

A user declares the range in their own units, with the parameters `low` and `high`. Under
`lower_is_better` those are costs, which an agent sees turned into rewards, so the range is turned
round too: Gaussian costs in [2, 5] are rewards in [-5, -2].
"""

import numpy as np

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats
from fmab_gym.problem.definition import Problem
from fmab_gym.problem.objective import convert_costs

Range = tuple[float, float]

# With no declared range, a built-in scenario's rewards are clipped this many sigmas from 0.
_DEFAULT_RANGE_IN_SIGMAS = 10


def checked_range(low: float | None, high: float | None) -> Range | None:
    """Check the range of rewards that a user declared.

    Args:
        low: The lower end, in the user's own units.
        high: The upper end, in the user's own units.

    Returns:
        The two ends as floats, or None if neither was given.

    Raises:
        FMABError: If only one end is given, an end is not a finite number, or `low` is not below
            `high`.
    """
    if (low, high) == (None, None):
        return None

    lower_end = validate.number("low", low)
    upper_end = validate.number("high", high)
    if lower_end >= upper_end:
        raise FMABError(f"low must be below high, but they are {low} and {high}")
    return lower_end, upper_end


def as_given(values: Floats, problem: Problem) -> Floats:
    """Convert between the rewards that agents see and the user's own units.

    The two differ only under `lower_is_better`, and the conversion is its own inverse.

    Args:
        values: Numbers on either scale.
        problem: The problem that they belong to.

    Returns:
        The same numbers on the other scale.
    """
    if problem.lower_is_better:
        return convert_costs(values, problem.distribution)
    return values


class ClipsRewards:
    """A mixin for an agent that clips its rewards to a range.

    Set `declared_range` in the constructor, and clip to `reward_range(problem)`. `evaluate`,
    `trace` and the policy check then refuse a range that misses most of the problem's means.

    Attributes:
        declared_range: The result of `checked_range(low, high)`.
        sigma: The noise scale that the agent was given, or None for the problem's. A
            `ConfidenceAgent` sets it.
    """

    declared_range: Range | None
    sigma: float | None

    def reward_range(self, problem: Problem) -> Range:
        """Return the range to clip rewards to.

        That is the declared range if there is one. Otherwise it is [0, 1] for Bernoulli rewards,
        and 10 sigma either side of 0 on the other built-in scenarios.

        Args:
            problem: The problem that the agent plays.

        Returns:
            The least and the greatest reward, as the agent sees them.

        Raises:
            FMABError: If no range was declared, and the problem has no default one.
        """
        if self.declared_range:
            ends = as_given(np.array(self.declared_range), problem)
            low, high = sorted(ends.tolist())
            return low, high

        if problem.distribution == "bernoulli":
            return 0.0, 1.0
        if not problem.is_built_in:
            raise FMABError(
                f"{type(self).__name__} clips rewards, so it needs their range, which must be "
                "known without looking at them: add ',low=LOW,high=HIGH' to its name, in your own "
                "units"
            )

        noise = problem.noise if self.sigma is None else self.sigma
        limit = _DEFAULT_RANGE_IN_SIGMAS * noise
        return -limit, limit

    def range_concerns(self, problem: Problem) -> list[str]:
        """Warn if rewards are clipped to a range that the user did not choose.

        Args:
            problem: The problem that the agent is about to play.

        Returns:
            One warning or none, to add to the agent's `concerns`.

        Raises:
            FMABError: If no range was declared, and the problem has no default one.
        """
        low, high = self.reward_range(problem)
        if self.declared_range or problem.distribution == "bernoulli" or high == np.inf:
            return []
        return [
            f"no reward range was declared, so rewards are clipped to [{low:g}, {high:g}]; "
            "set low and high"
        ]
