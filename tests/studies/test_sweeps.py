import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

from evaluation import evaluate, load, sweep
from evaluation.report.panels import pareto_front

SMALL = {"n_agents": 3, "n_arms": 3, "horizon": 100}


@pytest.mark.parametrize(
    ("param", "value", "direct"),
    [
        ("E", 20, {"sync_period": 20}),
        ("n_agents", 6, {"n_agents": 6}),
        ("alpha", 0.5, {"alpha": 0.5}),
        ("heterogeneity", 3, {"scenario": "model1,heterogeneity=3"}),
        ("confidence_scale", 0.5, {"policies": "fed-ucb-ue,confidence_scale=0.5"}),
    ],
)
def test_a_sweeps_point_equals_a_direct_run(param, value, direct):
    table = sweep(["fed-ucb-ue", "greedy"], param=param, values=[1, value], runs=3, **SMALL).table
    expected = evaluate(runs=3, **{"policies": "fed-ucb-ue"} | SMALL | direct).summary().iloc[0]
    assert len(table) == 4 and table.loc[1, param] == value
    assert table.loc[1, ["regret", "syncs"]].tolist() == expected[["regret", "syncs"]].tolist()


def test_a_grid_is_a_tidy_table_and_a_heat_map_for_each_policy():
    grid = {"N": [2, 4], "heterogeneity": [0, 1, 3]}
    result = sweep(["greedy", "fed-ucb-ue"], grid=grid, runs=3, horizon=50)
    table = result.table.set_index(["policy", "N", "heterogeneity"])["regret"]
    direct = evaluate("greedy", "model1,heterogeneity=3", n_agents=4, runs=3, horizon=50)
    assert len(table) == 12 and table["greedy", 4, 3] == direct.summary()["regret"][0]
    maps = [axes.images[0].get_array() for axes in result.plot().axes if axes.images]
    assert len(maps) == 2 and maps[0][1, 2] == table["greedy", 4, 3]
    listed = sweep(
        ["greedy", "fed-ucb-ue"], param=[*grid], values=grid.values(), runs=3, horizon=50
    )
    pd.testing.assert_frame_equal(listed.table, result.table)


def test_a_swept_policy_is_one_line_against_bits_with_the_front():
    result = sweep(["pf-ucb", "greedy"], param="phase_scale", values=[0.1, 0.3, 1], runs=3, **SMALL)
    figure = result.board.plot("communication")
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names == ["pf-ucb", "greedy", "Pareto front"]
    bits = result.table.query("policy == 'pf-ucb'")["bits"].tolist()
    assert list(figure.axes[0].lines[0].get_xdata()) == bits and len(result.plot().axes) == 4
    assert pareto_front([(3, 1), (1, 5), (2, 6), (1, 4), (4, 1)]).tolist() == [[1, 4], [3, 1]]


@pytest.mark.slow
def test_the_command(cli):
    tiny = ("--policy", "gossip-ucb", "--horizon", 30, "--runs", 3, "--json")
    graphs = ("--param", "graph", "--values", "ring,erdos-renyi,p=0.5,star")
    swept = json.loads(cli("sweep", *graphs, *tiny).out)
    assert [row["graph"] for row in swept] == ["ring", "erdos-renyi,p=0.5", "star"]
    grid = cli("sweep", *graphs, "--param", "N", "--values", "3,4", *tiny, "--out", "grid").out
    assert len(json.loads(grid)) == 6 and Path("sweep.png").exists()
    assert cli(*shlex.split(load("grid").entries[0].command)[1:], "--json").out == grid


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"param": ["N", "M"], "values": [2, 3]}, "N needs a list of values"),
        ({"param": ["N", "M"], "values": [[2]]}, "as many lists"),
        ({"grid": {"N": [2], "n_agents": [3]}}, "listed twice"),
        ({"grid": {"N": []}}, "at least one value"),
        ({"grid": {"N": [2]}, "param": "M"}, "or else grid"),
    ],
)
def test_bad_grids(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        sweep("greedy", **arguments)
