"""A model plays on a board as it did in its env, or is refused."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnvWrapper

import fmab_gym
from evaluation import evaluate
from helpers import make_env, not_on_windows, play
from policies import ArmPolicy, SB3Policy

SMALL = {"n_agents": 4, "n_arms": 3, "horizon": 60}
ON_DEMAND = SMALL | {"sync_period": "on-demand", "upload_cost": 0.5}
WORLDS = {
    "perfect": {},
    "faulty": {"loss": 0.2, "delay": 2, "absence": 0.1, "liars": 1, "changes": 1},
    "ring": {"server": False, "graph": "ring", "link_failure": 0.3},
}


def scrambled(algorithm, network, env):
    """Large random weights, drawn until the model's arms and reports both vary."""
    model = algorithm(network, env, seed=0)
    while True:
        with torch.no_grad():
            for weights in model.policy.parameters():
                weights.normal_(0, 0.5)
        obs, actions = model.env.reset(), []
        for _ in range(12):
            actions += list(chosen := model.predict(obs, deterministic=True)[0])
            obs = model.env.step(chosen)[0]
        if np.std(actions, axis=0).min() > 0.4 or np.shape(actions[0]) > (2,):
            return model


def own_means(obs, problem):
    return np.stack([obs["means"], obs["broadcast_means"], obs["counts"] / problem.horizon], -1)


def assert_plays_as_in_its_slots(model, policy, options):
    slots = model.env
    obs, total, done = slots.reset(), 0.0, [False]
    (seed,), memory = slots.episode_seeds, None
    while not done[0]:
        actions, memory = model.predict(obs, memory, deterministic=True)
        obs, rewards, done, infos = slots.step(actions)
        total -= rewards.sum()
    env = play(policy, seed, **options)[1]
    assert env.regret == pytest.approx(sum(each["regret"] for each in infos))
    board = evaluate(policy, runs=3, workers=1, **options)
    assert board.summary()["rank"][0] == 1
    for row in board.runs().itertuples():
        in_env = play(policy, row.seed, **options)[1]
        assert (row.regret, row.bits) == (in_env.regret, in_env.counts["bits"])
    return total, env


@pytest.mark.filterwarnings("ignore::policies.SuitabilityWarning")
@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize(("network", "hold"), [(ArmPolicy, "growing"), ("MlpPolicy", 3)])
def test_a_model_that_reports_plays_as_in_its_env(world, network, hold):
    options = ON_DEMAND | WORLDS[world]
    model = scrambled(PPO, network, fmab_gym.sb3_vec_env(hold=hold, signal="regret", **options))
    total, env = assert_plays_as_in_its_slots(model, SB3Policy(model), options)
    assert env.counts["uploads"] > 0
    if world != "faulty":  # where the signal is the dynamic regret
        assert total == pytest.approx(env.regret + 0.5 * env.counts["uploads"], rel=1e-5)


def test_a_recurrent_model_steps_once_a_hold():
    model = scrambled(RecurrentPPO, "MlpLstmPolicy", fmab_gym.sb3_vec_env(hold=2, **ON_DEMAND))
    assert_plays_as_in_its_slots(model, SB3Policy(model), ON_DEMAND)
    with pytest.raises(ValueError, match="which no agent can know"):
        SB3Policy(RecurrentPPO("MlpLstmPolicy", fmab_gym.sb3_vec_env(hold="growing", **SMALL)))


def test_a_model_keeps_to_its_arms():
    options = SMALL | {"arm_sets": [[1, 1, 0], [0, 1, 1], [1, 0, 1], [0, 0, 1]]}
    model = scrambled(PPO, ArmPolicy, fmab_gym.sb3_vec_env(**options))
    assert_plays_as_in_its_slots(model, SB3Policy(model), options)


def test_a_model_of_the_plain_env_reports_too():
    env = make_env(obs_dtype="float32", **ON_DEMAND)
    model, expected = scrambled(PPO, "MultiInputPolicy", env), []
    obs, _ = env.reset(seed=1)
    for _ in range(SMALL["horizon"]):
        expected.append(model.predict(obs, deterministic=True)[0])
        obs, *_ = env.step(expected[-1])
    np.testing.assert_array_equal(play(SB3Policy(model), 1, **SMALL)[0], expected)


def test_own_features_must_be_given_again(tmp_path):
    options = SMALL | {"alpha": 0.5}
    model = scrambled(PPO, ArmPolicy, fmab_gym.sb3_vec_env(features=own_means, **options))
    model.save(path := tmp_path / "model.zip")
    assert_plays_as_in_its_slots(model, SB3Policy(path, features=f"{__file__}:own_means"), options)
    with pytest.raises(ValueError, match="features of your own"):
        SB3Policy(path)
    with pytest.raises(ValueError, match="other values"):
        SB3Policy(path, features=lambda obs, problem: 2 * own_means(obs, problem))


def test_features_that_pool_rows_are_unranked():
    def pooled(obs, problem):
        return own_means(obs, problem) - obs["means"].mean(axis=0)[:, None]

    model = scrambled(PPO, ArmPolicy, fmab_gym.sb3_vec_env(features=pooled, **SMALL))
    (note,) = evaluate(SB3Policy(model, features=pooled), runs=2, **SMALL).summary()["note"]
    assert "unranked" in note and "only other rows had changed" in note


def test_options_are_drawn_for_each_episode():
    def options(rng):
        return {"horizon": int(rng.choice([3, 5])), "loss": rng.choice([0, 0.5])}

    slots = fmab_gym.sb3_vec_env(seed=0, options=options, n_agents=2)
    slots.reset()
    ends = np.flatnonzero([slots.step(np.zeros(2, int))[2][0] for _ in range(60)])
    assert set(np.diff(ends)) == {3, 5}
    with pytest.raises(ValueError, match="same numbers of agents and arms"):
        fmab_gym.sb3_vec_env(9, options=lambda rng: {"n_arms": int(rng.integers(2, 99))}).reset()


def test_a_growing_step_ends_with_the_first_hold():
    slots = fmab_gym.sb3_vec_env(hold="growing", means=[[1, 0]] * 2, noise=0, signal="regret")
    slots.reset()
    assert [-slots.step(np.array([1, 1]))[1][0] for _ in range(11)] == [1] * 7 + [2, 2, 3, 3]
    assert list(-slots.step(np.array([1, 0]))[1]) == [1, 0]
    assert list(-slots.step(np.array([0, 0]))[1]) == [1, 0]  # the first is still holding


class Halved(VecEnvWrapper):
    """Changes one feature, which the others say nothing about."""

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        obs, *rest = self.venv.step_wait()
        return obs * np.float32([1, 1, 1, 0.5, 1, 1, 1]), *rest


def doubled_means():
    env = make_env(obs_dtype="float32", **SMALL)
    space = gym.spaces.Dict(dict(env.observation_space))
    return gym.wrappers.TransformObservation(env, lambda o: o | {"means": 2 * o["means"]}, space)


@pytest.mark.parametrize(
    ("network", "wrapped"),
    [
        ("MlpPolicy", lambda: Halved(fmab_gym.sb3_vec_env(**SMALL))),
        ("MultiInputPolicy", doubled_means),
    ],
)
def test_a_model_trained_under_a_wrapper_is_refused(network, wrapped, tmp_path):
    model = A2C(network, wrapped(), seed=0).learn(40)
    model.save(path := tmp_path / "model.zip")
    for given in (model, path, A2C.load(path)):
        with pytest.raises(ValueError, match="trained under a wrapper"):
            SB3Policy(given)


def test_a_model_is_not_refused_because_its_env_was_used_again(tmp_path):
    model = A2C("MlpPolicy", slots := fmab_gym.sb3_vec_env(**SMALL), seed=0).learn(40)
    slots.reset()
    for _ in range(5100):
        slots.step(np.zeros(4, int))
    model.save(path := tmp_path / "model.zip")
    A2C.load(path, fmab_gym.sb3_vec_env(**SMALL)).learn(40).save(again := tmp_path / "again.zip")
    assert all(SB3Policy(given).communication == "broadcast" for given in (model, path, again))


@not_on_windows("there is no fork")
def test_a_model_is_not_refused_because_its_env_is_in_another_process():
    def used_env():
        (env := make_env(obs_dtype="float32", **SMALL)).reset(seed=0)
        return env

    model = A2C("MultiInputPolicy", envs := SubprocVecEnv([used_env], "fork"), seed=0).learn(10)
    envs.close()
    assert SB3Policy(model).communication == "central"
