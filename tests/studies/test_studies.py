import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evaluation.studies import reproduction
from evaluation.studies.claims import baselines, comparison, conjecture, lags, log_regret
from evaluation.studies.claims.finding import judge_match
from fmab_gym.options.setting import make_setting
from helpers import play


def test_the_lag_sum_equals_a_count_from_the_gymnasium_loop():
    options = {"scenario": "conjecture", "instance_seed": 1, "horizon": 2001}
    actions, _, _ = play("fed-ucb-ue", 4, **options)
    counts = 1 + np.eye(5, dtype=int)[actions].cumsum(axis=0)
    expected = (counts < counts.max(axis=1, keepdims=True) / 2 - 1).mean(axis=1).cumsum(axis=0)
    ends = np.array([1, 10, 500, 2000])
    assert expected[-1].any()
    np.testing.assert_allclose(
        lags.lag_sums(make_setting(**options), "scaled", 4, ends), expected[ends - 1]
    )


def test_each_verdict_can_go_each_way():
    wobble = np.random.default_rng(0).normal(1, 0.05, (2, 50))
    sums = [conjecture.judge_sum(wobble[0], growth * wobble[1]) for growth in (0, 0.1, 0.8, 10)]
    assert sums == ["holds", "holds", "inconclusive", "fails"]
    growths = [
        log_regret.judge_growth(wobble[0], k * wobble[1], seen)
        for k, seen in ((1, True), (3.2, True), (3.2, False))
    ]
    assert growths == ["holds", "fails", "inconclusive"]
    matches = [judge_match(x - 10, x, x + 10, 100, 15) for x in (110, 120, 130)]
    assert matches == ["holds", "inconclusive", "fails"]
    agreements = [baselines.judge_agreement(wobble[0], 1 + x, 1) for x in (0.2, 0.35, 0.5)]
    bounds = [baselines.judge_below(wobble[0], k * wobble[1]) for k in (2, 1, 0.5)]
    assert agreements == bounds == ["holds", "inconclusive", "fails"]
    for pair, separated, verdict in [
        (("fed-ucb-ue", "pf-ucb"), True, "holds"),
        (("pf-ucb", "fed-ucb-ue"), True, "fails"),
        (("fed-ucb-ue", "pf-ucb"), False, "inconclusive"),
    ]:
        table = pd.DataFrame([(*pair, separated)], columns=["policy", "other", "separated"])
        assert comparison.judge_lead(table) == verdict


@pytest.mark.slow
def test_reproduce_writes_a_verdict_and_a_figure_for_each_claim(cli, monkeypatch):
    monkeypatch.setattr(reproduction, "QUICK", reproduction.Effort(1, 3, 4, 3, 4, 8, 3, 3, 2))
    assert cli("reproduce", "--quick", "--out", "found").status == 0
    verdicts = {
        row["claim"]: row["verdict"]
        for row in json.loads(Path("found/verdicts.json").read_text("utf-8"))
    }
    assert (
        len(verdicts) == 21
        and verdicts["FedUCB-UE beats both others on model1, theoretical"] == "holds"
    )
    assert len(list(Path("found").glob("*.p[dn][fg]"))) == 10
