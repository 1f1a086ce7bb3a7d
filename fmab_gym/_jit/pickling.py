"""Pickling an object together with the user's own code, as that now is."""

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

_LOCK = threading.Lock()  # cloudpickle has one registry for all
_LOCK_TYPES = type(threading.Lock()), type(threading.RLock())
_CACHED_FUNCTION = type(functools.cache(len))


def dumps(value: Any) -> bytes:
    """For another process, which may not have the user's files."""
    return _Pickler().pickled(value)


def cloner(value: Any) -> Callable[[], Any]:
    """Makes copies of the object as it now is, each with classes and globals of its own."""
    pickler = _CloningPickler(package_of(type(value)))
    content = pickler.pickled(value)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return pickler.shared[position]

    return lambda: Unpickler(io.BytesIO(content)).load()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self) -> None:
        self._buffer, self._registered = io.BytesIO(), list[ModuleType]()
        super().__init__(self._buffer)

    def pickled(self, value: Any) -> bytes:
        with _LOCK:
            try:
                self.dump(value)
            finally:
                for module in self._registered:
                    cloudpickle.unregister_pickle_by_value(module)
        return self._buffer.getvalue()

    def _copies(self, module: ModuleType) -> bool:
        """Return whether the module's code and globals go into the pickle, not just its name."""
        return is_users_module(module)

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):  # cloudpickle would drop its file, which errors name
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, type | FunctionType | ModuleType):
            module = obj if isinstance(obj, ModuleType) else sys.modules.get(obj.__module__)
            by_value = cloudpickle.list_registry_pickle_by_value()
            if module and module.__name__ not in by_value and self._copies(module):
                with suppress(ValueError):  # not importable, and so by value anyway
                    cloudpickle.register_pickle_by_value(module)
                    self._registered.append(module)
        if is_jitted(obj) and is_users_module(obj.py_func.__module__):
            # numba's own pickle would find the function that a worker was sent before an edit.
            if hasattr(obj, "is_kernel"):
                return kernel, (obj.py_func,)
            options = obj.targetoptions | {"locals": obj.locals}
            return _jitted, (obj.py_func, declared_signatures(obj) or None, options)
        if isinstance(obj, _CACHED_FUNCTION) and is_users_module(obj.__module__):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, functools.cached_property):
            return type(obj), (obj.func,), {"attrname": obj.attrname}
        return super().reducer_override(obj)


class _CloningPickler(_Pickler):
    def __init__(self, own_package: str) -> None:
        super().__init__()
        self.shared: list[Any] = []
        self._own_package = None if own_package in PACKAGES else own_package

    def _copies(self, module: ModuleType) -> bool:
        """Copy the object's own package too, even if it is installed like a library."""
        return is_users_module(module) or module.__name__.partition(".")[0] == self._own_package

    def persistent_id(self, obj: Any) -> int | None:
        """Share what holds no data of a run's: compiled functions, open files and locks."""
        if not (is_jitted(obj) or isinstance(obj, (io.IOBase, *_LOCK_TYPES))):
            return None
        self.shared.append(obj)
        return len(self.shared) - 1

    def reducer_override(self, obj: Any) -> Any:
        recipe = super().reducer_override(obj)
        if isinstance(obj, type) and recipe is not NotImplemented and len(recipe) > 2:
            # With its tracking id, cloudpickle would give back the very class.
            make, (*arguments, _, extra), *rest = recipe
            return make, (*arguments, None, extra), *rest
        return recipe


def _jitted(function: FunctionType, signatures: Any, options: dict[str, Any]) -> Any:
    return numba.jit(signatures, **options)(function)


def _cached(function: FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
