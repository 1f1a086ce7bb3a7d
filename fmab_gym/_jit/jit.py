"""The decorators that turn a function into a *kernel*, which is a function that numba compiles.

Each is `numba.njit` with our compiler (`compiler.py`) and with the options that suit one use:

    kernel          A user's function. Its indexes and its integers are checked.
    entry_kernel    One of ours that Python calls. Its machine code is cached on disk.
    inner_kernel    One of ours that only compiled code calls. It is inlined into its callers.
    rare_kernel     One of ours that compiled code seldom calls. It is not inlined.
    own_kernel(...) Any other mixture for one of ours, such as a kernel that allocates.

The disk cache is keyed by a digest of our sources (`source_digests.py`), and so cannot go stale.
With `NUMBA_DISABLE_JIT=1`, each decorator leaves the function as plain Python.

What `njit` returns is a *dispatcher*: it compiles the function for each new set of argument types,
and passes each call on to the matching machine code.
"""

import re
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any, TypeVar, cast

import numba

from fmab_gym._jit.compiler import QuickCompiler, cache_on_disk, compile_once_for_any_constants
from fmab_gym._jit.source_digests import compiled_sources_digest
from fmab_gym._utils.origins import PACKAGES, package_of

Function = TypeVar("Function", bound=Callable[..., Any])

JIT_IS_ON = not numba.config.DISABLE_JIT

# These are numba's options for a function that only compiled code calls, and that may allocate.
CALLEE_OPTIONS = {
    "pipeline_class": QuickCompiler,
    # A float that is divided by zero gives an infinity, as in NumPy, and does not raise.
    "error_model": "numpy",
    # The wrappers through which Python and C would call the function take time to compile.
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    # This is numba's runtime, which allocates arrays and counts the references to them.
    "_nrt": True,
}
# These are the options for such a function that is also inlined into its callers.
INLINED = CALLEE_OPTIONS | {"forceinline": True}


def kernel(function: Function) -> Function:
    """Compile a function with numba on its first call.

    Use it as a decorator, on a `CompiledPolicy`'s `choose` and on the functions that this calls.
    Unlike with `numba.njit`, an index that is out of bounds or an integer that overflows raises an
    error, and arithmetic keeps the meaning that it has in Python and NumPy.

    Args:
        function: A function of numbers, NumPy arrays and tuples of those.

    Returns:
        The compiled function, which both Python and other kernels can call. With
        `NUMBA_DISABLE_JIT=1` it is the plain function.

    Examples:
        >>> from policies.kernels import kernel
        >>> @kernel
        ... def phase_length(phase):
        ...     return 2**phase
        >>> phase_length(3)
        8
    """
    compiled = _jit_for_python(function, forceinline=True, _nrt=True, boundscheck=True)
    vars(compiled)["is_kernel"] = True  # `pickling.py` looks for this mark.
    return compiled


def own_kernel(
    *, from_python: bool = False, inline: bool = True, allocates: bool = False
) -> Callable[[Function], Function]:
    """Return a decorator that compiles one of this project's functions, with no index checks.

    Args:
        from_python: Whether Python may call the function. If so, it is cached on disk. Any other
            is cached only as a part of its callers.
        inline: Whether it is inlined into its compiled callers.
        allocates: Whether it makes arrays, and so must count references.
    """

    def decorate(function: Function) -> Function:
        options: dict[str, Any] = {"forceinline": inline, "_nrt": allocates}
        if from_python:
            dispatcher = _jit_for_python(function, **options)
        else:
            dispatcher = numba.njit(**(CALLEE_OPTIONS | options))(function)

        compile_once_for_any_constants(dispatcher)
        if from_python:
            cache_on_disk(dispatcher, compiled_sources_digest(package_of(function)))
        return dispatcher

    return decorate


inner_kernel = own_kernel()
rare_kernel = own_kernel(inline=False)
entry_kernel = own_kernel(from_python=True)


def specialise(template: Function, label: str, cached: bool, **callees: Any) -> Function:
    """Return a kernel for Python to call: a copy of a template, with certain callees filled in.

    numba can neither inline nor cache a function that is passed as an argument. So the template
    calls a placeholder, which is a global, and each copy has a real function under that name.

    Args:
        template: The plain function to copy.
        label: A text that identifies the callees. If the copy is cached, the label must change with
            any edit to the user's code among them.
        cached: Whether the machine code is kept on disk.
        **callees: The compiled function for each placeholder, by the placeholder's name.
    """
    copy = with_globals(template, callees, label)
    dispatcher = _jit_for_python(copy, forceinline=True, _nrt=False)

    if cached:
        # A package's digest covers the packages below it. The callees are in `policies`, so that
        # must be covered even if the template lies lower.
        package = max(package_of(template), "policies", key=PACKAGES.index)
        cache_on_disk(dispatcher, compiled_sources_digest(package))
    return cast(Function, dispatcher)


def specialise_part(template: Function, label: str, **callees: Any) -> Function:
    """Return an inner kernel: a copy of a template, with certain callees filled in.

    Args:
        template: The plain function to copy, which calls placeholders that are its globals.
        label: A text that identifies the callees.
        **callees: The compiled function for each placeholder, by the placeholder's name.
    """
    copy = with_globals(template, callees, label)
    return inner_kernel(cast(Function, copy))


def with_globals(
    function: Any, changes: dict[str, Any], label: str, closure: tuple[CellType, ...] = ()
) -> FunctionType:
    """Return a copy of a function that has its own globals.

    Args:
        function: The plain function to copy.
        changes: The globals that the copy has in addition to the function's, or in their place.
        label: A suffix for the copy's name.
        closure: The cells of the copy's closure. By default it shares the function's.
    """
    copy = FunctionType(
        function.__code__,
        function.__globals__ | changes,
        argdefs=function.__defaults__,
        closure=closure or function.__closure__,
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__module__ = function.__module__
    # Machine code is linked by name, so code that differs must not share one.
    copy.__qualname__ = re.sub(r"\W", "_", f"{function.__qualname__}_{label}")
    return copy


def entry_point(function: Function, *example: Any) -> Function:
    """Return a kernel's machine code for arguments that have the types of these examples.

    A call to the result skips the dispatcher's slow look at the arguments' types. So nothing checks
    them, and they must be like the examples.
    """
    if not JIT_IS_ON:
        return function

    signature = tuple(numba.typeof(argument) for argument in example)
    return cast(Function, cast(Any, function).compile(signature))


def _jit_for_python(function: Function, **options: Any) -> Function:
    """Return a dispatcher that Python can call, and that releases the GIL while it runs."""
    options = CALLEE_OPTIONS | {"nogil": True, "no_cpython_wrapper": False} | options
    return cast(Function, numba.njit(**options)(function))
