"""Figures and tables that go into a paper as they are."""

import re

import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text

import fmab_gym
from evaluation import evaluate, leaderboard, load
from evaluation.report import lettering
from evaluation.report.lettering import wrap_label
from evaluation.report.panels import PANELS
from evaluation.report.references import references_for
from evaluation.report.tex_text import tex
from helpers import ROOT, Fixed, needs_tex, typeset
from policies import policy_names
from policies.zoo.catalogue import ZOO

SMALL = {"n_agents": 3, "n_arms": 3, "horizon": 200, "runs": 5}
TUNED = [f"fed-ucb-ue,confidence_scale=0.{n}4257,underexplored=strict" for n in range(6)]
LABELS = ["\u03b5-greedy", "UCB (\u03b1=0.5)", "Réda & co. #1_50%", "$x^{", "\u5317\u4eac", *TUNED]


@pytest.fixture(scope="module")
def board():
    return evaluate([*TUNED, "greedy"], ["model1", "model2"], **SMALL)


def legend_of(owner):
    legend = owner.legends[0] if isinstance(owner, Figure) else owner.get_legend()
    return [text.get_text() for text in legend.get_texts()]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*PANELS, "survival"])
def test_a_figure_has_a_columns_width_and_nothing_runs_off_it(board, kind):
    figure = board.plot(kind, scenario="model2", size="column")
    figure.canvas.draw()
    box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert width == 3.25 and box.x0 >= 0 and box.x1 <= width and box.y0 >= 0 and box.y1 <= height


def test_one_panel_goes_where_it_is_asked(board):
    left, right = (figure := Figure()).subplots(1, 2)
    names = {"greedy": r"$\epsilon = 0$", "model2": "close arms"}
    chosen = {"scenario": "model2", "policies": ["greedy", TUNED[0]], "names": names}
    assert board.plot("log-time", ax=right, bound=False, **chosen) is figure
    assert not left.lines and (right.get_xscale(), right.get_yscale()) == ("log", "linear")
    assert right.get_title() == "close arms" and "log scale" in right.get_xlabel()
    assert [text.get_parse_math() for text in right.get_legend().get_texts()] == [True, False]
    curve = board.curves().query("scenario == 'model2' and policy == 'greedy'")["regret"]
    assert list(right.lines[0].get_ydata()) == curve.tolist()


def test_a_logarithmic_axis_says_so_and_the_rate_is_not_called_a_bound(board):
    for yscale in ("log", "linear"):
        figure = board.plot("regret", scenario="model1", yscale=yscale, bound=True)
        assert ("log scale" in figure.axes[0].get_ylabel()) == (yscale == "log")
    assert "not a bound" in " ".join(legend_of(figure)[-1].split())
    assert len(legend_of(board.plot())) == 7


def test_a_number_is_never_broken():
    lines = wrap_label(TUNED[1] + ",n=1,000,000", 14).split()
    assert "confidence_scale=0.14257," in lines and "n=1,000,000" in lines


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"kind": "regert"}, "did you mean 'regret'"),
        ({"scenario": "model3"}, "unknown scenario"),
        ({"policies": ["gredy"]}, "did you mean 'greedy'"),
        ({"ax": Figure().subplots()}, "one axes holds one scenario"),
        ({"names": {"greedy": r"$\bad$"}}, "cannot set the maths"),
        ({"size": "poster"}, "unknown size"),
    ],
)
def test_bad_plots(board, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        board.plot(**arguments)


def test_the_best_and_those_tied_with_it_are_bold():
    policies = {"one": Fixed(0), "twin": Fixed(1), "bad": Fixed(2)}
    board = evaluate(policies, means=[[1, 1, 0]], horizon=100, runs=3)
    source = board.latex(names={"bad": "$B_1$"}, caption="50% of $T$", label="tab:x")
    assert re.findall(r"(?m)^(\S+) & \\textbf", source) == ["one", "twin"]
    assert "$B_1$ & 100 " in source and "100 to 100" in source
    assert r"\caption{50\% of $T$. Under 30 runs" in source and r"\label{tab:x}" in source
    assert "100 to 100" not in board.latex(intervals=False)


@pytest.mark.slow
@needs_tex
@pytest.mark.filterwarnings("ignore:no installed font")
def test_any_label_compiles_and_fits_two_columns(tmp_path):
    scenarios = {f"{name} \u2264 {n}": {} for n, name in enumerate(LABELS[:6])}
    board = evaluate(dict.fromkeys(LABELS, "greedy") | {"r": "random"}, scenarios, **SMALL)
    report = evaluate(dict.fromkeys(LABELS, "greedy"), **SMALL).report(tmp_path).parent
    tables = [
        board.latex(),
        board.latex(size="column"),
        board.latex(["regret", "bits", "best_arm_found"]),
        board.latex(scenario=next(iter(scenarios))),
        (report / "leaderboard.tex").read_text("utf-8"),
    ]
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "all.tex").write_text("\n".join([start, *tables, r"\end{document}"]))
    assert typeset(tmp_path, "all") == []


def test_references_are_those_of_the_published_policies_on_the_board():
    entries = evaluate(policy_names(), horizon=1, runs=1).entries
    keys = re.findall(r"@\w+\{(\w+),", references_for(entries))
    assert keys[0] == "fmabgym"
    assert sorted(keys[1:]) == sorted({entry.reference for entry in ZOO.values()} - {None})
    of_greedy = references_for([entry for entry in entries if entry.policy == "greedy"])
    assert re.findall(r"@\w+\{(\w+),", of_greedy) == ["fmabgym"]


def test_the_benchmarks_reference_names_the_version_and_only_the_boards_own_suite(tmp_path):
    def note_of(board):
        return re.search(r"note = \{(.*)\}", references_for(board.entries))[1]

    version = f"Version {fmab_gym.__version__}"
    small = {"horizon": 5, "runs": 1}
    assert note_of(evaluate("greedy", **small)) == version
    assert note_of(leaderboard("liars")) == f"{version}, suite tuned-v1"

    played = evaluate("greedy", suite="paper-v0", out=tmp_path, **small)
    assert note_of(played) == note_of(load(tmp_path)) == f"{version}, suite paper-v0"


def test_a_caption_names_each_scenarios_anchor_though_it_is_not_a_row():
    table = leaderboard("graph").latex(policies=["frugal-graph"], names={"gossip-ucb": "Gossip"})
    anchors = "Gossip on graph-ring and graph-grid, and drfed-ucb on graph-failing"
    assert f"The anchors of the track graph are {anchors}." in table
    assert "and the mean bits sent" in table


def test_the_readme_the_bibliography_and_the_citation_file_cite_this_release():
    benchmark = re.search(r"@misc.*?\n}\n", references_for(leaderboard("liars").entries), re.DOTALL)
    for name in ("README.md", "evaluation/report/references.bib"):
        assert benchmark[0] in (ROOT / name).read_text("utf-8"), name
    assert f"\nversion: {fmab_gym.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


@needs_tex
def test_letters_and_signs_reach_latex_as_themselves(tmp_path):
    board = evaluate({"Łódź Gęś 5 €": "greedy"}, horizon=9, runs=2)
    source = board.latex()
    assert all(each in source for each in (r"\L", r"\'o", r"\'z", r"\k{e}", r"\texteuro"))
    letters = " ".join(tex(chr(code)) for code in range(0x20, 0x2300) if chr(code).isprintable())
    (tmp_path / "all.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\raggedright "
        f"{source}\n\n{letters}\\end{{document}}"
    )
    assert typeset(tmp_path, "all") == []


def test_a_label_is_drawn_in_any_installed_font_that_has_it(caplog):
    board = evaluate({"Łódź": "greedy"}, horizon=9, runs=2)
    (label,) = (t for t in board.plot("regret").findobj(Text) if t.get_text() == "Łódź")
    installed = {
        font.name
        for font in fontManager.ttflist
        if "mpl-data" not in font.fname
        and (font.weight, font.style, font.stretch) == (400, "normal", "normal")
    }
    assert installed | {"DejaVu Sans"} <= set(label.get_fontfamily())
    assert "findfont" not in caplog.text


@pytest.mark.slow
def test_labels_that_no_font_has_give_one_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(lettering, "_installed_fonts", list)
    lettering._warn_of_missing_font.cache_clear()
    means = pd.DataFrame([[2, 5], [0, 4]], ["東京", "大阪"], ["小麦", "B"])
    board = evaluate({"貪欲": "greedy"}, means=means, horizon=9, runs=2)
    with pytest.warns(UserWarning) as caught:
        board.report(tmp_path)
    assert ["no installed font" in str(each.message) for each in caught] == [True]
