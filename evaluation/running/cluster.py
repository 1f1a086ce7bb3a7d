"""Running on a Dask cluster. Workers only compute; the submitting process keeps the results."""

import time
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from evaluation.running.jobs import Job
from evaluation.running.records import Run
from evaluation.running.shipping import build, pack, play_packed
from fmab_gym.errors import FMABError
from fmab_gym.lazy import require_extra

require_extra("dask", "distributed")

import distributed  # noqa: E402

if TYPE_CHECKING:
    from evaluation.running.scheduling import Submit

_CONNECT_SECONDS = 4
_threads_seen: dict[str, tuple[float, int]] = {}


@contextmanager
def open_client(given: Any) -> Iterator[distributed.Client]:
    if isinstance(given, distributed.Client):
        _check_workers(given)
        yield given
        return
    if not isinstance(given, str):
        raise FMABError(f"client must be a Dask Client or an address, not {type(given).__name__}")
    try:
        client = distributed.Client(given, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FMABError(
            f"cannot reach a Dask scheduler at {given} ({error}): check the address, and that "
            "`dask scheduler` runs there"
        ) from error
    with client:
        _check_workers(client)
        yield client


def _check_workers(client: distributed.Client) -> None:
    def installed() -> str:  # nested, so that it travels by value to workers that lack the package
        try:
            import fmab_gym
        except ImportError:
            return "no fmab-gym"
        try:
            from evaluation.running import shipping
        except ImportError:
            return f"fmab-gym version {getattr(fmab_gym, '__version__', 'unknown')}"
        return f"fmab-gym version {shipping.build()}"

    if client.status != "running":
        raise FMABError(f"the Dask client is {client.status}: make a new one")
    found = client.run(installed, on_error="ignore")
    if not found:
        warnings.warn("the scheduler has no workers yet; waiting for one", stacklevel=2)
    for address, version in found.items():
        if version != installed():
            raise FMABError(
                f"the worker at {address} has {version}, but this process has {installed()}: "
                "install the same version on every worker"
            )


def cluster_threads(client: distributed.Client) -> int:
    """The cluster's size, asked again every few seconds since workers come and go."""
    asked, threads = _threads_seen.get(client.id, (-1e9, 0))
    if time.monotonic() - asked > 2:
        if client.status != "running":
            raise FMABError("the connection to the Dask scheduler was lost")
        with suppress(OSError):
            threads = sum(client.nthreads().values())
        _threads_seen[client.id] = time.monotonic(), threads
    return max(2, threads)


@contextmanager
def on_cluster(client: distributed.Client) -> Iterator["Submit"]:
    running: set[Any] = set()

    @lru_cache(maxsize=1)
    def shipped(job: Job) -> Any:
        # A task, unlike scattered data, is computed again if the worker that holds it dies.
        return client.submit(bytes, pack(job), key=f"fmab-job-{uuid.uuid4().hex}")

    def submit(job: Job, seeds: list[int]) -> Future[list[Run]]:
        result: Future[list[Run]] = Future()

        def finish(task: Any) -> None:
            try:
                result.set_result(task.result())
            except (Exception, CancelledError) as error:
                result.set_exception(error)
            running.discard(task)

        key = f"fmab-runs-{uuid.uuid4().hex}"
        task = client.submit(_play_while_wanted, shipped(job), tuple(seeds), build(), key=key)
        running.add(task)
        task.add_done_callback(finish)
        return result

    try:
        yield submit
    finally:
        if running and client.status == "running":
            with suppress(OSError):
                client.cancel(list(running))


def _play_while_wanted(packed: bytes, seeds: tuple[int, ...], wanted: str) -> list[Run]:
    """Dask cannot interrupt a running task, so the task looks for its own cancellation."""
    worker = distributed.get_worker()
    task = worker.state.tasks.get(worker.get_current_task())

    def tick(_: float) -> None:
        if task is not None and task.state == "cancelled":
            raise FMABError("the job was cancelled")

    return play_packed(packed, list(seeds), wanted, tick)
