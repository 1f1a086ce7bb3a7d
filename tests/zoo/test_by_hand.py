import networkx as nx
import numpy as np
import pytest
from scipy import stats

from evaluation import evaluate
from helpers import Fixed, make_env, play
from policies import PerAgentPolicy, SuitabilityWarning, make_policy
from policies.toolkit import diameter_bound, spectral_gap
from policies.zoo import PrivateGossipUCB

COUNTS = ["syncs", "messages", "scalars", "bits"]


@pytest.mark.parametrize(
    ("gap", "arms"),
    [(0.9, [0, 0, 0, 1, 1, 1, 0]), (0.8, [0, 0, 0, 1, 1, 1, 0]), (1.0, [0, 0, 0, 0, 1, 1, 1])],
)
def test_fed_ucb_ue_widths_are_equal_up_to_a_count_of_three(gap, arms):
    # One agent, E = 1. Until a count passes 3 both widths are sqrt(8 log t), so arm 0 leads. In
    # round 4 its count is 4, and arm 1 gains sqrt(8 log 4) (1 - 1/sqrt 2) = 0.975 on it; in
    # round 5, with a count of 5, it gains sqrt(8 log 5) (1 - 1/sqrt 3) = 1.517.
    actions, _, _ = play("fed-ucb-ue,sigma=1", means=[[gap, 0]], noise=0, sync_period=1, horizon=7)
    assert actions.ravel().tolist() == arms


def test_gossip_ucb_by_hand():
    # Round 1 has no width, so each pulls its own best, and then both thetas are (0.5, 0.25).
    # Round 2: widths are sqrt(4 log 2 / n) = 1.665 and 1.177, so each takes its other arm.
    # Round 3: counts are level, so theta decides. Round 4: 0.5 + 1.360 < 0.25 + 1.665.
    actions, _, _ = play("gossip-ucb,sigma=1", means=[[1, 0], [0, 0.5]], noise=0, horizon=4)
    assert actions.tolist() == [[0, 1], [1, 0], [0, 0], [1, 1]]


def test_pf_ucb_by_hand():
    # f = 2 log 100 = 9.2, so 10 pulls of each; B = sqrt(4 log 100 / (2 f)) = 1, and 2.1 > 2B.
    actions, _, policy = play("pf-ucb,sigma=1", means=[[0, 2.1]] * 2, noise=0, horizon=100)
    assert actions[:, 0].tolist() == [0] * 10 + [1] * 90
    assert list(policy.channel.counts.values()) == [1, 10, 18, 10 * 64 + 8]
    actions, _, _ = play("pf-ucb,sigma=1", means=[[0, 1.9]] * 2, noise=0, horizon=100)
    assert actions[:, 0].tolist() == [0] * 10 + [1] * 10 + [0] * 19 + [1] * 61


@pytest.mark.parametrize(
    ("spec", "options", "expected"),
    [
        (
            "fed-ucb-ue",
            {"n_agents": 20, "n_arms": 10, "horizon": 10_000},
            [1000, 40_000, 800_000, 51_200_000],
        ),
        ("greedy", {"horizon": 29}, [2, 16, 96, 96 * 64]),
        ("gossip-ucb", {}, [10, 10 * 14, 10 * 14 * 3, 420 * 64]),
        ("gossip-ucb", {"graph": "path"}, [10, 10 * 8, 240, 240 * 64]),
        ("gossip-ucb", {"n_agents": 1}, [0, 0, 0, 0]),
        # Three sweeps; the first also carries six extremes.
        ("drrb", {"noise": 100}, [3, 36, 12 * (18 + 6), 288 * 64]),
        ("fed1-ucb", {"horizon": 150, "noise": 100, "warm_start": False}, [0, 0, 0, 0]),
        ("fed1-ucb", {"horizon": 151, "noise": 100}, [1, 8, 24, 12 * 64 + 12]),
        ("frugal-ucb", {"horizon": 1}, [1, 8, 24 + 20, 44 * 64]),
        ("central-ucb", {}, [10, 80, 12 + 36 + 40, 88 * 64]),
        ("local-ucb", {}, [0, 0, 0, 0]),
        ("random", {}, [0, 0, 0, 0]),
    ],
)
def test_communication_matches_hand_counts(spec, options, expected):
    board = evaluate(spec, runs=1, **{"n_agents": 4, "n_arms": 3, "horizon": 10} | options)
    assert board.runs()[COUNTS].iloc[0].tolist() == expected


def test_always_pulling_the_best_arm_has_no_regret():
    means = np.random.default_rng(0).normal(size=(7, 5))
    best = int(means.mean(axis=0).argmax())
    assert evaluate(Fixed(best), means=means, horizon=200, runs=2).runs()["regret"].tolist() == [
        0,
        0,
    ]


def test_the_theorems_condition_is_warned_of_once():
    with pytest.warns(SuitabilityWarning, match="E >= M") as caught:
        evaluate("fed-ucb-ue", ["model1", "model2"], sync_period=5, horizon=20, runs=8)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("spec", "options", "concern"),
    [
        ("frugal-ucb", {"alpha": 0.5}, "global best arm"),
        ("drrb", {"alpha": 1}, "global best arm"),
        ("pf-ucb", {"graph": "ring"}, "ignores the graph"),
        ("pf-ucb", {"loss": 0.1}, "assumes a perfect network"),
        ("gossip-ucb", {"link_failure": 0.1}, "assumes a perfect network"),
        ("greedy", {"liars": 1}, "trusts every agent"),
        ("fed1-ucb", {"changes": 1}, "assumes fixed means"),
        ("local-ucb", {"distribution": "pareto"}, "tails are heavy"),
        ("fed-ucb-ue", {"weights": range(20)}, "weighs all agents equally"),
        ("private-gossip-ucb", {}, r"clipped to \[-10, 10\]"),
    ],
)
def test_an_unsuitable_policy_says_so(spec, options, concern):
    with pytest.warns(SuitabilityWarning, match=concern):
        board = evaluate(spec, horizon=5, runs=2, **options)
    assert board.summary()["note"].str.contains(concern).all()


def test_without_a_warm_start_the_first_samples_are_paid_for():
    options = {"means": [[0, 0, 5]] * 2, "noise": 0, "horizon": 8, "warm_start": False}
    assert play("greedy", sync_period=2, **options)[0][:, 0].tolist() == [0, 1, 2, 0, 2, 2, 2, 2]
    assert play("local-ucb", **options)[1].regret == 20


@pytest.mark.parametrize("graph", ["ring", "path", "star"])
def test_drrb_keeps_the_best_arm_when_local_means_differ_by_ten_times_the_noise(graph):
    options = {"n_agents": 8, "n_arms": 4, "graph": graph, "horizon": 200_000}
    curves = evaluate("drrb", "linear,gap=0.5,heterogeneity=10", runs=100, **options).curves()
    assert curves["regret"].iloc[-1] == curves["regret"].iloc[-20] > 0  # flat in every run


@pytest.mark.parametrize("graph", ["ring", "star", "grid", "erdos-renyi,p=0.05"])
@pytest.mark.parametrize("n_agents", [100, 600])
def test_spectral_gap(graph, n_agents):
    ours = make_env(n_agents=n_agents, graph=graph).unwrapped.problem.graph
    laplacian = nx.laplacian_matrix(nx.Graph(ours.edges())).toarray()
    moduli = np.sort(abs(1 - np.linalg.eigvalsh(laplacian) / (laplacian.max() + 1)))
    assert spectral_gap(ours) == pytest.approx(1 - moduli[-2], rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "graph",
    [
        nx.cycle_graph(1201),
        nx.path_graph(1200),
        nx.grid_2d_graph(30, 41),
        nx.grid_2d_graph(35, 35, periodic=True),
        nx.random_regular_graph(4, 1200, seed=0),
        nx.balanced_tree(2, 9),
        nx.barbell_graph(300, 1),
    ],
)
def test_large_graphs_get_their_true_diameter_and_gap(graph, monkeypatch):
    ours = make_env(n_agents=len(graph), graph=graph).unwrapped.problem.graph
    assert diameter_bound(ours) == ours.diameter
    values = np.linalg.eigvalsh(nx.laplacian_matrix(graph).toarray()) / (ours.degrees.max() + 1)
    assert spectral_gap(ours) == pytest.approx(min(values[1], 2 - values[-1]), rel=1e-6)
    monkeypatch.setattr("fmab_gym.problem.mixing._EXACT_WORK", 0)
    assert ours.diameter <= diameter_bound.__wrapped__(ours) <= 2 * ours.diameter


def test_drrb_with_a_given_disagreement_sends_no_extremes():
    # With no noise U = 6 / (sweep + 2), so a gap of 1 is flagged in sweep 11 and goes after 12.
    board = evaluate("drrb,disagreement=6", means=[[0, 1]] * 2, noise=0, horizon=99, runs=1)
    assert board.runs()[["regret", "scalars"]].iloc[0].tolist() == [2 * 12, 12 * 2 * 4]


@pytest.mark.slow
def test_each_block_has_one_laplace_draw_of_the_agents_own_that_is_reused():
    class Scripted(PrivateGossipUCB):
        compiled = False

        def act(self, obs, info):
            count = obs["counts"][0]
            noise.setdefault(obs["time"], []).append(count * self.own_means(obs)[0] / 5)
            return 0 if obs["time"] + 1 in (8, 12, 13, 16) else 1

    # Rewards are 0, and T = 17 has 5 levels, so the noisy sum is 5 times the unit draws.
    noise, policy = {}, PerAgentPolicy(Scripted, low=0, high=1)
    play(policy, means=np.zeros((3000, 2)), noise=0, horizon=17, graph="ring")
    first, at_8, at_12, at_13, at_16 = (np.array(noise[time]) for time in (0, 8, 12, 13, 16))
    draws = np.array([first, at_8 - first, at_12 - at_8, at_13 - at_12, at_16 - first])
    assert min(stats.kstest(each, "laplace").pvalue for each in draws) > 1e-3
    assert np.abs(np.corrcoef(draws) - np.eye(5)).max() < 4 / np.sqrt(3000)


@pytest.mark.parametrize("graph", ["complete", "ring"])
def test_infinite_epsilon_without_clipping_is_gossip_ucb(graph):
    options = {"n_agents": 5, "horizon": 500, "graph": graph}
    private = play(make_policy("private-gossip-ucb,epsilon=inf"), **options)[0]
    np.testing.assert_array_equal(private, play("gossip-ucb", **options)[0])


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("fed-ucb", "did you mean 'fed-ucb-ue'"),
        ("pf-ucb,confidence=1", "did you mean 'confidence_scale'"),
        ("fed-ucb-ue,underexplored=lagg", "did you mean 'lag'"),
        ("gossip-ucb,confidence_scale=-1", "at least 0"),
        ("gossip-ucb,confidence_scale=nan", "finite"),
        ("pf-ucb,enhanced=maybe", "true or false"),
        ("private-gossip-ucb,epsilon=0", "greater than 0"),
        ("private-gossip-ucb,low=1,high=0", "below"),
        ("private-gossip-ucb,low=1", "high must be"),
        ("random,x=1", "unknown parameter 'x'"),
    ],
)
def test_bad_specs_are_named(spec, cause):
    with pytest.raises(ValueError, match=cause):
        make_policy(spec)
