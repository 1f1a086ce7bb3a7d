"""Size limits, checked before anything is allocated."""

from pathlib import Path

from fmab_gym import validate
from fmab_gym.errors import FMABError

MAX_AGENTS = 10**6
MAX_ARMS = 10**5
MAX_CELLS = 10**8
MAX_EDGES = 5 * 10**7
MAX_HORIZON = 10**12
MAX_RUNS = 10**7
MAX_FILE_BYTES = 2 * 10**9
MAX_CURVE_BYTES = 16 * 10**9
MAX_MAGNITUDE = 1e90  # of a mean or the noise: squares and sums of these stay finite

SIMULATION_BYTES_PER_CELL = 64  # five arrays, and a draw's temporaries
_ALWAYS_FITS = 10**8


def check_size(n_agents: int, n_arms: int, copies: int = 1) -> None:
    cells = validate.whole("n_agents", n_agents, most=MAX_AGENTS) * validate.whole(
        "n_arms", n_arms, most=MAX_ARMS
    )
    size = f"{n_agents:,} agents x {n_arms:,} arms"
    if cells > MAX_CELLS:
        raise FMABError(f"{size} is {cells:,} cells, past the limit of {MAX_CELLS:,}")
    check_memory(copies * cells * SIMULATION_BYTES_PER_CELL, size, "use a smaller problem")


def check_memory(needed: float, job: str, mend: str) -> None:
    if needed > _ALWAYS_FITS and needed > (available := available_memory()):
        raise FMABError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory "
            f"but {available / 1e9:,.1f} GB is available: {mend}"
        )


def available_memory() -> int:
    import psutil

    available = int(psutil.virtual_memory().available)
    try:  # a container's cap is not in the machine's figures
        return min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return available
