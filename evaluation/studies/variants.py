"""A planned entry with some values changed, and tables with a column for each."""

from collections.abc import Collection, Mapping
from typing import Any

from evaluation.run.plan import PlannedEntry
from evaluation.store.fingerprint import fingerprint
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import format_spec, parse_spec
from policies.factory import with_params
from policies.harness_api.inspecting import set_values, settable_values
from policies.interface.policy import Policy


def spec_with(spec: str, changes: Mapping[str, Any]) -> str:
    try:
        name, params = parse_spec(spec)
    except FMABError:  # a name of the user's own need not be a spec
        name, params = spec, {}
    return format_spec(name, params | dict(changes))


def policy_variant(planned: PlannedEntry, changes: Mapping[str, Any]) -> PlannedEntry:
    if not changes:
        return planned
    policy = with_params(planned.policy, dict(changes), planned.label)
    set_values(policy, _set_since_built(planned, policy, changes))
    label = spec_with(planned.label, changes)
    return PlannedEntry(planned.scenario, label, policy)


def _set_since_built(
    planned: PlannedEntry, variant: Policy, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """The attributes that the user set on the policy, which a variant built anew would lack."""
    if not (own := settable_values(planned.policy)):
        return {}
    built, varied = map(settable_values, (with_params(planned.policy, {}, planned.label), variant))

    def differ(name: str, one: dict[str, Any], other: dict[str, Any]) -> bool:
        return fingerprint((name in one, one.get(name))) != fingerprint(
            (name in other, other.get(name))
        )

    edited = {name: own[name] for name in own if name not in changes and differ(name, own, built)}
    for name in edited:
        if differ(name, varied, built):
            raise FMABError(
                f"{planned.label}: self.{name} is not what its constructor gives, and varying "
                f"{' or '.join(changes)} would build it anew: pass the class, and set {name} in "
                "the constructor"
            )
    return edited


def column_for(param: str, taken: Collection[str]) -> str:
    return f"param_{param}" if param in taken else param
