"""Checks on single values, such as a policy's parameters.

A check takes the parameter's name and its value. It returns the value as a plain Python type, or
raises an `FMABError` that names the parameter.

Examples:
    >>> from policies.toolkit import validate
    >>> validate.whole("batch_size", 8.0)
    8
    >>> validate.number("growth", 0.5, least=1)
    Traceback (most recent call last):
        ...
    fmab_gym._utils.errors.FMABError: growth must be at least 1, not 0.5
"""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym._utils.specs import parse_spec

Result = TypeVar("Result")


def whole(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """Check that a value is a whole number within bounds.

    Args:
        name: The parameter's name, for the error.
        value: The value to check. A float such as `1e4` is accepted, but a bool is not.
        least: The smallest value allowed.
        most: The largest value allowed, or None for no limit.

    Returns:
        The value as an int.

    Raises:
        FMABError: If it is not a whole number, or is out of bounds.
    """
    if not _is_whole_number(value) or value < least:
        raise FMABError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if most is not None and value > most:
        raise FMABError(f"{name} is {int(value):,}, past the limit of {most:,}")
    return int(value)


def _is_whole_number(value: Any) -> bool:
    if isinstance(value, bool):
        return False
    if isinstance(value, Integral):
        return True
    return isinstance(value, Real) and float(value).is_integer()


def number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    """Check that a value is a finite number within bounds.

    Args:
        name: The parameter's name, for the error.
        value: The value to check. A bool is not accepted.
        least: The smallest value allowed.
        most: The largest value allowed.

    Returns:
        The value as a float.

    Raises:
        FMABError: If it is not a finite number, or is out of bounds.
    """
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise FMABError(f"{name} must be a finite number, not {value!r}")
    if not least <= float(value) <= most:
        bound = f"at least {least:g}" if float(value) < least else f"at most {most:g}"
        raise FMABError(f"{name} must be {bound}, not {value!r}")
    return float(value)


def optional(name: str, value: Any, least: float, most: float = math.inf) -> float | None:
    """Check that a value is either None or a finite number within bounds.

    Args:
        name: The parameter's name, for the error.
        value: The value to check.
        least: The smallest number allowed.
        most: The largest number allowed.

    Returns:
        None, or the value as a float.

    Raises:
        FMABError: If it is neither None nor a finite number, or is out of bounds.
    """
    return None if value is None else number(name, value, least, most)


def positive(name: str, value: Any) -> float:
    """Check that a value is a finite number greater than 0.

    Args:
        name: The parameter's name, for the error.
        value: The value to check.

    Returns:
        The value as a float.

    Raises:
        FMABError: If it is not a finite number, or is 0 or less.
    """
    if number(name, value) <= 0:
        raise FMABError(f"{name} must be greater than 0, not {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """Check that a value is True or False.

    Args:
        name: The parameter's name, for the error.
        value: The value to check. NumPy's bools are accepted, but 0 and 1 are not.

    Returns:
        The value as a bool.

    Raises:
        FMABError: If it is not a bool.
    """
    if not isinstance(value, bool | np.bool_):
        raise FMABError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Check that a value is one of some strings.

    Args:
        name: The parameter's name, for the error.
        value: The value to check.
        choices: The strings that are allowed.

    Returns:
        The value.

    Raises:
        FMABError: If it is not one of them. The message lists them and suggests the nearest.
    """
    if not isinstance(value, str) or value not in choices:
        raise unknown_name(name, value, choices)
    return value


def keywords(
    function: Callable[..., Any], given: Mapping[str, Any], owner: str, skip: int = 0
) -> None:
    """Check that a function can be called with some keyword arguments, without calling it.

    Args:
        function: The function whose signature is checked.
        given: The keyword arguments. Only their names matter.
        owner: What to call the function in an error, such as "policy 'greedy'".
        skip: How many leading parameters will be passed by position, such as `self`.

    Raises:
        FMABError: If an argument is unknown, or a required one is missing.
    """
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    by_name = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}

    takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters)
    if not takes_any_keyword:
        for key in given:
            if key not in by_name:
                raise unknown_name("parameter", key, by_name, where=f"for {owner}")

    for key, parameter in by_name.items():
        if parameter.default is parameter.empty and key not in given:
            raise FMABError(f"{owner} needs a value for {key!r}: add ',{key}=VALUE'")


def named(kind: str, spec: str, makers: Mapping[str, Callable[..., Result]]) -> Result:
    """Call the function that a spec names, with the spec's pairs as its arguments.

    Args:
        kind: What the spec is of, such as "distribution", for an error.
        spec: A name followed by `,key=value` pairs, such as "student-t,df=3".
        makers: The function for each name that is allowed.

    Returns:
        What the function returns.

    Raises:
        FMABError: If the spec is malformed, its name is unknown, or its pairs do not fit the
            function's parameters.
    """
    name, params = parse_spec(spec)
    maker = makers[choice(kind, name, makers)]
    keywords(maker, params, owner=f"{kind} {name!r}")
    return maker(**params)
