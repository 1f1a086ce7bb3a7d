"""The options that give the instance: a `scenario`, a matrix of `means` or a table of `data`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym._utils.specs import with_overrides
from fmab_gym.options.rewards import check_probabilities
from fmab_gym.problem.definition import Problem
from fmab_gym.problem.objective import convert_costs, global_means
from fmab_gym.problem.sources import SIZES, Source, scenario_source

_DEFAULT_SCENARIO = "model1"
_MOST_LABELS_SHOWN = 5

_TABLE_OPTIONS = (
    "lower_is_better ignore ignore_agent ignore_arm keep missing delimiter decimal encoding sheet "
    "skip_rows"
).split()
_COLUMN_ROLES = "agent arm reward successes trials mean sd count".split()
_COLUMN_OPTIONS = [f"{role}_column" for role in _COLUMN_ROLES]

# Each option that gives the instance has the further options that say how to read it.
SOURCE_OPTIONS = {
    "scenario": [],
    "means": ["header", "row_labels", "transpose", *_TABLE_OPTIONS],
    "data": [*_COLUMN_OPTIONS, "success", "min_samples", "max_agents", *_TABLE_OPTIONS],
}
# These are all of those further options, each once.
READER_OPTIONS = tuple(dict.fromkeys(chain(*SOURCE_OPTIONS.values())))


def make_source(explicit: Mapping[str, Any]) -> Source:
    """Return the source of the means, from the options that the user gave."""
    kind = _source_kind(explicit)
    reader_options = _reader_options(explicit, kind)
    lower_is_better = validate.flag("lower_is_better", reader_options.pop("lower_is_better", False))
    if "missing" in reader_options:
        missing = reader_options.pop("missing")
        validate.choice("missing", missing, ("error", "unavailable"))
        reader_options["allows_gaps"] = missing == "unavailable"
    sizes = {key: validate.whole(key, explicit[key]) for key in SIZES if key in explicit}

    # The readers are imported only when they are needed, so that an env starts quickly.
    if kind == "scenario":
        source = scenario_source(explicit.get("scenario", _DEFAULT_SCENARIO), sizes)
        source = replace(source, name=with_overrides(source.name, explicit))
    elif kind == "means":
        from fmab_gym.data.means import read_means

        source = read_means(explicit["means"], **reader_options)
    else:
        from fmab_gym.data.observations import read_observations

        source = read_observations(explicit["data"], **reader_options)

    for key, size in zip(SIZES, source.means.shape, strict=True):
        if key in sizes and sizes[key] != size:
            raise FMABError(f"{source.name} has {key}={size} and cannot be resized to {sizes[key]}")
    if lower_is_better:
        return _costs_as_rewards(source, explicit)
    return source


def _source_kind(explicit: Mapping[str, Any]) -> str:
    """Return "scenario", "means" or "data", whichever the user gave. The first is the default."""
    kinds = [kind for kind in SOURCE_OPTIONS if kind in explicit]
    if len(kinds) > 1:
        raise FMABError(f"{' and '.join(kinds)} each set the instance: give only one of them")
    return kinds[0] if kinds else "scenario"


def _reader_options(explicit: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """Return the user's options for reading a table. Raise if one is for another kind of source."""
    reader_options = {key: explicit[key] for key in READER_OPTIONS if key in explicit}
    for key in reader_options:
        if key not in SOURCE_OPTIONS[kind]:
            owners = [owner for owner, keys in SOURCE_OPTIONS.items() if key in keys]
            raise FMABError(f"the option {key} applies only with {' or '.join(owners)}")
    return reader_options


def _costs_as_rewards(source: Source, explicit: Mapping[str, Any]) -> Source:
    """Return the source with its values negated, or with 1 - p if its rewards are Bernoulli."""
    distribution = explicit.get("distribution", source.options.get("distribution"))
    if distribution == "bernoulli":
        check_probabilities(source.segments)  # An error then quotes the user's own number.
    means = convert_costs(source.given_means, distribution)
    samples = 0 - source.samples  # Plain negation would turn 0 into -0.0.
    return replace(source, given_means=means, samples=samples, lower_is_better=True)


def describe_reading(source: Source, problem: Problem) -> str:
    """Return the line that tells the user how their file was read, so that they can check it."""
    n_agents, n_arms = source.means.shape
    agents = _labels_or_indexes(source.agent_labels, n_agents)
    arms = _labels_or_indexes(source.arm_labels, n_arms)

    # With a matrix of weights each agent has its own best arm, so the plain mean is shown instead.
    weights = problem.weights
    if weights is not None and weights.ndim != 1:
        weights = None
    means = global_means(source.means, weights, is_liar=None, held=problem.arm_sets)
    best_arms = shortlist(arms[arm] for arm in np.flatnonzero(means == means.max()))

    direction = "Lower" if source.lower_is_better else "Higher"
    users_means = convert_costs(means, problem.distribution) if source.lower_is_better else means
    left_out = shortlist(source.left_out) or "nothing"
    return (
        f"{source.name} was read as {n_agents:,} agents ({shortlist(agents, _MOST_LABELS_SHOWN)}) "
        f"and {n_arms:,} arms ({shortlist(arms, _MOST_LABELS_SHOWN)}), "
        f"with {problem.distribution} rewards. "
        f"{direction} is better, so the best arm is {best_arms}, "
        f"with mean {users_means[means.argmax()]:.4g}. Left out: {left_out}"
    )


def _labels_or_indexes(labels: Sequence[str] | None, size: int) -> list[str]:
    return list(labels) if labels else [str(index) for index in range(size)]
