import json
import threading

import numpy as np
import pandas as pd
import pytest

from evaluation import evaluate
from helpers import ROOT, Follower, fmab, make_env, play
from policies import Agent, CompiledPolicy, PerAgentPolicy, Policy, make_policy, register_policy
from policies.kernels import argmax, kernel, uniform

SMALL = {"n_agents": 4, "n_arms": 3, "horizon": 60}


def regrets(policy, **options):
    return evaluate(policy, runs=3, **SMALL | options).runs().drop(columns="policy")


def test_a_plain_subclass_equals_the_zoos_greedy():
    pd.testing.assert_frame_equal(regrets(Follower()), regrets("greedy"))


def test_params_and_labels():
    class Tuned(Follower):
        def __init__(self, rate=0.5, depth=2):
            pass

    assert Tuned(0.1).params == {"rate": 0.1, "depth": 2}
    policies = [Tuned(0.1), Tuned, "greedy", make_policy("pf-ucb", enhanced=True)]
    labels = evaluate(policies, runs=1, **SMALL).runs()["policy"].tolist()
    assert labels == ["Tuned,rate=0.1", "Tuned", "greedy", "pf-ucb,enhanced=true"]
    with pytest.raises(ValueError, match="listed twice"):
        evaluate([Tuned, Tuned()])


def test_a_registered_class_is_found_by_name(monkeypatch):
    monkeypatch.setattr("policies.factory._registered", {})
    register_policy("follower", Follower)
    assert isinstance(make_policy("follower"), Follower)
    with pytest.raises(ValueError, match="built-in"):
        register_policy("greedy", Follower)


def test_uniform_is_addressed_by_agent_and_round():
    class Draws(Policy):
        def __init__(self, extra):
            self.extra, self.drawn = extra, []

        def act(self, obs, info):
            self.drawn.append(np.column_stack([self.uniform(2), self.uniform()]))
            self.uniform(self.extra)
            return obs["time"] * 0

    few = np.array(play(Draws(1), n_agents=3, horizon=9)[2].drawn)
    many = np.array(play(Draws(5), n_agents=6, horizon=9)[2].drawn)
    np.testing.assert_array_equal(few, many[:, :3])
    assert len(set(many.ravel())) == many.size


def test_an_agent_is_given_only_its_own_row():
    seen = {}

    class Nosy(Agent):
        def __init__(self, arm=0):
            self.arm = arm

        def act(self, obs, info):
            seen[self.index] = obs, self.shared_rng.random(), self.rng.random()
            return self.arm

    assert evaluate(Nosy(2), runs=1, **SMALL).runs()["policy"].tolist() == ["Nosy,arm=2"]
    actions, env, _ = play(PerAgentPolicy(Nosy, arm=2), noise=0, **SMALL)
    assert (actions == 2).all() and sorted(seen) == [0, 1, 2, 3]
    for agent, (obs, _, _) in seen.items():
        assert (
            obs["means"].tolist() == env.local_means[agent].tolist() and obs["means"].base is None
        )
    assert [len({each[position] for each in seen.values()}) for position in (1, 2)] == [1, 4]


def test_the_examples_kernel_equals_its_plain_form():
    compiled, plain = (
        f"{ROOT}/examples/compiled_ucb.py:{kind}BroadcastUCB" for kind in ("", "Plain")
    )
    pd.testing.assert_frame_equal(regrets(compiled, horizon=500), regrets(plain, horizon=500))


@kernel
def sometimes_greedy(state, view, actions):
    scores = view.means.copy()  # a user's kernel may allocate
    for agent in range(len(actions)):
        actions[agent] = argmax(view, agent, scores[agent]) if uniform(view, agent) < state else 0


def test_a_kernel_draws_as_plain_python_does():
    class Compiled(CompiledPolicy):
        communication, choose = "none", sometimes_greedy

        def initial_state(self):
            return 0.7

    class Plain(Policy):
        communication = "none"

        def act(self, obs, info):
            return np.where(self.uniform() < 0.7, obs["means"].argmax(axis=1), 0)

    pd.testing.assert_frame_equal(regrets(Compiled), regrets(Plain))


@kernel
def misbehave(fault, view, actions):
    actions[:] = 0
    if view.round == 7:
        if fault == 0:
            actions[1] = 99
        else:
            actions[0] = view.counts[0, 99]


@kernel
def scribble(state, view, actions):
    view.counts[0, 0] = 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "fault", "cause"),
    [
        (misbehave, 0, "round 7: the action of agent 1, arm 99"),
        (misbehave, 1, "round 7: IndexError"),
        (scribble, 0, "does not compile.*readonly"),
        (print, 0, "@kernel"),
    ],
)
def test_a_faulty_kernel_is_reported(function, fault, cause):
    faulty = type(
        "Faulty", (CompiledPolicy,), {"choose": function, "initial_state": lambda _: fault}
    )
    with pytest.raises(ValueError, match=f"'Faulty'.*{cause}"):
        regrets(faulty)


class Crashes(Follower):
    def act(self, obs, info):
        return 1 / 0 if obs["time"][0] == 41 else super().act(obs, info)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_policy_that_raises_is_reported_with_its_name_seed_and_round(workers):
    expected = r"'Crashes'.*seed 429496729\d in round 42: ZeroDivisionError.*, line \d+"
    with pytest.raises(ValueError, match=expected):
        evaluate(Crashes, seed=1, runs=4, workers=workers)


def test_mistakes_in_a_subclass_are_explained():
    class Deaf(Follower):
        communication = "none"

    class Forgetful(Follower):
        def reset(self, problem, seed=None):
            pass

    class Locked(Follower):
        def __init__(self):
            self.lock = threading.Lock()

    class Misspelt(Follower):
        communication = "neighbors"

    for policy, cause in [
        (Deaf, "gets the broadcast"),
        (Forgetful, r"super\(\).reset"),
        (Locked, "cannot be copied"),
        (Misspelt, "did you mean 'neighbours'"),
        (Policy, "must define act"),
        (dict, "not a subclass"),
        (3, "expected a spec"),
    ]:
        with pytest.raises(ValueError, match=cause):
            regrets(policy)


def test_a_zoo_policy_notices_a_missing_reset():
    env, policy = make_env(), make_policy("gossip-ucb")
    with pytest.raises(ValueError, match="has not been reset"):
        policy.act(*env.reset(seed=0))
    play(policy, horizon=5)
    with pytest.raises(ValueError, match="reset before a new episode"):
        policy.act(*env.reset(seed=0))


@pytest.mark.slow
def test_a_class_with_no_file_runs_in_worker_processes():
    namespace = {"__name__": "a_notebook_cell", "Follower": Follower}
    exec(
        "ARM = 1\nclass Cell(Follower):\n def act(self, obs, info): return obs['time'] * 0 + ARM",
        namespace,
    )
    one, two = (evaluate(namespace["Cell"], runs=4, workers=count).runs() for count in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


@pytest.mark.slow
def test_a_file_called_policies_py_works_with_any_number_of_workers(tmp_path):
    (tmp_path / "helper.py").write_text("def best(means): return means.argmax()")
    (tmp_path / "policies.py").write_text(
        "import numpy as np\nimport helper\nfrom policies import Policy\nprint('noise')\n"
        "class Mine(Policy):\n"
        "    def __init__(self, shift=0): self.shift = shift\n"
        "    def act(self, obs, info):\n"
        "        if obs['time'][0] == 5: print('chatter')\n"
        "        return np.full(20, helper.best(info['broadcast']['means']) + self.shift - 1)\n"
    )
    words = ("--policy", "policies.py:Mine,shift=1", "--policy", "greedy", "--runs", 4, "--json")
    done = fmab("run", *words, "--workers", 2, cwd=tmp_path)
    mine, greedy = json.loads(done.stdout)
    assert mine["policy"] == "policies.py:Mine,shift=1" and mine["regret"] == greedy["regret"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("absent.py:Mine", "no such file"),
        ("mine.py:Mien", "did you mean 'Mine'"),
        ("mine.py:Mine", "not a subclass"),
        ("mine.py", "name the class"),
        ("broken.py:Mine", "SyntaxError"),
        ("no_such_module:Mine", "No module named"),
        ("absent.zip", "no such file"),
        ("notes.txt", "neither"),
    ],
)
def test_bad_files_and_classes(cli, tmp_path, spec, cause):
    (tmp_path / "mine.py").write_text("class Mine: pass")
    (tmp_path / "broken.py").write_text("class :")
    (tmp_path / "notes.txt").write_text("hello")
    status, out, err = cli("run", "--policy", spec)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
