"""Compiled code gives plain Python's result, or an error that names the line."""

import inspect
import math

import numpy as np
import pytest

from evaluation import evaluate
from helpers import plain_form, play
from policies import Agent, PerAgentPolicy, Server
from policies.kernels import kernel


class Clock:
    def __init__(self):
        self.time = 0


class Schedule:
    def __init__(self, clock):
        self.clock = clock

    def now(self):
        return self.clock.time


class Tricky(Agent):
    communication, compiled = "none", True
    out = np.zeros((2, 11))

    def reset(self):
        self.phase, self.clock = 3, Clock()
        self.schedule = Schedule(self.clock)
        self.table, self.column = np.zeros((3, 3)), np.zeros(3)
        self.weights, self.either = np.zeros(4), np.zeros(4)
        self.ones, self.rows = np.ones(5), np.arange(1.0, 7).reshape(3, 2)
        self.ties = (np.arange(30) == 5) * 1.0
        self.grid = np.zeros((2, 2))
        self.part = self.grid[:, 0] if self.index else self.grid[0]

    def act(self, obs, info):
        out = self.out[self.index]
        out[0], out[1] = 2**-self.phase, self.problem.horizon**-2
        self.clock.time += 7
        out[2] = self.schedule.now()
        self.column = self.table[:, 1]
        self.table[2, 1] = 4
        out[3] = self.column[2]
        self.either = self.weights if self.index == 0 else obs["means"]
        self.weights[0] = 5
        out[4] = self.either[0]
        self.either[1] = 99  # which must not reach the observation
        out[5] = obs["means"][1] if self.index == 0 else 0
        self.ones[1:] += self.ones[:-1]
        self.rows -= self.rows[0]
        out[6], out[7] = self.ones[4], self.rows[2, 0]
        np.add(self.ones[1:], self.ones[:-1], self.ones[1:])
        self.grid[1, 0] = 6
        out[8], out[9], out[10] = self.ones[4], self.part[1], np.argsort(self.ties)[3]
        return 0


@pytest.mark.slow
def test_powers_views_and_shared_objects():
    def outcome(agent_class):
        Tricky.out[:] = 0
        _, env, _ = play(PerAgentPolicy(agent_class), means=[[1, 2, 3, 4]] * 2, noise=0, horizon=1)
        return Tricky.out.tolist(), env._observe()[0]["means"].tolist()

    rows, means = outcome(Tricky)
    assert (rows, means) == outcome(plain_form(Tricky))
    assert rows[0][:10] == [0.125, 1, 7, 4, 5, 2, 2, 4, 4, 0] and rows[1][9] == 6


class Overflows(Agent):
    communication, compiled = "none", True

    def __init__(self, case):
        self.case, self.zero, self.large = case, 0, 2**62

    def act(self, obs, info):
        case, zero, large = self.case, self.zero, self.large
        if case == 0:
            return self.problem.horizon**5
        if case == 1:
            return 7 // zero
        if case == 2:
            return 7 % zero
        if case == 3:
            return 2 ** (zero - 1)
        if case == 4:
            return large + large
        if case == 5:
            return -large - large - 1
        if case == 6:
            return large * 4
        if case == 7:
            return large << 1
        if case == 8:
            return math.ceil(large * 4.0)
        return divmod(large, zero)[0]


@pytest.mark.parametrize(
    ("case", "cause"),
    list(enumerate(["64 bits", *["by zero"] * 2, "2.0 ", *["64 bits"] * 5, "by zero"])),
)
def test_what_an_integer_cannot_hold_is_an_error_with_its_line(case, cause):
    lines, first = inspect.getsourcelines(Overflows.act)
    line = [first + number for number, text in enumerate(lines) if "return" in text][case]
    with pytest.raises(ValueError, match=f"test_compiled_meaning.py, line {line}: .*{cause}"):
        evaluate(Overflows(case), n_agents=1, runs=1)


def test_a_kernel_is_held_to_the_same():
    @kernel
    def threshold(phase, horizon):
        return 2**-phase / horizon**5

    assert threshold(3, 10) == 0.125 / 10**5
    with pytest.raises(OverflowError, match=r"line \d+: .*64 bits"):
        threshold(3, 10**4)


def test_what_is_set_on_an_agent_after_it_is_made_counts():
    class Hub(Server):
        pass

    class Stubborn(Agent):
        def __init__(self, arm=0):
            self.arm = arm

        def make_server(self):
            return Hub()

        def act(self, obs, info):
            return self.arm + self.offset

    agent = Stubborn()
    agent.arm, agent.offset, agent.communication = 1, 1, "server"
    row = evaluate(agent, means=[[3, 2, 0]], horizon=10, runs=1).runs().iloc[0]
    assert (row["regret"], row["messages"]) == (30, 0)


def test_an_array_is_computed_where_its_line_stands():
    @kernel
    def spoil(values):
        values[0] = 100
        return 1.0

    def changed_meanwhile(a, b):
        kept, fused = a + 1, a * 2
        twice = fused + fused
        a[1] = -5
        total = kept + twice
        later = a + 3
        chained = (later + 1) * spoil(a)
        either = (a > 0) + (b > 0)
        return total, chained, either * 1.0

    compiled, plain = (
        f(np.ones(2), np.ones(2)) for f in (kernel(changed_meanwhile), changed_meanwhile)
    )
    np.testing.assert_equal(compiled, plain)


@pytest.mark.slow
def test_a_number_takes_no_type_from_what_it_only_came_with():
    def mixed(small, single):
        table = {0: 0.1}
        total = max(table.values()) * 3 + single.itemsize // 3
        for little, large in zip(small, {300: 1}):  # noqa: B905
            total += large * 2 + (int(little) - 2)
        for position, value in enumerate(table.values()):
            total += value * 3 + position
        pair = single[0], 1 / 3
        return total + pair[1] * 0.7

    arrays = np.ones(1, np.uint8), np.ones(1, np.float32)
    assert kernel(mixed)(*arrays) == mixed(*arrays)
