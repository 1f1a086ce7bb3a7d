"""All that overrides a private part of numba. It shortens compiling, and changes no result.

This module is imported only on the releases of numba that `compiler.py` lists as tested.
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

_SEAL_SIZE = 16
_MOST_FILES = 400  # of one function, since each edit of a user's class leaves one
_DEFAULT_FLAGS = Flags().values()
_library_of: WeakValueDictionary[str, Any] = WeakValueDictionary()  # by a function's symbol


class _LazyLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Optimised, and made into machine code, only if Python asks for one of its functions.

    numba does both for every function together with all that it calls, so a chain of calls costs
    the square of its depth. Here the outermost caller links each callee once, and does them once.
    """

    is_built = needs_python = False

    @property
    def codegen(self) -> Any:
        return self if self._finalized and not self.is_built else self._codegen

    def set_env(self, symbol: str, environment: Any) -> None:
        """It has no use for one."""

    def add_ir_module(self, module: Any) -> None:
        _library_of.update({each.name: self for each in module.functions if each.blocks})
        text = cgutils.normalize_ir_text(str(module))
        self.needs_python |= "missing Environment" in text  # as `print` does
        self.add_llvm_module(llvm.parse_assembly(text))

    def finalize(self) -> None:
        self._finalized = True
        for library in self._linking_libraries:
            self._reload_init.update(library._reload_init)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        if self.needs_python or any(each.name == name for each in self._final_module.functions):
            self._build()
        return int(super().get_pointer_to_function(name)) if self.is_built else 0

    def serialize_using_object_code(self) -> Any:
        self._build()
        return super().serialize_using_object_code()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _get_module_for_linking(self) -> Any:
        self._link()
        return super()._get_module_for_linking()

    def _finalize_final_module(self) -> None:
        self.is_built = True
        super()._finalize_final_module()

    def _link(self) -> None:
        callees: dict[Any, None] = {}

        def visit(library: Any) -> None:
            for callee in library._linking_libraries if isinstance(library, _LazyLibrary) else ():
                if callee not in callees:
                    visit(callee)
                    callees[callee] = None

        visit(self)
        for callee in reversed(callees):  # callers first: LLVM links only what is already called
            module = JITCodeLibrary._get_module_for_linking(callee)
            self._final_module.link_in(module, preserve=True)
            self._shared_module = None
        self._linking_libraries = list[Any]()

    def _build(self) -> None:
        with global_compiler_lock:
            if self.is_built:
                return
            self._link()
            # numba's names are unique only in one process, so cached code must export none.
            recursive = _called_by_address(self._final_module)
            for function in self._final_module.functions:
                if function.name in recursive and not function.is_declaration:
                    function.linkage = "weak_odr"
                elif function.name.startswith("_ZN") and function.linkage.name == "linkonce_odr":
                    function.linkage = "internal"
            self._finalized, self._shared_module = False, None
            with _replaced(llvm, "create_pass_builder", _without_unrolling):
                super().finalize()
            for name in filter(_library_of.__contains__, recursive):
                _library_of[name]._build()  # A function that is only looked up was not linked in.


def _called_by_address(module: Any) -> set[str]:
    """Return the names of the recursive functions that numba looks up once the module is loaded."""
    names = [each.name for each in module.global_variables]
    prefix = RuntimeLinker.PREFIX
    return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}


def _without_unrolling(machine: Any, tuning: Any) -> Any:
    """It takes a quarter of LLVM's time, and loops over a few arms gain nothing."""
    tuning.loop_unrolling = tuning.loop_interleaving = False
    return llvm.PassBuilder(machine, tuning)


@register_jitable  # type: ignore[untyped-decorator]
def _refuse_shape(given: Any, wanted: Any) -> None:
    """numba's own spells out the shapes, which takes two seconds to compile for `a[:] = b`."""
    raise ValueError("cannot assign an array to a slice of another shape")


def _flag_values(flags: Any) -> dict[str, Any]:
    """numba's own, which each look-up of a callee calls, takes a twentieth of a compile."""
    return {**_DEFAULT_FLAGS, **flags._values}


@contextmanager
def quick_compiling(target_context: Any) -> Iterator[None]:
    """Apply the patches for as long as one function is being compiled."""
    with (
        _replaced(target_context.codegen(), "_library_class", _LazyLibrary),
        _replaced(Flags, "values", _flag_values),
        _replaced(arrayobj, "raise_with_shape_context", _refuse_shape),
    ):
        yield


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def registered_overloads() -> list[Any]:
    """The functions that anyone has marked with numba's `overload` or its kin."""
    templates = (*builtin_registry.functions, *builtin_registry.attributes)
    return [each._overload_func for each in templates if hasattr(each, "_overload_func")]


def compile_once_for_any_constants(dispatcher: Any) -> None:
    """Keep numba from compiling the function again for each constant that it is called with."""
    template_for = dispatcher.get_call_template
    vars(dispatcher)["get_call_template"] = lambda arguments, keywords: template_for(
        tuple(map(numba.types.unliteral, arguments)), keywords
    )


def cache_on_disk(dispatcher: Any, sources: str) -> None:
    """Whatever goes wrong with the cache costs a compile, and nothing else."""
    with suppress(RuntimeError):  # no writable folder
        dispatcher._cache = DiskCache(dispatcher.py_func, sources)


class DiskCache(FunctionCache):  # type: ignore[misc]
    """A sealed file for each signature. numba's own index can point to another build's code."""

    def __init__(self, function: Any, sources: str) -> None:
        super().__init__(function)
        self._identity = function.__module__, function.__qualname__, sources

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):
            path = self._path(signature, context.codegen())
            content = path.read_bytes()
            if content[:_SEAL_SIZE] == _seal(path, payload := content[_SEAL_SIZE:]):
                found = self._impl.rebuild(context, pickle.loads(payload))
                if tuple(found.signature.args) == tuple(signature):
                    return found
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            if compiled.library.has_dynamic_globals:  # addresses in this process
                return
            if _called_by_address(compiled.library._final_module):  # names that it exports
                return
            path = self._path(signature, compiled.codegen)
            *parts, environments = self._impl.reduce(compiled)
            payload = dumps((*parts, tuple(map(_Detached, environments))))
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, _seal(path, payload) + payload)
            kin = path.parent.glob(f"{self._py_func.__name__}-*.nbc")
            for old in sorted(kin, key=lambda each: each.stat().st_mtime)[:-_MOST_FILES]:
                old.unlink()

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        key = repr((self._identity, versions, codegen.magic_tuple(), list(map(str, signature))))
        name = f"{self._py_func.__name__}-{blake2b(key.encode(), digest_size=12).hexdigest()}.nbc"
        return Path(self.cache_path, name)


class _Detached:
    """Pickles a function's constants without its module, which another process may not have."""

    def __init__(self, environment: Any) -> None:
        self.environment = environment

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild, (_, *constants) = self.environment.__reduce__()
        return rebuild, ("builtins", *constants)


def _seal(path: Path, payload: bytes) -> bytes:
    return blake2b(payload, digest_size=_SEAL_SIZE, key=path.name[-32:].encode()).digest()
