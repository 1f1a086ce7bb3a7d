"""From a long table's rows to each cell's mean, and to how rewards are drawn around it.

There are three kinds of table, which are told apart by the roles of their columns of values:

    Roles                 A row holds            A pull draws
    reward                one observation        one of the cell's observations
    successes, trials     a group of outcomes    a Bernoulli reward, at the cell's pooled rate
    mean, [sd], [count]   a group's statistics   a Gaussian reward, with the cell's pooled deviation

Each kind also gives the scale of the noise, which is the deviation within cells, pooled over all of
them. It is None if the table cannot tell, and then the user must give it.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.data.notes import Notes, counted
from fmab_gym.data.rows import Rows

_OBSERVATION_ROLES = ("reward",)
_BINOMIAL_ROLES = ("successes", "trials")
_STATISTIC_ROLES = ("mean", "sd", "count")

# This is the largest deviation that a Bernoulli reward can have.
_LARGEST_BERNOULLI_NOISE = 0.5
# NumPy sorts 16-bit integers by radix, which is much faster than by comparison.
_RADIX_SORT_LIMIT = 2**16


@dataclass(frozen=True, eq=False)
class Rewards:
    """What a table says about each cell's rewards.

    Attributes:
        means: The agents x arms means, with NaN for a cell that has no row.
        options: The env options that the table sets: "noise" and perhaps "distribution".
        deviations: Each cell's deviation, if the table states deviations. Otherwise it is empty.
        samples: The observations to resample, sorted by cell and then by value, if there are any.
        sample_starts: Where each cell's samples start, followed by the number of all the samples.
    """

    means: Floats
    options: dict[str, Any]
    deviations: Floats = field(default_factory=lambda: np.empty((0, 0)))
    samples: Floats = field(default_factory=lambda: np.empty(0))
    sample_starts: Ints = field(default_factory=lambda: np.empty(0, np.int64))


def value_roles(named: set[str]) -> list[str]:
    """Return the roles of the columns of values to read, from those whose columns the user named.

    The main role comes first. It is read even if it was not named, from a column of its own name.
    """
    if "reward" in named and named & {"sd", "count"}:
        raise FMABError("with sd_column or count_column, name the means' column with mean_column")
    if named <= set(_OBSERVATION_ROLES):
        return list(_OBSERVATION_ROLES)
    if named == set(_BINOMIAL_ROLES):
        return list(_BINOMIAL_ROLES)
    if named <= set(_STATISTIC_ROLES):
        return [role for role in _STATISTIC_ROLES if role == "mean" or role in named]
    raise FMABError(
        "the columns that were named do not make one kind of table: give reward_column; or "
        "successes_column and trials_column; or mean_column, with sd_column and count_column if "
        "there are such"
    )


def usable_rows(rows: Rows, where: str, notes: Notes) -> Rows:
    """Check the rows' values, and return the rows that have a reward.

    Rows of successes and trials come back with a "mean" and a "count" as well, so that later steps
    can treat them like rows of statistics.
    """
    _check_values(rows, where)
    is_usable = rows.has_value

    values = rows.values
    if "successes" in values:
        rates = values["successes"] / np.fmax(values["trials"], 1)
        values = {"mean": rates, **values, "count": values["trials"]}
    if "count" in values:
        is_usable &= values["count"] > 0

    n_skipped = int((~is_usable).sum())
    if n_skipped:
        notes.add(f"skipped {counted(n_skipped, 'row')} with no reward")
    if not is_usable.any():
        raise FMABError(f"{where} has no row with a reward")

    # The labels all stay, so that an arm with nothing but missing rewards is still reported.
    return Rows(
        rows.agents._replace(codes=rows.agents.codes[is_usable]),
        rows.arms._replace(codes=rows.arms.codes[is_usable]),
        {role: column[is_usable] for role, column in values.items()},
    )


def _check_values(rows: Rows, where: str) -> None:
    """Raise at the first impossible count, deviation or number of successes."""
    values = rows.values
    counts = values.get("trials", values.get("count"))
    if counts is not None:
        is_bad = np.isnan(counts) | (counts < 0) | (counts % 1 > 0)
        _refuse_rows(rows, is_bad, "a count must be a whole number of at least 0", where)

    if "sd" in values:
        is_lacking = np.isnan(values["sd"])
        if counts is not None:
            is_lacking &= ~(counts <= 1)  # A single observation has no deviation.
        _refuse_rows(rows, (values["sd"] < 0) | is_lacking, "sd must be 0 or more", where)

    if "successes" in values:
        successes = values["successes"]
        is_bad = (successes < 0) | (successes > values["trials"])
        _refuse_rows(rows, is_bad, "successes must lie between 0 and the trials", where)
        if 0 < np.nanmax(successes) < 1:
            rule = "that is a rate: name the column that counts the successes"
            _refuse_rows(rows, successes > 0, rule, where)


def _refuse_rows(rows: Rows, is_bad: Bools, rule: str, where: str) -> None:
    """Raise at the first bad row, if any. A row with no reward is exempt, since it is skipped."""
    is_refused = is_bad & rows.has_value
    if not is_refused.any():
        return
    row = is_refused.argmax()
    agent = rows.agents.labels[rows.agents.codes[row]]
    arm = rows.arms.labels[rows.arms.codes[row]]
    values = ", ".join(f"{role} {column[row]:g}" for role, column in rows.values.items())
    raise FMABError(f"in {where}, {arm!r} at {agent!r} has {values}, but {rule}")


def cell_means(rows: Rows) -> Floats:
    """Return the mean of each cell's observations, or NaN for a cell that has no row."""
    values = rows.values
    if "successes" in values:
        row_totals = values["successes"]
    elif "reward" in values:
        row_totals = values["reward"]
    elif "count" in values:
        row_totals = values["mean"] * values["count"]
    else:
        row_totals = values["mean"]

    counts = rows.observation_counts()
    means: Floats = rows.cell_sums(row_totals) / np.where(counts > 0, counts, np.nan)
    return means


def rewards_of(rows: Rows, notes: Notes) -> Rewards:
    """Return the means of rows that `usable_rows` has passed, and how rewards are drawn."""
    if "reward" in rows.values:
        return _resampled_rewards(rows, notes)
    if "successes" in rows.values:
        return _bernoulli_rewards(rows)
    return _gaussian_rewards(rows)


def _bernoulli_rewards(rows: Rows) -> Rewards:
    rates = cell_means(rows)
    trials = rows.observation_counts()
    degrees_of_freedom = np.fmax(trials - 1, 0).sum()

    noise = _LARGEST_BERNOULLI_NOISE
    if degrees_of_freedom:
        # noise^2 = sum of n p (1 - p) over the cells / sum of (n - 1)
        squares = np.nansum(trials * rates * (1 - rates))
        noise = float(np.sqrt(squares / degrees_of_freedom))
    return Rewards(rates, {"distribution": "bernoulli", "noise": noise})


def _gaussian_rewards(rows: Rows) -> Rewards:
    """Pool each cell's rows of statistics, as if their observations were put together."""
    means = cell_means(rows)
    values = rows.values
    if "sd" not in values:
        return Rewards(means, {"noise": None})

    if "count" in values:
        counts = values["count"]
        lost_to_mean = 1  # Estimating a mean takes one degree of freedom.
    else:
        # With no counts, rows weigh alike and are taken to be so large that n - 1 is n.
        counts = np.ones(len(rows.cells))
        lost_to_mean = 0

    # A cell's sum of squares = sum over its rows of (n - 1) sd^2 + n (row's mean - cell's mean)^2
    within_rows = (counts - lost_to_mean) * np.nan_to_num(values["sd"]) ** 2
    between_rows = counts * (values["mean"] - means.ravel()[rows.cells]) ** 2
    squares = rows.cell_sums(within_rows + between_rows)
    degrees_of_freedom = np.fmax(rows.cell_sums(counts) - lost_to_mean, 0)
    if not degrees_of_freedom.any():
        return Rewards(means, {"noise": None})

    # A cell with one observation has no variance of its own, and so gets the pooled one.
    pooled_variance = squares.sum() / degrees_of_freedom.sum()
    cell_variances = squares / np.maximum(degrees_of_freedom, 1)
    variances = np.where(degrees_of_freedom > 0, cell_variances, pooled_variance)
    noise = float(np.sqrt(pooled_variance))
    return Rewards(means, {"noise": noise}, deviations=np.sqrt(variances))


def _resampled_rewards(rows: Rows, notes: Notes) -> Rewards:
    """Sort the observations by cell and by value, so that the order of the rows changes nothing."""
    counts = rows.row_counts().ravel().astype(np.int64)
    sample_starts = np.concatenate([[0], counts.cumsum()])
    samples = _sorted_by_cell(rows.cells, rows.values["reward"], sample_starts)

    # These arrays have an entry for each cell that has observations.
    is_observed = counts > 0
    starts = sample_starts[:-1][is_observed]
    sizes = counts[is_observed]
    observed_means = np.add.reduceat(samples, starts) / sizes

    means = np.full(rows.shape, np.nan)
    means[is_observed.reshape(rows.shape)] = observed_means

    degrees_of_freedom = len(samples) - len(sizes)
    lowest = samples[starts]
    highest = samples[starts + sizes - 1]
    if (lowest == highest).all():
        notes.add("each cell has one value, which is taken as its mean")
        # If some cell repeats its value, there is no noise. If none does, the noise is unknown.
        return Rewards(means, {"noise": 0.0 if degrees_of_freedom else None})

    n_single = (sizes == 1).sum()
    if n_single > len(sizes) / 2:
        notes.add(f"{n_single:,} of {len(sizes):,} cells have one observation, and so no noise")

    squares = ((samples - observed_means.repeat(sizes)) ** 2).sum()
    options = {"distribution": "empirical", "noise": float(np.sqrt(squares / degrees_of_freedom))}
    return Rewards(means, options, samples=samples, sample_starts=sample_starts)


def _sorted_by_cell(cells: Ints, rewards: Floats, starts: Ints) -> Floats:
    """Return the rewards sorted by cell, and within a cell by value."""
    if len(starts) > _RADIX_SORT_LIMIT:
        by_value = np.argsort(rewards)
        by_cell_and_value = by_value[np.argsort(cells[by_value], kind="stable")]
        return rewards[by_cell_and_value]

    samples = rewards[np.argsort(cells.astype(np.uint16), kind="stable")]
    for cell_samples in np.split(samples, starts[1:-1]):
        cell_samples.sort()  # Each piece is a view, so this sorts `samples` in place.
    return samples
