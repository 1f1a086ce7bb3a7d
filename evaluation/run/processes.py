"""Worker processes, for policies in plain Python and for compiling.

Plain Python holds the GIL, so unlike compiled policies it gains nothing from threads.
"""

import gc
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from evaluation.results.run import Run
from evaluation.run.jobs import Job, Submit
from evaluation.run.shipping import build, pack, play_packed

# There is a process for each core already, so the maths libraries must start no threads.
_ONE_THREAD_EACH = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# numba makes millions of objects, so garbage is collected rarely, as in the `fmab` command.
_GC_THRESHOLD = 100_000
_WATCH_SECONDS = 0.5


@contextmanager
def process_pool(workers: int) -> Iterator[Any]:
    """Give a pool of worker processes, which are killed on leaving even if they are busy."""
    pool = ProcessPoolExecutor(
        workers, initializer=_set_up_worker, initargs=(os.getpid(),), env=_ONE_THREAD_EACH
    )
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def in_processes(workers: int) -> Iterator[Submit]:
    """Give a way to submit tasks to worker processes."""
    # A job's tasks are submitted one after another, so this pickles each job once.
    pack_once = lru_cache(maxsize=1)(pack)
    with process_pool(workers) as pool:

        def submit(job: Job, seeds: list[int]) -> Future[list[Run]]:
            future: Future[list[Run]] = pool.submit(play_packed, pack_once(job), seeds, build())
            return future

        yield submit


def _set_up_worker(parent_pid: int) -> None:
    """Make a new worker leave Ctrl-C to its parent, and exit if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(_GC_THRESHOLD)

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=exit_when_orphaned, daemon=True).start()
