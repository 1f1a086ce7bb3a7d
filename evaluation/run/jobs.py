"""Jobs, their division into tasks, and whether they fit this machine.

A *job* is the runs that one entry still needs. A *task* is some of a job's seeds, which one worker
plays in one go. Tasks are short, since runs are stored only when their task ends.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import joblib

from evaluation.results.entry import Entry
from evaluation.results.measures import WhatToMeasure
from evaluation.results.run import MEASURES, MORE_COUNTS, Run, checkpoints
from evaluation.run.plan import Plan, PlannedEntry
from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Ints
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import Problem
from policies.harness_api.inspecting import runs_compiled
from policies.interface.policy import Policy

# These set the size of a task. A step is one agent's round, and a cell is one agent's arm.
_COMPILED_STEPS_PER_TASK = 10**7
_PYTHON_ROUNDS_PER_TASK = 20_000
_CELLS_PER_BATCH = 20_000
_MOST_RUNS_PER_TASK = 200
_TASKS_PER_WORKER = 4  # With several tasks each, the workers finish at about the same time.

_MOST_WORKERS = 4096
_BYTES_PER_FLOAT = 8
_POLICY_BYTES_PER_CELL = 72  # This is the size of a team kernel's state.
_ROOM_FOR_MESSAGES = 2.5  # Agents that send messages may take this many times as much memory.


class Compute(NamedTuple):
    """Where and how to play. None of it changes a result.

    Attributes:
        workers: The number of local cores to use, or None to have `fit_to_machine` choose.
        client: A Dask client or a scheduler's address, or None to play on this machine.
        progress: Whether to show a bar, or None to show one only in a terminal.
    """

    workers: int | None = None
    client: Any = None
    progress: bool | None = None


class JobArguments(NamedTuple):
    """The part of a job that all its tasks share. These are the first arguments of `play_runs`."""

    label: str
    policy: Policy
    setting: Setting
    wanted: WhatToMeasure


@dataclass(frozen=True, eq=False)
class Job:
    """Some runs of one policy on one setting. Two jobs are equal only if they are one object.

    Attributes:
        label: What messages call the policy.
        policy: The policy, of which each run plays a copy.
        setting: The scenario's setting.
        wanted: What to keep of each run, and whether to check the policy on it.
        seeds: The seed of each run.
    """

    label: str
    policy: Policy
    setting: Setting
    wanted: WhatToMeasure
    seeds: Ints

    def tasks(self, workers: int) -> Iterator[list[int]]:
        """Yield groups of seeds, each a fraction of a second's work where runs are that short."""
        problem = self.setting.problem
        if runs_compiled(self.policy):
            runs_by_cost = _COMPILED_STEPS_PER_TASK // (problem.n_agents * problem.horizon)
            n_tasks = _TASKS_PER_WORKER * workers
        elif self.policy.batched:
            # A task is one batch, and a larger batch is cheaper for each of its runs.
            runs_by_cost = _CELLS_PER_BATCH // (problem.n_agents * problem.n_arms)
            n_tasks = workers
        else:
            runs_by_cost = _PYTHON_ROUNDS_PER_TASK // problem.horizon
            n_tasks = _TASKS_PER_WORKER * workers

        even_share = math.ceil(len(self.seeds) / n_tasks)
        size = max(1, min(runs_by_cost, _MOST_RUNS_PER_TASK, even_share))
        for start in range(0, len(self.seeds), size):
            yield self.seeds[start : start + size].tolist()

    def arguments(self) -> JobArguments:
        """Return all that a worker needs to play a task, apart from its seeds."""
        return JobArguments(self.label, self.policy, self.setting, self.wanted)


# Such a function starts a task, given its job and its seeds, and returns the future of its runs.
Submit: TypeAlias = Callable[[Job, list[int]], Future[list[Run]]]


def jobs_for(
    plan: Plan,
    entries: Mapping[PlannedEntry, Entry],
    missing: Mapping[PlannedEntry, Ints],
    needs_check: Callable[[PlannedEntry], bool],
) -> dict[Job, PlannedEntry]:
    """Return the jobs that play each entry's `missing` seeds, with the entry that each is for.

    An entry that needs the policy check has a further job, which plays its first run with the
    check. Those jobs come before all others.
    """
    first_seed = plan.seeds[:1]
    check_jobs = {}
    other_jobs = {}
    for planned, seeds in missing.items():
        wanted = WhatToMeasure(entries[planned].scenario.rounds, plan.measures)
        job = Job(planned.label, planned.policy, planned.scenario.setting, wanted, seeds)
        if needs_check(planned):
            check_job = replace(job, wanted=wanted._replace(eligibility=True), seeds=first_seed)
            check_jobs[check_job] = planned
            job = replace(job, seeds=seeds[seeds != first_seed])
        other_jobs[job] = planned
    return check_jobs | other_jobs


def fit_to_machine(plan: Plan, compute: Compute) -> Compute:
    """Settle the number of workers, and refuse a plan that cannot fit before it allocates."""
    problems = [planned.scenario.setting.problem for planned in plan.entries]
    result_bytes = sum(_bytes_of_results(plan, problem) for problem in problems)
    run_bytes = max((_bytes_of_one_run(problem) for problem in problems), default=0)
    if result_bytes > limits.MAX_CURVE_BYTES:
        raise FMABError(
            f"the curves of these runs would take {result_bytes / 1e9:,.0f} GB, past the limit of "
            f"{limits.MAX_CURVE_BYTES / 1e9:.0f} GB: ask for fewer runs"
        )

    if compute.workers is None:
        spare_bytes = limits.available_memory() - result_bytes
        runs_that_fit = int(spare_bytes / (_ROOM_FOR_MESSAGES * run_bytes))
        workers = max(1, min(joblib.cpu_count(), runs_that_fit))
    else:
        workers = validate.whole("workers", compute.workers, most=_MOST_WORKERS)

    needed_bytes = result_bytes
    if compute.client is None:
        runs_at_once = min(workers, plan.runs * len(problems))
        needed_bytes += runs_at_once * run_bytes
    limits.check_memory(needed_bytes, "this job", "use fewer runs or workers")
    return compute._replace(workers=workers)


def _bytes_of_results(plan: Plan, problem: Problem) -> int:
    """Return the memory that one entry's curves, regrets by agent and gaps take over all runs."""
    n_checkpoints = 1 if plan.is_trial else len(checkpoints(problem.horizon))
    n_curves = len(MEASURES) + len(MORE_COUNTS)
    floats_per_run = n_checkpoints * n_curves + problem.n_agents + problem.n_arms
    return _BYTES_PER_FLOAT * plan.runs * floats_per_run


def _bytes_of_one_run(problem: Problem) -> int:
    """Return the memory that a simulation and a policy take while they play."""
    bytes_per_cell = limits.SIMULATION_BYTES_PER_CELL + _POLICY_BYTES_PER_CELL
    return bytes_per_cell * problem.n_agents * problem.n_arms
