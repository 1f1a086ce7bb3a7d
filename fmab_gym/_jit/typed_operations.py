"""An operation together with its types: as numba has them, and as plain Python would.

For `small - 1`, where `small` is an array of `uint8`:

                    numba type          plain types (`plain_types.py`)
    small           array of uint8      {np.uint8}
    1               int64               {int}
    the result      array of int64      {np.uint8}

Where the two columns disagree, as they do for this result, `like_numpy.py` has to step in.
"""

from typing import Any

import numpy as np
from numba import types

from fmab_gym._jit.operations import Operation, dtype_of, without_none
from fmab_gym._jit.plain_types import PYTHON_TYPES, PlainTypes

# The wide dtypes are those that Python's own numbers have in compiled code.
WIDE_DTYPES = frozenset(map(np.dtype, (bool, np.int64, np.float64)))
# The small dtypes are the other real ones that numba has. For want of a sign, `uint64` is one.
SMALL_DTYPES = frozenset(
    map(np.dtype, "int8 int16 int32 uint8 uint16 uint32 uint64 float32".split())
)
REAL_DTYPES = WIDE_DTYPES | SMALL_DTYPES

_COMPUTING_BUILTINS = ("sum", "int", "float", "round")


def only_dtype(plain_types: PlainTypes) -> np.dtype[Any] | None:
    """Return the dtype that all of these types have, or None if there are several or none."""
    dtypes = set(map(np.dtype, plain_types))
    return dtypes.pop() if len(dtypes) == 1 else None


class TypedOperation:
    """All that the rewriting of one operation needs to know.

    Args:
        operation: The operation.
        target: The variable to which its result is assigned.
        numba_types: The numba type of each of the function's variables, by name.
        plain_types: The plain types of each of the function's variables, by name.

    Attributes:
        function: What is applied.
        ufunc: The name of NumPy's elementwise function that this is or stands for, or None.
        operands: The variables that it is applied to.
        keywords: The names under which the last operands are passed.
        place: The user's file and line, for error messages.
        is_in_place: Whether it writes its result into its first operand, as `a += b` does.
        numba_operands: The numba type of each operand, whenever that is not None.
        plain_operands: The types that each operand's numbers may have in plain Python.
        dtypes: All the dtypes among the `plain_operands`.
        numba_result: The numba type of the result.
        plain_result: The types that the result's numbers may have in plain Python.
    """

    def __init__(
        self,
        operation: Operation,
        target: Any,
        numba_types: Any,
        plain_types: dict[str, PlainTypes],
    ) -> None:
        self.function = operation.function
        self.ufunc = operation.ufunc
        self.operands = operation.operands
        self.keywords = operation.keywords
        self.place = operation.place
        self.is_in_place = operation.is_in_place

        names = [operand.name for operand in operation.operands]
        self.numba_operands = [without_none(numba_types[name]) for name in names]
        self.plain_operands = [plain_types[name] for name in names]
        self.dtypes: set[np.dtype[Any]] = set()
        for operand_types in self.plain_operands:
            self.dtypes.update(map(np.dtype, operand_types))

        self.numba_result = numba_types[target.name]
        self.plain_result = plain_types[target.name]

    @property
    def computes(self) -> bool:
        """Whether it makes new numbers, unlike `max(x, y)`, which only hands one on."""
        is_builtin = self.function.module == "builtins"
        return not is_builtin or bool(self.ufunc) or self.function.name in _COMPUTING_BUILTINS

    @property
    def corrected_dtype(self) -> np.dtype[Any] | None:
        """The result's dtype in plain Python, if numba gives it another and can hold this one."""
        numba_dtype = dtype_of(self.numba_result)
        plain_dtype = only_dtype(self.plain_result)
        if numba_dtype is None or plain_dtype is None or self.is_in_place or not self.computes:
            return None
        if numba_dtype == np.uint64 and self.plain_result == {int}:
            return None  # Python's integer may need all of these bits.

        if plain_dtype != numba_dtype and {plain_dtype, numba_dtype} <= REAL_DTYPES:
            return plain_dtype
        return None

    @property
    def operand_dtypes(self) -> tuple[np.dtype[Any] | None, ...]:
        """The dtype of each operand in plain Python, or None if it is one of Python's objects."""
        return tuple(map(_dtype_in_plain_python, self.numba_operands, self.plain_operands))


def _dtype_in_plain_python(numba_type: Any, plain_types: PlainTypes) -> np.dtype[Any] | None:
    """Return the dtype to give an operand that is handed to a library, or None to leave it alone.

    When numba hands a number to Python, it makes one of Python's own. That is right only if the
    number would be one of Python's in plain Python too.
    """
    is_list = isinstance(numba_type, types.List) and isinstance(numba_type.dtype, types.Number)
    numba_dtype = dtype_of(numba_type.dtype if is_list else numba_type)
    if numba_dtype is None or plain_types <= PYTHON_TYPES:
        return None
    if is_list and numba_dtype in WIDE_DTYPES:
        return None  # NumPy makes this very dtype of a list of Python's numbers.

    plain_dtype = only_dtype(plain_types)
    return numba_dtype if plain_dtype is None else plain_dtype
