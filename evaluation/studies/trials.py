"""Trying each policy at the points of its search, and deciding whether its default stays.

Few runs favour a nearly greedy setting, whose rare large losses they do not show. So after each
stage only the best third of the points go on, and they and the next stage's get twice the runs.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from evaluation.results.entry import FIRST_TUNING_RUN, Entry
from evaluation.results.measures import criterion_for
from evaluation.results.statistics import LEVEL, paired_p_value
from evaluation.results.tuned import TUNED, Budget
from evaluation.run.plan import Plan, PlannedEntry
from evaluation.studies.search import Point, Ranges, default_values, is_choice, stages
from evaluation.studies.variants import policy_variant
from fmab_gym._utils.specs import format_spec
from fmab_gym.arrays import Floats

_FIRST_CONFIRMING_RUN = FIRST_TUNING_RUN + 2**30
_RUNS_TO_SEE_A_TAIL = 1000
_STAGES = 4  # the last has no new points

Play = Callable[[Plan], list[Entry]]


class Search:
    """One policy on one scenario. With no ranges it is a baseline, whose one point is itself."""

    def __init__(self, planned: PlannedEntry, ranges: Ranges, plan: Plan, max_bits: float) -> None:
        self.planned, self.ranges, self.max_bits = planned, ranges, max_bits
        self.criterion = criterion_for(plan.rank_by or planned.scenario.record.headline)
        self.default: Point = tuple(default_values(planned)[name] for name in ranges)
        self.best, self.remark = self.default, ""
        self.field = [self.default]  # the points that are still in the running
        self.tried: dict[Point, Entry] = {}
        self.costs: dict[Point, tuple[float, float]] = {}  # the bits over the budget come first

    def variant(self, point: Point) -> PlannedEntry:
        changes = {} if point == self.default else dict(zip(self.ranges, point, strict=True))
        return policy_variant(self.planned, changes)

    def note(self, point: Point, entry: Entry) -> None:
        """Take a point's further runs."""
        entry = self.tried[point].followed_by(entry) if point in self.tried else entry
        self.tried[point] = entry
        excess = max(0.0, entry.final("bits").mean() - self.max_bits)
        self.costs[point] = excess, float(np.nan_to_num(self.values(entry).mean(), nan=np.inf))

    def narrow(self) -> None:
        order = sorted((p for p in self.field if p in self.costs), key=self.costs.__getitem__)
        self.field = order[: max(2, math.ceil(len(order) / 3))]
        self.best = order[0] if order else self.default

    def leader(self) -> Point:
        return self.best

    def values(self, entry: Entry) -> Floats:
        return self.criterion.sign * entry.final(self.criterion.measure)

    def fits(self, point: Point) -> bool:
        return point not in self.costs or not self.costs[point][0]

    def at_edge(self) -> list[str]:
        """Return the parameters whose best value is an end of their range."""
        ends = zip(self.ranges.items(), self.best, strict=True)
        return [name for (name, own), value in ends if value in own and not is_choice(own)]

    def winner(self, spent: Budget) -> PlannedEntry:
        """Return the entry to report, with a warning for each doubt about it."""
        remark = self.remark
        if not self.fits(self.best):
            remark = f"unranked, as it cannot keep within max_bits={self.max_bits:g}"
        where = f"{self.planned.label} on {self.planned.scenario.label}"
        if remark:
            warnings.warn(f"{where}: {remark}", stacklevel=4)
        for param in self.at_edge():
            value = dict(zip(self.ranges, self.best, strict=True))[param]
            warnings.warn(
                f"{where}: the best {param}, {value:g}, is at the edge of its range; widen it "
                "with low and high",
                stacklevel=4,
            )
        best = self.variant(self.best)._replace(
            remark=remark or None, may_rank=self.fits(self.best)
        )
        if not self.ranges:
            return best
        name = self.planned.label + TUNED
        return best._replace(contender=name, tuned_from=self.planned.policy, spent=spent)


def run_searches(searches: list[Search], plan: Plan, budget: int, play: Play) -> None:
    """`plan` has a point's first runs. A search whose policy cannot play is left untried."""

    def try_points(points: Iterable[tuple[Search, Point]], trial: Plan) -> dict[Any, Entry]:
        variants = {(search, point): search.variant(point) for search, point in points}
        entries = play(trial._replace(entries=list(variants.values()))) if variants else []
        played = {(entry.scenario.label, entry.policy): entry for entry in entries}
        labels = {key: (each.scenario.label, each.label) for key, each in variants.items()}
        return {key: played[label] for key, label in labels.items() if label in played}

    def try_fields(fields: Mapping[Search, list[Point]], runs: int) -> None:
        """Bring each point up to `runs` runs, which are the same for all."""
        wanted = [(each, point) for each, own in fields.items() for point in own]
        has = [len(each.tried[p].seeds) if p in each.tried else 0 for each, p in wanted]
        for had in sorted(set(has) - {runs}):
            block = plan._replace(runs=runs - had, first_run=FIRST_TUNING_RUN + had)
            points = (pair for pair, own in zip(wanted, has, strict=True) if own == had)
            for (search, point), entry in try_points(points, block).items():
                search.note(point, entry)

    defaults = {each: each.field for each in searches if each.ranges or each.max_bits < np.inf}
    try_fields(defaults, plan.runs)
    searches = [each for each in searches if each.ranges and each.tried]
    plans = {each: stages(each.ranges, budget, each.leader) for each in searches}
    for stage in range(_STAGES):
        for search, points in plans.items():
            search.field = list(dict.fromkeys([*search.field, *next(points, [])]))
        try_fields({each: each.field for each in searches}, plan.runs * 2**stage)
        for search in searches:
            search.narrow()

    # A winner was chosen for its luck too, so it meets the default on fresh runs: enough of them
    # to see a rare loss, if that costs little beside the search.
    doubted = [each for each in searches if each.best != each.default and each.fits(each.default)]
    runs = max(2, min(budget * plan.runs // 2, max(plan.runs, _RUNS_TO_SEE_A_TAIL)))
    pairs = ((each, point) for each in doubted for point in (each.best, each.default))
    fresh = try_points(pairs, plan._replace(runs=runs, first_run=_FIRST_CONFIRMING_RUN))
    for search in doubted:
        best, default = (search.values(fresh[search, p]) for p in (search.best, search.default))
        if not (best.mean() < default.mean() and paired_p_value(best - default) < LEVEL):
            values = format_spec("", dict(zip(search.ranges, search.best, strict=True)))[1:]
            search.remark = (
                f"its default is kept, since the search's best, {values}, did not beat it on "
                f"{runs:,} fresh paired runs"
            )
            search.best = search.default
