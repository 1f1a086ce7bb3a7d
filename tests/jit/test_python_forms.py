"""The ways of writing Python that the manual says compile, and the refusals of others."""

import enum
import math
import re
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

from evaluation import evaluate
from fmab_gym import FMABError
from helpers import not_on_windows, plain_form, play, results
from policies import EVERYONE, Agent, PerAgentPolicy, toolkit

OPTIONS = {"n_agents": 3, "n_arms": 4, "horizon": 60}

bonuses = types.ModuleType("bonuses")
bonuses.SCALE = 0.5
exec("def width(counts): return SCALE * counts ** -0.5", vars(bonuses))


def assert_like_plain_python(agent_class, **options):
    compiled, plain = (results(each, **options) for each in (agent_class, plain_form(agent_class)))
    np.testing.assert_equal(compiled, plain)


def count_call(agent):
    agent.calls += 1


def is_even(number):
    if number == 0:
        return True
    return is_odd(number - 1)


def is_odd(number):
    if number == 0:
        return False
    return is_even(number - 1)


def triangular(number):
    return 0 if number == 0 else number + triangular(number - 1)


def agent_with_functions(rule):
    class Functional(Agent):
        compiled = True

        def __init__(self):
            self.note = count_call
            self.root = np.sqrt
            self.logarithm = math.log

        def reset(self):
            weight = 1 / self.problem.n_agents
            self.weigh = lambda values: weight * values  # Each agent makes its own.
            self.calls = 0

        @staticmethod
        def halve(values):
            return values / 2

        def act(self, obs, info):
            self.note(self)
            counts = obs["counts"]
            self.record("static", self.halve(3.0) + Functional.halve(self.calls))
            self.record("held", self.root(self.weigh(self.logarithm(self.calls))))
            self.record("ours", toolkit.has_reached(counts * 0 + 3, counts))
            self.record("recursive", is_even(self.calls) + triangular(3))
            self.record("named", getattr(self, "index") + hasattr(self, "root"))  # noqa: B009
            return self.argmax(rule(obs["means"]) + bonuses.width(counts))

    return Functional


@pytest.mark.slow
def test_a_function_compiles_however_it_is_reached():
    assert_like_plain_python(agent_with_functions(lambda means: 2 * means), **OPTIONS)


def test_another_function_in_the_closure_or_the_module_is_other_code(monkeypatch):
    def pulls(rule):
        class Ruled(Agent):
            compiled = True

            def act(self, obs, info):
                return rule() + int(bonuses.width(1.0))

        return play(PerAgentPolicy(Ruled), means=[[1, 2, 3]], horizon=1)[0].item()

    assert (pulls(lambda: 0), pulls(lambda: 1)) == (0, 1)
    monkeypatch.setitem(sys.modules, "bonuses", bonuses)
    monkeypatch.setattr(bonuses, "SCALE", 1.0)
    assert pulls(lambda: 1) == 2


class Kind(enum.IntEnum):
    HELLO = 1
    MEANS = 7


class Phased(Agent):
    communication, compiled = "neighbours", True

    def reset(self):
        self.phase = "exploré" if self.index else "wait"
        self.kind = Kind.HELLO
        self.heard = 0

    def talk(self, obs):
        self.send(EVERYONE, obs["means"], kind=Kind.MEANS)
        self.send(EVERYONE, kind=self.kind)
        self.kind = Kind.MEANS

    def receive(self, message, obs):
        self.heard += 1 if message.kind == Kind.MEANS else 100

    def act(self, obs, info):
        if obs["time"] > 20:
            self.phase = "利用" if self.index else "exploit"
        self.record("heard", self.heard)
        self.record("letters", len(self.phase))
        return obs["time"] % 4 if self.phase in ("exploré", "利用") else self.argmax(obs["means"])


def test_an_enum_as_a_kind_and_a_string_that_changes():
    assert_like_plain_python(Phased, **OPTIONS)


def test_a_changed_string_is_handed_back_to_python():
    def phases(agent_class):
        _, _, policy = play(PerAgentPolicy(agent_class), **OPTIONS)
        return [agent.phase for agent in policy._federation.__getstate__()["_agents"]]

    assert phases(Phased) == phases(plain_form(Phased)) == ["exploit", "利用", "利用"]


def less_one(values):
    return values - 1


class Counting(Agent):
    """Adds booleans, which Python counts and NumPy joins with `or`."""

    compiled = True

    def __init__(self, limit=1):
        self.limit = limit

    def reset(self):
        self.rounds = 0
        self.small = np.zeros(2, np.uint8)
        self.single = np.full(2, 0.1, np.float32)

    def act(self, obs, info):
        self.rounds += 1
        counts, time = obs["counts"], obs["time"]
        self.record("masks", (0.5 * ((counts > 0) + (counts < 99))).sum())
        self.record("items", (counts[0] > 0) + (counts[1] > 0))
        self.record("observed", (time > 1) + (time > 2))
        self.record("counter", (self.rounds > 1) + (self.rounds > 2))
        self.record("problem", (self.problem.n_arms > self.limit) + (self.index < 9))
        self.record("broadcast", info["broadcast"]["fresh"] + (info["broadcast"]["round"] > 0))
        self.record("draws", (self.uniform(1) < 0.9) + (self.uniform(2) < 0.9))
        self.record("loop", sum([(arm > 0) + (arm > 1) for arm in range(len(counts))]))
        total = sum((self.rounds, 2.0))
        self.record("tuple", (total > 0) + (total > 1))
        self.small = less_one(self.small)
        self.record("wrapped", (self.small + 2)[0])
        either = self.single * 0.3 if self.index else np.zeros(2)
        self.record("single", (self.single[0] == 0.1) + float(either[0]))
        return 0


def test_booleans_and_small_numbers_keep_the_meaning_of_where_they_were_made():
    assert_like_plain_python(Counting, **OPTIONS)


def test_a_sum_of_booleans_whose_origin_is_unknown_is_refused_once_it_matters():
    line = Counting.act.__code__.co_firstlineno + 7
    assert evaluate(Counting(np.int64(9)), runs=1, **OPTIONS).entries[0].ranked
    with pytest.raises(FMABError, match=rf"forms.py, line {line}: .*Python's or NumPy's.*int\(x\)"):
        evaluate([Counting(1), Counting(np.int64(2))], runs=1, **OPTIONS)


class KeepsAView(Agent):
    compiled = True

    def reset(self):
        self.first = np.zeros(self.problem.n_arms)

    def act(self, obs, info):
        if obs["time"] == 0:
            self.first = np.flip(obs["means"]).copy() if self.index else np.flip(obs["means"] * 1)
        np.fill_diagonal(self.first.copy().reshape(2, 2), 0)
        self.record("first", self.first[0])
        return np.argpartition(obs["means"], -3)[-3:][self.index]


@pytest.mark.slow
def test_numpy_is_called_from_an_agent_in_several_threads():
    compiled, plain = (
        evaluate(each, "bernoulli", runs=30, workers=2, **OPTIONS).entries[0]
        for each in (KeepsAView, plain_form(KeepsAView))
    )
    np.testing.assert_equal(compiled.curves, plain.curves)


FAULTY = """
import functools
import numpy as np
from policies import Agent
def keywords(**options): return 0
class Mine(Agent):
    compiled = True
    def twice(self, number): return 2 * number
    def reset(self):
        self.count, self.name, self.bound = 0, "a", self.twice
        self.fixed, self.small = functools.partial(max, 0), np.zeros(2, np.uint8)
        index = self.index; self.own = lambda: index; self.huge = 2**70  # marked
    def act(self, obs, info):
        means = obs["means"]
        {statement}  # used
        return 0
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "mark", "remedy"),
    [
        ("self.bound(1)", "used", "call a plain method by its own name"),
        ("self.fixed(1)", "used", "keep the function and its arguments"),
        ("self.own()", "marked", "keep one function in it for all agents"),
        ("print(self.huge)", "marked", "keep it as a float"),
        ("self.count = 0.5", "used", "0.0 for a float"),
        ("self.name = 1", "used", "assign only strings"),
        ("self.small += 1", "used", "write a[:] = a + b"),
        ("self.twice(1, 2)", "used", "check them against its parameters"),
        ("keywords(a=1)", "used", "without * or **"),
        ("means += 1", "used", "change a copy"),
        ("print(abs(means))", "used", "write np.abs"),
        ("print(np.zeros(2, bool))", "used", "write np.bool_"),
        ("print(obs.get('time'))", "used", "write each key out"),
        ("print(obs['counts'] @ obs['counts'])", "used", "astype(np.float64)"),
        ("print(means if self.count else 1)", "used", "give both one type"),
        ("arms = []", "used", "give it a first item"),
        ("first, *others = 1, 2", "used", "plain loops"),
        ("print(np.maximum.accumulate(means))", "used", "write it as a loop"),
        ("print(np.float16(1))", "used", "np.float32 or np.float64"),
    ],
)
def test_a_refusal_names_the_line_and_a_remedy_that_fits(tmp_path, statement, mark, remedy):
    source = FAULTY.format(statement=statement)
    (tmp_path / "mine.py").write_text(source, encoding="utf-8")
    line = source[: source.index(f"# {mark}")].count("\n") + 1
    with pytest.raises(FMABError, match=rf"mine.py, line {line}\b.*{re.escape(remedy)}"):
        evaluate(f"{tmp_path}/mine.py:Mine", runs=1, **OPTIONS)


WITH_MOVED_NUMPY = """
import numpy
from fmab_gym._utils.origins import is_users_module
print(is_users_module(numpy), numpy.__file__)
"""


@not_on_windows("making a symbolic link needs special rights there")
def test_numpy_outside_site_packages_is_not_taken_for_the_users_code(tmp_path):
    (tmp_path / "numpy").symlink_to(Path(np.__file__).parent)
    output = subprocess.check_output([sys.executable, "-c", WITH_MOVED_NUMPY], cwd=tmp_path)
    assert output.decode().startswith(f"False {tmp_path}")
