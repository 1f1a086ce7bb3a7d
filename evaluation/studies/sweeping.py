"""Regret and communication against options and parameters: one, or a grid of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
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
from evaluation.run.plan import Plan, PlannedScenario, make_plan, plan_scenario, require_distinct
from evaluation.run.provenance import command_for
from evaluation.studies.variants import column_for, policy_variant, spec_with
from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym._utils.specs import format_value, native, plain
from fmab_gym.options.setting import OPTIONS
from policies.harness_api.inspecting import has_period_of_training, parameters_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LETTERS = {"E": "sync_period", "N": "n_agents", "M": "n_arms", "T": "horizon"}


class Axis(NamedTuple):
    given: str
    owner: str  # "env", "scenario" or "policy"
    name: str
    values: list[Any]


@dataclass(frozen=True, repr=False)
class Sweep:
    """`table` is the board's summary, with the labels as given and a column for each axis.

    `axes` gives the columns by the names swept.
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
        """Lines against one axis, or a heat map for each policy over two."""
        from evaluation.studies.figures import sweep_figure

        params = [self.param] if isinstance(self.param, str) else self.param
        # The figure shows each scenario under the label that it had before it was varied.
        labels = [*params, *self.axes, *self.axes.values(), *self.table["scenario"]]
        chosen = Selection(self.board, names=names, colors=colors, other_labels=labels)
        for param, (axis, column) in zip(params, self.axes.items(), strict=True):
            if given := next(filter(None, map(chosen.names.get, (column, axis, param))), None):
                chosen.names[axis] = given  # whether it was swept as N or as n_agents
        return sweep_figure(self.table, self.axes, chosen, measure, size)

    def __repr__(self) -> str:
        return table_text(self._shown())

    def _repr_html_(self) -> str:
        return tables_html([self._shown()], self.board.notes)

    def _shown(self) -> Table:
        ranked_on = {each.criterion.measure for each in self.board.rankings.values()}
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
    """Evaluate at each of `values` of `param`, or at each point of `grid`, a dict of such lists.

    A name is an env option, a scenario's parameter or a policy's parameter, looked for in that
    order; "scenario.NAME" or "policy.NAME" settles a clash. A policy that lacks a swept parameter
    is kept as a flat baseline. The rest is as for `evaluate`.
    """
    lists = _as_grid(param, values, grid)
    plan = make_plan(policies, scenario, suite, runs, seed, env_options, measures, rank_by)
    axes = [Axis(given, *_owner(given, plan), own) for given, own in lists.items()]
    require_distinct("axis", [f"{axis.owner}.{axis.name}" for axis in axes])
    scenario_at = cache(partial(_scenario_variant, axes))

    points = []
    for planned in plan.entries:
        # A suite's tuned entry goes by its name, since its label has the value that is swept.
        name = untagged(planned.contender or planned.label)
        for places in product(*(range(len(axis.values)) for axis in axes)):
            varied, changes = planned.scenario, {}
            for position, (axis, place) in enumerate(zip(axes, places, strict=True)):
                if axis.owner != "policy":
                    varied = scenario_at(varied, position, place)
                    # A model would otherwise keep the period of its training at every point.
                    if axis.name == "sync_period" and has_period_of_training(planned.policy):
                        changes[axis.name] = axis.values[place]
                elif axis.name in parameters_of(planned.policy):
                    changes[axis.name] = axis.values[place]
            variant = policy_variant(planned._replace(scenario=varied), changes)
            own = [plain(axis.values[place]) for axis, place in zip(axes, places, strict=True)]
            labels = planned.scenario.label, name
            points.append((labels, own, variant._replace(series=name if changes else None)))

    request = {"policies": policies, "scenario": scenario, "suite": suite}
    command = _command(request, lists, plan.arguments | env_options)
    distinct = {(each.scenario.label, each.label): each for _, _, each in points}
    varied_plan = plan._replace(entries=list(distinct.values()))
    board = Board(*play_plan(varied_plan, Compute(workers, client, progress), out, command))

    summary = board.summary().set_index(["scenario", "policy"])
    points = [each for each in points if (each[2].scenario.label, each[2].label) in summary.index]
    table = summary.loc[[(each.scenario.label, each.label) for _, _, each in points]]
    taken = ["scenario", "policy", "value", *table.columns]
    columns = {axis.given: column_for(axis.given, taken) for axis in axes}
    given = pd.DataFrame(
        [(*labels, *own) for labels, own, _ in points],
        columns=["scenario", "policy", *columns.values()],
    )
    table = given.join(table.reset_index(drop=True))
    if len(axes) > 1:
        return Sweep(tuple(axis.name for axis in axes), table, board, columns)
    return Sweep(axes[0].name, table, board, {axes[0].name: given.columns[2]})


def _as_grid(param: Any, values: Any, grid: Any) -> dict[str, list[Any]]:
    if (grid is None) == (param is None) or (param is None) != (values is None):
        raise FMABError("a sweep takes param and values, or else grid={name: values, ...}")
    if isinstance(param, str):
        grid = {param: values}
    elif param is not None:
        names, lists = list(param), list(values)
        if len(names) != len(lists):
            raise FMABError(
                f"{len(names)} parameters need as many lists of values, not {len(lists)}"
            )
        require_distinct("axis", names)
        grid = dict(zip(names, lists, strict=True))
    if not (isinstance(grid, Mapping) and grid):
        raise FMABError("grid must be a dict such as {'N': [5, 20], 'loss': [0, 0.1]}")
    checked = {}
    for name, own in grid.items():
        if isinstance(own, str) or not isinstance(own, Iterable):
            raise FMABError(f"{name} needs a list of values, not {own!r:.60}")
        checked[str(name)] = list(map(native, own))
        if not checked[str(name)]:
            raise FMABError(f"a sweep needs at least one value, and {name} has none")
        require_distinct("value", [format_value(value) for value in checked[str(name)]])
    return checked


def _command(request: dict[str, Any], grid: dict[str, list[Any]], rest: dict[str, Any]) -> str:
    if len(grid) == 1:
        ((param, values),) = grid.items()
        return command_for("sweep", "sweep", request | {"param": param, "values": values} | rest)
    joined = [",".join(map(format_value, values)) for values in grid.values()]
    typed = command_for("sweep", "sweep", request | {"param": list(grid), "values": joined} | rest)
    can_be_typed = typed.startswith("fmab") and all(plain(v) is v for o in grid.values() for v in o)
    return typed if can_be_typed else command_for("sweep", "sweep", request | {"grid": grid} | rest)


def _owner(param: str, plan: Plan) -> tuple[str, str]:
    prefix, _, name = param.rpartition(".")
    name = _LETTERS.get(name, name).replace("-", "_")
    known = {
        "env": list(OPTIONS),
        "scenario": [key for each in plan.entries for key in each.scenario.setting.source.params],
        "policy": [key for each in plan.entries for key in parameters_of(each.policy)],
    }
    for owner, names in known.items():
        if name in names and prefix in ("", owner):
            return owner, name
    choices = dict.fromkeys([*known["scenario"], *known["policy"], *known["env"]])
    raise unknown_name("option or parameter", param, choices)


def _scenario_variant(
    axes: list[Axis], scenario: PlannedScenario, position: int, place: int
) -> PlannedScenario:
    _, owner, name, values = axes[position]
    value, source = values[place], scenario.options.get("scenario") or "model1"
    if owner == "env":
        change = {name: value}
    elif isinstance(source, str):
        change = {"scenario": spec_with(source, {name: value})}
    else:
        change = {"scenario": partial(source, **{name: value})}
    if name in scenario.options:  # an option of the same name would beat the swept parameter
        change[name] = value
    return plan_scenario(spec_with(scenario.label, {name: value}), scenario.options | change)
