"""The checks for every policy: valid actions, unwritten inputs, determinism and a clean reset.

A short run is played once and watched, which covers the first two. It is then played again by a new
copy of the policy, and by a copy that has already played another run. Both must act as the first
did.
"""

import sys
from collections.abc import Iterable

import numpy as np

from fmab_gym.options.setting import Setting
from policies.check.probe import (
    SEED,
    SHORT_RUN,
    PolicyCheckError,
    Probe,
    Snapshot,
    observe_run,
    play_through,
)
from policies.check.stand_in import stand_in_for
from policies.harness_api.playing import fresh_copy
from policies.interface.policy import Policy
from policies.interface.training_mode import EVAL_ADVICE


def check_basics(policy: Policy, setting: Setting) -> Probe:
    """Raise unless the policy passes the basic checks, and return the short run that they used."""
    try:
        short_run = Probe(stand_in_for(setting), SHORT_RUN)
        first_run = _play_guarded(policy, short_run)
    except PolicyCheckError:
        # The policy may be written for the real problem alone, which is no fault.
        short_run = Probe(setting, SHORT_RUN)
        first_run = _play_guarded(policy, short_run)

    _require_determinism(policy, short_run, first_run)
    _require_clean_reset(policy, short_run, first_run)
    return short_run


def _play_guarded(policy: Policy, probe: Probe) -> list[Snapshot]:
    """Return a run's rounds, or raise if the policy fails in it or writes to its inputs."""
    return list(observe_run(fresh_copy(policy, as_defined=True), probe, SEED, guards_inputs=True))


def _require_determinism(policy: Policy, probe: Probe, first_run: list[Snapshot]) -> None:
    """Raise unless a new copy of the policy repeats the first run."""
    second_run = observe_run(fresh_copy(policy, as_defined=True), probe, SEED)
    round_ = _first_differing_round(first_run, second_run)
    if round_ is None:
        return

    sources = "self.uniform and self.sample" if policy.batched else "self.rng and self.uniform"
    remedy = f"draw only from {sources}, and keep no state in the class or in globals"
    if "torch" in sys.modules:
        remedy += f". {EVAL_ADVICE}"
    raise PolicyCheckError(
        "determinism", f"two runs with one seed differ in round {round_}; {remedy}"
    )


def _require_clean_reset(policy: Policy, probe: Probe, first_run: list[Snapshot]) -> None:
    """Raise unless a copy of the policy that has played another run still repeats the first."""
    used_policy = fresh_copy(policy, as_defined=True)
    play_through(used_policy, probe, SEED + 1)

    round_ = _first_differing_round(first_run, observe_run(used_policy, probe, SEED))
    if round_ is not None:
        raise PolicyCheckError(
            "a clean reset",
            f"after one run and a second reset, it differs from a new policy in round {round_}; "
            "create all the state of a run in reset",
        )


def _first_differing_round(run: Iterable[Snapshot], other_run: Iterable[Snapshot]) -> int | None:
    """Return the first round in which two runs have different actions, or None."""
    for snapshot, other in zip(run, other_run, strict=False):  # A run may end early.
        if not np.array_equal(snapshot.actions, other.actions):
            return snapshot.round
    return None
