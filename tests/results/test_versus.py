import numpy as np
import pytest
from scipy import stats

from evaluation import Board, evaluate
from evaluation.results.entry import Entry
from evaluation.results.statistics import paired_estimate, paired_p_value, ratio_estimate

RUNS = 200


def board_of(**regrets):
    """Return a board whose policies have these regrets."""
    (model,) = evaluate("random", n_agents=2, n_arms=2, horizon=2, runs=RUNS).entries
    entries = []
    for name, values in regrets.items():
        entry = Entry(model.scenario, name, name != "reference", [], "", {}, model.seeds)
        entry.keep([model.run(seed) for seed in model.seeds])
        entry.curves[:, -1, 0] = values
        entries.append(entry)
    return Board(entries)


def with_t_statistic(t, seed):
    noise = stats.zscore(np.random.default_rng(seed).normal(size=RUNS), ddof=1)
    return noise + t / np.sqrt(RUNS)


@pytest.fixture(scope="module")
def board():
    base = 100 + np.arange(RUNS)
    others = {"near": 2.1, "behind": 5, "same": 0.1, "ahead": -3, "reference": -9}
    return board_of(
        mine=base, **{n: base + with_t_statistic(t, i) for i, (n, t) in enumerate(others.items())}
    )


def test_versus_is_one_policys_paired_tests_corrected_among_themselves(board):
    frame = board.versus("mine")
    assert list(frame.columns) == list(board.differences().columns)
    assert set(frame["policy"]) == {"mine"}
    frame = frame.set_index("other")
    regret = board.runs().pivot(index="run", columns="policy", values="regret")
    holm = {"behind": 4, "ahead": 3, "near": 2, "same": 1}
    assert set(frame.index) == set(holm)
    for other, factor in holm.items():
        test = stats.ttest_rel(regret["mine"], regret[other])
        row = frame.loc[other]
        assert row["difference"] == pytest.approx((regret["mine"] - regret[other]).mean())
        ends = row["difference_low"], row["difference_high"]
        assert ends == pytest.approx(tuple(test.confidence_interval()))
        assert row["p_value"] == pytest.approx(factor * test.pvalue)
    assert set(frame.index[frame["separated"]]) == {"behind", "ahead"}


def test_a_table_says_where_only_the_correction_keeps_a_pair_together(board):
    lines = board.latex(versus="mine").splitlines()
    verdicts = {line.split(" & ")[0]: line.split(" & ")[-1] for line in lines if " & " in line}
    assert verdicts["near"].startswith("not once corrected")
    assert verdicts["same"].startswith("no ") and verdicts["ahead"].startswith("yes")
    assert "while the corrected p is above" in lines[1]
    alone = board.latex(versus="mine", policies="near")
    assert "not once" not in alone.lower() and "& yes" in alone and "behind" not in alone


def test_an_unranked_policy_is_compared_and_marked(board):
    assert len(board.versus("reference")) == 5
    assert "reference is unranked" in board.latex(versus="reference", caption="Mine")


def test_versus_names_its_mistakes(board):
    with pytest.raises(ValueError, match="unknown policy 'mien'"):
        board.versus("mien")
    with pytest.raises(ValueError, match="leave out the columns"):
        board.latex("bits", versus="mine")
    with pytest.raises(ValueError, match="no other ranked policy"):
        board.latex(versus="mine", policies="reference")


def test_an_interval_leaves_out_zero_exactly_if_its_test_separates_however_long_the_tail():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(500):
        runs = rng.integers(2, 300)
        differences = rng.pareto(1.5, runs) - rng.uniform(0, 4)
        _, low, high = paired_estimate(differences)
        verdicts.append(paired_p_value(differences) < 0.05)
        assert verdicts[-1] == (low > 0 or high < 0)
    assert 100 < sum(verdicts) < 400


def test_a_scores_interval_covers_the_true_ratio():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        difficulty = rng.lognormal(0, 0.7, (300, 3))
        own = difficulty * rng.exponential([0.5, 1, 4], (300, 3))
        _, low, high = ratio_estimate(own, difficulty * rng.exponential(1, (300, 3)))
        covered.append(low < 2 ** (1 / 3) < high)
    assert 0.91 < np.mean(covered) < 0.98
