"""Inserting calls into a function while numba compiles it."""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from numba import types
from numba.core import ir
from numba.core.ir_utils import build_definitions, get_definition, guard


class Rewriter:
    """Adds statements before one of a block's own. Once types are known, it types them too."""

    def __init__(self, state: Any, block: Any, place: Any, is_typed: bool) -> None:
        self.state = state
        self.block = block
        self.place = place
        self.types = state.typemap if is_typed else None

    @classmethod
    def expressions(
        cls, state: Any, *kinds: str, is_typed: bool = True
    ) -> Iterator[tuple["Rewriter", Any]]:
        """Yield each statement that assigns an expression of these kinds, with a rewriter for it.

        Without `is_typed`, new statements get no types, since the function will be typed again.
        """
        for block in state.func_ir.blocks.values():
            statements = block.body
            block.body = []
            for each in statements:
                if is_assignment(each, *kinds):
                    yield cls(state, block, each.loc, is_typed), each
                block.append(each)
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)

    def function_and_operands(self, expression: Any) -> tuple[Any, list[Any]]:
        if expression.op != "call":
            return expression.fn, [expression.lhs, expression.rhs]
        callee = self.state.typemap[expression.func.name]
        return getattr(callee, "typing_key", None), list(expression.args)

    def constant(self, value: str | bool | None) -> Any:
        """Return a new variable that holds the value."""
        kind = types.none if value is None else types.literal(value)
        return self.assign(ir.Const(value, self.place), kind)

    def attribute(self, owner: Any, name: str) -> Any:
        """Return a new variable that holds the attribute. Types must not be known yet."""
        return self.assign(ir.Expr.getattr(owner, name, self.place))

    def packed(self, variables: Sequence[Any]) -> Any:
        """Return a new variable that holds a tuple of the variables. It gets no type."""
        return self.assign(ir.Expr.build_tuple(list(variables), self.place))

    def unpacked(self, variable: Any) -> list[Any]:
        """Return a new variable for each item of a tuple. Types must be known."""
        return [
            self.assign(ir.Expr.static_getitem(variable, position, None, self.place), kind)
            for position, kind in enumerate(self.state.typemap[variable.name])
        ]

    def call(self, function: Any, *arguments: Any) -> Any:
        """Return a new variable that holds the result of the call."""
        context = self.state.typingctx
        context.refresh()
        kind = context.resolve_value_type(function)
        callee = self.assign(ir.Global(function.__name__, function, self.place), kind)
        call = ir.Expr.call(callee, arguments, (), self.place)
        if self.types is None:
            return self.assign(call)
        given = tuple(self.types[each.name] for each in arguments)
        signature = self.state.calltypes[call] = context.resolve_function_type(kind, given, {})
        return self.assign(call, signature.return_type)

    def assign(self, value: Any, kind: Any = None) -> Any:
        """Return a new variable of this numba type that holds the value."""
        target = self.block.scope.redefine("$inserted", self.place)
        if self.types is not None:
            self.types[target.name] = kind
        self.block.append(ir.Assign(value, target, self.place))
        return target


def is_assignment(statement: Any, *kinds: str) -> bool:
    """Return whether a statement assigns an expression of one of these kinds."""
    return isinstance(statement, ir.Assign) and getattr(statement.value, "op", None) in kinds


def attribute_called(state: Any, call: Any) -> str:
    """Return `name` for a call such as `x.name(...)`, and an empty string for any other call."""
    definition = guard(get_definition, state.func_ir, call.func)
    return getattr(definition, "attr", "")


def constant_behind(state: Any, variable: Any) -> Any:
    """Its value, if it is a constant, a global or a module's attribute; otherwise None."""
    definition = guard(get_definition, state.func_ir, variable)
    if getattr(definition, "op", None) == "getattr":
        owner = constant_behind(state, definition.value)
        return getattr(owner, definition.attr, None) if isinstance(owner, ModuleType) else None
    return definition.value if isinstance(definition, ir.Const | ir.Global | ir.FreeVar) else None
