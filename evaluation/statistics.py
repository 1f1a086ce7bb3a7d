"""Intervals, paired comparisons and ranks."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from fmab_gym.arrays import Floats, Ints

LEVEL = 0.05
_RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 2 * 10**6
_DOMINANT_SHARE = 0.2


def mean_interval(samples: Floats) -> tuple[Floats, Floats]:
    """The 95% BCa bootstrap interval of the mean over the first axis; NaN for a single run.

    The normal quantile is replaced by Student's (Hesterberg's expansion), since the bootstrap is
    too narrow for few runs. SciPy's BCa lacks that, and its jackknife is quadratic in the runs.
    """
    n, shape = len(samples), samples.shape[1:]
    if n < 2:
        return np.full(shape, np.nan), np.full(shape, np.nan)
    columns = samples.reshape(n, -1)
    mean = columns.mean(axis=0)
    scale = np.abs(columns - mean).max(axis=0)
    centred = (columns - mean) / np.where(scale > 0, scale, 1)
    resampled = np.sort(_resampled_means(centred), axis=0)

    below = (resampled < -1e-12).mean(axis=0) + (np.abs(resampled) <= 1e-12).mean(axis=0) / 2
    bias = ndtri(np.clip(below, 0.01, 0.99))
    skew = (centred**3).sum(axis=0) / (6 * np.maximum((centred**2).sum(axis=0), 1) ** 1.5)
    reach = min(4.0, stdtrit(n - 1, 1 - LEVEL / 2) * np.sqrt(n / (n - 1)))

    def end(quantile: float) -> Floats:
        level = ndtr(bias + (bias + quantile) / np.maximum(1 - skew * (bias + quantile), 0.01))
        rows = np.round(level * (_RESAMPLES - 1)).astype(int)
        return np.reshape(mean + scale * resampled[rows, np.arange(len(mean))], shape)

    return end(-reach), end(reach)


def _resampled_means(columns: Floats) -> Floats:
    n, rng = len(columns), np.random.default_rng(0)
    batch = max(1, _WEIGHTS_AT_ONCE // n)
    means = []
    for start in range(0, _RESAMPLES, batch):
        size = min(batch, _RESAMPLES - start)
        picks = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
        weights = np.bincount(picks.ravel(), minlength=size * n).reshape(size, n)
        means.append((weights / n) @ columns)
    return np.concatenate(means)


class Comparison(NamedTuple):
    first: int
    second: int
    differences: Floats  # first - second, on the seeds that both played
    p_value: float  # of a paired t-test, after Holm's correction over all pairs

    @property
    def separated(self) -> bool:
        return self.p_value < LEVEL


def compare_all(seeds: Sequence[Ints], regrets: Sequence[Floats]) -> list[Comparison]:
    pairs = list(combinations(range(len(seeds)), 2))
    differences = []
    for first, second in pairs:
        _, mine, theirs = np.intersect1d(seeds[first], seeds[second], return_indices=True)
        differences.append(regrets[first][mine] - regrets[second][theirs])
    p_values = holm(np.array([paired_p_value(each) for each in differences]))
    return [
        Comparison(*pair, each, float(p_value))
        for pair, each, p_value in zip(pairs, differences, p_values, strict=True)
    ]


def paired_p_value(differences: Floats) -> float:
    n = len(differences)
    if n < 2 or not differences.any():
        return 1.0
    error = differences.std(ddof=1) / np.sqrt(n)
    return float(2 * stdtr(n - 1, -abs(differences.mean()) / error)) if error else 0.0


def holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def shared_ranks(means: Sequence[float], comparisons: Sequence[Comparison]) -> list[int]:
    """Going down by mean, a policy shares the rank above unless it is separated from its head."""
    separated = {frozenset(each[:2]) for each in comparisons if each.separated}
    ranks, head = [0] * len(means), None
    for position, policy in enumerate(np.argsort(means, kind="stable").tolist()):
        if head is None or frozenset((head, policy)) in separated:
            head, ranks[policy] = policy, position + 1
        else:
            ranks[policy] = ranks[head]
    return ranks


def dominance_note(regrets: Floats) -> str | None:
    """Say so if the worst 1% of runs hold over a fifth of the regret."""
    n, total = len(regrets), regrets.sum()
    few = -(-n // 100)
    share = np.sort(regrets)[-few:].sum() / total if total else 0.0
    if share <= max(_DOMINANT_SHARE, 4 * few / n):
        return None
    return (
        f"a few runs dominate the mean: the worst {few:,} of {n:,} hold{'s' * (few == 1)} "
        f"{share:.0%} of the regret"
    )
