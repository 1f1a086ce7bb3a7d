"""The keys of policies, scenarios and measures, which must be equal for a run to be reused.

A zoo policy's key is readable. It has its name, its revision and the parameters that differ from
their defaults, as in "fed-ucb-ue@1,confidence_scale=0.5". Any other policy's key is a fingerprint
of its code and its attributes. A scenario's key is a fingerprint of all that can change a run.

Stores and the published runs hold these keys, and tests/zoo/test_pins.py pins some. Changing a
value that goes into a key, its type or its place makes the runs under that key unusable.
"""

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from evaluation.results.measures import Measure, last_stretch
from evaluation.results.run import checkpoints
from evaluation.run.fingerprint import fingerprint
from fmab_gym._utils.specs import format_spec, to_json_scalar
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
# If a replay finds that a policy has changed though its key has not, the new runs go under "KEY#1",
# and then "KEY#2" and so on.
VERSION_MARK = "#"

# These scenarios use sums and products alone, which all processors round alike. So their keys hash
# their exact means.
_EXACT_NAMES = "model1 model2 conjecture linear personalized bernoulli misleading fifty-arms"
_EXACT_SCENARIOS = [SCENARIOS[name] for name in _EXACT_NAMES.split()]
_KEPT_BITS = 30  # This many bits of a computed number go into a key: about nine digits.


class PolicyIdentity(NamedTuple):
    """How a store knows a policy.

    Attributes:
        key: The key that its runs are stored under, without the number of a version.
        details: Its name, its kind of communication, its parameters and, in the zoo, its revision.
    """

    key: str
    details: dict[str, Any]

    def may_have_made(self, stored_key: str) -> bool:
        """Return whether the runs under a key may be this policy's. Only a replay can tell."""
        return without_version(stored_key) == self.key


def without_version(policy_key: str) -> str:
    """Return a stored policy key without the number of its version."""
    return policy_key.partition(VERSION_MARK)[0]


def policy_identity(policy: Policy) -> PolicyIdentity:
    """Return a policy's key, and the description that is stored with its entries."""
    name = zoo_name(policy)
    details: dict[str, Any] = {
        "name": name or type(policy).__name__,
        "communication": policy.communication,
        "params": {key: to_json_scalar(value) for key, value in policy.params.items()},
    }
    attributes = defining_values(policy)
    if name is None:
        key = fingerprint((OUTSIDE_VERSION, type(policy), list(attributes.items()), policy.params))
        return PolicyIdentity(key, details)

    revision = ZOO[name].revision
    key = zoo_key(name, revision, policy.params)
    if policy.params.get("weights") is not None:
        # A file of weights counts by what it holds, which the policy has in its attributes.
        key += f",{fingerprint(attributes)}"
    return PolicyIdentity(key, details | {"revision": revision})


def zoo_key(name: str, revision: int, params: dict[str, Any]) -> str:
    """Return a zoo policy's key, which lists the parameters that differ from their defaults.

    The path of a file of weights is left out.
    """
    defaults = make_policy(name).params
    changed = {}
    for param, value in sorted(params.items()):
        if value != defaults.get(param) and param != "weights":
            # Numbers become floats, so that 2 and 2.0 give the same key.
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            changed[param] = float(value) if is_number else value
    return format_spec(f"{name}@{revision}", changed)


def scenario_key(setting: Setting, exact: bool = False) -> str:
    """Return a key that is equal for two settings only if every policy has the same runs on both.

    The last bits of what a scenario's function or SciPy computes depend on the processor, so they
    are left out. With `exact` they are not, as in the keys that release 0.2.0 stored.
    """
    source = setting.source
    problem = setting.problem
    optional = _optional_values(setting, exact)
    required = [
        getattr(problem, field.name)
        for field in fields(problem)
        if field.default is MISSING and field.name != "graph"
    ]
    # These are the instance's means or, if they are drawn, seed 0's, which stand for the law.
    means = source.means

    if source.function not in (None, *_EXACT_SCENARIOS) and not exact:
        # The function may have computed options too, such as the noise or the weights.
        means = _rounded(means)
        required = [_rounded(value) for value in required]
        optional = {name: _rounded(value) for name, value in optional.items()}

    edge_probability = setting.random_graph.p if setting.random_graph else None
    digest = fingerprint(
        (
            RESULTS_VERSION,
            required,
            (problem.graph.adjacency, edge_probability),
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
    suffix = ""
    if not server:
        suffix += "/no-server"
    if lower_is_better:
        suffix += "/lower-is-better"
    return suffix


def measure_keys(measures: Mapping[str, Measure]) -> dict[str, str]:
    """Return the key of each of the user's measures, which changes with any edit to its code."""
    return {name: f"{name}@{fingerprint(measure)}" for name, measure in measures.items()}


def _optional_values(setting: Setting, exact: bool) -> dict[str, Any]:
    """Return the parts of a scenario's key that only some settings have, by name.

    An option that is at its default is left out, so that adding an option changes no stored key.
    """
    source = setting.source
    problem = setting.problem
    optional = optional_fields(problem)
    optional.pop("server", None)  # It is in the key's suffix.

    if setting.draws_graph:
        optional["graph"] = "drawn by the scenario"
    if problem.changes:
        optional["change_rounds"] = (
            setting.change_rounds,
            setting.draws_change_rounds,
            source.segments,
        )
    if setting.random_sets:
        optional["arm_sets"] = setting.random_sets.size
    if source.deviations.size:
        optional["deviations"] = source.deviations
    quantiles = setting.law.quantiles
    if quantiles.size:
        optional["quantiles"] = quantiles if exact else [_rounded(row) for row in quantiles]

    # Each phrase below marks settings whose results were corrected, so that their keys are new.
    if problem.server and not problem.warm_start and has_own_broadcasts(problem):
        optional["broadcast"] = "of the agents that have been heard"
    if problem.changes and _may_change_in_last_tenth(setting):
        optional["best_arm_found"] = "by each round's best"
    return optional


def _may_change_in_last_tenth(setting: Setting) -> bool:
    """Return whether means that change may do so in the rounds that `best_arm_found` looks at."""
    if setting.draws_change_rounds:
        return True
    return bool(setting.change_rounds[-1] > last_stretch(setting.problem.horizon))


def _rounded(value: Any) -> Any:
    """Round floats to about nine digits of their range, and at most twelve of their size.

    A float, or an array of them, becomes an exponent and the whole numbers of steps that it sets.
    A tuple is rounded item by item, and anything else is returned as it is.
    """
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    has_floats = isinstance(value, float | np.ndarray) and np.result_type(value).kind == "f"
    if not has_floats:
        return value

    scale = max(np.ptp(value), np.abs(value).max() / 1000)
    # The factor gives a round scale, such as 1, the same exponent as the floats just below it.
    _, exponent = math.frexp(1.01 * scale)
    steps = np.rint(np.ldexp(value, _KEPT_BITS - exponent))
    return exponent, steps + 0.0  # Adding 0 turns -0.0 into 0.0.
