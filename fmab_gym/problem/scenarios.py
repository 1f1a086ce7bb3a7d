"""Scenarios: functions `(rng, **params)` that draw an agents x arms matrix of local means."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Floats

Scenario: TypeAlias = Callable[..., Any]
Rng: TypeAlias = np.random.Generator


def model1(rng: Rng, n_agents: int = 20, n_arms: int = 10, heterogeneity: float = 1.0) -> Floats:
    """FedUCB-UE's first model: mu[i,m] ~ Normal((20 - m)/5, 1)."""
    return _scatter(rng, (20 - np.arange(1, n_arms + 1)) / 5, n_agents, heterogeneity)


def model2(rng: Rng, n_agents: int = 20, n_arms: int = 10, heterogeneity: float = 1.0) -> Floats:
    """FedUCB-UE's second model, with closer arms: mu[i,m] ~ Normal((20 - m)/20, 1)."""
    return _scatter(rng, (20 - np.arange(1, n_arms + 1)) / 20, n_agents, heterogeneity)


def conjecture(rng: Rng, n_agents: int = 20, n_arms: int = 5, heterogeneity: float = 1.0) -> Floats:
    """The test of FedUCB-UE's conjecture: mu[i,m] ~ Normal((5 - m)/100, 1)."""
    return _scatter(rng, (5 - np.arange(1, n_arms + 1)) / 100, n_agents, heterogeneity)


def linear(
    rng: Rng, n_agents: int = 20, n_arms: int = 10, gap: float = 0.1, heterogeneity: float = 1.0
) -> Floats:
    """Global means exactly `gap` apart, plus deviations that sum to 0 over agents."""
    deviations = _scatter(rng, np.zeros(n_arms), n_agents, heterogeneity)
    return _around(_ladder(n_arms, gap), deviations)


def personalized(rng: Rng) -> Floats:
    """PF-UCB's published 4 x 9 instance (Shi, Shen and Yang, 2021)."""
    return np.array(
        [
            [1, 0, 0, 0, 0.9, 0.4, 0.35, 0.35, 0.5],
            [0, 1, 0, 0, 0.3, 0.9, 0.35, 0.3, 0.5],
            [0, 0, 1, 0, 0.35, 0.35, 0.9, 0.3, 0.5],
            [0, 0, 0, 1, 0.4, 0.3, 0.35, 0.9, 0.5],
        ]
    )


def bernoulli(rng: Rng, n_agents: int = 20, n_arms: int = 10) -> dict[str, Any]:
    """Bernoulli rewards: arm centres uniform in [0.25, 0.75], agents uniform within 0.25."""
    centres = rng.uniform(0.25, 0.75, n_arms)
    means = centres + rng.uniform(-0.25, 0.25, (n_agents, n_arms))
    return {"means": means, "distribution": "bernoulli"}


def misleading(rng: Rng, n_agents: int = 20, n_arms: int = 10, gap: float = 0.1) -> Floats:
    """Global means `gap` apart, but every agent's local best arm is in the worse half."""
    if n_agents < 2 or n_arms < 4:
        raise FMABError("scenario 'misleading' needs at least 2 agents and 4 arms")
    bad_arms = np.arange(n_arms - n_arms // 2, n_arms)
    favourites = bad_arms[rng.permutation(n_agents) % len(bad_arms)]
    ladder = _ladder(n_arms, gap)
    # At most two thirds of the agents share a favourite, so a third of the lift survives centring.
    deviations = np.zeros((n_agents, n_arms))
    deviations[np.arange(n_agents), favourites] = 3 * ladder[0] + 1
    return _around(ladder, deviations)


def rare_clicks(rng: Rng, n_agents: int = 20, n_arms: int = 10) -> dict[str, Any]:
    """Click rates near 2%, with log-normal factors for the arm, the agent and the two together."""
    appeal, traffic = rng.normal(0, 0.5, n_arms), rng.normal(0, 0.5, (n_agents, 1))
    rates = 0.02 * np.exp(appeal + traffic + rng.normal(0, 0.3, (n_agents, n_arms)))
    return {"means": np.minimum(rates, 1), "distribution": "bernoulli"}


def fifty_arms(rng: Rng, n_agents: int = 20, n_arms: int = 50) -> Floats:
    """Exponential arms, so few are good; agents come in four groups that share their tastes."""
    quality, tastes = rng.exponential(0.25, n_arms), rng.normal(0, 0.5, (4, n_arms))
    means: Floats = quality + tastes[rng.integers(4, size=n_agents)]
    return means + rng.normal(0, 0.1, means.shape)


def identical_clicks(rng: Rng, n_agents: int = 20, n_arms: int = 10) -> dict[str, Any]:
    """The click rates of one agent of rare-clicks, which all agents share."""
    one_agent = rare_clicks(rng, 1, n_arms)
    return one_agent | {"means": np.repeat(one_agent["means"], n_agents, axis=0)}


def identical_fifty_arms(rng: Rng, n_agents: int = 20, n_arms: int = 50) -> Floats:
    """The means of one agent of fifty-arms, which all agents share."""
    return np.repeat(fifty_arms(rng, 1, n_arms), n_agents, axis=0)


def _scatter(rng: Rng, centres: Array, n_agents: int, heterogeneity: float) -> Floats:
    spread = validate.number("heterogeneity", heterogeneity, least=0)
    means: Floats = centres + spread * rng.standard_normal((n_agents, len(centres)))
    return means


def _around(global_means: Floats, deviations: Floats) -> Floats:
    means: Floats = deviations - deviations.mean(axis=0) + global_means
    return means


def _ladder(n_arms: int, gap: float) -> Floats:
    return validate.number("gap", gap, least=0) * np.arange(n_arms - 1.0, -1.0, -1.0)


SCENARIOS: dict[str, Scenario] = {
    scenario.__name__: scenario
    for scenario in (model1, model2, conjecture, linear, personalized, bernoulli, misleading)
} | {
    "rare-clicks": rare_clicks,
    "fifty-arms": fifty_arms,
    "identical-clicks": identical_clicks,
    "identical-fifty-arms": identical_fifty_arms,
}
_BUILT_IN = frozenset(SCENARIOS)


def is_built_in(scenario: Scenario) -> bool:
    return any(scenario is SCENARIOS[name] for name in _BUILT_IN)


def register_scenario(name: str, scenario: Scenario) -> None:
    """Make `scenario(rng, **params)` available as `scenario=name`.

    It returns the agents x arms means, or a dict of `means` and other env options. It can be
    resized if it takes `n_agents` and `n_arms`. Registering a name again replaces it.
    """
    if not isinstance(name, str) or not name.strip() or "," in name:
        raise FMABError(f"a scenario's name is text without commas, not {name!r}")
    if name in _BUILT_IN:
        raise FMABError(f"{name!r} is a built-in scenario: choose another name")
    if not callable(scenario):
        raise FMABError(f"a scenario is a function (rng, **params), not {scenario!r}")
    SCENARIOS[name] = scenario
