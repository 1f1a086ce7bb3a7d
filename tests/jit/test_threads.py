"""An error in compiled code leaves no thread running, since one could abort Python as it exits."""

import threading

import pytest

from evaluation import evaluate, trace
from fmab_gym import FMABError
from policies import Agent, check_policy


class OutOfBounds(Agent):
    compiled = True

    def __init__(self, round_=0):
        self.round = round_

    def act(self, obs, info):
        return int(obs["means"][99] > 0) if obs["time"] == self.round else 0


class Refused(Agent):
    compiled = True

    def act(self, obs, info):
        return obs["means"][0.5]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("policy", [OutOfBounds(), OutOfBounds(200_000), Refused()])
def test_evaluate_leaves_no_thread(policy, workers):
    before = set(threading.enumerate())
    with pytest.raises(FMABError, match=r"out of bounds|cannot be compiled"):
        evaluate(policy, n_agents=3, horizon=300_000, runs=20, workers=workers)
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("call", [trace, check_policy])
def test_nor_does_a_single_run(call):
    before = set(threading.enumerate())
    with pytest.raises(FMABError, match="out of bounds"):
        call(OutOfBounds(), n_agents=3, horizon=50)
    assert set(threading.enumerate()) <= before
