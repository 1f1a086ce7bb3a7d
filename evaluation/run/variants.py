"""Building a policy again with other parameters, and writing a label to match.

Sweeps, searches and a suite's tuned entries all need such variants. They get them from
`plan.policy_variant`, which puts the two functions here together.

A variant is constructed anew, so that whatever its constructor derives from a parameter is up to
date. That would lose any attribute that the user set on the policy afterwards, so those attributes
are found and copied over.
"""

from collections.abc import Mapping
from typing import Any

from evaluation.run.fingerprint import fingerprint
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import format_spec, parse_spec
from policies.factory import with_params
from policies.harness_api.inspecting import set_values, settable_values
from policies.interface.policy import Policy


def spec_with(spec: str, changes: Mapping[str, Any]) -> str:
    """Return a spec or a label with some `key=value` pairs replaced or added.

    For example, "pf-ucb,enhanced=true" and {"phase_scale": 2} give
    "pf-ucb,enhanced=true,phase_scale=2".
    """
    try:
        name, params = parse_spec(spec)
    except FMABError:
        # A name that the user chose need not be a spec.
        return format_spec(spec, changes)
    return format_spec(name, params | dict(changes))


def rebuild_policy(policy: Policy, changes: Mapping[str, Any], label: str) -> Policy:
    """Return a new policy with some parameters changed, and with the attributes that the user set.

    Args:
        policy: The policy to start from, which is left as it is.
        changes: New values for its constructor's arguments.
        label: What errors call the policy.

    Raises:
        FMABError: If the constructor refuses the values, or if they would change an attribute
            that the user has set.
    """
    variant = with_params(policy, dict(changes), label)
    set_values(variant, _attributes_to_carry_over(policy, variant, changes, label))
    return variant


def _attributes_to_carry_over(
    policy: Policy, variant: Policy, changes: Mapping[str, Any], label: str
) -> dict[str, Any]:
    """Return the attributes that the user set on the policy, and that its variant therefore lacks.

    They are found by comparing the policy with one that is built from the same arguments.
    """
    current = settable_values(policy)
    if not current:
        return {}
    as_constructed = settable_values(with_params(policy, {}, label))
    in_variant = settable_values(variant)

    edited = {
        name: value
        for name, value in current.items()
        if name not in changes and _differs(name, current, as_constructed)
    }
    for name in edited:
        if _differs(name, in_variant, as_constructed):
            raise FMABError(
                f"{label}: self.{name} is not what its constructor gives, and varying "
                f"{' or '.join(changes)} would build it anew: pass the class, and set {name} in "
                "the constructor"
            )
    return edited


def _differs(name: str, one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Return whether two policies' attributes differ in whether they have `name`, or in its value.

    Fingerprints are compared because `==` does not work for arrays and for most objects.
    """
    in_one = fingerprint((name in one, one.get(name)))
    in_other = fingerprint((name in other, other.get(name)))
    return in_one != in_other
