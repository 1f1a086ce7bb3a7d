"""The compiler of all kernels: numba's, with our patches on the releases that they were tested on.

`njit(pipeline_class=...)` lets a function name the class that compiles it. Ours is built in layers:

    numba's Compiler
    CheckingCompiler (`checking.py`)    adds the passes that a user's code gets
    QuickCompiler (here)                adds the patches of `numba_internals.py`, and a hook

The patches shorten compiling, and keep machine code on disk. They override private parts of numba,
so they are reached only through this module, which leaves any untested release as it is. The
results are then the same, but compiling takes longer and no machine code is kept on disk.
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
_RELEASE = ".".join(numba.__version__.split(".")[:2])
IS_PATCHED = _RELEASE in TESTED_RELEASES

if IS_PATCHED:
    from fmab_gym._jit import numba_internals

CompileHook = Callable[[], AbstractContextManager[None]]


class _ThisThread(threading.local):
    """Holds the hook that `when_compiling` has set, separately for each thread."""

    hook: CompileHook | None = None


_this_thread = _ThisThread()


class QuickCompiler(CheckingCompiler):
    """Compiles each function within this thread's hook, and with the patches if they apply."""

    def compile_extra(self, function: Any) -> Any:
        """Compile a plain function. numba calls this for each new set of argument types."""
        with ExitStack() as stack:
            if _this_thread.hook:
                stack.enter_context(_this_thread.hook())
            if IS_PATCHED:
                stack.enter_context(numba_internals.quick_compiling(self.state.targetctx))
            return super().compile_extra(function)


@contextmanager
def when_compiling(hook: CompileHook) -> Iterator[None]:
    """Enter `hook()` around the compiling of each function, on this thread and within this block.

    This is how a caller learns that code is really being compiled, and not loaded from the cache.
    """
    earlier_hook = _this_thread.hook
    _this_thread.hook = hook
    try:
        yield
    finally:
        _this_thread.hook = earlier_hook


def compile_once_for_any_constants(dispatcher: Any) -> None:
    """Set a kernel to compile once whichever constants it is called with, if numba is patched."""
    if IS_PATCHED and is_jitted(dispatcher):
        numba_internals.compile_once_for_any_constants(dispatcher)


def cache_on_disk(dispatcher: Any, sources_digest: str) -> None:
    """Set a kernel to keep its machine code on disk under this digest, if numba is patched."""
    if IS_PATCHED and is_jitted(dispatcher):
        numba_internals.cache_on_disk(dispatcher, sources_digest)


def overloads_for_cache_key() -> list[Any]:
    """Return the overloads that are registered with numba, which cached code may have called."""
    return numba_internals.registered_overloads() if IS_PATCHED else []


def declared_signatures(function: Any) -> list[Any]:
    """Return the signatures that a user gave to `njit`, or none if it compiles on demand."""
    # numba has no public name for this flag. Without it, types are inferred from each call.
    compiles_on_demand = getattr(function, "_can_compile", True)
    return [] if compiles_on_demand else list(function.nopython_signatures)
