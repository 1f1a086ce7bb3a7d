"""numba's compiler, with the extra passes that hold a user's code to Python's and NumPy's meaning.

Stock numba gives some code another meaning than Python does, and says nothing:

    2 ** -1                 # numba gives 0, and Python gives 0.5.
    np.True_ + np.True_     # numba gives 2, and NumPy gives True.
    math.log(0)             # numba gives -inf, and Python raises.

We promise the same result as plain Python, or an error. numba compiles a function by running a
*pipeline* of *passes* over it. Each pass reads or rewrites the function's intermediate
representation (IR), which `rewriting.py` describes. Midway, one pass infers the type of every
variable, and at the end the IR is *lowered* to LLVM's instructions. Our passes run in this order:

    NoErrorStates        extensions.py   Removes `with np.errstate(...)`.
    ExtendNumPy          extensions.py   Sends draws and reductions along an axis to our versions.
    NegativePowers       arithmetic.py   Makes `2 ** -n` a float.
    CheckedUpdates       arithmetic.py   Refuses `integers += floats` with a clear message.
    CheckInnerFunctions  (here)          Gives a `lambda` all of these passes too.
        numba infers the types
    LikeNumPy            like_numpy.py   Adds casts, and hands unlisted functions to NumPy.
    FuseLines            fusion.py       Chooses which array expressions may become one loop.
        numba makes those loops
    SeparateOverlaps     overlaps.py     Copies an input that overlaps the output.
    CheckedMath          arithmetic.py   Raises where Python's `math` does.
    CheckedIntegers      arithmetic.py   Raises where an integer would overflow.

This project's own code gets none of them. Tests compare the zoo with plain Python instead.
"""

import traceback
from types import CodeType
from typing import Any

import numba
from numba.core import ir
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import InlineOverloads, NopythonRewrites, NopythonTypeInference
from numba.core.untyped_passes import InlineClosureLikes, IRProcessing, MakeFunctionToJitFunction
from numba.extending import is_jitted

from fmab_gym._jit.arithmetic import CheckedIntegers, CheckedMath, CheckedUpdates, NegativePowers
from fmab_gym._jit.extensions import ExtendNumPy, NoErrorStates
from fmab_gym._jit.fusion import FuseLines
from fmab_gym._jit.like_numpy import LikeNumPy
from fmab_gym._jit.overlaps import SeparateOverlaps
from fmab_gym._jit.rewriting import Pass, assignments_in
from fmab_gym._utils.origins import instructions, is_ours


class CheckingCompiler(Compiler):  # type: ignore[misc]
    """Compiles one function, with our passes if it is not this project's.

    Attributes:
        is_checked: Whether the function gets our passes.
    """

    def compile_extra(self, function: Any) -> Any:
        """Compile a plain function. An error in a user's one gets a note that names the line."""
        self.is_checked = not is_ours(function)
        # Inferring types replaces the return type, and `like_numpy.py` may have to infer again.
        self.state.declared_return_type = self.state.return_type
        try:
            return super().compile_extra(function)
        except Exception as error:
            if self.is_checked:
                error.add_note(_place_of(error, function.__code__))
            raise

    def define_pipelines(self) -> list[Any]:
        """Return the one pipeline to run: numba's, with our passes added if they apply."""
        (pipeline,) = super().define_pipelines()
        if not self.is_checked:
            return [pipeline]

        _insert_passes(pipeline, [NoErrorStates], after=IRProcessing)
        _insert_passes(
            pipeline, [ExtendNumPy, NegativePowers, CheckedUpdates], after=InlineClosureLikes
        )
        _insert_passes(pipeline, [CheckInnerFunctions], after=MakeFunctionToJitFunction)
        _insert_passes(pipeline, [LikeNumPy], after=NopythonTypeInference)
        _insert_passes(pipeline, [FuseLines], after=InlineOverloads)
        _insert_passes(
            pipeline, [SeparateOverlaps, CheckedMath, CheckedIntegers], after=NopythonRewrites
        )
        pipeline.finalize()
        return [pipeline]


def _insert_passes(pipeline: Any, passes: list[type[Pass]], after: type) -> None:
    """Add passes to a pipeline, to run in this order directly after one of numba's."""
    for new_pass in reversed(passes):
        pipeline.add_pass_after(new_pass, after)


def _place_of(error: Exception, code: CodeType) -> str:
    """Return the line of this code that numba was at, since some of its errors name none.

    numba's objects keep the place that they are working on in an attribute `loc`. So this takes the
    innermost such place from the frames of the traceback, or else the function's first line.
    """
    line = code.co_firstlineno
    for frame, _ in traceback.walk_tb(error.__traceback__):
        location = getattr(frame.f_locals.get("self"), "loc", None)
        if isinstance(location, ir.Loc) and location.filename == code.co_filename:
            line = location.line
    return f'File "{code.co_filename}", line {line}'


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckInnerFunctions(Pass):
    """Has a `lambda` that is passed on, such as a sort's key, compiled like the code around it.

    numba has just turned each such function into a global that is compiled by its stock compiler.
    """

    _name = "fmab_check_inner_functions"

    def run_pass(self, state: Any) -> bool:
        """Replace each of those globals by one that this compiler compiles."""
        # An inner function is known by its code, which is a constant of the outer one.
        constants = [step.argval for step in instructions(state.func_id.code)]
        compile_alike = numba.njit(
            pipeline_class=type(state.pipeline), error_model="numpy", boundscheck=True
        )

        for statement in assignments_in(state):
            source = statement.value
            if not (isinstance(source, ir.Global) and is_jitted(source.value)):
                continue
            dispatcher = source.value
            if any(constant is dispatcher.__code__ for constant in constants):
                source.value = compile_alike(dispatcher.py_func)
        return True
