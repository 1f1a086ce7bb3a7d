"""Giving arithmetic in compiled code Python's result, or else an error that names the line.

                        In Python       Without our passes      The pass that mends it
    2 ** -n             a float         0                       NegativePowers
    counts += 0.5       an error        an obscure crash        CheckedUpdates
    horizon ** 5        exact           wraps at 64 bits        CheckedIntegers
    n // 0              an error        0                       CheckedIntegers
    math.log(0)         an error        -inf                    CheckedMath

A *pass* is a step of numba's compiler that rewrites a function's intermediate representation
(`rewriting.py`). Each of these inserts a call beside the operation. Most of the inserted functions
are *intrinsics*: numba calls one with the types of the arguments, and it returns the call's
signature and a function that emits the call's LLVM instructions, with a `builder`.

An error's message has to be fixed while compiling. So the user's line is passed as a constant
string, whose numba type is a *literal* one that holds the string as its `literal_value`.
"""

import math
import operator
from functools import cache
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.core.compiler_machinery import register_pass
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.cpython import mathimpl
from numba.extending import intrinsic, overload

from fmab_gym._jit.plain_types import mark_as_passing_on
from fmab_gym._jit.rewriting import (
    CONSTANT_SOURCES,
    Pass,
    Rewriter,
    definition_of,
    function_and_operands,
    op_of,
)

# This stands for any conversion of a float to an integer, among the symbols of operators.
_TO_INTEGER = "int"
# This has a symbol for each function whose result on integers may be wrong.
_SYMBOLS: dict[Any, str] = {
    **dict.fromkeys([operator.add, operator.iadd], "+"),
    **dict.fromkeys([operator.sub, operator.isub], "-"),
    **dict.fromkeys([operator.mul, operator.imul], "*"),
    **dict.fromkeys([operator.pow, operator.ipow, pow], "**"),
    **dict.fromkeys([operator.lshift, operator.ilshift], "<<"),
    **dict.fromkeys([operator.rshift, operator.irshift], ">>"),
    **dict.fromkeys([operator.floordiv, operator.ifloordiv, divmod], "//"),
    **dict.fromkeys([operator.mod, operator.imod], "%"),
    **dict.fromkeys([int, round, math.floor, math.ceil, math.trunc], _TO_INTEGER),
}
_DIVISIONS = ("//", "%")
_INTEGER_AND_BOOLEAN_TYPES = {*types.integer_domain, types.boolean}
_LONGEST_SHIFT = 63
_INTEGER_LIMIT = 2.0**63

_TOO_LARGE = (
    "this integer does not fit the 64 bits that compiled code has: compute it as a float, as in "
    "float(n) ** 5"
)
_FLOAT_TOO_LARGE = "this float is NaN, infinite or too large for the 64 bits of a compiled integer"
_NEGATIVE_POWER = "in compiled code a negative power needs a base that is a float, as in 2.0 ** n"
_SHIFT_TOO_LONG = "in compiled code a shift must be by 0 to 63 bits"
# `failures.py` recognises the next two messages by their first words.
_NEEDS_FLOATS = (
    "an array of integers cannot hold this result: make it of floats, as np.zeros(n) does"
)
_NOT_IN_PLACE = "an array of unsigned integers cannot change in place: write a[:] = a + b"


# Negative powers


@register_pass(mutates_CFG=False, analysis_only=False)
class NegativePowers(Pass):
    """Makes `2 ** -phase` a float.

    In Python, the type of a power depends on the exponent's value. In compiled code it must be
    fixed beforehand, so a negative exponent is recognised by how it is written.
    """

    _name = "fmab_negative_powers"

    def run_pass(self, state: Any) -> bool:
        """Convert the base of each power whose exponent is a negation or a negative constant."""
        for rewriter, statement in Rewriter.expressions(state, "binop", "inplace_binop"):
            power = statement.value
            if _SYMBOLS.get(power.fn) == "**" and _is_negated(definition_of(state, power.rhs)):
                power.lhs = rewriter.call(_float_if_integers, power.lhs, power.rhs)
        return True


def _is_negated(definition: Any) -> bool:
    """Return whether a variable's definition is a negative integer, or has the form `-x`."""
    if isinstance(definition, CONSTANT_SOURCES):
        return isinstance(definition.value, int) and definition.value < 0
    return op_of(definition) == "unary" and definition.fn is operator.neg


def _float_if_integers(base: Any, exponent: Any) -> Any:
    """Return the base, as a float if both are integers. Only compiled code calls this."""


def _choose_float_if_integers(base: Any, exponent: Any) -> Any:
    """Return the code of `_float_if_integers`, given the types of its arguments."""
    if isinstance(base, types.Integer) and isinstance(exponent, types.Integer):
        return lambda base, exponent: float(base)
    return lambda base, exponent: base


overload(_float_if_integers, strict=False)(_choose_float_if_integers)
mark_as_passing_on(_float_if_integers, position=0)


# Updates in place


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckedUpdates(Pass):
    """Refuses, with a clear message, an update such as `integers += floats`.

    NumPy refuses it too, but numba crashes on it with no word of where or why. Types are not known
    yet when this pass runs, so the check is made later, when numba types the inserted call.
    """

    _name = "fmab_checked_updates"

    def run_pass(self, state: Any) -> bool:
        """Turn each `a += b` and the like into `a += check_update(a, b)`."""
        for rewriter, statement in Rewriter.expressions(state, "inplace_binop"):
            update = statement.value
            update.rhs = rewriter.call(_update_check(update.fn), update.lhs, update.rhs)
        return True


@cache
def _update_check(update_operator: Any) -> Any:
    """Return an intrinsic `(target, operand)` that gives the operand, if the types are sound."""

    def check_update(typing_context: Any, target_type: Any, operand_type: Any) -> Any:
        if isinstance(target_type, types.Array):
            _check_array_update(update_operator, target_type, operand_type)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            _, operand = arguments
            return impl_ret_borrowed(context, builder, operand_type, operand)

        return operand_type(target_type, operand_type), emit

    check = intrinsic(check_update)
    mark_as_passing_on(check, position=1)
    return check


def _check_array_update(update_operator: Any, array_type: Any, operand_type: Any) -> None:
    """Raise a `TypingError` if an array of this type cannot be updated with such an operand."""
    number_type = getattr(operand_type, "dtype", operand_type)

    makes_floats = update_operator is operator.itruediv or isinstance(number_type, types.Float)
    if makes_floats and array_type.dtype in _INTEGER_AND_BOOLEAN_TYPES:
        raise TypingError(_NEEDS_FLOATS)

    if not array_type.mutable:
        # These are numba's own words for this fault, which `failures.py` translates.
        raise TypingError("Cannot modify readonly array")

    is_signed = getattr(number_type, "signed", False)
    if is_signed and array_type.dtype in types.unsigned_domain:
        raise TypingError(_NOT_IN_PLACE)


# The functions of `math`


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckedMath(Pass):
    """Has `math.log(0)` and `math.sqrt(-1)` raise, as they do in Python."""

    _name = "fmab_checked_math"

    def run_pass(self, state: Any) -> bool:
        """Pass the result of each `math` function that gives a float through a check."""
        for rewriter, statement in Rewriter.expressions(state, "call"):
            function, operands = function_and_operands(state, statement.value)
            result_type = state.typemap[statement.target.name]
            if getattr(function, "__module__", None) != "math" or result_type != types.float64:
                continue

            place = rewriter.constant(rewriter.place)
            result = rewriter.assign(statement.value, result_type)
            # A function has one or two operands. If it has one, that is passed twice.
            statement.value = rewriter.call(_check_math, place, result, operands[0], operands[-1])
        return True


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _check_math(
    typing_context: Any, place_type: Any, result_type: Any, first_type: Any, last_type: Any
) -> Any:
    """Compile `_check_math(place, result, first, last)`, which gives the result or raises.

    As in Python, it is an error if the result is NaN though no operand is, or if the result is not
    finite though both operands are.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, result, *operands = arguments
        # To LLVM, a number is "unordered" with itself if it is NaN, and "ordered" otherwise.
        is_new_nan = builder.fcmp_unordered("uno", result, result)
        is_new_infinity = builder.not_(mathimpl.is_finite(builder, result))
        for operand in operands:
            is_new_nan = builder.and_(is_new_nan, builder.fcmp_ordered("ord", operand, operand))
            is_new_infinity = builder.and_(is_new_infinity, mathimpl.is_finite(builder, operand))

        is_error = builder.or_(is_new_nan, is_new_infinity)
        fault = _Fault(is_error, ValueError, "math domain or range error")
        _emit_raise_if(context, builder, fault, place_type.literal_value)
        return result

    return types.float64(place_type, types.float64, types.float64, types.float64), emit


# Integers


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckedIntegers(Pass):
    """Has an operation on single integers raise wherever its result would not be Python's."""

    _name = "fmab_checked_integers"

    def run_pass(self, state: Any) -> bool:
        """Insert a check before each operation on integers, and each conversion to one."""
        for rewriter, statement in Rewriter.expressions(state, "binop", "inplace_binop", "call"):
            function, operands = function_and_operands(state, statement.value)
            symbol = _SYMBOLS.get(function)
            operand_types = [state.typemap[operand.name] for operand in operands]
            if symbol is None or not _needs_check(symbol, operand_types):
                continue

            symbol_constant = rewriter.constant(symbol)
            place = rewriter.constant(rewriter.place)
            # A conversion has only one operand, which is passed twice.
            rewriter.call(_check_integers, symbol_constant, place, operands[0], operands[-1])
        return True


def _needs_check(symbol: str, operand_types: list[Any]) -> bool:
    """Return whether an operation is on two integers, or turns one float into an integer."""
    if symbol == _TO_INTEGER:
        return len(operand_types) == 1 and isinstance(operand_types[0], types.Float)
    if types.uint64 in operand_types and symbol not in _DIVISIONS:
        return False  # It wraps round in NumPy too.

    are_integers = all(
        isinstance(operand_type, types.Integer | types.Boolean) for operand_type in operand_types
    )
    return len(operand_types) == 2 and are_integers


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _check_integers(
    typing_context: Any, symbol_type: Any, place_type: Any, left_type: Any, right_type: Any
) -> Any:
    """Compile `_check_integers(symbol, place, left, right)`, which raises on any fault."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        symbol = symbol_type.literal_value
        wide_type = types.float64 if symbol == _TO_INTEGER else types.int64
        _, _, left, right = arguments
        left = context.cast(builder, left, left_type, wide_type)
        right = context.cast(builder, right, right_type, wide_type)

        for fault in _emit_faults(builder, symbol, left, right):
            _emit_raise_if(context, builder, fault, place_type.literal_value)
        return context.get_dummy_value()

    return types.none(symbol_type, place_type, left_type, right_type), emit


class _Fault(NamedTuple):
    """One way in which the machine's result may not be Python's.

    Attributes:
        condition: The LLVM value that is true when it happens.
        error: The class of the error to raise.
        cause: The error's message, without the place.
    """

    condition: Any
    error: type[Exception]
    cause: str


def _emit_raise_if(context: Any, builder: Any, fault: _Fault, place: str) -> None:
    """Emit the code that raises a fault's error if its condition holds."""
    with cgutils.if_unlikely(builder, fault.condition):
        context.call_conv.return_user_exc(builder, fault.error, (f"{place}: {fault.cause}",))


def _emit_faults(builder: Any, symbol: str, left: Any, right: Any) -> list[_Fault]:
    """Emit the code that tests for each fault that an operation may have, and return the faults."""
    if symbol == _TO_INTEGER:
        return [_Fault(_emit_is_too_large(builder, left), OverflowError, _FLOAT_TOO_LARGE)]
    if symbol in _DIVISIONS:
        is_zero = cgutils.is_null(builder, right)
        return [_Fault(is_zero, ZeroDivisionError, "integer division by zero")]
    if symbol == "**":
        return _emit_power_faults(builder, left, right)
    if symbol in ("<<", ">>"):
        return _emit_shift_faults(builder, symbol, left, right)

    # Each of these instructions gives a pair: the result, and whether it overflowed.
    compute = {
        "+": builder.sadd_with_overflow,
        "-": builder.ssub_with_overflow,
        "*": builder.smul_with_overflow,
    }[symbol]
    overflows = builder.extract_value(compute(left, right), 1)
    return [_Fault(overflows, OverflowError, _TOO_LARGE)]


def _emit_power_faults(builder: Any, base: Any, exponent: Any) -> list[_Fault]:
    """Emit the tests for a negative exponent, and for a power that is too large as a float."""
    double = cgutils.ir.DoubleType()
    as_floats = [builder.sitofp(base, double), builder.sitofp(exponent, double)]
    power = builder.call(builder.module.declare_intrinsic("llvm.pow", [double]), as_floats)
    return [
        _Fault(cgutils.is_neg_int(builder, exponent), ValueError, _NEGATIVE_POWER),
        _Fault(_emit_is_too_large(builder, power), OverflowError, _TOO_LARGE),
    ]


def _emit_shift_faults(builder: Any, symbol: str, number: Any, n_bits: Any) -> list[_Fault]:
    """Emit the tests for a shift by too many bits, and for a left shift that loses some."""
    # Compared as unsigned, a negative number is too large as well.
    is_too_long = builder.icmp_unsigned(">", n_bits, n_bits.type(_LONGEST_SHIFT))
    faults = [_Fault(is_too_long, OverflowError, _SHIFT_TOO_LONG)]

    if symbol == "<<":
        shifted_back = builder.ashr(builder.shl(number, n_bits), n_bits)
        has_lost_bits = builder.icmp_signed("!=", shifted_back, number)
        faults.append(_Fault(has_lost_bits, OverflowError, _TOO_LARGE))
    return faults


def _emit_is_too_large(builder: Any, number: Any) -> Any:
    """Emit the test of whether a float is NaN, or is too large for a 64-bit integer."""
    magnitude = builder.call(builder.module.declare_intrinsic("llvm.fabs", [number.type]), [number])
    return builder.fcmp_unordered(">=", magnitude, number.type(_INTEGER_LIMIT))
