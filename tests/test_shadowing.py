"""A user's own `policies` or `evaluation`, in the folder of their script."""

import json
import subprocess
import sys

import pytest

from helpers import fmab

MINE = """
from policies import Agent

class Mine(Agent):
    def act(self, obs, info):
        return obs["means"].argmax()
"""


def create(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("THEIRS = True\n")


def last_line_of(script, folder):
    """Run a script in a folder, and return the last line of its output or of its error."""
    (folder / "script.py").write_text(script)
    done = subprocess.run([sys.executable, folder / "script.py"], capture_output=True, text=True)
    return (done.stderr if done.returncode else done.stdout).splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "culprit"), [("policies/__init__.py", "policies"), ("policies.py", "policies.py")]
)
@pytest.mark.parametrize(
    "script",
    [
        "from evaluation import evaluate",
        "import evaluation",
        "import policies\nfrom evaluation import leaderboard",
    ],
)
def test_the_error_names_what_hides_our_policies(tmp_path, file, culprit, script):
    create(tmp_path, file)
    assert last_line_of(script, tmp_path).startswith(
        f"ImportError: {tmp_path / culprit} hides fmab-gym's package 'policies': "
        f"rename yours, for example to my_{culprit},"
    )


@pytest.mark.slow
@pytest.mark.parametrize("package", ["policies", "evaluation"])
@pytest.mark.parametrize("statement", ["import {}.mine", "from {} import mine"])
def test_the_error_names_a_folder_that_ours_hides(tmp_path, package, statement):
    create(tmp_path, f"{package}/mine.py")
    assert last_line_of(statement.format(package), tmp_path).startswith(
        f"ImportError: cannot import {package}.mine, because fmab-gym's package '{package}' "
        f"hides {tmp_path / package}: rename yours, for example to my_{package},"
    )


@pytest.mark.slow
def test_a_folder_with_no_init_file_hides_nothing_and_is_not_blamed_for_a_typo(tmp_path):
    create(tmp_path, "policies/mine.py", "evaluation/mine.py")
    script = "from evaluation import evaluate\nfrom policies import Agent\nimport policies.typo"
    assert last_line_of(script, tmp_path) == "ModuleNotFoundError: No module named 'policies.typo'"


@pytest.mark.slow
def test_the_env_works_beside_the_users_packages(tmp_path):
    create(tmp_path, "policies/__init__.py", "evaluation/__init__.py")
    script = """
import gymnasium, evaluation, policies
env = gymnasium.make("fmab_gym:FMAB-v0", horizon=1)
env.reset(seed=0)
has_ended = env.step(env.action_space.sample())[2]
print(has_ended, policies.THEIRS, evaluation.THEIRS)
"""
    assert last_line_of(script, tmp_path) == "True True True"


@pytest.mark.slow
def test_our_policies_work_beside_the_users_evaluation(tmp_path):
    create(tmp_path, "evaluation/__init__.py")
    script = "import evaluation, policies\nprint(evaluation.THEIRS, policies.Agent.__name__)"
    assert last_line_of(script, tmp_path) == "True Agent"


@pytest.mark.slow
def test_the_command_and_its_workers_are_not_affected(tmp_path):
    create(tmp_path, "policies/__init__.py", "evaluation/__init__.py")
    (tmp_path / "policies/mine.py").write_text(MINE)
    words = ("--policy", "policies/mine.py:Mine", "--horizon", 20, "--runs", 4, "--json")
    done = fmab("run", *words, "--workers", 2, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (row,) = json.loads(done.stdout)
    assert row["runs"] == 4


@pytest.mark.slow
def test_the_command_names_the_folder_of_a_module_that_it_cannot_import(tmp_path):
    create(tmp_path, "policies/__init__.py", "policies/mine.py")
    done = fmab("run", "--policy", "policies.mine:Mine", cwd=tmp_path)
    assert done.returncode == 2
    assert f"hides {tmp_path / 'policies'}: rename yours" in done.stderr
