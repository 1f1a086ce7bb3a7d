"""Our versions of the listed functions whose numba versions treat ties or NaN in another way.

    np.argsort(means)               Tied arms must come in NumPy's order.
    np.median(means)                The result must be NaN if any mean is.
    np.clip(means, low, high)       The result must be NaN where a bound is.
    sorted(arms, key=score)         Tied items must keep their order, as they must in `list.sort`.

`like_numpy.py` puts a call to the version here in place of the user's call. `register_jitable`
marks a plain function as one that compiled code may call, and numba compiles it when some does.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import register_jitable

from fmab_gym._jit.callbacks import Callback, compiled_call
from fmab_gym._jit.typed_operations import TypedOperation
from fmab_gym.arrays import Array, Ints

# This is numba's type of a flat, contiguous array of positions.
_POSITIONS = types.intp[::1]


def _order_in_python(keys: list[Any], reverse: bool | None) -> Ints:
    """Return the positions of the keys, in the order in which Python's `sorted` puts them."""
    order = sorted(range(len(keys)), key=keys.__getitem__, reverse=bool(reverse))
    return np.array(order, np.intp)


# Compiled code calls these with a label for any error, and with a tuple of the arguments.
_ask_python_for_order = compiled_call(Callback(_order_in_python, _POSITIONS))
_ask_numpy_for_argsort = compiled_call(Callback(np.argsort, _POSITIONS))


@register_jitable  # type: ignore[untyped-decorator]
def argsort(values: Array) -> Ints:
    """Return `np.argsort(values)`. NumPy is asked about ties, whose order varies by processor."""
    order = np.argsort(values)
    for rank in range(1, len(order)):
        if not values[order[rank - 1]] < values[order[rank]]:  # This is a tie, or a NaN.
            order = _ask_numpy_for_argsort("argsort", (values,))
            break
    return order


@register_jitable  # type: ignore[untyped-decorator]
def median(values: Array) -> Any:
    """Return `np.median(values)`, which is NaN if any value is, or if there are none."""
    if values.size == 0 or np.any(values != values):  # Only NaN differs from itself.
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
        order = _ask_python_for_order("sorted", (items, reverse))
    else:
        keys = [key(item) for item in items]
        order = _ask_python_for_order("sorted", (keys, reverse))
    return [items[position] for position in order]


@register_jitable  # type: ignore[untyped-decorator]
def sort_stably(items: list[Any], key: Callable[[Any], Any] | None, reverse: Any) -> None:
    """Do what `items.sort(key=key, reverse=reverse)` does."""
    items[:] = stably_sorted(items, key, reverse)


class Replacement(NamedTuple):
    """A call to make in place of an operation.

    Attributes:
        function: The function to call.
        arguments: The variable for each of its arguments, or None for one that the user left out.
    """

    function: Any
    arguments: list[Any]


def replacement_for(operation: TypedOperation) -> Replacement | None:
    """Return the call that replaces a listed operation, or None if numba's version will do."""
    function = operation.function
    if function.module == "builtins" and function.name in ("sorted", "sort"):
        return _replacement_for_sort(operation)
    if function.module != "numpy":
        return None

    if function.name == "clip":
        return _replacement_for_clip(operation)

    has_one_operand = len(operation.operands) == 1
    if function.name == "argsort" and has_one_operand:
        return Replacement(argsort, list(operation.operands))
    if function.name == "median" and has_one_operand:
        return Replacement(median, list(operation.operands))
    return None


def _replacement_for_sort(operation: TypedOperation) -> Replacement:
    """Return the replacement for `sorted(items, ...)` or `items.sort(...)`."""
    items, *option_values = operation.operands
    options = dict(zip(operation.keywords, option_values, strict=False))

    is_method = bool(operation.function.class_name)
    function = sort_stably if is_method else stably_sorted
    return Replacement(function, [items, options.get("key"), options.get("reverse")])


def _replacement_for_clip(operation: TypedOperation) -> Replacement:
    """Return the replacement for `clip`, in which either bound may be None."""
    values, low, *rest = operation.operands
    high = rest[0] if rest else None

    if isinstance(operation.numba_operands[1], types.NoneType):
        return Replacement(np.minimum, [values, high])
    if high is None or isinstance(operation.numba_operands[2], types.NoneType):
        return Replacement(np.maximum, [values, low])
    return Replacement(clip, [values, low, high])
