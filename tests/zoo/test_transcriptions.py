import numpy as np
import pytest
import transcriptions as slow

from helpers import play
from policies import make_policy

SMALL = {"scenario": "model2", "n_agents": 4, "n_arms": 3, "horizon": 400, "sync_period": 5}
TIED = {"scenario": None, "means": np.zeros((4, 3)), "noise": 0}
GRAPHS = ("complete", "ring", "path", "star", "erdos-renyi,p=0.6")
PRIVATE = {"epsilon": 30.0, "low": -1.0, "high": 2.0, "confidence_scale": 0.2}
NARROW = {"confidence_scale": 0.2}

CASES = [
    *(
        ("fed-ucb-ue", slow.FedUCBUE, {"underexplored": rule, "confidence_scale": scale}, options)
        for rule in ("scaled", "lag", "strict")
        for scale, options in (
            (1, {}),
            (0.3, {"sync_period": 40}),
            (0.5, {"sync_period": 1}),
            (1, TIED),
        )
    ),
    *(("gossip-ucb", slow.GossipUCB, NARROW, {"graph": graph}) for graph in GRAPHS),
    *(("gossip-ucb", slow.GossipUCB, {}, options) for options in ({}, {"n_agents": 1}, TIED)),
    *(
        ("private-gossip-ucb", slow.PrivateGossipUCB, PRIVATE, {"graph": g, "horizon": 150})
        for g in GRAPHS[:2]
    ),
    *(
        (
            "pf-ucb",
            slow.PFUCB,
            {"enhanced": enhanced, "phase_scale": 0.3, "confidence_scale": 0.5},
            options,
        )
        for enhanced in (False, True)
        for options in ({}, {"alpha": 0.3}, {"alpha": 0.7, "warm_start": False}, {"alpha": 1})
    ),
    ("pf-ucb", slow.PFUCB, {}, {"horizon": 1500}),
    ("fed1-ucb", slow.Fed1UCB, {"confidence_scale": 0.7}, {"horizon": 1200}),
    *(("drrb", slow.DRRB, NARROW, {"graph": graph, "horizon": 800}) for graph in GRAPHS),
    ("fed-thompson", slow.FedThompson, {}, {}),
    ("frugal-ucb", slow.FrugalUCB, {}, {}),
    ("frugal-ucb", slow.FrugalUCB, {}, {"n_agents": 7, "n_arms": 6, "horizon": 1500}),
    ("local-ucb", slow.LocalUCB, {}, {}),
    ("central-ucb", slow.CentralUCB, {}, {}),
]


@pytest.mark.parametrize(("name", "transcription", "params", "options"), CASES)
def test_equals_its_transcription_pull_for_pull(name, transcription, params, options):
    for seed in range(3):
        expected, _, _ = play(transcription(**params), seed, **SMALL | options)
        actual, _, _ = play(make_policy(name, **params), seed, **SMALL | options)
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("graph", ["ring", "path", "star"])
def test_drrb_agents_drop_each_arm_in_the_same_sweep(graph):
    options = {
        "scenario": "linear,gap=1",
        "n_agents": 6,
        "n_arms": 4,
        "graph": graph,
        "horizon": 1500,
    }
    expected, _, each_alone = play(slow.DRRB(), **options)
    assert len(each_alone.removals[0]) == 3
    assert all(removals == each_alone.removals[0] for removals in each_alone.removals)
    np.testing.assert_array_equal(play("drrb", **options)[0], expected)
