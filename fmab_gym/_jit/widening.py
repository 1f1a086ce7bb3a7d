"""Forms of NumPy that numba lacks, in a user's code: draws, reductions and `np.errstate`.

Types are not yet known when a call is rerouted, so `x.mean(0)` becomes `widened(x).mean(0)`, and
`widened` wraps only arrays and generators.
"""

from types import ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.ir_utils import get_definition, guard
from numba.extending import (
    intrinsic,
    make_attribute_wrapper,
    models,
    overload_method,
    register_model,
)

from fmab_gym._jit.reductions import KEYWORDS, REDUCTIONS
from fmab_gym._jit.rewriting import Rewriter, attribute_called, constant_behind
from fmab_gym._jit.sampling import DRAWS
from fmab_gym._utils.origins import place_in_code


@register_pass(mutates_CFG=False, analysis_only=False)
class WiderNumPy(FunctionPass):  # type: ignore[misc]
    _name = "fmab_wider_numpy"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        calls = {}
        for rewriter, statement in Rewriter.expressions(state, "call"):
            call = statement.value
            calls[call.func.name], function = call, constant_behind(state, call.func)
            if _is_stable_argsort(state, call):
                # Older releases of numba know the stable sort only by this name.
                call.kws = [("kind", rewriter.constant("mergesort"))]
            name = next((name for name in REDUCTIONS if getattr(np, name) is function), None)
            if name and call.args and _takes_an_axis(call.args[1:], call.kws):
                array, *call.args = call.args
                widened = _widen(rewriter, rewriter.call(np.asarray, array))
                call.func = rewriter.attribute(widened, name)
        for rewriter, statement in Rewriter.expressions(state, "getattr"):
            method, call = statement.value, calls.get(statement.target.name)
            is_module = isinstance(constant_behind(state, method.value), ModuleType)
            if call is None or is_module or method.value.name == "self":
                continue
            is_reduction = method.attr in REDUCTIONS and _takes_an_axis(call.args, call.kws)
            if is_reduction or method.attr in DRAWS:
                method.value = _widen(rewriter, method.value)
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


def _widen(rewriter: Rewriter, variable: Any) -> Any:
    place = place_in_code(rewriter.place.filename, rewriter.place.line)
    return rewriter.call(_widened, variable, rewriter.constant(place))


def _takes_an_axis(arguments: list[Any], keywords: Any) -> bool:
    return bool(arguments or keywords) and len(arguments) < 2 and dict(keywords).keys() <= KEYWORDS


@register_pass(mutates_CFG=False, analysis_only=False)
class NoErrorStates(FunctionPass):  # type: ignore[misc]
    """Compiled code never warns of infinities and NaNs, so `np.errstate` has nothing to silence."""

    _name = "fmab_no_error_states"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for entry in list(block.find_insts(ir.EnterWith)):
                call: Any = guard(get_definition, state.func_ir, entry.contextmanager)
                is_call = getattr(call, "op", None) == "call"
                if is_call and constant_behind(state, call.func) is np.errstate:
                    if {constant_behind(state, mode) for _, mode in call.kws} - {"ignore", "warn"}:
                        raise TypingError('np.errstate compiles with "ignore" or "warn"', entry.loc)
                    block.remove(entry)
                    for variable in (state.func_ir.get_assignee(call), call.func):
                        _blank(state, variable)
        return True


def _blank(state: Any, variable: Any) -> None:
    """Make it None, since numba cannot type what it held."""
    for block in state.func_ir.blocks.values():
        if assignment := block.find_variable_assignment(variable.name):
            assignment.value = ir.Const(None, assignment.loc)


class _Widened(types.Type):  # type: ignore[misc]
    def __init__(self, given: Any) -> None:
        self.given = given
        super().__init__(f"NumPy's {given}")


class _WidenedModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, widened: _Widened) -> None:
        super().__init__(
            manager, widened, [("value", widened.given), ("place", types.unicode_type)]
        )


def _type_widened(typing_context: Any, given: Any, place: Any) -> Any:
    is_wrapped = isinstance(given, types.Array | types.NumPyRandomGeneratorType)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = cgutils.make_anonymous_struct(builder, arguments) if is_wrapped else arguments[0]
        return impl_ret_borrowed(context, builder, signature.return_type, value)

    return (_Widened(given) if is_wrapped else given)(given, types.unicode_type), generate


_widened = intrinsic(_type_widened)
register_model(_Widened)(_WidenedModel)
make_attribute_wrapper(_Widened, "value", "value")
make_attribute_wrapper(_Widened, "place", "place")
for _name, _choose in (REDUCTIONS | DRAWS).items():
    overload_method(_Widened, _name, strict=False, prefer_literal=_name in REDUCTIONS)(_choose)
