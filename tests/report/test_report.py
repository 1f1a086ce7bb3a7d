import shutil

import matplotlib.text
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from evaluation import evaluate, sweep, tune
from evaluation.report.looks import looks_for
from evaluation.report.style import file_stem
from evaluation.report.text import format_amount, format_compact
from helpers import Fixed, needs_chromium

SCRIPT = "<img src=x onerror=\"document.title='hacked'\">"
FORMULA = "=1+1 $\\bad{$ 5%_|[red]\x1b[2J"
SCENARIO = "../</h2><b>a&b $x^$"


@pytest.fixture(scope="module")
def board():
    means = pd.DataFrame([[0, 1.0], [3, 0]], ["$\\north$", "NA"], ["<i>rye</i>", "$\\oat$"])
    policies = {SCRIPT: Fixed(0), FORMULA: Fixed(1), "_random": "random", "central": "central-ucb"}
    return evaluate(policies, {SCENARIO: {"means": means}}, horizon=600, runs=5)


@pytest.fixture(scope="module")
def folder(board, tmp_path_factory):
    return board.report(tmp_path_factory.mktemp("report")).parent


@pytest.mark.slow
def test_every_file_is_written_inside_the_folder(folder):
    kinds = ("regret", "communication", "spread", "agents", "instance")
    for suffix, magic in (("png", b"\x89PNG"), ("pdf", b"%PDF")):
        for kind in kinds:
            assert (folder / f"figures/{file_stem(SCENARIO)}-{kind}.{suffix}").read_bytes()[
                :4
            ] == magic
    assert file_stem("A b") != file_stem("a-b") == "a-b"


@pytest.mark.slow
def test_names_stay_text_in_tables(board, folder):
    table = pd.read_csv(folder / "leaderboard.csv")
    assert f"'{FORMULA}" in set(table["policy"])
    assert table["regret"].tolist() == pytest.approx(board.summary()["regret"].tolist())
    assert r"=1+1 \${\textbackslash}bad\{\$ 5\%\_\textbar{}{[}red{]}" in (
        folder / "leaderboard.tex"
    ).read_text("utf-8")
    assert r"5%\_\|\[red\]" in (folder / "leaderboard.md").read_text("utf-8")
    assert "[red]\\x1b[2J" in repr(board) and "\x1b" not in repr(board)
    assert "<table>" in board._repr_html_() and "<img" not in board._repr_html_()


def test_names_stay_text_in_plots(board):
    figure = board.plot(bound=True)
    assert figure._repr_png_().startswith(b"\x89PNG")
    texts = " ".join(text.get_text() for text in figure.findobj(matplotlib.text.Text))
    assert "_random" in texts and "$\\bad{$" in texts and "asymptotic" in texts
    assert [axes.get_xscale() for axes in figure.axes] == ["linear", "log"]


def test_each_policy_has_its_own_look_and_the_zoo_keeps_its_colours():
    looks = looks_for(["pf-ucb", "pf-ucb,enhanced=true", *map(str, range(25))])
    assert len({look.colour for look in looks.values()}) == 27
    assert looks_for(["a", "b", "pf-ucb"])["pf-ucb"].colour == looks["pf-ucb"].colour


def test_numbers():
    assert [format_amount(x) for x in (0, 0.01234, 5, 99.96, 41281.4)] == [
        "0",
        "0.0123",
        "5.00",
        "100",
        "41,281",
    ]
    assert [format_compact(x) for x in (0, 4.215, 999_999, 51_200_000)] == [
        "0",
        "4.21",
        "1M",
        "51.2M",
    ]


@pytest.mark.slow
@needs_chromium
def test_the_page_in_chromium(folder, tmp_path):
    alone = tmp_path / "alone.html"
    shutil.copy(folder / "report.html", alone)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(alone.as_uri())
        assert page.title() == "fmab-gym leaderboard" and page.inner_text("h2") == SCENARIO
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 500)")
            == [True] * 5
        )
        text = page.inner_text("body")
        assert SCRIPT in text and "best arm is <i>rye</i>" in text and "1 of 2 agents" in text
        assert "evaluation.evaluate(" in text

        table = page.locator("table").first
        orders = []
        for _ in range(2):
            table.get_by_role("button", name="regret").click()
            cells = table.locator("td:nth-child(4)").all_inner_texts()
            orders.append([float(cell.replace(",", "")) for cell in cells])
        assert orders[0] == sorted(orders[0]) == orders[1][::-1] and orders[1][0] == 1200
        assert not errors and [url for url in requests if not url.startswith("data:")] == [
            alone.as_uri()
        ]


def colours_in(figure):
    legend = figure.legends[0]
    return {
        t.get_text(): h.get_color()
        for t, h in zip(legend.texts, legend.legend_handles, strict=True)
    }


@pytest.mark.slow
def test_a_policy_keeps_its_colour_across_figures_and_panels():
    small = {"n_agents": 3, "n_arms": 3, "horizon": 50, "runs": 3}
    first, second = (
        colours_in(evaluate(dict.fromkeys(names, "random"), **small).plot())
        for names in (["mine", "yours"], ["theirs", "yours", "mine"])
    )
    assert first.items() < second.items() and len(set(second.values())) == 3
    tuning = tune("fed-ucb-ue", ["model1", "model2"], budget=3, **small | {"runs": 30})
    assert colours_in(tuning.board.plot()) == {"fed-ucb-ue": "#0072b2"}
    assert colours_in(tuning.plot(colors={"fed-ucb-ue": "red"})) == {"fed-ucb-ue": "#ff0000"}
    with pytest.raises(ValueError, match="did you mean 'fed-ucb-ue"):
        tuning.board.plot(colors={"fed-ucb": "red"})
    assert "<table>" in tuning._repr_html_() and repr(tuning) == repr(tuning.board)


def test_a_sweep_shows_its_name_its_bands_and_a_table():
    result = sweep("greedy", param="N", values=[2, 4], n_arms=3, horizon=200, runs=3)
    axes = result.plot("regret", names={"N": "agents"}).axes[0]
    assert axes.get_xlabel().startswith("agents")
    assert axes.get_ylim()[1] > result.table["regret_high"].max()
    assert "Sweep of n_agents" in repr(result) and "<table>" in result._repr_html_()


def test_latex_keeps_the_warnings_whatever_the_caption():
    few, skewed = (evaluate("greedy", horizon=300, runs=runs) for runs in (5, 60))
    assert "too few to trust" in few.latex(caption="Mine.")
    assert "too few runs for so long a tail" in repr(skewed)
    assert "{*} has a long tail" in skewed.latex(caption="Mine.")
