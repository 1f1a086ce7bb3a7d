"""Runs of one setting, side by side: the state behind every environment and the harness.

A `Simulation` owns the arrays of a `World`, starts runs on them, calls the compiled dynamics, and
copies observations out. One episode of a single environment comes down to this:

    simulation = Simulation(setting)
    simulation.start(seed)
    for _ in range(setting.problem.horizon):
        obs, info = simulation.observe()
        reward = simulation.step(policy.act(obs, info))
    simulation.regret()

The broadcast is either *direct*, which means that the dynamics compute one summary for all agents,
or it goes over a network. In that case each run also has a `Network` and a `Relay`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._jit.jit import entry_point
from fmab_gym._jit.sharing import read_back, share
from fmab_gym._utils import limits
from fmab_gym._utils.seeding import stream_key
from fmab_gym.arrays import Floats, Info, Ints, Observation
from fmab_gym.network.broadcast import carry_broadcast, n_report_tables, new_report_tables
from fmab_gym.network.ledger import PLAYED, SEGMENT, SPOKEN, UPLOADS, new_ledger
from fmab_gym.network.relay import Relay, Summaries, no_summaries
from fmab_gym.network.state import NEVER, Network, open_network, reopen_network
from fmab_gym.network.uploads import TOTAL, pay_for_uploads
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import IDLE, Instance, Problem, period_of
from fmab_gym.problem.faults import choose_liars, has_broadcast, has_own_broadcasts
from fmab_gym.simulation import dynamics
from fmab_gym.simulation.actions import ArmSubstitution, check_actions, require_held, split_reports
from fmab_gym.simulation.truth import dynamic_regret_by_agent, enter_segment, sorted_global_gaps
from fmab_gym.simulation.world import ABSENCE_KEY, ACTIVITY_KEY, make_world, shared_runs

_INT64 = np.dtype(np.int64)
_BEYOND_ANY_HORIZON = limits.MAX_HORIZON + 1
# These attributes refer to other attributes' memory, so a copy must rebuild them.
_VIEWS = ("worlds", "runs", "relays")

_entry_points: dict[Callable[..., Any], Callable[..., Any]] = {}


def _call_kernel(kernel: Callable[..., Any], *arguments: Any) -> Any:
    """Call a kernel's machine code directly, which skips numba's slow check of the types.

    This is safe only because this module always gives a kernel arguments of the same types.
    """
    if kernel not in _entry_points:
        _entry_points[kernel] = entry_point(kernel, *arguments)
    return _entry_points[kernel](*arguments)


def _check_memory(problem: Problem, n_runs: int, by_network: bool) -> None:
    """Raise if these runs are past the limits of size, or would not fit in memory."""
    # A table of reports, or a further segment of means, counts as a quarter of a plain world.
    worlds_per_run = 1 + math.ceil(problem.changes / 4)
    if by_network:
        worlds_per_run += math.ceil(n_report_tables(problem) / 4)
    limits.check_size(problem.n_agents, problem.n_arms, copies=n_runs * worlds_per_run)


class Regret(NamedTuple):
    """A run's regret so far.

    Attributes:
        static: The team's regret against each agent's best fixed arm.
        by_agent: Each agent's share of the static regret.
        dynamic: The team's regret against the best arm of each round.
    """

    static: float
    by_agent: Floats
    dynamic: float


class Simulation:
    """Runs of one setting that advance together. Each is started, and restarted, on its own.

    Args:
        setting: The checked options of the environment.
        n_runs: The number of runs.
        broadcasts: Whether to carry the broadcast. Pass False where no policy listens to it.
        keeps_log: Whether to send the broadcast over networks that log its messages, for a trace.
        substitution: What replaces an arm that its agent does not hold. Without one, such an arm
            is an error.

    Attributes:
        setting: The checked options of the environment.
        world: The state of all the runs, with a first axis for the run.
        worlds: Each run's view of that state.
        runs: The same views, in the form that kernels take.
        instances: The instance of each run that has been started.
        networks: The network of each such run. It is empty unless the broadcast needs one.
        relays: The state of the broadcast on each of those networks.
    """

    def __init__(
        self,
        setting: Setting,
        n_runs: int = 1,
        broadcasts: bool = True,
        keeps_log: bool = False,
        substitution: ArmSubstitution | None = None,
    ) -> None:
        problem = setting.problem
        broadcasts = broadcasts and has_broadcast(problem)
        by_network = broadcasts and (keeps_log or has_own_broadcasts(problem))
        _check_memory(problem, n_runs, by_network)

        self.setting = setting
        self._keeps_log = keeps_log
        self._substitution = substitution
        self._by_network = by_network
        self._is_on_demand = broadcasts and not period_of(problem)
        self._shows_broadcast = broadcasts and setting.shows_broadcast

        direct_period = period_of(problem) if broadcasts and not by_network else 0
        self.world = make_world(setting, n_runs, direct_period)
        self.instances: dict[int, Instance] = {}
        self._actions = np.zeros((n_runs, problem.n_agents), np.int64)

        # These hold the arrays of every run's `Relay`.
        n_relays = n_runs if by_network else 0
        self._reported = new_report_tables(problem, n_relays)
        self._heard = no_summaries(n_relays, problem.n_agents, problem.n_arms)
        self._first_arrivals = np.zeros((n_relays, problem.n_agents), np.int64)
        self.networks: dict[int, Network] = {}

        self._make_views()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _VIEWS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_views()

    def _make_views(self) -> None:
        """Build the attributes in `_VIEWS`, and point any copied networks at the new arrays."""
        n_runs = len(self._actions)
        self.worlds = [self.world.of_run(run) for run in range(n_runs)]
        self.runs = shared_runs(self.worlds)
        self.relays: dict[int, Relay] = {}
        for run, network in self.networks.items():
            world = self.worlds[run]
            self._connect(run, reopen_network(network, world.present, world.ledger))

    def _connect(self, run: int, network: Network) -> None:
        """Give a run this network, and a relay that carries its broadcast over it."""
        world = self.worlds[run]
        relay = Relay(
            network=network,
            period=period_of(self.setting.problem),
            clock=world.clock,
            reports=world.reports,
            held=world.held,
            counts=world.counts,
            means=world.means,
            broadcast_counts=world.broadcast_counts,
            broadcast_means=world.broadcast_means,
            reported=self._reported.of_run(run),
            heard=self._heard.of_run(run),
            first_arrivals=self._first_arrivals[run],
        )
        self.networks[run] = network
        self.relays[run] = share(relay)

    def start(self, seed: int, run: int = 0) -> Instance:
        """Begin a run on this seed's instance, rewards and faults, and return the instance."""
        instance = self.setting.instance(seed)
        self.instances[run] = instance
        problem = instance.problem

        world = self.worlds[run]
        world.arm_order[:] = instance.arm_order
        world.is_honest[:] = ~choose_liars(problem, seed)
        if problem.arm_sets is not None:
            world.held[:] = problem.arm_sets
            world.holders[:] = problem.holders
        enter_segment(world, instance, segment=0)

        self.rewind(seed, run)
        return instance

    def rewind(self, seed: int, run: int = 0) -> None:
        """Put a run before its first round, keeping the true means that its world now has."""
        world = self.worlds[run]
        problem = self.instances[run].problem
        world.ledger[:] = new_ledger()
        world.attendance_keys[ABSENCE_KEY] = stream_key(seed, "absence")
        world.attendance_keys[ACTIVITY_KEY] = stream_key(seed, "activity")
        _call_kernel(dynamics.start_run, self.runs, run, stream_key(seed, "rewards"))

        if self._by_network:
            self._reset_reports(run)
            self._reset_heard(run)
            communication = "server" if problem.server else "neighbours"
            network = open_network(
                problem, communication, seed, world.present, world.ledger, keeps_log=self._keeps_log
            )
            self._connect(run, network)

    def _reset_reports(self, run: int) -> None:
        """Give the server every agent's warm start or, with no server, give each agent its own.

        With no warm start, nobody has been heard from yet.
        """
        world = self.worlds[run]
        problem = self.setting.problem
        # With no server there is a table for each agent, whose own row is `agent * N + agent`.
        stride = 1 if problem.server else problem.n_agents + 1

        reported = self._reported.of_run(run)
        reported.counts[::stride] = world.counts
        reported.means[::stride] = world.means
        reported.arrivals[:] = 0
        reported.rounds[:] = NEVER
        if problem.warm_start:
            reported.rounds[::stride] = 0
        self._first_arrivals[run] = 0 if problem.warm_start else _BEYOND_ANY_HORIZON

    def _reset_heard(self, run: int) -> None:
        """Give each agent the warm start's broadcast or, with no server, its own warm start."""
        world = self.worlds[run]
        problem = self.setting.problem
        heard = self._heard.of_run(run)
        heard.rounds[:] = 0
        heard.arrivals[:] = 0
        if problem.server:
            heard.counts[:] = world.broadcast_counts
            heard.means[:] = world.broadcast_means
            heard.sizes[:] = problem.n_agents
        else:
            heard.counts[:] = world.counts
            heard.means[:] = world.means
            heard.sizes[:] = 1
        if self._is_on_demand and not problem.warm_start:
            heard.sizes[:] = 0

    def step(self, actions: Any) -> float:
        """Play one round of the only run and return its signal. Bad actions change nothing."""
        return self._step(actions, self._actions.shape[1:])

    def step_all(self, actions: Any) -> None:
        """Play one round of every run. Bad actions change nothing."""
        self._step(actions, self._actions.shape)

    def _step(self, actions: Any, shape: tuple[int, ...]) -> float:
        """Play one round of every run, and return the sum of the signals. `shape` is the arms'."""
        problem = self.setting.problem
        reports = None
        if self._is_on_demand:
            actions, reports = split_reports(actions, shape)

        # The full check is slow, so a well-formed array is left for the kernel to check.
        is_well_formed = (
            type(actions) is np.ndarray and actions.dtype == _INT64 and actions.shape == shape
        )
        if not is_well_formed:
            actions = check_actions(actions, shape, problem.n_arms, self.world.least_action)
        self._actions[...] = actions
        signal: float = _call_kernel(dynamics.step_runs, self.runs, self._actions)
        if math.isnan(signal):  # An arm is not allowed, and nothing was played.
            signal = self._substitute_or_refuse(actions)

        if reports is not None:
            self.world.reports[...] = reports
        if self.relays:
            for relay in self.relays.values():
                _call_kernel(carry_broadcast, relay)
            if problem.upload_cost:
                signal = self._pay_for_uploads()

        if problem.changes:
            for run in self.instances:
                self.change_if_due(run)
        return signal

    def _substitute_or_refuse(self, arms: Ints) -> float:
        """Play a refused round with held arms substituted and return its signal, or else raise."""
        if self._substitution is None:
            self.refuse(arms)
            # Every arm is allowed after all, so the round was played and its signal is NaN.
            return math.nan

        world = self.world
        check_actions(arms, arms.shape, self.setting.problem.n_arms, world.least_action)
        self._actions[...] = self._substitution(self._actions, world.held, world.active)
        signal: float = _call_kernel(dynamics.step_runs, self.runs, self._actions)
        return signal

    def _pay_for_uploads(self) -> float:
        """Charge this round's uploads on the networks to the signals, and return their new sum."""
        world = self.world
        cost = self.setting.problem.upload_cost
        for run, network in self.networks.items():
            round_ = world.clock[run, PLAYED]
            _call_kernel(pay_for_uploads, network, cost, round_, world.signals[run])
        # Unlike `sum`, `cumsum` adds in order, and so rounds as the kernel's total does.
        return float(world.signals.cumsum()[-1])

    def refuse(self, arms: Ints) -> None:
        """Raise the `ActionError` that names the first arm which is not allowed."""
        world = self.world
        check_actions(arms, arms.shape, self.setting.problem.n_arms, world.least_action)
        require_held(arms.reshape(world.active.shape), world.held, world.active)

    def repeat_silently(self, until: int) -> None:
        """Repeat the only run's last actions in closed form, until that many rounds are played."""
        while (played := int(self.rounds[0])) < until:
            rounds = min(until, self.next_change()) - played
            _call_kernel(dynamics.repeat_silently, self.runs, self._actions[0], rounds)
            self.change_if_due()

    def next_change(self, run: int = 0) -> int:
        """Return the round after which the means next change, or one beyond any horizon."""
        change_rounds = self.instances[run].change_rounds
        segment = self.worlds[run].clock[SEGMENT]
        if segment < len(change_rounds):
            return int(change_rounds[segment])
        return _BEYOND_ANY_HORIZON

    def change_if_due(self, run: int = 0) -> None:
        """Move a run on to its next means, if they change after the round just played."""
        world = self.worlds[run]
        if world.clock[PLAYED] == self.next_change(run):
            enter_segment(world, self.instances[run], world.clock[SEGMENT] + 1)

    @property
    def rounds(self) -> Ints:
        """The rounds played so far in each run."""
        return self.world.clock[:, PLAYED]

    def heard(self, run: int = 0) -> Summaries:
        """Return views of each agent's newest broadcast. A direct one has a single row for all."""
        if self._by_network:
            return self._heard.of_run(run)

        world = self.worlds[run]
        broadcast_round = world.clock[SPOKEN : SPOKEN + 1]
        return Summaries(
            counts=world.broadcast_counts[None],
            means=world.broadcast_means[None],
            rounds=broadcast_round,
            arrivals=broadcast_round,
            sizes=np.array([len(world.counts)]),
        )

    def observe(self, run: int = 0) -> tuple[Observation, Info]:
        """Return one run's observation and info, in new arrays."""
        played, broadcast_round, _ = self.world.clock[run].tolist()
        is_fresh = played == broadcast_round and (played > 0 or self.world.warm_start)
        return self._observe(run, broadcast_round, is_fresh)

    def observe_all(self) -> tuple[Observation, Info]:
        """Return every run's observation and info, in new arrays with a first axis for the run."""
        played, broadcast_round, _ = self.world.clock.T
        is_fresh = (played == broadcast_round) & ((played > 0) | self.world.warm_start)
        return self._observe(slice(None), broadcast_round.copy(), is_fresh)

    def _observe(
        self, runs: int | slice, broadcast_round: Any, is_fresh: Any
    ) -> tuple[Observation, Info]:
        """Return the observation and info of one run or of a slice of runs.

        The last two arguments describe the server's last broadcast. They are numbers for one run,
        and arrays for a slice.
        """
        world = self.world
        problem = self.setting.problem
        observation: Observation = {
            "counts": world.counts[runs].copy(),
            "last_arm": world.last_arm[runs].copy(),
            "last_reward": world.last_reward[runs].copy(),
            "means": world.means[runs].copy(),
            "time": world.time[runs].copy(),
        }
        if problem.absence:
            observation["present"] = world.present[runs].astype(np.int64)
        if problem.activity < 1:
            observation["active"] = world.active[runs].astype(np.int64)
        if world.has_arm_sets:
            # Where IDLE is allowed, it is one more action after the arms.
            n_idle_actions = 1 if world.least_action == IDLE else 0
            idle = np.ones((*world.active[runs].shape, n_idle_actions), np.int8)
            observation["action_mask"] = np.concatenate([world.held[runs], idle], axis=-1)

        counts = world.broadcast_counts[runs].copy()
        means = world.broadcast_means[runs].copy()
        if self._shows_broadcast and self._by_network:
            observation["broadcast_counts"] = self._heard.counts[runs].copy()
            observation["broadcast_means"] = self._heard.means[runs].copy()
            observation["broadcast_round"] = self._heard.rounds[runs].copy()
            if self._is_on_demand:
                observation["broadcast_heard"] = self._heard.sizes[runs].copy()
        elif self._shows_broadcast:
            # Every agent gets the same row.
            n_agents = problem.n_agents
            rounds = np.asarray(broadcast_round)
            observation["broadcast_counts"] = counts[..., None, :].repeat(n_agents, axis=-2)
            observation["broadcast_means"] = means[..., None, :].repeat(n_agents, axis=-2)
            observation["broadcast_round"] = rounds[..., None].repeat(n_agents, axis=-1)

        if not problem.server:
            return observation, {}
        broadcast = {"counts": counts, "means": means, "round": broadcast_round, "fresh": is_fresh}
        return observation, {"broadcast": broadcast}

    def broadcast_of(self, agent: int) -> Info:
        """Return the newest broadcast that has reached an agent of the only run."""
        heard = self.heard()
        row = agent if self._by_network else 0
        played = self.rounds[0]
        is_fresh = heard.arrivals[row] == played and (played > 0 or self.world.warm_start)
        return {
            "counts": heard.counts[row].copy(),
            "means": heard.means[row].copy(),
            "round": int(heard.rounds[row]),
            "fresh": bool(is_fresh),
        }

    def regret(self, run: int = 0) -> Regret:
        """Return a run's regret so far."""
        by_agent = np.empty(self.setting.problem.n_agents)
        static, dynamic = _call_kernel(dynamics.tally_regret, self.runs, run, by_agent)
        return Regret(static, by_agent, dynamic)

    def totals(self, run: int = 0) -> dict[str, float]:
        """Return the team's regrets and uploads, which the last info of an episode has."""
        regret = self.regret(run)
        uploads = int(self.worlds[run].ledger[UPLOADS])
        return self._totals(regret.static, regret.dynamic, uploads)

    def totals_by_agent(self, run: int = 0) -> list[dict[str, float]]:
        """Return each agent's share of the team's regrets and uploads."""
        world = self.worlds[run]
        n_agents = self.setting.problem.n_agents
        if self._by_network:
            uploads = read_back(self.networks[run]).uploads[:, TOTAL].tolist()
        else:  # All agents take part in every broadcast.
            uploads = [int(world.ledger[UPLOADS]) // n_agents] * n_agents
        static = self.regret(run).by_agent.tolist()
        dynamic = dynamic_regret_by_agent(world).tolist()
        return [self._totals(*shares) for shares in zip(static, dynamic, uploads, strict=True)]

    def _totals(self, static: float, dynamic: float, uploads: int) -> dict[str, float]:
        """Return the entries of an episode's last info, given its regrets and uploads."""
        problem = self.setting.problem
        total_regret = dynamic + problem.upload_cost * uploads
        totals = {"regret": static, "uploads": uploads, "total_regret": total_regret}
        if problem.changes:
            totals["dynamic_regret"] = dynamic
        return totals

    def global_gaps(self, run: int = 0) -> Floats:
        """Return the gaps of a run's global means in its first round, smallest first."""
        return sorted_global_gaps(self.worlds[run], self.instances[run])

    def labels(self, run: int = 0) -> tuple[list[str], list[str]]:
        """Return the agents' and the arms' labels, or their numbers where the source has none."""
        source = self.setting.source
        problem = self.setting.problem
        if source.agent_labels:
            agents = list(source.agent_labels)
        else:
            agents = [str(agent) for agent in range(problem.n_agents)]
        if source.arm_labels is None:
            arms = [str(arm) for arm in range(problem.n_arms)]
        else:
            arms = [source.arm_labels[column] for column in self.world.arm_order[run]]
        return agents, arms
