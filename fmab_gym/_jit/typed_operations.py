"""An operation together with its types: as numba holds them, and as plain Python has them."""

from typing import Any

import numpy as np
from numba import types

from fmab_gym._jit.operations import Operation, dtype_of, without_none
from fmab_gym._jit.plain_types import PYTHON_TYPES, Types

# These are the types that Python's own numbers have in compiled code.
WIDE_TYPES = frozenset(map(np.dtype, (bool, np.int64, np.float64)))
SMALL_TYPES = frozenset(
    map(np.dtype, "int8 int16 int32 uint8 uint16 uint32 uint64 float32".split())
)

_COMPUTING_BUILTINS = ("sum", "int", "float", "round")


def only_dtype(kinds: Types) -> np.dtype[Any] | None:
    """Return the dtype that all of these types have, or None if there are several."""
    dtypes = set(map(np.dtype, kinds))
    return dtypes.pop() if len(dtypes) == 1 else None


class TypedOperation:
    """What the rewriting of one operation needs to know.

    Attributes:
        held: The type in which numba holds each operand.
        plain: The types that each operand's numbers may have in plain Python.
        dtypes: All of the dtypes among those.
        held_result: The type in which numba holds the result.
        plain_result: The types that the result's numbers may have in plain Python.
    """

    def __init__(
        self, operation: Operation, target: Any, held: Any, plain: dict[str, Types]
    ) -> None:
        self.function = operation.function
        self.ufunc = operation.ufunc
        self.operands = operation.operands
        self.keywords = operation.keywords
        self.place = operation.place
        self.is_in_place = operation.is_in_place
        self.held = [without_none(held[each.name]) for each in operation.operands]
        self.plain = [plain[each.name] for each in operation.operands]
        self.dtypes = {np.dtype(kind) for kinds in self.plain for kind in kinds}
        self.held_result = held[target.name]
        self.plain_result = plain[target.name]

    @property
    def computes(self) -> bool:
        """Whether it makes new numbers, unlike `max(x, y)`, which only hands one on."""
        is_builtin = self.function.module == "builtins"
        return not is_builtin or bool(self.ufunc) or self.function.name in _COMPUTING_BUILTINS

    @property
    def new_dtype(self) -> np.dtype[Any] | None:
        """The result's dtype in plain Python, if numba gives it another and can hold this one."""
        held = dtype_of(self.held_result)
        plain = only_dtype(self.plain_result)
        if held is None or plain is None or self.is_in_place or not self.computes:
            return None
        if held == np.uint64 and self.plain_result == {int}:
            return None  # Python's integer may need all of these bits.
        return plain if plain != held and {plain, held} <= WIDE_TYPES | SMALL_TYPES else None

    @property
    def operand_dtypes(self) -> tuple[np.dtype[Any] | None, ...]:
        """The dtype of each operand in plain Python, or None if it is one of Python's objects."""
        return tuple(map(_dtype_in_numpy, self.held, self.plain))


def _dtype_in_numpy(held: Any, kinds: Types) -> np.dtype[Any] | None:
    is_list = isinstance(held, types.List) and isinstance(held.dtype, types.Number)
    held_dtype = dtype_of(held.dtype if is_list else held)
    if held_dtype is None or kinds <= PYTHON_TYPES or (is_list and held_dtype in WIDE_TYPES):
        return None
    plain_dtype = only_dtype(kinds)
    return held_dtype if plain_dtype is None else plain_dtype
