"""What talking costs, and when a policy reports."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluation import evaluate, sweep, trace, tune
from helpers import make_env, plain_form, play, problem_of
from policies import EVERYONE, Agent, PerAgentPolicy, check_policy, make_policy

SMALL = {"scenario": "model2", "n_agents": 4, "n_arms": 3, "horizon": 120}
FAULTS = {"loss": 0.2, "delay": "geometric,mean=2", "absence": 0.2}


def uploads_in(run):
    sent = run.messages.query("sender >= 0")
    return len(sent.drop_duplicates(["sent", "sender", "receiver"]))


class Chatty(Agent):
    communication = "neighbours"

    def talk(self, obs):
        for _ in range(self.rng.integers(4)):
            to = self.rng.choice([EVERYONE, *self.problem.graph.neighbours(self.index)])
            self.send(to, reliable=self.rng.random() < 0.2)

    def act(self, obs, info):
        self.talk(obs)
        return 0


@pytest.mark.slow
@settings(max_examples=15)
@given(
    graph=st.sampled_from(["complete", "star"]),
    loss=st.sampled_from([0, 0.3, 1]),
    delay=st.sampled_from([0, 2, "geometric,mean=2"]),
    absence=st.sampled_from([0, 0.3]),
)
def test_an_upload_is_all_that_goes_over_one_link_in_one_round(**faults):
    options = {"n_agents": 9, "n_arms": 2, "horizon": 12} | faults
    assert play(PerAgentPolicy(Chatty), **options)[2].channel.uploads == uploads_in(
        trace(Chatty, **options)
    )


def test_the_total_regret_ranks_and_a_measure_sees_every_count():
    measures = {"own": lambda run: run.uploads + run.downlink_bits - run.bits + run.uplink_bits}
    board = evaluate(["greedy", "random"], upload_cost=50, measures=measures, runs=30, **SMALL)
    runs = board.runs()
    assert runs["uploads"].tolist() == runs["own"].tolist() == [48] * 30 + [0] * 30
    np.testing.assert_allclose(runs["total_regret"], runs["regret"] + 50 * runs["uploads"])
    assert board.summary()["policy"].tolist() == ["random", "greedy"]
    last = board.curves().groupby("policy")["total_regret"].last()
    assert last["greedy"] == pytest.approx(runs["total_regret"][:30].mean())
    assert board.plot().axes[0].lines[0].get_ydata()[-1] == last["greedy"]
    assert "Mean total regret" in board.latex()


@pytest.mark.parametrize("options", [{}, FAULTS, FAULTS | {"sync_period": "on-demand"}])
def test_the_envs_reward_pays_for_uploads(options):
    env, total = make_env(upload_cost=0.7, signal="regret", **SMALL | options), 0
    env.reset(seed=0)
    for _ in range(SMALL["horizon"]):
        _, reward, _, _, info = env.step(env.action_space.sample())
        total += reward
    uploads = env.unwrapped.counts["uploads"]
    assert uploads and -total == pytest.approx(info["regret"] + 0.7 * uploads)
    assert -total == pytest.approx(info["total_regret"])


@pytest.mark.parametrize("faults", [{}, FAULTS])
def test_a_policys_own_period_is_the_problems_with_that_period(faults):
    own = evaluate("fed-ucb-ue,sync_period=40", runs=2, **SMALL | faults)
    problems = evaluate("fed-ucb-ue", sync_period=40, runs=2, **SMALL | faults)
    np.testing.assert_array_equal(own.entries[0].curves, problems.entries[0].curves)
    assert own.settings()["model2"]["sync_period"] == 10


def test_a_period_is_refused_where_it_would_do_nothing():
    with pytest.raises(ValueError, match="which PFUCB does not use"):
        make_policy("pf-ucb,sync_period=5")
    with pytest.raises(ValueError, match="make the env with the same"):
        make_policy("greedy,sync_period=5").reset(problem_of(**SMALL))
    with pytest.raises(ValueError, match="never reports on demand"):
        evaluate("greedy,sync_period=on-demand", **SMALL)


def test_the_period_is_tuned_to_a_budget_and_swept():
    tuning = tune("fed-ucb-ue", max_bits=8000, budget=6, runs=5, **SMALL)
    row = tuning.board.summary().iloc[0]
    assert row["rank"] == 1 and row["bits"] <= 8000 and "sync_period=" in row["policy"]
    swept = sweep("greedy", param="policy.sync_period", values=[20, 60], runs=2, **SMALL)
    assert swept.table["uploads"].tolist() == [24, 8]


class Periodic(Agent):
    compiled = True

    def act(self, obs, info):
        return self.argmax(info["broadcast"]["means"] + 1 / np.sqrt(obs["counts"]))


class Punctual(Periodic):
    sync_period = "on-demand"

    def act(self, obs, info):
        if obs["time"] % 10 == 9:
            self.report()
        return super().act(obs, info)


@pytest.mark.parametrize("policy", [Punctual, plain_form(Punctual)])
def test_reporting_every_e_rounds_is_the_periodic_broadcast(policy):
    periodic, on_demand = evaluate([Periodic, policy], runs=2, **SMALL).entries
    np.testing.assert_array_equal(periodic.curves, on_demand.curves)
    assert on_demand.ranked and on_demand.final("uploads").tolist() == [48, 48]


def test_the_server_answers_all_in_each_round_in_which_a_report_arrives():
    run = trace(Punctual, **SMALL | FAULTS)
    arrivals = run.messages.query("receiver == -1")["arrived"].dropna()
    answers = run.messages.query("sender == -1").groupby("sent").size()
    assert set(answers.index) == set(arrivals) and set(answers) == {4}
    row = evaluate(Punctual, runs=1, **SMALL | FAULTS).runs().iloc[0]
    env = play(PerAgentPolicy(Punctual), sync_period="on-demand", **SMALL | FAULTS)[1]
    assert (env.regret, env.counts["messages"]) == (row["regret"], row["messages"])
    assert (run.regret, len(run.messages)) == (row["regret"], row["messages"])


def test_a_leak_through_the_choice_to_report_is_found():
    class Nosy(Agent):
        sync_period, last = "on-demand", 0.0

        def act(self, obs, info):
            if self.index and Nosy.last > obs["last_reward"]:
                self.report()
            Nosy.last = obs["last_reward"]
            return 0

    with pytest.raises(ValueError, match=r"locality.*reports"):
        check_policy(Nosy, quick=True, **SMALL)


@pytest.mark.parametrize("server", [True, False])
@pytest.mark.parametrize("spec", ["fed-ucb-ue", "ppo-talk", "pf-ucb", "gossip-ucb", "local-ucb"])
def test_the_loops_total_regret_is_the_boards_or_the_loop_says_why_not(spec, server):
    options = SMALL | {"upload_cost": 10.0, "server": server}
    policy = make_policy(spec)
    is_billed_alike = policy.communication == "broadcast" or (spec == "local-ucb" and not server)
    if not is_billed_alike:
        with pytest.raises(ValueError, match="Its reward and total_regret would be wrong"):
            play(policy, **options)
    elif server or spec != "fed-ucb-ue":
        _, env, _ = play(policy, **options)
        (on_board,) = evaluate(spec, runs=1, **options).runs()["total_regret"]
        assert env._simulation.totals()["total_regret"] == pytest.approx(on_board)


@pytest.mark.parametrize("spec", ["pf-ucb", "gossip-ucb", "local-ucb"])
def test_the_remedy_that_the_loop_names_gives_the_boards_total_regret(spec):
    _, env, policy = play(spec, **SMALL)
    (on_board,) = evaluate(spec, runs=1, upload_cost=10, **SMALL).runs()["total_regret"]
    assert env.regret + 10 * policy.channel.uploads == pytest.approx(on_board)
