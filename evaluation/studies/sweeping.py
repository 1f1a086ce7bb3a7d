"""Regret and communication against one option or parameter."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evaluation.board import Board
from evaluation.commands import command_for
from evaluation.planning import (
    Plan,
    PlannedScenario,
    make_plan,
    plan_scenario,
    require_distinct,
)
from evaluation.playing import play_plan
from evaluation.running.jobs import Compute
from evaluation.studies.variants import policy_variant, spec_with
from fmab_gym.options.setting import OPTIONS
from fmab_gym.support.errors import FMABError, unknown_name
from fmab_gym.support.specs import format_value, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LETTERS = {"E": "sync_period", "N": "n_agents", "M": "n_arms", "T": "horizon"}


@dataclass(frozen=True)
class Sweep:
    """`table` is the board's summary, with the labels as given and a `value` column."""

    param: str
    table: pd.DataFrame
    board: Board

    def plot(self) -> "Figure":
        from evaluation.studies.figures import parameter_figure

        return parameter_figure(self.table, self.param, ["regret", "syncs", "bits"])


def sweep(
    policies: Any = None,
    scenario: Any = None,
    *,
    param: str,
    values: Iterable[Any],
    suite: str | Path | None = None,
    runs: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    client: Any = None,
    progress: bool | None = None,
    **env_options: Any,
) -> Sweep:
    """Evaluate at each value of an env option, a scenario's parameter or a policy's parameter.

    `param` is looked for in that order; "scenario.NAME" or "policy.NAME" settles a clash. A policy
    that lacks a swept parameter is kept as a flat baseline. The rest is as for `evaluate`.
    """
    values = [value.item() if hasattr(value, "item") else value for value in values]
    if not values:
        raise FMABError("a sweep needs at least one value")
    require_distinct("value", [format_value(value) for value in values])
    plan = make_plan(policies, scenario, suite, runs, seed, env_options)
    owner, name = _owner(param, plan)
    scenario_at = cache(partial(_scenario_variant, owner, name, values))

    points = []
    for pairing in plan.pairings:
        for position, value in enumerate(values):
            if owner != "policy":
                variant = pairing._replace(scenario=scenario_at(pairing.scenario, position))
            elif name in pairing.policy.params:
                variant = policy_variant(pairing, name, value)
            else:
                variant = pairing
            points.append((pairing, plain(value), variant))

    request = {
        "policies": policies,
        "scenario": scenario,
        "suite": suite,
        "param": param,
        "values": values,
    }
    command = command_for(
        "sweep", "sweep", request | {"runs": plan.runs, "seed": plan.root} | env_options
    )
    distinct = {(each.scenario.label, each.label): each for _, _, each in points}
    varied = plan._replace(pairings=list(distinct.values()))
    board = Board(*play_plan(varied, Compute(workers, client, progress), out, command))
    summary = board.summary().set_index(["scenario", "policy"])
    points = [each for each in points if (each[2].scenario.label, each[2].label) in summary.index]
    table = summary.loc[[(each.scenario.label, each.label) for _, _, each in points]]
    labels = [(pairing.scenario.label, pairing.label, value) for pairing, value, _ in points]
    names = pd.DataFrame(labels, columns=["scenario", "policy", "value"])
    return Sweep(name, names.join(table.reset_index(drop=True)), board)


def _owner(param: str, plan: Plan) -> tuple[str, str]:
    prefix, _, name = param.rpartition(".")
    name = _LETTERS.get(name, name).replace("-", "_")
    known = {
        "env": list(OPTIONS),
        "scenario": [key for each in plan.pairings for key in each.scenario.setting.source.params],
        "policy": [key for each in plan.pairings for key in each.policy.params],
    }
    for owner, names in known.items():
        if name in names and prefix in ("", owner):
            return owner, name
    choices = dict.fromkeys([*known["scenario"], *known["policy"], *known["env"]])
    raise unknown_name("option or parameter", param, choices)


def _scenario_variant(
    owner: str, name: str, values: list[Any], scenario: PlannedScenario, position: int
) -> PlannedScenario:
    value, source = values[position], scenario.options.get("scenario") or "model1"
    if owner == "env":
        change = {name: value}
    elif isinstance(source, str):
        change = {"scenario": spec_with(source, name, value)}
    else:
        change = {"scenario": partial(source, **{name: value})}
    if name in scenario.options:  # an option of the same name would beat the swept parameter
        change[name] = value
    return plan_scenario(spec_with(scenario.label, name, value), scenario.options | change)
