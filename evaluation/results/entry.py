"""A board's raw material: each scenario's description, and each policy's runs on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from evaluation.results import statistics
from evaluation.results.measures import FINALS, IDENTIFICATION, RANDOM_REGRET
from evaluation.results.run import MEASURES, MORE_COUNTS, Eligibility, Run
from evaluation.results.tracks import TrackFacts
from evaluation.results.tuned import TuningFacts
from fmab_gym._utils import validate
from fmab_gym.arrays import Floats, Ints
from fmab_gym.problem.objective import gaps_below_best, global_means, turned_round

RUNS_PER_ROOT = 2**32
FIRST_TUNING_RUN = 2**31  # a leaderboard's run numbers stay below this

_AGENTS_AT_ONCE = 5000  # A bootstrap holds 2,000 numbers for each.
_RUNS_FOR_THE_RATE = 2000
_WITHOUT_A_RATE = "absence activity arm_sets liars changes agent_noise weights objective".split()


def check_root(seed: Any) -> int:
    return validate.whole("seed", seed, least=0, most=2**31 - 1)


class FixedInstance(NamedTuple):
    means: Floats  # NaN where an arm is not held
    agents: list[str]
    arms: list[str]

    def global_means_and_gaps(self, settings: Mapping[str, Any]) -> tuple[Floats, Floats]:
        weights = np.array(settings.get("weights"))
        held = ~np.isnan(self.means) if "arm_sets" in settings else None
        means = global_means(self.means, weights if weights.ndim == 1 else None, None, held)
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
        is_personal = settings["alpha"] or np.ndim(settings.get("weights", 0)) == 2
        return not (is_personal or settings.get("liars") or "arm_sets" in settings)

    @property
    def lower_is_better(self) -> bool:
        return bool(self.settings.get("lower_is_better"))

    def as_given(self, means: Floats) -> Floats:
        """In the user's own numbers."""
        return turned_round(means, self.settings["distribution"]) if self.lower_is_better else means

    @property
    def regret(self) -> str:
        return "dynamic_regret" if self.changes else "regret"

    @property
    def upload_cost(self) -> float:
        return float(self.settings.get("upload_cost", 0))

    @property
    def scored_regret(self) -> str:
        return "total_regret" if self.upload_cost else self.regret

    @property
    def headline(self) -> str:
        """The measure that the scenario is ranked on, unless another is asked for."""
        return "pulls" if self.identifies else self.scored_regret

    @property
    def identifies(self) -> bool:
        return self.settings.get("objective") == "identify"

    @property
    def finals(self) -> tuple[str, ...]:
        return (*FINALS, *IDENTIFICATION) if self.identifies else FINALS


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
    checked: bool = True  # false if it is not known to be federated, or to play as it was trained
    series: str | None = None  # the policy whose swept parameter it is one value of
    algorithm: str | None = None  # its name in the zoo
    sync_period: int | str | None = None  # the one that it played with; None off the broadcast
    measure_keys: dict[str, str] = field(default_factory=dict)  # how a store knows the user's
    eligibility: Eligibility | None = None  # the check's verdict, once there is one
    disclosures: Sequence[str] = ()  # in a tuned suite: what it is told, and was developed on
    tuning: TuningFacts = field(default_factory=TuningFacts)
    role: TrackFacts = field(default_factory=TrackFacts)
    unfinished_runs: int = 0  # These were asked for, but the store does not have them.
    finals: dict[str, Floats] = field(init=False)  # NaN where a run lacks the measure
    curves: Floats = field(init=False)  # (runs, checkpoints, MEASURES)
    more_curves: dict[str, Floats] = field(init=False, default_factory=dict)  # NaN where lacking
    agent_regret: Floats = field(init=False)
    global_gaps: Floats = field(init=False)

    def __post_init__(self) -> None:
        runs, settings = len(self.seeds), self.scenario.settings
        self.curves = np.empty((runs, len(self.scenario.rounds), len(MEASURES)))
        self.agent_regret = np.empty((runs, settings["n_agents"]))
        self.global_gaps = np.empty((runs, settings["n_arms"]))
        names = (*self.scenario.finals, RANDOM_REGRET, *self.measure_keys)
        self.finals = {name: np.full(runs, np.nan) for name in names}

    @property
    def name(self) -> str:
        """What it is called across scenarios, on each of which it may have been tuned apart."""
        return self.contender or self.policy

    @property
    def regret(self) -> Floats:
        return self.final("regret")

    @property
    def recorded(self) -> list[str]:
        return [name for name in self.more_curves if name not in MORE_COUNTS]

    def curve(self, measure: str) -> Floats:
        """Each run's value at each checkpoint."""
        if measure in MEASURES:
            return self.curves[:, :, MEASURES.index(measure)]
        if measure in self.more_curves:
            return self.more_curves[measure]
        if measure == "total_regret":
            regret, cost = self.curve(self.scenario.regret), self.scenario.upload_cost
            return regret + cost * self.curve("uploads") if cost else regret
        if measure == "downlink_bits":
            return self.curve("bits") - self.curve("uplink_bits")
        return np.broadcast_to(np.nan, self.curves.shape[:2])

    def final(self, measure: str) -> Floats:
        """Each run's value at the horizon."""
        has_no_curve = measure in self.finals and measure not in self.recorded
        return self.finals[measure] if has_no_curve else self.curve(measure)[:, -1]

    def mean_curve(self, measure: str) -> Floats:
        """Return the mean over runs at each checkpoint."""
        means: Floats = self.curve(measure).mean(axis=0)
        return means

    def band(self, measure: str) -> Floats:
        """Return three rows: a curve's mean over runs, and the ends of its 95% interval.

        They are NaN where a run has no value.
        """
        curves = self.curve(measure)
        is_whole = np.isfinite(curves).all(axis=0)
        interval = statistics.regret_interval(np.where(is_whole, curves, 0))
        return np.vstack([curves.mean(axis=0), np.where(is_whole, interval, np.nan)])

    def mean_agent_regret(self) -> Floats:
        """Return each agent's static regret, averaged over runs."""
        means: Floats = self.agent_regret.mean(axis=0)
        return means

    def agent_band(self) -> Floats:
        """Return three rows: each agent's mean regret, and the ends of its 95% interval."""
        n_blocks = -(-self.agent_regret.shape[1] // _AGENTS_AT_ONCE)
        blocks = np.array_split(self.agent_regret, n_blocks, axis=1)
        interval = np.hstack([statistics.regret_interval(block) for block in blocks])
        return np.vstack([self.mean_agent_regret(), interval])

    def smallest_gaps(self) -> Floats:
        """Return each run's gap between the two best global means, or NaN with one arm."""
        if self.global_gaps.shape[1] < 2:
            return np.full(len(self.seeds), np.nan)
        return self.global_gaps[:, 1]

    def asymptotic_rate(self) -> Floats | None:
        """Return the mean over runs of sum_m min(2 sigma^2 log t / gap_m, N t gap_m), or None.

        This is the bound of Reda, Vakili and Kaufmann (2022) for equal weights. It holds as t
        grows, and links that fail only make the problem harder. It does not apply to other noise,
        objectives or agents.
        """
        settings = self.scenario.settings
        if settings["distribution"] != "gaussian" or settings["alpha"] or not settings["noise"]:
            return None
        gaps = self.global_gaps[:_RUNS_FOR_THE_RATE]
        positive = gaps[gaps > 0]
        if settings.keys() & _WITHOUT_A_RATE or not len(positive):
            return None
        per_log_round = 2 * settings["noise"] ** 2 / positive
        per_round = settings["n_agents"] * positive
        totals = [
            np.minimum(per_log_round * np.log(t), per_round * t).sum() for t in self.scenario.rounds
        ]
        rate: Floats = np.array(totals) / len(gaps)
        return rate

    def followed_by(self, later: "Entry") -> "Entry":
        """A copy with the other's runs after its own."""
        whole = replace(self, seeds=np.concatenate([self.seeds, later.seeds]))
        for name in ("curves", "agent_regret", "global_gaps"):
            setattr(whole, name, np.concatenate([getattr(self, name), getattr(later, name)]))
        for name in self.finals:
            whole.finals[name] = np.concatenate([self.finals[name], later.finals[name]])
        for name in self.more_curves | later.more_curves:
            whole.more_curves[name] = np.concatenate([self.curve(name), later.curve(name)])
        return whole

    def run(self, seed: int) -> Run:
        """Return the run that was kept for this seed."""
        row = np.searchsorted(self.seeds, seed)
        finals = {name: float(values[row]) for name, values in self.finals.items()}
        more_curves = {name: curves[row] for name, curves in self.more_curves.items()}
        return Run(
            seed,
            self.curves[row],
            self.agent_regret[row],
            self.global_gaps[row],
            finals,
            more_curves,
        )

    def keep(self, runs: Sequence[Run]) -> None:
        for run in runs:
            row = np.searchsorted(self.seeds, run.seed)
            self.curves[row], self.agent_regret[row] = run.curve, run.agent_regret
            self.global_gaps[row] = run.global_gaps
            for name in self.finals.keys() & run.finals.keys():
                self.finals[name][row] = run.finals[name]
            for name, curve in run.more_curves.items():
                if name not in self.more_curves:
                    self.more_curves[name] = np.full(self.curves.shape[:2], np.nan)
                self.more_curves[name][row] = curve
