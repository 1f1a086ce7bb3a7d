"""The examples and the docs' code run, and the docs' links lead somewhere."""

import importlib
import json
import re
import runpy
import shlex

import nbclient
import nbformat
import pytest
import typer

import fmab_gym
from evaluation.cli.main import app
from fmab_gym._utils.origins import PACKAGES
from helpers import ROOT, needs_tex, typeset
from policies import policy_names
from policies.zoo.catalogue import SUITED, ZOO

TUTORIAL = ROOT / "docs/tutorial.ipynb"
ENTERING = ROOT / "docs/entering.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
TEXTS = {page: page.read_text("utf-8") for page in PAGES}
TEXTS[TUTORIAL] = "\n".join(cell.source for cell in nbformat.read(TUTORIAL, 4).cells)
PAPER = ROOT / "examples/paper.py"
OWN_LOOP = ROOT / "examples/train_own_loop.py"
EXAMPLES = sorted(set(PAPER.parent.glob("*.py")) - {PAPER, OWN_LOOP})


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", TEXTS[page], re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks_of(page, "python") and page != ENTERING], ids=name_of
)
def test_a_pages_code_runs_from_top_to_bottom(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "a_readers_script"}
    for block in blocks_of(page, "python"):
        code = block.replace("learn(1_000_000)", "learn(1)").replace("runs=500", "runs=5")
        exec(code, namespace)
        out = capsys.readouterr().out
        assert re.search(r"\d", out) and "unranked" not in out, block


@pytest.mark.slow
@needs_tex
def test_the_guide_to_entering_ends_in_a_typeset_paper(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(blocks_of(ENTERING, "python")[0], "utf-8")
    tune, verify = re.findall(r"^fmab ((?:tune|verify) .*)", TEXTS[ENTERING], re.MULTILINE)
    for command in (f"{tune} --budget 3 --tuning-runs 2 --runs 30", verify):
        done = cli(*command.split())
        assert done.status == 0, done.err

    exec(blocks_of(ENTERING, "python")[1], {})
    tables = (tmp_path / "mine/tables.tex").read_text("utf-8")
    assert "The anchor of the track server is FedUCB-UE." in tables
    assert "Holm's correction over all pairs of rows" in tables
    # A long setting wraps between its parameters, and never inside one.
    assert ", underexplored=lag" in tables and "allowbreak" not in tables

    (tmp_path / "mine/paper.tex").write_text(blocks_of(ENTERING, "latex")[0], "utf-8")
    assert typeset(tmp_path / "mine", "paper", with_references=True) == []
    assert "suite tuned-v1" in (tmp_path / "mine/paper.bbl").read_text("utf-8")


@pytest.mark.slow
def test_the_tutorial_runs_and_its_boards_show_what_it_says(tmp_path):
    notebook = nbformat.read(TUTORIAL, 4)
    # `make docs` plays the entry on the leaderboard in full, which takes minutes.
    (entering,) = [cell for cell in notebook.cells if 'out="fading"' in cell.source]
    smaller = 'budget=3, tuning_runs=2, runs=30, out="fading"'
    entering.source = entering.source.replace('out="fading"', smaller)
    claims = """
assert means.mean(axis=0).argmax() not in means.argmax(axis=1)

short = evaluate(policies, "model2", **size).summary().set_index("policy")
assert short["rank"].to_dict() == {"greedy": 1, "Fading": 2, "fed-ucb-ue": 3}
assert short["regret_median"].idxmin() == short["regret_p99"].idxmax() == "greedy"
assert "tail" in short.loc["greedy", "note"]

long = evaluate(policies, "model2", n_agents=10, horizon=10_000, runs=200).summary()
assert dict(zip(long["policy"], long["rank"])) == {"Fading": 1, "fed-ucb-ue": 2, "greedy": 3}

tuned = {row.policy.partition(",")[0]: row.rank for row in tuning.board.summary().itertuples()}
assert tuned == {"Fading": 1, "fed-ucb-ue": 1, "greedy": 3}
assert len(tuning.best) == 2 and (tuning.best["confidence_scale"] < 1).all()

assert "Fading" in entered.board.scores()["policy"].tolist() and len(against_the_anchor) == 3
"""
    notebook.cells.append(nbformat.v4.new_code_cell(claims))
    nbclient.execute(notebook, cwd=tmp_path)

    shown = json.dumps([cell.get("outputs") for cell in notebook.cells if cell is not entering])
    assert "unranked" not in shown and "Warning" not in shown
    assert "image/png" in shown and (tmp_path / "regret.pdf").exists()


@pytest.mark.slow
@needs_tex
@pytest.mark.filterwarnings("ignore:.*(default is kept|edge of its range)")
def test_the_example_paper_compiles_with_nothing_overfull(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(PAPER.parent)
    runpy.run_path(str(PAPER))["write_section"](tmp_path, runs=3, horizon=60)
    assert typeset(tmp_path, "paper", with_references=True) == []
    cited = (tmp_path / "paper.bbl").read_text("utf-8")
    assert "uncoordinated" in cited and f"Version {fmab_gym.__version__}" in cited


@pytest.mark.slow
def test_the_example_of_an_own_loop_trains_and_ends_on_a_board():
    example = runpy.run_path(str(OWN_LOOP))
    summary = example["compare"](example["train"](updates=5), runs=5).summary().set_index("policy")
    assert summary["rank"].notna().all() and not summary["note"].str.contains("unchecked").any()
    uploads = summary["uploads"]
    assert 0 == uploads["never"] < uploads["learned"] < uploads["always"] == 4 * 200


@pytest.mark.slow
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_examples(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    out = capsys.readouterr().out
    assert re.search(r"^ +1  ", out, re.MULTILINE) and "unranked" not in out


@pytest.mark.parametrize("page", TEXTS, ids=name_of)
def test_links(page):
    for target, anchor in re.findall(r"(?<!\[i,m)\]\(([^)#:]*)(?:#([^)]+))?\)", TEXTS[page]):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", TEXTS, ids=name_of)
def test_no_cell_of_a_table_has_a_second_sentence(page):
    rows = re.findall(r"^\|.*", TEXTS[page], re.MULTILINE)
    assert [row for row in rows if re.search(r"[\w`)]\. [A-Z`]", row)] == []


def test_the_docs_commands_have_only_flags_that_exist():
    commands = typer.main.get_command(app).commands
    scripts = "\n".join(script for page in TEXTS for script in blocks_of(page, "sh"))
    lines = re.findall(r"^ *fmab (.*)", scripts.replace("\\\n", " "), re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        flags = {flag for each in commands[name].params for flag in each.opts + each.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= flags, line


@pytest.mark.parametrize("module", [*PACKAGES, "policies.zoo"])
def test_the_api_reference_has_every_public_name(module):
    reference = "".join(text for page, text in TEXTS.items() if page.parent.name == "api")
    shown = re.findall(rf":: {module}\.(\w+)$|`([A-Z]+)`", reference, re.MULTILINE)
    assert set(importlib.import_module(module).__all__) <= {"".join(match) for match in shown}


def test_every_policy_has_an_entry():
    page = (ROOT / "docs/zoo.md").read_text("utf-8")
    assert [name for name in policy_names() if f"`{name}`" not in page] == []


def test_the_zoos_page_and_the_command_say_alike_which_policy_suits_what(cli):
    page, listing = (ROOT / "docs/zoo.md").read_text("utf-8"), cli("list").out
    assert {name for names in SUITED.values() for name in names} == set(ZOO)
    for setting, names in SUITED.items():
        assert f"| {setting} | {', '.join(f'`{name}`' for name in names)} |" in page
        assert re.search(f"{setting} +{', '.join(names)}\n", listing)
