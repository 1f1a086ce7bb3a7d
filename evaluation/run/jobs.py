"""Jobs, their division into tasks, and whether they fit this machine."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import joblib

from evaluation.results.entry import Entry
from evaluation.results.measures import Wanted
from evaluation.results.run import MEASURES, MORE_COUNTS, Run, checkpoints
from evaluation.run.plan import Plan, PlannedEntry
from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Ints
from fmab_gym.options.setting import Setting
from policies.harness_api.inspecting import runs_compiled
from policies.interface.policy import Policy

_COMPILED_STEPS_PER_TASK = 10**7
_PYTHON_ROUNDS_PER_TASK = 20_000
_CELLS_PER_BATCH = 20_000
_MOST_RUNS_PER_TASK = 200
_POLICY_BYTES_PER_CELL = 72  # a team kernel's state
_ROOM_FOR_MESSAGES = 2.5  # times as much, which agents that talk may take


class Compute(NamedTuple):
    workers: int | None = None
    client: Any = None
    progress: bool | None = None


@dataclass(frozen=True, eq=False)
class Job:
    label: str
    policy: Policy
    setting: Setting
    wanted: Wanted
    seeds: Ints

    def tasks(self, workers: int) -> Iterator[list[int]]:
        """Groups of seeds, each a fraction of a second's work where runs are that short."""
        problem = self.setting.problem
        if runs_compiled(self.policy):
            size, shares = _COMPILED_STEPS_PER_TASK // (problem.n_agents * problem.horizon), 4
        elif self.policy.batched:
            size, shares = _CELLS_PER_BATCH // (problem.n_agents * problem.n_arms), 1
        else:
            size, shares = _PYTHON_ROUNDS_PER_TASK // problem.horizon, 4
        size = max(1, min(size, _MOST_RUNS_PER_TASK, -(-len(self.seeds) // (shares * workers))))
        for start in range(0, len(self.seeds), size):
            yield self.seeds[start : start + size].tolist()

    def arguments(self) -> tuple[str, Policy, Setting, Wanted]:
        return self.label, self.policy, self.setting, self.wanted


Submit: TypeAlias = Callable[[Job, list[int]], Future[list[Run]]]


def jobs_for(
    plan: Plan,
    entries: Mapping[PlannedEntry, Entry],
    missing: Mapping[PlannedEntry, Ints],
    needs_check: Callable[[PlannedEntry], bool],
) -> dict[Job, PlannedEntry]:
    """The checks come first. Each plays its entry's first run."""
    checks, jobs, first = {}, {}, plan.seeds[:1]
    for planned, seeds in missing.items():
        wanted = Wanted(entries[planned].scenario.rounds, plan.measures)
        job = Job(planned.label, planned.policy, planned.scenario.setting, wanted, seeds)
        if needs_check(planned):
            checks[replace(job, wanted=wanted._replace(eligibility=True), seeds=first)] = planned
            job = replace(job, seeds=seeds[seeds != first])
        jobs[job] = planned
    return checks | jobs


def fit_to_machine(plan: Plan, compute: Compute) -> Compute:
    """Settle the number of workers, and refuse a job that cannot fit before it allocates."""
    settings, runs = [planned.scenario.setting for planned in plan.entries], plan.runs
    results = largest_run = 0
    for setting in settings:
        problem = setting.problem
        points = 1 if plan.is_trial else len(checkpoints(problem.horizon))
        results += (
            8
            * runs
            * (points * (len(MEASURES) + len(MORE_COUNTS)) + problem.n_agents + problem.n_arms)
        )
        per_cell = limits.SIMULATION_BYTES_PER_CELL + _POLICY_BYTES_PER_CELL
        largest_run = max(largest_run, per_cell * problem.n_agents * problem.n_arms)
    if results > limits.MAX_CURVE_BYTES:
        raise FMABError(
            f"the curves of these runs would take {results / 1e9:,.0f} GB, past the limit of "
            f"{limits.MAX_CURVE_BYTES / 1e9:.0f} GB: ask for fewer runs"
        )
    if compute.workers is None:
        room = int((limits.available_memory() - results) / (_ROOM_FOR_MESSAGES * largest_run))
        workers = max(1, min(joblib.cpu_count(), room))
    else:
        workers = validate.whole("workers", compute.workers, most=4096)
    at_once = 0 if compute.client is not None else min(workers, runs * len(settings))
    limits.check_memory(results + at_once * largest_run, "this job", "use fewer runs or workers")
    return compute._replace(workers=workers)
