"""A file that another program has open gives a clear error, and nothing is lost.

On Windows the locks are real. Other systems have no such locks, so the tests imitate them there.
"""

import errno
import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from evaluation import evaluate, load
from evaluation.report.folder import Folder
from evaluation.suites.writing import write_tuned
from helpers import IS_WINDOWS, ROOT, Fixed
from policies.learning.weights import load_weights, save_weights

TINY = ("--policy", "random", "--horizon", 20)
SUITE = 'runs = 2\npolicies = ["fed-ucb-ue"]\n[[scenarios]]\nname = "model1"\nhorizon = 20\n'
REMEDY = "open in another program, such as Excel or a PDF viewer, close it and repeat the command"


@contextmanager
def real_lock(path, may_read):
    import _winapi

    sharing = 1 if may_read else 0  # 1 is FILE_SHARE_READ.
    handle = _winapi.CreateFile(
        str(path), _winapi.GENERIC_READ, sharing, 0, _winapi.OPEN_EXISTING, 0, 0
    )
    try:
        yield
    finally:
        _winapi.CloseHandle(handle)


@contextmanager
def imitated_lock(path, may_read):
    real_open = Path.open
    real_replace = Path.replace

    def refuse_if_locked(file):
        if file.resolve() == path.resolve():
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(file))

    def open_file(file, mode="r", *arguments, **options):
        if not (may_read and mode in ("r", "rb")):
            refuse_if_locked(file)
        return real_open(file, mode, *arguments, **options)

    def replace(source, target):
        refuse_if_locked(target)
        return real_replace(source, target)

    with mock.patch.multiple(Path, open=open_file, replace=replace):
        yield


@contextmanager
def locked(path, may_read=True):
    """Hold a file as Excel does. Afterwards, check that it is whole and that no draft is left."""
    before = path.read_bytes()
    lock = real_lock if IS_WINDOWS else imitated_lock
    with lock(path, may_read):
        yield
    assert path.read_bytes() == before
    assert list(path.parent.glob(".fmab-" + "?" * 32)) == []


def assert_explained(done, path):
    assert done.status == 2
    last_line = done.err.splitlines()[-1]
    assert last_line.startswith("error: cannot replace ")
    assert path.name in last_line
    assert last_line.endswith(REMEDY)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "may_read"),
    [("leaderboard.csv", True), ("leaderboard.csv", False), ("figures/model1-regret.pdf", True)],
)
def test_repeating_the_command_completes_the_report(cli, tmp_path, played, name, may_read):
    cli("run", *TINY, "--runs", 2, "--out", "board")
    path = tmp_path / "board" / name
    old = path.read_bytes()
    with locked(path, may_read):
        assert_explained(cli("run", *TINY, "--runs", 3, "--out", "board"), path)
    assert len(load("board").runs()) == 3

    played.clear()
    assert cli("run", *TINY, "--runs", 3, "--out", "board").status == 0
    assert played == []
    assert path.read_bytes() != old
    assert "--runs 3" in (tmp_path / "board/report.html").read_text("utf-8")
    assert list(tmp_path.rglob("*.fmab.*")) == []  # No file was mistaken for an edited one.


@pytest.mark.slow
def test_in_python_it_is_a_permission_error_and_the_board_can_report_again(tmp_path):
    evaluate(Fixed, horizon=20, runs=2).report(tmp_path)
    board = evaluate({"second": Fixed}, horizon=20, runs=2)
    table = tmp_path / "leaderboard.csv"
    with locked(table), pytest.raises(PermissionError, match=rf"leaderboard\.csv .*{REMEDY}"):
        board.report(tmp_path)
    board.report(tmp_path)
    assert "second" in table.read_text("utf-8")


@pytest.mark.parametrize("may_read", [True, False])
def test_a_page_that_a_table_goes_into(cli, tmp_path, may_read):
    evaluate(Fixed, horizon=20, runs=2, out="paper")
    page = tmp_path / "page.md"
    page.write_text("<!-- table: paper -->\n<!-- end of table -->\n")
    with locked(page, may_read):
        assert_explained(cli("table", "paper", "--into", page), page)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run --policy random --horizon 20 --plot regret.pdf", "regret.pdf"),
        ("sweep --policy random --param horizon --values 10,20", "sweep.png"),
        ("trace random --horizon 20", "trace.png"),
        ("tune --suite suite.toml --into suite.toml", "suite.toml"),
        ("train --steps 1 --out mine.zip", "mine.zip"),
        ("train --steps 1 --out mine.zip", "mine-learning-curve.png"),
        ("reproduce --quick --out .", "findings.md"),
    ],
)
def test_work_that_no_store_keeps_is_refused_before_it_starts(cli, tmp_path, played, command, name):
    path = Folder(tmp_path).write(name, SUITE)
    files = set(tmp_path.iterdir())
    with locked(path):
        done = cli(*command.split())
    assert_explained(done, path)
    assert done.out == ""
    assert played == []
    assert set(tmp_path.iterdir()) == files


def test_a_suite_or_weights_that_were_opened_during_the_work(tmp_path):
    suite = tmp_path / "suite.toml"
    suite.write_text(SUITE)
    with locked(suite), pytest.raises(PermissionError, match=rf"suite\.toml .*{REMEDY}"):
        write_tuned(suite, {"model1": {"fed-ucb-ue": "fed-ucb-ue,confidence_scale=0.5"}})

    weights = tmp_path / "mine.npz"
    weights.write_bytes(b"old")
    with locked(weights), pytest.raises(PermissionError, match=rf"mine\.npz .*{REMEDY}"):
        save_weights(weights, load_weights(ROOT / "policies/zoo/ppo.npz"))
