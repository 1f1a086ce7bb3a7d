"""Tracks, scores and shipped runs, on a small suite that stands in for the published one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evaluation import evaluate, leaderboard, load, tune
from evaluation.studies.publishing import rebuild
from helpers import Follower, needs_tex, typeset

pytestmark = pytest.mark.filterwarnings("ignore:.*(edge of its range|default is kept)")
SUITE = """\
runs = 40
seed = 5
policies = ["fed-ucb-ue", "pf-ucb", "greedy", "central-ucb"]

[tuning]
budget = 3
runs = 4

[tuning.space]
fed-ucb-ue = { confidence_scale = [0.2, 0.4] }

[options]
n_agents = 3
n_arms = 4
horizon = 150
warm_start = false

[[scenarios]]
name = "model1"
track = "free"
anchor = "fed-ucb-ue"
space = { fed-ucb-ue = { underexplored = ["scaled", "lag"] } }
[scenarios.tuned]
fed-ucb-ue = "fed-ucb-ue,confidence_scale=0.3"
pf-ucb = "pf-ucb,confidence_scale=0.2"
central-ucb = "central-ucb"

[[scenarios]]
name = "dear"
scenario = "model2"
upload_cost = 0.5
track = "free"
anchor = "pf-ucb"
[scenarios.tuned]
fed-ucb-ue = "fed-ucb-ue"
pf-ucb = "pf-ucb,confidence_scale=0.1"
greedy = "greedy,sync_period=30"
central-ucb = "central-ucb"

[[scenarios]]
name = "bernoulli"
track = "other"
anchor = "greedy"
policies = ["greedy", "random"]
"""
MINE = """
from policies import Agent

class Mine(Agent):
    def __init__(self, patience=20):
        self.patience = patience

    def tunable(self, problem):
        return {"patience": (10, 100)}

    def act(self, obs, info):
        if obs["time"] < self.patience:
            return obs["time"] % self.problem.n_arms
        return self.argmax(info["broadcast"]["means"])
"""
FREE = {"suite": "tuned-v1", "track": "free"}
RIVALS = {"fed-ucb-ue", "pf-ucb", "greedy"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suites").resolve()
    (folder / "tuned-v1.toml").write_text(SUITE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("evaluation.suites.reading._FOLDER", folder)
        list(rebuild("tuned-v1", None, folder / "runs", workers=1))
    return folder


@pytest.fixture(autouse=True)
def suites(built, tmp_path, monkeypatch):
    folder = shutil.copytree(built, tmp_path.resolve() / "suites")
    monkeypatch.setattr("evaluation.suites.reading._FOLDER", folder)
    return folder


@pytest.fixture
def whole(suites):
    """The same board as the published one, from whole runs."""
    return load([suites / "runs/free", suites / "runs/other"])


def edit(suites, old, new):
    assert old in SUITE
    (suites / "tuned-v1.toml").write_text(SUITE.replace(old, new))


@pytest.mark.slow
def test_the_shipped_board_has_the_numbers_of_the_played_one(whole, played):
    shipped = leaderboard()
    pd.testing.assert_frame_equal(shipped.runs(), whole.runs(), rtol=1e-9, atol=0)
    # A difference and its p-value magnify the runs' rounding.
    for table in ("summary", "differences", "scores", "agents", "overall"):
        own, theirs = getattr(shipped, table)(), getattr(whole, table)()
        pd.testing.assert_frame_equal(own, theirs, rtol=1e-6, atol=0)
    pd.testing.assert_frame_equal(shipped.curves(), whole.curves(), rtol=1e-3, atol=0)
    assert shipped.runs()["bits"].equals(whole.runs()["bits"])
    assert str(shipped) == str(whole) and shipped.latex() == whole.latex()
    assert not played


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [None, "regret", "total_regret", "bits", "communication", "spread", "agents"]
)
def test_the_shipped_board_draws_what_the_played_one_does(whole, kind):
    figures = [board.plot(kind, scenario="dear", bound=True) for board in (leaderboard(), whole)]
    shipped, played = (figure.axes[0].lines for figure in figures)
    assert len(shipped) == len(played) >= 4
    for one, other in zip(shipped, played, strict=True):
        np.testing.assert_allclose(one.get_xydata(), other.get_xydata(), rtol=1e-3)


@pytest.mark.slow
def test_a_score_is_the_geometric_mean_of_ratios_to_the_anchors():
    board = leaderboard("free")
    runs = board.runs()
    runs["name"] = runs["policy"].str.partition(",")[0]
    totals = runs.pivot(index="run", columns=["scenario", "name"], values="total_regret")
    anchors = totals[[("model1", "fed-ucb-ue"), ("dear", "pf-ucb")]].to_numpy()
    scores = board.scores()
    assert list(scores.columns) == ["track", "policy", "score", "score_low", "score_high"]
    assert set(scores["policy"]) == RIVALS and scores["score"].is_monotonic_increasing
    for row in scores.itertuples():
        own = totals[[("model1", row.policy), ("dear", row.policy)]].to_numpy()

        def score(rows, own=own):
            return stats.gmean(own[rows].mean(axis=0) / anchors[rows].mean(axis=0))

        assert row.score == pytest.approx(score(np.arange(40)))
        theirs = stats.bootstrap((np.arange(40),), score, n_resamples=2000, random_state=0)
        width = np.ptp(theirs.confidence_interval)
        ends = row.score_low, row.score_high
        assert ends == pytest.approx(tuple(theirs.confidence_interval), abs=0.15 * width)
    assert leaderboard("other").scores().iloc[0].tolist() == ["other", "greedy", 1, 1, 1]


def test_only_the_newcomer_plays_and_it_changes_no_other_score(played):
    board = evaluate(Follower, **FREE)
    assert {label for label, _ in played} == {"Follower"}
    scores = board.scores()
    rivals = scores[scores["policy"] != "Follower, untuned"].reset_index(drop=True)
    assert len(rivals) == len(scores) - 1
    pd.testing.assert_frame_equal(rivals, leaderboard("free").scores())


def test_a_part_of_a_track_has_no_score():
    board = evaluate(Follower, "dear", **FREE)
    assert board.scores().empty and len(board.versus("Follower")) == 3
    assert "no scores on the track free, since it also has model1" in str(board)


def test_a_policy_that_missed_a_scenario_has_no_score(tmp_path):
    evaluate(Follower, out=tmp_path / "out", **FREE)
    evaluate("random", "dear", out=tmp_path / "out", **FREE)
    board = load(tmp_path / "out")
    assert set(board.scores()["policy"]) == {*RIVALS, "Follower, untuned"}
    assert "missed one of the scenarios, so they have no score: random." in str(board)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", [{"seed": 6}, {"horizon": 100}, {"runs": 41}, {"measures": {"one": lambda run: 1}}]
)
def test_where_the_shipped_runs_do_not_apply_the_tuned_rivals_play(change, played, tmp_path):
    board = evaluate(Follower, out=tmp_path / "out", **FREE | change)
    assert {"fed-ucb-ue,confidence_scale=0.3", "greedy,sync_period=30"} < {p for p, _ in played}
    assert len(played) == len(board.runs()) and "were played here" in board.notes[0]
    assert set(board.scores()["policy"]) == {*RIVALS, "Follower, untuned"}
    pd.testing.assert_frame_equal(load(tmp_path / "out").scores(), board.scores())


def test_fewer_runs_and_the_suites_own_options_still_use_the_shipped_runs(whole, played):
    board = evaluate(Follower, runs=7, horizon=150, seed=5, **FREE)
    assert len(played) == 2 * 7 and set(board.summary()["runs"]) == {7}
    assert "their curves" in board.notes[0]
    first_runs = whole.runs().query("policy == 'fed-ucb-ue' and run < 7")["regret"]
    shipped = board.runs().query("policy == 'fed-ucb-ue'")["regret"]
    np.testing.assert_allclose(shipped, first_runs, rtol=1e-9)


def test_a_copy_of_a_published_policy_does_not_differ_from_its_shipped_runs():
    pairs = evaluate({"Copy": "pf-ucb"}, **FREE).versus("Copy")
    copies = pairs[pairs["other"].str.startswith("pf-ucb")]
    assert len(copies) == 2 and not copies["separated"].any()
    assert set(copies["difference"]) == {0}


def test_with_no_policy_nothing_plays_unless_the_runs_are_to_be_kept(played, tmp_path):
    assert str(evaluate(suite="tuned-v1")) == str(leaderboard()) and not played
    evaluate(suite="tuned-v1", track="other", out=tmp_path / "out")
    assert len(played) == len(load(tmp_path / "out").runs()) == 80


def test_a_published_policy_that_is_named_plays_in_its_own_place(played):
    board = evaluate("pf-ucb", **FREE)
    assert len(played) == 80 and len(board.entries) == 8
    pd.testing.assert_frame_equal(board.scores(), leaderboard("free").scores())


@pytest.mark.slow
@pytest.mark.parametrize("seed", [5, 6])
def test_a_newcomer_cannot_take_an_anchors_place_by_its_name(seed, tmp_path):
    board = evaluate({"fed-ucb-ue": Follower}, seed=seed, out=tmp_path / "out", **FREE)
    expected = evaluate(seed=seed, **FREE).scores().set_index("policy")["score"]
    for each in (board, load(tmp_path / "out")):
        scores = each.scores().set_index("policy")["score"]
        assert scores["fed-ucb-ue (published)"] == pytest.approx(expected["fed-ucb-ue"])
        assert scores["pf-ucb"] == pytest.approx(expected["pf-ucb"]) and len(scores) == 4


def test_tuning_a_published_policy_again_leaves_the_anchor_as_it_is():
    tuning = tune("fed-ucb-ue", **FREE)
    trials = tuning.trials[~tuning.trials["default"]].groupby("scenario")
    assert trials["confidence_scale"].min().min() >= 0.2
    assert trials["confidence_scale"].max().max() <= 0.4
    assert trials["underexplored"].nunique().to_dict() == {"dear": 0, "model1": 2}
    scores = tuning.board.scores().set_index("policy")["score"]
    published = leaderboard("free").scores().set_index("policy")["score"]
    assert scores["fed-ucb-ue (published)"] == published["fed-ucb-ue"] != scores["fed-ucb-ue"]


@pytest.mark.slow
def test_one_command_takes_a_newcomer_from_a_file_to_its_tables(cli, played):
    Path("mine.py").write_text(MINE)
    flags = "--suite", "tuned-v1", "--track", "free", "--policy", "mine.py:Mine"
    status, out, _ = cli("tune", *flags, "--out", "mine")
    assert status == 0 and all(label.startswith("mine.py:Mine") for label, _ in played)
    board = load("mine")
    assert out.strip() == str(board)
    assert set(board.scores()["policy"]) == {*RIVALS, "mine.py:Mine"}
    page = Path("mine/report.html").read_text("utf-8")
    for text in (out, page):
        assert "Scores on the track free" in text and "of mine.py:Mine, less each other" in text
    assert len(pd.read_csv("mine/scores.csv")) == 4

    means, settings = cli("table", "mine").out.split("| policy | scenario | tuned to |")
    assert means.startswith("| policy | score |") and "=" not in means
    assert means.count("\n| greedy |") == 1 and r"| greedy | dear | sync\_period=30 |" in settings
    assert cli("table", "mine", "--versus", "mine.py:Mine").out.count("\n| dear |") == 3
    assert "2 of 2 entries hold" in cli("verify", "mine", *flags).out
    assert cli("merge", "mine", "--out", "both").out == out


@needs_tex
def test_each_track_is_typeset_apart_with_a_label_of_its_own(tmp_path):
    board = leaderboard()
    names = {"pf-ucb": r"PF-UCB, $\alpha = 0$"}
    tables = board.latex(label="t", names=names) + board.latex(versus="pf-ucb", names=names)
    for label in ("t:free", "t:free:settings", "t:other"):
        assert tables.count(rf"\label{{{label}}}") == 1
    assert r"\$" not in tables
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}"
        r"\end{document}"
    )
    assert typeset(tmp_path, "paper") == []


@pytest.mark.slow
def test_the_command_prints_the_board_and_rebuilds_the_same_files(cli, suites):
    assert cli("leaderboard").out.strip() == str(leaderboard())
    records = json.loads(cli("leaderboard", "--track", "other", "--json").out)
    assert [record["policy"] for record in records] == ["greedy", "random"]
    before = (path := suites / "tuned-v1/free.zip").read_bytes()
    path.write_bytes(before[:-200])
    assert "cannot read the published runs" in cli("leaderboard").err
    assert cli("leaderboard", "--rebuild", "anew", "--track", "free", "--out", "out").status == 0
    assert path.read_bytes() == before and Path("out/report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("horizon = 150", "horizon = 151", "other settings"),
        ("seed = 5", "seed = 6", "seeds are not the suite's"),
        ('anchor = "pf-ucb"', 'anchor = "greedy"', "another anchor"),
        ("confidence_scale=0.1", "confidence_scale=0.11", "ships no runs of it"),
    ],
)
def test_verify_finds_runs_that_are_no_longer_the_suites(cli, suites, old, new, cause):
    assert "10 of 10 entries hold" in cli("verify", "--suite", "tuned-v1", "--runs", 2).out
    edit(suites, old, new)
    status, out, _ = cli("verify", "--suite", "tuned-v1", "--runs", 2)
    assert status == 1 and cause in out


def test_verify_finds_a_change_that_only_a_replay_shows(cli, monkeypatch):
    monkeypatch.setattr("evaluation.results.measures._simple_regret", lambda *_: 123.0)
    status, out, _ = cli("verify", "--suite", "tuned-v1", "--track", "other")
    assert status == 1 and "has simple_regret 123, not" in out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("leaderboard --track fre", "unknown track 'fre'"),
        ("run --track free", "a track is part of a suite"),
        ("run --suite tuned-v1 --track other --scenario dear", "unknown scenario of this track"),
        ("verify", "give a folder to verify"),
        ("verify --suite tuned-v1 --horizon 5", "verified as they are"),
        ("verify --suite plain.toml", "ships no runs"),
        ("run --suite plain.toml --track free", "this suite has no tracks"),
    ],
)
def test_a_mistake_is_named(cli, words, cause):
    Path("plain.toml").write_text('scenarios = ["model1"]')
    status, _, err = cli(*words.split())
    assert status == 2 and cause in err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('anchor = "pf-ucb"', 'anchor = "pf"', "unknown anchor 'pf'"),
        ('track = "other"\n', "", "give its scenario a track"),
        ('name = "dear"\n', "", "needs a name"),
        ('track = "other"', "track = 3", "track must be text"),
        ("fed-ucb-ue = { conf", "fed-ucb = { conf", "unknown field 'fed-ucb' in a space"),
        ("{ confidence_scale = [0.2, 0.4] }", "[0.2, 0.4]", "must be a table such as"),
        ("confidence_scale = [", "width = [", "unknown parameter 'width'"),
    ],
)
def test_a_mistake_in_a_suites_file_is_named(suites, old, new, cause):
    edit(suites, old, new)
    with pytest.raises(ValueError, match=cause):
        tune(suite="tuned-v1")
