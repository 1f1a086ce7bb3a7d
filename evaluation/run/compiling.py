"""Compiling several policies at once.

numba compiles on one core, however many threads ask it to. So when several policies are not in its
disk cache yet, helper processes compile the later ones into that cache. Meanwhile this process
compiles and plays the earlier ones. With four such policies and two workers, for example, this
process compiles the first two, and loads the other two once the helper has finished them.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

from evaluation.run.jobs import Job
from evaluation.run.loop import compile_for
from evaluation.run.progress import Meter
from evaluation.run.shipping import compile_packed, pack
from fmab_gym._jit.compiler import IS_PATCHED, when_compiling
from fmab_gym._utils.errors import CompileError, FMABError
from fmab_gym.problem.faults import link_faults, skips_rounds
from policies.harness_api.inspecting import definition_of

# Looking in the cache means making the agents, which past this size takes longer than compiling.
_MOST_CELLS_TO_LOOK = 10**5
# These are slow to import and will be needed for the board, so an idle process imports them.
_MODULES_NEEDED_LATER = ("scipy.stats", "matplotlib.backends.backend_pdf", "fontTools.subset")
_POLL_SECONDS = 0.2


class _CodeKey(NamedTuple):
    """What decides a job's machine code. Jobs with equal keys usually share all of theirs.

    Attributes:
        definition: The class that defines the policy.
        is_irregular: Whether agents skip rounds or hold only some arms, or links have faults.
    """

    definition: type
    is_irregular: bool


class _WouldCompile(BaseException):
    """Stops a compilation before it starts. No `except Exception` on the way can swallow it."""


@contextmanager
def compiling_ahead(jobs: Sequence[Job], workers: int, meter: Meter) -> Iterator[Iterator[Job]]:
    """Give an iterator over the jobs, which puts off those that a helper is still compiling."""
    for_helpers = _jobs_for_helpers(jobs, workers)
    n_helpers = min(workers - 1, len(for_helpers))

    compiling: dict[_CodeKey, Future[None]] = {}
    with ExitStack() as stack:
        if n_helpers:
            from evaluation.run.processes import process_pool

            pool = stack.enter_context(process_pool(n_helpers))
            for job in for_helpers:
                # A job that cannot be pickled is compiled in this process instead.
                with suppress(FMABError):
                    compiling[_code_key(job)] = _start_compiling(pool, job, meter)
        yield _ready_first(list(jobs), compiling)


def _jobs_for_helpers(jobs: Sequence[Job], workers: int) -> list[Job]:
    """Return a job for each piece of machine code that another process should compile."""
    first_jobs: dict[_CodeKey, Job] = {}
    for job in jobs:
        first_jobs.setdefault(_code_key(job), job)

    # Other processes hand their work over in the disk cache, which stock numba goes without.
    if not IS_PATCHED or min(workers, len(first_jobs)) <= 1:
        return []

    uncompiled = [job for job in first_jobs.values() if _needs_compiling(job)]
    # This process compiles the first share of them, as it meets them.
    n_compiled_here = math.ceil(len(uncompiled) / workers)
    return uncompiled[n_compiled_here:]


def _code_key(job: Job) -> _CodeKey:
    problem = job.setting.problem
    is_irregular = (
        skips_rounds(problem)
        or problem.arm_sets is not None
        or any(link_faults(problem, job.policy.communication))
    )
    return _CodeKey(definition_of(job.policy), is_irregular)


def _needs_compiling(job: Job) -> bool:
    """Return whether some of a job's machine code is not cached, without compiling any of it.

    A job that is too large to try counts as cached, which leaves it to this process.
    """
    if job.setting.source.means.size > _MOST_CELLS_TO_LOOK:
        return False

    def refuse_to_compile() -> NoReturn:
        raise _WouldCompile

    try:
        with when_compiling(refuse_to_compile):
            compile_for(job.policy, job.setting, seed=int(job.seeds[0]))
    except _WouldCompile:
        return True
    return False


def _start_compiling(pool: Any, job: Job, meter: Meter) -> Future[None]:
    """Have a process of the pool compile a job, and show that on the bar until it has finished."""
    future: Future[None] = pool.submit(compile_packed, pack(job), int(job.seeds[0]))
    meter.compiling.append(job.label)
    future.add_done_callback(lambda _: meter.compiling.remove(job.label))
    return future


def _ready_first(jobs: list[Job], compiling: dict[_CodeKey, Future[None]]) -> Iterator[Job]:
    """Yield the jobs in order, but each only once no helper is compiling its code."""
    while jobs:
        _remove_finished(compiling)
        ready = next((job for job in jobs if _code_key(job) not in compiling), None)
        if ready is not None:
            jobs.remove(ready)
            yield ready
        else:
            for name in _MODULES_NEEDED_LATER:
                import_module(name)
            wait(compiling.values(), timeout=_POLL_SECONDS, return_when=FIRST_COMPLETED)


def _remove_finished(compiling: dict[_CodeKey, Future[None]]) -> None:
    """Forget the compilations that have ended, and raise if a policy's code did not compile.

    Any other failure of a helper is ignored, since this process will then compile the job itself.
    """
    finished = [key for key, future in compiling.items() if future.done()]
    for key in finished:
        error = compiling.pop(key).exception()
        if isinstance(error, CompileError):
            raise error from None
