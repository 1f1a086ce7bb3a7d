"""Compilation with numba, and a disk cache that cannot go stale."""

import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

from fmab_gym.support.origins import PACKAGES, read_source

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function with numba on its first call, to be inlined into its callers.

    This project's kernels allocate nothing, and so need not count references. Anyone else's may
    allocate, have their indexes bounds-checked, and are not cached on disk.
    """
    foreign = _home(function) is None
    return _compile(function, forceinline=True, _nrt=foreign, boundscheck=foreign)


def rare_kernel(function: Function) -> Function:
    """A kernel that is seldom called, and so is kept out of its callers' hot loops."""
    return _compile(function, forceinline=False, _nrt=False)


def allocating_kernel(function: Function) -> Function:
    """A seldom called kernel that may make arrays of its own, but returns none."""
    return _compile(function, forceinline=False, _nrt=True)


def array_kernel(function: Function) -> Function:
    """A kernel that returns an array. It takes on its caller's way of counting references."""
    return cast(Function, numba.njit(inline="always")(function))


def specialise(template: Function, name: str, callee: Any) -> Function:
    """Compile a copy of `template` in which the global `name` is the kernel `callee`.

    numba can neither inline nor cache a function that is passed as an argument.
    """
    origin = callee.py_func
    copy = FunctionType(template.__code__, {**template.__globals__, name: callee})
    owner = f"{origin.__module__}_{origin.__qualname__}"
    copy.__qualname__ = re.sub(r"\W", "_", f"{template.__name__}_{owner}")
    copy.__dict__["home"] = _home(origin)
    return cast(Function, _compile(copy, forceinline=True, _nrt=False, no_cpython_wrapper=False))


def entry_point(function: Function, *example: Any) -> Function:
    """The machine code for these argument types. A call skips numba's slow look at the types."""
    signature = tuple(numba.typeof(argument) for argument in example)
    return cast(Function, cast(Any, function).compile(signature))


def _home(function: Callable[..., Any]) -> str | None:
    package = (function.__module__ or "").partition(".")[0]
    return getattr(function, "home", package if package in PACKAGES else None)


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A full disk, a damaged file or a race between processes costs a compile, not the job."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            found = super().load_overload(signature, context)
            # Two processes that save different signatures at once can pick the same file.
            if found and tuple(found.signature.args) == tuple(signature):
                return found
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def _is_inner(function: Callable[..., Any]) -> bool:
    """Whether only other kernels call it: it is ours, and is private or takes a policy's view.

    Such a kernel gets no entry from Python, which would double its compile time.
    """
    takes_view = "view" in inspect.signature(function).parameters
    return bool(_home(function)) and (function.__name__.startswith("_") or takes_view)


def _compile(function: Function, **options: bool) -> Function:
    options.setdefault("no_cpython_wrapper", _is_inner(function))
    compiler = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    dispatcher = compiler(function)
    if home := _home(function):
        # numba notices edits to the function's own file only, so name its cache after all sources.
        name = function.__qualname__
        function.__qualname__ = f"{name}_{sources_digest(home)}"
        with suppress(RuntimeError):  # no writable folder: compile in each process instead
            dispatcher._cache = _ForgivingCache(function)
        function.__qualname__ = name
    return cast(Function, dispatcher)


@cache
def sources_digest(package: str) -> str:
    """A digest of a package's sources and of those that it may import."""
    position = PACKAGES.index(package)
    digest = blake2b(digest_size=6)
    if position:
        digest.update(sources_digest(PACKAGES[position - 1]).encode())
    for path in sorted(Path(sys.modules[package].__path__[0]).rglob("*.py"), key=Path.as_posix):
        digest.update(read_source(path))
    return digest.hexdigest()
