"""Sending a job, with the user's own code, to another process."""

import pickle
from functools import lru_cache

import fmab_gym
from evaluation.results.run import Run
from evaluation.run.jobs import Job
from evaluation.run.loop import Tick, compile_for, play_runs
from fmab_gym._jit import pickling
from fmab_gym._jit.source_digests import all_sources_digest
from fmab_gym._utils.errors import FMABError, describe


def build() -> str:
    """The version, and a digest of the code that decides a run."""
    return f"{fmab_gym.__version__} (build {all_sources_digest('policies')})"


def pack(job: Job) -> bytes:
    try:
        return pickling.dumps(job.arguments())
    except Exception as error:
        raise FMABError(
            f"policy {job.label!r} cannot be sent to other processes ({describe(error)}): "
            "create such objects in reset, or use one worker"
        ) from error


def play_packed(
    packed: bytes, seeds: list[int], wanted: str, tick: Tick = lambda _: None
) -> list[Run]:
    if wanted != build():
        raise FMABError(f"a worker has fmab-gym version {build()}, but this process has {wanted}")
    label, policy, setting, to_keep = _unpack(packed)
    return play_runs(label, policy, setting, to_keep, seeds, tick)


def compile_packed(packed: bytes, seed: int) -> None:
    _, policy, setting, _ = _unpack(packed)
    compile_for(policy, setting, seed)


_unpack = lru_cache(maxsize=2)(pickle.loads)  # a user's kernel then compiles once per worker
