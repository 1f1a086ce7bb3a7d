from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from evaluation.cli.main import run_command

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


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
