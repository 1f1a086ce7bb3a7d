import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import fmab_gym
from evaluation import evaluate, load
from evaluation.run.plan import make_plan
from evaluation.suites.reading import built_in_suites
from fmab_gym._utils.limits import room_under_caps
from helpers import ROOT
from policies import policy_names

TINY = ("--horizon", 30, "--runs", 3)


def test_json_is_the_summary_and_nothing_else(cli):
    status, out, err = cli(
        "run",
        "--policy",
        "central-ucb",
        "--policy",
        "fed-ucb-ue",
        "--sync-period",
        2,
        "--no-warm-start",
        *TINY,
        "--json",
    )
    expected = evaluate(
        ["central-ucb", "fed-ucb-ue"], horizon=30, runs=3, sync_period=2, warm_start=False
    )
    records = pd.DataFrame(json.loads(out)).astype({"rank": "Int64"})
    pd.testing.assert_frame_equal(records, expected.summary(), check_exact=True)
    assert status == 0 and "6/6 runs" in err


@pytest.mark.slow
def test_the_reports_command_reproduces_the_board(cli):
    first = cli(
        "run",
        "--scenario",
        "linear,gap=0.5",
        "--graph",
        "ring",
        "--policy",
        "drrb",
        *TINY,
        "--out",
        "a",
        "--plot",
        "p.svg",
    )
    assert first.status == 0 and "drrb" in first.out and Path("p.svg").exists()
    Path("a/report.html").unlink()
    assert cli("report", "a").out == first.out
    command = load("a").entries[0].command
    assert command in Path("a/report.html").read_text("utf-8")
    assert cli(*shlex.split(command)[1:]).out == first.out


def test_list_help_and_version(cli):
    fmab_gym.register_scenario("undocumented", lambda rng: [[0]])
    listing = cli("list").out
    assert "undocumented" in listing
    assert all(
        name in listing for name in (*policy_names(), "model2", "standard-v0", "erdos-renyi")
    )
    assert "reproduce" in cli("--help").out and "--sync-period" in cli("run", "--help").out
    assert cli("--version").out.startswith("fmab-gym 0.")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run --policy fed-ucb-eu", "did you mean 'fed-ucb-ue'"),
        ("run --scenario model", "did you mean 'model1'"),
        ("run --suite paper", "did you mean 'paper-v0'"),
        ("run --suite paper-v0 --scenario linear", "scenario of this suite"),
        ("run --runs 0", "runs"),
        ("run --runs many", "--runs"),
        ("run --horizn 5", "--horizon"),
        ("run --workers 0", "workers"),
        ("run --seed 2147483648", "seed"),
        ("run --runs 9000000", "curves"),
        ("run --n-agents 1000000 --n-arms 1000", "limit"),
        ("run --means absent.csv", "no such file"),
        ("run --plot figure.doc", ".png"),
        ("report absent", "no results.sqlite"),
        ("tune --policy random", "nothing to tune"),
        ("tune --policy fed-ucb-ue --param underexplored", "not a numeric"),
        ("sweep --param alfa --values 1", "did you mean 'alpha'"),
        ("walk", "walk"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(cli, words, cause):
    status, out, err = cli(*words.split())
    errors = [line for line in err.splitlines() if "steps" not in line]
    assert (status, out, len(errors)) == (2, "", 1) and cause in errors[0]


def test_a_job_that_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr("fmab_gym._utils.limits.available_memory", lambda: 10**9)
    with pytest.raises(ValueError, match="GB of memory"):
        evaluate(runs=100_000)
    with pytest.raises(ValueError, match="GB of memory"):
        evaluate(n_agents=10**6, n_arms=100)


@pytest.mark.parametrize(("name", "size"), [("paper-v0", 6), ("standard-v0", 90)])
def test_built_in_suites(name, size):
    assert name in built_in_suites()
    plan = make_plan(None, None, name, None, None, {})
    assert (len(plan.entries), plan.runs) == (size, 1000)
    for scenario, _, policy, *_ in plan.entries:
        has_server = scenario.setting.problem.graph.is_complete
        assert has_server or policy.communication not in ("broadcast", "server")


def test_a_users_suite_finds_its_files_and_yields_to_flags(cli):
    records = json.loads(
        cli("run", "--suite", ROOT / "examples/my_suite.toml", "--runs", 2, "--json").out
    )
    assert [(row["scenario"], row["runs"]) for row in records] == [("five agents", 2)] * 2 + [
        ("shops", 2)
    ] * 2
    assert {row["syncs"] for row in records if row["policy"] == "fed-ucb-ue"} == {100}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("runs = ", "suite.toml: .*line 1|end of document"),
        ("rnus = 3", "did you mean 'runs'"),
        ("runs = 3", "at least one"),
        ("policies = 'greedy'\nscenarios = ['model1']", "list of specs"),
        ("[[scenarios]]\nhorizn = 3", "did you mean 'horizon'"),
        ("scenarios = ['model1', 'model1']", "listed twice"),
    ],
)
def test_bad_suites(tmp_path, text, cause):
    (tmp_path / "suite.toml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        evaluate(suite=tmp_path / "suite.toml")


def test_a_scenario_from_a_file(cli):
    out = cli(
        "run",
        "--scenario",
        f"{ROOT}/examples/my_scenario.py:two_camps,split=2",
        "--policy",
        "greedy",
        "--runs",
        2,
    ).out
    assert "N=10, M=6, T=2,000" in out


@pytest.mark.parametrize(
    ("groups", "files", "caps"),
    [
        ("0::/", {"memory.max": "700"}, [700]),
        ("0::/job/step", {"job/memory.max": "700", "job/step/memory.max": "max"}, [700]),
        ("4:memory:/docker/unseen\n3:cpu:/", {"memory/memory.limit_in_bytes": "700"}, [700]),
        ("4:memory:/slurm/job", {"memory/slurm/job/memory.limit_in_bytes": "700\n"}, [700]),
        (
            "0::/",
            {
                "memory.max": "700",
                "memory.current": "650",
                "memory.stat": "anon 1\ninactive_file 30",
            },
            [80],
        ),
        (
            "4:memory:/",
            {"memory/memory.limit_in_bytes": "7", "memory/memory.usage_in_bytes": "5"},
            [2],
        ),
        ("0::/", {}, []),
    ],
)
def test_control_groups_cap_the_memory(tmp_path, groups, files, caps):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(room_under_caps(tmp_path)) == caps
