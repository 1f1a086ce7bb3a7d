"""Which of a policy's parameters are tuned, and over what ranges."""

import inspect
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from evaluation.run.plan import PlannedEntry, policy_variant
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym.network.tape import WHOLE_ROUNDS
from policies.check.checks import setting_to_check
from policies.check.probe import Probe, play_through
from policies.harness_api.inspecting import definition_of, parameters_of, setting_for
from policies.harness_api.playing import fresh_copy, yielding_to_ctrl_c
from policies.interface.arguments import CONFIDENCE_RANGE, constructor_arguments

# A range is (low, high), with ints for a whole parameter. Or it is a choice of flags or words.
Range: TypeAlias = tuple[Any, ...]
Ranges: TypeAlias = dict[str, Range]

_BITS_PER_COUNT = 64
_USUAL_FACTOR = 10  # With no range given, a search reaches this factor below and above the value.
_WIDTHS = ("confidence_scale", "sigma")


def is_choice(range_: Any) -> bool:
    """Return whether a range lists flags or words to try, and not two numeric ends."""
    if not isinstance(range_, tuple | list):
        return False
    types = {type(value) for value in range_}
    return types in ({bool}, {str})


def default_values(planned: PlannedEntry) -> dict[str, Any]:
    """Return the value that each tunable parameter has before tuning."""
    values = parameters_of(planned.policy)
    if planned.policy.communication == "broadcast" and values["sync_period"] is None:
        values["sync_period"] = planned.scenario.setting.problem.sync_period
    return values


def declared_ranges(planned: PlannedEntry, max_bits: float) -> Ranges:
    """Return the ranges to search when the user names no parameter.

    They come from three places, of which a later one overrides an earlier: the broadcast's period
    if communication has a cost or a limit, the policy's `tunable`, and the suite's space.
    """
    values = default_values(planned)
    problem = planned.scenario.setting.problem
    tunable = planned.policy.tunable(problem)
    if not isinstance(tunable, Mapping):
        raise FMABError(f"{planned.label}: tunable must return a dict, not {tunable!r:.60}")

    ranges: dict[str, Any] = {}
    is_communication_limited = max_bits < np.inf or problem.upload_cost
    if is_communication_limited and isinstance(values.get("sync_period"), int):
        ranges["sync_period"] = _period_range(planned, max_bits)
    ranges.update(tunable)
    if planned.scenario.listed:
        ranges.update(planned.scenario.listed.space.get(planned.label, {}))

    # A subclass may leave out its parents' parameters. Any other unknown name is a mistake.
    left_out = _parameters_of_ancestors(planned) - values.keys()
    names = [name for name in ranges if name not in left_out]

    # A parameter that the user has set stays as it is, unless that leaves nothing to search.
    set_by_user = constructor_arguments(planned.policy, defaults=False)
    unset = [name for name in names if name not in set_by_user]
    return {name: checked_range(planned, name, ranges[name]) for name in unset or names}


def checked_range(planned: PlannedEntry, param: str, ends: Any) -> Range:
    """Return a parameter's range, from the given ends or else its usual ones.

    Args:
        planned: The entry whose parameter this is.
        param: The parameter's name.
        ends: A choice of flags or words, or (low, high). Either end may be None, or the whole pair.
    """
    values = default_values(planned)
    if param not in values:
        raise unknown_name("parameter", param, values, f"for policy {planned.label!r}")

    value = values[param]
    if isinstance(value, bool | str) and is_choice(ends):
        return tuple(ends)
    if isinstance(value, bool) and ends in (None, [None, None]):
        return False, True
    if isinstance(value, bool) or not isinstance(value, Real | None):
        raise FMABError(
            f"{param} is not a numeric parameter of {planned.label!r}: list its values in space, "
            "or use a sweep"
        )
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2
    if ends is not None and not is_pair:
        raise FMABError(f"the range of {param} must be (low, high), not {ends!r:.60}")

    low, high = ends or (None, None)
    return _numeric_range(planned, param, low, high)


def _numeric_range(planned: PlannedEntry, param: str, low: Any, high: Any) -> Range:
    """Fill in an end that is None, check both, and make them ints if the parameter is whole."""
    is_whole = _is_whole(planned, param, low, high)
    usual_low, usual_high = _usual_range(planned, param, is_whole)
    if low is None:
        low = usual_low
    if high is None:
        high = usual_high
    if low is None or high is None:
        raise FMABError(f"{param} has no usual range: give low and high")

    low = validate.number("low", low)
    high = validate.number("high", high)
    if low >= high:
        raise FMABError(f"low must be below high, but they are {low:g} and {high:g}")
    if is_whole and low.is_integer() and high.is_integer():
        return int(low), int(high)
    return low, high


def _usual_range(planned: PlannedEntry, param: str, is_whole: bool) -> tuple[Any, Any]:
    """Return the ends to search between by default, or two Nones if the value suggests none."""
    value = default_values(planned)[param]
    if param == "confidence_scale":
        return CONFIDENCE_RANGE
    if param == "sync_period" and value:
        return _period_range(planned, max_bits=np.inf)
    if not (value and 0 < float(value) < np.inf):
        return None, None

    low = float(value) / _USUAL_FACTOR
    if is_whole:
        low = max(1, int(low))
    return low, value * _USUAL_FACTOR


def _period_range(planned: PlannedEntry, max_bits: float) -> tuple[int, int]:
    """Return the periods from the shortest that keeps within `max_bits` to half the horizon."""
    problem = planned.scenario.setting.problem
    # In a sync, each agent sends a count and a mean for each arm, and receives as much.
    bits_per_arm = _BITS_PER_COUNT + problem.message_bits
    bits_per_sync = 2 * problem.n_agents * problem.n_arms * bits_per_arm
    most_syncs = int(min(max_bits / bits_per_sync, problem.horizon))
    shortest = 1 + problem.horizon // (1 + most_syncs)
    return shortest, max(2 * shortest, problem.horizon // 2)


def _parameters_of_ancestors(planned: PlannedEntry) -> set[str]:
    """Return the constructor parameters of the policy's class and of all its bases."""
    names = {"confidence_scale"}  # The default `tunable` names this for any policy.
    ancestor: Any
    for ancestor in definition_of(planned.policy).__mro__:
        names.update(inspect.signature(ancestor.__init__).parameters)
    return names


def _is_whole(planned: PlannedEntry, param: str, low: Any, high: Any) -> bool:
    """Return whether to search a parameter over whole numbers. `low` and `high` may be None.

    A value typed `1` may be a count or a width, so any better evidence comes first.
    """
    value = default_values(planned)[param]
    if param == "sync_period":
        return True
    if param in _WIDTHS or isinstance(value, float):
        return False

    declared_type = _declared_type(planned, param)
    if declared_type is not None:
        return declared_type is int

    if isinstance(low, int) and isinstance(high, int):
        return True
    if value is None:
        return False
    has_float_end = isinstance(low, float) or isinstance(high, float)
    # From 10 on, whole numbers reach down to a tenth of the value, so they lose little.
    if value >= _USUAL_FACTOR and not has_float_end:
        return True

    # The last resort is to see whether the policy can play with a fraction.
    fraction = value / _USUAL_FACTOR if low is None else validate.number("low", low)
    if fraction.is_integer():
        fraction += 0.5
    return not _can_play_with(planned, param, fraction)


def _declared_type(planned: PlannedEntry, param: str) -> type | None:
    """Return `float` or `int` if the constructor's annotation or default says which, else None."""
    signature = inspect.signature(type(planned.policy).__init__)
    parameter = signature.parameters.get(param)
    if parameter is None:
        return None
    words = re.findall(r"\w+", str(parameter.annotation))
    if "float" in words or isinstance(parameter.default, float):
        return float
    return int if "int" in words else None


def _can_play_with(planned: PlannedEntry, param: str, value: float) -> bool:
    """Return whether the policy can be built with this value, and play a run."""
    try:
        policy = policy_variant(planned, {param: value}).policy
        setting = setting_to_check(setting_for(policy, planned.scenario.setting))
        probe = Probe(setting, WHOLE_ROUNDS)
        yielding_to_ctrl_c(policy, lambda: play_through(fresh_copy(policy), probe, seed=0))
    except FMABError:
        return False
    return True
