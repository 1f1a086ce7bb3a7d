"""The harness runs the user's policy as it was given."""

import functools
import pickle

import numba
import pytest

from evaluation import evaluate, sweep
from fmab_gym._jit.pickling import dumps
from helpers import Fixed
from policies import Agent

TINY = {"means": [[3, 2, 0]], "horizon": 10, "runs": 2}


@numba.njit("int64(float64)")
def declared(x):
    return x


@numba.njit(locals={"y": numba.int64})
def with_locals(x):
    y = x
    return y


@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1


class Helped(Agent):
    @functools.cached_property
    def six(self):
        return factorial(3)

    def act(self, obs, info):
        return int(10 * (declared(0.9) + with_locals(0.9)) + self.six - 5)


@pytest.mark.slow
def test_helpers_keep_their_signatures_locals_and_caches_here_and_in_workers():
    options = TINY | {"horizon": 16_000}
    for workers in (1, 2):
        assert evaluate(Helped, workers=workers, **options).summary()["regret"][0] == 16_000
    assert declared(2.7) == pickle.loads(dumps(declared))(2.7) == 2


class Offset(Agent):
    offset = 0

    def __init__(self, arm=0):
        self.arm, self.arms = arm, [arm]

    def act(self, obs, info):
        return self.arms[0] + self.offset


class OffsetTeam(Fixed):
    def act(self, obs, info):
        return super().act(obs, info) + self.offset


@pytest.mark.parametrize("kind", [Offset, OffsetTeam])
def test_a_sweep_keeps_what_was_set_on_the_policy(kind):
    policy = kind()
    policy.offset = 1
    assert sweep(policy, param="arm", values=[0, 1], **TINY).table["regret"].tolist() == [10, 30]


def test_a_sweep_refuses_to_rebuild_what_was_set():
    agent = Offset()
    agent.arms = [2]
    with pytest.raises(ValueError, match=r"self\.arms is not what its constructor gives"):
        sweep(agent, param="arm", values=[0, 1], **TINY)


@pytest.mark.filterwarnings("ignore:the stored runs")
def test_a_stored_measure_is_replayed(tmp_path, played):
    path = str(tmp_path / "setting")

    def measure(run):
        with open(path) as file:  # noqa: PTH123
            return float(file.read())

    found = []
    for text in ("1", "2", "2", "nan", "nan"):
        (tmp_path / "setting").write_text(text)
        board = evaluate(Fixed, out=tmp_path, measures={"m": measure}, **TINY)
        found.append(str(board.summary()["m"][0]))
    assert found == ["1.0", "2.0", "2.0", "nan", "nan"] and len(played) == 3 * 2
