"""Runs of one setting, side by side: the state behind every env and the harness."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._jit.jit import entry_point
from fmab_gym._jit.sharing import read_back, share
from fmab_gym._utils import limits
from fmab_gym._utils.seeding import stream_key
from fmab_gym.arrays import Floats, Info, Ints, Observation
from fmab_gym.network.broadcast import Relay, Summaries, carry_broadcast, no_summaries
from fmab_gym.network.ledger import PLAYED, SEGMENT, SPOKEN, UPLOADS, new_ledger
from fmab_gym.network.state import NEVER, Network, open_network, reopen_network
from fmab_gym.network.uploads import TOTAL, pay_for_uploads
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import Instance, period_of
from fmab_gym.problem.faults import choose_liars, has_broadcast, has_own_broadcasts
from fmab_gym.simulation import dynamics
from fmab_gym.simulation.actions import ArmSubstitution, check_actions, require_held, split_reports
from fmab_gym.simulation.truth import dynamic_regret_by_agent, enter_segment, sorted_global_gaps
from fmab_gym.simulation.world import make_world, shared_runs

_INT64 = np.dtype(np.int64)
_entry_points: dict[Callable[..., Any], Callable[..., Any]] = {}


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    # Sound because this module always gives each kernel the same types.
    if function not in _entry_points:
        _entry_points[function] = entry_point(function, *arguments)
    return _entry_points[function](*arguments)


class Regret(NamedTuple):
    static: float
    by_agent: Floats  # shares of the static regret
    dynamic: float


class Simulation:
    """`n_runs` runs that advance together. Each is started, and restarted, on its own.

    `broadcasts` is false where nobody listens. With `keeps_log`, the networks list the broadcast.
    An arm that its agent does not hold is an error, unless there is a `substitution`.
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
        tables = (
            1 if problem.server else problem.n_agents
        )  # of reports: the server's, or each agent's
        copies = n_runs * (1 + by_network * -(-tables // 4) + -(-problem.changes // 4))
        limits.check_size(problem.n_agents, problem.n_arms, copies)
        self.setting, self._keeps_log = setting, keeps_log
        self._substitution = substitution
        self.world = make_world(
            setting, n_runs, period_of(problem) * (broadcasts and not by_network)
        )
        self.instances: dict[int, Instance] = {}
        self.networks: dict[int, Network] = {}
        self._reported, self._heard = (
            no_summaries(n_runs * by_network, rows * problem.n_agents, problem.n_arms)
            for rows in (tables, 1)
        )
        self._first_arrivals = np.zeros((n_runs * by_network, problem.n_agents), np.int64)
        self._by_network, self._is_on_demand = by_network, broadcasts and not period_of(problem)
        self._shows_broadcast = broadcasts and setting.shows_broadcast
        self._actions = np.zeros((n_runs, problem.n_agents), np.int64)
        self._share()

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("worlds", "runs", "relays")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._share()

    def _share(self) -> None:
        self.worlds = [self.world.of_run(run) for run in range(len(self._actions))]
        self.runs = shared_runs(self.worlds)
        self.relays: dict[int, Relay] = {}
        for run, network in self.networks.items():
            self._connect(
                run, reopen_network(network, self.worlds[run].present, self.worlds[run].ledger)
            )

    def _connect(self, run: int, network: Network) -> None:
        world, period = self.worlds[run], period_of(self.setting.problem)
        own, spoken = (world.counts, world.means), (world.broadcast_counts, world.broadcast_means)
        reported = Summaries(*(part[run] for part in self._reported))
        first_arrivals = self._first_arrivals[run]
        self.networks[run] = network
        facts = world.clock, world.reports, world.held
        self.relays[run] = share(
            Relay(network, period, *facts, own, spoken, reported, self.heard(run), first_arrivals)
        )

    def start(self, seed: int, run: int = 0) -> Instance:
        """Begin a run on the seed's instance, rewards and faults."""
        instance = self.instances[run] = self.setting.instance(seed)
        world, problem = self.worlds[run], instance.problem
        world.arm_order[:], world.is_honest[:] = instance.arm_order, ~choose_liars(problem, seed)
        if problem.arm_sets is not None:
            world.held[:], world.holders[:] = problem.arm_sets, problem.holders
        enter_segment(world, instance, 0)
        self.rewind(seed, run)
        return instance

    def rewind(self, seed: int, run: int = 0) -> None:
        """Go to before the first round, on the means that the world now has."""
        world, problem = self.worlds[run], self.instances[run].problem
        world.ledger[:] = new_ledger()
        world.attendance_keys[:] = stream_key(seed, "absence"), stream_key(seed, "activity")
        _call(dynamics.start_run, self.runs, run, stream_key(seed, "rewards"))
        if self._by_network:
            self._share_warm_start(run)
            kind = "server" if problem.server else "neighbours"
            network = open_network(
                problem, kind, seed, world.present, world.ledger, None, self._keeps_log
            )
            self._connect(run, network)

    def _share_warm_start(self, run: int) -> None:
        """Give the server every agent's warm start or, with no server, each agent its own.

        With no warm start, nobody has been heard yet.
        """
        world, problem = self.worlds[run], self.setting.problem
        reported, heard = (
            Summaries(*(part[run] for part in kept)) for kept in (self._reported, self._heard)
        )
        own = slice(None, None, 1 if problem.server else problem.n_agents + 1)
        heard.rounds[:] = heard.arrivals[:] = reported.arrivals[:] = 0
        reported.rounds[:] = NEVER
        reported.rounds[own] = 0 if problem.warm_start else NEVER
        self._first_arrivals[run] = 0 if problem.warm_start else limits.MAX_HORIZON + 1
        reported.counts[own], reported.means[own] = world.counts, world.means
        if problem.server:
            heard.counts[:], heard.means[:] = world.broadcast_counts, world.broadcast_means
        else:
            heard.counts[:], heard.means[:] = world.counts, world.means
        heard.sizes[:] = problem.n_agents if problem.server else 1
        if self._is_on_demand and not problem.warm_start:
            heard.sizes[:] = 0

    def step(self, actions: Any) -> float:
        """Play one round of a lone run and return its signal. Bad actions change nothing."""
        return self._step(actions, self._actions.shape[1:])

    def step_all(self, actions: Any) -> None:
        """Play one round of every run. Bad actions change nothing."""
        self._step(actions, self._actions.shape)

    def _step(self, actions: Any, shape: tuple[int, ...]) -> float:
        problem, world, reports = self.setting.problem, self.world, None
        if self._is_on_demand:
            actions, reports = split_reports(actions, shape)
        if not (type(actions) is np.ndarray and actions.dtype == _INT64 and actions.shape == shape):
            actions = check_actions(actions, shape, problem.n_arms, world.least_action)
        self._actions[...] = actions
        signal: float = _call(dynamics.step_runs, self.runs, self._actions)
        if signal != signal:  # NaN means that an arm is not allowed, and that nothing was played.
            if self._substitution is None:
                self.refuse(actions)
            else:
                check_actions(actions, shape, problem.n_arms, world.least_action)
                self._actions[...] = self._substitution(self._actions, world.held, world.active)
                signal = _call(dynamics.step_runs, self.runs, self._actions)
        if reports is not None:
            world.reports[...] = reports
        for run, relay in self.relays.items():
            _call(carry_broadcast, relay)
            if problem.upload_cost:
                _call(
                    pay_for_uploads,
                    self.networks[run],
                    problem.upload_cost,
                    world.clock[run, PLAYED],
                    world.signals[run],
                )
                signal = float(world.signals.cumsum()[-1])
        for run in self.instances if problem.changes else ():
            self.change_if_due(run)
        return signal

    def refuse(self, arms: Ints) -> None:
        """Raise the error that names the first arm which is not allowed."""
        world, n_arms = self.world, self.setting.problem.n_arms
        check_actions(arms, arms.shape, n_arms, world.least_action)
        require_held(arms.reshape(world.active.shape), world.held, world.active)

    def repeat_silently(self, until: int) -> None:
        """Repeat a lone run's last actions in closed form, until that many rounds are played."""
        while (played := int(self.rounds[0])) < until:
            rounds = min(until, self.next_change()) - played
            _call(dynamics.repeat_silently, self.runs, self._actions[0], rounds)
            self.change_if_due()

    def next_change(self, run: int = 0) -> int:
        """After how many rounds the means next change; past any horizon if they never do."""
        rounds, segment = self.instances[run].change_rounds, self.worlds[run].clock[SEGMENT]
        return int(rounds[segment]) if segment < len(rounds) else limits.MAX_HORIZON + 1

    def change_if_due(self, run: int = 0) -> None:
        world = self.worlds[run]
        if world.clock[PLAYED] == self.next_change(run):
            enter_segment(world, self.instances[run], world.clock[SEGMENT] + 1)

    @property
    def rounds(self) -> Ints:
        """The rounds played so far in each run."""
        return self.world.clock[:, PLAYED]

    def heard(self, run: int = 0) -> Summaries:
        """Each agent's newest broadcast, not copied. One row may stand for all."""
        if self._by_network:
            return Summaries(*(part[run] for part in self._heard))
        world = self.worlds[run]
        spoken = world.clock[SPOKEN : SPOKEN + 1]
        rows, sizes = (
            (world.broadcast_counts[None], world.broadcast_means[None]),
            [len(world.counts)],
        )
        return Summaries(*rows, spoken, spoken, np.array(sizes))

    def observe(self, run: int = 0) -> tuple[Observation, Info]:
        """One run's observation and info, in new arrays."""
        played, spoken, _ = self.world.clock[run].tolist()
        fresh = played == spoken and (played > 0 or self.world.warm_start)
        return self._observe(run, spoken, fresh)

    def observe_all(self) -> tuple[Observation, Info]:
        """The same for every run, along a new first axis."""
        played, spoken, _ = self.world.clock.T
        fresh = (played == spoken) & ((played > 0) | self.world.warm_start)
        return self._observe(slice(None), spoken.copy(), fresh)

    def _observe(self, runs: int | slice, spoken: Any, fresh: Any) -> tuple[Observation, Info]:
        world, problem = self.world, self.setting.problem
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
            idle = np.ones((*world.active[runs].shape, -world.least_action), np.int8)
            observation["action_mask"] = np.concatenate([world.held[runs], idle], axis=-1)
        counts, means = world.broadcast_counts[runs].copy(), world.broadcast_means[runs].copy()
        if self._shows_broadcast and self._by_network:
            observation["broadcast_counts"] = self._heard.counts[runs].copy()
            observation["broadcast_means"] = self._heard.means[runs].copy()
            observation["broadcast_round"] = self._heard.rounds[runs].copy()
            if self._is_on_demand:
                observation["broadcast_heard"] = self._heard.sizes[runs].copy()
        elif self._shows_broadcast:
            n_agents = problem.n_agents
            observation["broadcast_counts"] = counts[..., None, :].repeat(n_agents, -2)
            observation["broadcast_means"] = means[..., None, :].repeat(n_agents, -2)
            observation["broadcast_round"] = np.asarray(spoken)[..., None].repeat(n_agents, -1)
        broadcast = {"counts": counts, "means": means, "round": spoken, "fresh": fresh}
        return observation, {"broadcast": broadcast} if problem.server else {}

    def broadcast_of(self, agent: int) -> Info:
        """The newest broadcast that has reached an agent of a lone run."""
        counts, means, rounds, arrivals, _ = (part[agent % len(part)] for part in self.heard())
        played = self.rounds[0]
        fresh = bool(arrivals == played and (played > 0 or self.world.warm_start))
        return {
            "counts": counts.copy(),
            "means": means.copy(),
            "round": int(rounds),
            "fresh": fresh,
        }

    def regret(self, run: int = 0) -> Regret:
        by_agent = np.empty(self.setting.problem.n_agents)
        static, dynamic = _call(dynamics.tally_regret, self.runs, run, by_agent)
        return Regret(static, by_agent, dynamic)

    def totals(self, run: int = 0) -> dict[str, float]:
        """Return the team's regrets and uploads, which the last info of an episode has."""
        regret = self.regret(run)
        return self._totals(regret.static, regret.dynamic, int(self.worlds[run].ledger[UPLOADS]))

    def totals_by_agent(self, run: int = 0) -> list[dict[str, float]]:
        """Return each agent's share of `totals`."""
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
        problem = self.setting.problem
        total = dynamic + problem.upload_cost * uploads
        totals = {"regret": static, "uploads": uploads, "total_regret": total}
        if problem.changes:
            totals["dynamic_regret"] = dynamic
        return totals

    def global_gaps(self, run: int = 0) -> Floats:
        return sorted_global_gaps(self.worlds[run], self.instances[run])

    def labels(self, run: int = 0) -> tuple[list[str], list[str]]:
        """The agents' and the arms' labels, or their numbers where the source has none."""
        source, problem = self.setting.source, self.setting.problem
        agents = list(source.agent_labels or map(str, range(problem.n_agents)))
        if source.arm_labels is None:
            return agents, [str(arm) for arm in range(problem.n_arms)]
        return agents, [source.arm_labels[column] for column in self.world.arm_order[run]]
