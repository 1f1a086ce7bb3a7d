"""Making `super().method(...)` compile, by turning it into a direct call.

numba does not know `super`. But the object's class is known before compiling, and so is the
function that each such call leads to. So the bytecode of

    return super().act(obs, info)

is patched to do what this would, where `parent_act` is a constant that holds the compiled function:

    return parent_act(self, obs, info)

The patch has the length of the instructions that it replaces, so jumps and line numbers stay right.
"""

import dis
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

# These may come between loading the name `super` and loading the method, in any version of Python.
_STEPS_BEFORE_METHOD = {
    "PRECALL",
    "CALL",
    "LOAD_DEREF",
    "LOAD_FAST",
    "LOAD_FAST_BORROW",
    "EXTENDED_ARG",
}
# An instruction is one byte for the operation, and one for its argument.
_INSTRUCTION_SIZE = 2
# These are the low bits of the argument of LOAD_SUPER_ATTR, which Python has since 3.12.
_LOADS_METHOD = 0b01
_SUPER_HAS_ARGUMENTS = 0b10


class _SuperLookup(NamedTuple):
    """The instructions that evaluate one `super().method`, before the call's arguments.

    Attributes:
        start: The offset of their first byte in the bytecode.
        stop: The offset after their last byte.
        method: The name of the method.
    """

    start: int
    stop: int
    method: str


def parent_methods(function: FunctionType, cls: type) -> dict[str, FunctionType]:
    """Return, by name, what a method calls through `super()` when `self` is of this class."""
    code = function.__code__
    names = [lookup.method for lookup in _super_lookups(code)]
    if not (names and function.__closure__ and "__class__" in code.co_freevars):
        return {}

    # Python gives a method that uses `super()` a closure with the class in which it was written.
    cell = function.__closure__[code.co_freevars.index("__class__")]
    parents = super(cell.cell_contents, cls)
    members = {name: getattr(parents, name, None) for name in names}
    return {name: member for name, member in members.items() if isinstance(member, FunctionType)}


def with_direct_calls(code: CodeType, callee_for: Callable[[str], Any]) -> CodeType:
    """Return a copy of a method's code in which each `super().name(...)` is a direct call.

    Args:
        code: The method's code.
        callee_for: It gives the function to call for a name, or None to leave the call as it is.
    """
    bytecode = bytearray(code.co_code)
    constants = list(code.co_consts)
    for start, stop, method in _super_lookups(code):
        callee = callee_for(method)
        if callee is None:
            continue
        constants.append(callee)
        bytecode[start:stop] = _push_callee_and_self(code, len(constants) - 1, stop - start)
    return code.replace(co_code=bytes(bytecode), co_consts=tuple(constants))


def _push_callee_and_self(code: CodeType, constant_index: int, n_bytes: int) -> bytearray:
    """Return `n_bytes` of bytecode that push a constant and then `self`.

    Looking a method up leaves just that on the stack, so the call that follows needs no change.
    """
    high_byte, low_byte = divmod(constant_index, 256)
    # `self` lives in a cell if a function within the method uses it.
    is_self_in_cell = code.co_varnames[0] in code.co_cellvars
    load_self = "LOAD_DEREF" if is_self_in_cell else "LOAD_FAST"

    steps = [("EXTENDED_ARG", high_byte), ("LOAD_CONST", low_byte), (load_self, 0)]
    n_spare_steps = n_bytes // _INSTRUCTION_SIZE - len(steps)
    steps += [("NOP", 0)] * n_spare_steps

    bytecode = bytearray()
    for opname, argument in steps:
        bytecode.extend((dis.opmap[opname], argument))
    return bytecode


def _super_lookups(code: CodeType) -> Iterator[_SuperLookup]:
    """Yield each place where the code looks up a method to call on `super()`, with no arguments."""
    if "super" not in code.co_names:
        return

    steps = list(dis.get_instructions(code))
    for first, step in enumerate(steps):
        if step.opname != "LOAD_GLOBAL" or step.argval != "super":
            continue
        last = first + 1
        while steps[last].opname in _STEPS_BEFORE_METHOD:
            last += 1
        if _loads_method_of_bare_super(steps[last], previous=steps[last - 1]):
            yield _SuperLookup(step.offset, steps[last + 1].offset, steps[last].argval)


def _loads_method_of_bare_super(step: dis.Instruction, previous: dis.Instruction) -> bool:
    """Return whether a step after `super` loads a method, and `super` was given no arguments."""
    if step.opname == "LOAD_METHOD":
        # In Python 3.11 the previous step calls `super`, and has the number of its arguments.
        return previous.arg == 0
    if step.opname == "LOAD_SUPER_ATTR":
        flags = step.arg or 0
        return bool(flags & _LOADS_METHOD) and not flags & _SUPER_HAS_ARGUMENTS
    return False
