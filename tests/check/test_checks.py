import re

import numpy as np
import pandas as pd
import pytest

from evaluation import evaluate, load
from helpers import ROOT, Fixed, Follower
from policies import Agent, CompiledPolicy, Policy, PolicyCheckError, check_policy
from policies.kernels import kernel

SMALL = {"n_agents": 5, "n_arms": 4, "horizon": 400}


def everyone(policy, scores):
    return np.full(policy.problem.n_agents, np.argmax(scores))


class Averages(Policy):
    def act(self, obs, info):
        return everyone(self, obs["means"].mean(axis=0))


class AveragesLate(Follower):
    def act(self, obs, info):
        return (
            everyone(self, obs["means"].mean(axis=0))
            if obs["time"][0] > 300
            else super().act(obs, info)
        )


class AveragesInSilence(Averages):
    communication = "none"


class ReadsOneRow(Policy):
    def act(self, obs, info):
        return obs["means"][[0, 1, 2, 4, 4]].argmax(axis=1)


@kernel
def copy_agent_zero(state, view, actions):
    actions[:] = view.means[0].argmax()


class CompiledLeak(CompiledPolicy):
    choose = copy_agent_zero


@pytest.mark.slow
@pytest.mark.parametrize(
    "cheat",
    [
        Averages,
        AveragesLate,
        AveragesInSilence,
        ReadsOneRow,
        CompiledLeak,
    ],
)
def test_leaks_fail_with_the_round_and_agents_named(cheat):
    with pytest.raises(ValueError, match=r"locality.*agent \d.*agents? \d.* round \d+"):
        check_policy(cheat, quick=True, **SMALL)


class Unseeded(Policy):
    def act(self, obs, info):
        return np.random.default_rng().integers(4, size=5)


class Remembers(Policy):
    calls = 0

    def act(self, obs, info):
        self.calls += 1
        return np.full(5, min(3, self.calls // 50))


class Scribbles(Follower):
    def act(self, obs, info):
        obs["counts"] += 1
        return super().act(obs, info)


class OutOfRange(Policy):
    def act(self, obs, info):
        return np.full(5, 4)


@pytest.mark.parametrize(
    ("policy", "check"),
    [
        (Unseeded, "determinism"),
        (Remembers, "a clean reset"),
        (Scribbles, "unwritten inputs"),
        (OutOfRange, "valid actions"),
    ],
)
def test_other_faults(policy, check):
    with pytest.raises(PolicyCheckError) as caught:
        check_policy(policy, **SMALL)
    assert caught.value.check == check


class SharedCoin(Follower):
    def act(self, obs, info):
        return np.where(
            self.rng.random(5) < 0.2, obs["means"].argmax(axis=1), super().act(obs, info)
        )


class OwnCoins(Follower):
    def act(self, obs, info):
        return np.where(
            self.uniform() < 1 / (2 + obs["last_reward"] ** 2), 0, super().act(obs, info)
        )


class MoodyAgent(Agent):
    def act(self, obs, info):
        return self.rng.integers(4) if obs["last_reward"] > 3 else obs["means"].argmax()


class MoodyDraws(Policy):
    def act(self, obs, info):
        return [self.rng.integers(4) if reward > 3 else 0 for reward in obs["last_reward"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "honest",
    [
        Follower,
        SharedCoin,
        OwnCoins,
        MoodyAgent,
        f"{ROOT}/examples/event_triggered.py:FourBitUCB",
        f"{ROOT}/examples/graph_consensus.py:ConsensusUCB",
    ],
)
def test_honest_policies_pass(honest):
    assert check_policy(honest, **SMALL).verdict == "passed"


def test_private_use_of_the_shared_generator_is_inconclusive():
    report = check_policy(MoodyDraws, **SMALL)
    assert report.verdict == "inconclusive" and "self.uniform" in report.detail


def test_evaluate_demotes_a_leak_and_nobody_else():
    board = evaluate([Averages, MoodyDraws, Follower, "central-ucb"], runs=3, **SMALL)
    summary = board.summary().set_index("policy")
    unranked = summary[pd.isna(summary["rank"])]
    assert set(unranked.index) == {"Averages", "central-ucb"}
    assert unranked["note"].str.contains("centralised").all()
    assert "inconclusive" in summary.loc["MoodyDraws", "note"]


def test_the_command_exits_with_1_on_a_failure(cli):
    flags = ("--n-agents", 5, "--horizon", 200)
    failed = cli("check", f"{__name__}:Averages", *flags)
    assert failed.status == 1 and "round" in failed.out
    passed = cli("check", "greedy", *flags)
    assert passed.status == 0 and "passed" in passed.out


class NeedsALongHorizon(AveragesInSilence):
    def act(self, obs, info):
        obs["time"][0].item() % (self.problem.horizon // 200)
        return super().act(obs, info)


class AveragesAndShifts(Policy):
    communication = "none"

    def act(self, obs, info):
        self.rng.random(int((obs["last_reward"] > 3).sum()))
        return everyone(self, obs["means"].mean(axis=0) + 3 / np.sqrt(obs["counts"][0]))


@pytest.mark.parametrize("cheat", [NeedsALongHorizon, AveragesAndShifts])
def test_a_leak_cannot_hide_behind_the_probe(cheat):
    summary = evaluate([cheat, "random"], runs=3, **SMALL).summary()
    assert summary["policy"][0] == cheat.__name__ and pd.isna(summary["rank"][0])
    assert "centralised" in summary["note"][0]


class Sampler:
    def __init__(self, seed):
        self.generators = {"beta": np.random.default_rng(seed)}


class LocalThompson(Policy):
    communication = "none"

    def __init__(self, source):
        self.source = source

    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        np.random.seed(seed)  # noqa: NPY002
        self.helper = Sampler(seed)
        self.own = self.rng.spawn(problem.n_agents)

    def act(self, obs, info):
        wins = obs["means"] * obs["counts"]
        shapes = 1 + wins, 1 + obs["counts"] - wins
        if self.source == "own":
            return [rng.beta(a, b).argmax() for rng, a, b in zip(self.own, *shapes, strict=True)]
        rng = self.helper.generators["beta"] if self.source == "helper" else np.random
        return rng.beta(*shapes).argmax(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "verdict"),
    [("helper", "inconclusive"), ("global", "inconclusive"), ("own", "passed")],
)
def test_local_thompson_sampling_is_never_called_centralised(source, verdict):
    assert check_policy(LocalThompson(source), scenario="bernoulli", **SMALL).verdict == verdict


def test_an_unchecked_entry_is_marked_and_cannot_lead(tmp_path):
    entrants = {"unsure": LocalThompson("helper"), "random": "random"}
    options = {"means": [[0.9, 0.1, 0.1]] * 4, "distribution": "bernoulli", "horizon": 200}
    evaluate(entrants, runs=5, out=tmp_path, **options)
    unsure, random = load(tmp_path).summary().itertuples()
    assert pd.isna(unsure.rank) and "unchecked entry cannot lead" in unsure.note
    assert random.rank == 1
    evaluate({"best": Fixed(0)}, runs=5, out=tmp_path, **options)
    assert re.search(r"2\?  unsure", repr(load(tmp_path)))


class FailsOnRareBroadcasts(Follower):
    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        assert problem.sync_period <= problem.horizon


def test_trials_that_could_not_be_played_make_the_check_inconclusive():
    report = check_policy(FailsOnRareBroadcasts, **SMALL)
    assert report.verdict == "inconclusive" and "a problem that the check needs" in report.detail
