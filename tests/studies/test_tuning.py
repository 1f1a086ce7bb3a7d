from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evaluation import evaluate, load, tune
from evaluation.run.plan import make_plan
from evaluation.studies.ranges import declared_ranges
from policies import SERVER, Agent, Policy, Server, make_policy
from policies.zoo import PFUCB
from policies.zoo.catalogue import ZOO

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(the instance is fixed|edge of its range|default is kept)"
)
SMALL = {"n_agents": 3, "n_arms": 3, "horizon": 100}
TWO_ARMS = {"means": [[1, 0]], "horizon": 200, "runs": 2}


class Dial(Policy):
    """Pulls the worse arm for longer the further `setting` is from 0.3, and `other` from 5."""

    def __init__(self, setting=1.0, other=5.0):
        self.setting, self.other = setting, other

    def act(self, obs, info):
        distance = abs(np.log(self.setting / 0.3)) + abs(np.log(self.other / 5))
        return [int(obs["time"][0] < 20 * distance)]


@pytest.mark.slow
def test_tuning_finds_a_known_optimum_and_warns_at_an_edge():
    (best,) = tune(Dial, param="setting", **TWO_ARMS).best.itertuples()
    assert best.value == pytest.approx(0.3, rel=0.15) and not best.at_edge
    with pytest.warns(UserWarning, match="edge of its range"):
        edge = tune(Dial, param="setting", low=0.5, high=5, **TWO_ARMS)
    assert edge.best["value"].tolist() == [0.5]


@pytest.mark.slow
def test_two_parameters_are_searched_jointly_and_a_policy_without_them_stays():
    space = {"Dial": {"setting": (0.03, 30), "other": (0.5, 500)}}
    tuning = tune({"Dial": Dial(1.0, 1.0), "random": "random"}, space=space, budget=40, **TWO_ARMS)
    (best,) = tuning.best.itertuples()
    assert (best.setting, best.other) == pytest.approx((0.3, 5), rel=0.35)
    assert len(tuning.trials) == 41 and "random" in set(tuning.board.summary()["policy"])
    assert len(tuning.plot().axes) == 2


class Gambler(Policy):
    """Any `risk` saves a round in most runs, and loses all of them in one run of fifty."""

    def __init__(self, risk=0.0):
        self.risk = risk

    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        self.bad_rounds = 1 if not self.risk else 60 * (seed % 50 == 25)

    def act(self, obs, info):
        return [int(obs["time"][0] < self.bad_rounds)]


@pytest.mark.slow
def test_the_default_is_kept_unless_the_winner_beats_it_on_fresh_runs():
    options = {"param": "risk", "low": 1, "high": 2, "means": [[1, 0]], "horizon": 60, "runs": 10}
    with pytest.warns(UserWarning, match="default is kept"):
        tuning = tune(Gambler, **options)
    assert tuning.trials["regret"].min() == 0 and tuning.best["default"].tolist() == [True]
    assert "default is kept" in tuning.board.summary()["note"][0]


class Chatty(Agent):
    """The longer it talks, the less it regrets."""

    communication = "server"

    def __init__(self, rounds=90):
        self.rounds = rounds

    def make_server(self):
        return Server()

    def act(self, obs, info):
        if is_talking := obs["time"] < self.rounds:
            self.send(SERVER, integers=[0], integer_bits=1)
        return int(not is_talking)


@pytest.mark.slow
def test_max_bits_bounds_the_winner_and_unranks_what_cannot_keep_to_it():
    options = {"param": "rounds", "low": 10, "high": 200} | TWO_ARMS
    assert tune(Chatty, **options).best["value"].tolist() == [200]
    with pytest.warns(UserWarning, match="greedy on means: unranked.*max_bits=50"):
        summary = tune([Chatty, "greedy"], max_bits=50, **options).board.summary().dropna()
    assert len(summary) == 1 and 40 <= summary["bits"].item() <= 50


@pytest.mark.slow
def test_budgets_are_equal_and_spent_on_runs_that_are_never_reported(played):
    tuning = tune(["fed-ucb-ue", "pf-ucb"], budget=7, runs=5, tuning_runs=8, **SMALL)
    for _, own in tuning.trials.groupby("policy"):  # 5 points at 8 runs, 2 + 2, 2 + 1, and 2
        assert (
            len(own) == 8 and own["runs"].sum() == 5 * 8 + (2 * 8 + 2 * 16) + (2 * 16 + 32) + 2 * 32
        )
        assert own["runs"].nlargest(2).tolist() == [64, 64]
    assert sorted(seed for _, seed in played if seed < 2**31) == sorted([*range(5)] * 2)
    again = evaluate(list(tuning.board.runs()["policy"].unique()), runs=5, **SMALL)
    pd.testing.assert_frame_equal(tuning.board.runs(), again.runs())


@pytest.mark.slow
def test_trials_are_stored_and_resume(tmp_path, played):
    first = tune("fed-ucb-ue", budget=4, runs=5, out=tmp_path, **SMALL)
    played.clear()
    second = tune("fed-ucb-ue", budget=4, runs=5, out=tmp_path, **SMALL)
    assert played == [] and len(load(tmp_path, superseded=True).summary()) == 1
    pd.testing.assert_frame_equal(first.trials, second.trials)


@pytest.mark.slow
def test_repeated_params_on_the_command_line(cli):
    policies = ("--policy", "pf-ucb", "--policy", "gossip-ucb", "--policy", "greedy")
    params = ("--param", "confidence_scale", "--param", "phase_scale=0.01:1")
    tiny = ("--horizon", 30, "--runs", 3, "--budget", 4)
    assert "greedy" in cli("tune", *policies, *params, *tiny, "--out", "tuned").out
    varied = pd.read_csv("tuned/tuning.csv").groupby("policy")[["confidence_scale", "phase_scale"]]
    assert varied.nunique().to_numpy().tolist() == [[5, 0], [5, 5]]
    assert Path("tuned/tuning.pdf").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"space": {"Dail": {"setting": (1, 2)}}}, "did you mean 'Dial'"),
        ({"space": {"Dial": {"seting": (1, 2)}}}, "did you mean 'setting'"),
        ({"space": {"Dial": {"setting": 3}}}, r"must be \(low, high\)"),
        ({"space": {"Dial": {"setting": (2, 1)}}}, "low must be below high"),
        ({"space": {"Dial": {"setting": (1, 2)}}, "param": "other"}, "not both"),
        ({"param": ["setting", "other"], "low": [1]}, "for each or for none"),
        ({"param": "setting", "max_bits": -1}, "max_bits"),
    ],
)
def test_bad_spaces(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        tune(Dial, **arguments | TWO_ARMS)


@pytest.mark.slow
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
        assert sorted(board.overall().dropna()["policy"]) == ["fed-ucb-ue", "pf-ucb"]


class Greedier(Policy):
    """A smaller `care` saves rounds in most runs, but below 0.3 one run in twelve is lost."""

    def __init__(self, care=10.0):
        self.care = care

    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        self.bad_rounds = 200 if self.care < 0.3 and seed % 12 == 2 else 10 * self.care

    def tunable(self, problem):
        return {"care": (0.2, 10.0)}

    def act(self, obs, info):
        return [int(obs["time"][0] < self.bad_rounds)]


@pytest.mark.slow
def test_further_runs_show_the_loss_that_the_first_ones_miss():
    assert all((2**31 + run) % 12 != 2 for run in range(4))
    (best,) = tune(Greedier, tuning_runs=4, **TWO_ARMS).best.itertuples()
    assert 0.3 <= best.value < 0.7 and best.runs == 32


def searched(policy, **options):
    trials = tune(policy, budget=4, runs=2, **SMALL | options).trials
    return {name for name in trials.columns[11:] if not name.startswith("total_regret")}


class Shorter(PFUCB):
    compiled = False

    def __init__(self, phase_scale=0.5):
        super().__init__(phase_scale=phase_scale)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "options", "expected"),
    [
        ("pf-ucb", {}, "confidence_scale phase_scale"),
        ("pf-ucb", {"alpha": 0.5}, "confidence_scale phase_scale enhanced"),
        ("pf-ucb,phase_scale=0.5", {}, "confidence_scale"),
        ("drrb", {}, "confidence_scale disagreement"),
        ("fed-ucb-ue,confidence_scale=0.5", {}, "confidence_scale"),
        ("fed-ucb-ue", {"upload_cost": 1}, "confidence_scale sync_period"),
        (Shorter, {}, "phase_scale"),
    ],
)
def test_what_a_policy_declares_is_searched_unless_it_was_given(policy, options, expected):
    assert searched(policy, **options) == set(expected.split())


class Picky(Dial):
    def __init__(self, setting=1.0, mode="slow"):
        super().__init__(setting, {"slow": 50.0, "right": 5.0, "fast": 0.5}[mode])

    def tunable(self, problem):
        return {"setting": (0.03, 30), "mode": ("slow", "right", "fast")}


@pytest.mark.slow
def test_words_are_searched_and_drawn_beside_numbers():
    tuning = tune(Picky, budget=20, **TWO_ARMS)
    assert tuning.best["mode"].tolist() == ["right"]
    labels = {label.get_text() for label in tuning.plot().axes[1].get_xticklabels()}
    assert labels == {"slow", "right", "fast"}


def test_a_misspelt_or_empty_declaration_is_an_error():
    class Typo(Dial):
        def tunable(self, problem):
            return {"seting": (1, 2)}

    with pytest.raises(ValueError, match="did you mean 'setting'"):
        tune(Typo, **TWO_ARMS)
    with pytest.raises(ValueError, match="nothing to tune"):
        tune(Dial, **TWO_ARMS)


@pytest.mark.parametrize("name", ZOO)
def test_each_zoo_policy_takes_the_ends_of_its_ranges(name):
    (planned,) = make_plan(name, None, None, 1, 0, {"alpha": 0.5}).entries
    ranges = declared_ranges(planned, np.inf)
    assert bool(ranges) == ("confidence_scale" in planned.policy.params)
    for end in (0, -1):
        values = {param: ends[end] for param, ends in ranges.items()}
        assert make_policy(name, **values).params.items() >= values.items()


@pytest.mark.slow
def test_a_later_search_into_the_same_folder_replaces_the_earlier_winner(tmp_path):
    for low in (0.3, 0.6):
        tune(Dial, param="setting", low=low, high=5, out=tmp_path, **TWO_ARMS)
    assert load(tmp_path).summary()["policy"].tolist() == ["Dial,setting=0.6"]
    everything = load(tmp_path, superseded=True).overall()["policy"]
    assert set(everything) == {"Dial", "Dial,setting=0.3 [earlier 1]"}


class Typed(Dial):
    def __init__(self, setting=1):
        super().__init__(setting)


class Annotated(Dial):
    def __init__(self, setting: int = 1):
        super().__init__(setting)


class Bounded(Typed):
    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        assert self.setting <= 1


class Counting(Typed):
    def act(self, obs, info):
        if obs["time"][0] == 150:
            range(self.setting)
        return super().act(obs, info)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "ends", "is_whole"),
    [
        (Typed, {}, False),
        (Dial(1), {}, False),
        (Typed, {"low": 1.0, "high": 9.0}, False),
        (Typed, {"low": 1, "high": 9}, True),
        (Bounded, {"low": 0.25, "high": 1}, False),
        (Typed(20), {}, True),
        (Annotated, {}, True),
        (Counting, {}, True),
        (Counting, {"low": 1.0, "high": 9.0}, True),
    ],
)
def test_a_parameter_is_whole_only_on_better_evidence_than_its_default(policy, ends, is_whole):
    values = tune(policy, param="setting", **ends, **TWO_ARMS).trials["value"]
    assert (values % 1 == 0).all() == is_whole


@pytest.mark.slow
def test_a_width_typed_as_1_finds_its_optimum_and_a_default_at_the_edge_is_warned_of():
    assert tune(Typed, param="setting", **TWO_ARMS).best["value"][0] == pytest.approx(0.3, rel=0.15)
    with pytest.warns(UserWarning, match="the best setting, 1, is at the edge"):
        assert tune(Annotated, param="setting", **TWO_ARMS).best["at_edge"].tolist() == [True]
