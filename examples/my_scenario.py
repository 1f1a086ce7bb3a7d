"""A scenario of your own.

fmab run --scenario examples/my_scenario.py:two_camps,split=2
"""

from typing import Any

import numpy as np

import fmab_gym
from evaluation import evaluate


def two_camps(
    rng: np.random.Generator, n_agents: int = 10, n_arms: int = 6, split: float = 1.0
) -> dict[str, Any]:
    """Two camps of agents whose tastes are opposed."""
    camp = np.where(np.arange(n_agents) % 2, split, -split)
    means = rng.uniform(0, 1, n_arms) + np.outer(camp, rng.standard_normal(n_arms))
    return {"means": means, "horizon": 2000}


if __name__ == "__main__":
    fmab_gym.register_scenario("two-camps", two_camps)
    print(evaluate(["frugal-ucb", "local-ucb"], scenario="two-camps,split=2", runs=50))
