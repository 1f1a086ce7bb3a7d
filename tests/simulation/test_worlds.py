"""Means that change, liars, weights and other laws of noise: small cases worked by hand."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats

import fmab_gym
from evaluation import evaluate, load, sweep, trace
from evaluation.store.identity import scenario_key
from fmab_gym.options.setting import DEFAULTS, make_setting
from helpers import ROOT, Fixed, make_env, play
from policies import Policy

SWAP = {"means": [[[1, 0]] * 2, [[0, 3]] * 2], "change_rounds": [6], "horizon": 10, "noise": 0}
ALL = {"loss": 0.2, "delay": 1, "absence": 0.2, "outage": 2, "liars": 1, "changes": 2}
ALL |= {"distribution": "pareto", "noise": [1, 2, 3], "weights": [1, 2, 3], "message_bits": 32}
ALL |= {"n_agents": 3, "n_arms": 4, "horizon": 30, "sync_period": 2}


class Oracle(Policy):
    communication = "none"

    def act(self, obs, info):
        return (obs["time"] >= 6).astype(int)


def test_static_and_dynamic_regret_and_which_of_them_ranks(tmp_path):
    # For each of two agents, arm 0 earns 6, arm 1 earns 12, and each round's best earns 18.
    policies = {"first": Fixed(0), "second": Fixed(1), "both": Oracle}
    board = evaluate(policies, runs=2, out=tmp_path, **SWAP)
    for each in (board, load(tmp_path)):
        table = each.summary()[["policy", "rank", "regret", "regret_low", "dynamic_regret"]]
        expected = [["both", 1, -12, -12, 0], ["second", 2, 0, 0, 12], ["first", 3, 12, 12, 24]]
        assert table.to_numpy().tolist() == expected
    curve = board.curves().query("policy == 'second'").set_index("round")
    assert curve.loc[[6, 7, 8], ["regret", "dynamic_regret"]].to_numpy().tolist() == [
        [12, 12],
        [6, 12],
        [0, 12],
    ]
    assert "dynamic regret" in repr(board) and "static regret" in repr(board)
    _, env, _ = play(Fixed(0), **SWAP)
    assert (env.regret, env.dynamic_regret) == (12, 24)


def test_changes_draw_the_means_again_at_even_steps():
    env, means = make_env(scenario="linear", changes=3, horizon=20).unwrapped, []
    env.reset(seed=0)
    for _ in range(20):
        means.append(env.local_means)
        env.step(np.zeros(20, int))
    assert [t for t in range(1, 20) if (means[t] != means[t - 1]).any()] == [5, 10, 15]
    assert len({each.mean(axis=0).argmax() for each in means}) > 1


def test_a_scenario_may_draw_its_change_rounds():
    def scenario(rng):
        return {"means": SWAP["means"], "change_rounds": [rng.integers(1, 10)]}

    runs = evaluate(Fixed(0), scenario, horizon=10, runs=30, shuffle_arms=False).runs()
    assert (
        set(runs["dynamic_regret"]) <= set(range(6, 55, 6)) and runs["dynamic_regret"].nunique() > 4
    )


def test_a_hold_in_closed_form_meets_the_changes():
    options = SWAP | {"change_rounds": [10**9], "horizon": 3 * 10**9}
    row = evaluate("fed1-ucb", runs=1, **options).runs().iloc[0]
    explored = int(10 * np.log(3e9))
    assert row["dynamic_regret"] == 2 * (explored + 3 * 2 * 10**9)


def test_the_objective_and_the_regret_are_the_honest_agents():
    means = np.array([[4.0, 0], [0, 1], [0, 2]])
    for seed in range(6):
        _, env, _ = play(
            Fixed(0), seed, means=means, liars=1, noise=0, horizon=5, attack="flip,strength=2"
        )
        (liar,) = env.liars
        honest = np.delete(means, liar, 0).mean(axis=0)
        assert env.regret == pytest.approx(2 * 5 * (honest.max() - honest[0]))
        assert env.local_means[liar] == pytest.approx(honest.mean() - 2 * (honest - honest.mean()))


def test_flipped_rewards_are_clipped_if_bernoulli_and_shifted_if_observed():
    _, env, _ = play(Fixed(0), means=[[0.4, 0.6]] * 2, distribution="bernoulli", liars=1, horizon=1)
    assert env.local_means[env.liars].tolist() == [[1, 0]]
    options = {"data": ROOT / "examples/made_up_shops.csv", "liars": 1, "horizon": 3000}
    _, env, _ = play(Fixed(0), **options)
    rewards = trace(Fixed(0), **options).pulls.query(f"agent == {env.liars[0]}")["reward"]
    assert rewards.mean() == pytest.approx(env.local_means[env.liars[0], 0], abs=4 * rewards.sem())


def test_absent_agents_have_no_regret():
    run = trace(Fixed(0), means=[[0, 2]] * 3, absence=0.5, horizon=40)
    assert run.regret == 2 * len(run.pulls) < 240
    assert evaluate("frugal-ucb", absence=1, horizon=40, runs=1).runs()["regret"].tolist() == [0]


@pytest.mark.parametrize(
    ("options", "by_agent"),
    [
        ({"weights": [1, 3]}, [0.5, 0.5]),  # global means 1 and 1.5
        ({"weights": [[1, 0], [1, 1]]}, [0, 2]),  # agent 0 weighs both, and agent 1 itself
        ({"weights": [1, 3], "alpha": 0.5}, [0, 1.25]),
    ],
)
def test_weights(options, by_agent):
    board = evaluate(Fixed(0), means=[[4, 0], [0, 2]], horizon=1, runs=1, **options)
    assert board.entries[0].agent_regret.tolist() == [by_agent]


@pytest.mark.parametrize(
    ("given", "law"),
    [
        ("student-t,df=3", stats.t(3)),
        ("pareto,shape=3", stats.pareto(3)),
        ("pareto,shape=2.5", stats.pareto(2.5)),
        (stats.lognorm(1), stats.lognorm(1)),
        (stats.uniform(5, 9), stats.uniform()),
    ],
)
def test_a_law_is_centred_and_scaled_to_each_agents_noise(given, law):
    pulls = trace(
        Fixed(0), means=[[7], [-1]], noise=[2, 0.5], distribution=given, horizon=8000
    ).pulls
    for (_, rewards), mean, noise in zip(
        pulls.groupby("agent")["reward"], (7, -1), (2, 0.5), strict=True
    ):
        assert (
            stats.kstest((rewards - mean) / noise * law.std() + law.mean(), law.cdf).pvalue > 1e-3
        )


def test_a_discrete_law_keeps_its_atoms():
    rewards = trace(Fixed(0), means=[[0]], distribution=stats.binom(2, 0.5), horizon=4000).pulls[
        "reward"
    ]
    shares = (rewards / np.sqrt(2)).round(9).value_counts(normalize=True).sort_index()
    assert shares.index.tolist() == [-1, 0, 1]
    assert shares.tolist() == pytest.approx([0.25, 0.5, 0.25], abs=0.03)


def test_at_their_defaults_the_options_change_no_space_and_no_key():
    spelt_out = DEFAULTS | {
        "outage": 50,
        "attack": "garble",
        "weights": [2] * 20,
        "noise": [1] * 20,
    }
    assert scenario_key(make_setting(**spelt_out)) == scenario_key(make_setting())
    assert make_env(**spelt_out).observation_space == make_env().observation_space
    variants = [{key: ALL[key]} for key in ALL.keys() - {"outage", "n_agents"}]
    variants += [{"change_rounds": [at]} for at in (1, 2)] + [{"link_failure": 0.1}, {}]
    variants += [{"distribution": stats.t(df)} for df in (3, 4)]
    variants += [{"liars": 1, "attack": lambda m, k=k: m.values * k} for k in (2, 3)]
    assert len({scenario_key(make_setting(n_agents=3, **each)) for each in variants}) == len(
        variants
    )


@pytest.mark.parametrize(
    ("options", "drawn"),
    [
        ({"loss": 0.5, "delay": 3}, True),
        *(
            ({key: ALL[key]}, False)
            for key in ("absence", "liars", "changes", "distribution", "noise", "weights")
        ),
    ],
)
def test_the_lower_bound_is_drawn_only_where_it_applies(options, drawn):
    (entry,) = evaluate("random", n_agents=3, horizon=9, runs=1, **options).entries
    assert (entry.asymptotic_rate() is not None) == drawn


def test_all_views_agree_under_faults():
    check_env(make_env(**ALL).unwrapped, skip_render_check=True)
    native, sync = (gym.make_vec("FMAB-v0", 2, mode, **ALL) for mode in (None, "sync"))
    parallel, slots = fmab_gym.parallel_env(**ALL), fmab_gym.sb3_vec_env(1, seed=0, **ALL)
    np.testing.assert_equal(native.reset(seed=4), sync.reset(seed=4))
    parallel.reset(seed=4)
    for actions in np.random.default_rng(0).integers(4, size=(30, 2, 3)):
        obs, reward, *_, info = step = native.step(actions)
        np.testing.assert_equal(step, sync.step(actions))
        own, rewards, *_, infos = parallel.step(dict(zip(parallel.agents, actions[0], strict=True)))
        assert (
            sum(rewards.values()) == reward[0] and own["agent_1"]["present"] == obs["present"][0, 1]
        )
        np.testing.assert_equal(
            infos["agent_1"]["broadcast"]["means"], obs["broadcast_means"][0, 1]
        )
    assert parallel.dynamic_regret == info["dynamic_regret"][0]
    slots.reset()
    (seed,) = slots.episode_seeds
    for _ in range(30):
        features, _, _, infos = slots.step(np.zeros(3, int))
    assert np.isfinite(features).all()
    assert sum(each["regret"] for each in infos) == pytest.approx(
        play(Fixed(0), seed, **ALL)[1].regret
    )


@pytest.mark.slow
def test_flags_sweeps_and_training_take_the_options(cli, tmp_path):
    (tmp_path / "attack.py").write_text("def negate(message): return -message.values")
    flags = [
        "--n-agents",
        3,
        "--horizon",
        40,
        "--liars",
        1,
        "--attack",
        "attack.py:negate",
        "--loss",
        0.1,
    ]
    flags += [
        "--delay",
        "geometric,mean=2",
        "--noise",
        "1,2,3",
        "--weights",
        "1,1,2",
        "--change-rounds",
        "5,9",
    ]
    status, out, _ = cli("run", "--policy", "greedy", "--runs", 2, "--out", "board", *flags)
    assert (
        status == 0 and "loss=0.1, delay=geometric,mean=2, liars=1, attack=negate, changes=2" in out
    )
    assert "--noise 1,2,3 --weights 1,1,2" in load(tmp_path / "board").entries[0].command
    flags = [flag for flag in flags if flag not in ("--weights", "1,1,2")]
    assert cli("train", "--steps", 1, "--out", "mine.zip", *flags)[0] == 0
    assert cli("run", "--policy", "mine.zip", "--runs", 2, "--absence", 0.2, *flags)[0] == 0
    table = sweep("greedy", param="absence", values=[0, 1], horizon=20, runs=2).table
    assert table["messages"].tolist() == [80, 40]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loss": 1.5}, "loss must be at most 1"),
        ({"link_failure": -0.1}, "link_failure must be at least 0"),
        ({"absence": float("nan")}, "absence must be a finite number"),
        ({"outage": 0}, "outage must be a whole number of at least 1"),
        ({"delay": -1}, "delay must be a whole number of at least 0"),
        ({"delay": "geometrc,mean=3"}, "did you mean 'geometric'"),
        ({"delay": "geometric,mean=-3"}, "mean must be at least 0"),
        ({"liars": 3}, "no honest agent"),
        ({"attack": "flop"}, "did you mean 'flip'"),
        ({"message_bits": 8}, "64, 32 or 16"),
        ({"weights": [1, -1, 1]}, "not negative"),
        ({"weights": [1, 1]}, "must be 3 numbers"),
        ({"weights": [0, 0, 0]}, "must not all be 0"),
        ({"weights": [0, 0, 1], "liars": 1}, "no honest agent any weight"),
        ({"noise": [1, 1]}, "one for each of the 3 agents"),
        ({"change_rounds": [9, 4]}, "out of order"),
        ({"change_rounds": [10**6]}, "below the horizon"),
        ({"changes": 2, "change_rounds": [4]}, "there are 1 change_rounds"),
        ({"changes": 1, "means": np.eye(3)}, "cannot be drawn again"),
        ({"means": np.ones((3, 3, 2)), "change_rounds": [4]}, "needs 2 change_rounds"),
        ({"distribution": "student-t,df=2"}, "no finite variance"),
        ({"distribution": "pareto,shape=1"}, "no finite variance"),
        ({"distribution": stats.cauchy()}, "no finite variance"),
        ({"distribution": stats.norm}, "a frozen SciPy distribution"),
    ],
)
def test_bad_options_are_refused_at_once(options, cause):
    with pytest.raises(fmab_gym.FMABError, match=cause):
        make_env(n_agents=3, **options)
