"""numba's compiler, with the passes that a user's code gets."""

import traceback
from types import CodeType
from typing import Any

import numba
from numba.core import ir
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import InlineOverloads, NopythonRewrites, NopythonTypeInference
from numba.core.untyped_passes import InlineClosureLikes, IRProcessing, MakeFunctionToJitFunction
from numba.extending import is_jitted

from fmab_gym._jit.arithmetic import CheckedIntegers, CheckedMath, FittingTypes, NegativePowers
from fmab_gym._jit.fusion import FuseLines
from fmab_gym._jit.like_numpy import LikeNumPy
from fmab_gym._jit.overlaps import SeparateOverlaps
from fmab_gym._jit.widening import NoErrorStates, WiderNumPy
from fmab_gym._utils.origins import instructions, is_ours


class CheckingCompiler(Compiler):  # type: ignore[misc]
    """Holds a user's arithmetic to Python's and NumPy's. That of the zoo is held by tests."""

    def compile_extra(self, function: Any) -> Any:
        self.is_checked = not is_ours(function)
        # Typing replaces the return type, and `like_numpy.py` may have to type the code again.
        self.state.declared_return_type = self.state.return_type
        try:
            return super().compile_extra(function)
        except Exception as error:
            if self.is_checked:
                error.add_note(_place_of(error, function.__code__))
            raise

    def define_pipelines(self) -> list[Any]:
        (passes,) = super().define_pipelines()
        if self.is_checked:
            passes.add_pass_after(NoErrorStates, IRProcessing)
            passes.add_pass_after(FittingTypes, InlineClosureLikes)
            passes.add_pass_after(NegativePowers, InlineClosureLikes)
            passes.add_pass_after(WiderNumPy, InlineClosureLikes)
            passes.add_pass_after(CheckInnerFunctions, MakeFunctionToJitFunction)
            passes.add_pass_after(LikeNumPy, NopythonTypeInference)
            passes.add_pass_after(FuseLines, InlineOverloads)
            passes.add_pass_after(CheckedIntegers, NopythonRewrites)
            passes.add_pass_after(CheckedMath, NopythonRewrites)
            passes.add_pass_after(SeparateOverlaps, NopythonRewrites)
            passes.finalize()
        return [passes]


def _place_of(error: Exception, code: CodeType) -> str:
    """Return the line of this code that numba was at, since some of its errors name none."""
    line = code.co_firstlineno
    for frame, _ in traceback.walk_tb(error.__traceback__):
        place = getattr(frame.f_locals.get("self"), "loc", None)
        if isinstance(place, ir.Loc) and place.filename == code.co_filename:
            line = place.line
    return f'File "{code.co_filename}", line {line}'


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckInnerFunctions(FunctionPass):  # type: ignore[misc]
    """Has a `lambda` that is passed on, such as a sort's key, compiled like the code around it."""

    _name = "fmab_check_inner_functions"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        constants = [each.argval for each in instructions(state.func_id.code)]
        compile_alike = numba.njit(
            pipeline_class=type(state.pipeline), error_model="numpy", boundscheck=True
        )
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                value = statement.value
                is_compiled = isinstance(value, ir.Global) and is_jitted(value.value)
                if is_compiled and any(each is value.value.__code__ for each in constants):
                    value.value = compile_alike(value.value.py_func)
        return True
