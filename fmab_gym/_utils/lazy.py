"""Checking that an optional dependency is installed, before it is imported."""

from importlib.util import find_spec

from fmab_gym._utils.errors import MissingExtraError


def require_extra(extra: str, module: str) -> None:
    """Raise a `MissingExtraError` unless `module`, which this extra installs, can be found."""
    if find_spec(module) is None:
        raise MissingExtraError(
            f"this needs {module}, from the '{extra}' extra: "
            f'run pip install ".[{extra}]" in the fmab-gym checkout'
        )
