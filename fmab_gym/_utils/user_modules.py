"""Importing a name from a user's file or module, as in the spec `mine.py:MyPolicy`."""

import sys
from hashlib import blake2b
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from fmab_gym._utils.errors import FMABError, describe_error, unknown_name
from fmab_gym._utils.origins import read_source

PRIVATE_PREFIX = "_fmab_user_"


def load_attribute(where: str, name: str, kind: str = "function") -> Any:
    """Return what a user's file or module defines under a name.

    Args:
        where: The path of a .py file, or the name of a module.
        name: The name to look up in it.
        kind: What to call the thing in an error, if it is missing.
    """
    module = _load_module(where)
    if hasattr(module, name):
        return getattr(module, name)

    defined_there = [
        key
        for key, value in vars(module).items()
        if getattr(value, "__module__", "") == module.__name__
    ]
    raise unknown_name(kind, name, defined_there, where=f"in {where}")


def _load_module(where: str) -> ModuleType:
    """Import a module by name, or run a .py file. Either may import the files beside it."""
    is_file = where.endswith(".py")
    path = Path(where).expanduser().resolve()
    if is_file and not path.is_file():
        raise FMABError(f"no such file: {where}")

    folder = str(path.parent if is_file else Path.cwd())
    if folder not in sys.path:
        # The folder goes last, so that a user's policies.py does not hide our package.
        sys.path.append(folder)

    try:
        return _run_file(path) if is_file else import_module(where)
    except Exception as error:
        raise FMABError(f"could not import {where}: {describe_error(error)}") from error


def _run_file(path: Path) -> ModuleType:
    """Run a file as a module, under a private name that shadows nothing.

    The name is a digest of the path and the source, so the file runs again only after an edit.
    """
    source = read_source(path)
    name = PRIVATE_PREFIX + blake2b(bytes(path) + source, digest_size=8).hexdigest()
    if name in sys.modules:
        return sys.modules[name]

    spec = spec_from_file_location(name, path)
    assert spec is not None
    module = module_from_spec(spec)
    sys.modules[name] = module
    try:
        # Cached bytecode would miss an edit that keeps the size and is made within a second, so
        # the source is compiled afresh.
        exec(compile(source, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise

    # A store's fingerprint of the user's policy includes this digest.
    vars(module)["__source_digest__"] = blake2b(source, digest_size=16).hexdigest()
    return sys.modules[name]
