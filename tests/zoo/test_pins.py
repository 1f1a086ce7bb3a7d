"""What a release gave for a seed, and the keys under which it stored that."""

from dataclasses import dataclass, replace

import pandas as pd
import pytest

from evaluation import evaluate
from evaluation.store.identity import policy_identity, scenario_key
from fmab_gym import Problem
from fmab_gym.options.setting import make_setting
from helpers import DIFFER_FROM_LINUX, ROOT
from policies import make_policy, policy_names
from policies.zoo.catalogue import ZOO

# Rows are only ever added: for a new policy, or for a new revision of one whose results change.
PINS = pd.read_csv(ROOT / "tests/data/pins.csv")
SIZE = {"n_agents": 6, "n_arms": 5, "horizon": 1500}
SCENARIOS = {
    "plain": {"scenario": "model2"},
    "ring": {"scenario": "model2", "graph": "ring"},
    "bernoulli": {"scenario": "bernoulli"},
    "cold": {"scenario": "model1", "warm_start": False, "sync_period": 3},
    "alpha": {"scenario": "model2", "alpha": 0.4},
    "together": {
        "scenario": "bernoulli",
        "graph": "erdos-renyi,p=0.5",
        "warm_start": False,
        "alpha": 0.7,
    },
}


@pytest.mark.parametrize("spec", dict.fromkeys([*policy_names(), *PINS["policy"]]))
def test_regret_and_counts_are_those_pinned_for_the_policys_revision(spec, monkeypatch):
    if spec.startswith(DIFFER_FROM_LINUX):
        pytest.skip("its pins hold only with the rounding of Linux's maths library")
    # One pinned range misses most of model2's means, which `evaluate` refuses.
    monkeypatch.setattr("policies.harness_api.inspecting._require_range_to_cover", lambda *_: None)
    runs = evaluate(spec, SCENARIOS, runs=2, seed=7, **SIZE).runs()
    revision = ZOO[spec.partition(",")[0]].revision
    own = PINS[PINS["policy"] == spec]
    new_rows = runs.assign(revision=revision)[PINS.columns].to_csv(header=False, index=False)
    assert revision == own["revision"].max(), f"Add these rows to tests/data/pins.csv:\n{new_rows}"

    pinned = own[own["revision"] == revision].reset_index(drop=True)
    exact = ["scenario", "seed", "syncs", "messages", "scalars", "bits"]
    pd.testing.assert_frame_equal(runs[exact], pinned[exact], check_exact=True)
    pd.testing.assert_series_equal(runs["regret"], pinned["regret"], rtol=1e-12)


@pytest.mark.parametrize("name", ["pf-ucb", "frugal-ucb"])
def test_the_second_revision_has_the_firsts_regret_and_more_bits(name):
    first = PINS.query("policy == @name and revision == 1")
    runs = evaluate(name, SCENARIOS, runs=2, seed=7, **SIZE).runs()
    assert runs["regret"].tolist() == pytest.approx(first["regret"].tolist(), rel=1e-12)
    assert (runs["bits"].to_numpy() > first["bits"].to_numpy()).all()


def test_the_first_releases_regrets():
    expected = pd.read_csv(ROOT / "tests/data/pinned_regrets.csv")
    policies, scenarios = (list(expected[key].unique()) for key in ("policy", "scenario"))
    runs = evaluate(policies, scenarios, runs=1, **SIZE).runs()
    pd.testing.assert_frame_equal(runs[expected.columns], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({}, "e1620992b37d0e69f33b89726ae1f6ab"),
        (
            {"scenario": "model2", "graph": "ring", "alpha": 0.5, "warm_start": False},
            "538bc2423bf7e1d39beee1418c1003e4",
        ),
        (
            {"scenario": "bernoulli", "graph": "erdos-renyi,p=0.4", "instance_seed": 3},
            "be441021501ab8e88cf70e744384589c",
        ),
        (
            {"scenario": "linear,gap=0.3", "horizon": 50, "observe_broadcast": True},
            "22521a83676fc833a512aa1a0e2399ba",
        ),
        ({"means": [[1, 0], [0, 2]], "noise": 0.5}, "105fb3b4e40b79c3ea5d86182a6aafdb"),
        ({"data": ROOT / "examples/made_up_shops.csv"}, "1371d1070870dfa0ac17e66b89b4290c"),
    ],
)
def test_scenario_keys_are_as_released(options, key):
    assert scenario_key(make_setting(**options)) == key


def test_a_new_option_changes_a_key_only_when_it_is_used():
    @dataclass(frozen=True)
    class Later(Problem):
        novelty: float = 0.0

    setting = make_setting()
    unused, used = (
        scenario_key(replace(setting, problem=Later(**vars(setting.problem), novelty=value)))
        for value in (0.0, 0.1)
    )
    assert unused == scenario_key(setting) != used


def key_of(spec):
    return policy_identity(make_policy(spec)).key


def test_a_zoo_policys_key_is_its_name_revision_and_changed_parameters(monkeypatch):
    monkeypatch.setattr("numpy.__version__", "99")
    monkeypatch.setattr("numba.__version__", "99")
    assert key_of("greedy") == "greedy@1"
    assert key_of("fed-ucb-ue") == key_of("fed-ucb-ue,confidence_scale=1") == "fed-ucb-ue@1"
    assert (
        key_of("fed-ucb-ue,sigma=2") == key_of("fed-ucb-ue,sigma=2.0") == "fed-ucb-ue@1,sigma=2.0"
    )
    with pytest.raises(ValueError, match="give it to make_policy"):
        make_policy("fed-ucb-ue").confidence_scale = 0.5
