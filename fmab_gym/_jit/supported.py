"""The closed list of what compiles to machine code in a user's function.

numba's version of a library's function is used only where we have tested that it agrees with the
library's own. That depends on the name, on the number of arguments and on their dtypes:

    np.cumsum(counts)           This is listed.
    np.cumsum(small)            This is not, for an array of uint8: `cumsum` needs a wide dtype.
    np.percentile(means, 75)    This is not.

The *wide* dtypes are `bool`, `int64` and `float64`. The *small* ones are `float32` and the other
integers. What is not listed is run by the library itself (`callbacks.py`), or is refused if numba
cannot work out its result's type.

`tests/jit/test_supported.py` holds each entry to NumPy or to Python, and
`docs/reference/compiling.md` shows the list to users. A new entry belongs in both.
"""

import numpy as np
from numba import types

from fmab_gym._jit.operations import dtype_of
from fmab_gym._jit.typed_operations import REAL_DTYPES, WIDE_DTYPES, TypedOperation

_ANY_NUMBER = 99
_INTEGER_BITS = 64
_STABLE_SORTS = ("stable", "mergesort")

# These are NumPy's elementwise functions. They and the operators take wide and small dtypes alike.
COMPARISONS = frozenset("equal not_equal less less_equal greater greater_equal".split())
ELEMENTWISE = COMPARISONS | frozenset(
    """
    add subtract multiply divide floor_divide remainder power negative positive absolute sign
    square sqrt exp expm1 log log2 log10 log1p tanh floor ceil rint minimum maximum
    fabs trunc exp2 logaddexp sin cos arctan fmin fmax
    isnan isinf isfinite logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
    """.split()
)

# These are NumPy's other functions, and the methods of an array that have their names. The number
# is the most arguments that each may have, counting the array of a method.
FOR_ALL_TYPES = {
    **dict.fromkeys("zeros ones empty zeros_like ones_like empty_like".split(), 2),
    **dict.fromkeys("array asarray astype fill".split(), 2),
    **dict.fromkeys("copy ravel flatten transpose item nonzero flatnonzero".split(), 1),
    **dict.fromkeys("sum mean min max amin amax argmin argmax any all".split(), 1),
    **dict.fromkeys("ndenumerate nditer dtype finfo iinfo".split(), 1),
    "full": 3,
    "reshape": 4,
    "ndindex": 4,
}
FOR_WIDE_TYPES = {
    **dict.fromkeys("prod average median std var ptp count_nonzero cumsum".split(), 1),
    **dict.fromkeys("nansum nanmean nanmedian nanstd nanvar nanmin nanmax".split(), 1),
    **dict.fromkeys("sort eye concatenate diff cumprod".split(), 1),
    **dict.fromkeys("argsort append dot outer searchsorted isclose".split(), 2),
    **dict.fromkeys("arange where clip full_like".split(), 3),
}

# These are a generator's methods, apart from those that `sampling.py` writes out. The number is the
# most arguments that each may have, counting the generator.
PLAIN_DRAWS = dict.fromkeys(
    "random standard_normal standard_exponential shuffle permutation".split(), 2
)

# These are the functions of the `math` module.
MATH = frozenset(
    "sqrt exp expm1 log log2 log10 log1p pow tanh erf erfc lgamma fabs floor ceil trunc "
    "sin cos isnan isinf isfinite".split()
)

# These are Python's built-in functions that compute, with the most arguments that each may have.
BUILTINS = {
    **dict.fromkeys("int float bool round".split(), 1),
    **dict.fromkeys("divmod sum".split(), 2),
    **dict.fromkeys("min max".split(), _ANY_NUMBER),
}
# These built-in functions only build, inspect or go through containers.
STRUCTURAL_BUILTINS = frozenset(
    "len range enumerate zip reversed iter next map filter list tuple set dict slice "
    "sorted isinstance type getattr hasattr print str repr".split()
)


def is_listed(operation: TypedOperation) -> bool:
    """Return whether the operation is on the list, with as many operands and such types."""
    function = operation.function
    if operation.ufunc:
        return _is_listed_elementwise(operation, operation.ufunc)
    if function.class_name == "Generator":
        return _is_in_table(operation, PLAIN_DRAWS) and "dtype" not in operation.keywords
    if function.module == "numpy" or function.name == "matmul":
        return _is_listed_in_numpy(operation)
    if function.module == "math":
        return function.name in MATH and _is_wide(operation)
    if function.module == "builtins":
        return _is_listed_builtin(operation)
    return False


def _is_listed_builtin(operation: TypedOperation) -> bool:
    """Return whether a built-in function, or a method of a list, is on the list."""
    name = operation.function.name
    if operation.function.class_name or name in STRUCTURAL_BUILTINS:
        return True
    if name == "round" and any(dtype.kind in "iu" for dtype in operation.dtypes):
        return False  # numba would first turn the integer into a float.
    if name in ("sum", "divmod") and not _is_wide(operation):
        return False  # In plain Python, the result may wrap round in its small dtype.
    return _is_in_table(operation, BUILTINS)


def _is_listed_elementwise(operation: TypedOperation, name: str) -> bool:
    """Return whether an operator or an elementwise function is on the list, under NumPy's name."""
    if name not in ELEMENTWISE or not operation.dtypes <= REAL_DTYPES:
        return False
    if any(dtype_of(numba_type) is None for numba_type in operation.numba_operands):
        return False  # An operand is a list, for example.

    has_output = len(operation.operands) > getattr(np, name).nin
    if has_output and (operation.keywords or not _is_wide(operation)):
        return False
    if name == "power" and np.dtype(np.uint64) in operation.dtypes:
        return False  # numba would compute it in floats.

    has_array = any(isinstance(numba_type, types.Array) for numba_type in operation.numba_operands)
    if _is_operator(operation) and not has_array:
        return True  # `arithmetic.py` checks the operators of numbers.

    # NumPy's letter for a dtype's kind is "f" for a float, and "u" for an unsigned integer.
    result_kinds = {np.dtype(cls).kind for cls in operation.plain_result}
    if name in ("power", "left_shift", "right_shift") and result_kinds != {"f"}:
        return _is_safe_integer_power_or_shift(operation, name)
    if name == "floor_divide" and "f" in result_kinds:
        return False  # numba's result is not always NumPy's.
    if name == "sign" and "u" in result_kinds:
        return False  # numba's result is not always NumPy's.
    return np.float16 not in operation.plain_result  # numba has no such type.


def _is_safe_integer_power_or_shift(operation: TypedOperation, name: str) -> bool:
    """Return whether numba is sure to give NumPy's result for a power or a shift of integers."""
    if name == "power" and (operation.is_in_place or not _is_operator(operation)):
        return False  # For `np.power` and `**=`, numba rounds integers to floats.

    # The machine has no answer for a negative power, or for a shift by too many bits. So the amount
    # must be a constant in the code, in which case its numba type holds its value.
    amount = getattr(operation.numba_operands[1], "literal_value", None)
    return amount is not None and 0 <= amount < _INTEGER_BITS


def _is_listed_in_numpy(operation: TypedOperation) -> bool:
    """Return whether one of NumPy's functions or methods that is not elementwise is on the list."""
    name = "dot" if operation.function.name == "matmul" else operation.function.name
    n_operands = len(operation.operands)

    if name == "argsort" and n_operands == 2:
        sort_kind = getattr(operation.numba_operands[1], "literal_value", None)
        return _is_wide(operation) and sort_kind in _STABLE_SORTS
    if name == "arange":
        return n_operands <= FOR_WIDE_TYPES[name] and operation.dtypes == {np.dtype(np.int64)}
    if name == "clip" and operation.keywords:
        return False

    if n_operands <= FOR_ALL_TYPES.get(name, 0):
        return operation.dtypes <= REAL_DTYPES
    return n_operands <= FOR_WIDE_TYPES.get(name, 0) and _is_wide(operation)


def _is_in_table(operation: TypedOperation, most_operands: dict[str, int]) -> bool:
    """Return whether a table allows the operation as many operands as it has."""
    return len(operation.operands) <= most_operands.get(operation.function.name, 0)


def _is_wide(operation: TypedOperation) -> bool:
    """Return whether all the operands' numbers have wide dtypes."""
    return operation.dtypes <= WIDE_DTYPES


def _is_operator(operation: TypedOperation) -> bool:
    """Return whether an elementwise operation is spelt like `a + b`, and not `np.add(a, b)`."""
    return operation.function.library != "numpy"
