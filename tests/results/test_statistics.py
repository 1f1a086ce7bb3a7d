import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evaluation import evaluate, load
from evaluation.results import statistics
from helpers import Fixed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("law", "runs", "least"),
    [
        *((stats.norm(5), runs, 0.93) for runs in (2, 3, 4, 5, 10, 29, 30)),
        (stats.norm(5), 200, 0.93),
        (stats.expon(), 50, 0.93),
        (stats.lognorm(1), 200, 0.92),
    ],
)
def test_interval_coverage(law, runs, least):
    low, high = statistics.mean_interval(law.rvs((runs, 2000), random_state=1))
    assert least <= ((low <= law.mean()) & (law.mean() <= high)).mean() <= 0.97


def test_the_interval_is_close_to_scipys_bca():
    sample = stats.lognorm(1).rvs(400, random_state=0)
    theirs = stats.bootstrap((sample,), np.mean, random_state=0).confidence_interval
    np.testing.assert_allclose(statistics.mean_interval(sample), theirs, rtol=0.02)


def test_degenerate_intervals():
    assert statistics.mean_interval(np.full(5, 3.0)) == (3, 3)
    assert np.isnan(statistics.mean_interval(np.ones(1))).all()


def test_holm_and_the_paired_test():
    np.testing.assert_allclose(statistics.holm(np.array([0.04, 0.01, 0.03])), [0.06, 0.03, 0.06])
    differences = np.array([1.0, 2, -1, 4])
    assert statistics.paired_p_value(differences) == pytest.approx(
        stats.ttest_1samp(differences, 0).pvalue
    )


def ranks(regrets):
    comparisons = statistics.compare_all([np.arange(len(each)) for each in regrets], regrets)
    found = statistics.shared_ranks([each.mean() for each in regrets], comparisons)
    return [found[policy] for policy in range(len(regrets))]


@pytest.mark.slow
def test_equal_policies_are_seldom_split_however_many_there_are():
    rng = np.random.default_rng(0)
    splits = sum(max(ranks(list(rng.normal(size=(8, 30))))) > 1 for _ in range(1000))
    assert stats.binomtest(splits, 1000, 0.05, "greater").pvalue > 0.01


def test_pairing_sees_through_the_spread_of_instances():
    rng = np.random.default_rng(0)
    instance, wobble = 100 * rng.random(50), rng.normal(size=25)
    level = instance + np.concatenate([wobble, -wobble])
    assert ranks([instance + 2, instance, level]) == [3, 1, 1]


def test_dominant_runs_are_noted():
    regrets = np.ones(200)
    assert statistics.dominance_note(regrets) is None
    regrets[:2] = 99
    assert "worst 2 of 200 hold 50%" in statistics.dominance_note(regrets)


def test_a_boards_tables_by_hand():
    scenarios = {
        "small": {"means": [[1, 0, 0.5]]},
        "small too": {"means": [[2, 0, 1]]},
        "huge": {"means": [[0, 1e6, 5e5]]},
    }
    board = evaluate(
        {name: Fixed(arm) for arm, name in enumerate("abc")}, scenarios, horizon=10, runs=3, seed=2
    )
    summary = board.summary()
    assert summary[["policy", "rank", "regret", "regret_p99"]][:3].to_numpy().tolist() == [
        ["a", 1, 0, 0],
        ["c", 2, 5, 5],
        ["b", 3, 10, 10],
    ]
    assert board.overall()["policy"].tolist() == [
        "a",
        "c",
        "b",
    ]  # though a has the most regret in all
    assert board.differences()["difference"][:3].tolist() == [-5, -10, -5]
    runs = board.runs()
    assert runs["seed"][:3].tolist() == [2 * 2**32 + run for run in range(3)]
    assert runs["smallest_gap"].unique().tolist() == [0.5, 1, 5e5]
    final = board.curves().query("round == 10").set_index(["scenario", "policy"])["regret"]
    pd.testing.assert_series_equal(
        final.sort_index(), summary.set_index(["scenario", "policy"])["regret"].sort_index()
    )


def test_the_reference_line_by_hand():
    options = {"means": [[1, 0, 0.999]] * 2, "noise": 2, "horizon": 100, "runs": 1}
    (entry,) = evaluate("greedy", **options).entries
    assert entry.asymptotic_rate()[-1] == pytest.approx(8 * np.log(100) + 2 * 100 * 0.001)
    assert evaluate("greedy", alpha=0.5, **options).entries[0].asymptotic_rate() is None


def test_a_scenario_that_few_policies_play_does_not_decide_the_overall_standing(tmp_path):
    options = {"means": [[2, 1, 0]], "horizon": 5, "runs": 2, "out": tmp_path}
    evaluate(
        {name: Fixed(arm) for arm, name in enumerate("abc")}, {"one": {}, "two": {}}, **options
    )
    evaluate({"c": Fixed(2)}, {"alone": {}}, **options)
    evaluate({"visitor": "greedy"}, {"one": {}}, **options)
    overall = load(tmp_path).overall()
    assert overall["policy"].tolist() == ["a", "b", "c", "visitor"]
    assert overall["rank"].fillna(0).tolist() == [1, 2, 3, 0]


def test_unequal_runs_are_ranked_on_the_shared_ones_and_noted(tmp_path):
    options = {"scenario": "model2", "horizon": 1000, "seed": 5, "out": tmp_path}
    evaluate("gossip-ucb", runs=200, **options)
    evaluate("gossip-ucb,confidence_scale=1.1", runs=20, **options)
    board = load(tmp_path)
    many, few = board.summary().itertuples()
    assert few.regret < many.regret and (many.policy, many.rank, few.rank) == ("gossip-ucb", 1, 2)
    assert "this one has 20 against 200" in few.note and "unequal runs" in repr(board)
    (pair,) = board.differences().itertuples()
    assert (pair.policy, pair.separated) == ("gossip-ucb", True) and pair.difference < 0


def test_no_order_contradicts_a_paired_test():
    rng, separations = np.random.default_rng(0), 0
    for _ in range(300):
        instance = 50 * rng.random(60)
        regrets = [
            (instance + rng.normal(rng.normal(), rng.choice([0.1, 5]), 60))[
                : rng.choice([5, 20, 60])
            ]
            for _ in range(6)
        ]
        found = ranks(regrets)
        for each in statistics.compare_all([np.arange(len(r)) for r in regrets], regrets):
            separations += each.separated
            assert found[each.first] < found[each.second] or not each.separated
    assert separations > 300


def test_tests_that_go_round_in_a_circle_separate_nobody():
    early = np.arange(200) < 10
    regrets = [np.where(early, 3.0, 1), np.where(early, 1.0, 5), np.full(10, 2.0)]
    comparisons = statistics.compare_all([np.arange(len(each)) for each in regrets], regrets)
    assert all(each.p_value < 0.05 and not each.separated for each in comparisons)
    assert ranks(regrets) == [1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_equal_global_means_give_no_regret_and_one_rank(scale):
    means = scale * np.array([[0.1, 0.3], [0.2, 0.2], [0.3, 0.1]])
    board = evaluate([Fixed(0), Fixed(1), "random"], means=means, horizon=200, runs=3)
    summary = board.summary()
    assert set(summary["rank"]) == {1} and not summary.filter(like="regret").any(axis=None)
    assert not board.runs()["smallest_gap"].any() and "arms, tied, are 0, 1" in repr(board)


def test_a_small_real_gap_is_kept_and_equally_bad_arms_share_a_rank():
    means = [[0.1, 0.3, 1, 1 - 1e-12], [0.2, 0.2, 1, 1 - 1e-12], [0.3, 0.1, 1, 1 - 1e-12]]
    board = evaluate([Fixed(arm) for arm in range(4)], means=means, horizon=100, runs=3)
    assert board.summary()["rank"].tolist() == [1, 2, 3, 3]


def test_an_interval_of_regret_is_never_negative_or_dust():
    rare = np.random.default_rng(0).exponential(size=(40, 500)) * (np.arange(40) < 2)[:, None]
    for runs in (3, 40):
        low, _ = statistics.regret_interval(rare[:runs])
        assert (low == 0).any() and ((low == 0) | (low > 1e-9)).all()


def test_too_few_runs_are_noted():
    def note(policy, runs):
        return evaluate(policy, "model2", horizon=1000, runs=runs).summary()["note"][0]

    assert "too few runs to trust" in note("fed-ucb-ue", 20) and note("fed-ucb-ue", 200) == ""
    assert "so long a tail" in note("greedy", 40)
