import numpy as np
import pandas as pd
import pytest

from evaluation import evaluate
from helpers import ROOT, Follower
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


class SendsADecoy(Policy):
    communication = "neighbours"

    def act(self, obs, info):
        self.channel.exchange(np.zeros(self.problem.n_agents), "max")
        return np.roll(obs["means"], 1, axis=0).argmax(axis=1)


class SkipsTheGraph(Policy):
    communication = "neighbours"

    def act(self, obs, info):
        self.channel.exchange(obs["means"], "mean")
        return everyone(self, obs["means"].mean(axis=0))


class NeverUploads(Policy):
    communication = "server"

    def act(self, obs, info):
        return everyone(self, self.channel.download(obs["means"].mean(axis=0)))


class NeverDownloads(Policy):
    communication = "server"

    def act(self, obs, info):
        return everyone(self, self.channel.upload(obs["means"]).mean(axis=0))


@kernel
def copy_agent_zero(state, view, actions):
    actions[:] = view.means[0].argmax()


class CompiledLeak(CompiledPolicy):
    choose = copy_agent_zero


@pytest.mark.parametrize(
    "cheat",
    [
        Averages,
        AveragesLate,
        AveragesInSilence,
        ReadsOneRow,
        SendsADecoy,
        SkipsTheGraph,
        NeverUploads,
        NeverDownloads,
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
