"""A policy's score on a track: its regret as a multiple of the anchors'.

The score is the geometric mean, over the track's scenarios, of the policy's mean regret divided by
the anchor's on the same runs. For example, a policy with half of the anchor's regret on one
scenario and twice the anchor's on the other scores 1. Adding a policy changes no other score.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from evaluation.results import statistics
from evaluation.results.entry import Entry
from fmab_gym.arrays import Floats, Ints


class Score(NamedTuple):
    """One policy's score on one track.

    Attributes:
        name: The policy's name across scenarios.
        entries: The policy's entry on each of the track's scenarios.
        value: The score. Lower is better, and 1 is level with the anchors.
        low: The lower end of the score's 95% interval.
        high: The upper end of that interval.
    """

    name: str
    entries: list[Entry]
    value: float
    low: float
    high: float


def anchor_among(entries: Sequence[Entry]) -> Entry | None:
    """Return the anchor among one scenario's entries, if it is there."""
    return next((entry for entry in entries if entry.role.is_anchor), None)


def score_track(scenarios: Sequence[Sequence[Entry]], names: Mapping[Entry, str]) -> list[Score]:
    """Return the score of each policy that played all of a track's scenarios, the best first.

    There are no scores if some scenario lacks its anchor.

    Args:
        scenarios: The entries on each of the track's scenarios.
        names: Each entry's name across scenarios, which says what entries are the same policy.
    """
    anchors = []
    entries_by_name = []
    for entries in scenarios:
        anchor = anchor_among(entries)
        if anchor is None:
            return []
        anchors.append(anchor)
        entries_by_name.append({names[entry]: entry for entry in entries})

    scores = []
    for name in entries_by_name[0]:
        if not all(name in on_scenario for on_scenario in entries_by_name):
            continue
        policy_entries = [on_scenario[name] for on_scenario in entries_by_name]
        score = _score_policy(name, policy_entries, anchors)
        if score is not None:
            scores.append(score)
    return sorted(scores, key=lambda score: score.value)


def _score_policy(name: str, entries: list[Entry], anchors: Sequence[Entry]) -> Score | None:
    """Return a policy's score on the runs that all its entries share with all the anchors.

    Return None if they share no run, or if an anchor has no regret to divide by.
    """
    shared_seeds = reduce(np.intersect1d, [entry.seeds for entry in (*entries, *anchors)])
    if len(shared_seeds) == 0:
        return None

    anchor_values = _headline_values(anchors, shared_seeds)
    if not (anchor_values.mean(axis=0) > 0).all():
        return None

    policy_values = _headline_values(entries, shared_seeds)
    value, low, high = statistics.ratio_estimate(policy_values, anchor_values)
    return Score(name, entries, value, low, high)


def _headline_values(entries: Sequence[Entry], seeds: Ints) -> Floats:
    """Return the measure that each entry's scenario is scored on, of shape (seeds, entries)."""
    columns = []
    for entry in entries:
        rows = np.searchsorted(entry.seeds, seeds)
        columns.append(entry.final(entry.scenario.headline)[rows])
    return np.column_stack(columns)
