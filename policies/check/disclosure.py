"""What a tuned suite's board says of an entry: what it is told, and what it was developed on."""

import inspect
import sys
from dataclasses import replace
from types import FrameType
from typing import Any

from fmab_gym._utils.origins import PACKAGES, is_users_module
from fmab_gym.network.tape import WHOLE_ROUNDS
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import Problem, fields_of
from policies.check.checks import affordable
from policies.check.probe import PolicyCheckError, Probe, observe_run
from policies.factory import zoo_name
from policies.harness_api.inspecting import definition_of, setting_for
from policies.harness_api.playing import uncompiled
from policies.interface.policy import Policy, concerns_of
from policies.zoo.catalogue import ZOO

# Every policy may read these numbers of a problem, though few would know them in practice.
_PRIVILEGED = ("liars", "changes")


def disclosures(policy: Policy, setting: Setting, may_play: bool) -> tuple[str, ...]:
    """Return phrases that say what a policy is told here, and what it was developed on.

    An outside policy is watched for one run to see what it reads, unless `may_play` is false.
    """
    name = zoo_name(policy)
    present = _privileged_in(setting.problem)
    told = ZOO[name].told if name else None
    if told is None and present and may_play:
        told = numbers_read(policy, setting)
    if told is None:
        phrases = [f"unchecked for whether it is told the number of {each}" for each in present]
    else:
        phrases = [f"told the number of {each}" for each in present if each in told]

    if name and policy.params.get("weights") is None:
        origin = ZOO[name].developed_on
    else:
        # A subclass does not inherit what its parent states.
        origin = vars(definition_of(policy)).get("developed_on", "problems that it does not state")
    if origin:
        phrases.append(f"trained or developed on {origin}")
    return tuple(phrases)


def numbers_read(policy: Policy, setting: Setting) -> tuple[str, ...] | None:
    """Return the privileged numbers that the policy reads in a run, or None if it fails in it.

    The run is in plain Python, and stops after 10,000 rounds.
    """
    present = _privileged_in(setting.problem)
    read: set[str] = set()
    setting = affordable(setting_for(policy, setting))
    watched = replace(setting, problem=_watched(setting.problem, read))
    try:
        for _ in observe_run(uncompiled(policy), Probe(watched, WHOLE_ROUNDS), seed=0):
            if read.issuperset(present):
                break
    except PolicyCheckError:
        return None
    return tuple(number for number in present if number in read)


def _privileged_in(problem: Problem) -> list[str]:
    """Return the privileged numbers that are not 0 in this problem, and so tell something."""
    return [number for number in _PRIVILEGED if getattr(problem, number)]


def _watched(problem: Problem, read: set[str]) -> Problem:
    """Return a copy of the problem that adds to `read` each privileged number a policy reads."""

    class WatchedProblem(Problem):
        def __getattribute__(self, name: str) -> Any:
            if name in _PRIVILEGED and name not in read:
                own_frame = inspect.currentframe()
                if own_frame and own_frame.f_back and _is_playing(own_frame.f_back):
                    read.add(name)
            return super().__getattribute__(name)

    return WatchedProblem(**fields_of(problem))


def _is_playing(frame: FrameType) -> bool:
    """Return whether the frame runs a policy's own code, other than to list its concerns."""
    module = str(frame.f_globals.get("__name__"))
    package = module.partition(".")[0]
    is_machinery = package in PACKAGES or package in sys.stdlib_module_names
    if is_machinery and not (module.startswith("policies.zoo.") or is_users_module(module)):
        return False
    caller: FrameType | None = frame
    while caller and caller.f_code is not concerns_of.__code__:
        caller = caller.f_back
    return caller is None
