"""A pairing with some values changed, and tables with a column for each."""

from collections.abc import Collection, Mapping
from typing import Any

from evaluation.planning import Pairing
from fmab_gym.support.errors import FMABError
from fmab_gym.support.specs import format_spec, parse_spec
from policies.registry import with_params


def spec_with(spec: str, changes: Mapping[str, Any]) -> str:
    try:
        name, params = parse_spec(spec)
    except FMABError:  # a name of the user's own need not be a spec
        name, params = spec, {}
    return format_spec(name, params | dict(changes))


def policy_variant(pairing: Pairing, changes: Mapping[str, Any]) -> Pairing:
    if not changes:
        return pairing
    policy = with_params(pairing.policy, dict(changes), pairing.label)
    return Pairing(pairing.scenario, spec_with(pairing.label, changes), policy)


def column_for(param: str, taken: Collection[str]) -> str:
    return f"param_{param}" if param in taken else param
