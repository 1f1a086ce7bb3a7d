"""A digest of an object, and of all the user's code and values that it depends on.

A store recognises a user's policy by its fingerprint, so an edit that could change a result must
change the digest. The walk goes from an object to its class and attributes, from a class to its
methods and bases, and from a function to the globals, closures and modules that it names. If `act`
calls a helper that reads a global `WIDTH`, then editing the helper or `WIDTH` gives a new digest.

Installed libraries and this project's own packages are not followed. A library counts by its name
and version, or by its files if it has no version. Our own classes and functions count by name.

Stores hold these digests. Any change to what is hashed, or to its order, makes their runs unusable.
"""

import inspect
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from evaluation.run.imported_code import imported_packages, library_digest, sources_behind
from fmab_gym._utils.origins import PACKAGES, instructions, is_users_module

# Python puts these into a class for its own use, and they do not affect what the class does.
_IGNORED_CLASS_ATTRIBUTES = frozenset(
    "__module__ __dict__ __weakref__ __slotnames__ __firstlineno__ __annotations__ "
    "__orig_bases__ __dataclass_fields__ __dataclass_params__ __parameters__ "
    "__annotate_func__ __annotations_cache__ __classdictcell__ _abc_impl".split()
)
_DATA_TYPES = (str, bytes, int, float, complex, tuple, list, set, frozenset, dict, np.ndarray)
_PICKLE_PROTOCOL = 4


def fingerprint(value: Any) -> str:
    """Return a digest of a value and of the user's code that it reaches.

    If some part cannot be inspected, the digest is random, so that nothing is ever reused for it.
    """
    hasher = _Hasher()
    try:
        hasher.add(value)
    except Exception:
        return f"unrepeatable-{uuid.uuid4().hex}"
    return hasher.digest.hexdigest()


class _Hasher:
    """Walks through a value, and feeds all that it meets into one digest."""

    def __init__(self) -> None:
        self.digest = blake2b(digest_size=16)
        # The objects are numbered as they are met, by their ids.
        self._numbers: dict[int, int] = {}
        # They are kept alive, since a later object could otherwise get the same id.
        self._objects: list[Any] = []

    def add(self, value: Any) -> None:
        """Add any value. Data counts by its contents, and other objects are followed once."""
        if isinstance(value, _DATA_TYPES) and _is_users_instance(value):
            # A user's subclass, such as a NamedTuple, counts by its class and attributes too.
            self.add((type(value), getattr(value, "__dict__", None)))

        if isinstance(value, str | bytes | int | float | complex | np.generic | None):
            self._add_text(repr(value))
        elif isinstance(value, np.dtype):
            self._add_text(str(value))
        elif isinstance(value, tuple | list):
            self._add_text(f"{type(value).__name__} of {len(value)}")
            for item in value:
                self.add(item)
        elif isinstance(value, set | frozenset):
            # A set's order differs between processes, but that of its sorted digests does not.
            self.add(sorted(map(fingerprint, value)))
        elif isinstance(value, np.ndarray):
            self._add_array(value)
        elif id(value) in self._numbers:
            # Referring back to an object that was met before also ends any cycle.
            self._add_text(f"again {self._numbers[id(value)]}")
        else:
            self._numbers[id(value)] = len(self._objects)
            self._objects.append(value)
            self._add_object(value)

    def _add_text(self, text: str) -> None:
        """Add text after its length, so that "ab", "c" differs from "a", "bc"."""
        self.digest.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))

    def _add_unless_empty(self, value: Any) -> None:
        """Add an optional part, or nothing at all if it is None or empty."""
        if isinstance(value, np.ndarray) or value:
            self.add(value)

    def _add_array(self, array: np.ndarray[Any, Any]) -> None:
        self._add_text(f"{array.dtype} {array.shape}")
        if array.dtype.hasobject:
            self.add(array.tolist())
        else:
            raw_bytes = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            self.digest.update(raw_bytes.data)

    def _add_object(self, value: Any) -> None:
        """Add an object that has not been met before, in the way that suits its kind."""
        if isinstance(value, dict):
            self.add(list(value.items()))
            self._add_unless_empty(getattr(value, "default_factory", None))
        elif isinstance(value, ModuleType):
            self._add_module(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, CodeType):
            self.add((value.co_code, value.co_consts, value.co_names))
        elif isinstance(value, MethodType):
            self.add((value.__func__, value.__self__))
        elif isinstance(value, property):
            self.add((value.fget, value.fset))
        elif isinstance(value, cached_property):
            self.add(value.func)
        elif isinstance(value, BuiltinFunctionType | np.ufunc):
            self._add_text(value.__name__)
            # A built-in method may be bound to the user's data, as in `look_up = TABLE.get`.
            owner = getattr(value, "__self__", None)
            if isinstance(owner, _DATA_TYPES):
                self._add_unless_empty(owner)
        elif _is_wrapper(value):
            self.add(value.__wrapped__)
            if _is_users_instance(value):
                self.add((type(value), vars(value)))
        elif inspect.isdatadescriptor(value) and not _is_users_instance(value):
            self._add_text(type(value).__name__)
        elif _is_torch_tensor(value):
            self.add(value.detach().cpu().numpy())
        else:
            self.add(_pickle_recipe(value))

    def _add_library_name(self, module: str, name: str) -> None:
        """Add something that is not the user's, by its name and its package's version or files."""
        package = module.partition(".")[0]
        version = ""
        # Our own version is left out, so that a new release can reuse the stored runs.
        if package not in PACKAGES:
            version = getattr(sys.modules.get(package), "__version__", "")

        self._add_text(f"{package} {version} {name}")
        if not version:
            self._add_unless_empty(library_digest(package))

    def _add_module(self, module: ModuleType) -> None:
        if not is_users_module(module):
            self._add_library_name(module.__name__, module.__name__)
            return
        members = vars(module).items()
        self.add([(name, value) for name, value in members if not name.startswith("__")])

    def _add_class(self, cls: type) -> None:
        """Add a library's class by name, or a user's with its members, bases and metaclass."""
        if not is_users_module(cls.__module__):
            self._add_library_name(cls.__module__, cls.__qualname__)
            return

        self._add_source(cls)
        members = vars(cls).items()
        self.add([item for item in members if item[0] not in _IGNORED_CLASS_ATTRIBUTES])
        self.add(cls.__bases__)
        metaclass = type(cls)
        if is_users_module(metaclass.__module__):
            self._add_unless_empty(metaclass)

    def _add_function(self, function: FunctionType) -> None:
        """Add a library's function by name, or a user's with its code and all that it names."""
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        namespace = function.__globals__
        if not is_users_module(namespace.get("__name__")):
            self._add_library_name(function.__module__ or "", function.__qualname__)
            # A library's wrapper may hold the user's function in its closure.
            self.add(closure)
            return

        code = function.__code__
        self._add_source(function)
        self.add((code, function.__defaults__, function.__kwdefaults__, closure))
        self._add_unless_empty(vars(function))

        for instruction in instructions(code):
            name = instruction.argval
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in namespace:
                self.add(namespace[name])

        # What the function imports in its body may not be loaded yet, so it counts by its files.
        packages = imported_packages(code, namespace.get("__package__"))
        self._add_unless_empty(sources_behind(packages))

    def _add_source(self, definition: Any) -> None:
        """Add the digest of a definition's file if we loaded that, or else a function's source."""
        module = sys.modules.get(definition.__module__)
        file_digest = getattr(module, "__source_digest__", None)
        if file_digest:
            self._add_text(file_digest)
        elif isinstance(definition, FunctionType):
            # A notebook's code may have only its bytecode.
            with suppress(OSError, TypeError):
                self._add_text(inspect.getsource(definition))


def _is_users_instance(value: Any) -> bool:
    """Return whether the value's class was written by the user."""
    return is_users_module(type(value).__module__)


def _is_wrapper(value: Any) -> bool:
    """Return whether it wraps a function, as a kernel, a static method or a cache does."""
    return isinstance(value, classmethod) or (callable(value) and hasattr(value, "__wrapped__"))


def _is_torch_tensor(value: Any) -> bool:
    """Return whether the value is a tensor, without importing torch to find out."""
    return type(value).__module__.startswith("torch") and hasattr(value, "detach")


def _pickle_recipe(value: Any) -> list[Any]:
    """Return the parts from which pickle would rebuild an object, such as its class and state."""
    recipe = value.__reduce_ex__(_PICKLE_PROTOCOL)
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]
