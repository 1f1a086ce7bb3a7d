from itertools import pairwise

import numpy as np
import pytest
from matplotlib.colors import to_rgb

from evaluation import evaluate, leaderboard, load, sweep, tune
from evaluation.report.looks import looks_for
from helpers import Fixed
from policies import policy_names

pytestmark = pytest.mark.filterwarnings("ignore:.*(edge of its range|default is kept)")
SMALL = {"n_agents": 3, "n_arms": 3, "horizon": 60, "runs": 4}
SCENARIOS = {"free": "model1", "dear": {"scenario": "model2", "upload_cost": 1}}


def colours_in(figure):
    legend = figure.legends[0]
    pairs = zip(legend.texts, legend.legend_handles, strict=True)
    return {text.get_text(): handle.get_color() for text, handle in pairs}


@pytest.fixture(scope="module")
def tuning():
    return tune(["fed-ucb-ue", "greedy"], SCENARIOS, budget=3, **SMALL | {"runs": 30})


@pytest.mark.slow
def test_a_tuned_policy_has_one_row_and_colour_under_its_plain_name(tuning):
    board = tuning.board
    # Greedy has something to tune only where uploads cost.
    assert sum(entry.tuning.was_tuned for entry in board.entries) == 3
    assert sorted(board.overall()["policy"]) == ["fed-ucb-ue", "greedy"]
    for figure in (board.plot(), *(board.plot(scenario=each) for each in SCENARIOS), tuning.plot()):
        assert colours_in(figure) == {"fed-ucb-ue": "#0072b2", "greedy": "#888888"}
    means, settings, _ = board.latex().split(r"\end{tabular}")
    assert means.count("\ngreedy &") == 1 and "tuned" not in means and "=" not in means
    assert settings.count("\nfed-ucb-ue &") == 2 and "confidence" in settings
    assert board.latex(settings=False).count(r"\end{tabular}") == 1


def test_a_policy_that_is_also_untuned_on_the_board_keeps_two_rows(tmp_path):
    tune("fed-ucb-ue", "model1", budget=3, out=tmp_path, **SMALL)
    evaluate("fed-ucb-ue", "model2", out=tmp_path, **SMALL)
    assert set(load(tmp_path).names.values()) == {"fed-ucb-ue", "fed-ucb-ue, tuned"}


@pytest.mark.slow
def test_a_key_that_matches_nothing_is_an_error(tuning):
    swept = sweep("greedy", param="N", values=[2, 3], horizon=20, runs=2)
    for show in (tuning.board.plot, tuning.board.latex, tuning.plot, swept.plot):
        with pytest.raises(ValueError, match=r"key of names 'gredy'.*did you mean 'greedy'"):
            show(names={"gredy": "Greedy"})
    for show in (tuning.board.plot, tuning.plot, swept.plot):
        with pytest.raises(ValueError, match="policy of colors 'Bits'"):
            show(names={"bits": "Bits"}, colors={"Bits": "red"})
    assert swept.plot(names={"N": "agents", "model1": "One"}).axes[0].get_xlabel() == "agents"
    figure = tuning.plot(names={"confidence_scale": "width", "greedy": "G"}, colors={"G": "red"})
    assert colours_in(figure)["G"] == "#ff0000"


def test_a_users_policy_has_one_colour_in_boards_sweeps_and_searches():
    swept = sweep(Fixed, param="arm", values=[0, 1, 2], **SMALL)
    searched = tune(Fixed, param="arm", low=0, high=2, budget=3, **SMALL)
    figures = [evaluate([Fixed, "greedy"], **SMALL).plot(), searched.plot(), searched.board.plot()]
    figures += [swept.plot(), swept.board.plot("communication")]
    assert len({colours_in(figure)["Fixed"] for figure in figures}) == 1
    assert looks_for(["mine.py:Fixed"])["mine.py:Fixed"] == looks_for(["Fixed"])["Fixed"]


def in_cielab(colour):
    rgb = np.array(to_rgb(colour))
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    to_xyz = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    xyz = to_xyz @ linear / [0.9505, 1, 1.089]
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def test_users_colours_are_far_from_all_others_however_many_came_before():
    looks_for([f"earlier {number}" for number in range(20)])
    own = [f"new {number}" for number in range(7)]
    looks = looks_for([*policy_names(), *own])
    points = {name: in_cielab(look.colour) for name, look in looks.items()}
    for name in own:
        assert min(np.linalg.norm(points[name] - points[n]) for n in points if n != name) > 30


@pytest.mark.parametrize("size", [None, "column", "page"])
def test_long_labels_are_whole_and_inside_the_spread_figure(size):
    labels = [
        "experiments/second_attempt/policies.py:AdaptiveTriggeredUCB,trigger=0.125,growth=1.75,bits=4",
        "W" * 60,
        "greedy",
    ]
    figure = evaluate(dict.fromkeys(labels, "greedy"), **SMALL).plot("spread", size=size)
    figure.canvas.draw()
    (axes,) = figure.axes
    texts = axes.get_yticklabels()
    assert {text.get_text().replace("\n", "") for text in texts} == set(labels)
    boxes = [each.get_window_extent() for each in (*texts, axes.xaxis.label, axes.title)]
    for index, box in enumerate(boxes):
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert not any(box.overlaps(other) for other in boxes[:index])


@pytest.mark.parametrize("values", [[2, 5, 20, 80], [3, 4, 7], [1234]])
def test_a_sweep_has_its_ticks_at_its_values(values):
    figure = sweep("greedy", param="horizon", values=values, n_agents=2, runs=2).plot()
    for axes in figure.axes:
        assert axes.get_xticks().tolist() == values
        assert [text.get_text() for text in axes.get_xticklabels()] == list(map(str, values))


def test_the_labels_of_a_dense_sweep_do_not_run_together():
    figure = sweep("greedy", param="horizon", values=range(100, 130), n_agents=2, runs=2).plot()
    figure.canvas.draw()
    boxes = [t.get_window_extent() for t in figure.axes[0].get_xticklabels() if t.get_text()]
    assert len(boxes) > 2 and not any(a.overlaps(b) for a, b in pairwise(boxes))


@pytest.mark.slow
@pytest.mark.parametrize("size", [None, "column", "page"])
@pytest.mark.parametrize("kind", ["communication", "regret"])
def test_the_labels_under_a_tracks_panels_are_apart_and_inside_the_figure(kind, size):
    figure = leaderboard("graph").plot(kind, size=size)
    figure.canvas.draw()
    for axes in figure.axes:
        boxes = [text.get_window_extent() for text in axes.get_xticklabels() if text.get_text()]
        assert len(boxes) > 1 and not any(a.overlaps(b) for a, b in pairwise(boxes))
        label = axes.xaxis.label.get_window_extent()
        assert figure.bbox.contains(*label.min) and figure.bbox.contains(*label.max)
