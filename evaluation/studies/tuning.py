"""`tune`: choosing policies' parameters on runs that are never reported.

`ranges` decides what is searched, `candidates` which points are tried, and `trials` which of them
wins. This module reads the user's arguments, and puts the results into tables and on a board.
"""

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
from evaluation.studies.candidates import Point
from evaluation.studies.columns import column_for
from evaluation.studies.into import require_search_to_match
from evaluation.studies.ranges import Ranges, checked_range, declared_ranges, default_values
from evaluation.studies.trials import Search, run_searches
from evaluation.suites.reading import checked_budget
from evaluation.suites.writing import write_tuned
from fmab_gym._utils import validate
from fmab_gym._utils.atomic import require_unlocked
from fmab_gym._utils.errors import FMABError, unknown_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT_POINTS = 14
_COLUMNS = (
    "scenario policy value runs regret regret_low regret_high best at_edge default bits".split()
)


@dataclass(frozen=True, repr=False)
class Tuning:
    """The result of `tune`. It prints as its board.

    Attributes:
        param: The name of the parameter that was tuned, or a tuple of them if there were several.
        trials: A row for each point that was tried, with its `scenario`, `policy`, `runs`, mean
            `bits`, and `regret` with its 95% interval. Each parameter has a column, and `value`
            repeats the parameter or, if there are several, lists them as a spec does. The flags
            `best`, `at_edge` and `default` mark the winner, a winner at the edge of its range, and
            the policy's setting before tuning.
        best: The winners' rows of `trials`.
        board: The winners' results, on runs that played no part in choosing them.
    """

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
        """Draw the measure that was optimised against each parameter, and circle the winners.

        Args:
            names: Other names to show, by the label of a policy, a scenario or a parameter.
            colors: Colours that matplotlib knows, by the label of a policy.
            size: "column" or "page" for the width of a two-column paper, or None for a screen.

        Returns:
            A matplotlib figure.

        Raises:
            FMABError: If nothing was tuned, or an argument names something that is not there.
        """
        from evaluation.studies.figures import tuning_figure

        params = [self.param] if isinstance(self.param, str) else self.param
        if not params:
            raise FMABError("nothing was tuned, so there is nothing to plot")

        columns = {param: column_for(param, _COLUMNS) for param in params}
        selection = Selection(self.board, names=names, colors=colors, other_labels=params)
        return tuning_figure(self.trials, columns, selection, size)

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

    Each policy tries its default and `budget` other points. The default is kept unless the best
    point beats it in a paired test on fresh runs. docs/reference/search.md describes the search.

    Args:
        policies: What to tune, in any form that `evaluate` takes. The default is the suite's
            policies, or those that `space` names, or else those of `evaluate`.
        scenario: Where to tune them, in any form that `evaluate` takes.
        param: A parameter, or a list of them, to tune in every policy that has it. By default each
            policy's `tunable` is searched and, with `max_bits` or an `upload_cost`, its
            broadcast's `sync_period`. A policy with nothing to search stays as a baseline.
        low: The low end of the parameter's range, or a list with one for each parameter. For most
            parameters the default is a tenth of the value.
        high: The high end, in the same form. For most the default is ten times the value.
        space: In place of `param`, `{policy: {param: (low, high)}}`. A list of flags or words may
            stand for a range.
        budget: The points that each policy tries beside its default. The default is the suite's
            budget, or 14.
        tuning_runs: The runs that a point has at first. The best get eight times as many. The
            default is the suite's number, or `runs`.
        max_bits: The most that a winner may send in a run, on average.
        suite: A suite's name or TOML file.
        track: One of the suite's tracks, or a list of them.
        into: A suite's file, to write the chosen settings in. The search must be on that suite's
            scenarios, with its policies, seed and budget.
        runs: The runs of each winner on the final board. The default is the suite's, or 200.
        seed: The root seed. The default is the suite's, or 0.
        workers: The number of cores to use. The default is all of them.
        out: A folder whose store keeps the runs, so that an interrupted search resumes.
        client: A `dask.distributed.Client`, or a scheduler's address, to run on.
        progress: Whether to show a progress bar. The default is to show one in a terminal.
        measures: Functions of a finished run, by name. Each becomes a column of the board.
        rank_by: The measure to minimise, or to maximise if the name has a leading "-".
        **env_options: Any option of FMAB-v0.

    Returns:
        The points that were tried, the winners, and the winners' board.

    Raises:
        FMABError: If an argument is wrong, there is nothing to tune, a policy fails, or the search
            does not match the suite of `into`.

    Examples:
        >>> from evaluation import tune
        >>> tuning = tune("fed-ucb-ue", budget=6, runs=10, n_agents=3, horizon=200)
        >>> tuning.param
        'confidence_scale'
        >>> len(tuning.trials), len(tuning.best)
        (7, 1)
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
    spent = _budget_for(plan, budget, tuning_runs)
    bit_limit = math.inf if max_bits is None else validate.number("max_bits", max_bits, least=0)
    ranges = _ranges_for(plan, space, param, low, high, bit_limit)
    if any(planned.scenario.setting.has_fixed_means for planned in plan.entries):
        warnings.warn(
            "the instance is fixed, so tuning and reporting differ only in rewards", stacklevel=2
        )

    request = {
        "policies": policies,
        "scenario": scenario,
        "suite": suite,
        "track": track,
        "space": space,
        "param": param,
        "low": low,
        "high": high,
        "budget": spent.points,
        "tuning_runs": spent.runs,
        "max_bits": max_bits,
    }
    command = command_for("tune", "tune", request | plan.arguments | env_options)
    compute = Compute(workers, client, progress)
    searches = [Search(planned, ranges[planned], plan, bit_limit) for planned in ranges]
    if into is not None:
        # A search can take hours, so anything that would stop the writing is found first.
        to_tune = [search.planned for search in searches if search.ranges]
        require_search_to_match(Path(into), to_tune, plan, spent, max_bits)
        require_unlocked(Path(into))

    def play(trial: Plan) -> list[Entry]:
        return play_plan(trial, compute, out, command).entries

    run_searches(searches, plan._replace(runs=spent.runs), spent.points, play)
    for search in searches:
        for doubt in search.doubts():
            warnings.warn(doubt, stacklevel=2)

    winners = plan._replace(entries=[search.winner(spent) for search in searches])
    if into is None:
        board = Board(*play_with_rivals(winners, compute, out, command))
    else:
        # The suite's entries are changing, so they are no rivals yet.
        write_tuned(Path(into), _best_specs(searches))
        board = Board(*play_plan(winners, compute, out, command))
    return _tuning_result(searches, board)


def _budget_for(plan: Plan, points: int | None, runs: int | None) -> Budget:
    """Return the budget that the user gave, with any gap filled from the suite or the defaults."""
    default = plan.budget or Budget(_DEFAULT_POINTS, plan.runs)
    if points is None:
        points = default.points
    if runs is None:
        runs = default.runs
    return checked_budget(points, runs)


def _ranges_for(
    plan: Plan, space: Mapping[str, Any] | None, param: Any, low: Any, high: Any, max_bits: float
) -> dict[PlannedEntry, Ranges]:
    """Return each entry's ranges, from `space`, from `param`, or else as the policies declare."""
    has_param = any(value is not None for value in (param, low, high))
    if space is not None and has_param:
        raise FMABError("give space, or else param with low and high, but not both")
    if space is not None:
        return _ranges_from_space(plan, space)
    if has_param:
        return _ranges_from_param(plan, param or "confidence_scale", low, high)

    ranges = {planned: declared_ranges(planned, max_bits) for planned in plan.entries}
    if not any(ranges.values()):
        advice = "these policies have nothing to tune: define tunable(self, problem), or give param"
        # A policy with nothing to tune may still enter a tuned suite.
        if plan.budget is None:
            raise FMABError(advice)
        warnings.warn(f"{advice}. They play as they are", stacklevel=3)
    return ranges


def _ranges_from_param(plan: Plan, param: Any, low: Any, high: Any) -> dict[PlannedEntry, Ranges]:
    """Give the same ranges to all entries. Each takes those of the parameters that it has."""
    names = _as_list(param)
    lows = _as_list(low)
    highs = _as_list(high)
    if lows == [None]:
        lows *= len(names)
    if highs == [None]:
        highs *= len(names)
    if not len(set(names)) == len(names) == len(lows) == len(highs):
        raise FMABError(
            f"give each of {', '.join(names)} once, with a low and a high for each or for none"
        )

    known: dict[str, Any] = {}
    for planned in plan.entries:
        known |= default_values(planned)
    for name in names:
        if name not in known:
            raise unknown_name("parameter", name, known, "for these policies")

    ranges = {}
    for planned in plan.entries:
        ranges[planned] = {
            name: checked_range(planned, name, ends)
            for name, *ends in zip(names, lows, highs, strict=True)
            if name in default_values(planned)
        }
    return ranges


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _ranges_from_space(plan: Plan, space: Mapping[str, Any]) -> dict[PlannedEntry, Ranges]:
    """Give each entry the ranges under its label or, failing that, under its policy's name."""
    known = []
    for planned in plan.entries:
        known += [planned.label, _policy_name(planned)]
    for key, ends_by_param in space.items():
        validate.choice("policy of space", key, dict.fromkeys(known))
        if not (isinstance(ends_by_param, Mapping) and ends_by_param):
            raise FMABError(f"space[{key!r}] must be a dict from parameters to (low, high)")

    ranges = {}
    for planned in plan.entries:
        key = planned.label if planned.label in space else _policy_name(planned)
        ranges[planned] = {
            name: checked_range(planned, name, ends) for name, ends in space.get(key, {}).items()
        }
    return ranges


def _policy_name(planned: PlannedEntry) -> str:
    """Return an entry's label without its parameters."""
    return planned.label.partition(",")[0]


def _best_specs(searches: list[Search]) -> dict[str, dict[str, str]]:
    """Return the spec of each search's best point, by scenario and then by policy."""
    specs: dict[str, dict[str, str]] = defaultdict(dict)
    for search in searches:
        if search.ranges:
            planned = search.planned
            specs[planned.scenario.label][planned.label] = search.variant(search.best).label
    return specs


def _tuning_result(searches: list[Search], board: Board) -> Tuning:
    """Put the finished searches into the tables that `tune` returns."""
    all_ranges: Ranges = {}
    for search in searches:
        all_ranges |= search.ranges
    params = tuple(all_ranges)

    rows = []
    for search in searches:
        if search.ranges:
            points = sorted(search.tried, key=_sort_key)
            rows += [_trial_row(search, point, params) for point in points]
    trials = pd.DataFrame(rows) if rows else pd.DataFrame(columns=_COLUMNS).astype({"best": bool})

    best = trials[trials["best"]].drop(columns="best").reset_index(drop=True)
    return Tuning(params[0] if len(params) == 1 else params, trials, best, board)


def _sort_key(point: Point) -> list[tuple[bool, Any]]:
    """Order points by their values. A default may be None, which goes after any number."""
    return [(value is None, value) for value in point]


def _trial_row(search: Search, point: Point, params: tuple[str, ...]) -> dict[str, Any]:
    """Return a point's row of `Tuning.trials`. `params` are those of all the searches."""
    entry = search.tried[point]
    is_best = point == search.best
    # The scenario's own kind of regret, static, dynamic or total, goes in the column `regret`.
    regret, regret_low, regret_high = estimate(entry, entry.scenario.regret)
    row = {
        "scenario": search.planned.scenario.label,
        "policy": search.planned.label,
        "value": point[0] if len(params) == 1 else search.format_point(point),
        "runs": len(entry.seeds),
        "regret": regret,
        "regret_low": regret_low,
        "regret_high": regret_high,
        "best": is_best,
        "at_edge": is_best and bool(search.params_at_edge()),
        "default": point == search.default,
        "bits": entry.final("bits").mean(),
    }

    values = search.params_at(point)
    for name in params:
        row[column_for(name, _COLUMNS)] = values.get(name)

    measure = search.criterion.measure
    if measure != entry.scenario.regret:
        row[measure], row[f"{measure}_low"], row[f"{measure}_high"] = estimate(entry, measure)
    return row
