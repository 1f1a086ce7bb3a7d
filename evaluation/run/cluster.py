"""Running on a Dask cluster. Workers only compute, and the submitting process keeps the results.

A job is pickled once and placed on the cluster. Each of its tasks refers to that copy and adds only
its seeds. `on_cluster` wraps Dask's futures in the standard library's, so that `scheduling` can
treat a cluster as it treats local threads and processes.
"""

import asyncio
import time
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, cast

from evaluation.results.run import Run
from evaluation.run.jobs import Job, Submit
from evaluation.run.shipping import build, pack, play_packed
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.lazy import require_extra

require_extra("dask", "distributed")

import distributed  # noqa: E402

_CONNECT_SECONDS = 4
_RECOUNT_SECONDS = 2.0
_FEWEST_THREADS = 2  # Tasks are queued for this many threads even if the cluster has fewer.


@contextmanager
def open_client(client_or_address: Any) -> Iterator[distributed.Client]:
    """Give a client whose workers have been checked. One that is made here is closed afterwards."""
    if isinstance(client_or_address, distributed.Client):
        _check_workers(client_or_address)
        yield client_or_address
        return

    address = client_or_address
    if not isinstance(address, str):
        raise FMABError(f"client must be a Dask Client or an address, not {type(address).__name__}")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FMABError(
            f"cannot reach a Dask scheduler at {address} ({error}): check the address, and that "
            "`dask scheduler` runs there"
        ) from error
    with client:
        _check_workers(client)
        yield client


def _check_workers(client: distributed.Client) -> None:
    """Raise unless the client is running and all its workers have this build of fmab-gym."""

    # A nested function is pickled by value, so it runs even on a worker that lacks the package.
    def installed_version() -> str:
        try:
            import fmab_gym
        except ImportError:
            return "no fmab-gym"
        try:
            from evaluation.run import shipping
        except ImportError:
            return f"fmab-gym version {getattr(fmab_gym, '__version__', 'unknown')}"
        return f"fmab-gym version {shipping.build()}"

    if client.status != "running":
        raise FMABError(f"the Dask client is {client.status}: make a new one")

    versions_by_worker = client.run(installed_version, on_error="ignore")
    for address, version in versions_by_worker.items():
        if version != installed_version():
            raise FMABError(
                f"the worker at {address} has {version}, but this process has "
                f"{installed_version()}: install the same version on every worker"
            )


class ClusterSize:
    """The cluster's size, which is counted again every few seconds since workers come and go."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._counted_at = -_RECOUNT_SECONDS
        self._threads: int | None = None

    def threads(self) -> int:
        """Return the number of threads to queue tasks for."""
        if time.monotonic() - self._counted_at >= _RECOUNT_SECONDS:
            self._recount()
        return max(_FEWEST_THREADS, self._threads or 0)

    def _recount(self) -> None:
        """Ask the scheduler for its threads, and warn if their number has just become 0."""
        if self._client.status != "running":
            raise FMABError(
                "the connection to the Dask scheduler was lost: check that it still runs, and "
                "try again"
            )
        threads_before = self._threads
        with suppress(OSError):
            self._threads = sum(self._client.nthreads().values())
        self._counted_at = time.monotonic()

        if self._threads == 0 and threads_before != 0:
            lack = "no workers"
            if threads_before:
                lack += " any more (a policy may have killed them: see their logs)"
            # The time makes each a new warning, which Python would otherwise show only once.
            warnings.warn(
                f"at {time.strftime('%X')} the Dask scheduler has {lack}; waiting for one",
                stacklevel=3,
            )


@contextmanager
def on_cluster(client: distributed.Client) -> Iterator[Submit]:
    """Give a way to submit tasks to the cluster. On leaving, unfinished ones are cancelled."""
    running: dict[Future[list[Run]], distributed.Future[Any]] = {}
    event_loop = cast(Any, client.loop).asyncio_loop

    # A job's tasks are submitted one after another, so only the latest job need be remembered.
    @lru_cache(maxsize=1)
    def send_job(job: Job) -> Any:
        # A task, unlike scattered data, is computed again if the worker that holds it dies.
        return client.submit(bytes, pack(job), key=f"fmab-job-{uuid.uuid4().hex}")

    def submit(job: Job, seeds: list[int]) -> Future[list[Run]]:
        key = f"fmab-runs-{uuid.uuid4().hex}"
        task = client.submit(_play_until_cancelled, send_job(job), tuple(seeds), build(), key=key)
        # A result that is lost with its worker has to be waited for again. Each is fetched in a
        # coroutine of its own, so that this holds up no other.
        result = asyncio.run_coroutine_threadsafe(_fetch(task, job.label), event_loop)
        running[result] = task
        result.add_done_callback(running.pop)
        return result

    try:
        yield submit
    finally:
        unfinished = running.copy()
        for result in unfinished:
            result.cancel()
        if unfinished and client.status == "running":
            with suppress(OSError):
                client.cancel(list(unfinished.values()))


async def _fetch(task: "distributed.Future[list[Run]]", label: str) -> list[Run]:
    """Wait for a task's runs. If it keeps killing its worker, blame the policy called `label`."""
    try:
        runs: list[Run] = await task
    except distributed.KilledWorker as error:
        raise FMABError(
            f"policy {label!r} killed its Dask worker {error.allowed_failures + 1} times, by a "
            "crash or by using too much memory: see the workers' logs"
        ) from error
    return runs


def _play_until_cancelled(packed: bytes, seeds: tuple[int, ...], expected_build: str) -> list[Run]:
    """Play a task on a worker, and stop early if it is cancelled.

    Dask cannot interrupt a running task, so the task has to look for its own cancellation.
    """
    worker = distributed.get_worker()
    task = worker.state.tasks.get(worker.get_current_task())

    def raise_if_cancelled(_: float) -> None:
        if task is not None and task.state == "cancelled":
            raise FMABError("the job was cancelled")

    return play_packed(packed, list(seeds), expected_build, tick=raise_if_cancelled)
