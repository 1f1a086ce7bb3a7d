"""A digest of an object and of all the user's code and values that it depends on.

Code is followed from a class through its methods to the globals, closures and modules that they
name. Installed libraries are not followed: they count by name and version, or
by their files if they have no version.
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

from evaluation.run.imported_code import imported_by, library_stamp, sources_behind
from fmab_gym._utils.origins import PACKAGES, instructions, is_users_module

_BOOKKEEPING = frozenset(
    "__module__ __dict__ __weakref__ __slotnames__ __firstlineno__ __annotations__ "
    "__orig_bases__ __dataclass_fields__ __dataclass_params__ __parameters__ "
    "__annotate_func__ __annotations_cache__ __classdictcell__ _abc_impl".split()
)
_PLAIN_BASES = (str, bytes, int, float, complex, tuple, list, set, frozenset, dict, np.ndarray)


def fingerprint(value: Any) -> str:
    """If some part cannot be inspected the digest is random, so that nothing is ever reused."""
    walker = _Walker()
    try:
        walker.add(value)
    except Exception:
        return f"unrepeatable-{uuid.uuid4().hex}"
    return walker.digest.hexdigest()


class _Walker:
    def __init__(self) -> None:
        self.digest = blake2b(digest_size=16)
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object, so ids stay unique

    def add(self, value: Any) -> None:
        if isinstance(value, _PLAIN_BASES) and is_users_module(type(value).__module__):
            self.add((type(value), getattr(value, "__dict__", None)))  # a NamedTuple, say
        if isinstance(value, str | bytes | int | float | complex | np.generic | None):
            self._text(repr(value))
        elif isinstance(value, np.dtype):
            self._text(str(value))
        elif isinstance(value, tuple | list):
            self._text(f"{type(value).__name__} of {len(value)}")
            for item in value:
                self.add(item)
        elif isinstance(value, set | frozenset):
            self.add(sorted(map(fingerprint, value)))
        elif isinstance(value, np.ndarray):
            self._text(f"{value.dtype} {value.shape}")
            if value.dtype.hasobject:
                self.add(value.tolist())
            else:
                self.digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif id(value) in self._seen:
            self._text(f"again {self._seen[id(value)][0]}")
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add_object(value)

    def _text(self, text: str) -> None:
        self.digest.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))

    def _add_any(self, value: Any) -> None:
        """A part that is absent adds nothing."""
        if isinstance(value, np.ndarray) or value:
            self.add(value)

    def _add_object(self, value: Any) -> None:
        if isinstance(value, dict):
            self.add(list(value.items()))
            self._add_any(getattr(value, "default_factory", None))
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
            self._text(value.__name__)
            owner = getattr(value, "__self__", None)  # as in `look_up = TABLE.get`
            self._add_any(owner if isinstance(owner, _PLAIN_BASES) else None)
        elif isinstance(value, classmethod) or (callable(value) and hasattr(value, "__wrapped__")):
            self.add(value.__wrapped__)  # a kernel, a static method or a cached function
            if is_users_module(type(value).__module__):
                self.add((type(value), vars(value)))
        elif inspect.isdatadescriptor(value) and not is_users_module(type(value).__module__):
            self._text(type(value).__name__)
        elif type(value).__module__.startswith("torch") and hasattr(value, "detach"):
            self.add(value.detach().cpu().numpy())
        else:
            recipe = value.__reduce_ex__(4)
            parts = [recipe] if isinstance(recipe, str) else recipe
            self.add([list(part) if isinstance(part, Iterator) else part for part in parts])

    def _add_library(self, module: str, name: str = "") -> None:
        package = module.partition(".")[0]
        version = (
            "" if package in PACKAGES else getattr(sys.modules.get(package), "__version__", "")
        )
        self._text(f"{package} {version} {name}")
        if not version:
            self._add_any(library_stamp(package))

    def _add_module(self, module: ModuleType) -> None:
        if not is_users_module(module):
            self._add_library(module.__name__, module.__name__)
            return
        self.add([item for item in vars(module).items() if not item[0].startswith("__")])

    def _add_class(self, cls: type) -> None:
        if is_users_module(cls.__module__):
            self._add_source(cls)
            self.add([item for item in vars(cls).items() if item[0] not in _BOOKKEEPING])
            self.add(cls.__bases__)
            self._add_any(is_users_module(type(cls).__module__) and type(cls))
        else:
            self._add_library(cls.__module__, cls.__qualname__)

    def _add_function(self, function: FunctionType) -> None:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        if not is_users_module(function.__globals__.get("__name__")):
            self._add_library(function.__module__ or "", function.__qualname__)
            self.add(cells)  # a library's wrapper may hold the user's function
            return
        self._add_source(function)
        self.add((function.__code__, function.__defaults__, function.__kwdefaults__, cells))
        self._add_any(vars(function))
        late_imports = imported_by(function.__code__, function.__globals__.get("__package__"))
        for instruction in instructions(function.__code__):
            name = instruction.argval
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
                self.add(function.__globals__[name])
        self._add_any(sources_behind(late_imports))

    def _add_source(self, definition: Any) -> None:
        module = sys.modules.get(definition.__module__)
        if whole_file := getattr(module, "__source_digest__", None):
            self._text(whole_file)
        elif isinstance(definition, FunctionType):
            with suppress(OSError, TypeError):  # a notebook's code may have only its bytecode
                self._text(inspect.getsource(definition))
