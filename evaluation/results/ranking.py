"""Putting one scenario's entries in order, with their ranks and their notes.

`rank_entries` works in three steps. It sets aside the entries that cannot be ranked, and ranks the
others by their paired tests. It then puts the unranked entries back, where their means belong.
Last, it gathers the notes that a reader needs beside each entry, such as why it has no rank.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evaluation.results import statistics
from evaluation.results.entry import Entry
from evaluation.results.measures import RANDOM_REGRET, SHARES, Criterion, criterion_for
from evaluation.results.statistics import Comparison, Estimate

# A policy has learned little if its regret is above this share of the regret of random pulls.
_NEAR_RANDOM = 0.8


class Place(NamedTuple):
    """One row of a scenario's leaderboard.

    Attributes:
        entry: The policy and its runs.
        rank: Its rank from 1, which other entries may share, or None if it is unranked.
        notes: What a reader should know of it.
    """

    entry: Entry
    rank: int | None
    notes: list[str]


class Ranking(NamedTuple):
    """One scenario's leaderboard.

    Attributes:
        places: All the entries, ranked or not, the best first.
        ranked: The entries that have a rank. The indexes in `comparisons` refer to this list.
        comparisons: The test of each pair of ranked entries, on the measure, negated if higher is
            better.
        criterion: What the entries are ranked on.
    """

    places: list[Place]
    ranked: list[Entry]
    comparisons: list[Comparison]
    criterion: Criterion


def rank_entries(entries: Sequence[Entry], rank_by: str | None = None) -> Ranking:
    """Rank one scenario's entries on the measure `rank_by`, or else on its `headline` one."""
    criterion = criterion_for(rank_by or entries[0].scenario.headline)
    costs = {entry: criterion.sign * entry.final(criterion.measure) for entry in entries}
    # An entry that lacks the measure goes last.
    means = {entry: float(np.nan_to_num(costs[entry].mean(), nan=np.inf)) for entry in entries}
    by_mean = sorted(entries, key=lambda entry: means[entry])

    why_unranked = {entry: _why_unranked(entry, criterion.measure) for entry in entries}
    ranked = [entry for entry in by_mean if entry.ranked and not why_unranked[entry]]

    # An entry that the policy check could not judge may lead by reading other agents' data. So
    # while the leader is unchecked, it is taken out and the others are ranked again.
    while True:
        comparisons = statistics.compare_all(
            [entry.seeds for entry in ranked], [costs[entry] for entry in ranked]
        )
        rank_by_index = statistics.shared_ranks([means[entry] for entry in ranked], comparisons)
        ranks = {ranked[index]: rank for index, rank in rank_by_index.items()}
        leader = next(iter(ranks), None)  # `shared_ranks` gives the best first.
        if leader is None or leader.checked:
            break
        ranked.remove(leader)
        why_unranked[leader] = "unranked, since an unchecked entry cannot lead"

    order = list(ranks)
    for entry in by_mean:
        if entry not in ranks:
            _insert_by_mean(order, entry, means)

    most_runs = max(len(entry.seeds) for entry in entries)
    scenario_note = near_random_note(entries)
    places = []
    for entry in order:
        notes = _entry_notes(entry, why_unranked[entry], criterion.measure, most_runs)
        if scenario_note:
            notes.append(scenario_note)
        places.append(Place(entry, ranks.get(entry), notes))
    return Ranking(places, ranked, comparisons, criterion)


def _insert_by_mean(order: list[Entry], entry: Entry, means: Mapping[Entry, float]) -> None:
    """Insert an entry before the first one that has a worse mean, or else at the end."""
    for position, other in enumerate(order):
        if means[other] > means[entry]:
            order.insert(position, entry)
            return
    order.append(entry)


def estimate(entry: Entry, measure: str) -> Estimate:
    """Return a measure's mean over runs and its 95% interval, or NaN if some run lacks it."""
    values = entry.final(measure)
    mean = float(values.mean())
    if not np.isfinite(values).all():
        return Estimate(mean, np.nan, np.nan)

    interval_of = statistics.share_interval if measure in SHARES else statistics.regret_interval
    low, high = interval_of(values)
    return Estimate(mean, float(low), float(high))


def _why_unranked(entry: Entry, measure: str) -> str | None:
    """Return a note if the entry's results rule out a rank on this measure, and otherwise None."""
    n_runs = len(entry.seeds)
    n_missing = (~np.isfinite(entry.final(measure))).sum()
    if n_missing:
        return f"unranked, as {n_missing:,} of its {n_runs:,} runs have no {measure}"
    if entry.scenario.identifies:
        return _why_identification_failed(entry)
    return None


def _why_identification_failed(entry: Entry) -> str | None:
    """Return a note if the entry never named the best arm, or named a wrong one too often."""
    settings = entry.scenario.settings
    reached_horizon = entry.final("rounds") == settings["horizon"]
    if reached_horizon.all() and not entry.final("best_arm_found").any():
        return (
            f"unranked, as no agent named its best arm and {len(entry.seeds):,} of its runs "
            "reached the horizon: objective='identify' needs an Agent that calls "
            "self.answer(arm), and a horizon long enough for it"
        )

    delta = settings["delta"]
    if estimate(entry, "errors").low > delta:
        note = f"unranked, as its errors are significantly above delta={delta:g}"
        if reached_horizon.any():
            note += f" ({reached_horizon.sum():,} of its runs reached the horizon)"
        return note
    return None


def _entry_notes(entry: Entry, why_unranked: str | None, measure: str, most_runs: int) -> list[str]:
    """Return all the notes on one entry, given the most runs that any on its scenario has."""
    notes = []
    if why_unranked:
        notes.append(why_unranked)
    notes += entry.notes
    notes += entry.disclosures
    if len(entry.seeds) < most_runs:
        notes.append(
            f"the policies have unequal runs, and this one has {len(entry.seeds):,} against "
            f"{most_runs:,}: means over different runs cannot be compared, so ranks go by the runs "
            "that each pair shares"
        )
    notes += sampling_notes(entry, measure)
    return notes


def sampling_notes(entry: Entry, measure: str) -> list[str]:
    """Return the reasons why an entry's mean and interval may mislead: few runs, or a long tail."""
    values = entry.final(measure)
    if measure in SHARES or not np.isfinite(values).all():
        # Shares are bounded, and missing values cannot be judged. Zeros turn off the warning of a
        # long tail, and keep that of few runs.
        values = np.zeros(len(values))
    notes = [statistics.few_runs_note(values), statistics.dominance_note(values)]
    return [note for note in notes if note]


def near_random_note(entries: Sequence[Entry]) -> str | None:
    """Return a warning if none of a scenario's policies did much better than random pulls."""
    scenario = entries[0].scenario
    if scenario.identifies:
        return None

    shares = []
    for entry in entries:
        random_regrets = entry.final(RANDOM_REGRET)
        # A run that release 0.2.0 stored lacks the regret of random pulls.
        is_known = np.isfinite(random_regrets)
        total_at_random = random_regrets[is_known].sum()
        if entry.algorithm != "random" and total_at_random > 0:
            total = entry.final(scenario.regret)[is_known].sum()
            shares.append(total / total_at_random)

    if not shares or min(shares) <= _NEAR_RANDOM:
        return None
    return (
        "no policy did much better than pulling at random: the best has "
        f"{min(shares):.0%} of that regret, so the order says little. If rewards are rare or "
        f"gaps are small, try a longer horizon than {scenario.settings['horizon']:,}"
    )
