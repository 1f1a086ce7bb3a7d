"""Trying each policy at the points of its search, and deciding whether its default stays.

Few runs favour a nearly greedy setting, whose rare large losses they do not show. So after each
stage only the best third of the points go on, and they and the next stage's get twice the runs.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from evaluation.results.entry import FIRST_TUNING_RUN, Entry
from evaluation.results.measures import criterion_for
from evaluation.results.statistics import LEVEL, paired_p_value
from evaluation.results.tuned import TUNED, Budget
from evaluation.run.plan import Plan, PlannedEntry, policy_variant
from evaluation.studies.candidates import Point, stages
from evaluation.studies.ranges import Ranges, default_values, is_choice
from fmab_gym._utils.specs import format_spec
from fmab_gym.arrays import Floats

_FIRST_CONFIRMING_RUN = FIRST_TUNING_RUN + 2**30
_RUNS_TO_SEE_A_TAIL = 1000
_STAGES = 4  # The last stage has no new points, and only gives the finalists more runs.
_FEWEST_SURVIVORS = 2

Play = Callable[[Plan], list[Entry]]


class Cost(NamedTuple):
    """How badly a point did. Costs compare field by field, so keeping to `max_bits` comes first."""

    excess_bits: float
    mean_loss: float


class Search:
    """The state of the tuning of one policy on one scenario.

    With no ranges the policy is a baseline, whose only point is the empty one.

    Attributes:
        planned: The entry as it was before tuning.
        ranges: The range of each parameter that is searched.
        max_bits: The most that the winner may send in a run, on average.
        criterion: The measure that is optimised, and its direction.
        default: The point at which the policy was before tuning.
        best: The best point so far.
        remark: Why the default was kept, if the search's best did not beat it.
        candidates: The points that have not been eliminated.
        tried: The runs of each point that has been played.
        costs: The cost of each point that has been played.
    """

    def __init__(self, planned: PlannedEntry, ranges: Ranges, plan: Plan, max_bits: float) -> None:
        self.planned = planned
        self.ranges = ranges
        self.max_bits = max_bits
        self.criterion = criterion_for(plan.rank_by or planned.scenario.record.headline)
        self.default: Point = tuple(default_values(planned)[name] for name in ranges)
        self.best = self.default
        self.remark = ""
        self.candidates = [self.default]
        self.tried: dict[Point, Entry] = {}
        self.costs: dict[Point, Cost] = {}

    def params_at(self, point: Point) -> dict[str, Any]:
        """Return a point's values by the names of their parameters."""
        return dict(zip(self.ranges, point, strict=True))

    def format_point(self, point: Point) -> str:
        """Return a point as it is written in a spec, such as "width=0.5,enhanced=true"."""
        return format_spec("", self.params_at(point)).removeprefix(",")

    def variant(self, point: Point) -> PlannedEntry:
        """Return the entry with its parameters set to a point's values."""
        changes = {} if point == self.default else self.params_at(point)
        return policy_variant(self.planned, changes)

    def best_so_far(self) -> Point:
        """Return `best`. This is the callback by which the next stage's points are chosen."""
        return self.best

    def runs_at(self, point: Point) -> int:
        """Return the number of runs that a point has had."""
        return len(self.tried[point].seeds) if point in self.tried else 0

    def losses(self, entry: Entry) -> Floats:
        """Return each run's value of the criterion, signed so that lower is better."""
        return self.criterion.sign * entry.final(self.criterion.measure)

    def add_runs(self, point: Point, entry: Entry) -> None:
        """Add further runs to those that a point has had, and update its cost."""
        if point in self.tried:
            entry = self.tried[point].followed_by(entry)
        self.tried[point] = entry

        excess_bits = max(0.0, entry.final("bits").mean() - self.max_bits)
        mean_loss = np.nan_to_num(self.losses(entry).mean(), nan=np.inf)
        self.costs[point] = Cost(excess_bits, float(mean_loss))

    def add_candidates(self, points: list[Point]) -> None:
        """Add those of the points that are not candidates already."""
        self.candidates = list(dict.fromkeys([*self.candidates, *points]))

    def keep_best_third(self) -> None:
        """Eliminate all but the best third of the candidates, and update `best`."""
        played = [point for point in self.candidates if point in self.costs]
        played.sort(key=lambda point: self.costs[point])
        n_survivors = max(_FEWEST_SURVIVORS, math.ceil(len(played) / 3))
        self.candidates = played[:n_survivors]
        self.best = played[0] if played else self.default

    def is_within_bits(self, point: Point) -> bool:
        """Return whether a point keeps within `max_bits`. An unplayed one is taken to."""
        return point not in self.costs or not self.costs[point].excess_bits

    def params_at_edge(self) -> dict[str, Any]:
        """Return those of the best point's values that are an end of their range, by name."""
        return {
            name: value
            for name, value in self.params_at(self.best).items()
            if value in self.ranges[name] and not is_choice(self.ranges[name])
        }

    def winner(self, spent: Budget) -> PlannedEntry:
        """Return the entry to report, marked as tuned with this budget unless it is a baseline."""
        entry = self.variant(self.best)._replace(
            remark=self._note_for_board() or None, may_rank=self.is_within_bits(self.best)
        )
        if not self.ranges:
            return entry
        contender = self.planned.label + TUNED
        return entry._replace(contender=contender, tuned_from=self.planned.policy, spent=spent)

    def doubts(self) -> list[str]:
        """Return the text of a warning for each doubt about the winner."""
        doubts = []
        if note := self._note_for_board():
            doubts.append(note)
        for param, value in self.params_at_edge().items():
            doubts.append(
                f"the best {param}, {value:g}, is at the edge of its range; widen it "
                "with low and high"
            )
        return [f"{self.planned.label} on {self.planned.scenario.label}: {text}" for text in doubts]

    def _note_for_board(self) -> str:
        if not self.is_within_bits(self.best):
            return f"unranked, as it cannot keep within max_bits={self.max_bits:g}"
        return self.remark


class Trial(NamedTuple):
    """One point of one search."""

    search: Search
    point: Point


def run_searches(searches: list[Search], plan: Plan, budget: int, play: Play) -> None:
    """Carry out the searches side by side, and leave each one's result in its `best`.

    A search whose policy cannot play its scenario is left untried.

    Args:
        searches: One for each entry.
        plan: The plan whose `runs` are those that a point has in the first stage.
        budget: The number of points that each search tries, beside its default.
        play: A callback that plays a plan, and returns its entries.
    """
    # Each search starts with its default. A baseline is played only to see if it keeps to the bits.
    with_defaults = [search for search in searches if search.ranges or search.max_bits < np.inf]
    _play_candidates(with_defaults, plan.runs, plan, play)

    searches = [search for search in searches if search.ranges and search.tried]
    new_points = {search: stages(search.ranges, budget, search.best_so_far) for search in searches}
    for stage in range(_STAGES):
        for search in searches:
            search.add_candidates(next(new_points[search], []))
        _play_candidates(searches, plan.runs * 2**stage, plan, play)
        for search in searches:
            search.keep_best_third()

    _confirm_winners(searches, plan, budget, play)


def _play_candidates(searches: list[Search], runs: int, plan: Plan, play: Play) -> None:
    """Bring each candidate up to `runs` runs, which have the same seeds for all of them."""
    by_runs_so_far: dict[int, list[Trial]] = defaultdict(list)
    for search in searches:
        for point in search.candidates:
            by_runs_so_far[search.runs_at(point)].append(Trial(search, point))

    for runs_so_far in sorted(by_runs_so_far.keys() - {runs}):
        missing_runs = plan._replace(
            runs=runs - runs_so_far, first_run=FIRST_TUNING_RUN + runs_so_far
        )
        entries = _play_trials(by_runs_so_far[runs_so_far], missing_runs, play)
        for trial, entry in entries.items():
            trial.search.add_runs(trial.point, entry)


def _confirm_winners(searches: list[Search], plan: Plan, budget: int, play: Play) -> None:
    """Put the default back in each search whose best point does not beat it on fresh runs.

    The best point was chosen partly for its luck on the runs so far, so those cannot decide this.
    """
    # There are enough runs to see a rare loss, if that costs little beside the search.
    affordable_runs = budget * plan.runs // 2
    wanted_runs = max(plan.runs, _RUNS_TO_SEE_A_TAIL)
    runs = max(2, min(affordable_runs, wanted_runs))

    challenged = [
        search
        for search in searches
        if search.best != search.default and search.is_within_bits(search.default)
    ]
    trials = []
    for search in challenged:
        trials += [Trial(search, search.best), Trial(search, search.default)]
    entries = _play_trials(trials, plan._replace(runs=runs, first_run=_FIRST_CONFIRMING_RUN), play)

    for search in challenged:
        best = search.losses(entries[Trial(search, search.best)])
        default = search.losses(entries[Trial(search, search.default)])
        beats_default = best.mean() < default.mean() and paired_p_value(best - default) < LEVEL
        if not beats_default:
            best_values = search.format_point(search.best)
            search.remark = (
                f"its default is kept, since the search's best, {best_values}, did not beat it on "
                f"{runs:,} fresh paired runs"
            )
            search.best = search.default


def _play_trials(trials: list[Trial], plan: Plan, play: Play) -> dict[Trial, Entry]:
    """Play the trials on the plan's seeds, and return the entry of each one that could play."""
    if not trials:
        return {}
    variants = {trial: trial.search.variant(trial.point) for trial in trials}
    played = play(plan._replace(entries=list(variants.values())))
    by_labels = {(entry.scenario.label, entry.policy): entry for entry in played}

    entries = {}
    for trial, variant in variants.items():
        labels = (variant.scenario.label, variant.label)
        if labels in by_labels:
            entries[trial] = by_labels[labels]
    return entries
