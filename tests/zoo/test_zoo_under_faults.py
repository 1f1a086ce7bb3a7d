"""Every ranked policy under every fault."""

from collections import ChainMap
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from evaluation import evaluate, trace
from helpers import counts_of, play, ranged
from policies import policy_names

RANKED = [
    *(name for name in policy_names() if name != "central-ucb"),
    "pf-ucb,enhanced=true,phase_scale=0.1",
]
TOGETHER = {"loss": 0.1, "delay": 5, "absence": 0.1, "outage": 100}


@pytest.mark.slow
@pytest.mark.parametrize("spec", RANKED)
@settings(max_examples=20)
@given(
    n_agents=st.integers(2, 5),
    n_arms=st.integers(1, 4),
    sync_period=st.sampled_from([1, 7]),
    graph=st.sampled_from(["complete", "path"]),
    warm_start=st.booleans(),
    alpha=st.sampled_from([0, 0.5]),
    loss=st.sampled_from([0, 0.3, 1]),
    delay=st.sampled_from([0, 3, "geometric,mean=2", 1000]),
    link_failure=st.sampled_from([0, 0.3, 1]),
    absence=st.sampled_from([0, 0.3, 1]),
    activity=st.sampled_from([1, 0.5]),
    outage=st.sampled_from([1, 20]),
    liars=st.integers(0, 1),
    attack=st.sampled_from(["flip", "garble", lambda message: np.inf]),
    message_bits=st.sampled_from([64, 16]),
    changes=st.sampled_from([0, 2]),
    distribution=st.sampled_from(["gaussian", "student-t", "pareto"]),
    noise=st.sampled_from([0, 1, 1e6]),
)
def test_it_runs_and_the_gymnasium_loop_replays_the_boards_run(spec, **options):
    assume(options["noise"] < 1e6 or options["message_bits"] == 64)
    spec = ranged(spec)
    row = evaluate(spec, horizon=250, runs=1, **options).runs().iloc[0]
    _, env, policy = play(spec, horizon=250, **options)
    assert (row["regret"], row["dynamic_regret"]) == (env.regret, env.dynamic_regret)
    counts = counts_of(env, policy)
    assert dict(row[list(counts)]) == counts


@pytest.mark.slow
@pytest.mark.parametrize("spec", RANKED)
def test_it_runs_under_every_mix_of_faults(spec):
    faults = [
        {"warm_start": False},
        {"absence": 0.3},
        {"loss": 0.3, "link_failure": 0.3},
        {"delay": "geometric,mean=2"},
        {"liars": 1, "attack": "garble"},
        {"graph": "path"},
    ]
    mixes = (chosen for size in range(7) for chosen in combinations(faults, size))
    scenarios = {str(chosen): dict(ChainMap(*chosen)) for chosen in mixes}
    runs = evaluate(spec, scenarios, n_agents=4, n_arms=4, horizon=60, runs=3, workers=1).runs()
    assert len(runs) == 3 * 2**6 and np.isfinite(runs["regret"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("spec", RANKED)
def test_a_trace_has_the_boards_regret_and_counts(spec):
    for faults in ({}, {"loss": 0.3, "delay": "geometric,mean=2", "absence": 0.2}, {"loss": 1}):
        options = {"n_agents": 4, "n_arms": 3, "horizon": 200} | faults
        row, run = evaluate(spec, runs=1, **options).runs().iloc[0], trace(spec, **options)
        sent = run.messages
        counted = (
            run.regret,
            sent["sent"].nunique(),
            len(sent),
            sent["scalars"].sum(),
            sent["bits"].sum(),
            len(sent.query("sender >= 0").drop_duplicates(["sent", "sender", "receiver"])),
        )
        assert counted == tuple(row[["regret", "syncs", "messages", "scalars", "bits", "uploads"]])


@pytest.mark.slow
@pytest.mark.parametrize("spec", RANKED)
def test_when_all_is_lost_no_agents_pulls_depend_on_anothers_rewards(spec):
    means = np.random.default_rng(0).normal(size=(4, 3))
    options = {"loss": 1, "warm_start": False, "horizon": 400}
    first, second = (
        play(ranged(spec), means=means * [[sign], [1], [1], [1]], **options)[0] for sign in (1, -9)
    )
    np.testing.assert_array_equal(first[:, 1:], second[:, 1:])


@pytest.mark.parametrize("spec", ["pf-ucb", "fed1-ucb", "drrb", "w-cpe"])
def test_a_phased_policy_still_finds_the_best_arm(spec):
    faults = {"loss": 0.4, "delay": "geometric,mean=2", "absence": 0.2, "outage": 5}
    options = {"n_agents": 5, "n_arms": 4, "horizon": 20_000, "link_failure": 0.2} | faults
    curve = evaluate(spec, "linear,gap=1", runs=10, **options).curves()["regret"]
    assert curve.iloc[-1] == curve.iloc[-30] > 0


@pytest.mark.slow
def test_results_do_not_depend_on_workers():
    options = {"n_agents": 4, "horizon": 300, "runs": 9, "liars": 1, "changes": 1} | TOGETHER
    one, three = (evaluate(RANKED, workers=count, **options).runs() for count in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)


# Mean regret and its standard error on model2, from an independent simulation of the same rules.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "ucb", "thompson"),
    [
        ({"loss": 0.1}, (1509, 18), (377, 10)),
        ({"loss": 0.5}, (1382, 14), (374, 9)),
        ({"delay": 20}, (3868, 22), (491, 8)),
        ({"absence": 0.3}, (1263, 16), (302, 9)),
        ({"absence": 0.3, "outage": 100}, (1324, 15), (370, 12)),
        (TOGETHER, (1908, 14), (386, 8)),
    ],
)
def test_reference_values(options, ucb, thompson):
    runs = evaluate(["fed-ucb-ue", "fed-thompson"], "model2", runs=100, **options).runs()
    for (_, regret), (mean, error) in zip(
        runs.groupby("policy", sort=False)["regret"], (ucb, thompson), strict=True
    ):
        assert abs(regret.mean() - mean) < 4 * np.hypot(regret.sem(), error)


@pytest.mark.slow
def test_the_realistic_suite_has_one_figure_of_what_survives(tmp_path):
    board = evaluate(suite="realistic-v0", runs=2, horizon=40)
    assert len(board.settings()) == 10 and not board.notes
    assert board.summary()["rank"].notna().all()
    few = evaluate(
        ["random", "greedy"], ["loss", "changes", "liars"], suite="realistic-v0", runs=2, horizon=40
    )
    assert "Which policy survives what" in few.report(tmp_path).read_text("utf-8")
    assert (tmp_path / "figures/survival.pdf").exists()
