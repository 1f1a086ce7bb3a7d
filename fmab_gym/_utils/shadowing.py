"""Errors for a user's folder or file that has the name of one of our packages.

`policies` and `evaluation` are common names in a research project. Whichever of the two Python
finds first hides the other, and the import error that follows would not say why.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path


def require_ours(package: str) -> None:
    """Raise an `ImportError` if importing `package` would give the user's code in place of ours."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return

    imported = Path(spec.origin)
    ours = Path(__file__).parents[2] / package / "__init__.py"
    if imported.resolve() == ours.resolve():
        return

    is_package = bool(spec.submodule_search_locations)
    users_path = imported.parent if is_package else imported
    raise ImportError(f"{users_path} hides fmab-gym's package {package!r}: {_remedy(users_path)}")


def explain_hidden_modules(package: str) -> None:
    """Make a failed import of `package.name` say so if our package hides the user's module.

    Python prefers our package to a folder with no `__init__.py`, wherever that folder is.
    """
    # The last finder is asked only about imports that would otherwise fail.
    sys.meta_path.append(_HiddenModuleFinder(package))


class _HiddenModuleFinder:
    """An import finder that never finds a module, but may explain why one is missing."""

    def __init__(self, package: str) -> None:
        self.package = package

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Raise if the missing module is in a folder that is named as the package is."""
        parent, _, _ = name.rpartition(".")
        if parent != self.package:
            return
        for entry in sys.path:
            users_path = Path(entry, self.package).absolute()
            if PathFinder.find_spec(name, [str(users_path)]):
                raise ImportError(
                    f"cannot import {name}, because fmab-gym's package {self.package!r} hides "
                    f"{users_path}: {_remedy(users_path)}"
                )


def _remedy(users_path: Path) -> str:
    """Return the advice that ends both errors."""
    return (
        f"rename yours, for example to my_{users_path.name}, and change your imports of it. "
        "In a notebook, then restart the kernel"
    )
