"""The option `missing="unavailable"`: an empty cell is an arm that its agent does not hold."""

from typing import NamedTuple

import numpy as np

from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Bools, Floats
from fmab_gym.data.notes import Notes

UNAVAILABLE_ADVICE = (
    "--missing unavailable takes an empty cell as an arm that its agent does not hold"
)


class FilledMeans(NamedTuple):
    """Means with no NaN among them.

    Attributes:
        means: The means. A cell that was empty has a placeholder, which nothing reads.
        observed: Whether each cell had a mean, or None if all of them had.
    """

    means: Floats
    observed: Bools | None


def fill_gaps(means: Floats, notes: Notes) -> FilledMeans:
    """Put a placeholder in each cell that is NaN, and note how many there were."""
    observed = ~np.isnan(means)
    if observed.all():
        return FilledMeans(means, observed=None)
    if means.ndim != 2 or not observed.any():
        raise FMABError(f"{notes.name} must be one matrix, with some means, to have empty cells")

    notes.add(f"{(~observed).sum():,} of {means.size:,} cells are empty, and cannot be pulled")
    placeholder = means[observed].min()
    return FilledMeans(np.where(observed, means, placeholder), observed)
