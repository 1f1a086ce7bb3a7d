"""Each library's own checkers, over every combination of the options that shape the spaces."""

from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.utils import parallel_to_aec
from stable_baselines3.common import env_checker
from stable_baselines3.common.vec_env import VecCheckNan

import fmab_gym
from helpers import make_env

SMALL = {"n_agents": 3, "n_arms": 4, "horizon": 12}
COMBINATIONS = [
    SMALL | arm_sets | period | server | objective
    for arm_sets, period, server, objective in product(
        [{}, {"arm_sets": "random,size=2"}],
        [{"sync_period": 4}, {"sync_period": "on-demand"}],
        [{}, {"server": False, "graph": "path"}],
        [{}, {"objective": "identify"}, {"alpha": 0.5}],
    )
]
pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.parametrize(
        "options", COMBINATIONS, ids=lambda options: ",".join(map(str, [*options.values()][3:]))
    ),
]


def test_gymnasiums_checker(options):
    check_env(make_env(**options).unwrapped, skip_render_check=True)


def test_stable_baselines3s_checker(options):
    env_checker.check_env(make_env(obs_dtype="float32", **options).unwrapped)


@pytest.mark.slow
def test_pettingzoos_tests(options):
    parallel_api_test(fmab_gym.parallel_env(**options), 30)
    parallel_seed_test(lambda: fmab_gym.parallel_env(**options), 30)
    api_test(parallel_to_aec(fmab_gym.parallel_env(**options)), 30)
    seed_test(lambda: parallel_to_aec(fmab_gym.parallel_env(**options)), 30)


@pytest.mark.parametrize("mode", [None, "sync"])
def test_a_vector_env_takes_its_spaces_samples_and_keeps_within_its_spaces(options, mode):
    envs = gym.make_vec("FMAB-v0", 2, mode, **options)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(30):
        assert envs.step(envs.action_space.sample())[0] in envs.observation_space


def test_the_slots_take_their_spaces_samples_and_keep_within_their_spaces(options):
    if "graph" in options and options["sync_period"] != "on-demand":
        with pytest.raises(ValueError, match="no periodic broadcast for the slots to observe"):
            fmab_gym.sb3_vec_env(**options)
        return
    slots = VecCheckNan(fmab_gym.sb3_vec_env(seed=0, **options), raise_exception=True)
    slots.reset()
    slots.action_space.seed(0)
    for _ in range(30):
        obs = slots.step(np.array([slots.action_space.sample() for _ in range(3)]))[0]
        last = {key: rows[-1] for key, rows in obs.items()} if isinstance(obs, dict) else obs[-1]
        assert last in slots.observation_space


def test_the_flat_mask_fits_the_action_space(options):
    env, envs = make_env(**options).unwrapped, gym.make_vec("FMAB-v0", 2, **options)
    obs, _ = env.reset(seed=1)
    envs.reset(seed=0)
    mask = env.action_masks()
    np.testing.assert_array_equal(envs.action_masks()[1], mask)
    assert len(mask) == env.action_space.nvec.sum()
    of_arms = obs.get("action_mask", np.ones(0)).ravel()
    assert (mask[: len(of_arms)] == of_arms).all() and mask[len(of_arms) :].all()
