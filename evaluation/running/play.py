"""Playing a policy's runs in this process, by the fastest loop that it allows."""

import copy
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from numba.core.errors import NumbaError

from evaluation.records import MEASURES, Run, checkpoints
from evaluation.running.kernel_loop import BAD_ACTION, loop_for
from fmab_gym.arrays import Floats, Ints, read_only
from fmab_gym.core.actions import check_actions
from fmab_gym.core.simulation import Simulation
from fmab_gym.network.channel import broadcast_cost
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import global_gaps
from fmab_gym.support.errors import FMABError, describe
from policies.base import Policy, require_reset
from policies.batched import BatchedPolicy
from policies.compiled import CompiledPolicy

Tick = Callable[[float], None]  # told how many runs' worth of rounds were just played; may raise

# The compiled loop returns this often, so that Ctrl-C is heard and progress is shown.
_SECONDS_PER_CALL = 0.1
_CELL_ROUNDS_IN_FIRST_CALL = 4 * 10**6


class Abandoned(BaseException):
    """Raised by a `Tick` to stop a run whose result nobody wants any more."""


class _OutOfTime(BaseException):
    """Raised by a `Tick` to end a run early and keep what it has."""


class PolicyError(FMABError):
    """A policy raised, or chose an invalid arm, during a run."""


def runs_compiled(policy: Policy) -> bool:
    return isinstance(policy, CompiledPolicy) and type(policy).act is CompiledPolicy.act


def play_runs(
    label: str, policy: Policy, setting: Setting, rounds: Ints, seeds: Sequence[int], tick: Tick
) -> list[Run]:
    """Play one run per seed, each on a fresh copy of the policy, keeping the curve at `rounds`."""
    if isinstance(policy, BatchedPolicy):
        return _play(
            _batched_loop, label, policy, Simulation(setting, len(seeds)), seeds, rounds, tick
        )
    loop = compiled_loop if runs_compiled(policy) else _python_loop
    simulation = Simulation(setting)
    return [
        run
        for seed in seeds
        for run in _play(loop, label, policy, simulation, [seed], rounds, tick)
    ]


def play_until(
    seconds: float, label: str, policy: Policy, setting: Setting, seed: int
) -> tuple[Run, float]:
    """One run, with its curve cut where the time ran out, and the time taken, compiling apart."""
    ticks: list[float] = []

    def tick(_: float) -> None:
        ticks[1:] = [time.monotonic()]  # the first, and the latest
        if ticks[-1] - ticks[0] > seconds:
            raise _OutOfTime

    (run,) = play_runs(label, policy, setting, checkpoints(setting.problem.horizon), [seed], tick)
    return run._replace(curve=run.curve[~np.isnan(run.curve[:, 0])]), ticks[-1] - ticks[0]


def _play(
    loop: Callable[..., None],
    label: str,
    policy: Policy,
    simulation: Simulation,
    seeds: Sequence[int],
    rounds: Ints,
    tick: Tick,
) -> list[Run]:
    problems = [simulation.start(seed, run).problem for run, seed in enumerate(seeds)]
    curves = np.zeros((len(seeds), len(rounds), len(MEASURES)))
    curves[:, :, 0] = np.nan  # until reached
    in_reset = True
    try:
        policy = copy.deepcopy(policy)
        if isinstance(policy, BatchedPolicy):
            policy.reset_batch(problems[0], seeds)
        else:
            policy.reset(problems[0], seeds[0])
        require_reset(policy)
        in_reset = False
        with suppress(_OutOfTime):
            loop(policy, simulation, rounds, curves, tick)
    except Exception as error:
        when = "in reset" if in_reset else f"in round {simulation.rounds[0] + 1}"
        cause = _compile_failure(error) if isinstance(error, NumbaError) else describe(error)
        raise PolicyError(
            f"policy {label!r} failed with seed {seeds[0]} {when}: {cause}"
        ) from error
    if policy.communication == "broadcast":
        curves[:, :, 1:] = broadcast_cost(problems[0], rounds)
    local_means = simulation.world.local_means
    return [
        Run(seed, curves[run], simulation.regret(run)[1], np.sort(global_gaps(local_means[run])))
        for run, seed in enumerate(seeds)
    ]


def _compile_failure(error: NumbaError) -> str:
    lines = [line.strip() for line in str(error).splitlines()]
    causes = [line for line in lines if line and not line.startswith("Failed in")]
    places = [line.rstrip(":") for line in lines if line.startswith("File ")]
    return f"its kernel does not compile: {' '.join(causes[:2])} {' '.join(places[:1])}"


def compiled_loop(
    policy: CompiledPolicy, simulation: Simulation, rounds: Ints, curves: Floats, tick: Tick
) -> None:
    world, problem = simulation.world, policy.problem
    broadcasts = policy.communication == "broadcast"
    broadcast = {"counts": world.broadcast_counts[0], "means": world.broadcast_means[0]}
    fields = ("counts", "means", "last_arm", "last_reward")
    observation = {field: getattr(world, field)[0] for field in fields}
    view = policy._view_of(observation, broadcast if broadcasts else None)
    links = 0 if problem.graph.is_complete else 2 * problem.graph.n_edges
    budget = 1 + _CELL_ROUNDS_IN_FIRST_CALL // max(200, (problem.n_agents + links) * problem.n_arms)
    loop = loop_for(policy._decider)
    rounds, agent_regret = read_only(rounds), np.empty(problem.n_agents)  # one type, one compile
    reached = played = 0
    while reached < len(rounds):
        started = time.perf_counter()
        reached = loop(
            world,
            policy._state,
            view,
            policy._actions,
            policy._warm_up,
            broadcasts,
            budget,
            rounds,
            reached,
            curves[0],
            agent_regret,
        )
        if reached == BAD_ACTION:
            check_actions(policy._actions, (problem.n_agents,), problem.n_arms)
        speed_up = _SECONDS_PER_CALL / max(time.perf_counter() - started, _SECONDS_PER_CALL / 4)
        budget = 1 + int(min(budget * speed_up, problem.horizon))
        before, played = played, int(simulation.rounds[0])
        tick((played - before) / problem.horizon)


def _python_loop(
    policy: Policy, simulation: Simulation, rounds: Ints, curves: Floats, tick: Tick
) -> None:
    share, played = 1 / policy.problem.horizon, 0
    for point, checkpoint in zip(curves[0], rounds.tolist(), strict=True):
        for _ in range(checkpoint - played):
            simulation.step(policy.act(*simulation.observe()))
            tick(share)
        point[:] = simulation.regret()[0], *policy.channel.counts.values()
        played = checkpoint


def _batched_loop(
    policy: BatchedPolicy, simulation: Simulation, rounds: Ints, curves: Floats, tick: Tick
) -> None:
    share, played = len(curves) / policy.problem.horizon, 0
    for position, checkpoint in enumerate(rounds.tolist()):
        for _ in range(checkpoint - played):
            simulation.step_all(policy.act_batch(*simulation.observe_all()))
            tick(share)
        curves[:, position, 0] = [simulation.regret(run)[0] for run in range(len(curves))]
        played = checkpoint
