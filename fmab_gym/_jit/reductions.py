"""NumPy's reductions along an axis, compiled: each applies the flat reduction to every lane."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import register_jitable
from numba.np.numpy_support import as_dtype

from fmab_gym._jit.own_versions import median

Shape = tuple[int, ...]

KEYWORDS = frozenset(("axis", "keepdims", "ddof", "weights"))
_NAMES = (
    "sum prod mean average median std var min max amin amax ptp argmin argmax any all "
    "count_nonzero nansum nanmean nanmedian nanstd nanvar nanmin nanmax"
)


def _is_given(argument: Any) -> bool:
    return isinstance(argument, types.Type) and argument not in (types.none, types.Omitted(None))


def _of_a_lane(name: str, has_ddof: bool, has_weights: bool) -> Any:
    flat = median if name == "median" else getattr(np, name)
    if has_weights:
        return lambda lane, ddof, weights: np.average(lane, weights=np.asarray(weights))
    if not has_ddof:
        return lambda lane, ddof, weights: flat(lane)
    skips_nan, power = name.startswith("nan"), 0.5 if name.endswith("std") else 1.0

    def corrected(lane: Any, ddof: float, weights: None) -> Any:
        count = np.float64(lane.size - skips_nan * np.sum(lane != lane))
        return flat(lane) * np.divide(count, max(0.0, count - ddof)) ** power

    return corrected


def _reduction(name: str) -> Callable[..., Any]:
    def choose(
        self: Any, axis: Any = None, keepdims: Any = False, ddof: Any = None, weights: Any = None
    ) -> Any:
        array, keeps = self.given, getattr(keepdims, "literal_value", keepdims)
        keeps = getattr(keeps, "value", keeps)  # of an omitted one
        if not isinstance(keeps, bool) or (_is_given(axis) and not isinstance(axis, types.Integer)):
            raise TypingError("axis must be one number, and keepdims written as True or False")
        if (_is_given(ddof) and name[-3:] not in ("std", "var")) or (
            _is_given(weights) and name != "average"
        ):
            raise TypingError(f"{name} takes no such argument")
        reduce = register_jitable(_of_a_lane(name, _is_given(ddof), _is_given(weights)))
        sample = np.ones(1, as_dtype(array.dtype))
        dtype = np.asarray(getattr(np, name)(sample)).dtype.type
        is_flat, ones = not _is_given(axis), (1,) * array.ndim
        shape_of = _with_axis_of_one if keeps else _without_axis

        def of_all(
            self: Any,
            axis: Any = None,
            keepdims: Any = False,
            ddof: Any = None,
            weights: Any = None,
        ) -> Any:
            return np.full(ones, reduce(self.value, ddof, weights), dtype)

        def of_only_lane(
            self: Any,
            axis: Any = None,
            keepdims: Any = False,
            ddof: Any = None,
            weights: Any = None,
        ) -> Any:
            _checked(axis or 0, self.value.ndim)
            return dtype(reduce(self.value, ddof, weights))

        def of_each_lane(
            self: Any,
            axis: Any = None,
            keepdims: Any = False,
            ddof: Any = None,
            weights: Any = None,
        ) -> Any:
            shape, axis = self.value.shape, _checked(axis, self.value.ndim)
            lanes = np.ascontiguousarray(self.value).reshape(_around(shape, axis))
            result = np.empty(shape_of(shape, axis), dtype)
            for before in range(lanes.shape[0]):
                for after in range(lanes.shape[2]):
                    value = reduce(lanes[before, :, after], ddof, weights)
                    result.flat[before * lanes.shape[2] + after] = value
            return result

        if is_flat and keeps:
            return of_all
        return of_only_lane if is_flat or (array.ndim == 1 and not keeps) else of_each_lane

    return choose


@register_jitable  # type: ignore[untyped-decorator]
def _checked(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise ValueError("the array has no such axis")
    return axis % ndim


@register_jitable  # type: ignore[untyped-decorator]
def _around(shape: Shape, axis: int) -> tuple[int, int, int]:
    before = after = 1
    for other in range(len(shape)):
        before *= shape[other] if other < axis else 1
        after *= shape[other] if other > axis else 1
    return before, shape[axis], after


@register_jitable  # type: ignore[untyped-decorator]
def _with_axis_of_one(shape: Shape, axis: int) -> Any:
    return tuple_setitem(shape, axis, 1)


@register_jitable  # type: ignore[untyped-decorator]
def _without_axis(shape: Shape, axis: int) -> Shape:
    others = shape[1:]
    for other in range(axis):
        others = tuple_setitem(others, other, shape[other])
    return others


REDUCTIONS = {name: _reduction(name) for name in _NAMES.split()}
