"""A scenario of your own: a function that draws an instance from the generator that it is given.

Run it in either way:

    python examples/my_scenario.py
    fmab run --scenario examples/my_scenario.py:two_camps,split=2
"""

from typing import Any

import numpy as np

import fmab_gym
from evaluation import evaluate


def two_camps(
    rng: np.random.Generator, n_agents: int = 10, n_arms: int = 6, split: float = 1.0
) -> dict[str, Any]:
    """Draw two camps of agents whose tastes are opposed, by an amount that `split` sets."""
    qualities = rng.uniform(0, 1, n_arms)
    tastes = rng.standard_normal(n_arms)

    # Odd agents add the tastes to the qualities, and even agents subtract them.
    is_odd = np.arange(n_agents) % 2 == 1
    leanings = np.where(is_odd, split, -split)
    means = qualities + np.outer(leanings, tastes)

    # Beside the N x M means, a scenario may return defaults for other env options.
    return {"means": means, "horizon": 2000}


if __name__ == "__main__":
    fmab_gym.register_scenario("two-camps", two_camps)
    board = evaluate(["frugal-ucb", "local-ucb"], scenario="two-camps,split=2", runs=50)
    print(board)
