"""Specs, and the other ways in which values are read from text and written as text.

A *spec* names something and sets its parameters in one string, so that it fits on a command line or
in a label. It is a name followed by `,key=value` pairs:

>>> from fmab_gym._utils.specs import format_spec, parse_spec
>>> parse_spec("erdos-renyi,p=0.3")
('erdos-renyi', {'p': 0.3})
>>> format_spec("fed-ucb-ue", {"sigma": None})
'fed-ucb-ue,sigma=none'
"""

import re
from collections.abc import Iterable, Mapping
from numbers import Number
from pathlib import PurePath
from typing import Any

import numpy as np

from fmab_gym._utils.errors import FMABError

# These options may be written as lists or matrices of numbers, which `parse_numbers` reads.
NUMBER_LISTS = ("noise", "weights", "change_rounds", "absence", "activity", "arm_sets")

_LITERALS = {"true": True, "false": False, "none": None}
_START_OF_PAIR = re.compile(r",\s*[\w-]+\s*=")
_COMMA_BEFORE_NO_PAIR = re.compile(r",(?![^,]*=)")
_PATH_CHARACTER = re.compile(r"[./\\]")
_LARGEST_CONVERTED_ARRAY = 100


def parse_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split a spec into its name and its parameters. A name that is a path may hold commas."""
    name, pairs = _split_spec(spec)
    params: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        key = key.strip().replace("-", "_")
        text = text.strip()
        if not (key and equals and text):
            raise FMABError(f"in {spec!r}, {pair!r} is not a key=value pair")
        if key in params:
            raise FMABError(f"in {spec!r}, {key!r} is given twice")
        params[key] = parse_value(text)
    return name.strip(), params


def _split_spec(spec: str) -> tuple[str, list[str]]:
    """Return a spec's name, and the pieces of it that ought to be key=value pairs."""
    first_pair = _START_OF_PAIR.search(spec)
    name = spec[: first_pair.start()] if first_pair else spec

    # A comma may be part of a path, as in "wheat, 1990.csv". In "ring,0.3" it is a mistake, so
    # what follows it is returned as a pair, for the caller to refuse.
    if "," in name:
        _, _, after_comma = name.partition(",")
        looks_like_path = _PATH_CHARACTER.search(after_comma.strip("0123456789. "))
        if not looks_like_path:
            return name, after_comma.split(",")

    after_name = spec[len(name) :]
    return name, after_name.split(",")[1:]


def parse_value(text: str) -> Any:
    """Return text as an int, a float, True, False or None if it reads as one, or else as it is."""
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return _LITERALS.get(text.lower(), text)


def parse_values(text: str) -> list[Any]:
    """Parse values that have commas between them. A key=value pair belongs to the spec before it.

    For example, "ring,erdos-renyi,p=0.3" gives the two values "ring" and "erdos-renyi,p=0.3".
    """
    parts = [part.strip() for part in _COMMA_BEFORE_NO_PAIR.split(text)]
    return [parse_value(part) for part in parts if part]


def parse_numbers(option: Any) -> Any:
    """Parse "1" as a number, "1,2" as a list and "1,2;3,4" as a matrix.

    A spec with pairs, or anything that is not text, is returned as it is.
    """
    if not isinstance(option, str) or "=" in option:
        return option

    rows = []
    for row in option.split(";"):
        rows.append([parse_value(part.strip()) for part in row.split(",")])
    if len(rows) > 1:
        return rows
    (only_row,) = rows
    return only_row if len(only_row) > 1 else only_row[0]


def format_spec(name: str, params: Mapping[str, Any]) -> str:
    """Join a name and its parameters into a spec."""
    pairs = [f"{key}={format_value(value)}" for key, value in params.items()]
    return ",".join([name, *pairs])


def format_value(value: Any) -> str:
    """Return a value as a spec or a label shows it. A function or an object is shown by name."""
    value = to_python_types(value)
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | PurePath | Number | tuple | list):
        return str(value)
    # A default repr holds an address, which would change a label from run to run.
    return str(getattr(value, "__name__", type(value).__name__))


def with_overrides(spec: str, options: Mapping[str, Any]) -> str:
    """Return the spec with the value of each pair replaced by the option of that name, if any."""
    try:
        name, params = parse_spec(spec)
    except FMABError:
        # A name that the user chose need not be a valid spec.
        return spec

    new_params = {key: options.get(key, value) for key, value in params.items()}
    if new_params == params:
        return spec
    return format_spec(name, new_params)


def to_python_types(value: Any) -> Any:
    """Convert NumPy's scalars and small arrays to Python's types, also within lists and tuples."""
    if isinstance(value, np.generic | np.ndarray) and value.size <= _LARGEST_CONVERTED_ARRAY:
        return value.tolist()
    if type(value) in (list, tuple):
        return type(value)(to_python_types(item) for item in value)
    return value


def to_json_scalar(value: Any) -> Any:
    """Return a value as a JSON scalar. Anything but a number, a bool or None becomes text."""
    value = to_python_types(value)
    if isinstance(value, str | int | float | None):
        return value
    return format_value(value)


def as_list(values: Any) -> list[Any]:
    """Return one value, or an iterable of several, as a list. A string counts as one value."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(values)
    return [values]
