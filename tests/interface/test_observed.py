"""What a policy does is observed, or declared for the zoo, and never guessed from its names."""

import pytest

from evaluation import evaluate
from fmab_gym.options.setting import make_setting
from helpers import Follower, definition, play, ranged
from policies import IDLE, Agent, MisfitError, PerAgentPolicy, Server, make_policy
from policies.check.disclosure import disclosures, numbers_read
from policies.factory import as_policy
from policies.zoo.catalogue import ZOO

SMALL = {"n_agents": 3, "n_arms": 3, "horizon": 50}
CLEAR = {"scenario": "linear,gap=2,heterogeneity=0"} | SMALL


class Delegates(Agent):
    def __init__(self, helper=None):
        self.helper = helper

    def act(self, obs, info):
        chosen = self.helper(self, obs) if self.helper else None
        return obs["time"] % 3 if chosen is None else chosen


def answer_late(agent, obs):
    if obs["time"] > 30:
        agent.answer(obs["means"].argmax())
        return IDLE


def report_often(agent, obs):
    if obs["time"] % 5 == 0:
        agent.report()


def record_time(agent, obs):
    agent.record("time", obs["time"])


def test_an_agent_may_answer_through_a_helper_and_one_that_never_does_is_unranked():
    policies = {"helped": Delegates(answer_late), "silent": Delegates()}
    summary = evaluate(policies, objective="identify", runs=1, **CLEAR).summary()
    assert summary["rank"].fillna(0).tolist() == [1, 0] and summary["errors"].tolist() == [0, 1]
    assert "calls self.answer(arm)" in summary["note"][1]


def test_an_agent_may_report_through_a_helper_and_one_that_never_does_is_said_to():
    policies = {"helped": Delegates(report_often), "silent": Delegates()}
    board = evaluate(policies, sync_period="on-demand", runs=2, **SMALL)
    summary = board.summary().set_index("policy")
    assert summary["uploads"].to_dict() == {"helped": 30, "silent": 0}
    assert summary["note"].str.contains("never reported").to_dict() == {
        "helped": False,
        "silent": True,
    }


def test_a_board_may_rank_by_what_a_helper_records_and_a_typo_stops_it_early(played):
    policy = {"helped": Delegates(record_time)}
    assert evaluate(policy, rank_by="time", runs=2, **SMALL).summary()["time"].tolist() == [49]
    played.clear()
    with pytest.raises(ValueError, match="did you mean 'time'"):
        evaluate(policy, rank_by="tmie", runs=100, workers=1, **SMALL)
    assert len(played) == 1


class CountsChanges(Agent):
    compiled = True

    def reset(self):
        self.changes = 0

    def concerns(self, problem):
        return ["it trusts liars"] if problem.liars else []

    def act(self, obs, info):
        self.changes += 1
        return 0


class ReadsLate(CountsChanges):
    def act(self, obs, info):
        return self.problem.changes if obs["time"] > 40 else 0


class Reader(Server):
    def reset(self):
        self.trim = self.problem.liars


class HasAReader(Delegates):
    communication = "server"

    def make_server(self):
        return Reader()


class TeamReader(Follower):
    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        self.stretch = problem.horizon / (1 + problem.changes)

    def concerns(self, problem):
        return ["it trusts liars"] if problem.liars else []


@pytest.mark.parametrize(
    ("policy", "told"),
    [
        (CountsChanges, []),
        (ReadsLate, ["changes"]),
        (HasAReader, ["liars"]),
        (TeamReader, ["changes"]),
        (Delegates(lambda agent, obs: agent.problem.liars), ["liars"]),
    ],
)
def test_a_policy_is_said_to_be_told_the_numbers_that_it_reads(policy, told):
    setting = make_setting(liars=1, changes=1, **SMALL)
    phrases = disclosures(as_policy(policy)[1], setting, may_play=True)
    assert list(phrases[:-1]) == [f"told the number of {number}" for number in told]


@pytest.mark.slow
@pytest.mark.parametrize("name", ZOO)
def test_the_catalogue_says_what_each_zoo_policy_does(name):
    declared = ZOO[name]
    spec = ranged(name)
    setting = make_setting(n_agents=4, n_arms=3, horizon=30, liars=1, changes=1)
    assert numbers_read(make_policy(spec), setting) == declared.told

    # The bare class is an outside policy, so it is not skipped for what the catalogue says.
    params = make_policy(spec).params
    agent = type(name, (definition(name),), {"compiled": False})
    easy = CLEAR | {"scenario": "linear,gap=9,heterogeneity=0", "horizon": 150}
    *_, played = play(PerAgentPolicy(agent, **params), objective="identify", **easy)
    assert (played.answers >= 0).any() == declared.answers
    if played.communication == "broadcast":
        on_demand = PerAgentPolicy(agent, **params | {"sync_period": "on-demand"})
        try:
            uploads = play(on_demand, **SMALL)[1].counts["uploads"]
        except MisfitError:
            uploads = 0
        assert (uploads > 0) == declared.reports


def test_a_policy_that_fails_while_it_is_watched_is_unchecked():
    _, policy = as_policy(Delegates(lambda agent, obs: 1 / 0))
    phrases = disclosures(policy, make_setting(liars=1, **SMALL), may_play=True)
    assert phrases[0] == "unchecked for whether it is told the number of liars"
