"""Errors for a user's folder or file that has the name of one of our packages."""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path


def require_ours(package: str) -> None:
    """Raise an `ImportError` if importing `package` would give the user's code in place of ours."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return
    found = Path(spec.origin)
    ours = Path(__file__).parents[2] / package / "__init__.py"
    if found.resolve() == ours.resolve():
        return
    theirs = found.parent if spec.submodule_search_locations else found
    raise ImportError(f"{theirs} hides fmab-gym's package {package!r}: {_remedy(theirs)}")


def explain_hidden_modules(package: str) -> None:
    """Make a failed import of `package.name` say so if our package hides the user's module.

    Python prefers our package to a folder with no `__init__.py`, wherever that folder is.
    """
    # The last finder is asked only about imports that would otherwise fail.
    sys.meta_path.append(_HiddenModuleFinder(package))


class _HiddenModuleFinder:
    def __init__(self, package: str) -> None:
        self.package = package

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Raise if the missing module is in a folder that is named as the package is."""
        if name.rpartition(".")[0] != self.package:
            return
        for entry in sys.path:
            theirs = Path(entry, self.package).absolute()
            if PathFinder.find_spec(name, [str(theirs)]):
                raise ImportError(
                    f"cannot import {name}, because fmab-gym's package {self.package!r} hides "
                    f"{theirs}: {_remedy(theirs)}"
                )


def _remedy(theirs: Path) -> str:
    return (
        f"rename yours, for example to my_{theirs.name}, and change your imports of it. "
        "In a notebook, then restart the kernel"
    )
