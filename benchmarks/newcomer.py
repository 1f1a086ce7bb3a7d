"""From a policy to its place on the leaderboard. Run `python benchmarks/newcomer.py [NAME...]`."""

import tempfile
from pathlib import Path

from timing import FMAB, command, median, run_chosen, seconds, show

AGENT = f"{Path(__file__).with_name('numpy_agent.py')}:Tunable"


def leaderboard() -> None:
    with tempfile.TemporaryDirectory() as cache:
        printing = command(FMAB, "leaderboard", NUMBA_CACHE_DIR=cache)
        show("fmab leaderboard, seconds", median(lambda: seconds(printing)), most=3)


def entry() -> None:
    """Tune a compiled agent on the server track, from a cold cache to its report."""
    with tempfile.TemporaryDirectory() as folder:
        flags = "--suite", "tuned-v1", "--track", "server", "--policy", AGENT, "--workers", "2"
        tuning = command(FMAB, "tune", *flags, "--out", f"{folder}/mine", NUMBA_CACHE_DIR=folder)
        show("fmab tune on the server track, seconds", seconds(tuning), most=300)


if __name__ == "__main__":
    run_chosen({part.__name__: part for part in (leaderboard, entry)})
