"""Calling a Python function from compiled code, which takes the GIL and some microseconds.

This is how a user's `np.percentile(means, 75)` is run by NumPy itself. We also use it directly:

    ask_numpy = compiled_call(Callback(np.argsort, result_type=types.intp[::1]))

    order = ask_numpy("mine.py, line 7", (values,))     # This line is in compiled code.

The call takes the GIL, and *boxes* each operand, which means that it makes a Python object of it.
It then runs the `Callback`, *unboxes* the result into a compiled value, and releases the GIL. The
result's type has to be fixed beforehand, and a result that does not fit it is an error.

`compiled_call` returns an *intrinsic*: numba calls it with the types of the arguments, and it
returns the call's signature and a function that emits the call's LLVM instructions. In the
functions that emit, `python` is numba's helper for emitting calls to Python's C API.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.cpython.listobj import ListInstance
from numba.extending import intrinsic

from fmab_gym._jit.operations import call_with_keywords, dtype_argument_of, dtype_of
from fmab_gym._utils.errors import FMABError


class _LastFailure(threading.local):
    """Holds the message of the last callback to fail, separately for each thread."""

    message = "a call from compiled code to Python failed"


_last_failure = _LastFailure()


class LibraryError(ValueError):
    """A library raised an error when compiled code called it.

    Compiled code can catch only an error that it raised itself, and gives that no message. So the
    message is by default that of this thread's last callback to fail.
    """

    def __init__(self, message: str | None = None) -> None:
        super().__init__(message or _last_failure.message)


# Python's side of the call


@dataclass(frozen=True)
class Callback:
    """A Python function, and how values are converted on their way to it and back.

    Attributes:
        function: The function. It is pickled into the machine code.
        result_type: The numba type that the result must have.
        keywords: The names under which the last operands are passed.
        dtypes: For each of the first operands, the dtype that it has in plain Python. An operand
            with None here stays as numba hands it over, which makes a number one of Python's.
    """

    function: Callable[..., Any]
    result_type: Any
    keywords: tuple[str, ...] = ()
    dtypes: tuple[np.dtype[Any] | None, ...] = ()

    def __call__(self, place: str, *operands: Any) -> Any:
        """Return the function's result for the boxed operands. An error will name the `place`."""
        arguments = [_copy_if_read_only(operand) for operand in operands]
        for position, dtype in enumerate(self.dtypes):
            arguments[position] = _with_dtype(arguments[position], dtype)

        try:
            with np.errstate(all="ignore"):
                result = call_with_keywords(self.function, arguments, self.keywords)
            return _convert_result(result, self.result_type)
        except BaseException as error:
            # The user gets a `LibraryError`, which is a `ValueError`, so any other class is named.
            error_name = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
            _last_failure.message = f"{place}: {error_name}{error}"
            raise


def _copy_if_read_only(operand: Any) -> Any:
    """Copy a read-only array, since it may be borrowed and the result may be a view of it."""
    is_read_only = isinstance(operand, np.ndarray) and not operand.flags.writeable
    return operand.copy() if is_read_only else operand


def _with_dtype(operand: Any, dtype: np.dtype[Any] | None) -> Any:
    """Return a number, a list or an array with its numbers in this dtype, if one is given."""
    if dtype is None or operand is None:
        return operand
    if isinstance(operand, list):
        return [dtype.type(number) for number in operand]
    if isinstance(operand, np.ndarray):
        return np.asarray(operand, dtype)
    return dtype.type(operand)


def _convert_result(value: Any, numba_type: Any) -> Any:
    """Return the value in a numba type's form, or raise if that would change it."""
    if isinstance(numba_type, types.Optional):
        return None if value is None else _convert_result(value, numba_type.type)
    if isinstance(numba_type, types.NoneType):
        return None
    if isinstance(numba_type, types.BaseTuple):
        if len(value) != len(numba_type):
            raise _misfit_error(np.asarray(value), numba_type)
        return tuple(map(_convert_result, value, numba_type))
    if isinstance(numba_type, types.List):
        return [_convert_result(item, numba_type.dtype) for item in value]

    dtype = dtype_of(numba_type)
    if dtype is None:
        return value  # It holds no numbers. It is a string, for example.
    return _convert_numbers(value, numba_type, dtype)


def _convert_numbers(value: Any, numba_type: Any, dtype: np.dtype[Any]) -> Any:
    """Return a number or an array in a numba type's form, or raise if that would change it."""
    original = np.asarray(value)
    is_array = isinstance(numba_type, types.Array)
    ndim = numba_type.ndim if is_array else 0
    if original.ndim != ndim:
        raise _misfit_error(original, numba_type)

    with np.errstate(all="ignore"):
        converted = original.astype(dtype, copy=False)
    may_be_rounded = original.dtype.kind == dtype.kind == "f"
    if not (converted is original or may_be_rounded or np.array_equal(converted, original)):
        raise _misfit_error(original, numba_type)
    if not is_array:
        return converted.item()

    requirements: list[Any] = ["WRITEABLE"] if numba_type.mutable else []
    if numba_type.layout != "A":  # For numba, "A" means any order in memory.
        requirements.append(numba_type.layout)
    return np.require(converted, requirements=requirements)


def _misfit_error(result: Any, numba_type: Any) -> FMABError:
    """Return the error for a result that its numba type cannot hold."""
    return FMABError(
        f"NumPy gives {result.dtype} of shape {result.shape} here, where compiled code can hold "
        f"only {numba_type}: give it arrays of float64, or write it as a loop"
    )


# Compiled code's side of the call


@cache
def compiled_call(callback: Callback) -> Any:
    """Return a function `(place, operands)`, for compiled code, that runs the callback.

    The operands are one tuple. The place is the user's line, which any error then names.
    """

    def call(typing_context: Any, place_type: Any, operand_types: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            place, operands = arguments
            values = [place, *cgutils.unpack_tuple(builder, operands, len(operand_types))]
            value_types = [types.unicode_type, *operand_types]
            return _emit_call(context, builder, callback, value_types, values)

        return callback.result_type(types.unicode_type, operand_types), emit

    return intrinsic(call)


def _emit_call(
    context: Any, builder: Any, callback: Callback, value_types: list[Any], values: list[Any]
) -> Any:
    """Emit the code that calls the callback with some compiled values, and return its result."""
    python = context.get_python_api(builder)
    gil = python.gil_ensure()

    function = python.unserialize(python.serialize_object(callback))
    arguments = [
        _emit_box(context, builder, value_type, value)
        for value_type, value in zip(value_types, values, strict=True)
    ]
    result_object = python.call_function_objargs(function, arguments)
    for python_object in (function, *arguments):
        python.decref(python_object)

    # A null result means that the callback raised. It has left its message in `_last_failure`.
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, result_object)):
        python.err_clear()
        python.gil_release(gil)
        context.call_conv.return_user_exc(builder, LibraryError)

    result = _emit_unbox(context, builder, callback.result_type, result_object)
    python.decref(result_object)
    python.gil_release(gil)
    return result


def _emit_box(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    """Emit the code that makes a Python object of a compiled value, and return a new reference."""
    python = context.get_python_api(builder)
    dtype_argument = dtype_argument_of(numba_type)
    if dtype_argument is not None:
        return python.unserialize(python.serialize_object(dtype_argument))

    context.nrt.incref(builder, numba_type, value)  # Boxing takes a reference over.
    return python.from_native_value(numba_type, value, _PickledConstants(python))


def _emit_unbox(context: Any, builder: Any, numba_type: Any, python_object: Any) -> Any:
    """Emit the code that makes a compiled value of a Python object, and return that value."""
    python = context.get_python_api(builder)
    if not isinstance(numba_type, types.List):
        return python.to_native_value(numba_type, python_object).value

    # numba would tie its list to Python's, which is about to be freed. So the items are copied.
    size = python.list_size(python_object)
    items = ListInstance.allocate(context, builder, numba_type, size)
    items.size = size
    with cgutils.for_range(builder, size) as loop:
        item_object = python.list_getitem(python_object, loop.index)
        item = _emit_unbox(context, builder, numba_type.dtype, item_object)
        items.inititem(loop.index, item, incref=False)
    return items.value


class _PickledConstants:
    """Gives numba the constants that boxing needs, such as a dtype, from the machine code itself.

    numba would keep them in a function's *environment*, which is a list of Python objects beside
    the machine code. Code that is loaded from the cache does not always get that back.
    """

    def __init__(self, python: Any) -> None:
        self._python = python

    def add_const(self, value: Any) -> Any:
        """Return the key under which `read_const` finds the value."""
        return self._python.serialize_object(value)

    def read_const(self, key: Any) -> Any:
        """Return a borrowed reference to the value, which numba keeps once it has unpickled it."""
        value = self._python.unserialize(key)
        self._python.decref(value)
        return value
