"""Inferring the types that a compiled function's numbers would have in plain Python.

numba has one type for `int` and `np.int64`, and one for `bool` and `np.bool_`, but arithmetic tells
them apart: `True + True` is 2, and `np.True_ + np.True_` is True. So each variable is traced back
to where its value was made, which gives its *plain types*:

    def count(flag, means):
        a = len(means) > 2      # {bool}, since `len` gives one of Python's integers
        b = means[0] > 0.5      # {np.bool_}, since an array's item is a NumPy scalar
        c = flag                # {bool, np.bool_}, since an argument's origin does not show

For an array or a container, the plain types are those of the numbers in it. Later passes use them
to make compiled arithmetic give the results that Python's does.

This is a small type inference of its own, over numba's intermediate representation of a function
(`rewriting.py`) whose numba types are known. It has no table of NumPy's rules. To learn the type of
an operation's result, it runs the operation on samples of its operands' types.
"""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core import ir

from fmab_gym._jit.kinds import Number
from fmab_gym._jit.operations import (
    OPERATION_OPS,
    Operation,
    call_with_keywords,
    dtype_argument_of,
    dtype_of,
    operation_in,
    without_none,
)
from fmab_gym._jit.rewriting import CONSTANT_SOURCES, assignments_in, attribute_called
from fmab_gym._jit.struct_types import StructType
from fmab_gym._utils.origins import is_ours

Function = TypeVar("Function")

# These are the classes that a number may have. The set is empty if nothing is known of them.
PlainTypes = frozenset[type]

PYTHON_TYPES: PlainTypes = frozenset((bool, int, float))

_PYTHON_INT: PlainTypes = frozenset([int])
_PYTHON_TYPE_OF_DTYPE_KIND: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float}
# These sorts of expression take an attribute or an item from a value, or iterate over it.
_MEMBER_OPS = "getattr getitem static_getitem getiter iternext pair_first exhaust_iter".split()

# These built-ins hand on numbers from their operands.
_SELECTING_BUILTINS = ("min", "max", "zip", "reversed", "iter", "next", "tuple")
# The results of these are not traced. A list, for example, may later gain numbers of other types.
_UNTRACED_BUILTINS = ("list", "sorted", "map", "filter", "set", "dict", "getattr")
# The type of these ones' results depends on those of their operands, as an operator's does.
_ARITHMETIC_BUILTINS = ("sum", "divmod", "round")
_MOST_COMBINATIONS = 64

_position_passed_on: dict[Any, int] = {}
_methods_returning_python_numbers: set[tuple[str, Any]] = set()


def mark_as_passing_on(function: Any, *, position: int) -> None:
    """Note that a function which another pass inserts returns its argument at this position."""
    _position_passed_on[function] = position


def returns_python_number(method: Function) -> Function:
    """Mark a method whose result in plain Python is never a NumPy scalar. Use it as a decorator."""
    _methods_returning_python_numbers.add((method.__name__, method))  # type: ignore[attr-defined]
    return method


def infer_plain_types(state: Any) -> dict[str, PlainTypes]:
    """Return the plain types of each variable of a function that numba has just typed, by name."""
    return _Inference(state).run()


class _Inference:
    """Infers the plain types of one function's variables.

    In the methods below, `result_type` is the numba type of the value that is being traced.
    """

    def __init__(self, state: Any) -> None:
        self._state = state
        self._inferred: dict[str, PlainTypes] = {}

    def run(self) -> dict[str, PlainTypes]:
        """Return the plain types of each variable, by its name."""
        # A loop can bring a variable another type in its next turn. So the statements are gone
        # through until no variable gains a type.
        statements = list(assignments_in(self._state))
        has_changed = True
        while has_changed:
            has_changed = False
            for statement in statements:
                if self._update(statement):
                    has_changed = True

        return {
            name: self._inferred.get(name) or _of_unknown_origin(numba_type)
            for name, numba_type in self._state.typemap.items()
        }

    def _update(self, statement: Any) -> bool:
        """Add the types that a statement assigns to its variable, and return whether any is new."""
        name = statement.target.name
        assigned = self._of_statement(statement)
        if assigned is None:  # The statement's inputs have not been inferred yet.
            return False
        if not assigned:  # Tracing found nothing.
            assigned = _of_unknown_origin(self._numba_type(statement.target))

        if name in self._inferred and assigned <= self._inferred[name]:
            return False
        self._inferred[name] = self._inferred.get(name, frozenset()) | assigned
        return True

    def _numba_type(self, variable: Any) -> Any:
        return self._state.typemap[variable.name]

    def _of_statement(self, statement: Any) -> PlainTypes | None:
        """Return the types of a statement's value, or None until those of its inputs are known."""
        value = statement.value
        result_type = self._numba_type(statement.target)
        if isinstance(value, CONSTANT_SOURCES):
            return _of_constant(value.value, result_type)
        if isinstance(value, ir.Var):
            return self._inferred.get(value.name)
        if not isinstance(value, ir.Expr):  # It is an argument, for example.
            return _of_unknown_origin(result_type)

        if value.op == "phi":
            return self._of_phi(value)
        if any(variable.name not in self._inferred for variable in value.list_vars()):
            return None
        return self._of_expression(statement, result_type)

    def _of_phi(self, phi: Any) -> PlainTypes | None:
        """Return the types so far of a *phi*, which joins a variable's values after a branch."""
        names = [value.name for value in phi.incoming_values if isinstance(value, ir.Var)]
        known = [self._inferred[name] for name in names if name in self._inferred]
        return _union(known) if known else None

    def _of_expression(self, statement: Any, result_type: Any) -> PlainTypes:
        """Return the types of a statement's expression, all of whose inputs have theirs."""
        expression = statement.value
        if expression.op == "build_tuple":
            return _union(self._inferred[item.name] for item in expression.items)
        if expression.op in _MEMBER_OPS:
            holder = expression.value
            holder_plain_types = self._inferred[holder.name]
            key = _key_of(expression)
            return _of_member(self._numba_type(holder), holder_plain_types, key, result_type)
        if expression.op not in OPERATION_OPS:
            return _of_unknown_origin(result_type)

        if operation := operation_in(self._state, statement):
            return self._of_operation(operation, result_type)
        if expression.op == "call":
            return self._of_other_call(expression, result_type)

        # This is `not`, `is`, `in`, or an operator of strings or containers.
        if isinstance(result_type, types.Boolean):
            return _made_by_python(result_type)
        return _of_unknown_origin(result_type)

    def _of_operation(self, operation: Operation, result_type: Any) -> PlainTypes:
        """Return the types of the result of a library's operator, function or method."""
        function = operation.function
        plain_operands = [self._inferred[operand.name] for operand in operation.operands]

        if function.module == "builtins" and not operation.ufunc:
            if function.class_name:  # It is a method of a list.
                return _of_unknown_origin(result_type)
            if function.name not in _ARITHMETIC_BUILTINS:
                return _of_builtin(function.name, plain_operands, result_type)
        if function.library in ("math", "cmath", "random") or function.name == "item":
            return _made_by_python(result_type)
        if function.module.startswith("numpy.random"):
            return _of_unknown_origin(result_type)

        if dtype_of(result_type) is not None:
            numba_operands = [self._numba_type(operand) for operand in operation.operands]
            if sampled := _sample_result_types(operation, numba_operands, plain_operands):
                return sampled
        if function.library == "numpy":
            return _made_by_numpy(result_type)
        return _of_unknown_origin(result_type)

    def _of_other_call(self, call: Any, result_type: Any) -> PlainTypes:
        """Return the types of the result of a call to anything but a library's function."""
        callee_type = self._numba_type(call.func)
        if isinstance(callee_type, types.NumberClass):  # This is a call such as `np.uint8(x)`.
            return _made_by_numpy(result_type)

        is_function = isinstance(callee_type, types.Function)
        if is_function and callee_type.typing_key in _position_passed_on:
            argument = call.args[_position_passed_on[callee_type.typing_key]]
            if dtype_of(self._numba_type(argument)) == dtype_of(result_type):
                return self._inferred[argument.name]
            return _of_unknown_origin(result_type)

        owner_type = getattr(callee_type, "this", None)  # Only a method has one.
        if isinstance(owner_type, StructType):
            name = attribute_called(self._state, call)
            methods = dict(getattr(owner_type.layout, "methods", ()))
            if (name, methods.get(name)) in _methods_returning_python_numbers:
                return _made_by_python(result_type)

        # A method of an array that `extensions.py` has wrapped is one of NumPy's reductions.
        if isinstance(getattr(owner_type, "wrapped_type", None), types.Array):
            return _made_by_numpy(result_type)
        return _of_unknown_origin(result_type)


# Constants, members and built-ins


def _of_constant(value: Any, numba_type: Any) -> PlainTypes:
    """Return the plain types of a value that is known while compiling."""
    if isinstance(value, tuple) and isinstance(numba_type, types.BaseTuple):
        return _union(map(_of_constant, value, numba_type))
    if isinstance(value, np.generic | np.ndarray):
        return _made_by_numpy(numba_type)
    if isinstance(value, Enum):
        return _PYTHON_INT
    return _made_by_python(numba_type)


def _key_of(expression: Any) -> Any:
    """Return the attribute's name or the literal index that an expression takes, or else None."""
    if expression.op == "getattr":
        return expression.attr
    if expression.op == "static_getitem":
        return expression.index
    return None


def _of_member(
    holder_type: Any, holder_plain_types: PlainTypes, key: Any, member_type: Any
) -> PlainTypes:
    """Return the plain types of an attribute or an item of some other value.

    Args:
        holder_type: The numba type of that other value.
        holder_plain_types: Its plain types.
        key: The attribute's name or the literal index, or None if there is neither.
        member_type: The numba type of the attribute or the item.
    """
    if isinstance(holder_type, StructType):
        slot = holder_type.layout.slots.get(key)
        is_python = slot is not None and isinstance(slot.kind, Number) and slot.kind.is_python
        return _made_by_python(member_type) if is_python else _of_unknown_origin(member_type)
    if isinstance(holder_type, types.Module):
        return _of_constant(getattr(holder_type.pymod, key), member_type)

    is_named = isinstance(key, str)
    is_in_named_tuple = isinstance(holder_type, types.BaseNamedTuple)
    if is_in_named_tuple and is_named and is_ours(holder_type.instance_class):
        # Our own records, such as `obs`, are annotated with their fields' types in plain Python.
        annotation = holder_type.instance_class.__annotations__.get(key)
        if annotation in (*PYTHON_TYPES, np.int64, np.float64):
            return frozenset([annotation])

    is_in_array = isinstance(holder_type, types.Array)
    if is_in_array and key in ("size", "shape", "ndim"):
        return _PYTHON_INT
    if dtype_of(member_type) is None:  # The member is a container itself, or an iterator.
        return _of_unknown_origin(member_type) if is_in_named_tuple else holder_plain_types
    if is_in_array and (not is_named or key == "T"):
        # An array's items, slices and transpose have the array's own types.
        return holder_plain_types
    if isinstance(member_type, types.Array) or is_named:
        # An array inside a container is not traced, and nor is any other attribute.
        return _of_unknown_origin(member_type)

    # A container may hold numbers of several dtypes, and the member has one of those.
    return frozenset(cls for cls in holder_plain_types if np.dtype(cls) == dtype_of(member_type))


def _of_builtin(name: str, plain_operands: list[PlainTypes], result_type: Any) -> PlainTypes:
    """Return the plain types of the result of a built-in function that does no arithmetic."""
    # Nothing is known of the numbers in some iterables, such as a dict's values.
    are_all_known = all(plain_operands)

    if name in _UNTRACED_BUILTINS:
        return _of_unknown_origin(result_type)
    if name in _SELECTING_BUILTINS:
        return _union(plain_operands) if are_all_known else _of_unknown_origin(result_type)
    if name == "enumerate":
        return _union(plain_operands) | _PYTHON_INT if are_all_known else frozenset()
    if name == "range":
        return _PYTHON_INT
    return _made_by_python(result_type)


# Running an operation on samples


def _sample_result_types(
    operation: Operation, numba_operands: list[Any], plain_operands: list[PlainTypes]
) -> PlainTypes:
    """Return the types of the results that the library gives for samples of the operands.

    Each combination of the operands' plain types is tried. One for which the library raises cannot
    be the one that plain Python has.
    """
    choices = [sorted(candidates, key=repr) or [int] for candidates in plain_operands]
    combinations = itertools.islice(itertools.product(*choices), _MOST_COMBINATIONS)

    result_types = set()
    for combination in combinations:
        cls = _try_samples(operation, numba_operands, plain_operands, combination)
        if cls is not None and issubclass(cls, int | float | np.number | np.bool_):
            result_types.add(cls)
    return frozenset(result_types)


def _try_samples(
    operation: Operation,
    numba_operands: list[Any],
    plain_operands: list[PlainTypes],
    classes: tuple[type, ...],
) -> type | None:
    """Return the class of the result's numbers for operands of these classes, or None on error."""
    # A divisor cannot be 0, so 1 is tried first. But 0 is the only axis of a flat array.
    for number in (1, 0):
        with suppress(Exception), np.errstate(all="ignore"):
            operands = zip(numba_operands, plain_operands, classes, strict=True)
            samples = [_sample(*operand, number) for operand in operands]
            result = call_with_keywords(operation.function, samples, operation.keywords)
            return result.dtype.type if isinstance(result, np.ndarray) else type(result)
    return None


def _sample(numba_type: Any, plain_types: PlainTypes, cls: type, number: int) -> Any:
    """Return a small Python value of a numba type's form, whose numbers are of this class.

    A tuple's items may differ in type, so one that `cls` does not fit gets another of the
    operand's `plain_types`.
    """
    numba_type = without_none(numba_type)
    if isinstance(numba_type, types.Array):
        return np.ones((2,) * numba_type.ndim, cls)
    if isinstance(numba_type, types.BaseTuple):
        return tuple(
            _sample(item, plain_types, _class_of_item(item, plain_types, cls), number)
            for item in numba_type
        )
    if isinstance(numba_type, types.List):
        return [_sample(numba_type.dtype, plain_types, cls, number)] * 2
    if isinstance(numba_type, types.StringLiteral):
        return numba_type.literal_value
    if dtype_of(numba_type) is None:
        return dtype_argument_of(numba_type)
    return cls(number)


def _class_of_item(item_type: Any, plain_types: PlainTypes, preferred: type) -> type:
    """Return a class for a tuple's item: `preferred` if it fits the item, or else another."""
    dtype = dtype_of(item_type)
    if dtype is None:
        return int
    for cls in (preferred, *sorted(plain_types, key=repr)):
        if np.dtype(cls) == dtype:
            return cls
    return dtype.type


# The plain types that a numba type allows


def _made_by_numpy(numba_type: Any) -> PlainTypes:
    """Return the plain types of a value of this numba type, if NumPy made its numbers."""
    dtypes = [dtype_of(leaf) for leaf in _leaves(numba_type)]
    return frozenset(dtype.type for dtype in dtypes if dtype is not None)


def _made_by_python(numba_type: Any) -> PlainTypes:
    """Return the plain types of a value of this numba type, if Python made all but its arrays."""
    classes = set()
    for leaf in _leaves(numba_type):
        dtype = dtype_of(leaf)
        if dtype is None:
            continue
        if isinstance(leaf, types.Array):
            classes.add(dtype.type)
        else:
            classes.add(_PYTHON_TYPE_OF_DTYPE_KIND.get(dtype.kind, dtype.type))
    return frozenset(classes)


def _of_unknown_origin(numba_type: Any) -> PlainTypes:
    """Return the plain types that a value of this numba type may have, if nothing else is known."""
    if isinstance(numba_type, types.Literal):  # It is a constant in the code.
        return _made_by_python(numba_type)

    # Python's numbers are wide, so a value of a small dtype can only be NumPy's.
    numpy_classes = _made_by_numpy(numba_type)
    dtypes = set(map(np.dtype, numpy_classes))
    python_classes = {cls for cls in _made_by_python(numba_type) if np.dtype(cls) in dtypes}
    return numpy_classes | python_classes


def _leaves(numba_type: Any) -> list[Any]:
    """Return the types within a tuple, a list or a set, however deep, or else the type itself."""
    numba_type = without_none(numba_type)
    if isinstance(numba_type, types.List | types.Set):
        return _leaves(numba_type.dtype)
    if not isinstance(numba_type, types.BaseTuple):
        return [numba_type]

    leaves = []
    for item_type in numba_type:
        leaves += _leaves(item_type)
    return leaves


def _union(sets: Iterable[PlainTypes]) -> PlainTypes:
    return frozenset().union(*sets)
