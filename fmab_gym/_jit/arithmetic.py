"""Python's arithmetic on numbers in compiled code, or an error that names the line.

numba's integers wrap at 64 bits, and give 0 for a negative power or a division by zero. Its `math`
gives NaN or an infinity where Python's raises.
"""

import math
import operator
from functools import cache
from typing import Any

from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.ir_utils import get_definition, guard
from numba.cpython import mathimpl
from numba.extending import intrinsic, overload

from fmab_gym._jit.plain_types import passes_on
from fmab_gym._jit.rewriting import Rewriter
from fmab_gym._utils.origins import place_in_code

_OPERATIONS: dict[Any, str] = {
    **dict.fromkeys([operator.add, operator.iadd], "+"),
    **dict.fromkeys([operator.sub, operator.isub], "-"),
    **dict.fromkeys([operator.mul, operator.imul], "*"),
    **dict.fromkeys([operator.pow, operator.ipow, pow], "**"),
    **dict.fromkeys([operator.lshift, operator.ilshift], "<<"),
    **dict.fromkeys([operator.rshift, operator.irshift], ">>"),
    **dict.fromkeys([operator.floordiv, operator.ifloordiv, divmod], "//"),
    **dict.fromkeys([operator.mod, operator.imod], "%"),
    **dict.fromkeys([int, round, math.floor, math.ceil, math.trunc], "int"),
}
_WHOLE = {*types.integer_domain, types.boolean}
_TOO_LARGE = (
    "this integer does not fit the 64 bits that compiled code has: compute it as a float, as in "
    "float(n) ** 5"
)
_NEEDS_FLOATS = (
    "an array of integers cannot hold this result: make it of floats, as np.zeros(n) does"
)
_NOT_IN_PLACE = "an array of integers without a sign cannot change in place: write a[:] = a + b"
_NEGATIVE_POWER = "compiled, a negative power needs a base that is a float, as in 2.0 ** n"


@register_pass(mutates_CFG=False, analysis_only=False)
class NegativePowers(FunctionPass):  # type: ignore[misc]
    """`2 ** -phase` is a float. Types are fixed before values, so it is told by its minus sign."""

    _name = "fmab_negative_powers"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for rewriter, statement in Rewriter.expressions(state, "binop", "inplace_binop"):
            power = statement.value
            exponent = guard(get_definition, state.func_ir, power.rhs)
            if _OPERATIONS.get(power.fn) == "**" and _is_negated(exponent):
                power.lhs = rewriter.call(_float_if_whole, power.lhs, power.rhs)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class FittingTypes(FunctionPass):  # type: ignore[misc]
    """NumPy refuses `integers += floats`, and numba crashes on it with no word of where or why."""

    _name = "fmab_fitting_types"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for rewriter, statement in Rewriter.expressions(state, "inplace_binop"):
            update = statement.value
            update.rhs = rewriter.call(_fitting(update.fn), update.lhs, update.rhs)
        return True


@cache
def _fitting(operation: Any) -> Any:
    def fitting(typing_context: Any, output: Any, given: Any) -> Any:
        makes_floats = operation is operator.itruediv
        makes_floats |= isinstance(getattr(given, "dtype", given), types.Float)
        if isinstance(output, types.Array) and makes_floats and output.dtype in _WHOLE:
            raise TypingError(_NEEDS_FLOATS)
        if isinstance(output, types.Array) and not output.mutable:
            raise TypingError("Cannot modify readonly array")  # These are numba's own words.
        is_signed = getattr(getattr(given, "dtype", given), "signed", False)
        if isinstance(output, types.Array) and is_signed and output.dtype in types.unsigned_domain:
            raise TypingError(_NOT_IN_PLACE)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return impl_ret_borrowed(context, builder, given, arguments[1])

        return given(output, given), generate

    return passes_on(intrinsic(fitting), 1)


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckedIntegers(FunctionPass):  # type: ignore[misc]
    _name = "fmab_checked_integers"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for rewriter, statement in Rewriter.expressions(state, "binop", "inplace_binop", "call"):
            expression, place = statement.value, statement.loc
            function, operands = rewriter.function_and_operands(expression)
            symbol = _OPERATIONS.get(function, "")
            if _needs_check(symbol, [state.typemap[each.name] for each in operands]):
                where = place_in_code(place.filename, place.line)
                labels = rewriter.constant(symbol), rewriter.constant(where)
                rewriter.call(_check, *labels, operands[0], operands[-1])
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckedMath(FunctionPass):  # type: ignore[misc]
    """Has `math.log(0)` and `math.sqrt(-1)` raise, as they do in Python."""

    _name = "fmab_checked_math"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for rewriter, statement in Rewriter.expressions(state, "call"):
            function, operands = rewriter.function_and_operands(statement.value)
            held = state.typemap[statement.target.name]
            if getattr(function, "__module__", None) == "math" and held == types.float64:
                place = rewriter.constant(place_in_code(statement.loc.filename, statement.loc.line))
                result = rewriter.assign(statement.value, held)
                statement.value = rewriter.call(
                    _in_domain, place, result, operands[0], operands[-1]
                )
        return True


def _type_in_domain(typing_context: Any, place: Any, result: Any, first: Any, last: Any) -> Any:
    """Pass on the result of a `math` function, unless it is less finite than its arguments."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, value, *operands = arguments
        is_new_nan = builder.fcmp_unordered("uno", value, value)
        is_new_infinity = builder.not_(mathimpl.is_finite(builder, value))
        for operand in operands:
            is_new_nan = builder.and_(is_new_nan, builder.fcmp_ordered("ord", operand, operand))
            is_new_infinity = builder.and_(is_new_infinity, mathimpl.is_finite(builder, operand))
        with cgutils.if_unlikely(builder, builder.or_(is_new_nan, is_new_infinity)):
            message = f"{place.literal_value}: math domain or range error"
            context.call_conv.return_user_exc(builder, ValueError, (message,))
        return value

    return types.float64(place, types.float64, types.float64, types.float64), generate


_in_domain = intrinsic(prefer_literal=True)(_type_in_domain)


def _is_negated(definition: Any) -> bool:
    if isinstance(definition, ir.Const | ir.Global | ir.FreeVar):
        return isinstance(definition.value, int) and definition.value < 0
    return getattr(definition, "op", None) == "unary" and definition.fn is operator.neg


def _float_if_whole(base: Any, exponent: Any) -> Any:
    """Only compiled code calls this."""


def _compiled_float_if_whole(base: Any, exponent: Any) -> Any:
    if isinstance(base, types.Integer) and isinstance(exponent, types.Integer):
        return lambda base, exponent: float(base)
    return lambda base, exponent: base


overload(_float_if_whole, strict=False)(_compiled_float_if_whole)
passes_on(_float_if_whole, 0)


def _needs_check(symbol: str, operands: list[Any]) -> bool:
    if symbol == "int":
        return len(operands) == 1 and isinstance(operands[0], types.Float)
    are_whole = all(isinstance(each, types.Integer | types.Boolean) for each in operands)
    may_wrap = types.uint64 in operands and symbol not in ("//", "%")  # as it does in NumPy
    return bool(symbol) and len(operands) == 2 and are_whole and not may_wrap


def _type_check(typing_context: Any, symbol: Any, place: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wanted = types.float64 if symbol.literal_value == "int" else types.int64
        pairs = zip(arguments[2:], (left, right), strict=True)
        operands = [context.cast(builder, value, given, wanted) for value, given in pairs]
        for is_wrong, error, cause in _faults(builder, symbol.literal_value, *operands):
            with cgutils.if_unlikely(builder, is_wrong):
                message = f"{place.literal_value}: {cause}"
                context.call_conv.return_user_exc(builder, error, (message,))
        return context.get_dummy_value()

    return types.none(symbol, place, left, right), generate


_check = intrinsic(prefer_literal=True)(_type_check)


def _faults(builder: Any, symbol: str, left: Any, right: Any) -> list[tuple[Any, type, str]]:
    """Each condition under which the machine's result is not Python's."""
    if symbol == "int":
        cause = "this float is NaN, infinite or too large for the 64 bits of a compiled integer"
        return [(_is_too_large(builder, left), OverflowError, cause)]
    if symbol in ("//", "%"):
        return [(cgutils.is_null(builder, right), ZeroDivisionError, "integer division by zero")]
    if symbol == "**":
        double = cgutils.ir.DoubleType()
        floats = [builder.sitofp(each, double) for each in (left, right)]
        power = builder.call(builder.module.declare_intrinsic("llvm.pow", [double]), floats)
        return [
            (cgutils.is_neg_int(builder, right), ValueError, _NEGATIVE_POWER),
            (_is_too_large(builder, power), OverflowError, _TOO_LARGE),
        ]
    if symbol in ("<<", ">>"):
        is_far = builder.icmp_unsigned(">", right, right.type(63))
        faults = [(is_far, OverflowError, "compiled, a shift must be by 0 to 63 bits")]
        restored = builder.ashr(builder.shl(left, right), right)
        has_lost_bits = builder.icmp_signed("!=", restored, left)
        return [*faults, *[(has_lost_bits, OverflowError, _TOO_LARGE)] * (symbol == "<<")]
    compute = getattr(builder, {"+": "sadd", "-": "ssub", "*": "smul"}[symbol] + "_with_overflow")
    return [(builder.extract_value(compute(left, right), 1), OverflowError, _TOO_LARGE)]


def _is_too_large(builder: Any, number: Any) -> Any:
    size = builder.call(builder.module.declare_intrinsic("llvm.fabs", [number.type]), [number])
    return builder.fcmp_unordered(">=", size, number.type(2.0**63))
