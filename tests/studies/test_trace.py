import pandas as pd
import pytest

from evaluation import evaluate, trace
from policies import EVERYONE, SERVER, Agent, Server

SMALL = {"n_agents": 3, "n_arms": 2, "horizon": 12}


class Hub(Server):
    def receive(self, message):
        self.send(EVERYONE, [1.0])


class Reporter(Agent):
    communication = "server"

    def make_server(self):
        return Hub()

    def talk(self, obs):
        if (obs["time"], self.index) == (4, 2):
            self.send(SERVER, obs["means"], bits=16)

    def act(self, obs, info):
        return 0


def test_messages_are_listed_receiver_by_receiver():
    messages = trace(Reporter, **SMALL).messages
    assert set(messages["sent"]) == set(messages["arrived"]) == {5}
    assert messages[["sender", "receiver", "scalars", "bits"]].to_numpy().tolist() == [
        [2, -1, 2, 32], [-1, 0, 1, 64], [-1, 1, 1, 64], [-1, 2, 1, 64],
    ]  # fmt: skip


def test_a_boards_run_is_replayed_by_its_seed():
    row = evaluate("central-ucb", "model2", seed=3, runs=2, **SMALL).runs().iloc[1]
    run = trace("central-ucb", row["seed"], scenario="model2", **SMALL)
    assert (run.regret, run.messages["bits"].sum()) == (row["regret"], row["bits"])
    assert (
        run.pulls.columns.tolist() == ["round", "agent", "arm", "reward"] and len(run.pulls) == 36
    )


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["random", "gossip-ucb", "greedy"])
def test_the_command_writes_both_tables_and_the_timeline(cli, tmp_path, spec):
    status, out, _ = cli("trace", spec, "--horizon", 30, "--loss", 0.2, "--out", "run")
    assert status == 0 and "600 pulls" in out and (tmp_path / "run/trace.png").exists()
    messages = pd.read_csv(tmp_path / "run/messages.csv")
    assert messages.columns.tolist() == "sent arrived sender receiver kind scalars bits".split()
    assert messages["arrived"].isna().any() == (spec != "random")


def test_a_trace_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match="use a shorter horizon"):
        trace("greedy", horizon=10**11)
