"""FedUCB-UE on model2 in batched NumPy and in JAX, to compare speed with. Each returns regrets."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fmab_gym.arrays import Floats

N, M, E = 20, 10, 10


def _instances(runs: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    local_means = (20 - np.arange(1, M + 1)) / 20 + rng.standard_normal((runs, N, M))
    global_means = local_means.mean(axis=1)
    return local_means, global_means.max(axis=1, keepdims=True) - global_means


def with_numpy(runs: int, horizon: int) -> Floats:
    rng = np.random.default_rng(0)
    local_means, gaps = _instances(runs, rng)
    counts, means = np.ones((runs, N, M), np.int64), rng.normal(local_means)
    rows, index = np.arange(runs * N) * M, np.empty((runs, N, M))
    for t in range(1, horizon + 1):
        if (t - 1) % E == 0:
            shared_counts = counts.max(axis=1, keepdims=True)
            estimates = np.repeat(means.mean(axis=1, keepdims=True), N, axis=1)
            shrinkage = 1 / np.sqrt(np.maximum(1, shared_counts - 2))
            may_lag = True
        np.add(estimates, np.sqrt(8 * np.log(t) / N) * shrinkage, out=index)
        if may_lag:  # nobody starts to lag between broadcasts
            lagging = counts * E < shared_counts
            may_lag = bool(lagging.any())
            index[lagging] = 1e9 + rng.random(lagging.sum())
        cells = rows + index.argmax(axis=2).ravel()
        pulls = counts.ravel()[cells] + 1
        rewards = local_means.ravel()[cells] + rng.standard_normal(len(cells))
        change = (rewards - means.ravel()[cells]) / pulls
        counts.ravel()[cells] = pulls
        means.ravel()[cells] += change
        estimates.ravel()[cells] += change / N
    return ((counts - 1).sum(axis=1) * gaps).sum(axis=1)


def with_jax(runs: int, horizon: int) -> Callable[[], Floats]:
    """A compiled `vmap` over runs of a `scan` over rounds."""
    import jax
    import jax.numpy as jnp

    def one_run(key: Any, local_means: Any) -> Any:
        def one_round(carry: Any, inputs: Any) -> tuple[Any, None]:
            (counts, means, shared_counts, at_sync, shared_means), (t, noise, luck) = carry, inputs
            width = jnp.sqrt(8 * jnp.log(t) / (N * jnp.maximum(1, shared_counts - 2)))
            index = shared_means + (means - at_sync) / N + width
            index = jnp.where(counts * E < shared_counts, 1e3 + luck, index)
            pulled = jax.nn.one_hot(index.argmax(axis=1), M)
            counts += pulled
            means += pulled * (local_means + noise[:, None] - means) / counts
            news = counts.max(axis=0), means, means.mean(axis=0)
            kept = shared_counts, at_sync, shared_means
            return (counts, means, *jax.lax.cond(t % E == 0, lambda: news, lambda: kept)), None

        keys = jax.random.split(key, 3)
        means = local_means + jax.random.normal(keys[0], (N, M))
        start = jnp.ones((N, M)), means, jnp.ones(M), means, means.mean(axis=0)
        draws = jax.random.normal(keys[1], (horizon, N)), jax.random.uniform(keys[2], (horizon, M))
        return jax.lax.scan(one_round, start, (jnp.arange(1, horizon + 1), *draws))[0][0]

    local_means, gaps = _instances(runs, np.random.default_rng(0))
    play, keys = jax.jit(jax.vmap(one_run)), jax.random.split(jax.random.key(0), runs)
    return lambda: ((np.asarray(play(keys, local_means)) - 1).sum(axis=1) * gaps).sum(axis=1)
