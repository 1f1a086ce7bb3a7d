"""A generator's draws in compiled code, with NumPy's very values and its checks on parameters.

numba checks no parameter, takes no array as one, and lacks `choice` and `gumbel`. Each function
here is a method of the generator as `widening.py` wraps it, which also holds the user's line.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import register_jitable

from fmab_gym._jit.callbacks import Callback, compiled_call
from fmab_gym._jit.operations import LibraryFunction
from fmab_gym.arrays import Array, Floats, Ints


class _Law(NamedTuple):
    """A law of one or two parameters.

    Attributes:
        parameters: They are written as in a function's definition.
        is_usual: With parameters for which this expression is false, NumPy itself makes the draw.
            So it is NumPy that refuses a parameter, or says what comes of NaN.
        dtype: The type of a draw.
    """

    parameters: str
    is_usual: str
    dtype: type = np.float64


_LOCATION_AND_SCALE = _Law("loc=0.0, scale=1.0", "scale >= 0")
_DEGREES_OF_FREEDOM = _Law("df", "0 < df < inf")
_LAWS = {
    "normal": _LOCATION_AND_SCALE,
    "laplace": _LOCATION_AND_SCALE,
    "logistic": _LOCATION_AND_SCALE,
    "gumbel": _LOCATION_AND_SCALE,
    "lognormal": _Law("mean=0.0, sigma=1.0", "sigma >= 0"),
    "uniform": _Law("low=0.0, high=1.0", "0 <= high - low < inf"),
    "exponential": _Law("scale=1.0", "scale >= 0"),
    "gamma": _Law("shape, scale=1.0", "0 < shape < inf and scale >= 0"),
    "standard_gamma": _Law("shape", "0 < shape < inf"),
    "beta": _Law("a, b", "0.1 <= a < inf and 0.1 <= b < inf"),
    "standard_t": _DEGREES_OF_FREEDOM,
    "chisquare": _DEGREES_OF_FREEDOM,
    "binomial": _Law("n, p", "n > 0 and 0 < p < 1", np.int64),
    "geometric": _Law("p", "1e-9 < p <= 1", np.int64),
    "poisson": _Law("lam=1.0", "0 <= lam < 1e9", np.int64),
}

# NumPy lets chances miss a sum of 1 by the square root of their type's precision.
_FLOAT32_TOLERANCE = math.sqrt(np.finfo(np.float32).eps)
_FLOAT64_TOLERANCE = math.sqrt(np.finfo(np.float64).eps)
_BAD_CHANCES = "choice needs a chance for each option, none negative, that sum to 1"


def _raise_value_error(message: str) -> None:
    raise ValueError(message)


_refuse = compiled_call(Callback(_raise_value_error, types.none))


@register_jitable  # type: ignore[untyped-decorator]
def _gumbel(rng: Any, loc: float, scale: float) -> float:
    uniform = 1.0
    while uniform == 1.0:
        uniform = 1.0 - rng.random()
    return loc - scale * math.log(-math.log(uniform))


def _is_size(given: Any) -> bool:
    return isinstance(given, types.Integer | types.BaseTuple)


def _single_draw(name: str, law: _Law, names: list[str]) -> Any:
    """Return a compiled function `(self, first, second)` that makes one draw from the law."""
    given = ", ".join(names)
    usual = f"gumbel(self.value, {given})" if name == "gumbel" else f"self.value.{name}({given})"
    unusual = f"ask_numpy(self.place, (self.value, {given}))"
    result = types.int64 if law.dtype is np.int64 else types.float64
    callback = Callback(LibraryFunction("numpy.random", name, "Generator"), result)
    scope = {"inf": math.inf, "gumbel": _gumbel, "ask_numpy": compiled_call(callback)}
    parameters = given if len(names) == 2 else f"{given}, unused"
    source = f"lambda self, {parameters}: {usual} if {law.is_usual} else {unusual}"
    return register_jitable(eval(source, scope))


def _method_for(name: str, law: _Law) -> Callable[..., Any]:
    """Return the function that chooses a law's method by the types of its arguments.

    numba takes a method's parameters from its source, so that is written out for each law.
    """
    names = [each.partition("=")[0] for each in law.parameters.split(", ")]
    first, second = [*names, "0"][:2]
    one = _single_draw(name, law, names)
    scope = {"one": one, "many": _many_alike(one, law.dtype), "each": _one_each(one, law.dtype)}

    def written(body: str) -> Any:
        return eval(f"lambda self, {law.parameters}, size=None: {body}", scope)

    single = written(f"one(self, {first}, {second})")
    many = written(f"many(self, {first}, {second}, size)")
    each_in_size = written(f"each(self, {first}, {second}, size)")
    each = written(f"each(self, {first}, {second}, ({first} + {second}).shape)")

    def choose(*arguments: Any, **keywords: Any) -> Any:
        bound = inspect.signature(single).bind(*arguments, **keywords).arguments
        has_size = _is_size(bound.get("size"))
        if any(isinstance(bound.get(name), types.Array) for name in names):
            return each_in_size if has_size else each
        return many if has_size else single

    vars(choose)["__signature__"] = inspect.signature(single)
    return choose


def _many_alike(one: Callable[..., Any], dtype: type) -> Any:
    """Return a compiled function that fills an array with draws that share their parameters."""

    def many(self: Any, first: Any, second: Any, shape: Any) -> Any:
        draws: Array = np.empty(shape, dtype)
        for cell in range(draws.size):
            draws.flat[cell] = one(self, first, second)
        return draws

    return register_jitable(many)


def _one_each(one: Callable[..., Any], dtype: type) -> Any:
    """Return a compiled function that fills an array with draws whose parameters are arrays."""

    def each(self: Any, first: Any, second: Any, shape: Any) -> Any:
        blank = np.zeros(shape, np.bool_)
        firsts = first + blank
        seconds = second + blank
        draws: Array = np.empty(blank.shape, dtype)
        if firsts.size != draws.size or seconds.size != draws.size:
            _refuse(self.place, ("the parameters of a draw do not fit its size",))
        for cell in range(draws.size):
            draws.flat[cell] = one(self, firsts.flat[cell], seconds.flat[cell])
        return draws

    return register_jitable(each)


def _integers(
    self: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: Any = None
) -> Any:
    def integers(
        self: Any,
        low: int,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        start = 0 if high is None else low
        stop = low if high is None else high
        if start > stop or (start == stop and not endpoint):
            _refuse(self.place, ("low >= high",))
        return self.value.integers(start, stop, size, dtype, endpoint)

    return integers


def _choice(self: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    is_number = isinstance(a, types.Integer)
    members = register_jitable((lambda a: np.arange(a)) if is_number else lambda a: np.asarray(a))

    def one(self: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        options = members(a)
        return options[_positions(self, len(options), 1, replace, p)[0]]

    def several(self: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        options = members(a)
        chosen = np.empty(size, options.dtype)
        for cell, at in enumerate(_positions(self, len(options), chosen.size, replace, p)):
            chosen.flat[cell] = options[at]
        return chosen

    return several if _is_size(size) else one


@register_jitable  # type: ignore[untyped-decorator]
def _positions(self: Any, n: int, count: int, replace: bool, p: Any) -> Any:
    """Return the positions, among `n` options, that NumPy's `choice` draws."""
    rng = self.value
    if count > n and (n == 0 or not replace):
        _refuse(self.place, ("choice has too few to choose from",))
    if p is not None:
        given = np.asarray(p)
        chances = given.astype(np.float64)
        tolerance = _FLOAT32_TOLERANCE if given.itemsize == 4 else _FLOAT64_TOLERANCE
        if len(chances) != n or not (chances.min() >= 0 and abs(chances.sum() - 1) <= tolerance):
            _refuse(self.place, (_BAD_CHANCES,))
        if not replace and np.count_nonzero(chances) < count:
            _refuse(self.place, ("choice has too few to choose from",))
        return _by_chances(rng, count, replace, chances)
    chosen = np.empty(count, np.int64)
    if replace:
        for at in range(count):
            chosen[at] = rng.integers(0, n)
        return chosen
    if n > 10_000 and count > n // 50:  # where NumPy changes its method
        return _shuffled(rng, np.arange(n), max(n - count, 1))[n - count :]
    is_taken = np.zeros(n, np.bool_)
    for top in range(n - count, n):  # Floyd's sampling
        drawn = rng.integers(0, top + 1)
        chosen[top - n + count] = position = top if is_taken[drawn] else drawn
        is_taken[position] = True
    return _shuffled(rng, chosen, 1)


@register_jitable  # type: ignore[untyped-decorator]
def _shuffled(rng: Any, items: Ints, first: int) -> Ints:
    for at in range(len(items) - 1, first - 1, -1):
        other = rng.integers(0, at + 1)
        items[at], items[other] = items[other], items[at]
    return items


@register_jitable  # type: ignore[untyped-decorator]
def _by_chances(rng: Any, count: int, replace: bool, chances: Floats) -> Ints:
    chosen, found = np.empty(count, np.int64), 0
    while found < count:  # without replacement, those drawn twice are drawn again
        below = chances.cumsum()
        for _ in range(count - found):
            drawn, position = rng.random(), 0
            while below[position] / below[-1] <= drawn:
                position += 1
            if replace or chances[position]:
                chosen[found], found = position, found + 1
                chances[position] *= replace
    return chosen


DRAWS = {name: _method_for(name, law) for name, law in _LAWS.items()} | {
    "integers": _integers,
    "choice": _choice,
}
