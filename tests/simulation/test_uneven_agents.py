"""Agents with different arms, and different rates."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import fmab_gym
from evaluation import evaluate, load, trace
from helpers import Fixed, make_env, play, source_of
from policies import EVERYONE, Agent, check_policy

MEANS = np.array([[1.0, 2, 9], [3, 9, 0], [9, 4, 4]])
HELD = np.array([[1, 1, 0], [1, 0, 1], [0, 1, 1]], bool)  # the global means are 2, 3 and 2
HANDLERS = ["random", "greedy", "local-ucb", "fed-thompson", "ucb-odc"]


def test_means_and_regret_are_over_the_arms_that_are_held():
    env = make_env(means=MEANS, arm_sets=HELD, noise=0, horizon=2, sync_period=1)
    obs, info = env.reset(seed=0)
    assert obs["counts"].tolist() == obs["action_mask"].tolist() == HELD.tolist()
    assert info["broadcast"]["means"].tolist() == [2, 3, 2]
    env.step([0, 0, 2])
    assert env.step([1, 2, 1])[4]["regret"] == 2


def test_a_policy_handles_them_or_is_skipped():
    class Claims(Fixed):
        handles_arm_sets = True

    board = evaluate(["fed-ucb-ue", "greedy"], means=MEANS, arm_sets=HELD, runs=1, horizon=9)
    assert [entry.policy for entry in board.entries] == ["greedy"]
    assert "skipped fed-ucb-ue" in board.notes[0]
    with pytest.raises(ValueError, match="agent 2 does not hold arm 0"):
        evaluate(Claims, means=MEANS, arm_sets=HELD, runs=1)


def test_sets_are_drawn_for_each_instance_and_follow_shuffled_arms():
    def instance(seed, **options):
        env = make_env(**options).unwrapped
        env.reset(seed=seed)
        return env.problem.arm_sets, env.local_means

    first, second = (instance(seed, arm_sets="random,size=3")[0] for seed in (0, 1))
    assert set(first.sum(axis=1)) == {3} and (first != second).any()
    for seed in range(4):
        held, means = instance(seed, means=MEANS, arm_sets=HELD, shuffle_arms=True)
        assert set(means[~held]) == {9}


@pytest.mark.parametrize("name", HANDLERS)
@pytest.mark.parametrize(
    "faults",
    [
        {},
        {"warm_start": False, "changes": 2, "alpha": 0.3, "activity": 0.7},
        {"loss": 0.2, "delay": 2, "absence": [0, 0, 0.5, 0.9], "liars": 1, "attack": "garble"},
        {"liars": 1, "weights": [1, 2, 3, 4], "distribution": "student-t"},
    ],
)
def test_they_combine_with_every_fault(name, faults):
    options = {"n_agents": 4, "n_arms": 6, "arm_sets": "random,size=2", "horizon": 80} | faults
    row = evaluate(name, runs=1, **options).runs().iloc[0]
    _, env, _ = play(name, **options)
    assert row["regret"] == env.regret and row["dynamic_regret"] >= 0
    assert 0 <= row["best_arm_found"] <= 1 and np.isfinite(row["simple_regret"])


def test_the_other_views_give_the_mask_and_who_is_active():
    options = {
        "n_agents": 3,
        "n_arms": 5,
        "arm_sets": "random,size=2",
        "activity": 0.5,
        "horizon": 3,
    }
    zoo, vector = fmab_gym.parallel_env(**options), gym.make_vec("FMAB-v0", 2, **options)
    own, obs = zoo.reset(seed=0)[0]["agent_1"], vector.reset(seed=0)[0]
    assert own in zoo.observation_space("agent_1") and obs in vector.observation_space
    assert own["action_mask"].tolist() == obs["action_mask"][0, 1].tolist()
    assert own["active"] == obs["active"][0, 1]
    for _ in range(8):  # over two ends of episodes
        obs = vector.step(obs["action_mask"].argmax(axis=2))[0]
    assert obs["time"].tolist() == [[0] * 3] * 2


class Talker(Agent):
    communication = "neighbours"

    def talk(self, obs):
        self.send(EVERYONE)

    def act(self, obs, info):
        assert obs["active"]
        return 1


def test_an_inactive_agent_has_no_pull_but_still_talks():
    options = {"means": [[1, 0]] * 3, "activity": [1, 0.25, 0], "horizon": 2000}
    run = trace(Talker, **options)
    pulls = run.pulls.groupby("agent").size()
    assert pulls.index.tolist() == [0, 1] and pulls[0] == 2000 and abs(pulls[1] - 500) < 80
    assert run.regret == pulls.sum() and run.messages["arrived"].notna().sum() == 2000 * 6
    assert check_policy(Talker, quick=True, **options | {"horizon": 50}).verdict == "passed"
    away = trace("random", means=[[1, 0]] * 2, absence=[0, 0.5], horizon=2000).pulls
    assert (away["agent"] == 0).sum() == 2000 and abs((away["agent"] == 1).sum() - 1000) < 90


ROWS = "agent,arm,reward\na,x,1\na,x,3\na,y,5\nb,x,4\nb,z,0\nb,z,2\n"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*cells")
def test_empty_cells_are_arms_that_are_not_held(tmp_path, cli):
    (tmp_path / "long.csv").write_text(ROWS)
    (tmp_path / "wide.csv").write_text("site,x,y,z\na,2,5,\nb,4,NA,1\n")
    frame = pd.DataFrame([[2, 5, np.nan], [4, np.nan, 1]])
    for given in ({"data": "long.csv"}, {"means": "wide.csv"}, {"means": frame}):
        with pytest.raises(ValueError, match="--missing unavailable"):
            source_of(**given)
        source = source_of(missing="unavailable", **given)
        assert source.means[source.observed].tolist() == [2, 5, 4, 1]
        assert source.observed.tolist() == [[True, True, False], [True, False, True]]
    fuller = source_of(data="long.csv", missing="unavailable", min_samples=2)
    assert fuller.arm_labels == ("x", "z") and fuller.observed.tolist() == np.eye(2).tolist()
    flags = "--missing unavailable --horizon 50 --runs 2 --activity 1,0.5 --out board".split()
    done = cli("run", "--means", "wide.csv", *flags)
    assert done.status == 0 and "fed-thompson" in done.out
    assert "best arm is y, with mean 5" in (tmp_path / "board/report.html").read_text("utf-8")
    assert cli("verify", "board").status == 0 and len(load("board").entries) == 3


def test_gosine_beats_ucb_alone_in_its_authors_experiment():
    means = np.tile([0.95, 0.85, *np.random.default_rng(0).uniform(0, 0.85, 38)], (15, 1))
    options = {"distribution": "bernoulli", "warm_start": False, "shuffle_arms": True}
    alone = "local-ucb,sigma=1.414"  # of the same width
    board = evaluate(["gosine", alone], means=means, horizon=64_000, runs=3, **options)
    assert board.summary()["policy"].tolist() == ["gosine", alone]
    assert board.differences()["separated"].all()
    assert board.entries[0].final("messages").tolist() == [2 * 15 * 39] * 3


def test_ucb_odc_sends_on_demand():
    options = {"means": [[1, 0]] * 2, "activity": [1, 0], "horizon": 100, "warm_start": False}
    assert trace("ucb-odc", **options).messages["sent"].tolist() == [2]
    eager = trace("ucb-odc,on_demand=false", **options)
    assert eager.messages["sent"].tolist() == [2, 4, 8, 16, 32, 64]
