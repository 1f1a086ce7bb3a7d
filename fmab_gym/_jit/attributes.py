"""Which attributes a function's code reads, and which it assigns to."""

import dis
from functools import cache
from types import CodeType
from typing import NamedTuple

from fmab_gym._utils.origins import instructions

_LITERALS = ("LOAD_CONST", "LOAD_SMALL_INT")


class Store(NamedTuple):
    """An assignment to an attribute. A literal one is `self.x = 0` or `self.x += 1`."""

    name: str
    is_literal: bool


@cache
def loads_in(code: CodeType) -> frozenset[str]:
    """Return the names of the attributes that the code reads."""
    reads = ("LOAD_ATTR", "LOAD_METHOD")
    steps = list(instructions(code))
    names = {each.argval for each in steps if each.opname in reads}
    if any(
        each.opname == "LOAD_GLOBAL" and each.argval in ("getattr", "hasattr") for each in steps
    ):
        names |= {each.argval for each in steps if each.opname == "LOAD_CONST"}
    return frozenset(name for name in names if isinstance(name, str))


@cache
def stores_in(code: CodeType) -> frozenset[Store]:
    """Return the code's assignments to attributes."""
    steps = list(instructions(code))
    return frozenset(
        Store(step.argval, _stores_a_literal(steps[: position + 1]))
        for position, step in enumerate(steps)
        if step.opname == "STORE_ATTR"
    )


def _stores_a_literal(steps: list[dis.Instruction]) -> bool:
    """Return whether the assignment with which these instructions end is a literal one."""
    is_update = [each.opname for each in steps[-3:-1]] == ["BINARY_OP", "SWAP"]
    value, *others = steps[-4:] if is_update else steps[-3:]
    is_owner_next = is_update or others[0].opname.startswith(("LOAD_FAST", "LOAD_DEREF"))
    # A jump into the middle brings another value, as in `self.x = y if z else 0`.
    has_other_values = any(each.is_jump_target for each in others)
    return value.opname in _LITERALS and is_owner_next and not has_other_values
