"""NumPy's reductions along an axis, for compiled code.

Most of numba's reductions take a whole array, and no options. Ours take `axis`, `keepdims`, `ddof`
and `weights`. Each applies numba's reduction to every *lane* of the array, which is a line of
elements along the axis:

    means.max(axis=0)       # The lanes are the columns: means[:, 0], means[:, 1] and so on.

`REDUCTIONS` has a *chooser* for each name. numba calls a chooser with the types of a call's
arguments, and compiles the function that it returns. `extensions.py` attaches them as methods of a
wrapped array. So in a chooser `self.wrapped_type` is the array's type, and in the function that it
returns `self.value` is the array. `register_jitable` lets compiled code call a plain function.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import register_jitable
from numba.np.numpy_support import as_dtype

from fmab_gym._jit.replacements import median

Shape = tuple[int, ...]

KEYWORDS = frozenset(("axis", "keepdims", "ddof", "weights"))
_NAMES = (
    "sum prod mean average median std var min max amin amax ptp argmin argmax any all "
    "count_nonzero nansum nanmean nanmedian nanstd nanvar nanmin nanmax"
).split()


def _chooser_for(name: str) -> Callable[..., Any]:
    """Return the chooser of the reduction with this name."""

    # `failures.py` looks for this function's name in numba's messages.
    def choose(
        self: Any, axis: Any = None, keepdims: Any = False, ddof: Any = None, weights: Any = None
    ) -> Any:
        array_type = self.wrapped_type
        keeps_dims = _constant_value(keepdims)
        _check_options(name, axis, keeps_dims, ddof, weights)

        reducer = _lane_reducer(name, has_ddof=_is_given(ddof), has_weights=_is_given(weights))
        reduce_lane = register_jitable(reducer)
        dtype = _result_dtype(name, array_type)

        has_axis = _is_given(axis)
        if keeps_dims and not has_axis:
            return _reducing_to_one_cell(reduce_lane, dtype, array_type.ndim)
        if not keeps_dims and (not has_axis or array_type.ndim == 1):
            return _reducing_to_number(reduce_lane, dtype)
        return _reducing_each_lane(reduce_lane, dtype, keeps_dims=keeps_dims)

    return choose


# Reading the options, while compiling


def _is_given(argument: Any) -> bool:
    """Return whether a call has a value other than None for an option.

    A chooser gets an option that is left out either as its default, or as an `Omitted` type.
    """
    return isinstance(argument, types.Type) and argument not in (types.none, types.Omitted(None))


def _constant_value(argument: Any) -> Any:
    """Return the value of an option that is a constant or is left out, or else its numba type."""
    value = getattr(argument, "literal_value", argument)
    return getattr(value, "value", value)  # An `Omitted` type has the default as its `value`.


def _check_options(name: str, axis: Any, keeps_dims: Any, ddof: Any, weights: Any) -> None:
    """Raise a `TypingError` if a reduction cannot be compiled with these options."""
    is_axis_valid = not _is_given(axis) or isinstance(axis, types.Integer)
    if not (is_axis_valid and isinstance(keeps_dims, bool)):
        raise TypingError("axis must be one number, and keepdims written as True or False")

    has_stray_ddof = _is_given(ddof) and not name.endswith(("std", "var"))
    has_stray_weights = _is_given(weights) and name != "average"
    if has_stray_ddof or has_stray_weights:
        raise TypingError(
            f"{name} takes no such argument: give ddof only to std or var, and weights only to "
            "average"
        )


def _result_dtype(name: str, array_type: Any) -> Any:
    """Return the class of the numbers that NumPy's reduction gives for such an array."""
    sample = np.ones(1, as_dtype(array_type.dtype))
    result = getattr(np, name)(sample)
    return np.asarray(result).dtype.type


# The functions that a chooser returns


def _lane_reducer(name: str, *, has_ddof: bool, has_weights: bool) -> Any:
    """Return a function `(lane, ddof, weights)` that reduces all of an array to one number."""
    reduce = median if name == "median" else getattr(np, name)
    if has_weights:
        return lambda lane, ddof, weights: np.average(lane, weights=np.asarray(weights))
    if not has_ddof:
        return lambda lane, ddof, weights: reduce(lane)

    skips_nan = name.startswith("nan")
    power = 0.5 if name.endswith("std") else 1.0

    def reduce_with_ddof(lane: Any, ddof: float, weights: None) -> Any:
        count = np.float64(lane.size)
        if skips_nan:
            count -= np.sum(lane != lane)  # Only NaN differs from itself.

        # numba's variance divides by n, so NumPy's is that times n / (n - ddof).
        correction = np.divide(count, max(0.0, count - ddof))
        return reduce(lane) * correction**power

    return reduce_with_ddof


def _reducing_to_number(reduce_lane: Any, dtype: Any) -> Any:
    """Return the method for a call with no axis, or on a flat array, without `keepdims`."""

    def reduce_to_number(
        self: Any, axis: Any = None, keepdims: Any = False, ddof: Any = None, weights: Any = None
    ) -> Any:
        _normalise_axis(axis or 0, self.value.ndim)  # This is called only for its check.
        return dtype(reduce_lane(self.value, ddof, weights))

    return reduce_to_number


def _reducing_to_one_cell(reduce_lane: Any, dtype: Any, ndim: int) -> Any:
    """Return the method for a call with `keepdims` and no axis."""
    shape = (1,) * ndim

    def reduce_to_one_cell(
        self: Any, axis: Any = None, keepdims: Any = False, ddof: Any = None, weights: Any = None
    ) -> Any:
        return np.full(shape, reduce_lane(self.value, ddof, weights), dtype)

    return reduce_to_one_cell


def _reducing_each_lane(reduce_lane: Any, dtype: Any, *, keeps_dims: bool) -> Any:
    """Return the method for a call with an axis, whose result is an array."""
    result_shape = _with_axis_of_one if keeps_dims else _without_axis

    def reduce_each_lane(
        self: Any, axis: Any = None, keepdims: Any = False, ddof: Any = None, weights: Any = None
    ) -> Any:
        shape = self.value.shape
        axis = _normalise_axis(axis, self.value.ndim)
        # Whatever its dimensions, the array is seen as having three, with the axis in the middle.
        lanes = np.ascontiguousarray(self.value).reshape(_shape_around_axis(shape, axis))
        n_before, _, n_after = lanes.shape

        result = np.empty(result_shape(shape, axis), dtype)
        for before in range(n_before):
            for after in range(n_after):
                value = reduce_lane(lanes[before, :, after], ddof, weights)
                result.flat[before * n_after + after] = value
        return result

    return reduce_each_lane


# Shapes, in compiled code


@register_jitable  # type: ignore[untyped-decorator]
def _normalise_axis(axis: int, ndim: int) -> int:
    """Return the axis counted from 0, or raise if the array has no such axis."""
    if not -ndim <= axis < ndim:
        raise ValueError("the array has no such axis")
    return axis % ndim


@register_jitable  # type: ignore[untyped-decorator]
def _shape_around_axis(shape: Shape, axis: int) -> tuple[int, int, int]:
    """Return the product of the lengths before an axis, its own length, and the product after."""
    before = 1
    after = 1
    for other in range(len(shape)):
        if other < axis:
            before *= shape[other]
        elif other > axis:
            after *= shape[other]
    return before, shape[axis], after


@register_jitable  # type: ignore[untyped-decorator]
def _with_axis_of_one(shape: Shape, axis: int) -> Any:
    """Return the shape with a length of 1 along the axis."""
    return tuple_setitem(shape, axis, 1)


@register_jitable  # type: ignore[untyped-decorator]
def _without_axis(shape: Shape, axis: int) -> Shape:
    """Return the shape with the axis left out."""
    # numba can slice a tuple only at a constant. So this drops the first length, which is right for
    # those after the axis, and then puts the ones before the axis back in their places.
    result = shape[1:]
    for other in range(axis):
        result = tuple_setitem(result, other, shape[other])
    return result


REDUCTIONS = {name: _chooser_for(name) for name in _NAMES}
