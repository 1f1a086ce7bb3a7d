"""Describing a setting as the plain data that a board shows and a store keeps."""

from dataclasses import MISSING, fields
from typing import Any

import numpy as np

from evaluation.results.entry import FixedInstance, ScenarioRecord
from evaluation.results.run import checkpoints
from fmab_gym._utils.specs import to_json_scalar
from fmab_gym.arrays import Array
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import Problem, fields_of, held_arms, optional_fields

# A larger matrix is too large to show, and may be too large for SQLite to hold.
_MOST_CELLS_SHOWN = 10**6
_CORNER_SIZE = 3


def describe_scenario(label: str, setting: Setting) -> ScenarioRecord:
    """Return a scenario's record: its settings, its checkpoints and any fixed instance."""
    settings = _plain_settings(setting)
    instance = _fixed_instance(setting)
    return ScenarioRecord(label, settings, checkpoints(setting.problem.horizon), instance)


def _plain_settings(setting: Setting) -> dict[str, Any]:
    """Return the problem's fields and the setting's own options, as values that JSON can hold."""
    source = setting.source
    problem = setting.problem
    settings: dict[str, Any] = _plain_fields(problem) | {
        "source": source.name,
        "source_params": {key: to_json_scalar(value) for key, value in source.params.items()},
        "source_notes": list(source.notes),
        "graph": setting.graph_name,
        "instance_seed": setting.instance_seed,
        "shuffle_arms": setting.shuffle_arms,
        "observe_broadcast": setting.observe_broadcast,
    }

    if source.lower_is_better:
        settings["lower_is_better"] = True
    if problem.changes and not setting.draws_change_rounds:
        settings["change_rounds"] = setting.change_rounds.tolist()
    if problem.weights is not None and problem.weights.size > _MOST_CELLS_SHOWN:
        settings["source_notes"].append("its settings list only a corner of the weights")
    if setting.random_sets:
        settings["arm_sets"] = f"random,size={setting.random_sets.size}"
    return settings


def _plain_fields(problem: Problem) -> dict[str, Any]:
    """Return the problem's fields as plain values, without the optional ones that are not in use.

    The optional fields are the faults and the other options that have a default.
    """
    optional = {field.name for field in fields(problem) if field.default is not MISSING}
    unused = optional - optional_fields(problem).keys()
    return {
        name: _as_list(value) if isinstance(value, np.ndarray) else to_json_scalar(value)
        for name, value in fields_of(problem).items()
        if name not in unused
    }


def _as_list(array: Array) -> list[Any]:
    """Return an array as nested lists, or only the corner of a matrix that is too large."""
    if array.size > _MOST_CELLS_SHOWN:
        array = array[:_CORNER_SIZE, :_CORNER_SIZE]
    values: list[Any] = array.tolist()
    return values


def _fixed_instance(setting: Setting) -> FixedInstance | None:
    """Return the means that all runs share, or None if each run draws its own or they are many."""
    source = setting.source
    if not setting.has_fixed_means or source.means.size > _MOST_CELLS_SHOWN:
        return None

    instance = setting.instance(0)
    means = np.where(held_arms(instance.problem), instance.local_means, np.nan)
    if not source.scenario:
        # The user's own arms may have been shuffled, so they go back into their labels' order.
        means = means[:, np.argsort(instance.arm_order)]

    agents = source.agent_labels or map(str, range(setting.problem.n_agents))
    arms = source.arm_labels or map(str, range(setting.problem.n_arms))
    return FixedInstance(means, list(agents), list(arms))
