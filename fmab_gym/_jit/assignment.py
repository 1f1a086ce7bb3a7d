"""Giving `self.name = value` in a compiled method Python's meaning, or else a clear error.

Left to itself, numba casts the value to the field's type, and stores what it gets. That goes wrong
in two ways:

    self.total = 0.5            # If `reset` left an int here, this would store 0 in silence.
    self.means = obs["means"]   # This would keep a view of the simulation's array, which changes
                                # in the next round. In plain Python the agent has its own copy.

So each such statement is replaced by a call `assign(self, value)`, which sees the value's true
type. It makes the first line an error, and copies the array in the second.

The replacing is done by a *rewrite*, which numba runs on a function's intermediate representation
(IR, see `rewriting.py`) before it infers types. `assign` is an *intrinsic*: numba calls it with the
types of the arguments, and it returns the call's signature and a function that emits the call's
LLVM instructions.
"""

from functools import cache
from typing import Any

from numba import types
from numba.core import cgutils, ir
from numba.core.errors import TypingError
from numba.core.rewrites import Rewrite, register_rewrite
from numba.extending import intrinsic

from fmab_gym._jit.failures import in_words
from fmab_gym._jit.struct_types import StructType, emit_setattr
from fmab_gym._jit.structs import FieldName, NeedsGeneralField
from fmab_gym._utils.errors import StateError
from fmab_gym._utils.origins import place_in_code

# numba runs a rewrite on every function in the process. Ours changes only those that have a global
# of this name, which `functions.py` gives to its copies of methods and helpers.
CHECKS_ASSIGNMENTS = "__fmab_checks_assignments__"


class _AssignByCall(Rewrite):  # type: ignore[misc]
    """Replaces each assignment to an attribute by a call. numba calls `match`, then `apply`."""

    def __init__(self, state: Any) -> None:
        self.typing_context = state.typingctx

    def match(self, function_ir: Any, block: Any, *_: Any) -> bool:
        """Return whether this block of statements has assignments to replace, and remember it."""
        self.block = block
        is_marked = CHECKS_ASSIGNMENTS in function_ir.func_id.func.__globals__
        return is_marked and any(isinstance(statement, ir.SetAttr) for statement in block.body)

    def apply(self) -> Any:
        """Replace the assignments in the block that matched, and return that block."""
        statements = list(self.block.body)
        self.block.clear()
        for statement in statements:
            if isinstance(statement, ir.SetAttr):
                self._append_call_for(statement)
            else:
                self.block.append(statement)

        self.typing_context.refresh()  # This makes numba learn of the new intrinsics.
        return self.block

    def _append_call_for(self, assignment: Any) -> None:
        """Append the statements `callee = assign` and `result = callee(target, value)`."""
        location = assignment.loc
        callee = self.block.scope.make_temp(location)
        result = self.block.scope.make_temp(location)

        assign = _assigner(assignment.attr, place_in_code(location.filename, location.line))
        call = ir.Expr.call(callee, (assignment.target, assignment.value), (), location)
        self.block.append(ir.Assign(ir.Global("assign", assign, location), callee, location))
        self.block.append(ir.Assign(call, result, location))


register_rewrite("before-inference")(_AssignByCall)


@cache
def _assigner(name: str, place: str) -> Any:
    """Return the intrinsic `assign(owner, value)` for one attribute and one line of code."""

    def assign(typing_context: Any, owner_type: Any, value_type: Any) -> Any:
        if not isinstance(owner_type, StructType) or name not in owner_type.layout.slots:
            raise TypingError(
                f"self.{name} needs a first value in reset: a number or a NumPy array"
            )

        # The value's type may say that it can be None, or that it is one particular constant.
        if isinstance(value_type, types.Optional):
            value_type = value_type.type
        else:
            value_type = types.unliteral(value_type)
        kind = owner_type.layout.slots[name].kind

        def emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            row, value = arguments
            field_type = kind.numba_type()
            value = _emit_owned_value(context, builder, value, value_type, field_type)
            emit_setattr(context, builder, signature, (row, value), name)
            context.nrt.decref(builder, field_type, value)  # The field took its own reference.
            return context.get_dummy_value()

        def emit_error(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            message = (
                f"self.{name} is {kind} after reset, and {place} cannot change it to "
                f"{in_words(value_type)} with compiled = True: {kind.remedy}"
            )
            # Raising ends a block of LLVM code, so it needs a branch of its own.
            with builder.if_then(cgutils.true_bit):
                context.call_conv.return_user_exc(builder, StateError, (message,))
            return context.get_dummy_value()

        call_signature = types.none(owner_type, value_type)
        if not kind.accepts(value_type):
            return call_signature, emit_error  # The error comes only if the line is ever run.
        if _needs_strides(value_type, kind.numba_type()):
            raise NeedsGeneralField(FieldName(owner_type.layout.class_name, name))
        return call_signature, emit_store

    return intrinsic(assign)


def _needs_strides(value_type: Any, field_type: Any) -> bool:
    """Return whether a value has an array that may have gaps, where its field cannot hold any."""
    if isinstance(value_type, types.BaseTuple):
        return any(map(_needs_strides, value_type, field_type))
    if not isinstance(value_type, types.Array):
        return False
    # An array type's `layout` is its order in memory, and "A" allows any.
    return field_type.layout not in ("A", value_type.layout)


def _emit_owned_value(
    context: Any, builder: Any, value: Any, value_type: Any, field_type: Any
) -> Any:
    """Emit the code that makes a new reference, of the field's type, that is safe to keep."""
    if isinstance(value_type, types.BaseTuple):
        items = cgutils.unpack_tuple(builder, value, len(value_type))
        owned_items = [
            _emit_owned_value(context, builder, item, item_type, field_item_type)
            for item, item_type, field_item_type in zip(items, value_type, field_type, strict=True)
        ]
        return context.make_tuple(builder, field_type, owned_items)

    if isinstance(value_type, types.Array) and not value_type.mutable:
        return _emit_copy_if_borrowed(context, builder, value, value_type)

    context.nrt.incref(builder, value_type, value)
    return context.cast(builder, value, value_type, field_type)


def _emit_copy_if_borrowed(context: Any, builder: Any, value: Any, array_type: Any) -> Any:
    """Emit the code that copies a read-only array if it is borrowed, or else takes a reference.

    An array that is borrowed from the runtime (`views.py`) has no meminfo, which is numba's handle
    on memory that it allocated. Nor has it a parent, with which `kinds.py` marks an object's own.
    """
    array = context.make_array(array_type)(context, builder, value)
    has_no_meminfo = cgutils.is_null(builder, array.meminfo)
    has_no_parent = cgutils.is_null(builder, array.parent)
    is_borrowed = builder.and_(has_no_meminfo, has_no_parent)

    result = cgutils.alloca_once_value(builder, value)  # This is a local variable for the branches.
    with builder.if_else(is_borrowed) as (if_borrowed, otherwise):
        with if_borrowed:
            copy_type = array_type.copy(layout="C", readonly=False)
            copy = context.compile_internal(builder, _copy, copy_type(array_type), [value])
            builder.store(copy, result)
        with otherwise:
            context.nrt.incref(builder, array_type, value)
    return builder.load(result)


def _copy(array: Any) -> Any:
    return array.copy()
