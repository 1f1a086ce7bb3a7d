"""A scenario's key tells apart all that changes a run, and nothing that the processor decides."""

import itertools
import zlib

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evaluation import evaluate, load
from evaluation.store.identity import scenario_key
from fmab_gym import FMABError
from fmab_gym.options.setting import OPTIONS, make_setting
from fmab_gym.problem import objective
from fmab_gym.problem.definition import fields_of
from helpers import ROOT, Follower, assert_same
from policies import Agent, Policy


class ReadsTheProblem(Agent):
    """Any change to what a policy may know of the problem changes this one's pulls."""

    communication = "none"
    handles_arm_sets = True

    def reset(self):
        known = fields_of(self.problem)
        del known["is_built_in"]  # The docs do not show it.
        self.own_rng = np.random.default_rng(zlib.crc32(repr(known).encode()))

    def act(self, obs, info):
        sets = self.problem.arm_sets
        held = np.ones(self.problem.n_arms) if sets is None else sets[self.index]
        return self.own_rng.choice(np.flatnonzero(held))


class Batched(Policy):
    batched = True

    def act(self, obs, info):
        return obs["broadcast_means"].argmax(axis=1)


KINDS = {
    "on the broadcast": "fed-ucb-ue",
    "on demand": "ppo-talk",
    "with a server": "pf-ucb",
    "between neighbours": "gossip-ucb",
    "silent": "local-ucb",
    "central": "central-ucb",
    "with a range of rewards": "fed-exp3,low=-9,high=20",
    "identifying": "fed-elim",
    "a team": Follower,
    "batched": Batched,
    "reading the problem": ReadsTheProblem,
}
MEANS = np.array([[0.9, 0.1, 0.4], [0.2, 0.6, 0.3], [0.1, 0.7, 0.8], [0.5, 0.3, 0.2]])
BASES = {
    "drawn": {"scenario": "model2", "n_agents": 4, "n_arms": 3},
    "on a ring": {"means": MEANS, "graph": "ring", "sync_period": "on-demand"},
    "faulty": {"means": MEANS, "absence": 0.2, "liars": 1, "objective": "identify"},
    "a matrix file": {"means": "means.csv"},
    "a workbook": {"means": "means.xlsx"},
    "observations": {"data": "rewards.csv"},
    "outcomes": {"data": "outcomes.csv", "success": "won"},
    "counted": {"data": "counted.csv", "successes_column": "successes", "trials_column": "trials"},
    "averaged": {
        "data": "averaged.csv",
        "mean_column": "mean",
        "sd_column": "sd",
        "count_column": "count",
    },
}
CHANGES = {
    "scenario": ["model1", "model2,heterogeneity=2"],
    "means": [MEANS[::-1], MEANS + 1e-12],
    "data": [ROOT / "examples/made_up_shops.csv"],
    "n_agents": [5],
    "n_arms": [4],
    "instance_seed": [1],
    "shuffle_arms": [True, False],
    "horizon": [41],
    "sync_period": [3, "on-demand"],
    "distribution": ["bernoulli", "student-t,df=4", stats.laplace()],
    "noise": [2, [1, 1, 1, 2]],
    "graph": ["path", "erdos-renyi,p=0.9"],
    "alpha": [0.1],
    "warm_start": [False],
    "signal": ["local"],
    "observe_broadcast": [True],
    "obs_dtype": ["float32"],
    "loss": [0.3],
    "delay": [2, "geometric,mean=2"],
    "link_failure": [0.3],
    "absence": [0.3, [0.4, 0.4, 0, 0]],
    "outage": [5],
    "liars": [2],
    "attack": ["garble", "flip,strength=3"],
    "message_bits": [16],
    "changes": [1],
    "change_rounds": [[5]],
    "weights": [[1, 2, 3, 4], "size"],
    "objective": ["identify"],
    "delta": [0.2],
    "server": [False],
    "upload_cost": [2],
    "arm_sets": ["random,size=2", MEANS > 0.15],
    "activity": [0.5],
    "header": [True],
    "row_labels": [True],
    "transpose": [True],
    "lower_is_better": [True],
    "ignore": ["x"],
    "ignore_agent": ["a"],
    "ignore_arm": ["y"],
    "keep": ["x"],
    "missing": ["unavailable"],
    "delimiter": [","],
    "decimal": ["."],
    "encoding": ["cp1252"],
    "sheet": ["first"],
    "skip_rows": [1],
    "agent_column": ["agent"],
    "arm_column": ["arm"],
    "reward_column": ["reward"],
    "successes_column": ["others"],
    "trials_column": ["views"],
    "mean_column": ["others"],
    "sd_column": ["others"],
    "count_column": ["views"],
    "success": ["lost"],
    "min_samples": [2],
    "max_agents": [3],
}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matrix = pd.DataFrame(MEANS, list("abcd"), list("xyz"))
    matrix.to_csv("means.csv")
    matrix.to_excel("means.xlsx", sheet_name="first")
    cells = pd.DataFrame(itertools.product("abcd", "xyz"), columns=["agent", "arm"])
    rows = pd.concat([cells] * 3)
    rewards = np.random.default_rng(0).normal(size=len(rows))
    rows.assign(reward=rewards).to_csv("rewards.csv", index=False)
    rows.assign(reward=np.where(rewards > 0, "won", "lost")).to_csv("outcomes.csv", index=False)
    successes = (10 * MEANS).astype(int).ravel()
    cells = cells.assign(others=10 - successes, views=20 + successes)
    cells.assign(successes=successes, trials=10).to_csv("counted.csv", index=False)
    cells.assign(mean=MEANS.ravel(), sd=1, count=10).to_csv("averaged.csv", index=False)


def key_of(**options):
    return scenario_key(make_setting(**options))


@pytest.fixture(scope="module")
def base_runs():
    return {}


def runs_of(options):
    return evaluate(KINDS, {"here": options}, runs=1, workers=1).runs()


@pytest.mark.slow
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.usefixtures("files")
def test_an_option_changes_the_key_or_leaves_every_policys_runs_identical(option, base_runs):
    applies = False
    for (name, base), value in itertools.product(BASES.items(), CHANGES[option]):
        before = base | {"horizon": 40}
        after = before | {option: value}
        try:
            key = key_of(**after)
        except FMABError:
            continue
        applies = True
        if key == key_of(**before):
            if name not in base_runs:
                base_runs[name] = runs_of(before)
            pd.testing.assert_frame_equal(runs_of(after), base_runs[name], check_exact=True)
    assert applies


def test_costs_have_another_key_than_the_rewards_that_they_turn_into():
    costs = pd.DataFrame(MEANS)
    assert key_of(means=costs, lower_is_better=True) != key_of(means=-costs)


def test_a_graph_that_a_scenario_draws_has_another_key_than_its_example():
    def mostly_rings(rng):
        graph = nx.star_graph(3) if rng.random() < 0.01 else nx.cycle_graph(4)
        return {"means": MEANS, "graph": graph}

    assert key_of(scenario=mostly_rings) != key_of(scenario=mostly_rings, graph="ring")


def test_scenarios_with_and_without_a_server_keep_their_own_runs(tmp_path):
    ring = {"scenario": "model2", "graph": "ring"}
    scenarios = {"server": ring, "no server": ring | {"server": False}}
    board = evaluate("ppo-talk", scenarios, n_agents=6, horizon=500, runs=5, out=tmp_path)
    assert board.summary()["regret"].round().tolist() == [64, 134]
    assert_same(load(tmp_path), board)


def one_bit_up(function):
    """Return the function as another processor might compute it."""
    return lambda *given, **named: np.nextafter(function(*given, **named), np.inf)


def computes_its_options(rng):
    return {"means": np.exp(rng.normal(size=(4, 3))), "noise": float(np.exp(0.3))}


def computes_fixed_means(rng):
    return np.exp(MEANS) - np.exp(MEANS[0, 0])


def computes_changing_means(rng):
    return {"means": np.exp(rng.normal(size=(2, 4, 3))), "change_rounds": [10]}


@pytest.mark.parametrize(
    "scenario", ["rare-clicks", computes_its_options, computes_fixed_means, computes_changing_means]
)
def test_a_key_does_not_depend_on_the_last_bits_of_computed_means(scenario, monkeypatch):
    here = make_setting(scenario=scenario)
    with monkeypatch.context() as patch:
        patch.setattr(np, "exp", one_bit_up(np.exp))
        elsewhere = make_setting(scenario=scenario)
    assert (here.source.means != elsewhere.source.means).any()
    assert scenario_key(here) == scenario_key(elsewhere)


def test_a_key_tells_computed_means_apart_in_their_eighth_digit():
    def key_with(gap):
        return key_of(scenario=lambda rng: 1000 + np.array([[0, 1, 1 + gap]]))

    assert key_with(1e-8) != key_with(-1e-8)


def test_a_key_does_not_depend_on_the_last_bits_of_a_scipy_law():
    law = stats.logistic()
    here = key_of(distribution=law)
    law.ppf = one_bit_up(law.ppf)
    assert key_of(distribution=law) == here != key_of(distribution=stats.logistic(0, 2))


def summed_in_another_order(*given):
    return objective.global_means(*given) * (1 + 1e-15)


@pytest.mark.parametrize("options", [{"scenario": "rare-clicks"}, {"weights": [1, 2, 7]}])
def test_stores_from_two_processors_merge_and_verify(cli, monkeypatch, options):
    monkeypatch.setattr("evaluation.cli.output.write_report", lambda *_: None)
    request = {"n_agents": 3, "horizon": 30, "runs": 2} | options
    here = evaluate("greedy", out="here", **request)
    with monkeypatch.context() as patch:
        patch.setattr(np, "exp", one_bit_up(np.exp))
        patch.setattr("fmab_gym.simulation.truth.global_means", summed_in_another_order)
        elsewhere = evaluate("greedy", out="elsewhere", **request)
    assert (here.runs()["regret"] != elsewhere.runs()["regret"]).any()
    assert cli("verify", "elsewhere").status == 0
    assert cli("merge", "here", "elsewhere", "--out", "both").status == 0
    assert len(load("both").runs()) == 2
