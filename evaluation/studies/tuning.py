"""Tuning parameters on runs that are never reported."""

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evaluation.board import Board
from evaluation.harness import play_plan, play_with_rivals
from evaluation.report.selection import Selection
from evaluation.results.entry import Entry
from evaluation.results.measures import Measure
from evaluation.results.ranking import estimate
from evaluation.results.tuned import Budget
from evaluation.run.jobs import Compute
from evaluation.run.plan import Plan, PlannedEntry, make_plan
from evaluation.run.provenance import command_for
from evaluation.studies.into import require_suites_own
from evaluation.studies.search import Ranges, checked_range, declared_ranges, default_values
from evaluation.studies.trials import Search, run_searches
from evaluation.studies.variants import column_for
from evaluation.suites import checked_budget
from evaluation.suites.writing import write_tuned
from fmab_gym._utils import validate
from fmab_gym._utils.atomic import require_unlocked
from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym._utils.specs import format_spec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = (
    "scenario policy value runs regret regret_low regret_high best at_edge default bits".split()
)


@dataclass(frozen=True, repr=False)
class Tuning:
    """`trials` has a row per point tried, `best` the winners, and `board` their fresh runs."""

    param: str | tuple[str, ...]
    trials: pd.DataFrame
    best: pd.DataFrame
    board: Board

    def plot(
        self,
        *,
        names: Mapping[str, str] | None = None,
        colors: Mapping[str, Any] | None = None,
        size: str | None = None,
    ) -> "Figure":
        """The measure against each parameter."""
        from evaluation.studies.figures import tuning_figure

        params = [self.param] if isinstance(self.param, str) else self.param
        if not params:
            raise FMABError("nothing was tuned, so there is nothing to plot")
        columns = {param: column_for(param, _COLUMNS) for param in params}
        chosen = Selection(self.board, names=names, colors=colors, other_labels=params)
        return tuning_figure(self.trials, columns, chosen, size)

    def __repr__(self) -> str:
        return repr(self.board)

    def _repr_html_(self) -> str:
        return self.board._repr_html_()


def tune(
    policies: Any = None,
    scenario: Any = None,
    *,
    param: str | Sequence[str] | None = None,
    low: Any = None,
    high: Any = None,
    space: Mapping[str, Mapping[str, Any]] | None = None,
    budget: int | None = None,
    tuning_runs: int | None = None,
    max_bits: float | None = None,
    suite: str | Path | None = None,
    track: str | Sequence[str] | None = None,
    into: str | Path | None = None,
    runs: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    client: Any = None,
    progress: bool | None = None,
    measures: Mapping[str, Measure] | None = None,
    rank_by: str | None = None,
    **env_options: Any,
) -> Tuning:
    """Tune each policy on each scenario, then evaluate the winners on other runs.

    Args:
        param: a parameter, or a list of them, for every policy that has it. By default each
            policy's `tunable` is searched and, with `max_bits` or an `upload_cost`, its
            broadcast's `sync_period`. A policy with nothing to search stays as a baseline.
        low: the low end of each parameter's range.
        high: the high end.
        space: instead, `{policy: {param: (low, high)}}`, or flags or words in place of a range.
        budget: the points that each policy tries, beside its default; the suite's, or 14.
        tuning_runs: a point's first runs; the suite's, or `runs`. The best get eight times as many.
        into: a suite's file, to write the chosen settings in. The search must be the suite's own:
            on its scenarios, with its policies, seed and budget.
        max_bits: the most that a winner may send in a run, on average.

    The other arguments are those of `evaluate`.
    """
    if space is not None and not (isinstance(space, Mapping) and space):
        raise FMABError("space must be a dict such as {'pf-ucb': {'phase_scale': (0.1, 10)}}")
    entrants = list(space) if space and policies is None and suite is None else policies
    plan = make_plan(
        entrants,
        scenario,
        suite,
        runs,
        seed,
        env_options,
        measures,
        rank_by,
        as_tuned=False,
        track=track,
    )
    usual = plan.budget or Budget(14, plan.runs)
    budget, tuning_runs = spent = checked_budget(
        usual.points if budget is None else budget,
        usual.runs if tuning_runs is None else tuning_runs,
    )
    limit = math.inf if max_bits is None else validate.number("max_bits", max_bits, least=0)
    if space is None and (param, low, high) == (None, None, None):
        ranges = {planned: declared_ranges(planned, limit) for planned in plan.entries}
        _require_some(ranges, is_entry_to_a_suite=plan.budget is not None)
    elif space is None:
        ranges = _shared_ranges(plan, param or "confidence_scale", low, high)
    elif (param, low, high) != (None, None, None):
        raise FMABError("give space, or else param with low and high, but not both")
    else:
        ranges = _own_ranges(plan, space)
    if any(planned.scenario.setting.has_fixed_means for planned in plan.entries):
        warnings.warn(
            "the instance is fixed, so tuning and reporting differ only in rewards", stacklevel=2
        )

    request = {"policies": policies, "scenario": scenario, "suite": suite, "track": track}
    request |= {"space": space, "param": param, "low": low, "high": high, "budget": budget}
    request |= {"tuning_runs": tuning_runs, "max_bits": max_bits}
    command = command_for("tune", "tune", request | plan.arguments | env_options)
    compute = Compute(workers, client, progress)
    searches = [Search(planned, own, plan, limit) for planned, own in ranges.items()]
    if into is not None:
        tuned = [search.planned for search in searches if search.ranges]
        require_suites_own(Path(into), tuned, plan, spent, max_bits)
        require_unlocked(Path(into))

    def play(trial: Plan) -> list[Entry]:
        return play_plan(trial, compute, out, command).entries

    run_searches(searches, plan._replace(runs=tuning_runs), budget, play)
    winners = plan._replace(entries=[search.winner(spent) for search in searches])
    if into is None:
        board = Board(*play_with_rivals(winners, compute, out, command))
    else:
        # The suite's entries are changing, so they are no rivals yet.
        write_tuned(Path(into), _chosen(searches))
        board = Board(*play_plan(winners, compute, out, command))
    params = tuple(dict.fromkeys(name for own in ranges.values() for name in own))
    trials = _trials_table(searches, params)
    best = trials[trials["best"]].drop(columns="best").reset_index(drop=True)
    return Tuning(params[0] if len(params) == 1 else params, trials, best, board)


def _require_some(ranges: dict[PlannedEntry, Ranges], is_entry_to_a_suite: bool) -> None:
    if not any(ranges.values()):
        advice = "these policies have nothing to tune: define tunable(self, problem), or give param"
        if not is_entry_to_a_suite:
            raise FMABError(advice)
        warnings.warn(f"{advice}. They play as they are", stacklevel=3)


def _chosen(searches: list[Search]) -> dict[str, dict[str, str]]:
    """The best spec so far, by scenario and policy."""
    chosen: dict[str, dict[str, str]] = defaultdict(dict)
    for each in (each for each in searches if each.ranges):
        chosen[each.planned.scenario.label][each.planned.label] = each.variant(each.best).label
    return chosen


def _shared_ranges(plan: Plan, param: Any, low: Any, high: Any) -> dict[PlannedEntry, Ranges]:
    names, lows, highs = (
        list(each) if isinstance(each, list | tuple) else [each] for each in (param, low, high)
    )
    lows, highs = (ends * len(names) if ends == [None] else ends for ends in (lows, highs))
    if not len(set(names)) == len(names) == len(lows) == len(highs):
        raise FMABError(
            f"give each of {', '.join(names)} once, with a low and a high for each or for none"
        )
    known = dict.fromkeys(key for planned in plan.entries for key in default_values(planned))
    for name in names:
        if name not in known:
            raise unknown_name("parameter", name, known, "for these policies")
    return {
        planned: {
            name: checked_range(planned, name, ends)
            for name, *ends in zip(names, lows, highs, strict=True)
            if name in default_values(planned)
        }
        for planned in plan.entries
    }


def _own_ranges(plan: Plan, space: Mapping[str, Any]) -> dict[PlannedEntry, Ranges]:
    """A policy is found by its label or, failing that, by the name that starts it."""
    keys = {each: (each.label, each.label.partition(",")[0]) for each in plan.entries}
    for key, own in space.items():
        validate.choice("policy of space", key, dict.fromkeys(sum(keys.values(), ())))
        if not (isinstance(own, Mapping) and own):
            raise FMABError(f"space[{key!r}] must be a dict from parameters to (low, high)")
    return {
        planned: {
            name: checked_range(planned, name, ends)
            for name, ends in space.get(label, space.get(start, {})).items()
        }
        for planned, (label, start) in keys.items()
    }


def _trials_table(searches: list[Search], params: tuple[str, ...]) -> pd.DataFrame:
    """`regret` is the regret that ranks. `value` is the parameter's, or a spec's pairs."""
    rows = []
    for search in (each for each in searches if each.ranges):
        planned, measure = search.planned, search.criterion.measure
        for point in sorted(search.tried, key=lambda p: [(v is None, v) for v in p]):
            entry, values = search.tried[point], dict(zip(search.ranges, point, strict=True))
            value = point[0] if len(params) == 1 else format_spec("", values)[1:]
            is_best = point == search.best
            cells = (
                *(planned.scenario.label, planned.label, value, len(entry.seeds)),
                *estimate(entry, entry.scenario.regret),
                *(is_best, is_best and bool(search.at_edge()), point == search.default),
                entry.final("bits").mean(),
            )
            row = dict(zip(_COLUMNS, cells, strict=True))
            row |= {column_for(name, _COLUMNS): values.get(name) for name in params}
            if measure != entry.scenario.regret:
                ends = (measure, f"{measure}_low", f"{measure}_high")
                row |= zip(ends, estimate(entry, measure), strict=True)
            rows.append(row)
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=_COLUMNS).astype({"best": bool})
