"""The options that give the instance: a scenario, means or data, and how rewards are drawn."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym._utils.specs import overridden
from fmab_gym.arrays import Floats
from fmab_gym.options.per_agent import checked_noise
from fmab_gym.problem.definition import Problem
from fmab_gym.problem.noise import BERNOULLI, EMPIRICAL, NoiseLaw, noise_law
from fmab_gym.problem.objective import global_means, turned_round
from fmab_gym.problem.sources import SIZES, Source, check_means, scenario_source

_TABLE_OPTIONS = (
    "lower_is_better ignore ignore_agent ignore_arm keep missing delimiter decimal encoding sheet "
    "skip_rows"
).split()
_COLUMNS = [f"{role}_column" for role in "agent arm reward successes trials mean sd count".split()]
SOURCE_OPTIONS = {
    "scenario": [],
    "means": ["header", "row_labels", "transpose", *_TABLE_OPTIONS],
    "data": [*_COLUMNS, "success", "min_samples", "max_agents", *_TABLE_OPTIONS],
}
READER_OPTIONS = tuple(dict.fromkeys(key for keys in SOURCE_OPTIONS.values() for key in keys))


def make_source(given: Mapping[str, Any]) -> Source:
    kinds = [kind for kind in SOURCE_OPTIONS if kind in given] or ["scenario"]
    if len(kinds) > 1:
        raise FMABError(f"{' and '.join(kinds)} each set the instance: give only one of them")
    kind = kinds[0]
    reader_options = {key: given[key] for key in READER_OPTIONS if key in given}
    for key in reader_options.keys() - set(SOURCE_OPTIONS[kind]):
        owners = " or ".join(owner for owner, keys in SOURCE_OPTIONS.items() if key in keys)
        raise FMABError(f"the option {key} applies only with {owners}")
    lower_is_better = validate.flag("lower_is_better", reader_options.pop("lower_is_better", False))
    if "missing" in reader_options:
        missing = validate.choice(
            "missing", reader_options.pop("missing"), ("error", "unavailable")
        )
        reader_options["allows_gaps"] = missing == "unavailable"
    sizes = {key: validate.whole(key, given[key]) for key in SIZES if key in given}

    if kind == "scenario":
        source = scenario_source(given.get("scenario", "model1"), sizes)
        source = replace(source, name=overridden(source.name, given))
    elif kind == "data":
        from fmab_gym.data.observations import read_observations

        source = read_observations(given["data"], **reader_options)
    elif isinstance(given["means"], str | PathLike) or reader_options or _is_table(given["means"]):
        from fmab_gym.data.means import read_means

        source = read_means(given["means"], **reader_options)
    else:
        source = Source("means", check_means(given["means"]))

    for key, size in zip(SIZES, source.means.shape, strict=True):
        if sizes.get(key, size) != size:
            raise FMABError(f"{source.name} has {key}={size} and cannot be resized to {sizes[key]}")
    if not lower_is_better:
        return source
    distribution = given.get("distribution", source.options.get("distribution"))
    if distribution == "bernoulli":
        check_probabilities(source.segments)
    means = turned_round(source.given_means, distribution)
    return replace(source, given_means=means, samples=0 - source.samples, lower_is_better=True)


def _is_table(means: Any) -> bool:
    return hasattr(means, "columns") or hasattr(means, "unstack")


def reward_model(
    source: Source, chosen: Mapping[str, Any], given: Mapping[str, Any]
) -> tuple[NoiseLaw, float, Floats | None]:
    """The law, the scale for confidence widths and, if they differ, the agents' own."""
    noise = chosen["noise"]
    if len(source.samples):
        if chosen["distribution"] != "empirical":
            raise FMABError("data is resampled, so it takes no distribution: leave that option out")
        law = NoiseLaw("empirical", EMPIRICAL)
    else:
        law = noise_law(chosen["distribution"])
    if law.family == BERNOULLI:
        check_probabilities(source.segments)
        if "noise" not in given and source.options.get("distribution") != "bernoulli":
            noise = None  # the source's is for another law
        if noise is None:
            rates = source.means if source.observed is None else source.means[source.observed]
            variance = (rates * (1 - rates)).mean() if "data" in given else 0.25
            noise = np.sqrt(variance)
    if noise is None and "data" in given:
        from fmab_gym.data.columns import AGGREGATED

        values = -source.means if source.lower_is_better else source.means
        may_be_rates = values.min() >= 0 and values.max() <= 1
        ways = "--noise or --distribution bernoulli" if may_be_rates else "--noise"
        raise FMABError(
            f"no cell of {source.name} has two observations, so the noise is unknown. "
            f"{AGGREGATED}. Or, to draw rewards around these values, give {ways}"
        )
    return law, *checked_noise(1.0 if noise is None else noise, len(source.means))


def agent_weights(given: Any, source: Source) -> Any:
    if not (isinstance(given, str) and given == "size"):
        return given
    if source.sizes is None:
        raise FMABError(f"weights=size needs data with observations or counts, not {source.name}")
    return source.sizes


def how_read(source: Source, problem: Problem) -> str:
    agents, arms = (
        labels or list(map(str, range(size)))
        for labels, size in zip(
            (source.agent_labels, source.arm_labels), source.means.shape, strict=True
        )
    )
    weights = problem.weights if getattr(problem.weights, "ndim", 0) == 1 else None
    means = global_means(source.means, weights, None, problem.arm_sets)
    shown = turned_round(means, problem.distribution) if source.lower_is_better else means
    best = shortlist(arms[arm] for arm in np.flatnonzero(means == means.max()))
    return (
        f"{source.name} was read as {len(agents):,} agents ({shortlist(agents, 5)}) and "
        f"{len(arms):,} arms ({shortlist(arms, 5)}), with {problem.distribution} rewards. "
        f"{'Lower' if source.lower_is_better else 'Higher'} is better, so the best arm is {best}, "
        f"with mean {shown[means.argmax()]:.4g}. "
        f"Left out: {shortlist(source.left_out) or 'nothing'}"
    )


def check_probabilities(means: Floats) -> None:
    if means.min() < 0 or means.max() > 1:
        segment, agent, arm = np.argwhere((means < 0) | (means > 1))[0]
        raise FMABError(
            f"Bernoulli means must lie in [0, 1], but agent {agent}, arm {arm} "
            f"has {means[segment, agent, arm]:g}"
        )
