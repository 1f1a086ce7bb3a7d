"""The values that agents and servers `record`, plain or compiled."""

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
_LONGEST_NAME = 60
_NO_ROOM = f"record takes up to {MOST_RECORDS} names, each of 1 to {_LONGEST_NAME} ASCII characters"
_NO_NUMBER = "record takes a name and one number"


class Records(NamedTuple):
    names: Array  # a row of bytes for each, padded with zeros; the rows in use come first
    values: Floats  # a row for each name, with the server's value last
    are_set: Bools


def new_records(n_agents: int, n_names: int = MOST_RECORDS) -> Records:
    """Zeros take no memory until they are written to."""
    shape = n_names, n_agents + 1
    names = np.zeros((n_names, _LONGEST_NAME + 1), np.uint8)
    return Records(names, np.zeros(shape), np.zeros(shape, bool))


def names_in(records: Records) -> list[str]:
    used = records.names[records.names[:, 0] > 0]
    return [row.tobytes().rstrip(b"\0").decode() for row in used]


@entry_kernel
def keep(records: Records, name: Array, party: int, value: float) -> None:
    for row in range(len(records.names) * (0 < len(name) <= _LONGEST_NAME)):
        known = records.names[row]
        is_free, is_same = known[0] == 0, known[len(name)] == 0
        for at in range(len(name)):
            if not 0 < name[at] < 128:
                raise FMABError(_NO_ROOM)
            known[at] = name[at] if is_free else known[at]
            is_same &= known[at] == name[at]
        if is_same:
            records.values[row, party], records.are_set[row, party] = value, True
            return
    raise FMABError(_NO_ROOM)


@entry_kernel
def average_records(records: Records, is_honest: Bools, out: Floats) -> None:
    """Over the server and the honest agents that have a value. Other entries of `out` stay."""
    for row in range(len(records.names)):
        if records.names[row, 0] == 0:
            return
        total, count = 0.0, 0
        for party in range(len(is_honest) + 1):
            if records.are_set[row, party] and (party == len(is_honest) or is_honest[party]):
                total, count = total + records.values[row, party], count + 1
        out[row] = total / count if count else np.nan


def spelling(name: Any) -> Array:
    if not isinstance(name, str):
        raise FMABError(_NO_NUMBER)
    return read_only(np.frombuffer(name.encode(errors="replace"), np.uint8))


def as_number(value: Any) -> float:
    if not isinstance(np.asarray(value)[()], Real | np.bool_):
        raise FMABError(f"{_NO_NUMBER}, not {value!r:.60}")
    return float(value)


def _type_bytes(typing_context: Any, text: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = context.make_helper(builder, types.unicode_type, arguments[0])
        view, one = (
            context.make_array(signature.return_type)(context, builder),
            given.length.type(1),
        )
        size = builder.mul(given.length, builder.zext(given.kind, one.type))  # bytes a character
        populate_array(view, given.data, [size], [one], one, None)
        return view._getvalue()

    return types.Array(types.uint8, 1, "C", readonly=True)(types.unicode_type), generate


_bytes_of = intrinsic(_type_bytes)
overload(spelling, strict=False, jit_options=INLINED)(lambda name: lambda name: _bytes_of(name))
overload(as_number, strict=False, jit_options=INLINED)(lambda value: lambda value: value + 0.0)
