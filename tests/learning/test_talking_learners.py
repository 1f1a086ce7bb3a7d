"""A model plays on a board as it did in its env, or is refused."""

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import fmab_gym
from evaluation import evaluate
from helpers import make_env, play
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
    model = algorithm(network, env, n_steps=4, batch_size=4, n_epochs=1, seed=0).learn(1)
    while True:
        with torch.no_grad():
            for weights in model.policy.parameters():
                weights.normal_(0, 0.5)
        obs, actions = model.env.reset(), []
        for _ in range(40):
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_recurrent_model_steps_once_a_hold():
    model = scrambled(RecurrentPPO, "MlpLstmPolicy", fmab_gym.sb3_vec_env(hold=2, **ON_DEMAND))
    assert_plays_as_in_its_slots(model, SB3Policy(model), ON_DEMAND)
    with pytest.raises(ValueError, match="which no agent can know"):
        SB3Policy(RecurrentPPO("MlpLstmPolicy", fmab_gym.sb3_vec_env(hold="growing", **SMALL)))


def test_a_recurrent_model_with_growing_holds_is_refused_before_it_trains():
    model = RecurrentPPO("MlpLstmPolicy", fmab_gym.sb3_vec_env(hold="growing", **SMALL))
    with pytest.raises(ValueError, match="which no agent can know"):
        model.learn(10**9)
    assert model.num_timesteps == 0
    alone = fmab_gym.sb3_vec_env(hold="growing", **SMALL | {"n_agents": 1})
    assert RecurrentPPO("MlpLstmPolicy", alone, n_steps=4, batch_size=4).learn(4).num_timesteps


@pytest.mark.filterwarnings("ignore:agent . does not hold arm")
@pytest.mark.parametrize("network", [ArmPolicy, "MultiInputPolicy"])
def test_a_model_keeps_to_its_arms(network):
    options = SMALL | {"arm_sets": [[1, 1, 0], [0, 1, 1], [1, 0, 1], [0, 0, 1]]}
    model = scrambled(PPO, network, fmab_gym.sb3_vec_env(**options))
    assert_plays_as_in_its_slots(model, SB3Policy(model), options)


@pytest.mark.filterwarnings("error:agent . does not hold arm")
@pytest.mark.parametrize("period", [5, "on-demand"])
def test_maskable_ppo_trains_on_the_plain_env_and_plays_as_there(period):
    options = SMALL | {"arm_sets": "random,size=2", "sync_period": period}
    env = make_env(obs_dtype="float32", observe_broadcast=True, **options)
    model = MaskablePPO("MultiInputPolicy", env, n_steps=128, n_epochs=1, seed=0).learn(128)
    obs, _ = env.reset(seed=1)
    expected = []
    for _ in range(SMALL["horizon"]):
        masks = env.unwrapped.action_masks()
        expected.append(model.predict(obs, deterministic=True, action_masks=masks)[0])
        obs, *_ = env.step(expected[-1])
    np.testing.assert_array_equal(play(SB3Policy(model), 1, **options)[0], expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:agent . does not hold arm")
@pytest.mark.parametrize("keys", [None, ["arms"], ["truth"]], ids=str)
@pytest.mark.parametrize("arm_sets", ["random,size=2", [[1, 1, 0]] * 3 + [[1, 0, 1]]], ids=str)
def test_arm_policy_trains_under_vec_normalize(keys, arm_sets):
    options = ON_DEMAND | {"arm_sets": arm_sets}
    slots = fmab_gym.sb3_vec_env(critic_truth=True, signal="regret", **options)
    env = VecNormalize(slots, norm_obs_keys=keys)
    model = PPO(ArmPolicy, env, n_steps=64, batch_size=64, n_epochs=1, seed=0).learn(1024)
    assert np.isfinite(model.policy.parameters_to_vector()).all()
    env.training = False
    assert_plays_as_in_its_slots(model, SB3Policy(model), options)


@pytest.mark.parametrize("options", [SMALL, ON_DEMAND], ids=["periodic", "on-demand"])
def test_arm_policys_distribution_is_the_one_that_it_acts_on(options):
    model = scrambled(PPO, ArmPolicy, fmab_gym.sb3_vec_env(arm_sets="random,size=2", **options))
    obs = model.env.reset()
    with torch.no_grad():
        distribution = model.policy.get_distribution(model.policy.obs_to_tensor(obs)[0])
    np.testing.assert_array_equal(distribution.mode(), model.predict(obs, deterministic=True)[0])
    drawn = np.array([model.predict(obs)[0] for _ in range(1000)])
    share_of_mode = (drawn == distribution.mode().numpy()).reshape(1000, 4, -1).all(-1).mean(0)
    chances = distribution.log_prob(distribution.mode()).exp()
    np.testing.assert_allclose(share_of_mode, chances, atol=0.06)
    by_arm = distribution.distribution.probs.reshape(4, 3, -1).sum(-1).numpy()
    assert not by_arm[obs["action_mask"] == 0].any()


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
