"""The entry point of `fmab`, which turns errors into a message and an exit status.

A user's mistake ends as one line on standard error and the status 2. Any other exception is a bug,
and keeps its traceback.
"""

import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

import fmab_gym
from evaluation.cli import boards, entrants, stores, studies
from evaluation.cli.output import say
from evaluation.report.text import printable
from fmab_gym._utils.errors import BriefError

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(boards.run)
app.command()(boards.leaderboard)
app.command("list")(boards.list_names)
app.command()(stores.report)
app.command()(stores.table)
app.command()(stores.merge)
app.command()(stores.verify)
app.command()(studies.tune)
app.command()(studies.sweep)
app.command()(studies.reproduce)
app.command()(entrants.check)
app.command()(entrants.trace)
app.command()(entrants.train)

# These are exit statuses. A shell gives 130 to a program that Ctrl-C ended.
_BROKEN_PIPE = 1
_USER_ERROR = 2
_INTERRUPTED = 130


@app.callback(invoke_without_command=True, help="A benchmark for federated multi-armed bandits.")
def _top_level(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Print the version or the help, unless a command was named."""
    if context.invoked_subcommand is not None:
        return
    if version:
        print(f"fmab-gym {fmab_gym.__version__}")
    else:
        print(context.get_help())


def main() -> None:
    """Run the process's command line, and exit with its status."""
    # A label from a user's file may have characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # numba makes millions of objects and little garbage, so frequent collections only cost time.
    gc.set_threshold(100_000)

    status = run_command(sys.argv[1:])
    if status == _INTERRUPTED:
        say("interrupted; with --out, finished runs are kept and the same command resumes")
        os._exit(status)  # Unlike `sys.exit`, this does not wait for a thread that is compiling.
    sys.exit(status)


def run_command(arguments: list[str]) -> int:
    """Run a command line and return its exit status."""
    try:
        with warnings.catch_warnings(), _log_messages_on_stderr():
            warnings.showwarning = _show_warning
            # Outside standalone mode Typer raises errors, and returns the status of any `Exit`.
            status = app(arguments, prog_name="fmab", standalone_mode=False)
            return 0 if status is None else int(status)
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except BrokenPipeError:
        return _BROKEN_PIPE
    except MemoryError:
        message = "out of memory: use a smaller problem, or fewer runs or workers"
    except BriefError as error:
        # Its message may list several faults, so it keeps its lines.
        lines = f"error: {error}".splitlines()
        say("\n".join(printable(line) for line in lines))
        return _USER_ERROR
    except (fmab_gym.FMABError, OSError) as error:
        message = str(error)
    except Exception as error:
        # Typer does not export the class of its usage errors, so they are known by this method.
        if not hasattr(error, "format_message"):
            raise
        message = f"{error.format_message()} (see fmab --help)"

    say(f"error: {_on_one_line(message)}")
    return _USER_ERROR


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Print a warning on one line, without the file and the source line that Python would add."""
    say(f"warning: {_on_one_line(str(message))}")


def _on_one_line(text: str) -> str:
    """Return the text with single spaces for all white space, and safe to print on a terminal."""
    return printable(" ".join(text.split()))


class _PrintOnceHandler(logging.Handler):
    """Prints each distinct log message once, since a command may read the same file many times."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """Print the record's message on standard error, unless it has been printed before."""
        message = record.getMessage()
        if message not in self._printed:
            self._printed.add(message)
            say(printable(message))


@contextmanager
def _log_messages_on_stderr() -> Iterator[None]:
    """Show `fmab_gym`'s log messages during the block. They say how a user's file was read."""
    logger = logging.getLogger("fmab_gym")
    logger.setLevel(logging.INFO)
    handler = _PrintOnceHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
