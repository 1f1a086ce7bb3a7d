"""Random numbers by address: each draw is a pure function of a key and an index.

`draw(key, k)` is the k-th output of SplitMix64 seeded with `key` (Steele, Lea and Flood, 2014).
An output can serve as a key in turn, so `draw(draw(key, cell), k)` addresses a cell's k-th draw.
Normal and Laplace draws come from 256-layer ziggurats (Marsaglia and Tsang, 2000).
"""

import math
from collections.abc import Callable

import numpy as np

from fmab_gym.arrays import Floats
from fmab_gym.compiled.jit import JIT_IS_ON, entry_kernel, inner_kernel, rare_kernel

_LAYERS = 256
_NORMAL_TAIL = 3.6541528853610088
_LAPLACE_TAIL = 7.69711747013105


def _ziggurat(
    density: Callable[[float], float], inverse: Callable[[float], float], tail: float, beyond: float
) -> tuple[Floats, Floats]:
    """Each layer's right edge and its height, from the base (widened to hold the tail) upwards."""
    area = tail * density(tail) + beyond
    edges = [area / density(tail), tail]
    while len(edges) < _LAYERS:
        edges.append(inverse(density(edges[-1]) + area / edges[-1]))
    edges.append(0.0)
    return np.array(edges), np.array([density(edge) for edge in edges])


_NORMAL_EDGES, _NORMAL_HEIGHTS = _ziggurat(
    lambda x: math.exp(-x * x / 2),
    lambda height: math.sqrt(-2 * math.log(height)),
    _NORMAL_TAIL,
    math.sqrt(math.pi / 2) * math.erfc(_NORMAL_TAIL / math.sqrt(2)),
)
_LAPLACE_EDGES, _LAPLACE_HEIGHTS = _ziggurat(
    lambda x: math.exp(-x),
    lambda height: -math.log(height),
    _LAPLACE_TAIL,
    math.exp(-_LAPLACE_TAIL),
)


def _draw(key: int, index: int) -> int:
    """64 random bits, as a signed integer."""
    bits = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


def _draw_uncompiled(key: int, index: int) -> int:
    with np.errstate(over="ignore"):  # NumPy warns of the wrap-around, and refuses a negative int
        return int(_draw(int(key) % 2**64, (int(index) + 1) % 2**64 - 1))


draw = entry_kernel(_draw) if JIT_IS_ON else _draw_uncompiled


@entry_kernel
def to_uniform(bits: int) -> float:
    """Uniform on [0, 1)."""
    return ((bits >> 11) & (2**53 - 1)) * 2.0**-53


@entry_kernel
def to_normal(bits: int) -> float:
    """Standard normal."""
    x, inside = _propose(bits, _NORMAL_EDGES)
    return x if inside else _after_miss(bits, True)


@entry_kernel
def to_laplace(bits: int) -> float:
    """Laplace with scale 1."""
    x, inside = _propose(bits, _LAPLACE_EDGES)
    return x if inside else _after_miss(bits, False)


@inner_kernel
def _propose(bits: int, edges: Floats) -> tuple[float, bool]:
    """A point in a random layer, and whether it lies under the layer above, as 99% do."""
    layer = bits & (_LAYERS - 1)
    x = (bits >> 11) * 2.0**-52 * edges[layer]
    return x, abs(x) < edges[layer + 1]


@rare_kernel
def _after_miss(bits: int, normal: bool) -> float:
    edges = _NORMAL_EDGES if normal else _LAPLACE_EDGES
    heights = _NORMAL_HEIGHTS if normal else _LAPLACE_HEIGHTS
    while True:
        x, inside = _propose(bits, edges)
        layer = bits & (_LAYERS - 1)
        if inside:
            return x
        if layer == 0:
            far = _normal_tail(bits) if normal else _LAPLACE_TAIL + _exponential(bits, 0)
            return math.copysign(far, x)
        height = heights[layer] + to_uniform(draw(bits, 0)) * (heights[layer + 1] - heights[layer])
        if height < math.exp(-x * x / 2 if normal else -abs(x)):
            return x
        bits = draw(bits, 1)


@inner_kernel
def _exponential(key: int, index: int) -> float:
    return -math.log(1 - to_uniform(draw(key, index)))


@inner_kernel
def _normal_tail(key: int) -> float:
    attempt = 0
    while True:
        excess = _exponential(key, attempt) / _NORMAL_TAIL
        if 2 * _exponential(key, attempt + 1) > excess * excess:
            return _NORMAL_TAIL + excess
        attempt += 2
