"""`self.name = value` in a compiled method, with Python's meaning or a clear error.

numba would cast a float to an int in silence, and keep a view where Python has its own copy. So
each such statement is turned into a call that sees the value's true type.
"""

from functools import cache
from typing import Any

from numba import types
from numba.core import cgutils, ir
from numba.core.errors import TypingError
from numba.core.rewrites import Rewrite, register_rewrite
from numba.extending import intrinsic

from fmab_gym._jit.failures import in_words
from fmab_gym._jit.structs import NeedsGeneralField, StructType, write_field
from fmab_gym._utils.errors import StateError
from fmab_gym._utils.origins import place_in_code

CHECKS_ASSIGNMENTS = "__fmab_checks_assignments__"  # a global that marks such a function


class _AssignByCall(Rewrite):  # type: ignore[misc]
    def __init__(self, state: Any) -> None:
        self.typing_context = state.typingctx

    def match(self, function_ir: Any, block: Any, *_: Any) -> bool:
        self.block = block
        is_marked = CHECKS_ASSIGNMENTS in function_ir.func_id.func.__globals__
        return is_marked and any(isinstance(each, ir.SetAttr) for each in block.body)

    def apply(self) -> Any:
        scope, statements = self.block.scope, list(self.block.body)
        self.block.clear()
        for each in statements:
            if isinstance(each, ir.SetAttr):
                callee, result = (scope.make_temp(each.loc) for _ in range(2))
                place = place_in_code(each.loc.filename, each.loc.line)
                assign = ir.Global("assign", _assigner(each.attr, place), each.loc)
                call = ir.Expr.call(callee, (each.target, each.value), (), each.loc)
                self.block.append(ir.Assign(assign, callee, each.loc))
                self.block.append(ir.Assign(call, result, each.loc))
            else:
                self.block.append(each)
        self.typing_context.refresh()  # to learn of new assigners
        return self.block


register_rewrite("before-inference")(_AssignByCall)


@cache
def _assigner(name: str, place: str) -> Any:
    """Return a function, for compiled code, that assigns to this attribute at this line."""

    def assign(typing_context: Any, struct: Any, given: Any) -> Any:
        if not isinstance(struct, StructType) or name not in struct.layout.places:
            raise TypingError(
                f"self.{name} needs a first value in reset: a number or a NumPy array"
            )
        kind = struct.layout.places[name][1]
        given = given.type if isinstance(given, types.Optional) else types.unliteral(given)

        if kind.accepts(given) and _loses_gaps(given, kind.numba_type()):
            raise NeedsGeneralField((struct.layout.label, name))

        def store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = _owned(context, builder, arguments[1], given, kind.numba_type())
            write_field(context, builder, signature, (arguments[0], value), name)
            context.nrt.decref(builder, kind.numba_type(), value)
            return context.get_dummy_value()

        def refuse(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            message = (
                f"self.{name} is {kind} after reset, and {place} cannot change it to "
                f"{in_words(given)} with compiled = True: {kind.remedy}"
            )
            with builder.if_then(cgutils.true_bit):
                context.call_conv.return_user_exc(builder, StateError, (message,))
            return context.get_dummy_value()

        return types.none(struct, given), store if kind.accepts(given) else refuse

    return intrinsic(assign)


def _loses_gaps(given: Any, wanted: Any) -> bool:
    if isinstance(given, types.BaseTuple):
        return any(map(_loses_gaps, given, wanted))
    return isinstance(given, types.Array) and wanted.layout not in ("A", given.layout)


def _owned(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """A new reference of the wanted type. An array that the runtime only lends is copied."""
    if isinstance(given, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, value, len(given)), given, wanted, strict=True)
        return context.make_tuple(builder, wanted, [_owned(context, builder, *p) for p in parts])
    if not isinstance(given, types.Array) or given.mutable:
        context.nrt.incref(builder, given, value)
        return context.cast(builder, value, given, wanted)
    array = context.make_array(given)(context, builder, value)
    is_lent = builder.and_(*(cgutils.is_null(builder, p) for p in (array.meminfo, array.parent)))
    result = cgutils.alloca_once_value(builder, value)
    with builder.if_else(is_lent) as (if_lent, if_own):
        with if_lent:
            copied = given.copy(layout="C", readonly=False)
            copy = context.compile_internal(builder, _copy, copied(given), [value])
            builder.store(copy, result)
        with if_own:
            context.nrt.incref(builder, given, value)
    return builder.load(result)


def _copy(array: Any) -> Any:
    return array.copy()
