"""The tools with which our passes read and change a function while numba compiles it.

numba first translates bytecode into its *intermediate representation* (IR). That is a set of
*blocks*, each of which is a list of simple statements with no branch among them. Nearly every
statement assigns one expression to one variable, so `y = np.sqrt(x + 1)` becomes:

    $1 = global(np)
    $2 = getattr($1, "sqrt")
    $3 = const(1)
    $4 = x + $3         # This expression's `op` is "binop". That of `+=` is "inplace_binop".
    y = call $2($4)

A *pass* is one step of the compiler. It gets the compiler's `state`, in which `func_ir` is the IR.
Once types have been inferred, `typemap` has the type of each variable by its name, and `calltypes`
has the signature of each call. The IR keeps each variable's *definition*, which is the expression
that was assigned to it.

Most of our passes insert a call before a statement, and then make the statement use the result:

    for rewriter, statement in Rewriter.expressions(state, "binop"):
        statement.value.lhs = rewriter.call(convert, statement.value.lhs)
"""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler_machinery import FunctionPass
from numba.core.ir_utils import build_definitions, get_definition, guard

from fmab_gym._utils.origins import place_in_code

# These are the values in the IR that are known while compiling. A `FreeVar` is from the closure.
CONSTANT_SOURCES = (ir.Const, ir.Global, ir.FreeVar)


class Pass(FunctionPass):  # type: ignore[misc]
    """The base of our passes.

    A subclass needs the decorator `register_pass`, a unique `_name`, and a method `run_pass(state)`
    that returns whether it may have changed the IR.
    """

    def __init__(self) -> None:
        super().__init__()  # numba declares the constructor abstract, so it has to be overridden.


class Rewriter:
    """Inserts new statements before one statement of a function, and types them if need be.

    Get one from `Rewriter.expressions`. Each method that inserts a statement returns the new
    variable to which that statement assigns.
    """

    def __init__(self, state: Any, block: Any, location: Any, *, is_typed: bool) -> None:
        self._state = state
        self._block = block
        self._location = location
        # Before types are inferred, the state's own typemap is None too.
        self._typemap = state.typemap if is_typed else None

    @classmethod
    def expressions(
        cls, state: Any, *ops: str, is_typed: bool = True
    ) -> Iterator[tuple["Rewriter", Any]]:
        """Yield a rewriter with each statement that assigns an expression of certain sorts.

        The blocks are rebuilt on the way, so the caller must go on to the end.

        Args:
            state: The compiler's state.
            *ops: The sorts of expression, such as "call" or "binop".
            is_typed: Whether new statements get types, if the function has them already. Pass False
                if its types will be inferred again.
        """
        for block in state.func_ir.blocks.values():
            statements = block.body
            block.body = []
            for statement in statements:
                if is_assignment(statement, *ops):
                    yield cls(state, block, statement.loc, is_typed=is_typed), statement
                block.append(statement)
        update_definitions(state)

    @property
    def place(self) -> str:
        """The file and the line of the statement, as an error message names them."""
        return place_in_code(self._location.filename, self._location.line)

    def constant(self, value: str | bool | None) -> Any:
        """Insert a constant. Its type is a literal one, from which the value can be read."""
        numba_type = types.none if value is None else types.literal(value)
        return self.assign(ir.Const(value, self._location), numba_type)

    def attribute(self, owner: Any, name: str) -> Any:
        """Insert `owner.name`. It gets no type, so types must be inferred later."""
        return self.assign(ir.Expr.getattr(owner, name, self._location))

    def pack(self, variables: Sequence[Any]) -> Any:
        """Insert a tuple of the variables. It gets no type, so types must be inferred later."""
        return self.assign(ir.Expr.build_tuple(list(variables), self._location))

    def unpack(self, variable: Any) -> list[Any]:
        """Insert a statement for each item of a tuple, whose type must be known."""
        items = []
        for position, item_type in enumerate(self._state.typemap[variable.name]):
            item = ir.Expr.static_getitem(variable, position, None, self._location)
            items.append(self.assign(item, item_type))
        return items

    def call(self, function: Any, *arguments: Any) -> Any:
        """Insert a call to a function that numba knows, with these variables as its arguments."""
        typing_context = self._state.typingctx
        typing_context.refresh()  # The function may have been registered just now.
        function_type = typing_context.resolve_value_type(function)

        callee = self.assign(ir.Global(function.__name__, function, self._location), function_type)
        call = ir.Expr.call(callee, arguments, (), self._location)
        if self._typemap is None:
            return self.assign(call)

        argument_types = tuple(self._typemap[argument.name] for argument in arguments)
        signature = typing_context.resolve_function_type(function_type, argument_types, {})
        self._state.calltypes[call] = signature
        return self.assign(call, signature.return_type)

    def wrap_result(self, statement: Any, function: Any) -> None:
        """Turn the statement `y = value` into `y = function(value)`. It must be typed again."""
        result = self.assign(statement.value)
        statement.value = self.call(function, result)

    def assign(self, value: Any, numba_type: Any = None) -> Any:
        """Insert the assignment of any value or expression, which has this type."""
        target = self._block.scope.redefine("$inserted", self._location)
        if self._typemap is not None:
            self._typemap[target.name] = numba_type
        self._block.append(ir.Assign(value, target, self._location))
        return target


def update_definitions(state: Any) -> None:
    """Rebuild the IR's table of definitions, after statements or variables have changed."""
    state.func_ir._definitions = build_definitions(state.func_ir.blocks)


def assignments_in(state: Any) -> Iterator[Any]:
    """Yield each statement of the function that assigns to a variable."""
    for block in state.func_ir.blocks.values():
        yield from block.find_insts(ir.Assign)


def is_assignment(statement: Any, *ops: str) -> bool:
    """Return whether a statement assigns an expression of one of these sorts."""
    return isinstance(statement, ir.Assign) and op_of(statement.value) in ops


def op_of(value: Any) -> str | None:
    """Return the sort of an expression, such as "call", or None for any other value."""
    return getattr(value, "op", None)


def definition_of(state: Any, variable: Any) -> Any:
    """Return what was assigned to a variable, or None if it is assigned in several places."""
    return guard(get_definition, state.func_ir, variable)


def function_called(state: Any, call: Any) -> Any:
    """Return the library's or the overloaded function that a call is to. Types must be known.

    For a call to anything else, such as a kernel or a method, the result equals no such function.
    """
    callee_type = state.typemap[call.func.name]
    return getattr(callee_type, "typing_key", None)


def function_and_operands(state: Any, expression: Any) -> tuple[Any, list[Any]]:
    """Return the function of a call or of a binary operator, and its positional operands."""
    if expression.op == "call":
        return function_called(state, expression), list(expression.args)
    return expression.fn, [expression.lhs, expression.rhs]


def attribute_called(state: Any, call: Any) -> str:
    """Return `name` for a call such as `x.name(...)`, and an empty string for any other call."""
    return getattr(definition_of(state, call.func), "attr", "")


def constant_behind(state: Any, variable: Any) -> Any:
    """Return the value of a constant, a global or a module's member, or None for anything else."""
    definition = definition_of(state, variable)
    if isinstance(definition, CONSTANT_SOURCES):
        return definition.value

    if op_of(definition) == "getattr":
        owner = constant_behind(state, definition.value)
        if isinstance(owner, ModuleType):
            return getattr(owner, definition.attr, None)
    return None
