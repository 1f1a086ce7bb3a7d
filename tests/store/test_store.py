import errno
import itertools
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import psutil
import pytest

from evaluation import evaluate, load
from evaluation.run.fingerprint import fingerprint
from evaluation.store.identity import policy_identity
from fmab_gym.simulation.simulation import Simulation
from helpers import FMAB, IS_WINDOWS, ROOT, Follower, assert_same, not_on_windows
from policies import Agent, make_policy, policy_names

SMALL = {"n_agents": 3, "n_arms": 3, "horizon": 50, "runs": 4}


class Loner(Agent):
    def act(self, obs, info):
        return obs["means"].argmax()


def test_only_what_is_new_is_computed(tmp_path, played):
    evaluate(["greedy", Follower(), Loner], out=tmp_path, **SMALL)
    played.clear()
    policies = ["greedy", Follower(), Loner, "random"]
    grown = evaluate(policies, out=tmp_path, **SMALL | {"runs": 5})
    assert sorted(played) == [
        ("Follower", 4),
        ("Loner", 4),
        ("greedy", 4),
        *(("random", run) for run in range(5)),
    ]
    assert_same(grown, evaluate(policies, **SMALL | {"runs": 5}))
    assert len(evaluate("greedy", out=tmp_path, **SMALL | {"runs": 2}).runs()) == 2
    assert_same(load(tmp_path), grown)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"horizon": 51},
        {"noise": 2},
        {"seed": 1},
        {"graph": "path"},
        {"alpha": 0.1},
        {"sync_period": 3},
        {"instance_seed": 1},
        {"shuffle_arms": False},
        {"warm_start": False},
        {"scenario": {"model1": "model1,heterogeneity=2"}},
    ],
)
def test_a_changed_setting_reuses_nothing_and_loses_nothing(tmp_path, played, change):
    before = evaluate("greedy", out=tmp_path, **SMALL)
    after = evaluate("greedy", out=tmp_path, **SMALL | change)
    assert len(played) == 8
    assert_same(load(tmp_path), after)
    assert "superseded" in load(tmp_path).notes[0]
    assert list(load(tmp_path, superseded=True).settings()) == ["model1 [earlier 1]", "model1"]
    assert_same(evaluate("greedy", out=tmp_path, **SMALL), before)
    assert len(played) == 8


def test_an_edited_policy_or_data_file_reuses_nothing(tmp_path, played):
    policy, data = tmp_path / "mine.py", tmp_path / "data.csv"
    source = "import policies\nclass Mine(policies.Policy):\n def act(self, o, i): return [{}]"

    def regret(arm, rewards):
        policy.write_text(source.format(arm))
        data.write_text("agent,arm,reward\na,x,{}\na,x,{}\na,y,0\n".format(*rewards))
        return evaluate(
            f"{policy}:Mine", data=data, noise=1, horizon=10, runs=1, out=tmp_path
        ).runs()["regret"][0]

    assert [regret(0, (1, 3)), regret(1, (1, 3)), regret(1, (1, 3)), regret(1, (0, 4))] == [
        0,
        20,
        20,
        20,
    ]
    assert len(played) == 3


def test_a_notebook_class_is_fingerprinted_by_its_bytecode_and_what_it_uses():
    cell = (
        "import numpy as np\nTABLE = np.array([{}])\ndef helper(): return {}\n"
        "class Cell:\n rate = {}\n def act(self): return helper() + TABLE[0] + {}"
    )

    def digest(*values):
        namespace = {"__name__": "a_notebook"}
        exec(cell.format(*values), namespace)
        return fingerprint(namespace["Cell"])

    assert digest(0, 0, 0, 0) == digest(0, 0, 0, 0)
    assert len({digest(0, 0, 0, 0), *(digest(*row) for row in np.eye(4, dtype=int))}) == 5
    opaque = (value for value in ())
    assert fingerprint(opaque) != fingerprint(opaque)


@pytest.mark.slow
def test_every_zoo_policy_is_recognised_in_another_process():
    code = (
        "from evaluation.store.identity import policy_identity\n"
        "from policies import make_policy, policy_names\n"
        "print(*(policy_identity(make_policy(name)).key for name in policy_names()))"
    )
    theirs = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    evaluate(policy_names()[:3], **SMALL)  # compiling must change nothing
    assert theirs == [policy_identity(make_policy(name)).key for name in policy_names()]
    assert len(set(theirs)) == len(theirs)


JOB = ("--policy", "fed-ucb-ue", "--runs", "800", "--workers", "1")


def stored_runs(folder):
    try:
        with closing(sqlite3.connect(f"file:{folder}/results.sqlite?mode=ro", uri=True)) as store:
            return store.execute("SELECT count(*) FROM runs").fetchone()[0]
    except sqlite3.Error:
        return 0


def accept_ctrl_c():
    """Restore the default for SIGINT, which a CI shell may ignore."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start_job(folder, job=JOB):
    process = subprocess.Popen(
        [FMAB, "run", *job, "--out", folder],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=None if IS_WINDOWS else accept_ctrl_c,
    )
    while not stored_runs(folder):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


def assert_resumes(folder, played):
    kept = len(load(folder).runs())
    assert 0 < kept < 800 and "partial" in load(folder).notes[0]
    resumed = evaluate("fed-ucb-ue", runs=800, out=folder)
    assert len(played) == 800 - kept
    assert_same(resumed, evaluate("fed-ucb-ue", runs=800))


def kill_with_children(process):
    """Kill a job and all that it started. On Windows, `fmab` only launches the real process."""
    family = [psutil.Process(process.pid)]
    family += family[0].children(recursive=True)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.communicate()


@pytest.mark.slow
@not_on_windows("there is no SIGINT to send")
def test_an_interrupted_job_resumes_exactly(tmp_path, played):
    process = start_job(tmp_path)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    assert_resumes(tmp_path, played)


@pytest.mark.slow
def test_a_killed_job_resumes_exactly(tmp_path, played):
    kill_with_children(start_job(tmp_path))
    assert_resumes(tmp_path, played)


@pytest.mark.slow
@not_on_windows("a process cannot be given a limit on the size of its files")
def test_a_full_disk_is_explained_and_resumed(tmp_path, played):
    import resource

    evaluate("fed-ucb-ue", runs=1), played.clear()  # so that no compiled code is left to save
    done = subprocess.run(
        [FMAB, "run", *JOB, "--out", tmp_path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)),
    )
    assert done.returncode == 2 and "disk space" in done.stderr and "Traceback" not in done.stderr
    assert_resumes(tmp_path, played)


LONG_JOB = ("--policy", f"{ROOT}/examples/greedy.py:EpsilonGreedy", "--runs", "5000")


@pytest.mark.slow
def test_a_second_writer_is_refused_and_a_reader_is_not(tmp_path):
    process = start_job(tmp_path, (*LONG_JOB, "--workers", "1"))
    try:
        with pytest.raises(ValueError, match="another process is writing"):
            evaluate("greedy", out=tmp_path, **SMALL)
        assert len(load(tmp_path).runs()) > 0
    finally:
        kill_with_children(process)


@pytest.mark.slow
@not_on_windows("workers do not watch their parent there")
def test_workers_die_with_their_parent(tmp_path):
    process = start_job(tmp_path, (*LONG_JOB, "--workers", "2"))
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.communicate(timeout=60)  # the pipe closes only when every worker has gone
    assert len(workers) >= 2


def run_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as store, store:
            store.execute(statement)

    return damage


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(b"not a database" * 99), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (
            lambda path: path.write_bytes(
                path.read_bytes().replace(b'"horizon": 50', b'"horizon": 51')
            ),
            "checksum",
        ),
        (run_sql("UPDATE runs SET data = x'00' WHERE seed = 1"), "checksum"),
        (run_sql("DROP TABLE runs"), "damaged"),
        (run_sql("PRAGMA user_version = 4"), "newer format"),
    ],
)
def test_a_bad_store_is_explained_and_left_untouched(tmp_path, damage, cause):
    evaluate("greedy", out=tmp_path, **SMALL)
    path = tmp_path / "results.sqlite"
    damage(path)
    before = path.read_bytes()
    for use in (lambda: load(tmp_path), lambda: evaluate("random", out=tmp_path, **SMALL)):
        with pytest.raises(ValueError, match=cause):
            use()
    assert path.read_bytes() == before


@pytest.mark.slow
def test_the_format_1_store_opens_whole(tmp_path):
    """tests/data/format-1 was written by the first release, and must never be regenerated."""
    shutil.copy(ROOT / "tests/data/format-1/results.sqlite", tmp_path)
    board = load(tmp_path, superseded=True)
    for table in ("runs", "curves"):
        expected = pd.read_csv(ROOT / f"tests/data/format-1/{table}.csv")
        pd.testing.assert_frame_equal(getattr(board, table)()[expected.columns], expected)
    assert board.settings()["linear,gap=0.3"]["source_params"]["gap"] == 0.3
    assert "loyalty card" in board.report(tmp_path).read_text("utf-8")
    evaluate("random", out=tmp_path, **SMALL)
    assert len(load(tmp_path, superseded=True).runs()) == len(board.runs()) + 4


def test_a_released_store_resumes(tmp_path, played):
    shutil.copy(ROOT / "tests/data/released-keys/results.sqlite", tmp_path)
    policies = ["greedy", "pf-ucb,enhanced=true", "fed-ucb-ue,confidence_scale=0.5"]
    board = evaluate(policies, out=tmp_path, **SMALL | {"runs": 5})
    # PF-UCB's counts have been corrected since, so its old runs are kept but not reused.
    assert set(played) == {(p, 4) for p in policies} | {(policies[1], run) for run in range(4)}
    assert len(load(tmp_path, superseded=True).runs()) == 15 + 4
    pd.testing.assert_frame_equal(*(each.summary() for each in (load(tmp_path), board)))
    never_stored = ["uplink_bits", "downlink_bits", "best_arm_found", "uploads"]
    never_stored += ["simple_regret", "simple_regret_low", "simple_regret_high"]
    assert_same(board, evaluate(policies, **SMALL | {"runs": 5}), apart_from=never_stored)


class ReadsAFile(Follower):
    def __init__(self, path, from_round=0):
        self.path, self.from_round = path, from_round

    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        self.arm = int(self.path.read_text())

    def act(self, obs, info):
        return np.full(3, self.arm * (obs["time"][0] >= self.from_round))


@pytest.mark.parametrize("from_round", [0, 49])
def test_a_change_that_no_digest_sees_is_found_by_replay(tmp_path, played, from_round):
    def board(arm):
        (tmp_path / "arm").write_text(arm)
        return evaluate({"mine": ReadsAFile(tmp_path / "arm", from_round)}, out=tmp_path, **SMALL)

    first = board("0")
    assert not board("0").notes and len(played) == 4
    with pytest.warns(UserWarning, match="superseded: a replay of seed"):
        second = board("1")
    assert len(played) == 8 and "superseded" in second.notes[0]
    assert (second.runs()["regret"] != first.runs()["regret"]).all()
    assert_same(load(tmp_path), second)
    assert len(load(tmp_path, superseded=True).runs()) == 8
    with pytest.warns(UserWarning, match="superseded"):
        assert_same(board("0"), first)
    assert len(played) == 8


def test_replays_are_whole_runs_however_slow_the_machine(tmp_path, played, monkeypatch):
    before = evaluate(Follower, out=tmp_path, **SMALL | {"runs": 1})
    hours = itertools.count(step=3600.0)
    monkeypatch.setattr("time.monotonic", lambda: next(hours))
    rounds = []
    real = Simulation.step
    monkeypatch.setattr(Simulation, "step", lambda *given: rounds.append(1) or real(*given))
    assert_same(evaluate(Follower, out=tmp_path, **SMALL | {"runs": 1}), before)
    assert (len(rounds), len(played)) == (SMALL["horizon"], 1)


EDITS = {
    "a folder with no __init__.py": ("import loose.inner", "loose.inner.f()", "loose/inner.py"),
    "the same, imported late": ("", "import loose.inner", "loose/inner.py"),
    "a late import's import": ("", "import outer", "inner.py"),
    "an installed package": ("import lib", "lib.f()", "site-packages/lib/__init__.py"),
    "the same, imported late too": ("", "import lib", "site-packages/lib/__init__.py"),
}


@pytest.mark.parametrize("case", EDITS)
def test_an_edit_to_an_imported_file_changes_the_digest(case, tmp_path, monkeypatch):
    top, body, edited = EDITS[case]
    (tmp_path / edited).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "outer.py").write_text("import inner")

    def digest(value):
        (tmp_path / edited).write_text(f"def f(): return {value}")
        with monkeypatch.context() as patch:
            patch.syspath_prepend(tmp_path), patch.syspath_prepend(tmp_path / "site-packages")
            namespace = {"__name__": "a_notebook"}
            exec(f"{top}\ndef act(): {body}", namespace)
            found = fingerprint(namespace["act"])
        for name in ("loose", "loose.inner", "lib"):
            sys.modules.pop(name, None)
        return found

    assert digest(1) == digest(1) != digest(20)


@pytest.mark.parametrize(
    "cell",
    [
        "import typing\nclass T(typing.NamedTuple):\n x: int\n def f(self): return {}\nit = T(1)",
        "class T(dict):\n def f(self): return {}\nit = T()",
        "import enum\nclass T(enum.IntEnum):\n A = 1\n def f(self): return {}\nit = T.A",
        "import collections\nit = collections.defaultdict(lambda: {})",
        "it = dict(a={}).get",
        "def it(): pass\nit.rate = {}",
        "class M(type):\n def f(cls): return {}\nclass it(metaclass=M): pass",
        "class it:\n x: int = {}\n def f(self, y: int) -> int: return super().f(y)",
    ],
)
def test_an_edit_to_a_cell_changes_the_digest(cell):
    def digest(value):
        namespace = {"__name__": "a_notebook"}
        exec(cell.format(value), namespace)
        return fingerprint(namespace["it"])

    assert digest(1) == digest(1) != digest(2)


def refusing(code):
    def lock(*_):
        raise OSError(code, os.strerror(code))

    return lock


@not_on_windows("there is no flock")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_with_no_locks_is_refused_and_keeps_its_runs(tmp_path, monkeypatch, code):
    before = evaluate("greedy", out=tmp_path, **SMALL)
    monkeypatch.setattr("fcntl.flock", refusing(code))
    with pytest.raises(ValueError, match="has no locks, so use a folder on a local disk"):
        evaluate("random", out=tmp_path, **SMALL)
    assert_same(load(tmp_path), before)


@not_on_windows("a file name cannot hold a colon or a question mark")
def test_a_stores_path_is_not_read_as_a_uri(tmp_path):
    folder = tmp_path / "file:50%41 #1?mode=memory"
    assert_same(evaluate("greedy", out=folder, **SMALL), load(folder))
    assert [*tmp_path.rglob("*.sqlite")] == [folder / "results.sqlite"]
