"""Playing a policy's runs in this process, by the fastest loop that it allows.

Every run on a board goes through `play_runs`, whether on a thread, in a worker process or on a
cluster. It resets a copy of the policy, hands it to one of two loops, and turns what the loop
measured into a `Run`:

- `compiled_loop` plays a compiled policy in `kernel_loop`, about a tenth of a second at a time.
- `_python_loop` calls any other policy's `act` once a round. A batched policy plays all the runs of
  its task together.

Both fill in `curves`, which has a row of measures for each run at each checkpoint. Both also call
`tick` as they go, which moves the progress bar and lets the caller stop them.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from evaluation.results.measures import (
    BUILT_IN,
    Tally,
    WhatToMeasure,
    built_in_finals,
    check_own_name,
    identification_finals,
    last_stretch,
    own_finals,
    tally_of,
)
from evaluation.results.run import MEASURES, MORE_COUNTS, Run
from evaluation.run.check import checked_run
from evaluation.run.kernel_loop import BAD_ACTION, ENDED_EARLY, RunState, loop_for, take_measures
from fmab_gym._jit.freshness import assuming_no_edits
from fmab_gym._utils.errors import CompileError, FMABError
from fmab_gym.arrays import Floats, Ints, read_only
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import Problem
from fmab_gym.problem.faults import link_faults, skips_rounds
from fmab_gym.simulation.simulation import Simulation
from policies import PerAgentPolicy
from policies.harness_api.inspecting import runs_compiled, setting_for
from policies.harness_api.playing import (
    answers_of,
    attach,
    explain_failure,
    fresh_copy,
    holds_to_the_end,
    play_round,
    records_of,
    reset_for_runs,
    try_rewind,
    yielding_to_ctrl_c,
)
from policies.interface.policy import Policy, require_reset
from policies.interface.records import MOST_RECORDS, names_in

# Such a callback is told how many runs' worth of rounds were just played. It may raise to stop.
Tick: TypeAlias = Callable[[float], None]

# The compiled loop returns this often, so that Ctrl-C is heard and progress is shown.
_SECONDS_PER_CALL = 0.1
_MOST_GROWTH_PER_CALL = 4  # A call plays at most this many times the rounds of the one before.
# The first call cannot go by the clock, so it goes by the work. A cell is one agent's arm.
_CELL_ROUNDS_IN_FIRST_CALL = 4 * 10**6
_LEAST_CELLS_PER_ROUND = 200


class Abandoned(BaseException):
    """Raised by a `Tick` to stop a run whose result nobody wants any more."""


class PolicyError(FMABError):
    """A policy raised, or chose an invalid arm, during a run."""


class _PlayedBatch(NamedTuple):
    """What is left when one run, or a batched policy's several, has been played.

    Attributes:
        policy: The copy of the policy that played.
        seeds: Each run's seed.
        problems: Each run's problem.
        curves: The measures, by run, checkpoint and column.
        tallies: Each run's pulls up to the start of the last tenth of the rounds.
    """

    policy: Policy
    seeds: Sequence[int]
    problems: list[Problem]
    curves: Floats
    tallies: list[Tally]


def make_policy_error(
    label: str, seed: int, when: str, policy: Policy, error: Exception
) -> PolicyError:
    """Return the error for a policy that raised. `when` is a phrase such as "in round 3"."""
    cause = explain_failure(policy, error)
    return PolicyError(f"policy {label!r} failed with seed {seed} {when}: {cause}")


def ignore_progress(runs: float) -> None:
    """Do nothing. This is the `Tick` for runs that nobody watches."""


def play_runs(
    label: str,
    policy: Policy,
    setting: Setting,
    wanted: WhatToMeasure,
    seeds: Sequence[int],
    tick: Tick,
) -> list[Run]:
    """Play one run for each seed, each on a fresh copy of the policy.

    If `wanted` asks for the policy check, there must be only one seed.

    Raises:
        PolicyError: If the policy raises or chooses an invalid arm. The message calls it `label`.
    """
    setting = setting_for(policy, setting)
    if wanted.eligibility:
        (seed,) = seeds
        return [_play_with_check(label, policy, setting, wanted, seed, tick)]

    if policy.batched:
        simulation = Simulation(setting, n_runs=len(seeds), broadcasts=_uses_broadcast(policy))
        batches = [seeds]
    else:
        simulation = Simulation(setting, n_runs=1, broadcasts=_uses_broadcast(policy))
        batches = [[seed] for seed in seeds]
    # The loops stop where the last tenth starts too, so that the pulls can be tallied there.
    last_tenth_start = last_stretch(setting.problem.horizon)
    checkpoints = np.union1d(wanted.rounds, max(1, last_tenth_start))

    runs = []
    last_copy = policy
    with assuming_no_edits():
        for batch in batches:
            played = _play_batch(label, policy, last_copy, simulation, batch, checkpoints, tick)
            for run in range(len(batch)):
                runs.append(_finished_run(label, played, run, simulation, wanted, checkpoints))
            last_copy = played.policy
            del played  # Its tallies are as large as the problem, so they go before the next batch.
    return runs


def play_alone(
    label: str, policy: Policy, setting: Setting, wanted: WhatToMeasure, seed: int
) -> Run:
    """Play one whole run in this process, on a fresh copy of the policy."""

    def play() -> list[Run]:
        return play_runs(label, policy, setting, wanted, [seed], ignore_progress)

    (run,) = yielding_to_ctrl_c(policy, play)
    return run


def compile_for(policy: Policy, setting: Setting, seed: int) -> None:
    """Compile, or load from the cache, all the machine code that a policy's run takes.

    Only a `CompileError` is raised. Any other fault is left for the run itself to report.
    """
    try:
        setting = setting_for(policy, setting)
        policy = fresh_copy(policy)
        simulation = Simulation(setting, n_runs=1, broadcasts=_uses_broadcast(policy))
        policy.reset(setting.instance(seed).problem, seed)
        # The policy's own code goes first, as another process may be compiling the rest by now.
        attach(policy, simulation)
        simulation.start(seed)
        loop, state = _kernel_and_state(policy, simulation)

        # This call has the types of a real one, and no rounds to play.
        horizon = stop = budget = reached = 0
        checkpoints = read_only(np.empty(0, np.int64))
        curve = np.empty((0, len(MEASURES)))
        agent_regret = np.empty(0)
        loop(*state, horizon, stop, budget, checkpoints, reached, curve, agent_regret)
    except CompileError:
        raise
    except Exception:
        return


def new_curves(policy: Policy, runs: int, points: int) -> Floats:
    """Return room for some runs' measures at `points` checkpoints. A row is NaN until reached.

    Compiled code fills each row without checking its length, so all curves must be made here.
    """
    width = len(MEASURES) + len(MORE_COUNTS)
    if isinstance(policy, PerAgentPolicy):
        width += MOST_RECORDS
    return np.full((runs, points, width), np.nan)


def compiled_loop(
    policy: Policy, simulation: Simulation, rounds: Ints, curves: Floats, tick: Tick
) -> None:
    """Play one run of a compiled policy, and fill in `curves` at the checkpoints in `rounds`.

    The policy must have been reset, and the simulation started. Between calls of the kernel, this
    changes the means if that is due, and adjusts how many rounds the next call may play.
    """
    assert curves.shape[1:] == new_curves(policy, runs=0, points=len(rounds)).shape[1:]
    problem = policy.problem
    horizon = problem.horizon
    last_tenth_start = last_stretch(horizon)
    loop, state = _kernel_and_state(policy, simulation)
    budget = _first_budget(policy)
    # A writable array has another type for numba, which would compile the loop a second time.
    checkpoints = read_only(rounds)
    agent_regret = np.empty(problem.n_agents)

    reached = 0
    played = 0
    while reached < len(checkpoints):
        started_at = time.perf_counter()
        stop = simulation.next_change()
        if played < last_tenth_start:
            # `tick` must get a look at the run just as the last tenth starts.
            stop = min(stop, last_tenth_start)

        reached = loop(*state, horizon, stop, budget, checkpoints, reached, curves[0], agent_regret)
        if reached == BAD_ACTION:
            simulation.refuse(state.actions)
        if reached == ENDED_EARLY:
            _end_early(policy, simulation, curves, tick, played)
            return

        played_before = played
        played = int(simulation.rounds[0])
        if played < stop:
            # The call used up its budget, so its duration shows how fast the policy is.
            budget = _next_budget(budget, time.perf_counter() - started_at, horizon)
        simulation.change_if_due()
        tick((played - played_before) / horizon)


def _first_budget(policy: Policy) -> int:
    """Return how many rounds the first call of the compiled loop may play."""
    problem = policy.problem
    n_links = 0 if problem.graph.is_complete else 2 * problem.graph.n_edges
    cells_per_round = max(_LEAST_CELLS_PER_ROUND, (problem.n_agents + n_links) * problem.n_arms)
    budget = 1 + _CELL_ROUNDS_IN_FIRST_CALL // cells_per_round
    if policy.communication == "neighbours" and link_faults(problem, "neighbours"):
        # Each of up to N squared messages a round is then carried by itself.
        budget = 1 + budget // problem.n_agents
    return budget


def _next_budget(budget: int, seconds: float, horizon: int) -> int:
    """Return a budget that should last `_SECONDS_PER_CALL`, if the last one took `seconds`."""
    growth = _SECONDS_PER_CALL / max(seconds, _SECONDS_PER_CALL / _MOST_GROWTH_PER_CALL)
    return 1 + int(min(budget * growth, horizon))


def _python_loop(
    policy: Policy, simulation: Simulation, rounds: Ints, curves: Floats, tick: Tick
) -> None:
    """Play a run or a batch round by round, and fill in `curves` at the checkpoints in `rounds`."""
    n_runs = len(curves)
    progress_per_round = n_runs / policy.problem.horizon
    # Once all agents hold their arms to the horizon, the remaining pulls need only be counted.
    # That is not so if agents miss rounds, or if a broadcast has to be carried.
    may_skip = not (skips_rounds(policy.problem) or simulation.relays)

    played = 0
    for position, checkpoint in enumerate(rounds.tolist()):
        while played < checkpoint:
            if may_skip and holds_to_the_end(policy):
                break
            if not play_round(policy, simulation):
                _end_early(policy, simulation, curves, tick, played)
                return
            played += 1
            tick(progress_per_round)

        simulation.repeat_silently(checkpoint)
        for run in range(n_runs):
            _measure(policy, simulation, run, curves[run, position])

        skipped = checkpoint - played
        if skipped > 0:
            tick(skipped * progress_per_round)
        played = checkpoint


def _play_with_check(
    label: str, policy: Policy, setting: Setting, wanted: WhatToMeasure, seed: int, tick: Tick
) -> Run:
    """Play one run under the policy check, and return it with the check's verdict."""
    without_check = wanted._replace(eligibility=False)

    def play(watched: Policy) -> Run:
        (run,) = play_runs(label, watched, setting, without_check, [seed], tick)
        return run

    return checked_run(policy, setting, seed, play)


def _play_batch(
    label: str,
    policy: Policy,
    last_copy: Policy,
    simulation: Simulation,
    seeds: Sequence[int],
    checkpoints: Ints,
    tick: Tick,
) -> _PlayedBatch:
    """Play these seeds together on one copy of the policy. Only a batched policy gets several.

    `last_copy` is the copy that played the batch before. If it can be rewound it plays again,
    which is quicker than making and resetting a new one.
    """
    # Rewinding puts the simulation's arrays back too, so it must come before the start.
    is_rewound = try_rewind(last_copy, seeds[0])
    problems = [simulation.start(seed, run).problem for run, seed in enumerate(seeds)]
    curves = new_curves(policy, len(seeds), len(checkpoints))
    last_tenth_start = last_stretch(problems[0].horizon)
    tallies = [tally_of(world) for world in simulation.worlds]

    def tally_and_tick(progress: float) -> None:
        if simulation.rounds[0] == last_tenth_start:
            tallies[:] = [tally_of(world) for world in simulation.worlds]
        tick(progress)

    is_in_reset = True
    try:
        policy = last_copy if is_rewound else fresh_copy(policy)
        loop = compiled_loop if runs_compiled(policy) else _python_loop
        if not is_rewound:
            reset_for_runs(policy, problems[0], seeds)
        require_reset(policy)
        is_in_reset = False
        loop(policy, simulation, checkpoints, curves, tally_and_tick)
    except CompileError:
        raise
    except Exception as error:
        when = "in reset" if is_in_reset else f"in round {simulation.rounds[0] + 1}"
        raise make_policy_error(label, seeds[0], when, policy, error) from error
    return _PlayedBatch(policy, seeds, problems, curves, tallies)


def _finished_run(
    label: str,
    played: _PlayedBatch,
    run: int,
    simulation: Simulation,
    wanted: WhatToMeasure,
    checkpoints: Ints,
) -> Run:
    """Return what is kept of the run at position `run` in a batch that has just been played."""
    policy = played.policy
    seed = played.seeds[run]
    problem = played.problems[run]
    world = simulation.worlds[run]
    agent_regret = simulation.regret(run).by_agent
    ledger = _ledger_of(policy, simulation, run)
    answers = answers_of(policy)

    finals = built_in_finals(world, ledger, agent_regret, played.tallies[run], answers)
    if answers is not None and problem.objective == "identify":
        finals |= identification_finals(world, answers)
    finals |= own_finals(wanted.measures, world, ledger, agent_regret, problem, seed)

    # The checkpoint that was added for the tally is dropped, as are the unused columns of records.
    more_names = [*MORE_COUNTS, *_recorded_names(label, policy, wanted)]
    rows = np.searchsorted(checkpoints, wanted.rounds)
    table = played.curves[run, rows, : len(MEASURES) + len(more_names)]
    curve = table[:, : len(MEASURES)]
    more_curves = dict(zip(more_names, table.T[len(MEASURES) :], strict=True))
    return Run(seed, curve, agent_regret, simulation.global_gaps(run), finals, more_curves)


def _recorded_names(label: str, policy: Policy, wanted: WhatToMeasure) -> list[str]:
    """Return the names that the policy recorded, and raise if one cannot be a board's column."""
    names = names_in(records_of(policy))
    for name in names:
        if name in (*BUILT_IN, *wanted.measures, "round"):
            raise FMABError(f"{label} records {name!r}, which is a column already: rename it")
        check_own_name(name, names)
    return names


def _end_early(
    policy: Policy, simulation: Simulation, curves: Floats, tick: Tick, rounds_ticked: int
) -> None:
    """Give the final measures to every checkpoint that a run ended before, and tick off the rest.

    `rounds_ticked` is the number of rounds that `tick` has been told of.
    """
    curve = curves[0]
    final_row = curve[-1].copy()
    _measure(policy, simulation, run=0, row=final_row)
    is_unreached = np.isnan(curve[:, 0])
    curve[is_unreached] = final_row
    tick(1 - rounds_ticked / policy.problem.horizon)


def _measure(policy: Policy, simulation: Simulation, run: int, row: Floats) -> None:
    """Write a run's present measures into a row of its curves."""
    agent_regret = np.empty(policy.problem.n_agents)
    ledger = _ledger_of(policy, simulation, run)
    take_measures(simulation.runs, run, ledger, records_of(policy), agent_regret, row)


def _kernel_and_state(
    policy: Policy, simulation: Simulation
) -> tuple[Callable[..., int], RunState]:
    """Attach a compiled policy to a simulation, and return its loop and the loop's arguments."""
    decider, policy_state, actions = attach(policy, simulation)
    relay = simulation.relays.get(0)
    ledger = _ledger_of(policy, simulation, run=0)
    state = RunState(simulation.runs, relay, policy_state, actions, ledger, records_of(policy))
    return loop_for(decider), state


def _ledger_of(policy: Policy, simulation: Simulation, run: int) -> Floats:
    """Return the counts of a policy's communication: the broadcast's, or its own channel's."""
    if _uses_broadcast(policy):
        return simulation.worlds[run].ledger
    return policy.channel.ledger


def _uses_broadcast(policy: Policy) -> bool:
    return policy.communication == "broadcast"
