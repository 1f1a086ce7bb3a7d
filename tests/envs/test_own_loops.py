"""What a training loop of one's own needs: rewards by agent, totals, rows and same-step resets."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

import fmab_gym
from evaluation import evaluate
from helpers import make_env, play, problem_of
from policies import Policy, PolicyCheckError, SuitabilityWarning, check_policy

SMALL = {"n_agents": 3, "n_arms": 4, "horizon": 12}
ON_DEMAND = SMALL | {"sync_period": "on-demand", "upload_cost": 0.5}
WORLDS = {
    "free": SMALL | {"sync_period": 4},
    "priced": SMALL | {"sync_period": 4, "upload_cost": 2},
    "absent": SMALL | {"sync_period": 2, "upload_cost": 2, "absence": 0.3},
    "on demand": ON_DEMAND,
    "changing": ON_DEMAND | {"changes": 1, "loss": 0.3, "delay": 1},
    "path": ON_DEMAND | {"server": False, "graph": "path", "link_failure": 0.2},
}
TOTALS = ("regret", "uploads", "total_regret")


class Sampler(Policy):
    """Samples from our features. It keeps the rows that it is given."""

    batched = True
    given = None

    def act(self, obs, info):
        if self.given is not None:
            self.given.append(obs)
        arms = self.sample(fmab_gym.arm_features(obs, self.problem)[..., 0])
        if self.problem.sync_period != "on-demand":
            return arms
        return np.column_stack([arms, self.sample(np.zeros((self.n_rows, 2)))])


class Reporter(Sampler):
    sync_period = "on-demand"


def random_rows(rng, n_rows, options):
    arms = rng.integers(4, size=n_rows)
    is_on_demand = options["sync_period"] == "on-demand"
    return np.column_stack([arms, rng.integers(2, size=n_rows)]) if is_on_demand else arms


@pytest.mark.parametrize("world", WORLDS)
def test_all_views_agree_on_rows_rewards_and_totals(world):
    options = WORLDS[world] | {"signal": "regret"}
    slots = fmab_gym.sb3_vec_env(seed=0, features=2, **options)
    features = slots.reset()
    (seed,) = slots.episode_seeds
    views = [
        make_env(**options),
        gym.make_vec("FMAB-v0", 1, **options),
        fmab_gym.parallel_env(**options),
    ]
    seen = [view.reset(seed=seed) for view in views]
    problem, rng, earned = slots.problem, np.random.default_rng(0), np.zeros(3)
    for _ in range(SMALL["horizon"]):
        rows = [fmab_gym.as_rows(obs, info) for obs, info in seen]
        assert data_equivalence(rows[0], rows[1], True) and data_equivalence(rows[0], rows[2], True)
        np.testing.assert_array_equal(fmab_gym.arm_features(rows[0], problem), features)
        actions = random_rows(rng, 3, options)
        single, vector, zoo = (
            view.step(fmab_gym.from_rows(actions, obs, problem))
            for view, (obs, _) in zip(views, seen, strict=True)
        )
        features, slot_rewards, _, slot_infos = slots.step(actions)
        seen = [(result[0], result[4]) for result in (single, vector, zoo)]
        shares = single[4]["agent_rewards"]
        assert shares.sum() == pytest.approx(single[1])
        assert list(shares) == list(vector[4]["agent_rewards"][0]) == list(zoo[1].values())
        np.testing.assert_allclose(slot_rewards, shares, rtol=1e-6)
        earned += shares
    assert single[4]["uploads"] == views[0].unwrapped.counts["uploads"] > 0
    for key in TOTALS:
        by_agent = [info[key] for info in zoo[4].values()]
        assert by_agent == [info[key] for info in slot_infos]
        assert sum(by_agent) == pytest.approx(single[4][key]) == vector[4][key][0]
    np.testing.assert_allclose([info["total_regret"] for info in slot_infos], -earned)


def test_the_rows_are_those_of_a_board(monkeypatch):
    monkeypatch.setattr(Sampler, "given", [])
    board = evaluate(Sampler, runs=1, workers=1, **WORLDS["free"])
    on_board = next(rows for rows in Sampler.given if rows["counts"].shape == (3, 4))
    env = make_env(**WORLDS["free"])
    rows = fmab_gym.as_rows(*env.reset(seed=0))
    assert {key: (part.shape, part.dtype) for key, part in rows.items()} == {
        key: (part.shape, part.dtype) for key, part in on_board.items()
    }
    assert any(data_equivalence(rows, each, exact=True) for each in Sampler.given)
    assert board.summary()["rank"][0] == 1


def test_the_public_functions_name_what_they_were_wrongly_given():
    envs = gym.make_vec("FMAB-v0", 2, **SMALL)
    obs, info = envs.reset(seed=0)
    rows, problem = fmab_gym.as_rows(obs, info), envs.problems[0]
    for call, cause in [
        (lambda: fmab_gym.as_rows(np.zeros(3), {}), "no wrapper has reshaped"),
        (lambda: fmab_gym.arm_features(obs, problem), "takes the rows of as_rows"),
        (lambda: fmab_gym.arm_features(fmab_gym.as_rows(obs, {}), problem), "with a broadcast"),
        (lambda: fmab_gym.arm_features(rows, envs.problems), "one of a vector env's"),
        (lambda: fmab_gym.arm_features(rows, problem, 3), "versions 1 and 2"),
        (lambda: fmab_gym.from_rows(np.zeros(5, int), obs, problem), r"in shape \(6,\)"),
        (lambda: gym.make_vec("FMAB-v0", 2, autoreset_mode="same"), "autoreset_mode"),
    ]:
        with pytest.raises(fmab_gym.FMABError, match=cause):
            call()


def test_a_policy_is_not_shown_the_training_signal():
    class Peeking(Policy):
        def act(self, obs, info):
            assert set(info) == {"broadcast"}
            return np.zeros(3, int)

    assert len(play(Peeking(), signal="regret", **SMALL)[0]) == 12


@pytest.mark.parametrize("limit", [None, 5])
@pytest.mark.parametrize("world", ["free", "changing"])
def test_same_step_autoreset_is_gymnasiums(world, limit):
    options = WORLDS[world] | {"max_episode_steps": limit}
    mode = {"autoreset_mode": AutoresetMode.SAME_STEP}
    native = gym.make_vec("FMAB-v0", 2, **mode, **options)
    theirs = gym.make_vec("FMAB-v0", 2, "sync", mode, **options)
    assert native.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
    assert gym.make_vec("FMAB-v0").metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
    assert data_equivalence(native.reset(seed=4), theirs.reset(seed=4), exact=True)
    native.action_space.seed(0)
    endings = 0
    for step in range(40):
        if step == 3:  # From here on, the two envs end in different steps.
            for envs in (native, theirs):
                envs.reset(options={"reset_mask": np.array([True, False])})
        actions = native.action_space.sample()
        ours, expected = native.step(actions), theirs.step(actions)
        # Gymnasium's has the zeros of the reset here, and the step's shares only in final_info.
        np.testing.assert_allclose(ours[4].pop("agent_rewards").sum(axis=1), ours[1])
        del expected[4]["agent_rewards"]
        assert data_equivalence(ours, expected, exact=True)
        endings += "final_obs" in ours[4]
    assert endings >= 6


def test_without_autoreset_an_ended_env_must_be_reset():
    envs = gym.make_vec("FMAB-v0", 2, autoreset_mode="Disabled", n_agents=1, horizon=1)
    envs.reset(seed=0)
    envs.step([[0], [0]])
    with pytest.raises(ValueError, match="autoreset is disabled"):
        envs.step([[0], [0]])
    envs.reset(options={"reset_mask": np.array([True, True])})
    assert envs.step([[0], [0]])[2].all()


def test_a_policy_plays_across_same_step_resets_as_across_the_others():
    regrets = {}
    for mode in ("NextStep", "SameStep"):
        envs, policy = gym.make_vec("FMAB-v0", 2, autoreset_mode=mode, **SMALL), Sampler()
        obs, info = envs.reset(seed=3)
        policy.reset(envs.problems, 3)
        regrets[mode] = []
        while len(regrets[mode]) < 6:
            obs, *_, info = envs.step(policy.act(obs, info))
            regrets[mode] += list(info.get("final_info", info).get("regret", []))
    assert regrets["NextStep"] == regrets["SameStep"]


def test_an_env_replaces_an_arm_that_is_not_held_and_warns_once():
    held = [[1, 0, 1], [1, 1, 0], [0, 1, 0]]
    env = make_env(means=np.eye(3), arm_sets=held, objective="identify")
    env.reset(seed=0)
    for _ in range(2):
        with warnings.catch_warnings(action="error"), pytest.raises(UserWarning):
            env.step([1, 2, 0])
    with pytest.warns(UserWarning, match=r"agent 0 does not hold arm 1.*0, 2.*next arm") as caught:
        assert env.step([1, 2, 0])[0]["last_arm"].tolist() == [2, 0, 1]
        assert env.step([1, 3, 2])[0]["last_arm"].tolist() == [2, -1, 1]
    assert len(caught) == 1
    with pytest.raises(ValueError, match="out of range"):
        env.step([1, 4, 0])


@pytest.mark.parametrize("period", [4, "on-demand"])
@pytest.mark.parametrize("objective", ["regret", "identify"])
def test_a_sample_under_the_observations_mask_is_held(period, objective):
    options = SMALL | {"arm_sets": "random,size=2", "sync_period": period, "objective": objective}
    env, zoo = make_env(**options), fmab_gym.parallel_env(**options)
    obs, rows = env.reset(seed=0)[0], zoo.reset(seed=0)[0]
    with warnings.catch_warnings(action="error"):
        while zoo.agents:
            obs = env.step(env.action_space.sample(obs["action_mask"]))[0]
            masks = {agent: own["action_mask"] for agent, own in rows.items()}
            rows = zoo.step({a: zoo.action_space(a).sample(masks[a]) for a in masks})[0]
    assert env.unwrapped.counts["uploads"] > 0


def test_sample_follows_the_logits_with_each_rows_own_draws():
    policy = Sampler()
    policy.reset(problem_of(n_agents=20_000, n_arms=2), seed=0)
    logits = torch.tensor([0.1, 0.0, 0.6, 0.3], requires_grad=True).log() + 7
    first, second = policy.sample(logits.expand(20_000, 2, 4)).T
    for drawn in (first, second):
        np.testing.assert_allclose(np.bincount(drawn) / 20_000, [0.1, 0, 0.6, 0.3], atol=0.012)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03 and 1 not in first
    with pytest.raises(ValueError, match="two logits in each row"):
        policy.sample(np.zeros(20_000))
    with pytest.raises(ValueError, match="not all minus infinity"):
        policy.sample(np.full((20_000, 2), np.nan))


def test_a_policy_that_samples_is_ranked_and_has_the_results_of_its_runs_alone():
    board = evaluate(Reporter, runs=5, workers=1, **ON_DEMAND)
    assert board.summary()["rank"][0] == 1
    alone = [play(Reporter(), seed, **ON_DEMAND)[1].regret for seed in board.runs()["seed"]]
    assert list(board.runs()["regret"]) == alone


@pytest.mark.parametrize(
    ("is_batched", "period", "actions"),
    [
        (True, 4, np.full((3, 4), 0.25)),
        (False, 4, np.full((3, 4), 0.25)),
        (True, "on-demand", np.full((3, 4), 0.25)),
        (True, "on-demand", [[1, 0.3]] * 3),
    ],
)
def test_probabilities_in_place_of_actions_are_named(is_batched, period, actions):
    class Unsampled(Policy):
        batched = is_batched
        sync_period = period

        def act(self, obs, info):
            return actions

    with pytest.raises(ValueError, match=r"look like probabilities.*self\.sample"):
        evaluate(Unsampled, runs=1, **SMALL)


class Network(Policy):
    batched = True

    def __init__(self, layer):
        self.net = torch.nn.Sequential(layer).double()

    @torch.no_grad()
    def act(self, obs, info):
        return self.net(torch.as_tensor(obs["means"])).argmax(-1).numpy()


@pytest.mark.parametrize("layer", [torch.nn.Dropout, lambda: torch.nn.BatchNorm1d(4)])
def test_a_network_left_in_training_mode_is_told_to_call_eval(layer):
    policy = Network(layer())
    with pytest.raises(PolicyCheckError, match=r"call \.eval\(\)"):
        check_policy(policy, **SMALL)
    with pytest.warns(SuitabilityWarning, match=r"call self\.net\.eval\(\)"):
        evaluate(policy, runs=2, workers=1, **SMALL)
    policy.net.eval()
    summary = evaluate(policy, runs=2, workers=1, **SMALL).summary()
    assert summary["rank"][0] == 1 and "eval" not in summary["note"][0]
