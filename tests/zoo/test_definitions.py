"""Each ranked policy is an agent and a server, and whatever runs it gives that one's pulls."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluation import trace
from helpers import ROOT, counts_of, definition, plain_form, play
from policies import PerAgentPolicy, make_policy, policy_names
from policies._runtime.federation import Federation
from policies.harness_api.playing import fresh_copy
from policies.interface.context import ROUND, TURN

RANKED = [name for name in policy_names() if name != "central-ucb"]
ACCELERATED = [
    name
    for name in policy_names()
    if (ROOT / "policies/_accelerators" / f"{name.replace('-', '_')}.py").exists()
]
# Narrow widths and short phases, so that every branch is taken within a few hundred rounds.
PARAMS = {
    name: {"confidence_scale": 0.2}
    for name in RANKED
    if "confidence_scale" in make_policy(name).params
}
PARAMS["pf-ucb"] |= {"enhanced": True, "phase_scale": 0.2}
PARAMS["private-gossip-ucb"] |= {"epsilon": 300, "low": -1, "high": 2}
SMALL = {"scenario": "model2", "n_agents": 4, "n_arms": 3, "horizon": 400, "sync_period": 3}
FAULTY = {
    "loss": 0.2,
    "delay": "geometric,mean=1",
    "absence": 0.2,
    "outage": 3,
    "link_failure": 0.2,
}
WORLDS = [SMALL | {"alpha": 0.3}, SMALL | FAULTY | {"graph": "ring", "warm_start": False}]


def outcome(policy, seed, **options):
    actions, env, played = play(policy, seed, **options)
    is_on_demand = env.problem.sync_period == "on-demand"  # its counts then hold the uploads
    return actions.tolist(), counts_of(env, played), is_on_demand or played.channel.uploads


@pytest.mark.slow
@pytest.mark.parametrize("name", ACCELERATED)
@settings(max_examples=25)
@given(
    data=st.data(),
    seed=st.integers(0, 1000),
    scenario=st.sampled_from(["model1", "model2", "bernoulli", "linear,gap=0,heterogeneity=0"]),
    n_agents=st.integers(1, 9),
    n_arms=st.integers(1, 5),
    sync_period=st.sampled_from([1, 3, 40]),
    warm_start=st.booleans(),
    graph=st.sampled_from(["complete", "ring", "star", "erdos-renyi,p=0.6"]),
)
def test_an_accelerator_gives_its_definitions_pulls_and_counts(name, data, seed, **options):
    params = data.draw(st.sampled_from([PARAMS.get(name, {}), {}]))
    if name == "fed-ucb-ue":
        params = params | {"underexplored": data.draw(st.sampled_from(["scaled", "lag", "strict"]))}
    if options["scenario"].startswith("linear"):
        options["noise"] = data.draw(st.sampled_from([0, 1]))  # with none, all arms tie
    policy = make_policy(name, **params)
    expected = outcome(fresh_copy(policy, as_defined=True), seed, horizon=300, **options)
    assert outcome(policy, seed, horizon=300, **options) == expected
    assert policy._accelerator is not None


@pytest.mark.slow
@pytest.mark.parametrize("name", RANKED)
@pytest.mark.parametrize("options", [*WORLDS, SMALL | {"liars": 1, "attack": "garble"}])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_definition_gives_the_same_in_plain_python(name, options):
    params = PARAMS.get(name, {})
    plain = PerAgentPolicy(plain_form(definition(name)), **params)
    assert outcome(plain, 1, **options) == outcome(make_policy(name, **params), 1, **options)


def recording(agent_class, calls):
    class Recorded(plain_form(agent_class)):
        def talk(self, obs):
            calls[self.index].append(("talk", obs["time"], None))
            super().talk(obs)

        def receive(self, message, obs):
            calls[self.index].append(("receive", obs["time"], message))
            super().receive(message, obs)

        def act(self, obs, info):
            calls[self.index].append(("act", obs["time"], info))
            return super().act(obs, info)

    return Recorded


@pytest.mark.slow
@pytest.mark.parametrize("name", RANKED)
@pytest.mark.parametrize("options", WORLDS)
def test_one_agent_replayed_alone_from_its_rewards_and_inbox_makes_the_same_pulls(name, options):
    params, calls, index = PARAMS.get(name, {}), [[], [], [], []], 2
    run = trace(PerAgentPolicy(recording(definition(name), calls), **params), 5, **options)
    _, env, _ = play("random", 5, **options | {"horizon": 1})
    first = {key: values[index] for key, values in env.reset(seed=5)[0].items()}
    obs = {key: first[key] for key in ("counts", "means", "last_arm", "last_reward")}

    class Alone(plain_form(definition(name))):
        def send(self, *_, **__):
            pass

        def live_neighbours(self):
            return []

    federation = Federation(Alone(**params), run.problem, 5)
    agent, pulls = federation.make_agent(index), run.pulls[run.pulls["agent"] == index]
    inbox, arm, n_compared = calls[index][::-1], None, 0
    for pull in pulls.itertuples():
        federation.context.now[[ROUND, TURN]] = pull.round, index
        while inbox and inbox[-1][1] < pull.round:
            verb, time, given = inbox.pop()
            own = {key: np.copy(value)[()] for key, value in obs.items()} | {"time": time}
            if verb == "act":
                arm = agent.act(own, given)
            else:
                getattr(agent, verb)(*[given] * (verb == "receive"), own)
        if arm is not None:  # after the first samples
            assert arm == pull.arm
            n_compared += 1
        obs["counts"][pull.arm] += 1
        obs["means"][pull.arm] += (pull.reward - obs["means"][pull.arm]) / obs["counts"][pull.arm]
        obs["last_arm"], obs["last_reward"] = pull.arm, pull.reward
    assert n_compared > 250


@pytest.mark.parametrize("graph", ["ring", "path", "star"])
def test_drrb_agents_drop_each_arm_in_the_same_sweep(graph):
    options = {"scenario": "linear,gap=1", "n_agents": 6, "n_arms": 4, "horizon": 1500}
    actions, env, _ = play(fresh_copy(make_policy("drrb"), as_defined=True), graph=graph, **options)
    assert (actions == actions[:, :1]).all()
    assert (actions[-100:] == env.local_means.mean(axis=0).argmax()).all()
