import inspect
import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from griffe import Docstring, DocstringSectionKind
from gymnasium.utils.env_checker import check_env, data_equivalence

import fmab_gym
from fmab_gym.envs.single import FMABEnv
from fmab_gym.options.setting import DEFAULTS, OPTIONS
from fmab_gym.problem.scenarios import SCENARIOS
from helpers import make_env

MEANS = [[1.0, 0.0, 0.5], [0.0, 3.0, 0.5]]  # global means 0.5, 1.5, 0.5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        *({"scenario": name} for name in SCENARIOS),
        {"observe_broadcast": True, "graph": "erdos-renyi,p=0.4", "warm_start": False},
        {"means": [[0.0]], "noise": 0, "render_mode": "ansi"},
    ],
)
def test_passes_gymnasiums_checker(options):
    env = make_env(**options).unwrapped
    check_env(env, skip_render_check=options.get("scenario") != "model1")
    assert env.action_space.nvec.tolist() == [env.problem.n_arms] * env.problem.n_agents


def test_an_episode_by_hand():
    env = make_env(means=MEANS, noise=0, horizon=3, sync_period=2)
    obs, info = env.reset(seed=0)
    assert obs["means"].tolist() == MEANS
    assert (obs["last_arm"].tolist(), obs["last_reward"].tolist()) == ([-1, -1], [0, 0])
    assert info["broadcast"]["means"].tolist() == [0.5, 1.5, 0.5]
    assert (info["broadcast"]["round"], info["broadcast"]["fresh"]) == (0, True)

    obs, reward, done, cut, info = env.step([0, 1])
    assert (reward, done, cut, obs["last_reward"].tolist()) == (2.0, False, False, [1, 3])
    assert (info["broadcast"]["counts"].tolist(), info["broadcast"]["fresh"]) == ([1, 1, 1], False)
    obs, _, _, _, info = env.step([0, 0])
    assert obs["counts"].tolist() == [[3, 1, 1], [2, 2, 1]]
    assert info["broadcast"]["counts"].tolist() == [3, 2, 1]
    assert (info["broadcast"]["round"], obs["time"].tolist(), "regret" in info) == (
        2,
        [2, 2],
        False,
    )
    _, _, done, cut, info = env.step([1, 2])
    assert (done, cut, info["regret"], env.unwrapped.regret) == (True, False, 4.0, 4.0)


@pytest.mark.parametrize(
    ("options", "reward", "regret"),
    [
        ({"signal": "global"}, 0.5 + 1.5, 1),
        ({"signal": "regret"}, -1, 1),
        ({"signal": "local"}, 1 + 3, 1),
        ({"alpha": 0.5}, 0.75 + 2.25, 0),
        ({"alpha": 0.25, "signal": "regret"}, -0.5, 0.5),
    ],
)
def test_signals_and_personalised_regret(options, reward, regret):
    env = make_env(means=MEANS, noise=0, **options)
    env.reset(seed=0)
    assert (env.step([0, 1])[1], env.unwrapped.regret) == (reward, regret)


def test_the_broadcast_is_the_unweighted_mean_and_the_largest_count():
    env = make_env(n_agents=5, n_arms=4, sync_period=3, warm_start=False, observe_broadcast=True)
    obs, info = env.reset(seed=1)
    assert not obs["counts"].any() and not info["broadcast"]["means"].any()
    sums, rng = np.zeros((5, 4)), np.random.default_rng(0)
    for round_ in range(1, 31):
        arms = rng.integers(4, size=5)
        obs, _, _, _, info = env.step(arms)
        sums[range(5), arms] += obs["last_reward"]
        np.testing.assert_allclose(obs["means"], sums / np.maximum(1, obs["counts"]))
        if round_ % 3 == 0:
            means, counts = obs["means"].mean(axis=0), obs["counts"].max(axis=0)
        if round_ >= 3:
            np.testing.assert_allclose(info["broadcast"]["means"], means)
            np.testing.assert_array_equal(obs["broadcast_counts"], np.tile(counts, (5, 1)))


def test_writing_to_outputs_changes_nothing_and_a_pickle_carries_on():
    env = make_env(graph="ring")
    obs, info = env.reset(seed=3)
    twin = pickle.loads(pickle.dumps(env))
    for array in (*obs.values(), info["broadcast"]["means"], info["broadcast"]["counts"]):
        array[...] = 7
    arms = np.arange(20) % 10
    assert data_equivalence(env.step(arms), twin.step(arms), exact=True)
    assert data_equivalence(env.reset(), twin.reset(), exact=True)
    assert env.unwrapped.problem == twin.unwrapped.problem


def test_the_problem_is_immutable_and_holds_no_means():
    env = make_env(graph="star")
    env.reset(seed=0)
    problem = env.unwrapped.problem
    with pytest.raises(AttributeError):
        problem.horizon = 1
    with pytest.raises(ValueError, match="read-only"):
        problem.graph.neighbours(0)[0] = 5
    assert env.unwrapped.local_means[0, 0].tobytes() not in pickle.dumps(problem)
    assert len(pickle.dumps(make_env(n_agents=5000).unwrapped.problem)) < 1000


def means_for(seed, **options):
    env = make_env(**options)
    env.reset(seed=seed)
    return env.unwrapped.local_means


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "centres"),
    [
        ("model1", np.arange(19, 9, -1) / 5),
        ("model2", np.arange(19, 9, -1) / 20),
        ("conjecture", np.arange(4, -1, -1) / 100),
    ],
)
def test_published_scenarios(name, centres):
    means = means_for(0, scenario=name, n_agents=400_000, shuffle_arms=False)
    np.testing.assert_allclose(means.mean(axis=0), centres, atol=4 / np.sqrt(len(means)))
    np.testing.assert_allclose(means.std(axis=0), 1, atol=0.01)


def test_linear_has_exact_gaps():
    means = means_for(0, scenario="linear,gap=0.25,heterogeneity=3")
    np.testing.assert_allclose(np.diff(np.sort(means.mean(axis=0))), 0.25)


@pytest.mark.parametrize(("n_agents", "n_arms"), [(20, 10), (2, 4), (3, 5), (7, 40)])
def test_misleading_puts_every_local_best_in_the_worse_half(n_agents, n_arms):
    means = means_for(0, scenario="misleading", n_agents=n_agents, n_arms=n_arms)
    assert (means.mean(axis=0)[means.argmax(axis=1)] < np.median(means.mean(axis=0))).all()


def test_shuffling_and_instance_seeds():
    assert len({means_for(seed).mean(axis=0).argmax() for seed in range(40)}) > 6
    np.testing.assert_array_equal(means_for(1, instance_seed=7), means_for(7))
    assert means_for(1, scenario="personalized")[0].tolist() == [
        1,
        0,
        0,
        0,
        0.9,
        0.4,
        0.35,
        0.35,
        0.5,
    ]
    assert len({means_for(seed, means=MEANS, shuffle_arms=True).tobytes() for seed in range(9)}) > 1


def test_an_explicit_option_beats_the_scenarios_which_beats_the_default():
    fmab_gym.register_scenario("short-one", lambda rng, top=1: {"means": [[0, top]], "horizon": 7})
    assert make_env(scenario="short-one").unwrapped.problem.horizon == 7
    assert make_env(scenario="short-one", horizon=9).unwrapped.problem.horizon == 9
    assert means_for(0, scenario="short-one,top=4").tolist() == [[0, 4]]


def test_bernoulli_rewards():
    env = make_env(means=np.tile([0, 0.3, 1], (20_000, 1)), distribution="bernoulli")
    first = env.reset(seed=0)[0]["means"]
    assert set(first.ravel()) == {0, 1} and env.unwrapped.problem.noise == 0.5
    assert first.mean(axis=0).tolist() == [0, pytest.approx(0.3, abs=0.013), 1]


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ("complete", nx.complete_graph(6)),
        ("ring", nx.cycle_graph(6)),
        ("path", nx.path_graph(6)),
        ("star", nx.star_graph(5)),
        ("grid", nx.convert_node_labels_to_integers(nx.grid_2d_graph(2, 3))),
        (nx.wheel_graph(6), nx.wheel_graph(6)),
    ],
)
def test_graphs_match_networkx(graph, expected):
    ours = make_env(n_agents=6, graph=graph).unwrapped.problem.graph
    assert [ours.neighbours(i).tolist() for i in range(6)] == [
        sorted(expected[i]) for i in range(6)
    ]
    assert (ours.diameter, ours.n_edges) == (nx.diameter(expected), len(expected.edges))


def test_random_graphs_are_connected_and_drawn_per_instance():
    env, graphs = make_env(graph="erdos-renyi,p=0.3"), []
    for seed in [*range(50), 0]:
        env.reset(seed=seed)
        graphs.append(env.unwrapped.problem.graph)
    assert graphs[0] == graphs[-1] and len(set(graphs)) == 50
    assert all(len(g := nx.Graph(graph.edges())) == 20 and nx.is_connected(g) for graph in graphs)
    assert np.mean([graph.n_edges for graph in graphs]) == pytest.approx(57, abs=4)


def test_rendering():
    text, image = (make_env(means=MEANS, render_mode=mode) for mode in ("ansi", "rgb_array"))
    for env in (text, image):
        env.reset(seed=0)
    before = image.render()
    for env in (text, image):
        env.step([0, 0])
    assert "regret 2.00" in text.render() and "4 pulls" in text.render()
    assert before.shape == (400, 640, 3) and (image.render() != before).any()


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ([0, 3], "agent 1, arm 3, is out of range"),
        (np.array([0, 3]), "out of range"),
        (np.array([-1, 0]), "agent 0, arm -1, is negative"),
        ([0, 0.5], "not an integer"),
        ([0, np.nan], "not an integer"),
        ([0, 1, 2], r"shape \(2,\)"),
        (np.zeros((1, 2), int), "shape"),
        (1, "shape"),
        (None, "None"),
        ([True, False], "integers"),
        ([0, [1]], "shape"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(action, cause):
    env, twin = make_env(means=MEANS), make_env(means=MEANS)
    env.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(ValueError, match=cause):
        env.step(action)
    assert data_equivalence(env.step([1, 2]), twin.step([1, 2]), exact=True)


def test_stepping_outside_an_episode():
    env = make_env(means=MEANS, horizon=1).unwrapped
    with pytest.raises(ValueError, match="call reset first"):
        env.step([0, 0])
    env.reset(seed=0), env.step([0, 0])
    with pytest.raises(ValueError, match="episode ended"):
        env.step([0, 0])
    with pytest.raises(ValueError, match="seed"):
        env.reset(seed=-1)
    assert env.regret == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"means": [[0, np.nan]]}, "agent 0, arm 1 has NaN"),
        ({"means": [[0, 1], [2]]}, "matrix"),
        ({"means": [0, 1]}, "shape"),
        ({"means": MEANS, "n_agents": 3}, "cannot be resized"),
        ({"means": MEANS, "scenario": "model1"}, "only one"),
        ({"distribution": "bernoulli"}, r"\[0, 1\]"),
        ({"server": False, "observe_broadcast": True}, "no broadcast"),
        ({"n_agents": 4, "graph": nx.Graph([(0, 1), (2, 3)])}, "disconnected.*2, 3"),
        ({"graph": nx.path_graph(3)}, "3 nodes but there are 20"),
        ({"graph": "erdos-renyi,p=0.001"}, "raise p"),
        ({"graph": "rnig"}, "did you mean 'ring'"),
        *(({key: 0}, key) for key in ("n_agents", "n_arms", "horizon", "sync_period")),
        ({"horizon": 2.5}, "whole number"),
        ({"noise": -1}, "noise"),
        ({"alpha": 1.5}, "alpha must be at most 1"),
        ({"warm_start": "no"}, "true or false"),
        ({"scenario": "modle1"}, "did you mean 'model1'"),
        ({"scenario": "linear,gapp=1"}, "did you mean 'gap'"),
        ({"scenario": "linear,0.1"}, "key=value"),
        ({"horizn": 5}, "did you mean 'horizon'"),
        ({"min_samples": 5}, "only with data"),
        ({"n_agents": 10**6, "n_arms": 1000}, "past the limit"),
        ({"n_agents": 10**9}, "past the limit"),
        ({"horizon": 10**13}, "past the limit"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        make_env(**options)


@pytest.mark.slow
def test_importing_is_light():
    code = (
        "import sys, fmab_gym, policies, evaluation\n"
        "assert 'numba' not in sys.modules\n"
        "from fmab_gym import *\nfrom policies import *\n"
        "make_policy('ppo')\n"
        "print(*sorted({'torch', 'matplotlib', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_the_docstring_describes_every_option_with_its_default():
    sections = Docstring(inspect.getdoc(FMABEnv)).parse("google", warnings=False)
    contents = {section.kind: section.value for section in sections}
    keywords = contents[DocstringSectionKind.other_parameters]
    assert sorted(keyword.name for keyword in keywords) == sorted(OPTIONS)
    for keyword in keywords:
        meaning, _, default = " ".join(keyword.description.split()).partition(" Default: ")
        assert meaning and default, keyword.name
        if DEFAULTS.get(keyword.name) is not None:
            assert default == repr(DEFAULTS[keyword.name]).replace("'", '"') + "."
