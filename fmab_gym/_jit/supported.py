"""The closed list of what compiles to machine code in a user's function.

`tests/jit/test_supported.py` holds each entry to NumPy or to Python. Any other function of those
libraries is run by the library itself (`callbacks.py`), or refused if numba cannot type it.
"""

import numpy as np
from numba import types

from fmab_gym._jit.operations import dtype_of
from fmab_gym._jit.typed_operations import SMALL_TYPES, WIDE_TYPES, TypedOperation

# NumPy's elementwise functions. They and the operators take wide and small types alike.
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

# NumPy's other functions, and the methods of an array that have their names. The number is the
# most arguments that each may have, counting the array of a method.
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

# A generator's methods, apart from those that `sampling.py` writes out.
PLAIN_DRAWS = dict.fromkeys(
    "random standard_normal standard_exponential shuffle permutation".split(), 2
)

MATH = frozenset(
    "sqrt exp expm1 log log2 log10 log1p pow tanh erf erfc lgamma fabs floor ceil trunc "
    "sin cos isnan isinf isfinite".split()
)

_STABLE_SORTS = ("stable", "mergesort")

# Python's built-in functions that compute, with the most arguments that each may have.
BUILTINS = {
    **dict.fromkeys("int float bool round".split(), 1),
    **dict.fromkeys("divmod sum".split(), 2),
    **dict.fromkeys("min max".split(), 99),
}
# Those that only build, inspect or go through containers.
STRUCTURAL_BUILTINS = frozenset(
    "len range enumerate zip reversed iter next map filter list tuple set dict slice "
    "sorted isinstance type getattr hasattr print str repr".split()
)


def is_listed(operation: TypedOperation) -> bool:
    """Return whether the operation is on the list, with as many operands and such types."""
    function = operation.function
    count = len(operation.operands)
    are_wide = operation.dtypes <= WIDE_TYPES
    if operation.ufunc:
        return _is_listed_elementwise(operation, operation.ufunc)
    if function.owner == "Generator":
        return count <= PLAIN_DRAWS.get(function.name, 0) and "dtype" not in operation.keywords
    if function.module == "numpy" or function.name == "matmul":
        return _is_listed_in_numpy(operation)
    if function.module == "math":
        return function.name in MATH and are_wide
    if function.module != "builtins":
        return False
    if function.owner or function.name in STRUCTURAL_BUILTINS:
        return True
    if function.name == "round" and any(each.kind in "iu" for each in operation.dtypes):
        return False  # numba would first turn the integer into a float.
    may_wrap = function.name in ("sum", "divmod") and not are_wide
    return count <= BUILTINS.get(function.name, 0) and not may_wrap


def _is_listed_elementwise(operation: TypedOperation, name: str) -> bool:
    if name not in ELEMENTWISE or not operation.dtypes <= WIDE_TYPES | SMALL_TYPES:
        return False
    ufunc = getattr(np, name)
    has_output = len(operation.operands) > ufunc.nin
    if any(dtype_of(each) is None for each in operation.held):
        return False
    if has_output and (operation.keywords or not operation.dtypes <= WIDE_TYPES):
        return False
    if name == "power" and np.dtype(np.uint64) in operation.dtypes:
        return False  # numba would compute it in floats.
    has_array = any(isinstance(each, types.Array) for each in operation.held)
    is_operator = operation.function.library != "numpy"
    if is_operator and not has_array:
        return True  # `arithmetic.py` checks the operators of numbers.
    kinds = {np.dtype(each).kind for each in operation.plain_result}
    gives_floats = kinds == {"f"}
    is_plain_operator = is_operator and not operation.is_in_place
    if name == "power" and not gives_floats and not is_plain_operator:
        return False  # For `np.power` and `**=`, numba rounds integers to floats.
    if name in ("power", "left_shift", "right_shift") and not gives_floats:
        # The machine has no answer for a negative power, or for a shift by too many bits.
        amount = getattr(operation.held[1], "literal_value", -1)
        return 0 <= amount < 64
    is_wrong_in_numba = (name == "floor_divide" and "f" in kinds) or (
        name == "sign" and "u" in kinds
    )
    return not is_wrong_in_numba and np.float16 not in operation.plain_result


def _is_listed_in_numpy(operation: TypedOperation) -> bool:
    name = "dot" if operation.function.name == "matmul" else operation.function.name
    count = len(operation.operands)
    are_wide = operation.dtypes <= WIDE_TYPES
    if name == "argsort" and count == 2:
        return are_wide and getattr(operation.held[1], "literal_value", None) in _STABLE_SORTS
    if name == "arange":
        return count <= FOR_WIDE_TYPES[name] and operation.dtypes == {np.dtype(np.int64)}
    if name == "clip" and operation.keywords:
        return False
    if count <= FOR_ALL_TYPES.get(name, 0):
        return operation.dtypes <= WIDE_TYPES | SMALL_TYPES
    return count <= FOR_WIDE_TYPES.get(name, 0) and are_wide
