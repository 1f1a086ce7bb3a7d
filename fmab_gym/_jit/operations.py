"""A library's operator, function or method where a user's code applies it, once types are known."""

import operator
import random
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numba import types
from numba.core.ir_utils import get_definition
from numba.np.numpy_support import as_dtype

from fmab_gym._utils.origins import place_in_code

EXPRESSIONS = ("binop", "inplace_binop", "unary", "call")

_LIBRARIES = ("numpy", "math", "cmath", "builtins", "_operator")
_OWNERS_OF_METHODS = {
    types.Array: ("numpy", "ndarray"),
    types.NumPyRandomGeneratorType: ("numpy.random", "Generator"),
    types.List: ("builtins", "list"),
}
_ARITHMETIC_UFUNCS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "lshift": "left_shift",
    "rshift": "right_shift",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}
_UFUNC_OF_OPERATOR = {
    **{getattr(operator, f"__{name}__"): ufunc for name, ufunc in _ARITHMETIC_UFUNCS.items()},
    **{getattr(operator, f"__i{name}__"): ufunc for name, ufunc in _ARITHMETIC_UFUNCS.items()},
    operator.eq: "equal",
    operator.ne: "not_equal",
    operator.lt: "less",
    operator.le: "less_equal",
    operator.gt: "greater",
    operator.ge: "greater_equal",
    operator.neg: "negative",
    operator.pos: "positive",
    operator.invert: "invert",
    abs: "absolute",
    pow: "power",
}


@dataclass(frozen=True)
class LibraryFunction:
    """A function that is known by its name, so that cached code finds it in another process."""

    module: str
    name: str
    owner: str = ""  # This is the class, for a method.

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.resolve()(*arguments, **keywords)

    def resolve(self) -> Any:
        """Return the function itself."""
        module = import_module(self.module)
        return getattr(getattr(module, self.owner) if self.owner else module, self.name)

    @property
    def library(self) -> str:
        return self.module.partition(".")[0]


@dataclass(frozen=True)
class Operation:
    """One use of a library's function. Its operands are variables of numba's code.

    A method's object is the first operand, and the last ones are passed under the `keywords`.
    """

    function: LibraryFunction
    operands: tuple[Any, ...]
    keywords: tuple[str, ...]
    place: str
    is_in_place: bool = False

    @property
    def ufunc(self) -> str | None:
        """The name of NumPy's elementwise function that this is, or that it stands for."""
        function = self.function.resolve()
        if isinstance(function, np.ufunc):
            return function.__name__
        return _UFUNC_OF_OPERATOR.get(function)


def operation_in(state: Any, statement: Any) -> Operation | None:
    """Return the operation that a statement applies, or None if it applies none of a library's."""
    expression = statement.value
    place = place_in_code(statement.loc.filename, statement.loc.line)
    if expression.op != "call":
        return _operator_in(state, expression, place)
    callee = state.typemap[expression.func.name]
    operands = [*expression.args, *(value for _, value in expression.kws)]
    if isinstance(callee, types.BoundFunction):
        owners = [
            name for kind, name in _OWNERS_OF_METHODS.items() if isinstance(callee.this, kind)
        ]
        if not owners:
            return None
        method = get_definition(state.func_ir, expression.func)
        module, owner = owners[0]
        function: LibraryFunction | None = LibraryFunction(module, method.attr, owner)
        operands.insert(0, method.value)
    else:
        function = _named(getattr(callee, "typing_key", None))
    if function is None:
        return None
    keywords = tuple(name for name, _ in expression.kws)
    return Operation(function, tuple(operands), keywords, place)


def _operator_in(state: Any, expression: Any, place: str) -> Operation | None:
    operands = [expression.value] if expression.op == "unary" else [expression.lhs, expression.rhs]
    is_arithmetic = expression.fn in (*_UFUNC_OF_OPERATOR, operator.matmul)
    if not is_arithmetic or any(dtype_of(state.typemap[each.name]) is None for each in operands):
        return None
    function = LibraryFunction("_operator", expression.fn.__name__)
    is_array = isinstance(state.typemap[operands[0].name], types.Array)
    is_in_place = is_array and expression.op == "inplace_binop"
    return Operation(function, tuple(operands), (), place, is_in_place)


def _named(function: Any) -> LibraryFunction | None:
    name = getattr(function, "__name__", "")
    holder = getattr(function, "__self__", None)
    if isinstance(holder, np.random.RandomState):
        return LibraryFunction("numpy.random", name)
    if isinstance(holder, random.Random):
        return LibraryFunction("random", name)
    if name and getattr(np, name, None) is function:
        return LibraryFunction("numpy", name)
    module = getattr(function, "__module__", None) or ""
    is_known = module.partition(".")[0] in _LIBRARIES and hasattr(import_module(module), name)
    return LibraryFunction(module, name) if is_known else None


def without_none(numba_type: Any) -> Any:
    """Return the type that a variable has whenever it is not None."""
    return numba_type.type if isinstance(numba_type, types.Optional) else numba_type


def dtype_of(numba_type: Any) -> np.dtype[Any] | None:
    """Return the dtype of a number or an array of numbers, and None for any other type."""
    given = types.unliteral(without_none(numba_type))
    element = given.dtype if isinstance(given, types.Array) else given
    return as_dtype(element) if isinstance(element, types.Number | types.Boolean) else None


def python_value_of(numba_type: Any) -> Any:
    """Return the type that a dtype argument names, as in `np.zeros(3, float)`, or else None."""
    if isinstance(numba_type, types.NumberClass | types.DType):
        return as_dtype(numba_type.dtype)
    if isinstance(numba_type, types.Function) and isinstance(numba_type.typing_key, type):
        return numba_type.typing_key
    return None
