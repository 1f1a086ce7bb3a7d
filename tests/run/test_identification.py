import json

import numpy as np
import pytest

from evaluation import evaluate, load, trace
from helpers import assert_same, make_env, plain_form
from policies import IDLE, Agent, SuitabilityWarning, check_policy, make_policy

TINY = {"means": [[1, 0], [1, 2]], "objective": "identify", "horizon": 50}  # a tie on average
FIVE = {"scenario": "linear,gap=0.5", "n_agents": 5, "n_arms": 3, "objective": "identify"}


class Hasty(Agent):
    """Agent i pulls arm 0 for `rounds + i` rounds. Then it says `arm`, unless that is negative."""

    communication = "none"
    compiled = True

    def __init__(self, arm=0, rounds=3):
        self.arm, self.rounds = arm, rounds

    def act(self, obs, info):
        if obs["time"] < self.rounds + self.index:
            return 0
        if self.arm >= 0:
            self.answer(self.arm)
        self.hold(10**9)
        return IDLE


@pytest.mark.parametrize("agent", [Hasty, plain_form(Hasty)])
def test_pulls_rounds_and_errors_by_hand(agent):
    def row(arm, **options):
        runs = evaluate(agent(arm), runs=1, **TINY | options).runs()
        return runs[["pulls", "rounds", "errors", "best_arm_found"]].iloc[0].tolist()

    assert row(0) == row(1) == [4 + 3 + 4, 4, 0, 1]
    assert row(0, warm_start=False, alpha=1) == [3 + 4, 4, 1, 0.5]
    assert row(-1) == [11, 50, 1, 0]
    assert len(trace(agent, **TINY).pulls) == 7


def test_the_board_ranks_by_pulls_among_those_that_keep_to_delta(tmp_path):
    entries = {"slow": Hasty(0, 9), "wrong": Hasty(1, 1), "quick": Hasty(0, 5), "ucb": "fed-ucb-ue"}
    with pytest.warns(SuitabilityWarning, match="skipped ucb.*never answers"):
        board = evaluate(entries, runs=30, out=tmp_path, **TINY | {"means": [[1, 0]] * 2})
    summary = board.summary().set_index("policy")
    assert summary["rank"].fillna(0).to_dict() == {"wrong": 0, "quick": 1, "slow": 2}
    assert "significantly above delta=0.05" in summary.loc["wrong", "note"]
    assert summary.loc["quick", "errors_high"] == pytest.approx(1 - 0.025 ** (1 / 30))
    assert "pulls  95% interval" in repr(board) and "errors" in board.latex(["pulls", "errors"])
    assert_same(load(tmp_path), board)


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["fed-elim", "w-cpe"])
@pytest.mark.parametrize("faults", [{}, {"loss": 0.3, "delay": 2, "absence": 0.2, "outage": 5}])
def test_the_gymnasium_loop_replays_a_run_that_finds_the_best_arm(spec, faults):
    options = FIVE | {"scenario": "linear,gap=1,heterogeneity=0.1"} | faults
    runs = evaluate(spec, runs=30, **options).runs()
    env, policy, rounds = make_env(**options), make_policy(spec), 0
    obs, info = env.reset(seed=0)
    policy.reset(env.unwrapped.problem, 0)
    while (actions := policy.act(obs, info)) is not None and not policy.is_finished:
        assert actions in env.action_space
        obs, *_, info = env.step(actions)
        rounds += 1
    assert (obs["counts"].sum(), rounds) == tuple(runs[["pulls", "rounds"]].iloc[0])
    assert (policy.answers == env.unwrapped.local_means.mean(axis=0).argmax()).all()
    assert (
        runs["errors"].sum() == 0 and check_policy(spec, quick=True, **options).verdict == "passed"
    )


@pytest.mark.parametrize("spec", ["fed-elim", "w-cpe"])
def test_with_no_messages_nobody_answers(spec):
    row = evaluate(spec, runs=3, loss=1, horizon=200, **FIVE).summary().iloc[0]
    assert (row["errors"], row["rounds"]) == (1, 200)
    assert "3 of its runs reached the horizon" in row["note"]


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        (Hasty, {"objective": "regret"}, "IDLE, which needs objective=identify"),
        (Hasty(2), {}, "round 4.*agent 0.*answer takes an arm"),
        (Hasty, {"delta": 1}, "between 0 and 1"),
        (Hasty, {"objective": "regret", "delta": 0.1}, "only with objective=identify"),
        (Hasty, {"objective": "identfy"}, "did you mean 'identify'"),
        ("greedy", {}, "never answers"),
    ],
)
def test_bad_input(policy, options, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(policy, runs=1, **TINY | options)


def test_an_idle_agent_has_no_reward_and_no_regret():
    env = make_env(**TINY | {"alpha": 1})
    env.reset(seed=0)
    obs, reward, *_ = env.step(np.array([IDLE, IDLE]))
    assert (reward, env.unwrapped.regret, obs["counts"].sum()) == (0, 0, 4)


@pytest.mark.slow
def test_the_suite_and_the_flags(cli):
    rows = json.loads(
        cli("run", "--suite", "identify-v0", "--runs", 1, "--delta", 0.1, "--json").out
    )
    assert len(rows) == 12 and all(
        row["rounds"] < 10**6 for row in rows if row["policy"] == "w-cpe"
    )
