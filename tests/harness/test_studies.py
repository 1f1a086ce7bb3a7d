import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evaluation import evaluate, load, sweep, tune
from evaluation.running import scheduling
from evaluation.studies import reproduction
from evaluation.studies.claims import comparison, conjecture, log_regret, personalization
from fmab_gym.options.setting import make_setting
from helpers import play
from policies import Policy

SMALL = {"n_agents": 3, "n_arms": 3, "horizon": 100}


class Dial(Policy):
    """Pulls the worse arm for longer the further `setting` is from 0.3."""

    def __init__(self, setting=1.0):
        self.setting = setting

    def act(self, obs, info):
        return [int(obs["time"][0] < 20 * abs(np.log(self.setting / 0.3)))]


@pytest.mark.filterwarnings("ignore:the instance is fixed")
def test_tuning_finds_a_known_optimum_and_warns_at_an_edge():
    options = {"param": "setting", "means": [[1, 0]], "horizon": 100, "runs": 2}
    (best,) = tune(Dial, **options).best.itertuples()
    assert best.value == pytest.approx(0.3, rel=0.15) and not best.at_edge
    with pytest.warns(UserWarning, match="edge of its range"):
        assert tune(Dial, low=1, high=5, **options).best["value"].tolist() == [1]


@pytest.mark.filterwarnings("ignore:.*edge of its range")
def test_tuning_gives_equal_budgets_on_instances_that_are_never_reported(monkeypatch):
    seeds, real = set(), scheduling.play_runs
    monkeypatch.setattr(
        scheduling,
        "play_runs",
        lambda *a: seeds.update((len(a[3]) > 1, s) for s in a[4]) or real(*a),
    )
    tuning = tune(["fed-ucb-ue", "pf-ucb"], budget=7, runs=5, tuning_runs=8, **SMALL)
    assert tuning.trials.groupby("policy")["runs"].sum().tolist() == [56, 56]
    reported, searched = ({seed for kept, seed in seeds if kept == flag} for flag in (True, False))
    assert reported == set(range(5)) and len(searched) == 8 and not reported & searched
    again = evaluate(list(tuning.board.runs()["policy"].unique()), runs=5, **SMALL)
    pd.testing.assert_frame_equal(tuning.board.runs(), again.runs())


@pytest.mark.parametrize(
    ("param", "value", "direct"),
    [
        ("E", 20, {"sync_period": 20}),
        ("n_agents", 6, {"n_agents": 6}),
        ("alpha", 0.5, {"alpha": 0.5}),
        ("heterogeneity", 3, {"scenario": "model1,heterogeneity=3"}),
        ("confidence_scale", 0.5, {"policies": "fed-ucb-ue,confidence_scale=0.5"}),
    ],
)
def test_a_sweeps_point_equals_a_direct_run(param, value, direct):
    table = sweep(["fed-ucb-ue", "greedy"], param=param, values=[1, value], runs=3, **SMALL).table
    expected = evaluate(runs=3, **{"policies": "fed-ucb-ue"} | SMALL | direct).summary().iloc[0]
    assert len(table) == 4 and table.loc[1, "value"] == value
    assert table.loc[1, ["regret", "syncs"]].tolist() == expected[["regret", "syncs"]].tolist()


def test_the_sweep_and_tune_commands(cli):
    tiny = ("--policy", "gossip-ucb", "--horizon", 30, "--runs", 3)
    swept = cli(
        "sweep", "--param", "graph", "--values", "ring,erdos-renyi,p=0.5,star", *tiny, "--json"
    )
    assert [row["value"] for row in json.loads(swept.out)] == ["ring", "erdos-renyi,p=0.5", "star"]
    assert "confidence_scale=" in cli("tune", *tiny, "--budget", 4, "--out", "tuned").out
    assert len(pd.read_csv("tuned/tuning.csv")) == 4
    assert Path("sweep.png").exists() and Path("tuned/tuning.pdf").exists()


def test_the_lag_sum_equals_a_count_from_the_gymnasium_loop():
    options = {"scenario": "conjecture", "instance_seed": 1, "horizon": 2001}
    actions, _, _ = play("fed-ucb-ue", 4, **options)
    counts = 1 + np.eye(5, dtype=int)[actions].cumsum(axis=0)
    expected = (counts < counts.max(axis=1, keepdims=True) / 2 - 1).mean(axis=1).cumsum(axis=0)
    ends = np.array([1, 10, 500, 2000])
    assert expected[-1].any()
    np.testing.assert_allclose(
        conjecture.lag_sums(make_setting(**options), "scaled", 4, ends), expected[ends - 1]
    )


def test_each_verdict_can_go_each_way():
    wobble = np.random.default_rng(0).normal(1, 0.05, (2, 50))
    sums = [conjecture.judge_sum(wobble[0], growth * wobble[1]) for growth in (0, 0.1, 0.8, 10)]
    assert sums == ["holds", "holds", "inconclusive", "fails"]
    growths = [
        log_regret.judge_growth(wobble[0], k * wobble[1], seen)
        for k, seen in ((1, True), (3.2, True), (3.2, False))
    ]
    assert growths == ["holds", "fails", "inconclusive"]
    matches = [personalization.judge_match(x - 10, x, x + 10, 100) for x in (110, 120, 130)]
    assert matches == ["holds", "inconclusive", "fails"]
    for pair, separated, verdict in [
        (("fed-ucb-ue", "pf-ucb"), True, "holds"),
        (("pf-ucb", "fed-ucb-ue"), True, "fails"),
        (("fed-ucb-ue", "pf-ucb"), False, "inconclusive"),
    ]:
        table = pd.DataFrame([(*pair, separated)], columns=["policy", "other", "separated"])
        assert comparison.judge_lead(table) == verdict


def test_reproduce_writes_a_verdict_and_a_figure_for_each_claim(cli, monkeypatch):
    monkeypatch.setattr(reproduction, "QUICK", reproduction.Effort(1, 3, 4, 3, 4, 8, 3, 3))
    assert cli("reproduce", "--quick", "--out", "found").status == 0
    verdicts = {
        row["claim"]: row["verdict"] for row in json.loads(Path("found/verdicts.json").read_text())
    }
    assert (
        len(verdicts) == 9
        and verdicts["FedUCB-UE beats both others on model1, theoretical"] == "holds"
    )
    assert len(list(Path("found").glob("*.p[dn][fg]"))) == 8


def test_a_policy_tuned_apart_on_each_scenario_has_one_overall_rank_and_one_warning(tmp_path):
    scenarios = ["model1", "linear,gap=0.001", "model2"]
    with pytest.warns(UserWarning) as caught:
        tuning = tune(
            ["fed-ucb-ue", "pf-ucb"],
            scenarios,
            budget=5,
            runs=4,
            sync_period=1,
            out=tmp_path,
            **SMALL,
        )
    assert sum("E >= M" in str(each.message) for each in caught) == 1
    assert tuning.board.runs()["policy"].nunique() > 2
    for board in (tuning.board, load(tmp_path)):
        assert sorted(board.overall().dropna()["policy"]) == ["fed-ucb-ue, tuned", "pf-ucb, tuned"]
