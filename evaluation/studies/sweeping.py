"""`sweep`: evaluating policies at each value of an option or a parameter, or on a grid of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from evaluation.board import Board
from evaluation.harness import play_plan
from evaluation.report.page import tables_html
from evaluation.report.selection import Selection
from evaluation.report.tables import Table, sweep_table
from evaluation.report.terminal import table_text
from evaluation.results.measures import Measure
from evaluation.results.tuned import untagged
from evaluation.run.jobs import Compute
from evaluation.run.plan import (
    Plan,
    PlannedEntry,
    PlannedScenario,
    make_plan,
    plan_scenario,
    policy_variant,
    require_distinct,
)
from evaluation.run.provenance import command_for
from evaluation.run.variants import spec_with
from evaluation.studies.columns import column_for
from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym._utils.specs import format_value, to_json_scalar, to_python_types
from fmab_gym.options.setting import OPTIONS
from policies.harness_api.inspecting import has_period_of_training, parameters_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LETTERS = {"E": "sync_period", "N": "n_agents", "M": "n_arms", "T": "horizon"}


class Axis(NamedTuple):
    """One option or parameter that is swept.

    Attributes:
        spelling: The name as the user gave it, such as "N" or "policy.alpha".
        owner: Whose it is: "env", "scenario" or "policy".
        name: The name that its owner knows it by, such as "n_agents" or "alpha".
        values: The values that it takes.
    """

    spelling: str
    owner: str
    name: str
    values: list[Any]


class GridPoint(NamedTuple):
    """One entry at one point of the grid, which becomes a row of the sweep's table.

    Attributes:
        scenario: The scenario's label before it was varied.
        policy: The policy's name before it was varied.
        values: The value of each axis.
        entry: The entry that plays with those values.
    """

    scenario: str
    policy: str
    values: list[Any]
    entry: PlannedEntry

    @property
    def board_labels(self) -> tuple[str, str]:
        """The labels of the varied scenario and policy, which find its row on the board."""
        return self.entry.scenario.label, self.entry.label


@dataclass(frozen=True, repr=False)
class Sweep:
    """The result of `sweep`. It prints as a table.

    Attributes:
        param: The name of the option or parameter that was swept, or a tuple of them for a grid.
        table: The rows of the board's summary, with a column for each axis. Its `scenario` and
            `policy` are the labels as they were given, without the swept values.
        board: The board of all the points.
        axes: The column of `table` that holds each axis, by the axis's name.
    """

    param: str | tuple[str, ...]
    table: pd.DataFrame
    board: Board
    axes: dict[str, str] = field(default_factory=dict)

    def plot(
        self,
        measure: str | None = None,
        *,
        names: Mapping[str, str] | None = None,
        colors: Mapping[str, Any] | None = None,
        size: str | None = None,
    ) -> "Figure":
        """Draw lines against one axis or, with more axes, a heat map for each policy.

        Args:
            measure: The measure to draw. The default is the one that the board ranks on, with
                syncs and bits beside it if there is one axis.
            names: Other names to show, by the label of a policy, a scenario or a parameter.
            colors: Colours that matplotlib knows, by the label of a policy.
            size: "column" or "page" for the width of a two-column paper, or None for a screen.

        Returns:
            A matplotlib figure.

        Raises:
            FMABError: If an argument names something that is not there.
        """
        from evaluation.studies.figures import sweep_figure

        params = [self.param] if isinstance(self.param, str) else self.param
        # The figure shows each scenario under the label that it had before it was varied.
        labels = [*params, *self.axes, *self.axes.values(), *self.table["scenario"]]
        selection = Selection(self.board, names=names, colors=colors, other_labels=labels)
        for param, (axis, column) in zip(params, self.axes.items(), strict=True):
            # The user may rename an axis by any of its spellings, such as N or n_agents.
            for spelling in (column, axis, param):
                if selection.names.get(spelling):
                    selection.names[axis] = selection.names[spelling]
                    break
        return sweep_figure(self.table, self.axes, selection, measure, size)

    def __repr__(self) -> str:
        return table_text(self._printed_table())

    def _repr_html_(self) -> str:
        return tables_html([self._printed_table()], self.board.notes)

    def _printed_table(self) -> Table:
        ranked_on = {ranking.criterion.measure for ranking in self.board.rankings.values()}
        measure = min(ranked_on - {"regret", "dynamic_regret"}, default=None)
        return sweep_table(self.table, self.axes, measure)


def sweep(
    policies: Any = None,
    scenario: Any = None,
    *,
    param: str | Sequence[str] | None = None,
    values: Iterable[Any] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    suite: str | Path | None = None,
    runs: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    client: Any = None,
    progress: bool | None = None,
    measures: Mapping[str, Measure] | None = None,
    rank_by: str | None = None,
    **env_options: Any,
) -> Sweep:
    """Evaluate the policies at each value of an option or a parameter, or on a grid of them.

    A name is an env option, a scenario's parameter or a policy's parameter, and is looked for in
    that order. "scenario.NAME" or "policy.NAME" settles a clash. A policy that lacks a swept
    parameter is kept as a flat baseline.

    Args:
        policies: What to play, in any form that `evaluate` takes.
        scenario: Where to play it, in any form that `evaluate` takes.
        param: The name to sweep, or a list of names. "E", "N", "M" and "T" stand for
            `sync_period`, `n_agents`, `n_arms` and `horizon`.
        values: The values that `param` takes, or a list of values for each of its names.
        grid: In place of `param` and `values`, a dict from names to lists of values.
        suite: A suite's name or TOML file.
        runs: The runs of each policy at each point. The default is the suite's, or 200.
        seed: The root seed. The default is the suite's, or 0.
        workers: The number of cores to use. The default is all of them.
        out: A folder whose store keeps each run. Stored runs are reused.
        client: A `dask.distributed.Client`, or a scheduler's address, to run on.
        progress: Whether to show a progress bar. The default is to show one in a terminal.
        measures: Functions of a finished run, by name. Each becomes a column.
        rank_by: The measure to rank on, lowest first, or highest first with a leading "-".
        **env_options: Any option of FMAB-v0.

    Returns:
        A table with a row for each policy at each point, and the board behind it.

    Raises:
        FMABError: If a name is unknown, another argument is wrong, or a policy fails.

    Examples:
        >>> from evaluation import sweep
        >>> result = sweep("fed-ucb-ue", param="sync_period", values=[1, 10], horizon=100, runs=2)
        >>> result.table[["sync_period", "syncs"]].to_dict("list")
        {'sync_period': [1, 10], 'syncs': [100.0, 10.0]}
    """
    grid = _checked_grid(param, values, grid)
    plan = make_plan(policies, scenario, suite, runs, seed, env_options, measures, rank_by)
    axes = [_make_axis(spelling, grid[spelling], plan) for spelling in grid]
    require_distinct("axis", [f"{axis.owner}.{axis.name}" for axis in axes])
    points = _grid_points(plan, axes)

    request = {"policies": policies, "scenario": scenario, "suite": suite}
    command = _command(request, grid, plan.arguments | env_options)
    # A flat baseline is the same entry at several points, and is played once.
    distinct = {point.board_labels: point.entry for point in points}
    varied_plan = plan._replace(entries=list(distinct.values()))
    board = Board(*play_plan(varied_plan, Compute(workers, client, progress), out, command))
    return _sweep_result(board, axes, points)


def _checked_grid(param: Any, values: Any, grid: Any) -> dict[str, list[Any]]:
    """Return the values of each name, whichever way the user gave them."""
    has_only_grid = grid is not None and param is None and values is None
    has_only_param = grid is None and param is not None and values is not None
    if not (has_only_grid or has_only_param):
        raise FMABError("a sweep takes param and values, or else grid={name: values, ...}")

    if isinstance(param, str):
        grid = {param: values}
    elif param is not None:
        names = list(param)
        lists = list(values)
        if len(names) != len(lists):
            raise FMABError(
                f"{len(names)} parameters need as many lists of values, not {len(lists)}"
            )
        require_distinct("axis", names)
        grid = dict(zip(names, lists, strict=True))

    if not (isinstance(grid, Mapping) and grid):
        raise FMABError("grid must be a dict such as {'N': [5, 20], 'loss': [0, 0.1]}")
    return {str(name): _checked_values(name, grid[name]) for name in grid}


def _checked_values(name: str, values: Any) -> list[Any]:
    """Return an axis's values as a list of Python values, which must all differ."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise FMABError(f"{name} needs a list of values, not {values!r:.60}")
    checked = [to_python_types(value) for value in values]
    if not checked:
        raise FMABError(f"a sweep needs at least one value, and {name} has none")
    require_distinct("value", [format_value(value) for value in checked])
    return checked


def _make_axis(spelling: str, values: list[Any], plan: Plan) -> Axis:
    """Find out whether a name belongs to the env, a scenario or a policy, and return its axis."""
    prefix, _, name = spelling.rpartition(".")
    name = _LETTERS.get(name, name).replace("-", "_")

    known = {"env": list(OPTIONS), "scenario": [], "policy": []}
    for planned in plan.entries:
        known["scenario"].extend(planned.scenario.setting.source.params)
        known["policy"].extend(parameters_of(planned.policy))

    for owner, names in known.items():
        if name in names and prefix in ("", owner):
            return Axis(spelling, owner, name, values)
    choices = dict.fromkeys([*known["scenario"], *known["policy"], *known["env"]])
    raise unknown_name("option or parameter", spelling, choices)


def _grid_points(plan: Plan, axes: list[Axis]) -> list[GridPoint]:
    """Return a variant of each of the plan's entries at each combination of the axes' values."""

    # The cache gives all policies the same varied scenario, so that they meet on the board. It is
    # keyed by indexes, since a value may not be hashable.
    @cache
    def vary_scenario(scenario: PlannedScenario, axis_index: int, index: int) -> PlannedScenario:
        axis = axes[axis_index]
        return _scenario_variant(scenario, axis, axis.values[index])

    index_ranges = [range(len(axis.values)) for axis in axes]
    points = []
    for planned in plan.entries:
        for indexes in product(*index_ranges):
            points.append(_grid_point(planned, axes, indexes, vary_scenario))
    return points


def _grid_point(
    planned: PlannedEntry,
    axes: list[Axis],
    indexes: tuple[int, ...],
    vary_scenario: Callable[[PlannedScenario, int, int], PlannedScenario],
) -> GridPoint:
    """Vary one entry. `indexes` has the index of its value on each axis."""
    scenario = planned.scenario
    policy_changes = {}
    values = []
    for axis_index, axis in enumerate(axes):
        index = indexes[axis_index]
        values.append(to_json_scalar(axis.values[index]))
        if axis.owner != "policy":
            scenario = vary_scenario(scenario, axis_index, index)
        if _changes_policy(axis, planned):
            policy_changes[axis.name] = axis.values[index]

    # A suite's tuned entry goes by its name, since its label has the value that is swept.
    name = untagged(planned.contender or planned.label)
    variant = policy_variant(planned._replace(scenario=scenario), policy_changes)
    variant = variant._replace(series=name if policy_changes else None)
    return GridPoint(planned.scenario.label, name, values, variant)


def _changes_policy(axis: Axis, planned: PlannedEntry) -> bool:
    """Return whether the entry's policy has to be built anew for each value of this axis."""
    if axis.owner == "policy":
        return axis.name in parameters_of(planned.policy)
    # A model would otherwise keep the period of its training at every point.
    return axis.name == "sync_period" and has_period_of_training(planned.policy)


def _scenario_variant(scenario: PlannedScenario, axis: Axis, value: Any) -> PlannedScenario:
    """Plan the scenario again, with this value of an env option or of one of its parameters."""
    change = {axis.name: value}
    options = dict(scenario.options)
    if axis.owner == "scenario":
        source = options.get("scenario") or "model1"
        if isinstance(source, str):
            options["scenario"] = spec_with(source, change)
        else:
            options["scenario"] = partial(source, **change)
    # An option with the same name as a scenario's parameter would override it, so it changes too.
    if axis.owner == "env" or axis.name in options:
        options[axis.name] = value
    return plan_scenario(spec_with(scenario.label, change), options)


def _command(request: dict[str, Any], grid: dict[str, list[Any]], rest: dict[str, Any]) -> str:
    """Return the shell command that repeats the sweep or, if there is none, the Python call."""

    def command_with(**axes: Any) -> str:
        return command_for("sweep", "sweep", request | axes | rest)

    if len(grid) == 1:
        (param,) = grid
        return command_with(param=param, values=grid[param])

    joined_values = [",".join(map(format_value, values)) for values in grid.values()]
    command = command_with(param=list(grid), values=joined_values)
    all_values = chain.from_iterable(grid.values())
    if command.startswith("fmab") and all(to_json_scalar(value) is value for value in all_values):
        return command
    return command_with(grid=grid)


def _sweep_result(board: Board, axes: list[Axis], points: list[GridPoint]) -> Sweep:
    """Join each point's labels and values to its row of the board's summary."""
    summary = board.summary().set_index(["scenario", "policy"])
    # A policy that could not play a scenario has no row there.
    points = [point for point in points if point.board_labels in summary.index]
    results = summary.loc[[point.board_labels for point in points]]

    taken = ["scenario", "policy", "value", *results.columns]
    columns = {axis.spelling: column_for(axis.spelling, taken) for axis in axes}
    coordinates = pd.DataFrame(
        [(point.scenario, point.policy, *point.values) for point in points],
        columns=["scenario", "policy", *columns.values()],
    )
    table = coordinates.join(results.reset_index(drop=True))

    if len(axes) > 1:
        return Sweep(tuple(axis.name for axis in axes), table, board, columns)
    (axis,) = axes
    return Sweep(axis.name, table, board, {axis.name: columns[axis.spelling]})
