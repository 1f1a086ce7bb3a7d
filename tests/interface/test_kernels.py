"""The public kernels refuse bad arguments, and edited kernels are compiled again."""

import numpy as np
import pytest

from evaluation import evaluate
from helpers import NOTEBOOK_KERNEL, play
from policies import CompiledPolicy
from policies.kernels import (
    argmax,
    kernel,
    shared_argmax,
    shared_normal,
    shared_uniform,
    uniform,
)

MISTAKES = [
    "agent must be from 0",
    "agent must be from 0",
    "slot must be",
    "slot must be",
    "only NaN",
    "only NaN",
]


@kernel
def make_mistake(number, view, actions):
    if number == 0:
        uniform(view, 4)
    elif number == 1:
        argmax(view, -1, view.means[0])
    elif number == 2:
        shared_uniform(view, -1)
    elif number == 3:
        shared_normal(view, 0.5)
    elif number == 4:
        argmax(view, 0, np.zeros(0))
    else:
        shared_argmax(view, np.full(3, np.nan))


class Team(CompiledPolicy):
    communication = "central"

    def __init__(self, state):
        self.state = state

    def initial_state(self):
        return self.state


class Mistaken(Team):
    choose = make_mistake


@pytest.mark.parametrize(("number", "cause"), list(enumerate(MISTAKES)))
def test_bad_arguments_are_named(number, cause):
    with pytest.raises(ValueError, match=cause):
        play(Mistaken(number), n_agents=4, n_arms=3, horizon=1)


@pytest.mark.parametrize("name", ["Compiled", "Plain"])
def test_redefining_what_a_kernel_uses_runs_the_new_code(name, tmp_path):
    cells = {"__name__": "a_notebook"}

    def regret_after(cell):
        exec(cell, cells)
        board = evaluate(cells[name], means=[[3, 2, 1, 0]], horizon=10, runs=1, out=tmp_path)
        return board.runs()["regret"][0]

    assert regret_after(NOTEBOOK_KERNEL) == 0
    assert regret_after("@kernel\ndef inner(): return 1 + TABLE[0]") == 10
    assert regret_after("TABLE[0] = 2") == 30
