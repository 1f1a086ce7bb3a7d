"""Digests of this project's source files, which decide when cached machine code is out of date.

numba's own cache looks only at the file that defines a function, and so misses an edit to a callee
or to a constant in another file. Our cache is keyed by every file that could reach machine code.
"""

from collections.abc import Iterator
from functools import cache
from hashlib import blake2b
from pathlib import Path

from fmab_gym._utils.origins import PACKAGES, read_source

_ROOT = Path(__file__).parents[2]

# No function or constant of these modules and packages ends up in machine code, so editing them
# recompiles nothing. Anything that is not listed counts, which makes a new file safe by default.
NEVER_COMPILED = (
    "fmab_gym.data",
    "fmab_gym.options",
    "policies.check",
    "policies.factory",
    "policies.harness_api",
    "policies.learning.adapter",
    "policies.learning.network",
    "policies.learning.training",
    "policies.zoo.catalogue",
    "evaluation.board",
    "evaluation.cli",
    "evaluation.harness",
    "evaluation.report",
    "evaluation.results",
    "evaluation.store",
    "evaluation.suites",
)


def is_never_compiled(module: str) -> bool:
    """Return whether the module with this dotted name is left out of the cache's digest."""
    return any(module == name or module.startswith(f"{name}.") for name in NEVER_COMPILED)


@cache
def compiled_sources_digest(package: str) -> str:
    """Return a digest of the files that the machine code of a package's kernels may depend on."""
    paths = [path for module, path in source_files(package) if not is_never_compiled(module)]
    return _digest(paths)


@cache
def all_sources_digest(package: str) -> str:
    """Return a digest of every file of a package and of the packages that it may import."""
    return _digest([path for _, path in source_files(package)])


def source_files(package: str) -> Iterator[tuple[str, Path]]:
    """Yield the dotted name and the path of each module of a package and of those below it."""
    last = PACKAGES.index(package)
    for name in PACKAGES[: last + 1]:
        for path in sorted((_ROOT / name).rglob("*.py"), key=Path.as_posix):
            parts = path.relative_to(_ROOT).with_suffix("").parts
            yield ".".join(parts).removesuffix(".__init__"), path


def _digest(paths: list[Path]) -> str:
    digest = blake2b(digest_size=6)
    for path in paths:
        digest.update(read_source(path))
    return digest.hexdigest()
