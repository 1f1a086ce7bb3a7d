import os
import re
import subprocess
import sys
import types
import uuid

import numba
import pytest
from numba.core.codegen import JITCPUCodegen

from fmab_gym._jit.classes import layout_of
from fmab_gym._jit.numba_internals import DiskCache
from fmab_gym._utils.user_modules import load_attribute
from helpers import ROOT, copy_packages, not_on_windows, run_in_copy

DRAW = (
    "from policies.interface.draws import uniform_in as f; print(f(1, 2), len(f.stats.cache_hits))"
)


def run_copy(folder, **variables):
    value, cache_hits = run_in_copy(folder, DRAW, **variables)
    return float(value), cache_hits == "1"


@pytest.mark.slow
def test_editing_a_callee_in_another_package_recompiles_its_callers(tmp_path):
    copy_packages(tmp_path)
    value, cached = run_copy(tmp_path)
    assert not cached and run_copy(tmp_path) == (value, True)
    streams = tmp_path / "fmab_gym/streams.py"
    streams.write_text(streams.read_text("utf-8").replace("* 2.0**-53", "* 2.0**-54"))
    assert run_copy(tmp_path) == (value / 2, False)


@pytest.mark.slow
@not_on_windows("no environment variable moves the user's cache folder there")
def test_it_works_with_no_writable_cache_folder(tmp_path):
    copy_packages(tmp_path)
    for folder in [path for path in tmp_path.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()  # a file in the way stops even root
    blocked = str(tmp_path / "policies/__pycache__")
    first, second = (run_copy(tmp_path, HOME=blocked, XDG_CACHE_HOME=blocked) for _ in range(2))
    assert first == second and not second[1]


def test_a_damaged_or_foreign_cache_costs_only_a_compile(tmp_path, monkeypatch):
    def square(number):
        return number * number

    def is_hit():
        function = numba.njit(square)
        function._cache = DiskCache(square, "sources")
        assert function(3) == 9
        return bool(function.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert (is_hit(), is_hit()) == (False, True)
    (path,) = tmp_path.rglob("*.nbc")
    whole, half = path.read_bytes(), path.stat().st_size // 2
    for damaged in (b"", whole[:half], whole[:half] + bytes(64) + whole[half + 64 :]):
        path.write_bytes(damaged)
        assert (is_hit(), is_hit()) == (False, True)
    monkeypatch.setattr(numba, "__version__", "99")
    assert not is_hit()
    monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda _: ("another processor",))
    assert not is_hit()


@pytest.mark.slow
def test_the_build_digest_ignores_line_ends(tmp_path):
    copy_packages(tmp_path)
    for path in tmp_path.rglob("*.py"):
        path.write_bytes(b"".join(line + b"\r\n" for line in path.read_bytes().splitlines()))
    code = "from evaluation.run.shipping import build; print(build())"
    digests = [
        subprocess.check_output([sys.executable, "-c", code], cwd=at) for at in (tmp_path, ROOT)
    ]
    assert digests[0] == digests[1]


COUNT_COMPILES = """
from numba.core import event
from evaluation import evaluate
with event.install_recorder("numba:compile") as recorder:
    for options in ({}, {"loss": 0.1}):
        board = evaluate(["fed-ucb-ue", "fed1-ucb"], n_agents=3, horizon=200, runs=1, **options)
        print(board.runs()["regret"].tolist())
print(len(recorder.buffer))
"""


def run_zoo(**variables):
    words = [sys.executable, "-W", "ignore", "-c", COUNT_COMPILES]
    return subprocess.check_output(words, env=os.environ | variables, text=True).splitlines()


@pytest.mark.slow
def test_a_second_process_compiles_nothing_and_no_jit_gives_the_same(tmp_path):
    first = run_zoo(NUMBA_CACHE_DIR=str(tmp_path))
    second = run_zoo(NUMBA_CACHE_DIR=str(tmp_path))
    assert second == [*first[:-1], "0"] == run_zoo(NUMBA_DISABLE_JIT="1")


MINE = """
import numpy as np
from numba import njit
import tables
from policies import Agent
OFFSETS = np.array([0, 0])
@njit("int64(float64)")
def rounded(value): return value
def helper(arm=0): return arm + OFFSETS[1] + tables.ARM + rounded(0.5)
class Base(Agent):
    compiled, communication, side = True, "none", "left"
    def act(self, obs, info): return helper() + (self.side == "right")
class Mine(Base):
    def act(self, obs, info): return super().act(obs, info) + 0
"""


def digest_of(folder, source, table="ARM = 0"):
    sys.modules["tables"] = tables = types.ModuleType("tables")
    exec(table, vars(tables))
    (folder / "mine.py").write_text(source)
    agent = load_attribute(str(folder / "mine.py"), "Mine")()
    del sys.modules["tables"]
    return layout_of(agent, "act").digest


@pytest.mark.slow
def test_any_edit_to_what_a_class_reaches_changes_its_key_and_no_other_does(tmp_path):
    edits = [
        ("[0, 0]", "[0, 1]"),
        ("arm=0", "arm=1"),
        ("int64(", "float64("),
        ("return value", "return 2 * value"),
        ('"left"', '"right"'),
        ("helper() +", "helper() -"),
        (") + 0", ") + 1"),
        ("class Base", "\nclass Base"),  # which moves the lines that errors name
    ]
    keys = [digest_of(tmp_path, MINE.replace(*edit)) for edit in edits]
    keys += [digest_of(tmp_path, MINE + "#", "ARM = 1"), same := digest_of(tmp_path, MINE)]
    assert len(set(keys)) == len(keys)
    assert digest_of(tmp_path, MINE + "class Other(Base): pass") == same


TWO_CLASSES = """
from policies import Agent
class First(Agent):
    compiled, communication = True, "none"
    def act(self, obs, info): return 0
class Second(First):
    def act(self, obs, info): return 1
"""
BOARD_AND_COMPILES = """
from numba.core import event
from evaluation import evaluate
with event.install_recorder("numba:compile") as recorder:
    specs = ["mine.py:First", "mine.py:Second"]
    board = evaluate(specs, means=[[3, 2, 0]], horizon=10, runs=1, workers=2, progress=True)
names = {each.data["dispatcher"].py_func.__qualname__.split("_")[0] for _, each in recorder.buffer}
print(*board.runs()["regret"], *sorted(names & {"First", "Second"}))
"""


@pytest.mark.slow
def test_users_classes_compile_side_by_side_and_once(tmp_path):
    def run(source):
        (tmp_path / "mine.py").write_text(source)
        words = [sys.executable, "-c", BOARD_AND_COMPILES]
        env = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "150"}
        done = subprocess.run(words, cwd=tmp_path, env=env, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip(), done.stderr

    mark = uuid.uuid4().hex  # new to the cache, in which the runtime's kernels may be
    source = TWO_CLASSES.replace(": return", f": {mark!r}; return")
    board, bar = run(source)
    assert board == "0.0 10.0 First" and re.search(r"compiling [^;\n]*Second", bar)
    assert run(source.replace("return 1", "return 2"))[0] == "0.0 30.0 Second"
    assert run(source + "# no change to either")[0] == "0.0 10.0"


CALLS_NUMPY = """
import numpy as np
from evaluation import evaluate
from policies import Agent
class Mine(Agent):
    compiled = True
    def act(self, obs, info):
        is_high = obs["means"] >= np.percentile(obs["means"], 75)
        return self.argmax(is_high * self.rng.beta(0.01, 1, self.problem.n_arms))
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    print(evaluate(Mine, n_agents=2, horizon=50, runs=2, workers=1).runs()["regret"].tolist())
print(len(recorder.buffer))
"""


@pytest.mark.slow
def test_cached_code_still_reaches_numpy(tmp_path):
    (tmp_path / "mine.py").write_text(CALLS_NUMPY)
    first, second = (
        subprocess.check_output([sys.executable, "mine.py"], cwd=tmp_path, text=True).splitlines()
        for _ in range(2)
    )
    assert second == [first[0], "0"]
