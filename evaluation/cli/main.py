"""The entry point, and the turning of errors into one line and an exit status."""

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

_INTERRUPTED = 130


@app.callback(invoke_without_command=True)
def _top_level(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A benchmark for federated multi-armed bandits."""
    if context.invoked_subcommand is None:
        print(f"fmab-gym {fmab_gym.__version__}" if version else context.get_help())


def run_command(arguments: list[str]) -> int:
    """Run a command line and return its exit status."""
    try:
        with warnings.catch_warnings(), _telling_how_files_are_read():
            warnings.showwarning = _show_warning
            return int(app(arguments, prog_name="fmab", standalone_mode=False) or 0)
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except BrokenPipeError:
        return 1
    except MemoryError:
        message = "out of memory: use a smaller problem, or fewer runs or workers"
    except BriefError as error:
        say("\n".join(map(printable, f"error: {error}".splitlines())))
        return 2
    except (fmab_gym.FMABError, OSError) as error:
        message = str(error)
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer does not export its usage error's class
            raise
        message = f"{error.format_message()} (see fmab --help)"
    say(f"error: {printable(' '.join(message.split()))}")
    return 2


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # numba makes millions of objects, and little garbage
    status = run_command(sys.argv[1:])
    if status == _INTERRUPTED:
        say("interrupted; with --out, finished runs are kept and the same command resumes")
        os._exit(status)  # without waiting for a thread that is still compiling
    sys.exit(status)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"warning: {printable(' '.join(str(message).split()))}")


class _SayOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            say(printable(message))


@contextmanager
def _telling_how_files_are_read() -> Iterator[None]:
    logger, handler = logging.getLogger("fmab_gym"), _SayOnce()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
