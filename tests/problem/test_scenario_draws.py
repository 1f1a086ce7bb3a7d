"""A scenario's chance must come from the seed, all of it."""

# ruff: noqa: NPY002
import networkx as nx
import numpy as np
import pytest

from evaluation import evaluate, sweep
from helpers import make_env, play


def instances(scenario, seeds=(0, 1, 2, 0), **options):
    env, found = make_env(scenario=scenario, **options).unwrapped, []
    for seed in seeds:
        env.reset(seed=seed)
        found.append((np.sort(env.local_means).tobytes(), env.problem.graph))
    return found


def small_world(rng):
    return {"means": np.eye(8), "graph": nx.connected_watts_strogatz_graph(8, 4, 0.5, seed=rng)}


def test_a_drawn_graph_follows_the_seed_unless_it_is_overridden():
    graphs = [graph for _, graph in instances(small_world)]
    assert len(set(graphs)) == 3 and graphs[0] == graphs[3]
    for options in ({"graph": "ring"}, {"instance_seed": 1}):
        assert len({graph for _, graph in instances(small_world, **options)}) == 1
    for run in evaluate("drrb", small_world, horizon=50, runs=3).runs().itertuples():
        assert play("drrb", run.seed, scenario=small_world, horizon=50)[1].regret == run.regret


def seeds_the_global(rng):
    np.random.seed(rng.integers(2**32))
    return np.random.normal(size=(2, 3))


@pytest.mark.parametrize(
    "scenario",
    [
        lambda rng: rng.spawn(1)[0].normal(size=(2, 3)),
        lambda rng: np.random.Generator(rng.bit_generator.jumped()).normal(size=(2, 3)),
        seeds_the_global,
    ],
)
def test_draws_derived_from_rng_follow_the_seed(scenario):
    found = instances(scenario)
    assert len(set(found)) == 3 and found[0] == found[3]


@pytest.mark.parametrize(
    "scenario",
    [
        lambda rng: rng.normal(size=(2, 3)) + np.random.normal(size=3),
        lambda rng: rng.normal(size=(2, 3)) + np.random.randint(2),
        lambda rng: rng.spawn(1)[0].normal(size=(2, 3)) + np.random.default_rng().normal(),
        lambda rng: {"means": rng.normal(size=(20, 2)), "graph": nx.random_regular_graph(8, 20)},
    ],
)
def test_a_mix_with_unseeded_draws_is_refused(scenario):
    np.random.seed(0)
    with pytest.raises(ValueError, match=r"different instances for one seed.*seed=rng"):
        make_env(scenario=scenario)


def test_only_unseeded_draws_freeze_the_instance_with_a_warning():
    with pytest.warns(UserWarning, match="all runs share one instance"):
        assert len(set(instances(lambda rng: np.random.normal(size=(2, 3))))) == 1


def test_a_draw_that_goes_wrong_for_a_later_seed_is_refused_before_any_run(tmp_path):
    def sparse(rng):
        return {"means": np.eye(6), "graph": nx.gnp_random_graph(6, 0.6, seed=rng)}

    with pytest.raises(ValueError, match=r"with seed \d+: the graph is disconnected"):
        evaluate("greedy", sparse, horizon=5, out=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_barely_connected_random_graph_finishes():
    assert len(evaluate("greedy", graph="erdos-renyi,p=0.075", horizon=5).runs()) == 200


def test_a_label_shows_the_option_that_beat_its_pair():
    options = {"policies": "greedy", "n_agents": 5, "horizon": 5, "runs": 1}
    spec = "model1,n_agents=3"
    for scenario in (spec, {spec: spec}):
        assert list(evaluate(scenario=scenario, **options).settings()) == ["model1,n_agents=5"]
    swept = sweep(param="scenario.n_agents", values=[2, 4], **options).board.settings()
    assert [each["n_agents"] for each in swept.values()] == [2, 4]
