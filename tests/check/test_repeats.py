"""Before an outside policy is ranked, some of its runs are played again."""

import numpy as np
import pytest

from evaluation import evaluate, load
from evaluation.run.repeats import seeds_to_repeat
from helpers import Follower
from policies import Agent, Policy, make_policy

SMALL = {"scenario": "model2", "n_agents": 4, "n_arms": 4, "horizon": 200, "workers": 1}
EARLIER_RUNS = []


@pytest.fixture(autouse=True)
def forget_earlier_runs():
    EARLIER_RUNS.clear()


class RunningMean(Policy):
    """A normaliser was left updating, and moves so little that few runs change."""

    batched = True

    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        self.mean = np.zeros(problem.n_arms)
        self.count = 1e7

    def act(self, obs, info):
        rows = obs["broadcast_means"]
        self.count += len(rows)
        self.mean = self.mean + (rows - self.mean).sum(axis=0) / self.count
        return (rows - self.mean + 1 / np.sqrt(obs["counts"])).argmax(axis=1)


class SeedsTheBatch(Policy):
    batched = True

    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        self.generator = np.random.default_rng(seed)

    def act(self, obs, info):
        means = obs["broadcast_means"]
        return (5 * means + self.generator.gumbel(size=means.shape)).argmax(axis=1)


class DrawsByRow(Policy):
    batched = True

    def act(self, obs, info):
        return (obs["broadcast_means"] + self.uniform(self.problem.n_arms)).argmax(axis=1)


class TiresOfRuns(Follower):
    """It changes only after more runs than the check of its first one plays."""

    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        if seed > 1:
            EARLIER_RUNS.append(seed)

    def act(self, obs, info):
        return super().act(obs, info) if len(EARLIER_RUNS) < 20 else obs["means"].argmax(axis=1)


class RecordsItsRuns(Agent):
    def reset(self):
        if self.index == 0 and self.problem.horizon == SMALL["horizon"]:
            EARLIER_RUNS.append(None)

    def act(self, obs, info):
        self.record("tired", len(EARLIER_RUNS) > 25)
        return 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "runs"),
    [(RunningMean, 1000), (SeedsTheBatch, 30), (TiresOfRuns, 30), (RecordsItsRuns, 30)],
)
def test_a_policy_whose_runs_depend_on_each_other_is_unranked(policy, runs):
    (row,) = evaluate(policy, runs=runs, **SMALL).summary().fillna({"rank": 0}).itertuples()
    assert row.rank == 0 and "gave another result when it was played again" in row.note


def test_a_batched_policy_whose_runs_do_not_is_ranked():
    assert evaluate(DrawsByRow, runs=100, **SMALL).summary()["rank"].tolist() == [1]


def test_further_runs_are_checked_anew_and_a_failure_unranks_every_scenario(tmp_path):
    options = SMALL | {"scenario": ["model1", "model2"], "out": tmp_path}
    assert evaluate(SeedsTheBatch, runs=1, **options).summary()["rank"].tolist() == [1, 1]
    evaluate(SeedsTheBatch, runs=5, **options)
    assert load(tmp_path).summary()["rank"].isna().all()


def test_an_entry_is_unranked_until_its_runs_have_been_repeated(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("evaluation.harness.repeat_runs", interrupt)
        with pytest.raises(KeyboardInterrupt):
            evaluate(DrawsByRow, runs=3, out=tmp_path, **SMALL)
    assert "its check has not finished" in load(tmp_path).summary()["note"][0]
    evaluate(DrawsByRow, runs=3, out=tmp_path, **SMALL)
    assert load(tmp_path).summary()["rank"].tolist() == [1]


def test_the_worst_run_and_runs_from_across_the_board_are_chosen():
    regrets = dict.fromkeys(range(1001), 1.0) | {617: 9.0}
    assert seeds_to_repeat(Follower(), regrets) == [617, 0, 250, 500, 750, 1000]
    assert len(seeds_to_repeat(make_policy("greedy"), regrets)) == 21
