"""One scenario's entries in order, with their ranks and what a reader should know of each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evaluation.results import statistics
from evaluation.results.entry import Entry
from evaluation.results.measures import RANDOM_REGRET, SHARES, Criterion, criterion_for
from fmab_gym.arrays import Floats

_NEAR_RANDOM = 0.8  # Above this share of the regret of random pulls, a policy has learned little.


class Place(NamedTuple):
    entry: Entry
    rank: int | None
    notes: list[str]


class Ranking(NamedTuple):
    places: list[Place]  # from the best
    ranked: list[Entry]  # those that `comparisons` count through
    comparisons: list[statistics.Comparison]  # of the measure times its sign
    criterion: Criterion


def rank_entries(entries: Sequence[Entry], rank_by: str | None = None) -> Ranking:
    criterion = criterion_for(rank_by or entries[0].scenario.headline)
    costs = {entry: criterion.sign * entry.final(criterion.measure) for entry in entries}
    means = {entry: float(np.nan_to_num(costs[entry].mean(), nan=np.inf)) for entry in entries}
    by_mean = sorted(entries, key=means.__getitem__)
    bars = {entry: _bar_to_ranking(entry, criterion.measure) for entry in entries}
    ranked = [entry for entry in by_mean if entry.ranked and not bars[entry]]
    while True:
        comparisons = statistics.compare_all([e.seeds for e in ranked], [costs[e] for e in ranked])
        shared = statistics.shared_ranks([means[entry] for entry in ranked], comparisons)
        ranks = {ranked[position]: rank for position, rank in shared.items()}
        if not ranks or (leader := next(iter(ranks))).checked:
            break
        ranked.remove(leader)  # it may owe its lead to other agents' data
        bars[leader] = "unranked, since an unchecked entry cannot lead"

    order = list(ranks)
    for entry in by_mean:
        if entry not in ranks:
            worse = (i for i, each in enumerate(order) if means[each] > means[entry])
            order.insert(next(worse, len(order)), entry)
    most_runs = max(len(entry.seeds) for entry in entries)
    shared_note = near_random_note(entries)
    places = []
    for entry in order:
        notes = _notes(entry, bars[entry], criterion.measure, most_runs)
        if shared_note:
            notes.append(shared_note)
        places.append(Place(entry, ranks.get(entry), notes))
    return Ranking(places, ranked, comparisons, criterion)


def estimate(entry: Entry, measure: str) -> tuple[float, float, float]:
    """The mean over runs, and its 95% interval. All are NaN if some run lacks the measure."""
    values = entry.final(measure)
    if not np.isfinite(values).all():
        return float(values.mean()), np.nan, np.nan
    interval = statistics.share_interval if measure in SHARES else statistics.regret_interval
    low, high = interval(values)
    return float(values.mean()), float(low), float(high)


def _bar_to_ranking(entry: Entry, measure: str) -> str | None:
    if missing := (~np.isfinite(entry.final(measure))).sum():
        return f"unranked, as {missing:,} of its {len(entry.seeds):,} runs have no {measure}"
    if entry.scenario.identifies:
        reached_horizon = entry.final("rounds") == entry.scenario.settings["horizon"]
        if reached_horizon.all() and not entry.final("best_arm_found").any():
            return (
                f"unranked, as no agent named its best arm and {len(entry.seeds):,} of its runs "
                "reached the horizon: objective='identify' needs an Agent that calls "
                "self.answer(arm), and a horizon long enough for it"
            )
        delta = entry.scenario.settings["delta"]
        if estimate(entry, "errors")[1] > delta:
            late = reached_horizon.sum()
            cause = f" ({late:,} of its runs reached the horizon)" * bool(late)
            return f"unranked, as its errors are significantly above delta={delta:g}{cause}"
    return None


def _notes(entry: Entry, bar: str | None, measure: str, most_runs: int) -> list[str]:
    notes = [*filter(None, [bar]), *entry.notes, *entry.disclosures]
    if len(entry.seeds) < most_runs:
        notes.append(
            f"unequal runs, {len(entry.seeds):,} against {most_runs:,}: means over different runs "
            "cannot be compared, so ranks go by the runs that each pair shares"
        )
    return [*notes, *doubts_about(entry, measure)]


def doubts_about(entry: Entry, measure: str) -> list[str]:
    """Why its mean and interval may mislead: few runs, or a long tail."""
    values: Floats = entry.final(measure)
    if measure in SHARES or not np.isfinite(values).all():  # no tail to warn of
        values = np.zeros(len(values))
    remarks = statistics.few_runs_note(values), statistics.dominance_note(values)
    return list(filter(None, remarks))


def near_random_note(entries: Sequence[Entry]) -> str | None:
    """Return a warning if none of a scenario's policies did much better than random pulls."""
    scenario = entries[0].scenario
    shares = []
    for entry in entries:
        at_random = entry.final(RANDOM_REGRET)
        is_known = np.isfinite(at_random)  # A run that release 0.2.0 stored lacks it.
        if entry.algorithm != "random" and at_random[is_known].sum() > 0:
            shares.append(entry.final(scenario.regret)[is_known].sum() / at_random[is_known].sum())
    if scenario.identifies or not shares or min(shares) <= _NEAR_RANDOM:
        return None
    return (
        "no policy did much better than pulling at random: the best has "
        f"{min(shares):.0%} of that regret, so the order says little. If rewards are rare or "
        f"gaps are small, try a longer horizon than {scenario.settings['horizon']:,}"
    )
