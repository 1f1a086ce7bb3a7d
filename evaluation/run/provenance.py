"""What made a result: the command that reproduces it, and the libraries' versions."""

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
from fmab_gym._utils.specs import NUMBER_LISTS, format_value, native
from policies.interface.arguments import RecordsArguments, constructor_arguments

_LIBRARIES = ("numpy", "numba", "scipy", "gymnasium", "stable-baselines3", "torch")
_FLAGS = {"policies": "policy"}
_REPEATED = (
    "policies scenario track values param low high ignore ignore_agent ignore_arm keep".split()
)


def command_for(verb: str, function: str, arguments: Mapping[str, Any]) -> str:
    """A shell command if the arguments can be typed as flags, and otherwise a Python call."""
    given = {key: native(value) for key, value in arguments.items() if value is not None}
    words = ["fmab", verb]
    for key, value in given.items():
        flag = _FLAGS.get(key, key).replace("_", "-")
        repeats = (key in _REPEATED or key.endswith("_column")) and isinstance(value, list | tuple)
        if key in NUMBER_LISTS and 0 < np.size(value) <= 100 and np.ndim(value):
            value = ";".join(",".join(map(str, row)) for row in (1 * np.atleast_2d(value)).tolist())
        for each in value if repeats else [value]:
            if isinstance(each, bool) and key != "values":
                words.append(f"--{flag}" if each else f"--no-{flag}")
            elif isinstance(each, str | int | float | PurePath):
                words += [f"--{flag}", format_value(each)]
            else:
                listed = ", ".join(f"{key}={_python(value)}" for key, value in given.items())
                return f"evaluation.{function}({listed})"
    return shlex.join(words)


def _python(value: Any) -> str:
    value = native(value)
    if isinstance(value, RecordsArguments):
        arguments = constructor_arguments(value, defaults=False).items()
        return f"{type(value).__name__}({', '.join(f'{k}={_python(v)}' for k, v in arguments)})"
    if isinstance(value, list | tuple) and len(value) <= 100:
        return f"[{', '.join(map(_python, value))}]"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{k!r}: {_python(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str | PurePath):
        return repr(str(value))
    if isinstance(value, int | float | None):
        return str(value)
    return getattr(value, "__name__", f"<{type(value).__name__}>")


@cache
def library_versions() -> dict[str, str]:
    versions = {"fmab-gym": fmab_gym.__version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
