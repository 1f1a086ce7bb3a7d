"""An entry whose runs ship with the package.

Whole runs would be too large to ship. So the package has each run's final measures, which ranks,
tests and scores need, and only the means and intervals of the curves, which figures need.
`evaluation.suites.archive` reads and writes the files.
"""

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
    """An entry that has all that a board needs, but no curves of single runs.

    Attributes:
        scenario_key: The key by which a store would know the scenario.
        policy_key: The key by which a store would know the policy.
        per_run: A value for each seed, under each measure's name and under `SMALLEST_GAP`.
        summaries: What was computed from all the published runs: a band under each measure's name,
            the agents' band under `AGENTS`, and the asymptotic rate under `RATE`.
        is_cut: Whether the entry has fewer runs than were published.
    """

    scenario_key: str
    policy_key: str
    per_run: dict[str, Floats] = field(repr=False)
    summaries: dict[str, Floats] = field(repr=False)
    is_cut: bool = False

    def __post_init__(self) -> None:
        # Unlike `Entry`, this allocates no arrays for the curves of single runs.
        self.finals = self.per_run

    def first(self, runs: int) -> "PublishedEntry":
        """Return a copy with only the first runs. Its bands remain those of all the runs."""
        if runs >= len(self.seeds):
            return self
        per_run = {name: values[:runs] for name, values in self.per_run.items()}
        return replace(self, seeds=self.seeds[:runs], per_run=per_run, is_cut=True)

    def curve(self, measure: str) -> Floats:
        """Raise an error, since the curves of single runs are not published."""
        raise FMABError(
            f"the published runs of {self.policy} have only mean curves: to get each run's curve, "
            "name it as a policy so that it is played"
        )

    def final(self, measure: str) -> Floats:
        """Return each run's value at the horizon, or NaN if the measure was not published."""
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
        """Return the published mean over runs at each checkpoint."""
        means: Floats = self.band(measure)[0]
        return means

    def band(self, measure: str) -> Floats:
        """Return a curve's published mean and the ends of its interval, or three rows of NaN."""
        unpublished = np.full((3, len(self.scenario.rounds)), np.nan)
        return self.summaries.get(measure, unpublished)

    def mean_agent_regret(self) -> Floats:
        """Return each agent's published mean static regret."""
        means: Floats = self.agent_band()[0]
        return means

    def agent_band(self) -> Floats:
        """Return three rows: each agent's published mean regret, and the ends of its interval."""
        return self.summaries[AGENTS]

    def smallest_gaps(self) -> Floats:
        """Return each run's gap between the two best global means."""
        return self.per_run[SMALLEST_GAP]

    def asymptotic_rate(self) -> Floats | None:
        """Return the published asymptotic rate at each checkpoint, or None if none applies."""
        return self.summaries.get(RATE)
