"""Telling a user's own code from installed code."""

import os
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

PACKAGES = ("fmab_gym", "policies", "evaluation")


@cache
def is_library_file(filename: str) -> bool:
    """Whether a file belongs to Python, to an installed package or to this project's packages."""
    if filename.startswith("<frozen") or filename.endswith(".pyx"):
        return True
    path = Path(filename)
    homes = [Path(os.__file__).parent, *(Path(__file__).parents[1] / name for name in PACKAGES)]
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return installed or any(path.is_relative_to(home) for home in homes)


def is_users_module(module: ModuleType | str | None) -> bool:
    """Whether a module is a script, a notebook or a file of the user's. An unknown one is."""
    found = module if isinstance(module, ModuleType) else sys.modules.get(module or "")
    if found is None or found.__name__ == "__main__":
        return True
    filename = vars(found).get("__file__")
    return not is_library_file(filename) if filename else found.__spec__ is None
