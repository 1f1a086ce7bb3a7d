"""Where a setting's local means come from: a scenario, a fixed matrix or observed data."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fmab_gym import limits, validate
from fmab_gym.arrays import Floats, Ints
from fmab_gym.errors import FMABError
from fmab_gym.scenarios import SCENARIOS, Scenario
from fmab_gym.specs import parse_spec

SIZES = ("n_agents", "n_arms")


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    means: Floats  # the instance if it is fixed, otherwise one example
    scenario: Scenario | None = None  # None if fixed
    params: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # those that the source sets
    agent_labels: tuple[str, ...] | None = None
    arm_labels: tuple[str, ...] | None = None
    samples: Floats = field(default_factory=lambda: np.empty(0))
    sample_starts: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    notes: tuple[str, ...] = ()  # what a reader left out

    def draw(self, rng: np.random.Generator) -> Floats:
        if self.scenario is None:
            return self.means
        means, options = _split(self.scenario(rng, **self.params), self.name)
        changed = options.keys() != self.options.keys() or any(
            isinstance(value, str | int | float) and value != self.options[key]
            for key, value in options.items()
        )
        if means.shape != self.means.shape or changed:
            raise FMABError(f"scenario {self.name!r} must keep its size and options in every draw")
        return means


def scenario_source(spec: Any, sizes: Mapping[str, int]) -> Source:
    params: dict[str, Any] = {}
    if callable(spec):
        scenario = spec
        spec = name = getattr(spec, "__name__", "scenario")
    elif isinstance(spec, str):
        name, params = parse_spec(spec)
        scenario = SCENARIOS[validate.choice("scenario", name, SCENARIOS)]
    else:
        raise FMABError(f"scenario must be a name or a function, not {type(spec).__name__}")
    parameters = list(inspect.signature(scenario).parameters.values())[1:]
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    accepted = {p.name for p in parameters}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    params |= {key: size for key, size in sizes.items() if takes_any or key in accepted}
    validate.keywords(scenario, params, f"scenario {name!r}", skip=1)
    params = defaults | params
    params |= {
        key: validate.whole(key, params[key]) for key in SIZES if params.get(key) is not None
    }
    limits.check_size(*(params.get(key) or 1 for key in SIZES))

    rng = np.random.default_rng(0)
    untouched = rng.bit_generator.state
    means, options = _split(scenario(rng, **params), name)
    is_drawn = rng.bit_generator.state != untouched
    return Source(spec, means, scenario if is_drawn else None, params, options)


def _split(result: Any, name: str) -> tuple[Floats, dict[str, Any]]:
    options = dict(result) if isinstance(result, Mapping) else {"means": result}
    if "means" not in options:
        raise FMABError(f"scenario {name!r} returned a dict without 'means'")
    return check_means(options.pop("means")), options


def check_means(values: Any) -> Floats:
    try:
        shape = np.shape(values)
        if len(shape) == 2 and all(shape):
            limits.check_size(*shape)
        if np.iscomplexobj(values) or np.ma.is_masked(values):
            raise TypeError("complex or masked values")
        means = np.array(values, np.float64, order="C")
    except FMABError:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise FMABError(f"means must be an agents x arms matrix of numbers: {error}") from None
    if means.ndim != 2 or not means.size:
        raise FMABError(f"means must be an agents x arms matrix, but its shape is {means.shape}")
    if not np.abs(means).max() <= limits.MAX_MAGNITUDE:
        agent, arm = np.argwhere(~(np.abs(means) <= limits.MAX_MAGNITUDE))[0]
        value = "NaN" if np.isnan(means[agent, arm]) else means[agent, arm]
        raise FMABError(
            f"means must be finite and within {limits.MAX_MAGNITUDE:g}, "
            f"but agent {agent}, arm {arm} has {value}"
        )
    return means
