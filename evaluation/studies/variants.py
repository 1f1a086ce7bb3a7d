"""A pairing with one value changed."""

from typing import Any

from evaluation.planning import Pairing
from fmab_gym.support.errors import FMABError
from fmab_gym.support.specs import format_spec, parse_spec
from policies.registry import with_params


def spec_with(spec: str, param: str, value: Any) -> str:
    try:
        name, params = parse_spec(spec)
    except FMABError:  # a name of the user's own need not be a spec
        name, params = spec, {}
    return format_spec(name, params | {param: value})


def policy_variant(pairing: Pairing, param: str, value: Any) -> Pairing:
    policy = with_params(pairing.policy, {param: value}, pairing.label)
    return Pairing(pairing.scenario, spec_with(pairing.label, param, value), policy)
