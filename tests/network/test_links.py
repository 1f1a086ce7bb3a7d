"""Loss, delay, failing links, absence and false messages: their rates, and what they cost."""

import numpy as np
import pytest

from evaluation import evaluate, trace
from fmab_gym import FMABError
from helpers import Follower, make_env, play
from policies import EVERYONE, SERVER, Agent, PerAgentPolicy, Server


class Reporter(Agent):
    """Sends two values to a deaf server in the first `rounds` rounds."""

    communication = "server"

    def __init__(self, rounds=10**9, reliable=False):
        self.rounds, self.reliable = rounds, reliable

    def make_server(self):
        return Server()

    def talk(self, obs):
        if obs["time"] < self.rounds:
            self.send(SERVER, [1.0, 2.0], reliable=self.reliable)

    def act(self, obs, info):
        return 0


class Greeter(Agent):
    communication = "neighbours"

    def __init__(self, seen=None):
        self.note = seen

    def talk(self, obs):
        if self.note:
            self.note(obs["time"] + 1, self.index, self.live_neighbours())
        self.send(EVERYONE)

    def act(self, obs, info):
        return 0


def near(samples, mean):
    samples = np.asarray(samples, float)
    return abs(samples.mean() - mean) <= 4 * samples.std() / np.sqrt(samples.size)


def test_each_message_to_each_receiver_is_lost_at_the_rate_and_still_charged():
    options = {"n_agents": 5, "horizon": 500, "loss": 0.3}
    lost = trace(Greeter, **options).messages["arrived"].isna().to_numpy().reshape(-1, 4)
    assert near(lost, 0.3) and near(lost[:, 0] & lost[:, 1], 0.09)
    assert evaluate(Greeter, runs=1, **options).runs()["messages"].tolist() == [500 * 20]


@pytest.mark.parametrize(
    ("delay", "mean", "least"),
    [(7, 7, 7), ("geometric,mean=4", 4, 0), ("uniform,low=2,high=5", 3.5, 2)],
)
def test_delays(delay, mean, least):
    messages = trace(Reporter(rounds=300), n_agents=10, horizon=500, delay=delay).messages
    taken = messages["arrived"] - messages["sent"]
    assert len(taken) == 3000 and near(taken, mean) and taken.min() == least


def test_a_delay_longer_than_the_calendar_is_kept():
    messages = trace(Reporter(rounds=1), n_agents=1, horizon=9000, delay=8500).messages
    assert messages["arrived"].tolist() == [8501]


def test_an_edge_fails_both_ways_and_its_ends_can_see_that():
    live = set()

    def note(round_, agent, neighbours):
        live.update((round_, agent, other) for other in neighbours)

    messages = trace(
        Greeter(note), n_agents=6, horizon=400, graph="ring", link_failure=0.3
    ).messages
    arrived = set(messages.dropna()[["sent", "sender", "receiver"]].itertuples(index=False))
    assert arrived == live == {(round_, other, agent) for round_, agent, other in live}
    assert abs(len(live) / 4800 - 0.7) < 4 * np.sqrt(0.21 / 2400)


def test_an_absent_agent_does_not_pull_send_or_receive():
    run = trace(Greeter, n_agents=6, horizon=2000, absence=0.3, outage=4)
    present = np.zeros((2000, 6), bool)
    present[run.pulls["round"] - 1, run.pulls["agent"]] = True
    blocks = present.reshape(-1, 4, 6)
    assert (blocks == blocks[:, :1]).all() and near(blocks[:, 0], 0.7)
    sent, senders, receivers = run.messages[["sent", "sender", "receiver"]].to_numpy().T
    assert present[sent - 1, senders].all() and len(sent) == 5 * present.sum()
    assert (run.messages["arrived"].notna() == present[sent - 1, receivers]).all()


def test_all_policies_meet_the_same_absences_failed_links_and_liars():
    options = {"n_agents": 5, "horizon": 60, "absence": 0.3, "link_failure": 0.4, "liars": 2}
    runs = [trace(policy, 3, **options) for policy in (Greeter, "random", "gossip-ucb")]
    assert all(
        run.pulls[["round", "agent"]].equals(runs[0].pulls[["round", "agent"]]) for run in runs
    )
    # Gossip-UCB sends in act, so its messages also need the receiver in the round after.
    greeted, gossiped = (
        run.messages.set_index(["sent", "sender", "receiver"]) for run in runs[::2]
    )
    here = set(runs[0].pulls[["round", "agent"]].itertuples(index=False))
    both = [(t, i, j) for t, i, j in greeted.index if {(t, j), (t + 1, j)} <= here]
    lost = [each[each["kind"] == 0].loc[both, "arrived"].isna() for each in (greeted, gossiped)]
    assert lost[0].equals(lost[1]) and 0 < lost[0].mean() < 1
    board = evaluate(["random", "greedy"], runs=20, **options)
    free = [entry.agent_regret == 0 for entry in board.entries]
    assert (free[0].sum(axis=1) == 2).all() and free[1][free[0]].all()
    assert len({tuple(row) for row in free[0]}) > 3


def test_a_reliable_message_is_sent_and_charged_in_each_round_until_it_arrives():
    options = {"n_agents": 400, "horizon": 60, "loss": 0.75, "delay": 2}
    attempts = trace(Reporter(1, reliable=True), **options).messages.groupby("sender")
    assert near(attempts.size(), 4) and attempts["arrived"].count().eq(1).all()
    assert attempts["sent"].max().equals(attempts.size())
    assert (attempts["arrived"].max() == attempts.size() + 2).all()
    row = play(PerAgentPolicy(Reporter, rounds=1, reliable=True), **options)[2].channel.counts
    assert (row["messages"], row["bits"]) == (attempts.size().sum(), 128 * attempts.size().sum())


@pytest.mark.parametrize("absence", [0, 0.4])
def test_reliable_messages_that_can_never_arrive_are_charged_for_ever(absence):
    options = {"n_agents": 2, "horizon": 10, "loss": 1, "absence": absence}
    row = evaluate(Reporter(3, reliable=True), runs=1, **options).runs().iloc[0]
    assert row["messages"] == len(trace(Reporter(3, reliable=True), **options).messages)
    assert absence or row["messages"] == 2 * (10 + 9 + 8)


@pytest.mark.slow
def test_a_queue_past_its_limit_is_a_clear_error():
    class Flood(Reporter):
        def talk(self, obs):
            self.send(SERVER, np.broadcast_to(0.0, 2**27 + 1))

    with pytest.raises(FMABError, match=r"round 1: agent 0: .*limit of 2 GiB"):
        evaluate(Flood, n_agents=1, horizon=9, delay=5, runs=1)


def heard_by_the_server(**options):
    heard = {}

    class Listener(Server):
        def receive(self, message):
            heard[message.sender] = message.values

    class Sender(Reporter):
        def make_server(self):
            return Listener()

        def talk(self, obs):
            self.send(SERVER, np.full(50, 0.1))

    _, env, policy = play(PerAgentPolicy(Sender), n_agents=4, horizon=1, **options)
    return np.array([heard[agent] for agent in range(4)]), env.liars, policy.channel.counts


def test_only_liars_values_are_garbled_or_forged():
    values, liars, _ = heard_by_the_server(liars=2, attack="garble")
    assert (np.delete(values, liars, 0) == 0.1).all() and not (abs(values[liars]) < 1e20).any()
    assert 0 < np.isnan(values[liars]).mean() < 1
    values, (liar,), _ = heard_by_the_server(
        liars=1, attack=lambda sent: sent.values + sent.sender + 1
    )
    assert values[:, 0].tolist() == [0.1 + (liar + 1) * (agent == liar) for agent in range(4)]


@pytest.mark.parametrize(
    ("attack", "cause"), [(lambda _: 1 / 0, "ZeroDivision"), (lambda _: [1], "must return the 10")]
)
def test_a_failing_attack_is_named_from_compiled_code(attack, cause):
    with pytest.raises(FMABError, match=f"the attack function failed: .*{cause}"):
        evaluate("greedy", liars=1, attack=attack, horizon=20, runs=1)


def test_message_bits_round_and_charge_every_policys_values():
    values, _, counts = heard_by_the_server(message_bits=16)
    assert (values == np.float16(0.1)).all() and counts["bits"] == 200 * 16
    row = evaluate("greedy", n_agents=2, n_arms=3, horizon=10, runs=1, message_bits=32).runs()
    assert row["bits"].tolist() == [4 * 3 * (32 + 64)]


def test_the_broadcast_is_late_both_ways():
    # Reports leave after rounds 4, 8, ...; the server uses the first after round 8, on schedule.
    env, seen = make_env(means=[[0, 1]] * 2, noise=0, sync_period=4, delay=3, horizon=12), []
    env.reset(seed=0)
    for _ in range(12):
        obs, _, _, _, info = env.step([1, 1])
        seen.append(
            (
                info["broadcast"]["counts"][1],
                obs["broadcast_counts"][0, 1],
                obs["broadcast_round"][0],
            )
        )
    assert [seen[after - 1] for after in (4, 6, 7, 8, 10, 11, 12)] == [
        (1, 1, 0), (1, 1, 0), (1, 1, 4), (5, 1, 4), (5, 1, 4), (5, 5, 8), (9, 5, 8),
    ]  # fmt: skip


def test_a_broadcast_is_fresh_in_the_round_in_which_it_arrives():
    fresh = []

    class Listener(Agent):
        def act(self, obs, info):
            if info["broadcast"]["fresh"]:
                fresh.append((obs["time"], info["broadcast"]["round"]))
            return 0

    play(PerAgentPolicy(Listener), n_agents=1, sync_period=4, delay=3, horizon=12)
    assert fresh == [(0, 0), (7, 4), (11, 8)]


def test_a_team_policy_is_skipped_on_faulty_links():
    board = evaluate([Follower, "central-ucb", "greedy"], loss=0.1, horizon=20, runs=2)
    assert board.summary()["policy"].tolist() == ["greedy"]
    assert "skipped Follower" in board.notes[0] and "policies.Agent" in board.notes[0]
    assert len(evaluate(Follower, liars=1, changes=1, horizon=20, runs=2).runs()) == 2


@pytest.mark.parametrize("warm_start", [True, False])
def test_only_a_shared_warm_start_escapes_the_faults(warm_start):
    class Sharer(Reporter):
        shares_warm_start = True

    options = {"n_agents": 6, "horizon": 9, "loss": 0.5, "delay": 3, "absence": 0.5}
    sent = trace(Sharer, warm_start=warm_start, **options).messages
    is_prompt = (sent["arrived"] == sent["sent"]).fillna(False)
    assert sent["sent"][is_prompt].tolist() == [1] * 6 * warm_start
