"""Each frugal policy in its own setting, far from the problems that it was developed on.

    python benchmarks/frugal_family.py results/family [POLICY...]

Each rival plays at several confidence levels, and the best on these same runs stands for it, which
favours the rivals. The root seed was not used in development.
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from evaluation import evaluate
from fmab_gym.arrays import Floats
from policies import SuitabilityWarning

SEED = 2026
BAD_DAY = {"loss": 0.1, "delay": 5, "absence": 0.1, "outage": 100}
SIZES = {
    "N = 3": {"n_agents": 3},
    "N = 200": {"n_agents": 200},
    "M = 2": {"n_arms": 2},
    "M = 50": {"n_arms": 50},
    "T = 1,000": {"horizon": 1000},
    "T = 10^6, N = 5": {"horizon": 10**6, "n_agents": 5},
    "Bernoulli": {"scenario": "bernoulli"},
}
CLOSE = "model2,heterogeneity=0.1"


def poor_arm_improves(rng: np.random.Generator) -> dict[str, Any]:
    """model2, in which one arm of the worse half comes to lead by 0.2."""
    before = np.arange(19, 9, -1) / 20 + rng.standard_normal((20, 10))
    means, after = before.mean(axis=0), before.copy()
    arm = rng.choice(np.argsort(means)[:5])
    after[:, arm] += means.max() - means[arm] + 0.2
    return {"means": np.array([before, after]), "change_rounds": [rng.integers(2000, 6000)]}


def close_bernoulli(rng: np.random.Generator) -> Floats:
    return rng.uniform(0.25, 0.75, 10) + rng.uniform(-0.05, 0.05, (20, 10))


def at(spec: str, *scales: float) -> list[str]:
    return [f"{spec},confidence_scale={scale}" for scale in scales]


def around(base: dict[str, Any], *others: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The base problem at each size, and then with each of the other options."""
    named = {", ".join(f"{key}={value}" for key, value in each.items()): each for each in others}
    return {name: {"scenario": "model2"} | base | each for name, each in (SIZES | named).items()}


def ranges() -> dict[str, tuple[list[str], dict[str, dict[str, Any]]]]:
    served = [*at("fed-thompson", 0.7, 1, 1.4), *at("fed-ucb-ue", 0.3, 0.5)]
    calm = {"loss": 0, "delay": 0, "absence": 0}
    faults = {"loss": 0.6}, {"delay": 200}, {"delay": "geometric,mean=20"}, {"absence": 0.5}
    ucb = around(BAD_DAY) | {
        name: each
        for name, each in around(calm, *faults, {"absence": 0.5, "outage": 1000}).items()
        if name not in SIZES
    }

    graphs = [{"graph": each} for each in ("complete", "star", "grid", "erdos-renyi,p=0.2")]
    links = {"link_failure": 0.7}, {"loss": 0.3}, {"delay": 20}, {"absence": 0.3, "outage": 100}
    gossips = [*at("gossip-ucb", 0.02, 0.05, 0.12), *at("drrb,disagreement=1", 0.1, 0.4)]

    personal = around({"alpha": 0.2}, *({"alpha": each} for each in (0.02, 0.5, 1)), BAD_DAY)
    personal["weights 1 to 20"] = {"scenario": "model2", "weights": np.arange(1, 21)}
    personal["two camps"] = {"scenario": "model2", "weights": np.kron(np.eye(2), np.ones((10, 10)))}
    personal["personalized"] = {"scenario": "personalized", "alpha": 0.5}
    mixers = [*at("pf-ucb", 0.1, 0.25), *at("w-cpe", 0.1, 0.25, 0.5), *at("local-ucb", 0.3, 0.6)]

    attacks = [{"attack": each} for each in ("flip,strength=1", "flip,strength=3", "garble")]
    robust = around({"scenario": CLOSE, "liars": 2}, {"liars": 6}, {"liars": 9}, *attacks, BAD_DAY)
    robust["N = 3"]["liars"] = robust["T = 10^6, N = 5"]["liars"] = 1
    robust["N = 200"]["liars"] = 20
    robust["Bernoulli"] |= {"scenario": close_bernoulli, "distribution": "bernoulli"}
    for attack in ("flip,strength=3", "flip,strength=10"):
        robust[f"heterogeneity=1, {attack}"] = {"scenario": "model2", "liars": 2, "attack": attack}
    for law in ("student-t,df=2.5", "pareto,shape=2.5"):
        robust[law] = {"scenario": "model2", "distribution": law}

    drift = around({"changes": 3}, {"changes": 1}, {"changes": 20}, {"scenario": CLOSE}, BAD_DAY)
    drift["a poor arm improves"] = {"scenario": poor_arm_improves}

    hidden = around({"scenario": "bernoulli"}, {"scenario": "model2"}, BAD_DAY)
    private = {
        f"frugal-private,epsilon={epsilon}": (
            [*at(f"private-gossip-ucb,epsilon={epsilon}", 0.0001, 0.001, 0.01), "random"],
            hidden if epsilon == 1 else {"Bernoulli": hidden["Bernoulli"]},
        )
        for epsilon in (1, 0.1, 10)
    }
    return {
        "frugal-ucb": (served, ucb),
        "frugal-graph": (
            [*gossips, *at("gse,disagreement=0.2", 0.2)],
            around({"graph": "ring"}, *graphs, *links),
        ),
        "frugal-personal": ([*mixers, "frugal-ucb"], personal),
        **private,
        "frugal-robust": (
            [*at("fed-mom-ucb", 0.1, 0.3, 1), *at("resilient-ucb", 0.2), "frugal-ucb"],
            robust,
        ),
        "frugal-drift": (
            [*at("fed-ucb-ue", 1, 3), *at("fed-exp3,low=-2,high=4", 0.3, 3), "frugal-ucb"],
            drift,
        ),
    }


def compare(policy: str, rivals: list[str], name: str, options: dict[str, Any], out: Path) -> str:
    is_large = options.get("horizon", 0) > 10**5 or options.get("n_agents", 0) > 100
    entrants = [policy, *rivals]
    if is_large and "graph" not in options:  # these send N squared messages in every round
        entrants = [each for each in entrants if not each.startswith(("resilient", "fed-exp3"))]
    runs = 30 if is_large else 100
    board = evaluate(entrants, {name: options}, runs=runs, seed=SEED, out=out / policy)
    summary, p99 = board.summary(), board.runs().groupby("policy")["dynamic_regret"].quantile(0.99)
    ours = summary[summary["policy"] == policy].iloc[0]
    others = summary[summary["policy"] != policy]
    best = others.loc[others["dynamic_regret"].idxmin()]
    means = f"{ours['dynamic_regret']:,.0f} | {best['dynamic_regret']:,.0f}"
    tails = " | ".join(f"{tail:,.0f}" for tail in (p99[policy], p99.drop(policy).min()))
    return f"| {policy} | {name} | {ours['rank']} | {best['policy']} | {means} | {tails} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore", SuitabilityWarning)
    folder, *chosen = sys.argv[1:]
    print("| policy | problem | rank | best rival | mean | its mean | p99 | least p99 of a rival |")
    for policy, (rivals, problems) in ranges().items():
        for name, options in (
            problems.items() if not chosen or policy.partition(",")[0] in chosen else ()
        ):
            print(compare(policy, rivals, name, options, Path(folder)), flush=True)
