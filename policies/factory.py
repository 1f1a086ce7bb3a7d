"""Policies by name, and specs: `name`, `file.py:Class`, `module:Class` or a model's path."""

import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, describe, unknown_name
from fmab_gym._utils.specs import format_spec, parse_spec
from fmab_gym._utils.user_modules import load_attribute
from policies._runtime.policy import policy_class_for, policy_of
from policies._runtime.zoo_policy import zoo_class
from policies.interface.agent import Agent
from policies.interface.arguments import constructor_arguments
from policies.interface.policy import Policy, given_period, without_period
from policies.zoo.catalogue import ZOO

_registered: dict[str, type[Policy]] = {}


def policy_names() -> list[str]:
    """The names that `make_policy` knows."""
    return [*ZOO, *_registered]


def register_policy(name: str, policy_class: type[Policy]) -> None:
    """Make a `Policy` subclass available by name. Registering a name again replaces it."""
    if not isinstance(name, str) or not name.strip() or set(name) & set(",:"):
        raise FMABError(f"a policy's name is text without commas or colons, not {name!r}")
    if name in ZOO:
        raise FMABError(f"{name!r} is a built-in policy: choose another name")
    _registered[name] = require_policy_class(policy_class, name)


def make_policy(spec: str | Path, /, **params: Any) -> Policy:
    """Build a policy from a spec such as "pf-ucb,enhanced=true". Keywords beat the spec's pairs."""
    if not isinstance(spec, str | Path):
        raise FMABError(f"a policy spec is text, not {type(spec).__name__}")
    name, typed = parse_spec(str(spec))
    if name in ZOO:
        policy_class = zoo_class(name)
    elif name in _registered:
        policy_class = _registered[name]
    elif ":" in name and name.rpartition(":")[2].isidentifier() and not Path(name).is_file():
        policy_class = load_class(*name.rsplit(":", 1))
    elif name.endswith(".py"):
        raise FMABError(f"name the class too, as in {name}:MyPolicy")
    elif Path(name).suffix or Path(name).parent.name or Path(name).is_file():
        policy_class, path_argument = model_class(Path(name))
        typed |= path_argument
    else:
        raise unknown_name("policy", name, policy_names())
    return _construct(policy_class, typed | params, name)


def as_policy(given: Any) -> tuple[str, Policy]:
    """A label and a policy, from a spec, or a `Policy` or `Agent` class or instance."""
    if isinstance(given, str | Path):
        label, policy = str(given), make_policy(given)
        policy._is_as_built = True
        return label, policy
    if isinstance(given, type):
        given = _construct(require_policy_class(given, given.__name__), {}, given.__name__)
        given._is_as_built = True
    elif isinstance(given, Agent):
        given = policy_of(given)
    if not isinstance(given, Policy):
        if not hasattr(given, "predict"):
            raise FMABError(f"expected a spec or a policies.Policy, not {type(given).__name__}")
        from policies.learning.adapter import SB3Policy

        given = SB3Policy(given)
    name = zoo_name(given) or type(given).__name__
    return format_spec(name, constructor_arguments(given, defaults=False)), given


def with_params(policy: Policy, params: dict[str, Any], label: str) -> Policy:
    """A new policy like this one, with some constructor arguments changed."""
    if copied := policy._copy_with(params):
        return copied
    return _construct(type(policy), constructor_arguments(policy, defaults=False) | params, label)


def zoo_name(policy: Policy) -> str | None:
    name: str | None = vars(type(policy)).get("_zoo_name")
    return name


def _construct(policy_class: type[Policy], params: dict[str, Any], name: str) -> Policy:
    params, period = without_period(policy_class, params)
    validate.keywords(policy_class.__init__, params, f"policy {name!r}", skip=1)
    try:
        return given_period(policy_class(**params), period)
    except FMABError:
        raise
    except Exception as error:
        raise FMABError(f"policy {name!r} could not be built: {describe(error)}") from error


def load_class(where: str, name: str) -> type[Policy]:
    return require_policy_class(load_attribute(where, name, "class"), f"{where}:{name}")


def model_class(path: Path) -> tuple[type[Policy], dict[str, Any]]:
    """The policy class that runs a saved model, and the argument that gives it the file."""
    candidates = (path.expanduser(), Path(f"{path}.zip").expanduser())
    found = next((candidate for candidate in candidates if candidate.is_file()), None)
    if found is None:
        raise FMABError(f"no such file: {path}")
    try:
        with zipfile.ZipFile(found) as archive:
            members = archive.namelist()
    except (zipfile.BadZipFile, OSError):
        members = []
    if "policy.pth" in members:
        return import_module("policies.learning.adapter").SB3Policy, {"model": str(found)}
    if "format.npy" in members:
        name = "ppo-talk" if "trained_with.npy" in members else "ppo"
        return zoo_class(name), {"weights": str(found)}
    raise FMABError(f"{path} is neither a Stable-Baselines3 zip nor weights from `fmab train`")


def require_policy_class(candidate: Any, name: str) -> type[Policy]:
    """Return a `Policy` subclass: the candidate, or for an `Agent` one that runs it N times."""
    if isinstance(candidate, type) and issubclass(candidate, Agent):
        return policy_class_for(candidate)
    if not (isinstance(candidate, type) and issubclass(candidate, Policy)):
        raise FMABError(f"{name} is not a subclass of policies.Policy or policies.Agent")
    return candidate
