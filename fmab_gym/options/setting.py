"""The env's options, resolved and checked: everything about a run except its seed.

`make_setting` checks the options once. The `Setting` that it returns then makes an `Instance` for
each seed, by drawing whatever varies: the means, the order of the arms, the graph and the arm sets.

Examples:
    >>> from fmab_gym.options.setting import make_setting
    >>> setting = make_setting(means=[[0.1, 0.9], [0.4, 0.6]], horizon=100)
    >>> setting.problem.n_agents, setting.problem.horizon, setting.has_fixed_means
    (2, 100, True)
    >>> setting.instance(seed=0).local_means.tolist()
    [[0.1, 0.9], [0.4, 0.6]]
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym._utils.seeding import check_seed, stream_rng
from fmab_gym._utils.specs import parse_value
from fmab_gym.arrays import Floats, Ints, read_only
from fmab_gym.options.arm_sets import RandomSets, resolve_arm_sets
from fmab_gym.options.changes import checked_change_rounds, resolve_changes
from fmab_gym.options.instances import READER_OPTIONS, SOURCE_OPTIONS, describe_reading, make_source
from fmab_gym.options.per_agent import checked_weights
from fmab_gym.options.rewards import check_probabilities, reward_model
from fmab_gym.options.topologies import RandomGraph, checked_graph, resolve_graph
from fmab_gym.problem.definition import ON_DEMAND, Instance, Problem
from fmab_gym.problem.faults import checked_faults, has_broadcast, has_own_broadcasts
from fmab_gym.problem.graph import Graph
from fmab_gym.problem.noise import BERNOULLI, NoiseLaw
from fmab_gym.problem.objective import SIGNALS
from fmab_gym.problem.scenarios import is_built_in
from fmab_gym.problem.sources import SIZES, Source

# These are the options that a scenario may set too. docs/environment.md and docs/faults.md explain
# them. None means that an option is not used, or that its default depends on other options.
DEFAULTS: dict[str, Any] = {
    "instance_seed": None,
    "shuffle_arms": None,
    "horizon": 10_000,
    "sync_period": 10,
    "distribution": "gaussian",
    "noise": None,
    "graph": "complete",
    "alpha": 0.0,
    "warm_start": True,
    "signal": "global",
    "observe_broadcast": False,
    "obs_dtype": "native",
    "loss": 0.0,
    "delay": 0,
    "link_failure": 0.0,
    "absence": 0.0,
    "outage": 1,
    "liars": 0,
    "attack": "flip",
    "message_bits": 64,
    "changes": 0,
    "change_rounds": None,
    "weights": None,
    "objective": "regret",
    "delta": None,
    "server": True,
    "upload_cost": 0.0,
    "arm_sets": None,
    "activity": 1.0,
}
# These are the names of all the options.
OPTIONS = (*SOURCE_OPTIONS, *SIZES, *DEFAULTS, *READER_OPTIONS)

_DEFAULT_DELTA = 0.05
_LONGEST_PERIOD = 2**62  # Adding a round to it still fits a 64-bit integer.
# A problem keeps each of these as `agent_NAME` if it differs between agents.
_PER_AGENT_OPTIONS = ("noise", "absence", "activity")


@dataclass(frozen=True, eq=False)
class Setting:
    """Everything about a run except its seed.

    Attributes:
        source: Where the means come from.
        problem: What a policy may know. If the graph or the arm sets are drawn, it has an example.
        random_graph: The rule for drawing each instance's graph, if the graph is a random one.
        graph_name: The graph's spec, or "custom" if the graph was given as an object.
        instance_seed: The seed of the one instance that all runs share, if they share one.
        shuffle_arms: Whether each instance has its arms in an order of its own.
        signal: What an env returns as its `reward`, which is one of `SIGNALS`.
        observe_broadcast: Whether the user asked for the broadcast in the observations.
        obs_dtype: The type of the observations, which is "native" or "float32".
        draws_graph: Whether the scenario builds the graph of each instance.
        law: The distribution of the rewards.
        change_rounds: The rounds after which the means change. They are only an example if
            `draws_change_rounds` is set.
        draws_change_rounds: Whether the scenario gives the change rounds of each instance.
        random_sets: The rule for drawing each instance's arm sets, if they are drawn.
    """

    source: Source
    problem: Problem
    random_graph: RandomGraph | None
    graph_name: str
    instance_seed: int | None
    shuffle_arms: bool
    signal: str
    observe_broadcast: bool
    obs_dtype: str
    draws_graph: bool
    law: NoiseLaw
    change_rounds: Ints
    draws_change_rounds: bool
    random_sets: RandomSets | None

    @property
    def shows_broadcast(self) -> bool:
        """Whether observations hold each agent's broadcast, as they must if those can differ."""
        may_differ = has_broadcast(self.problem) and has_own_broadcasts(self.problem)
        return self.observe_broadcast or may_differ

    @property
    def has_fixed_means(self) -> bool:
        """Whether every round of every run has the same means and arm sets, up to their order."""
        if self.problem.changes:
            return False
        is_drawn = self.source.scenario is not None or self.random_sets is not None
        return not is_drawn or self.instance_seed is not None

    @property
    def may_draw_badly(self) -> bool:
        """Whether some seed's instance may be refused, though the example was not.

        A user's scenario may return anything, and any scenario's means may not be probabilities.
        """
        scenario = self.source.scenario
        if scenario is None:
            return False
        return not is_built_in(scenario) or self.problem.distribution == "bernoulli"

    def instance(self, seed: int) -> Instance:
        """Return the instance that the run with this seed faces."""
        if self.instance_seed is not None:
            seed = self.instance_seed
        rng = stream_rng(seed, "instance")
        draw = self.source.draw(rng)
        segments, arm_order = self._check_and_shuffle(draw.segments, rng)

        # If one draw does not give the means of every segment, each change gets a new draw.
        if len(segments) <= self.problem.changes:
            all_segments = [segments]
            for _ in self.change_rounds:
                later_segment, _ = self._check_and_shuffle(self.source.draw(rng).segments, rng)
                all_segments.append(later_segment)
            segments = np.concatenate(all_segments)

        problem = self.problem
        change_rounds = self.change_rounds
        if self.draws_change_rounds:
            change_rounds = checked_change_rounds(draw.options["change_rounds"], problem.horizon)

        if self.random_graph is not None:
            graph = self.random_graph.draw(stream_rng(seed, "graph"))
            problem = replace(problem, graph=graph)
        elif self.draws_graph:
            graph = checked_graph(draw.graph, problem.n_agents, labels=None)
            problem = replace(problem, graph=graph)

        if self.random_sets is not None:
            held = self.random_sets.draw(stream_rng(seed, "arm sets"), segments.shape[1:])
            problem = replace(problem, arm_sets=held)
        elif problem.arm_sets is not None and self.shuffle_arms:
            held = read_only(problem.arm_sets.take(arm_order, axis=1))
            problem = replace(problem, arm_sets=held)

        return Instance(problem, segments, change_rounds, arm_order)

    def _check_and_shuffle(self, segments: Floats, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Return drawn means with their arms shuffled, if that is wanted, and the arms' order."""
        if self.law.family == BERNOULLI:
            check_probabilities(segments)
        arm_order = np.arange(self.problem.n_arms)
        if self.shuffle_arms:
            rng.shuffle(arm_order)
            segments = segments.take(arm_order, axis=2)
        return segments, arm_order


def make_setting(**env_options: Any) -> Setting:
    """Check an env's options, and return its setting.

    The user's value of an option beats the source's, which beats the default. None counts as no
    value. If the means come from a file, a line that says how it was read is logged.

    Raises:
        FMABError: If an option is unknown or invalid, or if options conflict.
    """
    for key in env_options:
        if key not in OPTIONS:
            raise unknown_name("option", key, OPTIONS)
    explicit = {key: value for key, value in env_options.items() if value is not None}
    source = make_source(explicit)
    for key in source.options:
        if key not in DEFAULTS:
            raise unknown_name("option", key, DEFAULTS, f"set by scenario {source.name!r}")
    options = DEFAULTS | source.options | explicit

    n_agents, n_arms = source.means.shape
    law, noise = reward_model(source, options, explicit)
    graph = resolve_graph(options["graph"], n_agents, source.agent_labels)
    horizon = validate.whole("horizon", options["horizon"], most=limits.MAX_HORIZON)
    change_rounds = resolve_changes(source, options["changes"], options["change_rounds"], horizon)
    faults = checked_faults(options, n_agents)
    arm_sets = resolve_arm_sets(options["arm_sets"], source)
    random_sets = None
    if isinstance(arm_sets, RandomSets):
        random_sets = arm_sets
        arm_sets = random_sets.draw(stream_rng(0, "arm sets"), source.means.shape)

    problem = Problem(
        n_agents=n_agents,
        n_arms=n_arms,
        horizon=horizon,
        sync_period=checked_period(options["sync_period"]),
        distribution=law.name,
        noise=noise.scale,
        alpha=validate.number("alpha", options["alpha"], least=0, most=1),
        warm_start=validate.flag("warm_start", options["warm_start"]),
        graph=graph if isinstance(graph, Graph) else graph.example(),
        changes=len(change_rounds),
        agent_noise=noise.by_agent,
        weights=checked_weights(options["weights"], source, n_liars=faults["liars"]),
        server=validate.flag("server", options["server"]),
        upload_cost=validate.number(
            "upload_cost", options["upload_cost"], least=0, most=limits.MAX_MAGNITUDE
        ),
        arm_sets=arm_sets,
        lower_is_better=source.lower_is_better,
        is_built_in=source.is_built_in,
        **faults,
        **_objective_fields(options["objective"], options["delta"]),
    )
    _check_conflicts(problem, options)
    if any(isinstance(explicit.get(key), str | PathLike) for key in ("means", "data")):
        logging.getLogger(__name__).info(describe_reading(source, problem))

    # A drawn scenario may give each instance a graph and change rounds, unless the user gave those.
    is_drawn = source.scenario is not None
    left_to_scenario = source.options.keys() - explicit.keys() if is_drawn else set()
    is_graph_named = isinstance(options["graph"], str | PathLike)
    return Setting(
        source=source,
        problem=problem,
        random_graph=graph if isinstance(graph, RandomGraph) else None,
        graph_name=str(options["graph"]) if is_graph_named else "custom",
        instance_seed=_checked_instance_seed(options["instance_seed"]),
        shuffle_arms=_checked_shuffle(options["shuffle_arms"], default=is_drawn),
        signal=validate.choice("signal", options["signal"], SIGNALS),
        observe_broadcast=validate.flag("observe_broadcast", options["observe_broadcast"]),
        obs_dtype=_checked_obs_dtype(options["obs_dtype"], source, noise.scale),
        draws_graph="graph" in left_to_scenario and source.example.graph is not None,
        law=law,
        change_rounds=change_rounds,
        draws_change_rounds="change_rounds" in left_to_scenario,
        random_sets=random_sets,
    )


def checked_period(option: Any) -> int | str:
    """Return a `sync_period` as a whole number of rounds, or as "on-demand"."""
    period = parse_value(option) if isinstance(option, str) else option
    if isinstance(period, str):
        return validate.choice("sync_period", period, [ON_DEMAND])
    return validate.whole("sync_period", period, most=_LONGEST_PERIOD)


def options_like(problem: Problem) -> dict[str, Any]:
    """Return the options that give this problem on other means.

    Resampled rewards and SciPy's distributions need a table that a problem does not hold, so they
    become Gaussian.
    """
    options = {key: value for key, value in vars(problem).items() if key in DEFAULTS}
    if problem.distribution.startswith(("empirical", "scipy")):
        options["distribution"] = "gaussian"
    return options | own_values(vars(problem))


def own_values(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that have a value for each agent, from the fields of a problem."""
    values_by_option = {name: fields.get(f"agent_{name}") for name in _PER_AGENT_OPTIONS}
    return {name: values for name, values in values_by_option.items() if values is not None}


def _objective_fields(objective: Any, delta: Any) -> dict[str, Any]:
    """Return the fields of `Problem` for an objective. Those for regret are its defaults."""
    if validate.choice("objective", objective, ("regret", "identify")) == "regret":
        if delta is not None:
            raise FMABError("delta applies only with objective=identify")
        return {}

    delta = validate.number("delta", _DEFAULT_DELTA if delta is None else delta)
    if not 0 < delta < 1:
        raise FMABError(f"delta must lie between 0 and 1, not {delta:g}")
    return {"objective": objective, "delta": delta}


def _check_conflicts(problem: Problem, options: Mapping[str, Any]) -> None:
    """Raise if options that are each valid do not go together."""
    has_zero_weight = problem.weights is not None and not problem.weights.all()
    if problem.arm_sets is not None and has_zero_weight:
        raise FMABError("with arm_sets no weight may be 0, or an arm could have no global mean")
    if options["observe_broadcast"] and not has_broadcast(problem):
        raise FMABError(
            "with server=False there is no broadcast to observe: leave observe_broadcast out"
        )


def _checked_instance_seed(option: Any) -> int | None:
    return None if option is None else check_seed(option, "instance_seed")


def _checked_shuffle(option: Any, default: bool) -> bool:
    return default if option is None else validate.flag("shuffle_arms", option)


def _checked_obs_dtype(option: Any, source: Source, noise: float) -> str:
    """Return "native" or "float32". Raise if the rewards would be too large for float32."""
    if not isinstance(option, str) and option == np.float32:
        option = "float32"
    name = validate.choice("obs_dtype", option, ("native", "float32"))

    if name == "float32":
        largest_mean = np.abs(source.segments).max()
        largest_sample = np.abs(source.samples).max(initial=0)
        largest = max(noise, largest_mean, largest_sample)
        if largest > limits.MAX_FLOAT32_MAGNITUDE:
            raise FMABError(f"rewards of size {largest:g} do not fit obs_dtype=float32: scale them")
    return str(name)
