"""Playing a policy's runs in this process, by the fastest loop that it allows."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from evaluation.results.measures import (
    BUILT_IN,
    Wanted,
    built_in_finals,
    check_own_name,
    identification_finals,
    last_stretch,
    own_finals,
    tally_of,
)
from evaluation.results.run import MEASURES, MORE_COUNTS, Run
from evaluation.run.check import checked_run
from evaluation.run.kernel_loop import BAD_ACTION, ENDED, Game, loop_for, take_measures
from fmab_gym._jit.freshness import unedited
from fmab_gym._utils.errors import CompileError, FMABError
from fmab_gym.arrays import Floats, Ints, read_only
from fmab_gym.options.setting import Setting
from fmab_gym.problem.faults import link_faults, skips_rounds
from fmab_gym.simulation.simulation import Simulation
from policies import PerAgentPolicy
from policies.harness_api.inspecting import runs_compiled, setting_for
from policies.harness_api.playing import (
    answers_of,
    attach,
    explain_failure,
    fresh,
    holds_to_the_end,
    play_round,
    records_of,
    reset_for_runs,
    rewound,
    yielding_to_ctrl_c,
)
from policies.interface.policy import Policy, require_reset
from policies.interface.records import MOST_RECORDS, names_in

Tick = Callable[[float], None]  # told how many runs' worth of rounds were just played; may raise

# The compiled loop returns this often, so that Ctrl-C is heard and progress is shown.
_SECONDS_PER_CALL = 0.1
_CELL_ROUNDS_IN_FIRST_CALL = 4 * 10**6


class Abandoned(BaseException):
    """Raised by a `Tick` to stop a run whose result nobody wants any more."""


class PolicyError(FMABError):
    """A policy raised, or chose an invalid arm, during a run."""


def failure(label: str, seed: int, when: str, policy: Policy, error: Exception) -> PolicyError:
    cause = explain_failure(policy, error)
    return PolicyError(f"policy {label!r} failed with seed {seed} {when}: {cause}")


def play_runs(
    label: str, policy: Policy, setting: Setting, wanted: Wanted, seeds: Sequence[int], tick: Tick
) -> list[Run]:
    """Play one run per seed, each on a fresh copy of the policy."""
    setting = setting_for(policy, setting)
    if wanted.eligibility:
        (seed,), unchecked = seeds, wanted._replace(eligibility=False)
        return [
            checked_run(
                policy,
                setting,
                seed,
                lambda own: play_runs(label, own, setting, unchecked, seeds, tick)[0],
            )
        ]
    simulation = Simulation(setting, len(seeds) if policy.batched else 1, _hears(policy))
    stops = np.union1d(wanted.rounds, max(1, last_stretch(setting.problem.horizon)))
    groups = [seeds] if policy.batched else [[seed] for seed in seeds]
    runs, last = [], policy
    with unedited():
        for group in groups:
            played, last = _play(label, policy, last, simulation, group, wanted, stops, tick)
            runs += played
    return runs


def play_alone(label: str, policy: Policy, setting: Setting, wanted: Wanted, seed: int) -> Run:
    """Play one whole run in this process, on a fresh copy of the policy."""
    (run,) = yielding_to_ctrl_c(
        policy, lambda: play_runs(label, policy, setting, wanted, [seed], lambda _: None)
    )
    return run


def _play(
    label: str,
    policy: Policy,
    last: Policy,
    simulation: Simulation,
    seeds: Sequence[int],
    wanted: Wanted,
    stops: Ints,
    tick: Tick,
) -> tuple[list[Run], Policy]:
    """Also return the copy of the policy that played, which may serve as the next call's `last`."""
    is_rewound = rewound(last, seeds[0])
    problems = [simulation.start(seed, run).problem for run, seed in enumerate(seeds)]
    curves = new_curves(policy, len(seeds), len(stops))
    late, in_reset = last_stretch(problems[0].horizon), True
    tallies = list(map(tally_of, simulation.worlds))  # as of the last tenth's start

    def watch(share: float) -> None:
        if simulation.rounds[0] == late:
            tallies[:] = map(tally_of, simulation.worlds)
        tick(share)

    try:
        policy = last if is_rewound else fresh(policy)
        loop = compiled_loop if runs_compiled(policy) else _python_loop
        if not is_rewound:
            reset_for_runs(policy, problems[0], seeds)
        require_reset(policy)
        in_reset = False
        loop(policy, simulation, stops, curves, watch)
    except CompileError:
        raise
    except Exception as error:
        when = "in reset" if in_reset else f"in round {simulation.rounds[0] + 1}"
        raise failure(label, seeds[0], when, policy, error) from error

    def finished(run: int, seed: int) -> Run:
        world, by_agent = simulation.worlds[run], simulation.regret(run).by_agent
        ledger = _ledger(policy, simulation, run)
        answers = answers_of(policy)
        finals = built_in_finals(world, ledger, by_agent, tallies[run], answers)
        if answers is not None and problems[run].objective == "identify":
            finals |= identification_finals(world, answers)
        finals |= own_finals(wanted.measures, world, ledger, by_agent, problems[run], seed)
        names = [*MORE_COUNTS, *_recorded(label, policy, wanted)]
        kept = curves[run, np.searchsorted(stops, wanted.rounds), : len(MEASURES) + len(names)]
        more = dict(zip(names, kept.T[len(MEASURES) :], strict=True))
        return Run(
            seed, kept[:, : len(MEASURES)], by_agent, simulation.global_gaps(run), finals, more
        )

    return [finished(run, seed) for run, seed in enumerate(seeds)], policy


def _recorded(label: str, policy: Policy, wanted: Wanted) -> list[str]:
    names = names_in(records_of(policy))
    for name in names:
        if name in (*BUILT_IN, *wanted.measures, "round"):
            raise FMABError(f"{label} records {name!r}, which is a column already: rename it")
        check_own_name(name, names)
    return names


def _ledger(policy: Policy, simulation: Simulation, run: int = 0) -> Floats:
    return simulation.worlds[run].ledger if _hears(policy) else policy.channel.ledger


def _measure(policy: Policy, simulation: Simulation, run: int, row: Floats) -> None:
    shares, ledger = np.empty(policy.problem.n_agents), _ledger(policy, simulation, run)
    take_measures(simulation.runs, run, ledger, records_of(policy), shares, row)


def _end_early(
    policy: Policy, simulation: Simulation, curves: Floats, tick: Tick, rounds_told: int
) -> None:
    _measure(policy, simulation, 0, last := curves[0, -1].copy())
    curves[0, np.isnan(curves[0, :, 0])] = last
    tick(1 - rounds_told / policy.problem.horizon)


def compile_for(policy: Policy, setting: Setting, seed: int) -> None:
    """Compile, or load, all that a policy's run takes. Other faults are left to the run."""
    try:
        setting = setting_for(policy, setting)
        policy, simulation = fresh(policy), Simulation(setting, 1, _hears(policy))
        policy.reset(setting.instance(seed).problem, seed)
        attach(policy, simulation)  # first, as another process may be compiling the rest by now
        simulation.start(seed)
        loop, game = _loop_and_game(policy, simulation)
        curve = np.empty((0, len(MEASURES)))
        loop(*game, 0, 0, 0, read_only(np.empty(0, np.int64)), 0, curve, np.empty(0))
    except CompileError:
        raise
    except Exception:
        return


def _hears(policy: Policy) -> bool:
    return policy.communication == "broadcast"


def _loop_and_game(policy: Policy, simulation: Simulation) -> tuple[Callable[..., int], Game]:
    decider, state, actions = attach(policy, simulation)
    relay, ledger = simulation.relays.get(0), _ledger(policy, simulation)
    return loop_for(decider), Game(
        simulation.runs, relay, state, actions, ledger, records_of(policy)
    )


def new_curves(policy: Policy, runs: int, points: int) -> Floats:
    """NaN until reached. Compiled code fills each row without checking its length."""
    width = len(MEASURES) + len(MORE_COUNTS) + MOST_RECORDS * isinstance(policy, PerAgentPolicy)
    return np.full((runs, points, width), np.nan)


def compiled_loop(
    policy: Policy, simulation: Simulation, rounds: Ints, curves: Floats, tick: Tick
) -> None:
    assert curves.shape[1:] == new_curves(policy, 0, len(rounds)).shape[1:]
    problem, (loop, game) = policy.problem, _loop_and_game(policy, simulation)
    links = 0 if problem.graph.is_complete else 2 * problem.graph.n_edges
    budget = 1 + _CELL_ROUNDS_IN_FIRST_CALL // max(200, (problem.n_agents + links) * problem.n_arms)
    if policy.communication == "neighbours" and link_faults(problem, "neighbours"):
        budget = 1 + budget // problem.n_agents  # each of up to N squared messages is carried
    horizon = problem.horizon
    rounds, agent_regret = read_only(rounds), np.empty(problem.n_agents)  # one type, one compile
    reached, played, late = 0, 0, last_stretch(horizon)
    while reached < len(rounds):
        started, stop = time.perf_counter(), simulation.next_change()
        stop = min(stop, late) if played < late else stop  # so that `tick` can look
        reached = loop(*game, horizon, stop, budget, rounds, reached, curves[0], agent_regret)
        if reached == BAD_ACTION:
            simulation.refuse(game.actions)
        if reached == ENDED:
            return _end_early(policy, simulation, curves, tick, played)
        before, played = played, int(simulation.rounds[0])
        if played < stop:
            speed_up = _SECONDS_PER_CALL / max(time.perf_counter() - started, _SECONDS_PER_CALL / 4)
            budget = 1 + int(min(budget * speed_up, horizon))
        simulation.change_if_due()
        tick((played - before) / horizon)


def _python_loop(
    policy: Policy, simulation: Simulation, rounds: Ints, curves: Floats, tick: Tick
) -> None:
    share, played = len(curves) / policy.problem.horizon, 0
    may_skip = not (skips_rounds(policy.problem) or simulation.relays)
    for position, checkpoint in enumerate(rounds.tolist()):
        while played < checkpoint and not (may_skip and holds_to_the_end(policy)):
            if not play_round(policy, simulation):
                return _end_early(policy, simulation, curves, tick, played)
            played += 1
            tick(share)
        simulation.repeat_silently(checkpoint)
        for run, own in enumerate(curves):
            _measure(policy, simulation, run, own[position])
        if played < checkpoint:
            tick((checkpoint - played) * share)
        played = checkpoint
