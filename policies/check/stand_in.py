"""The settings that the check plays in place of the real one.

A stand-in is a single instance of the real setting, given by its matrix of means. Its means never
change by themselves, so a trial can change them. A large problem is cut down to its first agents
and arms, so that plain Python can play it many times.
"""

from dataclasses import replace
from typing import Any

from fmab_gym.options.setting import Setting, make_setting, options_like
from fmab_gym.problem.definition import Problem, with_units_of
from policies.check.probe import SEED

# A problem with more agents times arms than this is cut down, to the two sizes that follow.
_MAX_CELLS = 5000
_CUT_AGENTS = 20
_CUT_ARMS = 50


def is_large(setting: Setting) -> bool:
    """Return whether the setting is too large to play many times in plain Python."""
    return setting.source.means.size > _MAX_CELLS


def stand_in_for(setting: Setting, may_cut: bool = True, **overrides: Any) -> Setting:
    """Return a setting with the fixed means of one instance of this one.

    Args:
        setting: The real setting.
        may_cut: Whether to cut a large problem down.
        **overrides: Env options that replace the setting's.
    """
    instance = setting.instance(SEED)
    problem = instance.problem
    means = instance.local_means
    options = options_like(problem) | {"changes": 0, "observe_broadcast": setting.observe_broadcast}

    if may_cut and means.size > _MAX_CELLS:
        means = means[:_CUT_AGENTS, :_CUT_ARMS]
        options |= _options_when_cut(problem, n_agents=len(means))

    stand_in = make_setting(**({"means": means} | options | overrides))
    return replace(stand_in, problem=with_units_of(problem, stand_in.problem))


def _options_when_cut(problem: Problem, n_agents: int) -> dict[str, Any]:
    """Return replacements for the options that depend on the number of agents or of arms."""
    # The noise, the absence and the activity may differ by agent. One number now stands for all.
    options: dict[str, Any] = {
        "graph": "ring",
        "noise": problem.noise,
        "weights": None,
        "liars": min(problem.liars, n_agents // 2),
        "absence": problem.absence,
        "activity": problem.activity,
    }
    if problem.arm_sets is not None:
        arm_sets = problem.arm_sets[:_CUT_AGENTS, :_CUT_ARMS]
        # An agent that the cut leaves with no arm gets all of them.
        has_no_arm = ~arm_sets.any(axis=1, keepdims=True)
        options["arm_sets"] = arm_sets | has_no_arm
    return options
