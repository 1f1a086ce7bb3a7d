"""Spreading jobs over threads, processes or a cluster, and gathering the runs.

With a Dask client, every task goes to the cluster. Otherwise compiled policies play on threads,
since their kernels release the GIL. Policies in plain Python play in worker processes, or in this
thread if there is too little work to repay starting any. The threads, the processes and the cluster
each offer a `Submit` function, so that one loop, `_play_tasks`, can drive them all.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import islice
from typing import TypeAlias

from evaluation.results.run import Run
from evaluation.run.compiling import compiling_ahead
from evaluation.run.jobs import Compute, Job, Submit
from evaluation.run.loop import Abandoned, play_runs
from evaluation.run.progress import Meter, progress_bar
from fmab_gym._jit.compiler import when_compiling
from fmab_gym._jit.threads import background_threads
from fmab_gym._utils.errors import FMABError
from policies.harness_api.inspecting import runs_compiled

# Such a callback is given the runs of each task that has finished, and the task's job.
KeepRuns: TypeAlias = Callable[[Job, list[Run]], None]

_ROUNDS_WORTH_A_PROCESS = 30_000  # Starting a process takes about a second.
# A short queue keeps the workers busy without holding every task in memory.
_PENDING_TASKS_PER_WORKER = 3
_POLL_SECONDS = 0.2


@contextmanager
def with_connected_client(compute: Compute) -> Iterator[Compute]:
    """Give `compute` with a connected and checked Dask client, if it has a client or an address."""
    if compute.client is None:
        yield compute
        return

    from evaluation.run.cluster import open_client

    with open_client(compute.client) as client:
        yield compute._replace(client=client)


def run_jobs(
    jobs: Sequence[Job], compute: Compute, keep_runs: KeepRuns, total: int, unit: str = "runs"
) -> None:
    """Play the jobs, and call `keep_runs` in this thread exactly once for each task.

    Args:
        jobs: The jobs. Those with no seeds are ignored.
        compute: Where to play. A client must be connected already.
        keep_runs: What to do with each task's runs.
        total: The number of runs on the progress bar. Any beyond the jobs' own count as done.
        unit: What the progress bar calls the runs.
    """
    jobs = [job for job in jobs if len(job.seeds)]
    with progress_bar(unit, total, compute.progress) as meter:
        meter.advance(total - _count_runs(jobs))
        meter.checking = [job.label for job in jobs if job.wanted.eligibility]

        def keep(job: Job, runs: list[Run]) -> None:
            keep_runs(job, runs)
            if job.wanted.eligibility:
                meter.checking.remove(job.label)

        if compute.client is not None:
            _run_on_cluster(jobs, compute, keep, meter)
            return

        workers = compute.workers or 1
        # Python policies go first: they are the user's own, and the likeliest to fail.
        python_jobs = [job for job in jobs if not runs_compiled(job.policy)]
        _run_python_jobs(python_jobs, workers, keep, meter)
        compiled_jobs = [job for job in jobs if runs_compiled(job.policy)]
        _run_compiled_jobs(compiled_jobs, workers, keep, meter)


def _count_runs(jobs: Sequence[Job]) -> int:
    return sum(len(job.seeds) for job in jobs)


def _run_on_cluster(jobs: Sequence[Job], compute: Compute, keep: KeepRuns, meter: Meter) -> None:
    from evaluation.run.cluster import ClusterSize, on_cluster

    with on_cluster(compute.client) as submit:
        _play_tasks(jobs, submit, ClusterSize(compute.client).threads, keep, meter)


def _run_python_jobs(jobs: Sequence[Job], workers: int, keep: KeepRuns, meter: Meter) -> None:
    """Play jobs in worker processes if there is enough work, and otherwise in this thread."""
    n_rounds = sum(len(job.seeds) * job.setting.problem.horizon for job in jobs)
    n_processes = min(workers, _count_runs(jobs))
    if n_processes > 1 and n_rounds > _ROUNDS_WORTH_A_PROCESS:
        from evaluation.run.processes import in_processes

        with in_processes(n_processes) as submit:
            _play_tasks(jobs, submit, lambda: n_processes, keep, meter)
        return

    for job in jobs:
        for seeds in job.tasks(workers=1):
            runs = play_runs(*job.arguments(), seeds, meter.advance)
            keep(job, runs)


def _run_compiled_jobs(jobs: Sequence[Job], workers: int, keep: KeepRuns, meter: Meter) -> None:
    """Play jobs on threads, while other processes compile the later ones."""
    with compiling_ahead(jobs, workers, meter) as ready_jobs, _in_threads(workers, meter) as submit:
        # The threads advance the meter themselves, as they play.
        _play_tasks(ready_jobs, submit, lambda: workers, keep, meter=None)


def _play_tasks(
    jobs: Iterable[Job],
    submit: Submit,
    count_workers: Callable[[], int],
    keep: KeepRuns,
    meter: Meter | None,
) -> None:
    """Submit the jobs' tasks a few at a time, and keep the runs of each as it finishes.

    Args:
        jobs: The jobs, each of which is taken only when there is room for its first task.
        submit: The function that starts a task.
        count_workers: A function that returns the number of workers, which a cluster may change.
        keep: What to do with each task's runs.
        meter: A meter to advance after each task, if any.
    """
    tasks = ((job, seeds) for job in jobs for seeds in job.tasks(count_workers()))
    pending: dict[Future[list[Run]], Job] = {}
    while True:
        room = max(0, _PENDING_TASKS_PER_WORKER * count_workers() - len(pending))
        for job, seeds in islice(tasks, room):
            pending[submit(job, seeds)] = job
        if not pending:
            return

        done, _ = wait(pending, timeout=_POLL_SECONDS, return_when=FIRST_COMPLETED)
        done_in_order = [future for future in pending if future in done]
        for future in done_in_order:
            job = pending.pop(future)
            runs = _result_of(future, job)
            keep(job, runs)
            if meter is not None:
                meter.advance(len(runs))


def _result_of(future: Future[list[Run]], job: Job) -> list[Run]:
    """Return a finished task's runs, or raise its error. An unexpected one is put on one line."""
    try:
        return future.result()
    except (FMABError, MemoryError):
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        raise FMABError(
            f"a worker failed while running {job.label!r}: {type(error).__name__}: {first_line}"
        ) from error


@contextmanager
def _in_threads(workers: int, meter: Meter) -> Iterator[Submit]:
    """Give a way to submit tasks to threads. On leaving, those that are unfinished are stopped."""
    stopping = threading.Event()
    # Each pending task has a thread, but only `workers` of them may play at once.
    cores = threading.Semaphore(workers)

    def raise_if_stopping() -> None:
        if stopping.is_set():
            raise Abandoned

    def tick(runs: float) -> None:
        raise_if_stopping()
        meter.advance(runs)

    def play(job: Job, seeds: list[int]) -> list[Run]:
        def start_compiling() -> AbstractContextManager[None]:
            raise_if_stopping()
            return meter.while_compiling(job.label)

        with cores, when_compiling(start_compiling):
            raise_if_stopping()
            return play_runs(*job.arguments(), seeds, tick)

    with background_threads() as background:

        def submit(job: Job, seeds: list[int]) -> Future[list[Run]]:
            return background.start(partial(play, job, seeds))

        try:
            yield submit
        finally:
            stopping.set()
