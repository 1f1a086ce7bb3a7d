"""The runs that ship with the package, and the rules that make their suite fair."""

import runpy
import subprocess
import sys

import pytest

from evaluation import leaderboard
from evaluation.run.plan import make_plan
from evaluation.studies.publishing import verify_published
from evaluation.studies.ranges import declared_ranges, default_values, is_choice
from evaluation.suites.archive import archive_path
from evaluation.suites.reading import load_suite
from fmab_gym._utils.specs import parse_spec
from helpers import DIFFER_FROM_LINUX, ROOT
from policies.zoo.catalogue import ZOO

SUITE = load_suite("tuned-v1")
# No value lies beyond these, or none that plays otherwise.
TRUE_LIMITS = {
    ("fed1-ucb", "phase_scale"): [0.01],  # A phase already pulls each arm only once.
    ("drfed-ucb", "sweeps"): [1],
    ("fed-mom-ucb", "sigma_c"): [0],
    ("coop-ucb2", "kappa"): [1],
    ("dducb", "epsilon"): [1],
    ("resilient-ucb", "kappa"): [1, 2],
    ("ucb-odc", "growth"): [1],
    ("ucb-odc", "threshold"): [1],
}
# The policies are told these, or they only multiply the width or the rate that is tuned.
NOT_TUNED = {"sigma", "f", "liar_share", "p", "eta", "gamma", "weights"}


@pytest.mark.slow
@pytest.mark.parametrize("track", SUITE.tracks)
def test_a_sample_of_the_shipped_runs_replays_alike(track):
    checks = list(verify_published("tuned-v1", [track], None, runs=1))
    assert len(checks) == len(leaderboard(track).entries)
    comparable = [check for check in checks if not check.policy.startswith(DIFFER_FROM_LINUX)]
    assert [check for check in comparable if check.verdict != "holds"] == []


@pytest.mark.slow
@pytest.mark.parametrize("track", SUITE.tracks)
def test_a_tracks_scenarios_differ_and_all_its_policies_play_them(track):
    board = leaderboard(track)
    settings = list(board.settings().values())
    families = [each["source"].partition(",")[0] for each in settings]
    assert len(set(families)) == 3 and not any(each["warm_start"] for each in settings)
    for size in ("n_agents", "n_arms", "horizon"):
        assert len({each[size] for each in settings}) == 3
    assert len(board.entries) == 3 * len(set(board.names.values()))
    assert set(board.summary()["runs"]) == {2000} and board.entries[0].seeds[0] >= 2**32
    assert not any("untuned" in name for name in board.names.values())


def test_each_anchor_is_the_best_published_policy_that_the_suite_began_with():
    # A later entry may beat an anchor, and does not replace it.
    first_published = """
        fed-ucb-ue gossip-ucb pf-ucb fed1-ucb drrb gse drfed-ucb dducb coop-ucb2 ucb-odc gosine
        fed-mom-ucb resilient-ucb fed-exp3 fed-elim w-cpe
    """.split()
    for label, entries in leaderboard().by_scenario.items():
        published = [entry for entry in entries if entry.algorithm in first_published]
        best = min(published, key=lambda entry: entry.final(entry.scenario.headline).mean())
        assert [entry for entry in entries if entry.role.is_anchor] == [best], label


def test_every_parameter_is_tuned_or_told_and_no_winner_is_at_an_edge():
    for planned in make_plan(None, None, "tuned-v1", None, None, {}, as_tuned=False).entries:
        name, scenario = planned.label, planned.scenario
        ranges = declared_ranges(planned, float("inf"))
        assert bool(ranges) == (name in scenario.listed.tuned)
        has_no_effect = set()
        if scenario.label in ("server-model2", "server-fifty", "personal-model2", "personal-fifty"):
            has_no_effect.add("underexplored")
        if not scenario.setting.problem.alpha:
            has_no_effect.add("enhanced")
        if scenario.setting.problem.distribution == "bernoulli":
            has_no_effect |= {"low", "high"}
        assert planned.policy.params.keys() - ranges.keys() <= NOT_TUNED | has_no_effect
        chosen = default_values(planned) | parse_spec(scenario.listed.tuned.get(name, name))[1]
        for param, ends in ranges.items():
            limits = [1] if param == "sync_period" else TRUE_LIMITS.get((name, param), [])
            is_inside = is_choice(ends) or chosen[param] not in ends or chosen[param] in limits
            assert is_inside, (scenario.label, name, param)


def test_only_our_own_policies_were_developed_on_anything():
    for entry in leaderboard().entries:
        is_disclosed = any("developed on" in text for text in entry.disclosures)
        assert is_disclosed == entry.algorithm.startswith(("frugal", "ppo"))
        assert ("best of three" in str(entry.disclosures)) == (entry.algorithm == "ppo-talk")


def test_the_shipped_runs_are_small():
    n_bytes = sum(archive_path("tuned-v1", track).stat().st_size for track in SUITE.tracks)
    # The suite began with 201 entries, and each one that is added may take 40 kB more.
    n_added = len(leaderboard().entries) - 201
    assert n_bytes < 6e6 + 40_000 * n_added


@pytest.mark.slow
def test_printing_the_leaderboard_loads_no_policy_and_compiles_nothing():
    code = """
import sys
from numba.core import event
from evaluation.cli.main import run_command
with event.install_recorder("numba:compile") as compiles:
    assert run_command(["leaderboard"]) == 0
assert not compiles.buffer
imported = {name for name in sys.modules if name.startswith(("policies.zoo.", "evaluation.run"))}
assert imported <= {"policies.zoo.catalogue"}
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Scores on the track") == 7


@pytest.mark.slow
def test_the_docs_show_the_shipped_numbers():
    for (page, mark), text in runpy.run_path(str(ROOT / "docs/write_leaderboard.py"))[
        "blocks"
    ]().items():
        assert f"<!-- table: {mark} -->\n{text}<!-- end of table -->" in page.read_text("utf-8"), (
            mark
        )


def test_the_page_names_every_policy_of_the_zoo():
    page = (ROOT / "docs/leaderboard.md").read_text("utf-8")
    assert [name for name in ZOO if f"`{name}`" not in page] == []
