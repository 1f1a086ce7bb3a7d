"""One method of an ordinary object, compiled with all that it reaches, and called by address.

A caller that has only addresses is compiled once for all classes.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fmab_gym._jit.classes import ClassLayout, layout_of
from fmab_gym._jit.freshness import settled
from fmab_gym._jit.jit import specialise
from fmab_gym._jit.sharing import Handle
from fmab_gym._jit.structs import Field, NeedsGeneralField, pointer_to
from fmab_gym._utils.errors import StateError

_LOCK = threading.RLock()
_SIGNATURE = (types.int64,)

object_at: Any = None  # stands for a cast in the template below


class _MachineCode(NamedTuple):
    layout: ClassLayout
    entry: Callable[[int], int]
    address: int


_known: dict[Any, _MachineCode] = {}
_general_fields: dict[ClassLayout, frozenset[Field]] = {}


class CompiledStep:
    """`value.step()`, which returns an int. Objects of one `family` mostly have one layout.

    `inspect` is called before one that may be new is compiled.
    """

    def __init__(self, value: Any, family: Any, inspect: Callable[[], None]) -> None:
        try:
            code = _known.get(family) or settled()[family]
            self.handle = Handle(value, code.layout)
        except (KeyError, StateError, NeedsGeneralField):
            with _LOCK:
                inspect()
                self.handle, code = _laid_out(value)
            (_known if code.layout.is_all_ours else settled())[family] = code
        self.addresses = code.address, self.handle.address
        self._entry = code.entry

    def __call__(self) -> int:
        return self._entry(self.handle.address)


def _laid_out(value: Any) -> tuple[Handle, _MachineCode]:
    """Lay the object out and compile it. A field takes its general form only if it must."""
    first = layout_of(value, "step")
    while True:
        layout = (
            layout_of(value, "step", _general_fields[first]) if first in _general_fields else first
        )
        try:
            return Handle(value, layout), _compiled(layout)
        except NeedsGeneralField as found:
            _general_fields[first] = _general_fields.get(first, frozenset()) | set(found.args)


@cache
def _compiled(layout: ClassLayout) -> _MachineCode:
    step: Any = specialise(_step, layout.digest, layout.is_cachable, object_at=pointer_to(layout))
    entry, result = step.compile(_SIGNATURE), step.overloads[_SIGNATURE]
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    _dispatchers.append(step)
    return _MachineCode(layout, entry, address)


_dispatchers: list[Any] = []  # which own the machine code


def _step(address: int) -> int:
    result: int = object_at(address).step()
    return result


def _call_step(typing_context: Any, code: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(types.int64, _SIGNATURE).as_pointer()
        function = builder.inttoptr(arguments[0], pointer)
        status, result = convention.call_function(
            builder, function, types.int64, _SIGNATURE, arguments[1:]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, types.int64), generate


call_step = intrinsic(_call_step)
