"""tests/data/release-0.2.0 was written by that release, and must never be regenerated.

Its keys leave out `server` and `lower_is_better`, and only its commands tell how it was tuned.
"""

import shutil

import pandas as pd
import pytest

from evaluation import evaluate, load, tune
from helpers import ROOT, assert_same

SAMPLE = ROOT / "tests/data/release-0.2.0"
SMALL = {"n_agents": 4, "n_arms": 3, "horizon": 20}
RING = {"scenario": "model2", "graph": "ring"}
RINGS = {"server": RING, "no server": RING | {"server": False}}


@pytest.fixture(autouse=True)
def old_store(cli, monkeypatch):
    monkeypatch.setattr("evaluation.cli.output.write_report", lambda *_: None)
    shutil.copytree(SAMPLE, "old")


def test_it_opens_whole_and_runs_that_may_be_another_scenarios_are_unranked(cli):
    expected = pd.read_csv(SAMPLE / "runs.csv")
    assert cli("merge", "old", "--out", "copy").status == 0
    for board in (load("old"), load("copy")):
        pd.testing.assert_frame_equal(board.runs()[expected.columns], expected)
        summary = board.summary()
        unranked = summary[summary["rank"].isna()]
        assert unranked["policy"].tolist() == ["ppo-talk"] * 2
        assert unranked["note"].str.contains("a scenario that differs in server").all()
        assert "lower is better" in repr(board)


def test_only_runs_that_cannot_have_been_confused_are_reused(played):
    request = {"policies": ["ppo-talk", "local-ucb"], "scenario": RINGS, "runs": 2} | SMALL
    board = evaluate(out="old", **request)
    assert sorted(played) == [("ppo-talk", 0)] * 2 + [("ppo-talk", 1)] * 2
    assert board.runs()["regret"].tolist() == evaluate(**request).runs()["regret"].tolist()
    assert load("old").summary()["rank"].notna().all()


def test_it_gains_runs_and_merges_with_a_new_store_that_has_no_server(cli):
    request = {"scenario": {"no server": RINGS["no server"]}} | SMALL
    evaluate("local-ucb", runs=3, out="old", **request)
    new = evaluate(["local-ucb", "random"], runs=4, out="new", **request)
    assert cli("merge", "new", "--out", "old").status == 0
    runs = load("old").runs().query("scenario == 'no server' and policy != 'ppo-talk'")
    assert runs["regret"].tolist() == new.runs()["regret"].tolist()
    assert_same(load("old"), load(["old", "new"]))


def test_it_verifies_apart_from_the_corrected_policy(cli):
    status, out, _ = cli("verify", "old")
    assert status == 3 and "4 of 6 entries hold" in out
    assert out.count("has been corrected since") == 2


@pytest.mark.filterwarnings("ignore:.*(edge of its range|default is kept)")
def test_its_tuning_is_held_to_a_suites_budget(tmp_path):
    options = "\n".join(f"{key} = {value}" for key, value in SMALL.items())
    suite = (
        f'scenarios = [{{name = "model1"}}]\n[tuning]\nbudget = 3\nruns = 1\n[options]\n{options}'
    )
    (tmp_path / "suite.toml").write_text(suite)
    tune("local-ucb", suite="suite.toml", runs=2, out="new")
    summary = load(["old", "new"]).summary().query("scenario == 'model1'")
    (note,) = summary[summary["rank"].isna()]["note"]
    assert "tuned on 4 points of 1 runs, where the suite has 3 points" in note
