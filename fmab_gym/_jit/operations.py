"""Recognising where a user's code applies an operator, a function or a method of a library.

The libraries are NumPy, `math`, `cmath`, `random` and the built-ins. One computation can be spelt
in several ways, which look different in numba's intermediate representation (`rewriting.py`):

    a + b           np.add(a, b)            a.sum(axis=0)

`operation_in` turns each into an `Operation`: a function that plain Python can call, and a flat
list of operands. The passes can then treat all spellings alike. It needs the types of the
variables, since only those show that `a.sum` is NumPy's.
"""

import operator
import random
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numba import types
from numba.core.ir_utils import get_definition
from numba.np.numpy_support import as_dtype

from fmab_gym._jit.rewriting import function_called
from fmab_gym._utils.origins import place_in_code

# These are the sorts of expression that can be an operation.
OPERATION_OPS = ("binop", "inplace_binop", "unary", "call")

_LIBRARIES = ("numpy", "math", "cmath", "builtins", "_operator")
# This has the module and the name of the Python class behind each numba type that has methods.
_CLASS_OF_NUMBA_TYPE = {
    types.Array: ("numpy", "ndarray"),
    types.NumPyRandomGeneratorType: ("numpy.random", "Generator"),
    types.List: ("builtins", "list"),
}
# A ufunc is one of NumPy's elementwise functions. These operators also have a form such as `+=`.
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
    """A function that is known by its name, so that cached code finds it in another process.

    Attributes:
        module: The dotted name of its module. That of the operators is "_operator".
        name: Its own name.
        class_name: For a method, the name of its class. Otherwise it is empty.
    """

    module: str
    name: str
    class_name: str = ""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the function itself."""
        return self.resolve()(*arguments, **keywords)

    def resolve(self) -> Any:
        """Return the function itself."""
        owner = import_module(self.module)
        if self.class_name:
            owner = getattr(owner, self.class_name)
        return getattr(owner, self.name)

    @property
    def library(self) -> str:
        """The top-level package of its module, such as "numpy" for "numpy.random"."""
        return self.module.partition(".")[0]


@dataclass(frozen=True)
class Operation:
    """One use of a library's function.

    Attributes:
        function: What is applied.
        operands: The IR's variables that it is applied to. A method's object is the first, and the
            keyword arguments are the last.
        keywords: The names under which the last operands are passed.
        place: The user's file and line, for error messages.
        is_in_place: Whether it writes its result into an array on its left, as `a += b` does.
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
    if expression.op == "call":
        return _operation_of_call(state, expression, place)
    return _operation_of_operator(state, expression, place)


def _operation_of_call(state: Any, call: Any, place: str) -> Operation | None:
    """Return the operation of a call, if that is to a library's function or method."""
    keywords = tuple(name for name, _ in call.kws)
    operands = (*call.args, *(variable for _, variable in call.kws))

    callee_type = state.typemap[call.func.name]
    if not isinstance(callee_type, types.BoundFunction):
        function = _as_library_function(function_called(state, call))
        return None if function is None else Operation(function, operands, keywords, place)

    for numba_class, (module, class_name) in _CLASS_OF_NUMBA_TYPE.items():
        if isinstance(callee_type.this, numba_class):
            lookup = get_definition(state.func_ir, call.func)  # This is the IR of `value.attr`.
            method = LibraryFunction(module, lookup.attr, class_name)
            return Operation(method, (lookup.value, *operands), keywords, place)
    return None


def _operation_of_operator(state: Any, expression: Any, place: str) -> Operation | None:
    """Return the operation of an operator, if that computes with numbers or arrays of them."""
    if expression.fn not in _UFUNC_OF_OPERATOR and expression.fn is not operator.matmul:
        return None

    operands = [expression.value] if expression.op == "unary" else [expression.lhs, expression.rhs]
    operand_types = [state.typemap[operand.name] for operand in operands]
    if any(dtype_of(operand_type) is None for operand_type in operand_types):
        return None

    function = LibraryFunction("_operator", expression.fn.__name__)
    is_in_place = expression.op == "inplace_binop" and isinstance(operand_types[0], types.Array)
    return Operation(function, tuple(operands), keywords=(), place=place, is_in_place=is_in_place)


def _as_library_function(function: Any) -> LibraryFunction | None:
    """Return the name under which a library has this function, or None if none has it."""
    name = getattr(function, "__name__", "")

    # The functions of `np.random` and of `random` are methods of a hidden generator.
    generator = getattr(function, "__self__", None)
    if isinstance(generator, np.random.RandomState):
        return LibraryFunction("numpy.random", name)
    if isinstance(generator, random.Random):
        return LibraryFunction("random", name)

    if name and getattr(np, name, None) is function:
        return LibraryFunction("numpy", name)

    module = getattr(function, "__module__", None) or ""
    if module.partition(".")[0] in _LIBRARIES and hasattr(import_module(module), name):
        return LibraryFunction(module, name)
    return None


def call_with_keywords(
    function: Callable[..., Any], operands: list[Any], keywords: tuple[str, ...]
) -> Any:
    """Call the function, with the last of the operands passed under the keywords."""
    n_positional = len(operands) - len(keywords)
    keyword_arguments = dict(zip(keywords, operands[n_positional:], strict=True))
    return function(*operands[:n_positional], **keyword_arguments)


def without_none(numba_type: Any) -> Any:
    """Return the type that a variable has whenever it is not None."""
    return numba_type.type if isinstance(numba_type, types.Optional) else numba_type


def dtype_of(numba_type: Any) -> np.dtype[Any] | None:
    """Return the dtype of a number or an array of numbers, and None for any other type."""
    value_type = types.unliteral(without_none(numba_type))
    element = value_type.dtype if isinstance(value_type, types.Array) else value_type
    return as_dtype(element) if isinstance(element, types.Number | types.Boolean) else None


def dtype_argument_of(numba_type: Any) -> Any:
    """Return the dtype or class that an argument names, as in `np.zeros(3, float)`, or else None.

    Such an argument has no value in compiled code. Only its numba type says what it is.
    """
    if isinstance(numba_type, types.NumberClass | types.DType):
        return as_dtype(numba_type.dtype)
    if isinstance(numba_type, types.Function) and isinstance(numba_type.typing_key, type):
        return numba_type.typing_key
    return None
