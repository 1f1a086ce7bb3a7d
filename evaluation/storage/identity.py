"""What must be equal for a stored run to be reused."""

import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any, NamedTuple

import fmab_gym
from evaluation.planning import plain
from evaluation.running.records import checkpoints
from evaluation.storage.fingerprint import fingerprint
from fmab_gym.network.graph import adjacency
from fmab_gym.setting import Setting
from policies.base import Policy
from policies.registry import zoo_name

# Raise this with any change to the streams, dynamics or channel that changes a seed's result.
RESULTS_VERSION = 1

_LIBRARIES = ("numpy", "numba", "scipy", "gymnasium", "stable-baselines3", "torch")
_RUN_STATE = frozenset(
    "problem channel params _arguments _warned _round _rng _seed _agents_key _draws_used "
    "_state _warm_up _actions _committed _decided _agents _batch_keys _memory _held".split()
)


class PolicyIdentity(NamedTuple):
    key: str
    details: dict[str, Any]


def policy_identity(policy: Policy) -> PolicyIdentity:
    ignored = _RUN_STATE if policy._round is not None else {"params", "_arguments", "_warned"}
    attributes = [item for item in policy._defining_values().items() if item[0] not in ignored]
    details = {
        "name": zoo_name(policy) or type(policy).__name__,
        "communication": policy.communication,
        "params": {key: plain(value) for key, value in policy.params.items()},
    }
    return PolicyIdentity(fingerprint((type(policy), attributes, policy.params)), details)


def scenario_key(setting: Setting) -> str:
    source, problem = setting.source, setting.problem
    return fingerprint(
        (
            RESULTS_VERSION,
            [value for name, value in vars(problem).items() if name != "graph"],
            (adjacency(problem.graph), setting.random_graph and setting.random_graph.p),
            (setting.instance_seed, setting.shuffle_arms, setting.observe_broadcast),
            # `means` is the instance, or a fixed draw that shows any change in how it is drawn.
            (source.scenario, sorted(source.params.items()), source.means),
            (source.samples, source.sample_starts, source.agent_labels, source.arm_labels),
            checkpoints(problem.horizon),
        )
    )


@cache
def library_versions() -> dict[str, str]:
    versions = {"fmab-gym": fmab_gym.__version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
