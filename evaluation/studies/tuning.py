"""Tuning a numeric parameter on runs that are never reported."""

import warnings
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evaluation.board import Board
from evaluation.commands import command_for
from evaluation.planning import Pairing, Plan, make_plan
from evaluation.playing import play_plan
from evaluation.running.jobs import Compute
from evaluation.statistics import regret_interval
from evaluation.studies.variants import policy_variant
from fmab_gym.support import validate
from fmab_gym.support.errors import FMABError, unknown_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CONFIDENCE_RANGE = (0.01, 2.0)


@dataclass(frozen=True)
class Tuning:
    """`trials` has a row per value tried, `best` the winners, and `board` their fresh runs."""

    param: str
    trials: pd.DataFrame
    best: pd.DataFrame
    board: Board

    def plot(self) -> "Figure":
        from evaluation.studies.figures import parameter_figure

        return parameter_figure(self.trials, self.param, ["regret"])


def tune(
    policies: Any = None,
    scenario: Any = None,
    *,
    param: str = "confidence_scale",
    low: float | None = None,
    high: float | None = None,
    budget: int = 14,
    tuning_runs: int | None = None,
    suite: str | Path | None = None,
    runs: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    client: Any = None,
    progress: bool | None = None,
    **env_options: Any,
) -> Tuning:
    """Tune `param` for each policy on each scenario, then evaluate the winners on other runs.

    Each policy tries `budget` values on `tuning_runs` runs (by default `runs`): a grid from `low`
    to `high`, then a finer one around its best. The other arguments are those of `evaluate`.
    """
    plan = make_plan(policies, scenario, suite, runs, seed, env_options)
    budget = validate.whole("budget", budget, least=3, most=10_000)
    tuning_runs = validate.whole("tuning_runs", plan.runs if tuning_runs is None else tuning_runs)
    compute = Compute(workers, client, progress)
    ranges = {pairing: _search_range(pairing, param, low, high) for pairing in plan.pairings}
    if any(pairing.scenario.setting.has_fixed_means for pairing in plan.pairings):
        warnings.warn(
            "the instance is fixed, so tuning and reporting differ only in rewards", stacklevel=2
        )

    tried: dict[Pairing, dict[Any, Any]] = {pairing: {} for pairing in plan.pairings}

    def try_values(grids: dict[Pairing, list[Any]]) -> None:
        points = [
            (p, value) for p, grid in grids.items() for value in grid if value not in tried[p]
        ]
        trial = Plan(
            [policy_variant(p, param, value) for p, value in points], tuning_runs, plan.root
        )
        entries = play_plan(trial, compute, None, "", tuning=True).entries if points else []
        for (pairing, value), entry in zip(points, entries, strict=True):
            tried[pairing][value] = entry.headline

    def best_of(pairing: Pairing) -> Any:
        return min(tried[pairing], key=lambda value: tried[pairing][value].mean())

    n_coarse = max(3, 2 * budget // 3)
    try_values({pairing: _grid(*ends, n_coarse) for pairing, ends in ranges.items()})
    try_values({p: _around(sorted(tried[p]), best_of(p), budget - n_coarse) for p in tried})

    rows = []
    for pairing, regrets in tried.items():
        best = best_of(pairing)
        at_edge = best in (min(regrets), max(regrets))
        if at_edge:
            warnings.warn(
                f"{pairing.label} on {pairing.scenario.label}: the best {param}, {best:g}, is at "
                "the edge of its range; widen it with low and high",
                stacklevel=2,
            )
        for value, regret in sorted(regrets.items()):
            names = pairing.scenario.label, pairing.label, value, len(regret), regret.mean()
            rows.append(
                (
                    *names,
                    *map(float, regret_interval(regret)),
                    value == best,
                    value == best and at_edge,
                )
            )
    columns = ["scenario", "policy", "value", "runs", "regret", "regret_low", "regret_high"]
    trials = pd.DataFrame(rows, columns=[*columns, "best", "at_edge"])

    request = {"policies": policies, "scenario": scenario, "suite": suite, "param": param}
    search = {"low": low, "high": high, "budget": budget, "tuning_runs": tuning_runs}
    command = command_for(
        "tune", "tune", request | search | {"runs": plan.runs, "seed": plan.root} | env_options
    )
    winners = plan._replace(
        pairings=[
            policy_variant(p, param, best_of(p))._replace(contender=f"{p.label}, tuned")
            for p in tried
        ]
    )
    board = Board(*play_plan(winners, compute, out, command))
    return Tuning(
        param, trials, trials[trials["best"]].drop(columns="best").reset_index(drop=True), board
    )


def _search_range(pairing: Pairing, param: str, low: Any, high: Any) -> tuple[Any, Any]:
    """The range's ends, as ints if the parameter's own value is an int and the ends are whole."""
    params = pairing.policy.params
    if param not in params:
        raise unknown_name("parameter", param, params, f"for policy {pairing.label!r}")
    current = params[param]
    if isinstance(current, bool) or not isinstance(current, Real | None):
        raise FMABError(f"{param} is not a numeric parameter of {pairing.label!r}: use a sweep")
    usual: tuple[Any, Any] = (None, None)
    if param == "confidence_scale":
        usual = _CONFIDENCE_RANGE
    elif current and 0 < float(current) < np.inf:
        usual = (max(1, current // 10) if isinstance(current, int) else current / 10, current * 10)
    low, high = usual[0] if low is None else low, usual[1] if high is None else high
    if low is None or high is None:
        raise FMABError(f"{param} has no usual range: give low and high")
    low, high = validate.number("low", low), validate.number("high", high)
    if low >= high:
        raise FMABError(f"low must be below high, but they are {low:g} and {high:g}")
    is_whole = isinstance(current, int) and low.is_integer() and high.is_integer()
    return (int(low), int(high)) if is_whole and param != "confidence_scale" else (low, high)


def _grid(low: Any, high: Any, size: int) -> list[Any]:
    values = (np.geomspace if low > 0 else np.linspace)(low, high, size)
    digits = 3 + max(0, int(np.log10(max(abs(low), abs(high)) / (high - low))))
    inner = [round(v) if isinstance(low, int) else float(f"{v:.{digits}g}") for v in values[1:-1]]
    return list(dict.fromkeys([low, *inner, high]))


def _around(values: list[Any], best: Any, size: int) -> list[Any]:
    """`size` new values between the best and its neighbours."""
    position = values.index(best)
    below, above = values[max(0, position - 1)], values[min(len(values) - 1, position + 1)]
    n_below = 0 if below == best else size if above == best else size // 2
    sides = ((below, best, n_below), (best, above, size - n_below))
    return [value for low, high, n in sides if n for value in _grid(low, high, n + 2)[1:-1]]
