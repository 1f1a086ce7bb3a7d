"""A user's variant of a zoo policy."""

import numpy as np
import pytest

from evaluation import evaluate
from helpers import plain_form, play, results
from policies import Agent, PerAgentPolicy, policy_names, zoo
from policies.toolkit import ConfidenceAgent, among
from policies.zoo import FedUCBUE, FrugalUCB

SMALL = {"scenario": "model2", "n_agents": 4, "n_arms": 3, "horizon": 200}


class LateSwitch(FedUCBUE):
    def __init__(self, until=10**9):
        super().__init__()
        self.until = until

    def act(self, obs, info):
        arm = super().act(obs, info)
        return arm if obs["time"] < self.until else 0


def test_a_subclass_that_calls_super_compiles_and_is_ranked():
    np.testing.assert_equal(results(LateSwitch, **SMALL), results("fed-ucb-ue", **SMALL))
    actions, theirs = (
        play(each, **SMALL)[0] for each in (PerAgentPolicy(LateSwitch, until=50), "fed-ucb-ue")
    )
    assert (actions[:50] == theirs[:50]).all() and not actions[50:].any()
    assert evaluate(LateSwitch(50), runs=2, **SMALL).summary()["rank"].tolist() == [1]


class Base(ConfidenceAgent):
    def score(self, obs, weight=1.0):
        return obs["means"] + weight * self.width / np.sqrt(obs["counts"])

    def act(self, obs, info):
        return self.argmax(self.score(obs))


class Left(Base):
    def score(self, obs, weight=1.0):
        return among(obs["counts"] < 90, super().score(obs, weight=3 * weight))


class Right(Base):
    def score(self, obs, weight=1.0):
        return super().score(obs, weight + 1) + np.arange(3)


class Both(Left, Right):
    communication = "none"


def test_super_follows_the_order_of_the_objects_own_class():
    compiled, plain = (results(each, **SMALL) for each in (Both, plain_form(Both)))
    np.testing.assert_equal(compiled, plain)
    assert not np.array_equal(plain[1], results(plain_form(Left), **SMALL)[1])


def test_a_variant_with_a_server_is_checked_by_replay():
    class Quiet(FrugalUCB):
        compiled = False

    board = evaluate([Quiet, "frugal-ucb"], runs=2, **SMALL).summary()
    assert board["rank"].tolist() == [1, 1] and board["regret"].nunique() == 1


def test_the_zoo_exports_a_class_for_each_policy():
    classes = {getattr(zoo, name) for name in zoo.__all__}
    assert len(classes) == len(policy_names()) and all(issubclass(each, Agent) for each in classes)


@pytest.mark.slow
def test_super_with_no_such_method_names_the_line():
    class Lost(FedUCBUE):
        def act(self, obs, info):
            return super().choose(obs, info)

    with pytest.raises(ValueError, match=r"test_variants.py, line \d+: .* for a parent's method"):
        evaluate(Lost, runs=1, **SMALL)
