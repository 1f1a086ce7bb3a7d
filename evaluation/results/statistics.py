"""Intervals, paired comparisons and ranks."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtr, stdtrit

from evaluation.results.run import ROUNDING
from fmab_gym.arrays import Floats, Ints, read_only

LEVEL = 0.05
_RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 2 * 10**6
_MOST_RUNS_REMEMBERED = 5000  # The weights of all resamples of this many runs take 80 MB.
_DOMINANT_SHARE = 0.2
FEW_RUNS = 30
_RUNS_PER_SQUARED_SKEW = 25  # Cochran's rule
_MANY_RUNS = 1000  # from here the bootstrap copes with skew, short of a few dominant runs


def mean_interval(samples: Floats) -> tuple[Floats, Floats]:
    """The 95% BCa bootstrap interval of the mean over the first axis; NaN for a single run.

    The normal quantile is replaced by Student's (Hesterberg's expansion), since the bootstrap is
    too narrow for few runs. SciPy's BCa lacks that, and its jackknife is quadratic in the runs.
    No resample leaves the samples' range, so for few runs it is stretched to hold Student's.
    """
    n, shape = len(samples), samples.shape[1:]
    if n < 2:
        return np.full(shape, np.nan), np.full(shape, np.nan)
    columns = samples.reshape(n, -1)
    mean = columns.mean(axis=0)
    scale = np.abs(columns - mean).max(axis=0)
    centred = (columns - mean) / np.where(scale > 0, scale, 1)
    low, high = _bca_ends(_resampled_means(centred), centred)
    if n < FEW_RUNS:
        least = _student_quantile(n) * centred.std(axis=0, ddof=1) / np.sqrt(n)
        low = np.minimum(low, -least)
        high = np.maximum(high, least)
    ends = mean + scale * np.array([np.minimum(low, 0), np.maximum(high, 0)])
    ends[np.abs(ends) <= ROUNDING * np.abs(mean)] = 0
    return ends[0].reshape(shape), ends[1].reshape(shape)


def ratio_estimate(own: Floats, reference: Floats) -> tuple[float, float, float]:
    """Return the geometric mean of the columns' ratios of means, and its 95% BCa interval.

    Both arrays have a row for each run, and each resample takes the same rows of both. The interval
    is NaN for a single run, and if a resample can have a mean of 0.
    """
    own_means = own.mean(axis=0)
    reference_means = reference.mean(axis=0)
    ratio = float(np.prod(own_means / reference_means) ** (1 / len(own_means)))
    if len(own) < 2 or ratio == 0:
        return ratio, np.nan, np.nan
    relative = np.hstack([own / own_means, reference / reference_means])
    resampled = _resampled_means(relative)
    if resampled.min() <= 0:
        return ratio, np.nan, np.nan
    # The logarithm of the ratio is this weighted sum of the logarithms of the means.
    signs = np.repeat([1, -1], len(own_means))[:, None] / len(own_means)
    influence = relative @ signs
    scale = np.abs(influence).max()
    if scale <= ROUNDING:
        return ratio, ratio, ratio
    low, high = _bca_ends(np.log(resampled) @ signs / scale, influence / scale)
    return ratio, ratio * float(np.exp(scale * low[0])), ratio * float(np.exp(scale * high[0]))


def _bca_ends(resampled: Floats, influence: Floats) -> tuple[Floats, Floats]:
    """Return the ends of each column's BCa interval, as offsets from its estimate.

    `resampled` has each resample's offset, and `influence` each run's effect on the estimate. Both
    are scaled so that the largest effect is 1.
    """
    n = len(influence)
    resampled = np.sort(resampled, axis=0)
    below = (resampled < -1e-12).mean(axis=0) + (np.abs(resampled) <= 1e-12).mean(axis=0) / 2
    bias = ndtri(np.clip(below, 0.01, 0.99))
    skew = (influence**3).sum(axis=0) / (6 * np.maximum((influence**2).sum(axis=0), 1) ** 1.5)
    reach = min(4.0, _student_quantile(n) * np.sqrt(n / (n - 1)))

    def end(quantile: float) -> Floats:
        level = ndtr(bias + (bias + quantile) / np.maximum(1 - skew * (bias + quantile), 0.01))
        rows = np.round(level * (_RESAMPLES - 1)).astype(int)
        offsets: Floats = resampled[rows, np.arange(resampled.shape[1])]
        return offsets

    return end(-reach), end(reach)


def _student_quantile(runs: int) -> float:
    return float(stdtrit(runs - 1, 1 - LEVEL / 2))


def regret_interval(regrets: Floats) -> tuple[Floats, Floats]:
    low, high = mean_interval(regrets)
    # Where the means change, the static regret can be negative.
    return np.where(regrets.min(axis=0) < 0, low, np.maximum(low, 0)), high


def share_interval(shares: Floats) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval, which errs on the wide side for values inside [0, 1]."""
    hits, misses = shares.sum(), (1 - shares).sum()
    low = betaincinv(hits, misses + 1, LEVEL / 2) if hits else 0.0
    return float(low), float(betaincinv(hits + 1, misses, 1 - LEVEL / 2) if misses else 1.0)


def _resampled_means(columns: Floats) -> Floats:
    """Return each column's mean in each resample. Equal numbers of runs get equal resamples."""
    n = len(columns)
    if n <= _MOST_RUNS_REMEMBERED:
        return _all_weights(n) @ columns
    return np.concatenate([weights @ columns for weights in _batches_of_weights(n)])


@lru_cache(maxsize=1)
def _all_weights(n: int) -> Floats:
    return read_only(np.concatenate(list(_batches_of_weights(n))))


def _batches_of_weights(n: int) -> Iterator[Floats]:
    """Yield arrays with a row for each resample, of each run's share in it."""
    rng = np.random.default_rng(0)
    batch = max(1, _WEIGHTS_AT_ONCE // n)
    for start in range(0, _RESAMPLES, batch):
        size = min(batch, _RESAMPLES - start)
        picks = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
        yield np.bincount(picks.ravel(), minlength=size * n).reshape(size, n) / n


class Comparison(NamedTuple):
    first: int  # the one that is ahead on the seeds that both played
    second: int
    differences: Floats  # first - second, on those seeds
    p_value: float  # of a paired t-test, after Holm's correction over all pairs
    separated: bool


def paired_differences(seeds: Ints, values: Floats, other_seeds: Ints, others: Floats) -> Floats:
    """Return `values` less `others` on the seeds that both have. Mere rounding counts as 0."""
    if not np.array_equal(seeds, other_seeds):
        _, mine, theirs = np.intersect1d(seeds, other_seeds, return_indices=True)
        values = values[mine]
        others = others[theirs]
    differences = values - others
    differences[np.abs(differences) <= ROUNDING * np.abs(values)] = 0
    return differences


def compare_all(seeds: Sequence[Ints], regrets: Sequence[Floats]) -> list[Comparison]:
    pairs, differences = [], []
    for first, second in combinations(range(len(seeds)), 2):
        difference = paired_differences(
            seeds[first], regrets[first], seeds[second], regrets[second]
        )
        is_behind = difference.sum() > 0
        pairs.append((second, first) if is_behind else (first, second))
        differences.append(0 - difference if is_behind else difference)
    p_values = holm(np.array([paired_p_value(each) for each in differences]))
    # On unequal runs, tests can go round in a circle. No order fits those, so they separate nobody.
    beats = np.zeros((len(seeds), len(seeds)), bool)
    for pair, p_value in zip(pairs, p_values, strict=True):
        beats[pair] = p_value < LEVEL
    for middle in range(len(seeds)):
        beats |= beats[:, [middle]] & beats[middle]
    return [
        Comparison(*pair, each, float(p_value), bool(p_value < LEVEL and not beats[pair[::-1]]))
        for pair, each, p_value in zip(pairs, differences, p_values, strict=True)
    ]


def paired_p_value(differences: Floats) -> float:
    """Return the two-sided p-value of Student's t-test that the mean difference is 0."""
    if len(differences) < 2 or not differences.any():
        return 1.0
    error = _standard_error(differences)
    if error == 0:
        return 0.0
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / error))


def paired_estimate(differences: Floats) -> tuple[float, float, float]:
    """Return the mean difference and Student's 95% interval of it.

    The interval leaves out 0 exactly if `paired_p_value` is below 5%.
    """
    mean = float(differences.mean()) if len(differences) else np.nan
    if len(differences) < 2:
        return mean, np.nan, np.nan
    reach = _student_quantile(len(differences)) * _standard_error(differences)
    return mean, mean - reach, mean + reach


def _standard_error(samples: Floats) -> float:
    return float(samples.std(ddof=1) / np.sqrt(len(samples)))


def holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def shared_ranks(means: Sequence[float], comparisons: Sequence[Comparison]) -> dict[int, int]:
    """Each policy's rank, from the best. Of two that are separated, the one ahead ranks higher.

    Means over different runs cannot be compared, so the order follows the paired differences. A
    policy shares the rank above unless it is separated from one who holds it.
    """
    beaten, behind = np.zeros((2, len(means), len(means)), bool)
    for each in comparisons:
        beaten[each.second, each.first] = each.separated
        behind[each.second, each.first] = each.differences.sum() < 0
    ranks: dict[int, int] = {}
    left, level = list(range(len(means))), list[int]()
    while left:
        best = min(left, key=lambda p: (beaten[p, left].any(), behind[p, left].sum(), means[p]))
        level = [best] if beaten[best, level].any() else [*level, best]
        ranks[best] = ranks.get(level[0], len(ranks) + 1)
        left.remove(best)
    return ranks


def few_runs_note(regrets: Floats) -> str | None:
    """Say so if there are few runs, or few for how skewed they are."""
    if len(regrets) < FEW_RUNS:
        return f"too few runs to trust an interval or a rank: use at least {FEW_RUNS}"
    centred = regrets - regrets.mean()
    scale = np.abs(centred).max()
    if scale <= ROUNDING * np.abs(regrets).max():
        return None
    skew = np.mean((centred / scale) ** 3) / np.mean((centred / scale) ** 2) ** 1.5
    if len(regrets) >= min(_MANY_RUNS, _RUNS_PER_SQUARED_SKEW * skew**2):
        return None
    return "too few runs for so long a tail: the interval may be too narrow"


def dominance_note(regrets: Floats) -> str | None:
    """Say so if the worst 1% of runs hold over a fifth of the regret."""
    n, total = len(regrets), regrets.sum()
    few = -(-n // 100)
    share = np.sort(regrets)[-few:].sum() / total if total and regrets.min() >= 0 else 0.0
    if share <= max(_DOMINANT_SHARE, 4 * few / n):
        return None
    return (
        f"a few runs dominate the mean: the worst {few:,} of {n:,} hold{'s' * (few == 1)} "
        f"{share:.0%} of the total"
    )
