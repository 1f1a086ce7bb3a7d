"""The types that a compiled function's numbers would have in plain Python.

numba has one type for `int` and `np.int64`, and one for `bool` and `np.bool_`, but arithmetic tells
them apart: `True + True` is 2, and `np.True_ + np.True_` is True. So each variable is traced back
to where its value was made. Where that does not show, as with an argument, it has both types.
"""

import itertools
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core import ir

from fmab_gym._jit.kinds import Number
from fmab_gym._jit.operations import (
    EXPRESSIONS,
    Operation,
    dtype_of,
    operation_in,
    python_value_of,
    without_none,
)
from fmab_gym._jit.rewriting import attribute_called
from fmab_gym._jit.structs import StructType
from fmab_gym._utils.origins import is_ours

Function = TypeVar("Function")

# The types that a number may have. For an array or a container, they are those of its numbers.
Types = frozenset[type]

PYTHON_TYPES: Types = frozenset((bool, int, float))

_PYTHON_TYPES_BY_KIND: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float}
_TAKING_A_MEMBER = "getattr getitem static_getitem getiter iternext pair_first exhaust_iter".split()
_SELECTING_BUILTINS = ("min", "max", "zip", "reversed", "iter", "next", "tuple")
_BUILTINS_OF_ANY_ORIGIN = ("list", "sorted", "map", "filter", "set", "dict", "getattr")
_MOST_COMBINATIONS = 64

_passed_on: dict[Any, int] = {}
_returning_python_numbers: set[tuple[str, Any]] = set()


def passes_on(function: Function, position: int) -> Function:
    """Note that a function which another pass inserts returns its argument at this position."""
    _passed_on[function] = position
    return function


def returns_python_number(method: Function) -> Function:
    """Mark a method whose result in plain Python is never one of NumPy's scalars."""
    _returning_python_numbers.add((method.__name__, method))  # type: ignore[attr-defined]
    return method


def is_small(kind: type) -> bool:
    """Return whether a type is neither a 64-bit signed integer nor a 64-bit float."""
    return np.dtype(kind) not in (np.int64, np.float64)


def plain_types(state: Any) -> dict[str, Types]:
    """Return the types of each variable of a function that numba has just typed, by its name."""
    blocks = state.func_ir.blocks.values()
    statements = [each for block in blocks for each in block.find_insts(ir.Assign)]
    found: dict[str, Types] = {}
    is_settled = False
    while not is_settled:  # A loop can bring a variable another type in its next turn.
        is_settled = True
        for statement in statements:
            name = statement.target.name
            kinds = _types_assigned(state, statement, found)
            if kinds is None:
                continue
            kinds = kinds or _any_origin(state.typemap[name])
            if not (name in found and kinds <= found[name]):
                found[name] = found.get(name, frozenset()) | kinds
                is_settled = False
    return {name: found.get(name) or _any_origin(held) for name, held in state.typemap.items()}


def _types_assigned(state: Any, statement: Any, found: dict[str, Types]) -> Types | None:
    """Return the types of a statement's value, or None until those of its inputs are found."""
    value = statement.value
    held = state.typemap[statement.target.name]
    if isinstance(value, ir.Const | ir.Global | ir.FreeVar):
        return _of_constant(value.value, held)
    if isinstance(value, ir.Var):
        return found.get(value.name)
    if not isinstance(value, ir.Expr):
        return _any_origin(held)
    if value.op == "phi":
        names = [each.name for each in value.incoming_values if isinstance(each, ir.Var)]
        known = [found[name] for name in names if name in found]
        return frozenset().union(*known) if known else None
    if any(each.name not in found for each in value.list_vars()):
        return None
    if value.op == "build_tuple":
        return frozenset().union(*(found[each.name] for each in value.items))
    if value.op in _TAKING_A_MEMBER:
        holder = value.value.name
        return _of_member(state.typemap[holder], _key_in(value), found[holder], held)
    if value.op not in EXPRESSIONS:
        return _any_origin(held)
    if operation := operation_in(state, statement):
        return _of_operation(state, operation, found, held)
    if value.op == "call":
        return _of_other_call(state, value, found, held)
    # This is `not`, `is`, `in`, or an operator of strings or containers.
    return _in_python(held) if isinstance(held, types.Boolean) else _any_origin(held)


def _key_in(expression: Any) -> Any:
    """Return the name of the attribute, or the literal index, that an expression takes."""
    if expression.op == "getattr":
        return expression.attr
    return expression.index if expression.op == "static_getitem" else None


def _of_constant(value: Any, held: Any) -> Types:
    if isinstance(value, tuple) and isinstance(held, types.BaseTuple):
        return frozenset().union(*map(_of_constant, value, held))
    if isinstance(value, np.generic | np.ndarray):
        return _in_numpy(held)
    return frozenset([int]) if isinstance(value, Enum) else _in_python(held)


def _of_member(holder: Any, key: Any, holders_types: Types, held: Any) -> Types:
    """Return the types of an attribute or an item of some other variable."""
    if isinstance(holder, StructType):
        _, kind = holder.layout.places.get(key, (0, None))
        is_python = isinstance(kind, Number) and kind.is_python
        return _in_python(held) if is_python else _any_origin(held)
    if isinstance(holder, types.Module):
        return _of_constant(getattr(holder.pymod, key), held)
    if isinstance(holder, types.BaseNamedTuple) and is_ours(holder.instance_class):
        annotations = holder.instance_class.__annotations__
        annotation = annotations.get(key) if isinstance(key, str) else None
        if annotation in (*PYTHON_TYPES, np.int64, np.float64):
            return frozenset([annotation])
    if isinstance(holder, types.Array) and key in ("size", "shape", "ndim"):
        return frozenset([int])
    if dtype_of(held) is None:  # It is a container itself, or an iterator.
        return _any_origin(held) if isinstance(holder, types.BaseNamedTuple) else holders_types
    has_its_numbers = not isinstance(key, str) or key == "T"
    if isinstance(holder, types.Array) and has_its_numbers:
        return holders_types
    if isinstance(held, types.Array) or isinstance(key, str):
        return _any_origin(held)
    # A container may hold numbers of several dtypes, of which this is one.
    return frozenset(each for each in holders_types if np.dtype(each) == dtype_of(held))


def _of_other_call(state: Any, call: Any, found: dict[str, Types], held: Any) -> Types:
    """Return the types of a call to anything but a library's function."""
    callee = state.typemap[call.func.name]
    if isinstance(callee, types.NumberClass):
        return _in_numpy(held)
    if isinstance(callee, types.Function) and callee.typing_key in _passed_on:
        argument = call.args[_passed_on[callee.typing_key]]
        is_unchanged = dtype_of(state.typemap[argument.name]) == dtype_of(held)
        return found[argument.name] if is_unchanged else _any_origin(held)
    owner = getattr(callee, "this", None)
    if isinstance(owner, StructType):
        name = attribute_called(state, call)
        method = dict(getattr(owner.layout, "methods", ())).get(name)
        if (name, method) in _returning_python_numbers:
            return _in_python(held)
    is_reduction = isinstance(getattr(owner, "given", None), types.Array)
    return _in_numpy(held) if is_reduction else _any_origin(held)


def _of_operation(state: Any, operation: Operation, found: dict[str, Types], held: Any) -> Types:
    function = operation.function
    operands = [found[each.name] for each in operation.operands]
    of_operands: Types = frozenset().union(*operands)
    if function.module == "builtins" and not operation.ufunc:
        if function.owner or function.name in _BUILTINS_OF_ANY_ORIGIN:
            return _any_origin(held)
        if function.name in _SELECTING_BUILTINS:
            # Nothing is known of the numbers in some iterables, such as a dict's values.
            return of_operands if all(operands) else _any_origin(held)
        if function.name == "enumerate":
            return of_operands | {int} if all(operands) else frozenset()
        if function.name == "range":
            return frozenset([int])
        if function.name not in ("sum", "divmod", "round"):
            return _in_python(held)
    if function.library in ("math", "cmath", "random") or function.name == "item":
        return _in_python(held)
    if function.module.startswith("numpy.random"):
        return _any_origin(held)
    if dtype_of(held) is not None:
        held_operands = [state.typemap[each.name] for each in operation.operands]
        if sampled := _sampled_types(operation, held_operands, operands):
            return sampled
    return _in_numpy(held) if function.library == "numpy" else _any_origin(held)


def _sampled_types(operation: Operation, held: list[Any], operands: list[Types]) -> Types:
    """Return the types of the results that the library gives for samples of the operands.

    A combination of types for which it raises cannot be the one that plain Python has.
    """
    choices = [sorted(kinds, key=repr) or [int] for kinds in operands]
    results = set()
    for combination in itertools.islice(itertools.product(*choices), _MOST_COMBINATIONS):
        for number in (1, 0):  # An axis may have to be 0, and a divisor may not.
            with suppress(Exception), np.errstate(all="ignore"):
                samples = [_sample(*pair, number) for pair in zip(held, combination, strict=True)]
                result = call_with_keywords(operation.function, samples, operation.keywords)
                results.add(result.dtype.type if isinstance(result, np.ndarray) else type(result))
                break
    return frozenset(
        each for each in results if issubclass(each, int | float | np.number | np.bool_)
    )


def _sample(held: Any, kind: type, number: int) -> Any:
    held = without_none(held)
    if isinstance(held, types.Array):
        return np.ones((2,) * held.ndim, kind)
    if isinstance(held, types.BaseTuple):
        return tuple(_sample(item, _widest(item), number) for item in held)
    if isinstance(held, types.List):
        return [_sample(held.dtype, kind, number)] * 2
    if isinstance(held, types.StringLiteral):
        return held.literal_value
    return python_value_of(held) if dtype_of(held) is None else kind(number)


def _widest(held: Any) -> type:
    dtype = dtype_of(held)
    return int if dtype is None else dtype.type


def call_with_keywords(
    function: Callable[..., Any], operands: list[Any], keywords: tuple[str, ...]
) -> Any:
    """Call the function, with the last of the operands passed under the keywords."""
    n_positional = len(operands) - len(keywords)
    named = dict(zip(keywords, operands[n_positional:], strict=True))
    return function(*operands[:n_positional], **named)


def _any_origin(held: Any) -> Types:
    """Return the types that the numbers in such a variable may have, if nothing else is known."""
    if isinstance(held, types.Literal):
        return _in_python(held)
    in_numpy = _in_numpy(held)
    dtypes = set(map(np.dtype, in_numpy))
    return in_numpy | {each for each in _in_python(held) if np.dtype(each) in dtypes}


def _in_numpy(held: Any) -> Types:
    """Return the types that the numbers in such a variable have if NumPy made them."""
    return frozenset(dtype.type for each in _leaves(held) if (dtype := dtype_of(each)) is not None)


def _in_python(held: Any) -> Types:
    """Return the types that the numbers in such a variable have if Python made its scalars."""
    kinds = set()
    for leaf in _leaves(held):
        if (dtype := dtype_of(leaf)) is not None:
            is_array = isinstance(leaf, types.Array)
            kinds.add(dtype.type if is_array else _PYTHON_TYPES_BY_KIND.get(dtype.kind, dtype.type))
    return frozenset(kinds)


def _leaves(held: Any) -> list[Any]:
    """Return the types within a tuple or a list, however deep, or else the type itself."""
    held = without_none(held)
    if isinstance(held, types.BaseTuple):
        return [leaf for item in held for leaf in _leaves(item)]
    return _leaves(held.dtype) if isinstance(held, types.List | types.Set) else [held]
