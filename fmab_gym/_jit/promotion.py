"""NumPy's types for the results of arithmetic on booleans and small numbers.

numba widens them: for it, an array of `uint8` minus 1 holds `int64`, and two booleans add up to 2.
So casts are put around each such operation.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from fmab_gym._jit.operations import dtype_of, without_none
from fmab_gym._jit.plain_types import PYTHON_TYPES, is_small
from fmab_gym._jit.rewriting import Rewriter
from fmab_gym._jit.supported import COMPARISONS
from fmab_gym._jit.typed_operations import SMALL_TYPES, WIDE_TYPES, TypedOperation, only_dtype

_TESTS = COMPARISONS | frozenset(
    "isnan isinf isfinite logical_and logical_or logical_xor logical_not".split()
)
# With booleans, these give NumPy's result even in the middle of a fused loop.
_LOGICAL = _TESTS | frozenset("bitwise_and bitwise_or bitwise_xor invert".split())
_AMBIGUOUS = (
    "this result does not fit {dtype}, so it depends on whether a number here is Python's or "
    "NumPy's, which compiled code cannot tell: convert the operands first, with int(x) or "
    "x.astype(np.int64)"
)
_OUT_OF_BOUNDS = "a Python integer is out of bounds for {dtype}"


def cast_operands(rewriter: Rewriter, expression: Any, operation: TypedOperation) -> None:
    """Cast an elementwise operation's operands to the type in which NumPy would compute it."""
    common = _common_dtype(operation)
    if common is None:
        return
    operands = list(operation.operands)
    for position, operand in enumerate(operands):
        is_output = operation.is_in_place and position == 0
        kinds = operation.plain[position]
        is_right = dtype_of(operation.held[position]) == only_dtype(kinds) == common
        if is_output or is_right:
            continue
        if common.kind in "iu" and kinds == {int}:
            message = f"{operation.place}: {_OUT_OF_BOUNDS.format(dtype=common)}"
            operand = rewriter.call(_range_check(common, message), operand)
        operands[position] = rewriter.call(caster(common), operand)
    if expression.op == "call":
        expression.args = operands
    elif expression.op == "unary":
        expression.value = operands[0]
    else:
        expression.lhs = operands[0]
        expression.rhs = operands[1]


def _common_dtype(operation: TypedOperation) -> np.dtype[Any] | None:
    """Return the type to which the operands must be cast, or None if they need no cast."""
    ufunc = operation.ufunc
    if not ufunc or len(operation.operands) != getattr(np, ufunc).nin:
        return None
    if all(kinds == {bool} for kinds in operation.plain) and operation.function.library != "numpy":
        is_arithmetic = ufunc == "invert" or ufunc not in _LOGICAL
        return np.dtype(np.int64) if is_arithmetic else None  # Python's booleans are integers.
    samples = []
    for kinds in operation.plain:
        dtype = only_dtype(kinds)
        is_weak = kinds <= PYTHON_TYPES  # Such a number takes the type of the other operand.
        if dtype is None or not (is_weak or dtype.kind == "b" or kinds.isdisjoint(PYTHON_TYPES)):
            return None
        samples.append(dtype.type(1).item() if is_weak else dtype)
    common = np.result_type(*samples)
    if ufunc == "divide" and common.kind in "iu":
        return np.dtype(np.float64) if common in SMALL_TYPES else None
    if ufunc in _TESTS and common.kind != "f":
        return None  # Integers are compared exactly, whether or not one fits the other's type.
    return common if common in SMALL_TYPES or np.dtype(np.uint64) in operation.dtypes else None


def cast_result(rewriter: Rewriter, statement: Any, operation: TypedOperation) -> None:
    """Cast a result to its type in plain Python. If that is in doubt, check that it is harmless."""
    held = dtype_of(operation.held_result)
    if held is None or not operation.computes:
        return
    dtype = only_dtype(operation.plain_result)
    if dtype is None:
        steps = [
            _range_check(small, f"{operation.place}: {_AMBIGUOUS.format(dtype=small)}")
            for small in sorted(map(np.dtype, filter(is_small, operation.plain_result)), key=str)
            if small.kind in "biu" and held.kind in "iu" and small != held
        ]
    else:
        must_cast = operation.new_dtype is not None or _must_not_fuse(operation, dtype)
        steps = [caster(dtype)] if must_cast else []
    for step in steps:
        statement.value = rewriter.call(step, rewriter.assign(statement.value))


def _must_not_fuse(operation: TypedOperation, dtype: np.dtype[Any]) -> bool:
    """Return whether a result needs a cast that ends numba's fused loop, in which it is wide."""
    if not operation.ufunc or operation.is_in_place or dtype not in WIDE_TYPES | SMALL_TYPES:
        return False
    is_logical = dtype.kind == "b" and operation.ufunc in _LOGICAL
    return is_small(dtype.type) and not is_logical


@cache
def caster(dtype: np.dtype[Any]) -> Any:
    """Return a function, for compiled code, that casts a number or an array to the dtype."""
    scalar_type = dtype.type

    def cast(value: Any) -> Any:
        """Only compiled code calls this."""

    def choose(value: Any) -> Any:
        if not isinstance(without_none(value), types.Array):
            return lambda value: scalar_type(value)
        if dtype_of(value) == dtype:
            return lambda value: value
        return lambda value: value.astype(scalar_type)

    overload(cast, strict=False, jit_options={"forceinline": True})(choose)
    return cast


@cache
def _range_check(dtype: np.dtype[Any], message: str) -> Any:
    """Return a function, for compiled code, that passes on only integers that fit the dtype."""
    low = 0 if dtype.kind == "b" else np.iinfo(dtype).min
    high = 1 if dtype.kind == "b" else np.iinfo(dtype).max

    def check(value: Any) -> Any:
        """Only compiled code calls this."""

    def check_number(value: Any) -> Any:
        if not low <= value <= high:
            raise OverflowError(message)
        return value

    def check_array(value: Any) -> Any:
        for number in value.flat:
            if not low <= number <= high:
                raise OverflowError(message)
        return value

    def choose(value: Any) -> Any:
        return check_array if isinstance(without_none(value), types.Array) else check_number

    overload(check, strict=False, jit_options={"forceinline": True})(choose)
    return check
