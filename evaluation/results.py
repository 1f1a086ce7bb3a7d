"""A board's raw material: each scenario's description, and each policy's runs on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from evaluation.records import MEASURES, Run
from fmab_gym.arrays import Floats, Ints
from fmab_gym.problem.objective import gaps_below_best, global_means
from fmab_gym.support import validate

RUNS_PER_ROOT = 2**32
FIRST_TUNING_RUN = 2**31  # a leaderboard's run numbers stay below this


def check_root(seed: Any) -> int:
    return validate.whole("seed", seed, least=0, most=2**31 - 1)


class FixedInstance(NamedTuple):
    means: Floats
    agents: list[str]
    arms: list[str]

    def global_means_and_gaps(self, settings: Mapping[str, Any]) -> tuple[Floats, Floats]:
        weights = np.array(settings.get("weights"))
        means = global_means(self.means, weights if weights.ndim == 1 else None, None)
        return means, gaps_below_best(means, self.means)


@dataclass(frozen=True, eq=False)
class ScenarioRecord:
    label: str
    settings: dict[str, Any]  # plain data
    rounds: Ints  # the checkpoints
    instance: FixedInstance | None

    @property
    def changes(self) -> bool:
        return bool(self.settings.get("changes"))

    @property
    def has_one_objective(self) -> bool:
        """Whether all agents, in all runs of a fixed instance, have the same best arm."""
        settings = self.settings
        return not (
            settings["alpha"] or settings.get("liars") or np.ndim(settings.get("weights", 0)) == 2
        )

    @property
    def headline(self) -> str:
        """The regret that the scenario is ranked on and drawn with."""
        return "dynamic_regret" if self.changes else "regret"


@dataclass(eq=False)
class Entry:
    """One policy on one scenario. The arrays have a row per run."""

    scenario: ScenarioRecord
    policy: str
    ranked: bool
    notes: list[str]
    command: str
    versions: dict[str, str]
    seeds: Ints
    contender: str | None = None  # its name in the overall standing, if not `policy`
    checked: bool = True  # false if the check could not tell whether it is federated
    curves: Floats = field(init=False)  # (runs, checkpoints, MEASURES)
    agent_regret: Floats = field(init=False)
    global_gaps: Floats = field(init=False)

    def __post_init__(self) -> None:
        runs, settings = len(self.seeds), self.scenario.settings
        self.curves = np.empty((runs, len(self.scenario.rounds), len(MEASURES)))
        self.agent_regret = np.empty((runs, settings["n_agents"]))
        self.global_gaps = np.empty((runs, settings["n_arms"]))

    @property
    def regret(self) -> Floats:
        return self.curves[:, -1, 0]

    @property
    def headline(self) -> Floats:
        return self.final(self.scenario.headline)

    def final(self, measure: str) -> Floats:
        """Each run's value at the horizon."""
        return self.curves[:, -1, MEASURES.index(measure)]

    def keep(self, runs: Sequence[Run]) -> None:
        for run in runs:
            row = np.searchsorted(self.seeds, run.seed)
            self.curves[row], self.agent_regret[row] = run.curve, run.agent_regret
            self.global_gaps[row] = run.global_gaps
