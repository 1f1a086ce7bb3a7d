"""The examples and the docs' code run, and the docs' links lead somewhere."""

import json
import re
import runpy

import nbclient
import nbformat
import pytest

from helpers import ROOT, needs_tex, typeset
from policies import policy_names
from policies.zoo.catalogue import SUITED, ZOO

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PAPER = ROOT / "examples/paper.py"
OWN_LOOP = ROOT / "examples/train_own_loop.py"
EXAMPLES = sorted(set(PAPER.parent.glob("*.py")) - {PAPER, OWN_LOOP})
BLOCKS = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(
        re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    )
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BLOCKS)
def test_code_in_the_docs(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = BLOCKS[name].replace("learn(1_000_000)", "learn(1)").replace("runs=500", "runs=5")
    exec(code, {"__name__": "a_readers_script"})
    out = capsys.readouterr().out
    assert re.search(r"\d", out) and "unranked" not in out


@pytest.mark.slow
def test_the_tutorial_runs_and_its_boards_show_what_it_says(tmp_path):
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", 4)
    claims = """
untuned = evaluate([Settling, "fed-ucb-ue"], "model2", **size).summary()
assert untuned["policy"].tolist() == ["Settling", "fed-ucb-ue"]
assert untuned["rank"].tolist() == [1, 2]
after = {row.policy.partition(",")[0]: row.regret for row in tuned.board.summary().itertuples()}
assert after["fed-ucb-ue"] < 0.6 * untuned["regret"][1]
assert after["fed-ucb-ue"] - after["Settling"] < 0.5 * untuned["regret"].diff()[1]
assert means.mean(axis=0).argmax() not in means.argmax(axis=1)
"""
    notebook.cells.append(nbformat.v4.new_code_cell(claims))
    shown = json.dumps(nbclient.execute(notebook, cwd=tmp_path))
    assert "unranked" not in shown and "image/png" in shown and (tmp_path / "regret.pdf").exists()


@pytest.mark.slow
@needs_tex
@pytest.mark.filterwarnings("ignore:.*(default is kept|edge of its range)")
def test_the_example_paper_compiles_with_nothing_overfull(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(PAPER.parent)
    runpy.run_path(str(PAPER))["write_section"](tmp_path, runs=3, horizon=60)
    assert typeset(tmp_path, "paper", with_references=True) == []
    assert "Uncoordinated" in (tmp_path / "references.bib").read_text("utf-8")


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(
        r"(?<!\[i,m)\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_policy_has_an_entry():
    page = (ROOT / "docs/zoo.md").read_text("utf-8")
    assert [name for name in policy_names() if f"`{name}`" not in page] == []


def test_the_zoos_page_and_the_command_say_alike_which_policy_suits_what(cli):
    page, listing = (ROOT / "docs/zoo.md").read_text("utf-8"), cli("list").out
    assert {name for names in SUITED.values() for name in names} == set(ZOO)
    for setting, names in SUITED.items():
        assert f"| {setting} | {', '.join(f'`{name}`' for name in names)} |" in page
        assert re.search(f"{setting} +{', '.join(names)}\n", listing)
