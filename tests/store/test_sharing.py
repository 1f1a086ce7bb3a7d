"""Merging, renaming, verifying and tabulating stores."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from evaluation import evaluate, load
from evaluation.store.schema import CHECKED_COLUMNS, with_checksum
from helpers import ROOT, Fixed, assert_same
from policies import Agent

SMALL = {"n_agents": 3, "n_arms": 3, "horizon": 50, "runs": 4}
MINE = "import policies\nclass Mine(policies.Policy):\n def act(self, o, i): return [{}] * 3"


@pytest.fixture(autouse=True)
def no_reports(monkeypatch):
    monkeypatch.setattr("evaluation.cli.output.write_report", lambda *_: None)


def forge(folder, table, change):
    """Rewrite a table's rows, with checksums to match."""
    columns = CHECKED_COLUMNS[table]
    with closing(sqlite3.connect(f"{folder}/results.sqlite")) as store, store:
        rows = [
            with_checksum(*change(*row)) for row in store.execute(f"SELECT {columns} FROM {table}")
        ]
        store.execute(f"DELETE FROM {table}")
        slots = ", ".join("?" * len(rows[0]))
        store.executemany(f"INSERT INTO {table} ({columns}, checksum) VALUES ({slots})", rows)


def swap_seeds(scenario, policy, seed, regret, data):
    return scenario, policy, seed ^ 1, regret, data


def test_merging_keeps_each_run_once(cli):
    evaluate(["greedy", "random"], out="a", **SMALL)
    evaluate(["random", "fed-ucb-ue"], out="b", **SMALL | {"runs": 6})
    for _ in range(2):
        assert cli("merge", "a", "b", "--out", "c").status == 0
    counts = load("c").runs().groupby("policy", sort=False).size().to_dict()
    assert counts == {"greedy": 4, "random": 6, "fed-ucb-ue": 6}
    assert_same(load(["a", "b"]), load("c"))


def test_a_released_store_merges_with_a_new_one(cli):
    shutil.copytree(ROOT / "tests/data/released-keys", "old")
    evaluate("greedy", out="new", **SMALL | {"runs": 5})
    assert len(load(["old", "new"]).runs()) == len(load("old").runs()) + 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make_other", "cause"),
    [
        (lambda: evaluate("greedy", out="b", **SMALL | {"horizon": 51}), "other settings"),
        (lambda: evaluate("greedy", out="b", seed=1, **SMALL), "another root seed"),
        (lambda: evaluate({"greedy": Fixed()}, out="b", **SMALL), "another policy"),
        (lambda: forge(shutil.copytree("a", "b"), "runs", swap_seeds), "another result"),
    ],
)
def test_a_conflict_is_an_error_that_loses_nothing(cli, make_other, cause):
    before = evaluate("greedy", out="a", **SMALL)
    make_other()
    for out in ("a", "c"):
        status, _, err = cli("merge", "a", "b", "--out", out)
        assert status == 2 and cause in err
    assert_same(load("a"), before)
    assert not Path("c").exists()


def test_the_same_policy_under_a_new_name_is_renamed(tmp_path, played):
    evaluate({"draft": Fixed(), "greedy": "greedy"}, out=tmp_path, **SMALL)
    evaluate({"ours": Fixed()}, out=tmp_path, **SMALL)
    assert sorted(load(tmp_path).summary()["policy"]) == ["greedy", "ours"] and len(played) == 8


def test_verify_replays_the_zoo_and_outside_entries(cli):
    Path("mine.py").write_text(MINE.format(0))
    scenarios = {"lossy": {"scenario": "linear,gap=0.3", "loss": 0.1}, "plain": "model2"}
    evaluate(["pf-ucb,enhanced=true", "mine.py:Mine"], scenarios, out="a", **SMALL)
    status, out, _ = cli("verify", "a")
    assert status == 3 and "2 of 3 entries hold" in out and "give Mine with --policy" in out
    assert cli("verify", "a", "--policy", "mine.py:Mine").status == 0
    Path("mine.py").write_text(MINE.format("0 + 1"))
    status, out, _ = cli("verify", "a", "--policy", "mine.py:Mine")
    assert status == 1 and "a replay of seed" in out


def longer_horizon(*row):
    details = json.loads(row[-1])
    details["settings"]["horizon"] = 500
    return *row[:-1], json.dumps(details)


@pytest.mark.parametrize(("table", "change"), [("runs", swap_seeds), ("entries", longer_horizon)])
def test_verify_does_not_pass_a_forged_store(cli, table, change):
    evaluate("fed-ucb-ue", out="a", **SMALL)
    forge("a", table, change)
    status, out, _ = cli("verify", "a")
    assert status in (1, 3) and "0 of 1 entries hold" in out


def test_a_pages_table_is_written_from_a_store(cli):
    evaluate({"bad": Fixed(0), "good": Fixed(1)}, means=[[0, 1]], horizon=9, runs=3, out="mine")
    Path("page.md").write_text("before\n<!-- table: mine -->\nstale\n<!-- end of table -->\nafter")
    assert cli("table", "mine", "--into", "page.md", "--no-intervals").status == 0
    page = Path("page.md").read_text("utf-8")
    assert "| good | **0** |\n| bad | 9.00 |" in page and "stale" not in page
    assert page.startswith("before\n") and page.endswith("\nafter")
    assert "\\toprule" in cli("table", "mine", "--latex").out


class Unchecked(Agent):
    def reset(self):
        np.random.seed(0)  # noqa: NPY002

    def act(self, obs, info):
        return np.random.randint(3)  # noqa: NPY002


def test_a_table_keeps_the_boards_marks_and_warnings(cli):
    scenarios = {"a": "linear,gap=2", "b": "linear,gap=3"}
    evaluate(["fed-ucb-ue", Unchecked], scenarios, out="out", **SMALL)
    evaluate("random", scenarios, out="out", **SMALL | {"runs": 6})
    with closing(sqlite3.connect("out/results.sqlite")) as store, store:
        store.execute("DELETE FROM runs WHERE seed = 5")
    for table in (cli("table", "out").out, cli("table", "out", "--latex").out):
        (row,) = (line for line in table.splitlines() if line.lstrip("| ").startswith("Unchecked"))
        assert row.count("?") == 2 and "? is unchecked" in table
        assert "a has unequal runs, whose means cannot be compared: of 5, fed" in table
        assert "random on b is partial, with 5 of its 6 runs" in table
    assert re.search(r"\d\?  Unchecked", repr(load("out")).partition("Overall")[2])
