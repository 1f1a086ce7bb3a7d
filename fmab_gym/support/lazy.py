"""Late imports, which keep `import fmab_gym` quick and the extras optional."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fmab_gym.support.errors import MissingExtraError


def lazy_exports(package: str, **modules: str) -> Callable[[str], Any]:
    """Return a module `__getattr__` that imports each name from its submodule on first use."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return find


def require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(
            f"this needs {module}, from the '{extra}' extra: "
            f'run pip install ".[{extra}]" in the fmab-gym checkout'
        )
