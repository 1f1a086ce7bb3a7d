"""What each frugal policy is for."""

import math

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from evaluation import evaluate, trace
from helpers import plain_form, play, problem_of
from policies import PerAgentPolicy, make_policy
from policies._runtime.federation import Federation
from policies.interface.context import ROUND, TURN
from policies.toolkit import spanning_tree
from policies.zoo import FrugalPrivate, FrugalRobust
from policies.zoo.frugal.reports import Reports
from policies.zoo.frugal_ucb import Planner

FAMILY = [f"frugal-{each}" for each in "ucb graph personal private robust drift".split()]
CLEAR = {"scenario": "linear,gap=0.5,heterogeneity=0.2", "n_agents": 7, "n_arms": 4}


def test_the_planner_by_hand():
    planner, precisions = Planner(0.5, 0.0), np.array([4.0, 1.0, 4.0])
    levels = np.log1p(1000 / np.array([10, 3, 10]))
    bonuses = 0.5 * np.sqrt((2 * levels - 1.25 * np.log1p(levels)) / precisions)
    np.testing.assert_allclose(planner.bonuses(precisions, 1000), bonuses)
    pulls, leader_rounds = planner.plan(np.array([1, 0.2, -9]), precisions, 0, 1000)
    need = (bonuses[1] / (0.8 + 0.6 * bonuses[0])) ** 2 - 1
    assert pulls.tolist() == pytest.approx([0, need / 3 + 0.1, 0]) and leader_rounds == 0


def test_pooling_is_the_plain_average_for_even_samples_and_doubts_the_missing():
    reports = Reports(problem_of(n_agents=50, n_arms=20), 1.0)
    means = np.random.default_rng(0).normal(0, math.sqrt(4 + 1 / 9), (50, 20))
    for agent in range(50):
        reports.store(agent, means[agent], np.full(20, 9))
    reports.pool()
    np.testing.assert_allclose(reports.global_means, means.mean(axis=0))
    np.testing.assert_allclose(reports.precisions, 9)
    assert reports.spread == pytest.approx(4, rel=0.15)
    reports.store(0, means[0], np.zeros(20))
    reports.pool()
    np.testing.assert_allclose(reports.global_means, means[1:].mean(axis=0))
    np.testing.assert_allclose(50 / reports.precisions, 49 / 9 + reports.spread, rtol=0.05)


@pytest.mark.parametrize("name", FAMILY)
def test_it_settles_on_the_best_arm_through_every_fault_at_once(name):
    faults = {"loss": 0.3, "delay": "geometric,mean=3", "absence": 0.2, "outage": 30}
    spec = name + ",low=-2,high=4" * (name == "frugal-private")
    board = evaluate(spec, runs=10, graph="ring", link_failure=0.2, **CLEAR | faults)
    assert board.summary()["best_arm_found"].item() == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "rivals"),
    [
        ("frugal-graph", {"graph": "ring"}, ["gossip-ucb,confidence_scale=0.05"]),
        ("frugal-personal", {"alpha": 0.5}, ["frugal-ucb", "local-ucb"]),
        ("frugal-personal", {"weights": np.eye(20) + np.eye(20)[::-1]}, ["frugal-ucb", "w-cpe"]),
        ("frugal-private", {"scenario": "bernoulli"}, ["fed-ucb-ue"]),
        ("frugal-robust", {"scenario": "model2,heterogeneity=0.1", "liars": 2}, ["fed-mom-ucb"]),
        ("frugal-robust", {"liars": 3, "attack": "garble"}, ["fed-mom-ucb"]),
        ("frugal-drift", {"changes": 3}, ["frugal-ucb", "fed-ucb-ue"]),
    ],
)
def test_it_is_ahead_in_its_own_setting(name, options, rivals):
    summary = evaluate([name, *rivals], runs=30, **{"scenario": "model2"} | options).summary()
    assert summary.query("rank == 1")["policy"].tolist() == [name]


def test_anytime_pulls_do_not_depend_on_the_horizon():
    for spec, is_blind in [("frugal-ucb,anytime=true", True), ("frugal-ucb", False)]:
        short, long = (play(spec, n_agents=4, horizon=horizon)[0] for horizon in (200, 2000))
        assert np.array_equal(short, long[:200]) == is_blind


@pytest.mark.parametrize(
    "graph", [nx.cycle_graph(9), nx.path_graph(7), nx.petersen_graph(), nx.complete_graph(5)]
)
def test_the_tree_spans_the_graph_from_its_centre(graph):
    tree, depth = spanning_tree(problem_of(n_agents=len(graph), graph=graph).graph)
    assert nx.is_tree(nx.Graph(tree.edges())) and tree.n_edges == len(graph) - 1
    assert all(graph.has_edge(*edge) for edge in tree.edges()) and depth == nx.radius(graph)


def private_agent(seed, **params):
    problem = problem_of(n_agents=2, n_arms=2)
    federation = Federation(plain_form(FrugalPrivate)(**params), problem, seed)
    agent = federation.make_agent(0)
    federation.context.now[[ROUND, TURN]] = 1, 0
    return agent


@pytest.mark.slow
def test_the_private_noise_is_laplace_at_the_sensitivity_over_epsilon():
    def released_sum(seed, odd_reward):
        agent = private_agent(seed, epsilon=0.5, low=-1, high=2)
        for reward in (0.5, odd_reward, 0.5):
            agent.learn(0, reward)
        agent.release(0)
        return 3 * agent.public[0]

    sensitivity = released_sum(0, 1e9) - released_sum(0, -1e9)
    assert sensitivity == pytest.approx(3)
    noise = [released_sum(seed, 0) - 1 for seed in range(1500)]
    assert stats.kstest(noise, stats.laplace(scale=sensitivity / 0.5).cdf).pvalue > 0.001
    assert stats.kstest(noise, stats.laplace(scale=0.7 * sensitivity / 0.5).cdf).pvalue < 0.001


@pytest.mark.parametrize("faults", [{}, {"loss": 1, "warm_start": False}, {"absence": 0.3}])
def test_rewards_reach_a_private_agents_pulls_and_messages_only_through_its_releases(faults):
    said = []

    class Blindfolded(plain_form(FrugalPrivate)):
        def release(self, arm):
            self.batch_sums[arm] = 0.1 * arm * self.batch_sizes[arm]
            super().release(arm)
            assert self.released[arm] + self.batch_sizes[arm] <= self.seen[arm]  # each once

        def talk(self, obs):
            self.seen = obs["counts"]
            super().talk(obs)

        def send(self, *message, **options):
            said[-1].append(repr(message))
            super().send(*message, **options)

    pulls = []
    for means in (np.eye(3), 1 - np.eye(3)[::-1]):
        said.append([])
        options = {"means": means, "distribution": "bernoulli", "horizon": 300} | faults
        pulls.append(play(PerAgentPolicy(Blindfolded), **options)[0].tolist())
    assert pulls[0] == pulls[1] and said[0] == said[1] != []


def test_one_wild_first_reward_does_not_bury_an_arm():
    agent_class = plain_form(FrugalRobust)

    class Unlucky(agent_class):
        def learn(self, arm, reward):
            is_wild = (self.index, arm, self.n_rewards[arm]) == (0, 0, 0)
            super().learn(arm, -200.0 if is_wild else reward)

    actions, _, _ = play(PerAgentPolicy(Unlucky), means=[[1, 0, 0.5]] * 10, horizon=300)
    assert (actions[-20:] == 0).all()


def test_drift_finds_a_poor_arm_that_alone_improves():
    means = np.tile([[[1, 0.5, 0]], [[1, 0.5, 1.5]]], (1, 10, 1))
    options = {"means": means, "change_rounds": [2345], "runs": 20}
    found = evaluate(["frugal-drift", "frugal-ucb"], **options).runs().groupby("policy")
    assert found["best_arm_found"].mean()["frugal-drift"] == 1
    assert found["best_arm_found"].mean()["frugal-ucb"] < 0.5


def test_drift_answers_a_large_change_within_rounds():
    means = np.tile([[[4, 0]], [[0, 4]]], (1, 5, 1))
    pulls = trace(make_policy("frugal-drift"), means=means, change_rounds=[777], horizon=900).pulls
    assert (pulls.query("790 < round < 810")["arm"] == 1).all()


def test_of_equally_short_paths_the_tree_takes_the_one_through_the_highest_agent():
    tree, depth = spanning_tree(problem_of(n_agents=9, graph="grid").graph)
    spokes = [(1, 4), (3, 4), (4, 5), (4, 7)]
    corners = [(0, 3), (2, 5), (6, 7), (7, 8)]
    assert sorted(tree.edges()) == sorted(spokes + corners) and depth == 2
