"""Defaults that would otherwise ruin a result in silence."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import fmab_gym
from evaluation import evaluate, load, trace
from fmab_gym.options.setting import make_setting
from helpers import make_env, play, problem_of
from policies import IDLE, Agent, check_policy, make_policy

CLIPPING = ["frugal-private", "private-gossip-ucb", "fed-exp3"]
COSTS = np.array([[101.0, 104, 108]] * 3)
TINY = {"horizon": 300, "runs": 2}


@pytest.mark.parametrize("name", CLIPPING)
def test_a_range_must_be_declared_on_the_users_own_problem(name):
    rows = pd.DataFrame({"agent": "a", "arm": [*"xxyy"], "reward": [1, 2, 3, 5]})
    for own in ({"means": COSTS}, {"data": rows}, {"scenario": lambda rng: rng.random((2, 2))}):
        with pytest.raises(ValueError, match="low=LOW,high=HIGH"):
            evaluate([name, "random"], **own, **TINY)
        with pytest.raises(ValueError, match="low=LOW,high=HIGH"):
            play(name, **own)
    assert len(evaluate(name, means=COSTS / 200, distribution="bernoulli", **TINY).runs()) == 2


@pytest.mark.parametrize("name", CLIPPING)
@pytest.mark.parametrize("call", [evaluate, trace, check_policy])
def test_a_range_that_misses_most_means_is_an_error(name, call):
    with pytest.raises(ValueError, match=r"\[0, 102\], which misses 6 of the 9 means"):
        call(f"{name},low=0,high=102", means=COSTS, lower_is_better=True)
    with pytest.raises(ValueError, match=r"\[-0.1, 0.1\], which misses"):
        call(name, noise=0.01)


@pytest.mark.parametrize("name", CLIPPING)
def test_a_range_of_costs_is_in_the_users_units(name):
    costs = evaluate(f"{name},low=95,high=112", means=COSTS, lower_is_better=True, **TINY)
    rewards = evaluate(f"{name},low=-112,high=-95", means=-COSTS, **TINY)
    assert costs.runs()["regret"].tolist() == rewards.runs()["regret"].tolist()


def test_bernoulli_data_has_its_pooled_deviation_and_takes_noise():
    clicks = pd.DataFrame({"agent": "a", "arm": [*"xy"], "s": [1, 6], "n": [100, 300]})
    raw = [("a", arm, int(k < s)) for _, arm, s, n in clicks.to_numpy() for k in range(n)]
    observed = make_setting(data=pd.DataFrame(raw, columns=["agent", "arm", "reward"]))
    options = {"data": clicks, "successes_column": "s", "trials_column": "n"}
    assert problem_of(**options).noise == pytest.approx(observed.problem.noise)
    assert problem_of(**options, noise=0.2).noise == 0.2
    rates = clicks.assign(reward=[0.01, 0.01])
    noise = problem_of(data=rates, distribution="bernoulli").noise
    assert noise == pytest.approx(np.sqrt(0.01 * 0.99))
    usual, narrow = (
        play("random", scenario="bernoulli", horizon=9, noise=n)[1] for n in (None, 0.1)
    )
    assert (usual.problem.noise, narrow.problem.noise) == (0.5, 0.1)
    np.testing.assert_array_equal(usual._observe()[0]["means"], narrow._observe()[0]["means"])


@pytest.mark.parametrize("name", ["fed-ucb-ue", "frugal-ucb"])
def test_a_value_that_its_bits_cannot_carry_is_an_error_unless_it_is_a_lie(name):
    for liars in (0, 1):
        with pytest.raises(ValueError, match="beyond 65,504, the most that 16 bits"):
            evaluate(name, means=1000 * COSTS, message_bits=16, liars=liars, **TINY)
    for attack in ("garble", "flip,strength=1e6"):
        board = evaluate(name, means=COSTS, message_bits=16, liars=1, attack=attack, **TINY)
        assert len(board.runs()) == 2


@pytest.mark.parametrize(
    ("suite", "name"), [("standard-v0", "ring"), ("realistic-v0", "failing-ring")]
)
def test_with_no_server_those_that_need_one_are_skipped(suite, name, tmp_path):
    entrants = ["ppo", "frugal-ucb", "random"]
    evaluate(entrants, name, suite=suite, out=tmp_path, **TINY)
    board = load(tmp_path)
    assert board.summary()["policy"].tolist() == ["random"]
    assert sum("needs a server" in note for note in board.notes) == 2


def test_no_server_means_no_broadcast():
    obs, info = make_env(server=False, loss=0.1).reset(seed=0)
    assert "broadcast" not in info and "broadcast_means" not in obs
    assert fmab_gym.parallel_env(server=False).reset(seed=0)[1]["agent_0"] == {}
    with pytest.raises(ValueError, match="needs a server"):
        play("greedy", server=False)


class Switches(Agent):
    def __init__(self, at):
        self.at = at

    def act(self, obs, info):
        return int(obs["time"] >= self.at)


def test_each_pull_is_judged_by_its_own_rounds_best_arm():
    options = {"means": [[[1, 0]] * 2, [[0, 1]] * 2], "change_rounds": [97], "horizon": 100}
    runs = evaluate([Switches(97), Switches(0), Switches(100)], runs=1, **options).runs()
    assert runs["best_arm_found"].tolist() == [1, 0, 1]


def test_a_policy_says_which_observations_it_takes():
    views = fmab_gym.parallel_env(n_arms=4), gym.make_vec("FMAB-v0", 3, n_agents=5)
    for view, given in zip(views, (r"\(20, 4\)", r"\(3, 5, 10\)"), strict=True):
        policy = make_policy("fed-ucb-ue")
        policy.reset(make_env().unwrapped.problem, 0)
        with pytest.raises(ValueError, match=f"20 agents and 10 arms.*shape {given}"):
            policy.act(*view.reset(seed=0))


def test_under_identify_the_actions_count_from_0_and_the_last_is_idle():
    options = {"objective": "identify", "n_agents": 2, "n_arms": 3}
    env, vector = make_env(**options), gym.make_vec("FMAB-v0", 2, **options)
    parallel = fmab_gym.parallel_env(**options)
    for each in (env, vector, parallel):
        each.reset(seed=0)
    assert env.action_space.start.tolist() == [0, 0] and parallel.action_space("agent_0").start == 0
    assert np.array([3, IDLE]) in env.action_space and np.array([4, 0]) not in env.action_space
    assert IDLE in parallel.action_space("agent_0") and -2 not in parallel.action_space("agent_0")
    assert env.step([3, 2])[0]["last_arm"].tolist() == [IDLE, 2]
    assert vector.step(np.array([[3, 2], [IDLE, 0]]))[0]["last_arm"].tolist() == [[-1, 2], [-1, 0]]
    assert parallel.step({"agent_0": 3, "agent_1": 1})[0]["agent_0"]["last_arm"] == [IDLE]


class Answers(Agent):
    def act(self, obs, info):
        if obs["time"] < 30:
            return 0
        self.answer(0)
        return IDLE


@pytest.mark.slow
@pytest.mark.parametrize("policy", [Answers, "fed-elim"])
@pytest.mark.parametrize("faults", [{"delay": 5}, {"delay": "geometric,mean=20", "loss": 0.3}])
def test_a_trace_lists_the_messages_under_way_when_an_identification_ends(policy, faults):
    options = {"scenario": "misleading", "objective": "identify", "horizon": 10**5} | faults
    row = evaluate(policy, runs=1, **options).runs().iloc[0]
    sent = trace(policy, **options).messages
    assert (len(sent), sent["bits"].sum()) == (row["messages"], row["bits"])
