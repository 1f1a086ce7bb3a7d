"""From an edit to a board. Run `python benchmarks/waiting.py [NAME...]` in a git checkout."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import median, run_chosen, seconds, show, time_ratio

ROOT = Path(__file__).parents[1]
RELEASE = "e35b292"
DEMO = ("--scenario", "model1", "--scenario", "model2", "--out", "results")


def run_seconds(root: Path, cache: str | None, *flags: object, setup: str = "") -> float:
    """Time `fmab run` from the packages in `root`, after the Python code in `setup`.

    With no cache it starts cold.
    """
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"PYTHONPATH": str(root), "NUMBA_CACHE_DIR": cache or folder}
        code = f"{setup}\nfrom evaluation.cli.main import main; main()"
        words = [sys.executable, "-c", code, "run", *map(str, flags)]
        return seconds(
            partial(subprocess.run, words, check=True, capture_output=True, env=env, cwd=folder)
        )


def demo() -> None:
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as cache:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", old], input=archive, check=True)
        cold: list[float] = []

        def ratio() -> float:
            cold.append(run_seconds(ROOT, None, *DEMO))
            return cold[-1] / run_seconds(Path(old), None, *DEMO)

        show(f"the cold demo's time over {RELEASE}'s", median(ratio, 3), most=0.6)
        show("the cold demo, seconds", sorted(cold[1:])[1])
        show("the warm demo, seconds", median(partial(run_seconds, ROOT, cache, *DEMO), 3))


def own_file() -> None:
    """A user's copy of a zoo policy, so that the runs themselves take as long."""
    with tempfile.TemporaryDirectory() as cache:
        path, source = Path(cache, "mine.py"), (ROOT / "policies/zoo/fed1_ucb.py").read_text()
        zoo, own = (
            partial(run_seconds, ROOT, cache, "--policy", spec)
            for spec in ("fed1-ucb", f"{path}:Fed1UCB")
        )

        def after_an_edit() -> float:
            path.write_text("\n" + path.read_text())
            return own()

        path.write_text(source)
        show("fmab run of a user's file after an edit, seconds", median(after_an_edit, 3))
        show("the same unchanged, over a cached zoo policy's", time_ratio(own, zoo), most=1.3)


def stock_numba() -> None:
    """Time the demo as it runs on a release of numba that our patches were not tested with."""
    setup = "import numba; numba.__version__ = '0.99.0'"
    show("the demo without the patches, seconds", run_seconds(ROOT, None, *DEMO, setup=setup))
    show("the cold demo with them, seconds", run_seconds(ROOT, None, *DEMO))


if __name__ == "__main__":
    run_chosen({part.__name__: part for part in (demo, own_file, stock_numba)})
