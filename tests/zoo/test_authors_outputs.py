"""The baselines against their authors' code, where every reward equals its mean."""

import json

import networkx as nx
import numpy as np
import pytest

from evaluation import evaluate, trace
from helpers import ROOT, plain_form, play, problem_of, pull_counts
from policies import Message, PerAgentPolicy, make_policy
from policies._runtime.federation import Federation
from policies.zoo import DDUCB, GSE, CoopUCB2, FedExp3, FedMoMUCB, ResilientUCB

OUTPUTS = json.loads((ROOT / "tests/data/authors_outputs.json").read_text())


def cases(name):
    return pytest.mark.parametrize("case", OUTPUTS[name]["cases"])


def graph_of(edges):
    graph = nx.empty_graph(1 + np.max(edges))
    graph.add_edges_from(edges)
    return graph


@pytest.mark.slow
@cases("gse")
def test_gse(case):
    class OnListedLinks(plain_form(GSE)):
        def receive(self, message, obs):
            links = case["links_up"][obs["time"] % len(case["links_up"])]
            if links[case["edges"].index(sorted([self.index, message.sender]))] == "1":
                super().receive(message, obs)

    policy = PerAgentPolicy(OnListedLinks, sigma=0.5, p=case["p"])
    options = {"graph": graph_of(case["edges"]), "horizon": case["horizon"], "warm_start": False}
    actions, _, _ = play(policy, means=case["means"], noise=0, **options)
    assert pull_counts(actions, len(case["means"][0])).tolist() == case["pulls"]


@cases("dducb")
def test_dducbs_stage_and_mixing(case):
    seen = {}

    class Watched(plain_form(DDUCB)):
        def act(self, obs, info):
            if self.mixed.any() and self.index not in seen:
                seen[self.index] = obs["time"], np.divide(*self.mixed)
            return super().act(obs, info)

    play(PerAgentPolicy(Watched), means=case["means"], noise=0, graph="ring", horizon=20)
    times, mixed = zip(*seen.values(), strict=True)
    assert set(times) == {case["stage_length"]}
    np.testing.assert_allclose(mixed, case["mixed"], atol=1e-9)


@pytest.mark.slow
def test_dducb_on_the_ring_of_100():
    """An independent simulation of the same rules had 13,600 +- 310 over 5 runs."""
    means = np.tile([1] + [0.8] * 16, (100, 1))
    regret = evaluate("dducb", means=means, graph="ring", runs=20).runs()["regret"]
    assert abs(regret.mean() - 13_600) < 4 * np.hypot(regret.sem(), 310)


def test_coop_ucb2_by_hand():
    """On a path of 3, W has the rows (2, 1, 0) / 3, (1, 1, 1) / 3 and (0, 1, 2) / 3."""
    states = []

    class Watched(plain_form(CoopUCB2)):
        def argmax(self, scores):
            states.append((self.totals.values.copy(), scores))
            return super().argmax(scores)

    options = {"means": [[3, 0], [0, 0], [0, 6]], "noise": 0, "graph": "path", "horizon": 2}
    actions, _, _ = play(PerAgentPolicy(Watched, sigma=1, gamma=1.5, eta=2), **options)
    totals, scores = map(np.array, zip(*states, strict=True))
    np.testing.assert_allclose(totals[:3], [[2, 0, 1, 1], [1, 2, 1, 1], [0, 4, 1, 1]])
    width = np.sqrt(4 * (1 + np.sqrt(np.log(2))) / 3 * np.log(2))  # 2 gamma / G = 4
    np.testing.assert_allclose(scores[0], [2 + width, width])
    assert actions[0].tolist() == [0, 1, 1]
    # Before the second mixing the rows are (5, 0, 2, 1), (1, 2, 1, 2) and (0, 10, 1, 2).
    np.testing.assert_allclose(3 * totals[3:], [[11, 2, 5, 4], [6, 12, 4, 5], [1, 22, 3, 6]])
    width = np.sqrt(4 * (2 + np.sqrt(np.log(3))) / (3 * 2) * np.log(3) / 2)
    assert scores[5, 1] == pytest.approx(11 / 3 + width)


@cases("fed-exp3")
def test_fed_exp3(case):
    chances = {}

    class Replayed(plain_form(FedExp3)):
        def act(self, obs, info):
            super().act(obs, info)
            chances.setdefault(str(obs["time"] + 1), []).append(self.chances.copy())
            return case["actions"][obs["time"]][self.index]

    options = {"noise": 0, "graph": "path", "horizon": 30, "warm_start": False}
    play(PerAgentPolicy(Replayed, low=0, high=1), means=case["means"], **options)
    for round_, expected in case["chances"].items():
        np.testing.assert_allclose(chances[round_], expected, atol=1e-5)


def test_fed_exp3_draws_by_its_chances():
    actions, _, _ = play("fed-exp3,eta=1e-9", n_agents=4, n_arms=4, horizon=1000)
    np.testing.assert_allclose(np.bincount(actions.ravel()) / 4000, 0.25, atol=0.03)


@cases("fed-mom-ucb")
def test_fed_mom_ucb(case):
    means, params = np.array(case["means"]), {"liar_share": case["byzantine_fraction"]}
    means[case["byzantine"]] = case["byzantine_reports"]
    policy = make_policy("fed-mom-ucb", sigma=0.5, mapping=case["mapping"], **params)
    options = {"means": means, "noise": 0, "warm_start": False, "horizon": 100_000}
    expected = np.array(case["pulls"])
    expected[case["last_arm"]] += 100_000 - expected.sum()
    assert (final_counts(policy, **options) == expected).all()
    assert evaluate(policy, runs=1, **options).runs()["syncs"].item() == case["n_phases"]
    agent = FedMoMUCB(sigma=0.5, mapping=case["mapping"], **params)
    agent.problem = problem_of(**options)
    assert agent.make_server().beta == pytest.approx(case["beta"])


def final_counts(policy, **options):
    seen = []
    evaluate(
        policy,
        runs=1,
        workers=1,
        measures={"x": lambda run: seen.append(run.counts) or 0},
        **options,
    )
    return seen[0]


@cases("resilient-ucb")
def test_resilient_ucb_with_agents_acting_in_turn_as_in_the_code(case):
    means = np.array([case["byzantine_reports"], *case["honest_means"]], float)
    problem = problem_of(means=means, graph=graph_of(case["edges"]), liars=1)
    federation = Federation(ResilientUCB(sigma=0.5, kappa=case["kappa"]), problem, 0)
    agents, counts = [*map(federation.make_agent, range(1, len(means)))], np.ones(means.shape, int)
    for time in range(500):
        counts[0] = counts[1:].max(axis=0)
        for agent in agents:
            obs = {"counts": counts[agent.index], "means": means[agent.index], "time": time}
            for other in problem.graph.neighbours(agent.index):
                agent.receive(Message(other, 0, time + 1, means[other], counts[other]), obs)
            counts[agent.index, agent.act(obs, {})] += 1
    assert counts[1:].tolist() == case["counts"]


IDENTIFY = {"objective": "identify", "noise": 0, "warm_start": False, "horizon": 10**5}


@cases("fed-elim")
def test_fed_elim(case):
    spec = f"fed-elim,sigma=1,uploads={case['uploads']}"
    options = IDENTIFY | {"means": case["means"], "delta": case["delta"]}
    assert final_counts(spec, **options).tolist() == case["pulls"]
    for alpha in (0, 1):
        row = evaluate(spec, runs=1, alpha=alpha, **options).runs().iloc[0]
        assert (row["errors"], row["uplink_bits"]) == (0, 64 * case["numbers_uploaded"])


@cases("w-cpe")
def test_w_cpe(case):
    """Their counts come from a numerical solver, and hold to 1% or 5 pulls."""
    spec = f"w-cpe,sigma=1,threshold={case['threshold']}"
    options = IDENTIFY | {key: case[key] for key in ("means", "alpha", "delta")}
    misses = np.abs(final_counts(spec, **options) - case["counts"])
    assert (misses <= np.maximum(5, 0.01 * np.array(case["counts"]))).all()
    messages = trace(spec, **options).messages
    assert (messages["sender"] == 0).sum() == case["phases"]
    assert evaluate(spec, runs=1, **options).runs()["errors"].item() == 0


def test_w_cpe_takes_alpha_as_the_matrix_that_it_stands_for():
    means = OUTPUTS["w-cpe"]["cases"][1]["means"]
    forms = {"alpha": 0.4}, {"weights": 0.4 * np.eye(3) + 0.2}
    one, other = (final_counts("w-cpe,sigma=1", means=means, **IDENTIFY | each) for each in forms)
    np.testing.assert_allclose(one, other, atol=1)
    only_first = final_counts("w-cpe,sigma=1", means=means, weights=[1, 0, 0], **IDENTIFY)
    assert only_first[0].min() > 1 and (only_first[1:] == 1).all()
