"""No package reads another's private members. `make lint` holds the imports' layers."""

import ast

from fmab_gym._utils.origins import PACKAGES
from helpers import ROOT


def private_names(package):
    """Those that the package defines, and those that it reads from other objects or imports."""
    defined, read = set(), set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.FunctionDef):
                defined.add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined.add(node.id)
            elif isinstance(node, ast.Attribute):
                is_own = getattr(node.value, "id", "") == "self"
                (defined if is_own else read).add(node.attr)
            elif isinstance(node, ast.ImportFrom):
                read.update(alias.name for alias in node.names)
    return [{name for name in names if name[0] == "_" != name[-1]} for names in (defined, read)]


def test_private_members_stay_in_their_package():
    names = {package: private_names(package) for package in PACKAGES}
    anyones = set().union(*(defined for defined, _ in names.values()))
    anyones.discard("_replace")  # A NamedTuple's is public, in spite of its underscore.
    assert "_template" in anyones
    trespass = {package: (read - defined) & anyones for package, (defined, read) in names.items()}
    assert trespass == {package: set() for package in PACKAGES}
