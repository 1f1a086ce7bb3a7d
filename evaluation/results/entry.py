"""What a board is made of: a description of each scenario, and each policy's runs on it.

An `Entry` is one policy on one scenario. It is created with the seeds of its runs and with empty
arrays, which have a row for each seed. `keep` then fills the rows, as runs are played or are read
from a store. The rest of the package reads an entry by the name of a measure:

    entry.final("regret")  # A value for each run.
    entry.curve("bits")    # A value for each run and checkpoint.
    entry.band("regret")   # The mean over runs at each checkpoint, with its 95% interval.
"""

import math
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
from fmab_gym.problem.objective import convert_costs, gaps_below_best, global_means

# Run number r of the root seed s has the seed s * RUNS_PER_ROOT + r.
RUNS_PER_ROOT = 2**32
# Tuning numbers its runs from here. A leaderboard's run numbers stay below it.
FIRST_TUNING_RUN = 2**31

# A bootstrap holds 2,000 numbers for each agent, so agents are taken in blocks to bound memory.
_AGENTS_PER_BLOCK = 5000
# The asymptotic rate is averaged over at most this many runs.
_MAX_RUNS_FOR_RATE = 2000
# The asymptotic rate does not apply to a scenario that sets any of these options.
_OPTIONS_WITHOUT_RATE = (
    "absence activity arm_sets liars changes agent_noise weights objective".split()
)


def check_root(seed: Any) -> int:
    """Return a root seed as an int, or raise if it is not a whole number from 0 to 2^31 - 1."""
    return validate.whole("seed", seed, least=0, most=2**31 - 1)


class FixedInstance(NamedTuple):
    """The instance of a scenario whose runs all have the same means.

    Attributes:
        means: The local means, of shape (N, M). They are NaN where an agent does not hold an arm.
        agents: The agents' labels.
        arms: The arms' labels.
    """

    means: Floats
    agents: list[str]
    arms: list[str]

    def global_means_and_gaps(self, settings: Mapping[str, Any]) -> tuple[Floats, Floats]:
        """Return each arm's global mean, and its gap to the best, under a scenario's settings."""
        weights = np.array(settings.get("weights"))
        # A matrix of weights defines no global means, so the plain ones stand in.
        agent_weights = weights if weights.ndim == 1 else None
        held = ~np.isnan(self.means) if "arm_sets" in settings else None
        means = global_means(self.means, agent_weights, is_liar=None, held=held)
        return means, gaps_below_best(means, self.means)


@dataclass(frozen=True, eq=False)
class ScenarioRecord:
    """What a board knows of a scenario. It is plain data, so a store can hold it.

    Attributes:
        label: The scenario's name on the board.
        settings: The scenario's env options, as plain data.
        rounds: The checkpoints, at which curves are measured.
        instance: The means, if all runs have the same ones and they are small enough to keep.
    """

    label: str
    settings: dict[str, Any]
    rounds: Ints
    instance: FixedInstance | None

    @property
    def changes(self) -> bool:
        """Whether the means change during a run."""
        return bool(self.settings.get("changes"))

    @property
    def has_one_objective(self) -> bool:
        """Whether all agents, in all runs of a fixed instance, have the same best arm."""
        settings = self.settings
        is_personal = settings["alpha"] or np.ndim(settings.get("weights", 0)) == 2
        return not (is_personal or settings.get("liars") or "arm_sets" in settings)

    @property
    def lower_is_better(self) -> bool:
        """Whether the user gave costs, which the simulation has turned into rewards."""
        return bool(self.settings.get("lower_is_better"))

    def in_user_units(self, means: Floats) -> Floats:
        """Return mean rewards as the user gave them, which is as costs if lower is better."""
        if self.lower_is_better:
            return convert_costs(means, self.settings["distribution"])
        return means

    @property
    def regret(self) -> str:
        """The name of the regret that suits the scenario: the dynamic one if the means change."""
        return "dynamic_regret" if self.changes else "regret"

    @property
    def upload_cost(self) -> float:
        """The regret that each upload is charged as."""
        return float(self.settings.get("upload_cost", 0))

    @property
    def scored_regret(self) -> str:
        """The name of the regret that includes the cost of uploads, if they have one."""
        return "total_regret" if self.upload_cost else self.regret

    @property
    def headline(self) -> str:
        """The name of the measure that the scenario is ranked on, unless another is asked for."""
        return "pulls" if self.identifies else self.scored_regret

    @property
    def identifies(self) -> bool:
        """Whether the agents' objective is to name the best arm."""
        return self.settings.get("objective") == "identify"

    @property
    def finals(self) -> tuple[str, ...]:
        """The names of the scenario's built-in measures that have no curve."""
        return (*FINALS, *IDENTIFICATION) if self.identifies else FINALS


@dataclass(eq=False)
class Entry:
    """One policy on one scenario, with its runs.

    Entries are compared and hashed by identity, so they can be the keys of a dict.

    Attributes:
        scenario: The scenario that was played.
        policy: The policy's label on this scenario.
        ranked: Whether the entry may have a rank. Its results can still cost it that.
        notes: Remarks for the board to show beside the entry.
        command: The command or the call that reproduces the entry.
        versions: The version of each library that played it.
        seeds: The seed of each run, in increasing order. The arrays have a row for each.
        contender: The policy's name across scenarios, if that is not `policy`.
        checked: False if the policy is not known to be federated, or to play as it was trained.
        series: The label of the swept policy, if the entry is one value of its parameter.
        algorithm: The policy's name in the zoo, or None if it is not from the zoo.
        sync_period: The period that the policy played with, or None if it is off the broadcast.
        measure_keys: The key by which a store knows each of the user's measures, by name.
        eligibility: The verdict of the policy check, once there is one.
        disclosures: In a tuned suite, what the policy is told and what it was developed on.
        tuning: How the entry was tuned.
        role: The entry's part in a track.
        suite: The name of the built-in suite that the entry was played in, or None.
        unfinished_runs: The number of runs that were asked for, but that the store does not have.
        finals: Each run's value of each measure that has no curve. It is NaN where a run lacks it.
        curves: The curves that all runs have, of shape (runs, checkpoints, len(MEASURES)).
        more_curves: The other curves by name, each of shape (runs, checkpoints). They are NaN where
            a run lacks them.
        agent_regret: Each agent's final static regret, of shape (runs, N).
        global_gaps: The arms' gaps to the best global mean in increasing order, of shape (runs, M).
    """

    scenario: ScenarioRecord
    policy: str
    ranked: bool
    notes: list[str]
    command: str
    versions: dict[str, str]
    seeds: Ints
    contender: str | None = None
    checked: bool = True
    series: str | None = None
    algorithm: str | None = None
    sync_period: int | str | None = None
    measure_keys: dict[str, str] = field(default_factory=dict)
    eligibility: Eligibility | None = None
    disclosures: Sequence[str] = ()
    tuning: TuningFacts = field(default_factory=TuningFacts)
    role: TrackFacts = field(default_factory=TrackFacts)
    suite: str | None = None
    unfinished_runs: int = 0
    finals: dict[str, Floats] = field(init=False)
    curves: Floats = field(init=False)
    more_curves: dict[str, Floats] = field(init=False, default_factory=dict)
    agent_regret: Floats = field(init=False)
    global_gaps: Floats = field(init=False)

    def __post_init__(self) -> None:
        n_runs = len(self.seeds)
        settings = self.scenario.settings
        self.curves = np.empty((n_runs, len(self.scenario.rounds), len(MEASURES)))
        self.agent_regret = np.empty((n_runs, settings["n_agents"]))
        self.global_gaps = np.empty((n_runs, settings["n_arms"]))

        final_names = (*self.scenario.finals, RANDOM_REGRET, *self.measure_keys)
        self.finals = {name: np.full(n_runs, np.nan) for name in final_names}

    @property
    def name(self) -> str:
        """The policy's name across scenarios, on each of which it may have been tuned apart."""
        return self.contender or self.policy

    @property
    def regret(self) -> Floats:
        """Each run's static regret at the horizon."""
        return self.final("regret")

    @property
    def recorded(self) -> list[str]:
        """The names of the curves that the policy recorded itself."""
        return [name for name in self.more_curves if name not in MORE_COUNTS]

    def curve(self, measure: str) -> Floats:
        """Return each run's value at each checkpoint, or NaN if the measure has no curve."""
        if measure in MEASURES:
            return self.curves[:, :, MEASURES.index(measure)]
        if measure in self.more_curves:
            return self.more_curves[measure]
        if measure == "total_regret":
            regret = self.curve(self.scenario.regret)
            cost = self.scenario.upload_cost
            return regret + cost * self.curve("uploads") if cost else regret
        if measure == "downlink_bits":
            return self.curve("bits") - self.curve("uplink_bits")
        return np.broadcast_to(np.nan, self.curves.shape[:2])

    def final(self, measure: str) -> Floats:
        """Return each run's value at the horizon, which is NaN where a run lacks the measure."""
        if measure in self.finals and measure not in self.recorded:
            return self.finals[measure]
        return self.curve(measure)[:, -1]

    def mean_curve(self, measure: str) -> Floats:
        """Return the mean over runs at each checkpoint."""
        means: Floats = self.curve(measure).mean(axis=0)
        return means

    def band(self, measure: str) -> Floats:
        """Return three rows: a curve's mean over runs, and the ends of its 95% interval.

        They are NaN at a checkpoint where some run has no value.
        """
        curves = self.curve(measure)
        is_complete = np.isfinite(curves).all(axis=0)
        interval = statistics.regret_interval(np.where(is_complete, curves, 0))
        return np.vstack([curves.mean(axis=0), np.where(is_complete, interval, np.nan)])

    def mean_agent_regret(self) -> Floats:
        """Return each agent's static regret, averaged over runs."""
        means: Floats = self.agent_regret.mean(axis=0)
        return means

    def agent_band(self) -> Floats:
        """Return three rows: each agent's mean regret, and the ends of its 95% interval."""
        n_agents = self.agent_regret.shape[1]
        n_blocks = math.ceil(n_agents / _AGENTS_PER_BLOCK)
        blocks = np.array_split(self.agent_regret, n_blocks, axis=1)
        interval = np.hstack([statistics.regret_interval(block) for block in blocks])
        return np.vstack([self.mean_agent_regret(), interval])

    def smallest_gaps(self) -> Floats:
        """Return each run's gap between the two best global means, or NaN with one arm."""
        n_arms = self.global_gaps.shape[1]
        if n_arms < 2:
            return np.full(len(self.seeds), np.nan)
        return self.global_gaps[:, 1]

    def asymptotic_rate(self) -> Floats | None:
        """Return the best rate of regret that a policy can have, at each checkpoint.

        This is the bound of Reda, Vakili and Kaufmann (2022) for equal weights, averaged over the
        runs' instances. It holds as t grows, and links that fail only make the problem harder.
        Return None for other noise, objectives or agents, to which it does not apply.
        """
        settings = self.scenario.settings
        if settings["distribution"] != "gaussian" or settings["alpha"] or not settings["noise"]:
            return None
        if any(option in settings for option in _OPTIONS_WITHOUT_RATE):
            return None

        gaps = self.global_gaps[:_MAX_RUNS_FOR_RATE]
        positive_gaps = gaps[gaps > 0]
        if len(positive_gaps) == 0:
            return None

        # rate(t) = sum_m min(2 sigma^2 log t / gap_m, N t gap_m)
        per_log_round = 2 * settings["noise"] ** 2 / positive_gaps
        per_round = settings["n_agents"] * positive_gaps
        totals = [
            np.minimum(per_log_round * np.log(t), per_round * t).sum() for t in self.scenario.rounds
        ]
        rate: Floats = np.array(totals) / len(gaps)
        return rate

    def followed_by(self, later: "Entry") -> "Entry":
        """Return a copy of this entry that also has the runs of `later`, after its own."""
        joined = replace(self, seeds=np.concatenate([self.seeds, later.seeds]))
        joined.curves = np.concatenate([self.curves, later.curves])
        joined.agent_regret = np.concatenate([self.agent_regret, later.agent_regret])
        joined.global_gaps = np.concatenate([self.global_gaps, later.global_gaps])
        for name in self.finals:
            joined.finals[name] = np.concatenate([self.finals[name], later.finals[name]])
        for name in self.more_curves | later.more_curves:
            joined.more_curves[name] = np.concatenate([self.curve(name), later.curve(name)])
        return joined

    def run(self, seed: int) -> Run:
        """Return the run that has this seed."""
        row = np.searchsorted(self.seeds, seed)
        return Run(
            seed=seed,
            curve=self.curves[row],
            agent_regret=self.agent_regret[row],
            global_gaps=self.global_gaps[row],
            finals={name: float(values[row]) for name, values in self.finals.items()},
            more_curves={name: curves[row] for name, curves in self.more_curves.items()},
        )

    def keep(self, runs: Sequence[Run]) -> None:
        """Copy each run's results into the row of its seed."""
        for run in runs:
            row = np.searchsorted(self.seeds, run.seed)
            self.curves[row] = run.curve
            self.agent_regret[row] = run.agent_regret
            self.global_gaps[row] = run.global_gaps

            for name in self.finals.keys() & run.finals.keys():
                self.finals[name][row] = run.finals[name]

            for name, curve in run.more_curves.items():
                if name not in self.more_curves:
                    self.more_curves[name] = np.full(self.curves.shape[:2], np.nan)
                self.more_curves[name][row] = curve
