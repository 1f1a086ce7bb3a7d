"""Long tables as trials and A/B tests are shared."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evaluation import evaluate, load
from fmab_gym.options.setting import make_setting
from helpers import make_env, source_of

pytestmark = pytest.mark.filterwarnings("ignore:data(.csv)?:")
CLICKS = pd.DataFrame(
    [
        ("FR", "A", 100, 3),
        ("FR", "A", 300, 21),
        ("FR", "B", 200, 8),
        ("DE", "A", 50, 1),
        ("DE", "B", 50, 5),
    ],
    columns=["agent", "arm", "seen", "clicks"],
)
RATES = {"successes_column": "clicks", "trials_column": "seen"}
STATISTICS = {"mean_column": "mean", "sd_column": "std", "count_column": "count"}
CELLS = {"agent": [*"xxxxyyyy"], "arm": [*"AABBAABB"]}


def with_rewards(*rewards):
    return pd.DataFrame(CELLS | {"reward": rewards})


def test_successes_and_trials_are_bernoulli_at_the_pooled_rate():
    setting = make_setting(data=CLICKS, weights="size", **RATES)
    assert setting.source.means.tolist() == [[0.02, 0.1], [0.06, 0.04]]
    assert setting.problem.distribution == "bernoulli"
    np.testing.assert_allclose(setting.problem.weights, [1 / 7, 6 / 7])
    fewest = source_of(data=CLICKS, lower_is_better=True, **RATES).means
    np.testing.assert_allclose(fewest, 1 - setting.source.means)


@pytest.fixture
def saved(tmp_path):
    def save(table):
        table.to_csv(tmp_path / "data.csv", index=False)
        return tmp_path / "data.csv"

    return save


def with_totals(label):
    table = pd.concat([CLICKS, CLICKS[:3].assign(agent="ES", clicks=[30, 5, 60])])
    return pd.concat([table, table.groupby("arm", as_index=False).sum().assign(agent=label)])


def test_an_aggregated_tables_totals_are_left_out(saved):
    both = with_totals("Total")
    both = pd.concat([both, both.groupby("agent", as_index=False).sum().assign(arm="All")])
    footer = pd.DataFrame([("Total:", None, 700, 38)], columns=CLICKS.columns)
    source = source_of(data=saved(pd.concat([both, footer])), **RATES)
    assert source.means.shape == (3, 2) and set(source.left_out) == {"Total", "All"}
    assert source_of(data=both, **RATES).means.shape == (4, 3)  # a DataFrame is taken as given


def test_one_sign_of_a_total_is_a_question_unless_it_cannot_be_one(saved):
    for table, label in [(with_totals("Kaikki"), "Kaikki"), (CLICKS.replace("FR", "All"), "All")]:
        with pytest.raises(ValueError, match=f"--keep '{label}'.*--ignore '{label}'"):
            source_of(data=saved(table), **RATES)
        assert label in source_of(data=saved(table), keep=label, **RATES).agent_labels
    smallest = saved(CLICKS.replace("DE", "Somme"))
    assert source_of(data=smallest, **RATES).agent_labels == ("FR", "Somme")


def test_ignoring_a_label_of_both_kinds(saved):
    table = with_rewards(*range(8)).replace({"x": 1, "y": 2, "A": 1, "B": 2})
    with pytest.raises(ValueError, match="--ignore-agent '1' or --ignore-arm '1'"):
        source_of(data=saved(table), ignore=1)
    assert source_of(data=saved(table), ignore_agent=1).means.tolist() == [[4.5, 6.5]]
    assert source_of(data=saved(table), ignore_arm=1).means.tolist() == [[2.5], [6.5]]
    with pytest.raises(ValueError, match="more than one of the arm's columns"):
        source_of(data=table.assign(dose=1), arm_column=["arm", "dose"], ignore_arm=1)


def test_labels_that_occur_together_are_never_joined(saved):
    table = pd.DataFrame({"agent": [*"xxxyyy"], "arm": ["NP", "Np", "np"] * 2})
    path = saved(table.assign(reward=[7, 6, 3, 8, None, 4]))
    with pytest.raises(ValueError, match="Np at y"):
        source_of(data=path, noise=1)
    assert source_of(data=path, noise=1, min_samples=1).means.tolist() == [[7, 3], [8, 4]]
    apart = with_rewards(*range(8)).assign(agent=[*"XXxxyyyy"])
    source = source_of(data=saved(apart))
    assert source.means.shape == (2, 2) and "were joined" in source.notes[0]


@pytest.mark.parametrize("first", ["", "--ignore other"])
def test_each_way_out_of_a_gap_works_and_leaves_two_arms(cli, first):
    rows = [f"c{k},{arm},{9 + k},40" for k in range(3) for arm in ("usual", "new")]
    Path("data.csv").write_text(
        "\n".join(["agent,arm,s,n", *rows, "big,usual,60,200", "big,other,5,190"])
    )
    command = f"run --data data.csv --successes-column s --trials-column n {first} --runs 1"
    command += " --policy greedy --horizon 5"
    (way,) = re.findall(r"(--.*?) keeps", cli(*command.split()).err)
    assert way.startswith("--ignore 'big'")
    assert "3 agents (c0, c1, c2) and 2 arms" in cli(*shlex.split(f"{command} {way}")).err


def test_wide_tables_equal_their_long_forms(cli):
    rng = np.random.default_rng(0)
    names = [f"{role} {arm}" for role in ("mean", "std", "count") for arm in "ab"]
    wide = pd.DataFrame(rng.integers(2, 30, (4, 6)), columns=names).assign(agent=[*"xxyy"])
    wide.loc[0, ["mean a", "std a", "count a"]] = None
    long = pd.wide_to_long(wide.reset_index(), [*STATISTICS.values()], "index", "arm", " ", ".")
    wide.to_csv("data.csv", index=False)
    for columns in (STATISTICS, {"reward_column": "mean"}):
        each = {key: [f"{role} a", f"{role} b"] for key, role in columns.items()}
        expected = source_of(data=long, **columns)
        for data in (wide, "data.csv"):
            source = source_of(data=data, **each)
            np.testing.assert_allclose(source.means, expected.means)
            assert source.options == pytest.approx(expected.options)
            assert source.arm_labels == ("mean a", "mean b")
    board = evaluate("greedy", data="data.csv", runs=2, horizon=9, **each)
    assert "2 arms (mean a, mean b)" in cli(*shlex.split(board.entries[0].command)[1:]).err
    with pytest.raises(ValueError, match="once for each arm"):
        source_of(data=wide, mean_column=names[:2], sd_column="std a")


def test_means_deviations_and_counts_pool_as_their_observations_do():
    rng = np.random.default_rng(0)
    raw = pd.DataFrame({key: rng.choice([*"ab"], 300) for key in ("agent", "arm", "year")})
    raw["reward"] = rng.normal(raw["year"] == "a", np.where(raw["arm"] == "a", 1, 9))
    table = raw.groupby(["agent", "arm", "year"])["reward"].agg(["mean", "std", "count"])
    ours, theirs = make_setting(data=table, **STATISTICS), make_setting(data=raw)
    np.testing.assert_allclose(ours.source.means, theirs.source.means)
    assert ours.problem.noise == pytest.approx(theirs.problem.noise)
    env = make_env(data=table, shuffle_arms=True, **STATISTICS)
    for seed in range(3):
        env.reset(seed=seed)
        arms = [env.unwrapped.arm_labels.index(label) for label in "ab"]
        rewards = np.array([env.step(arms)[0]["last_reward"] for _ in range(2000)])
        expected = raw.groupby(["agent", "arm"])["reward"].std()[[("a", "a"), ("b", "b")]]
        np.testing.assert_allclose(rewards.std(axis=0), expected, rtol=0.07)


def test_one_value_a_cell_is_never_noiseless_by_accident():
    table = with_rewards(*range(8))[::2]
    with pytest.raises(ValueError, match="--successes-column"):
        make_setting(data=table)
    env = make_env(data=table, noise=3)
    env.reset(seed=0)
    rewards = [env.step([0, 0])[0]["last_reward"][0] for _ in range(1000)]
    assert np.std(rewards) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(
    ("good", "bad", "options"),
    [
        ("TRUE", "FALSE", {}),
        ("Yes", " no", {}),
        ("Y", "N", {}),
        (True, False, {}),
        ("100%", "0%", {}),
        ("1_yes", "0_no", {"success": "1_yes"}),
        ("alive", "dead", {"success": "Alive"}),
        (1, 2, {"success": 1}),
        ("+", "-", {"success": "+"}),
        (False, True, {"success": "no"}),
    ],
)
def test_outcomes(tmp_path, good, bad, options):
    table = with_rewards(good, bad, good, good, bad, bad, good, bad)
    (tmp_path / "data.csv").write_text(table.to_csv(index=False) + "x,A,NA\n")
    for data in (table, tmp_path / "data.csv"):
        assert source_of(data=data, **options).means.tolist() == [[0.5, 1], [0, 0.5]]


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (with_rewards(*["alive", "dead"] * 4), {}, "name the good one with --success"),
        (with_rewards(*["alive", "dead"] * 4), {"success": "live"}, "'alive', 'dead'"),
        (
            with_rewards(*["alive", "dead", "lost", "dead"] * 2),
            {"success": "alive"},
            "two outcomes",
        ),
        (with_rewards(*["yes", "no", "maybe", "no"] * 2), {}, "row 2.*'maybe'"),
        (CLICKS, {"successes_column": "clicks"}, "and trials_column"),
        (CLICKS, {"successes_column": "seen", "trials_column": "clicks"}, "'A' at 'FR'.*between"),
        (CLICKS.assign(clicks=0.03), RATES, "is a rate"),
        (CLICKS.assign(seen=-1), RATES, "whole number"),
        (CLICKS, {"mean_column": "clicks", "noise": 1, "weights": "size"}, "needs data with"),
        (CLICKS, RATES | {"ignore": "UK"}, "unknown label to ignore 'UK'"),
        (CLICKS, RATES | {"ignore": ["A", "B"]}, "no row with a reward"),
    ],
)
def test_bad_tables(table, options, cause):
    with pytest.raises(ValueError, match=cause):
        make_setting(data=table, **options)


def test_sparse_agents():
    table = with_rewards(0, 1, 1, 1, 0, 0, 1, 0)
    tiny = pd.DataFrame({"agent": ["t1", "t2"], "arm": ["A", "B"], "reward": ["?", 0]})
    with pytest.raises(ValueError, match="--max-agents"):
        make_setting(data=pd.concat([table, tiny.assign(reward=1)]))
    for given, options in [
        (pd.concat([table, tiny.assign(reward=1)]), {"max_agents": 2}),
        (pd.concat([table, tiny]), {"ignore": ["t1", "t2"]}),
    ]:
        source = source_of(data=given, **options)
        assert (source.means.tolist(), source.agent_labels) == ([[0.5, 1], [0, 0.5]], ("x", "y"))
    assert source_of(data=table.replace("B", "a")).arm_labels == ("A", "a")


TRIAL = "site,drug,dose,died\n" + "".join(
    f"{site},{drug},{dose},{died}\n"
    for site in "xy"
    for drug, dose, deaths in [("a", 1, "011"), ("a", 2, "001"), ("b", 1, "111")]
    for died in deaths
)


@pytest.mark.slow
def test_the_flags_and_suite_fields_and_what_the_terminal_says(cli):
    Path("data.csv").write_text(TRIAL)
    columns = "--agent-column site --arm-column drug --arm-column dose --reward-column died"
    words = f"--data data.csv {columns} --lower-is-better --ignore b --policy greedy --runs 2"
    status, out, err = cli("run", *words.split(), "--horizon", 20, "--out", "kept")
    assert status == 0 and "a / 2, with mean 0.3333333 (lower is better)" in out
    assert (
        "data.csv was read as 2 agents (x, y) and 2 arms (a / 1, a / 2), with empirical rewards. "
        "Lower is better, so the best arm is a / 2, with mean 0.3333. Left out: b\n"
    ) in err
    assert cli(*shlex.split(load("kept").entries[0].command)[1:]).out == out
    Path("suite.toml").write_text(
        "[[scenarios]]\ndata = 'data.csv'\nagent_column = 'site'\narm_column = ['drug', 'dose']\n"
        "reward_column = 'died'\nlower_is_better = true\nignore = ['b / 1']\nhorizon = 20"
    )
    assert evaluate("greedy", suite="suite.toml", runs=2).runs().equals(load("kept").runs())


@pytest.mark.parametrize("seen", ["4,000", "4.500", "4 000"])
def test_a_mark_in_a_count_groups_thousands(tmp_path, seen):
    (tmp_path / "a.csv").write_text(f"agent;arm;seen;clicks\nx;A;{seen};90\nx;B;900;9")
    means = source_of(data=tmp_path / "a.csv", **RATES).means
    assert means.tolist() == [[90 / int(seen[0] + seen[2:]), 0.01]]
