"""A board's raw material: each scenario's description, and each policy's runs on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from evaluation.records import MEASURES, Run
from fmab_gym.arrays import Floats, Ints
from fmab_gym.support import validate

RUNS_PER_ROOT = 2**32
FIRST_TUNING_RUN = 2**31  # a leaderboard's run numbers stay below this


def check_root(seed: Any) -> int:
    return validate.whole("seed", seed, least=0, most=2**31 - 1)


class FixedInstance(NamedTuple):
    means: Floats
    agents: list[str]
    arms: list[str]


@dataclass(frozen=True, eq=False)
class ScenarioRecord:
    label: str
    settings: dict[str, Any]  # plain data
    rounds: Ints  # the checkpoints
    instance: FixedInstance | None

    @property
    def changes(self) -> bool:
        return bool(self.settings.get("changes"))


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

    def keep(self, runs: Sequence[Run]) -> None:
        for run in runs:
            row = np.searchsorted(self.seeds, run.seed)
            self.curves[row], self.agent_regret[row] = run.curve, run.agent_regret
            self.global_gaps[row] = run.global_gaps
