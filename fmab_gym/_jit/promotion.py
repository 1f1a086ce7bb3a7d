"""Giving arithmetic on booleans and small numbers the result types that NumPy gives it.

*Promotion* is the choice of a result's type from those of the operands. numba's rules choose wider
types than NumPy's:

    np.zeros(2, np.uint8) - 1       # NumPy gives [255, 255] as uint8, and numba [-1, -1] as int64.
    np.True_ + np.True_             # NumPy gives True, and numba gives 2.

So casts are inserted around each such operation: `cast_operands` before it, and `cast_result` after
it. Which casts are needed depends on the operands' types in plain Python (`plain_types.py`).

The inserted functions are *overloads*. An overload is an empty Python function, together with a
chooser that numba calls with the types of the arguments, and that returns the code to compile.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from fmab_gym._jit.operations import dtype_of, without_none
from fmab_gym._jit.plain_types import PYTHON_TYPES, PlainTypes
from fmab_gym._jit.rewriting import Rewriter
from fmab_gym._jit.supported import COMPARISONS
from fmab_gym._jit.typed_operations import REAL_DTYPES, SMALL_DTYPES, TypedOperation, only_dtype

# These elementwise functions give booleans, whatever their operands are.
_PREDICATES = COMPARISONS | frozenset(
    "isnan isinf isfinite logical_and logical_or logical_xor logical_not".split()
)
# With booleans, these give NumPy's result even in the middle of a fused loop.
_LOGICAL = _PREDICATES | frozenset("bitwise_and bitwise_or bitwise_xor invert".split())

_AMBIGUOUS = (
    "this result does not fit {dtype}, so it depends on whether a number here is Python's or "
    "NumPy's, which compiled code cannot tell: convert the operands first, with int(x) or "
    "x.astype(np.int64)"
)
_OUT_OF_BOUNDS = "a Python integer is out of bounds for {dtype}"


def cast_operands(rewriter: Rewriter, expression: Any, operation: TypedOperation) -> None:
    """Cast an elementwise operation's operands to the dtype in which NumPy would compute it."""
    common = _common_dtype(operation)
    if common is None:
        return

    operands = list(operation.operands)
    for position, operand in enumerate(operands):
        is_output = operation.is_in_place and position == 0
        plain_types = operation.plain_operands[position]
        numba_dtype = dtype_of(operation.numba_operands[position])
        has_common_dtype = numba_dtype == only_dtype(plain_types) == common
        if is_output or has_common_dtype:
            continue

        if common.kind in "iu" and plain_types == {int}:
            # NumPy refuses `small + 300`, where a cast alone would wrap the 300 round.
            message = f"{operation.place}: {_OUT_OF_BOUNDS.format(dtype=common)}"
            operand = rewriter.call(_range_check(common, message), operand)
        operands[position] = rewriter.call(caster(common), operand)
    _set_operands(expression, operands)


def _set_operands(expression: Any, operands: list[Any]) -> None:
    """Replace the operands of a call or of an operator."""
    if expression.op == "call":
        expression.args = operands
    elif expression.op == "unary":
        expression.value = operands[0]
    else:
        expression.lhs = operands[0]
        expression.rhs = operands[1]


def _common_dtype(operation: TypedOperation) -> np.dtype[Any] | None:
    """Return the dtype to which the operands must be cast, or None if they need no cast."""
    ufunc = operation.ufunc
    if not ufunc or len(operation.operands) != getattr(np, ufunc).nin:
        return None  # It is not elementwise, or it is given an output array.

    are_python_bools = all(plain_types == {bool} for plain_types in operation.plain_operands)
    if are_python_bools and operation.function.library != "numpy":
        is_arithmetic = ufunc == "invert" or ufunc not in _LOGICAL
        return np.dtype(np.int64) if is_arithmetic else None  # Python's booleans are integers.

    stand_ins = [_promotion_stand_in(plain_types) for plain_types in operation.plain_operands]
    if any(stand_in is None for stand_in in stand_ins):
        return None
    common = np.result_type(*stand_ins)

    if ufunc == "divide" and common.kind in "iu":
        return np.dtype(np.float64) if common in SMALL_DTYPES else None
    if ufunc in _PREDICATES and common.kind != "f":
        return None  # Integers are compared exactly, whether or not one fits the other's type.
    if common in SMALL_DTYPES or np.dtype(np.uint64) in operation.dtypes:
        return common
    return None


def _promotion_stand_in(plain_types: PlainTypes) -> Any:
    """Return what represents an operand to `np.result_type`, or None if its type is in doubt.

    To NumPy, one of Python's numbers is *weak*: it takes the type of the other operand. So it is
    represented by a Python number, and one of NumPy's by its dtype.
    """
    dtype = only_dtype(plain_types)
    if dtype is None:
        return None
    if plain_types <= PYTHON_TYPES:
        return dtype.type(1).item()

    # A boolean yields to any other type, so it does not matter whose it is.
    if dtype.kind == "b" or plain_types.isdisjoint(PYTHON_TYPES):
        return dtype
    return None


def cast_result(rewriter: Rewriter, statement: Any, operation: TypedOperation) -> None:
    """Cast a result to its dtype in plain Python. If that is in doubt, check its value."""
    numba_dtype = dtype_of(operation.numba_result)
    if numba_dtype is None or not operation.computes:
        return

    plain_dtype = only_dtype(operation.plain_result)
    if plain_dtype is None:
        _check_doubtful_result(rewriter, statement, operation, numba_dtype)
    elif operation.corrected_dtype is not None or _must_not_fuse(operation, plain_dtype):
        rewriter.wrap_result(statement, caster(plain_dtype))


def _check_doubtful_result(
    rewriter: Rewriter, statement: Any, operation: TypedOperation, numba_dtype: np.dtype[Any]
) -> None:
    """Insert checks that an integer result fits each narrow dtype that it may have in plain Python.

    The sum of two booleans of unknown origin is an example. While it is 0 or 1, Python and NumPy
    agree on it. Once it is 2 they do not, and the check raises.
    """
    if numba_dtype.kind not in "iu":
        return

    for dtype in sorted(map(np.dtype, operation.plain_result), key=str):
        if _is_narrow(dtype) and dtype.kind in "biu" and dtype != numba_dtype:
            message = f"{operation.place}: {_AMBIGUOUS.format(dtype=dtype)}"
            rewriter.wrap_result(statement, _range_check(dtype, message))


def _must_not_fuse(operation: TypedOperation, dtype: np.dtype[Any]) -> bool:
    """Return whether a result of the right dtype needs a cast all the same, to end a fused loop.

    numba computes a chain of elementwise operations in one loop (`fusion.py`), in which the
    intermediate numbers are wide. A call in between makes it store them in their own dtype.
    """
    if not operation.ufunc or operation.is_in_place or dtype not in REAL_DTYPES:
        return False
    is_logical = dtype.kind == "b" and operation.ufunc in _LOGICAL
    return _is_narrow(dtype) and not is_logical


def _is_narrow(dtype: np.dtype[Any]) -> bool:
    """Return whether a dtype is neither `int64` nor `float64`. That of booleans is narrow."""
    return dtype not in (np.int64, np.float64)


@cache
def caster(dtype: np.dtype[Any]) -> Any:
    """Return a function, for compiled code, that casts a number or an array to the dtype."""
    scalar_type = dtype.type

    def cast(value: Any) -> Any:
        """Do nothing: only compiled code calls this, and it runs what `choose` returns."""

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
    """Return a function, for compiled code, that passes on integers only if they fit the dtype."""
    low = 0 if dtype.kind == "b" else np.iinfo(dtype).min
    high = 1 if dtype.kind == "b" else np.iinfo(dtype).max

    def check(value: Any) -> Any:
        """Do nothing: only compiled code calls this, and it runs what `choose` returns."""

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
