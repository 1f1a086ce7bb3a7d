"""The code behind an import, read from its files without running it.

A fingerprint finds most of the user's code by following objects. That misses a module which a
function imports in its body, since it may not be loaded yet. Here such imports are read from the
function's bytecode, and followed through the files that they name.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import CodeType

from fmab_gym._utils.origins import PACKAGES, instructions, is_library_file, read_source


def imported_packages(code: CodeType, own_package: str | None) -> Iterator[str]:
    """Yield the top-level package of each import in the code.

    A relative import counts as one of `own_package`, and is left out if there is none.
    """
    # The two loads before an import give its level, which is its number of leading dots, and then
    # the names that it takes.
    second_last_load: object = 0
    last_load: object = None
    for instruction in instructions(code):
        if instruction.opname == "IMPORT_NAME":
            is_relative = bool(second_last_load)
            module = own_package if is_relative else instruction.argval
            if module:
                yield module.partition(".")[0]
        elif instruction.opname.startswith("LOAD_"):
            second_last_load = last_load
            last_load = instruction.argval


def sources_behind(packages: Iterable[str]) -> list[bytes | str]:
    """Return what identifies these packages, and all that the user's ones import in turn.

    A user's package gives the contents of its files. An installed library gives its version, or
    else a digest of its files. Python's own packages and this project's give nothing.
    """
    sources: list[bytes | str] = []
    queue = list(dict.fromkeys(packages))
    # The loop also reaches the packages that it appends to the queue.
    for package in queue:
        files = [] if package in PACKAGES else _files_of(package)
        is_users_package = bool(files) and not is_library_file(str(files[0]))
        if not is_users_package:
            version = _installed_version(package) or library_digest(package)
            if version:
                sources.append(version)
            continue

        for file in files:
            source = read_source(file)
            sources.append(source)
            queue += [name for name in _imports_in(source, file) if name not in queue]
    return sources


def library_digest(package: str) -> str:
    """Return a digest of an installed package's files, or "" for Python's own and for ours."""
    if not package or _is_pythons_or_ours(package):
        return ""
    files = [file for file in _files_of(package) if is_library_file(str(file))]
    if not files:
        return ""

    digest = blake2b(digest_size=16)
    for file in files:
        digest.update(read_source(file))
    return digest.hexdigest()


def _imports_in(source: bytes, file: Path) -> list[str]:
    """Return the packages that a file imports, once each, or none if it does not compile."""
    with suppress(SyntaxError, ValueError):
        code = compile(source, file, "exec")
        return list(dict.fromkeys(imported_packages(code, own_package=None)))
    return []


def _is_pythons_or_ours(package: str) -> bool:
    return package in sys.stdlib_module_names or package in PACKAGES


def _installed_version(package: str) -> str:
    """Return the versions of the distributions that provide a package, or "" if there are none."""
    if _is_pythons_or_ours(package):
        return ""
    distributions = sorted(set(_distributions_by_package().get(package, ())))
    return " ".join(metadata.version(name) for name in distributions)


@cache
def _distributions_by_package() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def _files_of(package: str) -> list[Path]:
    """Return the source files of a top-level package or module, without importing it."""
    try:
        spec = find_spec(package)
    except (ValueError, ImportError):
        return []
    if spec is None:
        return []

    if spec.submodule_search_locations:
        files: list[Path] = []
        for folder in spec.submodule_search_locations:
            files += Path(folder).rglob("*.py")
        return sorted(files)
    if spec.has_location and spec.origin:
        return [Path(spec.origin)]
    return []
