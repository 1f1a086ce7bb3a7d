"""No file of the user's is lost, and what is written is what the user wrote."""

import os
import sqlite3

import numpy as np
import pytest

from evaluation import evaluate, load
from evaluation.report.folder import Folder
from evaluation.report.tables import as_csv
from evaluation.run.provenance import command_for
from helpers import ROOT, Fixed
from policies.learning.weights import load_weights, save_weights

TINY = ("--policy", "random", "--horizon", 20, "--runs", 2)
MARKS = b"<!-- table: paper -->\r\n<!-- end of table -->\r\n"


@pytest.mark.slow
def test_a_report_leaves_the_users_files_alone(cli, tmp_path):
    own = [tmp_path / "paper" / name for name in ("references.bib", "figures/model1-regret.pdf")]
    own += [tmp_path / "paper" / name for name in (".lock", "results.draft")]
    own[1].parent.mkdir(parents=True)
    for path in own:
        path.write_text("mine")
    done = cli("run", *TINY, "--out", "paper")
    assert done.status == 0 and "see references.fmab.bib" in done.err
    assert [path.read_text() for path in own] == ["mine"] * 4
    assert (tmp_path / "paper/figures/model1-regret.fmab.pdf").read_bytes().startswith(b"%PDF")


def test_our_files_are_replaced_until_they_are_edited(tmp_path):
    for text in ("first", "second"):
        assert Folder(tmp_path).write("table.tex", text).read_text() == text
    (tmp_path / "table.tex").write_text("edited")
    for text in ("third", "fourth"):
        with pytest.warns(UserWarning, match="left alone"):
            Folder(tmp_path).write("table.tex", text)
    found = {path.name: path.read_text() for path in tmp_path.glob("table*")}
    assert found == {"table.tex": "edited", "table.fmab.tex": "fourth"}


def test_a_report_with_no_list_of_files_is_replaced_but_for_what_was_edited(tmp_path):
    ages = {"leaderboard.csv": 101, "report.html": 100, "references.bib": 50}
    for name, age in ages.items():
        (tmp_path / name).write_text("<title>fmab-gym leaderboard</title>")
        os.utime(tmp_path / name, (1e9 - age,) * 2)
    folder = Folder(tmp_path)
    with pytest.warns(UserWarning, match="references.bib"):
        written = [folder.write(name, "new").name for name in ages]
    assert written == ["leaderboard.csv", "report.html", "references.fmab.bib"]


@pytest.fixture
def full_disk(monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    return lambda: monkeypatch.setattr(os, "fsync", fail)


def test_a_table_changes_only_its_own_lines_or_nothing(cli, tmp_path, full_disk):
    evaluate(Fixed, horizon=20, runs=2, out="paper")
    page, rest = tmp_path / "page.md", b"caf\xe9\r\nmixed\n"
    page.write_bytes(b"\xef\xbb\xbf" + MARKS + rest)
    assert cli("table", "paper", "--into", page).status == 0
    text = page.read_bytes()
    assert text.startswith(b"\xef\xbb\xbf<!--") and text.endswith(rest) and b"Fixed" in text
    assert text.count(b"\n") == text.count(b"\r\n") + 1
    page.write_bytes(MARKS)
    full_disk()
    done = cli("table", "paper", "--into", page)
    assert done.status == 2 and "page.md" in done.err and page.read_bytes() == MARKS
    assert sorted(path.name for path in tmp_path.iterdir()) == ["page.md", "paper"]


def test_weights_survive_a_failed_write(tmp_path, full_disk):
    path = tmp_path / "mine.npz"
    path.write_bytes(b"old")
    full_disk()
    with pytest.raises(OSError, match="No space"):
        save_weights(path, load_weights(ROOT / "policies/zoo/ppo.npz"))
    assert path.read_bytes() == b"old"


def test_names_stay_text_in_csv_and_latex():
    board = evaluate({"a--b ?`": Fixed}, runs=2, horizon=20, measures={"=1+1": lambda run: 1})
    assert ",'=1+1," in as_csv(board.summary()).splitlines()[0]
    assert "a-{}-b ?{}`" in board.latex()


def test_numpys_numbers_are_numbers_in_a_command():
    given = {"n_agents": np.int64(3), "loss": np.float64(0.5), "warm_start": np.False_}
    assert command_for("run", "", given) == "fmab run --n-agents 3 --loss 0.5 --no-warm-start"
    given = {"policies": [Fixed(np.int64(1))], "means": np.eye(2, dtype=int)}
    call = "evaluation.evaluate(policies=[Fixed(arm=1)], means=[[1, 0], [0, 1]])"
    assert command_for("run", "evaluate", given) == call


@pytest.mark.parametrize("shape", [(1100, 1000), (1100, 2)])
def test_a_large_instance_or_matrix_of_weights_fits_sqlites_limit(tmp_path, monkeypatch, shape):
    def connect(*arguments, real=sqlite3.connect, **options):
        connection = real(*arguments, **options)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10**6)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect)
    rng = np.random.default_rng(0)
    options = {"means": rng.random(shape), "weights": rng.random((1100, 1100)), "horizon": 2}
    board = evaluate("random", runs=1, out=tmp_path, **options)
    assert load(tmp_path).runs().equals(board.runs())
