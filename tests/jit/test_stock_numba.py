"""On a release of numba that was not tested, our patches are left out and the results stay."""

import subprocess
import sys

import numba
import pytest

from fmab_gym._jit.compiler import IS_PATCHED

SCRIPT = """
import sys
import numba
import numpy as np
numba.__version__ = sys.argv[1]
from evaluation import evaluate
from policies import Agent
class Mine(Agent):
    compiled = True
    def act(self, obs, info):
        is_high = obs["means"] >= np.percentile(obs["means"], 50)
        return self.argmax(is_high + self.rng.gumbel(size=self.problem.n_arms))
board = evaluate([Mine, "fed1-ucb"], n_agents=3, horizon=300, loss=0.1, runs=2, workers=2)
print(board.runs()["regret"].tolist(), [entry.ranked for entry in board.entries])
print("fmab_gym._jit.numba_internals" in sys.modules)
"""


def run_as_release(release):
    words = [sys.executable, "-W", "ignore", "-c", SCRIPT, release]
    return subprocess.check_output(words, text=True).splitlines()


@pytest.mark.slow
@pytest.mark.skipif(not IS_PATCHED, reason="all tests run without the patches on this numba")
def test_an_unknown_release_gets_no_patches_and_gives_the_same_results():
    board, has_patches = run_as_release(numba.__version__)
    assert has_patches == "True" and board.endswith("[True, True]")
    assert run_as_release("0.99.0") == [board, "False"]
