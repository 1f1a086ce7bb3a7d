from pathlib import Path

import pandas as pd
import pytest

from evaluation import evaluate, load, sweep, tune
from evaluation.run.plan import make_plan
from evaluation.studies.ranges import declared_ranges
from evaluation.suites.reading import load_suite
from evaluation.suites.writing import write_tuned
from fmab_gym._utils.specs import parse_spec
from helpers import Follower
from policies import make_policy

pytestmark = pytest.mark.filterwarnings("ignore:.*(edge of its range|default is kept)")
SUITE = """\
runs = 4
policies = ["fed-ucb-ue", "random"]  # mine

[tuning]
budget = 4
runs = 6

[options]
n_agents = 4
n_arms = 3
horizon = 200

[[scenarios]]
name = "model2"
liars = 1

[[scenarios]]
name = "model1"
upload_cost = 1
"""
MINE = """
from policies import Agent

class Mine(Agent):
    developed_on = "my <own> data"

    def __init__(self, patience=150):
        self.patience = patience

    def tunable(self, problem):
        return {"patience": (3, 200)}

    def act(self, obs, info):
        if obs["time"] < self.patience + self.problem.liars:
            return obs["time"] % 3
        return self.argmax(info["broadcast"]["means"])
"""


@pytest.fixture
def suite(tmp_path):
    (path := tmp_path / "suite.toml").write_text(SUITE)
    return path


@pytest.mark.slow
def test_the_settings_that_tune_writes_give_its_board(suite):
    board = tune(suite=suite, into=suite).board
    written = suite.read_text()
    assert "# mine" in written and 'fed-ucb-ue = "fed-ucb-ue,' in written
    pd.testing.assert_frame_equal(evaluate(suite=suite).runs(), board.runs())
    assert set(evaluate(suite=suite).overall()["policy"]) == {"fed-ucb-ue", "random"}
    tune(suite=suite, into=suite)
    assert suite.read_text() == written


def test_writing_into_a_tuned_table_keeps_its_comments(tmp_path):
    path = tmp_path / "suite.toml"
    path.write_text("""\
policies = ["fed-ucb-ue", "pf-ucb"]
[tuning]
budget = 4
runs = 6

[[scenarios]]
name = "model1"

[scenarios.tuned]
# inside
pf-ucb = "pf-ucb"  # beside

# above the next
[[scenarios]]
name = "model2"
""")
    specs = {"pf-ucb": "pf-ucb,confidence_scale=0.5", "fed-ucb-ue": "fed-ucb-ue"}
    write_tuned(path, {"model1": specs})
    assert all(comment in path.read_text() for comment in ("inside", "beside", "above the next"))
    assert [dict(each.tuned) for each in load_suite(path).scenarios] == [specs, {}]


@pytest.mark.slow
def test_a_newcomer_gets_the_suites_budget_and_is_verified_and_disclosed(suite, cli):
    Path("mine.py").write_text(MINE)
    cli("tune", "--suite", suite, "--policy", "mine.py:Mine", "--out", "mine")
    trials = pd.read_csv("mine/tuning.csv").groupby("scenario")["runs"]
    assert trials.size().tolist() == [5, 5] and trials.max().tolist() == [48, 48]
    assert any("sync_period" in label for label in load("mine").runs()["policy"])
    assert "2 of 2 entries hold" in cli("verify", "mine", "--policy", "mine.py:Mine").out
    table = cli("table", "mine").out
    assert " bits</sub>" in table and "Told the number of liars: mine.py:Mine." in table
    assert r"developed on my \<own\> data: mine.py:Mine." in table


def test_a_larger_budget_is_unranked_and_cannot_be_written(suite):
    summary = tune(suite=suite, scenario="model2", budget=5).board.summary().set_index("policy")
    assert summary["rank"].notna().tolist() == (summary.index == "random").tolist()
    with pytest.raises(ValueError, match="states another budget"):
        tune(suite=suite, budget=5, into=suite)
    with pytest.raises(ValueError, match="must list pf-ucb"):
        tune("pf-ucb", suite=suite, into=suite)
    assert suite.read_text() == SUITE


@pytest.mark.slow
def test_an_entry_with_nothing_to_tune_plays_as_it_is(suite, cli):
    said = cli("tune", "--suite", suite, "--policy", "random", "--out", "plain").err
    assert "nothing to tune" in said
    assert load("plain").summary()["policy"].tolist() == ["random", "random"]


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ('tuned = {pf-ucb = "pf-ucb"}', "unknown field 'pf-ucb'"),
        ('tuned = {fed-ucb-ue = "frugal-ucb"}', "no spec of it"),
        ('tuned = {fed-ucb-ue = "fed-ucb-ue,width=1"}', "width"),
    ],
)
def test_bad_settings(suite, ending, cause):
    suite.write_text(SUITE + ending)
    with pytest.raises(ValueError, match=cause):
        evaluate(suite=suite)


def test_in_tuned_v0_every_entry_that_can_be_tuned_has_a_setting_within_its_ranges():
    chosen = {each.name: each.tuned for each in load_suite("tuned-v0").scenarios}
    for planned in make_plan(None, None, "tuned-v0", 1, 0, {}, as_tuned=False).entries:
        ranges, own = declared_ranges(planned, float("inf")), chosen[planned.scenario.label]
        assert (planned.label in own) == bool(ranges)
        for name, value in parse_spec(own.get(planned.label, planned.label))[1].items():
            assert ranges[name][0] <= value <= ranges[name][1]


def test_those_who_read_the_number_of_liars_or_of_changes_are_said_to(suite):
    names = ["frugal-robust", "fed-mom-ucb", "resilient-ucb", "frugal-drift", "frugal-ucb", "ppo"]
    entries = evaluate(names, "model2", suite=suite, runs=1, changes=1).entries
    told = [[text.split()[-1] for text in each.disclosures if "told" in text] for each in entries]
    assert told == [["liars"]] * 3 + [["changes"], [], []]


def entries_on_model2(policies, **options):
    return evaluate(policies, "model2", suite="tuned-v0", runs=2, **options).entries


@pytest.mark.parametrize(
    "named", ["pf-ucb", make_policy("pf-ucb"), "pf-ucb,phase_scale=0.01,confidence_scale=0.207"]
)
def test_a_policy_that_is_named_on_a_tuned_suite_is_its_tuned_entry(named):
    (entry,) = entries_on_model2(named)
    spec = "pf-ucb,confidence_scale=0.207,phase_scale=0.01"
    assert (entry.policy, entry.name) == (spec, "pf-ucb, tuned")
    assert entry.regret.tolist() == evaluate(spec, "model2", runs=2).runs()["regret"].tolist()


def test_a_tuned_entry_is_known_by_its_policy_and_not_by_its_label():
    renamed, impostor = entries_on_model2({"PF": "pf-ucb", "pf-ucb": "fed1-ucb,sigma=2"})
    assert (renamed.policy, renamed.name) == ("PF", "PF, tuned")
    assert renamed.regret.tolist() == entries_on_model2("pf-ucb")[0].regret.tolist()
    assert impostor.name == "pf-ucb, untuned"


def test_whatever_plays_untuned_is_labelled_so(cli):
    policies = ["fed-ucb-ue,confidence_scale=1", "frugal-drift", Follower, "random", "fed-ucb-ue"]
    entries_on_model2(policies, horizon=50, out="out")
    evaluate("drrb", "model2", runs=2, horizon=50, out="out")  # It does not name the suite.
    board = load("out")
    untuned = ["fed-ucb-ue,confidence_scale=1", "frugal-drift", "Follower", "drrb"]
    names = {f"{name}, untuned" for name in untuned} | {"random", "fed-ucb-ue, tuned"}
    assert {entry.name for entry in board.entries} == names
    assert set(board.summary().query("note.str.contains('played untuned')")["policy"]) == {*untuned}
    table = cli("table", "out").out
    assert "| drrb, untuned |" in table and "Tuned without the horizon given here: fed" in table


@pytest.mark.slow
def test_an_entry_tuned_beyond_the_budget_elsewhere_fails_and_is_unranked(suite, cli, monkeypatch):
    monkeypatch.setattr("evaluation.cli.output.write_report", lambda *_: None)
    Path("mine.py").write_text(MINE)
    tune(suite=suite, scenario="model2", out="board")
    alike = {"n_agents": 4, "n_arms": 3, "horizon": 200, "liars": 1, "runs": 4}
    for folder, budget in (("fair", 4), ("mine", 5)):
        alone = tune({folder: "mine.py:Mine"}, "model2", budget=budget, out=folder, **alike)
        assert alone.board.summary()["rank"].tolist() == [1]
    verify = ("verify", "--policy", "mine.py:Mine", "--suite", suite)
    assert cli(*verify, "fair").status == 0
    status, out, _ = cli(*verify, "mine")
    assert status == 1 and "tuned on 5 points of 4 runs, where the suite has 4 points of 6" in out
    assert cli("merge", "mine", "--out", "board").status == 0
    (unranked,) = load("board").summary().query("rank.isna()")["policy"]
    table = cli("table", "board").out
    assert unranked.startswith("mine") and "Told the number of liars: mine." in table
    assert "Unranked, as it was tuned on 5 points of 4 runs" in table


def test_stores_of_suites_with_different_budgets_do_not_merge(suite):
    evaluate("random", suite=suite, out=suite.with_name("a"))
    suite.write_text(SUITE.replace("budget = 4", "budget = 40"))
    evaluate("greedy", suite=suite, out=suite.with_name("b"))
    with pytest.raises(ValueError, match="another budget for tuning"):
        load([suite.with_name("a"), suite.with_name("b")])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"horizon": 20, "noise": 0.1}, r"other settings than the suite's \(horizon, noise\)"),
        ({"seed": 1}, "another seed"),
        ({"rank_by": "bits"}, "another measure"),
        ({"max_bits": 1e9}, "a limit on bits"),
        ({"policies": {"fed-ucb-ue": "fed-thompson"}}, "another policy under that name"),
        ({"suite": None, "policies": "fed-ucb-ue", "budget": 4, "tuning_runs": 6}, "n_agents"),
    ],
)
def test_winners_found_under_other_settings_are_not_written(suite, change, cause):
    with pytest.raises(ValueError, match=cause):
        tune(**{"suite": suite, "scenario": "model2", "into": suite} | change)
    assert suite.read_text() == SUITE


def test_options_that_change_nothing_do_not_stop_the_writing(suite):
    tune(suite=suite, scenario="model2", into=suite, noise=1.0, runs=2, rank_by="regret")
    assert 'fed-ucb-ue = "fed-ucb-ue' in suite.read_text()


def test_a_sweep_varies_the_tuned_entry_under_its_plain_name():
    swept = sweep("pf-ucb", "model2", suite="tuned-v0", param="sigma", values=[1, 2], runs=2)
    assert swept.table["policy"].tolist() == ["pf-ucb"] * 2 and swept.plot().axes
    assert swept.table["regret"][0] == entries_on_model2("pf-ucb")[0].regret.mean()
