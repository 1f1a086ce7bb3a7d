"""Importing a name from a user's file or module."""

import sys
from hashlib import blake2b
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from fmab_gym._utils.errors import FMABError, describe, unknown_name
from fmab_gym._utils.origins import read_source

PRIVATE_PREFIX = "_fmab_user_"


def load_attribute(where: str, name: str, kind: str = "function") -> Any:
    module = _load_module(where)
    if not hasattr(module, name):
        own = vars(module).items()
        known = [key for key, value in own if getattr(value, "__module__", "") == module.__name__]
        raise unknown_name(kind, name, known, f"in {where}")
    return getattr(module, name)


def _load_module(where: str) -> ModuleType:
    """Import a module by name, or run a .py file under a private name that shadows nothing."""
    is_file = where.endswith(".py")
    path = Path(where).expanduser().resolve()
    if is_file and not path.is_file():
        raise FMABError(f"no such file: {where}")
    folder = str(path.parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a user's policies.py does not hide ours
    try:
        return _run_file(path) if is_file else import_module(where)
    except Exception as error:
        raise FMABError(f"could not import {where}: {describe(error)}") from error


def _run_file(path: Path) -> ModuleType:
    source = read_source(path)
    name = PRIVATE_PREFIX + blake2b(bytes(path) + source, digest_size=8).hexdigest()
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = module_from_spec(spec)
        try:
            # Compiled afresh: cached bytecode misses a same-sized edit made within a second.
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        vars(module)["__source_digest__"] = blake2b(source, digest_size=16).hexdigest()
    return sys.modules[name]
