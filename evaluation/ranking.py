"""One scenario's entries in order, with their ranks and what a reader should know of each."""

from collections.abc import Sequence
from typing import NamedTuple

from evaluation import statistics
from evaluation.results import Entry


class Place(NamedTuple):
    entry: Entry
    rank: int | None
    notes: list[str]


class Ranking(NamedTuple):
    places: list[Place]  # from the best
    ranked: list[Entry]  # those that `comparisons` count through
    comparisons: list[statistics.Comparison]


def rank_entries(entries: Sequence[Entry]) -> Ranking:
    by_mean = sorted(entries, key=lambda entry: entry.headline.mean())
    ranked = [entry for entry in by_mean if entry.ranked]
    while True:
        regrets = [entry.headline for entry in ranked]
        comparisons = statistics.compare_all([entry.seeds for entry in ranked], regrets)
        shared = statistics.shared_ranks([float(each.mean()) for each in regrets], comparisons)
        ranks = {ranked[position]: rank for position, rank in shared.items()}
        if not ranks or (leader := next(iter(ranks))).checked:
            break
        ranked.remove(leader)  # it may owe its lead to other agents' data

    order = list(ranks)
    for entry in by_mean:
        if entry not in ranks:
            worse = (
                i for i, each in enumerate(order) if each.headline.mean() > entry.headline.mean()
            )
            order.insert(next(worse, len(order)), entry)
    most_runs = max(len(entry.seeds) for entry in entries)
    places = [
        Place(each, ranks.get(each), _notes(each, each in ranks, most_runs)) for each in order
    ]
    return Ranking(places, ranked, comparisons)


def _notes(entry: Entry, has_rank: bool, most_runs: int) -> list[str]:
    notes = list(entry.notes)
    if entry.ranked and not has_rank:
        notes.insert(0, "unranked, since an unchecked entry cannot lead")
    if len(entry.seeds) < most_runs:
        notes.append(
            f"unequal runs, {len(entry.seeds):,} against {most_runs:,}: means over different runs "
            "cannot be compared, so ranks go by the runs that each pair shares"
        )
    remarks = statistics.few_runs_note(entry.headline), statistics.dominance_note(entry.headline)
    return [*notes, *filter(None, remarks)]
