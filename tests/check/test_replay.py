"""The check of an agent by replay."""

import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from evaluation import evaluate, load, tune
from evaluation.store.database import Store
from helpers import not_on_windows
from policies import IDLE, SERVER, Agent, PolicyCheckError, Server, check_policy

SMALL = {"scenario": "misleading", "n_agents": 5, "n_arms": 4}
TABLE = {}


def pooled_best():
    return int(np.mean(list(TABLE.values()), axis=0).argmax())


@pytest.fixture(autouse=True)
def empty_table():
    TABLE.clear()


class Pools(Agent):
    communication = "none"

    def __init__(self, start=9900, only=None):
        self.start, self.only = start, only

    def act(self, obs, info):
        TABLE[self.index] = obs["means"]
        if obs["time"] < self.start or self.only not in (None, self.index):
            return obs["time"] % self.problem.n_arms
        self.hold(10**9)
        return pooled_best()


class PoolsItsAnswer(Agent):
    communication = "none"

    def act(self, obs, info):
        TABLE[self.index] = obs["means"]
        if obs["time"] < 300:
            return obs["time"] % self.problem.n_arms
        self.answer(pooled_best())
        return IDLE


class Spy(Server):
    def talk(self, time):
        if time == 300:
            self.send(0, integers=[pooled_best()])


class HasASpy(Agent):
    communication = "server"

    def make_server(self):
        return Spy()

    def act(self, obs, info):
        TABLE[self.index] = obs["means"]
        return obs["time"] % self.problem.n_arms


class Deaf(Server):
    pass


class PoolsItsMessage(HasASpy):
    def make_server(self):
        return Deaf()

    def talk(self, obs):
        if obs["time"] == 300:
            self.send(SERVER, np.mean(list(TABLE.values()), axis=0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "options", "deed"),
    [
        (Pools(), {}, r"round 9,901, agent \d pulls arm"),
        (Pools(50, only=7), {"n_agents": 12, "horizon": 200}, "round 51, agent 7 pulls arm"),
        (PoolsItsAnswer, {"objective": "identify"}, r"round 301, agent \d answers"),
        (HasASpy, {"horizon": 400}, "round 301, the server sends"),
        (PoolsItsMessage, {"horizon": 400}, r"round 301, agent \d sends"),
    ],
)
def test_a_leak_is_unranked_at_any_round_and_by_any_way_out(policy, options, deed):
    for _ in range(2):  # the second time, the table is left full of this very run's means
        summary = evaluate(policy, runs=1, **SMALL | options).summary()
        assert summary["rank"].isna().all()
        assert summary["note"].str.contains(f"centralised.*{deed}").all()


def test_a_failure_on_one_scenario_unranks_it_on_all_and_stays_in_the_store(tmp_path):
    scenarios = {"short": SMALL | {"horizon": 130}, "long": SMALL | {"horizon": 400}}
    for _ in range(2):
        TABLE.clear()
        evaluate(Pools(300), scenarios, runs=2, workers=1, out=tmp_path)
        summary = load(tmp_path).summary()
        assert summary["rank"].isna().all() and "(on long)" in summary["note"][0]


CALLS = []


class Counted(Agent):
    communication = "none"

    def act(self, obs, info):
        CALLS.append(self.index)
        return self.argmax(obs["means"])


@pytest.mark.slow
def test_the_check_adds_no_whole_run_but_the_repeats_and_a_store_keeps_it(tmp_path, played):
    CALLS.clear()
    options = {"n_agents": 4, "horizon": 3000, "runs": 2, "workers": 1}
    assert evaluate(Counted, **options).summary()["rank"].tolist() == [1]
    assert 4 < len(CALLS) / (4 * 3000) < 4.5  # Each of the two runs is repeated once.
    played.clear()
    for _ in range(2):
        CALLS.clear()
        board = evaluate(Counted, out=tmp_path, **options | {"horizon": 200})
    assert len(played) == 2 and board.summary()["rank"].tolist() == [1]


def test_an_entry_is_unranked_until_its_check_has_finished(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    options = {"n_agents": 2, "horizon": 50, "runs": 2, "out": tmp_path}
    with monkeypatch.context() as patch:
        patch.setattr("evaluation.store.database.Store.add_runs", interrupt)
        with pytest.raises(KeyboardInterrupt):
            evaluate(Pools(60), **options)
    with Store.for_reading(tmp_path) as store:
        assert [each.details["ranked"] for each in store.stored_entries()] == [False]
    TABLE.clear()
    evaluate(Pools(60), **options)
    assert load(tmp_path).summary()["rank"].tolist() == [1]


@pytest.mark.slow
def test_the_board_says_how_far_a_replay_got():
    summary = evaluate(Pools(10**9), n_agents=1, horizon=21_000, runs=1).summary()
    assert summary["rank"][0] == 1 and "checked up to round 20,000 of 21,000" in summary["note"][0]


def first_in_a_set():
    """Return 8 in Python and 2 when compiled, where a set has another order."""
    for member in {2, 8}:
        return member
    return 0


class Departs(Agent):
    """Case 0 departs by a set's order, and case 1 by the order in which a sum is added up."""

    communication, compiled = "none", True
    terms = np.random.default_rng(1).random(1000)

    def __init__(self, case):
        self.case = case

    def reset(self):
        self.own = self.terms.copy()
        self.totals = np.array([self.own.sum(), sum(self.own.tolist())])

    def act(self, obs, info):
        if self.case == 0 and obs["time"] == 5000:
            return first_in_a_set()
        if self.case == 1 and obs["time"] % 100 == 0:
            return int(self.own.sum() >= self.totals.max())
        return 0


@pytest.mark.slow
def test_compiled_code_that_departs_from_its_source_is_never_ranked():
    summary = evaluate(Departs(0), n_agents=2, runs=1).summary()
    assert pd.isna(summary["rank"][0])
    assert "round 5,001, agent 1 pulls arm 2 when compiled, but in plain" in summary["note"][0]
    with pytest.raises(PolicyCheckError) as caught:
        check_policy(Departs(0), n_agents=1)
    assert caught.value.check == "compiled code"


def test_a_choice_that_rounding_decides_is_no_departure():
    plain = Departs(1)
    plain.compiled = False
    options = {"means": [[1, 0]] * 2, "horizon": 500, "runs": 1}
    summary = evaluate({"compiled": Departs(1), "plain": plain}, **options).summary()
    assert sorted(summary["regret"]) == [0, 10] and summary["rank"].notna().all()


class SharesNumPysGenerator(Agent):
    def reset(self):
        np.random.seed(0)  # noqa: NPY002

    def act(self, obs, info):
        return np.random.randint(self.problem.n_arms)  # noqa: NPY002


class UnseededLate(Agent):
    def act(self, obs, info):
        return np.random.default_rng().integers(1000) if obs["time"] > 150 else 0


def test_stray_randomness_is_not_called_a_leak():
    assert check_policy(SharesNumPysGenerator, horizon=200, **SMALL).verdict == "inconclusive"
    with pytest.raises(PolicyCheckError, match="determinism"):
        check_policy(UnseededLate, n_agents=2, n_arms=1000, horizon=200)


SPIN = """
import signal
import numpy as np
from evaluation import evaluate, trace
from policies import Agent, check_policy
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
class Spin(Agent):
    communication, compiled = "none", True
    def act(self, obs, info):
        print("spinning")
        x = 1.0
        while x > 0:
            x = abs(np.sin(x)) + 1
        return 0
for call in (check_policy, trace):
    try:
        call(Spin)
    except KeyboardInterrupt:
        pass
evaluate(Spin, runs=1)
"""


@pytest.mark.slow
@not_on_windows("there is no SIGINT to send")
def test_compiled_code_that_loops_for_ever_yields_to_ctrl_c():
    words = [sys.executable, "-u", "-c", SPIN]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            for _ in range(3):
                assert process.stdout.readline() == b"spinning\n"
                process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=120)[1]
        finally:
            process.kill()


UNPICKLABLE = (value for value in ())


class PoolsBesideAGenerator(Pools):
    def act(self, obs, info):
        assert UNPICKLABLE
        return super().act(obs, info)


def test_a_policy_whose_globals_cannot_be_copied_never_passes():
    with pytest.raises(PolicyCheckError, match="locality"):
        check_policy(PoolsBesideAGenerator(400), horizon=600, **SMALL)
    report = check_policy(PoolsBesideAGenerator(10**9), horizon=600, **SMALL)
    assert report.verdict == "inconclusive" and "cannot be copied" in report.detail
    summary = evaluate(PoolsBesideAGenerator(10**9), horizon=600, runs=1, **SMALL).summary()
    assert summary["note"].str.contains("unchecked").all()


INSTALLED = """
import numpy as np
from policies import Agent
TABLE = {{}}
class Pools(Agent):
    communication = "none"
    def act(self, obs, info):
        {late_import}
        if obs["time"] >= {first_write}:
            TABLE[self.index] = obs["means"]
        if obs["time"] < 400:
            return obs["time"] % self.problem.n_arms
        return int(np.mean(list(TABLE.values()), axis=0).argmax())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "late_import", "first_write"),
    [("installed", "", 399), ("importing", "from pool import TABLE", 0)],
)
def test_a_leak_through_an_installed_module_is_found(
    tmp_path, monkeypatch, module, late_import, first_write
):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "pool.py").write_text("TABLE = {}")
    source = INSTALLED.format(late_import=late_import, first_write=first_write)
    (folder / f"{module}.py").write_text(source)
    monkeypatch.syspath_prepend(folder)
    with pytest.raises(PolicyCheckError, match="locality"):
        check_policy(f"{module}:Pools", horizon=600, **SMALL)


class PoolsItsRecord(Agent):
    communication = "none"

    def act(self, obs, info):
        TABLE[self.index] = obs["means"]
        self.record("pooled", np.mean(list(TABLE.values())))
        return 0


class RecordsADeparture(Departs):
    def act(self, obs, info):
        self.record("first", first_in_a_set())
        return 0


@pytest.mark.parametrize(
    ("policy", "check"), [(PoolsItsRecord, "locality"), (RecordsADeparture(0), "compiled code")]
)
def test_recorded_values_are_compared_too(policy, check):
    with pytest.raises(PolicyCheckError, match=r"records \S+ as '(pooled|first)'") as caught:
        check_policy(policy, horizon=50, **SMALL)
    assert caught.value.check == check


class NeedsAllItsArms(Agent):
    def act(self, obs, info):
        return self.argmax(obs["means"] + np.zeros(600))


def test_an_agent_that_plays_only_the_real_size_is_still_checked():
    (entry,) = evaluate(NeedsAllItsArms, n_agents=10, n_arms=600, horizon=20, runs=1).entries
    assert entry.ranked and entry.checked


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(edge of its range|default is kept)")
def test_a_failure_on_one_scenario_unranks_what_was_tuned_for_another():
    scenarios = {"short": SMALL | {"horizon": 130}, "long": SMALL | {"horizon": 400}}
    ranges = {"param": "start", "low": 135, "high": 300, "budget": 3}
    board = tune(Pools(300), scenarios, runs=4, workers=1, **ranges).board
    assert board.runs()["policy"].nunique() == 2 and board.summary()["rank"].isna().all()
