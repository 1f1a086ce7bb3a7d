"""Teaching numba to treat a pointer to a row of words as an object with attributes.

`structs.py` writes an object's attributes into a row. This module makes code such as

    team.agents[2].total += 1.0

compile to a load and a store at a fixed offset from a pointer.

numba compiles in two stages, and a new type has to be registered for both. *Typing* works out the
type of each expression. *Lowering* then turns each expression into LLVM instructions, which it
emits with a `builder`. A type also has a *data model*, which says what its values are to LLVM, and
an *unboxing* function, which makes such a value from a Python argument. An *intrinsic* is a new
function for compiled code that does both stages by hand: called with the types of the arguments, it
returns the call's signature and a function that emits the call's instructions.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    overload,
    register_model,
    unbox,
)

if TYPE_CHECKING:
    from fmab_gym._jit.structs import Layout


class StructType(types.Type):  # type: ignore[misc]
    """numba's type of an object with a certain layout. A value is a pointer to the object's row.

    numba tells types apart by their names, so the name holds the layout's digest.
    """

    def __init__(self, layout: "Layout") -> None:
        self.layout = layout
        super().__init__(f"{layout.class_name}#{layout.digest}")


class ObjectListType(types.Type):  # type: ignore[misc]
    """numba's type of an `ObjectList`. A value is a pointer to the first object's row."""

    def __init__(self, item_type: StructType) -> None:
        self.item_type = item_type
        super().__init__(f"rows of {item_type}")

    @property
    def key(self) -> Any:
        """What numba compares to tell whether two such types are the same."""
        return self.item_type


class PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    """The data model of a value that is just a pointer to words, with no reference to count."""

    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, cgutils.intp_t.as_pointer())


register_model(StructType)(PointerModel)
register_model(ObjectListType)(PointerModel)


# Reading and writing a field


@infer_getattr
class _FieldTyping(AttributeTemplate):  # type: ignore[misc]
    """Tells numba the type of `struct.name`."""

    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> Any:
        """Return the field's type, or None if there is no such field, as for a method."""
        layout = struct_type.layout
        type_name = dict(layout.unsupported).get(name)
        if type_name:
            raise TypingError(f"self.{name} is a {type_name}: keep it in a NumPy array")
        if name not in layout.slots:
            return None
        return layout.slots[name].kind.numba_type()


def _emit_getattr(context: Any, builder: Any, struct_type: StructType, row: Any, name: str) -> Any:
    """Emit the code of `struct.name`, and return a new reference to the field's value."""
    value = _emit_load(context, builder, struct_type.layout, row, name)
    value_type = struct_type.layout.slots[name].kind.numba_type()
    return impl_ret_borrowed(context, builder, value_type, value)


def emit_setattr(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    """Emit the code of `struct.name = value`, for a value that has the field's type.

    The `arguments` are the pointer to the row and the value, and the `signature` has their types.
    """
    layout = signature.args[0].layout
    row, value = arguments
    offset, kind = layout.slots[name]
    if name not in layout.reassigned:
        raise TypingError(
            f"{layout.class_name}.{name} was not declared as changing: list it in the call to share"
        )

    if kind.meminfo_offsets():
        # The field takes a reference to its new value before it gives up that to the old one,
        # since the two may be the same. `nrt` is numba's runtime, which counts references.
        context.nrt.incref(builder, kind.numba_type(), value)
        old_value = _emit_load(context, builder, layout, row, name)
        context.nrt.decref(builder, kind.numba_type(), old_value)

    for position, word in enumerate(kind.store(context, builder, value), start=offset):
        builder.store(word, _word_pointer(builder, row, position))


def _emit_load(context: Any, builder: Any, layout: "Layout", row: Any, name: str) -> Any:
    """Emit the code that reads a field, and return its value, with no reference counted."""
    offset, kind = layout.slots[name]
    positions = range(offset, offset + kind.size)
    words = [builder.load(_word_pointer(builder, row, position)) for position in positions]

    if name not in layout.reassigned:
        # This tells LLVM that the words never change, so that it can move the loads out of loops.
        for word in words:
            word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return kind.load(context, builder, words)


def _word_pointer(builder: Any, row: Any, position: int) -> Any:
    """Emit the code that points to one word of a row. LLVM's `gep` is pointer arithmetic."""
    return cgutils.gep(builder, row, position)


lower_getattr_generic(StructType)(_emit_getattr)
lower_setattr_generic(StructType)(emit_setattr)


# Getting a pointer to a row: from a Python argument, from an address, or from a list


def _unbox_handle(struct_type: StructType, handle: Any, unboxing: Any) -> Any:
    """Emit the code that reads `handle.address`, when Python passes a `Handle` to a kernel."""
    python = unboxing.pyapi
    address_object = python.object_getattr_string(handle, "address")
    address = python.long_as_longlong(address_object)
    python.decref(address_object)
    return NativeValue(struct_type.layout.load(unboxing.context, unboxing.builder, [address]))


unbox(StructType)(_unbox_handle)


def address_caster(layout: "Layout") -> Callable[[Any], Any]:
    """Return an intrinsic that takes the address of a row of this layout, and gives its object."""

    def object_at(typing_context: Any, address_type: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return layout.load(context, builder, arguments)

        struct_type = layout.numba_type()
        return struct_type(types.int64), emit

    caster: Callable[[Any], Any] = intrinsic(object_at)
    return caster


@intrinsic  # type: ignore[untyped-decorator]
def _row_at(typing_context: Any, list_type: Any, index_type: Any) -> Any:
    """Compile `_row_at(rows, index)`, which gives the object at that index of a list."""
    item_type = list_type.item_type

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first_row, index = arguments
        offset = builder.mul(index, cgutils.intp_t(item_type.layout.row_size))
        return builder.gep(first_row, [offset])

    return item_type(list_type, types.int64), emit


def _choose_getitem(rows: Any, index: Any) -> Any:
    """Return the code of `rows[index]`, given the types of the two, if `rows` is an object list."""
    if not isinstance(rows, ObjectListType):
        return None
    return lambda rows, index: _row_at(rows, index)


overload(operator.getitem, strict=False, jit_options={"forceinline": True})(_choose_getitem)
