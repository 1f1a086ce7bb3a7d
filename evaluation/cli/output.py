"""What the commands print and save.

Results go to standard output, so that they can be piped. Everything else goes to standard error.
"""

import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fmab_gym._utils.atomic import require_unlocked, write_atomically
from fmab_gym._utils.errors import FMABError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evaluation.board import Board

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2


def say(message: str) -> None:
    """Print a message that is not a result, on standard error."""
    print(message, file=sys.stderr)


@contextmanager
def results_only_on_stdout() -> Iterator[None]:
    """Send whatever a user's policy prints, here or in a worker, to standard error."""
    # Workers inherit the file descriptor and not `sys.stdout`, so both are redirected.
    sys.stdout.flush()
    real_stdout = os.dup(_STDOUT_DESCRIPTOR)
    os.dup2(_STDERR_DESCRIPTOR, _STDOUT_DESCRIPTOR)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(real_stdout, _STDOUT_DESCRIPTOR)
        os.close(real_stdout)


def print_board(board: "Board", as_json: bool) -> None:
    """Print a board as text, or its summary as JSON."""
    if as_json:
        print_records(board.summary())
    else:
        print(board, flush=True)


def print_records(frame: Any) -> None:
    """Print a DataFrame as a JSON list with an object for each row.

    JSON has no NaN or infinity, so a missing value becomes null, and an infinite one a string.
    """
    with_nulls = frame.astype(object).where(frame.notna(), None)
    records = []
    for row in with_nulls.to_dict("records"):
        records.append({column: _infinity_as_text(value) for column, value in row.items()})
    print(json.dumps(records, indent=2, allow_nan=False))


def _infinity_as_text(value: Any) -> Any:
    """Return "inf" or "-inf" for an infinite value, and any other value unchanged."""
    return str(value) if value in (math.inf, -math.inf) else value


def prepare_figure_file(path: Path | None) -> None:
    """Make the folder of a figure that was asked for, or raise if it could not be saved there."""
    if path is None:
        return
    if path.suffix.lower() not in _FIGURE_SUFFIXES:
        suffixes = ", ".join(_FIGURE_SUFFIXES)
        raise FMABError(f"cannot save a figure as {path}: end the name in {suffixes}")
    prepare_file(path)


def prepare_file(path: Path) -> None:
    """Make a file's folder, or raise if the file could not be written.

    A command calls this before its work, so that a bad path does not waste a long run.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise FMABError(f"cannot write the file {path}: choose another name")
    require_unlocked(path)


def save_figure(figure: "Figure", path: Path) -> None:
    """Save a figure in the format that the path's suffix names, and say where it is."""
    from evaluation.report.style import figure_bytes

    write_atomically(path, figure_bytes(figure, path.suffix))
    say(f"figure: {path}")


def save_study(
    name: str, figure: "Figure", out: Path | None, plot: Path | None, **tables: Any
) -> None:
    """Save the figure and the tables of a trace, a tuning or a sweep.

    Args:
        name: The stem of the figure's files in `out`.
        figure: The study's figure.
        out: The folder from --out, if any, which gets the figure and the tables.
        plot: The file from --plot, if any, which gets the figure.
        **tables: DataFrames, each of which is saved as a CSV file named after its keyword.
    """
    from evaluation.report.folder import Folder
    from evaluation.report.style import save_for_paper
    from evaluation.report.tables import as_csv

    if out:
        folder = Folder(out)
        figure_path = save_for_paper(figure, folder, name)
        say(f"figure: {figure_path}")
        for stem, table in tables.items():
            folder.write(f"{stem}.csv", as_csv(table))
    if plot:
        save_figure(figure, plot)


def write_report(board: "Board", folder: Path, bound: bool = False) -> None:
    """Write a board's report into a folder, and say where its page is."""
    page = board.report(folder, bound=bound)
    say(f"report: {page}")
