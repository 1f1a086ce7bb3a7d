"""A board says when no policy has done much better than pulling at random."""

import pytest

from evaluation import evaluate, load
from evaluation.results.measures import RANDOM_REGRET

NOTE = "no policy did much better than pulling at random"
SMALL = {"scenario": "model2", "n_agents": 4, "n_arms": 4, "horizon": 200}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"warm_start": False, "alpha": 0.5},
        {"changes": 2, "absence": 0.3},
        {"arm_sets": "random,size=2", "activity": 0.5},
        {"liars": 1, "weights": [1, 2, 3, 4]},
    ],
)
def test_the_regret_of_random_pulls_is_what_the_random_policy_has(options):
    (entry,) = evaluate("random", runs=50, **SMALL | options).entries
    expected = entry.final(RANDOM_REGRET).mean()
    assert entry.final("dynamic_regret").mean() == pytest.approx(expected, rel=0.03)


def test_rare_clicks_at_a_short_horizon_get_a_note_everywhere(cli):
    clicks = {"means": [[0.002, 0.001]] * 3, "distribution": "bernoulli"}
    scenarios = {"short": clicks | {"horizon": 200}, "easy": SMALL}
    board = evaluate("fed-ucb-ue", scenarios, runs=30, out="out")
    for each in (board, load("out")):
        notes = each.summary().set_index("scenario")["note"]
        assert NOTE in notes["short"] and NOTE not in notes["easy"]
        assert repr(each).count("try a longer horizon than 200") == 1
    for text in (cli("table", "out").out, board.latex()):
        assert "On short, no policy did much better" in text and "On easy" not in text


def test_one_policy_that_has_learned_is_enough():
    bad = {"bad": "gossip-ucb,confidence_scale=100"}
    assert NOTE in repr(evaluate(bad, runs=5, **SMALL))
    assert NOTE not in repr(evaluate(bad | {"good": "frugal-ucb"}, runs=5, **SMALL))
    assert NOTE not in repr(evaluate("random", runs=5, **SMALL))
