"""Timing that survives a noisy machine: ratios of neighbouring measurements, then their median."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from policies import make_policy
from policies._runtime.zoo_policy import accelerator_class

FMAB = str(Path(sys.executable).with_name("fmab"))

_BUFFER = np.empty(4096)
_RNG = np.random.default_rng(0)


def graph_for(name: str) -> str:
    """A ring, where the N squared messages of a complete graph would be all that is measured."""
    carries_each = make_policy(name).communication == "neighbours" and not accelerator_class(name)
    return "ring" if carries_each else "complete"


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def draw_seconds() -> float:
    """The time that `Generator.standard_normal` takes per number, into a cached buffer."""
    calls = 2000
    total = seconds(lambda: [_RNG.standard_normal(out=_BUFFER) for _ in range(calls)])
    return total / (calls * len(_BUFFER))


def median(measure: Callable[[], float], repeats: int = 5) -> float:
    """The median of several measurements, after one that warms the caches."""
    measure()
    return statistics.median(measure() for _ in range(repeats))


def time_ratio(top: Callable[[], object], bottom: Callable[[], object], repeats: int = 5) -> float:
    return median(lambda: seconds(top) / seconds(bottom), repeats)


def command(*words: str, **variables: str) -> Callable[[], object]:
    env = os.environ | variables
    return lambda: subprocess.run(words, check=True, capture_output=True, env=env)


def in_fresh_process(code: str) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a script. Linux only."""
    peak = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", code + peak], check=True, capture_output=True)
    return time.perf_counter() - start, int(done.stdout.split()[-1]) * 1024 / 1e9


def show(what: str, value: float, least: float | None = None, most: float | None = None) -> None:
    target, met = "", True
    if least is not None:
        target, met = f"at least {least:g}", value >= least
    if most is not None:
        target, met = f"at most {most:g}", value <= most
    print(f"{what:<66}{value:>9.3g}  {target}{'' if met else '  MISSED'}", flush=True)


def run_chosen(benchmarks: Mapping[str, Callable[[], None]]) -> None:
    """Run those named on the command line, or all."""
    if unknown := set(sys.argv[1:]) - set(benchmarks):
        sys.exit(f"unknown benchmark {unknown.pop()!r}: choose from {', '.join(benchmarks)}")
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
