"""Telling a user's own code from installed code, and finding what a function refers to.

The user's code is treated differently from a library's. Errors point to a line of it, and caches
and stores follow it so that they notice an edit.
"""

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

# These are this project's packages. Each may import only those before it.
PACKAGES = ("fmab_gym", "policies", "evaluation")


@cache
def is_library_file(filename: str) -> bool:
    """Return whether a file belongs to Python, to an installed package or to this project."""
    if filename.startswith("<frozen") or filename.endswith(".pyx"):
        return True
    path = Path(filename)
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return True
    return any(path.is_relative_to(folder) for folder in _library_folders())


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
    """Return whether a module, or the one with this name, is a user's script, notebook or file.

    A module that is not known counts as the user's.
    """
    if not isinstance(module, ModuleType):
        module = sys.modules.get(module or "")
    if module is None or module.__name__ == "__main__":
        return True

    filename = vars(module).get("__file__")
    if filename:
        return not is_library_file(filename)
    if module.__spec__ is None:
        return True

    # What is left is a built-in module, which has no folders, or a folder with no __init__.py.
    folders = module.__spec__.submodule_search_locations or ()
    return not all(is_library_file(folder) for folder in folders)


def package_of(definition: Any) -> str:
    """Return the name of the top-level package in which a function or a class was defined."""
    package, _, _ = str(definition.__module__).partition(".")
    return package


def is_ours(definition: Any) -> bool:
    """Return whether a function or a class is this project's."""
    return package_of(definition) in PACKAGES and not is_users_module(definition.__module__)


def place_in_code(filename: str, line: object) -> str:
    """Return a place for an error message, such as "mine.py, line 3".

    A notebook's cell has no file, or one whose name means nothing to its user, so it is called
    "your code".
    """
    is_cell = filename.startswith("<") or Path(filename).parent.name.startswith("ipykernel_")
    name = "your code" if is_cell else Path(filename).name
    return f"{name}, line {line}"


def read_source(path: Path) -> bytes:
    """Return a source file's bytes, which are the same whichever line ends a checkout gave it."""
    return path.read_bytes().replace(b"\r\n", b"\n")


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the code's bytecode instructions, then those of the functions and classes in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def named_values(function: FunctionType) -> Iterator[Any]:
    """Yield what a function can reach by name.

    That is the globals that it names, its closure, the attributes that it may read from the user's
    modules among those, and its defaults.
    """
    names = _names_used_in(function.__code__)
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        # Reading a cell raises a ValueError if its variable is not bound yet.
        with suppress(ValueError):
            values.append(cell.cell_contents)

    # The list grows during this loop, so that modules within modules are followed too.
    visited = set()
    for value in values:
        if isinstance(value, ModuleType) and value not in visited and is_users_module(value):
            visited.add(value)
            attributes = vars(value)
            values.extend(attributes[name] for name in names if name in attributes)
        yield value
    yield from function.__defaults__ or ()


def _names_used_in(code: CodeType) -> list[str]:
    """Return the names of the globals and attributes that code uses, including its nested code."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _names_used_in(constant)
    return names
