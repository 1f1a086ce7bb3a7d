"""Random numbers by address: each draw is a pure function of a key and an index.

`draw(key, k)` is the k-th output of SplitMix64 seeded with `key` (Steele, Lea and Flood, 2014).
An output can serve as a key in turn, so `draw(draw(key, cell), k)` addresses a cell's k-th draw.
Normals come from a 256-layer ziggurat (Marsaglia and Tsang, 2000).
"""

import math

import numpy as np

from fmab_gym.arrays import Floats
from fmab_gym.core.jit import kernel, rare_kernel

_LAYERS = 256
_TAIL_START = 3.6541528853610088


def _layer_edges() -> Floats:
    """The right edge of each layer, from the base (widened to hold the tail's area) upwards."""
    height = math.exp(-(_TAIL_START**2) / 2)
    area = _TAIL_START * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL_START / math.sqrt(2))
    edges = [area / height, _TAIL_START]
    while len(edges) < _LAYERS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _layer_edges()
_HEIGHTS = np.array([math.exp(-(edge**2) / 2) for edge in _EDGES])


@kernel
def draw(key: int, index: int) -> int:
    """64 random bits, as a signed integer."""
    bits = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@kernel
def to_uniform(bits: int) -> float:
    """Uniform on [0, 1)."""
    return ((bits >> 11) & (2**53 - 1)) * 2.0**-53


@kernel
def to_laplace(bits: int) -> float:
    """Laplace with scale 1."""
    return (1 - 2 * (bits & 1)) * math.log(1 - to_uniform(bits))


@kernel
def to_normal(bits: int) -> float:
    """Standard normal."""
    layer = bits & (_LAYERS - 1)
    x: float = (bits >> 11) * 2.0**-52 * _EDGES[layer]
    return x if abs(x) < _EDGES[layer + 1] else _normal_after_miss(bits)


@rare_kernel
def _normal_after_miss(bits: int) -> float:
    while True:
        layer = bits & (_LAYERS - 1)
        x: float = (bits >> 11) * 2.0**-52 * _EDGES[layer]
        if abs(x) < _EDGES[layer + 1]:
            return x
        if layer == 0:
            return math.copysign(_tail(bits), x)
        rise = _HEIGHTS[layer + 1] - _HEIGHTS[layer]
        if _HEIGHTS[layer] + to_uniform(draw(bits, 0)) * rise < math.exp(-x * x / 2):
            return x
        bits = draw(bits, 1)


@kernel
def _tail(key: int) -> float:
    attempt = 0
    while True:
        excess = -math.log(1 - to_uniform(draw(key, attempt))) / _TAIL_START
        if -2 * math.log(1 - to_uniform(draw(key, attempt + 1))) > excess * excess:
            return _TAIL_START + excess
        attempt += 2
