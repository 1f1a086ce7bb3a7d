"""Pickling an object together with the user's own code, as that now is.

`pickle` saves a class or a function *by reference*: it writes only the name, for the reader to
import. That fails for a worker that lacks the user's file, and gives old code if the file was
edited since the worker imported it. So here the user's classes and functions are pickled *by
value*, with their bytecode and the globals that they use. cloudpickle does that for the modules
that are registered with it. Libraries and this project still go by reference.

`dumps` is for sending a policy to another process. `cloner` is for making copies within this one
that share nothing with the original, not even a class attribute or a global.
"""

import functools
import io
import marshal
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numba
from numba.extending import is_jitted

from fmab_gym._jit.compiler import declared_signatures
from fmab_gym._jit.jit import kernel
from fmab_gym._utils.origins import PACKAGES, is_users_module, package_of

# cloudpickle has one registry of modules for the whole process, so one thread pickles at a time.
_REGISTRY_LOCK = threading.Lock()
_FILES_AND_LOCKS = (io.IOBase, type(threading.Lock()), type(threading.RLock()))
_CACHED_FUNCTION_TYPE = type(functools.cache(len))


def dumps(value: Any) -> bytes:
    """Return a pickle of the value for another process, which may not have the user's files."""
    return _Pickler().to_bytes(value)


def cloner(value: Any) -> Callable[[], Any]:
    """Return a function that makes copies of the object as it now is.

    Each copy has its own copies of the user's classes and globals too.
    """
    pickler = _CloningPickler(package_of(type(value)))
    content = pickler.to_bytes(value)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return pickler.shared_objects[position]

    def clone() -> Any:
        return Unpickler(io.BytesIO(content)).load()

    return clone


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles one value, with the user's code by value."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        self._registered_modules: list[ModuleType] = []
        super().__init__(self._buffer)

    def to_bytes(self, value: Any) -> bytes:
        """Return the value's pickle, and leave cloudpickle's registry as it was."""
        with _REGISTRY_LOCK:
            try:
                self.dump(value)
            finally:
                for module in self._registered_modules:
                    cloudpickle.unregister_pickle_by_value(module)
        return self._buffer.getvalue()

    def reducer_override(self, obj: Any) -> Any:
        """Return how to rebuild an object: a function and its arguments, and perhaps some state.

        `pickle` calls this for each object that it meets, and goes its usual way if the result is
        `NotImplemented`.
        """
        if isinstance(obj, CodeType):
            # cloudpickle would drop the code's file name, which error messages show.
            return marshal.loads, (marshal.dumps(obj),)

        if isinstance(obj, ModuleType):
            self._register_if_copied(obj)
        elif isinstance(obj, type | FunctionType):
            self._register_if_copied(sys.modules.get(obj.__module__))

        if is_jitted(obj) and is_users_module(obj.py_func.__module__):
            return _reduce_jitted(obj)
        if isinstance(obj, _CACHED_FUNCTION_TYPE) and is_users_module(obj.__module__):
            return _rebuild_cached, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, functools.cached_property):
            # In Python 3.11 it holds a lock, which cannot be pickled.
            return type(obj), (obj.func,), {"attrname": obj.attrname}
        return super().reducer_override(obj)

    def _copies(self, module: ModuleType) -> bool:
        """Return whether the module's code and globals go into the pickle, not just its name."""
        return is_users_module(module)

    def _register_if_copied(self, module: ModuleType | None) -> None:
        """Tell cloudpickle to pickle a module by value, if it should and does not yet."""
        if not module or module.__name__ in cloudpickle.list_registry_pickle_by_value():
            return
        if self._copies(module):
            # cloudpickle refuses a module that cannot be imported, but copies such a one anyway.
            with suppress(ValueError):
                cloudpickle.register_pickle_by_value(module)
                self._registered_modules.append(module)


class _CloningPickler(_Pickler):
    """Pickles one value for copies within this process.

    Args:
        package: The package that defines the value's class.

    Attributes:
        shared_objects: What the copies share with the original. The pickle has their positions.
    """

    def __init__(self, package: str) -> None:
        super().__init__()
        self.shared_objects: list[Any] = []
        self._copied_package = None if package in PACKAGES else package

    def persistent_id(self, obj: Any) -> int | None:
        """Return a position in `shared_objects` for an object that is not copied, or else None.

        Compiled functions, open files and locks hold no data of a run's, and so are shared.
        """
        if not (is_jitted(obj) or isinstance(obj, _FILES_AND_LOCKS)):
            return None
        self.shared_objects.append(obj)
        return len(self.shared_objects) - 1

    def reducer_override(self, obj: Any) -> Any:
        """Return how to rebuild an object, so that a class that goes by value becomes a new one."""
        recipe = super().reducer_override(obj)
        is_class_by_value = (
            isinstance(obj, type) and recipe is not NotImplemented and len(recipe) > 2
        )
        if not is_class_by_value:
            return recipe

        # With its tracking id, cloudpickle would give back the very class, so that id is blanked.
        make_class, arguments, *state = recipe
        *definition, _tracking_id, extra = arguments
        return make_class, (*definition, None, extra), *state

    def _copies(self, module: ModuleType) -> bool:
        """Return whether a module is the user's, or in the value's package, even if installed."""
        return is_users_module(module) or module.__name__.partition(".")[0] == self._copied_package


def _reduce_jitted(dispatcher: Any) -> tuple[Any, ...]:
    """Return how to rebuild a user's compiled function: by decorating its plain form again.

    numba's own pickle would find the function that a worker was sent before an edit.
    """
    if hasattr(dispatcher, "is_kernel"):
        return kernel, (dispatcher.py_func,)

    signatures = declared_signatures(dispatcher) or None
    options = dispatcher.targetoptions | {"locals": dispatcher.locals}
    return _rebuild_jitted, (dispatcher.py_func, signatures, options)


def _rebuild_jitted(function: FunctionType, signatures: Any, options: dict[str, Any]) -> Any:
    return numba.jit(signatures, **options)(function)


def _rebuild_cached(function: FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
