"""What holds for every registered policy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from evaluation import evaluate
from fmab_gym.problem.objective import objective_means
from helpers import counts_of, play, pull_counts, ranged
from policies import check_policy, policy_names

SPECS = [*policy_names(), "pf-ucb,enhanced=true"]
SMALL = {"n_agents": 5, "n_arms": 4, "horizon": 600}


def assert_both_loops_agree(spec, **options):
    board = evaluate(spec, runs=2, seed=3, workers=1, **options)
    entry, row = board.entries[0], board.runs().iloc[1]
    actions, env, policy = play(spec, row["seed"], **options)
    assert row["regret"] == env.regret
    counts = counts_of(env, policy)
    assert dict(row[list(counts)]) == counts
    actions = actions[:, : env.problem.n_agents]
    objective = objective_means(env.local_means, env.problem.alpha)
    gaps = objective.max(axis=1, keepdims=True) - objective
    by_round = np.take_along_axis(gaps.T, actions, axis=0).sum(axis=1).cumsum()
    np.testing.assert_allclose(
        entry.curves[1, :, 0], by_round[entry.scenario.rounds - 1], atol=1e-9
    )
    by_agent = (pull_counts(actions, env.problem.n_arms) * gaps).sum(axis=1)
    np.testing.assert_allclose(entry.agent_regret[1], by_agent, atol=1e-9)
    assert (np.diff(entry.curves, axis=1, prepend=0) >= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS)
def test_the_gymnasium_loop_and_the_compiled_loop_agree(spec):
    assert_both_loops_agree(spec, **SMALL)
    assert_both_loops_agree(spec, scenario="linear,gap=2", **SMALL)  # early commitment
    assert_both_loops_agree(
        spec, scenario="bernoulli", graph="erdos-renyi,p=0.6", warm_start=False, **SMALL
    )


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS)
@settings(max_examples=12)
@given(
    n_agents=st.integers(1, 4),
    n_arms=st.integers(1, 4),
    horizon=st.integers(1, 70),
    sync_period=st.sampled_from([1, 3, 1000]),
    noise=st.sampled_from([0, 1]),
    gap=st.sampled_from([0, 1]),
    alpha=st.sampled_from([0, 0.5, 1]),
    warm_start=st.booleans(),
    graph=st.sampled_from(["complete", "path", "grid", "star", "ring"]),
)
@example(
    n_agents=1,
    n_arms=1,
    horizon=1,
    sync_period=1,
    noise=0,
    gap=0,
    alpha=0,
    warm_start=False,
    graph="ring",
)
@example(
    n_agents=3,
    n_arms=3,
    horizon=60,
    sync_period=1000,
    noise=0,
    gap=0,
    alpha=0,
    warm_start=True,
    graph="path",
)
@example(
    n_agents=3,
    n_arms=1,
    horizon=60,
    sync_period=1,
    noise=1,
    gap=0,
    alpha=1,
    warm_start=True,
    graph="path",
)
def test_odd_shapes(spec, gap, **options):
    assert_both_loops_agree(
        ranged(spec), scenario=f"linear,gap={gap},heterogeneity={gap}", **options
    )


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS)
def test_results_depend_on_neither_workers_nor_the_number_of_runs(spec):
    few, many = (
        evaluate(spec, runs=runs, workers=workers, **SMALL).runs()
        for runs, workers in ((5, 1), (23, 3))
    )
    pd.testing.assert_frame_equal(few, many[:5], check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("factor", [2.0**-20, 1000])
def test_scaling_means_and_noise_scales_the_regret(spec, factor):
    if spec == "fed-exp3":  # its weights magnify rounding errors, so scale it exactly
        factor = 2.0 ** round(np.log2(factor))
    means = np.random.default_rng(1).normal(size=(5, 4))
    plain, scaled = (
        evaluate(ranged(spec, 10 * k), means=k * means, noise=k, horizon=800, runs=3).runs()
        for k in (1, factor)
    )
    np.testing.assert_allclose(scaled["regret"], factor * plain["regret"], rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS)
def test_passes_the_check(spec):
    expected = "centralised" if spec == "central-ucb" else "passed"
    assert check_policy(spec, quick=True, n_agents=6, n_arms=4, horizon=500).verdict == expected


def test_a_committed_policy_reaches_a_trillion_pulls_in_closed_form():
    board = evaluate("drrb", means=[[0, 1]] * 4, noise=0, horizon=10**12, runs=1)
    assert board.runs()["regret"].tolist() == [4 * 3]  # flagged in sweep 2, dropped after sweep 3
    wrong = evaluate("drrb", means=[[0, 1], [0.5, 0]], noise=0, alpha=1, horizon=10**12, runs=1)
    assert wrong.runs()["regret"].iloc[0] == pytest.approx(0.5 * 10**12)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in policy_names() if name != "central-ucb"])
def test_a_run_under_faults_is_the_same_alone_and_after_others(name):
    options = SMALL | {"graph": "ring", "loss": 0.2, "liars": 1, "workers": 1}
    alone, in_threes = (evaluate(name, "model2", runs=runs, **options).runs() for runs in (4, 12))
    pd.testing.assert_frame_equal(alone, in_threes[:4], check_exact=True)
