"""Agents, a server and messages, in plain Python and compiled."""

import copy
import inspect
import pickle
import re

import numpy as np
import pytest
from numba.core.event import install_recorder

from evaluation import evaluate, trace
from fmab_gym import FMABError
from helpers import make_env, plain_form, play, results
from policies import EVERYONE, SERVER, Agent, PerAgentPolicy, Server, check_policy, make_policy

SMALL = {"n_agents": 3, "n_arms": 4, "horizon": 120}
both_forms = pytest.mark.parametrize(
    "form", [plain_form, lambda cls: cls], ids=["plain", "compiled"]
)


def shrunk(counts):
    return 1 / np.sqrt(counts)


class Hub(Server):
    def reset(self):
        self.reports = np.zeros((self.problem.n_agents, self.problem.n_arms))

    def receive(self, message):
        total = np.zeros(self.problem.n_arms)
        for arm in range(len(total)):
            self.reports[message.sender, arm] = message.values[arm]
            total[arm] = sum(self.reports[:, arm])
        self.send(message.sender, total / self.problem.n_agents)


class Site(Agent):
    communication, compiled = "server", True

    def __init__(self, period=50):
        self.period = period

    def make_server(self):
        return Hub()

    def reset(self):
        self.global_means, self.luck = np.zeros(self.problem.n_arms), 0.0

    @property
    def is_eager(self):
        return self.index == 0

    def talk(self, obs):
        if obs["time"] % self.period == 0 and (self.is_eager or obs["time"] > 0):
            self.send(SERVER, obs["means"], bits=16)

    def receive(self, message, obs):
        self.global_means = message.values  # which must outlive the message

    def act(self, obs, info):
        self.luck += self.rng.random() + self.shared_normal(3)
        return self.argmax(self.global_means + self.luck * shrunk(obs["counts"]))


def test_a_server_that_answers_one_agent_is_charged_for_one():
    _, _, policy = play(PerAgentPolicy(Site), **SMALL)
    assert policy.channel.counts == {"syncs": 3, "messages": 14, "scalars": 56, "bits": 28 * 80}
    assert (policy.channel.uplink_bits, policy.channel.downlink_bits) == (28 * 16, 28 * 64)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"n_agents": 7, "n_arms": 9, "loss": 0.3, "delay": 2, "absence": 0.2, "changes": 1}],
)
def test_compiled_and_plain_give_the_same(options):
    compiled, plain = (results(cls(3), **SMALL | options) for cls in (Site, plain_form(Site)))
    np.testing.assert_equal(compiled, plain)


@pytest.mark.slow
@both_forms
def test_it_is_checked_stored_and_resumed(form, tmp_path, played):
    policy = form(Site)
    assert check_policy(policy, quick=True, **SMALL).verdict == "passed"
    first = evaluate(policy, runs=2, workers=1, out=tmp_path, **SMALL)
    again = evaluate(policy, runs=3, workers=1, out=tmp_path, **SMALL)
    assert sorted(seed for _, seed in played) == [0, 1, 2]
    assert first.runs().equals(again.runs()[:2]) and not again.notes
    assert again.summary()["rank"].tolist() == [1]


@pytest.mark.slow
def test_it_loads_from_a_file_and_runs_in_worker_processes(tmp_path):
    head = "import numpy as np\nfrom policies import *\n"
    source = "\n".join(map(inspect.getsource, (shrunk, Hub, Site))).replace("True", "False")
    (tmp_path / "mine.py").write_text(head + source)
    options = SMALL | {"horizon": 8000, "runs": 4}
    theirs = evaluate(f"{tmp_path}/mine.py:Site,period=9", workers=2, **options).runs()
    assert theirs["regret"].equals(evaluate(Site(9), **options).runs()["regret"])


@pytest.mark.parametrize("policy", [PerAgentPolicy(Site, period=7), make_policy("frugal-ucb")])
def test_a_policy_and_its_env_can_be_copied_in_mid_run(policy):
    def go(env, policy, obs, info, rounds):
        for _ in range(rounds):
            obs, _, _, _, info = env.step(policy.act(obs, info))
        return env, policy, obs, info

    env = make_env(delay=3, loss=0.2, **SMALL).unwrapped
    start = env.reset(seed=1)
    policy.reset(env.problem, 1)
    halfway = go(env, policy, *start, 50)
    copies = copy.deepcopy(halfway), pickle.loads(pickle.dumps(halfway))
    ends = [go(*each, 70) for each in (halfway, *copies)]
    assert len({(env.regret, *policy.channel.counts.values()) for env, policy, _, _ in ends}) == 1


class Transposes(Agent):
    compiled = True

    def reset(self):
        self.arms = np.arange(4).reshape(2, 2)

    def act(self, obs, info):
        self.arms = self.arms.T
        return self.arms[0, 1]


def test_a_copy_in_mid_run_has_the_view_that_compiled_code_assigned():
    env = make_env(**SMALL).unwrapped
    obs, info = env.reset(seed=1)
    policy = PerAgentPolicy(Transposes)
    policy.reset(env.problem, 1)
    obs, _, _, _, info = env.step(policy.act(obs, info))
    assert copy.deepcopy(policy).act(obs, info).tolist() == [1, 1, 1]


def test_the_order_of_a_round():
    calls = []

    class Echo(Server):
        def talk(self, time):
            calls.append(f"server talks at {time}")
            self.send(EVERYONE, kind=9)

        def receive(self, message):
            calls.append(
                f"server gets {message.kind} from {message.sender}, sent in {message.round}"
            )

    class Caller(Agent):
        communication = "server"

        def make_server(self):
            return Echo()

        def talk(self, obs):
            calls.append("talk")
            self.send(SERVER, kind=1)

        def receive(self, message, obs):
            calls.append(f"gets {message.kind} from {message.sender}")

        def act(self, obs, info):
            calls.append("act")
            self.send(SERVER, kind=2)
            return 0

    play(PerAgentPolicy(Caller), n_agents=1, horizon=2)
    assert calls == [
        *("talk", "server gets 1 from 0, sent in 1", "server talks at 0", "gets 9 from -1", "act"),
        "server gets 2 from 0, sent in 1",
        *("talk", "server gets 1 from 0, sent in 2", "server talks at 1", "gets 9 from -1", "act"),
    ]


class Relay(Agent):
    """Passes one message down a path, and sleeps unless it has just come."""

    communication, compiled = "neighbours", True

    def reset(self):
        self.calls = 0

    def talk(self, obs):
        if self.index == 0 and obs["time"] == 0:
            self.send(1, [0.1, 1e5], (-4, 3), bits=32, integer_bits=3)

    def receive(self, message, obs):
        if message.values[0] == np.float32(0.1) and message.integers[0] == -4:
            for neighbour in self.live_neighbours():
                if neighbour != message.sender:
                    self.send(neighbour, message.values, message.integers, integer_bits=3)

    def act(self, obs, info):
        self.calls += 1
        self.hold(10**15)
        return self.calls


@both_forms
def test_a_message_moves_one_hop_a_round_and_ends_a_hold(form):
    options = {"means": [[3, 2, 0]] * 4, "graph": "path"}
    run = trace(form(Relay), horizon=5, **options)
    rows = run.messages[["sent", "arrived", "sender", "receiver", "bits"]].to_numpy().tolist()
    assert rows == [[1, 1, 0, 1, 70], [1, 2, 1, 2, 134], [2, 3, 2, 3, 134]]
    assert run.pulls["arm"].tolist()[:12] == [1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 2, 2]
    forever = evaluate(form(Relay), horizon=10**12, runs=1, **options).runs()
    assert forever["regret"].tolist() == [8 * 10**12 - 6]


@pytest.mark.parametrize("bits", [16, 32])
def test_values_are_really_rounded_and_copied_when_sent(bits):
    rng, got = np.random.default_rng(0), []
    values = np.append(
        rng.normal(size=2000) * 10.0 ** rng.integers(-48, 42, 2000), [2049, 2051, 65519]
    )
    values = values[np.abs(values) <= float(np.finfo(f"float{bits}").max) + 15]

    class Sender(Agent):
        communication = "neighbours"

        def talk(self, obs):
            own = values.copy()
            self.send(EVERYONE, own, bits=bits)
            own[:] = 0

        def receive(self, message, obs):
            got.append(message.values)

        def act(self, obs, info):
            return 0

    play(PerAgentPolicy(Sender), n_agents=2, horizon=1)
    np.testing.assert_array_equal(got, [values.astype(f"float{bits}")] * 2)


class Chatterbox(Server):
    def receive(self, message):
        self.send(message.sender)


class Clumsy(Agent):
    communication, compiled = "neighbours", True

    def __init__(self, mistake):
        self.mistake = mistake

    def reset(self):
        self.count = 0

    def act(self, obs, info):
        mistake = self.mistake if obs["time"] == 6 and self.index == 2 else -1
        if mistake == 0:
            self.send(0)
        elif mistake == 1:
            self.send(7)
        elif mistake == 2:
            self.send(SERVER)
        elif mistake == 3:
            self.send(1, np.zeros((2, 2)))
        elif mistake == 4:
            self.send(1, integers=obs["means"])
        elif mistake == 5:
            self.send(1, integers=obs["counts"] + 16, integer_bits=4)
        elif mistake == 6:
            self.send(1, bits=8)
        elif mistake == 7:
            self.send(1, kind=256)
        elif mistake == 8:
            self.hold(-1)
        elif mistake == 9:
            return obs["counts"][99]
        elif mistake == 10:
            self.count = 0.5
        return 0


MISTAKES = [
    *("not a neighbour", "to nobody", "there is none", "wrong shape", "flat array of integers"),
    *("do not fit integer_bits", "64, 32 or 16", "0 to 255", "not negative", "IndexError"),
]


@both_forms
@pytest.mark.parametrize(("number", "cause"), list(enumerate(MISTAKES)))
def test_a_mistake_names_the_policy_the_agent_and_the_round(form, number, cause):
    with pytest.raises(FMABError, match=f"'Clumsy.* in round 7: agent 2: .*{cause}"):
        evaluate(form(Clumsy)(number), graph="path", runs=1, **SMALL)


def test_a_change_of_type_is_named_in_the_gymnasium_loop_too():
    with pytest.raises(FMABError, match=r"'Clumsy', in round 7, agent 2: self\.count is an int"):
        play(PerAgentPolicy(Clumsy, mistake=10), graph="path", **SMALL)


def test_mistakes_in_the_class_are_explained():
    class Quiet(Agent):
        def act(self, obs, info):
            return 0

    class Endless(Quiet):
        communication = "server"

        def make_server(self):
            return Chatterbox()

        def talk(self, obs):
            self.send(SERVER)

        def receive(self, message, obs):
            self.send(SERVER)

    class Serverless(Quiet):
        communication = "server"

    class Early(Endless):
        def reset(self):
            self.send(SERVER)

    class Uneven(Quiet):
        compiled = True

        def reset(self):
            self.level = 1.5 if self.index == 2 else 1

        def act(self, obs, info):
            return int(self.level)

    for policy, cause in [
        (Endless, r"round 1: (agent \d|the server): an endless exchange"),
        (Serverless, "must define make_server"),
        (Early, "in reset: agent 0: .*not in reset"),
        (Uneven, "self.level is an int in agent 0, but not in agent 2"),
    ]:
        with pytest.raises(FMABError, match=cause):
            evaluate(policy, runs=1, **SMALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("return self.table[0]", "self.table is a dict"),
        ("return int(np.apply_along_axis(np.sum, 0, obs['means']))", "apply_along_axis"),
        ("return obs['mean'][0]", "no key 'mean'"),
        ("obs['means'][0] = 1", "readonly"),
        ("self.new = 1", "self.new needs a first value in reset"),
        ("import os", "at the top of the file"),
        ("counts = obs['counts'].copy(); counts += obs['means']", "make it of floats"),
    ],
)
def test_what_cannot_compile_gets_one_message_with_the_users_line(tmp_path, line, cause):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\nfrom policies import Agent\nclass Mine(Agent):\n"
        "    compiled, table = True, {0: 1}\n"
        "    def act(self, obs, info): return self.helper(obs)\n"
        f"    def helper(self, obs):\n        {line}\n        return 0\n"
    )
    with pytest.raises(FMABError, match=f"mine.py, line 7: .*{cause}.*compiled = False") as caught:
        evaluate(f"{tmp_path}/mine.py:Mine", runs=1, **SMALL)
    assert "\n" not in str(caught.value) and len(str(caught.value)) < 500


TABLE, IS_DEBUGGING = {0: 1}, False


class Obstructed(Agent):
    compiled = True

    def reset(self):
        self.active, self.best, self.unused = {0, 1}, None, set()

    def act(self, obs, info):
        if IS_DEBUGGING:
            self.unused.add(0)
        self.best = len(self.active)
        return self.helper() + np.unique_counts(obs["counts"])

    def helper(self):
        return TABLE[0] + sum(each for each in self.rng.dirichlet((1, 1)))


def test_all_obstacles_are_named_at_once_before_compiling():
    line = Obstructed.act.__code__.co_firstlineno
    with install_recorder("numba:compile") as compiles, pytest.raises(FMABError) as caught:
        evaluate(Obstructed, runs=1, **SMALL)
    assert not [
        e for _, e in compiles.buffer if "step_" in e.data["dispatcher"].py_func.__qualname__[:6]
    ]
    found = re.findall(r"test_agents.py, line (\d+): (.*?): \w", str(caught.value))
    assert [(int(at) - line, cause) for at, cause in found] == [
        (3, "self.active is a set"),
        (3, "self.best starts as None"),
        (4, "np.unique_counts does not compile"),
        (7, "TABLE is a dict"),
        (7, "a generator expression does not compile"),
        (7, "self.rng.dirichlet does not compile"),
    ]
    assert caught.value._render_traceback_() == [f"CompileError: {caught.value}"]


def test_redefining_a_helper_in_a_notebook_runs_the_new_code(tmp_path, capfd):
    cells = {"__name__": "a_notebook"}

    def regret_after(cell):
        exec(cell, cells)
        board = evaluate(cells["Mine"], means=[[3, 2, 1]], horizon=10, runs=1, out=tmp_path)
        return board.runs()["regret"][0]

    first = "from policies import Agent\nARM = 1\ndef choice(): return 0\nclass Mine(Agent):\n"
    first += " compiled = True\n def act(self, obs, info): print('acts'); return choice()"
    assert regret_after(first) == 0 and "acts" in capfd.readouterr().out
    assert regret_after("def choice(): return ARM") == 10
    assert regret_after("ARM = 2") == 20
