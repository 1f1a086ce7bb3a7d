"""Telling a user's own code from installed code."""

import dis
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

PACKAGES = ("fmab_gym", "policies", "evaluation")


@cache
def is_library_file(filename: str) -> bool:
    """Whether a file belongs to Python, to an installed package or to this project's packages."""
    if filename.startswith("<frozen") or filename.endswith(".pyx"):
        return True
    path = Path(filename)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return installed or any(path.is_relative_to(home) for home in _library_folders())


@cache
def _library_folders() -> list[Path]:
    """Return the folders of Python, of this project and of the libraries that compiled code calls.

    Those libraries may lie outside `site-packages`, as they do after `pip install --target`.
    """
    folders = [Path(os.__file__).parent]
    folders += [Path(__file__).parents[2] / name for name in PACKAGES]
    for name in ("numpy", "numba", "scipy"):
        spec = find_spec(name)
        if spec is not None and spec.origin is not None:
            folders.append(Path(spec.origin).parent)
    return folders


def is_users_module(module: ModuleType | str | None) -> bool:
    """Whether a module is a script, a notebook or a file of the user's. An unknown one is."""
    found = module if isinstance(module, ModuleType) else sys.modules.get(module or "")
    if found is None or found.__name__ == "__main__":
        return True
    filename = vars(found).get("__file__")
    if filename or found.__spec__ is None:
        return not (filename and is_library_file(filename))
    folders = found.__spec__.submodule_search_locations or ()  # a folder with no __init__.py
    return not all(map(is_library_file, folders))


def package_of(definition: Any) -> str:
    return str(definition.__module__).partition(".")[0]


def is_ours(definition: Any) -> bool:
    """Whether a function or a class is this project's."""
    return package_of(definition) in PACKAGES and not is_users_module(definition.__module__)


def place_in_code(filename: str, line: object) -> str:
    """A notebook's cells have no file, or one whose name means nothing to its user."""
    is_cell = filename.startswith("<") or Path(filename).parent.name.startswith("ipykernel_")
    return f"{'your code' if is_cell else Path(filename).name}, line {line}"


def read_source(path: Path) -> bytes:
    """A source file's bytes, the same whichever line ends a checkout gave it."""
    return path.read_bytes().replace(b"\r\n", b"\n")


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of the code, then those of the functions and classes defined in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def named_values(function: FunctionType) -> Iterator[Any]:
    """What a function can reach by name: its closure, defaults, globals and modules' attributes."""
    names = _names(function.__code__)
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not bound yet
            values.append(cell.cell_contents)
    modules = set()
    for value in values:  # which grows
        if isinstance(value, ModuleType) and value not in modules and is_users_module(value):
            modules.add(value)
            values += [vars(value)[name] for name in names if name in vars(value)]
        yield value
    yield from function.__defaults__ or ()


def _names(code: CodeType) -> list[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for names in inner for name in names)]
