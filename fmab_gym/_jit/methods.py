"""Compiling an object's `step` method, with all that it reaches, and calling it by its address.

This is where the class compiler is entered. The runtime hands it a team, which holds the agents:

    step = CompiledStep(team, family=type(agent), check=check_for_obstacles)
    last_round = step()     # This is `team.step()`, as machine code.

The team's attributes are written to a *row* of 64-bit words (`sharing.py`), and its *layout* says
which words hold which attribute (`classes.py`). Then the small function `_step` below is compiled
for that layout, which makes numba compile every method that `step` calls, down to the agent's
`act`.

The machine code has the same signature for every class: it takes the address of a row, and returns
an int. So other compiled code can call it through a function pointer, with `call_step`. The loop
that plays a run does that, and is thus compiled once for all classes.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fmab_gym._jit.class_layouts import ClassLayout
from fmab_gym._jit.classes import layout_of
from fmab_gym._jit.freshness import cache_while_unedited
from fmab_gym._jit.jit import specialise
from fmab_gym._jit.sharing import Handle
from fmab_gym._jit.struct_types import address_caster
from fmab_gym._jit.structs import FieldName, NeedsGeneralField
from fmab_gym._utils.errors import StateError

_LOCK = threading.RLock()
_STEP_ARGUMENT_TYPES = (types.int64,)

# In each copy of `_step`, `specialise` replaces this global by a function that turns an address
# into an object of that copy's layout.
object_at: Any = None


class _MachineCode(NamedTuple):
    """`_step`, compiled for one layout.

    Attributes:
        layout: The layout of the objects that it takes.
        entry: The function through which Python calls it.
        address: The address at which compiled code calls it.
    """

    layout: ClassLayout
    entry: Callable[[int], int]
    address: int


# This has the latest code of each family that has no class of a user's, and so cannot go stale.
_code_of_our_families: dict[Any, _MachineCode] = {}
# For each first layout, this has the fields that were widened to hold views or NumPy scalars.
_general_fields: dict[ClassLayout, frozenset[FieldName]] = {}
# numba's dispatchers own the machine code, so they are kept for as long as the process lives.
_dispatchers: list[Any] = []


class CompiledStep:
    """An object's `step()` method, which returns an int, as machine code for that object.

    From now on the object's state is in its row. `handle.read_back()` updates the Python object.

    Args:
        value: The object.
        family: A key for objects that mostly have the same layout, such as the agents' class.
            Making a layout is slow, so the family's latest one is tried first.
        check: A function that may raise to refuse the object. It is skipped if the object fits the
            family's latest code.

    Attributes:
        handle: The owner of the object's memory.
        addresses: Those of the machine code and of the object's row, as `call_step` takes them.
    """

    def __init__(self, value: Any, family: Any, check: Callable[[], None]) -> None:
        try:
            code = _latest_code(family)
            self.handle = Handle(value, code.layout)
        except (KeyError, StateError, NeedsGeneralField):
            # The family is new, or this object does not fit its latest layout.
            with _LOCK:
                check()
                self.handle, code = _lay_out_and_compile(value)
            _remember_code(family, code)

        self.addresses = (code.address, self.handle.address)
        self._entry = code.entry

    def __call__(self) -> int:
        """Run the method, and return its result."""
        return self._entry(self.handle.address)


def _latest_code(family: Any) -> _MachineCode:
    """Return the code that the family used last, or raise `KeyError` if none can be trusted."""
    if family in _code_of_our_families:
        return _code_of_our_families[family]
    code: _MachineCode = cache_while_unedited()[family]
    return code


def _remember_code(family: Any, code: _MachineCode) -> None:
    """Keep a family's code: for good if it is ours, and otherwise until the user may edit it."""
    if code.layout.is_all_ours:
        _code_of_our_families[family] = code
    else:
        cache_while_unedited()[family] = code


def _lay_out_and_compile(value: Any) -> tuple[Handle, _MachineCode]:
    """Write the object to memory and compile its `step`, with fields as narrow as they can be.

    Each field starts in the narrow form of its kind. Whenever writing or compiling shows that one
    needs the general form, that is noted for later objects too, and both start again.
    """
    narrowest = layout_of(value, "step")
    while True:
        general_fields = _general_fields.get(narrowest, frozenset())
        layout = layout_of(value, "step", general_fields) if general_fields else narrowest
        try:
            handle = Handle(value, layout)
            code = _compile_step(layout)
            return handle, code
        except NeedsGeneralField as request:
            _general_fields[narrowest] = general_fields | {request.field}


@cache
def _compile_step(layout: ClassLayout) -> _MachineCode:
    """Compile `_step` for a layout, or load its machine code from the cache on disk."""
    dispatcher: Any = specialise(
        _step, layout.digest, cached=layout.is_cachable, object_at=address_caster(layout)
    )
    entry = dispatcher.compile(_STEP_ARGUMENT_TYPES)

    compiled = dispatcher.overloads[_STEP_ARGUMENT_TYPES]
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    _dispatchers.append(dispatcher)
    return _MachineCode(layout, entry, address)


def _step(address: int) -> int:
    """Call `step` on the object whose row is at this address. Only copies of this are compiled."""
    result: int = object_at(address).step()
    return result


@intrinsic  # type: ignore[untyped-decorator]
def call_step(typing_context: Any, code_address_type: Any, row_address_type: Any) -> Any:
    """Compile `call_step(code_address, row_address)`, which runs a `CompiledStep`.

    This is an intrinsic: numba calls it with the types of the arguments, and it returns the call's
    signature and a function that emits the call's LLVM instructions.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code_address, row_address = arguments
        convention = context.call_conv
        function_type = convention.get_function_type(types.int64, _STEP_ARGUMENT_TYPES)
        function = builder.inttoptr(code_address, function_type.as_pointer())

        # A function that numba compiled returns a status, which says whether it raised an error.
        status, result = convention.call_function(
            builder, function, types.int64, _STEP_ARGUMENT_TYPES, [row_address]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, types.int64), emit
