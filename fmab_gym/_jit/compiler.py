"""The compiler of all kernels: numba's, with our patches on the releases that they were tested on.

On any other release numba is left as it is. The results are then the same, but compiling takes
longer and no machine code is kept on disk.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numba
from numba.extending import is_jitted

from fmab_gym._jit.checking import CheckingCompiler

# Add a release once the tests pass with it on this list.
TESTED_RELEASES = ("0.64", "0.65", "0.66", "0.67", "0.68")
IS_PATCHED = ".".join(numba.__version__.split(".")[:2]) in TESTED_RELEASES

if IS_PATCHED:
    from fmab_gym._jit import numba_internals

CompileHook = Callable[[], AbstractContextManager[None]]


class _ThisThread(threading.local):
    hook: CompileHook | None = None


_this_thread = _ThisThread()


class QuickCompiler(CheckingCompiler):
    """Compiles each function within this thread's hook, and with the patches if they apply."""

    def compile_extra(self, function: Any) -> Any:
        with ExitStack() as stack:
            if _this_thread.hook:
                stack.enter_context(_this_thread.hook())
            if IS_PATCHED:
                stack.enter_context(numba_internals.quick_compiling(self.state.targetctx))
            return super().compile_extra(function)


@contextmanager
def when_compiling(hook: CompileHook) -> Iterator[None]:
    """Have each function that this thread compiles meanwhile be compiled within `hook()`."""
    earlier_hook = _this_thread.hook
    _this_thread.hook = hook
    try:
        yield
    finally:
        _this_thread.hook = earlier_hook


def for_any_constants(dispatcher: Any) -> Any:
    """Return the function, set to compile once whichever constants it is called with."""
    if IS_PATCHED and is_jitted(dispatcher):
        numba_internals.compile_once_for_any_constants(dispatcher)
    return dispatcher


def cached_on_disk(dispatcher: Any, sources: str) -> Any:
    """Return the function, set to keep its machine code on disk under this digest of sources."""
    if IS_PATCHED and is_jitted(dispatcher):
        numba_internals.cache_on_disk(dispatcher, sources)
    return dispatcher


def overloads_for_cache_key() -> list[Any]:
    """Return the overloads that are registered with numba, which cached code may have called."""
    return numba_internals.registered_overloads() if IS_PATCHED else []


def declared_signatures(function: Any) -> list[Any]:
    """Return the signatures that a user gave to `njit`, or none if it compiles on demand."""
    # numba has no public name for this flag. Without it, types are inferred from each call.
    compiles_on_demand = getattr(function, "_can_compile", True)
    return [] if compiles_on_demand else list(function.nopython_signatures)
