import numba
import numpy as np
import pytest
from scipy import stats

from fmab_gym.streams import draw, to_normal, to_uniform
from helpers import make_env


@numba.njit
def sample(kind, key, size):
    values = np.empty(size)
    for index in range(size):
        bits = draw(key, index)
        values[index] = to_uniform(bits) if kind == 0 else to_normal(bits)
    return values


def test_draw_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]  # seed 1234567
    assert [draw(1234567, index) % 2**64 for index in range(3)] == published


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "law"), [(0, stats.uniform), (1, stats.norm)])
def test_distribution_matches_scipy_into_the_tails(kind, law):
    values = sample(kind, 1, 10**7)
    tails = np.array([0, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3])
    levels = np.concatenate([tails, np.linspace(0.002, 0.998, 500), 1 - tails[::-1]])
    observed, _ = np.histogram(values, law.ppf(levels))
    expected = len(values) * np.diff(levels)
    assert stats.chisquare(observed, expected).pvalue > 1e-3
    assert np.abs((observed - expected) / np.sqrt(expected)).max() < 4.5
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 4 / np.sqrt(len(values))


def test_neighbouring_seeds_and_cells_are_independent():
    env = make_env(means=np.zeros((60, 60)))
    noise = np.array([env.reset(seed=seed)[0]["means"] for seed in range(60)])
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    for axis in range(3):
        for power in (1, 2):
            one, next_ = np.delete(noise, 0, axis) ** power, np.delete(noise, -1, axis) ** power
            assert abs(np.corrcoef(one.ravel(), next_.ravel())[0, 1]) < 4 / np.sqrt(one.size)


@pytest.mark.parametrize("distribution", ["gaussian", "bernoulli"])
def test_a_cells_kth_reward_does_not_depend_on_the_order_of_pulls(distribution):
    def rewards(arms):
        env = make_env(means=np.full((3, 2), 0.5), distribution=distribution)
        env.reset(seed=np.int64(5))
        seen = np.array([env.step([arm] * 3)[0]["last_reward"] for arm in arms])
        return seen[np.argsort(arms, kind="stable")]

    np.testing.assert_array_equal(rewards([0, 1] * 20), rewards([1] * 20 + [0] * 20))
