import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import fmab_gym
from evaluation import evaluate
from fmab_gym._utils.origins import PACKAGES
from fmab_gym.options.setting import make_setting
from policies import Policy, make_policy, zoo
from policies.interface.policy import own_period
from policies.zoo.catalogue import ZOO

ROOT = Path(__file__).parents[1]
FMAB = str(Path(sysconfig.get_path("scripts"), "fmab"))
IS_WINDOWS = sys.platform == "win32"
# Windows' maths library rounds some results differently, which changes these policies' pulls.
DIFFER_FROM_LINUX = ("dducb", "fed-exp3") if IS_WINDOWS else ()


def make_env(**options):
    return gym.make("FMAB-v0", **options)


class OneAgent(gym.Env):
    """The last agent of the PettingZoo view. The others always pull arm 0."""

    def __init__(self, **options):
        self.zoo = fmab_gym.parallel_env(**options)
        self.name = self.zoo.possible_agents[-1]
        self.observation_space = self.zoo.observation_space(self.name)
        self.action_space = self.zoo.action_space(self.name)

    def reset(self, *, seed=None, options=None):
        return self.zoo.reset(seed)[0][self.name], {}

    def step(self, action):
        actions = dict.fromkeys(self.zoo.agents, 0) | {self.name: action}
        return *(part[self.name] for part in self.zoo.step(actions)[:4]), {}


def problem_of(**options):
    return make_env(**options).unwrapped.problem


def source_of(**options):
    return make_setting(**options).source


def definition(name):
    return getattr(zoo, ZOO[name].class_name)


def play(policy, seed=0, **options):
    """Run the Gymnasium loop. Return the actions by round, the env and the policy."""
    policy = make_policy(policy) if isinstance(policy, str) else policy
    env = make_env(**options | ({"sync_period": period} if (period := own_period(policy)) else {}))
    obs, info = env.reset(seed=seed)
    policy.reset(env.unwrapped.problem, seed=seed)
    actions, done = [], False
    while not done:
        actions.append(np.array(policy.act(obs, info)))
        obs, _, done, _, info = env.step(actions[-1])
    return np.array(actions), env.unwrapped, policy


def counts_of(env, policy):
    """What was sent in `play`. On demand it is the env that carries the reports."""
    return env.counts if env.problem.sync_period == "on-demand" else policy.channel.counts


def ranged(spec, reach=10):
    """With a range of rewards, if the policy needs one."""
    return f"{spec},low={-reach},high={reach}" if "low" in make_policy(spec).params else spec


def pull_counts(actions, n_arms):
    return np.array([np.bincount(column, minlength=n_arms) for column in actions.T])


def fmab(*words, cwd=None, **variables):
    """Run the real command in a process of its own."""
    return subprocess.run(
        [FMAB, *map(str, words)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | variables,
    )


class Follower(Policy):
    def act(self, obs, info):
        return np.full(self.problem.n_agents, info["broadcast"]["means"].argmax())


class Fixed(Policy):
    communication = "none"

    def __init__(self, arm=0):
        self.arm = arm

    def act(self, obs, info):
        return np.full(self.problem.n_agents, self.arm)


NOTEBOOK_KERNEL = """
import numpy as np
from evaluation import evaluate
from policies import CompiledPolicy, Policy
from policies.kernels import kernel
TABLE = np.zeros(1, int)
@kernel
def inner(): return TABLE[0]
@kernel
def outer(): return inner()
@kernel
def choose(state, view, actions): actions[:] = outer()
class Compiled(CompiledPolicy): choose = choose
class Plain(Policy):
    def act(self, obs, info): return [outer()]
"""


def plain_form(agent_class):
    return type(agent_class.__name__, (agent_class,), {"compiled": False})


def results(policy, runs=2, **options):
    """Every number that a board keeps of these runs."""
    (entry,) = evaluate(policy, runs=runs, workers=1, **options).entries
    return entry.curves, entry.agent_regret


def assert_same(one, other, apart_from=()):
    for table in ("summary", "runs", "curves"):
        frames = (getattr(each, table)() for each in (one, other))
        kept = (frame.drop(columns=list(apart_from), errors="ignore") for frame in frames)
        pd.testing.assert_frame_equal(*kept, check_exact=True)


def not_on_windows(reason):
    return pytest.mark.skipif(IS_WINDOWS, reason=reason)


needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")


def typeset(folder, name, with_references=False):
    """Compile name.tex, and return the lines of the last log that speak of a fault."""
    latex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name]
    for command in [latex, ["bibtex", name], latex, latex] if with_references else [latex]:
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    return re.findall(r".*(?:Overfull|too large|undefined|Missing character).*", done.stdout)


def copy_packages(folder):
    """Copy the three packages' sources, without any compiled code."""
    for package in PACKAGES:
        shutil.copytree(
            ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__")
        )


def run_in_copy(folder, code, **variables):
    """Run code on copied packages, with the cache beside them, and return the words it prints."""
    env = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"} | variables
    words = [sys.executable, "-B", "-c", code]
    return subprocess.check_output(words, cwd=folder, env=env, text=True).split()
