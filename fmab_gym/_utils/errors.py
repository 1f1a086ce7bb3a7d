"""The errors that a user's mistake can cause, and helpers that word their messages."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from fmab_gym._utils.origins import is_library_file

_MOST_CHOICES_SHOWN = 24


class FMABError(ValueError):
    """The error for bad input, such as an option, a file, an action or a policy's message.

    Its message names the cause and, where there is one, the remedy. It is a `ValueError`, and the
    base of the more specific errors that bad input can cause.

    Examples:
        >>> import gymnasium as gym
        >>> import fmab_gym
        >>> try:
        ...     gym.make("FMAB-v0", loss=2)
        ... except fmab_gym.FMABError as error:
        ...     print(error)
        loss must be at most 1, not 2
    """


class BriefError(FMABError):
    """An error whose message has all that a user needs, so a notebook shows no traceback."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows in place of the traceback."""
        return [f"{type(self).__name__}: {self}"]


class CompileError(BriefError):
    """A policy cannot be compiled by numba. If there are several obstacles, each has a line."""


class ActionError(FMABError):
    """The actions are not one valid arm per agent."""


class ChannelError(FMABError):
    """A policy sent, or asked for, what its kind of communication or the graph forbids."""


class StateError(FMABError):
    """A compiled object's attribute changed its type."""


class MissingExtraError(FMABError, ImportError):
    """An optional dependency is not installed."""


class LockedFileError(PermissionError, BriefError):
    """A file cannot be replaced, most likely because another program has it open."""


def unknown_name(kind: str, name: object, known: Iterable[str], where: str = "") -> FMABError:
    """Build the error for a name that is not in `known`, suggesting the nearest one.

    Args:
        kind: What sort of thing the name is of, such as "option".
        name: The name that the user gave.
        known: The names that would have been accepted.
        where: Words to put after the name, such as "in mine.py".
    """
    choices = list(known)
    suggestions = [choice for choice in choices if choice.startswith(str(name))]
    if not suggestions:
        suggestions = get_close_matches(str(name), choices, n=1, cutoff=0.5)

    place = f" {where}" if where else ""
    hint = f"did you mean {suggestions[0]!r}? " if suggestions else ""
    if choices:
        listing = f"Choose from: {shortlist(choices, most=_MOST_CHOICES_SHOWN)}"
    else:
        listing = "There are none"
    return FMABError(f"unknown {kind} {name!r}{place}: {hint}{listing}")


def shortlist(items: Iterable[object], most: int = 8) -> str:
    """Join the first `most` items and count the rest, as in "a, b and 3 more"."""
    names = [str(item) for item in items]
    shown = names[:most]
    # A spec has commas of its own, so a list with one is joined with semicolons.
    separator = "; " if any("," in name for name in shown) else ", "
    text = separator.join(shown)
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text


def describe_error(error: BaseException) -> str:
    """Describe an exception on one line, with the innermost place in the user's own code."""
    text = " ".join(str(error).split())
    if not isinstance(error, FMABError):
        text = f"{type(error).__name__}: {text}"

    frames = traceback.extract_tb(error.__traceback__)
    users_frames = [frame for frame in frames if not is_library_file(frame.filename)]
    if not users_frames:
        return text

    # Code from a notebook, or sent to a worker, has no file, so its function is named instead.
    frame = users_frames[-1]
    place = frame.name if frame.filename.startswith("<") else Path(frame.filename).name
    return f"{text} ({place}, line {frame.lineno})"
