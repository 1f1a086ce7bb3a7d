"""Letting a user's code use forms of NumPy that numba lacks: draws, reductions and `np.errstate`.

    means.mean(axis=0)                  # numba's `mean` takes no axis.
    rng.choice(n_arms, p=chances)       # numba's generator has no `choice`.
    with np.errstate(divide="ignore"):  # numba knows no such block.

Our versions of the methods are in `reductions.py` and `sampling.py`. Attaching them to numba's own
types would change numba for all other code in the process. So they are attached to a new type, a
*wrapper* of an array or a generator, and the user's calls are redirected:

    means.mean(axis=0)      becomes     _wrap(means, place).mean(axis=0)

The redirecting is done by a *pass*, which is a step of numba's compiler that rewrites a function's
intermediate representation (`rewriting.py`). It has to run before types are inferred, and so cannot
tell an array's `mean` from that of a user's object. It inserts `_wrap` for both, and `_wrap` later
leaves anything but an array or a generator as it is.
"""

from types import ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import register_pass
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.extending import (
    intrinsic,
    make_attribute_wrapper,
    models,
    overload_method,
    register_model,
)

from fmab_gym._jit.reductions import KEYWORDS, REDUCTIONS
from fmab_gym._jit.rewriting import (
    Pass,
    Rewriter,
    attribute_called,
    constant_behind,
    definition_of,
    op_of,
)
from fmab_gym._jit.sampling import DRAWS

_SILENT_ERROR_MODES = {"ignore", "warn"}


# Redirecting draws and reductions


@register_pass(mutates_CFG=False, analysis_only=False)
class ExtendNumPy(Pass):
    """Redirects draws, and reductions that have options, to the methods of the wrapper."""

    _name = "fmab_extend_numpy"

    def run_pass(self, state: Any) -> bool:
        """Rewrite the calls of NumPy's functions, and then the look-ups of methods."""
        call_of_callee = {}
        for rewriter, statement in Rewriter.expressions(state, "call"):
            call = statement.value
            call_of_callee[call.func.name] = call
            if _is_stable_argsort(state, call):
                # Older releases of numba know the stable sort only by this name.
                call.kws = [("kind", rewriter.constant("mergesort"))]
            _redirect_reduction_function(state, rewriter, call)

        for rewriter, statement in Rewriter.expressions(state, "getattr"):
            lookup = statement.value
            call = call_of_callee.get(statement.target.name)
            if call is not None and _may_be_extended_method(state, lookup, call):
                lookup.value = _insert_wrap(rewriter, lookup.value)
        return True


def _is_stable_argsort(state: Any, call: Any) -> bool:
    """Return whether a call is to an `argsort`, with `kind="stable"` as its only keyword."""
    keywords = dict(call.kws)
    if keywords.keys() != {"kind"}:
        return False

    is_method = attribute_called(state, call) == "argsort"
    is_argsort = is_method or constant_behind(state, call.func) is np.argsort
    kind = constant_behind(state, keywords["kind"])
    return is_argsort and isinstance(kind, str) and kind == "stable"


def _redirect_reduction_function(state: Any, rewriter: Rewriter, call: Any) -> None:
    """Turn a call such as `np.mean(x, axis=0)` into `_wrap(np.asarray(x)).mean(axis=0)`."""
    name = _reduction_name(constant_behind(state, call.func))
    if name is None or not call.args:
        return
    values, *options = call.args
    if not _has_reduction_options(options, call.kws):
        return

    array = rewriter.call(np.asarray, values)
    call.func = rewriter.attribute(_insert_wrap(rewriter, array), name)
    call.args = options


def _reduction_name(function: Any) -> str | None:
    """Return the name of one of NumPy's reductions that we extend, or None for any other value."""
    for name in REDUCTIONS:
        if getattr(np, name) is function:
            return name
    return None


def _may_be_extended_method(state: Any, lookup: Any, call: Any) -> bool:
    """Return whether a call `x.name(...)` may be to a draw, or to a reduction with options."""
    owner = lookup.value
    if owner.name == "self" or isinstance(constant_behind(state, owner), ModuleType):
        return False
    if lookup.attr in DRAWS:
        return True
    return lookup.attr in REDUCTIONS and _has_reduction_options(call.args, call.kws)


def _has_reduction_options(arguments: list[Any], keywords: Any) -> bool:
    """Return whether a reduction has options beside its array, and only such as ours take.

    Only the axis may be positional, since NumPy's second option is not ours.
    """
    has_options = bool(arguments or keywords)
    return has_options and len(arguments) <= 1 and dict(keywords).keys() <= KEYWORDS


def _insert_wrap(rewriter: Rewriter, variable: Any) -> Any:
    """Insert `_wrap(variable, place)`, and return the variable that holds its result."""
    place = rewriter.constant(rewriter.place)
    return rewriter.call(_wrap, variable, place)


# The wrapper


class _WrapperType(types.Type):  # type: ignore[misc]
    """numba's type of a wrapped array or generator, whose methods are our versions."""

    def __init__(self, wrapped_type: Any) -> None:
        self.wrapped_type = wrapped_type
        super().__init__(f"NumPy's {wrapped_type}")


class _WrapperModel(models.StructModel):  # type: ignore[misc]
    """Tells numba what a wrapper is in memory: the wrapped `value`, and the user's `place`."""

    def __init__(self, manager: Any, wrapper_type: _WrapperType) -> None:
        members = [("value", wrapper_type.wrapped_type), ("place", types.unicode_type)]
        super().__init__(manager, wrapper_type, members)


@intrinsic  # type: ignore[untyped-decorator]
def _wrap(typing_context: Any, value_type: Any, place_type: Any) -> Any:
    """Compile `_wrap(value, place)`, which wraps an array or a generator, and nothing else.

    This is an intrinsic: numba calls it with the types of the arguments, and it returns the call's
    signature and a function that emits the call's LLVM instructions.
    """
    is_wrapped = isinstance(value_type, types.Array | types.NumPyRandomGeneratorType)
    result_type = _WrapperType(value_type) if is_wrapped else value_type

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = cgutils.make_anonymous_struct(builder, arguments) if is_wrapped else arguments[0]
        return impl_ret_borrowed(context, builder, result_type, result)

    return result_type(value_type, types.unicode_type), emit


def _register_wrapper() -> None:
    """Teach numba the wrapper's two attributes, and its methods."""
    register_model(_WrapperType)(_WrapperModel)
    make_attribute_wrapper(_WrapperType, "value", "value")
    make_attribute_wrapper(_WrapperType, "place", "place")

    # A reduction prefers literal types, which hold their values, since it must know `keepdims`.
    for name, choose in REDUCTIONS.items():
        overload_method(_WrapperType, name, strict=False, prefer_literal=True)(choose)
    for name, choose in DRAWS.items():
        overload_method(_WrapperType, name, strict=False, prefer_literal=False)(choose)


_register_wrapper()


# Removing `np.errstate`


@register_pass(mutates_CFG=False, analysis_only=False)
class NoErrorStates(Pass):
    """Removes each `with np.errstate(...):`, and keeps its body.

    Compiled code never warns of infinities and NaNs, so there is nothing to silence.
    """

    _name = "fmab_no_error_states"

    def run_pass(self, state: Any) -> bool:
        """Remove the entry to each such block, or raise if it asks for more than a warning."""
        for block in state.func_ir.blocks.values():
            for entry in list(block.find_insts(ir.EnterWith)):
                call = definition_of(state, entry.contextmanager)
                if op_of(call) != "call" or constant_behind(state, call.func) is not np.errstate:
                    continue

                modes = {constant_behind(state, mode) for _, mode in call.kws}
                if not modes <= _SILENT_ERROR_MODES:
                    raise TypingError('np.errstate compiles with "ignore" or "warn"', entry.loc)

                # numba can type neither `np.errstate` nor its result, so both become None.
                block.remove(entry)
                _set_to_none(state, state.func_ir.get_assignee(call))
                _set_to_none(state, call.func)
        return True


def _set_to_none(state: Any, variable: Any) -> None:
    """Replace the value that is assigned to a variable by None."""
    for block in state.func_ir.blocks.values():
        if assignment := block.find_variable_assignment(variable.name):
            assignment.value = ir.Const(None, assignment.loc)
