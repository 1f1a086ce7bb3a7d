"""The env's options, resolved and checked: everything about a run except its seed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from fmab_gym.arrays import Floats, Ints
from fmab_gym.options.changes import checked_change_rounds, resolve_changes
from fmab_gym.options.per_agent import checked_noise, checked_weights
from fmab_gym.options.topologies import RandomGraph, checked_graph, resolve_graph
from fmab_gym.problem.definition import Instance, Problem
from fmab_gym.problem.faults import checked_faults, link_faults
from fmab_gym.problem.graph import Graph
from fmab_gym.problem.noise import BERNOULLI, EMPIRICAL, NoiseLaw, noise_law
from fmab_gym.problem.scenarios import is_built_in
from fmab_gym.problem.sources import SIZES, Source, check_means, scenario_source
from fmab_gym.support import limits, validate
from fmab_gym.support.errors import FMABError, unknown_name
from fmab_gym.support.seeding import check_seed, stream_rng
from fmab_gym.support.specs import overridden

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
}
SIGNALS = ("global", "regret", "local")
_FILE_OPTIONS = ("delimiter", "decimal", "encoding", "sheet", "skip_rows")
_SOURCE_OPTIONS = {
    "scenario": (),
    "means": ("header", "row_labels", *_FILE_OPTIONS),
    "data": ("agent_column", "arm_column", "reward_column", "min_samples", *_FILE_OPTIONS),
}
_READER_OPTIONS = tuple(dict.fromkeys(sum(_SOURCE_OPTIONS.values(), ())))
OPTIONS = (*_SOURCE_OPTIONS, *SIZES, *DEFAULTS, *_READER_OPTIONS)


@dataclass(frozen=True, eq=False)
class Setting:
    source: Source
    problem: Problem  # with an example graph, if the graph is drawn
    random_graph: RandomGraph | None
    graph_name: str
    instance_seed: int | None
    shuffle_arms: bool
    signal: str
    observe_broadcast: bool
    obs_dtype: str
    draws_graph: bool  # the scenario builds the graph of each instance
    law: NoiseLaw
    change_rounds: Ints
    draws_change_rounds: bool  # the scenario gives those of each instance

    @property
    def shows_broadcast(self) -> bool:
        """Whether observations hold each agent's broadcast, as they must if those can differ."""
        return self.observe_broadcast or bool(link_faults(self.problem, "broadcast"))

    @property
    def has_fixed_means(self) -> bool:
        is_fixed = self.source.scenario is None or self.instance_seed is not None
        return is_fixed and not self.problem.changes

    @property
    def may_draw_badly(self) -> bool:
        """Whether some seed's instance may be refused, though the example was not."""
        scenario = self.source.scenario
        if scenario is None:
            return False
        return not is_built_in(scenario) or self.problem.distribution == "bernoulli"

    def instance(self, seed: int) -> Instance:
        seed = seed if self.instance_seed is None else self.instance_seed
        rng = stream_rng(seed, "instance")
        problem, change_rounds = self.problem, self.change_rounds
        drawn = self.source.draw(rng)
        segments, arm_order = self._shuffled(drawn.segments, rng)
        if len(segments) <= problem.changes:
            later = (self._shuffled(self.source.draw(rng).segments, rng)[0] for _ in change_rounds)
            segments = np.concatenate([segments, *later])
        if self.draws_change_rounds:
            change_rounds = checked_change_rounds(drawn.options["change_rounds"], problem.horizon)
        if self.random_graph:
            problem = replace(problem, graph=self.random_graph.draw(stream_rng(seed, "graph")))
        elif self.draws_graph:
            problem = replace(problem, graph=checked_graph(drawn.graph, problem.n_agents, None))
        return Instance(problem, segments, change_rounds, arm_order)

    def _shuffled(self, segments: Floats, rng: np.random.Generator) -> tuple[Floats, Ints]:
        if self.law.family == BERNOULLI:
            _check_probabilities(segments)
        arm_order = np.arange(self.problem.n_arms)
        if self.shuffle_arms:
            rng.shuffle(arm_order)
            segments = segments.take(arm_order, axis=2)
        return segments, arm_order


def make_setting(**options: Any) -> Setting:
    """Resolve env options. An explicit one beats the scenario's, which beats the default."""
    for key in options:
        if key not in OPTIONS:
            raise unknown_name("option", key, OPTIONS)
    given = {key: value for key, value in options.items() if value is not None}
    source = _make_source(given)
    for key in source.options:
        if key not in DEFAULTS:
            raise unknown_name("option", key, DEFAULTS, f"set by scenario {source.name!r}")
    chosen = DEFAULTS | source.options | given
    law, noise, agent_noise = _reward_model(source, chosen, given)
    n_agents, n_arms = source.means.shape
    graph = resolve_graph(chosen["graph"], n_agents, source.agent_labels)
    horizon = validate.whole("horizon", chosen["horizon"], most=limits.MAX_HORIZON)
    change_rounds = resolve_changes(source, chosen["changes"], chosen["change_rounds"], horizon)
    faults = checked_faults(chosen, n_agents)
    problem = Problem(
        n_agents=n_agents,
        n_arms=n_arms,
        horizon=horizon,
        sync_period=validate.whole("sync_period", chosen["sync_period"], most=2**62),
        distribution=law.name,
        noise=noise,
        alpha=validate.number("alpha", chosen["alpha"], least=0, most=1),
        warm_start=validate.flag("warm_start", chosen["warm_start"]),
        graph=graph if isinstance(graph, Graph) else graph.example(),
        changes=len(change_rounds),
        agent_noise=agent_noise,
        weights=checked_weights(chosen["weights"], n_agents, faults["liars"]),
        **faults,
    )
    shuffle, instance_seed = chosen["shuffle_arms"], chosen["instance_seed"]
    is_drawn = source.scenario is not None
    return Setting(
        source=source,
        problem=problem,
        random_graph=None if isinstance(graph, Graph) else graph,
        graph_name=str(chosen["graph"])
        if isinstance(chosen["graph"], str | PathLike)
        else "custom",
        instance_seed=None if instance_seed is None else check_seed(instance_seed, "instance_seed"),
        shuffle_arms=is_drawn if shuffle is None else validate.flag("shuffle_arms", shuffle),
        signal=validate.choice("signal", chosen["signal"], SIGNALS),
        observe_broadcast=validate.flag("observe_broadcast", chosen["observe_broadcast"]),
        obs_dtype=_observation_type(chosen["obs_dtype"], source, noise),
        draws_graph=is_drawn and "graph" not in given and source.example.graph is not None,
        law=law,
        change_rounds=change_rounds,
        draws_change_rounds=is_drawn and "change_rounds" in source.options.keys() - given.keys(),
    )


def options_like(problem: Problem) -> dict[str, Any]:
    """Options that give this problem on other means. Noise that needs a table becomes Gaussian."""
    options = {key: value for key, value in vars(problem).items() if key in DEFAULTS}
    if problem.distribution.startswith(("empirical", "scipy")):
        options["distribution"] = "gaussian"
    return options if problem.agent_noise is None else options | {"noise": problem.agent_noise}


def _make_source(given: Mapping[str, Any]) -> Source:
    kinds = [kind for kind in _SOURCE_OPTIONS if kind in given] or ["scenario"]
    if len(kinds) > 1:
        raise FMABError(f"{' and '.join(kinds)} each set the instance: give only one of them")
    kind = kinds[0]
    reader_options = {key: given[key] for key in _READER_OPTIONS if key in given}
    for key in reader_options.keys() - _SOURCE_OPTIONS[kind]:
        owners = " or ".join(owner for owner, keys in _SOURCE_OPTIONS.items() if key in keys)
        raise FMABError(f"the option {key} applies only with {owners}")
    sizes = {key: validate.whole(key, given[key]) for key in SIZES if key in given}

    if kind == "scenario":
        source = scenario_source(given.get("scenario", "model1"), sizes)
        source = replace(source, name=overridden(source.name, given))
    elif kind == "data":
        from fmab_gym.files.observations import read_observations

        source = read_observations(given["data"], **reader_options)
    elif isinstance(given["means"], str | PathLike) or hasattr(given["means"], "columns"):
        from fmab_gym.files.means import read_means

        source = read_means(given["means"], **reader_options)
    else:
        source = Source("means", check_means(given["means"]))

    for key, size in zip(SIZES, source.means.shape, strict=True):
        if sizes.get(key, size) != size:
            raise FMABError(f"{source.name} has {key}={size} and cannot be resized to {sizes[key]}")
    return source


def _reward_model(
    source: Source, chosen: Mapping[str, Any], given: Mapping[str, Any]
) -> tuple[NoiseLaw, float, Floats | None]:
    noise = chosen["noise"]
    if len(source.samples):
        if chosen["distribution"] != "empirical":
            raise FMABError("data is resampled, so it takes no distribution: leave that option out")
        if noise is None:
            raise FMABError("no cell has two observations, so the noise is unknown: give --noise")
        law = NoiseLaw("empirical", EMPIRICAL)
    else:
        law = noise_law(chosen["distribution"])
    if law.family == BERNOULLI:
        if np.any(np.not_equal(np.array(given.get("noise", 0.5), object), 0.5)):
            raise FMABError("Bernoulli rewards have the noise scale 0.5: leave out noise")
        _check_probabilities(source.segments)
        return law, 0.5, None
    return law, *checked_noise(1.0 if noise is None else noise, len(source.means))


def _observation_type(given: Any, source: Source, noise: float) -> str:
    name = "float32" if not isinstance(given, str) and given == np.float32 else given
    if validate.choice("obs_dtype", name, ("native", "float32")) == "float32":
        largest = max(noise, np.abs(source.segments).max(), np.abs(source.samples).max(initial=0))
        if largest > limits.MAX_FLOAT32_MAGNITUDE:
            raise FMABError(f"rewards of size {largest:g} do not fit obs_dtype=float32: scale them")
    return str(name)


def _check_probabilities(means: Floats) -> None:
    if means.min() < 0 or means.max() > 1:
        segment, agent, arm = np.argwhere((means < 0) | (means > 1))[0]
        raise FMABError(
            f"Bernoulli means must lie in [0, 1], but agent {agent}, arm {arm} "
            f"has {means[segment, agent, arm]:g}"
        )
