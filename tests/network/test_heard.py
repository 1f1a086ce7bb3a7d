"""With no warm start, a broadcast sums up only the agents that the server has heard."""

import numpy as np
import pytest

from helpers import make_env

MEANS = np.array([[8.0], [4.0], [3.0], [1.0]])
COLD = {"means": MEANS, "noise": 0, "warm_start": False}


def step(env, reporters):
    reports = np.isin(np.arange(len(MEANS)), reporters)
    return env.step(np.concatenate([np.zeros(len(MEANS), int), reports]))[0]


def heard_by_last(obs):
    return obs["broadcast_heard"][-1], obs["broadcast_means"][-1, 0]


@pytest.mark.parametrize("server", [True, False])
def test_on_demand_those_who_never_reported_do_not_count(server):
    env = make_env(sync_period="on-demand", server=server, **COLD)
    assert heard_by_last(env.reset(seed=0)[0]) == (0, 0)
    seen = [heard_by_last(step(env, reporters)) for reporters in ([0], [], [0], [1, 2], [3])]
    assert seen == [(1, 8), (1, 8), (1, 8), (3, 5), (4, 4)]
    assert heard_by_last(env.reset(seed=0)[0]) == (0, 0)


def test_a_late_broadcast_has_the_count_of_when_it_was_sent():
    env = make_env(sync_period="on-demand", delay=2, **COLD)
    env.reset(seed=0)
    seen = [heard_by_last(step(env, [agent])) for agent in range(8)]
    assert seen == [(0, 0)] * 4 + [(1, 8), (2, 6), (3, 5), (4, 4)]


@pytest.mark.parametrize("fault", [{"loss": 0.7}, {"absence": 0.7}, {"delay": "geometric,mean=5"}])
def test_the_periodic_broadcast_is_not_diluted_by_reports_that_have_not_come(fault):
    env = make_env(sync_period=1, horizon=30, **COLD | fault | {"means": np.full((4, 1), 8.0)})
    env.reset(seed=0)
    broadcasts = [env.step(np.zeros(4, int))[4]["broadcast"] for _ in range(30)]
    informed = [each["means"][0] for each in broadcasts if each["counts"][0]]
    assert informed and set(informed) == {8}
