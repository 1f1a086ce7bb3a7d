"""What the commands print and save."""

import json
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

_FIGURE_TYPES = (".png", ".pdf", ".svg")


def say(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def results_only_on_stdout() -> Iterator[None]:
    """Send whatever a user's policy prints, here or in a worker, to standard error."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def print_records(frame: Any) -> None:
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    finite = [
        {
            key: str(value) if value in (float("inf"), -float("inf")) else value
            for key, value in row.items()
        }
        for row in records
    ]
    print(json.dumps(finite, indent=2, allow_nan=False))


def check_target(path: Path | None, suffixes: tuple[str, ...] | None = _FIGURE_TYPES) -> None:
    """Fail before the work, not after it."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise FMABError(f"cannot save a figure as {path}: end the name in {', '.join(suffixes)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise FMABError(f"cannot write the file {path}: choose another name")
    require_unlocked(path)


def save_figure(figure: "Figure", path: Path) -> None:
    from evaluation.report.style import rendered

    write_atomically(path, rendered(figure, path.suffix))
    say(f"figure: {path}")


def save_study(
    name: str, figure: "Figure", out: Path | None, plot: Path | None, **tables: Any
) -> None:
    from evaluation.report.folder import Folder
    from evaluation.report.style import save_for_paper
    from evaluation.report.tables import as_csv

    if out:
        say(f"figure: {save_for_paper(figure, folder := Folder(out), name)}")
        for stem, table in tables.items():
            folder.write(f"{stem}.csv", as_csv(table))
    if plot:
        save_figure(figure, plot)


def write_report(board: "Board", folder: Path, bound: bool = False) -> None:
    say(f"report: {board.report(folder, bound=bound)}")
