"""Sending a job, with the user's own code, to another process."""

import io
import pickle
import sys
from contextlib import suppress
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numba
from numba.extending import is_jitted

import fmab_gym
from evaluation.records import Run
from evaluation.running.jobs import Job
from evaluation.running.play import Tick, play_runs
from fmab_gym.compiled.jit import sources_digest
from fmab_gym.support.errors import FMABError, describe
from fmab_gym.support.origins import is_users_module


def build() -> str:
    """The version, and a digest of the code that decides a run."""
    return f"{fmab_gym.__version__} (build {sources_digest('policies')})"


def pack(job: Job) -> bytes:
    """Pickle a job with the user's modules by value, since a worker may not have their files."""
    registered: list[ModuleType] = []
    already = cloudpickle.list_registry_pickle_by_value()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, type | FunctionType | ModuleType):
                module = obj if isinstance(obj, ModuleType) else sys.modules.get(obj.__module__)
                if module and module.__name__ not in already and is_users_module(module):
                    with suppress(ValueError):  # not importable, and so by value anyway
                        cloudpickle.register_pickle_by_value(module)
                        registered.append(module)
                        already.add(module.__name__)
            if is_jitted(obj) and is_users_module(obj.py_func.__module__):
                # numba's own pickle would find the kernel that a worker was sent before an edit.
                return _jitted, (obj.py_func, obj.targetoptions)
            return super().reducer_override(obj)

    buffer = io.BytesIO()
    try:
        Pickler(buffer).dump(job.arguments())
    except Exception as error:
        raise FMABError(
            f"policy {job.label!r} cannot be sent to other processes ({describe(error)}): "
            "create such objects in reset, or use one worker"
        ) from error
    finally:
        for module in registered:
            cloudpickle.unregister_pickle_by_value(module)
    return buffer.getvalue()


def _jitted(function: FunctionType, options: dict[str, Any]) -> Any:
    return numba.jit(**options)(function)


def play_packed(
    packed: bytes, seeds: list[int], wanted: str, tick: Tick = lambda _: None
) -> list[Run]:
    if wanted != build():
        raise FMABError(f"a worker has fmab-gym version {build()}, but this process has {wanted}")
    label, policy, setting, to_keep = _unpack(packed)
    return play_runs(label, policy, setting, to_keep, seeds, tick)


_unpack = lru_cache(maxsize=2)(pickle.loads)  # a user's kernel then compiles once per worker
