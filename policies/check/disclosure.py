"""What a tuned suite's board says of an entry: what it is told, and what it was developed on.

Every policy may read the number of liars and of changes from its `problem`, though few would know
those in practice. The zoo's catalogue states which of its policies do. Any other policy is played
once on a problem that notes which of these numbers the policy's own code reads.
"""

import inspect
import sys
from dataclasses import replace
from types import FrameType
from typing import Any

from fmab_gym._utils.origins import PACKAGES, is_users_module
from fmab_gym.network.tape import WHOLE_ROUNDS
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import Problem, fields_of
from policies.check.checks import setting_to_check
from policies.check.probe import SEED, PolicyCheckError, Probe, observe_run
from policies.factory import zoo_name
from policies.harness_api.inspecting import definition_of, setting_for
from policies.harness_api.playing import uncompiled_copy
from policies.interface.policy import Policy, concerns_of
from policies.zoo.catalogue import ZOO

# These are the fields of a problem that a board discloses the use of.
_PRIVILEGED_NUMBERS = ("liars", "changes")


def disclosures(policy: Policy, setting: Setting, may_play: bool) -> tuple[str, ...]:
    """Return phrases that say what a policy is told here, and what it was developed on.

    An outside policy is watched for one run to see what it reads, unless `may_play` is false.
    """
    phrases = _phrases_on_numbers(policy, setting, may_play)
    if origin := _developed_on(policy):
        phrases.append(f"trained or developed on {origin}")
    return tuple(phrases)


def _phrases_on_numbers(policy: Policy, setting: Setting, may_play: bool) -> list[str]:
    """Return a phrase for each privileged number that the policy reads, or may read."""
    numbers = _privileged_numbers_in(setting.problem)
    name = zoo_name(policy)
    told = ZOO[name].told if name else None
    if told is None and numbers and may_play:
        told = numbers_read(policy, setting)

    if told is None:
        return [f"unchecked for whether it is told the number of {number}" for number in numbers]
    return [f"told the number of {number}" for number in numbers if number in told]


def _developed_on(policy: Policy) -> Any:
    """Return what the policy was trained or developed on, which is empty if there is nothing."""
    name = zoo_name(policy)
    # The catalogue cannot speak for a learned policy that has been given other weights.
    if name and policy.params.get("weights") is None:
        return ZOO[name].developed_on
    # A subclass does not inherit what its parent states.
    return vars(definition_of(policy)).get("developed_on", "problems that it does not state")


def numbers_read(policy: Policy, setting: Setting) -> tuple[str, ...] | None:
    """Return the privileged numbers that the policy reads in a run, or None if it fails in it.

    The run is in plain Python, and stops after 10,000 rounds.
    """
    numbers = _privileged_numbers_in(setting.problem)
    names_read: set[str] = set()
    setting = setting_to_check(setting_for(policy, setting))
    watched_setting = replace(setting, problem=_watched_problem(setting.problem, names_read))

    try:
        for _ in observe_run(uncompiled_copy(policy), Probe(watched_setting, WHOLE_ROUNDS), SEED):
            if names_read.issuperset(numbers):
                break
    except PolicyCheckError:
        return None
    return tuple(number for number in numbers if number in names_read)


def _privileged_numbers_in(problem: Problem) -> list[str]:
    """Return the privileged numbers that are not 0 in this problem, and so tell something."""
    return [number for number in _PRIVILEGED_NUMBERS if getattr(problem, number)]


def _watched_problem(problem: Problem, names_read: set[str]) -> Problem:
    """Return a copy of the problem that adds to `names_read` each privileged number that is read.

    Only a read by a policy's own code counts.
    """

    class WatchedProblem(Problem):
        def __getattribute__(self, name: str) -> Any:
            if name in _PRIVILEGED_NUMBERS and name not in names_read:
                this_frame = inspect.currentframe()
                reader = this_frame.f_back if this_frame else None
                if reader and _is_policy_at_play(reader):
                    names_read.add(name)
            return super().__getattribute__(name)

    return WatchedProblem(**fields_of(problem))


def _is_policy_at_play(frame: FrameType) -> bool:
    """Return whether the frame runs a policy's own code, other than to list its concerns."""
    module = str(frame.f_globals.get("__name__"))
    package = module.partition(".")[0]
    is_ours_or_standard = package in PACKAGES or package in sys.stdlib_module_names
    if is_ours_or_standard and not (module.startswith("policies.zoo.") or is_users_module(module)):
        return False

    caller: FrameType | None = frame
    while caller is not None:
        if caller.f_code is concerns_of.__code__:
            return False
        caller = caller.f_back
    return True
