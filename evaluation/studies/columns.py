"""The columns that the tables of a sweep or a search have for their parameters."""

from collections.abc import Collection


def column_for(param: str, taken: Collection[str]) -> str:
    """Return the name of a parameter's column: its own name, or `param_NAME` if that is taken."""
    return f"param_{param}" if param in taken else param
