import json
import shlex
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import fmab_gym
from evaluation import evaluate, load, sweep
from evaluation.store.identity import policy_identity
from fmab_gym._utils.lazy import require_extra
from fmab_gym.envs.features import encode, facts_of
from fmab_gym.envs.rows import as_rows
from fmab_gym.options.setting import make_setting
from helpers import OneAgent, make_env, play, problem_of
from policies import SB3Policy, check_policy, make_policy
from policies.learning import training
from policies.learning.task import Task
from policies.toolkit import load_weights
from policies.zoo import ppo, ppo_talk

SMALL = {"n_agents": 3, "n_arms": 4, "horizon": 24, "sync_period": 2}


def scrambled(model):
    """An untrained network gives one arm throughout; large random weights make it react."""
    with torch.no_grad():
        for weights in model.policy.parameters():
            weights.normal_(0, 0.5)
    return model


def by_sb3_itself(model, seed, view, **options):
    """The actions that SB3's own predict gives on an observation built by `view`."""
    env = make_env(**SMALL, **options)
    obs, info = env.reset(seed=seed)
    actions, memory = [], None
    for _ in range(SMALL["horizon"]):
        arms, memory = model.predict(view(obs, info), memory, deterministic=True)
        actions.append(arms)
        obs, _, _, _, info = env.step(arms)
    return np.array(actions)


def features(obs, info):
    return encode(as_rows(obs, info), facts_of(problem_of(**SMALL)), 1)


def assert_batches_replay(policy, **options):
    runs = evaluate(policy, runs=4, workers=1, **SMALL, **options).runs()
    assert [play(policy, seed, **SMALL, **options)[1].regret for seed in runs["seed"]] == list(
        runs["regret"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "network"),
    [(PPO, "MlpPolicy"), (A2C, "MlpPolicy"), (DQN, "MlpPolicy"), (RecurrentPPO, "MlpLstmPolicy")],
)
def test_the_adapter_gives_sb3s_own_actions(algorithm, network, tmp_path):
    extra = {"buffer_size": 100} if algorithm is DQN else {}
    model = scrambled(algorithm(network, fmab_gym.sb3_vec_env(**SMALL), seed=0, **extra))
    other = algorithm(network, fmab_gym.sb3_vec_env(**SMALL), seed=1, **extra)
    model.save(tmp_path / "model.zip")
    generators = torch.get_rng_state().clone(), np.random.get_state()[1].copy()  # noqa: NPY002
    policy = make_policy(tmp_path / "model.zip")
    assert (torch.get_rng_state() == generators[0]).all()
    assert (np.random.get_state()[1] == generators[1]).all()  # noqa: NPY002
    assert policy_identity(policy) == policy_identity(make_policy(tmp_path / "model.zip"))
    assert policy_identity(SB3Policy(model)) != policy_identity(SB3Policy(scrambled(other)))
    expected = [by_sb3_itself(model, seed, features) for seed in range(3)]
    assert len(np.unique(expected)) > 1
    np.testing.assert_array_equal([play(policy, seed, **SMALL)[0] for seed in range(3)], expected)
    assert_batches_replay(policy)


@pytest.mark.slow
def test_sampling_comes_from_the_runs_own_stream():
    model = PPO("MlpPolicy", fmab_gym.sb3_vec_env(**SMALL), seed=0)
    policy = SB3Policy(model, deterministic=False)
    assert_batches_replay(policy)
    actions = play(policy, **SMALL | {"n_agents": 100})[0]
    np.testing.assert_allclose(np.bincount(actions.ravel()) / actions.size, 0.25, atol=0.04)
    assert check_policy(policy, quick=True, **SMALL).verdict == "passed"


def test_a_model_of_the_plain_env_is_centralised():
    model = scrambled(PPO("MultiInputPolicy", make_env(**SMALL, observe_broadcast=True), seed=0))
    expected = by_sb3_itself(model, 1, lambda obs, _: obs, observe_broadcast=True)
    np.testing.assert_array_equal(play(SB3Policy(model), 1, **SMALL)[0], expected)
    (row,) = evaluate(model, runs=2, **SMALL).summary().itertuples()
    assert pd.isna(row.rank) and "centralised" in row.note
    with pytest.raises(ValueError, match=r"don't fit.*3 agents x 4 arms"):
        evaluate(model, runs=2)


def test_a_model_of_the_pettingzoo_view_is_run_per_agent():
    model = scrambled(A2C("MultiInputPolicy", OneAgent(**SMALL), seed=0).learn(10))
    expected = by_sb3_itself(model, 1, lambda obs, _: {k: v.reshape(3, -1) for k, v in obs.items()})
    np.testing.assert_array_equal(play(SB3Policy(model), 1, **SMALL)[0], expected)
    assert evaluate(model, runs=2, **SMALL).summary()[["rank", "syncs"]].to_numpy().tolist() == [
        [1, 0]
    ]


def test_normalisation_is_applied_whether_or_not_it_is_given(tmp_path):
    env = VecNormalize(fmab_gym.sb3_vec_env(**SMALL))
    model = scrambled(
        PPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(96)
    )
    model.save(tmp_path / "model.zip"), env.save(tmp_path / "stats.pkl")
    expected = by_sb3_itself(model, 0, lambda *seen: env.normalize_obs(features(*seen)))
    assert (expected != by_sb3_itself(model, 0, features)).any()
    saved = f"{tmp_path}/model.zip"
    for policy in (SB3Policy(model), saved, f"{saved},vec_normalize={tmp_path}/stats.pkl"):
        np.testing.assert_array_equal(play(policy, **SMALL)[0], expected)


def test_a_model_of_another_env_is_refused():
    with pytest.raises(ValueError, match="don't fit"):
        SB3Policy(PPO("MlpPolicy", "CartPole-v1"))


@pytest.mark.slow
def test_training_learns_and_its_weights_equal_its_zip_for_any_number_of_arms(tmp_path):
    task = Task([make_setting(n_arms=5, horizon=1000)], {"horizon": 1000}, False)
    model, curve = training.train(task, 130_000, 0, lambda _: None)
    assert curve[-1, 1] < np.nanmax(curve[:, 1]) / 3
    paths = [tmp_path / "model.zip", tmp_path / "weights"]
    for path in paths:
        training.save_model(model, task, path, {})
    board = evaluate([*paths, "random"], n_agents=4, n_arms=7, horizon=100, runs=10, out=tmp_path)
    with_torch, without, at_random = (
        board.runs()[["regret", "uploads"]].to_numpy().reshape(3, -1, 2)
    )
    np.testing.assert_allclose(with_torch, without)
    notes = board.summary().set_index("policy")["note"]
    for path in paths:
        assert "trained on 1,000 rounds, far from this horizon of 100" in notes[str(path)]
    assert without[:, 0].mean() < at_random[:, 0].mean() / 3


@pytest.mark.slow
def test_the_train_command_keeps_its_flags_in_its_hint(cli):
    flags = "--horizon 20 --n-agents 4 --loss 0.1 --liars 1 --upload-cost 2.5".split()
    done = cli("train", "--out", "models/mine", "--steps", 1, "--seed", 3, *flags)
    assert Path("models/mine-learning-curve.png").stat().st_size > 5000
    assert "--seed 3" in load_weights(Path("models/mine")).provenance["command"]
    hint = shlex.split(done.out.split("evaluate it with: fmab ")[1])
    assert set(pairwise(hint)) >= set(zip(flags[::2], flags[1::2], strict=True))
    (row,) = json.loads(cli(*hint, "--runs", 2, "--json").out)
    assert row["rank"] == 1 and "too few runs" in row["note"]
    assert "assumes" not in row["note"] and "trusts" not in row["note"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--alpha 0.5", "No such option"),
        ("--graph ring", "--no-server"),
        ("--noise 0", "a noise above 0"),
        ("--distribution bernoulli --scenario model1", "ernoulli"),
    ],
)
def test_the_train_command_refuses_what_it_would_not_use(cli, flags, cause):
    done = cli("train", "--out", "mine", "--steps", 1, *flags.split())
    assert done.status == 2 and cause in done.err and not Path("mine").exists()


@pytest.mark.parametrize(
    "given",
    [{"horizon": 50}, {"upload_cost": 2}, {"sync_period": 3}, {"n_arms": 3}, {"delay": 4}],
    ids=str,
)
def test_training_uses_what_it_is_given(given):
    task = Task([make_setting(n_agents=1, **given)], given, False)
    problem = make_setting(**task(np.random.default_rng(0))).problem
    assert {name: getattr(problem, name) for name in given} == given


@pytest.mark.parametrize(
    ("module", "policy", "command"),
    [(ppo, ppo.PPO, "--scenario model1"), (ppo_talk, ppo_talk.PPOTalk, "--steps")],
)
def test_the_shipped_weights_are_small_and_say_how_they_were_made(module, policy, command):
    assert Path(module.__file__).with_suffix(".npz").stat().st_size < 200_000
    assert policy().provenance["command"].startswith(f"fmab train {command}")


def test_weights_of_version_1_still_play_as_ppo():
    actions = play(str(Path(ppo.__file__).with_suffix(".npz")), **SMALL)[0]
    np.testing.assert_array_equal(actions, play("ppo", **SMALL)[0])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"head": np.zeros(3)}, "damaged"),
        ({"format": 3}, "newer"),
        ({"first": np.array([print])}, "cannot read"),
    ],
)
def test_bad_weights(tmp_path, change, cause):
    with np.load(Path(ppo.__file__).with_suffix(".npz")) as good:
        np.savez(tmp_path / "bad.npz", **dict(good) | change)
    with pytest.raises(ValueError, match=cause):
        make_policy(tmp_path / "bad.npz")


def test_a_missing_extra_names_the_install_command():
    with pytest.raises(ValueError, match=r'pip install "\.\[sb3\]"'):
        require_extra("sb3", "a_module_that_is_absent")


@pytest.mark.parametrize(("obs_dtype", "concerns"), [("native", 1), ("float32", 0)])
def test_normalised_integer_observations_are_warned_of(obs_dtype, concerns):
    env = VecNormalize(DummyVecEnv([lambda: make_env(obs_dtype=obs_dtype, **SMALL)]))
    model = A2C("MultiInputPolicy", env, seed=0).learn(10)
    note = evaluate(model, runs=2, **SMALL).summary()["note"][0]
    assert note.count('train it with obs_dtype="float32"') == concerns


def test_a_model_that_does_not_fit_one_scenario_is_skipped_there(tmp_path):
    entrants = {"mine": PPO("MlpPolicy", fmab_gym.sb3_vec_env(**SMALL), seed=0), "other": "random"}
    scenarios = {"fits": SMALL, "wider": SMALL | {"n_arms": 5}}
    with pytest.warns(UserWarning, match="skipped mine on wider"):
        board = evaluate(entrants, scenarios, runs=2, out=tmp_path)
    for each in (board, load(tmp_path)):
        assert each.summary().groupby("scenario").size().to_dict() == {"fits": 2, "wider": 1}
        assert "skipped mine on wider: the model's spaces don't fit" in repr(each)
    table = sweep(entrants, param="M", values=[4, 5], runs=2, **SMALL).table
    assert table[["policy", "M"]].to_numpy().tolist() == [
        ["mine", 4],
        ["other", 4],
        ["other", 5],
    ]


def test_sb3_trains_under_identify():
    env = make_env(objective="identify", obs_dtype="float32", **SMALL)
    model = PPO("MultiInputPolicy", env, n_steps=64, seed=0).learn(64)
    assert (model.rollout_buffer.actions == SMALL["n_arms"]).any()
    with pytest.raises(ValueError, match="the objective identify"):
        evaluate(model, runs=1, **SMALL)
