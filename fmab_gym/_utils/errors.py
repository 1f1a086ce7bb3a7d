"""The errors that a user's mistake can cause."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from fmab_gym._utils.origins import is_library_file


class FMABError(ValueError):
    """Bad input. The message names the cause and, where there is one, the mend."""


class BriefError(FMABError):
    """Its message has all that a user needs, so a notebook shows it with no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


class CompileError(BriefError):
    """numba cannot compile a policy. Several obstacles have a line each."""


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
    """Build the error for a name that is not in `known`, suggesting the nearest one."""
    choices = list(known)
    completions = [choice for choice in choices if choice.startswith(str(name))]
    nearest = completions or get_close_matches(str(name), choices, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}? " if nearest else ""
    listing = f"Choose from: {shortlist(choices, 24)}" if choices else "There are none"
    return FMABError(f"unknown {kind} {name!r}{where and ' ' + where}: {hint}{listing}")


def shortlist(items: Iterable[object], most: int = 8) -> str:
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def describe(error: BaseException) -> str:
    """An exception on one line, with the innermost place in the user's own code."""
    text = " ".join(str(error).split())
    if not isinstance(error, FMABError):
        text = f"{type(error).__name__}: {text}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not is_library_file(frame.filename)]
    if not own:
        return text
    # Code from a notebook, or sent to a worker, has no file name.
    place = own[-1].name if own[-1].filename.startswith("<") else Path(own[-1].filename).name
    return f"{text} ({place}, line {own[-1].lineno})"
