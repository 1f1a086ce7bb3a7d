"""Listed functions that are written anew, because numba's treat ties or NaN in another way."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from fmab_gym._jit.callbacks import Callback, compiled_call
from fmab_gym._jit.typed_operations import TypedOperation
from fmab_gym.arrays import Array, Ints

_POSITIONS = types.intp[::1]


def _order_in_python(keys: list[Any], reverse: bool | None) -> Ints:
    order = sorted(range(len(keys)), key=keys.__getitem__, reverse=bool(reverse))
    return np.array(order, np.intp)


_ask_for_order = compiled_call(Callback(_order_in_python, _POSITIONS))
_ask_for_argsort = compiled_call(Callback(np.argsort, _POSITIONS))


@register_jitable  # type: ignore[untyped-decorator]
def argsort(values: Array) -> Ints:
    """Return `np.argsort(values)`. NumPy is asked about ties, whose order varies by processor."""
    order = np.argsort(values)
    for rank in range(1, len(order)):
        if not values[order[rank - 1]] < values[order[rank]]:
            order = _ask_for_argsort("argsort", (values,))
            break
    return order


@register_jitable  # type: ignore[untyped-decorator]
def median(values: Array) -> Any:
    """Return `np.median(values)`, which is NaN if any value is, or if there are none."""
    if values.size == 0 or np.any(values != values):
        return np.nan
    return np.median(values)


@register_jitable  # type: ignore[untyped-decorator]
def clip(values: Array, low: Any, high: Any) -> Any:
    """Return `np.clip(values, low, high)`, which is NaN where a bound is."""
    return np.minimum(np.maximum(values, low), high)


@register_jitable  # type: ignore[untyped-decorator]
def stably_sorted(iterable: Any, key: Callable[[Any], Any] | None, reverse: Any) -> list[Any]:
    """Return `sorted(iterable, key=key, reverse=reverse)`, in which ties keep their order."""
    items = list(iterable)
    if key is None:
        order = _ask_for_order("sorted", (items, reverse))
    else:
        order = _ask_for_order("sorted", ([key(item) for item in items], reverse))
    return [items[position] for position in order]


@register_jitable  # type: ignore[untyped-decorator]
def sort_stably(items: list[Any], key: Callable[[Any], Any] | None, reverse: Any) -> None:
    """Do what `items.sort(key=key, reverse=reverse)` does."""
    items[:] = stably_sorted(items, key, reverse)


def own_version_of(operation: TypedOperation) -> tuple[Any, list[Any]] | None:
    """Return the function that replaces numba's for a listed operation, and its arguments.

    An argument is a variable, or None if the user left it out.
    """
    function = operation.function
    first, *others = operation.operands or [None]
    if function.module == "builtins" and function.name in ("sorted", "sort"):
        options = dict(zip(operation.keywords, others, strict=False))
        sort = sort_stably if function.owner else stably_sorted
        return sort, [first, options.get("key"), options.get("reverse")]
    if function.module != "numpy":
        return None
    if function.name == "clip":
        low, high = [*others, None][:2]
        if isinstance(operation.held[1], types.NoneType):
            return np.minimum, [first, high]
        has_no_high = high is None or isinstance(operation.held[2], types.NoneType)
        return (np.maximum, [first, low]) if has_no_high else (clip, [first, low, high])
    own_version = {"argsort": argsort, "median": median}.get(function.name)
    return (own_version, [first]) if own_version and not others else None
