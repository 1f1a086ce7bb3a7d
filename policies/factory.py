"""The one place where whatever a user calls a policy becomes a `Policy`.

`as_policy` takes any of these:

- A spec, which `make_policy` builds.
- A subclass of `Policy` or `Agent`, which is constructed with no arguments.
- An instance of `Agent`, of which each agent will be a copy.
- An instance of `Policy`, which is used as it is.
- A Stable-Baselines3 model, which is wrapped in an `SB3Policy`.

A spec is a name followed by `,key=value` pairs for the constructor, as in "pf-ucb,enhanced=true".
The name is tried as each of these in turn:

1. A policy of the zoo, such as "fed-ucb-ue".
2. A name that was given to `register_policy`.
3. A class, as "file.py:Class" or "module:Class".
4. The path of a saved model: a Stable-Baselines3 zip, or weights from `fmab train`.

On every route, an `Agent` class becomes a subclass of `PerAgentPolicy` with the agent's name and
parameters, so the rest of the project deals only with `Policy`.
"""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, describe_error, unknown_name
from fmab_gym._utils.specs import format_spec, parse_spec
from fmab_gym._utils.user_modules import load_attribute
from policies._runtime.policy import policy_class_for, policy_from_agent
from policies._runtime.zoo_policy import zoo_class
from policies.interface.agent import Agent
from policies.interface.arguments import constructor_arguments
from policies.interface.policy import Policy, set_period, split_off_period
from policies.zoo.catalogue import ZOO

if TYPE_CHECKING:
    from policies.learning.adapter import SB3Policy

_registered: dict[str, type[Policy]] = {}


class _Resolved(NamedTuple):
    """What the name in a spec stands for.

    Attributes:
        policy_class: The class to construct.
        params: The arguments that the name itself supplies, such as a saved model's path.
    """

    policy_class: type[Policy]
    params: dict[str, Any]


def as_policy(source: Any) -> tuple[str, Policy]:
    """Return a label and a policy, from a spec, a class, an instance or a trained model."""
    if isinstance(source, str | Path):
        policy = make_policy(source)
        policy._is_as_built = True
        return str(source), policy

    policy = _policy_from_object(source)
    name = zoo_name(policy) or type(policy).__name__
    label = format_spec(name, constructor_arguments(policy, defaults=False))
    return label, policy


def make_policy(spec: str | Path, /, **params: Any) -> Policy:
    """Build a policy from a spec, such as `"pf-ucb,enhanced=true"`.

    Args:
        spec: A name, followed by any `,key=value` pairs for the constructor. The name is one of
            `policy_names()`, `file.py:Class`, `module:Class`, or the path of a Stable-Baselines3
            zip or of weights from `fmab train`.
        **params: Further arguments for the constructor, which override the spec's pairs. Every
            broadcast policy also takes `sync_period`.

    Returns:
        A new policy, which must be reset before it acts.

    Raises:
        FMABError: If the name, the file or the class is not found, a parameter is unknown, or the
            constructor fails.

    Examples:
        >>> from policies import make_policy
        >>> make_policy("fed-ucb-ue,confidence_scale=0.5").params["confidence_scale"]
        0.5
        >>> make_policy("fed-ucb-ue", sync_period=100).params["sync_period"]
        100
    """
    if not isinstance(spec, str | Path):
        raise FMABError(f"a policy spec must be text or a path, not {type(spec).__name__}")

    name, spec_params = parse_spec(str(spec))
    resolved = _resolve_name(name)
    return _construct(resolved.policy_class, spec_params | resolved.params | params, name)


def register_policy(name: str, policy_class: type[Policy]) -> None:
    """Give a class a name, by which any spec in this process can then refer to it.

    Args:
        name: The name, without commas or colons. Registering a name again replaces its class.
        policy_class: A subclass of `Policy` or `Agent`.

    Raises:
        FMABError: If the name is invalid or belongs to a built-in policy, or the class is not a
            subclass of `Policy` or `Agent`.

    Examples:
        >>> from policies import Agent, make_policy, register_policy
        >>> class Stubborn(Agent):
        ...     def __init__(self, arm=0):
        ...         self.arm = arm
        ...
        ...     def act(self, obs, info):
        ...         return self.arm
        >>> register_policy("stubborn", Stubborn)
        >>> make_policy("stubborn,arm=2").params
        {'arm': 2}
    """
    if not isinstance(name, str) or not name.strip() or "," in name or ":" in name:
        raise FMABError(f"a policy's name must be text without commas or colons, not {name!r}")
    if name in ZOO:
        raise FMABError(f"{name!r} is a built-in policy: choose another name")
    _registered[name] = _as_policy_class(policy_class, name)


def policy_names() -> list[str]:
    """Return the names that `make_policy` knows.

    Returns:
        The names of the zoo's policies, followed by those given to `register_policy`.
    """
    return [*ZOO, *_registered]


def with_params(policy: Policy, params: dict[str, Any], label: str) -> Policy:
    """Return a new policy like this one, with some of its constructor's arguments changed."""
    if copied := policy._copy_with(params):
        return copied
    all_params = constructor_arguments(policy, defaults=False) | params
    return _construct(type(policy), all_params, label)


def zoo_name(policy: Policy) -> str | None:
    """Return the policy's name in the zoo, or None for any other policy, even a subclass of one."""
    name: str | None = vars(type(policy)).get("_zoo_name")
    return name


def _policy_from_object(source: Any) -> Policy:
    """Return the policy for a class, an instance or a trained model."""
    if isinstance(source, type):
        policy_class = _as_policy_class(source, source.__name__)
        policy = _construct(policy_class, {}, source.__name__)
        policy._is_as_built = True
        return policy
    if isinstance(source, Agent):
        return policy_from_agent(source)
    if isinstance(source, Policy):
        return source
    if hasattr(source, "predict"):
        return _sb3_policy_class()(source)
    raise FMABError(f"expected a spec or a policies.Policy, not {type(source).__name__}")


def _resolve_name(name: str) -> _Resolved:
    """Return what the name in a spec stands for, by the first route that fits it."""
    if name in ZOO:
        return _Resolved(zoo_class(name), {})
    if name in _registered:
        return _Resolved(_registered[name], {})

    # A path may have a colon too, so an existing file is never taken for a class.
    path = Path(name)
    location, colon, class_name = name.rpartition(":")
    if colon and class_name.isidentifier() and not path.is_file():
        candidate = load_attribute(location, class_name, "class")
        return _Resolved(_as_policy_class(candidate, name), {})
    if name.endswith(".py"):
        raise FMABError(f"a file alone is not a policy: name the class too, as in {name}:MyPolicy")

    looks_like_path = bool(path.suffix or path.parent.name)
    if looks_like_path or path.is_file():
        return _resolve_saved_model(path)
    raise unknown_name("policy", name, policy_names())


def _resolve_saved_model(path: Path) -> _Resolved:
    """Return the policy class that plays a saved model, with the argument that names the file."""
    # Stable-Baselines3 adds ".zip" to the name that a model is saved under.
    candidates = (path.expanduser(), Path(f"{path}.zip").expanduser())
    file = next((candidate for candidate in candidates if candidate.is_file()), None)
    if file is None:
        raise FMABError(f"no such file: {path}")

    # Both kinds of file are zip archives, and their members tell them apart.
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.namelist()
    except (zipfile.BadZipFile, OSError):
        members = []

    if "policy.pth" in members:
        return _Resolved(_sb3_policy_class(), {"model": str(file)})
    if "format.npy" in members:
        name = "ppo-talk" if "trained_with.npy" in members else "ppo"
        return _Resolved(zoo_class(name), {"weights": str(file)})
    raise FMABError(f"{path} is neither a Stable-Baselines3 zip nor weights from `fmab train`")


def _sb3_policy_class() -> type["SB3Policy"]:
    """Return `SB3Policy`, whose module is imported only once a model needs it."""
    from policies.learning.adapter import SB3Policy

    return SB3Policy


def _as_policy_class(candidate: Any, name: str) -> type[Policy]:
    """Return a `Policy` subclass: the candidate, or for an `Agent` one that plays N of them."""
    if isinstance(candidate, type) and issubclass(candidate, Agent):
        return policy_class_for(candidate)
    if isinstance(candidate, type) and issubclass(candidate, Policy):
        return candidate
    raise FMABError(f"{name} is not a subclass of policies.Policy or policies.Agent")


def _construct(policy_class: type[Policy], params: dict[str, Any], name: str) -> Policy:
    """Check the parameters' names and construct the policy, which any error calls by `name`."""
    params, period = split_off_period(policy_class, params)
    validate.keywords(policy_class.__init__, params, f"policy {name!r}", skip=1)

    try:
        policy = policy_class(**params)
        set_period(policy, period)
    except FMABError:
        raise
    except Exception as error:
        raise FMABError(f"policy {name!r} could not be built: {describe_error(error)}") from error
    return policy
