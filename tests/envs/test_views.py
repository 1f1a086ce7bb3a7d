import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo.test import parallel_api_test, parallel_seed_test
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env

import fmab_gym
from fmab_gym.envs.features import encode, facts_of
from fmab_gym.envs.rows import as_rows
from helpers import make_env

SMALL = {"n_agents": 9, "n_arms": 4, "horizon": 6, "sync_period": 4}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "options"),
    [("sync", {}), ("sync", {"observe_broadcast": True, "warm_start": False}), ("async", {})],
)
def test_the_native_vector_env_equals_gymnasiums_across_episodes(mode, options):
    native = gym.make_vec("FMAB-v0", 2, **SMALL, **options)
    extra = {"context": "spawn"} if mode == "async" else {}
    theirs = gym.make_vec("fmab_gym:FMAB-v0", 2, mode, extra, **SMALL, **options)
    assert type(native).__name__ == "FMABVectorEnv"
    assert native.metadata["autoreset_mode"] == gym.vector.AutoresetMode.NEXT_STEP
    assert (native.observation_space, native.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert data_equivalence(native.reset(seed=4), theirs.reset(seed=4), exact=True)
    ends = []
    for step, actions in enumerate(np.random.default_rng(0).integers(4, size=(16, 2, 9)), 1):
        result = native.step(actions)
        assert data_equivalence(result, theirs.step(actions), exact=True)
        ends += [step] * bool(result[2].all())
    assert ends == [6, 13]
    theirs.close()


def test_a_bad_action_in_one_env_moves_none():
    envs = gym.make_vec("FMAB-v0", 3, **SMALL)
    envs.reset(seed=0)
    actions = np.zeros((3, 9), int)
    actions[2, 1] = 4
    with pytest.raises(ValueError, match="agent 1 in env 2"):
        envs.step(actions)
    assert (envs.step(0 * actions)[0]["time"] == 1).all()


def test_pettingzoo_passes_its_tests_and_gives_each_agent_its_row():
    parallel_api_test(fmab_gym.parallel_env(**SMALL), num_cycles=20)
    parallel_seed_test(lambda: fmab_gym.parallel_env(**SMALL, observe_broadcast=True))
    zoo, plain = fmab_gym.parallel_env(**SMALL), make_env(**SMALL)
    zoo.reset(seed=2), plain.reset(seed=2)
    with pytest.raises(ValueError, match="agent_1"):
        zoo.step({"agent_0": 0})
    for arms in np.random.default_rng(0).integers(4, size=(6, 9)):
        rows, rewards, ended, _, infos = zoo.step(dict(zip(zoo.agents, arms, strict=True)))
        obs, reward, done, _, info = plain.step(arms)
        assert sum(rewards.values()) == pytest.approx(reward) and set(ended.values()) == {done}
        for row, agent in enumerate(zoo.possible_agents):
            assert zoo.observation_space(agent).contains(rows[agent])
            assert data_equivalence(infos[agent]["broadcast"], info["broadcast"], exact=True)
            for key, own in rows[agent].items():
                assert own.base is None and (own == obs[key][row]).all()
    assert zoo.agents == []


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Your observation")
def test_sb3_accepts_and_trains_on_the_plain_env():
    check_env(make_env(observe_broadcast=True))
    model = PPO("MultiInputPolicy", make_env(), n_steps=16, batch_size=16, n_epochs=1, seed=0)
    before = model.policy.parameters_to_vector()
    after = model.learn(32).policy.parameters_to_vector()
    assert np.isfinite(after).all() and (after != before).any()


def test_sb3_slots_follow_the_plain_env():
    slots = fmab_gym.sb3_vec_env(2, seed=0, hold=2, reward_scale=0.5, signal="regret", **SMALL)
    slots.reset()
    assert min(slots.episode_seeds) >= 2**63  # past every leaderboard's seeds
    plain = make_env(**SMALL)
    plain.reset(seed=slots.episode_seeds[1])
    total = np.zeros(9)
    for arms in np.random.default_rng(0).integers(4, size=(3, 18)):
        features, rewards, dones, infos = slots.step(arms)
        total += rewards[9:]
        plain.step(arms[9:])
        obs, _, done, _, info = plain.step(arms[9:])
        seen = [each["terminal_observation"] for each in infos[9:]] if done else features[9:]
        np.testing.assert_array_equal(seen, encode(as_rows(obs, info), facts_of(slots.problem), 1))
        assert set(dones) == {done}
    assert total.sum() == pytest.approx(-0.5 * info["regret"])
    np.testing.assert_allclose([each["regret"] for each in infos[9:]], -2 * total, rtol=1e-5)


def test_the_features_by_hand():
    facts = facts_of(
        make_env(n_agents=4, n_arms=2, noise=2, horizon=19, upload_cost=3).unwrapped.problem
    )
    rows = {"counts": [4, 1], "time": [7], "broadcast_counts": [2, 1], "broadcast_means": [3.0, 1]}
    rows = {key: np.array([row]) for key, row in rows.items()}
    log = np.log
    expected = [
        [log(3), log(5), 0.5, log(4 / 8) / 4, log(2), 1, log(8) / 4],
        [-log(3), -log(3), 1, log(1 / 8) / 4, 0, 0, log(8) / 4],
    ]
    np.testing.assert_allclose(encode(rows, facts, 1)[0], expected, rtol=1e-6)
    left, cost = log(13) / 4 - 1.5, log(3) / 3
    expected = [
        [log(3), log(1 + 8**0.5), 0.5**0.5, log(4) / 4, 2 * log(2), 1, left, cost, log(4) / 4],
        [-log(3), -log(3), 1, 0, 0, 0, left, cost, log(13) / 4],
    ]
    np.testing.assert_allclose(encode(rows, facts, 2)[0], expected, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"max_episode_steps": 4}, {"obs_dtype": "float32"}])
def test_the_native_vector_env_takes_masks_and_time_limits_as_gymnasiums_does(options):
    both = [gym.make_vec("FMAB-v0", 3, mode, **SMALL, **options) for mode in (None, "sync")]

    def assert_alike(method, *args, **kwargs):
        results = [getattr(envs, method)(*args, **copy.deepcopy(kwargs)) for envs in both]
        assert data_equivalence(*results, exact=True)

    assert_alike("reset", seed=4)
    masks = {2: [True, False, False], 6: [False, True, False], 9: [True, False, True]}
    for step, actions in enumerate(np.random.default_rng(0).integers(4, size=(24, 3, 9))):
        if step in masks:
            mask = {"reset_mask": np.array(masks[step])}
            assert_alike("reset", seed=20 if step == 9 else None, options=mask)
        assert_alike("step", actions)
    assert both[0].np_random_seed == both[1].np_random_seed == (20, 5, 22)
    with pytest.raises(ValueError, match="reset_mask must be 3 booleans"):
        both[0].reset(options={"reset_mask": np.array([1, 0, 0])})


def test_pettingzoo_has_a_state_and_ends_with_each_agents_regret():
    env = fmab_gym.parallel_env(means=[[1, 0], [1, 0]], noise=0, horizon=1)
    env.reset(seed=0)
    infos = env.step({"agent_0": 0, "agent_1": 1})[4]
    assert [info["regret"] for info in infos.values()] == [0, 1]
    assert env.state().tolist() == [2, 1, 1, 2, 0, 1, 1, 0, 1, 0, 1, 0, 1, 1]
    assert env.state_space.contains(env.state())


@pytest.mark.filterwarnings("error")
def test_float32_observations_suit_wrappers():
    options = {"obs_dtype": "float32", "observe_broadcast": True, **SMALL}
    gym.utils.env_checker.check_env(make_env(**options).unwrapped)
    flat = gym.wrappers.FlattenObservation(make_env(**options))
    seen = gym.wrappers.DtypeObservation(flat, np.float32).reset(seed=0)[0]
    exact = gym.wrappers.FlattenObservation(make_env(**options | {"obs_dtype": "native"}))
    np.testing.assert_array_equal(seen, exact.reset(seed=0)[0].astype(np.float32))
    zoo = fmab_gym.parallel_env(**options)
    assert zoo.observation_space("agent_0").contains(zoo.reset(seed=0)[0]["agent_0"])
    with pytest.raises(ValueError, match="do not fit obs_dtype=float32"):
        make_env(means=[[1e50]], obs_dtype="float32")
