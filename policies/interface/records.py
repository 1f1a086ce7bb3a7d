"""The values that agents and servers `record`, plain or compiled.

Compiled code cannot keep a dict by name, so the names and values live in a table of fixed size. A
name takes the first free row when it is first recorded, and later calls find that row by comparing
bytes. At each checkpoint, the loop averages each row over the parties into a point of a curve.
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic, overload
from numba.np.arrayobj import populate_array

from fmab_gym._jit.jit import INLINED, entry_kernel
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Bools, Floats, read_only

MOST_RECORDS = 64
_MAX_NAME_LENGTH = 60
_ASCII_END = 128

_BAD_NAME = (
    f"record takes up to {MOST_RECORDS} names, each of 1 to {_MAX_NAME_LENGTH} ASCII characters"
)
_BAD_ARGUMENTS = "record takes a name and one number"


class Records(NamedTuple):
    """The newest value that each party has recorded under each name.

    Attributes:
        names: A row of bytes for each name, padded with zeros. The rows in use come first.
        values: A row for each name, with a column for each agent and a last one for the server.
        are_set: Whether each entry of `values` has been recorded.
    """

    names: Array
    values: Floats
    are_set: Bools


def new_records(n_agents: int, n_names: int = MOST_RECORDS) -> Records:
    """Return an empty table. Its zeros take no memory until they are written to."""
    shape = (n_names, n_agents + 1)
    return Records(
        # The extra byte leaves a zero after even the longest name.
        names=np.zeros((n_names, _MAX_NAME_LENGTH + 1), np.uint8),
        values=np.zeros(shape),
        are_set=np.zeros(shape, bool),
    )


def names_in(records: Records) -> list[str]:
    """Return the names that have been recorded, in the order of their rows."""
    is_used = records.names[:, 0] > 0
    return [row.tobytes().rstrip(b"\0").decode() for row in records.names[is_used]]


@entry_kernel
def store_record(records: Records, name: Array, party: int, value: float) -> None:
    """Store a party's value in the row of this name. A new name takes the first free row."""
    if not 0 < len(name) <= _MAX_NAME_LENGTH:
        raise FMABError(_BAD_NAME)

    for row in range(len(records.names)):
        row_name = records.names[row]
        is_free = row_name[0] == 0
        is_match = row_name[len(name)] == 0  # A longer name cannot match.
        for position in range(len(name)):
            if not 0 < name[position] < _ASCII_END:
                raise FMABError(_BAD_NAME)
            if is_free:
                row_name[position] = name[position]
            elif row_name[position] != name[position]:
                is_match = False

        if is_match:
            records.values[row, party] = value
            records.are_set[row, party] = True
            return
    raise FMABError(_BAD_NAME)


@entry_kernel
def average_records(records: Records, is_honest: Bools, out: Floats) -> None:
    """Write to `out` each name's average over the server and the honest agents that have a value.

    The average is NaN if none of them has one. The entries of `out` for unused rows are left alone.
    """
    server = len(is_honest)
    for row in range(len(records.names)):
        if records.names[row, 0] == 0:
            return

        total = 0.0
        count = 0
        for party in range(server + 1):
            if records.are_set[row, party] and (party == server or is_honest[party]):
                total += records.values[row, party]
                count += 1
        out[row] = total / count if count else np.nan


def name_as_bytes(name: Any) -> Array:
    """Return a name as a read-only array of bytes, or raise if it is not a string."""
    if not isinstance(name, str):
        raise FMABError(_BAD_ARGUMENTS)
    return read_only(np.frombuffer(name.encode(errors="replace"), np.uint8))


def value_as_float(value: Any) -> float:
    """Return a value as a float, or raise if it is not one real number."""
    scalar = np.asarray(value)[()]  # This unwraps an array of no dimensions.
    if not isinstance(scalar, Real | np.bool_):
        raise FMABError(f"{_BAD_ARGUMENTS}, not {value!r:.60}")
    return float(value)


@intrinsic  # type: ignore[untyped-decorator]
def _view_of_string(typing_context: Any, text: Any) -> Any:
    """Return a read-only view of a compiled string's bytes, without copying them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        string = context.make_helper(builder, types.unicode_type, arguments[0])
        view = context.make_array(signature.return_type)(context, builder)
        one_byte = string.length.type(1)
        bytes_per_character = builder.zext(string.kind, one_byte.type)
        n_bytes = builder.mul(string.length, bytes_per_character)
        populate_array(
            view, string.data, shape=[n_bytes], strides=[one_byte], itemsize=one_byte, meminfo=None
        )
        return view._getvalue()

    view_type = types.Array(types.uint8, 1, "C", readonly=True)
    return view_type(types.unicode_type), generate


def _overload_name_as_bytes(name: Any) -> Any:
    """Return the compiled form of `name_as_bytes`."""
    return lambda name: _view_of_string(name)


def _overload_value_as_float(value: Any) -> Any:
    """Return the compiled form of `value_as_float`."""
    # numba does not compile `float` of a boolean.
    return lambda value: value + 0.0


overload(name_as_bytes, strict=False, jit_options=INLINED)(_overload_name_as_bytes)
overload(value_as_float, strict=False, jit_options=INLINED)(_overload_value_as_float)
