"""Reading from a function's bytecode which attributes it reads, and which it assigns to.

For the method

    def act(self, obs, info):
        self.pulls += 1
        self.best = np.argmax(self.scores)

`loads_in` gives `pulls`, `argmax` and `scores`. `stores_in` gives a literal store to `pulls`, and a
store to `best` that is not literal. Neither says which object an attribute belongs to. Both include
the code of the lambdas and comprehensions within the function.
"""

import dis
from functools import cache
from types import CodeType
from typing import NamedTuple

from fmab_gym._utils.origins import instructions

# These are the names of the bytecode instructions that read an attribute.
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_LITERAL_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
_VARIABLE_LOAD_PREFIXES = ("LOAD_FAST", "LOAD_DEREF")


class Store(NamedTuple):
    """An assignment to an attribute.

    Attributes:
        name: The attribute's name.
        is_literal: Whether it is like `self.x = 0` or `self.x += 1`, and so cannot turn one of
            Python's numbers into a NumPy scalar.
    """

    name: str
    is_literal: bool


@cache
def loads_in(code: CodeType) -> frozenset[str]:
    """Return the names of the attributes that the code reads."""
    steps = list(instructions(code))
    names = {step.argval for step in steps if step.opname in ATTRIBUTE_LOADS}

    # With `getattr(self, "x")` in the code, any of its strings may be an attribute's name.
    global_names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    if "getattr" in global_names or "hasattr" in global_names:
        names |= {step.argval for step in steps if step.opname == "LOAD_CONST"}
    return frozenset(name for name in names if isinstance(name, str))


@cache
def stores_in(code: CodeType) -> frozenset[Store]:
    """Return the code's assignments to attributes."""
    steps = list(instructions(code))
    stores = set()
    for position, step in enumerate(steps):
        if step.opname == "STORE_ATTR":
            is_literal = _ends_in_literal_store(steps[: position + 1])
            stores.add(Store(step.argval, is_literal))
    return frozenset(stores)


def _ends_in_literal_store(steps: list[dis.Instruction]) -> bool:
    """Return whether the assignment with which these instructions end is a literal one.

    The two literal forms end as follows:

        self.x = 0      LOAD_CONST 0, LOAD_FAST self, STORE_ATTR x
        self.x += 1     LOAD_CONST 1, BINARY_OP +=, SWAP, STORE_ATTR x
    """
    is_update = [step.opname for step in steps[-3:-1]] == ["BINARY_OP", "SWAP"]
    if is_update:
        value, *later_steps = steps[-4:]
    else:
        value, *later_steps = steps[-3:]
        if not later_steps[0].opname.startswith(_VARIABLE_LOAD_PREFIXES):
            return False  # The owner takes several instructions, so `value` is one of those.

    # A jump into the middle brings another value, as in `self.x = y if z else 0`.
    has_other_values = any(step.is_jump_target for step in later_steps)
    return value.opname in _LITERAL_LOADS and not has_other_values
