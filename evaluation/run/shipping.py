"""Sending a job, with the user's own code, to another process.

The sender calls `pack`. The worker, on this machine or on a cluster, calls `play_packed` or
`compile_packed` with the result.
"""

import pickle
from functools import lru_cache

import fmab_gym
from evaluation.results.run import Run
from evaluation.run.jobs import Job, JobArguments
from evaluation.run.loop import Tick, compile_for, ignore_progress, play_runs
from fmab_gym._jit import pickling
from fmab_gym._jit.source_digests import all_sources_digest
from fmab_gym._utils.errors import FMABError, describe_error


def build() -> str:
    """Return this installation's version, with a digest of the code that decides a run.

    A cluster's workers are asked for theirs by this name, whichever release they have.
    """
    return f"{fmab_gym.__version__} (build {all_sources_digest('policies')})"


def pack(job: Job) -> bytes:
    """Pickle all of a job but its seeds, together with the user's code that it needs."""
    try:
        return pickling.dumps(job.arguments())
    except Exception as error:
        raise FMABError(
            f"policy {job.label!r} cannot be sent to other processes ({describe_error(error)}): "
            "create such objects in reset, or use one worker"
        ) from error


def play_packed(
    packed: bytes, seeds: list[int], expected_build: str, tick: Tick = ignore_progress
) -> list[Run]:
    """Play some seeds of a packed job, unless this worker's build is not the sender's."""
    if expected_build != build():
        raise FMABError(
            f"a worker has fmab-gym version {build()}, but this process has {expected_build}: "
            "install the same version on every worker"
        )
    return play_runs(*_unpack(packed), seeds, tick)


def compile_packed(packed: bytes, seed: int) -> None:
    """Compile a packed job's machine code into the disk cache."""
    job = _unpack(packed)
    compile_for(job.policy, job.setting, seed)


@lru_cache(maxsize=2)
def _unpack(packed: bytes) -> JobArguments:
    """Unpickle a job. The result is cached, so that a user's kernel compiles once on a worker."""
    arguments: JobArguments = pickle.loads(packed)
    return arguments
