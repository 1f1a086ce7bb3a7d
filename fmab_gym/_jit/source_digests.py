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
# recompiles nothing. Anything that is not listed counts. tests/jit/test_source_digests.py fails if
# a listed module defines a kernel, or if a module that counts imports a constant from one.
NEVER_COMPILED = (
    "fmab_gym.data",
    "fmab_gym.envs",
    "fmab_gym.options",
    "policies._runtime.zoo_policy",
    "policies.check",
    "policies.factory",
    "policies.harness_api",
    "policies.learning",
    "policies.zoo.catalogue",
    "evaluation",
)
# These count, although their packages are listed above.
COMPILED_EXCEPTIONS = (
    "fmab_gym.envs.features",
    "fmab_gym.envs.slots",
    "policies.learning.scoring",
    "policies.learning.weights",
    "evaluation.results.run",
    "evaluation.run.kernel_loop",
    "evaluation.studies.claims.lags",
)


def is_never_compiled(module: str) -> bool:
    """Return whether the module with this dotted name is left out of the cache's digest."""
    return _is_under(module, NEVER_COMPILED) and not _is_under(module, COMPILED_EXCEPTIONS)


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


def _is_under(module: str, names: tuple[str, ...]) -> bool:
    """Return whether a dotted name is one of these names, or lies inside one."""
    return any(module == name or module.startswith(f"{name}.") for name in names)


def _digest(paths: list[Path]) -> str:
    digest = blake2b(digest_size=6)
    for path in paths:
        digest.update(read_source(path))
    return digest.hexdigest()
