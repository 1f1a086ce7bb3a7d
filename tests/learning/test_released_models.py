"""Models that each release saved still load, and have the regrets that they had there."""

import json

import numpy as np
import pytest
from stable_baselines3 import A2C

import fmab_gym
from evaluation import evaluate
from helpers import ROOT
from policies import SB3Policy

TASK = {"n_agents": 3, "n_arms": 4, "horizon": 24}
SAVED = {
    f"{folder.name}/{name}": regrets
    for folder in sorted((ROOT / "tests/data").glob("models-*"))
    for name, regrets in json.loads((folder / "regrets.json").read_text("utf-8")).items()
}


def own_means(obs, problem):
    return np.stack([obs["means"], obs["broadcast_means"]], -1)


def path_of(name):
    return ROOT / f"tests/data/{name}.zip"


def board_of(name):
    arguments = {
        "normalised": {"vec_normalize": path_of(name).with_suffix(".pkl")},
        "own_features": {"features": own_means},
    }
    policy = SB3Policy(path_of(name), **arguments.get(path_of(name).stem, {}))
    return evaluate(policy, runs=4, workers=1, **TASK)


@pytest.mark.slow
@pytest.mark.parametrize("name", SAVED)
def test_a_released_model_plays_as_it_did(name):
    assert list(board_of(name).runs()["regret"]) == pytest.approx(SAVED[name])


@pytest.mark.parametrize(
    ("name", "is_checked"),
    [
        ("models-1b7de6a/arms", False),
        ("models-9896b3f/arms", True),
        ("models-9896b3f/retrained", False),
        ("models-9896b3f/normalised", False),
    ],
)
def test_it_is_checked_only_where_it_has_evidence(name, is_checked):
    (entry,) = board_of(name).entries
    assert entry.checked == is_checked
    assert any("does not say which schedule" in note for note in entry.notes)


def test_statistics_that_it_may_lack_are_asked_for():
    (entry,) = evaluate(path_of("models-9896b3f/normalised"), runs=1, **TASK).entries
    assert not entry.checked and any("vec_normalize=FILE" in note for note in entry.notes)


@pytest.mark.parametrize("release", ["1b7de6a", "e35b292", "9896b3f"])
def test_it_can_train_on_and_then_has_a_record(release):
    env = fmab_gym.sb3_vec_env(hold=4, critic_truth=True, sync_period=6, **TASK)
    model = A2C.load(path_of(f"models-{release}/arms"), env).learn(30)
    (entry,) = evaluate(model, runs=1, **TASK).entries
    assert entry.checked and entry.sync_period == 6 and "holds of 4 rounds" in entry.notes[0]
