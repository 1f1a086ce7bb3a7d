"""The problems on which the frugal policies are known to do badly.

    python benchmarks/frugal_limits.py

Each is played beside what shows its loss: another policy, or itself on an easier problem. The root
seed was not used in development.
"""

import warnings
from typing import Any

import numpy as np

from evaluation import evaluate
from policies import SuitabilityWarning

SEED = 2026
RUNS = 200


def poor_arm_improves(rng: np.random.Generator) -> dict[str, Any]:
    """model2, in which one arm of the worse half comes to lead by 0.2."""
    before = np.arange(19, 9, -1) / 20 + rng.standard_normal((20, 10))
    means = before.mean(axis=0)
    arm = rng.choice(np.argsort(means)[:5])
    after = before.copy()
    after[:, arm] += means.max() - means[arm] + 0.2
    return {"means": np.array([before, after]), "change_rounds": [rng.integers(2000, 6000)]}


RING = {"graph": "ring", "server": False}
CASES: list[tuple[list[str], dict[str, Any]]] = [
    (["frugal-ucb", "frugal-private"], {}),
    (["frugal-ucb", "fed-thompson"], {"delay": 200}),
    (["frugal-graph"], RING),
    (["frugal-graph"], RING | {"absence": 0.3, "outage": 100}),
    (
        ["frugal-robust", "resilient-ucb,confidence_scale=0.2"],
        {"scenario": "model2,heterogeneity=0.1", "liars": 9},
    ),
    (["frugal-drift"], {"changes": 1}),
    (["frugal-drift"], {"scenario": poor_arm_improves}),
]

if __name__ == "__main__":
    warnings.simplefilter("ignore", SuitabilityWarning)
    for policies, options in CASES:
        print(evaluate(policies, runs=RUNS, seed=SEED, **{"scenario": "model2"} | options), "\n")
