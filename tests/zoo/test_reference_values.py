"""Agreement with figures that were measured elsewhere."""

import numpy as np
import pytest

from evaluation import evaluate
from evaluation.run.loop import compiled_loop, new_curves
from fmab_gym.options.setting import make_setting
from fmab_gym.simulation.simulation import Simulation
from policies import make_policy

# Outputs of the PF-UCB authors' own code (ShenGroup/PF_MAB, commit 05b0740) at T = 100,000.
AUTHORS = "pf-ucb,sigma=1,confidence_scale=0.5"
SETTING = {"scenario": "personalized", "horizon": 100_000, "warm_start": False}
NOISELESS = {
    0: (
        9,
        6696.1,
        [
            [349, 349, 349, 349, 23562, 23562, 23562, 11772, 16146],
            [349, 349, 349, 349, 23562, 23562, 23562, 11772, 16146],
            [349, 349, 349, 349, 23562, 23562, 23562, 11772, 16146],
            [349, 349, 349, 349, 23562, 23562, 23562, 11772, 16146],
        ],
    ),
    0.2: (
        8,
        11300.22,
        [
            [1146, 703, 703, 703, 77420, 3505, 3505, 5273, 7042],
            [703, 1146, 703, 703, 3505, 77420, 3505, 5273, 7042],
            [703, 703, 1146, 703, 3505, 3505, 77420, 5273, 7042],
            [703, 703, 703, 1146, 4684, 3505, 3505, 75651, 9400],
        ],
    ),
    0.5: (
        8,
        24321.525,
        [
            [7320, 1607, 1607, 3081, 78111, 2161, 1792, 3266, 1055],
            [1607, 7320, 1607, 3081, 1792, 78480, 1792, 3266, 1055],
            [1607, 1607, 7320, 3081, 1792, 1792, 78480, 3266, 1055],
            [1607, 1607, 1607, 14689, 2161, 1792, 2161, 72584, 1792],
        ],
    ),
    0.9: (
        7,
        11150.035,
        [
            [86144, 379, 379, 379, 10827, 545, 545, 545, 257],
            [379, 86144, 379, 379, 545, 10827, 545, 545, 257],
            [379, 379, 86144, 379, 545, 545, 10827, 545, 257],
            [379, 379, 379, 86144, 545, 545, 545, 10827, 257],
        ],
    ),
    1: (
        6,
        6190.6,
        [
            [92803, 93, 93, 93, 5806, 278, 278, 278, 278],
            [93, 92803, 93, 93, 278, 5806, 278, 278, 278],
            [93, 93, 92803, 93, 278, 278, 5806, 278, 278],
            [93, 93, 93, 92803, 278, 278, 278, 5806, 278],
        ],
    ),
}
NOISY = {0: (6201, 427), 0.2: (12123, 2565), 0.5: (26974, 6496), 0.9: (14214, 2564), 1: (6163, 858)}

# Mean regret and its standard error on model1 and model2, from two independent prototypes.
PROTOTYPES = {
    "fed-ucb-ue": [(1175, 12), (1584, 17)],
    "fed-ucb-ue,underexplored=lag": [(1212, 19), (1746, 27)],
    "fed-ucb-ue,underexplored=strict": [(1903, 19), (2280, 24)],
    "gossip-ucb": [(41270, 280), (42930, 530)],
    "gossip-ucb,confidence_scale=0.03": [(468, 4), (631, 12)],
    "pf-ucb": [(5710, 41), (7049, 77)],
    "fed1-ucb": [(18635, 42), (10175, 25)],
    "drrb": [(5046, 90), (7461, 143)],
    "fed-thompson": [(178, 7), (408, 13)],
}


@pytest.mark.parametrize("alpha", NOISELESS)
def test_pf_ucb_gives_the_authors_noiseless_pulls(alpha):
    phases, regret, pulls = NOISELESS[alpha]
    simulation, policy = (
        Simulation(make_setting(**SETTING, noise=0, alpha=alpha)),
        make_policy(AUTHORS),
    )
    policy.reset(simulation.start(0).problem, 0)
    curves = new_curves(policy, 1, 1)
    compiled_loop(policy, simulation, np.array([100_000]), curves, lambda _: None)
    assert simulation.world.counts[0].tolist() == pulls
    assert curves[0, 0, 0] == pytest.approx(regret)
    assert curves[0, 0, 1] in (phases, phases - 1)  # the horizon may cut the last phase short


@pytest.mark.parametrize("alpha", NOISY)
def test_pf_ucb_agrees_with_the_authors_twenty_noisy_runs(alpha):
    mean, deviation = NOISY[alpha]
    regret = evaluate(AUTHORS, runs=100, alpha=alpha, **SETTING).runs()["regret"]
    assert abs(regret.mean() - mean) < 4 * np.hypot(regret.sem(), deviation / np.sqrt(20))


@pytest.mark.slow
@pytest.mark.parametrize("spec", PROTOTYPES)
def test_means_agree_with_the_prototypes(spec):
    runs = evaluate(spec, ["model1", "model2"], runs=150).runs().groupby("scenario")["regret"]
    for (_, regret), (mean, error) in zip(runs, PROTOTYPES[spec], strict=True):
        assert abs(regret.mean() - mean) < 4 * np.hypot(regret.sem(), error)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "horizon"), [("frugal-ucb", 10_000), ("ppo", 1000)])
def test_our_own_policies_are_ahead_of_fed_ucb_ue_as_the_docs_say(name, horizon):
    board = evaluate([name, "fed-ucb-ue"], ["model1", "model2"], horizon=horizon, runs=60)
    assert board.differences()[["policy", "separated"]].to_numpy().tolist() == [[name, True]] * 2


def test_local_ucb_has_linear_regret():
    curve = evaluate("local-ucb", runs=20).curves().set_index("round")["regret"]
    assert curve[10_000] / curve[5000] == pytest.approx(2, rel=0.05)
