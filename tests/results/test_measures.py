import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from evaluation import evaluate, load, trace
from helpers import ROOT, Fixed, assert_same
from policies import Policy

SMALL = {"n_agents": 3, "n_arms": 3, "horizon": 50, "runs": 4}
FINALS = ["worst_agent_regret", "uplink_bits", "downlink_bits", "best_arm_found"]


class Split(Policy):
    """Agent 0 pulls arm 0 in the last `late` of 100 rounds, agent 1 always, and agent 2 never."""

    communication = "none"

    def __init__(self, late):
        self.late = late

    def act(self, obs, info):
        return [int(obs["time"][0] < 100 - self.late), 0, 1]


def test_the_built_in_measures_by_hand():
    means = pd.DataFrame([[2, 0]] * 3, ["a", "b", "c"])
    board = evaluate({"five": Split(5), "six": Split(6)}, means=means, horizon=100, runs=2)
    assert board.runs()[FINALS].drop_duplicates().to_numpy().tolist() == [
        [200, 0, 0, 1 / 3],
        [200, 0, 0, 2 / 3],
    ]
    six = board.agents().query("policy == 'six'")
    assert dict(zip(six["label"], six["regret"], strict=True)) == {"a": 188, "b": 0, "c": 200}


@pytest.mark.parametrize("spec", ["fed-ucb-ue", "frugal-ucb", "gossip-ucb"])
@pytest.mark.parametrize("loss", [0, 0.3])
def test_the_measures_are_those_of_the_trace(spec, loss):
    options = {"scenario": "model2", "n_agents": 4, "horizon": 300, "loss": loss}
    board, run = evaluate(spec, runs=1, **options), trace(spec, **options)
    row, is_down = board.runs().iloc[0], run.messages["sender"] == -1
    assert row["downlink_bits"] == run.messages["bits"][is_down].sum()
    assert row["uplink_bits"] == run.messages["bits"][~is_down].sum()
    assert row["worst_agent_regret"] == board.agents()["regret"].max()


def recomputed(run):
    return ((run.counts - 1) * run.gaps).sum()


def pulls_of_arm_1(run):
    return run.counts[:, 1].sum()


def test_a_users_measure_sees_the_finished_run():
    measures = {"again": recomputed, "top": lambda run: run.local_means.max()}
    runs = evaluate(["frugal-ucb", Fixed()], measures=measures, **SMALL).runs()
    np.testing.assert_allclose(runs["again"], runs["regret"])
    assert runs["top"].nunique() == 4


def test_ranking_on_a_measure_has_the_same_statistics():
    policies, options = ["frugal-ucb", "greedy", "random"], SMALL | {"runs": 30}
    usual = evaluate(policies, **options)
    own = evaluate(policies, measures={"again": recomputed}, rank_by="again", **options)
    pd.testing.assert_frame_equal(own.differences(), usual.differences())
    np.testing.assert_allclose(own.summary()["again_low"], usual.summary()["regret_low"])
    for rank_by, first in [("bits", "random"), ("-regret", "random")]:
        assert evaluate(policies, rank_by=rank_by, **options).summary()["policy"][0] == first
    found = evaluate(policies, rank_by="best_arm_found", **options).summary()
    assert found["policy"].iloc[-1] == "random"


@pytest.mark.slow
def test_rank_by_on_the_command_line(cli):
    words = ("--policy", "greedy", "--policy", "random", "--horizon", 30, "--runs", 3)
    assert cli("run", *words, "--out", "kept").status == 0
    ranked = json.loads(cli("report", "kept", "--rank-by", "uplink_bits", "--json").out)
    assert [row["policy"] for row in ranked] == ["random", "greedy"]
    assert "did you mean 'bits'" in cli("run", "--rank-by", "bit").err


@pytest.mark.parametrize(
    ("measures", "cause"),
    [
        ({"regret": recomputed}, "already has a column"),
        ({"x": 3}, "must be a function"),
        ({"x": lambda run: run.counts}, "'x', with seed 0, must return one finite number"),
        ({"x": lambda run: 1 / 0}, "ZeroDivisionError.*test_measures.py"),
        ({"x": lambda run: run.counts.fill(0)}, "read-only"),
        ([recomputed], "must be a dict"),
    ],
)
def test_bad_measures(measures, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate("greedy", measures=measures, workers=1, **SMALL)


def test_measures_are_stored_and_an_edited_one_is_computed_again(tmp_path, played):
    def board(function):
        return evaluate("greedy", measures={"mine": function}, out=tmp_path, **SMALL)

    assert_same(board(recomputed), board(recomputed))
    assert len(played) == 4
    edited = board(pulls_of_arm_1)
    assert len(played) == 8 and (edited.runs()["mine"] % 1 == 0).all()
    assert_same(load(tmp_path), edited)


def format_of(folder):
    with closing(sqlite3.connect(folder / "results.sqlite")) as store:
        return store.execute("PRAGMA user_version").fetchone()[0]


@pytest.fixture
def old_store(tmp_path):
    shutil.copy(ROOT / "tests/data/released-keys/results.sqlite", tmp_path)
    return tmp_path


def test_what_format_1_never_had_is_missing_until_it_is_asked_for(old_store):
    before, runs = (old_store / "results.sqlite").read_bytes(), load(old_store).runs()
    assert runs[FINALS[1:]].isna().all(axis=None) and runs[FINALS[0]].notna().all()
    assert load(old_store, rank_by="uplink_bits").summary()["rank"].isna().all()
    assert (old_store / "results.sqlite").read_bytes() == before
    evaluate("greedy", rank_by="uplink_bits", out=old_store, **SMALL)
    after = load(old_store).runs()
    assert format_of(old_store) == 3 and after["regret"].equals(runs["regret"])
    assert after["uplink_bits"].notna().equals(after["policy"] == "greedy")


KILLED_WHILE_MIGRATING = """
import os, sqlite3, sys
from evaluation.store import schema
store = sqlite3.connect(sys.argv[1])
store.execute("PRAGMA cache_size = 0")  # so that half-done work reaches the file
store.set_trace_callback(lambda statement: sys.argv[2] in statement and os._exit(9))
schema.migrate(store, 1)
"""


@pytest.mark.parametrize("moment", ["CREATE TABLE", "user_version", "COMMIT"])
def test_a_killed_migration_loses_nothing(old_store, moment):
    before = load(old_store)
    words = [sys.executable, "-c", KILLED_WHILE_MIGRATING, old_store / "results.sqlite", moment]
    assert subprocess.run(words).returncode == 9
    assert_same(load(old_store), before)
    assert format_of(old_store) == 1
    evaluate("random", out=old_store, **SMALL)
    assert len(load(old_store).runs()) == len(before.runs()) + 4


def test_the_format_2_store_opens_whole(tmp_path):
    """tests/data/format-2 must never be regenerated."""
    shutil.copy(ROOT / "tests/data/format-2/results.sqlite", tmp_path)
    expected = pd.read_csv(ROOT / "tests/data/format-2/runs.csv")
    pd.testing.assert_frame_equal(load(tmp_path).runs()[expected.columns], expected)
