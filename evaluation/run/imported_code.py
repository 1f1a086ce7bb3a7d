"""The code behind an import, read from its files without running it."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from importlib import metadata
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import CodeType

from fmab_gym._utils.origins import PACKAGES, instructions, is_library_file, read_source


def imported_by(code: CodeType, package: str | None) -> Iterator[str]:
    """The top-level packages that the code imports. A relative import is of its own `package`."""
    constants: deque[object] = deque([0, None], 2)  # an import follows its level and its names
    for instruction in instructions(code):
        if instruction.opname == "IMPORT_NAME":
            name = package if constants[0] else instruction.argval
            yield from [name.partition(".")[0]] if name else []
        elif instruction.opname.startswith("LOAD_"):
            constants.append(instruction.argval)


def sources_behind(packages: Iterable[str]) -> list[bytes | str]:
    """The files of the user's packages, and of those that they import in turn; and libraries."""
    found: list[bytes | str] = []
    queue = list(dict.fromkeys(packages))
    for package in queue:  # which grows
        files = [] if package in PACKAGES else _files(package)
        if not files or is_library_file(str(files[0])):
            found += filter(None, [_installed_version(package) or library_stamp(package)])
            continue
        for file in files:
            found.append(source := read_source(file))
            with suppress(SyntaxError, ValueError):
                imports = dict.fromkeys(imported_by(compile(source, file, "exec"), None))
                queue += [name for name in imports if name not in queue]
    return found


def library_stamp(package: str) -> str:
    """A digest of an installed package's files; empty for Python's own and for this project's."""
    if not package or package in sys.stdlib_module_names or package in PACKAGES:
        return ""
    digest = blake2b(digest_size=16)
    for file in (files := [file for file in _files(package) if is_library_file(str(file))]):
        digest.update(read_source(file))
    return digest.hexdigest() if files else ""


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def _installed_version(package: str) -> str:
    if package in sys.stdlib_module_names or package in PACKAGES:
        return ""
    return " ".join(map(metadata.version, sorted(set(_distributions().get(package, ())))))


def _files(package: str) -> list[Path]:
    spec: ModuleSpec | None = None
    with suppress(ValueError, ImportError):
        spec = find_spec(package)
    if spec and spec.submodule_search_locations:
        folders = map(Path, spec.submodule_search_locations)
        return sorted(file for folder in folders for file in folder.rglob("*.py"))
    return [Path(spec.origin)] if spec and spec.has_location and spec.origin else []
