"""Random numbers by address: each draw is a pure function of a key and an index.

`draw(key, k)` is the k-th output of SplitMix64 seeded with `key` (Steele, Lea and Flood, 2014).
An output can serve as a key in turn, so `draw(draw(key, cell), k)` addresses a cell's k-th draw.
No generator has a state, so a draw does not depend on which other draws were made, or in what
order. `to_uniform` and `to_normal` turn a draw's 64 bits into a number.

Normal draws come from a 256-layer ziggurat (Marsaglia and Tsang, 2000). It covers the density with
a stack of rectangles of equal area, picks a point in a random one, and rejects the point if it lies
above the curve.
"""

import math

import numpy as np

from fmab_gym._jit.jit import JIT_IS_ON, entry_kernel, inner_kernel, rare_kernel
from fmab_gym.arrays import Floats

_LAYERS = 256
_TAIL_START = 3.6541528853610088  # With this tail, the 256 layers have equal areas.
_SPARE_BITS = 11  # A float64 has room for only 53 of a draw's 64 bits.


def _ziggurat() -> tuple[Floats, Floats]:
    """Return each layer's right edge and the density there, from the base upwards.

    The base is widened so that its area includes the tail's.
    """

    def density(x: float) -> float:
        return math.exp(-x * x / 2)

    tail_area = math.sqrt(math.pi / 2) * math.erfc(_TAIL_START / math.sqrt(2))
    layer_area = _TAIL_START * density(_TAIL_START) + tail_area

    edges = [layer_area / density(_TAIL_START), _TAIL_START]
    while len(edges) < _LAYERS:
        top_of_layer = density(edges[-1]) + layer_area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(top_of_layer)))
    edges.append(0.0)
    return np.array(edges), np.array([density(edge) for edge in edges])


_EDGES, _HEIGHTS = _ziggurat()


def _draw(key: int, index: int) -> int:
    """Return the 64 random bits at this address, as a signed integer.

    The constants are those of SplitMix64.
    """
    bits = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


def _draw_uncompiled(key: int, index: int) -> int:
    """Return the 64 random bits at this address when the JIT is off."""
    # Unlike machine code, NumPy refuses a negative integer and warns when a product wraps around.
    unsigned_key = int(key) % 2**64
    unsigned_index = (int(index) + 1) % 2**64 - 1
    with np.errstate(over="ignore"):
        return int(_draw(unsigned_key, unsigned_index))


draw = entry_kernel(_draw) if JIT_IS_ON else _draw_uncompiled


@entry_kernel
def to_uniform(bits: int) -> float:
    """Turn a draw into a number that is uniform on [0, 1), using its highest 53 bits."""
    return ((bits >> _SPARE_BITS) & (2**53 - 1)) * 2.0**-53


@entry_kernel
def to_normal(bits: int) -> float:
    """Turn a draw into a standard normal number."""
    x, is_accepted = _propose(bits)
    return x if is_accepted else _normal_by_rejection(bits)


@inner_kernel
def _propose(bits: int) -> tuple[float, bool]:
    """Return a point in a random layer, and whether it can be accepted at once, as 99% can.

    A point that lies below the next layer up is certain to be under the curve.
    """
    layer = bits & (_LAYERS - 1)
    # The shift keeps the sign, so this is uniform on [-1, 1).
    signed_uniform = (bits >> _SPARE_BITS) * 2.0**-52
    x = signed_uniform * _EDGES[layer]
    return x, abs(x) < _EDGES[layer + 1]


@rare_kernel
def _normal_by_rejection(bits: int) -> float:
    """Return a standard normal number by the ziggurat's full test, which may need further draws."""
    while True:
        x, is_accepted = _propose(bits)
        if is_accepted:
            return x

        layer = bits & (_LAYERS - 1)
        if layer == 0:
            return math.copysign(_normal_tail(bits), x)

        bottom = _HEIGHTS[layer]
        top = _HEIGHTS[layer + 1]
        y = bottom + to_uniform(draw(bits, 0)) * (top - bottom)
        if y < math.exp(-x * x / 2):
            return x
        bits = draw(bits, 1)


@inner_kernel
def _exponential(key: int, index: int) -> float:
    """Return the draw at this address as an exponential number with mean 1."""
    return -math.log(1 - to_uniform(draw(key, index)))


@inner_kernel
def _normal_tail(key: int) -> float:
    """Return a normal number that is conditioned to lie beyond `_TAIL_START`."""
    index = 0
    while True:
        excess = _exponential(key, index) / _TAIL_START
        if 2 * _exponential(key, index + 1) > excess * excess:
            return _TAIL_START + excess
        index += 2
