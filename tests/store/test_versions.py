"""A row of a table holds one version of a policy, and an older folder replaces nothing newer."""

from pathlib import Path

import pytest

from evaluation import evaluate, load, tune
from helpers import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*(edge of its range|default is kept|superseded)")
SMALL = {"n_agents": 3, "n_arms": 3, "horizon": 60, "runs": 4}
MINE = """
from pathlib import Path
from policies import Agent

class Mine(Agent):
    def __init__(self, confidence_scale=2.0):
        self.confidence_scale = confidence_scale

    def reset(self):
        self.factor = float(Path("factor.txt").read_text())

    def act(self, obs, info):
        bonus = self.factor * self.confidence_scale / obs["counts"] ** {power}
        return self.argmax(info["broadcast"]["means"] + bonus)
"""


@pytest.fixture(autouse=True)
def mine(cli, monkeypatch):
    monkeypatch.setattr("evaluation.cli.output.write_report", lambda *_: None)
    Path("mine.py").write_text(MINE.format(power=0.5))
    Path("factor.txt").write_text("1")


def edit_the_code():
    Path("mine.py").write_text(MINE.format(power=0.1))


def edit_a_file_that_it_reads():
    Path("factor.txt").write_text("30")


def play(scenarios, out):
    return evaluate("mine.py:Mine", scenarios, out=out, **SMALL)


def search(scenarios, out):
    return tune("mine.py:Mine", scenarios, budget=4, out=out, **SMALL).board


def rows(folder):
    board = load(folder)
    return {entry.scenario.label: entry.name.removeprefix("mine.py:") for entry in board.entries}


@pytest.mark.slow
@pytest.mark.parametrize("edit", [edit_the_code, edit_a_file_that_it_reads])
@pytest.mark.parametrize(("run", "name"), [(play, "Mine"), (search, "Mine, tuned")])
def test_a_row_holds_one_version_of_a_policy(cli, edit, run, name):
    run("model2", "out")
    run("model1", "out")
    assert rows("out") == {"model1": name, "model2": name}
    edit()
    for _ in range(2):
        run("model2", "out")
    assert rows("out") == {"model1": f"{name} [earlier 1]", "model2": name}
    assert "has an earlier version of its policy" in cli("table", "out").out
    assert "an earlier version" in load("out").summary()["note"][0]
    run("model1", "out")
    assert rows("out") == {"model1": name, "model2": name}


@pytest.mark.slow
def test_an_older_search_is_not_merged_over_a_newer_one(cli):
    old = search("model2", "old")
    edit_the_code()
    new = search("model2", "new")
    assert old.entries[0].policy != new.entries[0].policy
    status, _, err = cli("merge", "old", "--out", "new")
    assert status == 2 and "another policy, version or search" in err
    assert_same(load("new"), new)


@pytest.mark.parametrize("folders", [["old", "new"], ["new", "old"]])
def test_the_version_that_was_played_later_is_the_current_one_in_any_order(folders):
    play("model1", "old")
    edit_the_code()
    play("model2", "new")
    assert rows(folders) == {"model1": "Mine [earlier 1]", "model2": "Mine"}


@pytest.mark.parametrize("folders", [["old", "new"], ["new", "old"]])
def test_the_name_that_was_given_later_holds_in_any_order(folders):
    evaluate({"draft": "greedy"}, out="old", **SMALL)
    evaluate({"final": "greedy"}, out="new", **SMALL)
    assert load(folders).summary()["policy"].tolist() == ["final"]
