"""Runs of one setting, side by side: the state behind every env and the harness."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fmab_gym.arrays import Floats, Info, Ints, Observation
from fmab_gym.compiled.jit import entry_point
from fmab_gym.core import dynamics
from fmab_gym.core.actions import check_actions
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import Instance, gaps_below_best, objective_means
from fmab_gym.support import limits
from fmab_gym.support.seeding import stream_key

_INT64 = np.dtype(np.int64)
_entry_points: dict[Callable[..., Any], Callable[..., Any]] = {}


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    # Sound because this module always gives each kernel the same types.
    if function not in _entry_points:
        _entry_points[function] = entry_point(function, *arguments)
    return _entry_points[function](*arguments)


class Simulation:
    """`n_runs` runs that advance together. Each is started, and restarted, on its own."""

    def __init__(self, setting: Setting, n_runs: int = 1) -> None:
        problem = setting.problem
        limits.check_size(problem.n_agents, problem.n_arms, copies=n_runs)
        cells = (n_runs, problem.n_agents, problem.n_arms)
        agents, arms = cells[:2], cells[::2]
        self.setting = setting
        self.world = dynamics.World(
            distribution=dynamics.DISTRIBUTIONS.index(problem.distribution),
            noise=problem.noise,
            sync_period=problem.sync_period,
            warm_start=problem.warm_start,
            signal=dynamics.SIGNALS.index(setting.signal),
            samples=setting.source.samples,
            sample_starts=setting.source.sample_starts,
            arm_order=np.tile(np.arange(problem.n_arms), (n_runs, 1)),
            local_means=np.zeros(cells),
            gaps=np.zeros(cells),
            best_means=np.zeros(agents),
            keys=np.zeros(cells, np.int64),
            clock=np.zeros((n_runs, 2), np.int64),
            counts=np.zeros(cells, np.int64),
            means=np.zeros(cells),
            last_arm=np.zeros(agents, np.int64),
            last_reward=np.zeros(agents),
            time=np.zeros(agents, np.int64),
            signals=np.zeros(agents),
            broadcast_counts=np.zeros(arms, np.int64),
            broadcast_means=np.zeros(arms),
            pulled=np.zeros(arms, np.bool_),
        )
        self._actions = np.zeros(agents, np.int64)

    def start(self, seed: int, run: int = 0, instance: Instance | None = None) -> Instance:
        """Begin a run on the seed's rewards, and on the seed's instance unless one is given."""
        instance = instance or self.setting.instance(seed)
        world = self.world
        objective = objective_means(instance.local_means, instance.problem.alpha)
        world.arm_order[run] = instance.arm_order
        world.local_means[run] = instance.local_means
        world.best_means[run] = objective.max(axis=1)
        world.gaps[run] = gaps_below_best(objective, instance.local_means)
        _call(dynamics.start_run, world, run, stream_key(seed, "rewards"))
        return instance

    def step(self, actions: Any) -> float:
        """Play one round of a lone run and return its signal. Bad actions change nothing."""
        return self._step(actions, self._actions.shape[1:])

    def step_all(self, actions: Any) -> None:
        """Play one round of every run. Bad actions change nothing."""
        self._step(actions, self._actions.shape)

    def _step(self, actions: Any, shape: tuple[int, ...]) -> float:
        if not (type(actions) is np.ndarray and actions.dtype == _INT64 and actions.shape == shape):
            actions = check_actions(actions, shape, self.setting.problem.n_arms)
        self._actions[...] = actions
        signal: float = _call(dynamics.step_runs, self.world, self._actions)
        if signal != signal:
            check_actions(actions, shape, self.setting.problem.n_arms)
        return signal

    @property
    def rounds(self) -> Ints:
        """The rounds played so far in each run."""
        return self.world.clock[:, dynamics.ROUND]

    def observe(self, run: int = 0) -> tuple[Observation, Info]:
        """One run's observation and info, in new arrays."""
        played, spoken = self.world.clock[run].tolist()
        fresh = played == spoken and (played > 0 or self.world.warm_start)
        return self._observe(run, spoken, fresh)

    def observe_all(self) -> tuple[Observation, Info]:
        """The same for every run, along a new first axis."""
        played, spoken = self.world.clock.T
        fresh = (played == spoken) & ((played > 0) | self.world.warm_start)
        return self._observe(slice(None), spoken.copy(), fresh)

    def _observe(self, runs: int | slice, spoken: Any, fresh: Any) -> tuple[Observation, Info]:
        world = self.world
        observation = {
            "counts": world.counts[runs].copy(),
            "last_arm": world.last_arm[runs].copy(),
            "last_reward": world.last_reward[runs].copy(),
            "means": world.means[runs].copy(),
            "time": world.time[runs].copy(),
        }
        counts, means = world.broadcast_counts[runs].copy(), world.broadcast_means[runs].copy()
        if self.setting.observe_broadcast:
            n_agents = self.setting.problem.n_agents
            observation["broadcast_counts"] = counts[..., None, :].repeat(n_agents, -2)
            observation["broadcast_means"] = means[..., None, :].repeat(n_agents, -2)
            observation["broadcast_round"] = np.asarray(spoken)[..., None].repeat(n_agents, -1)
        broadcast = {"counts": counts, "means": means, "round": spoken, "fresh": fresh}
        return observation, {"broadcast": broadcast}

    def regret(self, run: int = 0) -> tuple[float, Floats]:
        """A run's regret so far, and each agent's share of it."""
        by_agent = np.empty(self.setting.problem.n_agents)
        return _call(dynamics.tally_regret, self.world, run, by_agent), by_agent

    def labels(self, run: int = 0) -> tuple[list[str], list[str]]:
        """The agents' and the arms' labels, or their numbers where the source has none."""
        source, problem = self.setting.source, self.setting.problem
        agents = list(source.agent_labels or map(str, range(problem.n_agents)))
        if source.arm_labels is None:
            return agents, [str(arm) for arm in range(problem.n_arms)]
        return agents, [source.arm_labels[column] for column in self.world.arm_order[run]]


def copy_broadcast(broadcast: Info) -> Info:
    return broadcast | {"counts": broadcast["counts"].copy(), "means": broadcast["means"].copy()}
