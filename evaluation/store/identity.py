"""What must be equal for a stored run to be reused."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from evaluation.results.measures import Measure, last_stretch
from evaluation.results.run import checkpoints
from evaluation.run.fingerprint import fingerprint
from fmab_gym._utils.specs import format_spec, plain
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import optional_fields
from fmab_gym.problem.faults import has_own_broadcasts
from fmab_gym.problem.scenarios import SCENARIOS
from policies.factory import make_policy, zoo_name
from policies.harness_api.inspecting import defining_values
from policies.interface.policy import Policy
from policies.zoo.catalogue import ZOO

# Raise this with any change to the streams, dynamics or channel that changes a seed's result.
RESULTS_VERSION = 1
# Raise this to play and check outside policies again, and leave the zoo's runs as they are.
OUTSIDE_VERSION = 2
VERSION_MARK = "#"  # numbers a key's versions, which only a replay tells apart

# These use sums and products alone, which all processors round alike. Their keys hash exact means.
_EXACT_NAMES = "model1 model2 conjecture linear personalized bernoulli misleading fifty-arms"
_EXACT_SCENARIOS = [SCENARIOS[name] for name in _EXACT_NAMES.split()]
_KEPT_BITS = 30  # This many bits of a computed number go into a key: about nine digits.


class PolicyIdentity(NamedTuple):
    key: str
    details: dict[str, Any]

    def may_have_made(self, key: str) -> bool:
        """Whether runs stored under `key` may be this policy's. A replay has the last word."""
        return unnumbered(key) == self.key


def unnumbered(policy_key: str) -> str:
    """Return a stored policy key without the number of its version."""
    return policy_key.partition(VERSION_MARK)[0]


def policy_identity(policy: Policy) -> PolicyIdentity:
    name = zoo_name(policy)
    details: dict[str, Any] = {
        "name": name or type(policy).__name__,
        "communication": policy.communication,
        "params": {key: plain(value) for key, value in policy.params.items()},
    }
    attributes = defining_values(policy)
    if name is None:
        key = fingerprint((OUTSIDE_VERSION, type(policy), list(attributes.items()), policy.params))
        return PolicyIdentity(key, details)
    revision = ZOO[name].revision
    key = zoo_key(name, revision, policy.params)
    if policy.params.get("weights") is not None:
        key += f",{fingerprint(attributes)}"
    return PolicyIdentity(key, details | {"revision": revision})


def zoo_key(name: str, revision: int, params: dict[str, Any]) -> str:
    defaults = make_policy(name).params
    changed = {
        key: float(value) if isinstance(value, Real) and not isinstance(value, bool) else value
        for key, value in sorted(params.items())
        if value != defaults.get(key) and key != "weights"  # a file counts by what it holds
    }
    return format_spec(f"{name}@{revision}", changed)


def scenario_key(setting: Setting, exact: bool = False) -> str:
    """Return a key that is equal for two settings only if every policy has the same runs on both.

    The last bits of what a scenario's function or SciPy computes depend on the processor, so they
    are left out. With `exact` they are not, as in the keys that release 0.2.0 stored.
    """
    source, problem = setting.source, setting.problem
    required = [field.name for field in fields(problem) if field.default is MISSING]
    optional = optional_fields(problem)
    optional.pop("server", None)  # It is in the key's suffix.
    if setting.draws_graph:
        optional["graph"] = "drawn by the scenario"
    # Each phrase below marks settings whose results were corrected, so that their keys are new.
    if problem.server and not problem.warm_start and has_own_broadcasts(problem):
        optional["broadcast"] = "of the agents that have been heard"
    if problem.changes:
        optional["change_rounds"] = (
            setting.change_rounds,
            setting.draws_change_rounds,
            source.segments,
        )
        if setting.draws_change_rounds or setting.change_rounds[-1] > last_stretch(problem.horizon):
            optional["best_arm_found"] = "by each round's best"
    if setting.random_sets:
        optional["arm_sets"] = setting.random_sets.size
    if source.deviations.size:
        optional["deviations"] = source.deviations
    if (quantiles := setting.law.quantiles).size:
        optional["quantiles"] = quantiles if exact else [_rounded(row) for row in quantiles]
    values = [getattr(problem, name) for name in required if name != "graph"]
    # These are the instance's means or, if they are drawn, seed 0's, which stand for the law.
    means = source.means
    if source.function not in (None, *_EXACT_SCENARIOS) and not exact:
        # The function may have computed options too, such as the noise or the weights.
        means = _rounded(means)
        values = [_rounded(value) for value in values]
        optional = {name: _rounded(value) for name, value in optional.items()}
    digest = fingerprint(
        (
            RESULTS_VERSION,
            values,
            (problem.graph.adjacency, setting.random_graph and setting.random_graph.p),
            (setting.instance_seed, setting.shuffle_arms, setting.observe_broadcast),
            (source.scenario, sorted(source.params.items()), means),
            (source.samples, source.sample_starts, source.agent_labels, source.arm_labels),
            checkpoints(problem.horizon),
            *sorted(optional.items()),
        )
    )
    return digest + key_suffix(problem.server, problem.lower_is_better)


def key_suffix(server: bool, lower_is_better: bool) -> str:
    """Return the end of a scenario's key.

    These two options stay outside the digest, so that a key stored without them can be completed
    from the settings that were stored with it.
    """
    suffix = "" if server else "/no-server"
    return f"{suffix}/lower-is-better" if lower_is_better else suffix


def _rounded(value: Any) -> Any:
    """Round floats to about nine digits of their range, and at most twelve of their size."""
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    if not (isinstance(value, float | np.ndarray) and np.result_type(value).kind == "f"):
        return value
    scale = max(np.ptp(value), np.abs(value).max() / 1000)
    # The factor gives a round scale, such as 1, the same exponent as the floats just below it.
    _, exponent = math.frexp(1.01 * scale)
    steps = np.rint(np.ldexp(value, _KEPT_BITS - exponent))
    return exponent, steps + 0.0  # Adding 0 turns -0.0 into 0.0.


def measure_keys(measures: Mapping[str, Measure]) -> dict[str, str]:
    return {name: f"{name}@{fingerprint(each)}" for name, each in measures.items()}
