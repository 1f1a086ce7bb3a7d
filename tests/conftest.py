import gc
import os
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from evaluation.cli.main import run_command
from evaluation.store.cache import RunCache
from fmab_gym.problem.scenarios import SCENARIOS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# The tests run in several processes, in which torch's threads would only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(100_000)  # as the command does: numba makes millions of objects


@pytest.fixture(autouse=True)
def forget_registered_scenarios():
    built_in = dict(SCENARIOS)
    yield
    SCENARIOS.clear()
    SCENARIOS.update(built_in)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capfd.readouterr()
        status = run_command([str(word) for word in words])
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture
def played(monkeypatch):
    """The (policy, seed) pairs that are really computed for a board, replays apart."""
    pairs = []
    real = RunCache.keep

    def spy(cache, planned, entry, runs):
        pairs.extend((planned.label, run.seed) for run in runs)
        return real(cache, planned, entry, runs)

    monkeypatch.setattr(RunCache, "keep", spy)
    return pairs
