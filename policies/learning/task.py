"""The episodes on which `fmab train` trains.

A team that moves together is one agent whose noise is sigma / sqrt(N), so training runs on that
one-agent problem, which is N times cheaper and has no credit to assign between agents. Faults
pull a team apart, so with them all N agents are played. Means, rewards and costs are all in units
of that noise.

Whatever the user has not fixed is drawn for each episode, so that one network learns to play many
problems: the means, the horizon and the cost of an upload.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.seeding import unlisted_seed
from fmab_gym.arrays import Floats
from fmab_gym.envs.features import LEAST_COST, facts_of
from fmab_gym.options.setting import Setting, options_like
from fmab_gym.problem.definition import ON_DEMAND, Problem, optional_fields
from fmab_gym.problem.faults import by_agent
from fmab_gym.problem.noise import is_heavy_tailed

# Each of these is drawn log-uniformly from its range.
_HORIZON_RANGE = (1000, 30_000)
_SPREAD_RANGE = (0.15, 5)  # The spread is the standard deviation of the arms' means.
_COST_RANGE = (LEAST_COST, 30)
_SHARE_WITH_LEAST_COST = 0.25  # In this share of episodes, uploads are all but free.


class Task:
    """A function from a generator to an episode's env options, for `sb3_vec_env(options=...)`.

    Args:
        settings: A setting for each scenario to train on. Each episode picks one of them.
        fixed_options: The env options that the user gave, which are therefore not drawn.
        has_means: Whether the user gave a scenario, means or data. If not, the means are drawn.

    Attributes:
        problem: The first setting's problem.
        is_team: Whether all N agents are played, and not the one agent that stands for them.
        sync_period: The period that the user gave, or else "on-demand".
        slots_per_env: The number of agents that each episode has.
    """

    def __init__(
        self, settings: Sequence[Setting], fixed_options: Mapping[str, Any], has_means: bool
    ) -> None:
        self._settings = settings
        self._fixed_options = fixed_options
        self._has_means = has_means

        problems = [setting.problem for setting in settings]
        self.problem = problems[0]
        self.is_team = any(_needs_a_team(problem) for problem in problems)
        self._require_trainable(problems)

        self.sync_period = self.problem.sync_period if "sync_period" in fixed_options else ON_DEMAND
        self.slots_per_env = self.problem.n_agents if self.is_team else 1

    def _require_trainable(self, problems: Sequence[Problem]) -> None:
        """Raise if the recipe cannot train one network on these problems."""
        arms_differ = len({problem.n_arms for problem in problems}) > 1
        agents_differ = len({problem.n_agents for problem in problems}) > 1
        if arms_differ or (self.is_team and agents_differ):
            raise FMABError(
                "the training scenarios need the same size: give --n-arms and --n-agents"
            )

        for problem in problems:
            if problem.alpha or not problem.noise or problem.arm_sets is not None:
                raise FMABError(
                    "training is for the global objective, all arms and a noise above 0: use "
                    "scenarios with no alpha, no arm_sets and some noise"
                )
        for problem in problems:
            if problem.server and (problem.link_failure or not problem.graph.is_complete):
                raise FMABError("reports go to the server and ignore the graph: add --no-server")

        if not self._has_means and self.problem.distribution == "bernoulli":
            raise FMABError("to train on Bernoulli rewards, give a --scenario, --means or --data")

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        """Draw the env options of one episode."""
        setting = self._settings[int(rng.integers(len(self._settings)))]
        unit = facts_of(setting.problem).unit
        if self._has_means:
            instance = setting.instance(unlisted_seed(rng))
            problem = instance.problem
            means = instance.segments / unit
        else:
            problem = setting.problem
            means = _draw_means(rng, problem)

        if self.is_team:
            options = self._team_options(problem, unit)
            team_shape = (len(means), problem.n_agents, problem.n_arms)
            options["means"] = np.broadcast_to(means, team_shape)
        else:
            # The one agent has the global means, and the default noise of 1.
            options = {"warm_start": problem.warm_start, "means": means.mean(axis=1)}

        # The cost is drawn even if the user fixed it. Skipping the draw would change what a
        # training seed gives.
        drawn_cost = _draw_cost(rng)
        has_horizon = "horizon" in self._fixed_options or "change_rounds" in self._fixed_options
        has_cost = "upload_cost" in self._fixed_options
        options["horizon"] = problem.horizon if has_horizon else _draw_horizon(rng)
        options["upload_cost"] = facts_of(problem).cost if has_cost else drawn_cost
        options["sync_period"] = self.sync_period
        return options

    def _team_options(self, problem: Problem, unit: float) -> dict[str, Any]:
        """Return the options that give the problem with all its faults, in units of the noise."""
        options = options_like(problem)
        options["noise"] = by_agent(problem, "noise") / unit
        # Rescaled means are no longer probabilities.
        options["distribution"] = options["distribution"].replace("bernoulli", "gaussian")
        options["change_rounds"] = self._fixed_options.get("change_rounds")
        return options

    @property
    def made_for(self) -> tuple[str, ...]:
        """The faults that the training has, by their names in an agent's `made_for`."""
        problem = self.problem
        has_fault = {
            "liars": problem.liars > 0,
            "changes": problem.changes > 0,
            "activity": problem.activity < 1,
            "heavy tails": is_heavy_tailed(problem.distribution),
        }
        return tuple(name for name, is_present in has_fault.items() if is_present)


def _needs_a_team(problem: Problem) -> bool:
    """Return whether the problem has anything that one agent with less noise cannot stand for."""
    faults = optional_fields(problem).keys() - {"upload_cost"}
    return bool(faults) or is_heavy_tailed(problem.distribution)


def _draw_means(rng: np.random.Generator, problem: Problem) -> Floats:
    """Draw normal or uniform means of a random spread, in shape (changes + 1, 1, M)."""
    shape = (problem.changes + 1, 1, problem.n_arms)
    is_normal = rng.random() < 0.5
    # Both laws have a variance of 1.
    standard_means = rng.normal(size=shape) if is_normal else rng.uniform(-1, 1, shape) * 3**0.5
    return _log_uniform(rng, *_SPREAD_RANGE) * standard_means


def _draw_cost(rng: np.random.Generator) -> float:
    """Draw the cost of an upload."""
    if rng.random() < _SHARE_WITH_LEAST_COST:
        return LEAST_COST
    return _log_uniform(rng, *_COST_RANGE)


def _draw_horizon(rng: np.random.Generator) -> int:
    """Draw the number of rounds in an episode."""
    return round(_log_uniform(rng, *_HORIZON_RANGE))


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number between `low` and `high` whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())
