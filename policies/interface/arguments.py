"""Remembering the arguments that a policy or an agent was constructed with.

Labels and stored results show these arguments, and tuning constructs the policy again with some of
them changed. They are captured in `__new__`, so a user's `__init__` need not store them or call
`super().__init__`.
"""

import inspect
from typing import Any, Self

# This is the range in which `confidence_scale` is tuned by default.
CONFIDENCE_RANGE = (0.01, 2.0)


class RecordsArguments:
    """A base class whose instances remember their constructor's arguments."""

    # These are the positional arguments and the keyword arguments.
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    # Every broadcast policy takes `sync_period`. It is kept here if the constructor does not.
    _given_period: Any = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Create an instance, and remember the arguments that its `__init__` is about to get."""
        instance = super().__new__(cls)
        instance._arguments = (args, kwargs)
        return instance


def constructor_arguments(instance: RecordsArguments, defaults: bool) -> dict[str, Any]:
    """Return the arguments that an instance was constructed with, by name.

    Args:
        instance: A policy or an agent.
        defaults: Whether to include the parameters that were left at their defaults.
    """
    args, kwargs = instance._arguments
    signature = inspect.signature(type(instance).__init__)
    bound = signature.bind_partial(instance, *args, **kwargs)
    if defaults:
        bound.apply_defaults()

    arguments: dict[str, Any] = {}
    after_self = list(bound.arguments.items())[1:]
    for name, value in after_self:
        kind = signature.parameters[name].kind
        is_empty_star_args = kind is inspect.Parameter.VAR_POSITIONAL and not value
        if kind is inspect.Parameter.VAR_KEYWORD:
            arguments |= value
        elif not is_empty_star_args:
            arguments[name] = value

    if instance._given_period:
        arguments["sync_period"] = instance._given_period
    return arguments
