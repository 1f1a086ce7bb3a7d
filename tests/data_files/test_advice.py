"""The readers' errors, whose advice is taken from the message and followed as a user would."""

import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from evaluation.cli.options import with_env_flags
from fmab_gym import FMABError
from fmab_gym.options.setting import make_setting

pytestmark = pytest.mark.filterwarnings(r"ignore:a\.\w+:")
MEANS = [[1.5, 2.25], [3.5, 0.75]]
SQUARE = [(0, 1), (0, 3), (1, 2), (2, 3)]
TOWNS = pd.DataFrame(np.eye(4), ["Ayr", "Bath", "Cork", "Deal"])


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def from_the_shell(flags):
    """Return the setting that these flags give, as the command parses them."""
    app = typer.Typer()
    found = {}
    app.command()(with_env_flags(lambda env: found.update(env)))
    app(shlex.split(flags), standalone_mode=False)
    return make_setting(**found)


def from_python(flags):
    """Return the setting of the same options as keywords. A repeated flag becomes a list."""
    options = {}
    for flag in f" {flags}".split(" --")[1:]:
        name, *values = shlex.split(flag)
        keyword = name.removeprefix("no-").replace("-", "_")
        if not values:
            options[keyword] = not name.startswith("no-")
        elif keyword.startswith(("ignore", "keep")) or keyword.endswith("_column"):
            options.setdefault(keyword, []).extend(values)
        else:
            options[keyword] = int(values[0]) if values[0].isdigit() else values[0]
    return make_setting(**options)


@pytest.fixture(params=[from_the_shell, from_python])
def read(request):
    return request.param


def error_of(read, *arguments, **options):
    with pytest.raises(FMABError) as caught:
        read(*arguments, **options)
    return str(caught.value)


IGNORE = r"--ignore\S* '.*?'(?: --ignore\S* '.*?')*"
KEEP = r"--keep '.*?'(?: --keep '.*?')*"
WITH_IDS = "rownames,Ward,a,b\n1,21,1.5,2.25\n2,22,3.5,0.75\n3,23,2.5,1.25"
DOSES = "site,0.5,1.0,1.5\nx,1.5,310,2.25\ny,3.5,480,0.75"
PATCHY = "agent,arm,reward\nx,a,1.5\nx,b,2.25\ny,a,3.5\ny,b,0.75\nz,a,9"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "flags", "advice", "expected"),
    [
        (WITH_IDS, "--means a.csv", ["--row-labels", IGNORE], [*MEANS, [2.5, 1.25]]),
        (WITH_IDS, "--means a.csv", ["--no-row-labels", IGNORE], [*MEANS, [2.5, 1.25]]),
        ("10,20\n1.5,2.25\n3.5,0.75", "--means a.csv", ["--header"], MEANS),
        (DOSES, "--means a.csv", [IGNORE], MEANS),
        (DOSES, "--means a.csv", [KEEP], [[1.5, 310, 2.25], [3.5, 480, 0.75]]),
        ("1.5,2.25,310\n3.5,0.75,480", "--means a.csv", [IGNORE], MEANS),
        ("variety,x,y\na,1.5,3.5\nb,2.25,0.75", "--means a.csv", ["--transpose"], MEANS),
        ("site,a,b\nx,1.5,2.25\nz,NA,NA\ny,3.5,0.75", "--means a.csv", [IGNORE], MEANS),
        (
            "site,a,b\nx,1.5,2.25\nz,NA,NA\ny,3.5,0.75",
            "--means a.csv --missing unavailable",
            [IGNORE],
            MEANS,
        ),
        (
            "site,1,2\n1,9.5,9.5\n2,1.5,2.25\n3,3.5,0.75",
            "--means a.csv --ignore 1",
            [r"--ignore-agent '1'"],
            MEANS,
        ),
        (
            "a;b\n1.500;2.250\n3.500;1.750",
            "--means a.csv",
            ["--decimal ,"],
            [[1500, 2250], [3500, 1750]],
        ),
        (PATCHY, "--data a.csv --noise 1", [IGNORE], MEANS),
        (PATCHY, "--data a.csv --noise 1", [r"--max-agents \d+"], MEANS),
        (
            "agent,arm,reward\nx,a,0.25\nx,b,0.5",
            "--data a.csv",
            ["--distribution bernoulli"],
            [[0.25, 0.5]],
        ),
    ],
)
def test_a_tables_advice_leads_to_its_means(read, text, flags, advice, expected):
    Path("a.csv").write_text(text)
    for pattern in advice:
        flags += " " + re.search(pattern, error_of(read, flags))[0]
    assert read(flags).source.means.tolist() == expected


@pytest.mark.slow
def test_every_way_out_of_random_gaps_works():
    rng = np.random.default_rng(0)
    n_followed = 0
    for _ in range(40):
        table = pd.DataFrame(
            {
                "agent": rng.choice([*"wxyz"], 24),
                "arm": rng.choice([*"abc"], 24),
                "reward": rng.normal(size=24),
            }
        )
        table.to_csv("a.csv", index=False)
        flags = "--data a.csv --noise 1" + rng.choice(["", " --min-samples 2", " --max-agents 3"])
        try:
            from_python(flags)
        except FMABError as error:
            for way, n_arms in re.findall(r"(--[^;]*?) keeps [^;]*? (\d+) arms", str(error)):
                assert from_python(f"{flags} {way}").source.means.shape[1] == int(n_arms)
                n_followed += 1
    assert n_followed > 20


def test_bernoulli_rewards_are_advised_only_for_rates(read):
    Path("a.csv").write_text("agent,arm,reward\nx,a,2.5\nx,b,0.5")
    assert error_of(read, "--data a.csv").endswith("give --noise")


def test_outcomes_that_were_given_as_successes(read):
    Path("a.csv").write_text("agent,arm,end,n\nx,a,won,1\nx,a,lost,1\nx,b,won,1\nx,b,won,1")
    message = error_of(read, "--data a.csv --successes-column end --trials-column n")
    column_flag, outcome_flag = re.findall(r"--[\w-]+", message)
    setting = read(f"--data a.csv {column_flag} end {outcome_flag} won")
    assert setting.source.means.tolist() == [[0.5, 1]]


def test_data_is_advised_only_where_it_can_read_the_table(read):
    Path("a.csv").write_text("ward,nA,meanA,nB,meanB\nx,40,1.5,52,2.25\ny,65,3.5,38,0.75")
    assert "--data, with --agent-column" in error_of(read, "--means a.csv")
    flags = "--agent-column ward --mean-column meanA --mean-column meanB --noise 1"
    assert read(f"--data a.csv {flags}").source.means.tolist() == MEANS
    pd.read_csv("a.csv", index_col=0).T.to_csv("a.csv")
    assert "--data" not in error_of(read, "--means a.csv --transpose")


def test_an_encoding_is_advised_only_for_text(read):
    content = "site,a,b\nx,1.5,2.25\ny,3.5,0.75".encode("utf-16-le")
    Path("a.csv").write_bytes(content)
    encoding = re.search(r"utf-16-\w+", error_of(read, "--means a.csv"))[0]
    assert read(f"--means a.csv --encoding {encoding}").source.means.tolist() == MEANS
    Path("a.csv").write_text("site,a,b\nx\0,1.5,2.25\ny,3.5,0.75")
    assert "--encoding" not in error_of(read, "--means a.csv")
    Path("a.xls").write_bytes(b"\xd0\xcf\x11\xe0\0\0")
    assert error_of(read, "--means a.xls").endswith("for this option: save it as CSV")


def save_workbook(sheets):
    with pd.ExcelWriter("a.xlsx") as book:
        for name in sheets:
            pd.DataFrame(SQUARE, columns=["from", "to"]).to_excel(
                book, sheet_name=name, index=False
            )


def test_the_sheet_option_is_not_advised_twice(read):
    save_workbook(["old", "new"])
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("a.xlsx")
        archive.writestr("b.csv", "1,2")
    advice = re.search("--sheet '.*'", error_of(read, "--means a.zip"))[0]
    assert "take the file out of the archive" in error_of(read, f"--means a.zip {advice}")


def links(pairs="", **options):
    return list(make_setting(graph=f"a.txt{pairs}", **options).problem.graph.edges())


def test_a_graphs_sheet_is_advised_by_a_name_that_a_pair_can_hold():
    save_workbook(["01", "rail, 2020", "roads"])
    advice = re.search(",sheet=.*", error_of(make_setting, graph="a.xlsx"))[0]
    assert list(make_setting(graph=f"a.xlsx{advice}", n_agents=4).problem.graph.edges()) == SQUARE


BY_NAME = "Ayr,Bath\nBath,Cork\nCork,Deal\nDeal,Ayr"
TNTP = "<NUMBER OF ZONES> 4\n<END OF METADATA>\n\n~\tinit_node\tterm_node\tlength\t;\n" + "".join(
    f"\t{start + 1}\t{end + 1}\t2.5\t;\n" for start, end in SQUARE
)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"town1,town2\n{BY_NAME}", {"means": TOWNS}),
        ("kind,p,q\n" + re.sub("(?m)^", "rail,", BY_NAME), {"means": TOWNS}),
        ("year,p,q\n2020,0,1\n2020,1,2\n2021,2,3\n2021,3,0", {"n_agents": 4}),
        ("p,km,q\n0,2.5,1\n1,3.5,2\n2,1.5,3\n3,4.5,0", {"n_agents": 4}),
    ],
)
def test_a_graphs_advice_leads_to_its_links(text, options):
    Path("a.txt").write_text(text)
    advice = re.search(r"add (,\S+)", error_of(links, **options))[1]
    assert links(advice, **options) == SQUARE


@pytest.mark.parametrize("text", [f"town1,town2\n{BY_NAME}", TNTP, TNTP.replace("\t", " ")])
def test_the_number_of_agents_is_all_that_these_graphs_need(read, text):
    Path("a.txt").write_text(text)
    advice = re.search(r"--n-agents \d+", error_of(read, "--graph a.txt"))[0]
    assert list(read(f"--graph a.txt {advice}").problem.graph.edges()) == SQUARE


@pytest.mark.parametrize(
    ("text", "options"),
    [("0,1\n2,3\n3,4", {"n_agents": 4}), ("from,to\nAir,Bath\nBath,Cork", {"means": TOWNS})],
)
def test_no_option_is_advised_for_a_graph_that_none_can_mend(text, options):
    Path("a.txt").write_text(text)
    assert not re.search("--|=", error_of(links, **options))
