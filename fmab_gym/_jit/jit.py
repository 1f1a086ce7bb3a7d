"""Compilation with numba, and a disk cache that cannot go stale."""

import re
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any, TypeVar, cast

import numba

from fmab_gym._jit.compiler import QuickCompiler, cached_on_disk, for_any_constants
from fmab_gym._jit.source_digests import compiled_sources_digest
from fmab_gym._utils.origins import PACKAGES, package_of

Function = TypeVar("Function", bound=Callable[..., Any])

JIT_IS_ON = not numba.config.DISABLE_JIT
# The options of a function that only compiled code calls, and that may allocate.
PART = {
    "pipeline_class": QuickCompiler,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": True,
}
INLINED = PART | {"forceinline": True}


def kernel(function: Function) -> Function:
    """Compile a function with numba on its first call. Indexes and integers are checked."""
    compiled = _jit(function, forceinline=True, _nrt=True, boundscheck=True)
    vars(compiled)["is_kernel"] = True
    return compiled


def own_kernel(
    *, from_python: bool = False, inline: bool = True, allocates: bool = False
) -> Callable[[Function], Function]:
    """Compile one of this project's functions, with no index checks.

    One that is called `from_python` is cached on disk, and any other only within its callers. One
    that `allocates` must count references.
    """

    def compile_(function: Function) -> Function:
        options: dict[str, Any] = {"forceinline": inline, "_nrt": allocates}
        if not from_python:
            return cast(Function, for_any_constants(numba.njit(**PART | options)(function)))
        dispatcher = for_any_constants(_jit(function, **options))
        return cast(Function, _on_disk(dispatcher, package_of(function)))

    return compile_


inner_kernel = own_kernel()
rare_kernel = own_kernel(inline=False)
entry_kernel = own_kernel(from_python=True)


def specialise(template: Function, label: str, cached: bool, **callees: Any) -> Function:
    """Compile a copy of `template` in which the given globals are `callees`, known by `label`.

    numba can neither inline nor cache a function that is passed as an argument. If it is `cached`,
    the label must change with any edit to the user's code among them.
    """
    copy = with_globals(template, callees, label)
    dispatcher = _jit(copy, forceinline=True, _nrt=False)
    package = max(package_of(template), "policies", key=PACKAGES.index)  # where the callees are
    return cast(Function, _on_disk(dispatcher, package) if cached else dispatcher)


def specialise_part(template: Function, label: str, **callees: Any) -> Function:
    """The same, for a function that only compiled code calls."""
    return inner_kernel(cast(Function, with_globals(template, callees, label)))


def with_globals(
    function: Any, changes: dict[str, Any], label: str, closure: tuple[CellType, ...] = ()
) -> FunctionType:
    """Return a copy of the function with some other globals, and with the closure if given."""
    copy = FunctionType(
        function.__code__,
        function.__globals__ | changes,
        argdefs=function.__defaults__,
        closure=closure or function.__closure__,
    )
    copy.__kwdefaults__, copy.__module__ = function.__kwdefaults__, function.__module__
    # Machine code is linked by name, so code that differs must not share one.
    copy.__qualname__ = re.sub(r"\W", "_", f"{function.__qualname__}_{label}")
    return copy


def entry_point(function: Function, *example: Any) -> Function:
    """The machine code for these argument types. A call skips numba's slow look at the types."""
    if not JIT_IS_ON:
        return function
    signature = tuple(numba.typeof(argument) for argument in example)
    return cast(Function, cast(Any, function).compile(signature))


def _jit(function: Function, **options: Any) -> Function:
    options = PART | {"nogil": True, "no_cpython_wrapper": False} | options
    return cast(Function, numba.njit(**options)(function))


def _on_disk(dispatcher: Any, package: str) -> Any:
    return cached_on_disk(dispatcher, compiled_sources_digest(package))
