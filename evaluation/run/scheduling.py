"""Spreading jobs over threads, processes or a cluster, and gathering the runs."""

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

Keep: TypeAlias = Callable[[Job, list[Run]], None]

_ROUNDS_WORTH_A_PROCESS = 30_000  # starting one takes about a second


@contextmanager
def connected(compute: Compute) -> Iterator[Compute]:
    """Turn a scheduler's address into a checked client for the length of a job."""
    if compute.client is None:
        yield compute
        return
    from evaluation.run.cluster import open_client

    with open_client(compute.client) as client:
        yield compute._replace(client=client)


def run_jobs(
    jobs: Sequence[Job], compute: Compute, keep_runs: Keep, total: int, unit: str = "runs"
) -> None:
    """Call `keep_runs`, in this thread, exactly once for each task."""
    workers = compute.workers or 1
    jobs = [job for job in jobs if len(job.seeds)]
    with progress_bar(unit, total, compute.progress) as meter:
        meter.advance(total - sum(len(job.seeds) for job in jobs))
        meter.doing["checking"] = [job.label for job in jobs if job.wanted.eligibility]

        def keep(job: Job, runs: list[Run]) -> None:
            keep_runs(job, runs)
            if job.wanted.eligibility:
                meter.doing["checking"].remove(job.label)

        if compute.client is not None:
            from evaluation.run.cluster import Census, on_cluster

            with on_cluster(compute.client) as submit:
                _gather(jobs, submit, Census(compute.client).threads, keep, meter)
            return

        # Python policies go first: they are the user's own, and the likeliest to fail.
        in_python = [job for job in jobs if not runs_compiled(job.policy)]
        rounds = sum(len(job.seeds) * job.setting.problem.horizon for job in in_python)
        processes = min(workers, sum(len(job.seeds) for job in in_python))
        if processes > 1 and rounds > _ROUNDS_WORTH_A_PROCESS:
            from evaluation.run.processes import in_processes

            with in_processes(processes) as submit:
                _gather(in_python, submit, lambda: processes, keep, meter)
        else:
            for job in in_python:
                for seeds in job.tasks(1):
                    keep(job, play_runs(*job.arguments(), seeds, meter.advance))

        compiled = [job for job in jobs if runs_compiled(job.policy)]
        with (
            compiling_ahead(compiled, workers, meter) as ready,
            _in_threads(workers, meter) as submit,
        ):
            _gather(ready, submit, lambda: workers, keep, None)


def _gather(
    jobs: Iterable[Job], submit: Submit, width: Callable[[], int], keep: Keep, meter: Meter | None
) -> None:
    tasks = ((job, seeds) for job in jobs for seeds in job.tasks(width()))
    pending: dict[Future[list[Run]], Job] = {}
    while True:
        # A short queue keeps workers busy without holding every task in memory.
        for job, seeds in islice(tasks, max(0, 3 * width() - len(pending))):
            pending[submit(job, seeds)] = job
        if not pending:
            return
        done, _ = wait(pending, timeout=0.2, return_when=FIRST_COMPLETED)
        for future in [each for each in pending if each in done]:
            job = pending.pop(future)
            try:
                runs = future.result()
            except (FMABError, MemoryError):
                raise
            except Exception as error:
                first_line = str(error).strip().partition("\n")[0]
                raise FMABError(
                    f"a worker failed while running {job.label!r}: "
                    f"{type(error).__name__}: {first_line}"
                ) from error
            keep(job, runs)
            if meter:
                meter.advance(len(runs))


@contextmanager
def _in_threads(workers: int, meter: Meter) -> Iterator[Submit]:
    """Give a way to submit tasks to threads. On leaving, those that are unfinished are stopped."""
    stopping = threading.Event()
    cores = threading.Semaphore(workers)

    def play(job: Job, seeds: list[int]) -> list[Run]:
        def tick(runs: float) -> None:
            if stopping.is_set():
                raise Abandoned
            meter.advance(runs)

        def start_compiling() -> AbstractContextManager[None]:
            tick(0)
            return meter.busy("compiling", job.label)

        with cores, when_compiling(start_compiling):
            tick(0)
            return play_runs(*job.arguments(), seeds, tick)

    with background_threads() as background:
        try:
            yield lambda job, seeds: background.start(partial(play, job, seeds))
        finally:
            stopping.set()
