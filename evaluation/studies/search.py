"""Where to look for a policy's best parameters. Each stage goes by the costs found so far."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from evaluation.run.plan import PlannedEntry
from evaluation.studies.variants import policy_variant
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym.network.tape import WHOLE_ROUNDS
from policies.check.checks import affordable
from policies.check.probe import Probe, play_through
from policies.harness_api.inspecting import definition_of, parameters_of, setting_for
from policies.harness_api.playing import fresh, yielding_to_ctrl_c
from policies.interface.arguments import CONFIDENCE_RANGE, constructor_arguments

Point: TypeAlias = tuple[Any, ...]
Ranges: TypeAlias = dict[str, tuple[Any, ...]]  # (low, high), or the flags or words to try

_MOST_DRAWS_PER_POINT = 50


def default_values(planned: PlannedEntry) -> dict[str, Any]:
    values = parameters_of(planned.policy)
    if planned.policy.communication == "broadcast" and values["sync_period"] is None:
        values["sync_period"] = planned.scenario.setting.problem.sync_period
    return values


def period_range(planned: PlannedEntry, max_bits: float) -> tuple[int, int]:
    """From the shortest period at which the broadcast keeps within the bits."""
    problem = planned.scenario.setting.problem
    bits_a_sync = 2 * problem.n_agents * problem.n_arms * (64 + problem.message_bits)
    shortest = 1 + problem.horizon // (1 + int(min(max_bits / bits_a_sync, problem.horizon)))
    return shortest, max(2 * shortest, problem.horizon // 2)


def declared_ranges(planned: PlannedEntry, max_bits: float) -> Ranges:
    """Return what the policy says is worth tuning and, where talking costs, its broadcast's period.

    A suite's own ranges for the policy are added, and beat these.
    """
    values, problem = default_values(planned), planned.scenario.setting.problem
    declared = planned.policy.tunable(problem)
    if not isinstance(declared, Mapping):
        raise FMABError(f"{planned.label}: tunable must return a dict, not {declared!r:.60}")
    if (max_bits < np.inf or problem.upload_cost) and isinstance(values.get("sync_period"), int):
        declared = {"sync_period": period_range(planned, max_bits)} | dict(declared)
    declared = dict(declared) | _suites_ranges(planned)
    # A subclass may leave out its parents' parameters. Any other unknown name is a mistake.
    parents = (inspect.signature(each.__init__) for each in definition_of(planned.policy).__mro__)  # type: ignore[misc]
    left_out = {"confidence_scale"}.union(*(each.parameters for each in parents)) - values.keys()
    names = [name for name in declared if name not in left_out]
    given = constructor_arguments(planned.policy, defaults=False)
    names = [name for name in names if name not in given] or names
    return {name: checked_range(planned, name, declared[name]) for name in names}


def _suites_ranges(planned: PlannedEntry) -> dict[str, Any]:
    listed = planned.scenario.listed
    return listed.space.get(planned.label, {}) if listed else {}


def is_choice(ends: Any) -> bool:
    return isinstance(ends, tuple | list) and {*map(type, ends)} in ({bool}, {str})


def checked_range(planned: PlannedEntry, param: str, ends: Any) -> tuple[Any, ...]:
    """Return a parameter's range: the given ends or its usual ones, as ints if it is whole."""
    params = default_values(planned)
    if param not in params:
        raise unknown_name("parameter", param, params, f"for policy {planned.label!r}")
    current = params[param]
    if isinstance(current, bool | str) and is_choice(ends):
        return tuple(ends)
    if isinstance(current, bool) and ends in (None, [None, None]):
        return False, True
    if isinstance(current, bool) or not isinstance(current, Real | None):
        raise FMABError(
            f"{param} is not a numeric parameter of {planned.label!r}: list its values in space, "
            "or use a sweep"
        )
    if ends is not None and not (isinstance(ends, tuple | list) and len(ends) == 2):
        raise FMABError(f"the range of {param} must be (low, high), not {ends!r:.60}")
    low, high = ends or (None, None)
    is_whole = _is_whole(planned, param, low, high)
    usual: tuple[Any, Any] = (None, None)
    if param == "confidence_scale":
        usual = CONFIDENCE_RANGE
    elif param == "sync_period" and current:
        usual = period_range(planned, np.inf)
    elif current and 0 < float(current) < np.inf:
        tenth = float(current) / 10
        usual = (max(1, int(tenth)) if is_whole else tenth, current * 10)
    low, high = usual[0] if low is None else low, usual[1] if high is None else high
    if low is None or high is None:
        raise FMABError(f"{param} has no usual range: give low and high")
    low, high = validate.number("low", low), validate.number("high", high)
    if low >= high:
        raise FMABError(f"low must be below high, but they are {low:g} and {high:g}")
    if is_whole and low.is_integer() and high.is_integer():
        return int(low), int(high)
    return low, high


def _is_whole(planned: PlannedEntry, param: str, low: Any, high: Any) -> bool:
    """Return whether to search a parameter over whole numbers. `low` and `high` may be None.

    A value typed `1` may be a count or a width, so any better evidence comes first.
    """
    current = default_values(planned)[param]
    has_whole_ends = isinstance(low, int) and isinstance(high, int)
    if param == "sync_period":
        return True
    is_width = param in ("confidence_scale", "sigma")
    if is_width or isinstance(current, float):
        return False
    if declared := inspect.signature(type(planned.policy).__init__).parameters.get(param):
        annotated = re.findall(r"\w+", str(declared.annotation))
        if "float" in annotated or isinstance(declared.default, float):
            return False
        if "int" in annotated:
            return True
    if current is None or has_whole_ends:
        return has_whole_ends
    has_float_end = isinstance(low, float) or isinstance(high, float)
    # From 10 on, whole numbers reach down to a tenth of the value, so they lose little.
    if current >= 10 and not has_float_end:
        return True
    fraction = current / 10 if low is None else validate.number("low", low)
    return not _plays_with(planned, param, fraction + 0.5 if fraction.is_integer() else fraction)


def _plays_with(planned: PlannedEntry, param: str, value: float) -> bool:
    """Return whether the policy can be built with this value, and play a run."""
    try:
        policy = policy_variant(planned, {param: value}).policy
        setting = affordable(setting_for(policy, planned.scenario.setting))
        probe = Probe(setting, WHOLE_ROUNDS)
        yielding_to_ctrl_c(policy, lambda: play_through(fresh(policy), probe, seed=0))
    except FMABError:
        return False
    return True


def stages(ranges: Ranges, budget: int, best: Callable[[], Point]) -> Iterator[list[Point]]:
    """Three stages, of `budget` points in all if there are as many. `best` is the best so far.

    Half of the budget covers the box. Each quarter after that looks nearer to the best.
    """
    totals = budget - budget // 2, budget - budget // 4, budget
    ends, *others = ranges.values()
    if not (others or is_choice(ends)):
        values = _grid(ends[0], ends[1], max(3, totals[0]))
        yield [(value,) for value in values]
        for total in totals[1:]:
            centre = _at(ends, _share_of(ends, best()[0]))  # a default may be out of range
            near = _around(sorted({*values, centre}), centre, total - len(values))
            new = [value for value in dict.fromkeys(near) if value not in values]
            values += new
            yield [(value,) for value in new]
        return

    from scipy.stats.qmc import Halton

    sampler, places = Halton(len(ranges), scramble=False), dict[Point, Any]()
    sampler.fast_forward(1)  # its first point is a corner
    centre, reach = np.full(len(ranges), 0.5), 0.5
    for total in totals:
        start = len(places)
        for draw in sampler.random(_MOST_DRAWS_PER_POINT * budget):
            place = np.clip(centre + reach * (2 * draw - 1), 0, 1)
            if len(places) < total:
                places.setdefault(tuple(map(_at, ranges.values(), place)), place)
        yield list(places)[start:]
        centre, reach = np.array([*map(_share_of, ranges.values(), best())]), reach * 0.45


def _at(ends: tuple[Any, ...], share: float) -> Any:
    if is_choice(ends):
        return ends[min(int(share * len(ends)), len(ends) - 1)]
    low, high = ends
    value = low * (high / low) ** share if low > 0 else low + share * (high - low)
    return min(high, max(low, _rounded(value, low, high)))


def _share_of(ends: tuple[Any, ...], value: Any) -> float:
    """The inverse of `_at`, kept within the range."""
    if value is None or is_choice(ends):
        return (ends.index(value) + 0.5) / len(ends) if value in ends else 0.5
    low, value, high = ends[0], sorted([*ends, value])[1], ends[1]
    return float(
        np.log(value / low) / np.log(high / low) if low > 0 else (value - low) / (high - low)
    )


def _rounded(value: float, low: Any, high: Any) -> Any:
    digits = 3 + max(0, int(np.log10(max(abs(low), abs(high)) / (high - low))))
    return round(value) if isinstance(low, int) else float(f"{value:.{digits}g}")


def _grid(low: Any, high: Any, size: int) -> list[Any]:
    values = (np.geomspace if low > 0 else np.linspace)(low, high, size)
    return list(dict.fromkeys([low, *(_rounded(v, low, high) for v in values[1:-1]), high]))


def _around(values: list[Any], best: Any, size: int) -> list[Any]:
    """`size` new values between the best and its neighbours."""
    position = values.index(best)
    below, above = values[max(0, position - 1)], values[min(len(values) - 1, position + 1)]
    n_below = 0 if below == best else size if above == best else size // 2
    sides = ((below, best, n_below), (best, above, size - n_below))
    return [value for low, high, n in sides if n for value in _grid(low, high, n + 2)[1:-1]]
