"""What made a result: the command that reproduces it, and the libraries' versions.

Both are stored with each entry and shown in the report.
"""

import platform
import shlex
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import PurePath
from typing import Any

import numpy as np

import fmab_gym
from fmab_gym._utils.specs import NUMBER_LISTS, format_value, to_python_types
from policies.interface.arguments import RecordsArguments, constructor_arguments

_LIBRARIES = ("numpy", "numba", "scipy", "gymnasium", "stable-baselines3", "torch")
_FLAG_NAMES = {"policies": "policy"}  # Every other flag has its argument's name.
# A list for one of these arguments is typed by repeating the flag.
_REPEATABLE_ARGUMENTS = (
    "policies scenario track values param low high ignore ignore_agent ignore_arm keep".split()
)
_MOST_ITEMS_WRITTEN = 100


def command_for(verb: str, function: str, arguments: Mapping[str, Any]) -> str:
    """Return a shell command if all the arguments can be typed as flags, or else a Python call.

    For example, {"policies": ["greedy"], "runs": 5} gives `fmab run --policy greedy --runs 5`. With
    a class in place of the spec, it gives `evaluation.evaluate(policies=[Mine], runs=5)`.

    Args:
        verb: The `fmab` command, such as "run".
        function: The function of `evaluation` that does the same, such as "evaluate".
        arguments: That function's arguments. Those that are None are left out.
    """
    arguments = {
        name: to_python_types(value) for name, value in arguments.items() if value is not None
    }
    words = ["fmab", verb]
    for name, value in arguments.items():
        flag_words = _as_flags(name, value)
        if flag_words is None:
            return _as_call(f"evaluation.{function}", arguments)
        words += flag_words
    return shlex.join(words)


@cache
def library_versions() -> dict[str, str]:
    """Return the versions of fmab-gym, of Python and of the installed libraries that runs use."""
    versions = {"fmab-gym": fmab_gym.__version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def _as_flags(name: str, value: Any) -> list[str] | None:
    """Return the words that give an argument on a command line, or None if it cannot be typed."""
    is_repeatable = name in _REPEATABLE_ARGUMENTS or name.endswith("_column")
    if is_repeatable and isinstance(value, list | tuple):
        items = list(value)
    elif name in NUMBER_LISTS and 0 < np.size(value) <= _MOST_ITEMS_WRITTEN and np.ndim(value):
        items = [_numbers_as_text(value)]
    else:
        items = [value]

    flag = _FLAG_NAMES.get(name, name).replace("_", "-")
    words = []
    for item in items:
        # A sweep's `values` are data, so True and False are spelt out there.
        if isinstance(item, bool) and name != "values":
            words.append(f"--{flag}" if item else f"--no-{flag}")
        elif isinstance(item, str | int | float | PurePath):
            words += [f"--{flag}", format_value(item)]
        else:
            return None
    return words


def _numbers_as_text(numbers: Any) -> str:
    """Return a list of numbers as "1,2", or a matrix as "1,2;3,4"."""
    # Multiplying by 1 turns booleans into 0 and 1, and leaves integers and floats as they are.
    matrix = 1 * np.atleast_2d(numbers)
    rows = [",".join(map(str, row)) for row in matrix.tolist()]
    return ";".join(rows)


def _as_call(function: str, arguments: Mapping[str, Any]) -> str:
    """Return the Python text of a call with these keyword arguments."""
    pairs = [f"{name}={_as_python(value)}" for name, value in arguments.items()]
    return f"{function}({', '.join(pairs)})"


def _as_python(value: Any) -> str:
    """Return Python text for a value, or a stand-in such as `<ndarray>` if it has no short one."""
    value = to_python_types(value)
    if isinstance(value, RecordsArguments):
        return _as_call(type(value).__name__, constructor_arguments(value, defaults=False))
    if isinstance(value, list | tuple) and len(value) <= _MOST_ITEMS_WRITTEN:
        return "[" + ", ".join(map(_as_python, value)) + "]"
    if isinstance(value, Mapping):
        pairs = [f"{key!r}: {_as_python(item)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, str | PurePath):
        return repr(str(value))
    if isinstance(value, int | float | None):
        return str(value)
    return getattr(value, "__name__", f"<{type(value).__name__}>")
