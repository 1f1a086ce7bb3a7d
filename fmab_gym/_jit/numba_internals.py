"""All that overrides a private part of numba. It shortens compiling, and changes no result.

This module is imported only on the releases of numba that `compiler.py` lists as tested. It has:

- `_LazyLibrary`, which makes machine code only for the functions that Python calls;
- three small patches, each of which removes a slow step;
- `DiskCache`, which replaces the cache that `njit(cache=True)` would use.

numba translates each function into a *module* of LLVM code, and keeps that in a *library*. When the
library is *finalized*, the libraries of the function's callees are linked into it, LLVM optimises
the whole, and the *codegen* makes machine code of it. A function also has an *environment*, which
holds any Python objects that its machine code needs.
"""

import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import llvmlite
import numba
import numpy as np
from llvmlite import binding as llvm
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary, RuntimeLinker
from numba.core.compiler import Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps
from numba.core.typing.templates import builtin_registry
from numba.extending import register_jitable
from numba.np import arrayobj

from fmab_gym._utils.atomic import write_atomically

_CHECKSUM_SIZE = 16
# Each edit of a user's class leaves a file in the cache, so the oldest are deleted.
_MOST_FILES_PER_FUNCTION = 400
# The symbol of each function that numba compiles starts with this.
_MANGLED_PREFIX = "_ZN"
_DEFAULT_FLAGS = Flags().values()

_library_of_symbol: WeakValueDictionary[str, Any] = WeakValueDictionary()


# Making machine code only when it is needed


class _LazyLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A library that is optimised, and made into machine code, only if Python needs to call it.

    numba does both for every function together with all that it calls, so a chain of calls costs
    the square of its depth. Here `finalize` does next to nothing. The outermost caller links each
    callee in once, and optimises them all once, in `_build`.

    Attributes:
        is_built: Whether the machine code has been made.
        needs_environment: Whether the code uses Python objects, as `print` does. numba can attach
            those only to machine code, so such a library is always built.
    """

    is_built = False
    needs_environment = False

    @property
    def codegen(self) -> Any:
        """The real codegen, or this library as a stand-in for it while building is put off."""
        is_put_off = self._finalized and not self.is_built
        return self if is_put_off else self._codegen

    def set_env(self, symbol: str, environment: Any) -> None:
        """Do nothing, in the codegen's place: there is no machine code to take the environment."""

    def add_ir_module(self, module: Any) -> None:
        """Add a module of LLVM code, and note which functions it defines."""
        for function in module.functions:
            if function.blocks:  # A function without blocks is only declared here.
                _library_of_symbol[function.name] = self

        text = cgutils.normalize_ir_text(str(module))
        if "missing Environment" in text:  # numba emits this error wherever it uses one.
            self.needs_environment = True
        self.add_llvm_module(llvm.parse_assembly(text))

    def finalize(self) -> None:
        """Mark the library as complete, but leave linking and optimising to `_build`."""
        self._finalized = True
        for library in self._linking_libraries:
            self._reload_init.update(library._reload_init)

    def get_pointer_to_function(self, name: str) -> int:
        """Return the address of a function's machine code, or 0 if none had to be made.

        numba asks every library for the wrapper through which Python calls it. That of a function
        which only compiled code calls has no such wrapper, and so is not built.
        """
        self._ensure_finalized()
        functions = self._final_module.functions
        if self.needs_environment or any(function.name == name for function in functions):
            self._build()

        if not self.is_built:
            return 0
        return int(super().get_pointer_to_function(name))

    def serialize_using_object_code(self) -> Any:
        """Return the machine code in the form that the cache keeps, building it if need be."""
        self._build()
        return super().serialize_using_object_code()

    def _optimize_functions(self, module: Any) -> None:
        """Skip numba's early optimising of each function, and only set the data layout."""
        module.data_layout = self._codegen._data_layout

    def _get_module_for_linking(self) -> Any:
        """Return the code, with all its callees, for one of numba's own libraries to link in."""
        self._link_callees()
        return super()._get_module_for_linking()

    def _finalize_final_module(self) -> None:
        """Make the machine code. From now on, `codegen` is the real one."""
        self.is_built = True
        super()._finalize_final_module()

    def _link_callees(self) -> None:
        """Link in each library that this one calls, directly or not, once."""
        # Callers go first, since LLVM links in only the functions that are called already.
        for callee in reversed(_callees_in_post_order(self)):
            module = JITCodeLibrary._get_module_for_linking(callee)
            self._final_module.link_in(module, preserve=True)
            self._shared_module = None  # This is numba's cached copy, which is now out of date.
        self._linking_libraries = list[Any]()

    def _build(self) -> None:
        """Link, optimise and make the machine code, unless that has been done."""
        with global_compiler_lock:
            if self.is_built:
                return

            self._link_callees()
            recursive_symbols = _symbols_called_by_address(self._final_module)
            _hide_symbols(self._final_module, except_for=recursive_symbols)

            self._finalized = False
            self._shared_module = None
            with _replaced(llvm, "create_pass_builder", _pass_builder_without_unrolling):
                super().finalize()

            # A function that is only looked up was not linked in, so it needs its own machine code.
            for symbol in recursive_symbols:
                if symbol in _library_of_symbol:
                    _library_of_symbol[symbol]._build()


def _callees_in_post_order(library: _LazyLibrary) -> list[Any]:
    """Return the libraries that one calls, directly or not, each after those that it calls."""
    callees: dict[Any, None] = {}  # This serves as an ordered set.

    def visit(caller: Any) -> None:
        if not isinstance(caller, _LazyLibrary):
            return  # One of numba's own libraries has its callees linked in already.
        for callee in caller._linking_libraries:
            if callee not in callees:
                visit(callee)
                callees[callee] = None

    visit(library)
    return list(callees)


def _symbols_called_by_address(module: Any) -> set[str]:
    """Return the names of the recursive functions that numba looks up once the module is loaded."""
    names = [variable.name for variable in module.global_variables]
    prefix = RuntimeLinker.PREFIX
    return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}


def _hide_symbols(module: Any, except_for: set[str]) -> None:
    """Make the callees that were linked into a module private to it, apart from those listed.

    numba's symbols are unique only within one process, so cached code must export none.
    """
    for function in module.functions:
        if function.name in except_for and not function.is_declaration:
            function.linkage = "weak_odr"  # It is then exported, and kept even if it is inlined.
        elif function.name.startswith(_MANGLED_PREFIX) and function.linkage.name == "linkonce_odr":
            function.linkage = "internal"


# The small patches


@contextmanager
def quick_compiling(target_context: Any) -> Iterator[None]:
    """Apply the patches for as long as one function is being compiled."""
    with (
        _replaced(target_context.codegen(), "_library_class", _LazyLibrary),
        _replaced(Flags, "values", _flag_values),
        _replaced(arrayobj, "raise_with_shape_context", _raise_shape_mismatch),
    ):
        yield


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute within the block, and put its old value back afterwards."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _pass_builder_without_unrolling(machine: Any, tuning: Any) -> Any:
    """Return LLVM's optimiser, set not to unroll loops.

    Unrolling takes a quarter of LLVM's time, and loops over a few arms gain nothing from it.
    """
    tuning.loop_unrolling = False
    tuning.loop_interleaving = False
    return llvm.PassBuilder(machine, tuning)


@register_jitable  # type: ignore[untyped-decorator]
def _raise_shape_mismatch(source_shape: Any, target_shape: Any) -> None:
    """Raise the error for an `a[:] = b` whose shapes differ.

    numba's own version spells out the shapes, which takes two seconds to compile.
    """
    raise ValueError("cannot assign an array to a slice of another shape")


def _flag_values(flags: Any) -> dict[str, Any]:
    """Return all of a function's compiler options, by name.

    numba's own version, which each look-up of a callee calls, takes a twentieth of a compile.
    """
    return {**_DEFAULT_FLAGS, **flags._values}


def compile_once_for_any_constants(dispatcher: Any) -> None:
    """Keep numba from compiling a function again for each constant that it is called with.

    In compiled code, the argument of `f(3)` has the *literal* type "the integer 3", and that of
    `f(4)` has another. Here both become plain `int64` before the dispatcher sees them.
    """
    get_call_template = dispatcher.get_call_template

    def get_template_without_literals(argument_types: Any, keyword_types: Any) -> Any:
        plain_types = tuple(map(numba.types.unliteral, argument_types))
        return get_call_template(plain_types, keyword_types)

    vars(dispatcher)["get_call_template"] = get_template_without_literals


# The cache on disk


def registered_overloads() -> list[Any]:
    """Return the functions that anyone has marked with numba's `overload` or the like."""
    templates = (*builtin_registry.functions, *builtin_registry.attributes)
    return [
        template._overload_func for template in templates if hasattr(template, "_overload_func")
    ]


def cache_on_disk(dispatcher: Any, sources_digest: str) -> None:
    """Give a kernel a `DiskCache`, unless there is no folder to write to."""
    with suppress(RuntimeError):  # numba raises this if it finds no writable folder.
        dispatcher._cache = DiskCache(dispatcher.py_func, sources_digest)


class DiskCache(FunctionCache):  # type: ignore[misc]
    """Keeps a function's machine code on disk, in one file for each signature.

    numba's own cache has an index file, which can point to another build's code. Here a file's name
    is a hash of all that its code depends on, and its content starts with a checksum. Whatever goes
    wrong with the cache costs a compile, and nothing else.

    Args:
        function: The plain function.
        sources_digest: A digest of all the source files that its machine code may depend on.
    """

    def __init__(self, function: Any, sources_digest: str) -> None:
        super().__init__(function)
        self._identity = (function.__module__, function.__qualname__, sources_digest)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled function for these argument types, or None if it is not cached."""
        context.refresh()
        with suppress(Exception):
            path = self._path(signature, context.codegen())
            content = path.read_bytes()
            payload = content[_CHECKSUM_SIZE:]
            if content[:_CHECKSUM_SIZE] != _checksum(path, payload):
                return None

            compiled = self._impl.rebuild(context, pickle.loads(payload))
            if tuple(compiled.signature.args) == tuple(signature):
                return compiled
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Write a function that has just been compiled, if another process could use its code."""
        with suppress(Exception):
            if compiled.library.has_dynamic_globals:
                return  # The code holds addresses that are valid only in this process.
            if _symbols_called_by_address(compiled.library._final_module):
                return  # The code exports symbols, which may clash in another process.

            path = self._path(signature, compiled.codegen)
            *parts, environments = self._impl.reduce(compiled)
            payload = dumps((*parts, tuple(map(_DetachedEnvironment, environments))))

            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, _checksum(path, payload) + payload)
            self._delete_oldest_files(path.parent)

    def _delete_oldest_files(self, folder: Path) -> None:
        """Delete the oldest of this function's files, if it has too many."""
        paths = folder.glob(f"{self._py_func.__name__}-*.nbc")
        oldest_first = sorted(paths, key=lambda path: path.stat().st_mtime)
        for path in oldest_first[:-_MOST_FILES_PER_FUNCTION]:
            path.unlink()

    def _path(self, signature: Any, codegen: Any) -> Path:
        """Return the file for these argument types, with these libraries and on this processor."""
        versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        processor = codegen.magic_tuple()
        argument_types = [str(argument_type) for argument_type in signature]

        key = repr((self._identity, versions, processor, argument_types))
        digest = blake2b(key.encode(), digest_size=12).hexdigest()
        return Path(self.cache_path, f"{self._py_func.__name__}-{digest}.nbc")


class _DetachedEnvironment:
    """Pickles a function's environment without its module, which another process may not have."""

    def __init__(self, environment: Any) -> None:
        self.environment = environment

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild, arguments = self.environment.__reduce__()
        _module_name, *constants = arguments
        return rebuild, ("builtins", *constants)


def _checksum(path: Path, payload: bytes) -> bytes:
    """Return a file's checksum. It covers the hash in the name, so that a renamed file fails it."""
    return blake2b(payload, digest_size=_CHECKSUM_SIZE, key=path.name[-32:].encode()).digest()
