"""Where a setting's local means come from: a scenario, a fixed matrix or observed data.

A `Source` describes any of the three. The readers in `fmab_gym.data` build those of files, and
`scenario_source` here builds that of a scenario. A user's scenario is arbitrary code, so it is
called a few times to find out which kind it is:

- It gives the same means for every seed. The source is then fixed.
- Its means depend only on its `rng`. Each run then draws its own.
- It draws only from elsewhere, such as NumPy's global generator. It is frozen, with a warning.
- It mixes the two kinds of draw. It is refused, since no seed would repeat a run.
"""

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

# A scenario that uses a global generator is repeated this often, so that even one unseeded coin
# toss is noticed.
_REPEATS = 20
# A scenario may seed NumPy's global generator from its rng, so two threads must not draw at once.
_SCENARIO_LOCK = threading.RLock()
_USE_RNG_ADVICE = (
    "draw everything from the rng that it is given: rng.normal for np.random.normal, "
    "seed=rng for networkx, random_state=rng for SciPy"
)


class Draw(NamedTuple):
    """What one call of a scenario returned.

    Attributes:
        segments: The local means, as S x N x M. S is 1 unless the means change during a run.
        options: The options of the environment that the scenario set.
    """

    segments: Floats
    options: dict[str, Any]

    @property
    def graph(self) -> Any:
        """The graph that the scenario built, or None if it only named one or gave none."""
        graph = self.options.get("graph")
        return graph if hasattr(graph, "edges") else None

    def changed_options(self, other: "Draw") -> set[str]:
        """Return the names of the options that differ between two draws."""
        changed = set()
        for name in self.options.keys() | other.options.keys():
            value = _comparable(self.options.get(name))
            other_value = _comparable(other.options.get(name))
            if not np.array_equal(value, other_value):
                changed.add(name)
        return changed

    def equals(self, other: "Draw") -> bool:
        """Return whether two draws have the same means and options."""
        return np.array_equal(self.segments, other.segments) and not self.changed_options(other)


def _comparable(option: Any) -> Any:
    """Return an option in a form that `np.array_equal` can compare. A graph becomes its edges."""
    return repr(list(option.edges())) if hasattr(option, "edges") else option


@dataclass(frozen=True, eq=False)
class Source:
    """The origin of a setting's local means, and what came with them.

    Attributes:
        name: What boards and messages call it.
        given_means: The means if they are fixed, and otherwise one example. They are N x M, or
            S x N x M.
        scenario: The function that draws each run's means, or None if they are fixed.
        params: The scenario's arguments, with its defaults filled in.
        options: The options of the environment that the source sets.
        agent_labels: The agents' names in the user's table, if it has any.
        arm_labels: The arms' names in that table, if it has any.
        samples: The observed rewards to resample, grouped by cell. It is empty if there are none.
        sample_starts: Where each cell's group of samples starts.
        deviations: Each cell's standard deviation. It is empty unless cells have their own.
        sizes: Each agent's number of observations, if that is known.
        observed: Which cells have data, or None if all do.
        lower_is_better: Whether the user's numbers were costs, which have been converted to give
            these means.
        left_out: The labels that a reader left out.
        notes: Sentences on what a reader left out, or on why a scenario is frozen.
        is_built_in: Whether the scenario is one of the package's own.
        function: The scenario that computed the means, whether they are fixed or drawn.
    """

    name: str
    given_means: Floats
    scenario: Scenario | None = None
    params: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    agent_labels: tuple[str, ...] | None = None
    arm_labels: tuple[str, ...] | None = None
    samples: Floats = field(default_factory=lambda: np.empty(0))
    sample_starts: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    deviations: Floats = field(default_factory=lambda: np.empty((0, 0)))
    sizes: Floats | None = None
    observed: Bools | None = None
    lower_is_better: bool = False
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    is_built_in: bool = False
    function: Scenario | None = None

    @property
    def segments(self) -> Floats:
        """The means as S x N x M, where S is 1 unless the source makes them change."""
        return _as_segments(self.given_means)

    @property
    def means(self) -> Floats:
        """The N x M means in the first round."""
        means: Floats = self.segments[0]
        return means

    @property
    def example(self) -> Draw:
        """The stored means and options, as a draw."""
        return Draw(self.segments, self.options)

    def draw(self, rng: np.random.Generator) -> Draw:
        """Return one run's means and options, or raise if they do not fit the example's."""
        if self.scenario is None:
            return self.example
        drawn = _call_scenario(self.scenario, rng, self.params, self.name)

        # Each draw may build a new graph, and may move its changes to other rounds.
        changed = drawn.changed_options(self.example)
        if drawn.graph is not None and self.example.graph is not None:
            changed.discard("graph")
        n_changes = np.size(drawn.options.get("change_rounds", ()))
        if n_changes == np.size(self.options.get("change_rounds", ())):
            changed.discard("change_rounds")

        if drawn.segments.shape != self.segments.shape or changed:
            culprits = " and ".join(sorted(changed)) or "the size"
            raise FMABError(
                f"scenario {self.name!r} must keep its size and options in every draw, but "
                f"{culprits} changed"
            )
        return drawn


def _as_segments(means: Floats) -> Floats:
    """Return N x M means as 1 x N x M. Means that have three axes already are unchanged."""
    return means.reshape(-1, *means.shape[-2:])


def scenario_source(spec: Any, sizes: Mapping[str, int]) -> Source:
    """Return the source for the `scenario` option.

    Args:
        spec: A function, or a registered name followed by `,key=value` pairs.
        sizes: The `n_agents` and `n_arms` that the user asked for, if any.
    """
    params: dict[str, Any] = {}
    if callable(spec):
        scenario = spec
        name = getattr(spec, "__name__", "scenario")
        label = name
    elif isinstance(spec, str):
        name, params = parse_spec(spec)
        scenario = SCENARIOS[validate.choice("scenario", name, SCENARIOS)]
        label = spec
    else:
        raise FMABError(f"scenario must be a name or a function, not {type(spec).__name__}")

    params = _complete_params(scenario, name, params, sizes)
    source = _source_by_trial(scenario, params, label)
    return replace(source, function=scenario)


def _complete_params(
    scenario: Scenario, name: str, params: dict[str, Any], sizes: Mapping[str, int]
) -> dict[str, Any]:
    """Return a scenario's checked arguments: its defaults, then `params`, then the sizes."""
    # The first parameter is the rng.
    parameters = list(inspect.signature(scenario).parameters.values())[1:]
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    accepted = {p.name for p in parameters}
    takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters)

    accepted_sizes = {key: sizes[key] for key in sizes if takes_any_keyword or key in accepted}
    params = params | accepted_sizes
    validate.keywords(scenario, params, f"scenario {name!r}", skip=1)
    params = defaults | params

    # The size is checked before the scenario can allocate anything.
    for key in SIZES:
        if params.get(key) is not None:
            params[key] = validate.whole(key, params[key])
    limits.check_size(params.get("n_agents") or 1, params.get("n_arms") or 1)
    return params


def _source_by_trial(scenario: Scenario, params: dict[str, Any], name: str) -> Source:
    """Call a scenario to find out whether it is fixed, follows its rng, or draws without it."""

    def draw_with_seed(seed: int) -> Draw:
        return _call_scenario(scenario, np.random.default_rng(seed), params, name)

    rng = np.random.default_rng(0)
    rng_before = _state_of(rng)
    globals_before = _GlobalRandomStates.capture()
    first = _call_scenario(scenario, rng, params, name)
    uses_rng = _state_of(rng) != rng_before
    globals_after = _GlobalRandomStates.capture()

    fixed = Source(name, first.segments, params=params, options=first.options)
    drawn = replace(fixed, scenario=scenario)
    if is_built_in(scenario):
        return replace(drawn if uses_rng else fixed, is_built_in=True)

    # The states hold arrays, so they are compared as pickles.
    uses_globals = pickle.dumps(globals_before) != pickle.dumps(globals_after)
    repeats = _REPEATS if uses_globals else 1
    is_repeatable = all(draw_with_seed(0).equals(first) for _ in range(repeats))
    with_other_seed = draw_with_seed(1)
    # The extra calls must not move the user's global generators.
    globals_after.restore()

    if is_repeatable:
        depends_on_seed = uses_rng or not with_other_seed.equals(first)
        return drawn if depends_on_seed else fixed
    if uses_rng:
        raise FMABError(
            f"scenario {name!r} gives different instances for one seed, so policies would not "
            f"face the same ones: {_USE_RNG_ADVICE}"
        )
    warning = (
        f"scenario {name!r} draws without its rng, so all runs share one instance that no "
        f"seed repeats: {_USE_RNG_ADVICE}"
    )
    warnings.warn(warning, stacklevel=2)
    return replace(fixed, notes=(warning,))


def _state_of(rng: np.random.Generator) -> Any:
    """Return a value that changes whenever the generator is drawn from or spawns a child."""
    n_children = getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)
    return rng.bit_generator.state, n_children


class _GlobalRandomStates(NamedTuple):
    """The states of the global generators.

    Attributes:
        numpy: The state behind the functions of `np.random`.
        python: The state behind those of `random`.
    """

    numpy: Any
    python: Any

    @classmethod
    def capture(cls) -> "_GlobalRandomStates":
        """Return the current states."""
        return cls(np.random.get_state(), random.getstate())  # noqa: NPY002

    def restore(self) -> None:
        """Put the global generators back into these states."""
        np.random.set_state(self.numpy)  # noqa: NPY002
        random.setstate(self.python)


def _call_scenario(
    scenario: Scenario, rng: np.random.Generator, params: dict[str, Any], name: str
) -> Draw:
    """Call a scenario, and return its checked means and its options."""
    with _SCENARIO_LOCK:
        result = scenario(rng, **params)
    options = dict(result) if isinstance(result, Mapping) else {"means": result}
    if "means" not in options:
        raise FMABError(
            f"scenario {name!r} returned a dict without 'means': put the agents x arms matrix "
            "under that key"
        )
    means = check_means(options.pop("means"))
    return Draw(_as_segments(means), options)


def check_means(values: Any, allows_nan: bool = False) -> Floats:
    """Return N x M or S x N x M means as a new array of floats, or raise if they are unfit.

    With `allows_nan`, some of them may be NaN, but not all.
    """
    means = _as_float_array(values)
    if means.ndim not in (2, 3) or not means.size:
        raise FMABError(
            "means must be an agents x arms matrix, or a stack of them that change, but their "
            f"shape is {means.shape}"
        )

    # `fmax` ignores NaN, whereas `max` returns it, and NaN then fails the comparison.
    magnitudes = np.abs(means)
    largest = np.fmax.reduce(magnitudes, axis=None) if allows_nan else magnitudes.max()
    if largest <= limits.MAX_MAGNITUDE:
        return means

    is_fit = magnitudes <= limits.MAX_MAGNITUDE
    index = tuple(np.argwhere(~is_fit)[0])
    agent, arm = index[-2:]
    value = "NaN" if np.isnan(means[index]) else means[index]
    raise FMABError(
        f"means must be finite and within {limits.MAX_MAGNITUDE:g}, "
        f"but agent {agent}, arm {arm} has {value}"
    )


def _as_float_array(values: Any) -> Floats:
    """Copy the user's means into an array of floats, after checking that it is not too large."""
    try:
        shape = np.shape(values)
        if len(shape) in (2, 3) and all(shape):
            limits.check_size(*shape[-2:])
        if np.iscomplexobj(values) or np.ma.is_masked(values):
            raise TypeError("complex or masked values")
        return np.array(values, np.float64, order="C")
    except FMABError:
        # This is a ValueError too, but it already says what is wrong.
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise FMABError(f"means must be an agents x arms matrix of numbers: {error}") from None
