"""Intervals, paired comparisons and ranks. Everything here works on plain arrays of runs.

Regret often has a long right tail, so the interval of a mean is a bias-corrected and accelerated
(BCa) bootstrap interval. Its resamples come from a fixed seed, so a board is always the same.

Policies play the same seeds, so they are compared run by run. `compare_all` gives each pair a
paired t-test, and applies Holm's correction over all pairs. A pair whose corrected p-value is below
`LEVEL` is *separated*. `shared_ranks` turns those verdicts into ranks. For example, if A and B are
not separated, and both are separated from C, their ranks are 1, 1 and 3.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtr, stdtrit

from evaluation.results.run import ROUNDING
from fmab_gym.arrays import Bools, Floats, Ints, read_only

# This is the significance level of every test. Intervals cover with a chance of 1 - LEVEL.
LEVEL = 0.05
# With fewer runs than this, intervals are widened and the board gives a warning.
FEW_RUNS = 30

_RESAMPLES = 2000
_WEIGHTS_PER_BATCH = 2 * 10**6
# The weights of all resamples of this many runs take 80 MB.
_MAX_RUNS_CACHED = 5000
# A resample ties with the estimate if its scaled offset is no larger than this.
_TIE_TOLERANCE = 1e-12
# An end of a BCa interval lies at most this many standard deviations out, before its corrections.
_MAX_QUANTILE = 4.0

# Cochran's rule asks for this many runs for each unit of squared skewness.
_RUNS_PER_SQUARED_SKEW = 25
# With this many runs the bootstrap copes with skew, unless a few runs dominate the mean.
_MANY_RUNS = 1000
# The worst 1% of the runs dominate the mean if they hold more than this share of the total.
_DOMINANT_SHARE = 0.2


class Estimate(NamedTuple):
    """An estimate with its 95% interval.

    Attributes:
        value: The estimate.
        low: The lower end of the interval, or NaN if there is no interval.
        high: The upper end of the interval, or NaN if there is no interval.
    """

    value: float
    low: float
    high: float


def mean_interval(samples: Floats) -> tuple[Floats, Floats]:
    """Return the ends of the 95% BCa bootstrap interval of the mean over the first axis.

    The ends are NaN for a single run. The normal quantile is replaced by Student's (Hesterberg's
    expansion), since the bootstrap is too narrow for few runs. SciPy's BCa lacks that, and its
    jackknife is quadratic in the runs.
    """
    n_runs = len(samples)
    shape = samples.shape[1:]
    if n_runs < 2:
        return np.full(shape, np.nan), np.full(shape, np.nan)

    columns = samples.reshape(n_runs, -1)
    mean = columns.mean(axis=0)
    scale = np.abs(columns - mean).max(axis=0)
    centred = (columns - mean) / np.where(scale > 0, scale, 1)
    low, high = _bca_ends(_resampled_means(centred), influence=centred)

    # No resample leaves the samples' range, so for few runs the interval is stretched to contain
    # Student's.
    if n_runs < FEW_RUNS:
        half_width = _student_quantile(n_runs) * centred.std(axis=0, ddof=1) / np.sqrt(n_runs)
        low = np.minimum(low, -half_width)
        high = np.maximum(high, half_width)

    # The interval always contains the mean, and an end that is only rounding error becomes 0.
    offsets = np.array([np.minimum(low, 0), np.maximum(high, 0)])
    ends = mean + scale * offsets
    ends[np.abs(ends) <= ROUNDING * np.abs(mean)] = 0
    return ends[0].reshape(shape), ends[1].reshape(shape)


def regret_interval(regrets: Floats) -> tuple[Floats, Floats]:
    """Return the ends of the mean's 95% interval, which stops at 0 if no run is negative."""
    low, high = mean_interval(regrets)
    # Where the means change, the static regret can be negative.
    has_negative_run = regrets.min(axis=0) < 0
    return np.where(has_negative_run, low, np.maximum(low, 0)), high


def share_interval(shares: Floats) -> tuple[float, float]:
    """Return the ends of Clopper and Pearson's 95% interval for the mean of values from 0 to 1.

    It is meant for values that are 0 or 1, and errs on the wide side for those in between.
    """
    hits = shares.sum()
    misses = (1 - shares).sum()
    low = betaincinv(hits, misses + 1, LEVEL / 2) if hits else 0.0
    high = betaincinv(hits + 1, misses, 1 - LEVEL / 2) if misses else 1.0
    return float(low), float(high)


def ratio_estimate(values: Floats, reference: Floats) -> Estimate:
    """Return the geometric mean of the columns' ratios of means, and its 95% BCa interval.

    Both arrays have a row for each run, and each resample takes the same rows of both. The interval
    is NaN for a single run, and if a resample can have a mean of 0.
    """
    means = values.mean(axis=0)
    reference_means = reference.mean(axis=0)
    n_columns = len(means)
    ratio = float(np.prod(means / reference_means) ** (1 / n_columns))
    if len(values) < 2 or ratio == 0:
        return Estimate(ratio, np.nan, np.nan)

    relative = np.hstack([values / means, reference / reference_means])
    resampled = _resampled_means(relative)
    if resampled.min() <= 0:
        return Estimate(ratio, np.nan, np.nan)

    # The logarithm of the ratio is this weighted sum of the logarithms of the means.
    weights = np.repeat([1, -1], n_columns)[:, None] / n_columns
    influence = relative @ weights
    scale = np.abs(influence).max()
    if scale <= ROUNDING:
        return Estimate(ratio, ratio, ratio)

    log_offsets = np.log(resampled) @ weights
    low_offset, high_offset = _bca_ends(log_offsets / scale, influence / scale)
    low = ratio * float(np.exp(scale * low_offset[0]))
    high = ratio * float(np.exp(scale * high_offset[0]))
    return Estimate(ratio, low, high)


def _bca_ends(resampled: Floats, influence: Floats) -> tuple[Floats, Floats]:
    """Return the ends of each column's BCa interval, as offsets from its estimate.

    Args:
        resampled: Each resample's offset from the estimate, of shape (resamples, columns).
        influence: Each run's effect on the estimate, of shape (runs, columns). Both arrays are
            scaled so that the largest effect is 1.
    """
    n_runs = len(influence)
    resampled = np.sort(resampled, axis=0)
    columns = np.arange(resampled.shape[1])

    # bias = Phi^-1(the share of resamples below the estimate), where a tie counts as a half
    share_below = (resampled < -_TIE_TOLERANCE).mean(axis=0)
    share_tied = (np.abs(resampled) <= _TIE_TOLERANCE).mean(axis=0)
    bias = ndtri(np.clip(share_below + share_tied / 2, 0.01, 0.99))

    # acceleration = sum(influence^3) / (6 sum(influence^2)^1.5)
    sum_of_squares = np.maximum((influence**2).sum(axis=0), 1)
    acceleration = (influence**3).sum(axis=0) / (6 * sum_of_squares**1.5)

    def offsets_at(z: float) -> Floats:
        # level = Phi(bias + (bias + z) / (1 - acceleration (bias + z)))
        shifted = bias + z
        level = ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 0.01))
        rows = np.round(level * (_RESAMPLES - 1)).astype(int)
        offsets: Floats = resampled[rows, columns]
        return offsets

    expanded_quantile = _student_quantile(n_runs) * np.sqrt(n_runs / (n_runs - 1))
    quantile = min(_MAX_QUANTILE, expanded_quantile)
    return offsets_at(-quantile), offsets_at(quantile)


def _student_quantile(n_runs: int) -> float:
    """Return the half-width of Student's 95% interval, in standard errors."""
    return float(stdtrit(n_runs - 1, 1 - LEVEL / 2))


def _resampled_means(columns: Floats) -> Floats:
    """Return each column's mean in each resample. Equal numbers of runs get equal resamples.

    A resample is held as a weight for each run, so that all the means are one matrix product.
    """
    n_runs = len(columns)
    if n_runs <= _MAX_RUNS_CACHED:
        return _all_weights(n_runs) @ columns
    return np.concatenate([weights @ columns for weights in _batches_of_weights(n_runs)])


@lru_cache(maxsize=1)
def _all_weights(n_runs: int) -> Floats:
    """Return each run's share in each resample, of shape (resamples, runs)."""
    return read_only(np.concatenate(list(_batches_of_weights(n_runs))))


def _batches_of_weights(n_runs: int) -> Iterator[Floats]:
    """Yield arrays with a row for each resample, which holds each run's share in it."""
    rng = np.random.default_rng(0)
    batch_size = max(1, _WEIGHTS_PER_BATCH // n_runs)
    for start in range(0, _RESAMPLES, batch_size):
        n_resamples = min(batch_size, _RESAMPLES - start)
        # Each resample's picks are moved to a range of their own, so one bincount counts them all.
        picks = rng.integers(n_runs, size=(n_resamples, n_runs))
        picks += n_runs * np.arange(n_resamples)[:, None]
        counts = np.bincount(picks.ravel(), minlength=n_resamples * n_runs)
        yield counts.reshape(n_resamples, n_runs) / n_runs


class Comparison(NamedTuple):
    """The paired test of two policies.

    Attributes:
        first: The index of the policy that is ahead on the seeds that both played.
        second: The index of the other policy.
        differences: The first's values less the second's, on those seeds.
        p_value: The p-value of a paired t-test, after Holm's correction over all pairs.
        separated: Whether the first policy is significantly ahead.
    """

    first: int
    second: int
    differences: Floats
    p_value: float
    separated: bool


def paired_differences(seeds: Ints, values: Floats, other_seeds: Ints, others: Floats) -> Floats:
    """Return `values` less `others` on the seeds that both have. Mere rounding counts as 0."""
    if not np.array_equal(seeds, other_seeds):
        _, rows, other_rows = np.intersect1d(seeds, other_seeds, return_indices=True)
        values = values[rows]
        others = others[other_rows]
    differences = values - others
    differences[np.abs(differences) <= ROUNDING * np.abs(values)] = 0
    return differences


def compare_all(seeds: Sequence[Ints], regrets: Sequence[Floats]) -> list[Comparison]:
    """Return the paired test of every pair of policies.

    Args:
        seeds: The seeds of each policy's runs.
        regrets: Each policy's value in each of its runs. Lower is better.
    """
    n_policies = len(seeds)
    pairs = []
    all_differences = []
    for one, other in combinations(range(n_policies), 2):
        differences = paired_differences(seeds[one], regrets[one], seeds[other], regrets[other])
        if differences.sum() > 0:
            pairs.append((other, one))
            # Negation would turn 0.0 into -0.0, which subtraction from 0 does not.
            all_differences.append(0 - differences)
        else:
            pairs.append((one, other))
            all_differences.append(differences)
    p_values = corrected_p_values(all_differences)

    beats = np.zeros((n_policies, n_policies), bool)
    for (first, second), p_value in zip(pairs, p_values, strict=True):
        beats[first, second] = p_value < LEVEL
    beats_through_chain = _transitive_closure(beats)

    comparisons = []
    for (first, second), differences, p_value in zip(pairs, all_differences, p_values, strict=True):
        # On unequal runs, tests can go round in a circle. No order fits those, so they separate
        # nobody.
        is_in_circle = beats_through_chain[second, first]
        separated = bool(p_value < LEVEL and not is_in_circle)
        comparisons.append(Comparison(first, second, differences, float(p_value), separated))
    return comparisons


def _transitive_closure(edges: Bools) -> Bools:
    """Return whether a path leads from each node to each other, by Warshall's algorithm."""
    reaches = edges.copy()
    for middle in range(len(reaches)):
        reaches |= reaches[:, [middle]] & reaches[middle]
    return reaches


def paired_p_value(differences: Floats) -> float:
    """Return the two-sided p-value of Student's t-test that the mean difference is 0."""
    if len(differences) < 2 or not differences.any():
        return 1.0
    error = _standard_error(differences)
    if error == 0:
        return 0.0
    t_statistic = abs(differences.mean()) / error
    return float(2 * stdtr(len(differences) - 1, -t_statistic))


def corrected_p_values(all_differences: Sequence[Floats]) -> Floats:
    """Return the p-value of each pair's differences, with Holm's correction over these pairs."""
    return holm(np.array([paired_p_value(differences) for differences in all_differences]))


def paired_estimate(differences: Floats) -> Estimate:
    """Return the mean difference and Student's 95% interval of it.

    The interval leaves out 0 exactly if `paired_p_value` is below 5%.
    """
    mean = float(differences.mean()) if len(differences) else np.nan
    if len(differences) < 2:
        return Estimate(mean, np.nan, np.nan)
    half_width = _student_quantile(len(differences)) * _standard_error(differences)
    return Estimate(mean, mean - half_width, mean + half_width)


def _standard_error(samples: Floats) -> float:
    return float(samples.std(ddof=1) / np.sqrt(len(samples)))


def holm(p_values: Floats) -> Floats:
    """Return p-values with Holm's correction for multiple tests, in their original order."""
    # The smallest of n is multiplied by n, the next by n - 1, and so on. None may then be below an
    # earlier one.
    order = np.argsort(p_values, kind="stable")
    factors = np.arange(len(order), 0, -1)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * factors)
    return np.minimum(adjusted, 1)


def shared_ranks(means: Sequence[float], comparisons: Sequence[Comparison]) -> dict[int, int]:
    """Return each policy's rank by its index, in a dict that goes from the best to the worst.

    Means over different runs cannot be compared, so the order follows the paired differences, and
    `means` only break ties. Of two policies that are separated, the one ahead ranks higher. A
    policy shares the rank above it unless it is separated from a policy that holds that rank.
    """
    n_policies = len(means)
    # Element [a, b] says whether a is significantly behind b, and whether it is behind b at all.
    is_beaten_by = np.zeros((n_policies, n_policies), bool)
    is_behind = np.zeros((n_policies, n_policies), bool)
    for comparison in comparisons:
        is_beaten_by[comparison.second, comparison.first] = comparison.separated
        is_behind[comparison.second, comparison.first] = comparison.differences.sum() < 0

    remaining = list(range(n_policies))

    def standing_among_remaining(policy: int) -> tuple[bool, int, float]:
        is_beaten = bool(is_beaten_by[policy, remaining].any())
        n_ahead = int(is_behind[policy, remaining].sum())
        return is_beaten, n_ahead, means[policy]

    ranks: dict[int, int] = {}
    rank = 1
    holders_of_rank: list[int] = []
    while remaining:
        best = min(remaining, key=standing_among_remaining)
        if is_beaten_by[best, holders_of_rank].any():
            rank = len(ranks) + 1
            holders_of_rank = []
        ranks[best] = rank
        holders_of_rank.append(best)
        remaining.remove(best)
    return ranks


def few_runs_note(regrets: Floats) -> str | None:
    """Return a warning if there are few runs, or too few for how skewed they are."""
    if len(regrets) < FEW_RUNS:
        return f"there are too few runs to trust an interval or a rank: use at least {FEW_RUNS}"

    centred = regrets - regrets.mean()
    scale = np.abs(centred).max()
    is_constant = scale <= ROUNDING * np.abs(regrets).max()
    if is_constant:
        return None

    scaled = centred / scale
    skew = np.mean(scaled**3) / np.mean(scaled**2) ** 1.5
    runs_needed = min(_MANY_RUNS, _RUNS_PER_SQUARED_SKEW * skew**2)
    if len(regrets) >= runs_needed:
        return None
    return "there are too few runs for so long a tail, so the interval may be too narrow"


def dominance_note(regrets: Floats) -> str | None:
    """Return a warning if the worst 1% of the runs hold over a fifth of the regret."""
    total = regrets.sum()
    has_shares = total != 0 and regrets.min() >= 0
    if not has_shares:
        return None

    n_runs = len(regrets)
    n_worst = math.ceil(n_runs / 100)
    share = np.sort(regrets)[-n_worst:].sum() / total
    # Among few runs, even one is far more than 1%. So it must also hold four times its equal share.
    if share <= max(_DOMINANT_SHARE, 4 * n_worst / n_runs):
        return None

    verb = "holds" if n_worst == 1 else "hold"
    return (
        f"a few runs dominate the mean: the worst {n_worst:,} of {n_runs:,} {verb} "
        f"{share:.0%} of the total"
    )
