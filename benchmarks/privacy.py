"""Private Gossip-UCB's regret against epsilon, in the setting of its paper's figure."""

import numpy as np

from evaluation import evaluate
from fmab_gym.arrays import Floats


def uniform_triangle(rng: np.random.Generator) -> Floats:
    return rng.uniform(0, 1, (3, 5))


if __name__ == "__main__":
    for low, high in ((0, 1), (-4, 5)):
        specs = [f"private-gossip-ucb,epsilon={each},low={low},high={high}" for each in (1, 2, 5)]
        curves = evaluate(specs, uniform_triangle, horizon=10**6, runs=200).curves()
        table = curves[curves["round"] == 600_000][
            ["policy", "regret", "regret_low", "regret_high"]
        ]
        print(
            table.assign(ratio=table["regret"] / table["regret"].iloc[0])
            .round(2)
            .to_string(index=False)
        )
