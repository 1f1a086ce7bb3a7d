"""Compiling policies side by side. numba takes one core, so other processes fill its cache."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any, NoReturn

from evaluation.run.jobs import Job
from evaluation.run.loop import compile_for
from evaluation.run.progress import Meter
from evaluation.run.shipping import compile_packed, pack
from fmab_gym._jit.compiler import IS_PATCHED, when_compiling
from fmab_gym._utils.errors import CompileError, FMABError
from fmab_gym.problem.faults import link_faults, skips_rounds
from policies.harness_api.inspecting import definition_of

_MOST_CELLS = 10**5  # past which making the agents to look takes longer than compiling
_NEEDED_LATER = ("scipy.stats", "matplotlib.backends.backend_pdf", "fontTools.subset")  # and slow


class _Cold(BaseException):
    pass


@contextmanager
def compiling_ahead(jobs: Sequence[Job], workers: int, meter: Meter) -> Iterator[Iterator[Job]]:
    """Gives the jobs in turn, putting off those that another process is compiling.

    This process compiles the first share of them, as it meets them.
    """
    firsts: dict[Any, Job] = {}
    for job in jobs:
        firsts.setdefault(_machine_code(job), job)
    # Other processes hand their work over in the disk cache, which stock numba goes without.
    can_share = IS_PATCHED and min(workers, len(firsts)) > 1
    cold = list(filter(_is_cold, firsts.values())) if can_share else []
    helped = cold[-(-len(cold) // workers) :]
    futures: dict[Any, Future[None]] = {}
    with ExitStack() as stack:
        if helpers := min(workers - 1, len(helped)):
            from evaluation.run.processes import process_pool

            pool = stack.enter_context(process_pool(helpers))
            for job in helped:
                with suppress(FMABError):  # it cannot be sent
                    futures[_machine_code(job)] = _compile_in(pool, job, meter)
        yield _ready_first(list(jobs), futures)


def _machine_code(job: Job) -> Any:
    """Mostly equal for jobs that compile alike."""
    problem = job.setting.problem
    is_uneven = skips_rounds(problem) or problem.arm_sets is not None
    return definition_of(job.policy), is_uneven or any(
        link_faults(problem, job.policy.communication)
    )


def _is_cold(job: Job) -> bool:
    def refuse() -> NoReturn:
        raise _Cold

    try:
        with when_compiling(refuse):
            if job.setting.source.means.size <= _MOST_CELLS:
                compile_for(job.policy, job.setting, int(job.seeds[0]))
    except _Cold:
        return True
    return False


def _compile_in(pool: Any, job: Job, meter: Meter) -> Future[None]:
    future: Future[None] = pool.submit(compile_packed, pack(job), int(job.seeds[0]))
    meter.doing["compiling"].append(job.label)
    future.add_done_callback(lambda _: meter.doing["compiling"].remove(job.label))
    return future


def _ready_first(jobs: list[Job], futures: dict[Any, Future[None]]) -> Iterator[Job]:
    while jobs:
        for key in [key for key, future in futures.items() if future.done()]:
            # After any other failure there, this process compiles it.
            if isinstance(error := futures.pop(key).exception(), CompileError):
                raise error from None
        if job := next((job for job in jobs if _machine_code(job) not in futures), None):
            jobs.remove(job)
            yield job
        else:
            for name in _NEEDED_LATER:
                import_module(name)
            wait(futures.values(), 0.2, FIRST_COMPLETED)
