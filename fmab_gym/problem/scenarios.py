"""The built-in scenarios, and the registry that gives scenarios their names.

A scenario is a function `(rng, **params)` that draws an agents x arms matrix of local means. In the
formulas, i is an agent and m is an arm, counted from 1.

The first line of a scenario's docstring is its description in `fmab list`. A built-in function's
name and parameters are part of its store keys, so they must not change.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Floats

Scenario: TypeAlias = Callable[..., Any]
Rng: TypeAlias = np.random.Generator


def model1(rng: Rng, n_agents: int = 20, n_arms: int = 10, heterogeneity: float = 1.0) -> Floats:
    """Draw FedUCB-UE's first model: mu[i,m] ~ Normal((20 - m)/5, 1)."""
    centres = (20 - np.arange(1, n_arms + 1)) / 5
    return _normal_around(rng, centres, n_agents, heterogeneity)


def model2(rng: Rng, n_agents: int = 20, n_arms: int = 10, heterogeneity: float = 1.0) -> Floats:
    """Draw FedUCB-UE's second model, with closer arms: mu[i,m] ~ Normal((20 - m)/20, 1)."""
    centres = (20 - np.arange(1, n_arms + 1)) / 20
    return _normal_around(rng, centres, n_agents, heterogeneity)


def conjecture(rng: Rng, n_agents: int = 20, n_arms: int = 5, heterogeneity: float = 1.0) -> Floats:
    """Draw the test of FedUCB-UE's conjecture: mu[i,m] ~ Normal((5 - m)/100, 1)."""
    centres = (5 - np.arange(1, n_arms + 1)) / 100
    return _normal_around(rng, centres, n_agents, heterogeneity)


def linear(
    rng: Rng, n_agents: int = 20, n_arms: int = 10, gap: float = 0.1, heterogeneity: float = 1.0
) -> Floats:
    """Draw global means exactly `gap` apart, plus deviations that sum to 0 over agents."""
    deviations = _normal_around(rng, np.zeros(n_arms), n_agents, heterogeneity)
    return _add_centred(_evenly_spaced(n_arms, gap), deviations)


def personalized(rng: Rng) -> Floats:
    """Return PF-UCB's published 4 x 9 instance (Shi, Shen and Yang, 2021)."""
    return np.array(
        [
            [1, 0, 0, 0, 0.9, 0.4, 0.35, 0.35, 0.5],
            [0, 1, 0, 0, 0.3, 0.9, 0.35, 0.3, 0.5],
            [0, 0, 1, 0, 0.35, 0.35, 0.9, 0.3, 0.5],
            [0, 0, 0, 1, 0.4, 0.3, 0.35, 0.9, 0.5],
        ]
    )


def bernoulli(rng: Rng, n_agents: int = 20, n_arms: int = 10) -> dict[str, Any]:
    """Draw Bernoulli rates: arm centres uniform in [0.25, 0.75], agents uniform within 0.25."""
    centres = rng.uniform(0.25, 0.75, n_arms)
    means = centres + rng.uniform(-0.25, 0.25, (n_agents, n_arms))
    return {"means": means, "distribution": "bernoulli"}


def misleading(rng: Rng, n_agents: int = 20, n_arms: int = 10, gap: float = 0.1) -> Floats:
    """Draw global means `gap` apart, with every agent's local best arm in the worse half."""
    if n_agents < 2 or n_arms < 4:
        raise FMABError("scenario 'misleading' needs at least 2 agents and 4 arms")

    bad_arms = np.arange(n_arms - n_arms // 2, n_arms)
    favourites = bad_arms[rng.permutation(n_agents) % len(bad_arms)]
    global_means = _evenly_spaced(n_arms, gap)

    # At most two thirds of the agents share a favourite, so a third of the lift survives centring.
    lift = 3 * global_means[0] + 1
    deviations = np.zeros((n_agents, n_arms))
    deviations[np.arange(n_agents), favourites] = lift
    return _add_centred(global_means, deviations)


def rare_clicks(rng: Rng, n_agents: int = 20, n_arms: int = 10) -> dict[str, Any]:
    """Draw click rates near 2%, with log-normal factors for the arm, the agent and the pair."""
    arm_effects = rng.normal(0, 0.5, n_arms)
    agent_effects = rng.normal(0, 0.5, (n_agents, 1))
    interactions = rng.normal(0, 0.3, (n_agents, n_arms))
    rates = 0.02 * np.exp(arm_effects + agent_effects + interactions)
    return {"means": np.minimum(rates, 1), "distribution": "bernoulli"}


def fifty_arms(rng: Rng, n_agents: int = 20, n_arms: int = 50) -> Floats:
    """Draw exponential arms, of which few are good, and four groups of agents with like tastes."""
    n_groups = 4
    quality = rng.exponential(0.25, n_arms)
    tastes = rng.normal(0, 0.5, (n_groups, n_arms))
    groups = rng.integers(n_groups, size=n_agents)
    means: Floats = quality + tastes[groups]
    return means + rng.normal(0, 0.1, means.shape)


def identical_clicks(rng: Rng, n_agents: int = 20, n_arms: int = 10) -> dict[str, Any]:
    """Draw the click rates of one agent of rare-clicks, which all agents share."""
    one_agent = rare_clicks(rng, n_agents=1, n_arms=n_arms)
    return one_agent | {"means": np.repeat(one_agent["means"], n_agents, axis=0)}


def identical_fifty_arms(rng: Rng, n_agents: int = 20, n_arms: int = 50) -> Floats:
    """Draw the means of one agent of fifty-arms, which all agents share."""
    one_agent = fifty_arms(rng, n_agents=1, n_arms=n_arms)
    return np.repeat(one_agent, n_agents, axis=0)


def _normal_around(rng: Rng, centres: Array, n_agents: int, heterogeneity: float) -> Floats:
    """Draw each agent's means around the arms' centres, with `heterogeneity` as the deviation."""
    spread = validate.number("heterogeneity", heterogeneity, least=0)
    means: Floats = centres + spread * rng.standard_normal((n_agents, len(centres)))
    return means


def _add_centred(global_means: Floats, deviations: Floats) -> Floats:
    """Return local means that average to `global_means`, by centring each arm's deviations."""
    means: Floats = deviations - deviations.mean(axis=0) + global_means
    return means


def _evenly_spaced(n_arms: int, gap: float) -> Floats:
    """Return means that fall by `gap` from each arm to the next, and end at 0."""
    return validate.number("gap", gap, least=0) * np.arange(n_arms - 1.0, -1.0, -1.0)


# `register_scenario` adds the user's scenarios to these.
SCENARIOS: dict[str, Scenario] = {
    "model1": model1,
    "model2": model2,
    "conjecture": conjecture,
    "linear": linear,
    "personalized": personalized,
    "bernoulli": bernoulli,
    "misleading": misleading,
    "rare-clicks": rare_clicks,
    "fifty-arms": fifty_arms,
    "identical-clicks": identical_clicks,
    "identical-fifty-arms": identical_fifty_arms,
}
_BUILT_IN_NAMES = frozenset(SCENARIOS)


def is_built_in(scenario: Scenario) -> bool:
    """Return whether a function is one of this module's scenarios."""
    return any(scenario is SCENARIOS[name] for name in _BUILT_IN_NAMES)


def register_scenario(name: str, scenario: Scenario) -> None:
    """Give a scenario a name, by which the `scenario` option can then refer to it.

    The name may be followed by the function's parameters, as in `scenario="uniform-means,top=2"`.
    Registering a name again replaces its scenario.

    Args:
        name: The name, which may not hold a comma.
        scenario: A function `(rng, **params)` that returns an agents x arms matrix of local means,
            or a dict of `means` and other options of the environment. It must draw everything from
            `rng`, which is a NumPy generator. It can be resized if it takes `n_agents` and
            `n_arms`.

    Raises:
        FMABError: If the name is not text, is blank, holds a comma or is that of a built-in
            scenario, or if `scenario` cannot be called.

    Examples:
        >>> import gymnasium as gym
        >>> import fmab_gym
        >>> def uniform(rng, n_agents=3, n_arms=2, top=1.0):
        ...     return rng.uniform(0, top, (n_agents, n_arms))
        >>> fmab_gym.register_scenario("uniform-means", uniform)
        >>> env = gym.make("FMAB-v0", scenario="uniform-means,top=2", n_arms=5)
        >>> env.unwrapped.problem.n_agents, env.unwrapped.problem.n_arms
        (3, 5)
    """
    if not isinstance(name, str) or not name.strip() or "," in name:
        raise FMABError(f"a scenario's name must be text without commas, not {name!r}")
    if name in _BUILT_IN_NAMES:
        raise FMABError(f"{name!r} is a built-in scenario: choose another name")
    if not callable(scenario):
        raise FMABError(f"a scenario must be a function (rng, **params), not {scenario!r}")
    SCENARIOS[name] = scenario
