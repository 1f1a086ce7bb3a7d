"""An entry whose runs ship with the package: each run's final measures, and its mean curves."""

from dataclasses import dataclass, field, replace

import numpy as np

from evaluation.results.entry import Entry
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats

# These name the arrays that are neither a final measure nor a curve's band.
SMALLEST_GAP = "smallest_gap"
AGENTS = "agents"
RATE = "asymptotic_rate"


@dataclass(eq=False, kw_only=True)
class PublishedEntry(Entry):
    """It answers what a board asks of an `Entry`, but has no single run's curves."""

    scenario_key: str
    policy_key: str
    per_run: dict[str, Floats] = field(repr=False)  # It has a value for each seed, by measure.
    summaries: dict[str, Floats] = field(repr=False)  # It has the bands, over all published runs.
    is_cut: bool = False  # It has fewer runs than were published.

    def __post_init__(self) -> None:
        self.finals = self.per_run

    def first(self, runs: int) -> "PublishedEntry":
        """Return a copy with only its first runs. The bands remain those of all."""
        if runs >= len(self.seeds):
            return self
        per_run = {name: values[:runs] for name, values in self.per_run.items()}
        return replace(self, seeds=self.seeds[:runs], per_run=per_run, is_cut=True)

    def curve(self, measure: str) -> Floats:
        raise FMABError(
            f"the published runs of {self.policy} have only mean curves: name it as a policy to "
            "play it, and get each run's"
        )

    def final(self, measure: str) -> Floats:
        if measure in self.per_run:
            return self.per_run[measure]
        if measure == "dynamic_regret":
            return self.per_run["regret"]
        if measure == "total_regret":
            cost = self.scenario.upload_cost
            return self.final(self.scenario.regret) + cost * self.per_run["uploads"]
        if measure == "downlink_bits":
            return self.per_run["bits"] - self.per_run["uplink_bits"]
        return np.full(len(self.seeds), np.nan)

    def mean_curve(self, measure: str) -> Floats:
        means: Floats = self.band(measure)[0]
        return means

    def band(self, measure: str) -> Floats:
        return self.summaries.get(measure, np.full((3, len(self.scenario.rounds)), np.nan))

    def mean_agent_regret(self) -> Floats:
        means: Floats = self.agent_band()[0]
        return means

    def agent_band(self) -> Floats:
        return self.summaries[AGENTS]

    def smallest_gaps(self) -> Floats:
        return self.per_run[SMALLEST_GAP]

    def asymptotic_rate(self) -> Floats | None:
        return self.summaries.get(RATE)
