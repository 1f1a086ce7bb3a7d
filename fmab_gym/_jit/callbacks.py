"""Calling a Python function from compiled code, which takes the GIL and some microseconds."""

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

from fmab_gym._jit.operations import dtype_of, python_value_of
from fmab_gym._jit.plain_types import call_with_keywords
from fmab_gym._utils.errors import FMABError


class _LastFailure(threading.local):
    message = "a call from compiled code to Python failed"


_last_failure = _LastFailure()


class LibraryError(ValueError):
    """A library raised an error when compiled code called it.

    Compiled code can catch only an error that it raised itself, and gives that no message. So the
    message is by default that of this thread's last callback to fail.
    """

    def __init__(self, message: str | None = None) -> None:
        super().__init__(message or _last_failure.message)


@dataclass(frozen=True)
class Callback:
    """A Python function, and how values are converted on their way to it and back.

    Attributes:
        function: It is pickled into the machine code.
        result: The numba type that the result must have.
        keywords: The names under which the last operands are passed.
        dtypes: For each of the first operands, the dtype that it has in plain Python. An operand
            with None here stays as numba hands it over, which makes a number one of Python's.
    """

    function: Callable[..., Any]
    result: Any
    keywords: tuple[str, ...] = ()
    dtypes: tuple[np.dtype[Any] | None, ...] = ()

    def __call__(self, place: str, *operands: Any) -> Any:
        arguments = list(map(_safe_to_keep, operands))
        for position, dtype in enumerate(self.dtypes):
            arguments[position] = _with_dtype(arguments[position], dtype)
        try:
            with np.errstate(all="ignore"):
                result = call_with_keywords(self.function, arguments, self.keywords)
            return _as_numba_type(result, self.result)
        except BaseException as error:
            name = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
            _last_failure.message = f"{place}: {name}{error}"
            raise


def _safe_to_keep(operand: Any) -> Any:
    """Copy a read-only array, since the runtime only lends it and the result may be its view."""
    is_lent = isinstance(operand, np.ndarray) and not operand.flags.writeable
    return operand.copy() if is_lent else operand


def _with_dtype(operand: Any, dtype: np.dtype[Any] | None) -> Any:
    if dtype is None or operand is None:
        return operand
    if isinstance(operand, list):
        return [dtype.type(each) for each in operand]
    return np.asarray(operand, dtype) if isinstance(operand, np.ndarray) else dtype.type(operand)


def _as_numba_type(value: Any, wanted: Any) -> Any:
    """Return the value in the form that numba's type describes, or raise if it would change."""
    if isinstance(wanted, types.Optional):
        return None if value is None else _as_numba_type(value, wanted.type)
    if isinstance(wanted, types.NoneType):
        return None
    if isinstance(wanted, types.BaseTuple) and len(value) == len(wanted):
        return tuple(map(_as_numba_type, value, wanted))
    if isinstance(wanted, types.List):
        return [_as_numba_type(each, wanted.dtype) for each in value]
    dtype = dtype_of(wanted)
    if dtype is None and not isinstance(wanted, types.BaseTuple):
        return value
    given = np.asarray(value)
    is_array = isinstance(wanted, types.Array)
    if dtype is None or given.ndim != (wanted.ndim if is_array else 0):
        raise _unfitting(given, wanted)
    with np.errstate(all="ignore"):
        converted = given.astype(dtype, copy=False)
    may_be_rounded = given.dtype.kind == dtype.kind == "f"
    if not (converted is given or may_be_rounded or np.array_equal(converted, given)):
        raise _unfitting(given, wanted)
    if not is_array:
        return converted.item()
    requirements: list[Any] = ["WRITEABLE"] if wanted.mutable else []
    if wanted.layout != "A":  # For numba that means any order in memory.
        requirements.append(wanted.layout)
    return np.require(converted, requirements=requirements)


def _unfitting(given: Any, wanted: Any) -> FMABError:
    return FMABError(
        f"NumPy gives {given.dtype} of shape {given.shape} here, where compiled code can hold only "
        f"{wanted}: give it arrays of float64, or write it as a loop"
    )


@cache
def compiled_call(callback: Callback) -> Any:
    """Return a function `(place, operands)`, for compiled code, that runs the callback.

    The operands are one tuple. The place is the user's line, which any error then names.
    """

    def call(typing_context: Any, place: Any, operands: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [arguments[0], *cgutils.unpack_tuple(builder, arguments[1], len(operands))]
            typed_values = list(zip([types.unicode_type, *operands], values, strict=True))
            return _generate_call(context, builder, callback, typed_values)

        return callback.result(types.unicode_type, operands), generate

    return intrinsic(call)


def _generate_call(context: Any, builder: Any, callback: Callback, typed_values: list[Any]) -> Any:
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    function = python.unserialize(python.serialize_object(callback))
    arguments = [_boxed(context, builder, *pair) for pair in typed_values]
    result = python.call_function_objargs(function, arguments)
    for each in (function, *arguments):
        python.decref(each)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
        python.err_clear()
        python.gil_release(gil)
        context.call_conv.return_user_exc(builder, LibraryError)
    value = _unboxed(context, builder, callback.result, result)
    python.decref(result)
    python.gil_release(gil)
    return value


def _unboxed(context: Any, builder: Any, numba_type: Any, python_object: Any) -> Any:
    """Return the compiled value of a Python object."""
    python = context.get_python_api(builder)
    if not isinstance(numba_type, types.List):
        return python.to_native_value(numba_type, python_object).value
    # numba would tie its list to Python's, which is about to be freed.
    size = python.list_size(python_object)
    items = ListInstance.allocate(context, builder, numba_type, size)
    items.size = size
    with cgutils.for_range(builder, size) as loop:
        item = python.list_getitem(python_object, loop.index)
        items.inititem(loop.index, _unboxed(context, builder, numba_type.dtype, item), incref=False)
    return items.value


def _boxed(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    """Return a new reference to the Python object for a compiled value."""
    python = context.get_python_api(builder)
    if (constant := python_value_of(numba_type)) is not None:
        return python.unserialize(python.serialize_object(constant))
    context.nrt.incref(builder, numba_type, value)  # Boxing takes a reference over.
    return python.from_native_value(numba_type, value, _PickledConstants(python))


class _PickledConstants:
    """Gives numba the constants that boxing needs, such as a dtype, from the machine code itself.

    numba would keep them in a function's environment, which cached code does not always get back.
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
