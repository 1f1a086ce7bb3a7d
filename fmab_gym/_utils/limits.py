"""Limits on sizes and on memory, which are checked before anything is allocated.

A job that is too large then ends with an error that says so, and is not killed by the system.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError

MAX_AGENTS = 10**6
MAX_ARMS = 10**5
MAX_CELLS = 10**8  # This limits the agents times the arms.
MAX_EDGES = 5 * 10**7
MAX_HORIZON = 10**12
MAX_RUNS = 10**7
MAX_FILE_BYTES = 2 * 10**9
MAX_QUEUED_BYTES = 2**31  # This limits the messages that are on their way in one run.
MAX_CURVE_BYTES = 16 * 10**9

# Means and noise up to these sizes have squares and sums that stay finite, or that fit a float32.
MAX_MAGNITUDE = 1e90
MAX_FLOAT32_MAGNITUDE = 1e30

# This allows for a world's five N x M arrays, and for the temporaries of drawing an instance.
SIMULATION_BYTES_PER_CELL = 64
# A job of up to this many bytes is assumed to fit, which saves asking the system.
_ALWAYS_FITS = 10**8


def check_size(n_agents: int, n_arms: int, copies: int = 1) -> None:
    """Raise if a problem is past the limits, or if `copies` simulations of it would not fit."""
    checked_agents = validate.whole("n_agents", n_agents, most=MAX_AGENTS)
    checked_arms = validate.whole("n_arms", n_arms, most=MAX_ARMS)
    cells = checked_agents * checked_arms

    size = f"{n_agents:,} agents x {n_arms:,} arms"
    if cells > MAX_CELLS:
        raise FMABError(f"{size} is {cells:,} cells, past the limit of {MAX_CELLS:,}")
    check_memory(copies * cells * SIMULATION_BYTES_PER_CELL, size, "use a smaller problem")


def check_memory(needed: float, job: str, remedy: str) -> None:
    """Raise if fewer than `needed` bytes are available, naming the job and giving the remedy."""
    if needed <= _ALWAYS_FITS:
        return
    available = available_memory()
    if needed > available:
        raise FMABError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory "
            f"but {available / 1e9:,.1f} GB is available: {remedy}"
        )


def available_memory() -> int:
    """Return how many more bytes this process can use."""
    import psutil

    # A container's or a batch job's cap is not in the machine's figures.
    on_machine = int(psutil.virtual_memory().available)
    return min([on_machine, *room_under_caps(Path("/"))])


class _CgroupVersion(NamedTuple):
    """Where one version of Linux's control groups keeps its figures for memory.

    Attributes:
        controller: The controller's name in /proc/self/cgroup, and its folder in /sys/fs/cgroup.
        cap_file: The file that holds a group's cap.
        usage_file: The file that holds what the group uses.
        reclaimable_key: The entry of memory.stat that counts cached files which can be dropped.
    """

    controller: str
    cap_file: str
    usage_file: str
    reclaimable_key: str


_CGROUP_V2 = _CgroupVersion("", "memory.max", "memory.current", "inactive_file")
_CGROUP_V1 = _CgroupVersion(
    "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"
)


def room_under_caps(root: Path) -> Iterator[int]:
    """Yield the bytes left under the cap of this process's control group, and of each above it.

    Groups with no cap are skipped. `root` is the root of the file system.
    """
    groups = _cgroups_by_controller(root)
    for version in (_CGROUP_V2, _CGROUP_V1):
        mount = root / "sys/fs/cgroup" / version.controller
        innermost = Path(groups.get(version.controller, "/").lstrip("/"))
        for group in (innermost, *innermost.parents):
            room = _room_in_cgroup(mount / group, version)
            if room is not None:
                yield room


def _cgroups_by_controller(root: Path) -> dict[str, str]:
    """Return the path of this process's control group for each controller, if Linux lists any."""
    groups = {}
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            for controller in controllers.split(","):
                groups[controller] = group
    return groups


def _room_in_cgroup(folder: Path, version: _CgroupVersion) -> int | None:
    """Return the bytes left under one control group's cap, or None if it has no readable cap."""
    # A group with no cap has "max" in that file, which raises a ValueError.
    with suppress(OSError, ValueError):
        room = int((folder / version.cap_file).read_text())
        with suppress(OSError, KeyError):
            room -= int((folder / version.usage_file).read_text())
            lines = (folder / "memory.stat").read_text().splitlines()
            statistics = dict(line.split() for line in lines)
            # The usage includes cached files, which give way when memory is needed.
            room += int(statistics[version.reclaimable_key])
        return max(0, room)
    return None
