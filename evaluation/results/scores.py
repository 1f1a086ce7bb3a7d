"""A policy's score on a track: its regret as a multiple of the anchors'."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from evaluation.results import statistics
from evaluation.results.entry import Entry
from fmab_gym.arrays import Floats, Ints


class Score(NamedTuple):
    name: str
    entries: list[Entry]  # There is one for each of the track's scenarios.
    value: float
    low: float
    high: float


def anchor_among(entries: Sequence[Entry]) -> Entry | None:
    """Return the anchor among one scenario's entries, if it is there."""
    return next((entry for entry in entries if entry.role.is_anchor), None)


def score_track(scenarios: Sequence[Sequence[Entry]], names: Mapping[Entry, str]) -> list[Score]:
    """Return the score of each policy that played all of a track's scenarios, from the best.

    `scenarios` has the entries on each of them. Without all the anchors there are no scores.
    """
    anchors = [anchor for anchor in map(anchor_among, scenarios) if anchor is not None]
    if len(anchors) < len(scenarios):
        return []
    by_name = [{names[entry]: entry for entry in entries} for entries in scenarios]
    scores = []
    for name in by_name[0]:
        entries = [each[name] for each in by_name if name in each]
        if len(entries) < len(scenarios):
            continue
        seeds = reduce(np.intersect1d, [entry.seeds for entry in (*entries, *anchors)])
        reference = _headline_values(anchors, seeds)
        if len(seeds) and (reference.mean(axis=0) > 0).all():
            estimate = statistics.ratio_estimate(_headline_values(entries, seeds), reference)
            scores.append(Score(name, entries, *estimate))
    return sorted(scores, key=lambda score: score.value)


def _headline_values(entries: Sequence[Entry], seeds: Ints) -> Floats:
    """Return a column for each entry, of the measure that its scenario is scored on."""
    columns = []
    for entry in entries:
        rows = np.searchsorted(entry.seeds, seeds)
        columns.append(entry.final(entry.scenario.headline)[rows])
    return np.column_stack(columns)
