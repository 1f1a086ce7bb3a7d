"""A model carries its training's settings, and is tested on the observations that it saw there."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
)

import fmab_gym
from evaluation import evaluate, load, sweep
from evaluation.store.identity import policy_identity
from helpers import OneAgent, make_env, not_on_windows
from policies import ArmPolicy, SB3Policy, make_policy

pytestmark = pytest.mark.filterwarnings("ignore:Evaluation environment is not wrapped")

SMALL = {"n_agents": 3, "n_arms": 4, "horizon": 24}
HEARING = SMALL | {"observe_broadcast": True, "obs_dtype": "float32"}
VIEWS = {
    "slots": lambda **options: fmab_gym.sb3_vec_env(2, **SMALL | options),
    "agent": lambda **options: DummyVecEnv([lambda: OneAgent(**HEARING | options)] * 2),
    "joint": lambda **options: DummyVecEnv([lambda: make_env(**HEARING | options)] * 2),
}
LEARNERS = [(A2C, "slots"), (A2C, "agent"), (A2C, "joint"), (DQN, "slots"), (DQN, "agent")]


def new_model(env, algorithm=A2C):
    is_dict = isinstance(env.observation_space, gym.spaces.Dict)
    extra = {"buffer_size": 100} if algorithm is DQN else {}
    return algorithm("MultiInputPolicy" if is_dict else "MlpPolicy", env, seed=0, **extra)


def trained(env, algorithm=A2C, steps=20, **arguments):
    model = new_model(env, algorithm)
    return model.learn(steps * model.n_envs, **arguments)


def entry_of(policy, **options):
    (entry,) = evaluate({"mine": policy}, runs=1, workers=1, **SMALL | options).entries
    return entry


def notes_of(policy, **options):
    return "; ".join(entry_of(policy, **options).notes)


@pytest.fixture
def every_form(tmp_path):
    """Return a model as it is, as a zip, loaded, loaded onto its env, and saved once more."""

    def forms(model):
        first, second = tmp_path / "first.zip", tmp_path / "second.zip"
        model.save(first)
        loaded = type(model).load(first)
        loaded.save(second)
        return model, first, loaded, type(model).load(first, model.env), second

    return forms


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda env: env, VecNormalize, VecMonitor])
@pytest.mark.parametrize(("algorithm", "view"), LEARNERS)
def test_an_honest_model_is_checked_and_keeps_its_period(algorithm, view, wrap, every_form):
    model = trained(wrap(VIEWS[view](sync_period=6)), algorithm, steps=24)
    entries = [entry_of(SB3Policy(each)) for each in every_form(model)]
    assert all(entry.checked and entry.sync_period == 6 for entry in entries)
    assert entries[0].final("uploads") == 3 * 24 / 6
    assert len({entry.regret[0] for entry in entries}) == 1
    assert not any("leaves out" in note for note in entries[0].notes)


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda env: env, VecNormalize])
@pytest.mark.parametrize("how", ["set_env", "load"])
@pytest.mark.parametrize(("algorithm", "view"), LEARNERS)
def test_the_last_training_counts(algorithm, view, how, wrap, every_form):
    holds = [{"hold": 12}, {"hold": 3}] if view == "slots" else [{}, {}]
    first = wrap(VIEWS[view](sync_period=2, **holds[0]))
    second = wrap(VIEWS[view](sync_period=8, scenario="model2", **holds[1]))
    model = trained(first, algorithm)
    if how == "load":
        model = algorithm.load(every_form(model)[1], second)
    else:
        model.set_env(second)
    model.learn(20 * model.n_envs)
    evaluate_policy(model, first, 3)
    for each in every_form(model):
        policy = SB3Policy(each)
        assert (policy.sync_period, policy._learned.doubt) == (8, None)
        assert policy._learned.hold == holds[1].get("hold", 1)


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda env: env, VecNormalize])
@pytest.mark.parametrize("view", VIEWS)
def test_checkpoints_pass_and_so_does_a_model_whose_env_was_used_again(view, wrap, tmp_path):
    env = wrap(VIEWS[view]())
    saving = CheckpointCallback(8, tmp_path)
    evaluating = EvalCallback(env, None, None, 2, 6, best_model_save_path=tmp_path, verbose=0)
    model = trained(env, steps=30, callback=[saving, evaluating])
    for _ in range(100):
        env.step(np.zeros((env.num_envs, *env.action_space.shape), int))
    evaluate_policy(model, env, 3)
    model.save(tmp_path / "last.zip")
    saved = list(tmp_path.glob("*.zip"))
    assert len(saved) == 5
    assert [SB3Policy(each)._learned.doubt for each in (model, *saved)] == [None] * 6


def test_later_statistics_of_the_same_training_pass_and_another_trainings_do_not(tmp_path):
    own, other = VecNormalize(VIEWS["slots"]()), VecNormalize(VIEWS["slots"]())
    model = trained(own)
    model.save(path := tmp_path / "model.zip")
    as_saved = SB3Policy(model)
    model.learn(600)
    own.save(tmp_path / "later.pkl")
    trained(other)
    for later in (own, tmp_path / "later.pkl"):
        moments = SB3Policy(path, vec_normalize=later)._network.normalisation.moments()
        np.testing.assert_equal(moments, as_saved._network.normalisation.moments())
    for wrong in (other, VecNormalize(VIEWS["slots"]()), False):
        with pytest.raises(ValueError, match="not what the model was trained with"):
            SB3Policy(path, vec_normalize=wrong)
    with pytest.raises(ValueError, match="no VecNormalize statistics"):
        SB3Policy(trained(VIEWS["slots"]()), vec_normalize=own)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "use", [lambda model, env: evaluate_policy(model, env), lambda _, env: trained(env)]
)
def test_using_the_env_after_the_training_leaves_the_models_statistics_alone(view, use):
    env = VecNormalize(VIEWS[view]())
    model = trained(env)
    before = policy_identity(SB3Policy(model))
    use(model, env)
    assert policy_identity(SB3Policy(model)) == before


def test_statistics_that_were_frozen_and_saved_before_the_training_pass(tmp_path):
    env = VecNormalize(VIEWS["slots"]())
    env.reset()
    env.training = False
    env.save(tmp_path / "frozen.pkl")
    assert entry_of(SB3Policy(trained(env), vec_normalize=tmp_path / "frozen.pkl")).checked


@pytest.mark.slow
def test_a_model_stays_checked_on_fewer_envs_and_when_it_is_given_its_env_again(every_form):
    model = trained(VecNormalize(VIEWS["slots"]()))
    alone = fmab_gym.sb3_vec_env(**SMALL | {"n_agents": 1})
    assert entry_of(A2C.load(every_form(model)[1], alone)).checked
    model.set_env(model.env)
    evaluate_policy(model, model.env)
    assert entry_of(model).checked


def test_a_model_whose_rewards_alone_were_normalised_needs_no_flag(every_form):
    path = every_form(trained(VecNormalize(VIEWS["slots"](), norm_obs=False)))[1]
    assert entry_of(SB3Policy(path)).checked
    assert entry_of(SB3Policy(path, vec_normalize=False)).checked


def test_equal_trainings_have_one_key_in_a_store():
    first, second = (SB3Policy(trained(VecNormalize(VIEWS["slots"]()))) for _ in range(2))
    assert policy_identity(first) == policy_identity(second)


class Halved(VecEnvWrapper):
    """Changes one feature, which the others say nothing about."""

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        obs, *rest = self.venv.step_wait()
        return obs * np.float32([1, 1, 1, 0.5, 1, 1, 1]), *rest


class DoubledInPlace(gym.ObservationWrapper):
    def observation(self, obs):
        obs["means"] *= 2
        return obs


WRAPPED = {
    "slots": lambda: Halved(VIEWS["slots"]()),
    "beneath": lambda: VecNormalize(Halved(VIEWS["slots"]())),
    "above": lambda: Halved(VecNormalize(VIEWS["slots"]())),
    "joint": lambda: DoubledInPlace(make_env(**SMALL)),
    "agent": lambda: DoubledInPlace(OneAgent(**HEARING)),
    "ends blank": lambda: DoubledInPlace(make_env(**SMALL | {"horizon": 10, "warm_start": False})),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_a_model_that_saw_other_observations_is_refused(name, every_form):
    for each in every_form(trained(WRAPPED[name]())):
        with pytest.raises(ValueError, match=r"under a wrapper \((Halved|DoubledInPlace)\)"):
            SB3Policy(each)


class FrameSkip(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


def test_a_wrapper_that_the_board_leaves_out_is_named(every_form):
    env = gym.wrappers.TransformReward(FrameSkip(OneAgent(**HEARING)), np.sign)
    for each in every_form(trained(env)):
        assert "trained under FrameSkip, which a board leaves out" in notes_of(SB3Policy(each))


def test_a_frame_skip_inside_an_env_of_ones_own_is_named_too():
    class Holding(OneAgent):
        def step(self, action):
            super().step(action)
            return super().step(action)

    assert "trained under a frame skip of 2" in notes_of(trained(Holding(**HEARING)))
    assert "frame skip" not in notes_of(trained(OneAgent(**HEARING | {"horizon": 1})))


@pytest.mark.parametrize(("network", "reads"), [("MultiInputPolicy", True), (ArmPolicy, False)])
def test_an_actor_that_reads_the_critics_truth_is_named(network, reads):
    model = A2C(network, VIEWS["slots"](critic_truth=True), seed=0).learn(60)
    assert ("its actor reads the `truth`" in notes_of(SB3Policy(model))) == reads


@pytest.mark.slow
@not_on_windows("there is no fork")
@pytest.mark.parametrize("began_here", [False, True])
def test_an_env_in_another_process_leaves_the_model_unchecked(began_here, every_form):
    envs = SubprocVecEnv([lambda: OneAgent(sync_period=6, **HEARING)] * 2, "fork")
    model = trained(VIEWS["agent"](sync_period=6) if began_here else envs)
    model.set_env(envs)
    model.learn(40)
    for each in every_form(model):
        entry = entry_of(SB3Policy(each))
        assert not entry.checked and entry.sync_period == 6
        assert any("unchecked" in note and " process" in note for note in entry.notes)
    model = trained(VecNormalize(envs))
    with pytest.raises(ValueError, match="add vec_normalize=FILE"):
        SB3Policy(every_form(model)[1])
    envs.close()


@pytest.mark.parametrize("steps", [0, 20])
def test_set_parameters_brings_the_hold_and_the_period_along(steps, every_form):
    source = trained(VIEWS["slots"](hold=4, sync_period=8))
    path = every_form(source)[1]
    target = trained(VIEWS["slots"](), steps=steps)
    target.set_parameters(path)
    entry = entry_of(SB3Policy(target))
    assert entry.regret == entry_of(SB3Policy(source)).regret
    assert "every 8 rounds" in entry.notes[0] and "holds of 4 rounds" in entry.notes[0]
    assert not entry.checked
    source.set_parameters(path)
    assert entry_of(SB3Policy(source)).checked


def test_a_store_keeps_the_doubt_and_the_period(tmp_path):
    entrants = {"mine": new_model(VIEWS["slots"](sync_period=4)), "greedy": "greedy"}
    evaluate(entrants, runs=2, out=tmp_path, **SMALL)
    for board in (evaluate(entrants, runs=2, out=tmp_path, **SMALL), load(tmp_path)):
        assert {(e.checked, e.sync_period) for e in board.entries} == {(False, 4), (True, 10)}


def test_the_board_says_how_it_plays_and_where_that_departs_from_its_training(every_form):
    model = trained(VIEWS["slots"](sync_period=6, hold=2))
    assert notes_of(SB3Policy(model), sync_period=6) == (
        "plays with a broadcast every 6 rounds, holds of 2 rounds and no sampling"
    )
    assert "every 6 rounds (the scenario has sync_period=3)" in notes_of(model, sync_period=3)
    assert "sampled actions" in notes_of(SB3Policy(model, deterministic=False))
    path = every_form(model)[1]
    for policy in (SB3Policy(model, sync_period=12), make_policy(f"{path},sync_period=12")):
        assert entry_of(policy).final("uploads") == 6
        assert "it was trained with sync_period=6, not 12" in notes_of(policy)
    far = [horizon for horizon in (10, 12, 48, 50) if "far" in notes_of(model, horizon=horizon)]
    assert far == [10, 50]


def test_settings_that_were_drawn_are_all_kept():
    def options(rng):
        return {"horizon": int(rng.choice([4, 8])), "sync_period": int(rng.choice([1, 2]))}

    policy = SB3Policy(trained(fmab_gym.sb3_vec_env(options=options, n_arms=4), steps=100))
    notes = notes_of(policy)
    assert "periods from 1 to 2, never 10" in notes and "trained on 4 to 8 rounds" in notes
    assert "never" not in notes_of(policy, sync_period=2)


def test_the_shipped_models_are_described_too():
    assert notes_of("ppo", horizon=3000) == (
        "plays with a broadcast every 10 rounds, holds of 2 rounds and no sampling; "
        "it was trained on 1,000 rounds, far from this horizon of 3,000"
    )
    assert "reports on demand" in notes_of("ppo-talk") and "growing holds" in notes_of("ppo-talk")


def test_a_period_that_the_model_cannot_use_is_refused():
    with pytest.raises(ValueError, match="no action that reports"):
        SB3Policy(new_model(VIEWS["slots"]()), sync_period="on-demand")
    with pytest.raises(ValueError, match="does not observe"):
        SB3Policy(new_model(OneAgent(**SMALL)), sync_period=5)


@pytest.mark.parametrize("param", ["E", "policy.sync_period"])
def test_a_sweep_of_the_period_reaches_a_live_model(param):
    model = trained(VIEWS["slots"](sync_period=6))
    table = sweep({"mine": model}, param=param, values=[2, 12], runs=1, **SMALL).table
    assert table["syncs"].tolist() == [12, 2]


def test_a_model_that_reports_only_when_it_samples_is_told_of_the_option():
    model = PPO("MlpPolicy", VIEWS["slots"](sync_period="on-demand"), n_steps=32).learn(1)
    with torch.no_grad():
        model.policy.action_net.bias[-1] = -1.5
    assert "never reported" in notes_of(model) and "deterministic=false" in notes_of(model)
    assert "never reported" not in notes_of(SB3Policy(model, deterministic=False))


def test_an_algorithm_that_no_board_plays_can_still_train():
    scores = gym.spaces.Box(-1, 1, (4,))
    env = gym.wrappers.TransformAction(OneAgent(**HEARING), np.argmax, scores)
    assert SAC("MultiInputPolicy", env, buffer_size=50, seed=0).learn(30).num_timesteps == 30


def test_an_env_records_nothing_until_a_model_trains_on_it_and_its_copies_never_do():
    env = make_env(**SMALL).unwrapped
    env.reset(seed=0)
    assert env._recorder is None
    model = trained(env)
    assert env._recorder is not None and model.fmab_training.samples
    assert copy.deepcopy(env)._recorder is pickle.loads(pickle.dumps(env))._recorder is None
