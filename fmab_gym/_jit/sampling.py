"""A generator's draws in compiled code, with NumPy's very values and its checks on parameters.

numba's own draws check no parameter and take no array as one, and it lacks `choice` and `gumbel`.
The methods here fill those gaps:

    rng.beta(successes + 1, failures + 1)   # The parameters are arrays.
    rng.beta(0, 0)                          # This raises NumPy's error, with the user's line.
    rng.choice(n_arms, p=chances)

Each takes the same random numbers from the generator as NumPy would, in the same order.

`DRAWS` has a *chooser* for each name. numba calls a chooser with the types of a call's arguments,
and compiles the function that it returns. `extensions.py` attaches them as methods of a wrapped
generator. So in those functions `self.value` is the generator, and `self.place` is the user's line.
`register_jitable` lets compiled code call a plain function.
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


class _Distribution(NamedTuple):
    """A distribution with one or two parameters. Its methods' source is made from these texts.

    Attributes:
        parameters: The parameters, written as in a function's definition.
        is_usual: A condition on the parameters. Where it is false, NumPy itself makes the draw.
            So it is NumPy that refuses a parameter, or says what comes of NaN.
        dtype: The type of a draw.
    """

    parameters: str
    is_usual: str
    dtype: type = np.float64

    @property
    def parameter_names(self) -> list[str]:
        """The names of the parameters, without their defaults."""
        return [parameter.partition("=")[0] for parameter in self.parameters.split(", ")]


_LOCATION_AND_SCALE = _Distribution("loc=0.0, scale=1.0", "scale >= 0")
_DEGREES_OF_FREEDOM = _Distribution("df", "0 < df < inf")
_DISTRIBUTIONS = {
    "normal": _LOCATION_AND_SCALE,
    "laplace": _LOCATION_AND_SCALE,
    "logistic": _LOCATION_AND_SCALE,
    "gumbel": _LOCATION_AND_SCALE,
    "lognormal": _Distribution("mean=0.0, sigma=1.0", "sigma >= 0"),
    "uniform": _Distribution("low=0.0, high=1.0", "0 <= high - low < inf"),
    "exponential": _Distribution("scale=1.0", "scale >= 0"),
    "gamma": _Distribution("shape, scale=1.0", "0 < shape < inf and scale >= 0"),
    "standard_gamma": _Distribution("shape", "0 < shape < inf"),
    "beta": _Distribution("a, b", "0.1 <= a < inf and 0.1 <= b < inf"),
    "standard_t": _DEGREES_OF_FREEDOM,
    "chisquare": _DEGREES_OF_FREEDOM,
    "binomial": _Distribution("n, p", "n > 0 and 0 < p < 1", np.int64),
    "geometric": _Distribution("p", "1e-9 < p <= 1", np.int64),
    "poisson": _Distribution("lam=1.0", "0 <= lam < 1e9", np.int64),
}

# NumPy lets chances miss a sum of 1 by the square root of their type's precision.
_FLOAT32_TOLERANCE = math.sqrt(np.finfo(np.float32).eps)
_FLOAT64_TOLERANCE = math.sqrt(np.finfo(np.float64).eps)
_FLOAT32_SIZE = 4
# Without replacement, NumPy's `choice` shuffles if it takes over a fiftieth of over 10,000 options.
_MANY_OPTIONS = 10_000
_SHUFFLE_DIVISOR = 50

_BAD_CHANCES = "choice needs a probability for each option, none negative and summing to 1"
_TOO_FEW_OPTIONS = "choice has too few options to choose from: give it more, or draw fewer"


def _raise_value_error(message: str) -> None:
    raise ValueError(message)


# Compiled code calls `_refuse(place, (message,))` to raise an error that names the user's line.
_refuse = compiled_call(Callback(_raise_value_error, types.none))


def _is_size(argument_type: Any) -> bool:
    """Return whether a call has a `size`, given the type of that argument."""
    return isinstance(argument_type, types.Integer | types.BaseTuple)


# Distributions


def _chooser_for(name: str, distribution: _Distribution) -> Callable[..., Any]:
    """Return the chooser of a distribution's method, which has four forms to choose from.

    numba takes a method's parameters from its code, and users may pass them by name. So the source
    of each form is written out for each distribution. For `beta`, the simplest form is:

        lambda self, a, b, size=None: draw_one(self, a, b)
    """
    draw_one = _single_drawer(name, distribution)
    scope = {
        "draw_one": draw_one,
        "draw_alike": _alike_drawer(draw_one, distribution.dtype),
        "draw_each": _elementwise_drawer(draw_one, distribution.dtype),
    }

    def make_method(body: str) -> Any:
        return eval(f"lambda self, {distribution.parameters}, size=None: {body}", scope)

    # The drawers always take two parameters. A distribution with only one passes 0 for the other.
    names = distribution.parameter_names
    first = names[0]
    second = names[1] if len(names) == 2 else "0"
    arguments = f"self, {first}, {second}"

    for_numbers = make_method(f"draw_one({arguments})")
    for_numbers_and_size = make_method(f"draw_alike({arguments}, size)")
    for_arrays_and_size = make_method(f"draw_each({arguments}, size)")
    for_arrays = make_method(f"draw_each({arguments}, ({first} + {second}).shape)")
    signature = inspect.signature(for_numbers)

    # `failures.py` looks for this function's name in numba's messages.
    def choose(*positional_types: Any, **keyword_types: Any) -> Any:
        type_of = signature.bind(*positional_types, **keyword_types).arguments
        has_size = _is_size(type_of.get("size"))
        has_array = any(isinstance(type_of.get(parameter), types.Array) for parameter in names)
        if has_array:
            return for_arrays_and_size if has_size else for_arrays
        return for_numbers_and_size if has_size else for_numbers

    # numba matches a call's arguments to the parameters that the chooser seems to have.
    vars(choose)["__signature__"] = signature
    return choose


def _single_drawer(name: str, distribution: _Distribution) -> Any:
    """Return a compiled function `(self, first, second)` that makes one draw.

    For `poisson`, its source is:

        lambda self, lam, unused: (
            self.value.poisson(lam) if 0 <= lam < 1e9 else ask_numpy(self.place, (self.value, lam))
        )
    """
    names = distribution.parameter_names
    arguments = ", ".join(names)
    parameters = arguments if len(names) == 2 else f"{arguments}, unused"

    if name == "gumbel":
        usual_draw = f"gumbel(self.value, {arguments})"
    else:
        usual_draw = f"self.value.{name}({arguments})"
    numpys_draw = f"ask_numpy(self.place, (self.value, {arguments}))"
    body = f"{usual_draw} if {distribution.is_usual} else {numpys_draw}"

    result_type = types.int64 if distribution.dtype is np.int64 else types.float64
    callback = Callback(LibraryFunction("numpy.random", name, "Generator"), result_type)
    scope = {"inf": math.inf, "gumbel": _gumbel, "ask_numpy": compiled_call(callback)}
    return register_jitable(eval(f"lambda self, {parameters}: {body}", scope))


def _alike_drawer(draw_one: Callable[..., Any], dtype: type) -> Any:
    """Return a compiled function that fills an array with draws that share their parameters."""

    def draw_alike(self: Any, first: Any, second: Any, shape: Any) -> Any:
        draws: Array = np.empty(shape, dtype)
        for cell in range(draws.size):
            draws.flat[cell] = draw_one(self, first, second)
        return draws

    return register_jitable(draw_alike)


def _elementwise_drawer(draw_one: Callable[..., Any], dtype: type) -> Any:
    """Return a compiled function that fills an array with draws whose parameters are arrays."""

    def draw_each(self: Any, first: Any, second: Any, shape: Any) -> Any:
        # Adding an array of False broadcasts a parameter to the shape, and keeps its values.
        blank = np.zeros(shape, np.bool_)
        firsts = first + blank
        seconds = second + blank

        draws: Array = np.empty(blank.shape, dtype)
        if firsts.size != draws.size or seconds.size != draws.size:
            _refuse(self.place, ("the parameters of a draw do not fit its size",))

        for cell in range(draws.size):
            draws.flat[cell] = draw_one(self, firsts.flat[cell], seconds.flat[cell])
        return draws

    return register_jitable(draw_each)


@register_jitable  # type: ignore[untyped-decorator]
def _gumbel(rng: Any, loc: float, scale: float) -> float:
    """Return a draw from the Gumbel distribution, made as NumPy makes it."""
    uniform = 1.0
    while uniform == 1.0:
        uniform = 1.0 - rng.random()
    # X = loc - scale * log(-log U), for U uniform on (0, 1).
    return loc - scale * math.log(-math.log(uniform))


# `integers` and `choice`


def _integers(
    self: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: Any = None
) -> Any:
    """Choose the method `integers`. It is numba's, with a check that the range is not empty."""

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
            _refuse(self.place, ("low >= high",))  # These are NumPy's words.
        return self.value.integers(start, stop, size, dtype, endpoint)

    return integers


def _choice(self: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    """Choose the method `choice`, whose `a` is the options, or else the number of them."""
    if isinstance(a, types.Integer):
        options_in = register_jitable(lambda a: np.arange(a))
    else:
        options_in = register_jitable(lambda a: np.asarray(a))

    def choose_one(self: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        options = options_in(a)
        positions = _draw_positions(self, len(options), 1, replace, p)
        return options[positions[0]]

    def choose_several(
        self: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None
    ) -> Any:
        options = options_in(a)
        chosen = np.empty(size, options.dtype)
        positions = _draw_positions(self, len(options), chosen.size, replace, p)
        for cell, position in enumerate(positions):
            chosen.flat[cell] = options[position]
        return chosen

    return choose_several if _is_size(size) else choose_one


@register_jitable  # type: ignore[untyped-decorator]
def _draw_positions(self: Any, n_options: int, count: int, replace: bool, p: Any) -> Any:
    """Return the `count` positions among the options that NumPy's `choice` would draw.

    NumPy has four methods: with chances `p`, with replacement, and two without replacement.
    """
    rng = self.value
    if count > n_options and (n_options == 0 or not replace):
        _refuse(self.place, (_TOO_FEW_OPTIONS,))

    if p is not None:
        original = np.asarray(p)
        chances = original.astype(np.float64)
        tolerance = _FLOAT32_TOLERANCE if original.itemsize == _FLOAT32_SIZE else _FLOAT64_TOLERANCE
        are_valid = (
            len(chances) == n_options and chances.min() >= 0 and abs(chances.sum() - 1) <= tolerance
        )
        if not are_valid:
            _refuse(self.place, (_BAD_CHANCES,))
        if not replace and np.count_nonzero(chances) < count:
            _refuse(self.place, (_TOO_FEW_OPTIONS,))
        return _draw_by_chances(rng, count, replace, chances)

    chosen = np.empty(count, np.int64)
    if replace:
        for cell in range(count):
            chosen[cell] = rng.integers(0, n_options)
        return chosen

    n_left_out = n_options - count
    if n_options > _MANY_OPTIONS and count > n_options // _SHUFFLE_DIVISOR:
        shuffled = _shuffle_tail(rng, np.arange(n_options), max(n_left_out, 1))
        return shuffled[n_left_out:]

    # This is Floyd's sampling: draw from 0 to `top`, and take `top` itself if the draw is taken.
    is_taken = np.zeros(n_options, np.bool_)
    for top in range(n_left_out, n_options):
        drawn = rng.integers(0, top + 1)
        position = top if is_taken[drawn] else drawn
        chosen[top - n_left_out] = position
        is_taken[position] = True
    return _shuffle_tail(rng, chosen, 1)


@register_jitable  # type: ignore[untyped-decorator]
def _shuffle_tail(rng: Any, items: Ints, first: int) -> Ints:
    """Return the items, after a Fisher-Yates shuffle in place from the end down to `first`."""
    for position in range(len(items) - 1, first - 1, -1):
        other = rng.integers(0, position + 1)
        items[position], items[other] = items[other], items[position]
    return items


@register_jitable  # type: ignore[untyped-decorator]
def _draw_by_chances(rng: Any, count: int, replace: bool, chances: Floats) -> Ints:
    """Return `count` positions drawn with these chances. Without replacement, it changes them.

    Without replacement, NumPy draws all that it still needs in one batch, and drops any repeats. It
    then draws the next batch from the options that are left.
    """
    chosen = np.empty(count, np.int64)
    n_chosen = 0
    while n_chosen < count:
        cumulative = chances.cumsum()
        for _ in range(count - n_chosen):
            uniform = rng.random()
            position = 0
            while cumulative[position] / cumulative[-1] <= uniform:
                position += 1

            if replace or chances[position] != 0:
                chosen[n_chosen] = position
                n_chosen += 1
                if not replace:
                    chances[position] = 0.0
    return chosen


DRAWS: dict[str, Callable[..., Any]] = {
    **{name: _chooser_for(name, distribution) for name, distribution in _DISTRIBUTIONS.items()},
    "integers": _integers,
    "choice": _choice,
}
