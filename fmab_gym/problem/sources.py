"""Where a setting's local means come from: a scenario, a fixed matrix or observed data."""

import inspect
import pickle
import random
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import parse_spec
from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.problem.scenarios import SCENARIOS, Scenario, is_built_in

SIZES = ("n_agents", "n_arms")
_REPEATS = 20  # so that one unseeded coin toss is seen
_ONE_DRAW_AT_A_TIME = threading.RLock()  # a scenario may seed NumPy's global generator from rng
_USE_RNG = (
    "draw everything from the rng that it is given: rng.normal for np.random.normal, "
    "seed=rng for networkx, random_state=rng for SciPy"
)


class Draw(NamedTuple):
    segments: Floats  # (S, N, M)
    options: dict[str, Any]

    @property
    def graph(self) -> Any:
        """The graph, if the scenario built one and did not just name it."""
        graph = self.options.get("graph")
        return graph if hasattr(graph, "edges") else None

    def changed_options(self, other: "Draw") -> set[str]:
        mine, theirs = self.options, other.options
        return {
            key
            for key in mine.keys() | theirs.keys()
            if not np.array_equal(_comparable(mine.get(key)), _comparable(theirs.get(key)))
        }

    def equals(self, other: "Draw") -> bool:
        return np.array_equal(self.segments, other.segments) and not self.changed_options(other)


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    given_means: Floats  # the instance if it is fixed, otherwise one example
    scenario: Scenario | None = None  # None if fixed
    params: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # those that the source sets
    agent_labels: tuple[str, ...] | None = None
    arm_labels: tuple[str, ...] | None = None
    samples: Floats = field(default_factory=lambda: np.empty(0))
    sample_starts: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    deviations: Floats = field(default_factory=lambda: np.empty((0, 0)))  # if each cell has its own
    sizes: Floats | None = None  # each agent's observations
    observed: Bools | None = None  # the cells that have data, if some lack it
    lower_is_better: bool = False  # in the user's numbers, which the means are turned round from
    left_out: tuple[str, ...] = ()  # labels
    notes: tuple[str, ...] = ()  # what a reader left out, or why a scenario is frozen
    is_built_in: bool = False
    function: Scenario | None = None  # It computed the means, whether they are fixed or drawn.

    @property
    def segments(self) -> Floats:
        """The means as S x N x M, where S is 1 unless the source makes them change."""
        return self.given_means.reshape(-1, *self.given_means.shape[-2:])

    @property
    def means(self) -> Floats:
        """Those of the first round."""
        means: Floats = self.segments[0]
        return means

    @property
    def example(self) -> Draw:
        return Draw(self.segments, self.options)

    def draw(self, rng: np.random.Generator) -> Draw:
        if self.scenario is None:
            return self.example
        drawn = _call(self.scenario, rng, self.params, self.name)
        changed = drawn.changed_options(self.example)
        if drawn.graph is not None and self.example.graph is not None:
            changed -= {"graph"}
        if np.size(drawn.options.get("change_rounds", ())) == np.size(
            self.options.get("change_rounds", ())
        ):
            changed -= {"change_rounds"}
        if drawn.segments.shape != self.segments.shape or changed:
            raise FMABError(
                f"scenario {self.name!r} must keep its size and options in every draw, but "
                f"{' and '.join(sorted(changed)) or 'the size'} changed"
            )
        return drawn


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
    return replace(_try_out(scenario, params, spec), function=scenario)


def _try_out(scenario: Scenario, params: dict[str, Any], name: str) -> Source:
    """Find out by trial whether a scenario is fixed, follows the seed, or has chance of its own."""

    def drawn_with(seed: int) -> Draw:
        return _call(scenario, np.random.default_rng(seed), params, name)

    rng = np.random.default_rng(0)
    untouched, before = _progress(rng), _global_states()
    first = _call(scenario, rng, params, name)
    uses_rng, after = _progress(rng) != untouched, _global_states()
    if is_built_in(scenario):
        drawn = scenario if uses_rng else None
        return Source(name, first.segments, drawn, params, first.options, is_built_in=True)

    repeats = _REPEATS if pickle.dumps(before) != pickle.dumps(after) else 1
    is_repeatable = all(drawn_with(0).equals(first) for _ in range(repeats))
    other = drawn_with(1)
    np.random.set_state(after[0])  # noqa: NPY002  (trials must not move the user's generators)
    random.setstate(after[1])
    if not is_repeatable and uses_rng:
        raise FMABError(
            f"scenario {name!r} gives different instances for one seed, so policies would not "
            f"face the same ones: {_USE_RNG}"
        )
    if not is_repeatable:
        note = (
            f"scenario {name!r} draws without its rng, so all runs share one instance that no "
            f"seed repeats: {_USE_RNG}"
        )
        warnings.warn(note, stacklevel=2)
        return Source(name, first.segments, None, params, first.options, notes=(note,))
    is_drawn = uses_rng or not other.equals(first)
    return Source(name, first.segments, scenario if is_drawn else None, params, first.options)


def _progress(rng: np.random.Generator) -> Any:
    return rng.bit_generator.state, getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)


def _global_states() -> tuple[Any, Any]:
    return np.random.get_state(), random.getstate()  # noqa: NPY002


def _comparable(option: Any) -> Any:
    return repr(list(option.edges())) if hasattr(option, "edges") else option


def _call(scenario: Scenario, rng: np.random.Generator, params: dict[str, Any], name: str) -> Draw:
    with _ONE_DRAW_AT_A_TIME:
        result = scenario(rng, **params)
    options = dict(result) if isinstance(result, Mapping) else {"means": result}
    if "means" not in options:
        raise FMABError(f"scenario {name!r} returned a dict without 'means'")
    means = check_means(options.pop("means"))
    return Draw(means.reshape(-1, *means.shape[-2:]), options)


def check_means(values: Any, allows_nan: bool = False) -> Floats:
    try:
        shape = np.shape(values)
        if len(shape) in (2, 3) and all(shape):
            limits.check_size(*shape[-2:])
        if np.iscomplexobj(values) or np.ma.is_masked(values):
            raise TypeError("complex or masked values")
        means = np.array(values, np.float64, order="C")
    except FMABError:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise FMABError(f"means must be an agents x arms matrix of numbers: {error}") from None
    if means.ndim not in (2, 3) or not means.size:
        raise FMABError(
            "means must be an agents x arms matrix, or a stack of them that change, but their "
            f"shape is {means.shape}"
        )
    if (
        not (np.fmax.reduce(np.abs(means), None) if allows_nan else np.abs(means).max())
        <= limits.MAX_MAGNITUDE
    ):
        *_, agent, arm = cell = tuple(np.argwhere(~(np.abs(means) <= limits.MAX_MAGNITUDE))[0])
        value = "NaN" if np.isnan(means[cell]) else means[cell]
        raise FMABError(
            f"means must be finite and within {limits.MAX_MAGNITUDE:g}, "
            f"but agent {agent}, arm {arm} has {value}"
        )
    return means
