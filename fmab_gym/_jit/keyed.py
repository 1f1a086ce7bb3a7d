"""Named tuples that compiled code reads as it would a dict: `record["name"]`.

In plain Python an agent's `obs` is a dict, but numba has no dict whose values differ in type. So in
compiled code `obs` is a named tuple, and this module makes `obs["means"]` mean `obs.means`.

numba calls indexing by a constant a `static_getitem`, and has the constant at hand when it compiles
one. Like any operation, it is registered in two halves. The *typing* says which type the result
has, and the *lowering* emits the LLVM instructions that compute it.
"""

from typing import Any, TypeVar

from numba import types
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed, lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer, signature

Record = TypeVar("Record", bound=type)

_keyed_classes: set[type] = set()


def keyed(record: Record) -> Record:
    """Let compiled code index a `NamedTuple` class by its fields' names. Use it as a decorator.

    The first line of the class's docstring is shown to a user who asks for a key that it lacks.
    """
    _keyed_classes.add(record)
    return record


class _KeyTyping(AbstractTemplate):  # type: ignore[misc]
    """Tells numba the type of `record["name"]`."""

    key = "static_getitem"

    def generic(self, arguments: Any, keywords: Any) -> Any:
        """Return the signature of the indexing, or None if it is not that of a keyed record."""
        record_type, name = arguments
        record_class = getattr(record_type, "instance_class", None)
        if record_class not in _keyed_classes or not isinstance(name, str):
            return None
        if name not in record_type.fields:
            raise TypingError(f"there is no key {name!r}. {record_class.__doc__}")

        field_type = record_type[record_type.fields.index(name)]
        return signature(field_type, *arguments)


def _emit_getitem(context: Any, builder: Any, call_signature: Any, arguments: Any) -> Any:
    """Emit the code of `record["name"]`, and return a new reference to the field's value."""
    record, name = arguments
    record_type = call_signature.args[0]
    value = builder.extract_value(record, record_type.fields.index(name))
    return impl_ret_borrowed(context, builder, call_signature.return_type, value)


infer(_KeyTyping)
lower_builtin("static_getitem", types.BaseNamedTuple, types.StringLiteral)(_emit_getitem)
